#include "emulator/copy.hpp"

#include <cstring>

namespace emulator {
namespace {

constexpr uint32_t kMaxBlockCount = 4095;
constexpr uint32_t kMaxBlockLength = 2097151;

size_t Rounded(size_t size) { return (size + kBlock - 1) / kBlock * kBlock; }

void CheckLimits(const AscendC::DataCopyExtParams &blocks, size_t element) {
    if (blocks.blockCount > kMaxBlockCount) Break("copy", "%u blocks", blocks.blockCount);
    if (blocks.blockLen > kMaxBlockLength) Break("copy", "a block of %u bytes", blocks.blockLen);
    if (blocks.blockLen % element) Break("copy", "%u bytes splits an element", blocks.blockLen);
}

} // namespace

void CopyIn(Local to, const void *from, const AscendC::DataCopyExtParams &blocks, size_t element, Padding padding) {
    CheckLimits(blocks, element);
    if (padding.left > kBlock || padding.right > kBlock) Break("copy", "over 32 bytes of padding");
    size_t length = blocks.blockLen, padded = Rounded(padding.left + length + padding.right);
    auto *source = static_cast<const uint8_t *>(from);
    for (size_t i = 0; i < blocks.blockCount && length > 0; i++) {
        Span block = Touch(to, padded, Unit::kCopyIn);
        // With no padding asked for on either side, the value is not used, whatever isPad says.
        bool filled = padding.value && padding.left + padding.right > 0;
        for (size_t at = 0; filled && at < padded; at += element) std::memcpy(block.bytes + at, padding.value, element);
        block.Mark(filled);
        block.Part(padding.left, length).CopyFrom(Global(source, length));
        source += length + blocks.srcStride;
        to.offset += padded + blocks.dstStride * kBlock;
    }
}

void CopyOut(void *to, Local from, const AscendC::DataCopyExtParams &blocks, size_t element) {
    CheckLimits(blocks, element);
    size_t length = blocks.blockLen;
    auto *destination = static_cast<uint8_t *>(to);
    for (size_t i = 0; i < blocks.blockCount && length > 0; i++) {
        Span block = Touch(from, length, Unit::kCopyOut);
        block.Require("a copy to global memory");
        Global(destination, length).CopyFrom(block);
        destination += length + blocks.dstStride;
        from.offset += Rounded(length) + blocks.srcStride * kBlock;
    }
}

} // namespace emulator
