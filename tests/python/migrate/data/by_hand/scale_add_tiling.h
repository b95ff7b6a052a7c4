#pragma once
#include <cstdint>

constexpr uint32_t MAX_CORES = 2 * 24 + 1;

struct TileShape {
    uint32_t length;
    uint8_t buffers;
};

struct ScaleAddTiling {
    uint8_t hasBias;
    uint64_t total;
    uint32_t perCore;
    float alpha;
    uint32_t starts[MAX_CORES];
    TileShape tile;
};
