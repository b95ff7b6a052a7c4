/* What attention's forward and backward kernels share: a pass over one group of heads, by
 * destination or by source, and the logits and dropout mask of its current piece.
 *
 * Backward recomputes each logit to the bit, from either side, so no weight can pass 1. */
#ifndef EW_CPU_ATTENTION_H
#define EW_CPU_ATTENTION_H

#include "backends/cpu/kernels/aggregate.h"
#include "backends/cpu/kernels/dots.h"
#include "ops/dropout.h"

typedef enum tile_name {
    TILE_LOGIT, /* later the weights */
    TILE_JOINT, /* GAT's logit before the activation */
    TILE_KEEP,  /* dropout's factors */
    TILE_SPARE,
    TILE_GRAD,
    TILE_RECORD, /* and on, one for each field */
} tile_name;
_Static_assert((int)TILE_GRAD == EW_FORWARD_TILES, "forward has the first tiles only");
_Static_assert(TILE_RECORD + EW_RECORD_FIELDS == EW_BACKWARD_TILES, "backward has all");

typedef struct pass {
    const ew_attention_tiling *tiling;
    const ew_attention_problem *problem;
    void *const *args;
    bool by_source;
    const int32_t *columns, *edge_ids, *row_ids;
    int64_t rows, group;
    ew_walk walk;
    /* By argument: this group's heads in row 0, or NULL. */
    const elem *heads[EW_ATTENTION_FORWARD_ARGS];
    real *tiles, *attn;
    real *own_share; /* where a whole row's sums go, laid out as a share of a hub's slot */
    head_panels depth_cut, value_cut;
    ew_dropout dropout;

    /* The current piece. */
    ew_piece piece;
    int64_t node;
    tile_shape shape;
} pass;

/* A share is a vector of maxima, a vector of sums, and two sets of [heads][depth] sums. */
enum { SHARE_SUMS = 2 * LANES };

#define begin_pass VARIANT(begin_pass)
void begin_pass(pass *w, const ew_attention_tiling *tiling, void *const *args, ew_block block,
                void *scratch, bool by_source, bool backward, int64_t group);

/* Writes a group's [heads][depth] sums to `row`, times one factor a head if there are any. */
#define write_heads VARIANT(write_heads)
void write_heads(const pass *w, int arg, int64_t depth, const real *sums, const real *factors);

#define draw_mask VARIANT(draw_mask)
void draw_mask(const pass *w);

INLINE real *tile_of(const pass *w, int name) { return w->tiles + name * w->tiling->groups.tile; }

INLINE real *share_of(const pass *w, int64_t slot) {
    if (slot < 0) return w->own_share;
    return (real *)w->args[EW_ATTENTION_SLOTS] + slot * w->tiling->common.slot +
           w->group * (SHARE_SUMS + 2 * w->tiling->sums);
}

/* Makes `w->piece` current. */
INLINE void enter_piece(pass *w) {
    w->node = ew_id_at(w->row_ids, w->piece.row);
    w->shape.edges.count = w->piece.end - w->piece.begin;
    w->shape.edges.last = w->problem->rows.edges - 1 - w->piece.begin;
}

/* The piece's rows of an argument. */
INLINE gather rows_of(const pass *w, int arg) {
    const elem *base = w->heads[arg];
    int64_t stride = w->problem->strides[arg];
    if (arg == EW_ATTENTION_EDGE || arg == EW_ATTENTION_BIAS || arg == EW_ATTENTION_WEIGHTS)
        return (gather){base, stride, w->edge_ids + w->piece.begin};
    bool of_sources = arg == EW_ATTENTION_SRC || arg == EW_ATTENTION_VALUE;
    if (of_sources == w->by_source)
        return (gather){base + w->node * stride, 0, w->columns + w->piece.begin};
    return (gather){base, stride, w->columns + w->piece.begin};
}

/* What is added to the values that edges carry. */
INLINE gather value_extra(const pass *w) {
    return w->problem->kind == EW_ATTENTION_DOT ? rows_of(w, EW_ATTENTION_EDGE) : (gather){0};
}

/* In a reordered layout the hardware cannot guess which node's own row comes next. */
INLINE void prefetch_own(const pass *w, int arg, int64_t depth) {
    enum { ROWS_AHEAD = 2 };
    if (!w->row_ids || w->piece.row + ROWS_AHEAD >= w->rows || depth == 0) return;
    prefetch_elems(w->heads[arg] + w->row_ids[w->piece.row + ROWS_AHEAD] * w->problem->strides[arg],
                   w->shape.heads * depth);
}

INLINE dots dots_of(const pass *w, int of_source, int of_destination, gather extra, int64_t depth) {
    return (dots){.a = rows_of(w, of_source),
                  .b = rows_of(w, of_destination),
                  .extra = extra,
                  .a_is_near = w->by_source,
                  .b_is_near = !w->by_source,
                  .a_step = depth,
                  .b_step = depth,
                  .heads = w->shape.heads,
                  .pitch = w->shape.pitch,
                  .depth = depth};
}

INLINE void add_gathered(const pass *w, real *tile, int arg) {
    real *spare = tile_of(w, TILE_SPARE);
    tile_gather(spare, rows_of(w, arg), &w->shape, 0);
    add_reals(tile, spare, ew_round_up(tile_size(&w->shape), LANES));
}

INLINE void gat_logits(const pass *w) {
    real *logits = tile_of(w, TILE_LOGIT), *joint = tile_of(w, TILE_JOINT);
    const real *others = w->by_source ? tile_of(w, TILE_RECORD + EW_RECORD_ER) : joint;
    const real *edge = w->heads[EW_ATTENTION_EDGE] ? tile_of(w, TILE_SPARE) : NULL;
    if (!w->by_source) tile_gather(joint, rows_of(w, EW_ATTENTION_SRC), &w->shape, 0);
    if (edge) tile_gather(tile_of(w, TILE_SPARE), rows_of(w, EW_ATTENTION_EDGE), &w->shape, 0);
    vec own =
        heads_load(rows_of(w, w->by_source ? EW_ATTENTION_SRC : EW_ATTENTION_DST).base, &w->shape);
    vec slope = vec_splat((real)w->problem->factor);
    for (int64_t at = 0, size = tile_size(&w->shape); at < size; at += LANES) {
        vec z = real_load(others + at) + own;
        if (edge) z += real_load(edge + at);
        real_store(joint + at, z);
        real_store(logits + at, vec_leaky(z, slope));
    }
}

/* Fills TILE_LOGIT, padded with -inf. By source, GAT needs the records gathered first. */
INLINE void compute_logits(const pass *w) {
    const ew_attention_problem *p = w->problem;
    real *logits = tile_of(w, TILE_LOGIT);
    prefetch_own(w, w->by_source ? EW_ATTENTION_SRC : EW_ATTENTION_DST, p->depth);
    if (p->kind == EW_ATTENTION_GAT) {
        gat_logits(w);
    } else {
        dots d =
            dots_of(w, EW_ATTENTION_SRC, EW_ATTENTION_DST, rows_of(w, EW_ATTENTION_EDGE), p->depth);
        d.attn = p->kind == EW_ATTENTION_GATV2 ? w->attn : NULL;
        d.slope = (real)p->factor;
        dots_into(logits, &d, w->shape.edges);
        for (int64_t at = 0, size = tile_size(&w->shape); !d.attn && at < size; at += LANES)
            real_store(logits + at, real_load(logits + at) * (real)p->factor);
    }
    if (w->heads[EW_ATTENTION_BIAS]) add_gathered(w, logits, EW_ATTENTION_BIAS);
    tile_pad(logits, &w->shape, -INFINITY);
}

INLINE void multiply_tiles(real *into, const real *by, const tile_shape *shape) {
    for (int64_t at = 0, size = tile_size(shape); at < size; at += LANES)
        real_store(into + at, real_load(into + at) * real_load(by + at));
}

/* A destination's saved statistics: `which` is 0 for the shifts and 1 for the reciprocal sums. */
INLINE real *statistics_of(const pass *w, int64_t node, int which) {
    return (real *)w->args[EW_ATTENTION_STATS] + node * w->problem->strides[EW_ATTENTION_STATS] +
           which * w->problem->heads + w->group * LANES;
}

/* Writes a tile to the piece's rows of an [edges][heads] output. */
INLINE void write_tile(const pass *w, int arg, const real *tile, vec factor) {
    tile_scatter((elem *)w->args[arg] + w->group * LANES, w->problem->heads,
                 w->edge_ids + w->piece.begin, tile, factor, &w->shape);
}

#endif
