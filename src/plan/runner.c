/* Making a runner, and binding each run's addresses. */
#include "plan/runner.h"

#include "device/driver.h"

static void *address_of(const ew_plan *plan, const ew_arg *arg, char *arena) {
    switch (arg->kind) {
    case EW_ARG_VALUE: return plan->launches.data.at + arg->offset;
    case EW_ARG_GRAPH: return ew_graph_array_at(plan, arg->index, arg->offset);
    case EW_ARG_BUFFER: break;
    default: return NULL;
    }
    if (ew_buffer_is_in_arena(plan, arg->index))
        return arena + plan->schedule.places.at[arg->index] + arg->offset;
    void *constant = ew_storage_of(plan, arg->index)->memory;
    return constant ? ew_line_up(constant) + arg->offset : NULL;
}

static ew_status furnish(const ew_runtime *runtime, ew_runner *runner) {
    const ew_plan *plan = runner->plan;
    const ew_schedule *schedule = &plan->schedule;
    int64_t most_blocks = 1;
    for (int64_t l = 0; l < plan->launches.all.count; l++) {
        runner->scratch_bytes =
            ew_max(runner->scratch_bytes, plan->launches.all.at[l].scratch_bytes);
        most_blocks = ew_max(most_blocks, plan->launches.all.at[l].blocks);
    }
    runner->workers =
        (int32_t)ew_min(ew_runtime_threads(runtime), most_blocks * ew_max(schedule->lanes, 1));
    int64_t lanes_bytes = schedule->lanes * (int64_t)sizeof(ew_lane_state);
    int64_t scratch_bytes = ew_size_product(runner->scratch_bytes, runner->workers);
    runner->memory = ew_allocate(&plan->allocator, lanes_bytes + scratch_bytes +
                                                       schedule->arena_bytes + EW_CACHE_LINE);
    runner->args = ew_allocate_zeros(&plan->allocator, plan->launches.args.count, sizeof(void *));
    runner->events =
        ew_allocate_zeros(&plan->allocator, schedule->events + 1, sizeof *runner->events);
    if (!runner->memory || !runner->args || !runner->events) return EW_ERROR_MEMORY;
    runner->lanes = memset(ew_line_up(runner->memory), 0, (size_t)lanes_bytes);
    runner->scratch = ew_line_up(runner->memory) + lanes_bytes;
    for (int64_t s = 0, task = 0; s < schedule->streams.count; s++) {
        ew_lane_state *lane = &runner->lanes[schedule->streams.at[s].lane];
        if (!lane->end_task) lane->first_task = task;
        lane->end_task = task += schedule->streams.at[s].tasks;
    }
    for (int64_t a = 0; a < plan->launches.args.count; a++) {
        const ew_arg *arg = &plan->launches.args.at[a];
        runner->args[a] = address_of(plan, arg, runner->scratch + scratch_bytes);
        if (arg->kind != EW_ARG_BUFFER || runner->args[a]) continue;
        const ew_storage *storage = ew_storage_of(plan, arg->index);
        EW_TRY(EW_LIST_ADD(&plan->allocator, runner->bindings,
                           (ew_binding){a, storage->port, storage->holds == EW_HOLDS_RESULT}));
    }
    return EW_OK;
}

static ew_status expect_same_device(const ew_runtime *runtime, const ew_plan *plan) {
    const ew_backend *backend = NULL, *own = plan->launches.backend;
    EW_TRY(ew_backend_of(runtime, &backend));
    if (backend->accelerator == own->accelerator) return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT,
                   "runtime must be on %s, which the plan was compiled for, got %s", own->name,
                   backend->name);
}

static void do_nothing(void *unused) { (void)unused; }

ew_status ew_runner_create(const ew_runtime *runtime, const ew_plan *plan, ew_runner **runner) {
    EW_TRY(ew_expect_compiled(plan));
    EW_REQUIRE(runner);
    EW_TRY(expect_same_device(runtime, plan));
    ew_runner *made = ew_allocate(&plan->allocator, sizeof *made);
    if (!made) return EW_ERROR_MEMORY;
    *made = (ew_runner){plan, plan->compilations, .lock = PTHREAD_MUTEX_INITIALIZER,
                        .woken = PTHREAD_COND_INITIALIZER};
    ew_status status = plan->launches.backend->accelerator
                           ? ew_device_run_create(runtime, plan, &made->on_device)
                           : furnish(runtime, made);
    if (status != EW_OK) {
        ew_runner_destroy(made);
        return status;
    }
    /* So that no run has to start threads. */
    if (!made->on_device) ew_run_team(runtime, made->workers, do_nothing, NULL);
    *runner = made;
    return EW_OK;
}

void ew_runner_destroy(ew_runner *runner) {
    if (!runner) return;
    const ew_allocator *allocator = &runner->plan->allocator;
    ew_device_run_destroy(runner->on_device);
    pthread_mutex_destroy(&runner->lock);
    pthread_cond_destroy(&runner->woken);
    ew_release(allocator, runner->memory);
    ew_release(allocator, runner->args);
    ew_release(allocator, (void *)runner->events);
    EW_LIST_FREE(allocator, runner->bindings);
    ew_release(allocator, runner);
}

static ew_status check_tensors(const ew_runtime *runtime, const ew_ports *ports,
                               const ew_tensor *tensors) {
    ew_device device = ew_runtime_device(runtime);
    uintptr_t vector =
        device.kind == EW_DEVICE_CPU
            ? 1
            : (uintptr_t)ew_max(runtime->backend->accelerator->capabilities.vector_bytes, 1);
    for (int64_t p = 0; p < ports->count; p++) {
        const char *name = ports->at[p].name;
        EW_TRY(ew_tensor_check_anywhere(name, tensors ? &tensors[p] : NULL));
        EW_TRY(ew_tensor_expect_on(name, &tensors[p], device));
        if (ew_tensor_place(&tensors[p]) % vector)
            return EW_FAIL(EW_ERROR_ARGUMENT,
                           "%s must be aligned to %d bytes on this device, got less", name,
                           (int)vector);
        EW_TRY(ew_tensor_expect(name, &tensors[p], &ports->at[p].tensor));
        if (!ew_tensor_is_dense(&tensors[p], 0))
            return EW_FAIL(
                EW_ERROR_ARGUMENT,
                "%s must be dense and aligned to its elements, got other strides or alignment",
                name);
    }
    return EW_OK;
}

static ew_status check_apart(const ew_port *port, const ew_tensor *output, const ew_ports *ports,
                             const ew_tensor *others, int64_t count) {
    for (int64_t p = 0; p < count; p++)
        if (ew_tensors_may_overlap(output, &others[p]))
            return EW_FAIL(EW_ERROR_ARGUMENT, "the output %s must overlap nothing, but overlaps %s",
                           port->name, ports->at[p].name);
    return EW_OK;
}

ew_status ew_runner_time(const ew_runtime *runtime, ew_runner *runner, const ew_tensor *inputs,
                         const ew_tensor *outputs, ew_span *spans) {
    EW_REQUIRE(runner);
    const ew_plan *plan = runner->plan;
    const ew_ports *in = &plan->program.inputs, *out = &plan->program.outputs;
    if (runner->compilation != plan->compilations)
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "the plan has been compiled again since this runner was made");
    EW_TRY(expect_same_device(runtime, plan));
    if (spans && runner->on_device)
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "only the host's runs can be traced: for %s, use its vendor's profiler",
                       plan->launches.backend->name);
    EW_TRY(check_tensors(runtime, in, inputs));
    EW_TRY(check_tensors(runtime, out, outputs));
    for (int64_t p = 0; p < out->count; p++) {
        EW_TRY(check_apart(&out->at[p], &outputs[p], in, inputs, in->count));
        EW_TRY(check_apart(&out->at[p], &outputs[p], out, outputs, p));
    }
    if (atomic_exchange(&runner->busy, true))
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "this runner is in use: make one for each concurrent run");
    for (int64_t b = 0; b < runner->bindings.count; b++) {
        ew_binding binding = runner->bindings.at[b];
        char *address = ew_tensor_address(&(binding.output ? outputs : inputs)[binding.port]);
        runner->args[binding.arg] =
            address ? address + plan->launches.args.at[binding.arg].offset : ew_nowhere();
    }
    runner->spans = spans;
    ew_status status =
        runner->on_device
            ? ew_device_run_enqueue(runtime, runner->on_device, inputs, outputs)
            : ew_runner_execute(runtime, runner,
                                (int32_t)ew_min(runner->workers, ew_runtime_threads(runtime)));
    runner->busy = false;
    return status;
}

ew_status ew_runner_run(const ew_runtime *runtime, ew_runner *runner, const ew_tensor *inputs,
                        const ew_tensor *outputs) {
    return ew_runner_time(runtime, runner, inputs, outputs, NULL);
}
