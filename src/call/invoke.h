/* The steps of a call: infer, declare, launch. */
#ifndef EW_CALL_INVOKE_H
#define EW_CALL_INVOKE_H

#include "backends/backends.h"
#include "call/stage.h"

/* A bit for each of the inferred outputs that is required or `wanted`. */
uint32_t ew_outputs_made(const ew_operator *op, const ew_tensor *inferred, uint32_t wanted);

/* After ew_call_infer: fills a context that has just begun, or does that and runs it. */
ew_status ew_call_declare(ew_context *context);
ew_status ew_call_launch(const ew_runtime *runtime, const ew_call *call);

ew_status ew_declare_custom(ew_context *context, const ew_call *call);

/* For `infer`: that a floating tensor has one row for each of the graph's `target`. */
ew_status ew_expect_rows(const char *name, const ew_tensor *tensor, const ew_graph *graph,
                         ew_target target);

#endif
