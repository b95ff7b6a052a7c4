/* Status codes, tensor views, and the runtime that says where and how calls run. */
#ifndef EDGEWISE_BASE_H
#define EDGEWISE_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(EW_API)
#define EW_API __attribute__((visibility("default")))
#elif !defined(EW_API)
#define EW_API
#endif

/* A call that fails has written none of its outputs and holds no memory. */
typedef enum ew_status {
    EW_OK = 0,
    EW_ERROR_ARGUMENT = 1,    /* a missing argument, or a value that makes no sense */
    EW_ERROR_DTYPE = 2,       /* an element type that the call does not take */
    EW_ERROR_SHAPE = 3,       /* shapes that do not fit each other or the graph */
    EW_ERROR_INDEX = 4,       /* a node id, edge id or index out of range */
    EW_ERROR_LIMIT = 5,       /* a size past a documented limit */
    EW_ERROR_MEMORY = 6,      /* the allocator returned NULL */
    EW_ERROR_UNSUPPORTED = 7, /* a device, instruction set, library or operator not there */
    EW_ERROR_FILE = 8,        /* a file that cannot be opened, read or written */
    EW_ERROR_FORMAT = 9,      /* a file that is damaged, of another kind, or from a newer release */
    EW_ERROR_DEVICE = 10, /* a driver or its compiler failed; what was queued may write outputs */
} ew_status;

/* What went wrong in this thread's latest failed call. Valid until its next failure. */
EW_API const char *ew_last_error(void);

/* The library's version, "major.minor.patch". */
EW_API const char *ew_version(void);

/* The most nodes, edges, or elements in one row of a tensor. Their products may be larger. */
#define EW_MAX_COUNT INT32_MAX
#define EW_MAX_RANK 8

typedef enum ew_dtype {
    EW_FLOAT32 = 0,
    EW_FLOAT64 = 1,
    EW_FLOAT16 = 2,
    EW_BFLOAT16 = 3,
    EW_INT32 = 4,
    EW_INT64 = 5,
} ew_dtype;

typedef enum ew_device_kind {
    EW_DEVICE_CPU = 0,
    EW_DEVICE_PLAN = 1, /* symbolic: see plan.h */
    EW_DEVICE_CUDA = 2, /* this and the rest: see device.h */
    EW_DEVICE_OPENCL = 3,
    EW_DEVICE_ASCEND = 4,
} ew_device_kind;

typedef struct ew_device {
    ew_device_kind kind;
    int32_t index;
} ew_device;

/* A view of memory that the caller owns. Any strides and any alignment are accepted. */
typedef struct ew_tensor {
    ew_device device;
    void *buffer;   /* on the CPU, an address; may be NULL when there are no elements */
    int64_t offset; /* bytes from the buffer's start to element [0, ..., 0] */
    ew_dtype dtype;
    int32_t rank; /* from 1 to EW_MAX_RANK */
    int64_t shape[EW_MAX_RANK];
    int64_t strides[EW_MAX_RANK]; /* in elements */
} ew_tensor;

/* A row-major view of host memory. A bad rank or shape is reported where the view is used. */
EW_API ew_tensor ew_tensor_view(void *data, ew_dtype dtype, int32_t rank, const int64_t *shape);

/* `allocate` returns memory aligned as malloc's, or NULL. Both may be called from any thread. */
typedef struct ew_allocator {
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);
    void *user;
} ew_allocator;

/* `run` calls `work(argument)` once on each of one or more threads, of which `threads` would be
 * best, and returns when all have finished. No call ever waits for another to start. */
typedef struct ew_launcher {
    void (*run)(void *user, int32_t threads, void (*work)(void *argument), void *argument);
    void *user;
} ew_launcher;

/* A back end, a thread count, a launcher and an allocator. Wherever a call takes a const runtime,
 * NULL means the defaults: the cpu back end, every processor, the library's own threads, malloc.
 * Threads may share a runtime while none of them changes it. */
typedef struct ew_runtime ew_runtime;

EW_API ew_status ew_runtime_create(ew_runtime **runtime);
EW_API void ew_runtime_destroy(ew_runtime *runtime);

/* "cpu" (the best instruction set, or the one in the variable EDGEWISE_ISA), "cpu:avx512",
 * "cpu:avx2", "cpu:neon", "cpu:portable", "reference" (plain loops in double precision), or a
 * device, such as "cuda:0". */
EW_API ew_status ew_runtime_set_backend(ew_runtime *runtime, const char *name);

/* 0 means every processor that this process may use. Results do not depend on the count. */
EW_API ew_status ew_runtime_set_threads(ew_runtime *runtime, int32_t threads);

/* The structs are copied. NULL restores the default. */
EW_API ew_status ew_runtime_set_launcher(ew_runtime *runtime, const ew_launcher *launcher);
EW_API ew_status ew_runtime_set_allocator(ew_runtime *runtime, const ew_allocator *allocator);

/* The name of the host's back end number `index`, of those that run here; NULL past the last. */
EW_API const char *ew_backend_name(int32_t index);

/* Frees a tensor that a call with the same runtime allocated, and empties the view. */
EW_API void ew_tensor_release(const ew_runtime *runtime, ew_tensor *tensor);

/* Without an allocator of yours, the library keeps large blocks that were released, for later
 * calls. This frees them. EDGEWISE_REUSE_MB sets the most that is kept. */
EW_API void ew_empty_cache(void);

#ifdef __cplusplus
}
#endif
#endif
