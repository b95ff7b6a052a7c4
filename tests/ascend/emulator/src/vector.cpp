// The vector unit. A lane of a result is known only if those of its operands were.
#include "emulator/vector.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

// Operands coincide or lie apart, so GCC may vectorise a loop that works in place.
#if defined(__clang__)
#define LANES_ARE_INDEPENDENT
#else
#define LANES_ARE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace emulator {
namespace {

using AscendC::CMPMODE;

constexpr size_t kRepeatBytes = 256;
constexpr int64_t kMaxRepeats = 255;

size_t SizeOf(Type type) { return type == Type::kFloat || type == Type::kInt32 ? 4 : 2; }

template <typename T> using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>;

template <typename To, typename From> To BitCast(const From &from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// A span's lanes, and their shadows.
template <typename T> struct Lanes {

    static constexpr Bits<T> kKnown = Bits<T>(~0u);

    explicit Lanes(Span span)
        : value(reinterpret_cast<T *>(span.bytes)), known(reinterpret_cast<Bits<T> *>(span.known)) {
    }
    T *value;
    Bits<T> *known;
};

Span Operand(Local tensor, int64_t count, size_t size) {
    if (count < 0) Break("bounds", "a count of %d", int(count));
    return Touch(tensor, count * size, Unit::kVector);
}

void FillSpan(Span span, const void *value, size_t size) {
    uint32_t pattern;
    for (size_t at = 0; at < sizeof pattern; at += size)
        std::memcpy(reinterpret_cast<char *>(&pattern) + at, value, size);
    std::fill_n(Lanes<uint32_t>(span).value, span.size / 4, pattern);
    std::memcpy(span.bytes + span.size / 4 * 4, &pattern, span.size % 4);
    span.Mark(true);
}

Span Operand(Source source, int64_t count, size_t size) {
    alignas(kBlock) static uint8_t bytes[kUnifiedBuffer], known[kUnifiedBuffer];
    if (!source.scalar) return Operand(source.place, count, size);
    Span repeated = {bytes, known, count * size}; // no longer than the operand before it
    FillSpan(repeated, source.scalar, size);
    return repeated;
}

bool Apart(Span a, Span b) { return a.bytes + a.size <= b.bytes || b.bytes + b.size <= a.bytes; }

void CheckOverlap(Span destination, Span source) {
    if (!Apart(destination, source) &&
        (destination.bytes != source.bytes || destination.size != source.size)) {
        Break("overlap", "a source and its destination overlap in part");
    }
}

void CheckRepeats(int64_t repeats) {
    if (repeats < 0 || repeats > kMaxRepeats) Break("repeat", "%d repeats", int(repeats));
}

void CheckMask(uint64_t mask, size_t size) {
    if (mask < 1 || mask > kRepeatBytes / size) Break("repeat", "a mask of %d lanes", int(mask));
}

template <typename To, typename From, typename Function>
void Map(Span out, Span a, Span b, Function function) {
    Lanes<To> to(out);
    Lanes<From> left(a), right(b);
    size_t count = out.size / sizeof(To);
    LANES_ARE_INDEPENDENT
    for (size_t i = 0; i < count; i++) {
        to.value[i] = function(left.value[i], right.value[i]);
        to.known[i] = (left.known[i] & right.known[i]) == left.kKnown ? to.kKnown : 0;
    }
}

// `Ring` is what sums and products are formed in: integers wrap, and halves are widened.
template <typename T, typename Ring> void Apply(Op op, Span out, Span a, Span b) {
    switch (op) {
    case Op::kAdd: return Map<T, T>(out, a, b, [](T x, T y) { return T(Ring(x) + Ring(y)); });
    case Op::kSub: return Map<T, T>(out, a, b, [](T x, T y) { return T(Ring(x) - Ring(y)); });
    case Op::kMul: return Map<T, T>(out, a, b, [](T x, T y) { return T(Ring(x) * Ring(y)); });
    case Op::kMax: return Map<T, T>(out, a, b, [](T x, T y) { return x > y ? x : y; });
    case Op::kMin: return Map<T, T>(out, a, b, [](T x, T y) { return x < y ? x : y; });
    default: break;
    }
    if constexpr (!std::is_integral_v<T>) {
        if (op == Op::kDiv) Map<T, T>(out, a, b, [](float x, float y) { return T(x / y); });
        if (op == Op::kExp) Map<T, T>(out, a, b, [](float x, float) { return T(std::exp(x)); });
        if (op == Op::kAbs) Map<T, T>(out, a, b, [](float x, float) { return T(std::fabs(x)); });
    }
}

void Apply(Op op, Type type, Span out, Span a, Span b) {
    CheckOverlap(out, a);
    CheckOverlap(out, b);
    if (type == Type::kFloat) Apply<float, float>(op, out, a, b);
    if (type == Type::kHalf) Apply<half, float>(op, out, a, b);
    if (type == Type::kInt16) Apply<int16_t, uint32_t>(op, out, a, b);
    if (type == Type::kInt32) Apply<int32_t, uint32_t>(op, out, a, b);
}

// Pairs neighbours level by level, as the chip's tree does.
template <typename T> T Tree(Op op, const T *values, size_t count) {
    if (count == 1) return values[0];
    size_t left = size_t(1) << (63 - __builtin_clzll(count - 1));
    float a = Tree(op, values, left), b = Tree(op, values + left, count - left);
    return T(op == Op::kAdd ? a + b : a > b ? a : b);
}

void Total(Op op, Type type, Span out, Span values) {
    bool known = values.AllKnown();
    if (type == Type::kFloat)
        Store(out, Tree<float>(op, Lanes<float>(values).value, values.size / 4));
    if (type == Type::kHalf)
        Store(out, Tree<half>(op, reinterpret_cast<half *>(values.bytes), values.size / 2));
    out.Mark(known);
}

uint16_t ToBfloat(uint32_t bits) {
    if ((bits & 0x7fffffff) > 0x7f800000) return bits >> 16 | 0x40;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <typename T, typename Function> void Judge(Span bits, Span a, Span b, Function holds) {
    Lanes<T> left(a), right(b);
    for (size_t at = 0; at < bits.size; at += 8) {
        uint8_t outcome[64], known[64];
        for (size_t i = 0, lane = at * 8; i < 64; i++, lane++) {
            outcome[i] = holds(left.value[lane], right.value[lane]);
            known[i] = (left.known[lane] & right.known[lane]) == left.kKnown;
        }
        // The product gathers the low bits of eight bytes in its top byte.
        auto pack = [](const uint8_t *flags) {
            uint64_t word;
            std::memcpy(&word, flags, sizeof word);
            return word * 0x0102040810204080 >> 56;
        };
        for (size_t i = 0; i < 8; i++) {
            bits.bytes[at + i] = pack(outcome + 8 * i);
            bits.known[at + i] = pack(known + 8 * i);
        }
    }
}

template <typename T> void Judge(CMPMODE mode, Span bits, Span a, Span b) {
    switch (mode) {
    case CMPMODE::LT: return Judge<T>(bits, a, b, [](T x, T y) { return x < y; });
    case CMPMODE::GT: return Judge<T>(bits, a, b, [](T x, T y) { return x > y; });
    case CMPMODE::EQ: return Judge<T>(bits, a, b, [](T x, T y) { return x == y; });
    case CMPMODE::LE: return Judge<T>(bits, a, b, [](T x, T y) { return x <= y; });
    case CMPMODE::GE: return Judge<T>(bits, a, b, [](T x, T y) { return x >= y; });
    case CMPMODE::NE: return Judge<T>(bits, a, b, [](T x, T y) { return x != y; });
    }
}

template <typename T> void Blend(Span out, Span bits, Span a, Span b) {
    Lanes<T> to(out), yes(a), no(b);
    size_t count = out.size / sizeof(T);
    for (size_t at = 0; at < count; at += 8) {
        uint32_t chosen = bits.bytes[at / 8], known = bits.known[at / 8];
        static constexpr uint32_t kBit[] = {1, 2, 4, 8, 16, 32, 64, 128};
        LANES_ARE_INDEPENDENT
        for (size_t i = at, end = std::min(count, at + 8); i < end; i++) {
            T first = chosen & kBit[i - at] ? to.kKnown : 0,
              sure = known & kBit[i - at] ? to.kKnown : 0;
            to.value[i] = (yes.value[i] & first) | (no.value[i] & ~first);
            to.known[i] = ((yes.known[i] & first) | (no.known[i] & ~first)) & sure;
        }
    }
}

template <typename T> void Fetch(Span out, Span table, Span offsets, uint32_t base) {
    Lanes<T> to(out), from(table);
    const auto *at = Lanes<uint32_t>(offsets).value;
    size_t count = out.size / sizeof(T);
    uint32_t low_bits = base, highest = 0;
    for (size_t i = 0; i < count; i++)
        low_bits |= at[i], highest = std::max<uint32_t>(highest, at[i]);
    if (low_bits % sizeof(T)) Break("alignment", "an offset of Gather splits an element");
    if (count && size_t(highest) + base >= table.size)
        Break("bounds", "Gather at %u, in %zu bytes", highest + base, table.size);
    if (count && !Apart(out, table.Part(0, highest + base + sizeof(T))))
        Break("overlap", "Gather cannot work in place");
    for (size_t i = 0; i < count; i++) {
        size_t lane = (at[i] + base) / sizeof(T);
        to.value[i] = from.value[lane];
        to.known[i] = from.known[lane];
    }
}

} // namespace

// The two types' exponents are biased 112 apart.
uint16_t ToHalf(float value) {
    uint16_t sign = std::signbit(value) ? 0x8000 : 0;
    float size = std::fabs(value);
    if (std::isnan(value)) return sign | 0x7e00;
    if (size >= 65520.0f) return sign | 0x7c00;
    // Adding 1/2 leaves a subnormal's units in the lowest bits, rounded.
    if (size < 0x1p-14f) return sign | (BitCast<uint32_t>(size + 0.5f) & 0x7ff);
    uint32_t bits = BitCast<uint32_t>(size) - (112 << 23);
    return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

float FromHalf(uint16_t bits) {
    uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = BitCast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
    if (exponent == 0) size = float(fraction) * 0x1p-24f;
    return bits & 0x8000 ? -size : size;
}

void Compute(Op op, Type type, Local dst, Local left, Source right, int64_t count) {
    Span a = Operand(left, count, SizeOf(type)), b = Operand(right, count, SizeOf(type));
    Apply(op, type, Operand(dst, count, SizeOf(type)), a, b);
}

void Repeat(Op op, Type type, const Local (&operands)[3], uint64_t mask, int repeats,
            const AscendC::BinaryRepeatParams &strides) {
    CheckRepeats(repeats);
    CheckMask(mask, SizeOf(type));
    if (repeats == 0) return;
    size_t bytes = mask * SizeOf(type);
    Span whole[3];
    for (int o = 0; o < 3; o++) {
        if (strides.block[o] != 1) Break("repeat", "the emulator has only a block stride of 1");
        whole[o] = Operand(operands[o], (repeats - 1) * strides.repeat[o] * kBlock + bytes, 1);
    }
    for (int o = 1; o < 3; o++) CheckOverlap(whole[0], whole[o]);
    for (int r = 0; r < repeats; r++) {
        auto part = [&](int o) { return whole[o].Part(r * strides.repeat[o] * kBlock, bytes); };
        Apply(op, type, part(0), part(1), part(2));
    }
}

void Reduce(Op op, Type type, Local dst, Local src, Local work, int64_t count) {
    if (count == 0) Break("bounds", "a reduction of nothing");
    uint8_t bytes[4], known[4];
    Span values = Operand(src, count, SizeOf(type)), result = {bytes, known, SizeOf(type)};
    Total(op, type, result, values);
    // It spoils an element of the work buffer for each repeat.
    Operand(work, (values.size + kRepeatBytes - 1) / kRepeatBytes, SizeOf(type)).Mark(false);
    Operand(dst, 1, SizeOf(type)).CopyFrom(result);
}

void SumRepeats(Type type, Local dst, Local src, int mask, int repeats, int dst_stride,
                int block_stride, int src_stride) {
    size_t size = SizeOf(type);
    CheckRepeats(repeats);
    CheckMask(mask, size);
    if (block_stride != 1) Break("repeat", "the emulator has only a block stride of 1");
    if (repeats == 0) return;
    Span values = Operand(src, (repeats - 1) * src_stride * kBlock + mask * size, 1);
    Span out = Touch(dst, ((repeats - 1) * dst_stride + 1) * size, Unit::kVector, size);
    CheckOverlap(out, values);
    for (int r = 0; r < repeats; r++) {
        Total(Op::kAdd, type, out.Part(r * dst_stride * size, size),
              values.Part(r * src_stride * kBlock, mask * size));
    }
}

void Convert(Type to, Type from, AscendC::RoundMode mode, Local dst, Local src, int64_t count) {
    bool rounds = mode != AscendC::RoundMode::CAST_NONE;
    if (to == Type::kFloat ? rounds : to == Type::kBfloat && !rounds)
        Break("type", "Cast lacks this mode for these types");
    Span in = Operand(src, count, SizeOf(from)), out = Operand(dst, count, SizeOf(to));
    CheckOverlap(out, in);
    if (to == Type::kHalf)
        Map<uint16_t, float>(out, in, in, [](float x, float) { return ToHalf(x); });
    if (from == Type::kHalf)
        Map<float, uint16_t>(out, in, in, [](uint16_t x, uint16_t) { return FromHalf(x); });
    if (to == Type::kBfloat)
        Map<uint16_t, uint32_t>(out, in, in, [](uint32_t x, uint32_t) { return ToBfloat(x); });
    if (from == Type::kBfloat)
        Map<uint32_t, uint16_t>(out, in, in, [](uint32_t x, uint32_t) { return x << 16; });
}

void Test(CMPMODE mode, Type type, Local bits, Local left, Source right, int64_t count) {
    size_t size = SizeOf(type);
    if (type == Type::kInt32 && mode != CMPMODE::EQ)
        Break("type", "integers are compared only for equality");
    if (count * size % kRepeatBytes)
        Break("repeat", "a comparison of %d lanes, which is not whole repeats", int(count));
    Span a = Operand(left, count, size), b = Operand(right, count, size),
         out = Operand(bits, count / 8, 1);
    CheckOverlap(out, a);
    CheckOverlap(out, b);
    if (type == Type::kFloat) Judge<float>(mode, out, a, b);
    if (type == Type::kHalf) Judge<half>(mode, out, a, b);
    if (type == Type::kInt32) Judge<int32_t>(mode, out, a, b);
}

void Choose(AscendC::SELMODE mode, size_t size, Local dst, Local bits, Local yes, Source no,
            int64_t count) {
    if ((mode == AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE) != (no.scalar != nullptr))
        Break("type", "Select's mode is not that of its operands");
    Span a = Operand(yes, count, size), b = Operand(no, count, size),
         out = Operand(dst, count, size);
    CheckOverlap(out, a);
    CheckOverlap(out, b);
    (size == 4 ? Blend<uint32_t> : Blend<uint16_t>)(out, Operand(bits, (count + 7) / 8, 1), a, b);
}

void Fill(size_t size, Local dst, const void *value, int64_t count) {
    FillSpan(Operand(dst, count, size), value, size);
}

void CountUp(Local dst, int32_t first, int64_t count) {
    Span out = Operand(dst, count, 4);
    for (int64_t i = 0; i < count; i++) Store<int32_t>(out.Part(4 * i, 4), first + i);
}

void Pick(size_t size, Local dst, Local src, Local offsets, uint32_t base, int64_t count) {
    CheckRepeats(count * size / kRepeatBytes); // the vendor's header counts them in a byte
    Span at = Operand(offsets, count, 4), out = Operand(dst, count, size);
    at.Require("Gather's offsets");
    if (!Apart(out, at)) Break("overlap", "Gather writes over its offsets");
    (size == 4 ? Fetch<uint32_t> : Fetch<uint16_t>)(out, Operand(src, Room(src), 1), at, base);
}

void Spread(size_t size, Local dst, Local src, int repeats, AscendC::BrcbRepeatParams strides) {
    CheckRepeats(repeats);
    Span values = Operand(src, 8 * repeats, size);
    for (int i = 0; i < 8 * repeats; i++) {
        Local place = dst;
        place.offset += (i / 8 * strides.dstRepStride + i % 8 * strides.dstBlkStride) * kBlock;
        Span block = Operand(place, kBlock, 1), value = values.Part(i * size, size);
        if (!Apart(block, values)) Break("overlap", "Brcb cannot work in place");
        FillSpan(block, value.bytes, size);
        block.Mark(value.AllKnown());
    }
}

} // namespace emulator
