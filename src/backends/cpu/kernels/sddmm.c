/* SDDMM: out[e] = op(a[.], b[.]), as [edges][width], or for a dot the sum over the last dimension.
 *
 * Nothing is reduced over edges, so blocks are equal shares of the positions. Each goes through its
 * share in batches, whose operands are first looked up into plain index lists. */
#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/message.h"
#include "graph/graph.h"

typedef struct batch {
    const ew_message_tiling *tiling;
    edge_range edges;
    const int32_t *index[3]; /* by ew_lookup */
    gather a, b;
    const int32_t *select;
    elem *out;
    bool by_rows; /* rather than in the order of the edge ids */
    bool reordered, stream;
} batch;

INLINE const int32_t *select_row(const batch *w, int64_t i) {
    ew_operand select = w->tiling->problem.select;
    return w->select ? w->select + w->index[select.by][i] * select.stride : NULL;
}

INLINE void write_panel(const batch *shared, const panel *shared_panel, form f) {
    const batch w = *shared;
    const panel p = *shared_panel;
    const tail lanes = tail_of(f.masked ? lanes_of(&w.tiling->problem.broadcast) : LANES);
    const int64_t width = w.tiling->problem.width;
    const bool has_b = f.op != EW_OP_COPY_LHS;
    for (int64_t i = 0; i < w.edges.count; i++) {
        if (w.edges.ahead) {
            int64_t next = later(w.edges, i);
            prefetch_panel(row_at(&w.a, next), p.a, f.count, 0, f.one_a ? 1 : lanes.count);
            if (has_b)
                prefetch_panel(row_at(&w.b, next), p.b, f.count, 0, f.one_b ? 1 : lanes.count);
        }
        int64_t edge = w.index[EW_BY_EDGE][i];
        vec m[EW_PANEL];
        form_message(m, f, &p, lanes, row_at(&w.a, i), has_b ? row_at(&w.b, i) : NULL,
                     f.general ? select_row(&w, i) : NULL, edge);
        store_panel(w.out + edge * width, m, f, &p, lanes.count, w.stream);
    }
}

static void write_vectors(const batch *w) {
    const ew_message_problem *problem = &w->tiling->problem;
    bool copy = w->tiling->key == EW_KEY_COPY && problem->width >= LANES;
    ew_broadcast shape = panel_shape(problem);
    panel p;
    for (panel_cursor cursor = panels_of(&shape);
         next_panel(&cursor, copy ? EW_PANEL : EW_HALF_PANEL, &p);) {
        if (p.count > EW_HALF_PANEL)
            write_panel(w, &p, (form){.count = EW_PANEL});
        else if (p.count > 2)
            write_panel(w, &p, general_form(problem, EW_HALF_PANEL));
        else if (p.count == 2)
            write_panel(w, &p, general_form(problem, 2));
        else
            write_panel(w, &p, general_form(problem, 1));
    }
}

INLINE void write_scalars_with(const batch *shared, ew_op op) {
    const batch w = *shared;
    for (int64_t i = 0; i < w.edges.count; i++) {
        real a = elem_load(row_at(&w.a, i)),
             b = op == EW_OP_COPY_LHS ? 0 : elem_load(row_at(&w.b, i));
        elem_store(w.out + w.index[EW_BY_EDGE][i], op == EW_OP_COPY_LHS ? a
                                                   : op == EW_OP_ADD    ? a + b
                                                   : op == EW_OP_SUB    ? a - b
                                                   : op == EW_OP_MUL    ? a * b
                                                                        : a / b);
    }
}

static void write_scalars(const batch *w) {
    switch (w->tiling->problem.op) {
    case EW_OP_ADD: write_scalars_with(w, EW_OP_ADD); break;
    case EW_OP_SUB: write_scalars_with(w, EW_OP_SUB); break;
    case EW_OP_MUL: write_scalars_with(w, EW_OP_MUL); break;
    case EW_OP_DIV: write_scalars_with(w, EW_OP_DIV); break;
    default: write_scalars_with(w, EW_OP_COPY_LHS);
    }
}

/* The heads are the runs along the last dimension but one, a vector's worth at a time. */
static void write_dots(const batch *w) {
    const ew_message_problem *problem = &w->tiling->problem;
    const ew_broadcast *shape = &problem->broadcast;
    const int32_t *edge_ids = w->index[EW_BY_EDGE];
    int outer = shape->rank - 2;
    int64_t in_line = outer < 0 ? 1 : shape->shape[outer], width = problem->width;
    real tile[(EW_BATCH + 1) * LANES];
    for (int32_t run = 0, heads; run < width; run += heads) {
        heads = (int32_t)ew_min(in_line - run % in_line, LANES);
        gather operands[2] = {w->a, w->b}, written = {w->out + run, width, edge_ids};
        for (int o = 0; o < 2; o++) operands[o].base += ew_broadcast_start(shape, o, run);
        /* The operand that is gathered from afar goes first. By rows, the output is scattered too.
         */
        int far = problem->a.by == EW_BY_EDGE || (w->by_rows && problem->a.by == EW_BY_ROW);
        dots d = {.a = &operands[far],
                  .b = &operands[!far],
                  .b_is_far = !w->by_rows && w->edges.ahead,
                  .b_in_runs = w->reordered,
                  .written = w->by_rows ? &written : NULL,
                  .a_step = outer < 0 ? 0 : shape->strides[far][outer],
                  .b_step = outer < 0 ? 0 : shape->strides[!far][outer],
                  .heads = heads,
                  .pitch = 1,
                  .depth = shape->shape[shape->rank - 1]};
        while (d.pitch < heads) d.pitch *= 2;
        dots_into(tile, &d, &w->edges);
        elem *out = w->out + run;
        if (d.heads == 1)
            for (int64_t i = 0; i < w->edges.count; i++)
                elem_store(out + edge_ids[i] * width, tile[i]);
        else
            for (int64_t i = 0; i < w->edges.count; i++)
                vec_store_some(out + edge_ids[i] * width, real_load(tile + i * d.pitch), d.heads);
    }
}

/* The gradient of a max or min by a weight. */
static void write_selected_dots(const batch *w) {
    const ew_message_problem *problem = &w->tiling->problem;
    int64_t depth = problem->broadcast.shape[problem->broadcast.rank - 1];
    tail rest = tail_of((int)(depth % LANES));
    for (int64_t i = 0; i < w->edges.count; i++)
        for (int32_t run = 0; run < problem->width; run++) {
            const elem *a = row_at(&w->a, i) + ew_broadcast_start(&problem->broadcast, 0, run);
            const elem *b = row_at(&w->b, i) + ew_broadcast_start(&problem->broadcast, 1, run);
            const int32_t *select = select_row(w, i) + run * depth;
            int64_t edge = w->index[EW_BY_EDGE][i], at = 0;
            vec sum = vec_splat(0);
            for (; at + LANES <= depth; at += LANES)
                sum += vec_keep(ids_load(select + at, LANES) == (lane_int)edge,
                                vec_load(a + at) * vec_load(b + at));
            if (rest.count)
                sum += vec_keep(ids_load(select + at, rest.count) == (lane_int)edge,
                                vec_load_tail(a + at, rest) * vec_load_tail(b + at, rest));
            elem_store(w->out + edge * problem->width + run, vec_fold_sum(sum, 1)[0]);
        }
}

/* The node of each of `count` positions from `first` on, written a vector at a time so that most
 * rows need no loop: `nodes` has that much to spare. Returns the row of the first position. */
static int64_t list_rows(int32_t *nodes, void *const *args, int64_t row, int64_t first,
                         int64_t count) {
    const int32_t *offsets = args[EW_ROWS_OFFSETS];
    while (offsets[row + 1] <= first) row++;
    for (int64_t r = row, i = 0, stop; i < count; r++, i = stop) {
        idvec node = (idvec){0} + (int32_t)ew_id_at(args[EW_ROWS_ROW_IDS], r);
        stop = ew_min(offsets[r + 1] - first, count);
        do memcpy(nodes + i, &node, sizeof node);
        while ((i += LANES) < stop);
    }
    return row;
}

ew_status VARIANT(sddmm)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const ew_message_tiling *t = tiling;
    const ew_message_problem *problem = &t->problem;
    const int32_t *offsets = args[EW_ROWS_OFFSETS], *columns = args[EW_ROWS_COLUMNS];
    const int32_t *edge_ids = args[EW_ROWS_EDGE_IDS], *row_ids = args[EW_ROWS_ROW_IDS];
    batch w = {.tiling = t,
               .edges.ahead = t->common.ahead,
               .a = {args[EW_MESSAGE_A], problem->a.stride, NULL},
               .b = {args[EW_MESSAGE_B], problem->b.stride, NULL},
               .select = args[EW_MESSAGE_SELECT],
               .out = args[EW_MESSAGE_OUT],
               .by_rows = offsets != NULL,
               .reordered = offsets && row_ids,
               .stream = may_stream(&t->common, args[EW_MESSAGE_OUT])};
    int32_t nodes[EW_BATCH + EW_MAX_AHEAD + LANES], counting[EW_BATCH + EW_MAX_AHEAD];
    int64_t edges = problem->rows.edges, first = ew_block_begin(block, edges);
    int64_t row = offsets ? ew_row_at(offsets, problem->rows.rows, first) : 0;
    for (int64_t end = ew_block_end(block, edges); first < end; first += EW_BATCH) {
        w.edges.count = ew_min(end - first, EW_BATCH);
        int64_t listed = ew_min(w.edges.count + w.edges.ahead, edges - first);
        assert(w.edges.count > 0 && listed >= w.edges.count);
        w.edges.last = listed - 1;
        if (offsets) row = list_rows(nodes, args, row, first, listed);
        for (int32_t i = 0; !edge_ids && i < listed; i++) counting[i] = (int32_t)first + i;
        w.index[EW_BY_ROW] = offsets ? nodes : row_ids ? row_ids + first : counting;
        w.index[EW_BY_COLUMN] = columns ? columns + first : NULL;
        w.index[EW_BY_EDGE] = edge_ids ? edge_ids + first : counting;
        w.a.index = w.index[problem->a.by];
        w.b.index = w.index[problem->b.by];
        if (problem->op == EW_OP_DOT)
            (w.select ? write_selected_dots : write_dots)(&w);
        else
            (t->key == EW_KEY_SCALAR ? write_scalars : write_vectors)(&w);
    }
    if (w.stream) stream_fence();
    return EW_OK;
}
