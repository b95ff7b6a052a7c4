/* Partitioning a graph that passes by in pieces. */
#include "graph/ids.h"
#include "graph/parts.h"

enum { PREFETCH_AHEAD = 16 };

ew_status ew_claim_places(const int32_t *rows, int64_t count, int64_t *cursors, int64_t bound,
                          int64_t *places) {
    EW_TRY(ew_ids_check("rows", rows, count, bound));
    for (int64_t i = 0; i < count; i++) {
        if (i + PREFETCH_AHEAD < count) __builtin_prefetch(cursors + rows[i + PREFETCH_AHEAD], 1);
        places[i] = cursors[rows[i]]++;
    }
    return EW_OK;
}

/* With the node added, in the worst of the loads that it adds to; 1 is the limit. */
static double fullness(const ew_stream_slab *slab, int64_t part, const int64_t *weights) {
    double worst = 0;
    for (int l = 0; l < EW_LOADS; l++) {
        double share =
            (double)(slab->loads[part * EW_LOADS + l] + weights[l]) / (double)slab->limits[l];
        if (weights[l] && share > worst) worst = share;
    }
    return worst;
}

/* Linear deterministic greedy (Stanton and Kliot, 2012): the part with the most neighbours, weighed
 * by the room that it has left. Ties, and a node that fits nowhere, go to the emptiest. */
static int32_t best_part(const ew_stream_slab *slab, const int64_t *votes, const int64_t *weights) {
    int32_t best = 0;
    double best_score = -1, best_full = 0;
    for (int32_t part = 0; part < slab->parts; part++) {
        double full = fullness(slab, part, weights);
        double score = full < 1 ? (double)votes[part] * (1 - full) : 0;
        if (score < best_score || (score == best_score && full >= best_full)) continue;
        best = part;
        best_score = score;
        best_full = full;
    }
    return best;
}

ew_status ew_stream_assign(const ew_runtime *runtime, const ew_stream_slab *slab) {
    EW_TRY(ew_ids_check("neighbours", slab->neighbours, slab->edges, slab->nodes));
    /* The first count is of the neighbours that have no part yet. */
    int64_t *votes = ew_allocate(ew_allocator_of(runtime), 8 * (slab->parts + 1));
    if (!votes) return EW_ERROR_MEMORY;
    for (int64_t r = 0; r < slab->rows; r++) {
        memset(votes, 0, 8 * (size_t)(slab->parts + 1));
        for (int64_t p = slab->offsets[r]; p < slab->offsets[r + 1]; p++) {
            if (p + PREFETCH_AHEAD < slab->edges)
                __builtin_prefetch(slab->owners + slab->neighbours[p + PREFETCH_AHEAD]);
            if (slab->neighbours[p] != slab->first + r)
                votes[1 + slab->owners[slab->neighbours[p]]]++;
        }
        const int64_t *weights = slab->weights + r * EW_LOADS;
        int64_t part = best_part(slab, votes + 1, weights);
        slab->owners[slab->first + r] = (int32_t)part;
        for (int l = 0; l < EW_LOADS; l++) slab->loads[part * EW_LOADS + l] += weights[l];
    }
    ew_release(ew_allocator_of(runtime), votes);
    return EW_OK;
}
