/* AVX2 with FMA and F16C. portable.h and lanewise.h say what each name means. */
#ifndef EW_CPU_SIMD_AVX2_H
#define EW_CPU_SIMD_AVX2_H

#include "backends/cpu/simd/types.h"
#include "backends/cpu/simd/x86.h"

#if defined(EW_DTYPE_F64)
#define OP(name) _mm256_##name##_pd
#define HALF_OP(name) _mm_##name##_pd
#define FROM_HALF _mm256_zextpd128_pd256
#else
#define OP(name) _mm256_##name##_ps
#define HALF_OP(name) _mm_##name##_ps
#define FROM_HALF _mm256_zextps128_ps256
#endif

INLINE vec vec_fma(vec a, vec b, vec c) { return OP(fmadd)(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return OP(max)(a, b); }
INLINE vec vec_min(vec a, vec b) { return OP(min)(a, b); }
INLINE vec vec_sqrt(vec a) { return OP(sqrt)(a); }
INLINE vec vec_select(ivec mask, vec yes, vec no) { return OP(blendv)(no, yes, (vec)mask); }
INLINE uint32_t vec_bits(ivec mask) { return (uint32_t)OP(movemask)((vec)mask); }

typedef struct tail {
    int count;
    ivec lanes;
#if ELEM_IS_HALF
    __m128i pairs, odd_one; /* masked loads come no narrower than 32 bits */
#endif
} tail;

INLINE tail tail_of(int count) {
    tail t = {.count = count, .lanes = (ivec){EACH_LANE(LANE_NUMBER, 0)} < count};
#if ELEM_IS_HALF
    t.pairs = _mm_cmpgt_epi32(_mm_set1_epi32(count / 2), _mm_setr_epi32(0, 1, 2, 3));
    t.odd_one = (__m128i)((hvec){EACH_LANE(LANE_NUMBER, 0)} == (uint16_t)(count - 1));
#endif
    return t;
}

/* avx512.h says why short tails take short loads. */
INLINE vec real_load_tail(const real *from, tail t) {
    if (t.count > LANES / 2) return OP(maskload)(from, (__m256i)t.lanes);
    return FROM_HALF(HALF_OP(maskload)(from, _mm256_castsi256_si128((__m256i)t.lanes)));
}

INLINE void real_stream(real *to, vec v) { OP(stream)(to, v); }
INLINE void stream_fence(void) { _mm_sfence(); }

#if ELEM_IS_HALF
INLINE hvec half_load_tail(const uint16_t *from, tail t) {
    __m128i pairs = _mm_maskload_epi32((const int *)from, t.pairs);
    if (t.count % 2 == 0) return (hvec)pairs;
    return (hvec)(pairs | (_mm_set1_epi16((short)from[t.count - 1]) & t.odd_one));
}

INLINE uvec half_extend(hvec h) { return (uvec)_mm256_cvtepu16_epi32((__m128i)h); }
INLINE vec float16_widen(hvec h) { return _mm256_cvtph_ps((__m128i)h); }
INLINE hvec float16_narrow(vec v) { return (hvec)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#endif

#undef OP
#undef HALF_OP
#undef FROM_HALF
#endif
