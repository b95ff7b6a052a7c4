/* A device against the reference back end, on every graph and case. Then again with other layouts,
 * a prepared graph, and in a saved plan, none of which may change a bit.
 *
 *     test_device BACKEND [SHARD SHARDS [brief | slow | lean | programs | brief-programs]]
 *
 * `brief` has a few cases on two small graphs, for slow simulators. `slow` leaves out wide
 * attention on the graphs with hubs. `lean` does too, and gives the device Pascal's limits, and
 * less. Those three leave out fused messages, each of which is a kernel to compile, and `programs`
 * has only them. */
#include <unistd.h>

#include "cases.h"
#include "device/driver.h"
#include "planned.h"

typedef struct suite {
    graph_spec graph;
    int skip; /* only every `skip`-th case, in one dtype; if 0, each in two */
} suite;

static const suite suites[] = {
    {{"no nodes", 0, 0, 0}, 1},
    {{"no edges", 3, 2, 0}, 1},
    {{"one loop", 1, 1, 1}, 1},
    {{"bipartite", 23, 41, 170}, 0},
    /* Hubs at the limit of a whole row, one past it, and of several pieces. */
    {{"hubs", 30, 30, 100, {257, 700, 256, 600}}, 1},
    {{"a hub of over 64 pieces", 700, 700, 1000, {17000, 300, 16500, 0}}, 23},
};

static const suite brief_suites[] = {{{"tiny", 5, 4, 9}, 1}, {{"one hub", 4, 4, 3, {257}}, 1}};

typedef struct progress {
    ew_runtime *runtime;
    const suite *suite;
    ew_graph *graph, *prepared;
    bool without_programs;
    int shard, shards, number, compared, refused;
    bool once;                /* with no second run */
    int64_t attention_budget; /* edges times width */
} progress;

/* A whole guarded buffer on the device, sentinels and all. */
typedef struct twin {
    ew_tensor whole, on_host, view;
} twin;

static void send(const ew_runtime *runtime, const guarded *from, twin *to) {
    to->on_host = VIEW(from->view.buffer, EW_INT32, (int64_t)from->bytes / 4);
    CHECK_OK(ew_tensor_allocate(runtime, &to->on_host, &to->whole));
    CHECK_OK(ew_tensor_copy(runtime, &to->on_host, &to->whole));
    to->view = from->view;
    to->view.device = to->whole.device;
    to->view.buffer = to->whole.buffer;
}

static void bring_back(const ew_runtime *runtime, twin *t) {
    if (!t->whole.buffer) return;
    CHECK_OK(ew_tensor_copy(runtime, &t->whole, &t->on_host));
    ew_tensor_release(runtime, &t->whole);
}

static ew_status run(const ew_runtime *runtime, trial *t, bool planned, int number) {
    twin inputs[EW_MAX_INPUTS] = {0}, outputs[EW_MAX_OUTPUTS] = {0};
    ew_call call = t->call;
    ew_tensor slots[EW_MAX_INPUTS];
    for (int i = 0; i < EW_MAX_INPUTS; i++)
        if (ew_input_at(&call, i))
            send(runtime, &t->inputs[i], &inputs[i]), slots[i] = inputs[i].view;
    ew_replace_inputs(&call, slots);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (call.outputs[i])
            send(runtime, &t->outputs[i], &outputs[i]), call.outputs[i] = &outputs[i].view;
    ew_status status = ew_sample_prime(runtime, &call);
    if (status == EW_OK && planned)
        invoke_planned(runtime, &call, number);
    else if (status == EW_OK)
        status = ew_invoke(runtime, &call);
    for (int i = 0; i < EW_MAX_INPUTS; i++) bring_back(runtime, &inputs[i]);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) bring_back(runtime, &outputs[i]);
    return status;
}

static void run_dtype(progress *p, const call_spec *spec, ew_dtype dtype) {
    CONTEXT("%s, case %d: %s, %s", p->suite->graph.name, p->number, spec->op, ew_dtype_name(dtype));
    seed_random((uint64_t)p->number);
    trial reference, first, again;
    trial_draw(&reference, spec, p->graph, dtype);
    trial_copy(&first, &reference, 0);
    ew_status status = run(p->runtime, &first, false, 0);
    if (status == EW_ERROR_UNSUPPORTED) {
        uint32_t features = p->runtime->backend->accelerator->capabilities.features;
        CHECK_THAT(strcmp(spec->op, "linear") == 0 ||
                       (!p->runtime->backend->solvers->matmul &&
                        strstr(ew_last_error(), " has no kernel on ")) ||
                       (dtype == EW_FLOAT64 && !(features & EW_FEATURE_FLOAT64)),
                   "%s", ew_last_error());
        for (int i = 0; i < EW_MAX_OUTPUTS; i++)
            CHECK(!first.call.outputs[i] || guarded_untouched(&first.outputs[i]));
        p->refused++;
    } else {
        CHECK_OK(status);
        ew_runtime *oracle = runtime_for("reference", 1);
        trial_prime(&reference, oracle);
        CHECK_OK(ew_invoke(oracle, &reference.call));
        ew_runtime_destroy(oracle);
        trial_compare(&first, &reference, check_close);
        bool planned = ++p->compared % 3 == 0;
        if (!p->once) {
            trial_copy(&again, &reference, planned ? 0 : p->number + (int)dtype);
            again.call.graph = p->prepared;
            CHECK_OK(run(p->runtime, &again, planned, p->compared / 3));
            trial_compare(&again, &first, check_identical);
            trial_free(&again);
        }
    }
    trial_free(&first);
    trial_free(&reference);
}

static void run_case(const call_spec *spec, void *user) {
    progress *p = user;
    int number = ++p->number, skip = p->suite->skip, turn = number + number / 4 + number / 16;
    if (number % ew_max(skip, 1) || number / ew_max(skip, 1) % p->shards != p->shard) return;
    if (p->without_programs && strcmp(spec->op, "fused_message") == 0) return;
    const int64_t *value = spec->inputs[2].shape;
    if (strstr(spec->op, "attention") &&
        p->graph->counts[EW_EDGE] * value[0] * (value[1] + 1) > p->attention_budget)
        return;
    run_dtype(p, spec, skip ? turn % EW_FLOAT_DTYPES : EW_FLOAT32);
    if (!skip) run_dtype(p, spec, 1 + turn % (EW_FLOAT_DTYPES - 1));
}

/* From ids on the device, which the host then gets only by asking. */
static ew_graph *prepared_twin(const ew_runtime *runtime, const ew_graph *graph) {
    ew_tensor ends[2], there[2], back;
    for (int side = EW_SRC; side <= EW_DST; side++) {
        CHECK_OK(ew_graph_ends(graph, side, &ends[side]));
        CHECK_OK(ew_tensor_allocate(runtime, &ends[side], &there[side]));
        CHECK_OK(ew_tensor_copy(runtime, &ends[side], &there[side]));
    }
    ew_graph *made = NULL;
    CHECK_OK(ew_graph_create(runtime, &there[EW_SRC], &there[EW_DST], graph->counts[EW_SRC],
                             graph->counts[EW_DST], &made));
    CHECK_OK(ew_graph_prepare(runtime, made));
    CHECK(made->ends_on_device);
    for (int side = EW_SRC; side <= EW_DST; side++) {
        CHECK_OK(ew_graph_ends(made, side, &back));
        check_identical(&back, &ends[side], "the ends");
        ew_tensor_release(runtime, &there[side]);
    }
    return made;
}

static ew_tensor sent(const ew_runtime *runtime, const ew_tensor *ids) {
    ew_tensor there;
    CHECK_OK(ew_tensor_allocate(runtime, ids, &there));
    CHECK_OK(ew_tensor_copy(runtime, ids, &there));
    return there;
}

static void check_from_rows(const ew_runtime *runtime, const ew_graph *graph) {
    ew_tensor layout[3], ends[2];
    CHECK_OK(ew_graph_layout(NULL, graph, EW_SRC, &layout[0], &layout[1], &layout[2]));
    ew_tensor offsets = sent(runtime, &layout[0]), columns = sent(runtime, &layout[1]);
    ew_graph *made[2] = {0};
    CHECK_OK(ew_graph_from_csr(runtime, &offsets, &columns, graph->counts[EW_DST], &made[0]));
    CHECK_OK(ew_graph_from_csr(NULL, &layout[0], &layout[1], graph->counts[EW_DST], &made[1]));
    for (int side = EW_SRC; side <= EW_DST; side++) {
        for (int g = 0; g < 2; g++) CHECK_OK(ew_graph_ends(made[g], side, &ends[g]));
        check_identical(&ends[0], &ends[1], "the ends");
    }
    for (int g = 0; g < 2; g++) ew_graph_destroy(made[g]);
    if (columns.shape[0] > 1) {
        CHECK(ew_graph_from_csr(runtime, &offsets, &columns, 0, made) == EW_ERROR_INDEX &&
              strstr(ew_last_error(), "columns[0]"));
        offsets.shape[0] = 1;
        CHECK(ew_graph_from_csr(runtime, &offsets, &columns, graph->counts[EW_DST], made) ==
                  EW_ERROR_INDEX &&
              strstr(ew_last_error(), "offsets must run"));
    }
    ew_tensor_release(runtime, &offsets);
    ew_tensor_release(runtime, &columns);
}

int main(int argc, char **argv) {
    CHECK(argc > 1 && setvbuf(stdout, NULL, _IOLBF, 0) == 0);
    progress all = {runtime_for(argv[1], 0), .shard = argc > 3 ? (int)strtol(argv[2], NULL, 10) : 0,
                    .shards = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 1};
    const char *mode = argc > 4 ? argv[4] : "";
    ew_accelerator *device = all.runtime->backend->accelerator;
    device->checked = true; /* this is the longer check */
    bool programs = strstr(mode, "programs"), brief = all.once = strstr(mode, "brief");
    all.without_programs = *mode && !programs;
    all.attention_budget = !*mode ? INT64_MAX : brief ? 1000 : 50000;
    if (strcmp(mode, "lean") == 0) {
        device->capabilities.shared_bytes = 64;
        device->capabilities.features = EW_FEATURE_FLOAT_ATOMICS;
    }
    for (int s = 0; s < (brief ? EW_COUNT_OF(brief_suites) : EW_COUNT_OF(suites)); s++) {
        suite chosen = brief ? brief_suites[s] : suites[s];
        if (programs) chosen.skip = chosen.skip > 1 ? 5 : 1;
        CONTEXT("%s", chosen.graph.name);
        progress p = all;
        p.suite = &chosen;
        p.compared = 0;
        p.graph = make_graph(NULL, &chosen.graph);
        if (!brief) check_from_rows(p.runtime, p.prepared = prepared_twin(p.runtime, p.graph));
        (programs ? ew_each_program : brief ? ew_each_brief_case : ew_each_case)(run_case, &p);
        printf("%s on %s: %d comparisons, %d refusals\n", chosen.graph.name, device->model,
               p.compared, p.refused);
        all.compared += p.compared;
        ew_graph_destroy(p.graph);
        ew_graph_destroy(p.prepared);
    }
    CHECK(all.compared > 0);
    ew_runtime_destroy(all.runtime);
    return 0;
}
