/* A plan in words. */
#include "plan/plan.h"

ew_launch_text ew_launch_name(const ew_plan *plan, int64_t launch) {
    const ew_plan_launch *named = &plan->launches.all.at[launch];
    ew_launch_text name;
    (void)snprintf(name.text, sizeof name.text,
                   "launch %" PRId64 " (kernel %.40s of call %" PRId64 ", %.40s)", launch,
                   ew_kernel_of(plan, named)->name, named->node,
                   plan->program.nodes.at[named->node].op->name);
    return name;
}

/* Errors are looked for once, at the end. */
#define PRINT(...) (void)fprintf(file, __VA_ARGS__)

static void print_ports(FILE *file, const char *kind, const ew_ports *ports) {
    for (int64_t p = 0; p < ports->count; p++)
        PRINT("%s %s: %s %s\n", kind, ports->at[p].name, ew_dtype_name(ports->at[p].tensor.dtype),
              ew_tensor_shape_text(&ports->at[p].tensor).text);
}

static void print_memory(FILE *file, const ew_plan *plan) {
    int64_t unshared = 0, constants = 0, scratch = 0, code = 0;
    for (int64_t b = 0; b < ew_buffer_count(plan); b++) {
        int64_t bytes = ew_buffer_bytes(plan, b);
        if (ew_buffer_is_in_arena(plan, b))
            unshared = ew_size_sum(unshared, ew_round_up(bytes, EW_CACHE_LINE));
        else if (ew_storage_of(plan, b)->holds == EW_HOLDS_CONSTANT)
            constants += bytes;
    }
    for (int64_t l = 0; l < plan->launches.all.count; l++)
        scratch = ew_max(scratch, plan->launches.all.at[l].scratch_bytes);
    for (int64_t k = 0; k < plan->launches.kernels.count; k++)
        code += (int64_t)plan->launches.kernels.at[k].kernel->device_code_bytes;
    PRINT("arena: %" PRId64 " bytes, for %" PRId64 " of intermediates and workspace\n",
          plan->schedule.arena_bytes, unshared);
    PRINT("scratch: %" PRId64 " bytes a thread\nconstants: %" PRId64 " bytes\n", scratch,
          constants);
    if (code) PRINT("device code: %" PRId64 " bytes\n", code);
}

static void print_task(FILE *file, const ew_plan *plan, ew_task task) {
    if (task.kind != EW_TASK_LAUNCH) {
        PRINT("  %s event %" PRId64 "\n", task.kind == EW_TASK_WAIT ? "wait for" : "record",
              task.index);
        return;
    }
    const ew_launches *launches = &plan->launches;
    const ew_plan_launch *launch = &launches->all.at[task.index];
    PRINT("  %s: %" PRId64 " block%s", ew_launch_name(plan, task.index).text, launch->blocks,
          launch->blocks == 1 ? "" : "s");
    if (launch->key >= 0)
        PRINT(", attached as '%s'", launches->data.at + launches->keys.at[launch->key]);
    PRINT("\n");
}

ew_status ew_plan_print(const ew_plan *plan, FILE *file) {
    EW_TRY(ew_expect_compiled(plan));
    EW_REQUIRE(file);
    const ew_program *program = &plan->program;
    const ew_schedule *schedule = &plan->schedule;
    PRINT("back end: %s\ncalls: %" PRId64 ", launches: %" PRId64 ", streams: %" PRId64
          ", events: %" PRId64 "\n",
          plan->launches.backend->name, program->nodes.count, plan->launches.all.count,
          schedule->streams.count, schedule->events);
    print_ports(file, "input", &program->inputs);
    print_ports(file, "output", &program->outputs);
    for (int64_t g = 0; g < program->graphs.count; g++) {
        const int64_t *counts = program->graphs.at[g]->counts;
        PRINT("graph %" PRId64 ": %" PRId64 " sources, %" PRId64 " destinations, %" PRId64
              " edges\n",
              g, counts[EW_SRC], counts[EW_DST], counts[EW_EDGE]);
    }
    print_memory(file, plan);
    for (int64_t s = 0, task = 0; s < schedule->streams.count; s++) {
        const ew_stream *stream = &schedule->streams.at[s];
        PRINT("\nstream %" PRId64, s);
        if (s > 0 && stream[-1].lane == stream->lane)
            PRINT(", which continues stream %" PRId64, s - 1);
        PRINT("\n");
        for (int64_t t = 0; t < stream->tasks; t++)
            print_task(file, plan, schedule->tasks.at[task++]);
    }
    return fflush(file) || ferror(file)
               ? EW_FAIL(EW_ERROR_FILE, "the plan's text could not be written")
               : EW_OK;
}
