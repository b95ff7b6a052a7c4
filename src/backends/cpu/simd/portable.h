/* The portable instruction set. Each other one defines the same names, with the same meaning. */
#ifndef EW_CPU_SIMD_PORTABLE_H
#define EW_CPU_SIMD_PORTABLE_H

#include "backends/cpu/simd/lanewise.h"

/* a * b + c, fused where the processor can. */
INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }

/* The larger, or smaller, of each pair. Either one if one is NaN, but `b` if that is. */
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }

INLINE vec vec_sqrt(vec a) {
    for (int l = 0; l < LANES; l++) a[l] = (real)__builtin_sqrt(a[l]);
    return a;
}

#if ELEM_IS_HALF
INLINE uvec half_extend(hvec h) { return __builtin_convertvector(h, uvec); }

INLINE vec float16_widen(hvec h) {
    vec v;
    for (int l = 0; l < LANES; l++) v[l] = ew_float16_widen(h[l]);
    return v;
}

INLINE hvec float16_narrow(vec v) {
    hvec h;
    for (int l = 0; l < LANES; l++) h[l] = ew_float16_narrow(v[l]);
    return h;
}
#endif

#endif
