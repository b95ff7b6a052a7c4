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
    {{"long index", 60, 60, 70000, {9000, 0, 0, 0}}, .cases = ew_each_scalar_scatter},
};

typedef struct progress {
    const suite *suite;
    ew_graph *graph, *reordered;
    int shard, shards, number, compared;
} progress;

static void run(trial *t, const char *backend, int32_t threads) {
    ew_runtime *runtime = runtime_for(backend, threads);
    trial_prime(t, runtime);
    CHECK_OK(ew_invoke(runtime, &t->call));
    ew_runtime_destroy(runtime);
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
        trial_compare(&first, &reference, check_close);
        trial_copy(&again, &reference, p->number + (int)dtype + b);
        again.call.graph = p->reordered;
        run(&again, backend, 2 + p->number % 6);
        trial_compare(&again, &first, check_identical);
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
