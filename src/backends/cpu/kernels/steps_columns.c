/* The instructions that move a tile's columns: views, their transposes, and concatenation.
 *
 * A map is walked as *runs* along its last dimension, which are done with vectors if that has the
 * stride 0 or 1. The commonest maps repeat each column of a value, or sum each run of its columns.
 * Those see the tile as one long row. */
#include "backends/cpu/kernels/steps.h"
#include "message/steps.h"

/* A map without its dimensions of one. The last is the run's. */
typedef struct map {
    int64_t sizes[EW_STEP_RANK], strides[EW_STEP_RANK], offset;
    int64_t runs, length, stride;
    bool repeats; /* run r is all of column r, and there are no other columns */
} map;

INLINE map map_of(const ew_step *step, int64_t columns) {
    map m = {{1, 1, 1, 1}, {0}, step->offset};
    for (int d = EW_STEP_RANK - 1, at = d; d >= 0; d--)
        if (step->sizes[d] > 1) m.sizes[at] = step->sizes[d], m.strides[at--] = step->strides[d];
    m.runs = m.sizes[0] * m.sizes[1] * m.sizes[2];
    m.length = m.sizes[3], m.stride = m.strides[3];
    m.repeats = m.stride == 0 && m.runs == columns && m.runs == m.sizes[2] &&
                (m.runs == 1 || m.strides[2] == 1);
    return m;
}

#define EACH_RUN(m, column)                                                                        \
    for (int64_t i0 = 0; i0 < (m).sizes[0]; i0++)                                                  \
        for (int64_t i1 = 0; i1 < (m).sizes[1]; i1++)                                              \
            for (int64_t i2 = 0,                                                                   \
                         (column) = (m).offset + i0 * (m).strides[0] + i1 * (m).strides[1];        \
                 i2 < (m).sizes[2]; i2++, (column) += (m).strides[2])

INLINE void fill_row(real *to, real x, int64_t width) {
    for (int64_t d = 0; d < width; d += LANES) real_store(to + d, vec_splat(x));
}

void VARIANT(step_view)(machine *m, const ew_instruction *i) {
    const int64_t columns = i->in_widths[0], count = m->count;
    const map k = map_of(&i->step, columns);
    const real *in = m->scratch + i->in[0];
    real *out = m->scratch + i->out;
    if (k.repeats) {
        for (int64_t r = 0; r < count * columns; r++) fill_row(out + r * k.length, in[r], k.length);
        return;
    }
    for (int64_t e = 0; e < count; e++, in += columns) EACH_RUN(k, column) {
            if (k.stride == 1)
                copy_row(out, in + column, k.length);
            else if (k.stride == 0)
                fill_row(out, in[column], k.length);
            else
                for (int64_t d = 0; d < k.length; d++) out[d] = in[column + d * k.stride];
            out += k.length;
        }
}

/* out[r] = the sum of run r. The lanes of LANES runs are added up together. */
static void sum_runs(real *out, const real *in, int64_t runs, int64_t length) {
    if (length <= 4) {
        for (int64_t r = 0; r < runs; r++, in += length) {
            real sum = in[0];
            for (int64_t d = 1; d < length; d++) sum += in[d];
            out[r] = sum;
        }
        return;
    }
    const int64_t whole = (length - 1) / LANES * LANES;
    const ivec last = lane_numbers() < (lane_int)(length - whole);
    for (int64_t r = 0; r < runs; r += LANES) {
        vec sums[LANES];
        UNROLL
        for (int l = 0; l < LANES; l++) {
            const real *run = in + ew_min(r + l, runs - 1) * length;
            sums[l] = vec_keep(last, real_load(run + whole));
            for (int64_t d = 0; d < whole; d += LANES) sums[l] += real_load(run + d);
        }
        real_store(out + r, vec_sum_each(sums));
    }
}

void VARIANT(step_fold)(machine *m, const ew_instruction *i) {
    const int64_t columns = i->width, count = m->count;
    const bool sums = i->op == EW_STEP_FOLD;
    const map k = map_of(&i->step, columns);
    const real *in = m->scratch + i->in[0];
    real *out = m->scratch + i->out;
    if (sums && k.repeats) {
        sum_runs(out, in, count * columns, k.length);
        return;
    }
    fill_row(out, sums ? 0 : -INFINITY, count * columns);
    for (int64_t e = 0; e < count; e++, out += columns) EACH_RUN(k, column) {
            if (sums && k.stride == 1)
                add_reals(out + column, in, k.length);
            else
                for (int64_t d = 0; d < k.length; d++) {
                    real *to = out + column + d * k.stride;
                    *to = sums ? *to + in[d] : in[d] > *to || isnan(in[d]) ? in[d] : *to;
                }
            in += k.length;
        }
}

void VARIANT(step_concat)(machine *m, const ew_instruction *i) {
    const int64_t runs = ew_step_size(&i->step, 0), count = m->count * runs;
    const int64_t first = i->in_widths[0] / runs, second = i->in_widths[1] / runs;
    const real *a = m->scratch + i->in[0], *b = m->scratch + i->in[1];
    real *out = m->scratch + i->out;
    for (int64_t r = 0; r < count; r++, out += first + second) {
        copy_row(out, a + r * first, first);
        copy_row(out + first, b + r * second, second);
    }
}
