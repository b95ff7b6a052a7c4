#include "backends/host/host.h"

typedef struct running {
    const ew_bound_launch *launch;
    void *args[EW_MAX_ARGS];
    char *scratch;
} running;

static void *address_of(ew_buffer buffer) {
    return buffer.handle ? (char *)buffer.handle + buffer.offset : NULL;
}

static void run_block(void *argument, ew_block block) {
    const running *run = argument;
    (void)run->launch->kernel->host(run->launch->tiling, run->args, block,
                                    run->scratch + block.worker * run->launch->scratch_bytes);
}

ew_status ew_host_launch(const ew_runtime *runtime, const ew_bound_launch *launch) {
    running run;
    run.launch = launch;
    run.scratch = address_of(launch->scratch);
    for (int32_t a = 0; a < launch->arg_count; a++) run.args[a] = address_of(launch->args[a]);
    if (launch->blocks == 1)
        return launch->kernel->host(launch->tiling, run.args, (ew_block){.count = 1}, run.scratch);
    ew_parallel(runtime, launch->blocks, run_block, &run);
    return EW_OK;
}

bool ew_host_always(void) { return true; }
