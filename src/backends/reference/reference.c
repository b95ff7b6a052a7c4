/* Every problem is one launch of one block, with the problem as its tiling. */
#include "backends/reference/reference.h"

enum { SPMM, SDDMM, SOFTMAX, ATTENTION, ATTENTION_BACKWARD, LINEAR, ACTIVATION };

static const ew_kernel kernels[] = {
    {"reference_spmm", ew_reference_spmm},
    {"reference_sddmm", ew_reference_sddmm},
    {"reference_softmax", ew_reference_softmax},
    {"reference_attention", ew_reference_attention},
    {"reference_attention_backward", ew_reference_attention_backward},
    {"reference_linear", ew_reference_linear},
    {"reference_activation", ew_reference_activation},
};

#define LAUNCH(kernel, scratch, arg_count)                                                         \
    ew_context_add(                                                                                \
        context, &(ew_launch){&kernels[kernel], 1, scratch, EW_TILING(*problem), args, arg_count})

static void spmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    LAUNCH(SPMM, 0, EW_MESSAGE_ARGS);
}

static void sddmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    LAUNCH(SDDMM, 0, EW_MESSAGE_ARGS);
}

static void softmax(ew_context *context, const ew_softmax_problem *problem, const ew_ref *args) {
    LAUNCH(SOFTMAX, 0, EW_SOFTMAX_ARGS);
}

static void attention(ew_context *context, const ew_attention_problem *problem,
                      const ew_ref *args) {
    LAUNCH(ATTENTION, problem->value_depth * (int64_t)sizeof(double), EW_ATTENTION_ARGS);
}

static void attention_backward(ew_context *context, const ew_attention_problem *problem,
                               const ew_ref *args) {
    int64_t scratch = ew_size_product(ew_reference_gradient_sums(problem), sizeof(double));
    LAUNCH(ATTENTION_BACKWARD, scratch, EW_ATTENTION_ARGS);
}

static void linear(ew_context *context, const ew_linear_problem *problem, const ew_ref *args) {
    LAUNCH(LINEAR, 0, EW_LINEAR_ARGS);
}

static void activation(ew_context *context, const ew_activation_problem *problem,
                       const ew_ref *args) {
    LAUNCH(ACTIVATION, 0, EW_ACTIVATION_ARGS);
}

static const ew_kernel *find_kernel(const ew_backend *backend, const char *name) {
    (void)backend;
    const ew_kernel *own = ew_kernel_among(kernels, EW_COUNT_OF(kernels), name);
    return own ? own : ew_host_find_kernel(name);
}

static const ew_solvers solvers = {
    .copy = ew_host_copy,
    .ids = ew_host_ids,
    .group = ew_host_group,
    .spmm = spmm,
    .sddmm = sddmm,
    .softmax = softmax,
    .attention = attention,
    .attention_backward = attention_backward,
    .linear = linear,
    .activation = activation,
};

const ew_backend ew_reference = {.name = "reference",
                                 .available = ew_host_always,
                                 .launch = ew_host_launch,
                                 .find_kernel = find_kernel,
                                 .solvers = &solvers};
