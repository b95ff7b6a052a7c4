/* Softmax over each row's edges, for [edges][heads], and its gradient y (g - sum(y g)). */
#include <math.h>

#include "backends/reference/reference.h"

typedef struct column {
    const ew_softmax_problem *p;
    void *const *args;
    int64_t begin, end, f;
} column;

static double get(const column *c, int arg, int64_t position) {
    int64_t stride = arg == EW_SOFTMAX_IN ? c->p->in_stride : c->p->grad_stride;
    int64_t edge = ew_id_at(c->args[EW_ROWS_EDGE_IDS], position);
    return ew_load_float(c->args[arg], c->p->dtype, edge * stride + c->f);
}

static void put(const column *c, int64_t position, double value) {
    int64_t edge = ew_id_at(c->args[EW_ROWS_EDGE_IDS], position);
    ew_store_float(c->args[EW_SOFTMAX_OUT], c->p->dtype, edge * c->p->width + c->f, value);
}

/* y = exp(x - max x) / sum, and 0 where every x is -inf. */
static void forward(const column *c) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = c->begin; i < c->end; i++) largest = fmax(largest, get(c, EW_SOFTMAX_IN, i));
    if (largest == -INFINITY) largest = 0;
    for (int64_t i = c->begin; i < c->end; i++) sum += exp(get(c, EW_SOFTMAX_IN, i) - largest);
    for (int64_t i = c->begin; i < c->end; i++)
        put(c, i, sum == 0 ? 0 : exp(get(c, EW_SOFTMAX_IN, i) - largest) / sum);
}

/* dx = y (dy - sum of y dy). */
static void backward(const column *c) {
    double mean = 0;
    for (int64_t i = c->begin; i < c->end; i++)
        mean += get(c, EW_SOFTMAX_IN, i) * get(c, EW_SOFTMAX_GRAD, i);
    for (int64_t i = c->begin; i < c->end; i++)
        put(c, i, get(c, EW_SOFTMAX_IN, i) * (get(c, EW_SOFTMAX_GRAD, i) - mean));
}

ew_status ew_reference_softmax(const void *tiling, void *const *args, ew_block block,
                               void *scratch) {
    (void)block, (void)scratch;
    const ew_softmax_problem *p = tiling;
    for (int64_t row = 0; row < p->rows.rows; row++)
        for (int64_t f = 0; f < p->width; f++) {
            column c = {p, args, ew_row_begin(args, row), ew_row_begin(args, row + 1), f};
            (args[EW_SOFTMAX_GRAD] ? backward : forward)(&c);
        }
    return EW_OK;
}
