/* What a plan costs and gains, apart from its kernels. docs/performance.md has the figures. */
#include <stdlib.h>
#include <time.h>

#include <edgewise/edgewise.h>

static void must(ew_status status) {
    if (status == EW_OK) return;
    (void)fprintf(stderr, "%s\n", ew_last_error());
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* A chain of dependent multiplications, of the length in its tiling, on one thread. */
static ew_status spin(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    uint64_t x = *(const uint64_t *)args[1];
    for (int64_t step = *(const int64_t *)tiling; step > 0; step--) x = x * x + 1;
    *(uint64_t *)args[0] = x;
    return EW_OK;
}

static const ew_kernel kernel = {"spin", spin};

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    outputs[0] = *call->inputs[0];
    return EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    ew_ref args[] = {ew_context_output(context, 0), ew_context_input(context, 0, 0),
                     ew_context_input(context, 1, 0)};
    ew_context_add(context,
                   &(ew_launch){&kernel, 1, 0, &call->attrs[0].i, sizeof(int64_t), args, 3});
    return EW_OK;
}

static const ew_operator op = {
    "bench.spin",     false, "i", {"x", "other"}, {"out"}, 1, infer, declare, .kernels = &kernel,
    .kernel_count = 1};

enum { MOST_BRANCHES = 8, REPEATS = 15 };
static int64_t words[2];

/* Chains of calls. If `crossed`, each call also reads from the chain beside its own. */
static ew_plan *build(int branches, int calls, int64_t steps, bool crossed) {
    ew_plan *plan = NULL;
    ew_tensor x = ew_tensor_view(NULL, EW_INT64, 1, &(int64_t){1}), tips[MOST_BRANCHES],
              results[EW_MAX_OUTPUTS];
    must(ew_plan_create(NULL, &plan));
    must(ew_plan_add_input(plan, "x", &x, &x));
    for (int b = 0; b < branches; b++) tips[b] = x;
    for (int c = 0; c < calls; c++) {
        ew_call call = {&op, .attrs = {{steps}},
                        .inputs = {&tips[c % branches], &tips[(c + crossed) % branches]}};
        must(ew_plan_add_call(plan, &call, 0, results));
        tips[c % branches] = results[0];
    }
    must(ew_plan_add_output(plan, "out", &tips[0]));
    return plan;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
    qsort(times, REPEATS, sizeof *times, compare);
    return times[REPEATS / 2];
}

/* The median run of the same plan on one stream and on as many as it likes, taking turns. */
static void race(int branches, int calls, int64_t steps, double seconds[2]) {
    ew_tensor x = ew_tensor_view(&words[0], EW_INT64, 1, &(int64_t){1}), out = x;
    out.buffer = &words[1];
    ew_plan *plans[2];
    ew_runner *runners[2];
    double times[2][REPEATS];
    for (int p = 0; p < 2; p++) {
        plans[p] = build(branches, calls, steps, false);
        must(ew_plan_compile(NULL, plans[p], &(ew_plan_limits){.streams = !p}));
        must(ew_runner_create(NULL, plans[p], &runners[p]));
    }
    for (int run = 0; run < 2 * REPEATS; run++) {
        double start = now();
        must(ew_runner_run(NULL, runners[run % 2], &x, &out));
        times[run % 2][run / 2] = now() - start;
    }
    for (int p = 0; p < 2; p++) {
        seconds[p] = median(times[p]);
        ew_runner_destroy(runners[p]);
        ew_plan_destroy(plans[p]);
    }
}

int main(void) {
    must(ew_operator_register(&op));
    double seconds[2];
    race(1, 10000, 0, seconds);
    printf("one stream of 10,000 empty kernels: %.3f us a task\n", seconds[0] * 1e6 / 10000);
    race(2, 200, 100000, seconds);
    printf("two branches of 100 kernels, %.0f us each: %.2f times serial\n", seconds[0] * 1e6 / 200,
           seconds[0] / seconds[1]);
    for (int calls = 1000; calls <= 100000; calls *= 10) {
        double times[REPEATS];
        for (int run = 0; run < REPEATS; run++) {
            ew_plan *plan = build(MOST_BRANCHES, calls, 0, true);
            double start = now();
            must(ew_plan_compile(NULL, plan, NULL));
            times[run] = now() - start;
            ew_plan_destroy(plan);
        }
        printf("compiling %d launches on 8 crossed chains: %.2f us a launch\n", calls,
               median(times) * 1e6 / calls);
    }
    return 0;
}
