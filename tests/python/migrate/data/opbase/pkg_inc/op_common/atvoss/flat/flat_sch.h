#pragma once
#include "atvoss/flat/flat_struct.h"
#include "kernel_operator.h"

namespace Ops::Base {
template <typename T, bool kRagged, typename Function>
__aicore__ inline void RunFlat(GM_ADDR x, GM_ADDR y, GM_ADDR tiling)
{
    GET_TILING_DATA_WITH_STRUCT(FlatTiling<T>, t, tiling);
    AscendC::GlobalTensor<T> from, to;
    from.SetGlobalBuffer((__gm__ T*)x);
    to.SetGlobalBuffer((__gm__ T*)y);
    int64_t first = AscendC::GetBlockIdx() * t.perCore;
    for (int64_t i = first; i < first + t.perCore && (!kRagged || i < t.total); i++) {
        to.SetValue(i, Function::Of(from.GetValue(i)));
    }
}
} // namespace Ops::Base
