/* Every back end against the reference, on every graph, case and dtype. Then again with other
 * layouts, thread counts and row orders, none of which may change a bit. */
#include "cases.h"

typedef struct suite {
    graph_spec graph;
    /* A graph that takes long runs each case in one dtype, the next one for the next case, and
     * only every `skip`-th case. */
    int skip;
    case_table *cases; /* NULL for the whole table */
} suite;

static const suite suites[] = {
    {{"no nodes", 0, 0, 0}},
    {{"no edges", 3, 2, 0}},
    {{"one loop", 1, 1, 1}},
    {{"repeated edges", 4, 4, 60}},
    {{"bipartite", 23, 41, 170}},
    /* Hubs at the limit of a whole row, one past it, and of several pieces. */
    {{"hubs", 60, 60, 300, {1025, 2500, 1024, 2100}}, .skip = 1},
    {{"communities", 9000, 9000, 30000, {1100, 0, 1100, 0}, .community = 30}, .skip = 11},
    {{"long index", 60, 60, 70000, {9000, 0, 0, 0}}, .cases = each_scalar_scatter},
};

typedef struct progress {
    const suite *suite;
    ew_graph *graph, *reordered;
    int shard, shards, number, compared;
} progress;

static double dense_value(const ew_tensor *tensor, int64_t i) {
    const void *data = ew_tensor_address(tensor);
    return ew_dtype_is_float(tensor->dtype) ? ew_load_float(data, tensor->dtype, i)
                                            : (double)ew_load_id(data, tensor->dtype, i);
}

/* Results are rounded once, so they may differ by one unit of their dtype. Beyond that the error is
 * that of sums in float32 or float64, relative to the largest value of the tensor. */
static void check_close(const ew_tensor *got, const ew_tensor *want, const char *name) {
    static const double unit[EW_DTYPES] = {0x1p-23, 0x1p-52, 0x1p-10, 0x1p-7, 0, 0};
    static const double sums[EW_DTYPES] = {1e-5, 1e-13, 1e-5, 1e-5, 0, 0};
    int64_t count = ew_tensor_elements(want);
    double scale = 1;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(dense_value(want, i));
        if (size > scale && isfinite(size)) scale = size;
    }
    for (int64_t i = 0; i < count; i++) {
        double a = dense_value(got, i), b = dense_value(want, i);
        bool close = isfinite(b)
                         ? fabs(a - b) <= unit[want->dtype] * fabs(b) + sums[want->dtype] * scale
                         : a == b || (isnan(a) && isnan(b));
        CHECK_THAT(close, "%s[%" PRId64 "] is %.17g, and %.17g in the reference", name, i, a, b);
    }
}

static void check_identical(const ew_tensor *got, const ew_tensor *want, const char *name) {
    int64_t run = ew_min(run_length(got), run_length(want));
    size_t size = (size_t)ew_dtype_size(want->dtype);
    for (int64_t i = 0, count = ew_tensor_elements(want); i < count; i += run) {
        if (memcmp(element_at(got, i), element_at(want, i), (size_t)run * size) == 0) continue;
        while (memcmp(element_at(got, i), element_at(want, i), size) == 0) i++;
        CHECK_THAT(false, "%s[%" PRId64 "] changed from %a to %a", name, i, get(want, i),
                   get(got, i));
    }
}

static void run(trial *t, const char *backend, int32_t threads) {
    ew_runtime *runtime = runtime_for(backend, threads);
    trial_prime(t, runtime);
    CHECK_OK(ew_invoke(runtime, &t->call));
    ew_runtime_destroy(runtime);
}

static void compare(const trial *got, const trial *want,
                    void (*check)(const ew_tensor *, const ew_tensor *, const char *)) {
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (want->call.outputs[i])
            check(got->call.outputs[i], want->call.outputs[i], want->call.op->outputs[i]);
}

static void run_dtype(progress *p, const call_spec *spec, ew_dtype dtype) {
    seed_random((uint64_t)p->number);
    trial reference, first, again;
    trial_draw(&reference, spec, p->graph, dtype);
    run(&reference, "reference", 1);
    const char *backend = NULL;
    for (int32_t b = 0; (backend = ew_backend_name(b)); b++) {
        if (strcmp(backend, "reference") == 0) continue;
        CONTEXT("%s, %s, case %d: %s, %s", backend, p->suite->graph.name, p->number, spec->op,
                ew_dtype_name(dtype));
        trial_copy(&first, &reference, 0);
        run(&first, backend, 1);
        compare(&first, &reference, check_close);
        trial_copy(&again, &reference, p->number + (int)dtype + b);
        again.call.graph = p->reordered;
        run(&again, backend, 2 + p->number % 6);
        compare(&again, &first, check_identical);
        trial_free(&again);
        trial_free(&first);
        p->compared++;
    }
    trial_free(&reference);
}

static void run_case(const call_spec *spec, void *user) {
    progress *p = user;
    int number = ++p->number, skip = p->suite->skip;
    if (number / ew_max(skip, 1) % p->shards != p->shard) return;
    if (skip && number % skip == 0)
        run_dtype(p, spec, (number + number / 4 + number / 16) % EW_FLOAT_DTYPES);
    for (int dtype = 0; !skip && dtype < EW_FLOAT_DTYPES; dtype++) run_dtype(p, spec, dtype);
}

/* The arguments are which share of the cases to run, and of how many. */
int main(int argc, char **argv) {
    int shard = argc > 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    int shards = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 1;
    for (int32_t b = 0; ew_backend_name(b); b++) printf("back end %s\n", ew_backend_name(b));
    for (int s = 0; s < EW_COUNT_OF(suites); s++) {
        const graph_spec *spec = &suites[s].graph;
        progress p = {&suites[s], make_graph(NULL, spec), make_graph(NULL, spec), shard, shards};
        CHECK_OK(ew_graph_reorder(NULL, p.reordered));
        CHECK(!spec->community || ew_graph_peek(p.reordered, EW_LAYOUT_REORDERED, EW_SRC));
        p.graph->reorder_tried = true;
        (suites[s].cases ? suites[s].cases : each_case)(run_case, &p);
        CHECK(p.compared > 0);
        printf("%s: %d comparisons\n", spec->name, p.compared);
        ew_graph_destroy(p.graph);
        ew_graph_destroy(p.reordered);
    }
    return 0;
}
