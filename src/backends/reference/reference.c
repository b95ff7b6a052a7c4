/* Every problem is one launch of one block, with the problem as its tiling. */
#include "backends/reference/reference.h"

#define REFERENCE_PROBLEMS(PROBLEM)                                                                \
    EW_PROBLEM_LIST(PROBLEM)                                                                       \
    PROBLEM(linear, linear, EW_LINEAR_ARGS)                                                        \
    PROBLEM(search, search, EW_SEARCH_ARGS)

#define NUMBER(name, type, count) KERNEL_##name,
enum { REFERENCE_PROBLEMS(NUMBER) };

#define KERNEL(name, type, count) {"reference_" #name, ew_reference_##name},
static const ew_kernel kernels[] = {REFERENCE_PROBLEMS(KERNEL)};

static int64_t scratch_bytes(int kernel, const void *problem) {
    const ew_attention_problem *attention = problem;
    return ew_size_product(
        kernel == KERNEL_attention            ? attention->value_depth
        : kernel == KERNEL_attention_backward ? ew_reference_gradient_sums(attention)
        : kernel == KERNEL_fused              ? ew_reference_fused_values(problem)
        : kernel == KERNEL_search             ? ((const ew_search_problem *)problem)->points[EW_SRC]
                                              : 0,
        sizeof(double));
}

static size_t tiling_bytes(int kernel, const void *problem, size_t fixed) {
    return kernel == KERNEL_fused ? ew_fused_bytes(((const ew_fused_problem *)problem)->count)
                                  : fixed;
}

#define SOLVER(name, type, count)                                                                  \
    static void name(ew_context *context, const ew_##type##_problem *p, const ew_ref *args) {      \
        ew_context_add(context,                                                                    \
                       &(ew_launch){&kernels[KERNEL_##name], 1, scratch_bytes(KERNEL_##name, p),   \
                                    p, tiling_bytes(KERNEL_##name, p, sizeof *p), args, count});   \
    }
REFERENCE_PROBLEMS(SOLVER)

static const ew_kernel *find_kernel(const ew_backend *backend, const char *name) {
    (void)backend;
    const ew_kernel *own = ew_kernel_among(kernels, EW_COUNT_OF(kernels), name);
    return own ? own : ew_host_find_kernel(name);
}

static const ew_solvers solvers = {.copy = ew_host_copy,
                                   .ids = ew_host_ids,
                                   .group = ew_host_group,
                                   REFERENCE_PROBLEMS(EW_SOLVER_NAMED)};

const ew_backend ew_reference = {.name = "reference",
                                 .available = ew_host_always,
                                 .launch = ew_host_launch,
                                 .find_kernel = find_kernel,
                                 .solvers = &solvers};
