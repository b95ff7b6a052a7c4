/* The cpu back end: one for each instruction set, sharing the tiling and the kernels' source. */
#ifndef EW_BACKENDS_CPU_H
#define EW_BACKENDS_CPU_H

#include "backends/host/host.h"

extern const ew_backend ew_cpu_avx512, ew_cpu_avx2, ew_cpu_neon, ew_cpu_portable;

extern const ew_solvers ew_cpu_solvers;

/* The largest operand whose rows this processor gathers about as fast as a small one's. */
int64_t ew_cpu_near_bytes(const ew_backend *backend);

const ew_kernel *ew_cpu_find_kernel(const ew_backend *backend, const char *name);

#define EW_CPU_KERNEL_LIST(KERNEL)                                                                 \
    EW_PROBLEM_LIST(KERNEL)                                                                        \
    KERNEL(scalar_scatter, , ) KERNEL(kd_tree, , ) KERNEL(search, , ) KERNEL(farthest, , )

/* A back end's `kernels` are a table of these for each dtype. A tiling says which phase to run. */
#define EW_CPU_KERNEL(name, type, count) EW_CPU_##name,
enum { EW_CPU_KERNEL_LIST(EW_CPU_KERNEL) EW_CPU_KERNELS };

static inline const ew_kernel *ew_cpu_kernels(const ew_backend *backend, ew_dtype dtype) {
    return ((const ew_kernel *const *)backend->kernels)[dtype];
}

void ew_cpu_search(ew_context *context, const ew_search_problem *p, const ew_ref *given);

#endif
