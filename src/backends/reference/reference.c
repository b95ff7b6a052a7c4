/* Every problem is one launch of one block, with the problem as its tiling. */
#include "backends/reference/reference.h"

static void spmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    static const ew_kernel kernel = {"reference_spmm", ew_reference_spmm};
    ew_context_add(context, &(ew_launch){&kernel, 1, EW_TILING(*problem), args, EW_MESSAGE_ARGS});
}

static void sddmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    static const ew_kernel kernel = {"reference_sddmm", ew_reference_sddmm};
    ew_context_add(context, &(ew_launch){&kernel, 1, EW_TILING(*problem), args, EW_MESSAGE_ARGS});
}

static void softmax(ew_context *context, const ew_softmax_problem *problem, const ew_ref *args) {
    static const ew_kernel kernel = {"reference_softmax", ew_reference_softmax};
    ew_context_add(context, &(ew_launch){&kernel, 1, EW_TILING(*problem), args, EW_SOFTMAX_ARGS});
}

static void attention(ew_context *context, const ew_attention_problem *problem,
                      const ew_ref *args) {
    static const ew_kernel kernel = {"reference_attention", ew_reference_attention};
    int64_t scratch = problem->value_depth * (int64_t)sizeof(double);
    ew_context_add(context,
                   &(ew_launch){&kernel, 1, scratch, EW_TILING(*problem), args, EW_ATTENTION_ARGS});
}

static void attention_backward(ew_context *context, const ew_attention_problem *problem,
                               const ew_ref *args) {
    static const ew_kernel kernel = {"reference_attention_backward",
                                     ew_reference_attention_backward};
    int64_t scratch = ew_size_product(ew_reference_gradient_sums(problem), sizeof(double));
    ew_context_add(context,
                   &(ew_launch){&kernel, 1, scratch, EW_TILING(*problem), args, EW_ATTENTION_ARGS});
}

static const ew_solvers solvers = {ew_host_copy, ew_host_ids, ew_host_group, spmm,
                                   sddmm,        softmax,     attention,     attention_backward};

const ew_backend ew_reference = {.name = "reference",
                                 .available = ew_host_always,
                                 .launch = ew_host_launch,
                                 .solvers = &solvers};
