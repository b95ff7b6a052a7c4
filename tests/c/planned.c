#include "planned.h"

#include <unistd.h>

#include "check/sample.h"
#include "plan/plan.h"

/* A plan wants its tensors aligned, and its constants from the host. */
static ew_tensor copy_on(const ew_runtime *to, const ew_runtime *runtime, const ew_tensor *tensor) {
    ew_tensor between, copy;
    CHECK_OK(ew_tensor_allocate(NULL, tensor, &between));
    CHECK_OK(ew_tensor_copy(runtime, tensor, &between));
    CHECK_OK(ew_tensor_allocate(to, tensor, &copy));
    CHECK_OK(ew_tensor_copy(runtime, &between, &copy));
    ew_tensor_release(NULL, &between);
    return copy;
}

static ew_plan *plan_of(const ew_runtime *runtime, ew_call call, int number, ew_tensor *inputs,
                        ew_tensor *outputs) {
    ew_plan *plan = NULL;
    ew_tensor symbols[EW_MAX_INPUTS], results[EW_MAX_OUTPUTS];
    CHECK_OK(ew_plan_create(runtime, &plan));
    CHECK_OK(ew_plan_add_graph(runtime, plan, call.graph, &call.graph));
    for (int i = 0; i < EW_MAX_INPUTS; i++) {
        const ew_tensor *input = ew_input_at(&call, i);
        if (!input) continue;
        if ((number + i) % 3 == 0) {
            ew_tensor constant = copy_on(NULL, runtime, input);
            CHECK_OK(ew_plan_add_constant(plan, &constant, &symbols[i]));
            ew_tensor_release(NULL, &constant);
        } else {
            CHECK_OK(ew_plan_add_input(plan, (char[]){(char)('a' + i), 0}, input, &symbols[i]));
            *inputs++ = copy_on(runtime, runtime, input);
        }
    }
    ew_replace_inputs(&call, symbols);
    uint32_t wanted = 0;
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) wanted |= (uint32_t)(call.outputs[i] != NULL) << i;
    CHECK_OK(ew_plan_add_call(plan, &call, wanted, results));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (!call.outputs[i]) continue;
        CHECK_OK(ew_plan_add_output(plan, (char[]){(char)('A' + i), 0}, &results[i]));
        *outputs++ = copy_on(runtime, runtime, call.outputs[i]);
    }
    CHECK_OK(ew_plan_compile(runtime, plan, NULL));
    return plan;
}

void invoke_planned(const ew_runtime *runtime, const ew_call *call, int number) {
    ew_tensor inputs[EW_MAX_INPUTS] = {0}, outputs[EW_MAX_OUTPUTS] = {0};
    ew_plan *plan = plan_of(runtime, *call, number, inputs, outputs);
    if (number % 5 < 2) {
        char path[32];
        (void)snprintf(path, sizeof path, "case-%ld.plan", (long)getpid());
        CHECK_OK(ew_plan_save(plan, path));
        ew_plan_destroy(plan);
        CHECK_OK(ew_plan_load(runtime, path, &plan));
        CHECK(plan->compilations == 0 && unlink(path) == 0);
    }
    ew_runner *runner = NULL;
    CHECK_OK(ew_runner_create(runtime, plan, &runner));
    CHECK_OK(ew_runner_run(runtime, runner, inputs, outputs));
    for (int i = 0, port = 0; i < EW_MAX_OUTPUTS; i++) {
        if (!call->outputs[i]) continue;
        ew_tensor result = copy_on(NULL, runtime, &outputs[port]);
        CHECK_OK(ew_tensor_copy(runtime, &result, call->outputs[i]));
        ew_tensor_release(NULL, &result);
        ew_tensor_release(runtime, &outputs[port++]);
    }
    for (int i = 0; i < EW_MAX_INPUTS; i++) ew_tensor_release(runtime, &inputs[i]);
    ew_runner_destroy(runner);
    ew_plan_destroy(plan);
}
