/* Fused messages: a program that says what each edge computes, and where its results go.
 *
 * A program is an array of steps that ends with a step of zeros. Each step gives every edge a row
 * of numbers, its *value*, and names its operands by their places in the array, which must be
 * earlier. Running it stores no value but those that are outputs. This is sum(sigmoid(k[v] + q[u])
 * * q[u]):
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
 */
#ifndef EDGEWISE_MESSAGE_H
#define EDGEWISE_MESSAGE_H

#include "edgewise/ops.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    EW_MAX_STEPS = 1024, /* with the last */
    EW_MAX_STEP_INPUTS = 40,
    EW_MAX_STEP_OUTPUTS = 16,
    EW_MAX_STEP_WIDTH = 65536,
    EW_STEP_RANK = 4,
    EW_SHARED = 3, /* beside the ew_targets: one row for all edges, as a parameter is */
};

/* The operands are a, b and c. Saved plans hold these numbers. */
typedef enum ew_step_op {
    EW_STEP_END = 0,

    /* The next input's row for this edge. It needs `width` and `target`. */
    EW_STEP_INPUT = 1,
    /* The next output: a, reduced to `target`. Only nodes take another `reduce` than a sum. A max
     * or min compares the values as the dtype would round them, and NaN wins. */
    EW_STEP_OUTPUT = 2,
    /* The next output: how many edges share each element of a, which is the OUTPUT of a max or min.
     * An empty row gets 1. Others get `value` more where that element is 0, as in PyTorch. */
    EW_STEP_TIES = 3,
    /* `width` times `value`. */
    EW_STEP_CONSTANT = 4,
    /* `width` draws of 0, with the probability `value`, or else 1 / (1 - value). They depend only
     * on seeds[index], the edge's id and the column. */
    EW_STEP_DROPOUT = 5,

    /* Element by element, from here to EW_STEP_WHERE. The operands are equally wide. */
    EW_STEP_DETACH = 6, /* a, with no gradient */
    EW_STEP_ROUND = 7,  /* a, as the dtype would store it */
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
    EW_STEP_POW = 23, /* exp(value log(a)), so it is for powers that are not whole */
    EW_STEP_ADD = 24,
    EW_STEP_SUB = 25,
    EW_STEP_MUL = 26,
    EW_STEP_DIV = 27,
    EW_STEP_LESS = 28, /* these three give 1 or 0 */
    EW_STEP_LESS_EQUAL = 29,
    EW_STEP_EQUAL = 30,
    EW_STEP_RELU_BACKWARD = 31, /* these three: a times the slope where the function gave b */
    EW_STEP_SIGMOID_BACKWARD = 32,
    EW_STEP_TANH_BACKWARD = 33,
    EW_STEP_WHERE = 34, /* b where a is not 0, and else c */

    /* value[j] = a[map(j)], which slices, transposes or broadcasts. The map is row-major over
     * `sizes`, and gives `offset` plus each coordinate times its stride. A size of 0 counts as 1.
     * Only strides of 0 may give two places the same column. */
    EW_STEP_VIEW = 35,
    /* Its transpose: value[i] = the sum, or the largest, of the a[j] with map(j) = i. It needs
     * `width`. Where there is no such j, the sum is 0 and the largest is -inf. */
    EW_STEP_FOLD = 36,
    EW_STEP_FOLD_MAX = 37,
    /* a and b are each cut into sizes[0] equal runs, which then take turns. */
    EW_STEP_CONCAT = 38,
    /* a times a matrix. b is an INPUT with the target EW_SHARED: [out][in], or [in][out]. */
    EW_STEP_LINEAR = 39,
    EW_STEP_LINEAR_TRANSPOSED = 40,
    /* value[i][j] = a[i] b[j]. Only an OUTPUT with the target EW_SHARED may use it. */
    EW_STEP_OUTER = 41,
} ew_step_op;

/* What an INPUT of a gradient's program stands for. */
typedef enum ew_origin {
    EW_ORIGIN_INPUT = 0,
    EW_ORIGIN_OUTPUT = 1,
    EW_ORIGIN_GRADIENT = 2, /* of an output */
} ew_origin;

/* A field that the step's comment does not name may be left 0. */
typedef struct ew_step {
    int32_t op; /* an ew_step_op */
    int32_t operands[3];
    int32_t width;
    int32_t target; /* an ew_target, or EW_SHARED */
    int32_t reduce; /* an ew_reduce */
    int32_t index, origin;
    int32_t offset, sizes[EW_STEP_RANK], strides[EW_STEP_RANK];
    double value;
} ew_step;

/* Runs a program. There is a tensor for each of its inputs and outputs, in their order, and all
 * have one floating dtype. An input has a row for each of its target, which is 1 for EW_SHARED, and
 * `width` elements in a row. An output is [rows, width]. `seeds` is int64 [count], or NULL. */
EW_API ew_status ew_fused_message(const ew_runtime *runtime, const ew_graph *graph,
                                  const ew_step *program, const ew_tensor *seeds,
                                  const ew_tensor *inputs, const ew_tensor *outputs);

/* Writes the program of the gradient, which can be differentiated in its turn. `given` has a bit
 * for each output that has a gradient, and `wanted` one for each input that is to get one.
 *
 * The `origin` and `index` of each of its inputs say what to pass. The gradient of a mean must
 * first be divided by the degrees, and that of a max or min by its ties. The `index` of each of its
 * outputs is an input. An input's gradient is the sum of those that name it, of which there may be
 * none. If there would be too many outputs, it fails with EW_ERROR_LIMIT: ask for fewer at once. */
EW_API ew_status ew_message_gradient(const ew_step *program, uint32_t given, uint64_t wanted,
                                     ew_step gradient[EW_MAX_STEPS]);

#ifdef __cplusplus
}
#endif
#endif
