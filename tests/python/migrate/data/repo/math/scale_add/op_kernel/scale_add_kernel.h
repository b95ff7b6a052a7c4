#ifndef SCALE_ADD_KERNEL_H
#define SCALE_ADD_KERNEL_H
#include "kernel_operator.h"
#include "../tiles/tiles.h"

using namespace AscendC;
using Register = MicroAPI::RegTensor<DTYPE_X>; // exists only in the device pass

template <bool kAligned>
class KernelScaleAdd {
public:
    __aicore__ inline void Run(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, const ScaleAddTiling& t)
    {
        // The start goes by way of the workspace, so that a wrong workspace shows.
        GlobalTensor<uint32_t> note;
        note.SetGlobalBuffer((__gm__ uint32_t*)workspace + 16 * GetBlockIdx());
        note.SetValue(0, t.starts[GetBlockIdx()]);
        uint32_t start = note.GetValue(0);
        xGm.SetGlobalBuffer((__gm__ DTYPE_X*)x + start);
        biasGm.SetGlobalBuffer((__gm__ DTYPE_X*)bias + start);
        yGm.SetGlobalBuffer((__gm__ DTYPE_Y*)y + start);
        pipe.InitBuffer(in, 2 * t.tile.buffers, t.tile.length * sizeof(DTYPE_X));
        pipe.InitBuffer(out, t.tile.buffers, t.tile.length * sizeof(DTYPE_Y));
        uint32_t mine = tiles::Smaller(t.perCore, t.total - start);
        for (uint32_t at = 0; at < mine; at += t.tile.length) {
            uint32_t count = tiles::Smaller(t.tile.length, mine - at);
            LocalTensor<DTYPE_Y> result = out.AllocTensor<DTYPE_Y>();
            LocalTensor<DTYPE_X> values = Fetch(xGm[at], count);
            Muls(result, values, static_cast<DTYPE_X>(t.alpha), count);
            in.FreeTensor(values);
            if (t.hasBias) {
                values = Fetch(biasGm[at], count);
                Add(result, result, values, count);
                in.FreeTensor(values);
            }
            out.EnQue(result);
            result = out.DeQue<DTYPE_Y>();
            tiles::Store(yGm[at], result, count);
            out.FreeTensor(result);
        }
    }

private:
    __aicore__ inline LocalTensor<DTYPE_X> Fetch(const GlobalTensor<DTYPE_X>& from, uint32_t count)
    {
        LocalTensor<DTYPE_X> tile = in.AllocTensor<DTYPE_X>();
        if constexpr (kAligned) {
            DataCopy(tile, from, count);
        } else {
            tiles::Load(tile, from, count);
        }
        in.EnQue(tile);
        return in.DeQue<DTYPE_X>();
    }

    TPipe pipe;
    TQue<QuePosition::VECIN, 2> in;
    TQue<QuePosition::VECOUT, 2> out;
    GlobalTensor<DTYPE_X> xGm, biasGm;
    GlobalTensor<DTYPE_Y> yGm;
};
#endif
