#include "cases.h"

#include "backends/host/blas.h"

ew_graph *make_graph(const ew_runtime *runtime, const graph_spec *spec) {
    ew_graph *graph = NULL;
    CHECK_OK(ew_sample_graph(runtime, spec, &graph));
    return graph;
}

typedef struct visitor {
    void (*visit)(const call_spec *spec, void *user);
    void *user;
} visitor;

static void visit_if_possible(const call_spec *spec, void *user) {
    const visitor *v = user;
    if (strcmp(spec->op, "linear") != 0 || ew_blas_require() == EW_OK) v->visit(spec, v->user);
}

void each_case(void (*visit)(const call_spec *spec, void *user), void *user) {
    ew_each_case(visit_if_possible, &(visitor){visit, user});
}

void trial_draw(trial *t, const call_spec *spec, const ew_graph *graph, ew_dtype dtype) {
    ew_sample sample;
    CHECK_OK(ew_sample_draw(&sample, spec, graph, dtype, (uint64_t)random_below(INT32_MAX)));
    trial_copy(t, &(trial){.call = sample.call}, 0);
    ew_sample_free(NULL, &sample);
}

void trial_copy(trial *t, const trial *from, int shuffle) {
    *t = (trial){.call = from->call};
    for (int i = 0; i < EW_MAX_INPUTS; i++) {
        const ew_tensor *input = ew_input_at(&from->call, i);
        if (!input) continue;
        t->inputs[i] = guarded_copy(input, shuffle ? (shuffle + i) % LAYOUTS : DENSE);
        t->slots[i] = t->inputs[i].view;
    }
    ew_replace_inputs(&t->call, t->slots);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (!from->call.outputs[i]) continue;
        t->outputs[i] = guarded_like(from->call.outputs[i],
                                     shuffle ? (shuffle / LAYOUTS + i) % LAYOUTS : DENSE);
        t->call.outputs[i] = &t->outputs[i].view;
    }
}

void trial_prime(trial *t, const ew_runtime *runtime) {
    CHECK_OK(ew_sample_prime(runtime, &t->call));
}

void trial_free(trial *t) {
    for (int i = 0; i < EW_MAX_INPUTS; i++) guarded_free(&t->inputs[i]);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) guarded_free(&t->outputs[i]);
}

void check_close(const ew_tensor *got, const ew_tensor *want, const char *name) {
    CHECK_OK(ew_expect_close(name, got, want));
}

void check_identical(const ew_tensor *got, const ew_tensor *want, const char *name) {
    int64_t run = ew_min(run_length(got), run_length(want));
    size_t size = (size_t)ew_dtype_size(want->dtype);
    for (int64_t i = 0, count = ew_tensor_elements(want); i < count; i += run) {
        if (memcmp(element_at(got, i), element_at(want, i), (size_t)run * size) == 0) continue;
        while (memcmp(element_at(got, i), element_at(want, i), size) == 0) i++;
        CHECK_THAT(false, "%s[%" PRId64 "] changed from %a to %a", name, i, get(want, i),
                   get(got, i));
    }
}

void trial_compare(const trial *got, const trial *want,
                   void (*check)(const ew_tensor *, const ew_tensor *, const char *)) {
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (want->call.outputs[i])
            check(got->call.outputs[i], want->call.outputs[i], ew_output_name(want->call.op, i));
}
