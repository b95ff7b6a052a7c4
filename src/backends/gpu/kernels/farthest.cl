/* Farthest point sampling, with a team for each part. Each slot keeps its *gap*, the distance to
 * the nearest pick, and each *bucket*, a node of a few tiles, its slot with the widest gap. Lanes
 * test a bucket each against the new pick, and then update together those that it may change.
 *
 * A gap or a bucket's winner is always read by the lane that wrote it. */
typedef struct winner {
    real gap;
    int32_t id, slot;
} winner;

DEVICE winner wider(winner a, winner b) {
    return a.gap > b.gap || (a.gap == b.gap && a.id < b.id) ? a : b;
}

DEVICE winner widest_in_team(team me, winner w) {
    for (int32_t apart = 1; apart < EW_TEAM; apart *= 2) {
        winner other;
        other.gap = shuffle_real(me, w.gap, me.lane ^ apart);
        other.id = shuffle_int(me, w.id, me.lane ^ apart);
        other.slot = shuffle_int(me, w.slot, me.lane ^ apart);
        w = wider(w, other);
    }
    return w;
}

/* Bit l is set if lane l says so. */
DEVICE uint32_t vote(team me, bool yes) {
    int32_t bits = (int32_t)((uint32_t)yes << me.lane);
    for (int32_t apart = 1; apart < EW_TEAM; apart *= 2)
        bits |= shuffle_int(me, bits, me.lane ^ apart);
    return (uint32_t)bits;
}

DEVICE node bucket_of(node n, int32_t levels, int32_t bucket) {
    while (levels--) n = child_of(n, bucket >> levels & 1);
    return n;
}

/* A gap is -1 once its point is picked. */
DEVICE winner update_bucket(team me, const tiling *t, arguments args, node n, int32_t pick,
                            bool first) {
    winner best = {-2, NO_ID, 0};
    GLOBAL const real *own = slot_in(t, args, EW_SRC, pick);
    for (int64_t slot = (int64_t)n.begin * EW_TILE + me.lane; slot < (int64_t)n.end * EW_TILE;
         slot += EW_TEAM) {
        winner w = {0, INTS(EW_SEARCH_IDS)[slot], (int32_t)slot};
        if (w.id < 0) break;
        for (int64_t d = 0; d < t->rows; d++) {
            real gap = READ(slot_in(t, args, EW_SRC, slot) + d * EW_TILE) - READ(own + d * EW_TILE);
            w.gap += gap * gap;
        }
        w.gap = slot == pick ? -1 : first ? w.gap : fmin(w.gap, REALS(EW_GPU_KEYS)[slot]);
        REALS(EW_GPU_KEYS)[slot] = w.gap;
        best = wider(best, w);
    }
    return widest_in_team(me, best);
}

DEVICE void farthest(team me, const tiling *t, arguments args) {
    if (me.index >= t->parts) return;
    GLOBAL const int32_t *picks = INTS(EW_SEARCH_PICKS) + 2 * me.index;
    const node root = root_of(args, EW_SRC, (int32_t)me.index);
    int32_t levels = 0;
    while ((int64_t)EW_GPU_BUCKET << levels < root.end - root.begin) levels++;
    winner pick = {0, picks[1], 0};
    for (int64_t slot = (int64_t)root.begin * EW_TILE + me.lane; slot < (int64_t)root.end * EW_TILE;
         slot += EW_TEAM)
        if (INTS(EW_SEARCH_IDS)[slot] == pick.id) pick.gap = 1, pick.slot = (int32_t)slot;
    pick = widest_in_team(me, pick);
    for (int32_t k = picks[0]; k < picks[2]; k++) {
        if (!me.lane) ((GLOBAL int64_t *)args[EW_SEARCH_SRC])[k] = pick.id;
        real at[3], still[3] = {0, 0, 0};
        for (int32_t d = 0; d < 3; d++) at[d] = slot_in(t, args, EW_SRC, pick.slot)[d * EW_TILE];
        winner best = {-2, NO_ID, 0};
        for (int32_t base = 0; base < 1 << levels; base += EW_TEAM) {
            bool mine = base + me.lane < 1 << levels, stale = mine;
            node n = bucket_of(root, levels, base + me.lane);
            GLOBAL real *kept = REALS(EW_GPU_CODES) + 3 * (int64_t)n.begin;
            winner w = best;
            if (mine && t->sorted && k > picks[0]) {
                w.gap = kept[0], w.id = real_as_id(kept[1]), w.slot = real_as_id(kept[2]);
                stale =
                    w.slot == pick.slot || box_distance(box_of(args, n), at, still, false) < w.gap;
            }
            for (uint32_t lanes = vote(me, stale); lanes; lanes &= lanes - 1) {
                int32_t lane = count_bits(~lanes & (lanes - 1));
                winner found = update_bucket(me, t, args, bucket_of(root, levels, base + lane),
                                             pick.slot, k == picks[0]);
                if (lane == me.lane) w = found;
            }
            if (stale) kept[0] = w.gap, kept[1] = id_as_real(w.id), kept[2] = id_as_real(w.slot);
            best = wider(best, w);
        }
        pick = widest_in_team(me, best);
    }
}
