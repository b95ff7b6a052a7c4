#pragma once
#define TILES_BYTES(T, count) static_cast<uint32_t>((count) * sizeof(T))

namespace tiles {
__aicore__ inline uint32_t Smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }

template <typename T>
__aicore__ inline void Load(const AscendC::LocalTensor<T>& to, const AscendC::GlobalTensor<T>& from, uint32_t count)
{
    AscendC::DataCopyPad(to, from, {1, TILES_BYTES(T, count), 0, 0, 0}, {});
}

template <typename T>
__aicore__ inline void Store(const AscendC::GlobalTensor<T>& to, const AscendC::LocalTensor<T>& from, uint32_t count)
{
    AscendC::DataCopyPad(to, from, {1, TILES_BYTES(T, count), 0, 0, 0});
}
} // namespace tiles
