// The sum or the maximum of each row.
#include "../tiles/tiles.h"
#include "row_reduce_key.h"
#include "row_reduce_tiling_data.h"

using namespace AscendC;
using namespace reduce;

template <int kMode, bool kSplit>
__global__ __aicore__ void row_reduce(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(RowReduceTiling);
    GET_TILING_DATA_WITH_STRUCT(RowReduceTiling, t, tiling);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TBuf<TPosition::VECCALC> work, partial;
    pipe.InitBuffer(in, 1, t.chunk.length * sizeof(float));
    pipe.InitBuffer(work, t.chunk.length * sizeof(float));
    pipe.InitBuffer(partial, 32);
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ float*)x);
    yGm.SetGlobalBuffer((__gm__ float*)y);
    int64_t first = GetBlockIdx() * t.rowsPerCore;
    for (int64_t row = first; row < t.rows && row < first + t.rowsPerCore; row++) {
        float result = 0;
        for (int32_t chunk = 0; chunk < (kSplit ? t.chunk.count : 1); chunk++) {
            uint32_t count = tiles::Smaller(t.chunk.length, t.columns - chunk * t.chunk.length);
            LocalTensor<float> values = in.AllocTensor<float>();
            tiles::Load(values, xGm[row * t.columns + chunk * t.chunk.length], count);
            in.EnQue(values);
            values = in.DeQue<float>();
            if constexpr (kMode == MODE_SUM) {
                ReduceSum(partial.Get<float>(), values, work.Get<float>(), count);
                result += partial.Get<float>().GetValue(0);
            } else {
                ReduceMax(partial.Get<float>(), values, work.Get<float>(), count);
                float largest = partial.Get<float>().GetValue(0);
                result = chunk == 0 || largest > result ? largest : result;
            }
            in.FreeTensor(values);
        }
        yGm.SetValue(row, result);
    }
}
