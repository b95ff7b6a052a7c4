/* Building the trees. The points are wrapped, the large nodes are split with a launch for each
 * level, and then each block builds the nodes that start in its share of the points. */
#include "backends/cpu/kernels/kd_tree.h"

#if !ELEM_IS_HALF

typedef struct point {
    real at[3];
    lane_int id;
} point;

typedef struct builder {
    const ew_search_tiling *t;
    void *const *args;
    const real *positions;
    point *points;      /* of this part, by slot from its first */
    uint32_t first;     /* that slot */
    int64_t begin, end; /* the block's share, likewise */
} builder;

static void mark_unusable(void *const *args) {
    __atomic_store_n((int32_t *)args[EW_SEARCH_OFFSETS], 1, __ATOMIC_RELAXED);
}

INLINE real usable(real x, void *const *args) {
    return x - x == 0 ? x : (mark_unusable(args), 0);
} /* NOLINT(misc-redundant-expression) */

static point wrapped(const builder *b, const real *lattice, int64_t id) {
    const ew_search_problem *p = &b->t->problem;
    point own = {.id = (lane_int)id};
    for (int d = 0; d < 3 && d < p->depth; d++)
        own.at[d] = usable(b->positions[id * p->strides[b->t->side] + d], b->args);
    if (!lattice) return own;
    real cells[3], *wraps = (real *)b->args[EW_SEARCH_WRAPS + b->t->side] + 3 * id;
    for (int64_t a = 0; a < 3; a++) {
        const real *dual = lattice + EW_LATTICE_DUALS + 3 * a;
        cells[a] = (real)floor(own.at[0] * dual[0] + own.at[1] * dual[1] + own.at[2] * dual[2]);
        if (!(fabs(cells[a]) <= EW_FARTHEST_CELL)) mark_unusable(b->args), cells[a] = 0;
    }
    for (int d = 0; d < 3; d++) {
        own.at[d] -= combine(cells, lattice + EW_LATTICE_VECTORS, d);
        wraps[d] = combine(cells, lattice + EW_LATTICE_STEPS, d);
    }
    return own;
}

static box box_around(const point *points, uint32_t count) {
    box around = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}, INT32_MAX};
    for (uint32_t i = 0; i < count; i++) {
        UNROLL
        for (int d = 0; d < 3; d++) {
            around.low[d] = points[i].at[d] < around.low[d] ? points[i].at[d] : around.low[d];
            around.high[d] = points[i].at[d] > around.high[d] ? points[i].at[d] : around.high[d];
        }
        around.least_id = points[i].id < around.least_id ? points[i].id : around.least_id;
    }
    return around;
}

INLINE bool precedes(const point *a, real at, lane_int id, int axis) {
    return (a->at[axis] < at) | ((a->at[axis] == at) & (a->id < id));
}

INLINE void swap(point *a, point *b) {
    point kept = *a;
    *a = *b, *b = kept;
}

/* Of three that are taken at random. */
static point *median_point(point *points, uint32_t count, int axis, uint64_t *random) {
    point *three[3];
    for (int i = 0; i < 3; i++) {
        *random = *random * UINT64_C(6364136223846793005) + 1;
        three[i] = points + ((*random >> 32) * count >> 32);
    }
    bool ab = precedes(three[0], three[1]->at[axis], three[1]->id, axis);
    bool bc = precedes(three[1], three[2]->at[axis], three[2]->id, axis);
    bool ac = precedes(three[0], three[2]->at[axis], three[2]->id, axis);
    return three[ab == bc ? 1 : ab == ac ? 2 : 0];
}

/* Quickselect: puts the `wanted` lowest first. Which side a point goes to cannot be predicted, so
 * every point is swapped. */
static void select_lowest(point *points, uint32_t count, uint32_t wanted, int axis) {
    for (uint64_t random = count; wanted > 0 && wanted < count;) {
        swap(median_point(points, count, axis, &random), &points[count - 1]);
        const real at = points[count - 1].at[axis];
        const lane_int id = points[count - 1].id;
        uint32_t lower = 0;
        for (uint32_t i = 0; i < count - 1; i++) {
            bool before = precedes(&points[i], at, id, axis);
            swap(&points[i], &points[lower]);
            lower += before;
        }
        swap(&points[lower], &points[count - 1]);
        if (wanted <= lower)
            count = lower;
        else
            points += lower + 1, count -= lower + 1, wanted -= lower + 1;
    }
}

static bool needs_children(const builder *b, node n) {
    return size_of(n) > (b->t->problem.farthest ? EW_BUCKET : EW_LEAF);
}

static void split(const builder *b, node n) {
    point *points = b->points + (n.begin - b->first);
    box around = box_around(points, size_of(n));
    if (b->t->side == EW_SRC) ((box *)b->args[EW_SEARCH_BOXES])[number_of(n)] = around;
    int axis = 0;
    for (int d = 1; d < 3; d++)
        if (around.high[d] - around.low[d] > around.high[axis] - around.low[axis]) axis = d;
    if (needs_children(b, n)) select_lowest(points, size_of(n), middle_of(n) - n.begin, axis);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
static void build(const builder *b, node n) {
    split(b, n);
    for (int second = 0; second < 2 && needs_children(b, n); second++)
        build(b, child_of(n, second));
}

/* Slots that a part's last tile has to spare repeat its last point, with the id -1. */
static void write_tiles(const builder *b, node n) {
    const ew_search_problem *p = &b->t->problem;
    const int side = b->t->side;
    for (uint32_t slot = n.begin; slot < n.end || slot % EW_TILE; slot++) {
        const point *own = &b->points[ew_min(slot, n.end - 1) - b->first];
        real *to = slot_in(b->args[EW_SEARCH_TILES + side], ew_tile_rows(p), slot);
        for (int64_t d = 0; d < 3; d++) to[d * EW_TILE] = own->at[d];
        for (int64_t d = 3; d < p->depth; d++)
            to[d * EW_TILE] = usable(b->positions[own->id * p->strides[side] + d], b->args);
        ((int32_t *)b->args[EW_SEARCH_IDS + side])[slot] = slot < n.end ? (int32_t)own->id : -1;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
static void visit(const builder *b, node n, int32_t level) {
    int64_t begin = n.begin - b->first;
    if (n.end - b->first <= b->begin || begin >= b->end) return;
    bool large = size_of(n) > b->t->grain;
    if (large && level < b->t->level) {
        for (int second = 0; second < 2; second++) visit(b, child_of(n, second), level + 1);
    } else if (begin >= b->begin && large) {
        split(b, n);
    } else if (begin >= b->begin && b->t->level == EW_LEVEL_REST) {
        build(b, n);
        write_tiles(b, n);
    }
}

ew_status VARIANT(kd_tree)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const ew_search_tiling *t = tiling;
    const ew_search_problem *p = &t->problem;
    const int32_t *bounds = args[EW_SEARCH_BOUNDS + t->side];
    const int64_t begin = ew_block_begin(block, p->points[t->side]),
                  end = ew_block_end(block, p->points[t->side]);
    point *points = args[EW_SEARCH_POINTS];
    for (int64_t part = ew_row_at(bounds, p->parts, begin); part < p->parts && bounds[part] < end;
         part++) {
        node root = root_of(bounds, part);
        builder b = {t,
                     args,
                     args[EW_SEARCH_POSITIONS + t->side],
                     points + bounds[part],
                     root.begin,
                     begin - bounds[part],
                     end - bounds[part]};
        if (t->level != EW_LEVEL_WRAP && size_of(root)) visit(&b, root, 0);
        for (int64_t i = ew_max(begin, bounds[part]);
             t->level == EW_LEVEL_WRAP && i < ew_min(end, bounds[part + 1]); i++)
            points[i] = wrapped(&b, lattice_of(p, args, part), i);
    }
    return EW_OK;
}

#endif
