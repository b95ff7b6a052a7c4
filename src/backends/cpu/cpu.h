/* The cpu back end: one for each instruction set, sharing the tiling and the kernels' source. */
#ifndef EW_BACKENDS_CPU_H
#define EW_BACKENDS_CPU_H

#include "backends/host/host.h"

extern const ew_backend ew_cpu_avx512, ew_cpu_avx2, ew_cpu_neon, ew_cpu_portable;

extern const ew_solvers ew_cpu_solvers;

/* The kernels of one instruction set and dtype. Their tiling says which phase to run. */
typedef struct ew_cpu_kernels {
    ew_kernel spmm, sddmm, softmax, attention, attention_backward, tally;
} ew_cpu_kernels;

#endif
