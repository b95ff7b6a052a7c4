/* SpMM and SDDMM on a graph, as one operator. */
#include "launch/broadcast.h"
#include "ops/message.h"

enum { OP, REDUCE, TARGET, LHS_TARGET, RHS_TARGET, SELECT_SIDE };
enum { LHS, RHS, SELECT };

static ew_status check_target(const char *name, int64_t target) {
    if (target >= EW_SRC && target <= EW_EDGE) return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be an ew_target, got %" PRId64, name, target);
}

static ew_status check_operand(const ew_call *call, int operand) {
    int64_t target = call->attrs[LHS_TARGET + operand].i;
    EW_TRY(check_target(operand == LHS ? "lhs_target" : "rhs_target", target));
    return ew_expect_rows(call->op->inputs[operand], call->inputs[operand], call->graph,
                          (ew_target)target);
}

static int64_t last_size(const ew_tensor *tensor) {
    return tensor->rank > 1 ? tensor->shape[tensor->rank - 1] : 1;
}

static ew_status infer_message(const ew_call *call, ew_tensor *message) {
    int64_t op = call->attrs[OP].i;
    const ew_tensor *lhs = call->inputs[LHS], *rhs = call->inputs[RHS];
    if (op < EW_OP_COPY_LHS || op > EW_OP_DOT)
        return EW_FAIL(EW_ERROR_ARGUMENT, "op must be an ew_op, got %" PRId64, op);
    if (op != EW_OP_COPY_RHS) EW_TRY(check_operand(call, LHS));
    if (op != EW_OP_COPY_LHS) EW_TRY(check_operand(call, RHS));
    *message = op == EW_OP_COPY_RHS ? *rhs : *lhs;
    if (op <= EW_OP_COPY_RHS) return EW_OK;
    if (lhs->dtype != rhs->dtype)
        return EW_FAIL(EW_ERROR_DTYPE, "rhs must be %s, as lhs is, got %s",
                       ew_dtype_name(lhs->dtype), ew_dtype_name(rhs->dtype));
    if (op == EW_OP_DOT && !ew_sizes_agree(last_size(lhs), last_size(rhs)))
        return EW_FAIL(EW_ERROR_SHAPE,
                       "lhs and rhs of a dot must have the same last dimension, got %s and %s",
                       ew_tensor_shape_text(lhs).text, ew_tensor_shape_text(rhs).text);
    return ew_broadcast_shape(lhs, rhs, message);
}

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    int64_t target = call->attrs[TARGET].i, reduce = call->attrs[REDUCE].i;
    bool dot = call->attrs[OP].i == EW_OP_DOT;
    EW_TRY(check_target("target", target));
    ew_tensor message;
    EW_TRY(infer_message(call, &message));
    if (dot && target != EW_EDGE)
        return EW_FAIL(EW_ERROR_ARGUMENT, "op dot needs the target EW_EDGE, got a node side");
    if (target == EW_EDGE && reduce != EW_REDUCE_SUM)
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "reduce must be EW_REDUCE_SUM for the target EW_EDGE, got %" PRId64, reduce);
    if (call->inputs[SELECT]) {
        ew_target side = (ew_target)call->attrs[SELECT_SIDE].i;
        EW_TRY(ew_check_side("select_side", side));
        EW_TRY(ew_expect_select(call->inputs[SELECT], &message, call->graph->counts[side]));
    }
    if (dot && message.rank > 1) message.shape[message.rank - 1] = 1;
    outputs[0] = ew_with_rows(&message, call->graph->counts[target]);
    return ew_infer_reduction(reduce, call->inputs[SELECT], outputs);
}

static ew_lookup lookup_of(const ew_call *call, int attr, ew_target row_side) {
    ew_target target = (ew_target)call->attrs[attr].i;
    return target == EW_EDGE ? EW_BY_EDGE : target == row_side ? EW_BY_ROW : EW_BY_COLUMN;
}

static int64_t gathered_bytes(const ew_tensor *tensor, ew_lookup by) {
    return tensor && by == EW_BY_COLUMN ? ew_tensor_width(tensor) * ew_dtype_size(tensor->dtype)
                                        : 0;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    ew_op op = (ew_op)call->attrs[OP].i;
    bool per_edge = call->attrs[TARGET].i == EW_EDGE;
    ew_target row_side = per_edge ? EW_DST : (ew_target)call->attrs[TARGET].i;
    if (op == EW_OP_DOT && last_size(call->inputs[LHS]) == 1) op = EW_OP_MUL;

    /* Kernels are specialised for a wide first operand, so a product or sum is put that way round.
     */
    bool swap = op == EW_OP_COPY_RHS ||
                ((op == EW_OP_ADD || op == EW_OP_MUL) &&
                 ew_tensor_width(call->inputs[LHS]) < ew_tensor_width(call->inputs[RHS]));
    if (op == EW_OP_COPY_RHS) op = EW_OP_COPY_LHS;
    ew_message_tensors tensors = {.a = call->inputs[swap ? RHS : LHS],
                                  .b = op == EW_OP_COPY_LHS ? NULL : call->inputs[swap ? LHS : RHS],
                                  .select = call->inputs[SELECT]};
    ew_message_problem problem = {.op = op,
                                  .reduce = (ew_reduce)call->attrs[REDUCE].i,
                                  .a.by = lookup_of(call, swap ? RHS_TARGET : LHS_TARGET, row_side),
                                  .b.by = lookup_of(call, swap ? LHS_TARGET : RHS_TARGET, row_side),
                                  .select.by = lookup_of(call, SELECT_SIDE, row_side)};
    int64_t gathered = gathered_bytes(tensors.a, problem.a.by) +
                       gathered_bytes(tensors.b, problem.b.by) +
                       gathered_bytes(tensors.select, problem.select.by);

    /* In the edge list's order SDDMM reads both ends at random and writes in sequence. By rows it
     * reads one end in sequence and writes at random, which wins when the result is much narrower.
     */
    bool by_rows = !per_edge || (op == EW_OP_DOT && gathered >= EW_CACHE_LINE &&
                                 !context->backend->solvers->dots_by_edge &&
                                 problem.a.by != EW_BY_EDGE && problem.b.by != EW_BY_EDGE);
    ew_ref args[EW_MESSAGE_ARGS];
    if (by_rows)
        EW_TRY(ew_stage_layout(context, call->graph, row_side, gathered, &problem.rows, args));
    else
        problem.rows = ew_stage_edge_list(context, call->graph, args);
    ew_declare_message(context, call, tensors, per_edge, &problem, args);
    return EW_OK;
}

const ew_operator ew_propagate_operator = {
    .name = "propagate",
    .on_graph = true,
    .attrs = "iiiiii",
    .attr_names = {"op", "reduce", "target", "lhs_target", "rhs_target", "select_side"},
    .inputs = {"lhs", "rhs", "select"},
    .optional_inputs = 1 << LHS | 1 << RHS | 1 << SELECT,
    .outputs = {"out", "winners"},
    .required_outputs = 1,
    .saved_outputs = 1 << 1,
    .infer = infer,
    .declare = declare,
};

ew_status ew_propagate(const ew_runtime *runtime, const ew_graph *graph, const ew_message *message,
                       ew_reduce reduce, ew_target target, const ew_tensor *out,
                       const ew_tensor *winners) {
    EW_REQUIRE(message);
    ew_call call = {&ew_propagate_operator,
                    graph,
                    {{message->op},
                     {reduce},
                     {target},
                     {message->lhs_target},
                     {message->rhs_target},
                     {message->select_side}},
                    {message->lhs, message->rhs, message->select},
                    {out, winners}};
    return ew_invoke(runtime, &call);
}

ew_status ew_spmm(const ew_runtime *runtime, const ew_graph *graph, ew_op op, ew_reduce reduce,
                  const ew_tensor *lhs, const ew_tensor *rhs, const ew_tensor *out,
                  const ew_tensor *winners) {
    ew_message message = {op, lhs, EW_SRC, rhs, EW_EDGE, NULL, EW_DST};
    return ew_propagate(runtime, graph, &message, reduce, EW_DST, out, winners);
}

ew_status ew_sddmm(const ew_runtime *runtime, const ew_graph *graph, ew_op op, const ew_tensor *lhs,
                   ew_target lhs_target, const ew_tensor *rhs, ew_target rhs_target,
                   const ew_tensor *out) {
    ew_message message = {op, lhs, lhs_target, rhs, rhs_target, NULL, EW_DST};
    return ew_propagate(runtime, graph, &message, EW_REDUCE_SUM, EW_EDGE, out, NULL);
}
