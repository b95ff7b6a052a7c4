// Copyright the tiles authors. This notice stays with the code.
#ifndef TILES_H
#define TILES_H
#include "kernel_operator.h"
#include "tile_math.h"

#define TILES_UNUSED_MACRO 1
#define TILES_BYTES(T, count) static_cast<uint32_t>((count) * sizeof(T))

namespace tiles {
constexpr uint32_t kNeverUsed = 7;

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

// Nothing calls this.
__aicore__ inline uint32_t Unwanted(uint32_t n) { return Larger(n, kNeverUsed); }
} // namespace tiles
#endif
