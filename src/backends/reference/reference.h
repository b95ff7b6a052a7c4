/* The reference back end: the definitions as plain loops, in double precision, on one thread. It
 * is the oracle for the others, so it is written to be read, and shares no arithmetic with them. */
#ifndef EW_BACKENDS_REFERENCE_H
#define EW_BACKENDS_REFERENCE_H

#include "backends/host/host.h"

extern const ew_backend ew_reference;

#define EW_REFERENCE_KERNEL(name, type, count) ew_reference_##name,
ew_host_kernel EW_PROBLEM_LIST(EW_REFERENCE_KERNEL)
ew_reference_linear, ew_reference_search;

/* The doubles of scratch that the backward pass sums its gradients in. */
int64_t ew_reference_gradient_sums(const ew_attention_problem *problem);

/* And those that a message's steps keep their values in. */
int64_t ew_reference_fused_values(const ew_fused_problem *problem);

/* Row r has the positions [ew_row_begin(args, r), ew_row_begin(args, r + 1)). */
static inline int64_t ew_row_begin(void *const *args, int64_t row) {
    return ew_id_at(args[EW_ROWS_OFFSETS], row);
}

static inline int64_t ew_look_up(void *const *args, ew_lookup by, int64_t row, int64_t position) {
    return by == EW_BY_ROW      ? ew_id_at(args[EW_ROWS_ROW_IDS], row)
           : by == EW_BY_COLUMN ? ew_id_at(args[EW_ROWS_COLUMNS], position)
                                : ew_id_at(args[EW_ROWS_EDGE_IDS], position);
}

#endif
