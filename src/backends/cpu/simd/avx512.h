/* AVX-512 F, BW, DQ and VL. portable.h and lanewise.h say what each name means. */
#ifndef EW_CPU_SIMD_AVX512_H
#define EW_CPU_SIMD_AVX512_H

#include "backends/cpu/simd/types.h"
#include "backends/cpu/simd/x86.h"

#if defined(EW_DTYPE_F64)
#define OP(name) _mm512_##name##_pd
#define HALF_OP(name) _mm256_##name##_pd
#define QUARTER_OP(name) _mm_##name##_pd
#define FROM_HALF _mm512_zextpd256_pd512
#define FROM_QUARTER _mm512_zextpd128_pd512
#define SIGNS _mm512_movepi64_mask
typedef __mmask8 lane_mask;
#else
#define OP(name) _mm512_##name##_ps
#define HALF_OP(name) _mm256_##name##_ps
#define QUARTER_OP(name) _mm_##name##_ps
#define FROM_HALF _mm512_zextps256_ps512
#define FROM_QUARTER _mm512_zextps128_ps512
#define SIGNS _mm512_movepi32_mask
typedef __mmask16 lane_mask;
#endif

INLINE vec vec_fma(vec a, vec b, vec c) { return OP(fmadd)(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return OP(max)(a, b); }
INLINE vec vec_min(vec a, vec b) { return OP(min)(a, b); }
INLINE vec vec_sqrt(vec a) { return OP(sqrt)(a); }

INLINE vec vec_select(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}
INLINE uint32_t vec_bits(ivec mask) { return SIGNS((__m512i)mask); }

typedef struct tail {
    int count;
    lane_mask lanes;
} tail;

INLINE tail tail_of(int count) { return (tail){count, (lane_mask)((1U << count) - 1)}; }

/* A masked load waits for every cache line under it, even one whose lanes are all masked off. So
 * short tails take short loads. */
INLINE vec real_load_tail(const real *from, tail t) {
    if (t.count > LANES / 2) return OP(maskz_loadu)(t.lanes, from);
    if (t.count > LANES / 4) return FROM_HALF(HALF_OP(maskz_loadu)((__mmask8)t.lanes, from));
    return FROM_QUARTER(QUARTER_OP(maskz_loadu)((__mmask8)t.lanes, from));
}

INLINE void real_stream(real *to, vec v) { OP(stream)(to, v); }
INLINE void stream_fence(void) { _mm_sfence(); }

#if ELEM_IS_HALF
INLINE hvec half_load_tail(const uint16_t *from, tail t) {
    if (t.count > LANES / 2) return (hvec)_mm256_maskz_loadu_epi16(t.lanes, from);
    return (hvec)_mm256_zextsi128_si256(_mm_maskz_loadu_epi16((__mmask8)t.lanes, from));
}

INLINE uvec half_extend(hvec h) { return (uvec)_mm512_cvtepu16_epi32((__m256i)h); }
INLINE vec float16_widen(hvec h) { return _mm512_cvtph_ps((__m256i)h); }
INLINE hvec float16_narrow(vec v) { return (hvec)_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#endif

#undef OP
#undef SIGNS
#undef HALF_OP
#undef QUARTER_OP
#undef FROM_HALF
#undef FROM_QUARTER
#endif
