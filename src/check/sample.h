/* Seeded graphs and tensors for the cases, and how close two results must be. */
#ifndef EW_CHECK_SAMPLE_H
#define EW_CHECK_SAMPLE_H

#include "check/cases.h"

ew_status ew_sample_graph(const ew_runtime *runtime, const graph_spec *spec, ew_graph **graph);

/* A call with dense tensors of its own. It must be freed even if making it fails. */
typedef struct ew_sample {
    ew_call call;
    ew_tensor inputs[EW_MAX_INPUTS], outputs[EW_MAX_OUTPUTS];
} ew_sample;

/* A call's input tensors by *slot*: the items of a variadic input fill the slots from its own on.
 */
static inline const ew_tensor *ew_input_at(const ew_call *call, int slot) {
    int input = slot;
    while (input > 0 && !call->op->inputs[input]) input--;
    return slot - input < ew_input_count(call, input) ? call->inputs[input] + (slot - input) : NULL;
}

/* Gives the call these in the place of its own. */
static inline void ew_replace_inputs(ew_call *call, const ew_tensor slots[EW_MAX_INPUTS]) {
    for (int i = 0; i < EW_MAX_INPUTS; i++) call->inputs[i] = call->inputs[i] ? &slots[i] : NULL;
}

/* On the host. */
ew_status ew_sample_draw(ew_sample *sample, const call_spec *spec, const ew_graph *graph,
                         ew_dtype dtype, uint64_t seed);

/* The same call and inputs on the runtime's device. */
ew_status ew_sample_place(const ew_runtime *runtime, const ew_call *call, ew_sample *placed);

/* Fills in the inputs that a forward call on this runtime must provide. */
ew_status ew_sample_prime(const ew_runtime *runtime, const ew_call *call);

void ew_sample_free(const ew_runtime *runtime, ew_sample *sample);

/* For dense host tensors; `want` is the reference back end's. */
ew_status ew_expect_close(const char *name, const ew_tensor *got, const ew_tensor *want);

/* Declares a case for a back end, which may be an imagined device's, and launches nothing. The
 * context must then be ended, and the sample freed. */
ew_status ew_dry_run(const ew_runtime *runtime, ew_sample *sample, ew_context *context);

#endif
