// Vector instructions. The templates check the types, and src/vector.cpp does the rest.
#pragma once

#include "emulator/tensor.hpp"

namespace AscendC {

enum class RoundMode { CAST_NONE, CAST_RINT };
enum class CMPMODE { LT, GT, EQ, LE, GE, NE };
enum class SELMODE { VSEL_TENSOR_SCALAR_MODE = 1, VSEL_TENSOR_TENSOR_MODE };

// Strides are in 32-byte blocks.
struct BinaryRepeatParams {
    BinaryRepeatParams(uint8_t dst_block, uint8_t left_block, uint8_t right_block,
                       uint8_t dst_repeat, uint8_t left_repeat, uint8_t right_repeat)
        : block{dst_block, left_block, right_block}, repeat{dst_repeat, left_repeat, right_repeat} {
    }
    uint8_t block[3], repeat[3];
};

struct BrcbRepeatParams {
    BrcbRepeatParams(uint16_t block, uint16_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}
    uint16_t dstBlkStride, dstRepStride;
};

} // namespace AscendC

namespace emulator {

enum class Type { kFloat, kHalf, kBfloat, kInt16, kInt32 };
enum class Op { kAdd, kSub, kMul, kDiv, kMax, kMin, kExp, kAbs };

template <typename T, typename... Permitted> constexpr Type TypeAmong() {
    static_assert(kIsOneOf<T, Permitted...>, "the instruction lacks this type");
    return kIsOneOf<T, float>        ? Type::kFloat
           : kIsOneOf<T, half>       ? Type::kHalf
           : kIsOneOf<T, bfloat16_t> ? Type::kBfloat
           : kIsOneOf<T, int16_t>    ? Type::kInt16
                                     : Type::kInt32;
}
template <typename T> constexpr Type Floating() { return TypeAmong<T, half, float>(); }
template <typename T> constexpr Type Number() {
    return TypeAmong<T, half, float, int16_t, int32_t>();
}
template <typename T> constexpr size_t Movable() {
    static_assert(sizeof(T) == 2 || sizeof(T) == 4, "the instruction lacks this type");
    return sizeof(T);
}

// A tensor, or one value for every lane.
struct Source {
    Local place;
    const void *scalar = nullptr;
};

void Compute(Op op, Type type, Local dst, Local left, Source right, int64_t count);
void Repeat(Op op, Type type, const Local (&operands)[3], uint64_t mask, int repeats,
            const AscendC::BinaryRepeatParams &strides);
void Reduce(Op op, Type type, Local dst, Local src, Local work, int64_t count);
void SumRepeats(Type type, Local dst, Local src, int mask, int repeats, int dst_stride,
                int block_stride, int src_stride);
void Convert(Type to, Type from, AscendC::RoundMode mode, Local dst, Local src, int64_t count);
void Test(AscendC::CMPMODE mode, Type type, Local bits, Local left, Source right, int64_t count);
void Choose(AscendC::SELMODE mode, size_t size, Local dst, Local bits, Local yes, Source no,
            int64_t count);
void Fill(size_t size, Local dst, const void *value, int64_t count);
void CountUp(Local dst, int32_t first, int64_t count);
void Pick(size_t size, Local dst, Local src, Local offsets, uint32_t base, int64_t count);
void Spread(size_t size, Local dst, Local src, int repeats, AscendC::BrcbRepeatParams strides);

} // namespace emulator

namespace AscendC {

#define EMULATOR_BINARY(name, types)                                                               \
    template <typename T>                                                                          \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &left, const LocalTensor<T> &right,  \
              const int32_t &count) {                                                              \
        emulator::Compute(emulator::Op::k##name, emulator::types<T>(), dst.place, left.place,      \
                          {right.place}, count);                                                   \
    }                                                                                              \
    template <typename T>                                                                          \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &left, const LocalTensor<T> &right,  \
              uint64_t mask, int repeats, const BinaryRepeatParams &strides) {                     \
        emulator::Repeat(emulator::Op::k##name, emulator::types<T>(),                              \
                         {dst.place, left.place, right.place}, mask, repeats, strides);            \
    }
EMULATOR_BINARY(Add, Number)
EMULATOR_BINARY(Sub, Number)
EMULATOR_BINARY(Mul, Number)
EMULATOR_BINARY(Max, Number)
EMULATOR_BINARY(Min, Number)
EMULATOR_BINARY(Div, Floating)
#undef EMULATOR_BINARY

template <typename T>
void Exp(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t &count) {
    emulator::Compute(emulator::Op::kExp, emulator::Floating<T>(), dst.place, src.place,
                      {src.place}, count);
}

template <typename T>
void Abs(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t &count) {
    emulator::Compute(emulator::Op::kAbs, emulator::Floating<T>(), dst.place, src.place,
                      {src.place}, count);
}

template <typename T>
void Adds(const LocalTensor<T> &dst, const LocalTensor<T> &src, const T &scalar,
          const int32_t &count) {
    emulator::Compute(emulator::Op::kAdd, emulator::Number<T>(), dst.place, src.place,
                      {{}, &scalar}, count);
}

template <typename T>
void Muls(const LocalTensor<T> &dst, const LocalTensor<T> &src, const T &scalar,
          const int32_t &count) {
    emulator::Compute(emulator::Op::kMul, emulator::Number<T>(), dst.place, src.place,
                      {{}, &scalar}, count);
}

template <typename T>
void Duplicate(const LocalTensor<T> &dst, const T &scalar, const int32_t &count) {
    emulator::Fill(emulator::Movable<T>(), dst.place, &scalar, count);
}

inline void CreateVecIndex(const LocalTensor<int32_t> &dst, const int32_t &first, uint32_t count) {
    emulator::CountUp(dst.place, first, count);
}

// Between float and the 16-bit floating types.
template <typename To, typename From>
void Cast(const LocalTensor<To> &dst, const LocalTensor<From> &src, const RoundMode &mode,
          const uint32_t count) {
    static_assert(std::is_same_v<To, float> != std::is_same_v<From, float>,
                  "the instruction lacks this type");
    emulator::Convert(emulator::TypeAmong<To, float, half, bfloat16_t>(),
                      emulator::TypeAmong<From, float, half, bfloat16_t>(), mode, dst.place,
                      src.place, count);
}

template <typename T>
void Compare(const LocalTensor<uint8_t> &bits, const LocalTensor<T> &left,
             const LocalTensor<T> &right, CMPMODE mode, uint32_t count) {
    emulator::Test(mode, emulator::TypeAmong<T, half, float, int32_t>(), bits.place, left.place,
                   {right.place}, count);
}

template <typename T>
void CompareScalar(const LocalTensor<uint8_t> &bits, const LocalTensor<T> &left, const T right,
                   CMPMODE mode, uint32_t count) {
    emulator::Test(mode, emulator::TypeAmong<T, half, float, int32_t>(), bits.place, left.place,
                   {{}, &right}, count);
}

template <typename T>
void Select(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &bits, const LocalTensor<T> &yes,
            const LocalTensor<T> &no, SELMODE mode, uint32_t count) {
    emulator::Floating<T>();
    emulator::Choose(mode, sizeof(T), dst.place, bits.place, yes.place, {no.place}, count);
}

template <typename T>
void Select(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &bits, const LocalTensor<T> &yes,
            T no, SELMODE mode, uint32_t count) {
    emulator::Floating<T>();
    emulator::Choose(mode, sizeof(T), dst.place, bits.place, yes.place, {{}, &no}, count);
}

template <typename T>
void Gather(const LocalTensor<T> &dst, const LocalTensor<T> &src,
            const LocalTensor<uint32_t> &offsets, uint32_t base, uint32_t count) {
    emulator::Pick(emulator::Movable<T>(), dst.place, src.place, offsets.place, base, count);
}

template <typename T>
void Brcb(const LocalTensor<T> &dst, const LocalTensor<T> &src, int repeats,
          const BrcbRepeatParams &strides) {
    emulator::Spread(emulator::Movable<T>(), dst.place, src.place, repeats, strides);
}

template <typename T>
void ReduceSum(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work,
               const int32_t count) {
    emulator::Reduce(emulator::Op::kAdd, emulator::Floating<T>(), dst.place, src.place, work.place,
                     count);
}

template <typename T>
void ReduceMax(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work,
               const int32_t count) {
    emulator::Reduce(emulator::Op::kMax, emulator::Floating<T>(), dst.place, src.place, work.place,
                     count);
}

template <typename T>
void WholeReduceSum(const LocalTensor<T> &dst, const LocalTensor<T> &src, int32_t mask,
                    int32_t repeats, int32_t dst_stride, int32_t block_stride, int32_t src_stride) {
    emulator::SumRepeats(emulator::Floating<T>(), dst.place, src.place, mask, repeats, dst_stride,
                         block_stride, src_stride);
}

} // namespace AscendC
