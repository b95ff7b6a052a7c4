// Queues and scratch buffers.
#pragma once

#include "emulator/tensor.hpp"

enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_ALL };

namespace AscendC {

using TPosition = emulator::Position;
using QuePosition = emulator::Position;

// From VECIN to VECOUT, it hands what was copied in straight to a copy out.
template <TPosition kFrom, TPosition kTo, int32_t kDepth> class TQueBind {
  public:
    template <typename T> LocalTensor<T> AllocTensor() { return {emulator::Lend(id_)}; }
    template <typename T> bool EnQue(const LocalTensor<T> &tensor) {
        emulator::Enqueue(id_, tensor.place);
        return true;
    }
    template <typename T> LocalTensor<T> DeQue() { return {emulator::Dequeue(id_)}; }
    template <typename T> void FreeTensor(LocalTensor<T> &tensor) {
        emulator::Return(id_, tensor.place);
    }

  private:
    friend class TPipe;
    int id_ = -1;
};

template <TPosition kPosition, int32_t kDepth>
class TQue : public TQueBind<kPosition, kPosition, kDepth> {};

template <TPosition kPosition = TPosition::VECCALC> class TBuf {
  public:
    template <typename T> LocalTensor<T> Get() { return {place_}; }

  private:
    friend class TPipe;
    emulator::Local place_;
};

class TPipe {
  public:
    template <TPosition kFrom, TPosition kTo, int32_t kDepth>
    bool InitBuffer(TQueBind<kFrom, kTo, kDepth> &queue, uint8_t buffers, uint32_t size) {
        queue.id_ = emulator::NewQueue(kFrom, kFrom != kTo, kDepth, buffers, size);
        return true;
    }
    template <TPosition kPosition> bool InitBuffer(TBuf<kPosition> &buffer, uint32_t size) {
        buffer.place_ = emulator::NewScratch(size);
        return true;
    }
};

// A barrier on one pipe orders that pipe alone.
template <pipe_t kPipe> void PipeBarrier() {
    using emulator::Unit;
    constexpr Unit kUnits[] = {Unit::kScalar, Unit::kVector, Unit::kCopyIn, Unit::kCopyOut,
                               Unit::kNone};
    emulator::Barrier(kUnits[kPipe]);
}

} // namespace AscendC
