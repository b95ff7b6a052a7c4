/* The x86 intrinsics, with those that GCC lacks before version 10. */
#ifndef EW_CPU_SIMD_X86_H
#define EW_CPU_SIMD_X86_H

#include <immintrin.h>

#if !defined(__clang__) && __GNUC__ < 10 && defined(__AVX2__)
#define _mm256_zextps128_ps256(v) _mm256_insertf128_ps(_mm256_setzero_ps(), v, 0)
#define _mm256_zextpd128_pd256(v) _mm256_insertf128_pd(_mm256_setzero_pd(), v, 0)
#define _mm256_zextsi128_si256(v) _mm256_inserti128_si256(_mm256_setzero_si256(), v, 0)
#define _mm512_zextps128_ps512(v) _mm512_insertf32x4(_mm512_setzero_ps(), v, 0)
#define _mm512_zextpd128_pd512(v) _mm512_insertf64x2(_mm512_setzero_pd(), v, 0)
#define _mm512_zextps256_ps512(v) _mm512_insertf32x8(_mm512_setzero_ps(), v, 0)
#define _mm512_zextpd256_pd512(v) _mm512_insertf64x4(_mm512_setzero_pd(), v, 0)
#endif

#endif
