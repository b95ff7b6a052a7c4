/* The instruction sets that this build has, and whether this processor has them. */
#include "backends/cpu/cpu.h"

#define BACKEND(isa, test, bytes)                                                                  \
    extern const ew_kernel ew_cpu_kernels_##isa##_f32[], ew_cpu_kernels_##isa##_f64[],             \
        ew_cpu_kernels_##isa##_f16[], ew_cpu_kernels_##isa##_bf16[];                               \
    static const ew_kernel *const isa##_by_dtype[EW_FLOAT_DTYPES] = {                              \
        ew_cpu_kernels_##isa##_f32, ew_cpu_kernels_##isa##_f64, ew_cpu_kernels_##isa##_f16,        \
        ew_cpu_kernels_##isa##_bf16};                                                              \
    const ew_backend ew_cpu_##isa = {                                                              \
        "cpu:" #isa,     test,          bytes, ew_host_launch, ew_cpu_find_kernel,                 \
        &ew_cpu_solvers, isa##_by_dtype}

#if defined(EW_HAVE_AVX2)
/* Every processor with AVX2 and FMA also has F16C. The builtin checks that the operating system
 * saves the registers. */
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
BACKEND(avx2, has_avx2, 32);
#endif

#if defined(EW_HAVE_AVX512) && defined(EW_EMULATE_AVX512)
BACKEND(avx512, ew_host_always, 64);
#elif defined(EW_HAVE_AVX512)
static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
BACKEND(avx512, has_avx512, 64);
#endif

#if defined(EW_HAVE_NEON)
BACKEND(neon, ew_host_always, 16);
#endif

#if defined(EW_HAVE_PORTABLE)
BACKEND(portable, ew_host_always, 16);
#endif
