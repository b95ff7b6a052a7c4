// Thin layers over Ascend C that every kernel uses.
//
// Ids are read through the scalar unit's cache, never from a tile, so the scalar unit runs ahead
// of the copies that it issues. Global memory is written only by copies, which are exact to the
// byte. The compiler adds the barriers between vector instructions, and those for the scalar unit.
#pragma once

#include "kernel_operator.h"

#include "backends/ascend/kernels/scalar.hpp"

namespace ew {

using namespace AscendC;
using Floats = LocalTensor<float>;
using Ints = LocalTensor<int32_t>;
using Bytes = LocalTensor<uint8_t>;
using InQueue = TQue<TPosition::VECIN, 1>;
using OutQueue = TQue<TPosition::VECOUT, 1>;

constexpr int kDoubleBuffer = 2;
constexpr int32_t kMaxRepeats = 255;
constexpr int32_t kFloatsPerBlock = EW_ASCEND_BLOCK / sizeof(float);
constexpr float kInfinity = __builtin_inff();

struct Args {
    GM_ADDR at[EW_ASCEND_ARGS];
};

template <typename T> __aicore__ inline GlobalTensor<T> InGlobal(GM_ADDR address) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(address));
    return tensor;
}

template <typename To, typename From>
__aicore__ inline LocalTensor<To> As(const LocalTensor<From> &tensor) {
    return tensor.template ReinterpretCast<To>();
}

// An int32 array. If it is absent, entry i is i * step.
class Table {
  public:
    __aicore__ inline explicit Table(GM_ADDR address, int64_t step = 1)
        : present_(address != nullptr), step_(step) {
        if (present_) entries_.SetGlobalBuffer(reinterpret_cast<__gm__ int32_t *>(address));
    }
    __aicore__ inline int64_t operator[](int64_t i) const {
        return present_ ? entries_.GetValue(i) : i * step_;
    }

  private:
    GlobalTensor<int32_t> entries_;
    bool present_;
    int64_t step_;
};

// A part of the unified buffer for the whole launch.
template <typename T, TPosition kPosition = TPosition::VECCALC> class Scratch {
  public:
    __aicore__ inline LocalTensor<T> Init(TPipe &pipe, int32_t count) {
        pipe.InitBuffer(buffer_, count * sizeof(T));
        return buffer_.template Get<T>();
    }

  private:
    TBuf<kPosition> buffer_;
};

// Rows that lie `stride` bytes apart in global memory, and `cell` bytes apart in a tile.
struct Rows {
    int64_t count, bytes, stride, cell;

    __aicore__ inline bool Dense() const {
        return count == 1 || (stride == bytes && cell == bytes);
    }
    // A copy's gaps are unsigned and of 32 bits.
    __aicore__ inline bool OneCopy() const {
        return Dense() || (stride >= bytes && (stride - bytes) >> 32 == 0);
    }
    __aicore__ inline DataCopyExtParams Params(bool inwards) const {
        if (Dense()) return {1, static_cast<uint32_t>(count * bytes), 0, 0, 0};
        if (!OneCopy()) return {1, static_cast<uint32_t>(bytes), 0, 0, 0};
        uint32_t global_gap = stride - bytes, local_gap = (cell - bytes) / EW_ASCEND_BLOCK;
        return {static_cast<uint16_t>(count), static_cast<uint32_t>(bytes),
                inwards ? global_gap : local_gap, inwards ? local_gap : global_gap, 0};
    }
};

__aicore__ inline Rows Stretch(int64_t bytes) { return {1, bytes, bytes, bytes}; }

__aicore__ inline void CopyIn(const Bytes &to, GM_ADDR from, const Rows &rows) {
    DataCopyExtParams params = rows.Params(true);
    DataCopyPadExtParams<uint8_t> no_padding = {false, 0, 0, 0};
    for (int64_t i = 0, copies = rows.OneCopy() ? 1 : rows.count; i < copies; i++)
        DataCopyPad(to[i * rows.cell], InGlobal<uint8_t>(from + i * rows.stride), params,
                    no_padding);
}

__aicore__ inline void CopyOut(GM_ADDR to, const Bytes &from, const Rows &rows) {
    DataCopyExtParams params = rows.Params(false);
    for (int64_t i = 0, copies = rows.OneCopy() ? 1 : rows.count; i < copies; i++)
        DataCopyPad(InGlobal<uint8_t>(to + i * rows.stride), from[i * rows.cell], params);
}

// Hands a buffer from the unit that filled it to the one that reads it.
template <typename Queue> __aicore__ inline Bytes Pass(Queue &queue, const Bytes &buffer) {
    queue.EnQue(buffer);
    return queue.template DeQue<uint8_t>();
}

// As integers, so that ids and NaNs keep their bits.
__aicore__ inline void Move(const Floats &to, const Floats &from, int32_t count) {
    Adds(As<int32_t>(to), As<int32_t>(from), 0, count);
}

__aicore__ inline void Widen(const Floats &to, const Bytes &from, int32_t dtype, int32_t count) {
    if (dtype == EW_FLOAT16)
        Cast(to, As<half>(from), RoundMode::CAST_NONE, count);
    else if (dtype == EW_BFLOAT16)
        Cast(to, As<bfloat16_t>(from), RoundMode::CAST_NONE, count);
    else
        Move(to, As<float>(from), count);
}

__aicore__ inline void Narrow(const Bytes &to, const Floats &from, int32_t dtype, int32_t count) {
    if (dtype == EW_FLOAT16)
        Cast(As<half>(to), from, RoundMode::CAST_RINT, count);
    else if (dtype == EW_BFLOAT16)
        Cast(As<bfloat16_t>(to), from, RoundMode::CAST_RINT, count);
    else
        Move(As<float>(to), from, count);
}

// The outcome of a comparison, a bit for each lane. The chip compares only whole repeats, so the
// operands must have room up to the end of one. What Max and Min make of a NaN is not documented,
// and wherever that matters a mask decides instead.
class Mask {
  public:
    __aicore__ inline Mask(TPipe &pipe, int32_t tile) { bits_ = scratch_.Init(pipe, tile / 8); }

    template <typename T>
    __aicore__ inline void Test(const LocalTensor<T> &a, CMPMODE mode, const LocalTensor<T> &b,
                                int32_t count) {
        Compare(bits_, a, b, mode, RoundUp(count, EW_ASCEND_REPEAT));
    }
    __aicore__ inline void Test(const Floats &a, CMPMODE mode, float b, int32_t count) {
        CompareScalar(bits_, a, b, mode, RoundUp(count, EW_ASCEND_REPEAT));
    }
    __aicore__ inline void Choose(const Floats &to, const Floats &yes, const Floats &no,
                                  int32_t count) const {
        Select(to, bits_, yes, no, SELMODE::VSEL_TENSOR_TENSOR_MODE, count);
    }
    __aicore__ inline void Choose(const Floats &to, const Floats &yes, float no,
                                  int32_t count) const {
        Select(to, bits_, yes, no, SELMODE::VSEL_TENSOR_SCALAR_MODE, count);
    }

    // x > 0 ? x : x * slope, in place.
    __aicore__ inline void Leaky(const Floats &x, float slope, const Floats &work, int32_t count) {
        Test(x, CMPMODE::GT, 0.0f, count);
        Muls(work, x, slope, count);
        Choose(x, x, work, count);
    }

  private:
    Scratch<uint8_t> scratch_;
    Bytes bits_;
};

} // namespace ew
