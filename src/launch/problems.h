/* The problems that operators reduce to, and the table of a back end's solvers for them.
 *
 * A problem is plain data: checked sizes, with no address. Its buffers come beside it as a list
 * of references, in the order of its enum. Rows of an input are dense but may lie any `stride`
 * elements apart; outputs are dense throughout. */
#ifndef EW_LAUNCH_PROBLEMS_H
#define EW_LAUNCH_PROBLEMS_H

#include "edgewise/message.h"
#include "graph/ids.h"
#include "launch/context.h"
#include "launch/search.h"

/* A strided copy. Dimensions are outermost first, and strides are in bytes. */
typedef struct ew_copy_problem {
    int32_t rank, element_bytes;
    int64_t shape[EW_MAX_RANK], from_strides[EW_MAX_RANK], to_strides[EW_MAX_RANK];
} ew_copy_problem;
enum { EW_COPY_FROM, EW_COPY_TO, EW_COPY_ARGS };

/* What a message calls the list. */
typedef enum ew_id_role {
    EW_ROLE_INDEX,
    EW_ROLE_SRC,
    EW_ROLE_DST,
    EW_ROLE_OFFSETS,
    EW_ROLE_COLUMNS
} ew_id_role;

/* Checks a user's ids and narrows them to int32. As `lengths`, they must add up to bound - 1,
 * and the result is their count + 1 offsets. */
typedef struct ew_ids_problem {
    ew_id_list list;
    bool lengths;
    ew_id_role role;
} ew_ids_problem;
enum { EW_IDS_IN, EW_IDS_OUT, EW_IDS_ARGS };

static inline ew_status ew_expect_total(const ew_ids_problem *problem, int64_t total) {
    if (total == problem->list.bound - 1) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE, "lengths must add up to the %" PRId64 " rows, got %" PRId64,
                   problem->list.bound - 1, total);
}

/* Groups items by their int32 keys, stably. On a device there may be an int32 payload, and then
 * carried[i] = payload[order[i]]. */
typedef struct ew_group_problem {
    int64_t items, keys;
    int64_t sorted; /* whether the keys are known to ascend, which needs the offsets to be wanted */
} ew_group_problem;
enum {
    EW_GROUP_KEYS,
    EW_GROUP_OFFSETS,
    EW_GROUP_ORDER,
    EW_GROUP_PAYLOAD,
    EW_GROUP_CARRIED,
    EW_GROUP_ARGS
};

/* Measuring rows' offsets gives this many int32, of which the largest is the longest row's length.
 */
enum { EW_MEASURES = 256 };
enum { EW_MEASURE_OFFSETS, EW_MEASURE_OUT };

/* Scatter of one number for each entry of a user's index, which is checked on the way. */
typedef struct ew_scalar_scatter_problem {
    ew_id_list index;
    ew_dtype dtype;
    ew_reduce reduce;
    int64_t stride;
} ew_scalar_scatter_problem;
enum {
    EW_SCALAR_SCATTER_INDEX,
    EW_SCALAR_SCATTER_VALUE,
    EW_SCALAR_SCATTER_OUT,
    EW_SCALAR_SCATTER_WINNERS,
    EW_SCALAR_SCATTER_ARGS
};

/* The problems below walk edges in rows, given by the first four arguments as in an ew_layout.
 * Absent edge ids or row ids count up from 0. Without offsets each edge is a row of its own. */
typedef struct ew_rows {
    int64_t rows, edges;
    int64_t max_degree; /* or an upper bound */
    int64_t columns;    /* the nodes that the columns name */
} ew_rows;
enum { EW_ROWS_OFFSETS, EW_ROWS_COLUMNS, EW_ROWS_EDGE_IDS, EW_ROWS_ROW_IDS, EW_ROWS_ARGS };

/* Which row of an operand an edge reads. */
typedef enum ew_lookup { EW_BY_ROW, EW_BY_COLUMN, EW_BY_EDGE } ew_lookup;

typedef struct ew_operand {
    ew_lookup by;
    int64_t stride;
} ew_operand;

/* The message's shape, merged into as few dimensions as give the same pairing, with the strides
 * of each operand within its row. Strides in the last dimension are 1, or 0 for one operand. */
typedef struct ew_broadcast {
    int32_t rank;
    int32_t shape[EW_MAX_RANK - 1], strides[2][EW_MAX_RANK - 1];
} ew_broadcast;

/* SpMM reduces op(a, b) over each row. SDDMM writes it for each edge, and has no `reduce`.
 * A copy is always of a. For a dot, the last dimension is the one that is summed. */
typedef struct ew_message_problem {
    ew_rows rows;
    ew_dtype dtype;
    ew_op op;
    ew_reduce reduce;
    ew_operand a, b, select;
    ew_broadcast broadcast;
    int64_t width; /* of the output */
} ew_message_problem;
enum {
    EW_MESSAGE_A = EW_ROWS_ARGS,
    EW_MESSAGE_B,
    EW_MESSAGE_SELECT,
    EW_MESSAGE_OUT,
    EW_MESSAGE_WINNERS,
    EW_MESSAGE_ARGS
};

/* Forward, `in` holds logits. Backward, it holds the forward result and `grad` is present. */
typedef struct ew_softmax_problem {
    ew_rows rows;
    ew_dtype dtype;
    int64_t width, in_stride, grad_stride;
} ew_softmax_problem;
enum { EW_SOFTMAX_IN = EW_ROWS_ARGS, EW_SOFTMAX_GRAD, EW_SOFTMAX_OUT, EW_SOFTMAX_ARGS };

/* Attention's arguments. The rows are destinations; backward also gets the rows by source. */
enum {
    EW_ATTENTION_SRC = EW_ROWS_ARGS,
    EW_ATTENTION_DST,
    EW_ATTENTION_VALUE,
    EW_ATTENTION_ATTN,
    EW_ATTENTION_EDGE,
    EW_ATTENTION_BIAS,
    EW_ATTENTION_SEED,
    EW_ATTENTION_STATS,   /* written forward, read backward */
    EW_ATTENTION_OUT,     /* backward, its gradient */
    EW_ATTENTION_WEIGHTS, /* likewise */
    EW_ATTENTION_FORWARD_ARGS,
    EW_ATTENTION_GRAD_SRC = EW_ATTENTION_FORWARD_ARGS,
    EW_ATTENTION_GRAD_DST,
    EW_ATTENTION_GRAD_VALUE,
    EW_ATTENTION_GRAD_ATTN,
    EW_ATTENTION_GRAD_EDGE,
    EW_ATTENTION_GRAD_BIAS,
    EW_ATTENTION_SOURCE_ROWS,
    EW_ATTENTION_ARGS = EW_ATTENTION_SOURCE_ROWS + EW_ROWS_ARGS
};

/* stats[v] holds each head's largest logit (0 if that is -inf), and then the reciprocal of each
 * head's sum of exp(logit - largest) (0 if the sum is). */
typedef struct ew_attention_problem {
    ew_rows rows, source_rows;
    ew_dtype dtype;
    ew_attention_kind kind;
    int64_t heads, depth, value_depth;          /* depth is 1 for GAT */
    int64_t strides[EW_ATTENTION_FORWARD_ARGS]; /* by argument */
    double factor;                              /* the negative slope, or for DOT the scale */
    double dropout;
} ew_attention_problem;

/* out [rows, out] = x [rows, in] times the transpose of weight [out, in], plus a bias. All dense.
 */
typedef struct ew_linear_problem {
    ew_dtype dtype;
    int64_t rows, in, out;
} ew_linear_problem;
enum { EW_LINEAR_X, EW_LINEAR_WEIGHT, EW_LINEAR_BIAS, EW_LINEAR_OUT, EW_LINEAR_ARGS };

/* Typed products. A row of `rows` is a type, and its edge ids are the rows i of `a` that have it.
 *
 *     matmul:  out[i] = a[i] b[type]                  b [types, in, out], dense
 *     outer:   out[type] = the sum of a[i]^T b[i]     b [rows, out]
 *
 * That is for one head. Every tensor has the heads after its first dimension. */
typedef struct ew_matmul_problem {
    ew_rows rows;
    ew_dtype dtype;
    int64_t heads, in, out, a_stride, b_stride;
} ew_matmul_problem;
enum { EW_MATMUL_A = EW_ROWS_ARGS, EW_MATMUL_B, EW_MATMUL_OUT, EW_MATMUL_ARGS };

/* One pass of a message's program, with every width filled in and no last step. An input's or
 * output's `target` is an ew_lookup or EW_SHARED, and its `index` is its argument. The outputs come
 * first among those. None is by column, and none by row without offsets. */
enum {
    EW_FUSED_SEEDS = EW_ROWS_ARGS,
    EW_FUSED_OUTPUTS,
    EW_FUSED_ARGS = EW_FUSED_OUTPUTS + EW_MAX_STEP_OUTPUTS + EW_MAX_STEP_INPUTS
};

typedef struct ew_fused_problem {
    ew_rows rows;
    ew_dtype dtype;
    int32_t count, args;
    int64_t strides[EW_FUSED_ARGS]; /* by argument */
    ew_step steps[];
} ew_fused_problem;

static inline size_t ew_fused_bytes(int32_t steps) {
    return sizeof(ew_fused_problem) + (size_t)steps * sizeof(ew_step);
}

typedef struct ew_activation_problem {
    ew_dtype dtype;
    ew_activation kind;
    int64_t count; /* of dense elements */
    double a, b;
} ew_activation_problem;
enum { EW_ACTIVATION_IN, EW_ACTIVATION_OUT, EW_ACTIVATION_ARGS };

/* The problems that the reference and cpu back ends each have a kernel for, under the solver's
 * name: that name, the ew_*_problem, and the number of arguments. */
#define EW_PROBLEM_LIST(PROBLEM)                                                                   \
    PROBLEM(spmm, message, EW_MESSAGE_ARGS)                                                        \
    PROBLEM(sddmm, message, EW_MESSAGE_ARGS)                                                       \
    PROBLEM(softmax, softmax, EW_SOFTMAX_ARGS)                                                     \
    PROBLEM(attention, attention, EW_ATTENTION_ARGS)                                               \
    PROBLEM(attention_backward, attention, EW_ATTENTION_ARGS)                                      \
    PROBLEM(matmul, matmul, EW_MATMUL_ARGS)                                                        \
    PROBLEM(outer, matmul, EW_MATMUL_ARGS)                                                         \
    PROBLEM(fused, fused, EW_FUSED_ARGS)                                                           \
    PROBLEM(activation, activation, EW_ACTIVATION_ARGS)

#define EW_SOLVER(name, type, count)                                                               \
    void (*(name))(ew_context *, const ew_##type##_problem *, const ew_ref *args);

/* Each declares the launches that solve its problem. A device may leave one of the list NULL, and
 * EW_SOLVE then refuses the call. */
typedef struct ew_solvers {
    EW_PROBLEM_LIST(EW_SOLVER)
    void (*copy)(ew_context *, const ew_copy_problem *, const ew_ref *args);
    void (*ids)(ew_context *, const ew_ids_problem *, const ew_ref *args);
    void (*group)(ew_context *, const ew_group_problem *, const ew_ref *args);
    void (*linear)(ew_context *, const ew_linear_problem *, const ew_ref *args);
    /* A device may leave this NULL too. */
    void (*search)(ew_context *, const ew_search_problem *, const ew_ref *args);
    /* Optional: without it, a scalar scatter is solved as ids, group and spmm. */
    void (*scalar_scatter)(ew_context *, const ew_scalar_scatter_problem *, const ew_ref *args);
    /* Optional, for devices: without it, a graph's edge count stands for its largest degree. */
    void (*measure)(ew_context *, int64_t rows, const ew_ref *args);
    /* Where finding a position's row costs more than reading one end in sequence saves. */
    bool dots_by_edge;
    /* Where a message's sums over all edges need a pass through the edge list. */
    bool sums_by_edge;
    bool surveys; /* whether `ids` fills in a context's survey */
} ew_solvers;

#define EW_SOLVE(context, name, problem, args)                                                     \
    ((context)->backend->solvers->name ? (context)->backend->solvers->name(context, problem, args) \
                                       : ew_context_lacks_solver(context))

/* Every enumerator of this header and of the operators' public ones. The last has no name. */
typedef struct ew_constant {
    const char *name;
    int value;
} ew_constant;
extern const ew_constant ew_constants[];

#endif
