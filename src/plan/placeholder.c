/* A loaded plan for a device has its custom kernels' code, and so can run without their library.
 * Each call of an operator that is not registered gets a placeholder, which knows only what was
 * saved.
 */
#include "plan/file.h"

typedef struct placeholder {
    ew_operator op;
    char attrs[EW_MAX_ATTRS + 1];
    ew_tensor outputs[EW_MAX_OUTPUTS];
    char name[];
} placeholder;

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    const placeholder *own = (const placeholder *)call->op;
    memcpy(outputs, own->outputs, sizeof own->outputs);
    return EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    (void)context, (void)call;
    return EW_FAIL(
        EW_ERROR_UNSUPPORTED,
        "it must be declared afresh here, and is not registered: load its library first");
}

bool ew_is_placeholder(const ew_operator *op) { return op->infer == infer; }

ew_status ew_add_placeholder(ew_plan *plan, const char *name, int32_t version, int attrs,
                             const ew_tensor *outputs, ew_call *call) {
    static const ew_kernel none = {"none"};
    if (!ew_is_plain_name(name))
        return EW_FAIL(EW_ERROR_FORMAT, "the plan names an operator that cannot be");
    size_t bytes = strlen(name) + 1;
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, plan->program.stand_ins, 1));
    placeholder *made = ew_allocate_zeros(&plan->allocator, 1, sizeof *made + bytes);
    if (!made) return EW_ERROR_MEMORY;
    memcpy(made->outputs, outputs, sizeof made->outputs);
    made->op = (ew_operator){memcpy(made->name, name, bytes),
                             call->graph != NULL,
                             memset(made->attrs, 'i', (size_t)attrs),
                             .infer = infer,
                             .declare = declare,
                             .optional_inputs = UINT32_MAX,
                             .variadic_inputs = UINT32_MAX,
                             .kernels = &none,
                             .version = version};
    for (int i = 0; i < EW_MAX_INPUTS; i++) made->op.inputs[i] = "an input";
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) made->op.outputs[i] = "an output";
    call->op = plan->program.stand_ins.at[plan->program.stand_ins.count++] = &made->op;
    return EW_OK;
}
