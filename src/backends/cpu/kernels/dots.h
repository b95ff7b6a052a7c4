/* Dot products for every edge and head of a list, into a tile of [edges][pitch]. */
#ifndef EW_CPU_DOTS_H
#define EW_CPU_DOTS_H

#include "backends/cpu/kernels/kernels.h"

/* (a + extra) . b, or with `attn`, attn . leaky_relu(a + b + extra). */
typedef struct dots {
    gather a, b, extra;
    bool a_is_near, b_is_near; /* it needs no prefetching */
    int64_t a_step, b_step;    /* from one head to the next; for `extra`, the depth */
    const real *attn;          /* [heads][depth] */
    real slope;
    int heads, pitch; /* at most LANES */
    int64_t depth;
} dots;

/* The tile's spare lanes get zeros. The bits of a result do not depend on its place in the list. */
#define dots_into VARIANT(dots_into)
void dots_into(real *tile, const dots *d, stretch edges);

#endif
