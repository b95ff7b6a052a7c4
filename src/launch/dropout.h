/* Attention's dropout mask: a hash of the seed, the edge id and the head, so that any pass on any
 * back end draws the same mask in any order. python/edgewise/ops/_dropout.py has its twin. */
#ifndef EW_LAUNCH_DROPOUT_H
#define EW_LAUNCH_DROPOUT_H

#include <stdint.h>

typedef struct ew_dropout {
    uint32_t edge_key, head_key;
    int32_t threshold; /* an entry is kept if its 24-bit draw is at least this */
    double scale;      /* what kept entries are multiplied by */
} ew_dropout;

/* MurmurHash3's 32-bit finaliser, in place. A macro, so that it serves vectors too. */
#define EW_DROPOUT_MIX(x)                                                                          \
    ((x) ^= (x) >> 16, (x) *= 0x85ebca6bU, (x) ^= (x) >> 13, (x) *= 0xc2b2ae35U, (x) ^= (x) >> 16)

static inline ew_dropout ew_dropout_of(int64_t seed, double rate) {
    uint32_t edge_key = (uint32_t)seed, head_key = (uint32_t)((uint64_t)seed >> 32);
    EW_DROPOUT_MIX(edge_key);
    head_key += edge_key;
    EW_DROPOUT_MIX(head_key);
    return (ew_dropout){edge_key, head_key, (int32_t)(rate * 0x1p24),
                        rate < 1 ? 1 / (1 - rate) : 0};
}

static inline uint32_t ew_dropout_head_key(const ew_dropout *dropout, int64_t head) {
    return dropout->head_key + (uint32_t)head * 0x9e3779b9U;
}

/* `scale` or 0. */
static inline double ew_dropout_factor(const ew_dropout *dropout, int64_t edge, int64_t head) {
    uint32_t draw = (uint32_t)edge + dropout->edge_key;
    EW_DROPOUT_MIX(draw);
    draw ^= ew_dropout_head_key(dropout, head);
    EW_DROPOUT_MIX(draw);
    return (int32_t)(draw >> 8) >= dropout->threshold ? dropout->scale : 0;
}

#endif
