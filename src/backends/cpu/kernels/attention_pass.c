/* Setting up one pass of attention over a group of heads, writing its rows, and dropout's mask. */
#include "backends/cpu/kernels/attention.h"

static void point_at_group(pass *w) {
    const ew_attention_problem *p = w->problem;
    const int64_t depths[EW_ATTENTION_FORWARD_ARGS] = {[EW_ATTENTION_SRC] = p->depth,
                                                       [EW_ATTENTION_DST] = p->depth,
                                                       [EW_ATTENTION_EDGE] = p->depth,
                                                       [EW_ATTENTION_ATTN] =
                                                           p->strides[EW_ATTENTION_ATTN],
                                                       [EW_ATTENTION_VALUE] = p->value_depth,
                                                       [EW_ATTENTION_OUT] = p->value_depth,
                                                       [EW_ATTENTION_BIAS] = 1,
                                                       [EW_ATTENTION_WEIGHTS] = 1};
    for (int arg = EW_ATTENTION_SRC; arg < EW_ATTENTION_FORWARD_ARGS; arg++)
        if (w->args[arg])
            w->heads[arg] = (const elem *)w->args[arg] + w->group * LANES * depths[arg];
    const elem *attn = w->heads[EW_ATTENTION_ATTN];
    for (int64_t h = 0; attn && h < w->shape.heads; h++)
        for (int64_t d = 0; d < p->depth; d++)
            w->attn[h * p->depth + d] = elem_load(attn + h * p->strides[EW_ATTENTION_ATTN] + d);
}

/* The operand that is gathered from afar goes first. Turning a dot round changes no bit, unless it
 * has an extra, which must be added to the source's row on both sides. */
static dots dots_of(const pass *w, int of_source, int of_destination, const gather *extra,
                    int64_t depth) {
    bool turned = w->by_source && !extra;
    dots d = {.a = rows_of(w, turned ? of_destination : of_source),
              .b = rows_of(w, turned ? of_source : of_destination),
              .extra = extra,
              .a_step = depth,
              .b_step = depth,
              .heads = w->shape.heads,
              .pitch = w->shape.pitch,
              .depth = depth};
    d.b_is_far = w->by_source && extra;
    return d;
}

static void plan_dots(pass *w) {
    const ew_attention_problem *p = w->problem;
    for (int arg = EW_ATTENTION_SRC; arg < EW_ATTENTION_FORWARD_ARGS; arg++)
        w->piece_rows[arg] = (gather){w->heads[arg], is_own(w, arg) ? 0 : p->strides[arg], NULL};
    const gather *edge = w->heads[EW_ATTENTION_EDGE] ? rows_of(w, EW_ATTENTION_EDGE) : NULL;
    w->value_extra = p->kind == EW_ATTENTION_DOT ? edge : NULL;
    w->value_dots =
        dots_of(w, EW_ATTENTION_VALUE, EW_ATTENTION_OUT, w->value_extra, p->value_depth);
    w->logit_dots = dots_of(w, EW_ATTENTION_SRC, EW_ATTENTION_DST, edge, p->depth);
    w->logit_dots.attn = p->kind == EW_ATTENTION_GATV2 ? w->attn : NULL;
    w->logit_dots.slope = (real)p->factor;
}

void begin_pass(pass *w, const ew_attention_tiling *tiling, void *const *args, ew_block block,
                void *scratch, bool by_source, bool backward, int64_t group) {
    const ew_attention_problem *p = &tiling->problem;
    void *const *layout = by_source ? args + EW_ATTENTION_SOURCE_ROWS : args;
    const ew_rows *rows = by_source ? &p->source_rows : &p->rows;
    *w = (pass){.tiling = tiling,
                .problem = p,
                .args = args,
                .by_source = by_source,
                .columns = layout[EW_ROWS_COLUMNS],
                .edge_ids = layout[EW_ROWS_EDGE_IDS],
                .row_ids = layout[EW_ROWS_ROW_IDS],
                .rows = rows->rows,
                .group = group,
                .walk = ew_walk_of(layout[EW_ROWS_OFFSETS], rows, block),
                .tiles = scratch,
                .shape = {.edges.ahead = tiling->common.ahead,
                          .heads = (int)ew_min(p->heads - group * LANES, LANES),
                          .pitch = tiling->groups.pitch}};
    w->own_share = tile_of(w, backward ? EW_BACKWARD_TILES : EW_FORWARD_TILES);
    w->attn = w->own_share + SHARE_SUMS + 2 * tiling->sums;
    panel *panels = (panel *)(w->attn + tiling->sums);
    w->depth_cut = cut_heads(panels, w->shape.heads, p->depth);
    w->value_cut = cut_heads(panels + tiling->panels, w->shape.heads, p->value_depth);
    if (p->dropout > 0)
        w->dropout = ew_dropout_of(*(const int64_t *)args[EW_ATTENTION_SEED], p->dropout);
    point_at_group(w);
    plan_dots(w);
}

void write_heads(const pass *w, int arg, int64_t depth, const real *sums, const real *factors) {
    if (!w->args[arg]) return;
    elem *row = (elem *)w->args[arg] + (w->node * w->problem->heads + w->group * LANES) * depth;
    bool stream = depth % LINE_ELEMS == 0 && may_stream(&w->tiling->common, row);
    int64_t runs = factors ? w->shape.heads : 1, length = factors ? depth : w->shape.heads * depth;
    for (int64_t h = 0; h < runs; h++, row += length, sums += length) {
        vec factor = vec_splat(factors ? factors[h] : 1);
        int64_t d = 0;
        for (; stream && d < length; d += LANES) vec_stream(row + d, real_load(sums + d) * factor);
        for (; d + LANES <= length; d += LANES) vec_store(row + d, real_load(sums + d) * factor);
        if (d < length) vec_store_tail(row + d, real_load(sums + d) * factor, (int)(length - d));
    }
}

/* ew_dropout_factor for a whole tile. */
void draw_mask(const pass *w) {
    const int32_t *edge_ids = w->edge_ids + w->piece.begin;
    int64_t pitch = w->shape.pitch, count = w->shape.edges.count;
    int shift = __builtin_ctz((unsigned)pitch);
    hashvec head_keys;
    UNROLL
    for (int l = 0; l < LANES; l++)
        head_keys[l] = ew_dropout_head_key(&w->dropout, w->group * LANES + (l & (pitch - 1)));
    real *keep = tile_of(w, TILE_KEEP);
    for (int64_t i = 0; i < count; i += LANES >> shift, keep += LANES) {
        hashvec draw = (hashvec){0} + (uint32_t)edge_ids[i];
        if (pitch < LANES) {
            UNROLL
            for (int l = 1; l < LANES; l++)
                draw[l] = (uint32_t)edge_ids[ew_min(i + (l >> shift), count - 1)];
        }
        draw += w->dropout.edge_key;
        EW_DROPOUT_MIX(draw);
        draw ^= head_keys;
        EW_DROPOUT_MIX(draw);
        ivec kept = __builtin_convertvector((idvec)(draw >> 8) >= w->dropout.threshold, ivec);
        real_store(keep, vec_keep(kept, vec_splat((real)w->dropout.scale)));
    }
}
