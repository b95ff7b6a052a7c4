/* Reading an ew_operator, and helpers for its `infer`. */
#ifndef EW_CALL_DESCRIPTOR_H
#define EW_CALL_DESCRIPTOR_H

#include "graph/graph.h"
#include "launch/problems.h"
#include "message/steps.h"

/* A built-in operator lists no kernels, for they are the back end's. */
static inline bool ew_is_custom(const ew_operator *op) { return op->kernels != NULL; }

/* Then they are its only attribute. */
static inline bool ew_takes_steps(const ew_operator *op) {
    return op->attrs && op->attrs[0] == 's';
}

static inline bool ew_is_variadic(const ew_operator *op, int input) {
    return op->variadic_inputs >> input & 1;
}

static inline int32_t ew_input_count(const ew_call *call, int input) {
    return !call->inputs[input]              ? 0
           : ew_is_variadic(call->op, input) ? call->input_counts[input]
                                             : 1;
}

/* NULL for an output that the operator never has. */
static inline const char *ew_output_name(const ew_operator *op, int output) {
    while (op->variadic_output && output > 0 && !op->outputs[output]) output--;
    return op->outputs[output];
}

/* `like`, with another number of rows. */
static inline ew_tensor ew_with_rows(const ew_tensor *like, int64_t rows) {
    ew_tensor spec = *like;
    spec.shape[0] = rows;
    return spec;
}

#endif
