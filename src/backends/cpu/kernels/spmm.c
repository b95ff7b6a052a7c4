/* SpMM: out[v] = reduce over the edges e of row v of op(a[.], b[.]).
 *
 * a and b are [rows][width], up to broadcasting, and an edge looks each up by its row, column or
 * id. A block walks its rows in a `batch` of up to 64, whose indices stay in the cache. For each
 * `panel` of columns it goes through the batch's rows and edges, with the sums in registers. A
 * `gather` says where an edge's row of an operand lies, and a `job` holds what the whole launch
 * shares. The pieces of a hub leave partials, which a later launch merges. */
#include "backends/cpu/kernels/message.h"

/* A batch's indices and first-touched cache lines are still near when its next panel comes. */
enum { BATCH_EDGES = 256, BATCH_ROWS = 64, ROWS_AHEAD = 3 };

typedef struct job {
    const ew_message_tiling *tiling;
    void *const *args;
    const int32_t *row_ids;
    elem *out;
    int32_t *winners;
    real *partials;
    int lanes;
    bool stream;
    /* 0, 1, 2, ...: the index of a batch whose edge ids are its positions. */
    const int32_t *counting;
} job;

/* Whole rows, or one piece of a hub, whose result goes to `partial`. Its edges count from `first`.
 */
typedef struct batch {
    const int32_t *bounds; /* [rows + 1] positions */
    int64_t first, first_row, rows;
    real *partial;
    edge_range edges;
    gather a, b;
    const int32_t *edge_ids; /* to each of which `first_id` is added */
    int32_t first_id;
} batch;

typedef void panel_kernel(const job *, const panel *, const batch *);

/* Min is max with every sign turned. */
INLINE ivec sign_for(ew_reduce reduce) {
    return (ivec)vec_splat(reduce == EW_REDUCE_MIN ? -(real)0 : 0);
}

/* The first NaN beats everything, and otherwise only a strictly larger value takes over. */
INLINE void challenge(vec *best, ivec *winner, vec value, ivec id) {
    ivec takes = ~((value <= *best) | vec_is_nan(*best));
    *best = vec_select(takes, value, *best);
    *winner = (ivec)vec_select(takes, (vec)id, (vec)*winner);
}

INLINE void add_hot_edge(vec *acc, ivec *winner, form f, const panel *p, tail lanes, const elem *a,
                         const elem *b, ivec id, ivec sign) {
    UNROLL
    for (int j = 0; j < f.count; j++) {
        vec m = load_vector(a + vector_offset(p->a, f.spread, j), f.masked, lanes);
        if (f.winners)
            challenge(&acc[j], &winner[j], (vec)((ivec)m ^ sign), id);
        else if (f.reduce == EW_REDUCE_MAX)
            acc[j] = (vec)((ivec)vec_max(m, acc[j]) | vec_is_nan(m));
        else if (f.reduce == EW_REDUCE_MIN)
            acc[j] = (vec)((ivec)vec_min(m, acc[j]) | vec_is_nan(m));
        else if (f.op == EW_OP_MUL)
            acc[j] = vec_fma(m, vec_splat(elem_load(b + scalar_offset(p->b, f.spread, j))), acc[j]);
        else
            acc[j] += m;
    }
}

INLINE void add_hot_edges(vec *acc, ivec *winner, const batch *rows, form f, const panel *p,
                          tail lanes, ivec sign, int64_t begin, int64_t end) {
    const int64_t ahead = rows->edges.ahead;
    const bool has_b = f.op != EW_OP_COPY_LHS;
    for (int64_t i = begin; i < end; i++) {
        prefetch_panel(row_at(&rows->a, i + ahead), p->a, f.count, f.spread, lanes.count);
        if (has_b)
            __builtin_prefetch(row_at(&rows->b, i + ahead) + scalar_offset(p->b, f.spread, 0));
        ivec id = ivec_splat(f.winners ? rows->first_id + rows->edge_ids[i] : 0);
        add_hot_edge(acc, winner, f, p, lanes, row_at(&rows->a, i),
                     has_b ? row_at(&rows->b, i) : NULL, id, sign);
    }
}

/* The row of winners that edge i is checked against. */
INLINE const int32_t *select_row(const job *w, const batch *rows, int64_t node, int64_t i) {
    ew_operand select = w->tiling->problem.select;
    const int32_t *columns = w->args[EW_ROWS_COLUMNS], *base = w->args[EW_MESSAGE_SELECT];
    return base + (select.by == EW_BY_ROW ? node : columns[rows->first + i]) * select.stride;
}

INLINE void add_general_edges(vec *acc, ivec *winner, const job *w, const batch *rows, form f,
                              const panel *p, tail lanes, ivec sign, int64_t node, int64_t begin,
                              int64_t end) {
    const ew_message_problem *problem = &w->tiling->problem;
    const int64_t ahead = rows->edges.ahead;
    const bool has_b = f.op != EW_OP_COPY_LHS, selects = w->args[EW_MESSAGE_SELECT];
    gather a = rows->a, b = rows->b;
    if (problem->a.by == EW_BY_ROW) a.base += node * problem->a.stride;
    if (has_b && problem->b.by == EW_BY_ROW) b.base += node * problem->b.stride;
    for (int64_t i = begin; i < end; i++) {
        prefetch_panel(row_at(&a, i + ahead), p->a, f.count, 0, 1);
        if (has_b) prefetch_panel(row_at(&b, i + ahead), p->b, f.count, 0, 1);
        if (selects) {
            const int32_t *next = select_row(w, rows, node, i + ahead);
            UNROLL
            for (int j = 0; j < f.count; j++) __builtin_prefetch(next + p->out[j]);
        }
        int32_t edge = rows->first_id + rows->edge_ids[i];
        vec m[EW_HALF_PANEL];
        form_message(m, f, p, lanes, row_at(&a, i), has_b ? row_at(&b, i) : NULL,
                     selects ? select_row(w, rows, node, i) : NULL, edge);
        UNROLL
        for (int j = 0; j < f.count; j++) {
            if (f.winners)
                challenge(&acc[j], &winner[j], (vec)((ivec)m[j] ^ sign), ivec_splat(edge));
            else
                acc[j] += m[j];
        }
    }
}

INLINE void reduce_row(vec *acc, ivec *winner, const job *w, const batch *rows, form f,
                       const panel *p, tail lanes, int64_t node, int64_t begin, int64_t end) {
    bool sum = !f.winners && f.reduce == EW_REDUCE_SUM;
    real start = sum ? 0 : f.reduce == EW_REDUCE_MIN ? INFINITY : -INFINITY;
    lane_int first = f.winners && begin < end ? rows->first_id + rows->edge_ids[begin] : -1;
    ivec sign = sign_for(f.winners ? w->tiling->problem.reduce : EW_REDUCE_MAX);
    UNROLL
    for (int j = 0; j < f.count; j++) {
        acc[j] = vec_splat(begin < end ? start : 0);
        winner[j] = ivec_splat(first);
    }
    chunk_total total;
    begin_chunks(&total);
    for (int64_t at = begin;;) {
        int64_t stop = sum ? ew_min(at + EW_SUM_CHUNK, end) : end;
        if (f.general)
            add_general_edges(acc, winner, w, rows, f, p, lanes, sign, node, at, stop);
        else
            add_hot_edges(acc, winner, rows, f, p, lanes, sign, at, stop);
        if (!sum || __builtin_expect(end - begin <= EW_SUM_CHUNK, 1)) break;
        end_chunk(acc, &total, f.count, at == begin, stop == end);
        if ((at = stop) == end) break;
    }
    if (!f.winners || begin == end) return;
    UNROLL
    for (int j = 0; j < f.count; j++) acc[j] = (vec)((ivec)acc[j] ^ sign);
}

/* In a reordered layout the hardware cannot guess which row is written next. */
INLINE void prefetch_output(const elem *row, form f, const panel *p) {
    UNROLL
    for (int64_t j = 0; j < f.count; j += LINE_ELEMS / LANES)
        __builtin_prefetch(row + origin(p->out, f.spread) + vector_offset(p->out, f.spread, j), 1);
}

INLINE void reduce_batch(const job *shared, const panel *shared_panel, const batch *shared_rows,
                         form f) {
    /* Local copies, which the compiler knows that no store can change. */
    const job w = *shared;
    const panel p = *shared_panel;
    batch rows = *shared_rows;
    rows.a.base += origin(p.a, f.spread);
    if (f.op != EW_OP_COPY_LHS) rows.b.base += origin(p.b, f.spread);
    if (f.most && (w.lanes < f.fewest || w.lanes > f.most)) __builtin_unreachable();
    const tail lanes = tail_of(f.masked ? w.lanes : LANES);
    const int64_t width = w.tiling->problem.width;
    const bool mean = f.reduce == EW_REDUCE_SUM && w.tiling->problem.reduce == EW_REDUCE_MEAN;
    const int64_t fetched_rows = w.row_ids && rows.edges.ahead && !w.stream
                                     ? w.tiling->problem.rows.rows - rows.first_row - ROWS_AHEAD
                                     : 0;
    rows.edges.ahead = lookahead(rows.edges, rows.bounds[rows.rows] - rows.first);
    for (int64_t r = 0, end = rows.bounds[0] - rows.first; r < rows.rows; r++) {
        int64_t begin = end, node = ew_id_at(w.row_ids, rows.first_row + r);
        end = rows.bounds[r + 1] - rows.first;
        if (r < fetched_rows)
            prefetch_output(w.out + w.row_ids[rows.first_row + r + ROWS_AHEAD] * width, f, &p);
        vec acc[EW_DOUBLE_PANEL];
        ivec winner[EW_DOUBLE_PANEL];
        reduce_row(acc, winner, &w, &rows, f, &p, lanes, node, begin, end);
        if (__builtin_expect(rows.partial != NULL, 0)) {
            /* In ascending order, so that each vector overwrites the spare lanes of the last. */
            UNROLL
            for (int j = 0; j < f.count; j++) {
                real *at =
                    rows.partial + origin(p.out, f.spread) + vector_offset(p.out, f.spread, j);
                real_store(at, acc[j]);
                if (f.winners) real_store(at + w.tiling->common.partial / 2, (vec)winner[j]);
            }
            return;
        }
        if (mean && end > begin) {
            UNROLL
            for (int j = 0; j < f.count; j++) acc[j] /= (real)(end - begin);
        }
        store_panel(w.out + node * width, acc, f, &p, lanes.count, w.stream);
        if (f.winners && w.winners) {
            UNROLL
            for (int j = 0; j < f.count; j++)
                ids_store(w.winners + node * width + p.out[j], winner[j], lanes.count);
        }
    }
}

INLINE real scalar_message(const batch *rows, bool weighted, int64_t i) {
    real a = elem_load(rows->a.base + rows->a.index[i] * rows->a.stride);
    return weighted ? a * elem_load(rows->b.base + rows->b.index[i] * rows->b.stride) : a;
}

/* With one number an edge, the latency of the addition is the limit, so four sums take turns. */
INLINE void sum_scalars(const job *w, const batch *shared, bool weighted) {
    const batch rows = *shared;
    for (int64_t r = 0; r < rows.rows; r++) {
        int64_t begin = rows.bounds[r] - rows.first, end = rows.bounds[r + 1] - rows.first,
                i = begin;
        real sums[4] = {0};
        for (; i + 4 <= end; i += 4) {
            UNROLL
            for (int k = 0; k < 4; k++) sums[k] += scalar_message(&rows, weighted, i + k);
        }
        for (; i < end; i++) sums[0] += scalar_message(&rows, weighted, i);
        real sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        if (rows.partial) {
            *rows.partial = sum;
            return;
        }
        if (w->tiling->problem.reduce == EW_REDUCE_MEAN && end > begin) sum /= (real)(end - begin);
        elem_store(w->out + ew_id_at(w->row_ids, rows.first_row + r), sum);
    }
}

static void scalars(const job *w, const panel *p, const batch *rows) {
    (void)p;
    if (rows->b.base)
        sum_scalars(w, rows, true);
    else
        sum_scalars(w, rows, false);
}

INLINE void reduce_general(const job *w, const panel *p, const batch *rows, int count,
                           bool winners) {
    form f = general_form(&w->tiling->problem, count);
    f.winners = winners;
    reduce_batch(w, p, rows, f);
}

#define GENERAL(name, count, winners)                                                              \
    static void name(const job *w, const panel *p, const batch *rows) {                            \
        reduce_general(w, p, rows, count, winners);                                                \
    }
GENERAL(general_sum_1, 1, false)
GENERAL(general_sum_4, EW_HALF_PANEL, false)
GENERAL(general_winners_1, 1, true)
GENERAL(general_winners_4, EW_HALF_PANEL, true)

#define HOT(name, ...)                                                                             \
    static void name(const job *w, const panel *p, const batch *rows) {                            \
        reduce_batch(w, p, rows, (form){__VA_ARGS__});                                             \
    }

/* Kernels for one kind of message, by the size of the panel. */
typedef struct family {
    panel_kernel *masked[3], *half, *by_count[EW_PANEL + 1], *by_spread[EW_PANEL + 1];
} family;

#define SIZES(name, ...)                                                                           \
    HOT(name##_partial, 1, .masked = true, .fewest = LANES / 2 + 1, .most = LANES, __VA_ARGS__)    \
    HOT(name##_short, 1, .masked = true, .fewest = LANES / 4 + 1, .most = LANES / 2, __VA_ARGS__)  \
    HOT(name##_tiny, 1, .masked = true, .fewest = 1, .most = LANES / 4, __VA_ARGS__)               \
    HOT(name##_1, 1, __VA_ARGS__)                                                                  \
    HOT(name##_2, 2, __VA_ARGS__)                                                                  \
    HOT(name##_4, 4, __VA_ARGS__)                                                                  \
    HOT(name##_half, 4, 8, __VA_ARGS__)
#define WIDE_SIZES(name, ...)                                                                      \
    SIZES(name, __VA_ARGS__)                                                                       \
    HOT(name##_5, 5, __VA_ARGS__)                                                                  \
    HOT(name##_6, 6, __VA_ARGS__)                                                                  \
    HOT(name##_8, 8, __VA_ARGS__)                                                                  \
    HOT(name##_spread_8, 8, 8, __VA_ARGS__)
#define PARTIAL(name)                                                                              \
    { name##_tiny, name##_short, name##_partial }
#define BY_COUNT(name)                                                                             \
    { NULL, name##_1, name##_2, name##_4, name##_4, name##_5, name##_6, name##_8, name##_8 }

WIDE_SIZES(sum, .reduce = EW_REDUCE_SUM)
HOT(sum_double, 16, 16, .reduce = EW_REDUCE_SUM)
WIDE_SIZES(max, .reduce = EW_REDUCE_MAX)
WIDE_SIZES(min, .reduce = EW_REDUCE_MIN)
SIZES(winners, .winners = true)
WIDE_SIZES(weighted, .op = EW_OP_MUL)
HOT(weighted_spread_1, 8, 1, .op = EW_OP_MUL)
HOT(weighted_spread_2, 8, 2, .op = EW_OP_MUL)
HOT(weighted_spread_4, 8, 4, .op = EW_OP_MUL)
HOT(weighted_partial_4, 4, .masked = true, .op = EW_OP_MUL)

static const family families[] = {
    [EW_KEY_COPY] = {PARTIAL(sum), sum_half, BY_COUNT(sum), {[8] = sum_spread_8}},
    [EW_KEY_COPY_MAX] = {PARTIAL(max), max_half, BY_COUNT(max), {[8] = max_spread_8}},
    [EW_KEY_COPY_MIN] = {PARTIAL(min), min_half, BY_COUNT(min), {[8] = min_spread_8}},
    [EW_KEY_COPY_WINNERS] = {PARTIAL(winners),
                             winners_half,
                             {NULL, winners_1, winners_2, winners_4, winners_4},
                             {0}},
    [EW_KEY_WEIGHTED] = {PARTIAL(weighted),
                         weighted_half,
                         BY_COUNT(weighted),
                         {[1] = weighted_spread_1,
                          [2] = weighted_spread_2,
                          [4] = weighted_spread_4,
                          [8] = weighted_spread_8}},
};

static panel_kernel *kernel_for(const job *w, const panel *p) {
    ew_message_key key = w->tiling->key;
    if (key == EW_KEY_SCALAR) return scalars;
    if (key == EW_KEY_GENERAL && w->tiling->problem.reduce >= EW_REDUCE_MAX)
        return p->count == 1 ? general_winners_1 : general_winners_4;
    if (key == EW_KEY_GENERAL) return p->count == 1 ? general_sum_1 : general_sum_4;
    if (w->lanes < LANES && p->count > 1) return weighted_partial_4;
    if (w->lanes < LANES)
        return families[key].masked[(w->lanes > LANES / 4) + (w->lanes > LANES / 2)];
    if (p->count == EW_DOUBLE_PANEL) return sum_double;
    if (p->spread && p->count == EW_HALF_PANEL) return families[key].half;
    return p->spread ? families[key].by_spread[p->spread] : families[key].by_count[p->count];
}

static gather operand(const job *w, const batch *rows, int arg, ew_operand o) {
    const elem *base = w->args[arg];
    const int32_t *columns = w->args[EW_ROWS_COLUMNS];
    if (!base || o.by == EW_BY_ROW) return (gather){base, 0, rows->edge_ids};
    if (o.by == EW_BY_COLUMN) return (gather){base, o.stride, columns + rows->first};
    return (gather){base + rows->first_id * o.stride, o.stride, rows->edge_ids};
}

/* `bounds` is room for those of a hub's piece. */
static bool next_batch(const job *w, ew_walk *walk, int32_t bounds[2], batch *rows) {
    const ew_message_tiling *t = w->tiling;
    ew_piece piece;
    if (!ew_walk_next(walk, &piece)) return false;
    *rows = (batch){bounds, piece.begin, piece.row, 1};
    if (piece.partial >= 0) {
        bounds[0] = (int32_t)piece.begin;
        bounds[1] = (int32_t)piece.end;
        rows->partial = w->partials + piece.partial * t->common.partial;
    } else {
        int64_t row = walk->at.row, stop = ew_min(walk->end.row, piece.row + BATCH_ROWS);
        while (row < stop && walk->offsets[row + 1] - piece.begin <= BATCH_EDGES) row++;
        walk->at = (ew_point){row, walk->offsets[row]};
        rows->bounds = walk->offsets + piece.row;
        rows->rows = row - piece.row;
    }
    const int32_t *edge_ids = w->args[EW_ROWS_EDGE_IDS];
    rows->edges =
        (edge_range){.last = t->problem.rows.edges - 1 - piece.begin, .ahead = t->common.ahead};
    rows->edge_ids = edge_ids ? edge_ids + piece.begin : w->counting;
    rows->first_id = edge_ids ? 0 : (int32_t)piece.begin;
    rows->a = operand(w, rows, EW_MESSAGE_A, t->problem.a);
    rows->b = operand(w, rows, EW_MESSAGE_B, t->problem.b);
    return true;
}

static bool continues(const panel *p, const panel *next) {
    return p->count == EW_PANEL && next->count == EW_PANEL && p->spread && next->spread &&
           next->a[0] - p->a[0] == EW_PANEL * LANES && next->out[0] - p->out[0] == EW_PANEL * LANES;
}

static void reduce_rows(const job *w, ew_walk walk, panel *panels) {
    ew_broadcast shape = panel_shape(&w->tiling->problem);
    int64_t count = 0;
    for (panel_cursor cursor = panels_of(&shape);
         next_panel(&cursor, w->tiling->panel, &panels[count]);) {
        if (count > 0 && w->tiling->key == EW_KEY_COPY &&
            continues(&panels[count - 1], &panels[count]))
            panels[count - 1].count = panels[count - 1].spread = EW_DOUBLE_PANEL;
        else
            count++;
    }
    int32_t bounds[2];
    for (batch rows; next_batch(w, &walk, bounds, &rows);)
        for (const panel *p = panels; p < panels + count; p++) kernel_for(w, p)(w, p, &rows);
}

static elem *first_slice(const job *w) {
    char *room = w->args[EW_MESSAGE_SLICES];
    return (elem *)(room + (uintptr_t)room % EW_SLICE_ALIGNMENT);
}

/* On a dense graph a row of a is read so often that it pays to copy a first, a panel's columns at a
 * time. A narrow copy fits a nearer cache, and lies on a few huge pages. */
static void pack_slices(const job *w, ew_block block) {
    const ew_message_tiling *t = w->tiling;
    ew_broadcast shape = panel_shape(&t->problem);
    int64_t nodes = t->problem.rows.columns, size = (int64_t)t->panel * LANES,
            end = ew_block_end(block, nodes);
    for (int64_t first = ew_block_begin(block, nodes); first < end; first += BATCH_ROWS) {
        elem *slice = first_slice(w);
        panel p;
        for (panel_cursor cursor = panels_of(&shape); next_panel(&cursor, t->panel, &p);
             slice += nodes * size)
            for (int64_t node = first; node < ew_min(first + BATCH_ROWS, end); node++) {
                const elem *row = (const elem *)w->args[EW_MESSAGE_A] + node * t->problem.a.stride;
                for (int64_t j = 0; j < t->panel; j++)
                    memcpy(slice + node * size + j * LANES, row + p.a[j], LANES * sizeof(elem));
            }
    }
}

/* All blocks go through the slices in the same order, so the last cache holds few at a time. */
static void reduce_slices(const job *w, ew_block block) {
    const ew_message_tiling *t = w->tiling;
    ew_broadcast shape = panel_shape(&t->problem);
    panel_cursor cursor = panels_of(&shape);
    int32_t shares = block.count / t->slices, slice = block.index / shares, bounds[2];
    panel p = {0};
    for (int32_t s = 0; s <= slice; s++) next_panel(&cursor, t->panel, &p);
    for (int32_t j = 0; j < EW_PANEL; j++) p.a[j] = (int32_t)ew_min(j, p.count - 1) * LANES;
    int64_t size = (int64_t)t->panel * LANES;
    const elem *base = first_slice(w) + slice * t->problem.rows.columns * size;
    ew_walk walk = ew_walk_of(w->args[EW_ROWS_OFFSETS], &t->problem.rows,
                              (ew_block){block.index % shares, shares, 0});
    for (batch rows; next_batch(w, &walk, bounds, &rows);) {
        rows.a = (gather){base, size, rows.a.index};
        kernel_for(w, &p)(w, &p, &rows);
    }
}

static void merge_partials(const void *argument, int64_t into, int64_t from) {
    const job *w = argument;
    const ew_message_problem *problem = &w->tiling->problem;
    int64_t size = w->tiling->common.partial;
    real *held = w->partials + into * size;
    const real *next = w->partials + from * size;
    if (problem->reduce <= EW_REDUCE_MEAN) {
        add_reals(held, next, problem->width);
        return;
    }
    ivec sign = sign_for(problem->reduce);
    for (int64_t d = 0; d < problem->width; d += LANES) {
        vec best = (vec)((ivec)real_load(held + d) ^ sign);
        ivec winner = (ivec)real_load(held + size / 2 + d);
        challenge(&best, &winner, (vec)((ivec)real_load(next + d) ^ sign),
                  (ivec)real_load(next + size / 2 + d));
        real_store(held + d, (vec)((ivec)best ^ sign));
        real_store(held + size / 2 + d, (vec)winner);
    }
}

static void merge_hubs(const job *w, ew_walk walk) {
    const ew_message_problem *problem = &w->tiling->problem;
    int64_t size = w->tiling->common.partial;
    ew_piece hub;
    while (ew_walk_merge_next(&walk, merge_partials, w, &hub)) {
        const real *partial = w->partials + hub.partial * size;
        int64_t first = ew_id_at(w->row_ids, hub.row) * problem->width;
        real divisor = problem->reduce == EW_REDUCE_MEAN ? (real)(hub.end - hub.begin) : 1;
        for (int64_t d = 0; d < problem->width; d += LANES) {
            int lanes = (int)ew_min(problem->width - d, LANES);
            vec_store_some(w->out + first + d, real_load(partial + d) / divisor, lanes);
            if (w->winners)
                ids_store(w->winners + first + d, (ivec)real_load(partial + size / 2 + d), lanes);
        }
    }
}

ew_status VARIANT(spmm)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    const ew_message_tiling *t = tiling;
    int32_t counting[EW_PIECE + EW_MAX_AHEAD];
    for (int32_t i = 0;
         !args[EW_ROWS_EDGE_IDS] && i < ew_min(EW_COUNT_OF(counting), t->problem.rows.edges); i++)
        counting[i] = i;
    job w = {.tiling = t,
             .args = args,
             .row_ids = args[EW_ROWS_ROW_IDS],
             .out = args[EW_MESSAGE_OUT],
             .winners = args[EW_MESSAGE_WINNERS],
             .partials = args[EW_MESSAGE_PARTIALS],
             .lanes = lanes_of(&t->problem.broadcast),
             .stream = may_stream(&t->common, args[EW_MESSAGE_OUT]),
             .counting = counting};
    ew_walk walk = ew_walk_of(args[EW_ROWS_OFFSETS], &t->problem.rows, block);
    switch (t->common.phase) {
    case EW_PHASE_ROWS: reduce_rows(&w, walk, scratch); break;
    case EW_PHASE_PACK: pack_slices(&w, block); break;
    case EW_PHASE_SLICES: reduce_slices(&w, block); break;
    default: merge_hubs(&w, walk);
    }
    if (w.stream) stream_fence();
    return EW_OK;
}
