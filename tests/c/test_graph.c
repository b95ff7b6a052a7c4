/* Layouts against their definition, on graphs that take each path of the sort; and row orders. */
#include "cases.h"

static void check_layout(const ew_graph *graph, const ew_layout *layout, ew_target side,
                         bool sorted) {
    int64_t rows = graph->counts[side], max_degree = 0;
    CHECK(layout->offsets[0] == 0 && layout->offsets[rows] == graph->counts[EW_EDGE]);
    char *seen = calloc((size_t)rows + 1, 1);
    CHECK(seen);
    for (int64_t r = 0; r < rows; r++) {
        int64_t node = layout->row_ids ? layout->row_ids[r] : r, last = -1;
        CHECK(!seen[node]++ && layout->offsets[r] <= layout->offsets[r + 1]);
        max_degree = ew_max(max_degree, layout->offsets[r + 1] - layout->offsets[r]);
        for (int64_t p = layout->offsets[r]; p < layout->offsets[r + 1]; p++) {
            int64_t edge = layout->edge_ids[p],
                    rank = (sorted ? (int64_t)layout->columns[p] << 32 : 0) + edge;
            CHECK(graph->ends[side][edge] == node &&
                  graph->ends[ew_other_side(side)][edge] == layout->columns[p]);
            CHECK(rank > last);
            last = rank;
        }
    }
    CHECK(layout->max_degree == max_degree);
    free(seen);
}

static void layouts(void) {
    static const graph_spec specs[] = {
        {"nothing", 0, 0, 0},
        {"nodes only", 70000, 3, 0},
        {"dense", 300, 900, 90000},
        {"sparse", 100000, 17000, 60000},
        {"hubs", 40000, 40000, 20000, {50000, 1, 30000, 0}},
    };
    for (int s = 0; s < EW_COUNT_OF(specs); s++)
        for (int32_t threads = 1; threads <= 64; threads *= 4) {
            CONTEXT("%s, %d threads", specs[s].name, threads);
            ew_runtime *runtime = runtime_for("cpu", threads);
            ew_graph *graph = make_graph(runtime, &specs[s]);
            for (ew_target side = EW_SRC; side <= EW_DST; side++) {
                const ew_layout *layout = NULL;
                CHECK_OK(ew_graph_plain(runtime, graph, side, &layout));
                check_layout(graph, layout, side, false);
                CHECK_OK(ew_graph_sorted(runtime, graph, side, &layout));
                check_layout(graph, layout, side, true);
            }
            ew_graph_destroy(graph);
            ew_runtime_destroy(runtime);
        }
}

/* Several buckets of the sort that are each more than a thread's share, side by side and apart. */
static void giants(void) {
    enum { NODES = 70001, EDGES = 120000 };
    static int32_t ids[EDGES];
    static const int32_t crowds[] = {0, 256, 40000, NODES - 100};
    seed_random(1);
    for (int e = 0; e < EDGES; e++)
        ids[e] = (int32_t)(random_below(9) ? crowds[random_below(4)] + random_below(100)
                                           : random_below(NODES));
    ew_tensor ends = VIEW(ids, EW_INT32, EDGES);
    for (int32_t threads = 2; threads < 40; threads += 3) {
        CONTEXT("giants, %d threads", threads);
        ew_runtime *runtime = runtime_for("cpu", threads);
        ew_graph *graph = NULL;
        const ew_layout *layout = NULL;
        CHECK_OK(ew_graph_create(runtime, &ends, &ends, NODES, NODES, &graph));
        CHECK_OK(ew_graph_plain(runtime, graph, EW_DST, &layout));
        check_layout(graph, layout, EW_DST, false);
        ew_graph_destroy(graph);
        ew_runtime_destroy(runtime);
    }
}

static int calls_until_reordered(const ew_graph *graph, int64_t gathered) {
    const ew_layout *layout = NULL;
    for (int calls = 1; calls < 1000; calls++) {
        CHECK_OK(ew_graph_rows(NULL, graph, EW_DST, gathered, &layout));
        if (layout->row_ids) return calls;
    }
    return -1;
}

static void reordering_is_earned(void) {
    CONTEXT("reordering");
    ew_graph *graph =
        make_graph(NULL, &(graph_spec){"communities", 20000, 20000, 200000, .community = 100});
    CHECK(calls_until_reordered(graph, 4) == -1);
    CHECK(calls_until_reordered(graph, 512) > 8);
    CHECK_OK(ew_graph_reorder(NULL, graph));
    for (ew_target side = EW_SRC; side <= EW_DST; side++)
        check_layout(graph, ew_graph_peek(graph, EW_LAYOUT_REORDERED, side), side, false);
    ew_graph_destroy(graph);

    graph = make_graph(NULL, &(graph_spec){"no structure", 40000, 40000, 800000});
    CHECK(calls_until_reordered(graph, 512) == -1);
    ew_graph_destroy(graph);
}

int main(void) {
    layouts();
    giants();
    reordering_is_earned();
    return 0;
}
