#include "calls.h"

#include "backends/ascend/acl.h"

void place_open(place *p, const char *backend, const ew_graph *graph) {
    p->runtime = runtime_for(backend, 1);
    p->graph = graph;
    p->count = 0;
}

void place_close(place *p) {
    while (p->count) ew_tensor_release(p->runtime, &p->tensors[--p->count]);
    ew_runtime_destroy(p->runtime);
}

const ew_tensor *blank(place *p, ew_tensor like) {
    CHECK(p->count < EW_COUNT_OF(p->tensors));
    CHECK_OK(ew_tensor_allocate(p->runtime, &like, &p->tensors[p->count]));
    return &p->tensors[p->count++];
}

const ew_tensor *sent(place *p, ew_tensor from) {
    const ew_tensor *there = blank(p, from);
    CHECK_OK(ew_tensor_copy(p->runtime, &from, there));
    return there;
}

const ew_tensor *filled(place *p, ew_tensor like, int64_t period, const double *values) {
    guarded drawn = guarded_like(&like, DENSE);
    for (int64_t i = 0, count = ew_tensor_elements(&like); i < count; i++)
        put(&drawn.view, i, period ? values[i % period] : random_signed());
    const ew_tensor *there = sent(p, drawn.view);
    guarded_free(&drawn);
    return there;
}

const ew_tensor *fetched(place *host, const place *from, const ew_tensor *tensor) {
    const ew_tensor *here = blank(host, *tensor);
    CHECK_OK(ew_tensor_copy(from->runtime, tensor, here));
    return here;
}

ew_call invoke(place *p, const char *op, ew_call call) {
    ew_tensor outputs[EW_MAX_OUTPUTS];
    CHECK((call.op = ew_operator_find(op)));
    call.graph = p->graph;
    CHECK_OK(ew_call_infer(&call, outputs));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (outputs[i].rank) call.outputs[i] = blank(p, outputs[i]);
    CHECK_OK(ew_invoke(p->runtime, &call));
    return call;
}

ew_graph *make_clique(int64_t nodes) {
    int64_t edges = nodes * nodes;
    int64_t *pairs = calloc((size_t)edges, 2 * sizeof *pairs);
    CHECK(pairs);
    for (int64_t e = 0; e < edges; e++) {
        int64_t other = random_below(e + 1);
        pairs[e] = pairs[other], pairs[edges + e] = pairs[edges + other];
        pairs[other] = e / nodes, pairs[edges + other] = e % nodes;
    }
    ew_graph *graph = NULL;
    ew_tensor src = VIEW(pairs, EW_INT64, edges), dst = VIEW(pairs + edges, EW_INT64, edges);
    CHECK_OK(ew_graph_create(NULL, &src, &dst, nodes, nodes, &graph));
    free(pairs);
    return graph;
}

acl_counts probed(void) {
    acl_counts counts;
    acl_probe(&counts);
    return counts;
}

void use_new_stream(place *p) {
    void *stream = NULL;
    CHECK(ew_acl.aclrtSetCurrentContext(ew_runtime_context(p->runtime)) == 0);
    CHECK(ew_acl.aclrtCreateStream(&stream) == 0);
    CHECK_OK(ew_runtime_set_stream(p->runtime, stream));
}
