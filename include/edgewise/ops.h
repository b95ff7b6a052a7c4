/* The operators. docs/contract.md says what each promises on every back end.
 *
 * The caller allocates the outputs, in the shapes given here; an output may overlap an input.
 * Floating tensors of one call share one dtype unless said otherwise. Dimension 0 counts nodes or
 * edges, and `...` is any trailing shape. Edge tensors are in the order of the edge ids. */
#ifndef EDGEWISE_OPS_H
#define EDGEWISE_OPS_H

#include "edgewise/base.h"
#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How an edge combines two operands. Their trailing shapes broadcast as in NumPy. EW_OP_DOT sums
 * products over the last dimension, which must be equal in both and is 1 in the result. */
typedef enum ew_op {
    EW_OP_COPY_LHS = 0,
    EW_OP_COPY_RHS = 1,
    EW_OP_ADD = 2,
    EW_OP_SUB = 3,
    EW_OP_MUL = 4,
    EW_OP_DIV = 5,
    EW_OP_DOT = 6,
} ew_op;

/* `winners`, wherever it appears, is optional: int32, shaped as `out`, for max and min only. It
 * gets the lowest id of an edge (or row) that gave each element, and -1 where there is none. */
typedef enum ew_reduce {
    EW_REDUCE_SUM = 0,
    EW_REDUCE_MEAN = 1,
    EW_REDUCE_MAX = 2,
    EW_REDUCE_MIN = 3,
} ew_reduce;

/* out[v] = reduce over edges e: u -> v of op(lhs[u], rhs[e]). An unused operand may be NULL. */
EW_API ew_status ew_spmm(const ew_runtime *runtime, const ew_graph *graph, ew_op op,
                         ew_reduce reduce, const ew_tensor *lhs, const ew_tensor *rhs,
                         const ew_tensor *out, const ew_tensor *winners);

/* out[e] = op(lhs at e's lhs_target, rhs at e's rhs_target). */
EW_API ew_status ew_sddmm(const ew_runtime *runtime, const ew_graph *graph, ew_op op,
                          const ew_tensor *lhs, ew_target lhs_target, const ew_tensor *rhs,
                          ew_target rhs_target, const ew_tensor *out);

/* What each edge computes. */
typedef struct ew_message {
    ew_op op;
    const ew_tensor *lhs;
    ew_target lhs_target;
    const ew_tensor *rhs;
    ew_target rhs_target;
    /* Optional: the winners of an earlier max or min, which had reduced to `select_side`. Elements
     * that the edge did not win count as 0. Shaped as the broadcast operands; sums only. */
    const ew_tensor *select;
    ew_target select_side;
} ew_message;

/* The general form of the two above: messages reduced to either side, or kept per edge (EW_EDGE,
 * with EW_REDUCE_SUM). Their gradients are calls of this; docs/c-api.md has the table. */
EW_API ew_status ew_propagate(const ew_runtime *runtime, const ew_graph *graph,
                              const ew_message *message, ew_reduce reduce, ew_target target,
                              const ew_tensor *out, const ew_tensor *winners);

/* Softmax over the edges that share a node of `side`. All tensors are [edges, ...]. */
EW_API ew_status ew_edge_softmax(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                 const ew_tensor *logits, const ew_tensor *out);
EW_API ew_status ew_edge_softmax_backward(const ew_runtime *runtime, const ew_graph *graph,
                                          ew_target side, const ew_tensor *out,
                                          const ew_tensor *grad_out, const ew_tensor *grad_logits);

/* The logit of edge e: u -> v in head h, before the bias, with s = src[u], d = dst[v], f = edge[e].
 *
 *   kind    src, dst, edge   logit                                  what the edge carries
 *   GAT     [., H]           leaky_relu(s + d + f)                  value[u]
 *   GATV2   [., H, D]        attn[h] . leaky_relu(s + d + f)        value[u]
 *   DOT     [., H, D]        scale * d . (s + f)                    value[u] + f
 */
typedef enum ew_attention_kind {
    EW_ATTENTION_GAT = 0,
    EW_ATTENTION_GATV2 = 1,
    EW_ATTENTION_DOT = 2,
} ew_attention_kind;

typedef struct ew_attention_inputs {
    ew_attention_kind kind;
    const ew_tensor *src;   /* for DOT, the keys */
    const ew_tensor *dst;   /* for DOT, the queries */
    const ew_tensor *value; /* [sources, H, V] */
    const ew_tensor *attn;  /* [H, D]; GATV2 only */
    const ew_tensor *edge;  /* optional; with DOT it needs V == D */
    const ew_tensor *bias;  /* optional, [edges, H]: added to the logit; -inf masks the edge */
    const ew_tensor *seed;  /* int64 [1], needed with dropout: it alone decides the mask */
    double negative_slope;  /* GAT and GATV2 */
    double scale;           /* DOT */
    double dropout;         /* the share of weights zeroed after the softmax, in [0, 1] */
} ew_attention_inputs;

/* out [destinations, H, V] = what the in-edges carry, weighted by the softmax of their logits.
 * Nothing is stored per edge. Optional outputs: `stats` [destinations, 2, H] for the backward
 * pass (float64 for float64 inputs, else float32), and `weights` [edges, H], after dropout. */
EW_API ew_status ew_attention(const ew_runtime *runtime, const ew_graph *graph,
                              const ew_attention_inputs *inputs, const ew_tensor *out,
                              const ew_tensor *stats, const ew_tensor *weights);

/* Where to put each input's gradient; NULL for those that are not wanted. */
typedef struct ew_attention_grads {
    const ew_tensor *src, *dst, *value, *attn, *edge, *bias;
} ew_attention_grads;

/* `inputs` and `stats` are those of the forward call. `grad_weights` is optional. */
EW_API ew_status ew_attention_backward(const ew_runtime *runtime, const ew_graph *graph,
                                       const ew_attention_inputs *inputs, const ew_tensor *stats,
                                       const ew_tensor *grad_out, const ew_tensor *grad_weights,
                                       const ew_attention_grads *grads);

/* out[r] = reduce of the value[i] with index[i] == r. The row count is that of `out`. */
EW_API ew_status ew_scatter(const ew_runtime *runtime, ew_reduce reduce, const ew_tensor *value,
                            const ew_tensor *index, const ew_tensor *out, const ew_tensor *winners);

/* out[i] = value[index[i]]: the gradient of a scattered sum. With the optional `select`, a
 * scatter's winners, elements that row i did not win are 0: the gradient of max and min. */
EW_API ew_status ew_gather(const ew_runtime *runtime, const ew_tensor *value,
                           const ew_tensor *index, const ew_tensor *select, const ew_tensor *out);

/* The same pair for consecutive runs of rows, whose `lengths` add up to the number of rows. */
EW_API ew_status ew_segment_reduce(const ew_runtime *runtime, ew_reduce reduce,
                                   const ew_tensor *value, const ew_tensor *lengths,
                                   const ew_tensor *out, const ew_tensor *winners);
EW_API ew_status ew_segment_expand(const ew_runtime *runtime, const ew_tensor *value,
                                   const ew_tensor *lengths, const ew_tensor *select,
                                   const ew_tensor *out);

EW_API ew_status ew_segment_softmax(const ew_runtime *runtime, const ew_tensor *value,
                                    const ew_tensor *lengths, const ew_tensor *out);
EW_API ew_status ew_segment_softmax_backward(const ew_runtime *runtime, const ew_tensor *out,
                                             const ew_tensor *grad_out, const ew_tensor *lengths,
                                             const ew_tensor *grad_logits);

/* Typed products: out[i] = a[i] b[r], where row i has the type r. `a` is [rows, in], `b` is
 * [types, in, out], and `out` is [rows, out]. The types come as the lengths of consecutive runs of
 * rows, or as an index with an entry for each row. All three tensors may have a dimension of heads
 * after their first, and each head then has a matrix of its own. The gradient by `b` is the
 * operator "segment_outer" or "scatter_outer", which is called by name (see operator.h). */
EW_API ew_status ew_segment_mm(const ew_runtime *runtime, const ew_tensor *a, const ew_tensor *b,
                               const ew_tensor *lengths, const ew_tensor *out);
EW_API ew_status ew_gather_mm(const ew_runtime *runtime, const ew_tensor *a, const ew_tensor *b,
                              const ew_tensor *index, const ew_tensor *out);

/* The kinds of the operator "activation", which is called by name (see operator.h) with the
 * attributes kind, a and b. */
typedef enum ew_activation {
    EW_ACTIVATION_RELU = 0,
    EW_ACTIVATION_LEAKY_RELU = 1, /* a is the negative slope */
    EW_ACTIVATION_ELU = 2,        /* a is alpha */
    EW_ACTIVATION_SIGMOID = 3,
    EW_ACTIVATION_TANH = 4,
    EW_ACTIVATION_CLAMP = 5, /* to [a, b] */
} ew_activation;

#ifdef __cplusplus
}
#endif
#endif
