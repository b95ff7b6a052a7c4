/* Picking some of one row's edges, uniformly or by weight. */
#ifndef EW_SAMPLE_PICK_H
#define EW_SAMPLE_PICK_H

#include "sample/adjacency.h"

typedef struct ew_urn {
    int32_t start, count;      /* the candidates are these positions, */
    const int32_t *listed;     /* unless they are listed here */
    const ew_chances *chances; /* optional */
    uint64_t random;
    bool replace;
    double *heap; /* for weights without replacement: room for `wanted`, if that is below count */
} ew_urn;

static inline int32_t ew_candidate(const ew_urn *urn, int32_t i) {
    return urn->listed ? urn->listed[i] : urn->start + i;
}

/* Writes the positions of up to `wanted` edges, and returns how many; or ~position of a bad
 * weight. */
int32_t ew_pick(const ew_adjacency *from, ew_urn *urn, int32_t wanted, int32_t *picks);

#endif
