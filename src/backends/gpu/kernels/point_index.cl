/* The steps that build the index, between which the host sorts.
 *
 *   KEYS   each point's coordinate on one axis, as an integer that sorts alike
 *   RANKS  that axis's ten bits of each point's Morton code
 *   PARTS  the part of each point in that order
 *   TILES  each slot's point, wrapped into its cell
 *   BOXES  the nodes of one level, from those below */
DEVICE real usable(arguments args, real x, real most) {
    if (fabs(x) < most) return x;
    INTS(EW_SEARCH_OFFSETS)[0] = 1;
    return 0;
}

DEVICE real coordinate(const tiling *t, arguments args, int64_t id, int64_t d) {
    if (d >= t->depth) return 0;
    return usable(args, REALS(EW_SEARCH_POSITIONS + t->side)[id * t->stride + d], INFINITY);
}

DEVICE void wrap(const tiling *t, arguments args, int32_t part, int64_t id, real *at, real *wraps) {
    for (int32_t d = 0; d < 3; d++) at[d] = coordinate(t, args, id, d);
    if (!t->periodic) return;
    GLOBAL const real *lattice = lattice_of(t, args, part), *dual = lattice + EW_LATTICE_DUALS;
    real cells[3];
    for (int32_t a = 0; a < 3; a++, dual += 3)
        cells[a] = usable(args, floor(at[0] * dual[0] + at[1] * dual[1] + at[2] * dual[2]),
                          EW_FARTHEST_CELL + 1);
    for (int32_t d = 0; d < 3; d++) {
        at[d] -= combine(cells, lattice + EW_LATTICE_VECTORS, d);
        wraps[d] = combine(cells, lattice + EW_LATTICE_STEPS, d);
    }
}

/* Equal coordinates share a rank, so that a flat axis orders nothing. */
DEVICE void add_rank(const tiling *t, arguments args, int64_t place) {
    GLOBAL const int32_t *keys = INTS(EW_GPU_KEYS), *order = INTS(EW_GPU_ORDER);
    int64_t low = 0;
    for (int64_t high = place; low < high;) {
        int64_t middle = (low + high) / 2;
        if (keys[order[middle]] < keys[order[place]])
            low = middle + 1;
        else
            high = middle;
    }
    int32_t rank = (int32_t)quotient(low << 10, t->count);
    int32_t code = t->level ? INTS(EW_GPU_CODES)[order[place]] : 0;
    for (int32_t bit = 0; bit < 10; bit++) code |= (rank >> bit & 1) << (3 * bit + t->level);
    INTS(EW_GPU_CODES)[order[place]] = code;
}

DEVICE void write_slot(const tiling *t, arguments args, int64_t slot) {
    int32_t part = part_at(t, args, slot / EW_TILE, true), id = -1;
    int64_t within = slot - (int64_t)root_of(args, t->side, part).begin * EW_TILE;
    if (within < points_in(args, t->side, part)) {
        id = first_point(args, t->side, part) + (int32_t)within;
        if (t->sorted) id = INTS(EW_GPU_ORDER)[id];
        real at[3], wraps[3];
        wrap(t, args, part, id, at, wraps);
        GLOBAL real *to = slot_in(t, args, t->side, slot);
        for (int32_t d = 0; d < 3; d++) to[d * EW_TILE] = at[d];
        for (int64_t d = 3; d < t->depth; d++) to[d * EW_TILE] = coordinate(t, args, id, d);
        for (int32_t d = 0; t->periodic && d < 3; d++)
            REALS(EW_SEARCH_WRAPS + t->side)[3 * (int64_t)id + d] = wraps[d];
    }
    INTS(EW_SEARCH_IDS + t->side)[slot] = id;
}

DEVICE void write_box(const tiling *t, arguments args, int64_t number) {
    node n = root_of(args, EW_SRC, part_at(t, args, number / 2, true));
    if (number > 2 * ((int64_t)n.end - 1)) return;
    int32_t level = 0, least = NO_ID;
    for (; number_of(n) != number; level++) n = child_of(n, number > number_of(n));
    if (level != t->level) return;
    real low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
    bool leaf = n.end - n.begin == 1;
    for (int32_t i = 0; i < (leaf ? EW_TILE : 2); i++) {
        int64_t slot = (int64_t)n.begin * EW_TILE + i;
        GLOBAL const real *from =
            leaf ? slot_in(t, args, EW_SRC, slot) : box_of(args, child_of(n, i));
        int32_t id = leaf ? INTS(EW_SEARCH_IDS)[slot] : real_as_id(from[6]);
        if (id < 0) break;
        least = (int32_t)lesser(least, id);
        for (int32_t d = 0; d < 3; d++) {
            low[d] = fmin(low[d], from[leaf ? d * EW_TILE : d]);
            high[d] = fmax(high[d], from[leaf ? d * EW_TILE : 3 + d]);
        }
    }
    GLOBAL real *box = box_of(args, n);
    for (int32_t d = 0; d < 3; d++) box[d] = low[d], box[3 + d] = high[d];
    box[6] = id_as_real(least);
}

DEVICE void index_points(team me, const tiling *t, arguments args) {
    int64_t i = me.index * EW_TEAM + me.lane;
    if (i >= t->count) return;
    if (t->step == EW_POINTS_KEYS) {
        real at[3], wraps[3];
        wrap(t, args, part_at(t, args, i, false), i, at, wraps);
        uint32_t bits = bits_of_float((float)at[t->level]);
        INTS(EW_GPU_KEYS)[i] = (int32_t)((bits >> 31 ? ~bits : bits | 1u << 31) >> 1);
    }
    if (t->step == EW_POINTS_RANKS) add_rank(t, args, i);
    if (t->step == EW_POINTS_PARTS)
        INTS(EW_GPU_KEYS)[i] = part_at(t, args, INTS(EW_GPU_ORDER)[i], false);
    if (t->step == EW_POINTS_TILES) write_slot(t, args, i);
    if (t->step == EW_POINTS_BOXES) write_box(t, args, i);
}
