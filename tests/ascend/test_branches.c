/* The graphs and shapes that take each branch of the tilings, on 48 and on 40 cores. Both must be
 * close to the reference back end, and have the same bits as each other. */
#include "backends/ascend/kernels/abi.h"
#include "calls.h"

typedef void computation(place *p, ew_dtype dtype, int64_t size);

/* Every tensor that the computation makes is compared, in the order of making. */
static void compare(computation *compute, const ew_graph *graph, ew_dtype dtype, int64_t size) {
    static const char *const backends[] = {"reference", "ascend:0", "ascend:1"};
    static place places[3], host;
    for (int b = 0; b < 3; b++) {
        place_open(&places[b], backends[b], graph);
        seed_random((uint64_t)size);
        compute(&places[b], dtype, size);
    }
    place_open(&host, "cpu", NULL);
    CHECK(places[0].count > 0);
    for (int i = 0; i < places[0].count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "tensor %d", i);
        const ew_tensor *got = fetched(&host, &places[1], &places[1].tensors[i]);
        check_close(got, &places[0].tensors[i], name);
        check_identical(fetched(&host, &places[2], &places[2].tensors[i]), got, name);
    }
    place_close(&host);
    for (int b = 0; b < 3; b++) place_close(&places[b]);
}

static void edge_operators(place *p, ew_dtype dtype, int64_t heads) {
    const int64_t *counts = p->graph->counts;
    const ew_tensor *w = RANDOM(p, dtype, counts[EW_EDGE], heads, 1);
    const ew_tensor *grad = RANDOM(p, dtype, counts[EW_EDGE], heads, 1);
    const ew_tensor *u = RANDOM(p, dtype, counts[EW_SRC], heads, 2),
                    *v = RANDOM(p, dtype, counts[EW_DST], heads, 2);
    CALL(p, "edge_softmax", {{EW_DST}}, {w});
    CALL(p, "edge_softmax_backward", {{EW_DST}}, {w, grad});
    CALL(p, "propagate", {{EW_OP_MUL}, {EW_REDUCE_SUM}, {EW_DST}, {EW_SRC}, {EW_EDGE}}, {u, w});
    CALL(p, "propagate", {{EW_OP_COPY_LHS}, {EW_REDUCE_MAX}, {EW_DST}, {EW_EDGE}}, {w});
    CALL(p, "propagate", {{EW_OP_DOT}, {EW_REDUCE_SUM}, {EW_EDGE}, {EW_SRC}, {EW_DST}}, {u, v});
}

static const ew_tensor *any_index(place *p, ew_dtype dtype, int64_t count, int64_t bound) {
    guarded drawn = guarded_like((ew_tensor[]){SHAPED(dtype, count)}, DENSE);
    for (int64_t i = 0; i < count; i++) put(&drawn.view, i, (double)random_below(bound));
    const ew_tensor *index = sent(p, drawn.view);
    guarded_free(&drawn);
    return index;
}

/* The sort has a pass for each byte of the largest key, and ties show whether it is stable. */
static void scatter(place *p, ew_dtype dtype, int64_t groups) {
    enum { ITEMS = 100000 };
    const ew_tensor *index = any_index(p, groups % 2 ? EW_INT32 : EW_INT64, ITEMS, groups);
    CALL(p, "scatter", {{groups}, {EW_REDUCE_MAX}},
         {FILLED(p, SHAPED(dtype, ITEMS), 1, 2, 2), index});
}

static void segments(place *p, ew_dtype dtype, int64_t count) {
    const ew_tensor *lengths = FILLED(p, SHAPED(EW_INT64, count), 0, 3, 1, 0),
                    *value = RANDOM(p, dtype, count);
    CALL(p, "segment_softmax", {{0}}, {value, lengths});
    CALL(p, "segment_reduce", {{0}, {EW_REDUCE_MEAN}}, {value, lengths});
}

/* Rows that are longer than a tile, and a copy whose dense stretches are. */
static void wide_rows(place *p, ew_dtype dtype, int64_t width) {
    const ew_tensor *x = RANDOM(p, dtype, 24, width);
    CALL(p, "activation", {{EW_ACTIVATION_TANH}}, {x});
    CALL(p, "concat", {{1}}, {(ew_tensor[]){*x, *x}}, .input_counts = {2});
    CALL(p, "segment_softmax", {{0}}, {x, FILLED(p, SHAPED(EW_INT32, 2), 20, 4)});
}

/* The contract's hard cases, in hubs of so many pieces that their partials need several batches. */
static void extremes(place *p, ew_dtype dtype, int64_t width) {
    int64_t edges = p->graph->counts[EW_EDGE];
    const ew_tensor *zeros = FILLED(p, SHAPED(dtype, edges, width), 0);
    const ew_tensor *masked =
        FILLED(p, SHAPED(dtype, edges, width), 1000, -INFINITY, NAN, -1e9, 1, INFINITY);
    CALL(p, "edge_softmax", {{EW_DST}}, {masked});
    CALL(p, "edge_softmax", {{EW_DST}}, {RANDOM(p, dtype, edges, width)});
    CALL(p, "propagate", {{EW_OP_ADD}, {EW_REDUCE_MIN}, {EW_DST}, {EW_EDGE}, {EW_EDGE}},
         {masked, zeros});
}

static void expect_all_cores(const char *entry) {
    CHECK_THAT(acl_probe_blocks(entry) == 48, "%s ran on at most %d cores", entry,
               acl_probe_blocks(entry));
}

int main(void) {
    static const graph_spec specs[] = {
        {"a single edge", 1, 1, 1},
        {"empty rows", 50, 100000, 300},
        {"a hub larger than the buffer", 900, 900, 2000, {50000, 481}}};
    for (int g = 0; g <= EW_COUNT_OF(specs); g++) {
        bool clique = g == EW_COUNT_OF(specs);
        ew_graph *graph = clique ? make_clique(300) : make_graph(NULL, &specs[g]);
        for (int64_t heads = 1; heads <= 8; heads += heads == 1 ? 3 : 4) {
            CONTEXT("%s, %d heads", clique ? "a clique" : specs[g].name, (int)heads);
            compare(edge_operators, graph, (g + heads / 4) % 2 ? EW_FLOAT16 : EW_FLOAT32, heads);
        }
        ew_runtime *runtime = runtime_for("ascend:0", 1);
        CHECK_OK(ew_graph_prepare(runtime, graph));
        ew_runtime_destroy(runtime);
        ew_graph_destroy(graph);
    }
    static const int64_t groups[] = {1, 256, 257, 100000};
    for (int i = 0; i < EW_COUNT_OF(groups); i++) {
        CONTEXT("scatter into %d groups", (int)groups[i]);
        compare(scatter, NULL, EW_FLOAT32, groups[i]);
    }
    CONTEXT("segments");
    compare(segments, NULL, EW_FLOAT16, 100000);
    CONTEXT("wide rows");
    compare(wide_rows, NULL, EW_BFLOAT16, 9001);
    CONTEXT("extremes");
    ew_graph *hub = make_graph(NULL, &(graph_spec){"hub", 9, 9, 20, {2000}});
    compare(extremes, hub, EW_FLOAT32, 126);
    ew_graph_destroy(hub);

    CONTEXT("entries");
#define EXPECT_REACHED(name, tiling) expect_all_cores("ew_ascend_" #name);
    EW_ASCEND_KERNELS(EXPECT_REACHED)
    return 0;
}
