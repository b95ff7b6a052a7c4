// y = -x, with the SDK's templates doing the tiling and the loop.
#include "atvoss/flat/flat_sch.h"
#include "negate_key.h"

struct Minus {
    static __aicore__ float Of(float x) { return -x; }
};

template <bool kRagged>
__global__ __aicore__ void negate(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    Ops::Base::RunFlat<float, kRagged, Minus>(x, y, tiling);
}
