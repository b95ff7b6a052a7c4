/* Fused attention, forward and backward. The three kinds differ only in shapes and names here. */
#include <math.h>

#include "ops/operator.h"

enum { FACTOR, DROPOUT };
enum { SRC, DST, VALUE, ATTN, EDGE, BIAS, SEED, STATS, GRAD_OUT, GRAD_WEIGHTS };
enum { OUT, OUT_STATS, WEIGHTS, FORWARD_OUTPUTS };
enum { GRADIENTS = BIAS + 1, OPTIONAL = 1 << ATTN | 1 << EDGE | 1 << BIAS | 1 << SEED };

/* By ew_attention_kind. */
static const ew_operator *const forwards[] = {
    &ew_gat_attention_operator, &ew_gatv2_attention_operator, &ew_dot_attention_operator};
static const ew_operator *const backwards[] = {&ew_gat_attention_backward_operator,
                                               &ew_gatv2_attention_backward_operator,
                                               &ew_dot_attention_backward_operator};

static ew_attention_kind kind_of(const ew_call *call) {
    int kind = 0;
    while (kind < EW_ATTENTION_DOT && call->op != forwards[kind] && call->op != backwards[kind])
        kind++;
    return (ew_attention_kind)kind;
}

static ew_tensor shaped(ew_dtype dtype, int32_t rank, int64_t rows, int64_t middle, int64_t last) {
    return (ew_tensor){.dtype = dtype, .rank = rank, .shape = {rows, middle, last}};
}

static ew_status expect(const ew_call *call, int input, ew_tensor expected) {
    return ew_tensor_expect(call->op->inputs[input], call->inputs[input], &expected);
}

static ew_status expect_rank(const ew_call *call, int input, int rank, const char *shape) {
    if (call->inputs[input]->rank == rank) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE, "%s must have shape %s, got %s", call->op->inputs[input], shape,
                   ew_tensor_shape_text(call->inputs[input]).text);
}

static ew_status check_attrs(const ew_call *call) {
    double dropout = call->attrs[DROPOUT].f;
    if (!(dropout >= 0 && dropout <= 1))
        return EW_FAIL(EW_ERROR_ARGUMENT, "dropout must be in [0, 1], got %g", dropout);
    if (!isfinite(call->attrs[FACTOR].f))
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be finite, got %g", call->op->attr_names[FACTOR],
                       call->attrs[FACTOR].f);
    return dropout > 0 ? expect(call, SEED, shaped(EW_INT64, 1, 1, 0, 0)) : EW_OK;
}

static ew_status infer_forward(const ew_call *call, ew_tensor *outputs) {
    const ew_tensor *const *in = call->inputs;
    const int64_t *counts = call->graph->counts;
    ew_attention_kind kind = kind_of(call);
    EW_TRY(check_attrs(call));
    EW_TRY(ew_expect_rows(call->op->inputs[SRC], in[SRC], call->graph, EW_SRC));
    EW_TRY(kind == EW_ATTENTION_GAT ? expect_rank(call, SRC, 2, "[sources, heads]")
                                    : expect_rank(call, SRC, 3, "[sources, heads, depth]"));
    ew_dtype dtype = in[SRC]->dtype;
    int64_t heads = in[SRC]->shape[1];
    EW_TRY(expect(call, DST, ew_with_rows(in[SRC], counts[EW_DST])));
    EW_TRY(ew_expect_rows("value", in[VALUE], call->graph, EW_SRC));
    EW_TRY(expect_rank(call, VALUE, 3, "[sources, heads, depth]"));
    int64_t value_depth = (kind == EW_ATTENTION_DOT && in[EDGE] ? in[SRC] : in[VALUE])->shape[2];
    EW_TRY(expect(call, VALUE, shaped(dtype, 3, counts[EW_SRC], heads, value_depth)));
    if (kind == EW_ATTENTION_GATV2)
        EW_TRY(expect(call, ATTN, shaped(dtype, 2, heads, in[SRC]->shape[2], 0)));
    else if (in[ATTN])
        return EW_FAIL(EW_ERROR_ARGUMENT, "attn must be absent, for only GATv2 has it");
    if (in[EDGE]) EW_TRY(expect(call, EDGE, ew_with_rows(in[SRC], counts[EW_EDGE])));
    outputs[OUT] = ew_with_rows(in[VALUE], counts[EW_DST]);
    outputs[OUT_STATS] = shaped(ew_dtype_widened(dtype), 3, counts[EW_DST], 2, heads);
    outputs[WEIGHTS] = shaped(dtype, 2, counts[EW_EDGE], heads, 0);
    return in[BIAS] ? expect(call, BIAS, outputs[WEIGHTS]) : EW_OK;
}

static ew_status infer_backward(const ew_call *call, ew_tensor *outputs) {
    ew_tensor forward[FORWARD_OUTPUTS];
    EW_TRY(infer_forward(call, forward));
    EW_TRY(expect(call, STATS, forward[OUT_STATS]));
    EW_TRY(expect(call, GRAD_OUT, forward[OUT]));
    if (call->inputs[GRAD_WEIGHTS]) EW_TRY(expect(call, GRAD_WEIGHTS, forward[WEIGHTS]));
    for (int i = 0; i < GRADIENTS; i++)
        if (call->inputs[i]) outputs[i] = *call->inputs[i];
    return EW_OK;
}

static int64_t gathered_bytes(const ew_call *call) {
    return (ew_tensor_width(call->inputs[SRC]) + ew_tensor_width(call->inputs[VALUE])) *
           ew_dtype_size(call->inputs[SRC]->dtype);
}

/* A call's inputs are in the order of the problem's arguments. */
static ew_status stage(ew_context *context, const ew_call *call, ew_attention_problem *problem,
                       ew_ref *args) {
    const ew_tensor *src = call->inputs[SRC];
    *problem = (ew_attention_problem){.dtype = src->dtype,
                                      .kind = kind_of(call),
                                      .heads = src->shape[1],
                                      .depth = src->rank == 3 ? src->shape[2] : 1,
                                      .value_depth = call->inputs[VALUE]->shape[2],
                                      .factor = call->attrs[FACTOR].f,
                                      .dropout = call->attrs[DROPOUT].f};
    for (int i = 0; i <= GRAD_WEIGHTS; i++)
        if (i != SEED || problem->dropout > 0)
            args[EW_ATTENTION_SRC + i] =
                ew_stage_input(context, call->inputs[i], &problem->strides[EW_ATTENTION_SRC + i]);
    return ew_stage_layout(context, call->graph, EW_DST, gathered_bytes(call), &problem->rows,
                           args);
}

static ew_status declare_forward(ew_context *context, const ew_call *call) {
    if (call->inputs[SRC]->shape[1] == 0) return EW_OK;
    ew_attention_problem problem;
    ew_ref args[EW_ATTENTION_ARGS] = {0};
    EW_TRY(stage(context, call, &problem, args));
    args[EW_ATTENTION_OUT] = ew_stage_output(context, OUT);
    args[EW_ATTENTION_STATS] = ew_stage_output(context, OUT_STATS);
    args[EW_ATTENTION_WEIGHTS] = ew_stage_output(context, WEIGHTS);
    problem.strides[EW_ATTENTION_STATS] = 2 * problem.heads;
    /* The weights are worked out afterwards, from the statistics. */
    if (call->outputs[WEIGHTS] && !call->outputs[OUT_STATS])
        args[EW_ATTENTION_STATS] = ew_context_workspace(
            context, ew_size_product(problem.rows.rows, problem.heads * 2 * 8));
    EW_SOLVE(context, attention, &problem, args);
    return EW_OK;
}

static ew_status declare_backward(ew_context *context, const ew_call *call) {
    if (call->inputs[SRC]->shape[1] == 0) return EW_OK;
    ew_attention_problem problem;
    ew_ref args[EW_ATTENTION_ARGS] = {0};
    EW_TRY(stage(context, call, &problem, args));
    if (call->outputs[SRC] || call->outputs[VALUE])
        EW_TRY(ew_stage_layout(context, call->graph, EW_SRC, gathered_bytes(call),
                               &problem.source_rows, &args[EW_ATTENTION_SOURCE_ROWS]));
    for (int i = 0; i < GRADIENTS; i++)
        args[EW_ATTENTION_GRAD_SRC + i] = ew_stage_output(context, i);
    EW_SOLVE(context, attention_backward, &problem, args);
    return EW_OK;
}

#define ATTENTION(factor) .on_graph = true, .attrs = "ff", .attr_names = {factor, "dropout"}
#define INPUTS(src, dst) src, dst, "value", "attn", "edge_feat", "bias", "seed"
#define FORWARD(src, dst)                                                                          \
    .inputs = {INPUTS(src, dst)}, .optional_inputs = OPTIONAL,                                     \
    .outputs = {"out", "stats", "weights"}, .required_outputs = 1,                                 \
    .saved_outputs = 1 << OUT_STATS, .infer = infer_forward, .declare = declare_forward
#define BACKWARD(src, dst)                                                                         \
    .inputs = {INPUTS(src, dst), "stats", "grad_out", "grad_weights"},                             \
    .optional_inputs = OPTIONAL | 1 << GRAD_WEIGHTS, .outputs = {"grad_" src,      "grad_" dst,    \
                                                                 "grad_value",     "grad_attn",    \
                                                                 "grad_edge_feat", "grad_bias"},   \
    .infer = infer_backward, .declare = declare_backward

const ew_operator ew_gat_attention_operator = {
    .name = "gat_attention", ATTENTION("negative_slope"), FORWARD("el", "er")};
const ew_operator ew_gatv2_attention_operator = {
    .name = "gatv2_attention", ATTENTION("negative_slope"), FORWARD("x_src", "x_dst")};
const ew_operator ew_dot_attention_operator = {
    .name = "dot_attention", ATTENTION("scale"), FORWARD("key", "query")};
const ew_operator ew_gat_attention_backward_operator = {
    .name = "gat_attention_backward", ATTENTION("negative_slope"), BACKWARD("el", "er")};
const ew_operator ew_gatv2_attention_backward_operator = {
    .name = "gatv2_attention_backward", ATTENTION("negative_slope"), BACKWARD("x_src", "x_dst")};
const ew_operator ew_dot_attention_backward_operator = {
    .name = "dot_attention_backward", ATTENTION("scale"), BACKWARD("key", "query")};

static ew_status call_of(const ew_operator *const *by_kind, const ew_graph *graph,
                         const ew_attention_inputs *inputs, ew_call *call) {
    EW_REQUIRE(inputs);
    if ((unsigned)inputs->kind > EW_ATTENTION_DOT)
        return EW_FAIL(EW_ERROR_ARGUMENT, "kind must be an ew_attention_kind, got %d",
                       (int)inputs->kind);
    double factor = inputs->kind == EW_ATTENTION_DOT ? inputs->scale : inputs->negative_slope;
    *call = (ew_call){.op = by_kind[inputs->kind],
                      .graph = graph,
                      .attrs = {{.f = factor}, {.f = inputs->dropout}},
                      .inputs = {inputs->src, inputs->dst, inputs->value, inputs->attn,
                                 inputs->edge, inputs->bias, inputs->seed}};
    return EW_OK;
}

ew_status ew_attention(const ew_runtime *runtime, const ew_graph *graph,
                       const ew_attention_inputs *inputs, const ew_tensor *out,
                       const ew_tensor *stats, const ew_tensor *weights) {
    ew_call call;
    EW_TRY(call_of(forwards, graph, inputs, &call));
    call.outputs[OUT] = out;
    call.outputs[OUT_STATS] = stats;
    call.outputs[WEIGHTS] = weights;
    return ew_invoke(runtime, &call);
}

ew_status ew_attention_backward(const ew_runtime *runtime, const ew_graph *graph,
                                const ew_attention_inputs *inputs, const ew_tensor *stats,
                                const ew_tensor *grad_out, const ew_tensor *grad_weights,
                                const ew_attention_grads *grads) {
    EW_REQUIRE(grads);
    ew_call call;
    EW_TRY(call_of(backwards, graph, inputs, &call));
    call.inputs[STATS] = stats;
    call.inputs[GRAD_OUT] = grad_out;
    call.inputs[GRAD_WEIGHTS] = grad_weights;
    const ew_tensor *wanted[GRADIENTS] = {grads->src,  grads->dst,  grads->value,
                                          grads->attn, grads->edge, grads->bias};
    memcpy(call.outputs, wanted, sizeof wanted);
    return ew_invoke(runtime, &call);
}
