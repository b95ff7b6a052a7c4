/* SpMM: for a batch of rows, for each panel, for each row, for each edge. */
#include "backends/cpu/kernels/message.h"

/* A batch's indices and first-touched cache lines are still near when its next panel comes. */
enum { BATCH_EDGES = 256, BATCH_ROWS = 64 };

typedef struct job {
    const ew_message_tiling *tiling;
    const int32_t *columns, *edge_ids, *row_ids;
    gather a, b; /* here an absent index counts up */
    const int32_t *select;
    elem *out;
    int32_t *winners;
    real *slots;
    stretch edges;
    int lanes;
    bool stream;
} job;

/* Whole rows, or one piece of a hub, whose result goes to `slot`. */
typedef struct batch {
    const int32_t *bounds; /* [rows + 1] positions */
    int64_t first_row, rows;
    real *slot;
} batch;

typedef void panel_kernel(const job *, const panel *, const batch *);

INLINE int64_t look_up(const job *w, ew_lookup by, int64_t node, int64_t position) {
    return by == EW_BY_ROW ? node
                           : ew_id_at(by == EW_BY_COLUMN ? w->columns : w->edge_ids, position);
}

INLINE const elem *operand_at(const gather *g, bool by_row, int64_t node, int64_t position) {
    return g->base + (by_row ? node : ew_id_at(g->index, position)) * g->stride;
}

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
        vec m = load_vector(a + a_offset(p, f.spread, j), f.partial, lanes);
        if (f.winners)
            challenge(&acc[j], &winner[j], (vec)((ivec)m ^ sign), id);
        else if (f.reduce == EW_REDUCE_MAX)
            acc[j] = (vec)((ivec)vec_max(m, acc[j]) | vec_is_nan(m));
        else if (f.reduce == EW_REDUCE_MIN)
            acc[j] = (vec)((ivec)vec_min(m, acc[j]) | vec_is_nan(m));
        else if (f.op == EW_OP_MUL)
            acc[j] = vec_fma(m, vec_splat(elem_load(b + b_offset(p, f.spread, j))), acc[j]);
        else
            acc[j] += m;
    }
}

INLINE void add_edges(vec *acc, ivec *winner, const job *w, form f, const panel *p, tail lanes,
                      int64_t node, int64_t begin, int64_t end) {
    const ew_message_problem *problem = &w->tiling->problem;
    bool a_by_row = f.general && problem->a.by == EW_BY_ROW, has_b = f.op != EW_OP_COPY_LHS;
    bool b_by_row = f.general && problem->b.by == EW_BY_ROW;
    ivec sign = sign_for(problem->reduce);
    for (int64_t i = begin; i < end; i++) {
        if (w->edges.ahead) {
            int64_t next = later(w->edges, i);
            prefetch_panel(operand_at(&w->a, a_by_row, node, next), p->a, f.count, f.spread,
                           lanes.count);
            if (has_b && f.general)
                prefetch_panel(operand_at(&w->b, b_by_row, node, next), p->b, f.count, 0, 1);
            else if (has_b)
                __builtin_prefetch(operand_at(&w->b, false, node, next) + p->b[0]);
        }
        const elem *a = operand_at(&w->a, a_by_row, node, i);
        const elem *b = has_b ? operand_at(&w->b, b_by_row, node, i) : NULL;
        int64_t edge = f.winners || f.general ? ew_id_at(w->edge_ids, i) : 0;
        if (!f.general) {
            add_hot_edge(acc, winner, f, p, lanes, a, b, ivec_splat((lane_int)edge), sign);
            continue;
        }
        const int32_t *select = w->select;
        if (select) {
            ew_operand s = problem->select;
            __builtin_prefetch(select + look_up(w, s.by, node, later(w->edges, i)) * s.stride +
                               p->out[f.count - 1]);
            select += look_up(w, s.by, node, i) * s.stride;
        }
        vec m[GENERAL_PANEL];
        form_message(m, f, p, lanes, a, b, select, edge);
        UNROLL
        for (int j = 0; j < f.count; j++) {
            if (f.winners)
                challenge(&acc[j], &winner[j], (vec)((ivec)m[j] ^ sign),
                          ivec_splat((lane_int)edge));
            else
                acc[j] += m[j];
        }
    }
}

INLINE void reduce_row(vec *acc, ivec *winner, const job *w, form f, const panel *p, tail lanes,
                       int64_t node, int64_t begin, int64_t end) {
    bool sum = !f.winners && f.reduce == EW_REDUCE_SUM;
    real start = sum ? 0 : f.reduce == EW_REDUCE_MIN ? INFINITY : -INFINITY;
    lane_int first = f.winners && begin < end ? (lane_int)ew_id_at(w->edge_ids, begin) : -1;
    UNROLL
    for (int j = 0; j < f.count; j++) {
        acc[j] = vec_splat(begin < end ? start : 0);
        winner[j] = ivec_splat(first);
    }
    chunk_total total;
    begin_chunks(&total);
    for (int64_t at = begin, stop; at < end; at = stop) {
        stop = sum ? ew_min(at + EW_SUM_CHUNK, end) : end;
        add_edges(acc, winner, w, f, p, lanes, node, at, stop);
        if (sum) end_chunk(acc, &total, f.count, at == begin, stop == end);
    }
    if (!f.winners || begin == end) return;
    UNROLL
    for (int j = 0; j < f.count; j++)
        acc[j] = (vec)((ivec)acc[j] ^ sign_for(w->tiling->problem.reduce));
}

INLINE void reduce_batch(const job *shared, const panel *shared_panel, const batch *rows, form f) {
    /* Local copies, which the compiler knows that no store can change. */
    const job w = *shared;
    const panel p = *shared_panel;
    const tail lanes = tail_of(f.partial ? w.lanes : LANES);
    const int64_t width = w.tiling->problem.width;
    const bool mean = w.tiling->problem.reduce == EW_REDUCE_MEAN;
    for (int64_t r = 0; r < rows->rows; r++) {
        int64_t begin = rows->bounds[r], end = rows->bounds[r + 1];
        int64_t node = ew_id_at(w.row_ids, rows->first_row + r);
        vec acc[EW_PANEL];
        ivec winner[EW_PANEL];
        reduce_row(acc, winner, &w, f, &p, lanes, node, begin, end);
        if (rows->slot) {
            /* In ascending order, so that each vector overwrites the spare lanes of the last. */
            UNROLL
            for (int j = 0; j < f.count; j++) {
                real_store(rows->slot + p.out[j], acc[j]);
                if (f.winners)
                    real_store(rows->slot + w.tiling->common.slot / 2 + p.out[j], (vec)winner[j]);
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

INLINE real scalar_message(const job *w, bool weighted, int64_t i) {
    real a = elem_load(operand_at(&w->a, false, 0, i));
    return weighted ? a * elem_load(operand_at(&w->b, false, 0, i)) : a;
}

/* With one number an edge, the latency of the addition is the limit, so four sums take turns. */
INLINE void sum_scalars(const job *shared, const batch *rows, bool weighted) {
    const job w = *shared;
    for (int64_t r = 0; r < rows->rows; r++) {
        int64_t begin = rows->bounds[r], end = rows->bounds[r + 1], i = begin;
        real sums[4] = {0};
        for (; i + 4 <= end; i += 4) {
            UNROLL
            for (int k = 0; k < 4; k++) sums[k] += scalar_message(&w, weighted, i + k);
        }
        for (; i < end; i++) sums[0] += scalar_message(&w, weighted, i);
        real sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        if (rows->slot) {
            *rows->slot = sum;
            return;
        }
        if (w.tiling->problem.reduce == EW_REDUCE_MEAN && end > begin) sum /= (real)(end - begin);
        elem_store(w.out + ew_id_at(w.row_ids, rows->first_row + r), sum);
    }
}

static void scalars(const job *w, const panel *p, const batch *rows) {
    (void)p;
    if (w->b.base)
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
GENERAL(general_sum_4, GENERAL_PANEL, false)
GENERAL(general_winners_1, 1, true)
GENERAL(general_winners_4, GENERAL_PANEL, true)

#define HOT(name, ...)                                                                             \
    static void name(const job *w, const panel *p, const batch *rows) {                            \
        reduce_batch(w, p, rows, (form){__VA_ARGS__});                                             \
    }

/* Kernels for one kind of message, by the size of the panel. */
typedef struct family {
    panel_kernel *partial, *by_count[EW_PANEL + 1], *by_spread[EW_PANEL + 1];
} family;

#define SIZES(name, ...)                                                                           \
    HOT(name##_partial, 1, .partial = true, __VA_ARGS__)                                           \
    HOT(name##_1, 1, __VA_ARGS__)                                                                  \
    HOT(name##_2, 2, __VA_ARGS__)                                                                  \
    HOT(name##_4, 4, __VA_ARGS__)
#define WIDE_SIZES(name, ...)                                                                      \
    SIZES(name, __VA_ARGS__)                                                                       \
    HOT(name##_5, 5, __VA_ARGS__)                                                                  \
    HOT(name##_8, 8, __VA_ARGS__)                                                                  \
    HOT(name##_spread_8, 8, 8, __VA_ARGS__)
#define BY_COUNT(name)                                                                             \
    { NULL, name##_1, name##_2, name##_4, name##_4, name##_5, name##_8, name##_8, name##_8 }

WIDE_SIZES(sum, .reduce = EW_REDUCE_SUM)
WIDE_SIZES(max, .reduce = EW_REDUCE_MAX)
WIDE_SIZES(min, .reduce = EW_REDUCE_MIN)
SIZES(winners, .winners = true)
WIDE_SIZES(weighted, .op = EW_OP_MUL)
HOT(weighted_spread_1, 8, 1, .op = EW_OP_MUL)
HOT(weighted_spread_2, 8, 2, .op = EW_OP_MUL)
HOT(weighted_spread_4, 8, 4, .op = EW_OP_MUL)
HOT(weighted_partial_4, 4, .partial = true, .op = EW_OP_MUL)

static const family families[] = {
    [EW_KEY_COPY] = {sum_partial, BY_COUNT(sum), {[8] = sum_spread_8}},
    [EW_KEY_COPY_MAX] = {max_partial, BY_COUNT(max), {[8] = max_spread_8}},
    [EW_KEY_COPY_MIN] = {min_partial, BY_COUNT(min), {[8] = min_spread_8}},
    [EW_KEY_COPY_WINNERS] = {winners_partial,
                             {NULL, winners_1, winners_2, winners_4, winners_4},
                             {0}},
    [EW_KEY_WEIGHTED] = {weighted_partial,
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
    if (w->lanes < LANES) return p->count == 1 ? families[key].partial : weighted_partial_4;
    return p->spread ? families[key].by_spread[p->spread] : families[key].by_count[p->count];
}

static void reduce_rows(const job *w, ew_walk walk) {
    const ew_message_tiling *t = w->tiling;
    bool narrow = t->key == EW_KEY_GENERAL || t->key == EW_KEY_COPY_WINNERS || w->lanes < LANES;
    ew_broadcast shape = panel_shape(&t->problem);
    ew_piece piece;
    while (ew_walk_next(&walk, &piece)) {
        int32_t bounds[2] = {(int32_t)piece.begin, (int32_t)piece.end};
        batch rows = {bounds, piece.row, 1, NULL};
        if (piece.slot >= 0) {
            rows.slot = w->slots + piece.slot * t->common.slot;
        } else {
            int64_t row = walk.at.row, stop = ew_min(walk.end.row, piece.row + BATCH_ROWS);
            while (row < stop && walk.offsets[row + 1] - piece.begin <= BATCH_EDGES) row++;
            walk.at = (ew_point){row, walk.offsets[row]};
            rows = (batch){walk.offsets + piece.row, piece.row, row - piece.row, NULL};
        }
        panel p;
        for (panel_cursor cursor = panels_of(&shape);
             next_panel(&cursor, narrow ? GENERAL_PANEL : EW_PANEL, &p);)
            kernel_for(w, &p)(w, &p, &rows);
    }
}

static void merge_slots(const void *argument, int64_t into, int64_t from) {
    const job *w = argument;
    const ew_message_problem *problem = &w->tiling->problem;
    int64_t size = w->tiling->common.slot;
    real *held = w->slots + into * size;
    const real *next = w->slots + from * size;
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
    int64_t size = w->tiling->common.slot;
    ew_piece hub;
    while (ew_walk_merge_next(&walk, merge_slots, w, &hub)) {
        const real *slot = w->slots + hub.slot * size;
        int64_t first = ew_id_at(w->row_ids, hub.row) * problem->width;
        real divisor = problem->reduce == EW_REDUCE_MEAN ? (real)(hub.end - hub.begin) : 1;
        for (int64_t d = 0; d < problem->width; d += LANES) {
            int lanes = (int)ew_min(problem->width - d, LANES);
            vec_store_some(w->out + first + d, real_load(slot + d) / divisor, lanes);
            if (w->winners)
                ids_store(w->winners + first + d, (ivec)real_load(slot + size / 2 + d), lanes);
        }
    }
}

static gather operand(void *const *args, int arg, ew_operand o) {
    return (gather){args[arg], o.stride,
                    args[o.by == EW_BY_COLUMN ? EW_ROWS_COLUMNS : EW_ROWS_EDGE_IDS]};
}

ew_status VARIANT(spmm)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const ew_message_tiling *t = tiling;
    job w = {.tiling = t,
             .columns = args[EW_ROWS_COLUMNS],
             .edge_ids = args[EW_ROWS_EDGE_IDS],
             .row_ids = args[EW_ROWS_ROW_IDS],
             .a = operand(args, EW_MESSAGE_A, t->problem.a),
             .b = operand(args, EW_MESSAGE_B, t->problem.b),
             .select = args[EW_MESSAGE_SELECT],
             .out = args[EW_MESSAGE_OUT],
             .winners = args[EW_MESSAGE_WINNERS],
             .slots = args[EW_MESSAGE_SLOTS],
             .edges = {.last = t->problem.rows.edges - 1, .ahead = t->common.ahead},
             .lanes = lanes_of(&t->problem.broadcast),
             .stream = may_stream(&t->common, args[EW_MESSAGE_OUT])};
    ew_walk walk = ew_walk_of(args[EW_ROWS_OFFSETS], &t->problem.rows, block);
    (t->common.phase == EW_PHASE_ROWS ? reduce_rows : merge_hubs)(&w, walk);
    if (w.stream) stream_fence();
    return EW_OK;
}
