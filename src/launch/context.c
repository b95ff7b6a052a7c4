#include "launch/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "device/driver.h"

enum { MOST_BLOCKS = 1 << 30 };

void ew_context_begin(ew_context *context, const ew_runtime *runtime, const ew_backend *backend,
                      const ew_call *call) {
    context->backend = backend;
    context->call = call;
    context->runtime = runtime;
    context->allocator = ew_allocator_of(runtime);
    context->capabilities =
        context->backend->accelerator
            ? context->backend->accelerator->capabilities
            : (ew_capabilities){ew_runtime_threads(runtime), context->backend->vector_bytes,
                                EW_DEVICE_CPU, UINT32_MAX};
    context->status = EW_OK;
    context->recording = context->dry_run = context->readbacks_last = false;
    context->trusts_ids = false, context->survey = NULL;
    EW_LIST_START(context->referents, context->few_referents);
    EW_LIST_START(context->launches, context->few_launches);
    EW_LIST_START(context->copies, context->few_copies);
    context->referents.at[context->referents.count++] = (ew_referent){0};
    context->keys = (ew_numbers){0};
    context->workspace_bytes = context->scratch_bytes = 0;
    context->body_begin = context->body_end = 0;
    context->custom = false;
    memset(context->outputs, 0, sizeof context->outputs);
}

void ew_context_end(ew_context *context) {
    EW_LIST_FREE(context->allocator, context->referents);
    EW_LIST_FREE(context->allocator, context->launches);
    EW_LIST_FREE(context->allocator, context->keys);
    EW_LIST_FREE(context->allocator, context->copies);
}

bool ew_context_note(ew_context *context, ew_status status) {
    if (context->status == EW_OK) context->status = status;
    return status == EW_OK;
}

void ew_context_refuse(ew_context *context, const char *format, ...) {
    if (context->status != EW_OK) return;
    char what[EW_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    context->status =
        EW_FAIL(EW_ERROR_ARGUMENT, "operator %s declared %s", context->call->op->name, what);
}

void ew_context_lacks_solver(ew_context *context) {
    ew_context_note(context, EW_FAIL(EW_ERROR_UNSUPPORTED, "%s has no kernel on %s",
                                     context->call->op->name, context->backend->name));
}

ew_capabilities ew_context_capabilities(const ew_context *context) { return context->capabilities; }

ew_ref ew_context_bind(ew_context *context, ew_referent referent) {
    if (!ew_context_note(context, EW_LIST_ADD(context->allocator, context->referents, referent)))
        return (ew_ref){0};
    return (ew_ref){(int32_t)context->referents.count - 1, false};
}

ew_ref ew_context_workspace(ew_context *context, int64_t bytes) {
    if (bytes < 0) {
        ew_context_refuse(context, "a workspace of %" PRId64 " bytes", bytes);
        return (ew_ref){0};
    }
    ew_referent referent = {EW_SPACE_WORKSPACE, (int32_t)context->referents.count,
                            .buffer.offset = context->workspace_bytes,
                            .bytes = ew_size_product(bytes, 1)};
    context->workspace_bytes =
        ew_size_sum(context->workspace_bytes, ew_round_up(referent.bytes, EW_CACHE_LINE));
    return ew_context_bind(context, referent);
}

static bool keep(ew_context *context, const void *data, size_t bytes, int64_t *place) {
    return ew_context_note(context,
                           ew_bytes_keep(context->allocator, &context->copies, data, bytes, place));
}

ew_ref ew_context_value(ew_context *context, const void *data, size_t bytes) {
    ew_referent referent = {EW_SPACE_VALUE, .bytes = (int64_t)bytes};
    if (!data && bytes)
        ew_context_refuse(context, "a value with no data");
    else if (keep(context, data, bytes, &referent.buffer.offset))
        return ew_context_bind(context, referent);
    return (ew_ref){0};
}

static bool owns(const ew_context *context, ew_ref ref) {
    return ref.slot >= 0 && ref.slot < context->referents.count;
}

ew_ref ew_context_part(ew_context *context, ew_ref whole, int64_t offset, int64_t bytes) {
    ew_referent referent = context->referents.at[owns(context, whole) ? whole.slot : 0];
    if (referent.space != EW_SPACE_INPUT && referent.space != EW_SPACE_OUTPUT &&
        referent.space != EW_SPACE_WORKSPACE) {
        ew_context_refuse(context, "a part of what is neither a tensor nor workspace");
    } else if (offset < 0 || bytes < 0 || offset > referent.bytes - bytes) {
        ew_context_refuse(context, "%" PRId64 " bytes from %" PRId64 " as a part of %" PRId64,
                          bytes, offset, referent.bytes);
    } else {
        referent.buffer.offset += offset;
        referent.bytes = bytes;
        referent.part = true;
        return (ew_ref){ew_context_bind(context, referent).slot, whole.read_only};
    }
    return (ew_ref){0};
}

int32_t ew_context_attach(ew_context *context, const char *key) {
    if (!key || !*key) {
        ew_context_refuse(context, "a stream with an empty key");
        return -1;
    }
    if (context->custom && strncmp(key, "ew.", 3) == 0) {
        ew_context_refuse(context,
                          "the stream key '%s', but those that begin with ew. are reserved", key);
        return -1;
    }
    for (int32_t k = 0; k < context->keys.count; k++)
        if (strcmp(ew_context_copy_at(context, context->keys.at[k]), key) == 0) return k + 1;
    int64_t place = 0;
    bool kept = keep(context, key, strlen(key) + 1, &place) &&
                ew_context_note(context, EW_LIST_ADD(context->allocator, context->keys, place));
    return kept ? (int32_t)context->keys.count : -1;
}

static bool lists(const ew_operator *op, const ew_kernel *kernel) {
    for (int32_t k = 0; k < op->kernel_count; k++)
        if (kernel == &op->kernels[k]) return true;
    return !op->kernels;
}

static const char *fault_in_order(const ew_context *context, const ew_launch *launch) {
    if (launch->stream < 0 || launch->stream > context->keys.count)
        return "on a stream that it never requested";
    if (launch->after_count < 0 || (launch->after_count && !launch->after))
        return "with no list of predecessors to match their count";
    for (int32_t i = 0, highest = -1; i < launch->after_count; i++) {
        int32_t token = launch->after[i];
        if (token < 0 || token >= context->launches.count - context->body_begin)
            return "after a token that is not one of its earlier launches";
        for (int32_t j = 0; token <= highest && j < i; j++)
            if (launch->after[j] == token) return "after the same token twice";
        highest = (int32_t)ew_max(highest, token);
    }
    return NULL;
}

static const char *fault_of(const ew_context *context, const ew_launch *launch) {
    if (!launch || !launch->kernel) return "with no kernel";
    if (!lists(context->call->op, launch->kernel) && context->custom)
        return "of a kernel that is not among its own";
    if (!context->backend->accelerator && !launch->kernel->host)
        return "of a kernel that has no function for the host";
    if (context->backend->accelerator && context->custom && !launch->kernel->device_code)
        return "of a kernel that has no code for a device";
    if (launch->blocks < 1) return "with no blocks";
    if (launch->blocks > MOST_BLOCKS) return "with more than 2^30 blocks";
    if (launch->scratch_bytes < 0) return "with a negative size of scratch";
    if (launch->tiling_bytes && !launch->tiling) return "with no tiling to match its size";
    if (launch->arg_count > EW_MAX_ARGS) return "with too many arguments";
    if (launch->arg_count < 0 || (launch->arg_count && !launch->args))
        return "with no list of arguments to match their count";
    for (int32_t a = 0; a < launch->arg_count; a++)
        if (!owns(context, launch->args[a])) return "with an argument that is not its own";
    return fault_in_order(context, launch);
}

int32_t ew_context_add(ew_context *context, const ew_launch *launch) {
    int32_t token = (int32_t)(context->launches.count - context->body_begin);
    const char *fault = fault_of(context, launch);
    if (fault) {
        ew_context_refuse(context, "launch %d %s", token, fault);
        return -1;
    }
    const ew_accelerator *device = context->backend->accelerator;
    if (device && (context->status != EW_OK ||
                   !ew_context_note(context, ew_accelerator_admit(device, launch->kernel,
                                                                  launch->scratch_bytes))))
        return -1;
    ew_declared added = {launch->kernel,
                         launch->blocks,
                         launch->stream,
                         launch->arg_count,
                         launch->after_count,
                         .scratch_bytes =
                             ew_round_up(ew_size_product(launch->scratch_bytes, 1), EW_CACHE_LINE),
                         .tiling_bytes = (int64_t)launch->tiling_bytes};
    if (!keep(context, launch->tiling, launch->tiling_bytes, &added.tiling) ||
        !keep(context, launch->args, (size_t)launch->arg_count * sizeof(ew_ref), &added.args) ||
        !keep(context, launch->after, (size_t)launch->after_count * 4, &added.after) ||
        !ew_context_note(context, EW_LIST_ADD(context->allocator, context->launches, added)))
        return -1;
    int64_t at_once = ew_min(launch->blocks, context->capabilities.workers);
    context->scratch_bytes =
        ew_max(context->scratch_bytes, ew_size_product(added.scratch_bytes, at_once));
    return token;
}

ew_bound_launch ew_context_resolve(const ew_context *context, int64_t launch, ew_buffer workspace,
                                   ew_buffer copies, ew_buffer *args) {
    const ew_declared *from = &context->launches.at[launch];
    const ew_ref *refs = ew_context_copy_at(context, from->args);
    for (int32_t a = 0; a < from->arg_count; a++) {
        const ew_referent *referent = &context->referents.at[refs[a].slot];
        args[a] = referent->buffer;
        if (referent->space != EW_SPACE_WORKSPACE && referent->space != EW_SPACE_VALUE) continue;
        ew_buffer base = referent->space == EW_SPACE_VALUE ? copies : workspace;
        args[a] = (ew_buffer){base.handle, base.offset + args[a].offset};
    }
    return (ew_bound_launch){from->kernel,
                             from->blocks,
                             ew_context_copy_at(context, from->tiling),
                             from->tiling_bytes,
                             args,
                             from->arg_count,
                             {workspace.handle, workspace.offset + context->workspace_bytes},
                             from->scratch_bytes};
}
