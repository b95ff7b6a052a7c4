#include "shift.h"

extern "C" __global__ __aicore__ void shift(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    if (TILING_KEY_IS(3) || TILING_KEY_IS(4)) {
        ShiftAll(x, y, tiling);
    }
}
