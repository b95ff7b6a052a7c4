/* A lane for each query, in the index's order, so that a team's lanes take much the same way
 * through the tree. A row that is cut to a limit is kept as a heap, where its edges will lie. */
typedef struct candidate {
    real distance;
    int32_t id, image;
} candidate;

typedef struct query {
    real at[3], shift[3];
    GLOBAL const real *own;
    candidate bound; /* what a source has to beat */
    int32_t id, image;
    int64_t begin, degree, found;
    bool selecting;
} query;

DEVICE bool is_nearer(candidate a, candidate b) {
    return a.distance != b.distance ? a.distance < b.distance
           : a.id != b.id           ? a.id < b.id
                                    : a.image < b.image;
}

DEVICE candidate entry_at(arguments args, int64_t edge) {
    candidate c = {REALS(EW_GPU_KEYS)[edge], INTS(EW_SEARCH_SRC)[edge], INTS(EW_GPU_CODES)[edge]};
    return c;
}

DEVICE void put_entry(arguments args, int64_t edge, candidate c) {
    REALS(EW_GPU_KEYS)[edge] = c.distance;
    INTS(EW_SEARCH_SRC)[edge] = c.id;
    INTS(EW_GPU_CODES)[edge] = c.image;
}

/* The farthest is on top. */
DEVICE void sift_down(arguments args, int64_t heap, int64_t size, int64_t hole, candidate moved) {
    for (int64_t child = 2 * hole + 1; child < size; hole = child, child = 2 * child + 1) {
        if (child + 1 < size &&
            is_nearer(entry_at(args, heap + child), entry_at(args, heap + child + 1)))
            child++;
        if (!is_nearer(moved, entry_at(args, heap + child))) break;
        put_entry(args, heap + hole, entry_at(args, heap + child));
    }
    put_entry(args, heap + hole, moved);
}

DEVICE void steps_of(int32_t image, real *steps) {
    UNROLL
    for (int32_t a = 0; a < 3; a++)
        steps[a] = (image >> (2 - a) * EW_IMAGE_BITS & (2 * EW_IMAGE_BIAS - 1)) - EW_IMAGE_BIAS;
}

/* While counting, a point finds itself, as it does in a node that is taken whole. */
DEVICE void search_tile(const tiling *t, arguments args, query *q, int64_t tile) {
    for (int64_t slot = tile * EW_TILE; slot < (tile + 1) * EW_TILE; slot++) {
        candidate c = {0, READ(INTS(EW_SEARCH_IDS) + slot), q->image};
        if (c.id < 0) break;
        GLOBAL const real *from = slot_in(t, args, EW_SRC, slot);
        UNROLL
        for (int32_t d = 0; d < 3; d++) {
            real gap = READ(from + d * EW_TILE) - q->at[d] + q->shift[d];
            c.distance += gap * gap;
        }
        for (int64_t d = 3; d < t->depth; d++) {
            real gap = READ(from + d * EW_TILE) - READ(q->own + d * EW_TILE);
            c.distance = fma(gap, gap, c.distance);
        }
        bool self = t->skip_self && c.id == q->id && c.image == EW_IMAGE_HOME;
        if (!is_nearer(c, q->bound) || (self && !t->counting)) continue;
        if (q->selecting) {
            sift_down(args, q->begin, q->degree, 0, c);
            q->bound = entry_at(args, q->begin);
        } else {
            if (!t->counting) put_entry(args, q->begin + q->found, c);
            q->found++;
        }
    }
}

DEVICE void search_tree(const tiling *t, arguments args, query *q, int32_t part) {
    node root = root_of(args, EW_SRC, part), stack[28];
    int32_t spare = (root.end - root.begin) * EW_TILE - points_in(args, EW_SRC, part), waiting = 0;
    if (root.begin < root.end) stack[waiting++] = root;
    while (waiting && q->found < (int64_t)t->limit + t->skip_self) {
        node n = stack[--waiting];
        if (t->sorted) {
            GLOBAL const real *box = box_of(args, n);
            candidate best = {box_distance(box, q->at, q->shift, false), real_as_id(box[6]), 0};
            if (!is_nearer(best, q->bound)) continue;
            if (t->counting && t->depth <= 3 &&
                box_distance(box, q->at, q->shift, true) < q->bound.distance) {
                q->found += (n.end - n.begin) * EW_TILE - (n.end == root.end ? spare : 0);
                continue;
            }
        }
        if (!t->sorted || n.end - n.begin == 1) {
            for (int32_t tile = n.begin; tile < n.end; tile++) search_tile(t, args, q, tile);
            continue;
        }
        bool second = q->selecting &&
                      box_distance(box_of(args, child_of(n, true)), q->at, q->shift, false) <
                          box_distance(box_of(args, child_of(n, false)), q->at, q->shift, false);
        stack[waiting++] = child_of(n, !second);
        stack[waiting++] = child_of(n, second);
    }
}

DEVICE void finish_row(const tiling *t, arguments args, const query *q, int32_t part) {
    for (int64_t k = q->degree - 1; !t->nearest && k >= 0; k--) {
        candidate c = entry_at(args, q->begin + k);
        c.distance = 0; /* which leaves the ids to decide */
        sift_down(args, q->begin, q->degree, k, c);
    }
    for (int64_t size = q->degree - 1; size >= 0; size--) {
        int64_t edge = q->begin + size;
        candidate top = entry_at(args, q->begin);
        sift_down(args, q->begin, size, 0, entry_at(args, edge));
        INTS(EW_SEARCH_SRC)[edge] = INTS(EW_SEARCH_COLUMNS)[edge] = top.id;
        INTS(EW_SEARCH_DST)[edge] = q->id;
        INTS(EW_SEARCH_EDGE_IDS)[edge] = (int32_t)edge;
        real steps[3];
        steps_of(top.image, steps);
        GLOBAL real *shifts = REALS(EW_SEARCH_SHIFTS);
        for (int32_t d = 0; t->periodic && d < 3; d++)
            shifts[3 * edge + d] = combine(steps, lattice_of(t, args, part) + EW_LATTICE_STEPS, d) -
                                   REALS(EW_SEARCH_WRAPS)[3 * (int64_t)top.id + d] +
                                   REALS(EW_SEARCH_WRAPS + EW_DST)[3 * (int64_t)q->id + d] + 0;
    }
}

DEVICE void search(team me, const tiling *t, arguments args) {
    int64_t slot = me.index * EW_TEAM + me.lane;
    query q;
    if (slot >= t->count || (q.id = INTS(EW_SEARCH_IDS + EW_DST)[slot]) < 0) return;
    int32_t part = part_at(t, args, slot / EW_TILE, true), reach[3];
    GLOBAL int32_t *offsets = INTS(EW_SEARCH_OFFSETS) + q.id;
    q.own = slot_in(t, args, EW_DST, slot);
    UNROLL
    for (int32_t d = 0; d < 3; d++) {
        q.at[d] = q.own[d * EW_TILE];
        reach[d] = t->periodic ? (int32_t)lattice_of(t, args, part)[EW_LATTICE_REACH + d] : 0;
    }
    q.bound.distance = real_of(t->squared_cutoff), q.bound.id = t->nearest ? NO_ID : -1,
    q.bound.image = 0;
    q.begin = t->counting ? 0 : offsets[0], q.degree = t->counting ? 0 : offsets[1] - q.begin;
    q.found = 0, q.selecting = !t->counting && (t->nearest || q.degree == t->limit);
    if (!t->counting && !q.degree) return;
    for (int64_t k = 0; q.selecting && k < q.degree; k++) put_entry(args, q.begin + k, q.bound);
    for (int32_t i = -reach[0]; i <= reach[0]; i++)
        for (int32_t j = -reach[1]; j <= reach[1]; j++)
            for (int32_t k = -reach[2]; k <= reach[2]; k++) {
                q.image = EW_IMAGE_HOME + (i * (1 << EW_IMAGE_BITS) + j) * (1 << EW_IMAGE_BITS) + k;
                real steps[3];
                steps_of(q.image, steps);
                UNROLL
                for (int32_t d = 0; d < 3; d++)
                    q.shift[d] =
                        t->periodic
                            ? combine(steps, lattice_of(t, args, part) + EW_LATTICE_VECTORS, d)
                            : 0;
                search_tree(t, args, &q, part);
            }
    if (t->counting)
        offsets[1] = (int32_t)lesser(q.found - t->skip_self, t->limit);
    else
        finish_row(t, args, &q, part);
}
