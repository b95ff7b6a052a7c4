/* Farthest point sampling. Each point keeps its *gap*, the distance to the nearest pick, and each
 * node its point with the widest gap. A new pick changes nothing in a node whose box is farther
 * from it than that, so it soon costs only the few buckets around it. */
#include "backends/cpu/kernels/kd_tree.h"

#if !ELEM_IS_HALF

typedef struct winner {
    real gap;
    int32_t id;
    uint32_t slot;
} winner;

typedef struct picker {
    real *tiles, *gaps; /* a gap is -1 once its point is picked, and in a spare slot */
    const box *boxes;
    const int32_t *ids;
    winner *winners;
    int64_t rows;
    uint32_t slot; /* of the latest pick */
    const real *pick;
    bool first;
} picker;

INLINE winner wider(winner a, winner b) {
    return a.gap > b.gap || (a.gap == b.gap && a.id < b.id) ? a : b;
}

static winner update_bucket(const picker *p, node n) {
    vec widest = vec_splat(-1);
    for (uint32_t slot = n.begin; slot < n.end; slot += LANES) {
        const real *from = slot_in(p->tiles, p->rows, slot);
        vec sum = vec_splat(0);
        for (int64_t d = 0; d < p->rows; d++) {
            vec gap = real_load(from + d * EW_TILE) - p->pick[d * EW_TILE];
            sum += gap * gap;
        }
        vec gaps = vec_min(sum, real_load(p->gaps + slot));
        real_store(p->gaps + slot, gaps);
        widest = vec_max(widest, gaps);
    }
    widest = vec_fold_max(widest, 1);
    winner best = {widest[0], INT32_MAX, n.begin};
    for (uint32_t slot = n.begin; slot < n.end; slot += LANES)
        for (uint32_t lanes = vec_bits(real_load(p->gaps + slot) == widest); lanes;
             lanes &= lanes - 1) {
            uint32_t at = slot + (uint32_t)__builtin_ctz(lanes);
            best = wider(best, (winner){best.gap, p->ids[at], at});
        }
    return best;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
static winner update(const picker *p, node n) {
    const box *b = &p->boxes[number_of(n)];
    winner *own = &p->winners[number_of(n)];
    real distance = 0;
    for (int64_t d = 0; d < 3; d++) {
        real below = b->low[d] - p->pick[d * EW_TILE], above = p->pick[d * EW_TILE] - b->high[d];
        real gap = below > above ? below : above;
        distance += gap > 0 ? gap * gap : 0;
    }
    if (!p->first && distance >= own->gap && (p->slot < n.begin || p->slot >= n.end)) return *own;
    if (size_of(n) <= EW_BUCKET) return *own = update_bucket(p, n);
    return *own = wider(update(p, child_of(n, false)), update(p, child_of(n, true)));
}

ew_status VARIANT(farthest)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const ew_search_problem *problem = &((const ew_search_tiling *)tiling)->problem;
    picker p = {args[EW_SEARCH_TILES], args[EW_SEARCH_POINTS],  args[EW_SEARCH_BOXES],
                args[EW_SEARCH_IDS],   args[EW_SEARCH_WINNERS], ew_tile_rows(problem)};
    for (int64_t part = ew_block_begin(block, problem->parts);
         part < ew_block_end(block, problem->parts); part++) {
        const int32_t *picks = (const int32_t *)args[EW_SEARCH_PICKS] + 2 * part;
        const node root = root_of(args[EW_SEARCH_BOUNDS], part);
        for (uint32_t slot = root.begin; slot < root.end || slot % EW_TILE; slot++) {
            p.gaps[slot] = slot < root.end ? INFINITY : -1;
            if (p.ids[slot] == picks[1]) p.slot = slot;
        }
        for (int32_t k = picks[0]; k < picks[2]; k++) {
            ((int64_t *)args[EW_SEARCH_SRC])[k] = p.ids[p.slot];
            p.gaps[p.slot] = -1;
            p.pick = slot_in(p.tiles, p.rows, p.slot), p.first = k == picks[0];
            p.slot = update(&p, root).slot;
        }
    }
    return EW_OK;
}

#endif
