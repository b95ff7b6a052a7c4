#pragma once
#include "kernel_operator.h"

#if ORIG_DTYPE_X == DT_INT32
using Element = int32_t;
#else
using Element = float;
#endif

// Reads the tiling data itself, and tests the key, away from the entry.
__aicore__ inline void ShiftAll(GM_ADDR x, GM_ADDR y, GM_ADDR tiling)
{
    GET_TILING_DATA(t, tiling)
    AscendC::GlobalTensor<Element> from, to;
    from.SetGlobalBuffer((__gm__ Element*)x);
    to.SetGlobalBuffer((__gm__ Element*)y);
    for (uint32_t i = 0; i < t.count; i++) {
#if TILING_KEY_VAR == 3
        to.SetValue(i, from.GetValue(i) + t.amount);
#elif TILING_KEY_VAR == 4
        to.SetValue(i, from.GetValue(i) - t.amount);
#endif
    }
}
