/* Attention, as a sequence of passes over the edges.
 *
 * What lies between the passes is float32 and has a number for each edge and head, never a vector.
 * It is kept in the order of the walk, so that it moves in whole tiles, unless a pass by source
 * needs it too. Backward works the weights out again, to the bit. */
#include "backends/ascend/launch.h"
#include "launch/dropout.h"

typedef struct job {
    ew_context *context;
    const ew_attention_problem *p;
    const ew_ref *args;
    ew_ref attn;    /* dense */
    bool by_source; /* the passes' rows are sources */
} job;

static bool has(const job *j, int arg) { return ew_ref_present(j->args[arg]); }
static bool is_dot(const job *j) { return j->p->kind == EW_ATTENTION_DOT; }

static ew_ascend_lookup lookup_of(const job *j, int arg) {
    if (arg == EW_ATTENTION_SRC || arg == EW_ATTENTION_VALUE)
        return j->by_source ? EW_ASCEND_BY_ROW : EW_ASCEND_BY_COLUMN;
    if (arg == EW_ATTENTION_DST || arg == EW_ATTENTION_OUT)
        return j->by_source ? EW_ASCEND_BY_COLUMN : EW_ASCEND_BY_ROW;
    return arg == EW_ATTENTION_ATTN ? EW_ASCEND_BY_NOTHING : EW_ASCEND_BY_EDGE;
}

static int64_t depth_of(const job *j, int arg) {
    if (arg == EW_ATTENTION_VALUE || arg == EW_ATTENTION_OUT) return j->p->value_depth;
    return arg == EW_ATTENTION_BIAS || arg == EW_ATTENTION_WEIGHTS ? 1 : j->p->depth;
}

/* Rows of [heads, depth]. */
static ew_ascend_view input(const job *j, int arg) {
    return ew_ascend_view_of(arg == EW_ATTENTION_ATTN ? j->attn : j->args[arg], j->p->dtype,
                             lookup_of(j, arg), j->p->strides[arg], j->p->heads, depth_of(j, arg));
}

/* The output `arg`, which is shaped as `like` is. */
static ew_ascend_view output(const job *j, int arg, int like) {
    return ew_ascend_view_of(j->args[arg], j->p->dtype, lookup_of(j, like),
                             j->p->heads * depth_of(j, like), j->p->heads, depth_of(j, like));
}

static ew_ascend_view per_head(const job *j, ew_ascend_lookup by) {
    return ew_ascend_scratch(j->context, by, j->p->rows.edges, j->p->heads, 1);
}

/* Rows of [heads, 1] as rows of [1, heads], which is how softmax and dropout count heads. */
static ew_ascend_view flat(const job *j, ew_ascend_view view) {
    return ew_ascend_view_of(view.ref, (ew_dtype)view.array.dtype, (ew_ascend_lookup)view.array.by,
                             view.array.stride, 1, j->p->heads);
}

static ew_ascend_pass begin(const job *j, int64_t runs, int64_t terms) {
    const ew_rows *rows = j->by_source ? &j->p->source_rows : &j->p->rows;
    const ew_ref *args = j->by_source ? j->args + EW_ATTENTION_SOURCE_ROWS : j->args;
    ew_ascend_pass pass = ew_ascend_pass_over(j->context, rows, args, runs, terms);
    ew_dropout dropout = ew_dropout_of(0, j->p->dropout);
    pass.tiling.factor = (float)j->p->factor;
    pass.tiling.keep_scale = (float)dropout.scale;
    pass.tiling.keep_threshold = dropout.threshold;
    return pass;
}

/* A pass whose message starts as an input's row, or as a number for each head. */
static ew_ascend_pass from_input(const job *j, int arg) {
    ew_ascend_pass pass = begin(j, j->p->heads, depth_of(j, arg));
    ew_ascend_take(&pass, EW_ASCEND_LOAD, input(j, arg));
    return pass;
}

static ew_ascend_pass from_heads(const job *j, ew_ascend_view view) {
    ew_ascend_pass pass = begin(j, 1, j->p->heads);
    ew_ascend_take(&pass, EW_ASCEND_LOAD, flat(j, view));
    return pass;
}

static void drop_out(const job *j, ew_ascend_pass *pass) {
    ew_ascend_take(pass, EW_ASCEND_DROPOUT, (ew_ascend_view){j->args[EW_ATTENTION_SEED]});
}

/* The key with its edge's features; for the two GATs, what their leaky ReLU is given. */
static ew_ascend_pass from_keys(const job *j) {
    ew_ascend_pass pass = from_input(j, EW_ATTENTION_SRC);
    if (!is_dot(j)) ew_ascend_take(&pass, EW_ASCEND_ADD, input(j, EW_ATTENTION_DST));
    ew_ascend_take(&pass, EW_ASCEND_ADD, input(j, EW_ATTENTION_EDGE));
    return pass;
}

static ew_ascend_pass from_values(const job *j) {
    ew_ascend_pass pass = from_input(j, EW_ATTENTION_VALUE);
    if (is_dot(j)) ew_ascend_take(&pass, EW_ASCEND_ADD, input(j, EW_ATTENTION_EDGE));
    return pass;
}

static ew_ascend_view find_logits(const job *j) {
    ew_ascend_view logits = per_head(j, EW_ASCEND_BY_POSITION), bias = input(j, EW_ATTENTION_BIAS);
    ew_ascend_pass pass = from_keys(j);
    ew_ascend_apply(&pass, is_dot(j) ? EW_ASCEND_SCALE : EW_ASCEND_LEAKY);
    if (j->p->kind == EW_ATTENTION_GAT) {
        ew_ascend_take(&pass, EW_ASCEND_BIAS, bias);
        ew_ascend_to_edges(&pass, false, logits);
        return logits;
    }
    ew_ascend_take(&pass, EW_ASCEND_MUL,
                   input(j, is_dot(j) ? EW_ATTENTION_DST : EW_ATTENTION_ATTN));
    ew_ascend_to_edges(&pass, true, logits);
    if (has(j, EW_ATTENTION_BIAS)) {
        pass = from_heads(j, logits);
        ew_ascend_take(&pass, EW_ASCEND_BIAS, flat(j, bias));
        ew_ascend_to_edges(&pass, false, flat(j, logits));
    }
    return logits;
}

/* Before dropout. */
static ew_ascend_view find_weights(const job *j, ew_ref stats) {
    ew_ascend_view logits = find_logits(j), weights = per_head(j, EW_ASCEND_BY_POSITION);
    ew_ascend_pass pass = from_heads(j, logits);
    ew_ascend_normalise(&pass, EW_ASCEND_FORWARD, flat(j, weights), stats);
    return weights;
}

static void write_dropped(const job *j, ew_ascend_view weights, ew_ascend_view to) {
    ew_ascend_pass pass = from_heads(j, weights);
    drop_out(j, &pass);
    ew_ascend_to_edges(&pass, false, flat(j, to));
}

static job job_of(ew_context *context, const ew_attention_problem *p, const ew_ref *args) {
    job j = {context, p, args, args[EW_ATTENTION_ATTN]};
    int64_t size = ew_dtype_size(p->dtype), stride = p->strides[EW_ATTENTION_ATTN];
    if (!has(&j, EW_ATTENTION_ATTN) || stride == p->depth) return j;
    /* Its rows are the heads, which a panel needs side by side. */
    ew_copy_problem copy = {
        2, (int32_t)size, {p->heads, p->depth}, {stride * size, size}, {p->depth * size, size}};
    j.attn = ew_context_workspace(context, p->heads * p->depth * size);
    context->backend->solvers->copy(context, &copy, (ew_ref[]){args[EW_ATTENTION_ATTN], j.attn});
    return j;
}

void ew_ascend_attention(ew_context *context, const ew_attention_problem *p, const ew_ref *args) {
    if (!ew_ascend_accepts(context, p->dtype)) return;
    job j = job_of(context, p, args);
    ew_ascend_view weights = find_weights(&j, args[EW_ATTENTION_STATS]);
    if (has(&j, EW_ATTENTION_WEIGHTS))
        write_dropped(&j, weights, output(&j, EW_ATTENTION_WEIGHTS, EW_ATTENTION_WEIGHTS));
    if (has(&j, EW_ATTENTION_SEED)) write_dropped(&j, weights, weights);
    ew_ascend_pass pass = from_values(&j);
    ew_ascend_take(&pass, EW_ASCEND_MUL, weights);
    ew_ascend_to_rows(&pass, EW_REDUCE_SUM, output(&j, EW_ATTENTION_OUT, EW_ATTENTION_OUT),
                      (ew_ref){0});
}

/* The gradient of the logits, by edge id. */
static ew_ascend_view find_slopes(const job *j, ew_ascend_view weights) {
    ew_ascend_view sds = per_head(j, EW_ASCEND_BY_POSITION),
                   slopes = per_head(j, EW_ASCEND_BY_EDGE);
    ew_ascend_pass pass = from_values(j);
    ew_ascend_take(&pass, EW_ASCEND_MUL, input(j, EW_ATTENTION_OUT));
    ew_ascend_to_edges(&pass, true, sds);

    pass = from_heads(j, sds);
    ew_ascend_take(&pass, EW_ASCEND_ADD, flat(j, input(j, EW_ATTENTION_WEIGHTS)));
    drop_out(j, &pass);
    ew_ascend_take(&pass, EW_ASCEND_MUL, flat(j, weights));
    ew_ascend_to_edges(&pass, false, flat(j, sds));

    pass = from_heads(j, weights);
    ew_ascend_take(&pass, EW_ASCEND_LOAD, flat(j, sds));
    ew_ascend_normalise(&pass, EW_ASCEND_BACKWARD_SDS, flat(j, slopes), (ew_ref){0});
    return slopes;
}

/* What an edge adds to the gradient of the source's, the destination's or its own features. */
static ew_ascend_pass from_slopes(const job *j, int arg, ew_ascend_view slopes) {
    ew_ascend_pass pass =
        is_dot(j) && arg != EW_ATTENTION_DST ? from_input(j, EW_ATTENTION_DST) : from_keys(j);
    ew_ascend_apply(&pass, is_dot(j) ? EW_ASCEND_SCALE : EW_ASCEND_SLOPE);
    ew_ascend_take(&pass, EW_ASCEND_MUL, input(j, EW_ATTENTION_ATTN));
    ew_ascend_take(&pass, EW_ASCEND_MUL, slopes);
    return pass;
}

static void sum_into(const job *j, ew_ascend_pass *pass, int gradient, int of) {
    ew_ascend_to_rows(pass, EW_REDUCE_SUM, output(j, gradient, of), (ew_ref){0});
}

/* A sum over all edges: by destination, and then over one row whose edges are the destinations. */
static void attn_gradient(const job *j, ew_ascend_view slopes) {
    const ew_attention_problem *p = j->p;
    ew_ascend_view sums =
        ew_ascend_scratch(j->context, EW_ASCEND_BY_ROW, p->rows.rows, p->heads, p->depth);
    ew_ascend_pass pass = from_keys(j);
    ew_ascend_apply(&pass, EW_ASCEND_LEAKY);
    ew_ascend_take(&pass, EW_ASCEND_MUL, slopes);
    ew_ascend_to_rows(&pass, EW_REDUCE_SUM, sums, (ew_ref){0});

    pass = ew_ascend_pass_over(j->context, &(ew_rows){1, p->rows.rows, p->rows.rows}, NULL,
                               p->heads, p->depth);
    ew_ascend_take(&pass, EW_ASCEND_LOAD, ew_ascend_seen_by(sums, EW_ASCEND_BY_POSITION));
    sum_into(j, &pass, EW_ATTENTION_GRAD_ATTN, EW_ATTENTION_DST);
}

static void edge_gradient(const job *j, ew_ascend_view slopes, ew_ascend_view dropped) {
    ew_ascend_pass pass = from_slopes(j, EW_ATTENTION_EDGE, slopes);
    if (is_dot(j)) {
        ew_ascend_apply(&pass, EW_ASCEND_STASH);
        ew_ascend_take(&pass, EW_ASCEND_LOAD, input(j, EW_ATTENTION_OUT));
        ew_ascend_take(&pass, EW_ASCEND_MUL, dropped);
        ew_ascend_apply(&pass, EW_ASCEND_ADD_STASH);
    }
    ew_ascend_to_edges(&pass, false, output(j, EW_ATTENTION_GRAD_EDGE, EW_ATTENTION_EDGE));
}

void ew_ascend_attention_backward(ew_context *context, const ew_attention_problem *p,
                                  const ew_ref *args) {
    if (!ew_ascend_accepts(context, p->dtype)) return;
    job j = job_of(context, p, args);
    ew_ascend_view weights = find_weights(&j, (ew_ref){0}), slopes = find_slopes(&j, weights);
    ew_ascend_view dropped = {0};
    if (has(&j, EW_ATTENTION_GRAD_VALUE) || (is_dot(&j) && has(&j, EW_ATTENTION_GRAD_EDGE))) {
        dropped = per_head(&j, EW_ASCEND_BY_EDGE);
        write_dropped(&j, weights, dropped);
    }
    if (has(&j, EW_ATTENTION_GRAD_BIAS)) {
        ew_ascend_pass pass = from_heads(&j, slopes);
        ew_ascend_to_edges(&pass, false,
                           flat(&j, output(&j, EW_ATTENTION_GRAD_BIAS, EW_ATTENTION_BIAS)));
    }
    if (has(&j, EW_ATTENTION_GRAD_EDGE)) edge_gradient(&j, slopes, dropped);
    if (has(&j, EW_ATTENTION_GRAD_ATTN)) attn_gradient(&j, slopes);
    if (has(&j, EW_ATTENTION_GRAD_DST)) {
        ew_ascend_pass pass = from_slopes(&j, EW_ATTENTION_DST, slopes);
        sum_into(&j, &pass, EW_ATTENTION_GRAD_DST, EW_ATTENTION_DST);
    }
    j.by_source = true;
    if (has(&j, EW_ATTENTION_GRAD_SRC)) {
        ew_ascend_pass pass = from_slopes(&j, EW_ATTENTION_SRC, slopes);
        sum_into(&j, &pass, EW_ATTENTION_GRAD_SRC, EW_ATTENTION_SRC);
    }
    if (has(&j, EW_ATTENTION_GRAD_VALUE)) {
        ew_ascend_pass pass = from_input(&j, EW_ATTENTION_OUT);
        ew_ascend_take(&pass, EW_ASCEND_MUL, dropped);
        sum_into(&j, &pass, EW_ATTENTION_GRAD_VALUE, EW_ATTENTION_VALUE);
    }
}
