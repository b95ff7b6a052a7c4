// What the registry build puts before a kernel's source. The build itself defines the DTYPE_
// macros, TILING_KEY_VAR and EMULATOR_DEFAULT_TILING, the struct that GET_TILING_DATA reads.
#pragma once

#define EMULATOR_REGISTRY_KERNEL
#define ASCENDC_TPL_KERNEL
#include "kernel_operator.h"

#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT32 3

#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define REGISTER_TILING_DEFAULT(type)
#define GET_TILING_DATA_WITH_STRUCT(type, name, tiling)                                            \
    type name = emulator::Scalar<type>(emulator::Global(tiling, sizeof(type)));
#define GET_TILING_DATA(name, tiling)                                                              \
    GET_TILING_DATA_WITH_STRUCT(EMULATOR_DEFAULT_TILING, name, tiling)
