/* The contract's hard cases with their right values spelt out, through the public API, on every
 * back end and dtype. */
#include "harness.h"

static ew_runtime *runtime;
static ew_dtype dtype;
static guarded made[32];
static int made_count;

static const ew_tensor *tensor_of(ew_tensor like, int64_t period, const double *values) {
    CHECK(made_count < EW_COUNT_OF(made));
    guarded *tensor = &made[made_count++];
    *tensor = guarded_like(&like, DENSE);
    for (int64_t i = 0; values && i < ew_tensor_elements(&like); i++)
        put(&tensor->view, i, values[i % period]);
    return &tensor->view;
}

#define LIST(...)                                                                                  \
    EW_COUNT_OF(((double[]){__VA_ARGS__})), (double[]) { __VA_ARGS__ }
#define FILLED(like, ...) tensor_of(like, LIST(__VA_ARGS__))
#define EMPTY(like) tensor_of(like, 1, NULL)

/* The listed values repeat to fill the tensor. */
static void expect_at(int line, const ew_tensor *tensor, int64_t period, const double *values) {
    for (int64_t i = 0; i < ew_tensor_elements(tensor); i++) {
        double got = get(tensor, i), want = values[i % period];
        if (got != want && !(isnan(got) && isnan(want)))
            test_fail(__FILE__, line, "element %" PRId64 " is %g, not %g", i, got, want);
    }
}
#define EXPECT(tensor, ...) expect_at(__LINE__, tensor, LIST(__VA_ARGS__))

static ew_graph *graph;

static void use_graph(const ew_tensor *src, const ew_tensor *dst, int64_t sources,
                      int64_t destinations) {
    CHECK_OK(ew_graph_create(runtime, src, dst, sources, destinations, &graph));
}

/* `edges` edges from source 0 into destination 0; destination 1 has none. */
static void use_bundle(int64_t edges) {
    const ew_tensor *zeros = FILLED(SHAPED(EW_INT32, edges), 0);
    use_graph(zeros, zeros, 1, 2);
}

static const ew_tensor *reduced(ew_reduce reduce, const ew_tensor *rows, const ew_tensor *winners) {
    const ew_tensor *out = EMPTY(SHAPED(dtype, 2, rows->shape[1]));
    CHECK_OK(ew_spmm(runtime, graph, EW_OP_COPY_RHS, reduce, NULL, rows, out, winners));
    return out;
}

static void sums_are_wide(void) {
    use_bundle(4096);
    const ew_tensor *ones = FILLED(SHAPED(dtype, 4096, 1), 1), *out = EMPTY(SHAPED(dtype, 2, 1));
    EXPECT(reduced(EW_REDUCE_SUM, ones, NULL), 4096, 0);
    CHECK_OK(
        ew_scatter(runtime, EW_REDUCE_SUM, ones, FILLED(SHAPED(EW_INT64, 4096), 1), out, NULL));
    EXPECT(out, 0, 4096);
    EXPECT(reduced(EW_REDUCE_MEAN, FILLED(SHAPED(dtype, 4096, 2), 64, 128), NULL), 64, 128, 0, 0);
}

static void error_does_not_grow_with_degree(void) {
    if (dtype != EW_FLOAT32) return;
    enum { EDGES = 300000 };
    use_bundle(EDGES);
    for (int64_t width = 1; width <= 3; width += 2) {
        const ew_tensor *tenths = FILLED(SHAPED(dtype, EDGES, width), 0.1);
        CHECK(fabs(get(reduced(EW_REDUCE_MEAN, tenths, NULL), 0) - 0.1) < 3e-7);
        const ew_tensor *out = EMPTY(SHAPED(dtype, 1, width));
        CHECK_OK(ew_scatter(runtime, EW_REDUCE_MEAN, tenths, FILLED(SHAPED(EW_INT32, EDGES), 0),
                            out, NULL));
        CHECK(fabs(get(out, 0) - 0.1) < 3e-7);
    }
}

static void extremes(void) {
    use_bundle(3);
    const ew_tensor *winners = EMPTY(SHAPED(EW_INT32, 2, 5));
    const ew_tensor *rows = FILLED(SHAPED(dtype, 3, 5), -3, 1, -INFINITY, 5, 0, /**/
                                   -4, NAN, -INFINITY, 5, INFINITY,             /**/
                                   -3, NAN, -INFINITY, 2, 1);
    for (int with = 0; with < 2; with++) {
        EXPECT(reduced(EW_REDUCE_MIN, rows, with ? winners : NULL), -4, NAN, -INFINITY, 2, 0, 0, 0,
               0, 0, 0);
        EXPECT(reduced(EW_REDUCE_MAX, rows, with ? winners : NULL), -3, NAN, -INFINITY, 5, INFINITY,
               0, 0, 0, 0, 0);
    }
    EXPECT(winners, 0, 1, 0, 0, 1, -1, -1, -1, -1, -1);
    const ew_tensor *grad = EMPTY(SHAPED(dtype, 3, 5)), *ones = FILLED(SHAPED(dtype, 2, 5), 1);
    ew_message back = {EW_OP_COPY_LHS, ones, EW_DST, .select = winners, .select_side = EW_DST};
    CHECK_OK(ew_propagate(runtime, graph, &back, EW_REDUCE_SUM, EW_EDGE, grad, NULL));
    EXPECT(grad, 1, 0, 1, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0);
}

static void softmax_of_equal_logits(void) {
    use_bundle(512);
    const ew_tensor *out = EMPTY(SHAPED(dtype, 512, 4)), *grad = EMPTY(SHAPED(dtype, 512, 4));
    CHECK_OK(ew_edge_softmax(runtime, graph, EW_DST,
                             FILLED(SHAPED(dtype, 512, 4), 0.3, 1000, -INFINITY, -60000), out));
    EXPECT(out, 0x1p-9, 0x1p-9, 0, 0x1p-9);
    CHECK_OK(ew_edge_softmax_backward(runtime, graph, EW_DST, out, FILLED(SHAPED(dtype, 512, 4), 1),
                                      grad));
    EXPECT(grad, 0);
}

/* The second head is masked, and the first has logits too large for one log-sum-exp to hold. */
static void attention_recomputes_its_weights(void) {
    use_graph(FILLED(SHAPED(EW_INT64, 2), 0, 1), FILLED(SHAPED(EW_INT64, 2), 0), 2, 1);
    ew_attention_inputs in = {
        EW_ATTENTION_GAT,
        FILLED(SHAPED(dtype, 2, 2), 0),
        FILLED(SHAPED(dtype, 1, 2), 0),
        FILLED(SHAPED(dtype, 2, 2, 1), 2, 2, 6, 6),
        .bias = FILLED(SHAPED(dtype, 2, 2), dtype == EW_FLOAT16 ? -6e4 : -1e9, -INFINITY),
        .negative_slope = 1};
    const ew_tensor *out = EMPTY(SHAPED(dtype, 1, 2, 1)),
                    *stats = EMPTY(SHAPED(ew_dtype_widened(dtype), 1, 2, 2));
    CHECK_OK(ew_attention(runtime, graph, &in, out, stats, NULL));
    EXPECT(out, 4, 0);
    ew_attention_grads grads = {.src = EMPTY(*in.src), .value = EMPTY(*in.value)};
    CHECK_OK(ew_attention_backward(runtime, graph, &in, stats, FILLED(*out, 1), NULL, &grads));
    EXPECT(grads.value, 0.5, 0);
    EXPECT(grads.src, -1, 0, 1, 0);
}

static void segments(void) {
    const ew_tensor *lengths = FILLED(SHAPED(EW_INT64, 2), 2, 0), *out = EMPTY(SHAPED(dtype, 2));
    CHECK_OK(ew_segment_reduce(runtime, EW_REDUCE_SUM, FILLED(*out, 1, 2), lengths, out, NULL));
    EXPECT(out, 3, 0);
    CHECK_OK(ew_segment_expand(runtime, FILLED(*out, 1, 9), lengths, NULL, out));
    EXPECT(out, 1, 1);
    CHECK_OK(ew_segment_softmax(runtime, out, lengths, out));
    EXPECT(out, 0.5, 0.5);
    CHECK_OK(ew_segment_softmax_backward(runtime, out, FILLED(*out, 4, 0), lengths, out));
    EXPECT(out, 1, -1);
    CHECK_OK(ew_gather(runtime, out, FILLED(SHAPED(EW_INT32, 2), 1, 0), NULL, out));
    EXPECT(out, -1, 1);
}

static void transposed_and_in_place(void) {
    use_graph(FILLED(SHAPED(EW_INT32, 3), 0, 1, 1), FILLED(SHAPED(EW_INT32, 3), 0, 0, 1), 2, 2);
    const ew_tensor *x = FILLED(SHAPED(dtype, 2, 2), 1, 2, 3, 4),
                    *dots = EMPTY(SHAPED(dtype, 3, 1));
    ew_tensor transposed = *x;
    transposed.strides[0] = 1, transposed.strides[1] = 2;
    CHECK_OK(ew_sddmm(runtime, graph, EW_OP_DOT, &transposed, EW_SRC, x, EW_DST, dots));
    EXPECT(dots, 7, 10, 22);
    CHECK_OK(ew_spmm(runtime, graph, EW_OP_COPY_LHS, EW_REDUCE_SUM, &transposed, NULL, x, NULL));
    EXPECT(x, 3, 7, 2, 4);
}

/* Every 16-bit value survives a copy, and the mean of two neighbours rounds to the even one. */
static void halves_round_to_even(void) {
    if (ew_dtype_size(dtype) != 2) return;
    enum { VALUES = 1 << 16 };
    use_bundle(2);
    const ew_tensor *pairs = EMPTY(SHAPED(dtype, 2, VALUES));
    uint16_t *bits = ew_tensor_address(pairs);
    for (int i = 0; i < VALUES; i++) bits[i] = (uint16_t)i, bits[VALUES + i] = (uint16_t)(i + 1);
    const ew_tensor *means = reduced(EW_REDUCE_MEAN, pairs, NULL),
                    *copy = EMPTY(SHAPED(dtype, 1, VALUES));
    CHECK_OK(ew_gather(runtime, pairs, FILLED(SHAPED(EW_INT32, 1), 0), NULL, copy));
    for (int i = 0; i < VALUES; i++) {
        double value = get(pairs, i);
        CHECK(isnan(value) ? isnan(get(copy, i)) : ((uint16_t *)ew_tensor_address(copy))[i] == i);
        if (fabs(value) < 1e38 && fabs(get(pairs, VALUES + i)) < 1e38)
            CHECK(((uint16_t *)ew_tensor_address(means))[i] == i + i % 2);
    }
}

/* The softmax of (x, 0) for x over the whole range of exp, to a few units in the last place. */
static void exp_is_accurate(void) {
    if (ew_dtype_size(dtype) == 2) return;
    enum { STEPS = 5000 };
    double lowest = dtype == EW_FLOAT64 ? -700 : -86,
           unit = dtype == EW_FLOAT64 ? 0x1p-52 : 0x1p-23;
    use_bundle(2);
    const ew_tensor *logits = FILLED(SHAPED(dtype, 2, STEPS), 0), *out = EMPTY(*logits);
    for (int i = 0; i < STEPS; i++) put(logits, i, lowest * i / STEPS);
    CHECK_OK(ew_edge_softmax(runtime, graph, EW_DST, logits, out));
    for (int i = 0; i < STEPS; i++) {
        double power = exp(get(logits, i)), want = power / (1 + power);
        CHECK_THAT(fabs(get(out, i) - want) <= 4 * unit * want, "at %g", get(logits, i));
    }
}

/* Outputs large enough for streaming stores. */
static void large_outputs(void) {
    if (dtype != EW_FLOAT32) return;
    enum { ROWS = 66000, WIDTH = 80 };
    const ew_tensor *zeros = FILLED(SHAPED(EW_INT32, ROWS), 0),
                    *rows = EMPTY(SHAPED(EW_INT32, ROWS));
    for (int i = 0; i < ROWS; i++) put(rows, i, i);
    use_graph(zeros, rows, 1, ROWS);
    ew_attention_inputs in = {EW_ATTENTION_GAT, FILLED(SHAPED(dtype, 1, 1), 0),
                              FILLED(SHAPED(dtype, ROWS, 1), 0),
                              FILLED(SHAPED(dtype, 1, 1, WIDTH), 1, 2, 3, 4, 5)};
    const ew_tensor *out = EMPTY(SHAPED(dtype, ROWS, 1, WIDTH));
    float *data = ew_tensor_address(out);
    for (int op = 0; op < 3; op++) {
        memset(data, 0, sizeof(float) * ROWS * WIDTH);
        CHECK_OK(op == 0   ? ew_spmm(runtime, graph, EW_OP_COPY_LHS, EW_REDUCE_SUM, in.value, NULL,
                                     out, NULL)
                 : op == 1 ? ew_gather(runtime, in.value, zeros, NULL, out)
                           : ew_attention(runtime, graph, &in, out, NULL, NULL));
        for (int i = 0; i < ROWS * WIDTH; i++) CHECK(data[i] == (float)(1 + i % 5));
    }
}

int main(void) {
    static void (*const tests[])(void) = {sums_are_wide,
                                          error_does_not_grow_with_degree,
                                          extremes,
                                          softmax_of_equal_logits,
                                          attention_recomputes_its_weights,
                                          segments,
                                          transposed_and_in_place,
                                          halves_round_to_even,
                                          exp_is_accurate,
                                          large_outputs};
    for (int32_t b = 0; ew_backend_name(b); b++) {
        runtime = runtime_for(ew_backend_name(b), 3);
        for (dtype = 0; ew_dtype_is_float(dtype); dtype++)
            for (int t = 0; t < EW_COUNT_OF(tests); t++) {
                CONTEXT("%s, %s, test %d", ew_backend_name(b), ew_dtype_name(dtype), t);
                tests[t]();
                while (made_count > 0) guarded_free(&made[--made_count]);
                ew_graph_destroy(graph);
                graph = NULL;
            }
        ew_runtime_destroy(runtime);
    }
    return 0;
}
