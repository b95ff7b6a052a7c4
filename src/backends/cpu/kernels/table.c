#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels/kernels.h"

#define TEXT(words) #words
#define NAME(name, variant) #name "." TEXT(variant)
#define KERNEL(name)                                                                               \
    { NAME(name, EW_VARIANT), VARIANT(name) }

const ew_kernel VARIANT(kernels)[EW_CPU_KERNELS] = {
    [EW_CPU_SPMM] = KERNEL(spmm),
    [EW_CPU_SDDMM] = KERNEL(sddmm),
    [EW_CPU_SOFTMAX] = KERNEL(softmax),
    [EW_CPU_ATTENTION] = KERNEL(attention),
    [EW_CPU_ATTENTION_BACKWARD] = KERNEL(attention_backward),
    [EW_CPU_TALLY] = KERNEL(tally),
    [EW_CPU_ACTIVATION] = KERNEL(activation),
};
