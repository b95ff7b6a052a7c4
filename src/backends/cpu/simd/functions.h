/* Elementary functions of vectors, within a few units in the last place. NaN and the infinities
 * give what the C library does. A lane's result never depends on the other lanes. */
#ifndef EW_CPU_SIMD_FUNCTIONS_H
#define EW_CPU_SIMD_FUNCTIONS_H

#include <float.h>

#include "backends/cpu/simd/vec.h"

#if defined(EW_DTYPE_F64)
#define BY_PRECISION(single, wide) (wide)
#else
#define BY_PRECISION(single, wide) (single)
#endif

INLINE ivec sign_of(vec x) { return (ivec)x & (ivec)vec_splat((real)-0.0); }
INLINE vec vec_abs(vec x) { return (vec)((ivec)x ^ sign_of(x)); }
INLINE vec vec_falling(vec x) { return (vec)((ivec)x | (ivec)vec_splat((real)-0.0)); } /* -|x| */
INLINE vec vec_signed_as(vec size, vec x) { return (vec)((ivec)vec_abs(size) | sign_of(x)); }
INLINE vec vec_relu(vec x) { return vec_max(vec_splat(0), x); }

/* For any x. The square of exp(x / 2) overflows and underflows where it should. */
INLINE vec vec_exp_any(vec x) {
    vec root = vec_exp(vec_min(vec_splat(BY_PRECISION(88, 709)), x * (real)0.5));
    return root * root;
}

/* exp(x) - 1, for an x whose exp does not overflow. */
INLINE vec vec_expm1_small(vec x) {
    vec r, scale;
    vec series = vec_exp_parts(vec_max(vec_splat(BY_PRECISION(-87, -708)), x), &r, &scale);
    return vec_fma(series * r, scale, scale - 1);
}

INLINE vec vec_expm1(vec x) { return vec_select(x > 40, vec_exp_any(x), vec_expm1_small(x)); }

INLINE vec vec_sigmoid(vec x) {
    vec power = vec_exp(vec_falling(x));
    return vec_select(x > 0, vec_splat(1), power) / (1 + power);
}

INLINE vec vec_tanh(vec x) {
    vec less_one = vec_expm1_small(vec_falling(x + x));
    return vec_signed_as(less_one / (2 + less_one), x);
}

/* log((1 + s) / (1 - s)) = 2 (s + s^3 / 3 + ...), to that many terms. */
INLINE vec log_series(vec s, int terms) {
    vec square = s * s, series = vec_splat((real)(2.0 / (2 * terms - 1)));
    UNROLL
    for (int k = terms - 2; k >= 0; k--)
        series = vec_fma(series, square, vec_splat((real)(2.0 / (2 * k + 1))));
    return s * series;
}

/* x is m 2^n, with m within a factor of the root of 2 from 1. */
INLINE vec vec_log(vec x) {
    enum { MANTISSA = BY_PRECISION(23, 52) };
    ivec tiny = x < BY_PRECISION(FLT_MIN, DBL_MIN);
    vec normal = vec_select(tiny, x * (real)((int64_t)1 << MANTISSA), x);
    ivec n = (ivec)((uvec)normal - (uvec)vec_splat((real)M_SQRT1_2)) >> MANTISSA;
    vec m = (vec)((uvec)normal - ((uvec)n << MANTISSA));
    vec y = vec_fma(__builtin_convertvector(n - (tiny & MANTISSA), vec), vec_splat((real)M_LN2),
                    log_series((m - 1) / (m + 1), BY_PRECISION(5, 11)));
    vec other = vec_select(x == 0, vec_splat(-INFINITY), vec_select(x > 0, x, vec_splat(NAN)));
    return vec_select((x > 0) & (x < INFINITY), y, other);
}

/* The second term is what rounding 1 + x lost. */
INLINE vec vec_log1p(vec x) {
    vec sum = 1 + x;
    return vec_log(sum) + vec_keep((sum > 0) & (sum < INFINITY), (x - (sum - 1)) / sum);
}

INLINE vec vec_softplus(vec x) {
    vec power = vec_exp(vec_falling(x));
    return vec_relu(x) + log_series(power / (2 + power), BY_PRECISION(7, 16));
}

INLINE bool any_lane(ivec mask) { return vec_fold_max(vec_keep(mask, vec_splat(1)), 1)[0] != 0; }

/* sin(x + turns pi / 2). x less a multiple of pi / 2 goes into both Taylor series. That constant is
 * in three parts, whose products are exact up to the limit. Beyond it the C library takes over. */
INLINE vec vec_sine(vec x, int turns) {
    const real rounder = BY_PRECISION(0x1.8p23F, 0x1.8p52), limit = BY_PRECISION(4096, 524288);
    vec shifted = x * (real)M_2_PI + rounder, n = shifted - rounder;
    vec r = x - n * (real)BY_PRECISION(0x1.92p0, 0x1.921fb544p0);
    r = r - n * (real)BY_PRECISION(0x1.fb4p-12, 0x1.0b4611a6p-34);
    r = r - n * (real)BY_PRECISION(0x1.4442d2p-24, 0x1.3198a2e037073p-69);
    vec square = r * r, sine = vec_splat(1), cosine = sine;
    UNROLL
    for (int k = BY_PRECISION(10, 16); k > 0; k -= 2) {
        sine = vec_fma(sine, square * (real)(-1.0 / (k * (k + 1))), vec_splat(1));
        cosine = vec_fma(cosine, square * (real)(-1.0 / (k * (k - 1))), vec_splat(1));
    }
    ivec quadrant = (ivec)((uvec)shifted + (lane_uint)turns);
    vec y = vec_select((quadrant & 1) != 0, cosine, r * sine);
    y = vec_select((quadrant & 2) != 0, -y, y);
    ivec far = vec_abs(x) > limit;
    if (any_lane(far))
        for (int l = 0; l < LANES; l++)
            if (far[l]) y[l] = (real)(turns ? cos((double)x[l]) : sin((double)x[l]));
    return y;
}

/* In single precision it is 1 - exp(x p(x)), where p is a minimax fit to log(erfc(x)) / x on [0,
 * 4].
 */
INLINE vec vec_erf(vec x) {
#if defined(EW_DTYPE_F64)
    for (int l = 0; l < LANES; l++) x[l] = erf(x[l]);
    return x;
#else
    static const real fit[] = {-1.128379172F,   -6.366193810e-1F, -1.027778370e-1F,
                               1.915308368e-2F, 1.603648956e-4F,  -1.667000426e-3F,
                               6.328239162e-4F, -1.176380913e-4F, 9.255954113e-6F};
    vec size = vec_min(vec_splat(4), vec_abs(x)), p = vec_splat(fit[8]);
    UNROLL
    for (int k = 7; k >= 0; k--) p = vec_fma(p, size, vec_splat(fit[k]));
    return vec_signed_as(vec_expm1_small(size * p), x);
#endif
}

#endif
