#pragma once

#include "kernel_operator.h"

namespace AscendC {

// A list of tensors: the offset of its addresses, then its shapes, then the addresses.
class ListTensorDesc {
  public:
    explicit ListTensorDesc(void *table) { words_.SetGlobalBuffer(static_cast<uint64_t *>(table)); }

    uint32_t GetSize() const {
        uint64_t first = words_.GetValue(1), rank = first & 0xffffffff;
        if (first >> 32) return first >> 32;
        return (words_.GetValue(Addresses() - (rank ? rank + 1 : 2)) >> 32) + 1;
    }
    template <typename T> T *GetDataPtr(uint32_t index) const {
        return reinterpret_cast<T *>(words_.GetValue(Addresses() + index));
    }

  private:
    uint64_t Addresses() const { return words_.GetValue(0) / sizeof(uint64_t); }
    GlobalTensor<uint64_t> words_;
};

} // namespace AscendC
