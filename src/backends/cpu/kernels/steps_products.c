/* A tile's products with a matrix, and their gradient by it:
 *
 *     linear:  out [edges][n] = a [edges][k] times the matrix, packed as [k][n in whole vectors]
 *     outer:   state [m][n in whole vectors] += the sum over the edges of a[e][m] b[e][n]
 *
 * Both are one register tile of ROWS by up to COLUMNS vectors, to which each term adds an outer
 * product. An element's terms are added in order, wherever in the tile it lies. */
#include "backends/cpu/kernels/steps.h"

enum { ROWS = EW_FUSED_TILE_ROWS, COLUMNS = VEC_BYTES == 64 ? 4 : 2 };

typedef struct product {
    const real *a, *b;
    int64_t a_row, a_term, b_term, terms; /* steps, and how many terms there are */
    real *out;
    int64_t out_row;
} product;

INLINE void multiply(product p, int columns, bool adds) {
    vec sums[ROWS][COLUMNS] = {0};
    for (int64_t k = 0; k < p.terms; k++, p.a += p.a_term, p.b += p.b_term) {
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            vec factor = vec_splat(p.a[r * p.a_row]);
            UNROLL
            for (int64_t v = 0; v < columns; v++)
                sums[r][v] = vec_fma(factor, real_load(p.b + v * LANES), sums[r][v]);
        }
    }
    UNROLL
    for (int r = 0; r < ROWS; r++) {
        UNROLL
        for (int64_t v = 0; v < columns; v++) {
            real *to = p.out + r * p.out_row + v * LANES;
            real_store(to, adds ? real_load(to) + sums[r][v] : sums[r][v]);
        }
    }
}

/* The last columns come first, for they may run over into the next row's first. */
INLINE void multiply_all(machine *m, product p, int64_t rows, int64_t width, bool adds) {
    for (int64_t left = ew_ceil_div(width, LANES), columns; left > 0; left -= columns) {
        columns = (left - 1) % COLUMNS + 1;
        product q = p;
        q.b += (left - columns) * LANES, q.out += (left - columns) * LANES;
        for (int64_t r = 0; r < rows; r += ROWS, q.a += ROWS * p.a_row, q.out += ROWS * p.out_row) {
            if (columns == COLUMNS)
                multiply(q, COLUMNS, adds);
            else if (columns == 1)
                multiply(q, 1, adds);
            else if (columns == 2)
                multiply(q, 2, adds);
            else
                multiply(q, COLUMNS - 1, adds);
            prefetch_edge(m);
            prefetch_edge(m);
        }
    }
}

void VARIANT(step_pack)(machine *m, const ew_instruction *i) {
    const int64_t in = i->in_widths[0], out = i->width, pitch = ew_round_up(out, LANES);
    const int64_t by_in = i->op == EW_STEP_LINEAR ? 1 : out,
                  by_out = i->op == EW_STEP_LINEAR ? in : 1;
    const elem *matrix = m->args[i->step.index];
    real *packed = m->scratch + i->state;
    for (int64_t k = 0; k < in; k++)
        for (int64_t j = 0; j < out; j++)
            packed[k * pitch + j] = elem_load(matrix + k * by_in + j * by_out);
}

void VARIANT(step_linear)(machine *m, const ew_instruction *i) {
    const int64_t in = i->in_widths[0], pitch = ew_round_up(i->width, LANES);
    product p = {m->scratch + i->in[0],
                 m->scratch + i->state,
                 in,
                 1,
                 pitch,
                 in,
                 m->scratch + i->out,
                 i->width};
    multiply_all(m, p, m->count, i->width, false);
}

void VARIANT(step_outer)(machine *m, const ew_instruction *i) {
    const int64_t rows = i->in_widths[0], width = i->in_widths[1];
    product p = {m->scratch + i->in[0], m->scratch + i->in[1],    1, rows, width, m->count,
                 m->scratch + i->state, ew_round_up(width, LANES)};
    multiply_all(m, p, rows, width, true);
}
