// Copyright the authors of tile_math.
#pragma once
namespace tiles {
__aicore__ inline uint32_t Smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }
__aicore__ inline uint32_t Larger(uint32_t a, uint32_t b) { return a > b ? a : b; }
} // namespace tiles
