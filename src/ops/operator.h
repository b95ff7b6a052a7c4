/* How an operator is described, looked up and invoked. */
#ifndef EW_OPS_OPERATOR_H
#define EW_OPS_OPERATOR_H

#include "graph/graph.h"
#include "ops/problems.h"

enum { EW_MAX_ATTRS = 6, EW_MAX_INPUTS = 10, EW_MAX_OUTPUTS = 6 };

typedef union ew_attr {
    int64_t i;
    double f;
} ew_attr;

/* One use of an operator. Absent inputs and unwanted outputs are NULL. */
typedef struct ew_call {
    const struct ew_operator *op;
    const ew_graph *graph;
    ew_attr attrs[EW_MAX_ATTRS];
    const ew_tensor *inputs[EW_MAX_INPUTS];
    const ew_tensor *outputs[EW_MAX_OUTPUTS];
} ew_call;

typedef struct ew_operator {
    const char *name;
    bool on_graph;
    const char *attrs; /* a letter for each: 'i' or 'f' */
    const char *inputs[EW_MAX_INPUTS];
    const char *outputs[EW_MAX_OUTPUTS];
    int32_t required_outputs;
    /* Checks the attributes and inputs, and gives the dtype and shape of every output that this
     * call can have. The others keep rank 0. */
    ew_status (*infer)(const ew_call *call, ew_tensor *outputs);
    /* Reduces a call that `infer` has passed to problems, and hands them to the back end. */
    ew_status (*declare)(ew_context *context, const ew_call *call);
} ew_operator;

extern const ew_operator ew_propagate_operator, ew_scatter_operator, ew_gather_operator,
    ew_segment_reduce_operator, ew_segment_expand_operator, ew_edge_softmax_operator,
    ew_edge_softmax_backward_operator, ew_segment_softmax_operator,
    ew_segment_softmax_backward_operator;
/* By ew_attention_kind. */
extern const ew_operator ew_attention_operators[3], ew_attention_backward_operators[3];

/* NULL for an unknown name. */
const ew_operator *ew_operator_find(const char *name);

/* The two halves of a call, for a caller that allocates the outputs in between. */
ew_status ew_call_infer(const ew_call *call, ew_tensor outputs[EW_MAX_OUTPUTS]);
ew_status ew_call_launch(const ew_runtime *runtime, const ew_call *call);

/* Both, with the caller's outputs checked against the inferred ones. */
ew_status ew_invoke(const ew_runtime *runtime, const ew_call *call);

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
