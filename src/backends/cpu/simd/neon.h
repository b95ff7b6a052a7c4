/* AArch64. portable.h says what each name means. */
#ifndef EW_CPU_SIMD_NEON_H
#define EW_CPU_SIMD_NEON_H

#include <arm_neon.h>

#include "backends/cpu/simd/lanewise.h"

#if defined(EW_DTYPE_F64)
#define OP(name) name##_f64
typedef float64x2_t native;
#else
#define OP(name) name##_f32
typedef float32x4_t native;
#endif

INLINE vec vec_fma(vec a, vec b, vec c) { return (vec)OP(vfmaq)((native)c, (native)a, (native)b); }
INLINE vec vec_max(vec a, vec b) { return (vec)OP(vmaxq)((native)a, (native)b); }
INLINE vec vec_min(vec a, vec b) { return (vec)OP(vminq)((native)a, (native)b); }
INLINE vec vec_sqrt(vec a) { return (vec)OP(vsqrtq)((native)a); }

#if ELEM_IS_HALF
INLINE uvec half_extend(hvec h) { return (uvec)vmovl_u16((uint16x4_t)h); }
INLINE vec float16_widen(hvec h) { return (vec)vcvt_f32_f16((float16x4_t)h); }
INLINE hvec float16_narrow(vec v) { return (hvec)vcvt_f16_f32((native)v); }
#endif

#undef OP
#endif
