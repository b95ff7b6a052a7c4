/* Reducing rows into groups, and spreading a row over its group, with no graph: the groups are
 * given by an index (scatter, gather) or by lengths (segment_reduce, segment_expand). */
#include "ops/message.h"

enum { ROWS, REDUCE }; /* ROWS is the output's row count, where the inputs do not give it */
enum { VALUE, GROUPS, SELECT };

static ew_status check_inputs(const ew_call *call) {
    EW_TRY(ew_tensor_expect_float("value", call->inputs[VALUE]));
    return ew_tensor_expect_ids(call->op->inputs[GROUPS], call->inputs[GROUPS]);
}

static ew_status expect_one_each(const ew_call *call) {
    int64_t rows = call->inputs[VALUE]->shape[0], entries = call->inputs[GROUPS]->shape[0];
    if (ew_sizes_agree(rows, entries)) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE,
                   "%s must have %" PRId64 " entries, one for each row of value, got %" PRId64,
                   call->op->inputs[GROUPS], rows, entries);
}

static ew_status infer_reduce(const ew_call *call, ew_tensor *outputs) {
    EW_TRY(check_inputs(call));
    bool indexed = call->op == &ew_scatter_operator;
    if (indexed) EW_TRY(expect_one_each(call));
    int64_t groups = indexed ? call->attrs[ROWS].i : call->inputs[GROUPS]->shape[0];
    outputs[0] = ew_with_rows(call->inputs[VALUE], groups);
    EW_TRY(ew_expect_select(call->inputs[SELECT], &outputs[0], groups));
    return ew_infer_reduction(call->attrs[REDUCE].i, call->inputs[SELECT], outputs);
}

static ew_status infer_spread(const ew_call *call, ew_tensor *outputs) {
    EW_TRY(check_inputs(call));
    bool indexed = call->op == &ew_gather_operator;
    if (!indexed) EW_TRY(expect_one_each(call));
    const ew_tensor *value = call->inputs[VALUE];
    outputs[0] =
        ew_with_rows(value, indexed ? call->inputs[GROUPS]->shape[0] : call->attrs[ROWS].i);
    return ew_expect_select(call->inputs[SELECT], value, value->shape[0]);
}

static void declare_scalar_scatter(ew_context *context, const ew_call *call) {
    const ew_tensor *value = call->inputs[VALUE], *index = call->inputs[GROUPS];
    ew_scalar_scatter_problem problem = {ew_id_list_of(index, call->attrs[ROWS].i), value->dtype,
                                         (ew_reduce)call->attrs[REDUCE].i};
    ew_ref args[EW_SCALAR_SCATTER_ARGS] = {ew_stage_raw(context, index)};
    args[EW_SCALAR_SCATTER_VALUE] = ew_stage_input(context, value, &problem.stride);
    args[EW_SCALAR_SCATTER_OUT] = ew_stage_output(context, 0);
    args[EW_SCALAR_SCATTER_WINNERS] = ew_stage_output(context, 1);
    context->backend->solvers->scalar_scatter(context, &problem, args);
}

static ew_status declare_reduce(ew_context *context, const ew_call *call) {
    if (call->op == &ew_scatter_operator && context->backend->solvers->scalar_scatter &&
        ew_tensor_width(call->inputs[VALUE]) == 1 && !call->inputs[SELECT]) {
        declare_scalar_scatter(context, call);
        return EW_OK;
    }
    ew_message_tensors tensors = {.a = call->inputs[VALUE], .select = call->inputs[SELECT]};
    ew_message_problem problem = {
        .reduce = (ew_reduce)call->attrs[REDUCE].i, .a.by = EW_BY_EDGE, .select.by = EW_BY_ROW};
    ew_ref args[EW_MESSAGE_ARGS] = {0};
    if (call->op == &ew_scatter_operator)
        problem.rows = ew_stage_groups(context, call->inputs[GROUPS], call->attrs[ROWS].i, args);
    else
        problem.rows = ew_stage_segments(context, call->inputs[GROUPS], tensors.a->shape[0], args);
    ew_declare_message(context, call, tensors, false, &problem, args);
    return EW_OK;
}

static ew_status declare_spread(ew_context *context, const ew_call *call) {
    ew_message_tensors tensors = {.a = call->inputs[VALUE], .select = call->inputs[SELECT]};
    ew_message_problem problem = {.a.by = EW_BY_ROW, .select.by = EW_BY_ROW};
    ew_ref args[EW_MESSAGE_ARGS] = {0};
    int64_t items = call->outputs[0]->shape[0];
    if (call->op == &ew_gather_operator) {
        problem.rows = (ew_rows){items, items, 1};
        args[EW_ROWS_ROW_IDS] = ew_stage_index(context, call->inputs[GROUPS], tensors.a->shape[0]);
    } else {
        problem.rows = ew_stage_segments(context, call->inputs[GROUPS], items, args);
    }
    ew_declare_message(context, call, tensors, true, &problem, args);
    return EW_OK;
}

#define GROUPED(groups)                                                                            \
    .size_attrs = 1 << ROWS, .inputs = {"value", groups, "select"},                                \
    .optional_inputs = 1 << SELECT, .required_outputs = 1
#define REDUCING                                                                                   \
    .attrs = "ii", .attr_names = {"num_rows", "reduce"}, .outputs = {"out", "winners"},            \
    .saved_outputs = 1 << 1, .infer = infer_reduce, .declare = declare_reduce
#define SPREADING                                                                                  \
    .attrs = "i", .attr_names = {"num_rows"}, .outputs = {"out"}, .infer = infer_spread,           \
    .declare = declare_spread

const ew_operator ew_scatter_operator = {.name = "scatter", GROUPED("index"), REDUCING};
const ew_operator ew_gather_operator = {.name = "gather", GROUPED("index"), SPREADING};
const ew_operator ew_segment_reduce_operator = {
    .name = "segment_reduce", GROUPED("lengths"), REDUCING};
const ew_operator ew_segment_expand_operator = {
    .name = "segment_expand", GROUPED("lengths"), SPREADING};

static ew_status invoke(const ew_runtime *runtime, const ew_operator *op, ew_reduce reduce,
                        const ew_tensor *value, const ew_tensor *groups, const ew_tensor *select,
                        const ew_tensor *out, const ew_tensor *winners) {
    EW_TRY(ew_tensor_check_anywhere("out", out));
    ew_call call = {op, NULL, {{out->shape[0]}, {reduce}}, {value, groups, select}, {out, winners}};
    return ew_invoke(runtime, &call);
}

ew_status ew_scatter(const ew_runtime *runtime, ew_reduce reduce, const ew_tensor *value,
                     const ew_tensor *index, const ew_tensor *out, const ew_tensor *winners) {
    return invoke(runtime, &ew_scatter_operator, reduce, value, index, NULL, out, winners);
}

ew_status ew_gather(const ew_runtime *runtime, const ew_tensor *value, const ew_tensor *index,
                    const ew_tensor *select, const ew_tensor *out) {
    return invoke(runtime, &ew_gather_operator, EW_REDUCE_SUM, value, index, select, out, NULL);
}

ew_status ew_segment_reduce(const ew_runtime *runtime, ew_reduce reduce, const ew_tensor *value,
                            const ew_tensor *lengths, const ew_tensor *out,
                            const ew_tensor *winners) {
    return invoke(runtime, &ew_segment_reduce_operator, reduce, value, lengths, NULL, out, winners);
}

ew_status ew_segment_expand(const ew_runtime *runtime, const ew_tensor *value,
                            const ew_tensor *lengths, const ew_tensor *select,
                            const ew_tensor *out) {
    return invoke(runtime, &ew_segment_expand_operator, EW_REDUCE_SUM, value, lengths, select, out,
                  NULL);
}
