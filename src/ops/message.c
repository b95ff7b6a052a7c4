#include "ops/message.h"

#include "launch/broadcast.h"

ew_status ew_infer_reduction(int64_t reduce, const ew_tensor *select, ew_tensor *outputs) {
    if (reduce < EW_REDUCE_SUM || reduce > EW_REDUCE_MIN)
        return EW_FAIL(EW_ERROR_ARGUMENT, "reduce must be an ew_reduce, got %" PRId64, reduce);
    if (select && reduce != EW_REDUCE_SUM)
        return EW_FAIL(EW_ERROR_ARGUMENT, "select needs the sum reducer, got reducer %" PRId64,
                       reduce);
    if (reduce >= EW_REDUCE_MAX) {
        outputs[1] = outputs[0];
        outputs[1].dtype = EW_INT32;
    }
    return EW_OK;
}

ew_status ew_expect_select(const ew_tensor *select, const ew_tensor *message, int64_t rows) {
    if (!select) return EW_OK;
    ew_tensor expected = ew_with_rows(message, rows);
    expected.dtype = EW_INT32;
    return ew_tensor_expect("select", select, &expected);
}

void ew_declare_message(ew_context *context, const ew_call *call, ew_message_tensors tensors,
                        bool per_edge, ew_message_problem *problem, ew_ref *args) {
    const ew_tensor *out = call->outputs[0];
    if (ew_tensor_elements(out) == 0) return;
    problem->dtype = out->dtype;
    problem->width = ew_tensor_width(out);
    problem->broadcast =
        ew_broadcast_of(tensors.a, tensors.b ? tensors.b : tensors.a, problem->op == EW_OP_DOT);
    args[EW_MESSAGE_A] = ew_stage_input(context, tensors.a, &problem->a.stride);
    args[EW_MESSAGE_B] = ew_stage_input(context, tensors.b, &problem->b.stride);
    args[EW_MESSAGE_SELECT] = ew_stage_input(context, tensors.select, &problem->select.stride);
    args[EW_MESSAGE_OUT] = ew_stage_output(context, 0);
    args[EW_MESSAGE_WINNERS] = ew_stage_output(context, 1);
    const ew_solvers *solvers = context->backend->solvers;
    (per_edge ? solvers->sddmm : solvers->spmm)(context, problem, args);
}
