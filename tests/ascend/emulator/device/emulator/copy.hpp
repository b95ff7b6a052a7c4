// Copies between global memory and the unified buffer.
#pragma once

#include "emulator/tensor.hpp"

namespace AscendC {

// Gaps are in bytes on the global side, and in 32-byte blocks on the local side.
struct DataCopyExtParams {
    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    uint32_t srcStride = 0;
    uint32_t dstStride = 0;
    uint32_t rsv = 0;
};

template <typename T> struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0;
    uint8_t rightPadding = 0;
    T paddingValue = T(0);
};

} // namespace AscendC

namespace emulator {

struct Padding {
    size_t left, right; // in bytes
    const void *value;  // or null, which leaves the padding unknown
};

void CopyIn(Local to, const void *from, const AscendC::DataCopyExtParams &blocks, size_t element, Padding padding);
void CopyOut(void *to, Local from, const AscendC::DataCopyExtParams &blocks, size_t element);

template <typename T> AscendC::DataCopyExtParams WholeBlocks(uint32_t count) {
    return {1, static_cast<uint32_t>(count * sizeof(T) / kBlock * kBlock)};
}

} // namespace emulator

namespace AscendC {

template <typename T>
void DataCopyPad(const LocalTensor<T> &to, const GlobalTensor<T> &from, const DataCopyExtParams &blocks, const DataCopyPadExtParams<T> &pad) {
    emulator::Padding padding = {pad.leftPadding * sizeof(T), pad.rightPadding * sizeof(T), pad.isPad ? &pad.paddingValue : nullptr};
    emulator::CopyIn(to.place, from.GetPhyAddr(), blocks, sizeof(T), padding);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T> &to, const LocalTensor<T> &from, const DataCopyExtParams &blocks) {
    emulator::CopyOut(to.GetPhyAddr(), from.place, blocks, sizeof(T));
}

template <typename T> void DataCopy(const LocalTensor<T> &to, const GlobalTensor<T> &from, uint32_t count) {
    DataCopyPad(to, from, emulator::WholeBlocks<T>(count), {});
}

template <typename T> void DataCopy(const GlobalTensor<T> &to, const LocalTensor<T> &from, uint32_t count) {
    DataCopyPad(to, from, emulator::WholeBlocks<T>(count));
}

} // namespace AscendC
