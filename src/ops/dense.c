/* What a model does between its sparse operators, so that a plan can hold all of it. */
#include <math.h>

#include "ops/message.h"

static ew_status expect_dtype(const char *name, const ew_tensor *tensor, const ew_tensor *first) {
    if (tensor->dtype == first->dtype) return EW_OK;
    return EW_FAIL(EW_ERROR_DTYPE, "%s must be %s, as the first input is, got %s", name,
                   ew_dtype_name(first->dtype), ew_dtype_name(tensor->dtype));
}

enum { X, WEIGHT, BIAS };

static ew_status infer_linear(const ew_call *call, ew_tensor *outputs) {
    const ew_tensor *x = call->inputs[X], *weight = call->inputs[WEIGHT];
    EW_TRY(ew_tensor_expect_float("x", x));
    EW_TRY(ew_tensor_expect_float("weight", weight));
    if (x->rank != 2)
        return EW_FAIL(EW_ERROR_SHAPE, "x must have shape [rows, features], got %s",
                       ew_tensor_shape_text(x).text);
    ew_tensor expected = ew_with_rows(x, weight->shape[0]);
    EW_TRY(ew_tensor_expect("weight", weight, &expected));
    expected.rank = 1;
    if (call->inputs[BIAS]) EW_TRY(ew_tensor_expect("bias", call->inputs[BIAS], &expected));
    outputs[0] = *x;
    outputs[0].shape[1] = weight->shape[0];
    return EW_OK;
}

static ew_status declare_linear(ew_context *context, const ew_call *call) {
    const ew_tensor *x = call->inputs[X], *out = call->outputs[0];
    if (ew_tensor_elements(out) == 0) return EW_OK;
    ew_linear_problem problem = {x->dtype, x->shape[0], x->shape[1], out->shape[1]};
    ew_ref args[EW_LINEAR_ARGS];
    for (int i = X; i <= BIAS; i++) args[i] = ew_stage_dense(context, call->inputs[i]);
    args[EW_LINEAR_OUT] = ew_stage_output(context, 0);
    context->backend->solvers->linear(context, &problem, args);
    return EW_OK;
}

/* With ones put in front of its shape, as NumPy's broadcasting reads it. */
static ew_tensor padded(const ew_tensor *tensor, int32_t rank) {
    ew_tensor view = *tensor;
    view.rank = rank;
    for (int d = 0, from = tensor->rank - rank; d < rank; d++, from++) {
        view.shape[d] = from < 0 ? 1 : tensor->shape[from];
        view.strides[d] = view.shape[d] == 1 ? 0 : tensor->strides[from];
    }
    return view;
}

static int64_t op_of(const ew_call *call) {
    return call->op == &ew_bias_operator ? EW_OP_ADD : call->attrs[0].i;
}

static ew_status infer_elementwise(const ew_call *call, ew_tensor *outputs) {
    const char *const *names = call->op->inputs;
    if (op_of(call) < EW_OP_ADD || op_of(call) > EW_OP_DIV)
        return EW_FAIL(EW_ERROR_ARGUMENT, "op must be add, sub, mul or div, got %" PRId64,
                       op_of(call));
    for (int i = 0; i < 2; i++) EW_TRY(ew_tensor_expect_float(names[i], call->inputs[i]));
    EW_TRY(expect_dtype(names[1], call->inputs[1], call->inputs[0]));
    int32_t rank = (int32_t)ew_max(call->inputs[0]->rank, call->inputs[1]->rank);
    ew_tensor other = padded(call->inputs[1], rank), *out = &outputs[0];
    *out = padded(call->inputs[0], rank);
    for (int d = 0; d < rank; d++) {
        if (out->shape[d] == 1) out->shape[d] = other.shape[d];
        if (other.shape[d] != 1 && other.shape[d] != out->shape[d])
            return EW_FAIL(EW_ERROR_SHAPE, "%s and %s must broadcast, got %s and %s", names[0],
                           names[1], ew_tensor_shape_text(call->inputs[0]).text,
                           ew_tensor_shape_text(call->inputs[1]).text);
    }
    return ew_check_count("the elements in a row of the result", ew_tensor_width(out));
}

/* It is an SDDMM whose operands are both by edge. */
static ew_status declare_elementwise(ew_context *context, const ew_call *call) {
    const ew_tensor *out = call->outputs[0];
    ew_tensor a = padded(call->inputs[0], out->rank), b = padded(call->inputs[1], out->rank);
    int64_t rows = a.shape[0] = b.shape[0] = out->shape[0];
    ew_message_problem problem = {
        .rows = {rows, rows, 1}, .op = (ew_op)op_of(call), .a.by = EW_BY_EDGE, .b.by = EW_BY_EDGE};
    ew_ref args[EW_MESSAGE_ARGS] = {0};
    ew_declare_message(context, call, (ew_message_tensors){&a, &b, NULL}, true, &problem, args);
    return EW_OK;
}

enum { KIND, FIRST, SECOND };

static ew_status infer_activation(const ew_call *call, ew_tensor *outputs) {
    int64_t kind = call->attrs[KIND].i;
    if (kind < EW_ACTIVATION_RELU || kind > EW_ACTIVATION_CLAMP)
        return EW_FAIL(EW_ERROR_ARGUMENT, "kind must be an ew_activation, got %" PRId64, kind);
    if (isnan(call->attrs[FIRST].f) || isnan(call->attrs[SECOND].f))
        return EW_FAIL(EW_ERROR_ARGUMENT, "a and b must be numbers, got NaN");
    EW_TRY(ew_tensor_expect_float("x", call->inputs[X]));
    outputs[0] = *call->inputs[X];
    return EW_OK;
}

static ew_status declare_activation(ew_context *context, const ew_call *call) {
    const ew_tensor *x = call->inputs[X];
    ew_activation_problem problem = {x->dtype, (ew_activation)call->attrs[KIND].i,
                                     ew_tensor_elements(x), call->attrs[FIRST].f,
                                     call->attrs[SECOND].f};
    if (problem.count == 0) return EW_OK;
    ew_ref args[EW_ACTIVATION_ARGS] = {ew_stage_dense(context, x)};
    args[EW_ACTIVATION_OUT] = ew_stage_output(context, 0);
    EW_SOLVE(context, activation, &problem, args);
    return EW_OK;
}

static ew_status infer_concat(const ew_call *call, ew_tensor *outputs) {
    const ew_tensor *parts = call->inputs[0];
    int64_t axis = call->attrs[0].i, total = 0;
    if (axis < 0 || axis >= parts->rank)
        return EW_FAIL(EW_ERROR_ARGUMENT, "axis must be in [0, %d), got %" PRId64, parts->rank,
                       axis);
    outputs[0] = *parts;
    for (int32_t p = 0; p < call->input_counts[0]; p++) {
        if (axis < parts[p].rank) total += outputs[0].shape[axis] = parts[p].shape[axis];
        EW_TRY(ew_tensor_expect("each of parts", &parts[p], &outputs[0]));
    }
    outputs[0].shape[axis] = total;
    EW_TRY(ew_check_count("the parts' total size", total));
    return ew_check_count("the elements in a row of the result", ew_tensor_width(outputs));
}

static ew_status declare_concat(ew_context *context, const ew_call *call) {
    const ew_tensor *out = call->outputs[0], *parts = call->inputs[0];
    if (ew_tensor_elements(out) == 0) return EW_OK;
    ew_ref whole = ew_stage_output(context, 0);
    ew_tensor place = ew_tensor_view(NULL, out->dtype, out->rank, out->shape);
    int64_t axis = call->attrs[0].i, start = 0;
    for (int32_t p = 0; p < call->input_counts[0]; p++) {
        if ((place.shape[axis] = parts[p].shape[axis]) == 0) continue;
        ew_ref rest = ew_context_part(context, whole, start, ew_tensor_bytes(out) - start);
        ew_stage_copy(context, &parts[p], ew_stage_raw(context, &parts[p]), &place, rest);
        start += place.shape[axis] * place.strides[axis] * ew_dtype_size(out->dtype);
    }
    return EW_OK;
}

#define DENSE(kind)                                                                                \
    .outputs = {"out"}, .required_outputs = 1, .inference_only = true, .infer = infer_##kind,      \
    .declare = declare_##kind

const ew_operator ew_linear_operator = {.name = "linear",
                                        .inputs = {"x", "weight", "bias"},
                                        .optional_inputs = 1 << BIAS,
                                        DENSE(linear)};
const ew_operator ew_elementwise_operator = {.name = "elementwise",
                                             .attrs = "i",
                                             .attr_names = {"op"},
                                             .inputs = {"lhs", "rhs"},
                                             DENSE(elementwise)};
/* Another name for an elementwise addition, which plans store. */
const ew_operator ew_bias_operator = {.name = "bias", .inputs = {"x", "bias"}, DENSE(elementwise)};
const ew_operator ew_activation_operator = {.name = "activation",
                                            .attrs = "iff",
                                            .attr_names = {"kind", "a", "b"},
                                            .inputs = {"x"},
                                            DENSE(activation)};
const ew_operator ew_concat_operator = {.name = "concat",
                                        .attrs = "i",
                                        .attr_names = {"axis"},
                                        .inputs = {"parts"},
                                        .variadic_inputs = 1,
                                        DENSE(concat)};
