/* Stands in for the compiler's header, so that the AVX-512 kernels run on any processor. SIMDe
 * gives the arithmetic. Debian 12's lacks the rest, which is written here from Intel's definitions.
 */
#ifndef EW_TEST_IMMINTRIN_H
#define EW_TEST_IMMINTRIN_H

#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>

#include "base/dtype.h"

typedef float __m512 __attribute__((vector_size(64)));
typedef double __m512d __attribute__((vector_size(64)));
typedef uint32_t __m512i __attribute__((vector_size(64)));
typedef uint16_t __m256i __attribute__((vector_size(32)));
typedef uint16_t __mmask16;
typedef uint8_t __mmask8;

#define EMULATED static __attribute__((noinline, unused))

#define ARITHMETIC(suffix, vector)                                                                 \
    EMULATED vector _mm512_fmadd_##suffix(vector a, vector b, vector c) {                          \
        return simde_mm512_fmadd_##suffix(a, b, c);                                                \
    }                                                                                              \
    EMULATED vector _mm512_max_##suffix(vector a, vector b) {                                      \
        return simde_mm512_max_##suffix(a, b);                                                     \
    }                                                                                              \
    EMULATED vector _mm512_min_##suffix(vector a, vector b) {                                      \
        return simde_mm512_min_##suffix(a, b);                                                     \
    }                                                                                              \
    EMULATED vector _mm512_sqrt_##suffix(vector v) {                                               \
        for (unsigned l = 0; l < sizeof v / sizeof v[0]; l++) v[l] = __builtin_sqrt(v[l]);         \
        return v;                                                                                  \
    }                                                                                              \
    EMULATED void _mm512_stream_##suffix(void *to, vector v) {                                     \
        if ((uintptr_t)to % 64) __builtin_trap();                                                  \
        memcpy(to, &v, 64);                                                                        \
    }
ARITHMETIC(ps, __m512)
ARITHMETIC(pd, __m512d)

/* A load of `bits` gives a whole vector here, so that widening it changes nothing. */
#define MASKED_LOAD(name, bits, vector, scalar, mask)                                              \
    EMULATED vector name(mask lanes, const scalar *from) {                                         \
        vector v = {0};                                                                            \
        for (unsigned l = 0; l < (bits) / 8 / sizeof(scalar); l++)                                 \
            if (lanes >> l & 1) v[l] = from[l];                                                    \
        return v;                                                                                  \
    }
MASKED_LOAD(_mm512_maskz_loadu_ps, 512, __m512, float, __mmask16)
MASKED_LOAD(_mm256_maskz_loadu_ps, 256, __m512, float, __mmask8)
MASKED_LOAD(_mm_maskz_loadu_ps, 128, __m512, float, __mmask8)
MASKED_LOAD(_mm512_maskz_loadu_pd, 512, __m512d, double, __mmask8)
MASKED_LOAD(_mm256_maskz_loadu_pd, 256, __m512d, double, __mmask8)
MASKED_LOAD(_mm_maskz_loadu_pd, 128, __m512d, double, __mmask8)
MASKED_LOAD(_mm256_maskz_loadu_epi16, 256, __m256i, uint16_t, __mmask16)
MASKED_LOAD(_mm_maskz_loadu_epi16, 128, __m256i, uint16_t, __mmask8)
#define _mm512_zextps256_ps512(v) (v)
#define _mm512_zextps128_ps512(v) (v)
#define _mm512_zextpd256_pd512(v) (v)
#define _mm512_zextpd128_pd512(v) (v)
#define _mm256_zextsi128_si256(v) (v)

#define SIGNS_OF(name, words)                                                                      \
    EMULATED uint16_t name(__m512i v) {                                                            \
        unsigned signs = 0;                                                                        \
        for (int l = 0; l < 16 / (words); l++) signs |= v[(l + 1) * (words)-1] >> 31 << l;         \
        return (uint16_t)signs;                                                                    \
    }
SIGNS_OF(_mm512_movepi32_mask, 1)
SIGNS_OF(_mm512_movepi64_mask, 2)

EMULATED __m512i _mm512_cvtepu16_epi32(__m256i h) { return __builtin_convertvector(h, __m512i); }

EMULATED __m512 _mm512_cvtph_ps(__m256i h) {
    __m512 v = {0};
    for (int l = 0; l < 16; l++) v[l] = ew_float16_widen(h[l]);
    return v;
}

#define _MM_FROUND_TO_NEAREST_INT 0
EMULATED __m256i _mm512_cvtps_ph(__m512 v, int rounding) {
    if (rounding != _MM_FROUND_TO_NEAREST_INT) __builtin_trap();
    __m256i h = {0};
    for (int l = 0; l < 16; l++) h[l] = ew_float16_narrow(v[l]);
    return h;
}

EMULATED void _mm_sfence(void) {}

#endif
