// Queues and scratch buffers.
#pragma once

#include "emulator/tensor.hpp"

enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_ALL };

namespace AscendC {

using TPosition = emulator::Position;
using QuePosition = emulator::Position;

template <TPosition kPosition, int32_t kDepth> class TQue {
  public:
    template <typename T> LocalTensor<T> AllocTensor() { return {emulator::Lend(id_)}; }
    template <typename T> bool EnQue(const LocalTensor<T> &tensor) {
        emulator::Enqueue(id_, tensor.place);
        return true;
    }
    template <typename T> LocalTensor<T> DeQue() { return {emulator::Dequeue(id_)}; }
    template <typename T> void FreeTensor(LocalTensor<T> &tensor) { emulator::Return(id_, tensor.place); }

  private:
    friend class TPipe;
    int id_ = -1;
};

template <TPosition kPosition = TPosition::VECCALC> class TBuf {
  public:
    template <typename T> LocalTensor<T> Get() { return {place_}; }

  private:
    friend class TPipe;
    emulator::Local place_;
};

class TPipe {
  public:
    template <TPosition kPosition, int32_t kDepth>
    bool InitBuffer(TQue<kPosition, kDepth> &queue, uint8_t buffers, uint32_t size) {
        queue.id_ = emulator::NewQueue(kPosition, kDepth, buffers, size);
        return true;
    }
    template <TPosition kPosition> bool InitBuffer(TBuf<kPosition> &buffer, uint32_t size) {
        buffer.place_ = emulator::NewScratch(size);
        return true;
    }
};

// A barrier on one pipe orders that pipe alone, and the emulator runs each in order anyway.
template <pipe_t kPipe> void PipeBarrier() {
    if (kPipe == PIPE_ALL) emulator::Barrier();
}

} // namespace AscendC
