/* Softmax over each row's edges, for tensors of [edges][heads]:
 *
 *     forward:  y = exp(x - max x) / sum(exp(x - max x))      backward:  dx = y (g - sum(y g))
 *
 * A whole row is read once, into a tile, and written once. A hub's pieces are read again after
 * their statistics have been merged. */
#include "backends/cpu/kernels/tile.h"

typedef struct job {
    const ew_softmax_tiling *tiling;
    const int32_t *edge_ids;
    const elem *in, *grad;
    elem *out;
    real *partials, *in_tile, *grad_tile;
} job;

/* One group of heads of one piece. */
typedef struct part {
    tile_shape shape;
    const int32_t *index;
    int64_t first_row, first_head; /* of the tensors, where the index counts from */
    real *partial;                 /* NULL for a whole row */
} part;

INLINE real *partial_at(const job *w, int64_t partial, int64_t group) {
    return w->partials + partial * w->tiling->common.partial + group * 2 * LANES;
}

INLINE void load(real *tile, const elem *base, int64_t stride, const part *p, real padding) {
    gather from = {base + p->first_row * stride + p->first_head, stride, p->index};
    tile_gather(tile, from, &p->shape, padding);
}

INLINE void store(const job *w, const part *p, vec factor) {
    int64_t width = w->tiling->problem.width;
    tile_scatter(w->out + p->first_row * width + p->first_head, width, p->index, w->in_tile, factor,
                 &p->shape);
}

INLINE void forward(const job *w, const part *p, bool merged) {
    load(w->in_tile, w->in, w->tiling->problem.in_stride, p, -INFINITY);
    vec largest = merged ? real_load(p->partial) : tile_max(w->in_tile, &p->shape);
    vec sum = tile_exp(w->in_tile, shift_for(largest), &p->shape);
    if (merged || !p->partial) {
        store(w, p, inverse_of(merged ? real_load(p->partial + LANES) : sum));
        return;
    }
    real_store(p->partial, largest);
    real_store(p->partial + LANES, sum);
}

INLINE void backward(const job *w, const part *p, bool merged) {
    load(w->in_tile, w->in, w->tiling->problem.in_stride, p, 0);
    load(w->grad_tile, w->grad, w->tiling->problem.grad_stride, p, 0);
    vec mean = merged ? real_load(p->partial) : tile_sum(w->in_tile, w->grad_tile, &p->shape);
    if (p->partial && !merged) {
        real_store(p->partial, mean);
        return;
    }
    for (int64_t at = 0, size = tile_size(&p->shape); at < size; at += LANES)
        real_store(w->in_tile + at,
                   real_load(w->in_tile + at) * (real_load(w->grad_tile + at) - mean));
    store(w, p, vec_splat(1));
}

/* `heads`, if not 0, is the constant size of every group. */
INLINE void run_pieces(const job *shared, ew_walk walk, int heads, bool merged) {
    const job w = *shared;
    const ew_softmax_tiling *t = w.tiling;
    ew_piece piece;
    while (merged ? ew_walk_next_split(&walk, &piece) : ew_walk_next(&walk, &piece)) {
        if (piece.begin == piece.end) continue;
        part p = {.shape.edges = {piece.end - piece.begin, t->problem.rows.edges - 1 - piece.begin,
                                  t->common.ahead},
                  .shape.pitch = heads ? heads : t->groups.pitch,
                  .index = w.edge_ids ? w.edge_ids + piece.begin : NULL,
                  .first_row = w.edge_ids ? 0 : piece.begin};
        int64_t partial = merged ? ew_partial_of(walk.offsets[piece.row], 0) : piece.partial;
        assert(!merged || partial >= 0);
        for (int64_t group = 0; group < t->groups.count; group++) {
            p.first_head = group * LANES;
            p.shape.heads = heads ? heads : (int)ew_min(t->problem.width - p.first_head, LANES);
            p.partial = partial < 0 ? NULL : partial_at(&w, partial, group);
            if (w.grad)
                backward(&w, &p, merged);
            else
                forward(&w, &p, merged);
        }
    }
}

static void merge_partials(const void *argument, int64_t into, int64_t from) {
    const job *w = argument;
    vec unused[2];
    for (int64_t group = 0; group < w->tiling->groups.count; group++) {
        if (w->grad)
            add_reals(partial_at(w, into, group), partial_at(w, from, group), LANES);
        else
            merge_statistics(partial_at(w, into, group), partial_at(w, from, group), &unused[0],
                             &unused[1]);
    }
}

ew_status VARIANT(softmax)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    const ew_softmax_tiling *t = tiling;
    assert(scratch);
    job w = {t,
             args[EW_ROWS_EDGE_IDS],
             args[EW_SOFTMAX_IN],
             args[EW_SOFTMAX_GRAD],
             args[EW_SOFTMAX_OUT],
             args[EW_SOFTMAX_PARTIALS],
             scratch,
             (real *)scratch + t->groups.tile};
    ew_walk walk = ew_walk_of(args[EW_ROWS_OFFSETS], &t->problem.rows, block);
    ew_piece hub;
    if (t->common.phase == EW_PHASE_MERGE)
        while (ew_walk_merge_next(&walk, merge_partials, &w, &hub)) {}
    else if (t->common.phase == EW_PHASE_SPREAD)
        run_pieces(&w, walk, 0, true);
    else if (t->problem.width % LANES == 0)
        run_pieces(&w, walk, LANES, false);
    else if (t->problem.width == LANES / 2)
        run_pieces(&w, walk, LANES / 2, false);
    else if (LANES > 4 && t->problem.width == LANES / 4)
        run_pieces(&w, walk, LANES / 4, false);
    else if (t->problem.width == 1)
        run_pieces(&w, walk, 1, false);
    else
        run_pieces(&w, walk, 0, false);
    return EW_OK;
}
