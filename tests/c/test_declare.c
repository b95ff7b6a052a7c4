/* Writing an operator: what the context gives, what it refuses, and how a plan lays it out. */
#include "harness.h"
#include "plan/plan.h"

static int launched;

/* args[0][i] = the tiling's number, plus the same element of each other argument that is there. */
static ew_status add_up(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    for (int i = 0; i < 2; i++) {
        int32_t sum = *(const int32_t *)tiling;
        for (int a = 1; a < 4; a++) sum += args[a] ? ((const int32_t *)args[a])[i] : 0;
        ((int32_t *)args[0])[i] = sum;
    }
    return EW_OK;
}

static ew_status count(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)tiling, (void)args, (void)block, (void)scratch;
    launched++;
    return EW_OK;
}

static const ew_kernel kernels[] = {{"add_up", add_up}, {"count", count}, {"elsewhere"}};
static void (*script)(ew_context *context, const ew_call *call);

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    outputs[0] = *call->inputs[0];
    return EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    script(context, call);
    return EW_OK;
}

static const ew_operator scripted = {"test.scripted",
                                     false,
                                     "i",
                                     {"x", "maybe", "many"},
                                     {"out"},
                                     1,
                                     infer,
                                     declare,
                                     .optional_inputs = 6,
                                     .variadic_inputs = 4,
                                     .kernels = kernels,
                                     .kernel_count = 3};

static int32_t add(ew_context *context, int32_t stream, int32_t after, ew_ref to, ew_ref from) {
    return ew_context_add(context, &(ew_launch){kernels, 1, 0, &(int32_t){1}, 4,
                                                (ew_ref[4]){to, ew_read_only(from)}, 4, stream,
                                                &after, after >= 0});
}

static ew_status invoke(void) {
    int32_t out[2] = {-7, -7};
    ew_tensor x = VIEW(((int32_t[]){1, 2}), EW_INT32, 2), y = VIEW(out, EW_INT32, 2);
    ew_status status = ew_invoke(NULL, &(ew_call){&scripted, .inputs = {&x}, .outputs = {&y}});
    CHECK(status == EW_OK || (out[0] == -7 && out[1] == -7));
    return status;
}

/* `calls` calls, each on the one before if `chained`, and otherwise all on the input. */
static ew_status compile(int calls, bool chained, ew_plan_limits limits, ew_plan **plan) {
    ew_tensor x = SHAPED(EW_INT32, 2), results[EW_MAX_OUTPUTS];
    CHECK_OK(ew_plan_create(NULL, plan));
    CHECK_OK(ew_plan_add_input(*plan, "x", &x, &x));
    for (int c = 0; c < calls; c++) {
        CHECK_OK(ew_plan_add_call(*plan, &(ew_call){&scripted, .attrs = {{c}}, .inputs = {&x}}, 0,
                                  results));
        if (chained) x = results[0];
    }
    CHECK_OK(ew_plan_add_output(*plan, "out", &results[0]));
    return ew_plan_compile(NULL, *plan, &limits);
}

static void read_everything(ew_context *context, const ew_call *call) {
    ew_ref sum = ew_context_workspace(context, 8), args[4] = {sum};
    int32_t number = 1000, value[2] = {100, 200};
    args[1] = ew_context_input(context, 0, 0);
    args[2] = ew_context_input(context, 1, 0);
    args[3] = ew_context_value(context, value, sizeof value);
    ew_launch launch = {kernels, 1, 0, &number, 4, args, 4};
    CHECK(ew_context_add(context, &launch) == 0);
    number = value[0] = 0; /* both were copied */
    args[1] = sum;
    args[3] = (ew_ref){0};
    for (int32_t item = 0; item < call->input_counts[2]; item++) {
        args[2] = ew_context_input(context, 2, item);
        CHECK(ew_context_add(context, &launch) == item + 1);
    }
    add(context, EW_MAIN_STREAM, -1, ew_context_output(context, 0), sum);
}

static void test_arguments(void) {
    script = read_everything;
    int32_t numbers[] = {1, 2, 10, 20}, out[2];
    ew_tensor x = VIEW(numbers, EW_INT32, 2), y = VIEW(out, EW_INT32, 2), many[3] = {x, x, x};
    many[1].strides[0] = 2; /* 1 and 10, which the kernel must see side by side */
    ew_call call = {&scripted, .inputs = {&x}, .outputs = {&y}};
    CHECK_OK(ew_invoke(NULL, &call));
    CHECK(out[0] == 1102 && out[1] == 1203);
    call.inputs[1] = call.outputs[0] = &x;
    call.inputs[2] = many;
    call.input_counts[2] = 3;
    CHECK_OK(ew_invoke(NULL, &call));
    CHECK(numbers[0] == 1106 && numbers[1] == 1219);
}

static const char *const refusals[] = {"an empty key",
                                       "reserved",
                                       "never requested",
                                       "no blocks",
                                       "no kernel",
                                       "not among its own",
                                       "no function for the host",
                                       "not one of its earlier",
                                       "not one of its earlier",
                                       "twice",
                                       "an argument that is not its own",
                                       "a workspace of -1",
                                       "as a part of 8",
                                       "item 1 of input 0",
                                       "output 1",
                                       "a graph that the call does not have",
                                       "no launch on its main stream"};
static int mistake;

static void make_mistake(ew_context *context, const ew_call *call) {
    (void)call;
    static const ew_kernel foreign = {"count", count};
    ew_launch good = {&kernels[1], 1, .stream = ew_context_attach(context, "side")},
              bad = {&kernels[1], 1};
    int32_t tokens[2] = {0, 0};
    const ew_ref stranger = {999};
    CHECK(good.stream == 1 && ew_context_attach(context, "side") == 1 &&
          ew_context_add(context, &good) == 0);
    switch (mistake) {
    case 0: CHECK(ew_context_attach(context, "") == -1); return;
    case 1: CHECK(ew_context_attach(context, "ew.hubs") == -1); return;
    case 2: bad.stream = 2; break;
    case 3: bad.blocks = 0; break;
    case 4: bad.kernel = NULL; break;
    case 5: bad.kernel = &foreign; break;
    case 6: bad.kernel = &kernels[2]; break;
    case 7:
    case 8: tokens[0] = mistake == 7 ? 1 : -1, bad.after = tokens, bad.after_count = 1; break;
    case 9: bad.after = tokens, bad.after_count = 2; break;
    case 10: bad.args = &stranger, bad.arg_count = 1; break;
    case 11: ew_context_workspace(context, -1); return;
    case 12: ew_context_part(context, ew_context_output(context, 0), 4, 5); return;
    case 13: ew_context_input(context, 0, 1); return;
    case 14: ew_context_output(context, 1); return;
    case 15: ew_context_graph(context, EW_DST, EW_GRAPH_OFFSETS); return;
    default: return;
    }
    CHECK(ew_context_add(context, &bad) == -1);
    CHECK(ew_context_add(context, &good) == 1); /* the refused one took no token */
}

static void check_refusal(ew_status status, const char *words) {
    CHECK_THAT(status != EW_OK && strstr(ew_last_error(), "test.scripted") &&
                   strstr(ew_last_error(), words),
               "expected '%s', got '%s'", words, ew_last_error());
}

static void test_refusals(void) {
    script = make_mistake;
    for (mistake = 0; mistake < EW_COUNT_OF(refusals); mistake++) {
        CONTEXT("mistake %d", mistake);
        check_refusal(invoke(), refusals[mistake]);
        ew_plan *plan = NULL;
        check_refusal(compile(1, true, (ew_plan_limits){0}, &plan), refusals[mistake]);
        CHECK(ew_expect_compiled(plan) != EW_OK && launched == 0);
        ew_plan_destroy(plan);
    }
}

static void test_registering(void) {
    CONTEXT("registering");
    static ew_operator bad[7];
    for (int i = 0; i < EW_COUNT_OF(bad); i++) bad[i] = scripted, bad[i].name = "test.bad";
    bad[0].name = "plain";
    bad[1].name = "test.with space";
    bad[2].name = scripted.name;
    bad[3].declare = NULL;
    bad[4].attrs = "s";
    bad[5].kernel_count = 0;
    bad[6].optional_inputs = 8;
    for (int i = 0; i < EW_COUNT_OF(bad); i++)
        CHECK(ew_operator_register(&bad[i]) == EW_ERROR_ARGUMENT);
    CHECK(!ew_operator_find("test.bad") && ew_operator_find("test.scripted") == &scripted);
    CHECK(ew_operator_load("./no such library.so") == EW_ERROR_FILE);
}

static void one_launch(ew_context *context, const ew_call *call) {
    (void)call;
    add(context, EW_MAIN_STREAM, -1, ew_context_output(context, 0),
        ew_context_input(context, 0, 0));
}

/* The output is written on the attached stream, which the author never joins. */
static void unjoined(ew_context *context, const ew_call *call) {
    (void)call;
    ew_ref x = ew_context_input(context, 0, 0);
    add(context, EW_MAIN_STREAM, -1, ew_context_workspace(context, 8), x);
    add(context, ew_context_attach(context, "side"), -1, ew_context_output(context, 0), x);
}

static void racing(ew_context *context, const ew_call *call) {
    (void)call;
    ew_ref between = ew_context_workspace(context, 8);
    add(context, ew_context_attach(context, "side"), -1, between, ew_context_input(context, 0, 0));
    add(context, EW_MAIN_STREAM, -1, ew_context_output(context, 0), between);
}

static void check_layout(int calls, bool chained, ew_plan_limits limits, int64_t streams,
                         int64_t events) {
    CONTEXT("%d calls, chained %d, %d streams", calls, chained, limits.streams);
    ew_plan *plan = NULL;
    ew_runner *runner = NULL;
    CHECK_OK(compile(calls, chained, limits, &plan));
    CHECK_THAT(plan->schedule.streams.count == streams && plan->schedule.events == events,
               "%" PRId64 " streams and %" PRId64 " events", plan->schedule.streams.count,
               plan->schedule.events);
    CHECK(!chained || script != one_launch ||
          plan->schedule.arena_bytes <= 128); /* two buffers take turns */
    int32_t out[2];
    ew_tensor x = VIEW(((int32_t[]){1, 2}), EW_INT32, 2), y = VIEW(out, EW_INT32, 2);
    CHECK_OK(ew_runner_create(NULL, plan, &runner));
    CHECK_OK(ew_runner_run(NULL, runner, &x, &y));
    CHECK(out[0] == 1 + (chained ? calls : 1) && out[1] == out[0] + 1);
    ew_runner_destroy(runner);
    ew_plan_destroy(plan);
}

static void test_layouts(void) {
    script = one_launch;
    check_layout(10, true, (ew_plan_limits){0}, 1, 0);
    check_layout(5, false, (ew_plan_limits){0}, 5, 0);
    check_layout(5, false, (ew_plan_limits){2}, 2, 0);
    check_layout(10, true, (ew_plan_limits){.tasks_per_stream = 6, .launches_per_operator = 1}, 3,
                 2);
    script = unjoined;
    check_layout(4, false, (ew_plan_limits){0}, 5, 0); /* one key, one stream */
    check_layout(2, true, (ew_plan_limits){0}, 2, 2);
    check_layout(4, true, (ew_plan_limits){1}, 1, 0);
    ew_plan *plan = NULL;
    check_refusal(compile(1, true, (ew_plan_limits){.launches_per_operator = 1}, &plan),
                  "needs 2 launches");
    ew_plan_destroy(plan);
    script = racing;
    check_refusal(compile(1, true, (ew_plan_limits){0}, &plan), "nothing orders the two");
    CHECK(strstr(ew_last_error(), "launch 0 (") && strstr(ew_last_error(), "launch 1 ("));
    ew_plan_destroy(plan);
}

int main(void) {
    CHECK_OK(ew_operator_register(&scripted));
    test_arguments();
    test_refusals();
    test_registering();
    test_layouts();
    return 0;
}
