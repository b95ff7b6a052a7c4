// The kernels that know nothing of graphs: activations, and the strided copy.
#pragma once

#include "backends/ascend/kernels/basics.hpp"

namespace ew {

class Activation {
  public:
    __aicore__ inline Activation(TPipe &pipe, const Args &args,
                                 const ew_ascend_activation_tiling &t)
        : args_(args), t_(t), mask_(pipe, t.tile) {
        static_assert(2 * kDoubleBuffer + 4 == EW_ASCEND_ACTIVATION_TILES, "the tiling's budget");
        pipe.InitBuffer(in_, kDoubleBuffer, t.tile * sizeof(float));
        pipe.InitBuffer(out_, kDoubleBuffer, t.tile * sizeof(float));
        x_ = tiles_[0].Init(pipe, t.tile);
        y_ = tiles_[1].Init(pipe, t.tile);
        z_ = tiles_[2].Init(pipe, t.tile);
        series_ = tiles_[3].Init(pipe, t.tile);
    }

    __aicore__ inline void Run() {
        int64_t size = SizeOf(t_.dtype), end = Share(t_.count, GetBlockIdx() + 1, GetBlockNum());
        for (int64_t at = Share(t_.count, GetBlockIdx(), GetBlockNum()); at < end; at += t_.tile) {
            n_ = Least(t_.tile, end - at);
            Bytes raw = in_.AllocTensor<uint8_t>();
            CopyIn(raw, args_.at[0] + at * size, Stretch(n_ * size));
            raw = Pass(in_, raw);
            Widen(x_, raw, t_.dtype, n_);
            in_.FreeTensor(raw);
            Apply();
            raw = out_.AllocTensor<uint8_t>();
            Narrow(raw, x_, t_.dtype, n_);
            raw = Pass(out_, raw);
            CopyOut(args_.at[1] + at * size, raw, Stretch(n_ * size));
            out_.FreeTensor(raw);
        }
    }

  private:
    __aicore__ inline void Apply() {
        switch (t_.kind) {
        case EW_ACTIVATION_RELU: Bound(CMPMODE::LE, 0.0f); break;
        case EW_ACTIVATION_LEAKY_RELU: mask_.Leaky(x_, t_.a, y_, n_); break;
        case EW_ACTIVATION_ELU:
            Expm1(x_);
            Muls(z_, z_, t_.a, n_);
            mask_.Test(x_, CMPMODE::GT, 0.0f, n_);
            mask_.Choose(x_, x_, z_, n_);
            break;
        case EW_ACTIVATION_SIGMOID:
            Muls(x_, x_, -1.0f, n_);
            Exp(x_, x_, n_);
            Adds(x_, x_, 1.0f, n_);
            Duplicate(y_, 1.0f, n_);
            Div(x_, y_, x_, n_);
            break;
        case EW_ACTIVATION_TANH:
            // With z = expm1(-2 |x|), tanh |x| is -z / (z + 2).
            Abs(y_, x_, n_);
            Muls(y_, y_, -2.0f, n_);
            Expm1(y_);
            Adds(y_, z_, 2.0f, n_);
            Div(z_, z_, y_, n_);
            Muls(y_, z_, -1.0f, n_);
            mask_.Test(x_, CMPMODE::LT, 0.0f, n_);
            mask_.Choose(x_, z_, y_, n_);
            break;
        default: Bound(CMPMODE::LT, t_.a); Bound(CMPMODE::GT, t_.b);
        }
    }

    // Replaces what lies beyond a limit, which NaN never does.
    __aicore__ inline void Bound(CMPMODE beyond, float limit) {
        mask_.Test(x_, beyond, limit, n_);
        Duplicate(y_, limit, n_);
        mask_.Choose(x_, y_, x_, n_);
    }

    // z = exp(v) - 1 for v <= 0. Near 0, where that would cancel, six terms of the series are
    // exact.
    __aicore__ inline void Expm1(const Floats &v) {
        Duplicate(series_, 1.0f, n_);
        for (int32_t k = 6; k > 1; k--) {
            Mul(series_, series_, v, n_);
            Muls(series_, series_, 1.0f / static_cast<float>(k), n_);
            Adds(series_, series_, 1.0f, n_);
        }
        Mul(series_, series_, v, n_);
        Exp(z_, v, n_);
        Adds(z_, z_, -1.0f, n_);
        mask_.Test(v, CMPMODE::GT, -0.25f, n_);
        mask_.Choose(z_, series_, z_, n_);
    }

    const Args &args_;
    const ew_ascend_activation_tiling &t_;
    Mask mask_;
    InQueue in_;
    OutQueue out_;
    Scratch<float> tiles_[4];
    Floats x_, y_, z_, series_;
    int32_t n_ = 0;
};

__aicore__ inline void StridedCopy(TPipe &pipe, const Args &args, const ew_ascend_copy_tiling &t) {
    constexpr int kLast = EW_MAX_RANK - 1;
    int64_t cell = RoundUp(t.part, EW_ASCEND_BLOCK);
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> through;
    pipe.InitBuffer(through, kDoubleBuffer, t.units * cell);
    int64_t parts = CeilDiv(t.unit, t.part), groups = CeilDiv(t.shape[kLast], t.units);
    int64_t end = Share(t.moves, GetBlockIdx() + 1, GetBlockNum());
    for (int64_t move = Share(t.moves, GetBlockIdx(), GetBlockNum()); move < end; move++) {
        int64_t byte = move % parts * t.part, unit = move / parts % groups * t.units;
        int64_t from = byte + unit * t.from_strides[kLast], to = byte + unit * t.to_strides[kLast];
        for (int64_t d = kLast - 1, rest = move / parts / groups; rest > 0; rest /= t.shape[d--]) {
            from += rest % t.shape[d] * t.from_strides[d];
            to += rest % t.shape[d] * t.to_strides[d];
        }
        int64_t count = Least(t.units, t.shape[kLast] - unit), bytes = Least(t.part, t.unit - byte);
        Bytes raw = through.AllocTensor<uint8_t>();
        CopyIn(raw, args.at[0] + from, {count, bytes, t.from_strides[kLast], cell});
        raw = Pass(through, raw);
        CopyOut(args.at[1] + to, raw, {count, bytes, t.to_strides[kLast], cell});
        through.FreeTensor(raw);
    }
}

} // namespace ew
