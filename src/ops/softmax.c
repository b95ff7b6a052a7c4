/* Softmax over a node's edges or over segments, forward and backward. */
#include "ops/operator.h"

enum { SIDE };
enum { IN, GRAD, LENGTHS }; /* forward has no GRAD, and its LENGTHS moves up */

static bool is_backward(const ew_call *call) {
    return call->op == &ew_edge_softmax_backward_operator ||
           call->op == &ew_segment_softmax_backward_operator;
}

static const ew_tensor *lengths_of(const ew_call *call) {
    return call->inputs[is_backward(call) ? LENGTHS : GRAD];
}

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    const ew_tensor *in = call->inputs[IN];
    if (call->op->on_graph) {
        EW_TRY(ew_check_side("side", (ew_target)call->attrs[SIDE].i));
        EW_TRY(ew_expect_rows(call->op->inputs[IN], in, call->graph, EW_EDGE));
    } else {
        EW_TRY(ew_tensor_expect_float(call->op->inputs[IN], in));
        EW_TRY(ew_tensor_expect_ids("lengths", lengths_of(call)));
    }
    if (is_backward(call)) EW_TRY(ew_tensor_expect("grad_out", call->inputs[GRAD], in));
    outputs[0] = *in;
    return EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    const ew_tensor *in = call->inputs[IN];
    ew_softmax_problem problem = {.dtype = in->dtype, .width = ew_tensor_width(in)};
    ew_ref args[EW_SOFTMAX_ARGS];
    if (call->op->on_graph)
        EW_TRY(ew_stage_layout(context, call->graph, (ew_target)call->attrs[SIDE].i, 0,
                               &problem.rows, args));
    else
        problem.rows = ew_stage_segments(context, lengths_of(call), in->shape[0], args);
    if (ew_tensor_elements(in) == 0) return EW_OK;
    args[EW_SOFTMAX_IN] = ew_stage_input(context, in, &problem.in_stride);
    args[EW_SOFTMAX_GRAD] = ew_stage_input(context, is_backward(call) ? call->inputs[GRAD] : NULL,
                                           &problem.grad_stride);
    args[EW_SOFTMAX_OUT] = ew_stage_output(context, 0);
    EW_SOLVE(context, softmax, &problem, args);
    return EW_OK;
}

const ew_operator ew_edge_softmax_operator = {
    .name = "edge_softmax",
    .on_graph = true,
    .attrs = "i",
    .attr_names = {"side"},
    .inputs = {"logits"},
    .outputs = {"out"},
    .required_outputs = 1,
    .infer = infer,
    .declare = declare,
};

const ew_operator ew_edge_softmax_backward_operator = {
    .name = "edge_softmax_backward",
    .on_graph = true,
    .attrs = "i",
    .attr_names = {"side"},
    .inputs = {"out", "grad_out"},
    .outputs = {"grad_logits"},
    .required_outputs = 1,
    .infer = infer,
    .declare = declare,
};

const ew_operator ew_segment_softmax_operator = {
    .name = "segment_softmax",
    .inputs = {"value", "lengths"},
    .outputs = {"out"},
    .required_outputs = 1,
    .infer = infer,
    .declare = declare,
};

const ew_operator ew_segment_softmax_backward_operator = {
    .name = "segment_softmax_backward",
    .inputs = {"out", "grad_out", "lengths"},
    .outputs = {"grad_logits"},
    .required_outputs = 1,
    .infer = infer,
    .declare = declare,
};

ew_status ew_edge_softmax(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                          const ew_tensor *logits, const ew_tensor *out) {
    ew_call call = {&ew_edge_softmax_operator, graph, {{side}}, {logits}, {out}};
    return ew_invoke(runtime, &call);
}

ew_status ew_edge_softmax_backward(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                   const ew_tensor *out, const ew_tensor *grad_out,
                                   const ew_tensor *grad_logits) {
    ew_call call = {
        &ew_edge_softmax_backward_operator, graph, {{side}}, {out, grad_out}, {grad_logits}};
    return ew_invoke(runtime, &call);
}

ew_status ew_segment_softmax(const ew_runtime *runtime, const ew_tensor *value,
                             const ew_tensor *lengths, const ew_tensor *out) {
    ew_call call = {&ew_segment_softmax_operator, NULL, {{0}}, {value, lengths}, {out}};
    return ew_invoke(runtime, &call);
}

ew_status ew_segment_softmax_backward(const ew_runtime *runtime, const ew_tensor *out,
                                      const ew_tensor *grad_out, const ew_tensor *lengths,
                                      const ew_tensor *grad_logits) {
    ew_call call = {&ew_segment_softmax_backward_operator,
                    NULL,
                    {{0}},
                    {out, grad_out, lengths},
                    {grad_logits}};
    return ew_invoke(runtime, &call);
}
