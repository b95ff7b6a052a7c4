/* Searching the trees. The lanes of a vector are a *group* of queries that lie near each other, and
 * they walk the tree together. A node is entered if any lane needs it, and each of a leaf's sources
 * is then measured against all lanes at once. So the branches are shared, in any dimension.
 *
 *   listing    notes each source that any lane hits. Counting does this too, while its notes have
 *              room, and the sources are later sorted once and dealt to the rows. A node whose
 *              box is all in a lane's reach is only counted, and the group must then walk again.
 *   selecting  shrinks each lane's bound to its k-th nearest so far, nearer child first.
 */
#include "backends/cpu/kernels/kd_tree.h"

#if !ELEM_IS_HALF

enum {
    SMALLEST_WHOLE_NODE = 128, /* a smaller one is seldom worth a second test */
    BATCH = 16,
    MOST_LEVELS = 30,
    MOST_DIGIT_BITS = 8,
    DEALT = 64, /* candidates at a time, a bit for each */
    PREFETCHED_EDGES = 128,
};

typedef struct hit {
    uint32_t lanes;
    int32_t id, image;
} hit;

/* Where counting left a group's hits. The notes start with one of these for each group. */
typedef struct note {
    int32_t begin, size; /* negative if they are not all there */
} note;

typedef struct candidate {
    real distance; /* squared */
    int32_t id, image;
} candidate;
_Static_assert(sizeof(candidate) <= EW_CANDIDATE * sizeof(real), "scratch has room for them");

typedef struct group {
    vec at[3], shift[3];
    /* A source counts if its distance is below the bound, or equal with at most that id. */
    vec bound;
    ivec bound_id, self;
    uvec counts;
    vec best[EW_SORTED_NEAREST];
    ivec best_ids[EW_SORTED_NEAREST];
    const ew_search_problem *p;
    void *const *args;
    const real *own, *lattice;
    real *tiles;
    const box *boxes;
    const int32_t *ids, *queries;
    int32_t image, sorted; /* how many of `best` are in use */
    uint32_t most;
    note *note;
    candidate *heaps[LANES];
    hit *listed, *room_end;                /* the first is NULL once a hit has gone unlisted */
    int32_t begins[LANES], degrees[LANES]; /* of the rows */
} group;

INLINE vec squared(const vec gaps[3]) {
    return gaps[0] * gaps[0] + gaps[1] * gaps[1] + gaps[2] * gaps[2];
}

/* To the nearest point of the node's box, or the farthest. */
INLINE vec box_distance(const group *g, node n, bool farthest) {
    const box *b = &g->boxes[number_of(n)];
    vec gaps[3];
    UNROLL
    for (int d = 0; d < 3; d++) {
        vec low = b->low[d] - g->at[d] + g->shift[d], high = b->high[d] - g->at[d] + g->shift[d];
        gaps[d] = farthest ? vec_max(-low, high) : vec_max(vec_max(low, -high), vec_splat(0));
    }
    return squared(gaps);
}

INLINE void leaf_distances(const group *g, node n, vec out[EW_LEAF]) {
    const int64_t rows = ew_tile_rows(g->p);
    const real *from = slot_in(g->tiles, rows, n.begin);
    vec sums[EW_LEAF];
    UNROLL
    for (int c = 0; c < EW_LEAF; c++) {
        vec gaps[3];
        UNROLL
        for (int d = 0; d < 3; d++) gaps[d] = from[d * EW_TILE + c] - g->at[d] + g->shift[d];
        sums[c] = squared(gaps);
    }
    for (int64_t d = 3; d < rows; d++) {
        vec own = real_load(g->own + d * EW_TILE);
        UNROLL
        for (int c = 0; c < EW_LEAF; c++) {
            vec gap = own - from[d * EW_TILE + c];
            sums[c] = vec_fma(gap, gap, sums[c]);
        }
    }
    UNROLL
    for (int c = 0; c < EW_LEAF; c++) out[c] = sums[c];
}

typedef struct visit {
    node n;
    uint32_t lanes; /* that still need it */
} visit;

INLINE ivec mask_of(uint32_t lanes) {
    return ((ivec_splat(1) << lane_numbers()) & (lane_int)lanes) != 0;
}

INLINE void list_leaf(group *g, visit leaf) {
    vec distances[EW_LEAF];
    leaf_distances(g, leaf.n, distances);
    const vec bound = vec_select(mask_of(leaf.lanes), g->bound, vec_splat(-1));
    const int32_t *ids = g->ids + leaf.n.begin, image = g->image;
    hit unlisted[EW_LEAF], *next = g->listed ? g->listed : unlisted;
    ivec found = {0};
    const ivec self = g->self;
    UNROLL
    for (uint32_t c = 0; c < EW_LEAF; c++) {
        if (c == size_of(leaf.n)) break;
        ivec within = distances[c] < bound;
        uint32_t lanes = vec_bits(within & (self != ids[c]));
        next->lanes = lanes, next->id = ids[c], next->image = image;
        next += lanes != 0;
        found -= within;
    }
    g->counts += (uvec)found;
    if (g->listed) g->listed = next + EW_LEAF <= g->room_end ? next : NULL;
}

/* Whether a node is entered cannot be predicted. So nodes are tested a batch at a time, and each
 * one's children are always written down, to be kept or overwritten. That is a loop of its own,
 * because its stores' addresses wait for the tests. */
static void list(group *g, node root) {
    const bool counting = g->p->stage == EW_STAGE_COUNT;
    visit waiting[BATCH * (MOST_LEVELS + 2)], batch[BATCH], leaves[BATCH];
    waiting[0] = (visit){root, UINT32_MAX};
    for (int32_t count = 1; count;) {
        const int32_t size = count < BATCH ? count : BATCH;
        const uint32_t open = counting ? vec_bits(g->counts < g->most) : UINT32_MAX;
        int32_t reached = 0;
        memcpy(batch, waiting + (count -= size), sizeof batch);
        for (int32_t i = 0; i < size; i++) {
            const node n = batch[i].n;
            uint32_t lanes = batch[i].lanes & open & vec_bits(box_distance(g, n, false) < g->bound);
            if (size_of(n) >= SMALLEST_WHOLE_NODE && counting && g->p->depth <= 3) {
                uint32_t whole = lanes & vec_bits(box_distance(g, n, true) < g->bound);
                g->counts += (uvec)mask_of(whole) & size_of(n);
                lanes &= ~whole;
                if (whole) g->listed = NULL;
            }
            batch[i].lanes = lanes;
        }
        for (int32_t i = 0; i < size; i++) {
            const node n = batch[i].n;
            const uint32_t lanes = batch[i].lanes;
            leaves[reached] = (visit){n, lanes};
            reached += (lanes != 0) & is_leaf(n);
            waiting[count] = (visit){child_of(n, false), lanes};
            waiting[count + 1] = (visit){child_of(n, true), lanes};
            count += 2 * ((lanes != 0) & !is_leaf(n));
        }
        for (int32_t i = 0; i < reached; i++) list_leaf(g, leaves[i]);
    }
}

INLINE bool is_nearer(candidate a, candidate b) {
    return (a.distance < b.distance) |
           ((a.distance == b.distance) & ((a.id < b.id) | ((a.id == b.id) & (a.image < b.image))));
}

/* The farthest is on top. */
static void sift_down(candidate *heap, int64_t size, int64_t hole, candidate moved) {
    for (int64_t child = 2 * hole + 1; child < size; hole = child, child = 2 * child + 1) {
        child += child + 1 < size && is_nearer(heap[child], heap[child + 1]);
        if (!is_nearer(moved, heap[child])) break;
        heap[hole] = heap[child];
    }
    heap[hole] = moved;
}

INLINE ivec beats(vec distance, lane_int id, vec other, ivec other_id) {
    return (distance < other) | ((distance == other) & (id <= other_id));
}

INLINE ivec ids_select(ivec mask, ivec yes, ivec no) { return (mask & yes) | (~mask & no); }

INLINE void insert_sorted(group *g, vec distance, int32_t id, ivec moves) {
    for (int32_t k = g->sorted - 1; k > 0; k--) {
        ivec goes_on = moves & beats(distance, id, g->best[k - 1], g->best_ids[k - 1]);
        g->best[k] = vec_select(goes_on, g->best[k - 1], vec_select(moves, distance, g->best[k]));
        g->best_ids[k] = ids_select(goes_on, g->best_ids[k - 1],
                                    ids_select(moves, ivec_splat(id), g->best_ids[k]));
        moves = goes_on;
    }
    g->best[0] = vec_select(moves, distance, g->best[0]);
    g->best_ids[0] = ids_select(moves, ivec_splat(id), g->best_ids[0]);
    g->bound = g->best[g->sorted - 1], g->bound_id = g->best_ids[g->sorted - 1];
}

INLINE void insert_in_heaps(group *g, vec distance, int32_t id, uint32_t lanes) {
    for (; lanes; lanes &= lanes - 1) {
        int l = __builtin_ctz(lanes);
        candidate found = {distance[l], id, g->image}, *heap = g->heaps[l];
        if (is_nearer(found, heap[0])) sift_down(heap, g->degrees[l], 0, found);
        g->bound[l] = heap[0].distance, g->bound_id[l] = heap[0].id;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
static void select_nearest(group *g, node n, vec distance) {
    if (!vec_bits(beats(distance, g->boxes[number_of(n)].least_id, g->bound, g->bound_id))) return;
    if (!is_leaf(n)) {
        vec to[] = {box_distance(g, child_of(n, false), false),
                    box_distance(g, child_of(n, true), false)};
        ivec live = g->bound >= 0;
        bool second = __builtin_popcount(vec_bits(live & (to[1] < to[0]))) >
                      __builtin_popcount(vec_bits(live & (to[0] < to[1])));
        select_nearest(g, child_of(n, second), to[second]);
        select_nearest(g, child_of(n, !second), to[!second]);
        return;
    }
    vec distances[EW_LEAF];
    leaf_distances(g, n, distances);
    for (uint32_t c = 0; c < size_of(n); c++) {
        int32_t id = g->ids[n.begin + c];
        ivec hits = beats(distances[c], id, g->bound, g->bound_id) & (g->self != id);
        uint32_t lanes = vec_bits(hits);
        if (lanes && g->sorted)
            insert_sorted(g, distances[c], id, hits);
        else
            insert_in_heaps(g, distances[c], id, lanes);
    }
}

INLINE void steps_of(int32_t image, real steps[3]) {
    UNROLL
    for (int a = 0; a < 3; a++)
        steps[a] =
            (real)((image >> (2 - a) * EW_IMAGE_BITS & (2 * EW_IMAGE_BIAS - 1)) - EW_IMAGE_BIAS);
}

static void walk_images(group *g, node root, bool selecting) {
    int32_t reach[3] = {0};
    for (int a = 0; g->lattice && a < 3; a++) reach[a] = (int32_t)g->lattice[EW_LATTICE_REACH + a];
    const ivec self = g->p->skip_self ? ids_load(g->queries, LANES) : ivec_splat(-1);
    for (int32_t i = -reach[0]; size_of(root) && i <= reach[0]; i++)
        for (int32_t j = -reach[1]; j <= reach[1]; j++)
            for (int32_t k = -reach[2]; k <= reach[2]; k++) {
                g->image =
                    EW_IMAGE_HOME + (i * (1 << EW_IMAGE_BITS) + j) * (1 << EW_IMAGE_BITS) + k;
                g->self = g->image == EW_IMAGE_HOME ? self : ivec_splat(-1);
                const real steps[] = {(real)i, (real)j, (real)k};
                for (int d = 0; d < 3; d++)
                    g->shift[d] = vec_splat(
                        g->lattice ? combine(steps, g->lattice + EW_LATTICE_VECTORS, d) : 0);
                vec distance = box_distance(g, root, false);
                if (selecting)
                    select_nearest(g, root, distance);
                else if (vec_bits(distance < g->bound))
                    list(g, root);
            }
}

/* A point finds itself here, and that is taken off afterwards. */
static int64_t count_rows(group *g, node root, int lanes) {
    hit *const first = g->listed, *const hits = (hit *)g->args[EW_SEARCH_NOTES];
    if (first + EW_LEAF > g->room_end) g->listed = NULL;
    walk_images(g, root, false);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only a radius search counts */
    *g->note = (note){(int32_t)(first - hits), g->listed ? (int32_t)(g->listed - first) : -1};
    if (!g->listed) g->listed = first;
    int64_t total = 0;
    for (int l = 0; l < lanes; l++) {
        int64_t degree = ew_min((int64_t)g->counts[l] - g->p->skip_self, g->p->limit);
        total += ((int32_t *)g->args[EW_SEARCH_OFFSETS])[g->queries[l] + 1] = (int32_t)degree;
    }
    return total;
}

/* The whole-number shift of a source's image, but for its query's wrapping. */
INLINE void shift_of(const group *g, int32_t id, int32_t image, real shift[3]) {
    const real *wraps = (const real *)g->args[EW_SEARCH_WRAPS] + 3 * (int64_t)id;
    real steps[3];
    steps_of(image, steps);
    UNROLL
    for (int d = 0; d < 3; d++)
        shift[d] = combine(steps, g->lattice + EW_LATTICE_STEPS, d) - wraps[d];
}

/* Where a row's next edge goes. */
typedef struct row {
    int32_t *src;
    real *shifts, wraps[3];
} row;

INLINE row row_of(const group *g, int lane) {
    row r = {(int32_t *)g->args[EW_SEARCH_SRC] + g->begins[lane]};
    if (!g->lattice) return r;
    r.shifts = (real *)g->args[EW_SEARCH_SHIFTS] + 3 * (int64_t)g->begins[lane];
    /* Adding 0 turns -0 into 0, here and so in each sum. */
    for (int d = 0; d < 3; d++)
        r.wraps[d] =
            ((const real *)g->args[EW_SEARCH_WRAPS + EW_DST])[3 * (int64_t)g->queries[lane] + d] +
            0;
    return r;
}

INLINE void append(row *r, int32_t id, const real shift[3]) {
    *r->src++ = id;
    if (!r->shifts) return;
    UNROLL
    for (int d = 0; d < 3; d++) *r->shifts++ = shift[d] + r->wraps[d];
}

/* A stable radix sort, so each source's images stay in order. Returns the list that has the result.
 */
static hit *sort_by_id(hit *from, hit *to, int64_t size, int32_t first, uint32_t span) {
    const int bits = 32 - __builtin_clz(span | 1),
              digit = (int)ew_ceil_div(bits, ew_ceil_div(bits, MOST_DIGIT_BITS));
    const int32_t mask = (1 << digit) - 1;
    for (int shift = 0; shift < bits; shift += digit) {
        int32_t starts[(1 << MOST_DIGIT_BITS) + 1];
        memset(starts, 0, sizeof *starts * (size_t)(mask + 2));
        for (int64_t i = 0; i < size; i++) starts[((from[i].id - first) >> shift & mask) + 1]++;
        for (int32_t b = 0; b < mask; b++) starts[b + 1] += starts[b];
        for (int64_t i = 0; i < size; i++)
            to[starts[(from[i].id - first) >> shift & mask]++] = from[i];
        hit *spare = from;
        from = to, to = spare;
    }
    return from;
}

/* Which of these candidates a lane hit, as bits. */
INLINE uint64_t hits_of(const lane_int lanes[DEALT], int64_t size, int lane) {
    uint64_t hits = 0;
    for (int64_t i = 0; i < size; i += LANES)
        hits |= (uint64_t)vec_bits((*(const ivec *)(lanes + i) & 1 << lane) != 0) << i;
    return hits;
}

static void fill_by_listing(group *g, node root, int lanes, hit *scratch) {
    hit *hits = (hit *)g->args[EW_SEARCH_NOTES] + g->note->begin;
    int64_t listed = g->note->size;
    if (listed < 0) {
        g->listed = hits = scratch;
        walk_images(g, root, false);
        listed = g->listed - hits, scratch = g->listed;
    }
    for (int64_t i = 0; g->lattice && i < listed; i++)
        __builtin_prefetch((const real *)g->args[EW_SEARCH_WRAPS] + 3 * (int64_t)hits[i].id);
    const hit *sorted = sort_by_id(hits, scratch, listed,
                                   (int32_t)g->boxes[number_of(root)].least_id, size_of(root) - 1);
    row rows[LANES];
    for (int l = 0; l < lanes; l++) rows[l] = row_of(g, l);
    for (int64_t first = 0; first < listed; first += DEALT, sorted += DEALT) {
        const int64_t size = ew_min(listed - first, DEALT);
        _Alignas(vec) lane_int masks[DEALT] = {0};
        real shifts[DEALT][3];
        for (int64_t i = 0; i < size; i++) {
            masks[i] = (lane_int)sorted[i].lanes;
            if (g->lattice) shift_of(g, sorted[i].id, sorted[i].image, shifts[i]);
        }
        for (int l = 0; l < lanes; l++) {
            row own = rows[l];
            for (uint64_t left = hits_of(masks, size, l); left; left &= left - 1)
                append(&own, sorted[__builtin_ctzll(left)].id, shifts[__builtin_ctzll(left)]);
            rows[l] = own;
        }
    }
}

/* Each row's length is known, so its heap starts full, of entries that anything in range beats. */
static void fill_from_heaps(group *g, node root, int lanes, candidate *scratch) {
    for (int l = 0; l < lanes; scratch += g->degrees[l++]) {
        g->heaps[l] = scratch;
        for (int32_t k = 0; k < g->degrees[l]; k++)
            scratch[k] = (candidate){g->bound[l], (int32_t)g->bound_id[l], 0};
    }
    walk_images(g, root, true);
    for (int l = 0; l < lanes; l++) {
        candidate *heap = g->heaps[l];
        for (int32_t k = g->degrees[l] - 1; !g->p->nearest && k >= 0; k--) {
            heap[k].distance = 0; /* which leaves the ids to decide */
            sift_down(heap, g->degrees[l], k, heap[k]);
        }
        for (int32_t size = g->degrees[l] - 1; size > 0; size--) {
            candidate last = heap[size];
            heap[size] = heap[0];
            sift_down(heap, size, 0, last);
        }
        row own = row_of(g, l);
        for (int32_t k = 0; k < g->degrees[l]; k++) {
            real shift[3] = {0};
            if (g->lattice) shift_of(g, heap[k].id, heap[k].image, shift);
            append(&own, heap[k].id, shift);
        }
    }
}

static void fill_from_vectors(group *g, node root, int lanes) {
    for (int32_t k = 0; k < g->sorted; k++) g->best[k] = g->bound, g->best_ids[k] = g->bound_id;
    walk_images(g, root, true);
    for (int l = 0; l < lanes; l++)
        for (int32_t k = 0; k < g->sorted; k++)
            ((int32_t *)g->args[EW_SEARCH_SRC])[g->begins[l] + k] = (int32_t)g->best_ids[k][l];
}

INLINE void prefetch_for_writing(const void *first, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += EW_CACHE_LINE)
        __builtin_prefetch((const char *)first + at, 1);
}

/* A group's rows lie anywhere, and are fetched while it walks. */
static void fill_rows(group *g, node root, int lanes, void *scratch) {
    const int32_t *offsets = g->args[EW_SEARCH_OFFSETS];
    int32_t longest = 0;
    for (int l = 0; l < lanes; l++) {
        const int64_t begin = offsets[g->queries[l]], end = offsets[g->queries[l] + 1];
        const int64_t fetched = ew_min(end - begin, PREFETCHED_EDGES) + 1;
        prefetch_for_writing((int32_t *)g->args[EW_SEARCH_SRC] + begin, 4 * fetched);
        if (g->lattice)
            prefetch_for_writing((real *)g->args[EW_SEARCH_SHIFTS] + 3 * begin,
                                 fetched * 3 * (int64_t)sizeof(real));
        g->begins[l] = (int32_t)begin, g->degrees[l] = (int32_t)(end - begin);
        if (begin == end) g->bound[l] = -1;
        longest = (int32_t)ew_max(longest, end - begin);
    }
    g->sorted = g->p->nearest && longest <= EW_SORTED_NEAREST ? longest : 0;
    if (g->sorted)
        fill_from_vectors(g, root, lanes);
    else if (longest && (g->p->nearest || longest == g->p->limit))
        fill_from_heaps(g, root, lanes, scratch);
    else if (longest)
        fill_by_listing(g, root, lanes, scratch);
}

static void number_edges(void *const *args, int32_t first_query, int32_t end_query) {
    const int32_t *offsets = args[EW_SEARCH_OFFSETS];
    int32_t *restrict dst = args[EW_SEARCH_DST], *restrict edge_ids = args[EW_SEARCH_EDGE_IDS];
    for (int32_t query = first_query; query < end_query; query++) {
        int32_t e = offsets[query];
        const int32_t end = offsets[query + 1];
        /* A whole vector may run on into the block's next rows. */
        for (; e < end && e <= offsets[end_query] - LANES; e += LANES) {
            ids_store(dst + e, ivec_splat(query), LANES);
            ids_store(edge_ids + e, lane_numbers() + e, LANES);
        }
        for (; e < end; e++) dst[e] = query, edge_ids[e] = e;
    }
}

/* A block has the groups that start in its share of the queries. */
ew_status VARIANT(search)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    const ew_search_tiling *t = tiling;
    const ew_search_problem *p = &t->problem;
    const int32_t *bounds = args[EW_SEARCH_BOUNDS + EW_DST];
    const int64_t begin = ew_block_begin(block, p->points[EW_DST]),
                  end = ew_block_end(block, p->points[EW_DST]);
    group g;
    g.p = p, g.args = args, g.tiles = args[EW_SEARCH_TILES];
    g.boxes = args[EW_SEARCH_BOXES], g.ids = args[EW_SEARCH_IDS];
    g.most = (uint32_t)p->limit + p->skip_self;
    if (p->stage == EW_STAGE_FILL) {
        number_edges(args, (int32_t)begin, (int32_t)end);
        g.room_end = (hit *)scratch + t->candidates;
    } else {
        int64_t taken = ew_ceil_div(
            ew_tile_count(p, EW_DST) * (EW_TILE / LANES) * (int64_t)sizeof(note), sizeof(hit));
        int64_t room = p->notes_bytes / (int64_t)sizeof(hit) - taken;
        g.listed = (hit *)args[EW_SEARCH_NOTES] + taken + ew_block_begin(block, room);
        g.room_end = (hit *)args[EW_SEARCH_NOTES] + taken + ew_block_end(block, room);
    }
    int64_t total = 0;
    for (int64_t part = ew_row_at(bounds, p->parts, begin); part < p->parts && bounds[part] < end;
         part++) {
        const node root = root_of(args[EW_SEARCH_BOUNDS], part), own = root_of(bounds, part);
        g.lattice = lattice_of(p, args, part);
        for (int64_t i = ew_round_up(ew_max(begin - bounds[part], 0), LANES);
             i < ew_min(end - bounds[part], size_of(own)); i += LANES) {
            const int lanes = (int)ew_min(size_of(own) - i, LANES);
            g.own =
                slot_in(args[EW_SEARCH_TILES + EW_DST], ew_tile_rows(p), own.begin + (uint32_t)i);
            g.queries = (const int32_t *)args[EW_SEARCH_IDS + EW_DST] + own.begin + i;
            for (int64_t d = 0; d < 3; d++) g.at[d] = real_load(g.own + d * EW_TILE);
            g.bound = vec_select(lane_numbers() < lanes, vec_splat((real)p->squared_cutoff),
                                 vec_splat(-1));
            g.counts = (uvec){0};
            g.note = p->nearest ? NULL : (note *)args[EW_SEARCH_NOTES] + (own.begin + i) / LANES;
            g.bound_id = ivec_splat(p->nearest ? INT32_MAX : -1);
            if (p->stage == EW_STAGE_FILL)
                fill_rows(&g, root, lanes, scratch);
            else if ((total += count_rows(&g, root, lanes)) > p->pairs)
                return ew_too_many_pairs(p);
        }
    }
    return EW_OK;
}

#endif
