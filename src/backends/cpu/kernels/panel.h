/* Cutting a row of any width and broadcast into panels: a few vectors that stay in registers while
 * a row's edges go by.
 *
 * A run of at least LANES elements is covered by whole vectors, the last of which may overlap the
 * one before: both then compute the same values, and nothing needs a mask. A shorter run is one
 * partial vector. */
#ifndef EW_CPU_PANEL_H
#define EW_CPU_PANEL_H

#include "backends/cpu/kernels/kernels.h"
#include "ops/broadcast.h"

typedef struct panel {
    int32_t count;
    /* If not 0, the panel is full, its vectors are consecutive in a and out, and each `spread` of
     * them take the next element of b. Kernels then need no offsets but the first. */
    int32_t spread;
    /* Where each vector is in a row. Those past `count` repeat the last. */
    int32_t out[EW_PANEL], a[EW_PANEL], b[EW_PANEL];
} panel;
_Static_assert(sizeof(panel) == EW_PANEL_BYTES, "the tiling sizes scratch for panels");

typedef struct panel_cursor {
    const ew_broadcast *broadcast;
    int32_t runs, length, run, at;
} panel_cursor;

INLINE panel_cursor panels_of(const ew_broadcast *broadcast) {
    int32_t length = broadcast->shape[broadcast->rank - 1];
    return (panel_cursor){broadcast, length ? (int32_t)ew_broadcast_runs(broadcast) : 0, length, 0,
                          0};
}

/* The next panel, of at most `most` vectors. */
#define next_panel VARIANT(next_panel)
bool next_panel(panel_cursor *cursor, int most, panel *p);

INLINE int64_t a_offset(const panel *p, int spread, int64_t j) {
    return spread ? p->a[0] + j * LANES : p->a[j];
}
INLINE int64_t b_offset(const panel *p, int spread, int64_t j) {
    return spread ? p->b[0] + j / spread : p->b[j];
}
INLINE int64_t out_offset(const panel *p, int spread, int64_t j) {
    return spread ? p->out[0] + j * LANES : p->out[j];
}

/* The cache lines under a panel's `count` vectors of `lanes` elements. */
INLINE void prefetch_panel(const elem *row, const int32_t *offsets, int count, int spread,
                           int lanes) {
    UNROLL
    for (int64_t j = 0; j < count; j += LINE_ELEMS / LANES)
        __builtin_prefetch(row + (spread ? offsets[0] + j * LANES : offsets[j]));
    __builtin_prefetch(row + (spread ? offsets[0] + (count - 1) * LANES : offsets[count - 1]) +
                       lanes - 1);
}

#endif
