/* The vector operations that kernels are written in. Loads and stores need no more alignment than
 * their element's. `vec_*` ones convert from and to the tensors' dtype, and `real_*` ones do not.
 */
#ifndef EW_CPU_SIMD_VEC_H
#define EW_CPU_SIMD_VEC_H

#include <math.h>

#if defined(EW_ISA_AVX512)
#include "backends/cpu/simd/avx512.h"
#elif defined(EW_ISA_AVX2)
#include "backends/cpu/simd/avx2.h"
#elif defined(EW_ISA_NEON)
#include "backends/cpu/simd/neon.h"
#else
#include "backends/cpu/simd/portable.h"
#endif

typedef real loose_vec __attribute__((vector_size(VEC_BYTES), aligned(sizeof(real))));
typedef uint16_t loose_hvec __attribute__((vector_size(LANES * 2), aligned(2)));

INLINE vec vec_splat(real x) { return (vec){EACH_LANE(LANE_SAME, x)}; }
INLINE ivec ivec_splat(lane_int x) { return (ivec){EACH_LANE(LANE_SAME, x)}; }
INLINE ivec lane_numbers(void) { return (ivec){EACH_LANE(LANE_NUMBER, 0)}; }
INLINE vec vec_keep(ivec mask, vec v) { return (vec)(mask & (ivec)v); }

/* NaN is the one value that differs from itself. */
INLINE ivec vec_is_nan(vec v) { return v != v; } /* NOLINT(misc-redundant-expression) */

INLINE vec real_load(const real *from) { return *(const loose_vec *)from; }
INLINE void real_store(real *to, vec v) { *(loose_vec *)to = v; }

/* Copies the first `bytes` of a vector of `size` bytes in a few pieces of constant length. Masked
 * stores would be shorter to write, but some processors take tens of cycles over them. */
INLINE void copy_head(void *to, const void *from, size_t bytes, size_t size, size_t element) {
    size_t done = 0;
    UNROLL
    for (int halvings = 0; halvings <= 4; halvings++) {
        size_t piece = size >> halvings;
        if (piece < element || !(bytes & piece)) continue;
        memcpy((char *)to + done, (const char *)from + done, piece);
        done += piece;
    }
}

INLINE void real_store_tail(real *to, vec v, int count) {
    copy_head(to, &v, (size_t)count * sizeof(real), sizeof v, sizeof(real));
}

#if ELEM_IS_HALF
#if defined(EW_DTYPE_F16)
INLINE vec widen(hvec h) { return float16_widen(h); }
INLINE hvec narrow(vec v) { return float16_narrow(v); }
INLINE real elem_load(const elem *from) { return widen((hvec){*from})[0]; }
INLINE void elem_store(elem *to, real x) { *to = narrow((vec){x})[0]; }
#else
INLINE vec widen(hvec h) { return (vec)(half_extend(h) << 16); }
INLINE hvec narrow(vec v) {
    uvec bits = (uvec)v, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return __builtin_convertvector((rounded | (uvec)vec_is_nan(v)) >> 16, hvec);
}
INLINE real elem_load(const elem *from) { return ew_bfloat16_widen(*from); }
INLINE void elem_store(elem *to, real x) { *to = ew_bfloat16_narrow(x); }
#endif
INLINE vec vec_load(const elem *from) { return widen(*(const loose_hvec *)from); }
INLINE vec vec_load_tail(const elem *from, tail t) { return widen(half_load_tail(from, t)); }
INLINE void vec_store(elem *to, vec v) { *(loose_hvec *)to = narrow(v); }
INLINE void vec_stream(elem *to, vec v) { vec_store(to, v); }
INLINE void vec_store_tail(elem *to, vec v, int count) {
    hvec h = narrow(v);
    copy_head(to, &h, (size_t)count * sizeof(elem), sizeof h, sizeof(elem));
}
#else
INLINE real elem_load(const elem *from) { return *from; }
INLINE void elem_store(elem *to, real x) { *to = x; }
INLINE vec vec_load(const elem *from) { return real_load(from); }
INLINE vec vec_load_tail(const elem *from, tail t) { return real_load_tail(from, t); }
INLINE void vec_store(elem *to, vec v) { real_store(to, v); }
INLINE void vec_stream(elem *to, vec v) { real_stream(to, v); }
INLINE void vec_store_tail(elem *to, vec v, int count) { real_store_tail(to, v, count); }
#endif

/* For code that is not specialised on whether a vector is whole. */
INLINE vec real_load_some(const real *from, tail t) {
    return t.count == LANES ? real_load(from) : real_load_tail(from, t);
}
INLINE vec vec_load_some(const elem *from, tail t) {
    return t.count == LANES ? vec_load(from) : vec_load_tail(from, t);
}
INLINE void vec_store_some(elem *to, vec v, int count) {
    if (count == LANES)
        vec_store(to, v);
    else
        vec_store_tail(to, v, count);
}

/* Edge ids travel as the bits of a vector's lanes. */
INLINE ivec ids_load(const int32_t *from, int count) {
    idvec ids = {0};
    copy_head(&ids, from, (size_t)count * 4, sizeof ids, 4);
    return __builtin_convertvector(ids, ivec);
}
INLINE void ids_store(int32_t *to, ivec v, int count) {
    idvec ids = __builtin_convertvector(v, idvec);
    copy_head(to, &ids, (size_t)count * 4, sizeof ids, 4);
}

#if defined(__clang__)
#define SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, EACH_LANE(f, x))
#else
#define SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (ivec){EACH_LANE(f, x)})
#endif
#define LANE_ACROSS(lane, bit) (((lane) ^ (bit)) % LANES)
#define LANE_JOINED(lane, kept) ((lane) < (kept) ? (lane) : (lane) - (kept) + LANES)
#define LANE_MIXED(lane, bit) ((lane) & (bit) ? (lane) + LANES : (lane))

/* Exchanges the lanes whose numbers differ in `bit`, a constant power of two. */
INLINE vec vec_across(vec v, int bit) {
    return bit == 1   ? SHUFFLE(v, v, LANE_ACROSS, 1)
           : bit == 2 ? SHUFFLE(v, v, LANE_ACROSS, 2)
           : bit == 4 ? SHUFFLE(v, v, LANE_ACROSS, 4)
                      : SHUFFLE(v, v, LANE_ACROSS, 8);
}

/* `a` in the lanes whose number lacks `bit`, and `b` in the others. */
INLINE vec vec_mix(vec a, vec b, int bit) {
    return bit == 1   ? SHUFFLE(a, b, LANE_MIXED, 1)
           : bit == 2 ? SHUFFLE(a, b, LANE_MIXED, 2)
           : bit == 4 ? SHUFFLE(a, b, LANE_MIXED, 4)
                      : SHUFFLE(a, b, LANE_MIXED, 8);
}

/* The first LANES / count lanes of each of 1, 2 or 4 vectors, side by side. */
INLINE vec vec_join(const vec *v, int count) {
    if (count == 1) return v[0];
    if (count == 2) return SHUFFLE(v[0], v[1], LANE_JOINED, LANES / 2);
    return SHUFFLE(SHUFFLE(v[0], v[1], LANE_JOINED, LANES / 4),
                   SHUFFLE(v[2], v[3], LANE_JOINED, LANES / 4), LANE_JOINED, LANES / 2);
}

/* The sum, or maximum, over lanes that are equal modulo `period`, in each of them. */
INLINE vec vec_fold_sum(vec v, int period) {
    UNROLL
    for (int step = 0; 1 << step < LANES; step++)
        if (1 << step >= period) v += vec_across(v, 1 << step);
    return v;
}
INLINE vec vec_fold_max(vec v, int period) {
    UNROLL
    for (int step = 0; 1 << step < LANES; step++)
        if (1 << step >= period) v = vec_max(v, vec_across(v, 1 << step));
    return v;
}

/* Repeats the first `period` lanes over the rest, which must be zero. */
INLINE vec vec_repeat(vec v, int period) {
    UNROLL
    for (int step = 0; 1 << step < LANES; step++)
        if (1 << step >= period) v = (vec)((ivec)v | (ivec)vec_across(v, 1 << step));
    return v;
}

/* Lane l gets the sum of all lanes of v[l], added in the same order for every l. Overwrites v. */
INLINE vec vec_sum_each(vec v[LANES]) {
    UNROLL
    for (int step = 0; 1 << step < LANES; step++) {
        int bit = 1 << step;
        UNROLL
        for (int64_t l = 0; l < LANES / 2 >> step; l++)
            v[l] = vec_mix(v[2 * l], v[2 * l + 1], bit) +
                   vec_across(vec_mix(v[2 * l + 1], v[2 * l], bit), bit);
    }
    return v[0];
}

INLINE vec vec_leaky(vec z, vec slope) { return vec_select(z > 0, z, z * slope); }

/* exp(x) is `scale` (1 + `r` times the result), where that is a normal number. The scale is 2^n,
 * with n the integer nearest x / ln 2, and the result is a Taylor series in r. */
INLINE vec vec_exp_parts(vec x, vec *r, vec *scale) {
#if defined(EW_DTYPE_F64)
    enum { DEGREE = 13, MANTISSA = 52 };
    const real rounder = 0x1.8p52 + 1023;
    const real ln2_high = 0x1.62e42fee00000p-1, ln2_low = 0x1.a39ef35793c76p-33;
#else
    enum { DEGREE = 7, MANTISSA = 23 };
    const real rounder = 0x1.8p23F + 127;
    const real ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
#endif
    static const double inverse_factorial[] = {1.0,
                                               1.0,
                                               1.0 / 2,
                                               1.0 / 6,
                                               1.0 / 24,
                                               1.0 / 120,
                                               1.0 / 720,
                                               1.0 / 5040,
                                               1.0 / 40320,
                                               1.0 / 362880,
                                               1.0 / 3628800,
                                               1.0 / 39916800,
                                               1.0 / 479001600,
                                               1.0 / 6227020800};
    /* Adding `rounder` leaves n, with the exponent's bias, in the lowest bits. */
    vec shifted = vec_fma(x, vec_splat((real)1.4426950408889634), vec_splat(rounder));
    vec n = shifted - rounder;
    *r = vec_fma(n, vec_splat(-ln2_low), vec_fma(n, vec_splat(-ln2_high), x));
    *scale = (vec)((uvec)shifted << MANTISSA);
    vec series = vec_splat((real)inverse_factorial[DEGREE]);
    UNROLL
    for (int k = DEGREE - 1; k > 0; k--)
        series = vec_fma(series, *r, vec_splat((real)inverse_factorial[k]));
    return series;
}

/* exp(x) within two units in the last place, for NaN or an x whose exp is well short of overflow.
 * Results too small to be normal numbers are 0. */
INLINE vec vec_exp(vec x) {
    const real lowest = sizeof(real) == sizeof(double) ? -708 : -87;
    vec r, scale, series = vec_exp_parts(x, &r, &scale);
    return vec_keep(~(x < lowest), vec_fma(series, r, vec_splat(1)) * scale);
}

#endif
