// Vector instructions, in their count forms. A result is known only if its operands were.
#pragma once

#include "emulator/tensor.hpp"

namespace emulator {

void CheckOverlap(Span destination, Span source);

template <typename T> Span Operand(const AscendC::LocalTensor<T> &tensor, int32_t count) {
    if (count < 0) Break("bounds", "a count of %d", count);
    return Touch(tensor.place, count * sizeof(T), Unit::kVector);
}

template <typename T> bool Known(Span span, size_t index) {
    return span.Part(index * sizeof(T), sizeof(T)).AllKnown();
}

template <typename To, typename From, typename Function>
void Map(const AscendC::LocalTensor<To> &dst, const AscendC::LocalTensor<From> &left, const AscendC::LocalTensor<From> &right, int32_t count, Function function) {
    Span a = Operand(left, count), b = Operand(right, count), out = Operand(dst, count);
    CheckOverlap(out, a);
    CheckOverlap(out, b);
    for (int32_t i = 0; i < count; i++) {
        bool known = Known<From>(a, i) && Known<From>(b, i);
        Store<To>(out, i, known ? To(function(Load<From>(a, i), Load<From>(b, i))) : To(0), known);
    }
}

template <typename T, typename Function>
void Arithmetic(const AscendC::LocalTensor<T> &dst, const AscendC::LocalTensor<T> &left, const AscendC::LocalTensor<T> &right, int32_t count, Function function) {
    static_assert(kIsOneOf<T, half, float, int16_t, int32_t>, "the instruction lacks this type");
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
    Map(dst, left, right, count, [&](T a, T b) { return function(Wide(a), Wide(b)); });
}

template <typename T> void RequireFloating() {
    static_assert(kIsOneOf<T, half, float>, "the instruction lacks this type");
}

// Pairs neighbours level by level, as the chip's tree does. It spoils the work buffer.
template <typename T, typename Function>
void Reduce(const AscendC::LocalTensor<T> &dst, const AscendC::LocalTensor<T> &src, const AscendC::LocalTensor<T> &work, int32_t count, Function function) {
    RequireFloating<T>();
    if (count == 0) Break("bounds", "a reduction of nothing");
    Span values = Operand(src, count);
    auto tree = [&](auto self, int32_t first, int32_t width) -> T {
        if (width == 1) return Load<T>(values, first);
        T left = self(self, first, width / 2);
        return first + width / 2 < count ? T(function(left, self(self, first + width / 2, width / 2))) : left;
    };
    int32_t width = 1;
    while (width < count) width *= 2;
    T result = tree(tree, 0, width);
    bool known = values.AllKnown();
    Operand(work, (count * sizeof(T) + 255) / 256).Mark(false); // an element for each repeat
    Store(Operand(dst, 1), 0, result, known);
}

} // namespace emulator

namespace AscendC {

enum class RoundMode { CAST_NONE, CAST_RINT };

#define EMULATOR_BINARY(name, expression) \
    template <typename T> void name(const LocalTensor<T> &dst, const LocalTensor<T> &left, const LocalTensor<T> &right, const int32_t &count) { \
        emulator::Arithmetic(dst, left, right, count, [](auto a, auto b) { return expression; }); \
    }
EMULATOR_BINARY(Add, a + b)
EMULATOR_BINARY(Sub, a - b)
EMULATOR_BINARY(Mul, (a * b))
EMULATOR_BINARY(Max, a > b ? a : b)
EMULATOR_BINARY(Min, a < b ? a : b)
#undef EMULATOR_BINARY

template <typename T> void Div(const LocalTensor<T> &dst, const LocalTensor<T> &left, const LocalTensor<T> &right, const int32_t &count) {
    emulator::RequireFloating<T>();
    emulator::Map(dst, left, right, count, [](float a, float b) { return a / b; });
}

template <typename T> void Exp(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t &count) {
    emulator::RequireFloating<T>();
    emulator::Map(dst, src, src, count, [](float a, float) { return __builtin_expf(a); });
}

template <typename T> void Adds(const LocalTensor<T> &dst, const LocalTensor<T> &src, const T &scalar, const int32_t &count) {
    emulator::Arithmetic(dst, src, src, count, [&](auto a, auto) { return a + scalar; });
}

template <typename T> void Muls(const LocalTensor<T> &dst, const LocalTensor<T> &src, const T &scalar, const int32_t &count) {
    emulator::Arithmetic(dst, src, src, count, [&](auto a, auto) { return a * scalar; });
}

template <typename T> void Duplicate(const LocalTensor<T> &dst, const T &scalar, const int32_t &count) {
    static_assert(sizeof(T) == 2 || sizeof(T) == 4, "the instruction lacks this type");
    emulator::Span out = emulator::Operand(dst, count);
    for (int32_t i = 0; i < count; i++) emulator::Store(out, i, scalar);
}

// Between half and float, where both modes round to the nearest even.
template <typename To, typename From> void Cast(const LocalTensor<To> &dst, const LocalTensor<From> &src, const RoundMode &, const uint32_t count) {
    emulator::RequireFloating<To>();
    emulator::RequireFloating<From>();
    static_assert(!std::is_same_v<To, From>, "the emulator has no rounding to an integer");
    emulator::Map(dst, src, src, count, [](float a, float) { return a; });
}

template <typename T> void ReduceSum(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count) {
    emulator::Reduce(dst, src, work, count, [](float a, float b) { return a + b; });
}

template <typename T> void ReduceMax(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count) {
    emulator::Reduce(dst, src, work, count, [](float a, float b) { return a > b ? a : b; });
}

} // namespace AscendC
