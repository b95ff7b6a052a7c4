// What the launcher hands to a file of entries. The device compiler reads this too.
#pragma once

#include <cstdint>

#ifndef GM_ADDR
#define GM_ADDR uint8_t *
#endif

namespace direct {

// Buffers are GM_ADDR from here on: a launch cannot cast `void *` to one.
struct Launch {
    uint64_t key;
    uint32_t blocks;
    uint32_t local_memory;
    void *stream;
    GM_ADDR const *buffers; // the inputs, then the outputs
    GM_ADDR workspace;
    GM_ADDR device_tiling; // for entries that take a pointer
    const void *tiling;    // on the host, followed by zeroes

    template <typename Struct> Struct Tiling() const {
        Struct value;
        __builtin_memcpy(static_cast<void *>(&value), tiling, sizeof value);
        return value;
    }
};

} // namespace direct
