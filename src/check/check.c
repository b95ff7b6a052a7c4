/* Choosing a back end, and holding a user's own device to the reference one. */
#include <stdlib.h>

#include "backends/reference/reference.h"
#include "base/checksum.h"
#include "check/sample.h"
#include "device/cache.h"

typedef struct checker {
    const ew_runtime *runtime;
    ew_graph *graph;
    int64_t number, compared;
    bool brief, differs;
    ew_status status;
} checker;

/* While it is set, this thread's graphs go on a device that has not passed yet. */
static _Thread_local bool checking;

static ew_status compare(checker *c, const ew_call *call, ew_sample *samples) {
    static const ew_runtime reference = {.backend = &ew_reference};
    ew_sample *there = &samples[0], *back = &samples[1];
    EW_TRY(ew_sample_place(c->runtime, call, there));
    ew_status status = ew_sample_prime(c->runtime, &there->call);
    if (status == EW_OK) status = ew_invoke(c->runtime, &there->call);
    if (status != EW_OK)
        return status == EW_ERROR_UNSUPPORTED ? EW_OK : status; /* a refusal is no wrong answer */
    EW_TRY(ew_sample_place(NULL, call, back));
    EW_TRY(ew_sample_prime(&reference, call));
    EW_TRY(ew_invoke(&reference, call));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (!call->outputs[i]) continue;
        EW_TRY(ew_tensor_copy(c->runtime, &there->outputs[i], &back->outputs[i]));
        c->differs = ew_expect_close(ew_output_name(call->op, i), &back->outputs[i],
                                     call->outputs[i]) != EW_OK;
        if (c->differs) return EW_ERROR_UNSUPPORTED;
    }
    c->compared++;
    return EW_OK;
}

/* Dtypes take turns, for a device compiles a kernel for each. */
static void check_case(const call_spec *spec, void *user) {
    checker *c = user;
    if (c->status != EW_OK) return;
    int64_t n = ++c->number;
    ew_dtype dtype = c->brief ? (n == 2 ? EW_FLOAT16 : EW_FLOAT32)
                              : (ew_dtype)((n + n / 4 + n / 16) % EW_FLOAT_DTYPES);
    ew_sample drawn, samples[2] = {0};
    c->status = ew_sample_draw(&drawn, spec, c->graph, dtype, (uint64_t)n);
    if (c->status == EW_OK) c->status = compare(c, &drawn.call, samples);
    if (c->status != EW_OK)
        ew_prefix_error("case %" PRId64 ", %s in %s", n, spec->op, ew_dtype_name(dtype));
    ew_sample_free(c->runtime, &samples[0]);
    ew_sample_free(NULL, &samples[1]);
    ew_sample_free(NULL, &drawn);
}

static ew_status run(checker *c) {
    /* Empty rows, repeated edges, and hubs on both sides. */
    static const graph_spec shape = {"hubs", 23, 41, 170, {1100, 0, 1030, 0}};
    EW_TRY(ew_sample_graph(NULL, &shape, &c->graph));
    checking = true;
    (c->brief ? ew_each_brief_case : ew_each_case)(check_case, c);
    checking = false;
    ew_graph_destroy(c->graph);
    if (c->differs)
        ew_prefix_error("%s gives wrong results, and is not used", c->runtime->backend->name);
    return c->status;
}

#define OUTCOME_KEY(device)                                                                        \
    ((const char *const[]){"outcome", ew_kernel_abi, (device)->model, (device)->software, NULL})

/* An outcome is the message, which is empty for a pass. A failure to run at all is no outcome. */
static ew_status run_and_remember(checker *c, const ew_accelerator *device) {
    ew_status status = run(c);
    const char *outcome = status == EW_OK ? "" : ew_last_error();
    if (device && (status == EW_OK || c->differs))
        ew_cache_put(OUTCOME_KEY(device), outcome, strlen(outcome) + 1);
    return status;
}

ew_status ew_device_check(const ew_runtime *runtime, int64_t *compared) {
    ew_runtime own = *ew_runtime_or_default(runtime);
    EW_TRY(ew_backend_of(runtime, &own.backend));
    checker c = {&own};
    EW_TRY(run_and_remember(&c, own.backend->accelerator));
    if (compared) *compared = c.compared;
    return EW_OK;
}

/* Threads that race may each run it. */
static ew_status self_test(const ew_runtime *runtime, ew_accelerator *accelerator) {
    if (checking) return EW_OK;
    if (accelerator->checked) return ew_first_error_raise(&accelerator->check);
    size_t bytes = 0;
    char *outcome = ew_cache_get(OUTCOME_KEY(accelerator), &bytes);
    checker c = {runtime, .brief = true};
    ew_status status = !outcome   ? run_and_remember(&c, accelerator)
                       : *outcome ? EW_FAIL(EW_ERROR_UNSUPPORTED, "%.*s", (int)bytes, outcome)
                                  : EW_OK;
    if (outcome || c.differs || status == EW_OK) {
        pthread_mutex_lock(&accelerator->lock);
        if (!accelerator->checked) ew_first_error_offer(&accelerator->check, status);
        accelerator->checked = true;
        pthread_mutex_unlock(&accelerator->lock);
    }
    free(outcome);
    return status;
}

ew_status ew_runtime_set_backend(ew_runtime *runtime, const char *name) {
    EW_REQUIRE(runtime);
    EW_REQUIRE(name);
    const ew_backend *backend = NULL;
    EW_TRY(ew_backend_open(name, self_test, &backend));
    runtime->backend = backend;
    return EW_OK;
}
