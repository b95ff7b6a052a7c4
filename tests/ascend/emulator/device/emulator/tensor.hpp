// Element types, and tensors in global memory and in the unified buffer.
#pragma once

#include <type_traits>

#include "emulator/machine.hpp"

struct half {
    uint16_t bits;

    half() = default;
    half(float value) : bits(emulator::ToHalf(value)) {}
    operator float() const { return emulator::FromHalf(bits); }
};

namespace emulator {

template <typename T, typename... Types> constexpr bool kIsOneOf = (std::is_same_v<T, Types> || ...);

template <typename T> T Load(Span span, size_t index) {
    T value;
    __builtin_memcpy(&value, span.bytes + index * sizeof(T), sizeof(T));
    return value;
}

template <typename T> void Store(Span span, size_t index, T value, bool known = true) {
    __builtin_memcpy(span.bytes + index * sizeof(T), &value, sizeof(T));
    span.Part(index * sizeof(T), sizeof(T)).Mark(known);
}

template <typename T> T Scalar(Span span) {
    span.Require("GetValue");
    return Load<T>(span, 0);
}

} // namespace emulator

namespace AscendC {

template <typename T> class GlobalTensor {
  public:
    void SetGlobalBuffer(T *address, uint64_t /*count*/ = 0) { address_ = address; }
    T *GetPhyAddr() const { return address_; }
    GlobalTensor operator[](uint64_t offset) const {
        GlobalTensor moved;
        moved.address_ = address_ + offset;
        return moved;
    }
    T GetValue(uint64_t index) const { return emulator::Scalar<T>(At(index)); }
    void SetValue(uint64_t index, T value) {
        emulator::Store(At(index), 0, value);
        emulator::NoteScalarWrite(address_ + index);
    }

  private:
    emulator::Span At(uint64_t index) const { return emulator::Global(address_ + index, sizeof(T)); }
    T *address_ = nullptr;
};

template <typename T> struct LocalTensor {
    emulator::Local place;

    LocalTensor operator[](uint32_t offset) const {
        return {{place.buffer, place.loan, place.offset + offset * sizeof(T)}};
    }
    template <typename U> LocalTensor<U> ReinterpretCast() const { return {place}; }
    T GetValue(uint32_t index) const { return emulator::Scalar<T>(At(index)); }
    void SetValue(uint32_t index, T value) const { emulator::Store(At(index), 0, value); }

  private:
    emulator::Span At(uint32_t index) const {
        return emulator::Touch((*this)[index].place, sizeof(T), emulator::Unit::kScalar);
    }
};

} // namespace AscendC
