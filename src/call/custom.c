/* Declaring a user's operator, whose kernels are spared strides, alignment and overlap. */
#include "call/invoke.h"

ew_ref ew_context_input(ew_context *context, int32_t input, int32_t item) {
    const ew_call *call = context->call;
    if (context->custom && input >= 0 && input < EW_MAX_INPUTS && call->op->inputs[input]) {
        if (item >= 0 && item < ew_input_count(call, input)) return context->inputs[input][item];
        if (item == 0 && !ew_is_variadic(call->op, input)) return (ew_ref){0};
    }
    ew_context_refuse(context, "item %d of input %d, which the call does not have", item, input);
    return (ew_ref){0};
}

ew_ref ew_context_output(ew_context *context, int32_t output) {
    if (context->custom && output >= 0 && output < EW_MAX_OUTPUTS &&
        ew_output_name(context->call->op, output))
        return context->outputs[output];
    ew_context_refuse(context, "output %d, which it does not have", output);
    return (ew_ref){0};
}

ew_ref ew_context_graph(ew_context *context, ew_target side, ew_graph_array array) {
    const ew_graph *graph = context->call->graph;
    if (!context->call->op->on_graph || (unsigned)side > EW_DST ||
        (unsigned)array > EW_GRAPH_ENDS) {
        ew_context_refuse(context, "an array of a graph that the call does not have");
        return (ew_ref){0};
    }
    if (array == EW_GRAPH_ENDS) return ew_stage_ends(context, graph, side);
    ew_rows rows;
    ew_ref arrays[EW_ROWS_ARGS];
    /* With nothing gathered, the rows are in node order. */
    return ew_context_note(context, ew_stage_layout(context, graph, side, 0, &rows, arrays))
               ? arrays[array]
               : (ew_ref){0};
}

static ew_status declare_staged(ew_context *context, const ew_call *call, ew_ref *inputs) {
    for (int i = 0; i < EW_MAX_INPUTS; i++) {
        context->inputs[i] = inputs;
        for (int32_t item = 0; item < ew_input_count(call, i); item++)
            *inputs++ = ew_read_only(ew_stage_dense(context, &call->inputs[i][item]));
    }
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) ew_stage_output(context, i);
    EW_TRY(context->status);
    context->body_begin = context->launches.count;
    context->custom = true;
    uint32_t errors = ew_error_count();
    ew_status status = call->op->declare(context, call);
    context->custom = false;
    context->body_end = context->launches.count;
    EW_TRY(context->status);
    EW_TRY(ew_blame(status, errors, "operator", call->op->name));
    ew_stage_finish(context);
    return context->status;
}

ew_status ew_declare_custom(ew_context *context, const ew_call *call) {
    ew_ref few[EW_MAX_INPUTS];
    EW_LIST(ew_ref) inputs;
    EW_LIST_START(inputs, few);
    int64_t count = 0;
    for (int i = 0; i < EW_MAX_INPUTS; i++) count += ew_input_count(call, i);
    EW_TRY(EW_LIST_RESERVE(context->allocator, inputs, count));
    ew_status status = declare_staged(context, call, inputs.at);
    EW_LIST_FREE(context->allocator, inputs);
    return status;
}
