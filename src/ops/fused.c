/* A message's program as an operator. It runs in passes: one over the rows of each side that has an
 * output, each with only the steps that its outputs need. */
#include "message/steps.h"
#include "ops/operator.h"

enum { PROGRAM };
enum { SEEDS, INPUTS };

/* The pass that goes through the edge list, and not by rows. */
enum { BY_LIST = EW_EDGE };

static int64_t rows_of(const ew_call *call, int32_t target) {
    return target == EW_SHARED ? 1 : call->graph->counts[target];
}

/* Ties go where their max or min does. */
static int32_t target_of(const ew_step *steps, int32_t at) {
    return steps[steps[at].op == EW_STEP_TIES ? steps[at].operands[0] : at].target;
}

static ew_status check_input(const ew_call *call, int32_t number, const ew_step *step) {
    const ew_tensor *input = &call->inputs[INPUTS][number];
    ew_dtype dtype = call->inputs[INPUTS][0].dtype;
    EW_TRY(ew_tensor_expect_float("inputs", input));
    if (input->dtype != dtype)
        return EW_FAIL(EW_ERROR_DTYPE, "input %d must be %s, as the first is, got %s", number,
                       ew_dtype_name(dtype), ew_dtype_name(input->dtype));
    if (input->shape[0] == rows_of(call, step->target) && ew_tensor_width(input) == step->width)
        return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE, "input %d must have %" PRId64 " rows of %d, got shape %s",
                   number, rows_of(call, step->target), step->width,
                   ew_tensor_shape_text(input).text);
}

static ew_status check_seeds(const ew_tensor *seeds, int32_t count) {
    if (count == 0 && !seeds) return EW_OK;
    if (seeds && seeds->dtype == EW_INT64 && seeds->rank == 1 && seeds->shape[0] >= count)
        return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT, "seeds must be a list of at least %d int64", count);
}

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    const ew_step *steps = call->attrs[PROGRAM].steps;
    ew_step_summary summary;
    EW_TRY(ew_steps_check(steps, &summary));
    if (summary.inputs != ew_input_count(call, INPUTS) || !summary.outputs)
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "program must have an output and the %d inputs given, got %d and %d",
                       ew_input_count(call, INPUTS), summary.outputs, summary.inputs);
    EW_TRY(check_seeds(call->inputs[SEEDS], summary.seeds));
    for (int32_t at = 0, input = 0; at < summary.count; at++) {
        if (steps[at].op == EW_STEP_INPUT) EW_TRY(check_input(call, input++, &steps[at]));
        if (ew_step_is_output(steps[at].op))
            *outputs++ =
                (ew_tensor){.dtype = call->inputs[INPUTS][0].dtype,
                            .rank = 2,
                            .shape = {rows_of(call, target_of(steps, at)), summary.widths[at]}};
    }
    return EW_OK;
}

typedef struct passes {
    const ew_step *steps;
    ew_step_summary summary;
    int32_t by_target[EW_SHARED + 1];         /* the pass that makes the outputs of each */
    ew_ref seeds, inputs[EW_MAX_STEP_INPUTS]; /* absent until they are staged */
    int64_t strides[EW_MAX_STEP_INPUTS];
    ew_fused_problem *problem;
} passes;

static int32_t lookup_of(int32_t target, ew_target row_side) {
    return target == EW_SHARED           ? EW_SHARED
           : target == EW_EDGE           ? EW_BY_EDGE
           : target == (int32_t)row_side ? EW_BY_ROW
                                         : EW_BY_COLUMN;
}

static ew_status declare_pass(ew_context *context, const ew_call *call, passes *all, int32_t pass) {
    ew_fused_problem *p = all->problem;
    bool kept[EW_MAX_STEPS], sums = false;
    int32_t next_output = EW_FUSED_OUTPUTS;
    p->args = EW_FUSED_OUTPUTS;
    for (int32_t at = 0; at < all->summary.count; at++)
        p->args += kept[at] = ew_step_is_output(all->steps[at].op) &&
                              all->by_target[target_of(all->steps, at)] == pass;
    if (p->args == EW_FUSED_OUTPUTS) return EW_OK;
    p->count = ew_steps_prune(all->steps, &all->summary, kept, p->steps);

    ew_target side = pass == BY_LIST ? EW_DST : (ew_target)pass;
    ew_ref args[EW_FUSED_ARGS] = {[EW_FUSED_SEEDS] = all->seeds};
    int64_t gathered = 0;
    for (int32_t at = 0, place = 0, input = -1, output = -1; at < all->summary.count; at++) {
        input += all->steps[at].op == EW_STEP_INPUT;
        output += ew_step_is_output(all->steps[at].op);
        ew_step *step = kept[at] ? &p->steps[place++] : NULL;
        if (!step || step->op > EW_STEP_TIES) continue;
        step->target = lookup_of(target_of(all->steps, at), side);
        if (step->op != EW_STEP_INPUT) {
            args[step->index = next_output++] = ew_stage_output(context, output);
            sums |= step->target == EW_SHARED;
            continue;
        }
        if (!ew_ref_present(all->inputs[input]))
            all->inputs[input] =
                ew_stage_input(context, &call->inputs[INPUTS][input], &all->strides[input]);
        args[step->index = p->args++] = all->inputs[input];
        p->strides[step->index] = all->strides[input];
        if (step->target == EW_BY_COLUMN) gathered += step->width * ew_dtype_size(p->dtype);
    }
    /* A sum over all edges would change its bits with the order of the rows. */
    if (pass == BY_LIST)
        p->rows = ew_stage_edge_list(context, call->graph, args);
    else
        EW_TRY(ew_stage_layout(context, call->graph, side, sums ? 0 : gathered, &p->rows, args));
    EW_SOLVE(context, fused, p, args);
    return EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    passes all = {call->attrs[PROGRAM].steps, .by_target = {EW_SRC, EW_DST, BY_LIST, BY_LIST}};
    EW_TRY(ew_steps_check(all.steps, &all.summary));
    /* Outputs that need no rows join a pass that is made anyway. */
    for (int32_t at = 0; at < all.summary.count; at++) {
        int32_t target = all.steps[at].op == EW_STEP_OUTPUT ? all.steps[at].target : EW_EDGE;
        if (target < EW_EDGE && all.by_target[EW_EDGE] != EW_DST) all.by_target[EW_EDGE] = target;
    }
    if (!context->backend->solvers->sums_by_edge) all.by_target[EW_SHARED] = all.by_target[EW_EDGE];
    all.seeds = ew_stage_dense(context, call->inputs[SEEDS]);
    all.problem = ew_allocate_zeros(context->allocator, 1, ew_fused_bytes(all.summary.count));
    if (!all.problem) return EW_ERROR_MEMORY;
    all.problem->dtype = call->inputs[INPUTS][0].dtype;
    ew_status status = EW_OK;
    for (int32_t pass = EW_SRC; pass <= BY_LIST && status == EW_OK; pass++)
        status = declare_pass(context, call, &all, pass);
    ew_release(context->allocator, all.problem);
    return status;
}

const ew_operator ew_fused_message_operator = {
    .name = "fused_message",
    .on_graph = true,
    .attrs = "s",
    .attr_names = {"program"},
    .inputs = {"seeds", "inputs"},
    .optional_inputs = 1 << SEEDS,
    .variadic_inputs = 1 << INPUTS,
    .outputs = {"out"},
    .required_outputs = 1,
    .variadic_output = true,
    .infer = infer,
    .declare = declare,
};

ew_status ew_fused_message(const ew_runtime *runtime, const ew_graph *graph, const ew_step *program,
                           const ew_tensor *seeds, const ew_tensor *inputs,
                           const ew_tensor *outputs) {
    ew_step_summary summary;
    EW_TRY(ew_steps_check(program, &summary));
    EW_REQUIRE(outputs);
    ew_call call = {&ew_fused_message_operator,
                    graph,
                    {{.steps = program}},
                    {seeds, inputs},
                    .input_counts = {[INPUTS] = summary.inputs}};
    for (int32_t i = 0; i < summary.outputs; i++) call.outputs[i] = &outputs[i];
    return ew_invoke(runtime, &call);
}
