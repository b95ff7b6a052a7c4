/* Fused attention, backward. With w an edge's weight and p the derivative of the loss by it,
 *
 *     mean = the sum of w p over the destination's edges,    d logit = w (p - mean).
 *
 * A pass by destination finds the means and the gradients of destinations and edges. A pass by
 * source then computes w and p again for the gradients of sources. So nothing is stored per edge,
 * and no two threads add to one place. */
#include "backends/cpu/kernels/attention.h"

INLINE real *record_of(const pass *w, int64_t node, int64_t field) {
    const ew_head_groups *groups = &w->tiling->groups;
    return (real *)w->args[EW_ATTENTION_RECORDS] +
           ((node * groups->count + w->group) * EW_RECORD_FIELDS + field) * groups->pitch;
}

INLINE void record(const pass *w, int field, vec v) {
    real_store_tail(record_of(w, w->node, field), v, w->shape.pitch);
}

INLINE void gather_records_by(const pass *w, int together, int64_t pitch) {
    const int32_t *columns = w->columns + w->piece.begin;
    const edge_range edges = w->shape.edges;
    const int64_t tile = w->tiling->groups.tile;
    const int64_t stride = (int64_t)w->tiling->groups.count * EW_RECORD_FIELDS * pitch;
    const real *records = record_of(w, 0, 0);
    const tail lanes = tail_of((int)pitch);
    real *tiles = tile_of(w, TILE_RECORD);
    for (int64_t i = 0; i < edges.count; i += together) {
        vec fields[EW_RECORD_FIELDS][4];
        UNROLL
        for (int e = 0; e < together; e++) {
            int64_t edge = ew_min(i + e, edges.count - 1);
            const real *next = records + columns[later(edges, edge)] * stride;
            __builtin_prefetch(next);
            __builtin_prefetch(next + EW_RECORD_FIELDS * pitch - 1);
            const real *from = records + columns[edge] * stride;
            UNROLL
            for (int field = 0; field < EW_RECORD_FIELDS; field++)
                fields[field][e] = real_load_some(from + field * pitch, lanes);
        }
        UNROLL
        for (int field = 0; field < EW_RECORD_FIELDS; field++)
            real_store(tiles + field * tile + i * pitch, vec_join(fields[field], together));
    }
    UNROLL
    for (int field = 0; field < EW_RECORD_FIELDS; field++)
        tile_pad(tiles + field * tile, &w->shape, 0);
}

INLINE void gather_records(const pass *w) {
    if (tile_holds(&w->shape, 2))
        gather_records_by(w, 2, LANES / 2);
    else if (tile_holds(&w->shape, 4))
        gather_records_by(w, 4, LANES / 4);
    else
        gather_records_by(w, 1, w->shape.pitch);
}

/* Fills TILE_GRAD with p, and TILE_KEEP if there is dropout. */
INLINE void compute_by_weight(const pass *w) {
    real *by_weight = tile_of(w, TILE_GRAD);
    int64_t depth = w->problem->value_depth;
    prefetch_own(w, w->by_source ? EW_ATTENTION_VALUE : EW_ATTENTION_OUT, depth);
    dots_into(by_weight, &w->value_dots, &w->shape.edges);
    if (w->heads[EW_ATTENTION_WEIGHTS]) {
        tile_gather(tile_of(w, TILE_SPARE), *rows_of(w, EW_ATTENTION_WEIGHTS), &w->shape, 0);
        add_reals(by_weight, tile_of(w, TILE_SPARE), ew_round_up(tile_size(&w->shape), LANES));
    }
    if (w->problem->dropout == 0) return;
    draw_mask(w);
    multiply_tiles(by_weight, tile_of(w, TILE_KEEP), &w->shape);
}

/* By destination: leaves w in TILE_LOGIT and p in TILE_GRAD, and returns the piece's sum of w p. */
INLINE vec weigh(const pass *w, vec *largest, vec *inverse) {
    real *weights = tile_of(w, TILE_LOGIT);
    if (w->row_ids && w->piece.row + 2 < w->rows)
        __builtin_prefetch(statistics_of(w, w->row_ids[w->piece.row + 2], 0));
    *largest = heads_load_real(statistics_of(w, w->node, 0), &w->shape);
    *inverse = heads_load_real(statistics_of(w, w->node, 1), &w->shape);
    compute_logits(w);
    for (int64_t at = 0, size = tile_size(&w->shape); at < size; at += LANES)
        real_store(weights + at, vec_exp(real_load(weights + at) - *largest) * *inverse);
    compute_by_weight(w);
    return tile_sum(weights, tile_of(w, TILE_GRAD), &w->shape);
}

/* From the derivative by the logit to that by what the logit was made of, as far as the kinds have
 * it in common. Also applies dropout to the weights. */
INLINE void through_logit(const pass *w) {
    real *grad = tile_of(w, TILE_GRAD);
    const real *joint = tile_of(w, TILE_JOINT);
    vec factor = vec_splat((real)w->problem->factor);
    int64_t size = tile_size(&w->shape);
    if (w->problem->kind == EW_ATTENTION_GAT) {
        for (int64_t at = 0; at < size; at += LANES) {
            vec g = real_load(grad + at);
            real_store(grad + at, vec_select(real_load(joint + at) > 0, g, g * factor));
        }
        tile_pad(grad, &w->shape, 0);
    } else if (w->problem->kind == EW_ATTENTION_DOT) {
        for (int64_t at = 0; at < size; at += LANES)
            real_store(grad + at, real_load(grad + at) * factor);
    }
    if (w->problem->dropout > 0)
        multiply_tiles(tile_of(w, TILE_LOGIT), tile_of(w, TILE_KEEP), &w->shape);
}

/* The gradient of the row's own logit operand goes to the share's first sums. For GATv2 it still
 * lacks the factor attn, and the second sums get the row's term of the gradient of attn. */
INLINE void sum_own_gradient(const pass *w, real *share) {
    const real *grad = tile_of(w, TILE_GRAD);
    real *sums = share + SHARE_SUMS;
    const gather *src = rows_of(w, EW_ATTENTION_SRC), *dst = rows_of(w, EW_ATTENTION_DST),
                 *edge = w->logit_dots.extra;
    if (w->problem->kind == EW_ATTENTION_GAT)
        real_store(sums, tile_sum(grad, NULL, &w->shape));
    else if (w->problem->kind == EW_ATTENTION_GATV2)
        aggregate_slopes(sums, sums + w->tiling->sums, grad, &w->shape, &w->depth_cut,
                         &w->logit_dots);
    else
        aggregate(sums, grad, &w->shape, &w->depth_cut, w->by_source ? dst : src,
                  w->by_source ? NULL : edge, false);
}

static void write_edge_rows(const pass *w) {
    const ew_attention_problem *p = w->problem;
    const real *grad = tile_of(w, TILE_GRAD), *weights = tile_of(w, TILE_LOGIT);
    gather src = *rows_of(w, EW_ATTENTION_SRC), edge = *rows_of(w, EW_ATTENTION_EDGE);
    const elem *dst = rows_of(w, EW_ATTENTION_DST)->base,
               *by_out = rows_of(w, EW_ATTENTION_OUT)->base;
    elem *out = (elem *)w->args[EW_ATTENTION_GRAD_EDGE] + w->group * LANES * p->depth;
    for (int64_t i = 0; i < w->shape.edges.count; i++)
        for (int64_t h = 0; h < w->shape.heads; h++)
            for (int64_t d = 0; d < p->depth; d += LANES) {
                tail lanes = tail_of((int)ew_min(p->depth - d, LANES));
                int64_t at = h * p->depth + d, entry = i * w->shape.pitch + h;
                vec own = vec_load_some(dst + at, lanes), result;
                if (p->kind == EW_ATTENTION_DOT) {
                    result = own * grad[entry] + vec_load_some(by_out + at, lanes) * weights[entry];
                } else {
                    vec z = vec_load_some(row_at(&src, i) + at, lanes) + own +
                            vec_load_some(row_at(&edge, i) + at, lanes);
                    result = real_load(w->attn + at) * grad[entry];
                    result = vec_select(z > 0, result, result * (real)p->factor);
                }
                vec_store_some(out + edge.index[i] * p->heads * p->depth + at, result, lanes.count);
            }
}

INLINE void finish_row(const pass *w, real *share) {
    const ew_attention_problem *p = w->problem;
    real *sums = share + SHARE_SUMS, *second = sums + w->tiling->sums;
    int64_t size = w->shape.heads * p->depth;
    for (int64_t at = 0; p->kind == EW_ATTENTION_GATV2 && at < size; at += LANES)
        real_store(sums + at, real_load(sums + at) * real_load(w->attn + at));
    write_heads(w, w->by_source ? EW_ATTENTION_GRAD_SRC : EW_ATTENTION_GRAD_DST, p->depth, sums,
                NULL);
    real *terms = w->args[EW_ATTENTION_ATTN_TERMS];
    if (w->by_source)
        write_heads(w, EW_ATTENTION_GRAD_VALUE, p->value_depth, second, NULL);
    else if (terms)
        memcpy(terms + (w->node * p->heads + w->group * LANES) * p->depth, second,
               (size_t)size * sizeof(real));
}

static void sum_hub_means(pass *w) {
    vec largest, inverse;
    while (ew_walk_next_split(&w->walk, &w->piece)) {
        enter_piece(w);
        real_store(share_of(w, w->piece.partial), weigh(w, &largest, &inverse));
    }
}

static void by_destination(pass *w) {
    real *grad = tile_of(w, TILE_GRAD);
    const real *weights = tile_of(w, TILE_LOGIT);
    bool gat = w->problem->kind == EW_ATTENTION_GAT;
    while (ew_walk_next(&w->walk, &w->piece)) {
        enter_piece(w);
        prefetch_result(w, EW_ATTENTION_GRAD_DST, w->problem->depth);
        __builtin_prefetch(record_of(w, w->node, 0), 1);
        __builtin_prefetch(record_of(w, w->node, EW_RECORD_FIELDS - 1), 1);
        vec largest, inverse, mean = weigh(w, &largest, &inverse);
        if (w->piece.partial >= 0)
            mean = heads_load_real(record_of(w, w->node, EW_RECORD_MEAN), &w->shape);
        else
            record(w, EW_RECORD_MEAN, mean);
        if (w->piece.begin == w->walk.offsets[w->piece.row]) {
            record(w, EW_RECORD_LARGEST, largest);
            record(w, EW_RECORD_INVERSE, inverse);
            record(w, EW_RECORD_ER,
                   gat ? heads_load(rows_of(w, EW_ATTENTION_DST)->base, &w->shape) : vec_splat(0));
        }
        for (int64_t at = 0, size = tile_size(&w->shape); at < size; at += LANES)
            real_store(grad + at, real_load(weights + at) * (real_load(grad + at) - mean));
        if (w->args[EW_ATTENTION_GRAD_BIAS])
            write_tile(w, EW_ATTENTION_GRAD_BIAS, grad, vec_splat(1));
        through_logit(w);
        if (w->args[EW_ATTENTION_GRAD_EDGE] && gat)
            write_tile(w, EW_ATTENTION_GRAD_EDGE, grad, vec_splat(1));
        else if (w->args[EW_ATTENTION_GRAD_EDGE])
            write_edge_rows(w);
        real *share = share_of(w, w->piece.partial);
        sum_own_gradient(w, share);
        if (w->piece.partial < 0) finish_row(w, share);
    }
}

static void by_source(pass *w) {
    real *weights = tile_of(w, TILE_LOGIT), *grad = tile_of(w, TILE_GRAD);
    const real *largest = tile_of(w, TILE_RECORD + EW_RECORD_LARGEST);
    const real *inverse = tile_of(w, TILE_RECORD + EW_RECORD_INVERSE);
    const real *mean = tile_of(w, TILE_RECORD + EW_RECORD_MEAN);
    while (ew_walk_next(&w->walk, &w->piece)) {
        enter_piece(w);
        prefetch_result(w, EW_ATTENTION_GRAD_SRC, w->problem->depth);
        prefetch_result(w, EW_ATTENTION_GRAD_VALUE, w->problem->value_depth);
        gather_records(w);
        compute_logits(w);
        compute_by_weight(w);
        for (int64_t at = 0, size = tile_size(&w->shape); at < size; at += LANES) {
            vec weight = vec_exp(real_load(weights + at) - real_load(largest + at)) *
                         real_load(inverse + at);
            real_store(weights + at, weight);
            real_store(grad + at, weight * (real_load(grad + at) - real_load(mean + at)));
        }
        through_logit(w);
        real *share = share_of(w, w->piece.partial);
        sum_own_gradient(w, share);
        aggregate(share + SHARE_SUMS + w->tiling->sums, weights, &w->shape, &w->value_cut,
                  rows_of(w, EW_ATTENTION_OUT), NULL, false);
        if (w->piece.partial < 0) finish_row(w, share);
    }
}

static void add_means(const void *argument, int64_t into, int64_t from) {
    add_reals(share_of(argument, into), share_of(argument, from), LANES);
}

static void add_sums(const void *argument, int64_t into, int64_t from) {
    const pass *w = argument;
    add_reals(share_of(w, into) + SHARE_SUMS, share_of(w, from) + SHARE_SUMS, 2 * w->tiling->sums);
}

static void merge_hubs(pass *w, bool means) {
    while (ew_walk_merge_next(&w->walk, means ? add_means : add_sums, w, &w->piece)) {
        enter_piece(w);
        if (means)
            record(w, EW_RECORD_MEAN, real_load(share_of(w, w->piece.partial)));
        else
            finish_row(w, share_of(w, w->piece.partial));
    }
}

/* The destinations' terms are added in node order: within runs, and then the runs pairwise. */
static void sum_attn_terms(const ew_attention_tiling *t, void *const *args, ew_block block) {
    real *terms = args[EW_ATTENTION_ATTN_TERMS];
    int64_t rows = t->problem.rows.rows, width = t->problem.heads * t->problem.depth;
    if (t->common.phase == EW_PHASE_ATTN_RUNS) {
        int64_t runs = ew_ceil_div(rows, EW_ATTN_RUN);
        int64_t end = ew_min(ew_block_end(block, runs) * EW_ATTN_RUN, rows);
        for (int64_t r = ew_block_begin(block, runs) * EW_ATTN_RUN; r < end; r++)
            if (r % EW_ATTN_RUN)
                add_reals(terms + (r - r % EW_ATTN_RUN) * width, terms + r * width, width);
        return;
    }
    for (int64_t apart = EW_ATTN_RUN; apart < rows; apart *= 2)
        for (int64_t r = 0; r + apart < rows; r += 2 * apart)
            add_reals(terms + r * width, terms + (r + apart) * width, width);
    for (int64_t d = 0; d < width; d++)
        elem_store((elem *)args[EW_ATTENTION_GRAD_ATTN] + d, rows ? terms[d] : 0);
}

ew_status VARIANT(attention_backward)(const void *tiling, void *const *args, ew_block block,
                                      void *scratch) {
    const ew_attention_tiling *t = tiling;
    ew_cpu_phase phase = t->common.phase;
    if (phase == EW_PHASE_ATTN_RUNS || phase == EW_PHASE_ATTN_TOTAL) {
        sum_attn_terms(t, args, block);
        return EW_OK;
    }
    for (int64_t group = 0; group < t->groups.count; group++) {
        pass w;
        begin_pass(&w, t, args, block, scratch,
                   phase == EW_PHASE_SOURCES || phase == EW_PHASE_MERGE_SOURCES, true, group);
        switch (phase) {
        case EW_PHASE_HUB_MEANS: sum_hub_means(&w); break;
        case EW_PHASE_ROWS: by_destination(&w); break;
        case EW_PHASE_SOURCES: by_source(&w); break;
        default: merge_hubs(&w, phase == EW_PHASE_MERGE_MEANS);
        }
    }
    if (t->common.stream) stream_fence();
    return EW_OK;
}
