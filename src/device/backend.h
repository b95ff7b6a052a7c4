/* What a back end is, and what a launch is. */
#ifndef EW_DEVICE_BACKEND_H
#define EW_DEVICE_BACKEND_H

#include "base/parallel.h"

enum { EW_MAX_ARGS = 28 };

/* A place in a device's memory. Only the back end knows how to make an address of it. */
typedef struct ew_buffer {
    void *handle; /* NULL for an absent argument */
    int64_t offset;
} ew_buffer;

/* A kernel for the host's processors. It is called once for each block, with one address for each
 * argument and `scratch` memory that no block running at the same time has. Only a launch of a
 * single block may fail, for messages belong to the calling thread. */
typedef ew_status ew_host_kernel(const void *tiling, void *const *args, ew_block block,
                                 void *scratch);

typedef struct ew_kernel {
    const char *name;
    ew_host_kernel *host;
} ew_kernel;

/* A launch with its arguments resolved. */
typedef struct ew_bound_launch {
    const ew_kernel *kernel;
    int32_t blocks;
    const void *tiling;
    const ew_buffer *args;
    int32_t arg_count;
    ew_buffer scratch; /* `scratch_bytes` for each block that can run at once */
    int64_t scratch_bytes;
} ew_bound_launch;

/* What tiling functions may know of a device. */
typedef struct ew_capabilities {
    int32_t workers;      /* blocks that run at once */
    int32_t vector_bytes; /* width of a vector register */
} ew_capabilities;

typedef struct ew_backend {
    const char *name;
    bool (*available)(void);
    int32_t vector_bytes;
    /* Launches run in the order given. */
    ew_status (*launch)(const ew_runtime *runtime, const ew_bound_launch *launch);
    const struct ew_solvers *solvers; /* see ops/problems.h */
    const void *kernels;              /* the back end's own */
} ew_backend;

/* The runtime's back end, or the default one. Defined beside the list in src/backends. */
ew_status ew_backend_of(const ew_runtime *runtime, const ew_backend **backend);

#endif
