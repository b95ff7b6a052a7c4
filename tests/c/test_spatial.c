/* Searches against the reference back end. Positions lie on a coarse grid, so that every distance
 * is exact, many tie, and the results must be identical.
 *
 *     test_spatial [DEVICE [brief]]
 *
 * With no device it runs the host's back ends, and then fails each allocation in turn. */
#include "device/driver.h"
#include "graph/graph.h"
#include "ledger.h"

enum { MOST_PARTS = 4 };

typedef struct scene {
    const char *name;
    int64_t sizes[2][MOST_PARTS]; /* by side; with no queries, the sources are the queries */
    int64_t depth, span;          /* coordinates are quarters, from -span to span */
    double cutoff;                /* 0 for the nearest, and -1 for the farthest */
    int64_t limit;
    double cell[9];
    uint8_t axes[MOST_PARTS];
    bool self_loops;
} scene;

#define SKEWED                                                                                     \
    { 4, 0, 0, 1.5, 3.25, 0, -1, 0.75, 5 }
static const scene scenes[] = {
    {"periodic", {{5, 0, 1, 19}}, 3, 9, 3.5, EW_NO_LIMIT, SKEWED, {7, 7, 7, 5}},
    {"nearest", {{3, 0, 41, 1}}, 3, 2, 0, 5},
    {"farthest", {{40, 0, 1, 9}}, 2, 3, -1, 9},
    {"a periodic limit", {{9, 3}}, 3, 9, 4, 7, SKEWED, {7, 2}, true},
    {"no points", {{0}}, 3, 1, 1, EW_NO_LIMIT},
    {"no sources", {{0, 3}, {4, 0}}, 3, 1, 0, 2},
    {"no dimensions", {{20}}, 0, 1, 0, 3},
    {"a line", {{150}}, 1, 20, 1, EW_NO_LIMIT},
    {"duplicates", {{300}}, 3, 0, 1, 4},
    {"all pairs", {{270}}, 2, 1, INFINITY, EW_NO_LIMIT},
    {"many nearest", {{90}, {5}}, 3, 2, 0, 70},
    {"features", {{50, 27}}, 67, 1, 0, 4, .self_loops = true},
    {"a radius in features", {{70}, {30}}, 6, 1, 1.5, EW_NO_LIMIT},
    {"the farthest features", {{300}}, 9, 1, -1, 300},
    {"a tiny cell", {{2}}, 3, 30, 2.25, EW_NO_LIMIT, {0.5, 0, 0, 0, 0.75, 0, 0.25, 0, 1}, {7}},
    {"a sheared cell", {{11}}, 3, 5, 3, EW_NO_LIMIT, {3, 0, 0, 61, 3, 0, -27, 40, 3}, {7}},
    {"a large radius", {{30, 4200}, {9, 40}}, 3, 8, 5, EW_NO_LIMIT},
    {"a large limit", {{2500}, {35}}, 2, 8, 1, 12},
    {"a large nearest", {{2300, 7, 2100}, {20, 3, 17}}, 4, 5, 0, 3},
    {"a large cell", {{2200}, {18}}, 3, 9, 1.25, EW_NO_LIMIT, {9, 0, 0, 2, 8, 0, 0, 0, 9}, {3}},
    {"a large farthest", {{9000, 100}}, 3, 6, -1, 60},
};
enum { BRIEF = 4 };

typedef struct result {
    ew_graph *graph;
    ew_tensor tensor; /* the shifts or the picks, on the host */
} result;

static ew_status search(const ew_runtime *runtime, const scene *s, const ew_tensor positions[2],
                        result *r) {
    int64_t offsets[2][MOST_PARTS + 1] = {{0}}, counts[MOST_PARTS], starts[MOST_PARTS];
    for (int p = 0; p < MOST_PARTS; p++) {
        for (int side = 0; side < 2; side++)
            offsets[side][p + 1] = offsets[side][p] + s->sizes[side][p];
        counts[p] = ew_min(s->limit, s->sizes[0][p]), starts[p] = s->sizes[0][p] / 2;
    }
    ew_points sources = {&positions[0], offsets[0], MOST_PARTS},
              own = {&positions[1], offsets[1], MOST_PARTS};
    const ew_points *queries = offsets[1][MOST_PARTS] ? &own : NULL;
    ew_tensor cell = VIEW((void *)s->cell, EW_FLOAT64, 3, 3);
    ew_lattice lattice = {&cell, s->axes, MOST_PARTS};
    *r = (result){0};
    if (s->cutoff < 0) return ew_farthest_points(runtime, &sources, counts, starts, &r->tensor);
    if (s->cutoff == 0)
        return ew_knn_graph(runtime, &sources, queries, s->limit, s->self_loops, &r->graph);
    return ew_radius_graph(runtime, &sources, queries, s->cutoff, s->limit, s->self_loops,
                           s->axes[0] ? &lattice : NULL, &r->graph, &r->tensor);
}

static ew_tensor moved(const ew_runtime *runtime, const ew_runtime *to, const ew_tensor *from) {
    ew_tensor copy;
    CHECK_OK(ew_tensor_allocate(to, from, &copy));
    CHECK_OK(ew_tensor_copy(runtime, from, &copy));
    return copy;
}

static void expect_same(const ew_tensor *got, const ew_tensor *want) {
    CHECK_OK(ew_tensor_expect("the result", got, want));
    for (int64_t i = 0; i < ew_tensor_elements(want); i++)
        CHECK_THAT(get(got, i) == get(want, i), "element %" PRId64 " is %g, not %g", i, get(got, i),
                   get(want, i));
}

static guarded numbers(int64_t count) {
    ew_tensor like = SHAPED(EW_FLOAT32, count);
    guarded made = guarded_like(&like, DENSE);
    for (int64_t i = 0; i < count; i++) put(&made.view, i, (double)random_below(30));
    return made;
}

/* The layout that came with the graph must give the sums that a sort of its edges does. */
static void check_layout(const ew_runtime *runtime, const ew_graph *graph, const ew_graph *sorted) {
    guarded rows[2], want = numbers(graph->counts[EW_DST]);
    ew_tensor there[3];
    for (int i = 0; i < 2; i++) {
        rows[i] = numbers(graph->counts[i ? EW_EDGE : EW_SRC]);
        there[i] = moved(runtime, runtime, &rows[i].view);
    }
    CHECK_OK(ew_tensor_allocate(runtime, &want.view, &there[2]));
    CHECK_OK(
        ew_spmm(runtime, graph, EW_OP_MUL, EW_REDUCE_SUM, &there[0], &there[1], &there[2], NULL));
    CHECK_OK(ew_spmm(NULL, sorted, EW_OP_MUL, EW_REDUCE_SUM, &rows[0].view, &rows[1].view,
                     &want.view, NULL));
    ew_tensor got = moved(runtime, NULL, &there[2]);
    expect_same(&got, &want.view);
    ew_tensor_release(NULL, &got);
    for (int i = 0; i < 3; i++) ew_tensor_release(runtime, &there[i]);
    guarded_free(&rows[0]), guarded_free(&rows[1]), guarded_free(&want);
}

static void release(const ew_runtime *runtime, result *r) {
    ew_graph_destroy(r->graph);
    ew_tensor_release(runtime, &r->tensor);
}

static void compare(const ew_runtime *runtime, const scene *s, const ew_tensor positions[2],
                    const result *want) {
    bool on_host = ew_runtime_device(runtime).kind == EW_DEVICE_CPU;
    ew_tensor given[2];
    for (int side = 0; side < 2; side++)
        given[side] = on_host ? positions[side] : moved(runtime, runtime, &positions[side]);
    result got;
    CHECK_OK(search(runtime, s, given, &got));
    if (want->tensor.rank) {
        ew_tensor back = moved(runtime, NULL, &got.tensor);
        expect_same(&back, &want->tensor);
        ew_tensor_release(NULL, &back);
    }
    ew_tensor ends[2], wanted;
    for (int side = 0; want->graph && side < 2; side++) {
        CHECK_OK(ew_graph_ends(got.graph, side, &ends[side]));
        CHECK_OK(ew_graph_ends(want->graph, side, &wanted));
        expect_same(&ends[side], &wanted);
    }
    if (want->graph) {
        ew_graph *sorted = NULL;
        CHECK_OK(ew_graph_create(NULL, &ends[0], &ends[1], got.graph->counts[0],
                                 got.graph->counts[1], &sorted));
        check_layout(runtime, got.graph, sorted);
        ew_graph_destroy(sorted);
    }
    release(runtime, &got);
    for (int side = 0; !on_host && side < 2; side++) ew_tensor_release(runtime, &given[side]);
}

static void fail_allocations(const scene *s, const ew_tensor positions[2]) {
    ew_runtime *runtime = audited_runtime("cpu", 2);
    for (int64_t skipped = 0, failed = true; failed; skipped++) {
        result r;
        books.until_failure = skipped;
        failed = settle(search(runtime, s, positions, &r));
        CHECK(!failed || (!r.graph && !r.tensor.rank));
        release(runtime, &r);
        CHECK(books.live == 0);
    }
    ew_runtime_destroy(runtime);
}

static void refuse_nan(const ew_runtime *runtime, const scene *s, const ew_tensor positions[2]) {
    int64_t last = ew_tensor_elements(&positions[0]) - 1;
    if (last < 0) return;
    double kept = get(&positions[0], last);
    put(&positions[0], last, NAN);
    bool on_host = ew_runtime_device(runtime).kind == EW_DEVICE_CPU;
    ew_tensor given[2];
    for (int side = 0; side < 2; side++)
        given[side] = on_host ? positions[side] : moved(runtime, runtime, &positions[side]);
    CHECK(search(runtime, s, given, &(result){0}) == EW_ERROR_ARGUMENT &&
          strstr(ew_last_error(), "must be finite"));
    for (int side = 0; !on_host && side < 2; side++) ew_tensor_release(runtime, &given[side]);
    put(&positions[0], last, kept);
}

static void play(const scene *s, ew_dtype dtype, const char *device, bool brief) {
    CONTEXT("%s, %s", s->name, ew_dtype_name(dtype));
    guarded sets[2];
    for (int side = 0; side < 2; side++) {
        int64_t points = 0;
        for (int p = 0; p < MOST_PARTS; p++) points += s->sizes[side][p];
        ew_tensor like = SHAPED(dtype, points, s->depth);
        sets[side] = guarded_like(&like, device ? DENSE : (memory_layout)random_below(LAYOUTS));
        for (int64_t i = 0; i < points * s->depth; i++)
            put(&sets[side].view, i, (double)(random_below(8 * s->span + 1) - 4 * s->span) / 4);
    }
    const ew_tensor positions[] = {sets[0].view, sets[1].view};
    ew_runtime *oracle = runtime_for("reference", 1);
    result want;
    CHECK_OK(search(oracle, s, positions, &want));
    for (int32_t b = 0; device ? b < 1 : ew_backend_name(b) != NULL; b++) {
        const char *name = device ? device : ew_backend_name(b);
        CONTEXT("%s, %s, %s", s->name, ew_dtype_name(dtype), name);
        ew_runtime *runtime = runtime_for(name, 1 + (int32_t)random_below(5));
        if (device) runtime->backend->accelerator->checked = true;
        if (strcmp(name, "reference") != 0) compare(runtime, s, positions, &want);
        if (!brief) refuse_nan(runtime, s, positions);
        ew_runtime_destroy(runtime);
    }
    if (!device) fail_allocations(s, positions);
    release(oracle, &want);
    ew_runtime_destroy(oracle);
    for (int side = 0; side < 2; side++) guarded_free(&sets[side]);
}

int main(int argc, char **argv) {
    bool brief = argc > 2;
    for (int s = 0; s < (brief ? BRIEF : EW_COUNT_OF(scenes)); s++)
        for (int wide = 0; wide < 2 - brief; wide++)
            play(&scenes[s], wide ? EW_FLOAT64 : EW_FLOAT32, argc > 1 ? argv[1] : NULL, brief);
    return 0;
}
