/* For instruction sets with neither masked loads nor streaming stores. */
#ifndef EW_CPU_SIMD_LANEWISE_H
#define EW_CPU_SIMD_LANEWISE_H

#include "backends/cpu/simd/types.h"

INLINE vec vec_select(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* Bit l is set if lane l is. */
INLINE uint32_t vec_bits(ivec mask) {
    uint32_t bits = 0;
    UNROLL
    for (int l = 0; l < LANES; l++) bits |= (uint32_t)(mask[l] & 1 << l);
    return bits;
}

/* The first `count` lanes, from 0 to LANES. Loading them gives zeros in the others, and touches no
 * memory beyond them. */
typedef struct tail {
    int count;
} tail;

INLINE tail tail_of(int count) { return (tail){count}; }

INLINE vec real_load_tail(const real *from, tail t) {
    vec v = {0};
    UNROLL
    for (int l = 0; l < LANES; l++)
        if (l < t.count) v[l] = from[l];
    return v;
}

#if ELEM_IS_HALF
INLINE hvec half_load_tail(const uint16_t *from, tail t) {
    hvec h = {0};
    UNROLL
    for (int l = 0; l < LANES; l++)
        if (l < t.count) h[l] = from[l];
    return h;
}
#endif

/* An aligned store that need not stay in the cache. Other threads see it after the fence. */
INLINE void real_stream(real *to, vec v) { memcpy(to, &v, sizeof v); }
INLINE void stream_fence(void) {}

#endif
