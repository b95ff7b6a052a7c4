#pragma once

#include <cstdint>
#include <memory>

namespace gert {

// A length, with the elements straight after it.
class ContinuousVector {
  public:
    template <typename T> static std::unique_ptr<uint8_t[]> Create(size_t capacity) {
        return std::make_unique<uint8_t[]>(sizeof(ContinuousVector) + capacity * sizeof(T));
    }
    size_t GetSize() const { return size_; }
    void SetSize(size_t size) { size_ = size; }
    const void *GetData() const { return this + 1; }
    void *MutableData() { return this + 1; }

  private:
    size_t size_;
};

template <typename T> struct TypedContinuousVector : ContinuousVector {
    const T *GetData() const { return static_cast<const T *>(ContinuousVector::GetData()); }
};

} // namespace gert
