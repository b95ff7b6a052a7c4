/* What a back end is, and what a launch is. */
#ifndef EW_DEVICE_BACKEND_H
#define EW_DEVICE_BACKEND_H

#include <string.h>

#include "base/parallel.h"

/* A place in a device's memory. Only the back end knows how to make an address of it. */
typedef struct ew_buffer {
    void *handle; /* NULL for an absent argument */
    int64_t offset;
} ew_buffer;

/* One block of a host kernel. A user's may fail without a message, and gets one. */
static inline ew_status ew_kernel_run(const ew_kernel *kernel, const void *tiling,
                                      void *const *args, ew_block block, void *scratch) {
    uint32_t errors = ew_error_count();
    ew_status status = kernel->host(tiling, args, block, scratch);
    if (status == EW_OK || errors != ew_error_count()) return status;
    return ew_blame(status, errors, "kernel", kernel->name);
}

static inline const ew_kernel *ew_kernel_among(const ew_kernel *kernels, int32_t count,
                                               const char *name) {
    for (int32_t k = 0; k < count; k++)
        if (strcmp(kernels[k].name, name) == 0) return &kernels[k];
    return NULL;
}

/* A launch with its arguments resolved. */
typedef struct ew_bound_launch {
    const ew_kernel *kernel;
    int32_t blocks;
    const void *tiling;
    int64_t tiling_bytes;
    const ew_buffer *args;
    int32_t arg_count;
    ew_buffer scratch; /* on the host, `scratch_bytes` for each block that can run at once */
    int64_t scratch_bytes;
} ew_bound_launch;

typedef struct ew_backend {
    const char *name;
    bool (*available)(void);
    int32_t vector_bytes;
    /* On the host. Launches run in the order given. */
    ew_status (*launch)(const ew_runtime *runtime, const ew_bound_launch *launch);
    /* For saved plans: one of the kernels that its solvers launch, or NULL. */
    const ew_kernel *(*find_kernel)(const struct ew_backend *backend, const char *name);
    const struct ew_solvers *solvers;   /* see launch/problems.h */
    const void *kernels;                /* the back end's own */
    struct ew_accelerator *accelerator; /* see driver.h; NULL on the host */
} ew_backend;

#endif
