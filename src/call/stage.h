/* Turning a call's tensors and graph into a problem's arguments.
 *
 * Kernels want aligned, dense rows, and outputs apart from inputs. A tensor that is otherwise goes
 * through a copy in the workspace. */
#ifndef EW_CALL_STAGE_H
#define EW_CALL_STAGE_H

#include "call/descriptor.h"

/* The tensor as it is, whatever its strides. */
ew_ref ew_stage_raw(ew_context *context, const ew_tensor *input);

/* With dense rows, `*stride` elements apart. An absent input gives an absent reference. */
ew_ref ew_stage_input(ew_context *context, const ew_tensor *input, int64_t *stride);

/* Dense throughout. An absent input gives an absent reference. */
ew_ref ew_stage_dense(ew_context *context, const ew_tensor *input);

/* Declares a copy between two views of one shape. Only their strides are read. */
void ew_stage_copy(ew_context *context, const ew_tensor *from, ew_ref from_ref, const ew_tensor *to,
                   ew_ref to_ref);

ew_ref ew_stage_ends(ew_context *context, const ew_graph *graph, ew_target side);

/* A dense place for one of the call's outputs. An unwanted one gives an absent reference. */
ew_ref ew_stage_output(ew_context *context, int output);

/* After `declare`: copies out the outputs that were placed in the workspace. */
void ew_stage_finish(ew_context *context);

/* Each of these fills args[0 .. EW_ROWS_ARGS). `gathered` is as for ew_graph_rows. */
ew_status ew_stage_layout(ew_context *context, const ew_graph *graph, ew_target side,
                          int64_t gathered, ew_rows *rows, ew_ref *args);

/* The edge list, with destinations as rows. */
ew_rows ew_stage_edge_list(ew_context *context, const ew_graph *graph, ew_ref *args);

/* Segments of `lengths` over `items`, checked when the call runs. */
ew_rows ew_stage_segments(ew_context *context, const ew_tensor *lengths, int64_t items,
                          ew_ref *args);

/* The items that share each value of `index`, likewise checked. Their numbers are the edge ids. */
ew_rows ew_stage_groups(ew_context *context, const ew_tensor *index, int64_t groups, ew_ref *args);

/* An index as int32, once it has been checked against `bound`. */
ew_ref ew_stage_index(ew_context *context, const ew_tensor *index, int64_t bound);

#endif
