// What the registry build did around a kernel. For the device pass only.
#pragma once

#include "kernel_operator.h"

namespace direct {

// A kernel is handed what follows the part of the workspace that the SDK keeps for itself.
__aicore__ inline GM_ADDR UserWorkspace(GM_ADDR workspace) {
    AscendC::SetSysWorkspaceForce(workspace);
    return workspace + AscendC::RESERVED_WORKSPACE;
}

// Tiling data that the entry took by value.
template <typename T> __aicore__ inline T Read(const void *tiling, uint64_t offset = 0) {
    return *reinterpret_cast<const T *>(static_cast<const uint8_t *>(tiling) + offset);
}

// Tiling data in global memory, which a struct cannot be assigned from.
template <typename T> __aicore__ inline T Read(GM_ADDR tiling, uint64_t offset = 0) {
    typedef uint32_t __attribute__((may_alias)) Word;
    constexpr uint32_t words = alignof(T) >= sizeof(Word) ? sizeof(T) / sizeof(Word) : 0;
    T value;
    for (uint32_t i = 0; i < words; i++) {
        reinterpret_cast<Word *>(&value)[i] = reinterpret_cast<__gm__ Word *>(tiling + offset)[i];
    }
    for (uint32_t i = words * sizeof(Word); i < sizeof(T); i++) {
        reinterpret_cast<uint8_t *>(&value)[i] = tiling[offset + i];
    }
    return value;
}

} // namespace direct
