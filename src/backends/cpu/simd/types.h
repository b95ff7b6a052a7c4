/* The types of one build of the kernels: one instruction set (EW_ISA_*) and one dtype (EW_DTYPE_*).
 *
 * `elem` is what tensors store, and `real` what arithmetic is done in. Vectors are the compiler's
 * generic ones, so an instruction set's header adds only what those cannot say. */
#ifndef EW_CPU_SIMD_TYPES_H
#define EW_CPU_SIMD_TYPES_H

#include "base/dtype.h"

/* Builds that only check the kernels would spend minutes specialising and unrolling them. */
#if defined(EW_NO_UNROLL)
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif

#if defined(EW_ISA_AVX512)
#define VEC_BYTES 64
#elif defined(EW_ISA_AVX2)
#define VEC_BYTES 32
#else
#define VEC_BYTES 16
#endif

#if defined(EW_DTYPE_F64)
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#define LANES (VEC_BYTES / 8)
#else
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#define LANES (VEC_BYTES / 4)
#endif

#if defined(EW_DTYPE_F16) || defined(EW_DTYPE_BF16)
#define ELEM_IS_HALF 1
typedef uint16_t elem;
#else
#define ELEM_IS_HALF 0
typedef real elem;
#endif

typedef real vec __attribute__((vector_size(VEC_BYTES)));
typedef lane_int ivec __attribute__((vector_size(VEC_BYTES))); /* also masks: 0 or -1 a lane */
typedef lane_uint uvec __attribute__((vector_size(VEC_BYTES)));
typedef int32_t idvec __attribute__((vector_size(LANES * 4)));
typedef uint32_t hashvec __attribute__((vector_size(LANES * 4)));
typedef uint16_t hvec __attribute__((vector_size(LANES * 2)));

/* f(0, x), f(1, x), ... for every lane. */
#define LANES_2(f, x) f(0, x), f(1, x)
#define LANES_4(f, x) LANES_2(f, x), f(2, x), f(3, x)
#define LANES_8(f, x) LANES_4(f, x), f(4, x), f(5, x), f(6, x), f(7, x)
#define LANES_16(f, x)                                                                             \
    LANES_8(f, x), f(8, x), f(9, x), f(10, x), f(11, x), f(12, x), f(13, x), f(14, x), f(15, x)
#if LANES == 2
#define EACH_LANE LANES_2
#elif LANES == 4
#define EACH_LANE LANES_4
#elif LANES == 8
#define EACH_LANE LANES_8
#else
#define EACH_LANE LANES_16
#endif
#define LANE_NUMBER(lane, x) (lane)
#define LANE_SAME(lane, x) (x)

/* A name for a function that the files of one build share. */
#define VARIANT_JOIN(name, variant) ew_cpu_##name##_##variant
#define VARIANT_EXPAND(name, variant) VARIANT_JOIN(name, variant)
#define VARIANT(name) VARIANT_EXPAND(name, EW_VARIANT)

#endif
