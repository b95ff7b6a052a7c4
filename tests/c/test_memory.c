/* Each allocation of each call fails in turn. The call must say so, write nothing, keep nothing
 * that its graph does not free, and succeed once memory is back. */
#include "cases.h"
#include "ledger.h"

static ew_runtime *runtime;

static void fail_operator(const call_spec *spec, void *user) {
    static const graph_spec shape = {"hub", 20, 20, 50, {1030, 0, 0, 0}};
    int *number = user;
    if (++*number % 3) return;
    CONTEXT("case %d: %s", *number, spec->op);
    ew_graph *drawn_on = make_graph(NULL, &shape);
    trial drawn, t;
    trial_draw(&drawn, spec, drawn_on, EW_FLOAT32);
    trial_prime(&drawn, NULL);
    trial_copy(&t, &drawn, *number);
    for (int64_t skipped = 0, failed = true; failed; skipped++) {
        ew_graph *graph = make_graph(runtime, &shape);
        t.call.graph = graph;
        books.until_failure = skipped;
        failed = settle(ew_invoke(runtime, &t.call));
        for (int i = 0; failed && i < EW_MAX_OUTPUTS; i++)
            CHECK(!t.call.outputs[i] || guarded_untouched(&t.outputs[i]));
        ew_graph_destroy(graph);
        CHECK(books.live == 0);
    }
    trial_free(&t);
    trial_free(&drawn);
    ew_graph_destroy(drawn_on);
}

enum { STRUCTURE_CALLS = 19 };

static ew_status structure_call(int which, const ew_graph *g, ew_graph **made, ew_tensor *ids) {
    ew_tensor some = VIEW(((int32_t[]){3, 0, 1}), EW_INT32, 3),
              offsets = VIEW(((int32_t[]){0, 1, 3}), EW_INT32, 3);
    ew_tensor views[3];
    switch (which) {
    case 0: return ew_graph_create(runtime, &some, &some, 4, 4, made);
    case 1: return ew_graph_from_csr(runtime, &offsets, &some, 4, made);
    case 2: return ew_graph_prepare(runtime, g);
    case 3: return ew_graph_reorder(runtime, g);
    case 4: return ew_graph_layout(runtime, g, EW_SRC, &views[0], &views[1], &views[2]);
    case 5: return ew_graph_degrees(runtime, g, EW_DST, ids);
    case 6: return ew_graph_incident_edges(runtime, g, EW_DST, &some, ids);
    case 7: return ew_graph_find_edges(runtime, g, &some, &some, ids);
    case 8: return ew_graph_edges_between(runtime, g, &some, &some, ids);
    case 9: return ew_graph_sort(runtime, g, EW_DST, made, ids);
    case 10: return ew_graph_coalesce(runtime, g, made, ids);
    case 11: return ew_graph_slice(runtime, g, EW_SRC, &some, made, ids);
    case 12: return ew_graph_subgraph(runtime, g, &some, &some, made, ids);
    case 13: return ew_graph_edge_subgraph(runtime, g, &some, made);
    case 14: return ew_graph_reverse(runtime, g, made);
    case 15: return ew_graph_add_self_loops(runtime, g, made);
    case 16: return ew_graph_remove_self_loops(runtime, g, made, ids);
    case 17: return ew_graph_batch(runtime, (const ew_graph *[]){g, g}, 2, made);
    default: {
        int64_t sizes[6] = {g->counts[0], g->counts[1], g->counts[2], 0, 0, 0};
        return ew_graph_unbatch(runtime, g, sizes, 2, made);
    }
    }
}

static void fail_structure(int which) {
    static const graph_spec shape = {"communities", 9000, 9000, 30000, .community = 30};
    CONTEXT("structure call %d", which);
    int64_t skipped = 0;
    for (bool failed = true; failed; skipped++) {
        ew_graph *graph = make_graph(runtime, &shape), *made[2] = {0};
        ew_tensor ids = {0};
        books.until_failure = skipped;
        failed = settle(structure_call(which, graph, made, &ids));
        CHECK(!failed || (!made[0] && !made[1] && !ids.buffer));
        if (failed) CHECK_OK(structure_call(which, graph, made, &ids));
        ew_tensor_release(runtime, &ids);
        ew_graph_destroy(made[0]);
        ew_graph_destroy(made[1]);
        ew_graph_destroy(graph);
        CHECK(books.live == 0);
    }
    CHECK(skipped > 1);
}

int main(void) {
    runtime = audited_runtime("cpu", 2);
    int number = 0;
    each_case(fail_operator, &number);
    CHECK(books.failures > number / 3);
    for (int which = 0; which < STRUCTURE_CALLS; which++) fail_structure(which);
    printf("%" PRId64 " failed allocations\n", books.failures);
    ew_runtime_destroy(runtime);
    return 0;
}
