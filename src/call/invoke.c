#include "call/invoke.h"

static bool is_required(const ew_operator *op, int output) {
    return output < op->required_outputs ||
           (op->variadic_output && (output == EW_MAX_OUTPUTS - 1 || !op->outputs[output + 1]));
}

uint32_t ew_outputs_made(const ew_operator *op, const ew_tensor *inferred, uint32_t wanted) {
    uint32_t made = 0;
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (inferred[i].rank && (wanted >> i & 1 || is_required(op, i))) made |= 1U << i;
    return made;
}

ew_status ew_expect_rows(const char *name, const ew_tensor *tensor, const ew_graph *graph,
                         ew_target target) {
    static const char *const nouns[] = {"source node", "destination node", "edge"};
    EW_TRY(ew_tensor_expect_float(name, tensor));
    if (ew_sizes_agree(tensor->shape[0], graph->counts[target])) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE, "%s must have %" PRId64 " rows, one for each %s, got shape %s",
                   name, graph->counts[target], nouns[target], ew_tensor_shape_text(tensor).text);
}

static ew_status check_input(const ew_call *call, int i) {
    const ew_operator *op = call->op;
    int32_t count = ew_input_count(call, i);
    if (!op->inputs[i])
        return EW_FAIL(EW_ERROR_ARGUMENT, "input %d must be NULL, for %s has none", i, op->name);
    if (count < 0)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must not have a negative count, got %d",
                       op->inputs[i], count);
    if (count == 0 && !(op->optional_inputs >> i & 1)) return ew_tensor_check(op->inputs[i], NULL);
    for (int32_t item = 0; item < count; item++)
        EW_TRY(ew_tensor_check_anywhere(op->inputs[i], &call->inputs[i][item]));
    return EW_OK;
}

static ew_status infer_custom(const ew_call *call, ew_tensor *outputs) {
    const ew_operator *op = call->op;
    memset(outputs, 0, EW_MAX_OUTPUTS * sizeof *outputs);
    EW_TRY(op->infer(call, outputs));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (!outputs[i].rank && i >= op->required_outputs) continue;
        if (!ew_output_name(op, i))
            return EW_FAIL(EW_ERROR_ARGUMENT, "inferred output %d, which has no name", i);
        outputs[i] =
            ew_tensor_view(ew_nowhere(), outputs[i].dtype, outputs[i].rank, outputs[i].shape);
        EW_TRY(ew_tensor_check(ew_output_name(op, i), &outputs[i]));
    }
    return EW_OK;
}

ew_status ew_call_infer(const ew_call *call, ew_tensor outputs[EW_MAX_OUTPUTS]) {
    EW_REQUIRE(call);
    EW_REQUIRE(call->op);
    EW_REQUIRE(outputs);
    const ew_operator *op = call->op;
    if (op->on_graph && !call->graph) return EW_FAIL(EW_ERROR_ARGUMENT, "graph must not be NULL");
    for (int i = 0; i < EW_MAX_INPUTS; i++)
        if (op->inputs[i] || call->inputs[i]) EW_TRY(check_input(call, i));
    if (ew_is_custom(op)) {
        uint32_t errors = ew_error_count();
        return ew_blame(infer_custom(call, outputs), errors, "operator", op->name);
    }
    for (int i = 0; op->size_attrs >> i; i++)
        if (op->size_attrs >> i & 1) EW_TRY(ew_check_count(op->attr_names[i], call->attrs[i].i));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) outputs[i].rank = 0;
    return op->infer(call, outputs);
}

static bool lacks_main_launch(const ew_context *context) {
    for (int64_t l = context->body_begin; l < context->body_end; l++)
        if (context->launches.at[l].stream == EW_MAIN_STREAM) return false;
    const ew_tensor *const *outputs = context->call->outputs;
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (outputs[i] && ew_tensor_elements(outputs[i]) > 0) return true;
    return context->body_begin < context->body_end;
}

ew_status ew_call_declare(ew_context *context) {
    const ew_call *call = context->call;
    if (ew_is_custom(call->op)) {
        EW_TRY(ew_declare_custom(context, call));
    } else {
        EW_TRY(call->op->declare(context, call));
        ew_stage_finish(context);
        context->body_end = context->launches.count;
    }
    if (lacks_main_launch(context)) ew_context_refuse(context, "no launch on its main stream");
    return context->status;
}

static ew_status expect_all_on(const ew_call *call, ew_device device) {
    for (int i = 0; i < EW_MAX_INPUTS; i++)
        for (int32_t item = 0; item < ew_input_count(call, i); item++)
            EW_TRY(ew_tensor_expect_on(call->op->inputs[i], &call->inputs[i][item], device));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (call->outputs[i])
            EW_TRY(ew_tensor_expect_on(ew_output_name(call->op, i), call->outputs[i], device));
    return EW_OK;
}

ew_status ew_call_launch(const ew_runtime *runtime, const ew_call *call) {
    EW_TRY(expect_all_on(call, ew_runtime_device(runtime)));
    const ew_backend *backend = NULL;
    EW_TRY(ew_backend_of(runtime, &backend));
    ew_context context;
    ew_context_begin(&context, runtime, backend, call);
    ew_status status = ew_call_declare(&context);
    if (status == EW_OK) status = ew_context_run(&context);
    ew_context_end(&context);
    return status;
}

/* Only where it is certain, for columns of one matrix are apart though their spans cross. */
static bool share_memory(const ew_tensor *a, const ew_tensor *b) {
    return a && b && ew_tensors_may_overlap(a, b) &&
           (ew_tensor_place(a) == ew_tensor_place(b) ||
            (ew_tensor_is_dense(a, 0) && ew_tensor_is_dense(b, 0)));
}

static ew_status check_output(const ew_call *call, int i, const ew_tensor *expected) {
    const char *name = ew_output_name(call->op, i);
    const ew_tensor *output = call->outputs[i];
    if (!name)
        return EW_FAIL(EW_ERROR_ARGUMENT, "output %d must be NULL, for %s has none", i,
                       call->op->name);
    EW_TRY(ew_tensor_check_anywhere(name, output));
    if (expected->rank == 0)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be NULL, for this call does not produce it",
                       name);
    EW_TRY(ew_tensor_expect(name, output, expected));
    if (ew_tensor_may_repeat(output))
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must have strides that keep its elements apart",
                       name);
    for (int other = 0; other < i; other++)
        if (share_memory(output, call->outputs[other]))
            return EW_FAIL(EW_ERROR_ARGUMENT, "%s must not overlap the output %s", name,
                           ew_output_name(call->op, other));
    return EW_OK;
}

ew_status ew_invoke(const ew_runtime *runtime, const ew_call *call) {
    ew_tensor expected[EW_MAX_OUTPUTS];
    EW_TRY(ew_call_infer(call, expected));
    uint32_t required = ew_outputs_made(call->op, expected, 0);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (call->outputs[i] || required >> i & 1) EW_TRY(check_output(call, i, &expected[i]));
    return ew_call_launch(runtime, call);
}
