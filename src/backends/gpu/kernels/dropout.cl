/* The twin of launch/dropout.h. Kernels read the seed from memory, so a captured graph draws anew
 * on each replay. */
DEVICE uint32_t scramble(uint32_t x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

DEVICE bool is_kept(int64_t seed, int32_t id, int32_t column, int32_t threshold) {
    uint32_t edge_key = scramble((uint32_t)seed),
             column_key = scramble((uint32_t)(seed >> 32) + edge_key);
    uint32_t draw =
        scramble(scramble((uint32_t)id + edge_key) ^ (column_key + (uint32_t)column * 0x9e3779b9u));
    return (int32_t)(draw >> 8) >= threshold;
}
