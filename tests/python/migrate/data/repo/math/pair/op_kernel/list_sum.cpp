#include "kernel_operator_list_tensor_intf.h"

__aicore__ inline void Sum(GM_ADDR x, GM_ADDR y, int64_t count)
{
    AscendC::ListTensorDesc list((__gm__ void*)x);
    AscendC::GlobalTensor<float> from, to;
    to.SetGlobalBuffer((__gm__ float*)y);
    for (uint32_t item = 0; item < list.GetSize(); item++) {
        from.SetGlobalBuffer(list.GetDataPtr<float>(item));
        for (int64_t i = 0; i < count; i++) {
            to.SetValue(i, to.GetValue(i) + from.GetValue(i));
        }
    }
}

extern "C" __global__ __aicore__ void list_sum(GM_ADDR x, GM_ADDR prefix, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    if (TILING_KEY_IS(10)) {
        GET_TILING_DATA(whole, tiling);
        Sum(x, y, whole.count);
    } else if (TILING_KEY_IS(20)) {
        GET_TILING_DATA_WITH_STRUCT(PrefixTiling, part, tiling);
        Sum(x, y, part.prefix);
    }
}
