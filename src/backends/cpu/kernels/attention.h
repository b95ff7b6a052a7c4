/* What attention's forward and backward kernels share: a pass over one group of heads, by
 * destination or by source, and the logits and dropout mask of its current piece.
 *
 * Backward recomputes each logit to the bit, from either side, so no weight can pass 1. */
#ifndef EW_CPU_ATTENTION_H
#define EW_CPU_ATTENTION_H

#include "backends/cpu/kernels/aggregate.h"
#include "backends/cpu/kernels/dots.h"
#include "launch/dropout.h"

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
    real *own_share; /* where a whole row's sums go, laid out as a share of a hub's partial */
    head_panels depth_cut, value_cut;
    dots logit_dots, value_dots;
    const gather *value_extra; /* what is added to the values that edges carry; may be NULL */
    ew_dropout dropout;

    /* The current piece. */
    ew_piece piece;
    int64_t node;
    tile_shape shape;
    gather piece_rows[EW_ATTENTION_FORWARD_ARGS]; /* by argument */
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

INLINE real *tile_of(const pass *w, int name) {
    assert(w->tiles);
    return w->tiles + name * w->tiling->groups.tile;
}

INLINE real *share_of(const pass *w, int64_t partial) {
    if (partial < 0) return w->own_share;
    return (real *)w->args[EW_ATTENTION_PARTIALS] + partial * w->tiling->common.partial +
           w->group * (SHARE_SUMS + 2 * w->tiling->sums);
}

INLINE bool is_per_edge(int arg) {
    return arg == EW_ATTENTION_EDGE || arg == EW_ATTENTION_BIAS || arg == EW_ATTENTION_WEIGHTS;
}

/* Whether all the piece's edges read the same row of an argument. */
INLINE bool is_own(const pass *w, int arg) {
    return !is_per_edge(arg) &&
           (arg == EW_ATTENTION_SRC || arg == EW_ATTENTION_VALUE) == w->by_source;
}

/* Makes `w->piece` current. Copying whole structs for each row would cost more than a short row's
 * arithmetic, so only the fields that change are set. */
INLINE void enter_piece(pass *w) {
    w->node = ew_id_at(w->row_ids, w->piece.row);
    w->shape.edges.count = w->piece.end - w->piece.begin;
    w->shape.edges.last = w->problem->rows.edges - 1 - w->piece.begin;
    UNROLL
    for (int arg = EW_ATTENTION_SRC; arg < EW_ATTENTION_FORWARD_ARGS; arg++) {
        if (arg == EW_ATTENTION_ATTN || arg == EW_ATTENTION_SEED || arg == EW_ATTENTION_STATS)
            continue;
        w->piece_rows[arg].index = (is_per_edge(arg) ? w->edge_ids : w->columns) + w->piece.begin;
        if (is_own(w, arg))
            w->piece_rows[arg].base = w->heads[arg] + w->node * w->problem->strides[arg];
    }
}

INLINE const gather *rows_of(const pass *w, int arg) { return &w->piece_rows[arg]; }

/* The stores of a result would otherwise wait for its cache lines one by one. */
INLINE void prefetch_result(const pass *w, int arg, int64_t depth) {
    if (!w->args[arg] || (w->tiling->common.stream && depth % LINE_ELEMS == 0)) return;
    const elem *row =
        (elem *)w->args[arg] + (w->node * w->problem->heads + w->group * LANES) * depth;
    for (int64_t d = 0; d < w->shape.heads * depth; d += LINE_ELEMS) __builtin_prefetch(row + d, 1);
}

/* In a reordered layout the hardware cannot guess which node's own row comes next. */
INLINE void prefetch_own(const pass *w, int arg, int64_t depth) {
    enum { ROWS_AHEAD = 2 };
    if (!w->row_ids || w->piece.row + ROWS_AHEAD >= w->rows || depth == 0) return;
    prefetch_elems(w->heads[arg] + w->row_ids[w->piece.row + ROWS_AHEAD] * w->problem->strides[arg],
                   w->shape.heads * depth);
}

/* A bias of -inf masks its edge whatever the logit, even NaN. */
INLINE void add_bias(const pass *w) {
    real *logits = tile_of(w, TILE_LOGIT), *biases = tile_of(w, TILE_SPARE);
    tile_gather(biases, *rows_of(w, EW_ATTENTION_BIAS), &w->shape, 0);
    for (int64_t at = 0, size = tile_size(&w->shape); at < size; at += LANES) {
        vec bias = real_load(biases + at);
        real_store(logits + at, vec_keep(bias != -INFINITY, real_load(logits + at)) + bias);
    }
}

INLINE void gat_logits(const pass *w) {
    real *logits = tile_of(w, TILE_LOGIT), *joint = tile_of(w, TILE_JOINT);
    const real *others = w->by_source ? tile_of(w, TILE_RECORD + EW_RECORD_ER) : joint;
    const real *edge = w->heads[EW_ATTENTION_EDGE] ? tile_of(w, TILE_SPARE) : NULL;
    if (!w->by_source) tile_gather(joint, *rows_of(w, EW_ATTENTION_SRC), &w->shape, 0);
    if (edge) tile_gather(tile_of(w, TILE_SPARE), *rows_of(w, EW_ATTENTION_EDGE), &w->shape, 0);
    vec own =
        heads_load(rows_of(w, w->by_source ? EW_ATTENTION_SRC : EW_ATTENTION_DST)->base, &w->shape);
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
        dots_into(logits, &w->logit_dots, &w->shape.edges);
        for (int64_t at = 0, size = tile_size(&w->shape); p->kind == EW_ATTENTION_DOT && at < size;
             at += LANES)
            real_store(logits + at, real_load(logits + at) * (real)p->factor);
    }
    if (w->heads[EW_ATTENTION_BIAS]) add_bias(w);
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
