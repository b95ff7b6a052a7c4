/* Having each call declare its launches, and copying them out of the context. */
#include "call/resident.h"
#include "plan/plan.h"

typedef struct recorder {
    ew_plan *plan;
    const ew_allocator *allocator;
    ew_launches *launches;
    ew_node_call call;
    /* Node n is complete when the launches ends[first_end[n] .. first_end[n + 1]) are. */
    ew_numbers ends, first_end;
    ew_numbers key_table; /* open addressing: one more than a key's number, or 0 */
    /* For the call in hand. */
    ew_numbers buffer_of_slot, key_of_stream, last_on_stream;
} recorder;

ew_status ew_plan_settle(const ew_runtime *runtime, const ew_plan *plan) {
    for (int64_t g = 0; plan->launches.backend->accelerator && g < plan->program.graphs.count; g++)
        EW_TRY(ew_graph_prepare(runtime, plan->program.graphs.at[g]));
    return EW_OK;
}

void *ew_graph_array_at(const ew_plan *plan, int64_t index, int64_t number) {
    const ew_graph *graph = plan->program.graphs.at[index];
    ew_target side = (ew_target)(number / EW_ARRAYS_PER_SIDE);
    int64_t which = number % EW_ARRAYS_PER_SIDE - 1;
    if (plan->launches.backend->accelerator) {
        const ew_resident *resident = ew_graph_peek_resident(
            graph, plan->launches.backend->accelerator, which < 0 ? EW_PART_ENDS : (int)side);
        return resident && which < 3 ? resident->arrays[which < 0 ? side : which] : NULL;
    }
    if (which < 0) return graph->ends[side];
    const ew_layout *layout =
        ew_graph_peek(graph, which < 4 ? EW_LAYOUT_PLAIN : EW_LAYOUT_REORDERED, side);
    if (!layout) return NULL;
    return (int32_t *[]){layout->offsets, layout->columns, layout->edge_ids,
                         layout->row_ids}[which % 4];
}

static ew_status fill(const ew_allocator *allocator, ew_numbers *list, int64_t count,
                      int64_t value) {
    list->count = 0;
    EW_TRY(EW_LIST_RESERVE(allocator, *list, count));
    while (list->count < count) list->at[list->count++] = value;
    return EW_OK;
}

static int64_t *key_entry(const recorder *r, const char *key) {
    uint64_t hash = 0;
    for (const char *c = key; *c; c++)
        hash = (hash + (unsigned char)*c) * UINT64_C(0x9e3779b97f4a7c15);
    for (hash >>= 32;; hash++) {
        int64_t *entry = &r->key_table.at[hash % (uint64_t)r->key_table.count];
        if (!*entry || strcmp(r->launches->data.at + r->launches->keys.at[*entry - 1], key) == 0)
            return entry;
    }
}

static ew_status number_key(recorder *r, const char *key, int64_t *number) {
    ew_numbers *keys = &r->launches->keys;
    if (2 * keys->count >= r->key_table.count) {
        EW_TRY(fill(r->allocator, &r->key_table, 4 * keys->count + 8, 0));
        for (int64_t k = 0; k < keys->count; k++)
            *key_entry(r, r->launches->data.at + keys->at[k]) = k + 1;
    }
    int64_t *entry = key_entry(r, key), place = 0;
    if (!*entry) {
        EW_TRY(ew_bytes_keep(r->allocator, &r->launches->data, key, strlen(key) + 1, &place));
        EW_TRY(EW_LIST_ADD(r->allocator, *keys, place));
        *entry = keys->count;
    }
    *number = *entry - 1;
    return EW_OK;
}

static ew_status number_kernel(recorder *r, const ew_operator *op, const ew_kernel *kernel,
                               int64_t *number) {
    ew_launches *launches = r->launches;
    for (*number = launches->kernels.count - 1; *number >= 0; --*number)
        if (launches->kernels.at[*number].kernel == kernel) return EW_OK;
    *number = launches->kernels.count;
    bool own = ew_kernel_among(op->kernels, op->kernel_count, kernel->name) == kernel;
    return EW_LIST_ADD(r->allocator, launches->kernels, (ew_named_kernel){kernel, own ? op : NULL});
}

/* Each workspace is a buffer of its own, which lives from its first launch to its last. */
static ew_status number_buffers(recorder *r, const ew_context *context) {
    EW_TRY(fill(r->allocator, &r->buffer_of_slot, context->referents.count, -1));
    for (int64_t s = 0; s < context->referents.count; s++) {
        const ew_referent *referent = &context->referents.at[s];
        int64_t *buffer = &r->buffer_of_slot.at[s];
        if (referent->space == EW_SPACE_INPUT || referent->space == EW_SPACE_OUTPUT) {
            *buffer = referent->owner;
        } else if (referent->space == EW_SPACE_WORKSPACE && referent->owner != s) {
            *buffer = r->buffer_of_slot.at[referent->owner];
        } else if (referent->space == EW_SPACE_WORKSPACE) {
            if (referent->bytes >> 48)
                return EW_FAIL(EW_ERROR_LIMIT,
                               "operator %s asked for a workspace of 2^48 bytes or more",
                               context->call->op->name);
            *buffer = ew_buffer_count(r->plan);
            EW_TRY(EW_LIST_ADD(r->allocator, r->launches->workspace_bytes, referent->bytes));
        } else if (referent->space == EW_SPACE_VALUE) {
            EW_TRY(ew_bytes_keep(r->allocator, &r->launches->data,
                                 ew_context_copy_at(context, referent->buffer.offset),
                                 (size_t)referent->bytes, buffer));
        }
    }
    return EW_OK;
}

static ew_arg arg_of(const recorder *r, const ew_context *context, const ew_node *node,
                     ew_ref ref) {
    const ew_referent *referent = &context->referents.at[ref.slot];
    int64_t buffer = r->buffer_of_slot.at[ref.slot], offset = referent->buffer.offset;
    switch (referent->space) {
    case EW_SPACE_NONE: return (ew_arg){EW_ARG_NONE};
    case EW_SPACE_VALUE: return (ew_arg){EW_ARG_VALUE, 0, buffer};
    case EW_SPACE_GRAPH:
        while (ew_graph_array_at(r->plan, node->graph, offset) != referent->buffer.handle) offset++;
        return (ew_arg){EW_ARG_GRAPH, node->graph, offset};
    case EW_SPACE_WORKSPACE: offset -= context->referents.at[referent->owner].buffer.offset; break;
    default: break;
    }
    return (ew_arg){EW_ARG_BUFFER,
                    buffer,
                    offset,
                    referent->part ? offset : 0,
                    referent->part ? offset + referent->bytes : ew_buffer_bytes(r->plan, buffer),
                    referent->space != EW_SPACE_INPUT && !ref.read_only};
}

static ew_status need(recorder *r, int64_t launch) {
    return launch < 0 ? EW_OK : EW_LIST_ADD(r->allocator, r->launches->needs, launch);
}

static ew_status need_inputs(recorder *r, const ew_node *node) {
    const ew_program *program = &r->plan->program;
    for (int64_t u = node->first_use; u < node->first_use + node->uses; u++) {
        const ew_storage *storage = &program->storages.at[program->uses.at[u].device.index];
        if (storage->holds != EW_HOLDS_RESULT) continue;
        for (int64_t e = r->first_end.at[storage->node]; e < r->first_end.at[storage->node + 1];
             e++)
            EW_TRY(need(r, r->ends.at[e]));
    }
    return EW_OK;
}

/* For launch `l` of the context, whose first is `first` of the plan. */
static ew_status list_needs(recorder *r, const ew_context *context, const ew_node *node,
                            int64_t first, int64_t l) {
    const ew_declared *launch = &context->launches.at[l];
    const int32_t *after = ew_context_copy_at(context, launch->after);
    for (int32_t i = 0; i < launch->after_count; i++)
        EW_TRY(need(r, first + context->body_begin + after[i]));
    for (int64_t s = 1; l == context->body_end && s < r->last_on_stream.count; s++)
        EW_TRY(need(r, r->last_on_stream.at[s]));
    if (r->last_on_stream.at[launch->stream] >= 0)
        return need(r, r->last_on_stream.at[launch->stream]);
    return l > 0 && context->body_begin > 0 ? need(r, first + context->body_begin - 1)
                                            : need_inputs(r, node);
}

static ew_status record_launch(recorder *r, const ew_context *context, const ew_node *node,
                               int64_t l) {
    const ew_declared *from = &context->launches.at[l];
    ew_launches *launches = r->launches;
    ew_plan_launch launch = {node - r->plan->program.nodes.at,
                             .blocks = from->blocks,
                             .scratch_bytes = from->scratch_bytes,
                             .key = r->key_of_stream.at[from->stream],
                             .tiling_bytes = from->tiling_bytes,
                             .first_arg = launches->args.count,
                             .args = from->arg_count,
                             .first_need = launches->needs.count};
    EW_TRY(number_kernel(r, node->op, from->kernel, &launch.kernel));
    EW_TRY(ew_bytes_keep(r->allocator, &launches->data, ew_context_copy_at(context, from->tiling),
                         (size_t)from->tiling_bytes, &launch.tiling));
    const ew_ref *refs = ew_context_copy_at(context, from->args);
    for (int32_t a = 0; a < from->arg_count; a++)
        EW_TRY(EW_LIST_ADD(r->allocator, launches->args, arg_of(r, context, node, refs[a])));
    EW_TRY(list_needs(r, context, node, launches->all.count - l, l));
    launch.needs = launches->needs.count - launch.first_need;
    r->last_on_stream.at[from->stream] = launches->all.count;
    return EW_LIST_ADD(r->allocator, launches->all, launch);
}

static ew_status record(recorder *r, ew_context *context, const ew_node *node) {
    context->recording = true;
    EW_TRY(ew_call_declare(context));
    EW_TRY(number_buffers(r, context));
    int64_t streams = context->keys.count + 1;
    EW_TRY(fill(r->allocator, &r->key_of_stream, streams, -1));
    EW_TRY(fill(r->allocator, &r->last_on_stream, streams, -1));
    for (int64_t s = 1; s < streams; s++)
        EW_TRY(number_key(r, ew_context_copy_at(context, context->keys.at[s - 1]),
                          &r->key_of_stream.at[s]));
    for (int64_t l = 0; l < context->launches.count; l++)
        EW_TRY(record_launch(r, context, node, l));
    for (int64_t s = 0; s < streams; s++)
        if (r->last_on_stream.at[s] >= 0)
            EW_TRY(EW_LIST_ADD(r->allocator, r->ends, r->last_on_stream.at[s]));
    return EW_LIST_ADD(r->allocator, r->first_end, r->ends.count);
}

static ew_status record_all(const ew_runtime *runtime, recorder *r) {
    const ew_program *program = &r->plan->program;
    EW_TRY(EW_LIST_ADD(r->allocator, r->first_end, 0));
    EW_TRY(EW_LIST_RESERVE(r->allocator, r->launches->data, 0));
    for (int64_t n = 0; n < program->nodes.count; n++) {
        ew_context context;
        EW_TRY(ew_call_of_node(r->plan, &program->nodes.at[n], &r->call));
        ew_context_begin(&context, runtime, r->launches->backend, &r->call.call);
        ew_status status = record(r, &context, &program->nodes.at[n]);
        ew_context_end(&context);
        if (status != EW_OK) ew_prefix_error("call %" PRId64, n);
        EW_TRY(status);
    }
    return ew_check_count("a plan's launches", r->launches->all.count);
}

ew_status ew_plan_declare(const ew_runtime *runtime, ew_plan *plan) {
    EW_TRY(ew_backend_of(runtime, &plan->launches.backend));
    plan->launches.workers = ew_workers_wanted(runtime);
    EW_TRY(ew_plan_settle(runtime, plan));
    recorder r = {plan, &plan->allocator, &plan->launches};
    ew_status status = record_all(runtime, &r);
    ew_numbers *lists[] = {&r.ends,           &r.first_end,     &r.key_table,
                           &r.buffer_of_slot, &r.key_of_stream, &r.last_on_stream};
    for (int i = 0; i < EW_COUNT_OF(lists); i++) EW_LIST_FREE(r.allocator, *lists[i]);
    EW_LIST_FREE(r.allocator, r.call.inputs);
    return status;
}
