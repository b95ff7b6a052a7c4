#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels/kernels.h"

const ew_cpu_kernels VARIANT(kernels) = {
    {"spmm", VARIANT(spmm)},
    {"sddmm", VARIANT(sddmm)},
    {"softmax", VARIANT(softmax)},
    {"attention", VARIANT(attention)},
    {"attention_backward", VARIANT(attention_backward)},
    {"tally", VARIANT(tally)},
};
