/* Summing the rows of a list of edges, each head weighted by its entry in a tile. */
#ifndef EW_CPU_AGGREGATE_H
#define EW_CPU_AGGREGATE_H

#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/tile.h"

/* The panels of a [heads][depth] row. Their `b` offsets are head numbers. */
typedef struct head_panels {
    panel *panels;
    int64_t count;
    int lanes;
} head_panels;

#define cut_heads VARIANT(cut_heads)
head_panels cut_heads(panel *room, int heads, int64_t depth);

/* sums = the sum over edges of weight * (x + extra), where extra may be NULL. Sums need LANES spare
 * reals after them. */
#define aggregate VARIANT(aggregate)
void aggregate(real *sums, const real *weights, const tile_shape *shape, const head_panels *cut,
               const gather *x, const gather *extra, bool prefetch);

/* For GATv2's gradients, with z = a + b + extra: the sums over edges of weight * leaky_relu'(z)
 * and of weight * leaky_relu(z). It prefetches nothing, for the logits have just read the rows. */
#define aggregate_slopes VARIANT(aggregate_slopes)
void aggregate_slopes(real *slopes, real *values, const real *weights, const tile_shape *shape,
                      const head_panels *cut, const dots *logits);

#endif
