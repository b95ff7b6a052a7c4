/* Attention and its gradients, one destination and head at a time: the softmax of the in-edges'
 * logits weighs their values. docs/operators.md has each kind's logit and shapes. */
#include <math.h>

#include "backends/reference/reference.h"
#include "launch/dropout.h"

enum { GRADIENTS = EW_ATTENTION_GRAD_BIAS - EW_ATTENTION_GRAD_SRC + 1 };

/* One head of one destination v, and the edge e: u -> v that is being looked at. */
typedef struct site {
    const ew_attention_problem *p;
    void *const *args;
    int64_t v, h, begin, end, u, e;
    double largest, inverse_sum;
} site;

static void move_to(site *s, int64_t position) {
    s->u = ew_id_at(s->args[EW_ROWS_COLUMNS], position);
    s->e = ew_id_at(s->args[EW_ROWS_EDGE_IDS], position);
}

static int64_t depth_of(const ew_attention_problem *p, int arg) {
    if (arg == EW_ATTENTION_VALUE || arg == EW_ATTENTION_OUT) return p->value_depth;
    return arg == EW_ATTENTION_BIAS || arg == EW_ATTENTION_WEIGHTS ? 1 : p->depth;
}

static int64_t row_of(const site *s, int arg) {
    if (arg == EW_ATTENTION_SRC || arg == EW_ATTENTION_VALUE) return s->u;
    if (arg == EW_ATTENTION_DST || arg == EW_ATTENTION_OUT) return s->v;
    return arg == EW_ATTENTION_ATTN ? 0 : s->e;
}

/* Element [this site's row, h, d] of an argument; 0 if it is absent. */
static double get(const site *s, int arg, int64_t d) {
    if (!s->args[arg]) return 0;
    int64_t head_stride = arg == EW_ATTENTION_ATTN ? s->p->strides[arg] : depth_of(s->p, arg);
    return ew_load_float(s->args[arg], s->p->dtype,
                         row_of(s, arg) * s->p->strides[arg] + s->h * head_stride + d);
}

static int64_t dense_index(const site *s, int arg, int64_t d) {
    return (row_of(s, arg) * s->p->heads + s->h) * depth_of(s->p, arg) + d;
}

static double joint(const site *s, int64_t d) {
    return get(s, EW_ATTENTION_SRC, d) + get(s, EW_ATTENTION_DST, d) + get(s, EW_ATTENTION_EDGE, d);
}

static double slope_at(const site *s, double z) { return z > 0 ? 1 : s->p->factor; }

static double keyed(const site *s, int64_t d) {
    return get(s, EW_ATTENTION_SRC, d) + get(s, EW_ATTENTION_EDGE, d);
}

static double carried(const site *s, int64_t d) {
    return get(s, EW_ATTENTION_VALUE, d) +
           (s->p->kind == EW_ATTENTION_DOT ? get(s, EW_ATTENTION_EDGE, d) : 0);
}

static double outer_factor(const site *s, int64_t d) {
    return s->p->kind == EW_ATTENTION_GATV2 ? get(s, EW_ATTENTION_ATTN, d) : 1;
}

static double logit(const site *s) {
    if (get(s, EW_ATTENTION_BIAS, 0) == -INFINITY) return -INFINITY;
    double sum = 0;
    for (int64_t d = 0; d < s->p->depth; d++)
        sum += s->p->kind == EW_ATTENTION_DOT
                   ? s->p->factor * get(s, EW_ATTENTION_DST, d) * keyed(s, d)
                   : outer_factor(s, d) * slope_at(s, joint(s, d)) * joint(s, d);
    return sum + get(s, EW_ATTENTION_BIAS, 0);
}

static double weight(const site *s) { return exp(logit(s) - s->largest) * s->inverse_sum; }

static double kept(const site *s) {
    if (s->p->dropout == 0) return 1;
    ew_dropout dropout = ew_dropout_of(*(const int64_t *)s->args[EW_ATTENTION_SEED], s->p->dropout);
    return ew_dropout_factor(&dropout, s->e, s->h);
}

/* Both passes work the statistics out afresh, so neither depends on their rounding. */
static site site_of(const ew_attention_problem *p, void *const *args, int64_t row, int64_t h) {
    site s = {p,
              args,
              ew_look_up(args, EW_BY_ROW, row, 0),
              h,
              ew_row_begin(args, row),
              ew_row_begin(args, row + 1),
              .largest = -INFINITY,
              .inverse_sum = 1};
    for (int64_t i = s.begin; i < s.end; i++) {
        move_to(&s, i);
        s.largest = fmax(s.largest, logit(&s));
    }
    if (s.largest == -INFINITY) s.largest = 0;
    double sum = 0;
    for (int64_t i = s.begin; i < s.end; i++) {
        move_to(&s, i);
        sum += weight(&s);
    }
    s.inverse_sum = sum == 0 ? 0 : 1 / sum;
    return s;
}

static void forward(site *s, double *sums) {
    const ew_attention_problem *p = s->p;
    void *stats = s->args[EW_ATTENTION_STATS], *weights = s->args[EW_ATTENTION_WEIGHTS];
    if (stats) {
        ew_dtype wide = ew_dtype_widened(p->dtype);
        ew_store_float(stats, wide, 2 * s->v * p->heads + s->h, s->largest);
        ew_store_float(stats, wide, (2 * s->v + 1) * p->heads + s->h, s->inverse_sum);
    }
    for (int64_t d = 0; d < p->value_depth; d++) sums[d] = 0;
    for (int64_t i = s->begin; i < s->end; i++) {
        move_to(s, i);
        double w = weight(s) * kept(s);
        if (weights) ew_store_float(weights, p->dtype, dense_index(s, EW_ATTENTION_WEIGHTS, 0), w);
        for (int64_t d = 0; d < p->value_depth; d++) sums[d] += w * carried(s, d);
    }
    for (int64_t d = 0; d < p->value_depth; d++)
        ew_store_float(s->args[EW_ATTENTION_OUT], p->dtype, dense_index(s, EW_ATTENTION_OUT, d),
                       sums[d]);
}

ew_status ew_reference_attention(const void *tiling, void *const *args, ew_block block,
                                 void *scratch) {
    (void)block;
    const ew_attention_problem *p = tiling;
    for (int64_t row = 0; row < p->rows.rows; row++)
        for (int64_t h = 0; h < p->heads; h++) {
            site s = site_of(p, args, row, h);
            forward(&s, scratch);
        }
    return EW_OK;
}

static int64_t elements_of(const ew_attention_problem *p, int arg) {
    site counts = {.u = p->source_rows.rows, .v = p->rows.rows, .e = p->rows.edges};
    int64_t rows = arg == EW_ATTENTION_ATTN ? 1 : row_of(&counts, arg);
    return ew_size_product(rows, p->heads * depth_of(p, arg));
}

int64_t ew_reference_gradient_sums(const ew_attention_problem *problem) {
    int64_t total = 0;
    for (int i = 0; i < GRADIENTS; i++) total += elements_of(problem, EW_ATTENTION_SRC + i);
    return total;
}

static void add(const site *s, double *const *sums, int arg, int64_t d, double term) {
    if (sums[arg]) sums[arg][dense_index(s, arg, d)] += term;
}

/* The derivative of the loss by this edge's weight, before dropout. */
static double by_weight(const site *s) {
    double sum = get(s, EW_ATTENTION_WEIGHTS, 0);
    for (int64_t d = 0; d < s->p->value_depth; d++)
        sum += get(s, EW_ATTENTION_OUT, d) * carried(s, d);
    return sum * kept(s);
}

static void backward_edge(const site *s, double *const *sums, double mean) {
    bool dot = s->p->kind == EW_ATTENTION_DOT;
    double w = weight(s), by_logit = w * (by_weight(s) - mean);
    add(s, sums, EW_ATTENTION_BIAS, 0, by_logit);
    for (int64_t d = 0; d < s->p->value_depth; d++) {
        double term = w * kept(s) * get(s, EW_ATTENTION_OUT, d);
        add(s, sums, EW_ATTENTION_VALUE, d, term);
        if (dot) add(s, sums, EW_ATTENTION_EDGE, d, term);
    }
    for (int64_t d = 0; d < s->p->depth; d++) {
        double z = joint(s, d), by_joint = by_logit * slope_at(s, z) * outer_factor(s, d);
        double by_src = dot ? by_logit * s->p->factor * get(s, EW_ATTENTION_DST, d) : by_joint;
        add(s, sums, EW_ATTENTION_SRC, d, by_src);
        add(s, sums, EW_ATTENTION_EDGE, d, by_src);
        add(s, sums, EW_ATTENTION_DST, d, dot ? by_logit * s->p->factor * keyed(s, d) : by_joint);
        add(s, sums, EW_ATTENTION_ATTN, d, by_logit * slope_at(s, z) * z);
    }
}

ew_status ew_reference_attention_backward(const void *tiling, void *const *args, ew_block block,
                                          void *scratch) {
    (void)block;
    const ew_attention_problem *p = tiling;
    double *sums[EW_ATTENTION_FORWARD_ARGS] = {0}, *next = scratch;
    for (int i = 0; i < GRADIENTS; i++) {
        if (!args[EW_ATTENTION_GRAD_SRC + i]) continue;
        sums[EW_ATTENTION_SRC + i] = next;
        for (int64_t k = elements_of(p, EW_ATTENTION_SRC + i); k > 0; k--) *next++ = 0;
    }
    for (int64_t row = 0; row < p->rows.rows; row++)
        for (int64_t h = 0; h < p->heads; h++) {
            site s = site_of(p, args, row, h);
            double mean = 0;
            for (int64_t i = s.begin; i < s.end; i++) {
                move_to(&s, i);
                mean += weight(&s) * by_weight(&s);
            }
            for (int64_t i = s.begin; i < s.end; i++) {
                move_to(&s, i);
                backward_edge(&s, sums, mean);
            }
        }
    for (int i = 0; i < GRADIENTS; i++) {
        int arg = EW_ATTENTION_SRC + i;
        for (int64_t k = 0; sums[arg] && k < elements_of(p, arg); k++)
            ew_store_float(args[EW_ATTENTION_GRAD_SRC + i], p->dtype, k, sums[arg][k]);
    }
    return EW_OK;
}
