/* GPUs and NPUs. docs/devices.md says what runs where.
 *
 * ew_runtime_set_backend(runtime, "cuda:0") (or "opencl:0", "ascend:0") puts a runtime on a device.
 * Its calls then take that device's tensors, whose `buffer` is a CUdeviceptr, a cl_mem or an ACL
 * address. They queue their work on the runtime's stream and return. Only these wait for the
 * stream: making or preparing a graph there, checking an index or a list of lengths, and the two
 * calls below that say so. A graph copies itself to a device on first use, and keeps the copy.
 * Destroy it only when no queued work needs it. */
#ifndef EDGEWISE_DEVICE_H
#define EDGEWISE_DEVICE_H

#include <stdio.h>

#include "edgewise/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* 0 if the kind has no driver here, and then ew_last_error() says why. */
EW_API int32_t ew_device_count(ew_device_kind kind);

EW_API ew_device ew_runtime_device(const ew_runtime *runtime);

/* The device's CUcontext (the primary one), cl_context or aclrtContext; NULL on the CPU. */
EW_API void *ew_runtime_context(const ew_runtime *runtime);

/* A CUstream, in-order cl_command_queue or aclrtStream of that context. NULL is its default one. */
EW_API ew_status ew_runtime_set_stream(ew_runtime *runtime, void *stream);

/* For workspace and graphs. A buffer is aligned to 64 bytes, and is released while work that was
 * queued on its `stream` may still need it. `share` is optional: it is told when a buffer is used
 * on another stream too. */
typedef struct ew_device_allocator {
    void *(*allocate)(void *user, size_t bytes, void *stream);
    void (*release)(void *user, void *buffer);
    void (*share)(void *user, void *buffer, void *stream);
    void *user;
} ew_device_allocator;

/* The struct is copied. NULL restores the driver's own allocator. */
EW_API ew_status ew_runtime_set_device_allocator(ew_runtime *runtime,
                                                 const ew_device_allocator *allocator);

/* A dense, uninitialised tensor on the runtime's device, with the dtype and shape of `like`. Free
 * it with ew_tensor_release. */
EW_API ew_status ew_tensor_allocate(const ew_runtime *runtime, const ew_tensor *like,
                                    ew_tensor *tensor);

/* Between dense tensors of one dtype and shape, of which at least one is on the host. It is ordered
 * on the runtime's stream, and waits for it. */
EW_API ew_status ew_tensor_copy(const ew_runtime *runtime, const ew_tensor *from,
                                const ew_tensor *to);

/* Waits for all that is queued on the runtime's stream. */
EW_API ew_status ew_runtime_wait(const ew_runtime *runtime);

/* For people to read: a device's capabilities, and which operators and dtypes it has kernels for.
 * `name` is a back end's, or that of a card that need not be there, such as "sm_61". */
EW_API ew_status ew_device_print(const char *name, FILE *file);

/* Runs the conformance cases on the runtime's back end and on the reference one, and names the
 * first that differs. `compared` may be NULL. A brief form runs by itself when a device first gets
 * a graph, which is refused if that fails. */
EW_API ew_status ew_device_check(const ew_runtime *runtime, int64_t *compared);

#ifdef __cplusplus
}
#endif
#endif
