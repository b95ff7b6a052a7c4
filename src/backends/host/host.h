/* What the back ends that run on the host's processors share: launching, and the solvers that are
 * the same for every instruction set. */
#ifndef EW_BACKENDS_HOST_H
#define EW_BACKENDS_HOST_H

#include "launch/problems.h"

ew_status ew_host_launch(const ew_runtime *runtime, const ew_bound_launch *launch);

bool ew_host_always(void);

void ew_host_copy(ew_context *context, const ew_copy_problem *problem, const ew_ref *args);
void ew_host_ids(ew_context *context, const ew_ids_problem *problem, const ew_ref *args);
void ew_host_group(ew_context *context, const ew_group_problem *problem, const ew_ref *args);

void ew_host_linear(ew_context *context, const ew_linear_problem *problem, const ew_ref *args);

/* The kernels that those launch, and one of them by name, or NULL. */
extern const ew_kernel ew_host_copy_kernel, ew_host_ids_kernels[3], ew_host_group_kernel,
    ew_host_linear_kernel;
const ew_kernel *ew_host_find_kernel(const char *name);

/* For a table of solvers whose functions have their fields' names. */
#define EW_SOLVER_NAMED(name, type, count) .name = (name),

/* An ew_launch's fields for a tiling struct, and for an array of references. */
#define EW_TILING(value) .tiling = &(value), .tiling_bytes = sizeof(value)
#define EW_ARGS(array) .args = (array), .arg_count = EW_COUNT_OF(array)

/* Entry `i` of an id array that counts up from 0 when it is absent. */
static inline int64_t ew_id_at(const int32_t *ids, int64_t i) { return ids ? ids[i] : i; }

#endif
