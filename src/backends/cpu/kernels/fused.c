/* A pass of a message's program, interpreted: each instruction runs over a tile of edges whose
 * values stay in the first cache. This file has the walk, and the instructions that touch tensors.
 *
 * Tiles are cut from the block's positions with no regard to rows, so a tile has *segments* of
 * several rows, and the last may go on in the next tile. A row's edges are reduced strictly in
 * order, through the output's state, and so the cuts change no bit. Hubs go by pieces, as walk.h
 * says. Sums over all edges go by tile, then by block, and then over the blocks, whose number is
 * fixed. */
#include "backends/cpu/kernels/steps.h"
#include "launch/dropout.h"
#include "message/steps.h"

typedef struct segment {
    int32_t begin, end; /* in the tile */
    bool opens, closes; /* its piece */
    int32_t node, degree;
    int64_t partial;
} segment;

typedef struct tile {
    int32_t segment_count;
    segment segments[EW_FUSED_MOST_EDGES];
    int32_t nodes[EW_FUSED_MOST_EDGES + LANES];
} tile;

static void load(machine *m, const ew_instruction *i) {
    const elem *base = m->args[i->step.index];
    const int32_t *ids = m->ids[i->step.target];
    const int64_t width = i->width, stride = i->stride, count = m->count;
    const int64_t whole = width / LANES * LANES;
    const tail rest = tail_of((int)(width - whole));
    real *out = m->scratch + i->out;
    if (i->in_place) {
        const real **list = list_at(m, i->list);
        for (int64_t d = 0; d < width; d += GROUP, list++)
            for (int64_t e = 0, groups = width / GROUP; e < count; e++)
                list[e * groups] = (const real *)(const void *)(base + ids[e] * stride + d);
    } else if (width % GROUP == 0) {
        for (int64_t e = 0; e < count; e++) {
            const elem *row = base + ids[e] * stride;
            for (const real *end = out + width; out < end; out += GROUP, row += GROUP) {
                UNROLL
                for (int64_t d = 0; d < GROUP; d += LANES) real_store(out + d, vec_load(row + d));
            }
        }
    } else if (width == 1) {
        for (int64_t e = 0; e < count; e++) out[e] = elem_load(base + ids[e] * stride);
    } else {
        for (int64_t e = 0; e < count; e++, out += width) {
            const elem *row = base + ids[e] * stride;
            for (int64_t d = 0; d < whole; d += LANES) real_store(out + d, vec_load(row + d));
            if (rest.count) real_store(out + whole, vec_load_tail(row + whole, rest));
        }
    }
}

INLINE void store_row(elem *to, const real *from, int64_t width) {
    int64_t d = 0;
    for (; d + LANES <= width; d += LANES) vec_store(to + d, real_load(from + d));
    if (d < width) vec_store_tail(to + d, real_load(from + d), (int)(width - d));
}

static void store(machine *m, const ew_instruction *i) {
    const int64_t width = i->width;
    for (int64_t e = 0; e < m->count; e++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only run on a tile, which has ids */
        store_row((elem *)m->args[i->step.index] + m->ids[EW_BY_EDGE][e] * width,
                  m->scratch + i->in[0] + e * width, width);
}

static void draw(machine *m, const ew_instruction *i) {
    const int64_t *seeds = m->args[EW_FUSED_SEEDS];
    const ew_dropout dropout = ew_dropout_of(seeds[i->step.index], i->step.value);
    const uint32_t apart = ew_dropout_head_key(&dropout, 1) - dropout.head_key;
    const hashvec keys = (hashvec){EACH_LANE(LANE_NUMBER, 0)} * apart + dropout.head_key;
    real *out = m->scratch + i->out;
    for (int64_t e = 0; e < m->count; e++, out += i->width) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only run on a tile, which has ids */
        uint32_t by_edge = (uint32_t)m->ids[EW_BY_EDGE][e] + dropout.edge_key;
        EW_DROPOUT_MIX(by_edge);
        for (int64_t d = 0; d < i->width; d += LANES) {
            hashvec draws = by_edge ^ (keys + (uint32_t)d * apart);
            EW_DROPOUT_MIX(draws);
            ivec kept = __builtin_convertvector((idvec)(draws >> 8) >= dropout.threshold, ivec);
            real_store(out + d, vec_keep(kept, vec_splat((real)dropout.scale)));
        }
    }
}

/* Takes in `x`, which `count` edges share. */
INLINE void absorb(int reduce, vec *result, vec *ties, vec x, vec count) {
    if (reduce <= EW_REDUCE_MEAN) {
        *result += x;
        return;
    }
    ivec beats = (reduce == EW_REDUCE_MAX ? x > *result : x < *result) | vec_is_nan(x);
    *ties = vec_keep(~beats, *ties) + vec_keep(beats | (x == *result), count);
    *result = vec_select(beats, x, *result);
}

/* Writes one vector of a finished row, from `column` on. */
INLINE void finish(const machine *m, const ew_instruction *i, int reduce, const segment *s,
                   int64_t column, vec result, vec ties) {
    int64_t at = (int64_t)s->node * i->width + column;
    int lanes = (int)ew_min(i->width - column, LANES);
    if (reduce == EW_REDUCE_MEAN) result /= (real)ew_max(s->degree, 1);
    if (reduce >= EW_REDUCE_MAX) {
        ties = vec_keep(~vec_is_nan(result), ties) +
               vec_keep(result == 0, vec_splat((real)i->step.value));
        if (s->degree == 0) result = vec_splat(0), ties = vec_splat(1);
        if (i->ties) vec_store_some((elem *)m->args[i->ties] + at, ties, lanes);
    }
    vec_store_some((elem *)m->args[i->step.index] + at, result, lanes);
}

INLINE real *partial_of(const machine *m, const ew_instruction *i, int64_t partial) {
    return (real *)m->args[m->t->args + EW_FUSED_PARTIALS] + partial * m->t->common.partial +
           i->partial;
}

INLINE void reduce_panel(const machine *m, const ew_instruction *i, int reduce, const segment *s,
                         int64_t column, int vectors) {
    const int64_t width = i->width, padded = ew_round_up(width, LANES);
    const real start = reduce == EW_REDUCE_MAX ? -INFINITY : reduce == EW_REDUCE_MIN ? INFINITY : 0;
    const real *row = m->scratch + i->in[0] + s->begin * width + column;
    real *state = m->scratch + i->state + column;
    vec results[EW_FUSED_GROUP], ties[EW_FUSED_GROUP];
    UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        results[v] = s->opens ? vec_splat(start) : real_load(state + v * LANES);
        ties[v] = s->opens || reduce < EW_REDUCE_MAX ? vec_splat(0)
                                                     : real_load(state + padded + v * LANES);
    }
    for (int32_t e = s->begin; e < s->end; e++, row += width) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec x = real_load(row + v * LANES);
#if ELEM_IS_HALF
            if (reduce >= EW_REDUCE_MAX) x = widen(narrow(x));
#endif
            absorb(reduce, &results[v], &ties[v], x, vec_splat(1));
        }
    }
    if (s->closes && s->partial < 0) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            finish(m, i, reduce, s, column + v * LANES, results[v], ties[v]);
        return;
    }
    if (s->closes) state = partial_of(m, i, s->partial) + column;
    UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        real_store(state + v * LANES, results[v]);
        if (reduce >= EW_REDUCE_MAX) real_store(state + padded + v * LANES, ties[v]);
    }
}

INLINE void reduce_segments(const machine *m, const ew_instruction *i, int reduce, const segment *s,
                            int32_t count) {
    for (const segment *end = s + count; s < end; s++) {
        int64_t column = 0;
        for (; i->width - column > GROUP - LANES; column += GROUP)
            reduce_panel(m, i, reduce, s, column, EW_FUSED_GROUP);
        for (; column < i->width; column += LANES) reduce_panel(m, i, reduce, s, column, 1);
    }
}

static void reduce_rows(const machine *m, const ew_instruction *i, const tile *k) {
    switch (i->step.reduce) {
    case EW_REDUCE_SUM: reduce_segments(m, i, EW_REDUCE_SUM, k->segments, k->segment_count); break;
    case EW_REDUCE_MEAN:
        reduce_segments(m, i, EW_REDUCE_MEAN, k->segments, k->segment_count);
        break;
    case EW_REDUCE_MAX: reduce_segments(m, i, EW_REDUCE_MAX, k->segments, k->segment_count); break;
    default: reduce_segments(m, i, EW_REDUCE_MIN, k->segments, k->segment_count);
    }
}

/* Two sums that take the edges in turn keep the adders busy. */
static void sum_tile(const machine *m, const ew_instruction *i) {
    const int64_t width = i->width, count = m->count;
    for (int64_t column = 0; column < width; column += LANES) {
        const real *row = m->scratch + i->in[0] + column;
        vec even = count % 2 ? real_load(row + (count - 1) * width) : vec_splat(0);
        vec odd = vec_splat(0);
        for (int64_t e = 1; e < count; e += 2, row += 2 * width)
            even += real_load(row), odd += real_load(row + width);
        real *state = m->scratch + i->state + column;
        real_store(state, real_load(state) + (even + odd));
    }
}

static void execute(machine *m, const ew_instruction *i, const tile *k) {
    switch (i->op) {
    case EW_STEP_INPUT: load(m, i); break;
    case EW_STEP_DROPOUT: draw(m, i); break;
    case EW_STEP_VIEW: VARIANT(step_view)(m, i); break;
    case EW_STEP_FOLD:
    case EW_STEP_FOLD_MAX: VARIANT(step_fold)(m, i); break;
    case EW_STEP_CONCAT: VARIANT(step_concat)(m, i); break;
    case EW_STEP_LINEAR:
    case EW_STEP_LINEAR_TRANSPOSED: VARIANT(step_linear)(m, i); break;
    case EW_STEP_OUTER: VARIANT(step_outer)(m, i); break;
    case EW_STEP_OUTPUT:
        if (i->step.target == EW_BY_ROW)
            reduce_rows(m, i, k);
        else if (i->step.target == EW_BY_EDGE)
            store(m, i);
        else
            sum_tile(m, i);
        break;
    default: VARIANT(step_elementwise)(m, i);
    }
}

/* For the `m->count` edges from `position` on. */
static void run_tile(machine *m, const tile *k, int64_t position) {
    const ew_fused_tiling *t = m->t;
    m->ids[EW_BY_COLUMN] = (const int32_t *)m->args[EW_ROWS_COLUMNS] + position;
    m->next = position += m->count;
    for (const ew_instruction *i = t->code + t->once; i < t->code + t->count; i++) {
        m->stop = ew_min(position + i->ahead, t->rows.edges);
        execute(m, i, k);
        while (m->next < m->stop) prefetch_edge(m);
    }
}

static void walk_list(machine *m, tile *k, ew_block block) {
    int64_t end = ew_block_end(block, m->t->rows.edges);
    for (int64_t at = ew_block_begin(block, m->t->rows.edges); at < end; at += m->count) {
        m->count = (int32_t)ew_min(end - at, m->t->tile);
        for (int32_t e = 0; e < m->count; e++) k->nodes[e] = (int32_t)at + e;
        m->ids[EW_BY_ROW] = (const int32_t *)m->args[EW_ROWS_ROW_IDS] + at;
        m->ids[EW_BY_EDGE] = k->nodes;
        run_tile(m, k, at);
    }
}

static void walk_rows(machine *m, tile *k, ew_block block) {
    const int32_t *offsets = m->args[EW_ROWS_OFFSETS], size = m->t->tile;
    ew_walk walk = ew_walk_of(offsets, &m->t->rows, block);
    ew_piece piece;
    bool more = ew_walk_next(&walk, &piece), opens = true;
    m->ids[EW_BY_ROW] = k->nodes;
    while (more) {
        const int64_t position = piece.begin;
        int32_t count = 0;
        for (k->segment_count = 0; more && count < size && k->segment_count < size;) {
            int32_t end = count + (int32_t)ew_min(piece.end - piece.begin, size - count);
            int32_t node = (int32_t)ew_id_at(m->args[EW_ROWS_ROW_IDS], piece.row);
            piece.begin += end - count;
            k->segments[k->segment_count++] =
                (segment){count,        end,
                          opens,        piece.begin == piece.end,
                          node,         (int32_t)ew_degree(offsets, piece.row),
                          piece.partial};
            for (; count < end; count += LANES)
                memcpy(k->nodes + count, &(idvec){EACH_LANE(LANE_SAME, node)}, sizeof(idvec));
            count = end;
            opens = piece.begin == piece.end;
            if (opens) more = ew_walk_next(&walk, &piece);
        }
        m->count = count;
        m->ids[EW_BY_EDGE] = (const int32_t *)m->args[EW_ROWS_EDGE_IDS] + position;
        run_tile(m, k, position);
    }
}

static void add_stream(machine *m, const ew_instruction *i) {
    static const int lists[] = {EW_ROWS_ROW_IDS, EW_ROWS_COLUMNS, EW_ROWS_EDGE_IDS};
    int32_t by = i->step.target;
    if (by == EW_SHARED || (by == EW_BY_ROW && m->args[EW_ROWS_OFFSETS])) return;
    int64_t stride = i->op == EW_STEP_INPUT ? i->stride : i->width, size = sizeof(elem);
    stream added = {m->args[i->step.index], stride * size, i->width * size, m->args[lists[by]]};
    if (added.index) m->streams[m->stream_count++] = added;
}

/* Its rows, and their pitch. */
INLINE int64_t sum_rows(const ew_instruction *i) {
    return i->op == EW_STEP_OUTER ? i->in_widths[0] : 1;
}
INLINE int64_t sum_pitch(const ew_instruction *i) {
    return ew_round_up(i->width / sum_rows(i), LANES);
}
INLINE bool is_sum(const ew_instruction *i) {
    return i->step.op == EW_STEP_OUTPUT && i->step.target == EW_SHARED;
}

static void run_block(machine *m, ew_block block) {
    static const int32_t zeros[EW_FUSED_MOST_EDGES];
    const ew_fused_tiling *t = m->t;
    const ew_instruction *end = t->code + t->count;
    tile k;
    k.segment_count = 0;
    memset(m->scratch, 0, (size_t)t->common.scratch_bytes);
    m->count = t->tile;
    m->ids[EW_SHARED] = zeros;
    for (const ew_instruction *i = t->code; i < end; i++) {
        for (int64_t g = 0; i->list >= 0 && g * GROUP < (int64_t)t->tile * i->width; g++)
            list_at(m, i->list)[g] = m->scratch + i->out + (i->in_place ? 0 : g * GROUP);
        if (ew_step_is_linear(i->op)) VARIANT(step_pack)(m, i);
        if (i->op == EW_STEP_INPUT || i->op == EW_STEP_OUTPUT) add_stream(m, i);
        if (i < t->code + t->once) execute(m, i, &k);
    }
    (m->args[EW_ROWS_OFFSETS] ? walk_rows : walk_list)(m, &k, block);
    for (const ew_instruction *i = t->code; i < end; i++)
        if (is_sum(i))
            copy_row((real *)m->args[t->args + EW_FUSED_SUMS] + block.index * t->sums + i->partial,
                     m->scratch + i->state, sum_rows(i) * sum_pitch(i));
    m->ids[EW_BY_ROW] = m->ids[EW_BY_EDGE] = NULL; /* they may point into the tile */
}

INLINE bool is_by_row(const ew_instruction *i) {
    return i->op == EW_STEP_OUTPUT && i->step.target == EW_BY_ROW;
}

static void merge(const void *job, int64_t into, int64_t from) {
    const machine *m = job;
    for (const ew_instruction *i = m->t->code; i < m->t->code + m->t->count; i++) {
        int64_t padded = is_by_row(i) ? ew_round_up(i->width, LANES) : 0;
        int64_t apart = i->step.reduce >= EW_REDUCE_MAX ? padded : 0;
        for (int64_t d = 0; d < padded; d += LANES) {
            real *a = partial_of(m, i, into) + d, *b = partial_of(m, i, from) + d;
            vec result = real_load(a), ties = real_load(a + apart);
            absorb(i->step.reduce, &result, &ties, real_load(b), real_load(b + apart));
            real_store(a + apart, ties);
            real_store(a, result);
        }
    }
}

static void merge_hubs(const machine *m, ew_block block) {
    ew_walk walk = ew_walk_of(m->args[EW_ROWS_OFFSETS], &m->t->rows, block);
    for (ew_piece hub; ew_walk_merge_next(&walk, merge, m, &hub);) {
        segment s = {.node = (int32_t)ew_id_at(m->args[EW_ROWS_ROW_IDS], hub.row),
                     .degree = (int32_t)(hub.end - hub.begin)};
        for (const ew_instruction *i = m->t->code; i < m->t->code + m->t->count; i++) {
            int64_t padded = is_by_row(i) ? ew_round_up(i->width, LANES) : 0;
            int64_t apart = i->step.reduce >= EW_REDUCE_MAX ? padded : 0;
            for (int64_t d = 0; d < padded; d += LANES) {
                const real *state = partial_of(m, i, hub.partial) + d;
                finish(m, i, i->step.reduce, &s, d, real_load(state), real_load(state + apart));
            }
        }
    }
}

static void add_up_blocks(const machine *m, ew_block block) {
    const ew_fused_tiling *t = m->t;
    for (const ew_instruction *i = t->code; i < t->code + t->count; i++) {
        if (!is_sum(i)) continue;
        const int64_t rows = sum_rows(i), pitch = sum_pitch(i), width = i->width / rows;
        const real *sums = (real *)m->args[t->args + EW_FUSED_SUMS] + i->partial;
        for (int64_t r = ew_block_begin(block, rows); r < ew_block_end(block, rows); r++)
            for (int64_t d = 0; d < width; d += LANES) {
                vec total = vec_splat(0);
                for (int64_t b = 0; b < t->common.blocks; b++)
                    total += real_load(sums + b * t->sums + r * pitch + d);
                vec_store_some((elem *)m->args[i->step.index] + r * width + d, total,
                               (int)ew_min(width - d, LANES));
            }
    }
}

ew_status VARIANT(fused)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    machine m = {tiling, args, scratch};
    switch (m.t->common.phase) {
    case EW_PHASE_ROWS: run_block(&m, block); break;
    case EW_PHASE_MERGE: merge_hubs(&m, block); break;
    default: add_up_blocks(&m, block);
    }
    return EW_OK;
}
