#include "ops/context.h"

#include <string.h>

#include "base/memory.h"

/* Workspace up to this size comes from the stack, which spares small calls the allocator. */
enum { STACK_WORKSPACE = 16 << 10 };

ew_status ew_context_begin(ew_context *context, const ew_runtime *runtime, const char *name) {
    EW_TRY(ew_backend_of(runtime, &context->backend));
    context->name = name;
    context->runtime = runtime;
    context->capabilities = (ew_capabilities){.workers = ew_runtime_threads(runtime),
                                              .vector_bytes = context->backend->vector_bytes};
    context->status = EW_OK;
    memset(context->slots, 0, sizeof context->slots);
    context->buffers[EW_SPACE_NONE][0] = (ew_buffer){0};
    context->slots[EW_SPACE_NONE] = 1;
    context->workspace_bytes = context->scratch_bytes = 0;
    context->launch_count = 0;
    context->copied_bytes = 0;
    return EW_OK;
}

static void refuse(ew_context *context, const char *what) {
    if (context->status == EW_OK)
        context->status =
            EW_FAIL(EW_ERROR_ARGUMENT, "operator %s declared %s", context->name, what);
}

ew_ref ew_context_bind(ew_context *context, ew_space space, ew_buffer buffer) {
    if (context->slots[space] == EW_MAX_SLOTS) {
        refuse(context, "too many buffers");
        return (ew_ref){0};
    }
    context->buffers[space][context->slots[space]] = buffer;
    return (ew_ref){(uint8_t)space, (uint8_t)context->slots[space]++};
}

ew_ref ew_context_workspace(ew_context *context, int64_t bytes) {
    ew_buffer place = {.offset = context->workspace_bytes};
    context->workspace_bytes += ew_round_up(bytes, EW_CACHE_LINE);
    return ew_context_bind(context, EW_SPACE_WORKSPACE, place);
}

static size_t padded(size_t bytes) {
    return (size_t)ew_round_up((int64_t)bytes, _Alignof(max_align_t));
}

static const void *keep(ew_context *context, const void *data, size_t bytes) {
    char *copy = context->copies + context->copied_bytes;
    if (bytes) memcpy(copy, data, bytes);
    context->copied_bytes += padded(bytes);
    return copy;
}

static const char *fault_of(const ew_context *context, const ew_launch *launch) {
    if (!launch->kernel) return "a launch with no kernel";
    if (launch->blocks < 1) return "a launch with no blocks";
    if (launch->arg_count < 0 || launch->arg_count > EW_MAX_ARGS) return "too many arguments";
    for (int32_t a = 0; a < launch->arg_count; a++)
        if (launch->args[a].space >= EW_SPACES ||
            launch->args[a].slot >= context->slots[launch->args[a].space])
            return "an argument that is not its own";
    size_t bytes =
        padded(launch->tiling_bytes) + padded((size_t)launch->arg_count * sizeof(ew_ref));
    if (context->launch_count == EW_MAX_LAUNCHES ||
        context->copied_bytes + bytes > EW_CONTEXT_BYTES)
        return "too many launches";
    return NULL;
}

void ew_context_add(ew_context *context, const ew_launch *launch) {
    const char *fault = fault_of(context, launch);
    if (fault) {
        refuse(context, fault);
        return;
    }
    ew_launch *added = &context->launches[context->launch_count++];
    *added = *launch;
    added->tiling = keep(context, launch->tiling, launch->tiling_bytes);
    added->args = keep(context, launch->args, (size_t)launch->arg_count * sizeof(ew_ref));
    added->scratch_bytes = ew_round_up(launch->scratch_bytes, EW_CACHE_LINE);
    int64_t at_once = ew_min(launch->blocks, context->capabilities.workers);
    context->scratch_bytes =
        ew_max(context->scratch_bytes, ew_size_product(added->scratch_bytes, at_once));
}

static ew_status launch_all(const ew_context *context, ew_buffer workspace) {
    for (int32_t l = 0; l < context->launch_count; l++) {
        const ew_launch *launch = &context->launches[l];
        ew_buffer args[EW_MAX_ARGS];
        for (int32_t a = 0; a < launch->arg_count; a++) {
            args[a] = context->buffers[launch->args[a].space][launch->args[a].slot];
            if (launch->args[a].space == EW_SPACE_WORKSPACE)
                args[a] = (ew_buffer){workspace.handle, workspace.offset + args[a].offset};
        }
        ew_bound_launch bound = {
            .kernel = launch->kernel,
            .blocks = launch->blocks,
            .tiling = launch->tiling,
            .args = args,
            .arg_count = launch->arg_count,
            .scratch = {workspace.handle, workspace.offset + context->workspace_bytes},
            .scratch_bytes = launch->scratch_bytes};
        EW_TRY(context->backend->launch(context->runtime, &bound));
    }
    return EW_OK;
}

ew_status ew_context_run(ew_context *context) {
    EW_TRY(context->status);
    int64_t bytes = context->workspace_bytes + context->scratch_bytes;
    if (bytes <= STACK_WORKSPACE) {
        _Alignas(EW_CACHE_LINE) char small[STACK_WORKSPACE];
        return launch_all(context, (ew_buffer){small, 0});
    }
    const ew_allocator *allocator = ew_allocator_of(context->runtime);
    void *memory = ew_allocate(allocator, bytes + EW_CACHE_LINE - 1);
    if (!memory) return EW_ERROR_MEMORY;
    int64_t to_line = (int64_t)(-(uintptr_t)memory % EW_CACHE_LINE);
    ew_status status = launch_all(context, (ew_buffer){memory, to_line});
    ew_release(allocator, memory);
    return status;
}
