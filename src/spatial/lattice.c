#include "spatial/lattice.h"

#include <math.h>
#include <string.h>

enum { MOST_IMAGES = 1 << 21 };

typedef double triple[3];

static double dot(const double *a, const double *b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* Returns the squared volume of the cell if its vectors had length 1. An axis that does not repeat
 * counts as one at right angles to the others, and gets a dual of zeros. */
static double find_duals(triple *vectors, unsigned periodic, triple *duals) {
    triple gram[3], cofactors[3];
    for (int a = 0; a < 3; a++)
        for (int b = 0; b < 3; b++)
            gram[a][b] = dot(vectors[a], vectors[b]) + (a == b && !(periodic >> a & 1));
    for (int a = 0; a < 3; a++)
        for (int b = 0; b < 3; b++)
            cofactors[a][b] = gram[(a + 1) % 3][(b + 1) % 3] * gram[(a + 2) % 3][(b + 2) % 3] -
                              gram[(a + 1) % 3][(b + 2) % 3] * gram[(a + 2) % 3][(b + 1) % 3];
    double determinant = dot(gram[0], cofactors[0]);
    for (int a = 0; a < 3; a++)
        for (int d = 0; d < 3; d++)
            duals[a][d] = dot(cofactors[a], (triple){vectors[0][d], vectors[1][d], vectors[2][d]}) /
                          determinant;
    return determinant / (gram[0][0] * gram[1][1] * gram[2][2]);
}

/* Adds multiples of the other two vectors to vector `a`, if that makes it clearly shorter. A cell
 * that is nearly reduced is left alone, so that its points need no wrapping. */
static bool shorten(triple *vectors, triple *steps, int a, double of_next, double of_last) {
    int b = (a + 1) % 3, c = (a + 2) % 3;
    triple tried;
    for (int d = 0; d < 3; d++)
        tried[d] = vectors[a][d] + of_next * vectors[b][d] + of_last * vectors[c][d];
    if (!(dot(tried, tried) < 0.8 * dot(vectors[a], vectors[a]))) return false;
    memcpy(vectors[a], tried, sizeof tried);
    for (int d = 0; d < 3; d++) steps[a][d] += of_next * steps[b][d] + of_last * steps[c][d];
    return true;
}

static double multiple_in(const double *vector, const double *other) {
    return dot(other, other) > 0 ? round(dot(vector, other) / dot(other, other)) : 0;
}

/* A sheared cell would have far more images within reach than within the cutoff. */
static void reduce(triple *vectors, triple *steps) {
    for (bool changed = true; changed;) {
        changed = false;
        for (int a = 0; a < 3; a++) {
            changed |=
                shorten(vectors, steps, a, -multiple_in(vectors[a], vectors[(a + 1) % 3]), 0);
            changed |=
                shorten(vectors, steps, a, 0, -multiple_in(vectors[a], vectors[(a + 2) % 3]));
            for (int signs = 0; signs < 4; signs++)
                changed |= shorten(vectors, steps, a, signs & 1 ? 1 : -1, signs & 2 ? 1 : -1);
        }
    }
}

ew_status ew_lattice_describe(const double cell[9], unsigned periodic, double cutoff,
                              double table[EW_LATTICE_FIELDS], int64_t *images) {
    triple vectors[3] = {{0}}, steps[3] = {{0}}, duals[3];
    for (int i = 0; i < 9; i++) {
        if (!(periodic >> i / 3 & 1)) continue;
        if (!isfinite(cell[i]))
            return EW_FAIL(EW_ERROR_ARGUMENT, "must be finite, got %g", cell[i]);
        vectors[i / 3][i % 3] = cell[i];
        steps[i / 3][i / 3] = 1;
    }
    /* Below this, it may be a flat cell that was rounded to float32. */
    if (!(find_duals(vectors, periodic, duals) > 1e-12))
        return EW_FAIL(EW_ERROR_ARGUMENT, "is singular: the vectors along which it repeats must be "
                                          "independent, and none may be zero");
    reduce(vectors, steps);
    find_duals(vectors, periodic, duals);
    double count = 1, most = 0;
    for (int a = 0; a < 3; a++) {
        /* Wrapped points are up to one cell apart, and a little more for rounding. */
        double reach =
            periodic >> a & 1 ? floor(cutoff * sqrt(dot(duals[a], duals[a])) + 1.0625) : 0;
        table[EW_LATTICE_REACH + a] = reach;
        count *= 2 * reach + 1, most = fmax(most, reach);
    }
    if (count > MOST_IMAGES || most >= EW_IMAGE_BIAS)
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "is too small for the cutoff %g, which reaches %.0f cells away: are both in "
                       "the same unit?",
                       cutoff, most);
    memcpy(table + EW_LATTICE_VECTORS, vectors, sizeof vectors);
    memcpy(table + EW_LATTICE_DUALS, duals, sizeof duals);
    memcpy(table + EW_LATTICE_STEPS, steps, sizeof steps);
    *images = (int64_t)count;
    return EW_OK;
}
