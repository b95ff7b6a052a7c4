/* Fused messages: messages of your own, which run without storing their intermediate results.
 *
 * A *program* says what each edge computes, and where the results go. It is an array of *steps*
 * that ends with a step of zeros. Each step gives every edge a row of numbers, the step's *value*.
 * The length of that row is the step's *width*. A step names its *operands* by their places in the
 * array, which must be earlier than its own. Running a program stores no value but its outputs.
 *
 * This program sums `sigmoid(k[v] + q[u]) * q[u]` over the edges from `u` into each node `v`:
 *
 *     enum { K, Q, LOGIT, GATE, MESSAGE };
 *     const ew_step gated[] = {
 *         [K] = {EW_STEP_INPUT, .width = 64, .target = EW_DST},
 *         [Q] = {EW_STEP_INPUT, .width = 64, .target = EW_SRC},
 *         [LOGIT] = {EW_STEP_ADD, {K, Q}},
 *         [GATE] = {EW_STEP_SIGMOID, {LOGIT}},
 *         [MESSAGE] = {EW_STEP_MUL, {GATE, Q}},
 *         {EW_STEP_OUTPUT, {MESSAGE}, .target = EW_DST, .reduce = EW_REDUCE_SUM},
 *         {EW_STEP_END},
 *     };
 *
 * `tests/c/test_message.c` calls both of this header's functions. */
#ifndef EDGEWISE_MESSAGE_H
#define EDGEWISE_MESSAGE_H

#include "edgewise/ops.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The limits of a program, and one more target for its inputs and outputs. */
enum {
    EW_MAX_STEPS = 1024, /* counting the step that ends the program */
    EW_MAX_STEP_INPUTS = 40,
    EW_MAX_STEP_OUTPUTS = 16,
    EW_MAX_STEP_WIDTH = 65536,
    EW_STEP_RANK = 4, /* the dimensions of a view's or a fold's map */
    EW_SHARED = 3,    /* a target with one row for all edges, as a parameter has */
};

/* What a step computes. Below, `a`, `b` and `c` are the values of its operands, and `result` is its
 * own. Other names, such as `value`, are fields of its `ew_step`. Saved plans hold these
 * numbers. */
typedef enum ew_step_op {
    EW_STEP_END = 0,

    /* Reads the next input: the row of the edge's source, of its destination or of the edge itself,
     * or the one shared row. It needs `width`, and `target` to say which. */
    EW_STEP_INPUT = 1,
    /* Writes the next output: `a`, reduced to `target` by `reduce`. For edges and the shared row,
     * `reduce` must be a sum. A max or a min compares the values as the dtype would round them, and
     * NaN wins. Only a ties step may take an output as its operand. */
    EW_STEP_OUTPUT = 2,
    /* Writes the next output: how many edges tie for each element of `a`, which is the output step
     * of a max or a min. A node with no edge gets 1. For other nodes, `value` is added to the count
     * where that element is 0, as PyTorch counts the zeros that it reduces into. */
    EW_STEP_TIES = 3,
    /* `width` copies of `value`. */
    EW_STEP_CONSTANT = 4,
    /* `width` random draws. Each is 0 with the probability `value`, and else `1 / (1 - value)`. A
     * draw depends only on `seeds[index]`, the edge's id and the column. */
    EW_STEP_DROPOUT = 5,

    /* From here to `EW_STEP_WHERE`, steps work element by element, on equally wide operands. */
    EW_STEP_DETACH = 6, /* `a`, with no gradient */
    EW_STEP_ROUND = 7,  /* `a`, as the dtype would store it */
    EW_STEP_NEG = 8,
    EW_STEP_ABS = 9,
    EW_STEP_SIGN = 10,
    EW_STEP_RELU = 11,
    EW_STEP_SQRT = 12,
    EW_STEP_EXP = 13,
    EW_STEP_EXPM1 = 14,
    EW_STEP_LOG = 15,
    EW_STEP_LOG1P = 16,
    EW_STEP_SIGMOID = 17,
    EW_STEP_SOFTPLUS = 18,
    EW_STEP_TANH = 19,
    EW_STEP_SIN = 20,
    EW_STEP_COS = 21,
    EW_STEP_ERF = 22,
    EW_STEP_POW = 23, /* `exp(value * log(a))`, so it is for powers that are not whole */
    EW_STEP_ADD = 24,
    EW_STEP_SUB = 25,
    EW_STEP_MUL = 26,
    EW_STEP_DIV = 27,
    /* These three compare `a` with `b`, and give 1 or 0. */
    EW_STEP_LESS = 28,
    EW_STEP_LESS_EQUAL = 29,
    EW_STEP_EQUAL = 30,
    /* These three give `a` times the function's slope at the point where its result was `b`. */
    EW_STEP_RELU_BACKWARD = 31,
    EW_STEP_SIGMOID_BACKWARD = 32,
    EW_STEP_TANH_BACKWARD = 33,
    EW_STEP_WHERE = 34, /* `b` where `a` is not 0, and else `c` */

    /* Slices, transposes or broadcasts: `result[j]` is `a[map(j)]`. The map reads `j` as row-major
     * coordinates in the shape `sizes`, where a size of 0 counts as 1. It gives `offset` plus each
     * coordinate times its entry in `strides`. No stride may be negative. Only strides of 0 may
     * give two places the same column. */
    EW_STEP_VIEW = 35,
    /* The transpose of a view: `result[i]` is the sum, or the largest, of the `a[j]` for which
     * `map(j)` is `i`. Where there is no such `j`, the sum is 0 and the largest is `-inf`. It needs
     * `width`, and a map with a place for each element of `a`. */
    EW_STEP_FOLD = 36,
    EW_STEP_FOLD_MAX = 37,
    /* Cuts `a` and `b` each into `sizes[0]` equal runs, and takes a run from each in turn. With a
     * size of 0 or 1, that is `a` followed by `b`. */
    EW_STEP_CONCAT = 38,
    /* `a` times the matrix `b`, which is an input step with the target `EW_SHARED`. The matrix is
     * `[out, in]` for the first of these and `[in, out]` for the second. `a` has the width `in`. */
    EW_STEP_LINEAR = 39,
    EW_STEP_LINEAR_TRANSPOSED = 40,
    /* The outer product, row-major: `result[i, j]` is `a[i] * b[j]`. Only an output step with the
     * target `EW_SHARED` may use it. */
    EW_STEP_OUTER = 41,
} ew_step_op;

/* What an input of a gradient's program stands for. See `ew_message_gradient`. */
typedef enum ew_origin {
    EW_ORIGIN_INPUT = 0,    /* an input of the forward program */
    EW_ORIGIN_OUTPUT = 1,   /* an output of the forward program */
    EW_ORIGIN_GRADIENT = 2, /* the gradient of such an output */
} ew_origin;

/* One step of a program. `ew_step_op` says which fields each kind of step reads. The others may be
 * left 0.
 *
 * - `op` is an `ew_step_op`.
 * - `operands` are the places in the program of `a`, `b` and `c`, as far as the step has them.
 * - `width` is the step's width, for a step whose operands do not decide it.
 * - `target` is an `ew_target` or `EW_SHARED`, for an input or an output.
 * - `reduce` is an `ew_reduce`, for an output.
 * - `index` chooses a dropout's seed. In a gradient's program, it numbers the forward input or
 *   output that a step stands for.
 * - `origin` is an `ew_origin`, for an input of a gradient's program.
 * - `offset`, `sizes` and `strides` are the map of a view or a fold.
 * - `value` is the number that a constant, a dropout, a power or a ties step needs. */
typedef struct ew_step {
    int32_t op;
    int32_t operands[3];
    int32_t width;
    int32_t target;
    int32_t reduce;
    int32_t index, origin;
    int32_t offset, sizes[EW_STEP_RANK], strides[EW_STEP_RANK];
    double value;
} ew_step;

/* Runs a program on every edge of `graph`. The conventions of `ops.h` hold: you allocate the
 * outputs, and the inputs and outputs share one floating dtype.
 *
 * - `program` is the array of steps. It needs at least one input and one output.
 * - `seeds` is `[count]`, int64. It has an entry for every `index` that a dropout step names. It
 *   may be `NULL` if there is no such step.
 * - `inputs` is an array with a tensor for each input step, in their order. Each is `[rows, ...]`,
 *   with its step's `width` elements in a row.
 * - `outputs` is an array with a tensor for each output or ties step, in their order. Each is
 *   `[rows, width]`.
 *
 * `rows` is the number of sources, destinations or edges, as the step's `target` says. It is 1 for
 * `EW_SHARED`. A ties step has the shape of its max or min. */
EW_API ew_status ew_fused_message(const ew_runtime *runtime, const ew_graph *graph,
                                  const ew_step *program, const ew_tensor *seeds,
                                  const ew_tensor *inputs, const ew_tensor *outputs);

/* Writes the program that computes a program's gradient. Run it with `ew_fused_message`, on the
 * same graph and seeds. It can be differentiated in its turn.
 *
 * - `program` is the forward program.
 * - `given` has bit `i` set if output `i` has a gradient. Ties steps count among the outputs.
 * - `wanted` has bit `i` set if input `i` is to get a gradient.
 * - `gradient` is your array of `EW_MAX_STEPS` steps, which receives the new program. A call that
 *   fails may have written to it.
 *
 * Each input step of the new program says what to pass for it. Its `origin` is the kind of tensor,
 * and its `index` is the number of the forward input or output. Before you pass the gradient of a
 * mean, divide it by the degrees. Divide that of a max or a min by its ties.
 *
 * The `index` of each new output step is the number of a forward input. That input's gradient is
 * the sum of the outputs that name it. If there are none, the gradient is 0. If the new program has
 * no output at all, do not run it.
 *
 * If the new program would have too many outputs, inputs or steps, the call fails with
 * `EW_ERROR_LIMIT`. Ask for fewer gradients at once. */
EW_API ew_status ew_message_gradient(const ew_step *program, uint32_t given, uint64_t wanted,
                                     ew_step gradient[EW_MAX_STEPS]);

#ifdef __cplusplus
}
#endif
#endif
