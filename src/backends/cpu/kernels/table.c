/* This instruction set's and dtype's kernels, in the order of EW_CPU_KERNELS. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels/kernels.h"

#define TEXT(words) #words
#define NAME(name, variant) #name "." TEXT(variant)
#define KERNEL(name, type, count)                                                                  \
    {NAME(name, EW_VARIANT),                                                                       \
     ELEM_IS_HALF && EW_CPU_##name >= EW_CPU_kd_tree ? NULL : VARIANT(name)},

/* Searches take no 16-bit positions. */
const ew_kernel VARIANT(kernels)[EW_CPU_KERNELS] = {EW_CPU_KERNEL_LIST(KERNEL)};
