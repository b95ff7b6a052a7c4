/* A custom operator with one kernel for the host, and one text for CUDA and OpenCL: out = 2 x.
 *
 *     cc -O2 -shared -fPIC twice.c -o libtwice.so */
#include <edgewise/operator.h>

enum { TEAM = 32 }; /* elements in a block: one for each lane on a GPU */

static const char device_code[] =
    "typedef struct { int64_t count; } tiling;\n"
    "DEVICE void twice(team me, const tiling *t, arguments args) {\n"
    "    int64_t i = me.index * EW_TEAM + me.lane;\n"
    "    if (i < t->count) ((GLOBAL float *)args[1])[i] = 2 * ((GLOBAL float *)args[0])[i];\n"
    "}\n";

static ew_status twice(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    int64_t count = *(const int64_t *)tiling, first = (int64_t)block.index * TEAM;
    for (int64_t i = first; i < first + TEAM && i < count; i++)
        ((float *)args[1])[i] = 2 * ((const float *)args[0])[i];
    return EW_OK;
}

static const ew_kernel kernel = {.name = "twice",
                                 .host = twice,
                                 .device_code = device_code,
                                 .device_code_bytes = sizeof device_code - 1};

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    if (call->inputs[0]->dtype != EW_FLOAT32) return ew_fail(EW_ERROR_DTYPE, "x must be float32");
    outputs[0] = *call->inputs[0];
    return EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    int64_t count = 1;
    for (int32_t d = 0; d < call->inputs[0]->rank; d++) count *= call->inputs[0]->shape[d];
    if (count == 0) return EW_OK;
    if (count > INT32_MAX) return ew_fail(EW_ERROR_LIMIT, "x must have under 2^31 elements");
    ew_ref args[] = {ew_context_input(context, 0, 0), ew_context_output(context, 0)};
    ew_context_add(context, &(ew_launch){.kernel = &kernel,
                                         .blocks = (int32_t)((count + TEAM - 1) / TEAM),
                                         .tiling = &count,
                                         .tiling_bytes = sizeof count,
                                         .args = args,
                                         .arg_count = 2});
    return EW_OK;
}

static const ew_operator op = {
    .name = "example.twice",
    .inputs = {"x"},
    .outputs = {"out"},
    .required_outputs = 1,
    .infer = infer,
    .declare = declare,
    .kernels = &kernel,
    .kernel_count = 1,
};

ew_status ew_register_operators(void) { return ew_operator_register(&op); }
