/* Declaring launches of the kernels, for the solvers. */
#ifndef EW_ASCEND_LAUNCH_H
#define EW_ASCEND_LAUNCH_H

#include "backends/ascend/tiling.h"
#include "launch/problems.h"

/* By key. */
extern const ew_kernel ew_ascend_kernels[EW_ASCEND_KEYS];
extern const size_t ew_ascend_tiling_bytes[EW_ASCEND_KEYS];

extern const ew_solvers ew_ascend_solvers;

void ew_ascend_attention(ew_context *, const ew_attention_problem *, const ew_ref *args);
void ew_ascend_attention_backward(ew_context *, const ew_attention_problem *, const ew_ref *args);

ew_ascend_chip ew_ascend_chip_of(const ew_context *context);

/* Fails the call, and returns false, for a dtype that the chip lacks. */
bool ew_ascend_accepts(ew_context *context, ew_dtype dtype);

/* A launch on the main stream, of a kernel that does not walk rows. */
void ew_ascend_launch_plain(ew_context *context, ew_ascend_key key, int32_t blocks,
                            const void *tiling, const ew_ref *args, int32_t arg_count);

/* An array with its place. */
typedef struct ew_ascend_view {
    ew_ref ref;
    ew_ascend_array array;
} ew_ascend_view;

/* Rows of [runs, terms], to be broadcast over a message's last two dimensions. */
ew_ascend_view ew_ascend_view_of(ew_ref ref, ew_dtype dtype, ew_ascend_lookup by, int64_t stride,
                                 int64_t runs, int64_t terms);

static inline ew_ascend_view ew_ascend_seen_by(ew_ascend_view view, ew_ascend_lookup by) {
    view.array.by = by;
    return view;
}

/* New workspace for `rows` dense rows of float32. */
ew_ascend_view ew_ascend_scratch(ew_context *context, ew_ascend_lookup by, int64_t rows,
                                 int64_t runs, int64_t terms);

/* One pass over a graph's edges, being put together. */
typedef struct ew_ascend_pass {
    ew_context *context;
    ew_ascend_rows_tiling tiling;
    ew_ref args[EW_ASCEND_ARGS];
    int64_t max_degree;
    int32_t steps, operands;
} ew_ascend_pass;

/* With messages of [runs, terms]. Without offsets, every row has `max_degree` edges. */
ew_ascend_pass ew_ascend_pass_over(ew_context *context, const ew_rows *rows, const ew_ref *args,
                                   int64_t runs, int64_t terms);

/* Appends a step, with or without an operand. One whose operand is absent is left out. */
void ew_ascend_apply(ew_ascend_pass *pass, ew_ascend_step step);
void ew_ascend_take(ew_ascend_pass *pass, ew_ascend_step step, ew_ascend_view operand);

/* Each ends a pass with its launches, of which the last is on the main stream. A dot's `out` has
 * a step of 0 for the terms. SpMM's outputs and softmax's statistics are dense. */
void ew_ascend_to_edges(ew_ascend_pass *pass, bool dot, ew_ascend_view out);
void ew_ascend_to_rows(ew_ascend_pass *pass, ew_reduce reduce, ew_ascend_view out, ew_ref winners);
void ew_ascend_normalise(ew_ascend_pass *pass, ew_ascend_softmax mode, ew_ascend_view out,
                         ew_ref stats);

#endif
