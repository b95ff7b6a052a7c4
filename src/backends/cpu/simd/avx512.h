/* AVX-512 F, BW, DQ and VL. portable.h and lanewise.h say what each name means. */
#ifndef EW_CPU_SIMD_AVX512_H
#define EW_CPU_SIMD_AVX512_H

#include <immintrin.h>

#include "backends/cpu/simd/types.h"

#if defined(EW_DTYPE_F64)
#define OP(name) _mm512_##name##_pd
typedef __mmask8 lane_mask;
#else
#define OP(name) _mm512_##name##_ps
typedef __mmask16 lane_mask;
#endif

INLINE vec vec_fma(vec a, vec b, vec c) { return OP(fmadd)(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return OP(max)(a, b); }
INLINE vec vec_min(vec a, vec b) { return OP(min)(a, b); }

INLINE vec vec_select(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

typedef struct tail {
    int count;
    lane_mask lanes;
} tail;

INLINE tail tail_of(int count) { return (tail){count, (lane_mask)((1U << count) - 1)}; }

INLINE vec real_load_tail(const real *from, tail t) { return OP(maskz_loadu)(t.lanes, from); }

INLINE void real_stream(real *to, vec v) { OP(stream)(to, v); }
INLINE void stream_fence(void) { _mm_sfence(); }

#if ELEM_IS_HALF
INLINE hvec half_load_tail(const uint16_t *from, tail t) {
    return (hvec)_mm256_maskz_loadu_epi16(t.lanes, from);
}

INLINE uvec half_extend(hvec h) { return (uvec)_mm512_cvtepu16_epi32((__m256i)h); }
INLINE vec float16_widen(hvec h) { return _mm512_cvtph_ps((__m256i)h); }
INLINE hvec float16_narrow(vec v) { return (hvec)_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#endif

#undef OP
#endif
