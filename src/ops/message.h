/* What the operators that reduce to SpMM or SDDMM share. */
#ifndef EW_OPS_MESSAGE_H
#define EW_OPS_MESSAGE_H

#include "ops/operator.h"

/* The inputs of every such operator, after any of its own. Its outputs are out and winners. */
typedef struct ew_message_tensors {
    const ew_tensor *a, *b, *select;
} ew_message_tensors;

/* Checks `reduce` against the presence of `select`, and infers the winners from outputs[0]. */
ew_status ew_infer_reduction(int64_t reduce, const ew_tensor *select, ew_tensor *outputs);

/* That `select`, if present, is int32 with `rows` rows shaped as the message's. */
ew_status ew_expect_select(const ew_tensor *select, const ew_tensor *message, int64_t rows);

/* Completes a problem whose rows, op, reduce and lookups are set, and declares it. */
void ew_declare_message(ew_context *context, const ew_call *call, ew_message_tensors tensors,
                        bool per_edge, ew_message_problem *problem, ew_ref *args);

#endif
