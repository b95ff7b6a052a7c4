/* NumPy broadcasting over the trailing dimensions of two operands. */
#ifndef EW_LAUNCH_BROADCAST_H
#define EW_LAUNCH_BROADCAST_H

#include "launch/problems.h"

/* Sets the rank and trailing shape of `message`. */
ew_status ew_broadcast_shape(const ew_tensor *lhs, const ew_tensor *rhs, ew_tensor *message);

/* For operands that broadcast. With `keep_last`, the last dimension is not merged into others. */
ew_broadcast ew_broadcast_of(const ew_tensor *a, const ew_tensor *b, bool keep_last);

/* A message counts its elements in runs: all dimensions but the last pick one. */
static inline int64_t ew_broadcast_runs(const ew_broadcast *broadcast) {
    int64_t runs = 1;
    for (int d = 0; d < broadcast->rank - 1; d++) runs *= broadcast->shape[d];
    return runs;
}

/* Where a run starts in a row of operand 0 or 1. */
static inline int32_t ew_broadcast_start(const ew_broadcast *broadcast, int operand, int32_t run) {
    int32_t start = 0;
    for (int d = broadcast->rank - 2; d > 0; d--) {
        start += run % broadcast->shape[d] * broadcast->strides[operand][d];
        run /= broadcast->shape[d];
    }
    return start + run * broadcast->strides[operand][0];
}

#endif
