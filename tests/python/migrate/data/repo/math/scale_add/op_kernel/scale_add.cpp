#include "scale_add_kernel.h"

#define KEY_RAGGED 2

extern "C" __global__ __aicore__ void scale_add(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    GET_TILING_DATA(tilingData, tiling);
    if (TILING_KEY_IS(1)) {
        KernelScaleAdd<true> op;
        op.Run(x, bias, y, workspace, tilingData);
    } else if (TILING_KEY_IS(KEY_RAGGED)) {
        KernelScaleAdd<false> op;
        op.Run(x, bias, y, GetUserWorkspace(workspace), tilingData);
    }
}
