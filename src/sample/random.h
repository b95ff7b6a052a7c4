/* Random streams. Each row or walk gets its own, so no order of work shows in a result. */
#ifndef EW_SAMPLE_RANDOM_H
#define EW_SAMPLE_RANDOM_H

#include <stdint.h>

/* SplitMix64 (Steele, Lea and Flood, 2014). */
static inline uint64_t ew_next_bits(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static inline uint64_t ew_stream_for(uint64_t parent, uint64_t child) {
    uint64_t state = ew_next_bits(&parent) ^ child;
    return ew_next_bits(&state);
}

/* The high word of bits * bound. Its bias is below 2^-33, which no run is long enough to show. */
static inline int32_t ew_next_below(uint64_t *state, int32_t bound) {
    uint64_t bits = ew_next_bits(state), n = (uint64_t)bound;
    return (int32_t)(((bits >> 32) * n + ((bits & UINT32_MAX) * n >> 32)) >> 32);
}

/* In (0, 1). */
static inline double ew_next_fraction(uint64_t *state) {
    return ((double)(ew_next_bits(state) >> 12) + 0.5) * 0x1p-52;
}

#endif
