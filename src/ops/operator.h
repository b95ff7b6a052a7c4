/* The library's side of edgewise/operator.h: the built-in operators, and the steps of a call. */
#ifndef EW_OPS_OPERATOR_H
#define EW_OPS_OPERATOR_H

#include "graph/graph.h"
#include "ops/problems.h"

extern const ew_operator ew_propagate_operator, ew_scatter_operator, ew_gather_operator,
    ew_segment_reduce_operator, ew_segment_expand_operator, ew_edge_softmax_operator,
    ew_edge_softmax_backward_operator, ew_segment_softmax_operator,
    ew_segment_softmax_backward_operator, ew_linear_operator, ew_bias_operator,
    ew_elementwise_operator, ew_activation_operator, ew_concat_operator;
/* By ew_attention_kind. */
extern const ew_operator ew_attention_operators[3], ew_attention_backward_operators[3];

/* A built-in operator lists no kernels, for they are the back end's. */
static inline bool ew_is_custom(const ew_operator *op) { return op->kernels != NULL; }

static inline bool ew_is_variadic(const ew_operator *op, int input) {
    return op->variadic_inputs >> input & 1;
}

static inline int32_t ew_input_count(const ew_call *call, int input) {
    return !call->inputs[input]              ? 0
           : ew_is_variadic(call->op, input) ? call->input_counts[input]
                                             : 1;
}

/* Letters, digits, dots and underscores. */
bool ew_is_plain_name(const char *name);

/* NULL for an output that the operator never has. */
const char *ew_output_name(const ew_operator *op, int output);

/* A bit for each of the inferred outputs that is required or `wanted`. */
uint32_t ew_outputs_made(const ew_operator *op, const ew_tensor *inferred, uint32_t wanted);

/* After ew_call_infer: fills a context that has just begun, or does that and runs it. */
ew_status ew_call_declare(ew_context *context);
ew_status ew_call_launch(const ew_runtime *runtime, const ew_call *call);

ew_status ew_declare_custom(ew_context *context, const ew_call *call);

/* For `infer`: `like`, with another number of rows. */
static inline ew_tensor ew_with_rows(const ew_tensor *like, int64_t rows) {
    ew_tensor spec = *like;
    spec.shape[0] = rows;
    return spec;
}

/* For `infer`: that a floating tensor has one row for each of the graph's `target`. */
ew_status ew_expect_rows(const char *name, const ew_tensor *tensor, const ew_graph *graph,
                         ew_target target);

#endif
