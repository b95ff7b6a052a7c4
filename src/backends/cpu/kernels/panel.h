/* Cutting a row of any width and broadcast into panels: a few vectors that stay in registers while
 * a row's edges go by.
 *
 * A run of at least LANES elements is covered by whole vectors, the last of which may overlap the
 * one before: both then compute the same values, and nothing needs a mask. A shorter run is one
 * partial vector. */
#ifndef EW_CPU_PANEL_H
#define EW_CPU_PANEL_H

#include "backends/cpu/kernels/kernels.h"
#include "launch/broadcast.h"

typedef struct panel {
    int32_t count;
    /* If not 0, the panel is full or half full, its vectors are consecutive in a and out, and each
     * `spread` of them take the next element of b. Kernels then need no offsets but the first. */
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

/* A kernel for a `spread` adds this to its operand's base, once. Its offsets are then constants. */
INLINE int64_t origin(const int32_t *offsets, int spread) { return spread ? offsets[0] : 0; }

INLINE int64_t vector_offset(const int32_t *offsets, int spread, int64_t j) {
    return spread ? j * LANES : offsets[j];
}
INLINE int64_t scalar_offset(const int32_t *offsets, int spread, int64_t j) {
    return spread ? j / spread : offsets[j];
}

/* The cache lines under a panel's `count` vectors of `lanes` elements. In a spread, a last line
 * that is only partly used is left to the next panel or to the hardware. */
INLINE void prefetch_panel(const elem *row, const int32_t *offsets, int count, int spread,
                           int lanes) {
    UNROLL
    for (int64_t j = 0; j < count; j += LINE_ELEMS / LANES)
        __builtin_prefetch(row + vector_offset(offsets, spread, j));
    if (!spread) __builtin_prefetch(row + offsets[count - 1] + lanes - 1);
}

#endif
