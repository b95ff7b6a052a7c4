/* Dot products for every edge and head of a list, into a tile of [edges][pitch]. */
#ifndef EW_CPU_DOTS_H
#define EW_CPU_DOTS_H

#include "backends/cpu/kernels/kernels.h"

/* (a + extra) . b, or with `attn`, attn . leaky_relu(a + b + extra). */
typedef struct dots {
    const gather *a, *b, *extra; /* extra may be NULL */
    /* a and extra are always prefetched. So is b if it is far, and a little of it if its edges come
     * in runs that share a row. */
    bool b_is_far, b_in_runs;
    /* Optional: where the caller will put the results of at most EW_BATCH edges. */
    const gather *written;
    int64_t a_step, b_step; /* from one head to the next; for `extra`, the depth */
    const real *attn;       /* [heads][depth] */
    real slope;
    int heads, pitch; /* at most LANES */
    int64_t depth;
} dots;

/* The tile's spare lanes get zeros. The bits of a result do not depend on its place in the list. */
#define dots_into VARIANT(dots_into)
void dots_into(real *tile, const dots *d, const edge_range *edges);

#endif
