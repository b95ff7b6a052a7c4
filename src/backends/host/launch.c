#include "backends/host/host.h"

typedef struct running {
    const ew_bound_launch *launch;
    void *args[EW_MAX_ARGS];
    char *scratch;
    ew_first_error error;
} running;

static void *address_of(ew_buffer buffer) {
    return buffer.handle ? (char *)buffer.handle + buffer.offset : NULL;
}

static void run_block(void *argument, ew_block block) {
    running *run = argument;
    if (ew_first_error_is_set(&run->error)) return;
    ew_first_error_offer(&run->error,
                         ew_kernel_run(run->launch->kernel, run->launch->tiling, run->args, block,
                                       run->scratch + block.worker * run->launch->scratch_bytes));
}

ew_status ew_host_launch(const ew_runtime *runtime, const ew_bound_launch *launch) {
    running run;
    run.launch = launch;
    run.scratch = address_of(launch->scratch);
    for (int32_t a = 0; a < launch->arg_count; a++) run.args[a] = address_of(launch->args[a]);
    if (launch->blocks == 1)
        return ew_kernel_run(launch->kernel, launch->tiling, run.args, (ew_block){.count = 1},
                             run.scratch);
    ew_first_error_clear(&run.error);
    ew_parallel(runtime, launch->blocks, run_block, &run);
    return ew_first_error_raise(&run.error);
}

bool ew_host_always(void) { return true; }

const ew_kernel *ew_host_find_kernel(const char *name) {
    const ew_kernel *const kernels[] = {&ew_host_copy_kernel,    &ew_host_ids_kernels[0],
                                        &ew_host_ids_kernels[1], &ew_host_ids_kernels[2],
                                        &ew_host_group_kernel,   &ew_host_linear_kernel};
    for (int k = 0; k < EW_COUNT_OF(kernels); k++)
        if (strcmp(kernels[k]->name, name) == 0) return kernels[k];
    return NULL;
}
