/* The operators: message passing, softmax, attention, grouped rows and typed matrix products.
 * `docs/contract.md` says what each promises on every back end.
 *
 * A *message* is the row of numbers that an edge computes from its *operands*. An operator either
 * keeps each edge's message, or *reduces* the messages of each node to one row. A *segment* is a
 * run of consecutive rows.
 *
 * - You allocate the outputs, in the shapes given here. An output may have any strides that keep
 *   its elements apart. It may overlap an input, but not another output.
 * - Every tensor is on the runtime's device.
 * - The tensors of one call share one floating dtype, unless their description gives another.
 * - An `index` or a list of `lengths` is int32 or int64, and its entries are checked.
 * - In shapes, `sources`, `destinations` and `edges` are the counts of `graph`. A tensor with a row
 *   for each edge is in the order of the edge ids.
 *
 * Linear layers, activations and the other dense operators have no function of their own. Call them
 * by name, through `operator.h`. `docs/plans.md` lists them. */
#ifndef EDGEWISE_OPS_H
#define EDGEWISE_OPS_H

#include "edgewise/base.h"
#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How an edge makes its message from two operands, `lhs` and `rhs`. It copies one, combines them
 * element by element, or takes their dot product. The operands' dimensions after the first
 * broadcast, as in NumPy.
 *
 * `EW_OP_DOT` sums the products over the last dimension. That dimension must be equal in both
 * operands, and is 1 in the result. */
typedef enum ew_op {
    EW_OP_COPY_LHS = 0,
    EW_OP_COPY_RHS = 1,
    EW_OP_ADD = 2,
    EW_OP_SUB = 3,
    EW_OP_MUL = 4,
    EW_OP_DIV = 5,
    EW_OP_DOT = 6,
} ew_op;

/* How many messages, or rows, are reduced to one, element by element. Where there is nothing to
 * reduce, the result is 0. NaN wins a max or a min.
 *
 * A max or a min can also give its *winners*, an int32 tensor in the shape of `out`. Each element
 * is the lowest id of an edge, or of a row, that gave that element of `out`. It is -1 where there
 * is none. A `winners` argument may always be `NULL`, and must be for a sum or a mean. */
typedef enum ew_reduce {
    EW_REDUCE_SUM = 0,
    EW_REDUCE_MEAN = 1,
    EW_REDUCE_MAX = 2,
    EW_REDUCE_MIN = 3,
} ew_reduce;

/* Reduces the messages on each destination's in-edges in `graph`. This is generalised sparse-dense
 * matrix multiplication (SpMM). An edge `e` from `u` has the message `op(lhs[u], rhs[e])`.
 *
 * - `op` is any `ew_op` but `EW_OP_DOT`.
 * - `reduce` says how to reduce the messages.
 * - `lhs` is `[sources, ...]`. It may be `NULL` with `EW_OP_COPY_RHS`.
 * - `rhs` is `[edges, ...]`. It may be `NULL` with `EW_OP_COPY_LHS`.
 * - `out` is `[destinations, ...]`. Its rows have the messages' shape.
 * - `winners` receives the winning edges of a max or a min, as `ew_reduce` says. It may be
 *   `NULL`. */
EW_API ew_status ew_spmm(const ew_runtime *runtime, const ew_graph *graph, ew_op op,
                         ew_reduce reduce, const ew_tensor *lhs, const ew_tensor *rhs,
                         const ew_tensor *out, const ew_tensor *winners);

/* Computes a message for each edge of `graph`, and keeps them all. This is generalised sampled
 * dense-dense matrix multiplication (SDDMM).
 *
 * - `op` says how to combine the operands.
 * - `lhs` is `[sources, ...]`, `[destinations, ...]` or `[edges, ...]`, as `lhs_target` says. Each
 *   edge reads its source's row, its destination's row or its own. It may be `NULL` with
 *   `EW_OP_COPY_RHS`.
 * - `rhs` and `rhs_target` give the second operand in the same way. `rhs` may be `NULL` with
 *   `EW_OP_COPY_LHS`.
 * - `out` is `[edges, ...]`. Its rows have the messages' shape. */
EW_API ew_status ew_sddmm(const ew_runtime *runtime, const ew_graph *graph, ew_op op,
                          const ew_tensor *lhs, ew_target lhs_target, const ew_tensor *rhs,
                          ew_target rhs_target, const ew_tensor *out);

/* What each edge computes in `ew_propagate`.
 *
 * - `op`, `lhs`, `lhs_target`, `rhs` and `rhs_target` are as in `ew_sddmm`.
 * - `select` is the winners of an earlier max or min, or `NULL`. With it, each element of a message
 *   that its edge did not win counts as 0. It is int32, `[nodes, ...]`, and its rows have the shape
 *   of the broadcast operands. It needs `EW_REDUCE_SUM`.
 * - `select_side` is the side that the max or min reduced to. `select` has a row for each node of
 *   that side. */
typedef struct ew_message {
    ew_op op;
    const ew_tensor *lhs;
    ew_target lhs_target;
    const ew_tensor *rhs;
    ew_target rhs_target;
    const ew_tensor *select;
    ew_target select_side;
} ew_message;

/* Computes a message for each edge of `graph`, and reduces the messages to either side or keeps
 * them. This is the general form of `ew_spmm` and `ew_sddmm`. Their gradients are calls of it, and
 * `docs/c-api.md` has the table.
 *
 * - `message` says what each edge computes.
 * - `reduce` says how to reduce the messages. It must be `EW_REDUCE_SUM` if they are kept.
 * - `target` is `EW_DST` to reduce over each node's in-edges, `EW_SRC` to reduce over its
 *   out-edges, or `EW_EDGE` to keep the messages. `EW_OP_DOT` needs `EW_EDGE`.
 * - `out` is `[destinations, ...]`, `[sources, ...]` or `[edges, ...]`, as `target` says. Its rows
 *   have the messages' shape.
 * - `winners` receives the winning edges of a max or a min, as `ew_reduce` says. It may be
 *   `NULL`. */
EW_API ew_status ew_propagate(const ew_runtime *runtime, const ew_graph *graph,
                              const ew_message *message, ew_reduce reduce, ew_target target,
                              const ew_tensor *out, const ew_tensor *winners);

/* Takes the softmax over the edges of `graph` that share a node. Each element of a row has a
 * softmax of its own. A logit of `-inf` gets the weight 0, even if all the node's logits are
 * `-inf`.
 *
 * - `side` is `EW_DST` to normalise over each node's in-edges, or `EW_SRC` over its out-edges.
 * - `logits` is `[edges, ...]`.
 * - `out` receives the weights, in the same shape. */
EW_API ew_status ew_edge_softmax(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                 const ew_tensor *logits, const ew_tensor *out);

/* Computes the gradient of `ew_edge_softmax`. All three tensors have one shape, `[edges, ...]`.
 *
 * - `graph` and `side` are those of the forward call.
 * - `out` is the forward call's result, which this call only reads.
 * - `grad_out` is the gradient of `out`.
 * - `grad_logits` receives the gradient of the logits. */
EW_API ew_status ew_edge_softmax_backward(const ew_runtime *runtime, const ew_graph *graph,
                                          ew_target side, const ew_tensor *out,
                                          const ew_tensor *grad_out, const ew_tensor *grad_logits);

/* How attention computes an edge's logit, and what the edge carries to its destination. Take one
 * head `h` of an edge `e` from `u` to `v`. Let `s` be `src[u, h]`, `d` be `dst[v, h]` and `f` be
 * `edge[e, h]`. Let `a` be `attn[h]` and `x` be `value[u, h]`. Then, before the bias is added:
 *
 *     kind                 logit                            the edge carries
 *     EW_ATTENTION_GAT     leaky_relu(s + d + f)            x
 *     EW_ATTENTION_GATV2   dot(a, leaky_relu(s + d + f))    x
 *     EW_ATTENTION_DOT     scale * dot(d, s + f)            x + f
 *
 * For GAT, `s`, `d` and `f` are single numbers. For the other kinds they are vectors of `depth`
 * numbers. Without `edge`, `f` is 0. */
typedef enum ew_attention_kind {
    EW_ATTENTION_GAT = 0,
    EW_ATTENTION_GATV2 = 1,
    EW_ATTENTION_DOT = 2,
} ew_attention_kind;

/* The inputs of attention. `ew_attention_kind` gives the formulas.
 *
 * - `kind` chooses GAT, GATv2 or dot-product attention.
 * - `src` is `[sources, heads]` for GAT, and otherwise `[sources, heads, depth]`. For dot-product
 *   attention it holds the keys.
 * - `dst` is `[destinations, heads]` for GAT, and otherwise `[destinations, heads, depth]`. For
 *   dot-product attention it holds the queries.
 * - `value` is `[sources, heads, value_depth]`.
 * - `attn` is `[heads, depth]` for GATv2. It must be `NULL` for the other kinds.
 * - `edge` holds edge features, or is `NULL`. It is `[edges, heads]` for GAT, and otherwise
 *   `[edges, heads, depth]`. With it, dot-product attention needs `value_depth` to equal `depth`.
 * - `bias` is `[edges, heads]`, or `NULL`. It is added to the logits. A bias of `-inf` masks the
 *   edge.
 * - `seed` is `[1]`, int64. It alone decides which weights dropout zeroes. It may be `NULL` if
 *   `dropout` is 0.
 * - `negative_slope` is the slope of the leaky ReLU below 0, for GAT and GATv2.
 * - `scale` multiplies the dot product, for dot-product attention. It has no default.
 * - `dropout` is the chance, from 0 to 1, that a weight is zeroed after the softmax. The other
 *   weights are divided by `1 - dropout`. */
typedef struct ew_attention_inputs {
    ew_attention_kind kind;
    const ew_tensor *src;
    const ew_tensor *dst;
    const ew_tensor *value;
    const ew_tensor *attn;
    const ew_tensor *edge;
    const ew_tensor *bias;
    const ew_tensor *seed;
    double negative_slope;
    double scale;
    double dropout;
} ew_attention_inputs;

/* Computes fused attention on `graph`. Each destination gets the sum of what its in-edges carry,
 * weighted by the softmax of their logits. A destination with no in-edge gets 0. Nothing is stored
 * for each edge, unless you ask for `weights`.
 *
 * - `inputs` gives the kind of attention and its tensors.
 * - `out` is `[destinations, heads, value_depth]`.
 * - `stats` is `[destinations, 2, heads]`. It receives the softmax's statistics, which
 *   `ew_attention_backward` needs. It is float64 for float64 inputs, and otherwise float32. It may
 *   be `NULL`.
 * - `weights` is `[edges, heads]`. It receives the weights, after dropout. It may be `NULL`. */
EW_API ew_status ew_attention(const ew_runtime *runtime, const ew_graph *graph,
                              const ew_attention_inputs *inputs, const ew_tensor *out,
                              const ew_tensor *stats, const ew_tensor *weights);

/* Where `ew_attention_backward` puts each input's gradient. Each tensor has the dtype and shape of
 * the input with its name. Use `NULL` for a gradient that you do not want, and for an input that is
 * absent. */
typedef struct ew_attention_grads {
    const ew_tensor *src, *dst, *value, *attn, *edge, *bias;
} ew_attention_grads;

/* Computes the gradients of `ew_attention`.
 *
 * - `graph` and `inputs` are those of the forward call, with the same `seed`.
 * - `stats` is `[destinations, 2, heads]`, as the forward call wrote it.
 * - `grad_out` is the gradient of `out`, `[destinations, heads, value_depth]`.
 * - `grad_weights` is the gradient of `weights`, `[edges, heads]`. `NULL` means that they have
 *   none.
 * - `grads` names the tensors that receive the gradients. They are overwritten, not added to. */
EW_API ew_status ew_attention_backward(const ew_runtime *runtime, const ew_graph *graph,
                                       const ew_attention_inputs *inputs, const ew_tensor *stats,
                                       const ew_tensor *grad_out, const ew_tensor *grad_weights,
                                       const ew_attention_grads *grads);

/* Reduces rows into the groups that an index gives. `out[r]` is the reduction of every `value[i]`
 * for which `index[i]` is `r`.
 *
 * - `reduce` says how to reduce the rows.
 * - `value` is `[rows, ...]`.
 * - `index` is `[rows]`. Each entry is from 0 to `groups - 1`, in any order.
 * - `out` is `[groups, ...]`. Its shape decides the number of groups.
 * - `winners` receives the winning rows of a max or a min, as `ew_reduce` says. It may be
 *   `NULL`. */
EW_API ew_status ew_scatter(const ew_runtime *runtime, ew_reduce reduce, const ew_tensor *value,
                            const ew_tensor *index, const ew_tensor *out, const ew_tensor *winners);

/* Copies the rows that an index names: `out[i]` is `value[index[i]]`. This is the gradient of a sum
 * by `ew_scatter`. With `select`, it is the gradient of a max or a min.
 *
 * - `value` is `[groups, ...]`.
 * - `index` is `[rows]`. Each entry is from 0 to `groups - 1`.
 * - `select` is the winners of `ew_scatter`, or `NULL`. It is int32, in the shape of `value`. With
 *   it, each element of `out[i]` that row `i` did not win is 0.
 * - `out` is `[rows, ...]`. */
EW_API ew_status ew_gather(const ew_runtime *runtime, const ew_tensor *value,
                           const ew_tensor *index, const ew_tensor *select, const ew_tensor *out);

/* Reduces each segment to one row.
 *
 * - `reduce` says how to reduce the rows.
 * - `value` is `[rows, ...]`.
 * - `lengths` is `[segments]`. It gives each segment's number of rows, which may be 0. The lengths
 *   must add up to `rows`.
 * - `out` is `[segments, ...]`.
 * - `winners` receives the winning rows of a max or a min, as `ew_reduce` says. They are counted
 *   among all the rows. It may be `NULL`. */
EW_API ew_status ew_segment_reduce(const ew_runtime *runtime, ew_reduce reduce,
                                   const ew_tensor *value, const ew_tensor *lengths,
                                   const ew_tensor *out, const ew_tensor *winners);

/* Repeats each row of `value` over its segment. This is the gradient of a sum by
 * `ew_segment_reduce`. With `select`, it is the gradient of a max or a min.
 *
 * - `value` is `[segments, ...]`.
 * - `lengths` is `[segments]`. It gives each segment's number of rows. The lengths must add up to
 *   `rows`.
 * - `select` is the winners of `ew_segment_reduce`, or `NULL`. It is int32, in the shape of
 *   `value`. With it, each element of `out[i]` that row `i` did not win is 0.
 * - `out` is `[rows, ...]`. */
EW_API ew_status ew_segment_expand(const ew_runtime *runtime, const ew_tensor *value,
                                   const ew_tensor *lengths, const ew_tensor *select,
                                   const ew_tensor *out);

/* Takes the softmax over the rows of each segment. Each element of a row has a softmax of its own.
 *
 * - `value` holds the logits, `[rows, ...]`.
 * - `lengths` is `[segments]`. It gives each segment's number of rows. The lengths must add up to
 *   `rows`.
 * - `out` receives the weights, in the shape of `value`. */
EW_API ew_status ew_segment_softmax(const ew_runtime *runtime, const ew_tensor *value,
                                    const ew_tensor *lengths, const ew_tensor *out);

/* Computes the gradient of `ew_segment_softmax`.
 *
 * - `out` is the forward call's result, `[rows, ...]`. This call only reads it.
 * - `grad_out` is the gradient of `out`, in the same shape.
 * - `lengths` is `[segments]`, as in the forward call.
 * - `grad_logits` receives the gradient of the logits, in the shape of `out`. */
EW_API ew_status ew_segment_softmax_backward(const ew_runtime *runtime, const ew_tensor *out,
                                             const ew_tensor *grad_out, const ew_tensor *lengths,
                                             const ew_tensor *grad_logits);

/* Multiplies each row by the matrix of its type, for rows that are sorted by type. If row `i` has
 * the type `r`, then `out[i]` is `a[i]` times `b[r]`.
 *
 * - `a` is `[rows, in]`, or `[rows, heads, in]`.
 * - `b` is `[types, in, out]`. If `a` has heads it is `[types, heads, in, out]`, with a matrix for
 *   each head.
 * - `lengths` is `[types]`. Segment `r` is the `lengths[r]` rows of type `r`. The lengths must add
 *   up to `rows`.
 * - `out` is `[rows, out]`, or `[rows, heads, out]`.
 *
 * The gradient by `b` is the operator `"segment_outer"`. Call it by name, through `operator.h`. */
EW_API ew_status ew_segment_mm(const ew_runtime *runtime, const ew_tensor *a, const ew_tensor *b,
                               const ew_tensor *lengths, const ew_tensor *out);

/* Multiplies each row by the matrix of its type, for rows in any order: `out[i]` is `a[i]` times
 * `b[index[i]]`.
 *
 * - `a` is `[rows, in]`, or `[rows, heads, in]`.
 * - `b` is `[types, in, out]`. If `a` has heads it is `[types, heads, in, out]`, with a matrix for
 *   each head.
 * - `index` is `[rows]`. It gives each row's type, from 0 to `types - 1`.
 * - `out` is `[rows, out]`, or `[rows, heads, out]`.
 *
 * The gradient by `b` is the operator `"scatter_outer"`. Call it by name, through `operator.h`. */
EW_API ew_status ew_gather_mm(const ew_runtime *runtime, const ew_tensor *a, const ew_tensor *b,
                              const ew_tensor *index, const ew_tensor *out);

/* The functions that the operator `"activation"` can apply to each element. Call it by name,
 * through `operator.h`. Its attributes are `kind`, which is one of these, and the floating-point
 * numbers `a` and `b`. */
typedef enum ew_activation {
    EW_ACTIVATION_RELU = 0,
    EW_ACTIVATION_LEAKY_RELU = 1, /* `a` is the negative slope */
    EW_ACTIVATION_ELU = 2,        /* `a` is alpha */
    EW_ACTIVATION_SIGMOID = 3,
    EW_ACTIVATION_TANH = 4,
    EW_ACTIVATION_CLAMP = 5, /* to the range from `a` to `b` */
} ew_activation;

#ifdef __cplusplus
}
#endif
#endif
