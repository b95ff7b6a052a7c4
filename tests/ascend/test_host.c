/* The ACL host: refusals, contexts, streams, memory, failing calls, and plans' task limit. */
#include "backends/ascend/acl.h"
#include "calls.h"
#include "mixer.h"

#define REFUSED(status, text, call)                                                                \
    CHECK_THAT((call) == (status) && strstr(ew_last_error(), text), "%s: %s", #call,               \
               ew_last_error())

static place npu, host;
static ew_graph *graph;

static void test_devices(void) {
    ew_runtime *runtime = runtime_for("cpu", 1);
    CHECK(ew_device_count(EW_DEVICE_ASCEND) == NPU_COUNT);
    REFUSED(EW_ERROR_UNSUPPORTED, "got Ascend310P3", ew_runtime_set_backend(runtime, "ascend:3"));
    static const int32_t expected[][2] = {{48, 192 << 10}, {40, 192 << 10}, {3, 32 << 10}};
    static const char *const names[] = {"ascend:0", "ascend:1", "ascend:2"};
    void *own = NULL, *current = NULL;
    CHECK(ew_acl.aclrtSetDevice(NPU_FOREIGN) == 0 && ew_acl.aclrtGetCurrentContext(&own) == 0);
    for (int d = 0; d < NPU_FOREIGN; d++) {
        CHECK_OK(ew_runtime_set_backend(runtime, names[d]));
        ew_capabilities found = runtime->backend->accelerator->capabilities;
        CHECK(found.workers == expected[d][0] && found.shared_bytes == expected[d][1]);
        CHECK_OK(ew_graph_prepare(runtime, graph));
        CHECK(ew_acl.aclrtGetCurrentContext(&current) == 0 && current == own);
    }
    ew_runtime_destroy(runtime);
}

static void expect_filled(const ew_tensor *tensor, double value) {
    const ew_tensor *here = fetched(&host, &npu, tensor);
    for (int64_t i = 0; i < ew_tensor_elements(here); i++) CHECK(get(here, i) == value);
}

static void test_refusals(void) {
    const ew_tensor *wide = RANDOM(&npu, EW_FLOAT64, graph->counts[EW_EDGE]);
    REFUSED(EW_ERROR_UNSUPPORTED, "Ascend910B2, has no float64: use float32",
            ew_edge_softmax(npu.runtime, graph, EW_DST, wide, wide));

    /* The first bad id is named, whichever core saw it, and the output is left alone. */
    enum { ITEMS = 9000 };
    static int64_t ids[ITEMS];
    const ew_tensor *value = RANDOM(&npu, EW_FLOAT32, ITEMS),
                    *out = FILLED(&npu, SHAPED(EW_FLOAT32, ITEMS), 7);
    ids[ITEMS - 1] = -1, ids[5000] = (INT64_C(1) << 32) + 1;
    const ew_tensor *bad = sent(&npu, VIEW(ids, EW_INT64, ITEMS));
    REFUSED(EW_ERROR_INDEX, "index[5000] must be in [0, 9000), got 4294967297",
            ew_scatter(npu.runtime, EW_REDUCE_SUM, value, bad, out, NULL));
    REFUSED(EW_ERROR_SHAPE, "add up to the 9000 rows, got 18000",
            ew_segment_reduce(npu.runtime, EW_REDUCE_SUM, value,
                              FILLED(&npu, SHAPED(EW_INT32, ITEMS), 2), out, NULL));
    expect_filled(out, 7);
    ew_graph *none = NULL;
    REFUSED(EW_ERROR_INDEX, "src of edge 5000",
            ew_graph_create(npu.runtime, bad, bad, 2, 2, &none));
}

/* The ids are winners that an earlier operator has only been queued to find. */
static void test_graph_follows_operators(void) {
    const ew_tensor *lengths = FILLED(&npu, SHAPED(EW_INT32, 3), 2);
    const ew_tensor *value = FILLED(&npu, SHAPED(EW_FLOAT32, 6), 0, 1, 1, 0, 0, 1);
    const ew_tensor *dst = FILLED(&npu, SHAPED(EW_INT32, 3), 1, 0, 1);
    const ew_tensor *src =
        CALL(&npu, "segment_reduce", {{0}, {EW_REDUCE_MAX}}, {value, lengths}).outputs[1];
    CHECK(probed().queued > 0);
    ew_graph *made = NULL;
    CHECK_OK(ew_graph_create(npu.runtime, src, dst, 6, 2, &made));
    const ew_tensor *sums = blank(&npu, SHAPED(EW_FLOAT32, 2));
    CHECK_OK(ew_spmm(npu.runtime, made, EW_OP_COPY_LHS, EW_REDUCE_SUM, value, NULL, sums, NULL));
    ew_tensor offsets, columns, edge_ids;
    CHECK_OK(ew_graph_layout(npu.runtime, made, EW_DST, &offsets, &columns, &edge_ids));
    check_identical(&columns, FILLED(&host, SHAPED(EW_INT32, 3), 2, 1, 5), "the columns");
    check_identical(fetched(&host, &npu, sums), FILLED(&host, SHAPED(EW_FLOAT32, 2), 1, 2),
                    "the sums");
    ew_graph_destroy(made);
}

/* The mixer's device code is a GPU's source text, unless it is given a binary. */
static void test_code_for_another_device(void) {
    const ew_tensor *in = FILLED(&npu, SHAPED(EW_INT32, MIXED_WORDS), 1);
    ew_call call = {&mixer, NULL, {{1}}, {in}, {blank(&npu, *in)}, {1}};
    REFUSED(EW_ERROR_UNSUPPORTED, "kernel mix must be an ELF binary",
            ew_invoke(npu.runtime, &call));
    mixer_kernel.device_code = "\177ELF, but damaged";
    mixer_kernel.device_code_bytes = 17;
    REFUSED(EW_ERROR_DEVICE, "aclrtBinaryLoadFromData failed", ew_invoke(npu.runtime, &call));
}

/* Whichever call of ACL fails, the operator says so, and its stream can go on. */
static void test_failures(void) {
    const ew_tensor *logits = RANDOM(&npu, EW_FLOAT32, graph->counts[EW_EDGE], 2);
    const ew_tensor *out = CALL(&npu, "edge_softmax", {{EW_DST}}, {logits}).outputs[0];
    const ew_tensor *want = fetched(&host, &npu, out);
    int64_t calls = 0;
    for (bool failed = true; failed; calls++) {
        use_new_stream(&npu);
        acl_probe_fail(calls);
        ew_status status = ew_edge_softmax(npu.runtime, graph, EW_DST, logits, out);
        failed = acl_probe_fail(-1);
        CHECK(failed ? status == EW_ERROR_DEVICE &&
                           strstr(ew_last_error(), "ACL error 507899: a failure")
                     : status == EW_OK);
        CHECK_OK(ew_edge_softmax(npu.runtime, graph, EW_DST, logits, out));
        check_identical(fetched(&host, &npu, out), want, "the result");
    }
    CHECK(calls > 8);
}

static void test_workspace(void) {
    const ew_tensor *x = RANDOM(&npu, EW_FLOAT32, graph->counts[EW_SRC], 4000);
    const ew_tensor *out = blank(&npu, SHAPED(EW_FLOAT32, graph->counts[EW_DST], 4000));
    int64_t kept = 0;
    for (int call = 0; call < 3; call++) {
        CHECK_OK(ew_spmm(npu.runtime, graph, EW_OP_COPY_LHS, EW_REDUCE_SUM, x, NULL, out, NULL));
        CHECK(call == 0 || probed().allocations == kept);
        kept = probed().allocations;
    }
    /* Another stream may not have it. When memory runs out it is given up, but not too soon. */
    use_new_stream(&npu);
    acl_probe_limit(0);
    REFUSED(EW_ERROR_MEMORY, "out of memory",
            ew_spmm(npu.runtime, graph, EW_OP_COPY_LHS, EW_REDUCE_MAX, x, NULL, out, NULL));
    acl_probe_limit(INT64_C(1) << 32);
    CHECK(probed().allocations < kept);
    CHECK_OK(ew_runtime_wait(npu.runtime));
}

/* A chain of more launches than a stream can hold. */
static void test_long_plan(void) {
    enum { CALLS = 2100 };
    const ew_tensor *zero = FILLED(&npu, SHAPED(EW_FLOAT32, 3), 0), *out = blank(&npu, *zero);
    ew_plan *plan = NULL;
    ew_runner *runner = NULL;
    ew_tensor one, sum[EW_MAX_OUTPUTS];
    CHECK_OK(ew_plan_create(npu.runtime, &plan));
    CHECK_OK(ew_plan_add_constant(plan, FILLED(&host, SHAPED(EW_FLOAT32, 3), 1), &one));
    CHECK_OK(ew_plan_add_input(plan, "x", zero, sum));
    for (int c = 0; c < CALLS; c++) {
        ew_tensor so_far = sum[0];
        CHECK_OK(ew_plan_add_call(
            plan, &(ew_call){&ew_elementwise_operator, NULL, {{EW_OP_ADD}}, {&so_far, &one}}, 0,
            sum));
    }
    CHECK_OK(ew_plan_add_output(plan, "sum", sum));
    CHECK_OK(ew_plan_compile(npu.runtime, plan, NULL));
    CHECK_OK(ew_runner_create(npu.runtime, plan, &runner));
    CHECK_OK(ew_runtime_wait(npu.runtime));
    acl_counts before = probed();
    CHECK_OK(ew_runner_run(npu.runtime, runner, zero, out));
    acl_counts after = probed();
    CHECK(after.launches - before.launches >= CALLS && after.deepest > 1900 &&
          after.deepest <= 2013);
    CHECK(after.allocations == before.allocations && after.stream_waits == before.stream_waits);
    expect_filled(out, CALLS);
    ew_runner_destroy(runner);
    ew_plan_destroy(plan);
    CHECK(probed().streams < after.streams && probed().events < after.events);
}

/* The argument "check" runs the long check. With "wrong" or "missing", the kernels are. */
int main(int argc, char **argv) {
    graph = make_graph(NULL, &(graph_spec){"hub", 9, 9, 20, {1100}});
    ew_runtime *runtime = runtime_for("cpu", 1);
    if (argc > 1 && strcmp(argv[1], "missing") == 0) {
        REFUSED(EW_ERROR_UNSUPPORTED, "-DEDGEWISE_ASCEND=ON",
                ew_runtime_set_backend(runtime, "ascend"));
    } else if (argc > 1 && strcmp(argv[1], "check") == 0) {
        /* Its graph has hubs for SpMM too, which test_device's have only for a few cases. */
        int64_t compared = 0;
        CHECK_OK(ew_runtime_set_backend(runtime, "ascend:1"));
        CHECK_OK(ew_device_check(runtime, &compared));
        CHECK(compared > 400);
    } else if (argc > 1) {
        CHECK_OK(ew_runtime_set_backend(runtime, "ascend"));
        for (int use = 0; use < 2; use++)
            REFUSED(EW_ERROR_UNSUPPORTED, "gives wrong results", ew_graph_prepare(runtime, graph));
    } else {
        test_devices();
        place_open(&host, "cpu", NULL);
        place_open(&npu, "ascend:0", graph);
        use_new_stream(&npu);
        test_refusals();
        test_graph_follows_operators();
        test_code_for_another_device();
        test_failures();
        test_workspace();
        test_long_plan();
        place_close(&npu);
        place_close(&host);
    }
    ew_graph_destroy(graph);
    ew_runtime_destroy(runtime);
    return 0;
}
