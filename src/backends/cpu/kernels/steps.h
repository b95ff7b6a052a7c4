/* The interpreter's state, and the instructions that lie in files of their own. */
#ifndef EW_CPU_STEPS_H
#define EW_CPU_STEPS_H

#include "backends/cpu/fused.h"
#include "backends/cpu/kernels/kernels.h"

enum { GROUP = EW_FUSED_GROUP * LANES };

/* The rows of one tensor that the next tile will touch. */
typedef struct stream {
    const char *base;
    int64_t stride, bytes;
    const int32_t *index; /* by position */
} stream;

typedef struct machine {
    const ew_fused_tiling *t;
    void *const *args;
    real *scratch;
    int32_t count;                     /* the edges in this tile */
    const int32_t *ids[EW_SHARED + 1]; /* the row of each, by lookup */
    /* Positions from `next` up to `stop` are still to be prefetched for. */
    int64_t next, stop;
    int32_t stream_count;
    stream streams[EW_MAX_STEP_INPUTS + EW_MAX_STEP_OUTPUTS];
} machine;

/* For one more edge. Calls are spread over a tile's work, so that memory and arithmetic overlap: in
 * one burst, they would wait for each other. */
INLINE void prefetch_edge(machine *m) {
    if (m->next >= m->stop) return;
    int64_t position = m->next++;
    for (const stream *s = m->streams; s < m->streams + m->stream_count; s++) {
        const char *row = s->base + s->index[position] * s->stride;
        const char *end = row + s->bytes;
        for (; row + 3L * EW_CACHE_LINE < end; row += 4L * EW_CACHE_LINE) {
            UNROLL
            for (int64_t line = 0; line < 4; line++) __builtin_prefetch(row + line * EW_CACHE_LINE);
        }
        for (; row < end; row += EW_CACHE_LINE) __builtin_prefetch(row);
    }
}

INLINE const real **list_at(const machine *m, int64_t place) {
    return (const real **)(void *)(m->scratch + place);
}

/* Rows in scratch are written in whole vectors, from the first row to the last. What runs over a
 * row's end is so written over by the next. */
INLINE void copy_row(real *to, const real *from, int64_t width) {
    for (int64_t d = 0; d < width; d += LANES) real_store(to + d, real_load(from + d));
}

void VARIANT(step_elementwise)(machine *m, const ew_instruction *i);
void VARIANT(step_view)(machine *m, const ew_instruction *i);
void VARIANT(step_fold)(machine *m, const ew_instruction *i);
void VARIANT(step_concat)(machine *m, const ew_instruction *i);
void VARIANT(step_pack)(machine *m, const ew_instruction *i);
void VARIANT(step_linear)(machine *m, const ew_instruction *i);
void VARIANT(step_outer)(machine *m, const ew_instruction *i);

#endif
