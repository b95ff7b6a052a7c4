/* Running: the built-in operators' bits, overlap, concurrent runs, failures and memory. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"
#include "ledger.h"
#include "mixer.h"
#include "planned.h"

typedef struct progress {
    ew_graph *graph;
    int number;
} progress;

static void compare_with_direct(const call_spec *spec, void *user) {
    progress *p = user;
    int number = ++p->number;
    CONTEXT("case %d: %s", number, spec->op);
    ew_runtime *runtime = runtime_for(number % 7 ? "cpu" : "reference", 1 + number % 3);
    trial direct, planned;
    trial_draw(&direct, spec, p->graph, number / 2 % EW_FLOAT_DTYPES);
    trial_prime(&direct, runtime);
    trial_copy(&planned, &direct, 0);
    CHECK_OK(ew_invoke(runtime, &direct.call));
    invoke_planned(runtime, &planned.call, number);
    trial_compare(&planned, &direct, check_identical);
    trial_free(&planned);
    trial_free(&direct);
    ew_runtime_destroy(runtime);
}

static atomic_int arrived, inside, most_inside;

/* Returns once a second launch has begun too, which can only be if two run at once. */
static ew_status meet(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)tiling, (void)args, (void)block, (void)scratch;
    int now = ++inside, most = most_inside;
    while (now > most && !atomic_compare_exchange_weak(&most_inside, &most, now)) {}
    arrived++;
    for (int naps = 0; naps < 3 || (arrived < 2 && naps < 60000); naps++)
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    inside--;
    return arrived < 2 ? ew_fail(EW_ERROR_LIMIT, "no other stream ran meanwhile") : EW_OK;
}

static const ew_kernel meeting = {"meet", meet};

static ew_status infer_meeting(const ew_call *call, ew_tensor *outputs) {
    (void)call;
    outputs[0] = SHAPED(EW_INT32, 1);
    return EW_OK;
}

static ew_status declare_meeting(ew_context *context, const ew_call *call) {
    (void)call;
    ew_context_add(context, &(ew_launch){&meeting, 1});
    return EW_OK;
}

static void test_overlap(void) {
    static const ew_operator op = {"test.meet",      .outputs = {"out"}, 1,
                                   infer_meeting,    declare_meeting,    .kernels = &meeting,
                                   .kernel_count = 1};
    CONTEXT("overlap");
    ew_runtime *runtime = runtime_for("cpu", 2);
    ew_plan *plan = NULL;
    ew_runner *runner = NULL;
    ew_tensor results[EW_MAX_OUTPUTS];
    CHECK_OK(ew_operator_register(&op));
    CHECK_OK(ew_plan_create(runtime, &plan));
    for (int c = 0; c < 8; c++) CHECK_OK(ew_plan_add_call(plan, &(ew_call){&op}, 0, results));
    CHECK_OK(ew_plan_compile(runtime, plan, NULL));
    CHECK_OK(ew_runner_create(runtime, plan, &runner));
    CHECK_OK(ew_runner_run(runtime, runner, NULL, NULL));
    CHECK(plan->schedule.lanes == 8 && arrived == 8 && most_inside == 2);
    ew_runner_destroy(runner);
    ew_plan_destroy(plan);
    ew_runtime_destroy(runtime);
}

enum { MIX_SEED = 4200, CALLS = 20 };

typedef struct errand {
    const ew_plan *plan;
    words inputs, want;
} errand;

static void *run_often(void *argument) {
    const errand *e = argument;
    ew_runner *runner = NULL;
    CHECK_OK(ew_runner_create(NULL, e->plan, &runner));
    for (int run = 0; run < 50; run++) {
        words got;
        CHECK_OK(run_on_words(NULL, runner, &e->inputs, &got));
        CHECK(memcmp(&got, &e->want, sizeof got) == 0);
    }
    ew_runner_destroy(runner);
    return NULL;
}

static void test_concurrent_runs(void) {
    CONTEXT("concurrent runs");
    ew_plan *plan = mixer_plan(NULL, MIX_SEED, CALLS, (ew_plan_limits){0});
    errand errands[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        errands[i] = (errand){plan, random_words()};
        errands[i].want = mix_serially(MIX_SEED, CALLS, &errands[i].inputs);
        CHECK(pthread_create(&threads[i], NULL, run_often, &errands[i]) == 0);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    ew_plan_destroy(plan);
}

static void test_failures(void) {
    ew_runtime *runtime = runtime_for("cpu", 4);
    ew_plan *plan = mixer_plan(runtime, MIX_SEED, CALLS, (ew_plan_limits){0});
    ew_runner *runner = NULL;
    CHECK_OK(ew_runner_create(runtime, plan, &runner));
    words inputs = random_words(), want = mix_serially(MIX_SEED, CALLS, &inputs), got;
    for (int call = 0; call < CALLS; call++) {
        CONTEXT("call %d fails", call);
        mixer_failing_seed = MIX_SEED + call;
        CHECK(run_on_words(runtime, runner, &inputs, &got) == EW_ERROR_INDEX);
        CHECK(strstr(ew_last_error(), "test.mixer") && strstr(ew_last_error(), "told to fail"));
        mixer_failing_seed = -1;
        CHECK_OK(run_on_words(runtime, runner, &inputs, &got));
        CHECK(memcmp(&got, &want, sizeof got) == 0);
    }
    CHECK(run_on_words(runtime, runner, &inputs, &inputs) == EW_ERROR_ARGUMENT &&
          strstr(ew_last_error(), "overlaps a"));
    ew_tensor wrong[] = {VIEW(got.at, EW_INT32, 5)};
    CHECK(ew_runner_run(runtime, runner, wrong, wrong) == EW_ERROR_SHAPE);
    CHECK(ew_plan_compile(runtime, plan, &(ew_plan_limits){65}) == EW_ERROR_ARGUMENT);
    CHECK_OK(run_on_words(runtime, runner, &inputs, &got));
    CHECK_OK(ew_plan_compile(runtime, plan, &(ew_plan_limits){1}));
    CHECK(run_on_words(runtime, runner, &inputs, &got) == EW_ERROR_ARGUMENT);
    ew_runner_destroy(runner);
    ew_plan_destroy(plan);
    ew_runtime_destroy(runtime);
}

static ew_status live_a_life(const ew_runtime *runtime, ew_plan **plans, ew_runner **runner) {
    EW_TRY(ew_plan_create(runtime, &plans[0]));
    EW_TRY(add_mixers(plans[0], MIX_SEED, 6));
    EW_TRY(ew_plan_compile(runtime, plans[0], &(ew_plan_limits){3, 5}));
    EW_TRY(ew_plan_load(runtime, "life.plan", &plans[1]));
    EW_TRY(ew_runner_create(runtime, plans[1], runner));
    int64_t before = books.until_failure;
    words inputs = random_words(), got;
    CHECK_OK(run_on_words(runtime, *runner, &inputs, &got));
    CHECK_THAT(books.until_failure == before, "a run allocated");
    return EW_OK;
}

static void test_memory(void) {
    ew_runtime *runtime = audited_runtime("cpu", 2);
    ew_plan *saved = mixer_plan(runtime, MIX_SEED, 6, (ew_plan_limits){0});
    CHECK_OK(ew_plan_save(saved, "life.plan"));
    ew_plan_destroy(saved);
    for (int64_t skipped = 0, failed = true; failed; skipped++) {
        CONTEXT("allocation %" PRId64 " fails", skipped);
        ew_plan *plans[2] = {0};
        ew_runner *runner = NULL;
        books.until_failure = skipped;
        failed = settle(live_a_life(runtime, plans, &runner));
        ew_runner_destroy(runner);
        ew_plan_destroy(plans[0]);
        ew_plan_destroy(plans[1]);
        CHECK(books.live == 0);
    }
    CHECK(books.failures > 50 && unlink("life.plan") == 0);
    ew_runtime_destroy(runtime);
}

int main(void) {
    progress p = {make_graph(NULL, &(graph_spec){"hubs", 30, 40, 100, {1100, 0, 1030, 0}})};
    each_case(compare_with_direct, &p);
    ew_graph_destroy(p.graph);
    test_overlap();
    test_memory();
    mixer_dawdles = true;
    test_concurrent_runs();
    test_failures();
    return 0;
}
