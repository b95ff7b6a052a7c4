#include "ops/operator.h"

const ew_operator *ew_operator_find(const char *name) {
    static const ew_operator *const registry[] = {
        &ew_propagate_operator,
        &ew_scatter_operator,
        &ew_gather_operator,
        &ew_segment_reduce_operator,
        &ew_segment_expand_operator,
        &ew_edge_softmax_operator,
        &ew_edge_softmax_backward_operator,
        &ew_segment_softmax_operator,
        &ew_segment_softmax_backward_operator,
        &ew_attention_operators[EW_ATTENTION_GAT],
        &ew_attention_operators[EW_ATTENTION_GATV2],
        &ew_attention_operators[EW_ATTENTION_DOT],
        &ew_attention_backward_operators[EW_ATTENTION_GAT],
        &ew_attention_backward_operators[EW_ATTENTION_GATV2],
        &ew_attention_backward_operators[EW_ATTENTION_DOT],
    };
    for (int i = 0; i < EW_COUNT_OF(registry); i++)
        if (strcmp(registry[i]->name, name) == 0) return registry[i];
    return NULL;
}

ew_status ew_expect_rows(const char *name, const ew_tensor *tensor, const ew_graph *graph,
                         ew_target target) {
    static const char *const nouns[] = {"source node", "destination node", "edge"};
    EW_TRY(ew_tensor_expect_float(name, tensor));
    if (tensor->shape[0] == graph->counts[target]) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE, "%s must have %" PRId64 " rows, one for each %s, got shape %s",
                   name, graph->counts[target], nouns[target], ew_tensor_shape_text(tensor).text);
}

ew_status ew_call_infer(const ew_call *call, ew_tensor outputs[EW_MAX_OUTPUTS]) {
    const ew_operator *op = call->op;
    if (op->on_graph && !call->graph) return EW_FAIL(EW_ERROR_ARGUMENT, "graph must not be NULL");
    for (int i = 0; i < EW_MAX_INPUTS; i++)
        if (call->inputs[i]) EW_TRY(ew_tensor_check(op->inputs[i], call->inputs[i]));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) outputs[i].rank = 0;
    return op->infer(call, outputs);
}

ew_status ew_call_launch(const ew_runtime *runtime, const ew_call *call) {
    ew_context context;
    EW_TRY(ew_context_begin(&context, runtime, call->op->name));
    EW_TRY(call->op->declare(&context, call));
    return ew_context_run(&context);
}

static ew_status check_output(const ew_call *call, int i, const ew_tensor *expected) {
    const char *name = call->op->outputs[i];
    const ew_tensor *output = call->outputs[i];
    EW_TRY(ew_tensor_check(name, output));
    if (expected->rank == 0)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be NULL, for this call does not produce it",
                       name);
    EW_TRY(ew_tensor_expect(name, output, expected));
    if (ew_tensor_may_repeat(output))
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must have strides that keep its elements apart",
                       name);
    return EW_OK;
}

ew_status ew_invoke(const ew_runtime *runtime, const ew_call *call) {
    ew_tensor expected[EW_MAX_OUTPUTS];
    EW_TRY(ew_call_infer(call, expected));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (call->outputs[i] || i < call->op->required_outputs)
            EW_TRY(check_output(call, i, &expected[i]));
    return ew_call_launch(runtime, call);
}
