#include "call/stage.h"

#include "call/resident.h"

/* An empty tensor may have no buffer, yet a host kernel must see that the argument is present. On a
 * device it sees NULL. */
static ew_ref bind(ew_context *context, ew_space space, const ew_tensor *tensor) {
    ew_buffer buffer = {context->backend->accelerator ? NULL : ew_nowhere(), 0};
    if (tensor->buffer) buffer = (ew_buffer){tensor->buffer, tensor->offset};
    return ew_context_bind(context, (ew_referent){space, tensor->device.index, .buffer = buffer,
                                                  .bytes = ew_tensor_bytes(tensor)});
}

/* On a device, rows of whole or half vectors must also start on one. A kernel can then choose its
 * loads by the shape alone, and so give the same bits at any address. */
static bool is_usable(const ew_context *context, const ew_tensor *tensor, int first) {
    if (!ew_tensor_is_dense(tensor, first)) return false;
    if (!context->backend->accelerator || ew_tensor_elements(tensor) == 0) return true;
    int64_t size = ew_dtype_size(tensor->dtype),
            vector = ew_max(context->capabilities.vector_bytes, 1);
    if (vector > 1 && ew_tensor_width(tensor) * size % vector) vector /= 2;
    return ew_tensor_width(tensor) * size % vector ||
           (ew_tensor_place(tensor) % (uintptr_t)vector == 0 &&
            (tensor->shape[0] == 1 || tensor->strides[0] * size % vector == 0));
}

static ew_tensor dense_like(const ew_tensor *tensor) {
    return ew_tensor_view(NULL, tensor->dtype, tensor->rank, tensor->shape);
}

static ew_ref room_for(ew_context *context, const ew_tensor *tensor) {
    return ew_context_workspace(context, ew_tensor_bytes(tensor));
}

void ew_stage_copy(ew_context *context, const ew_tensor *from, ew_ref from_ref, const ew_tensor *to,
                   ew_ref to_ref) {
    int64_t size = ew_dtype_size(to->dtype);
    ew_copy_problem copy = {.element_bytes = (int32_t)size};
    for (int d = 0; d < to->rank; d++) {
        if (to->shape[d] == 1 && (copy.rank > 0 || d < to->rank - 1)) continue;
        copy.shape[copy.rank] = to->shape[d];
        copy.from_strides[copy.rank] = from->strides[d] * size;
        copy.to_strides[copy.rank++] = to->strides[d] * size;
    }
    context->backend->solvers->copy(context, &copy, (ew_ref[]){from_ref, to_ref});
}

ew_ref ew_stage_raw(ew_context *context, const ew_tensor *input) {
    return bind(context, EW_SPACE_INPUT, input);
}

ew_ref ew_stage_input(ew_context *context, const ew_tensor *input, int64_t *stride) {
    *stride = 0;
    if (!input) return (ew_ref){0};
    ew_ref raw = ew_stage_raw(context, input);
    if (ew_tensor_elements(input) == 0) return raw;
    if (is_usable(context, input, 1)) {
        *stride = input->strides[0];
        return raw;
    }
    /* The gradient of a sum is one value broadcast to every row: one row of it is enough. */
    ew_tensor dense = dense_like(input);
    if (input->strides[0] == 0)
        dense.shape[0] = 1;
    else
        *stride = dense.strides[0];
    ew_ref staged = room_for(context, &dense);
    ew_stage_copy(context, input, raw, &dense, staged);
    return staged;
}

ew_ref ew_stage_dense(ew_context *context, const ew_tensor *input) {
    if (!input) return (ew_ref){0};
    ew_ref raw = ew_stage_raw(context, input);
    if (is_usable(context, input, 0)) return raw;
    ew_tensor dense = dense_like(input);
    ew_ref staged = room_for(context, &dense);
    ew_stage_copy(context, input, raw, &dense, staged);
    return staged;
}

static bool writable_in_place(const ew_context *context, const ew_tensor *output) {
    const ew_call *call = context->call;
    for (int i = 0; i < EW_MAX_INPUTS && call->op->inputs[i] && !context->recording; i++)
        for (int32_t item = 0; item < ew_input_count(call, i); item++)
            if (ew_tensors_may_overlap(output, &call->inputs[i][item])) return false;
    return is_usable(context, output, 0);
}

ew_ref ew_stage_output(ew_context *context, int output) {
    const ew_tensor *tensor = context->call->outputs[output];
    if (!tensor) return (ew_ref){0};
    return context->outputs[output] = writable_in_place(context, tensor)
                                          ? bind(context, EW_SPACE_OUTPUT, tensor)
                                          : room_for(context, tensor);
}

void ew_stage_finish(ew_context *context) {
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        ew_ref staged = context->outputs[i];
        if (context->referents.at[staged.slot].space != EW_SPACE_WORKSPACE) continue;
        const ew_tensor *output = context->call->outputs[i];
        ew_tensor dense = dense_like(output);
        ew_stage_copy(context, &dense, staged, output, bind(context, EW_SPACE_OUTPUT, output));
    }
}

static bool is_remote(const ew_context *context) {
    return context->backend->accelerator && !context->dry_run;
}

static ew_ref bind_array(ew_context *context, void *array) {
    return array ? ew_context_bind(context, (ew_referent){EW_SPACE_GRAPH, .buffer = {array, 0}})
                 : (ew_ref){0};
}

ew_ref ew_stage_ends(ew_context *context, const ew_graph *graph, ew_target side) {
    const ew_resident *ends = NULL;
    if (!ew_context_note(context, is_remote(context) ? ew_graph_resident(context->runtime, graph,
                                                                         EW_PART_ENDS, &ends)
                                                     : ew_graph_fetch(graph)))
        return (ew_ref){0};
    return bind_array(context, ends ? ends->arrays[side] : graph->ends[side]);
}

ew_status ew_stage_layout(ew_context *context, const ew_graph *graph, ew_target side,
                          int64_t gathered, ew_rows *rows, ew_ref *args) {
    const ew_layout *layout = NULL;
    ew_layout remote;
    if (is_remote(context)) {
        const ew_resident *r = NULL;
        EW_TRY(ew_graph_resident(context->runtime, graph, side, &r));
        remote = (ew_layout){r->arrays[0], r->arrays[1], r->arrays[2], NULL,
                             ((ew_resident *)r)->max_degree};
        layout = &remote;
    } else {
        EW_TRY(ew_graph_rows(context->runtime, graph, side, gathered, &layout));
    }
    *rows = (ew_rows){graph->counts[side], graph->counts[EW_EDGE], layout->max_degree,
                      graph->counts[ew_other_side(side)]};
    args[EW_ROWS_OFFSETS] = bind_array(context, layout->offsets);
    args[EW_ROWS_COLUMNS] = bind_array(context, layout->columns);
    args[EW_ROWS_EDGE_IDS] = bind_array(context, layout->edge_ids);
    args[EW_ROWS_ROW_IDS] = bind_array(context, layout->row_ids);
    return EW_OK;
}

ew_rows ew_stage_edge_list(ew_context *context, const ew_graph *graph, ew_ref *args) {
    args[EW_ROWS_OFFSETS] = args[EW_ROWS_EDGE_IDS] = (ew_ref){0};
    args[EW_ROWS_COLUMNS] = ew_stage_ends(context, graph, EW_SRC);
    args[EW_ROWS_ROW_IDS] = ew_stage_ends(context, graph, EW_DST);
    return (ew_rows){graph->counts[EW_EDGE], graph->counts[EW_EDGE], 1};
}

ew_rows ew_stage_segments(ew_context *context, const ew_tensor *lengths, int64_t items,
                          ew_ref *args) {
    args[EW_ROWS_COLUMNS] = args[EW_ROWS_EDGE_IDS] = args[EW_ROWS_ROW_IDS] = (ew_ref){0};
    args[EW_ROWS_OFFSETS] = ew_context_workspace(context, 4 * (lengths->shape[0] + 1));
    ew_ids_problem scan = {ew_id_list_of(lengths, items + 1), .lengths = true};
    context->backend->solvers->ids(
        context, &scan, (ew_ref[]){ew_stage_raw(context, lengths), args[EW_ROWS_OFFSETS]});
    return (ew_rows){lengths->shape[0], items, items};
}

ew_ref ew_stage_index(ew_context *context, const ew_tensor *index, int64_t bound) {
    ew_ref narrowed = ew_context_workspace(context, 4 * index->shape[0]);
    ew_ids_problem check = {.list = ew_id_list_of(index, bound)};
    context->backend->solvers->ids(context, &check,
                                   (ew_ref[]){ew_stage_raw(context, index), narrowed});
    return narrowed;
}

ew_rows ew_stage_groups(ew_context *context, const ew_tensor *index, int64_t groups, ew_ref *args) {
    ew_group_problem group = {index->shape[0], groups};
    ew_ref keys = ew_stage_index(context, index, groups);
    args[EW_ROWS_COLUMNS] = args[EW_ROWS_ROW_IDS] = (ew_ref){0};
    args[EW_ROWS_OFFSETS] = ew_context_workspace(context, 4 * (groups + 1));
    args[EW_ROWS_EDGE_IDS] = ew_context_workspace(context, 4 * group.items);
    context->backend->solvers->group(
        context, &group,
        (ew_ref[EW_GROUP_ARGS]){keys, args[EW_ROWS_OFFSETS], args[EW_ROWS_EDGE_IDS]});
    return (ew_rows){groups, group.items, group.items};
}
