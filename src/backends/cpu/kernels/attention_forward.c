/* Fused attention, forward. For a destination v and a head, over v's in-edges e from u,
 *
 *     out[v] = sum(p[e] value[u]) / sum(p[e]),    p[e] = exp(logit[e] - the largest logit).
 *
 * Values are [sources][heads][depth]. The walk is by destination, one piece at a time: its logits
 * go into a tile, become weights there, and then weigh the rows. Dividing last lets the pieces of a
 * hub run apart. A row whose sum overflows before that division is walked again. */
#include "backends/cpu/kernels/attention.h"

static void drop_weights(const pass *w) {
    if (w->problem->dropout == 0) return;
    draw_mask(w);
    multiply_tiles(tile_of(w, TILE_LOGIT), tile_of(w, TILE_KEEP), &w->shape);
}

/* Zero times a number is NaN only if that is not finite. */
INLINE bool all_finite(const real *sums, int64_t count) {
    vec probe = vec_splat(0);
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) probe += real_load(sums + at) * 0;
    if (at < count) probe += real_load_tail(sums + at, tail_of((int)(count - at))) * 0;
    return vec_fold_sum(probe, 1)[0] == 0;
}

/* Writes the row from weights that were divided by their sum first. */
static __attribute__((cold, noinline)) void sum_normalised(pass *w, real *share) {
    const int64_t end = w->walk.offsets[w->piece.row + 1], depth = w->problem->value_depth;
    const vec shift = shift_for(real_load(share)), inverse = inverse_of(real_load(share + LANES));
    real *weights = tile_of(w, TILE_LOGIT), *total = share + SHARE_SUMS;
    real *part = total + w->tiling->sums;
    memset(total, 0, (size_t)w->tiling->sums * sizeof(real));
    for (int64_t begin = w->walk.offsets[w->piece.row]; begin < end; begin += EW_PIECE) {
        w->piece.begin = begin;
        w->piece.end = ew_min(begin + EW_PIECE, end);
        enter_piece(w);
        compute_logits(w);
        for (int64_t at = 0, size = tile_size(&w->shape); at < size; at += LANES)
            real_store(weights + at, vec_exp(real_load(weights + at) - shift) * inverse);
        drop_weights(w);
        aggregate(part, weights, &w->shape, &w->value_cut, rows_of(w, EW_ATTENTION_VALUE),
                  w->value_extra, true);
        add_reals(total, part, w->shape.heads * depth);
    }
    write_heads(w, EW_ATTENTION_OUT, depth, total, NULL);
}

INLINE void finish_row(pass *w, real *share) {
    real inverse[LANES];
    real_store(inverse, inverse_of(real_load(share + LANES)));
    if (all_finite(share + SHARE_SUMS, w->shape.heads * w->problem->value_depth))
        write_heads(w, EW_ATTENTION_OUT, w->problem->value_depth, share + SHARE_SUMS, inverse);
    else
        sum_normalised(w, share);
    if (!w->args[EW_ATTENTION_STATS]) return;
    real_store_tail(statistics_of(w, w->node, 0), shift_for(real_load(share)), w->shape.heads);
    real_store_tail(statistics_of(w, w->node, 1), real_load(inverse), w->shape.heads);
}

static void attend(pass *w) {
    real *weights = tile_of(w, TILE_LOGIT);
    while (ew_walk_next(&w->walk, &w->piece)) {
        enter_piece(w);
        prefetch_result(w, EW_ATTENTION_OUT, w->problem->value_depth);
        if (w->args[EW_ATTENTION_STATS]) __builtin_prefetch(statistics_of(w, w->node, 0), 1);
        real *share = share_of(w, w->piece.partial);
        compute_logits(w);
        vec largest = tile_max(weights, &w->shape);
        real_store(share, largest);
        real_store(share + LANES, tile_exp(weights, shift_for(largest), &w->shape));
        drop_weights(w);
        aggregate(share + SHARE_SUMS, weights, &w->shape, &w->value_cut,
                  rows_of(w, EW_ATTENTION_VALUE), w->value_extra, true);
        if (w->piece.partial < 0) finish_row(w, share);
    }
}

static void merge_shares(const void *argument, int64_t into, int64_t from) {
    const pass *w = argument;
    real *held = share_of(w, into);
    const real *next = share_of(w, from);
    vec held_factor, next_factor;
    merge_statistics(held, next, &held_factor, &next_factor);
    for (int64_t h = 0, at = SHARE_SUMS; h < w->shape.heads; h++)
        for (int64_t d = 0; d < w->problem->value_depth; d++, at++)
            held[at] = held[at] * held_factor[h] + next[at] * next_factor[h];
}

static void merge_hubs(pass *w) {
    while (ew_walk_merge_next(&w->walk, merge_shares, w, &w->piece)) {
        enter_piece(w);
        finish_row(w, share_of(w, w->piece.partial));
    }
}

static void write_weights(pass *w) {
    real *weights = tile_of(w, TILE_LOGIT);
    while (ew_walk_next(&w->walk, &w->piece)) {
        enter_piece(w);
        compute_logits(w);
        tile_exp(weights, heads_load_real(statistics_of(w, w->node, 0), &w->shape), &w->shape);
        drop_weights(w);
        write_tile(w, EW_ATTENTION_WEIGHTS, weights,
                   heads_load_real(statistics_of(w, w->node, 1), &w->shape));
    }
}

ew_status VARIANT(attention)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    const ew_attention_tiling *t = tiling;
    for (int64_t group = 0; group < t->groups.count; group++) {
        pass w;
        begin_pass(&w, t, args, block, scratch, false, false, group);
        switch (t->common.phase) {
        case EW_PHASE_ROWS: attend(&w); break;
        case EW_PHASE_MERGE: merge_hubs(&w); break;
        default: write_weights(&w);
        }
    }
    if (t->common.stream) stream_fence();
    return EW_OK;
}
