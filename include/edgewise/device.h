/* GPUs and NPUs. `docs/devices.md` says what runs where.
 *
 * `ew_runtime_set_backend(runtime, "cuda:0")` puts a runtime on a device. So do `"opencl:0"` and
 * `"ascend:0"`. Its operators then take that device's tensors. Their `buffer` is a `CUdeviceptr`, a
 * `cl_mem` or an ACL address.
 *
 * A *stream* is a queue of work that a device does in order. An operator queues its work on the
 * runtime's stream and returns. It waits for the stream only to check an index or a list of
 * lengths. Making or preparing a graph on the device waits too. So do `ew_tensor_copy`,
 * `ew_runtime_wait` and the searches in `spatial.h`.
 *
 * A graph copies itself to a device when it is first used there, and keeps the copy. Destroy a
 * graph only when no queued work needs it. */
#ifndef EDGEWISE_DEVICE_H
#define EDGEWISE_DEVICE_H

#include <stdio.h>

#include "edgewise/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the number of devices of `kind`. The CPU counts as one. If the kind has no driver, it
 * returns 0, and `ew_last_error` says why. */
EW_API int32_t ew_device_count(ew_device_kind kind);

/* Returns the device that `runtime` is on. That is the CPU for any of the host's back ends. */
EW_API ew_device ew_runtime_device(const ew_runtime *runtime);

/* Returns the context of the runtime's device, for use with your own kernels and buffers. It is the
 * primary `CUcontext`, a `cl_context` or an `aclrtContext`. It belongs to the library. On the CPU
 * it is `NULL`. */
EW_API void *ew_runtime_context(const ew_runtime *runtime);

/* Sets the stream on which calls with `runtime` queue their work. `stream` is a `CUstream`, an
 * in-order `cl_command_queue` or an `aclrtStream`, of the context that `ew_runtime_context`
 * returns. `NULL` means that context's default stream. The stream stays yours, and must last while
 * the runtime uses it. */
EW_API ew_status ew_runtime_set_stream(ew_runtime *runtime, void *stream);

/* Your own source of device memory, for workspace, graphs, runners and allocated tensors. It must
 * outlast all that was made with it.
 *
 * - `allocate` returns a buffer of `bytes`, aligned to 64 bytes, for use on `stream`. It returns
 *   `NULL` if it cannot.
 * - `release` gives `buffer` back. Work that was queued on the buffer's stream may still need it.
 * - `share` says that `buffer` is used on another `stream` too. It may be `NULL`.
 * - `user` is passed to all three. */
typedef struct ew_device_allocator {
    void *(*allocate)(void *user, size_t bytes, void *stream);
    void (*release)(void *user, void *buffer);
    void (*share)(void *user, void *buffer, void *stream);
    void *user;
} ew_device_allocator;

/* Makes `runtime` take its device memory from your allocator. `allocator` is copied. `NULL`
 * restores the driver's own allocator. */
EW_API ew_status ew_runtime_set_device_allocator(ew_runtime *runtime,
                                                 const ew_device_allocator *allocator);

/* Allocates a dense, uninitialised tensor on the runtime's device, which may be the CPU.
 *
 * - `like` gives the dtype and the shape. Its other fields are ignored.
 * - `tensor` receives the new tensor. Free it with `ew_tensor_release`. */
EW_API ew_status ew_tensor_allocate(const ew_runtime *runtime, const ew_tensor *like,
                                    ew_tensor *tensor);

/* Copies the elements of `from` into `to`. Both must be dense, with the same dtype and shape. At
 * least one must be on the host. The other may be on the runtime's device. The copy then follows
 * the work that is queued on the runtime's stream, and the call waits for it. */
EW_API ew_status ew_tensor_copy(const ew_runtime *runtime, const ew_tensor *from,
                                const ew_tensor *to);

/* Waits for all the work that is queued on the runtime's stream. On the CPU it returns at once. */
EW_API ew_status ew_runtime_wait(const ew_runtime *runtime);

/* Prints a device's capabilities, and the operators and dtypes that it has kernels for. The text is
 * for people to read.
 *
 * - `name` is a back end's name, such as `"cuda:0"`. It may also name a card or a chip that need
 *   not be present, such as `"sm_61"` or `"Ascend910B2"`.
 * - `file` is an open file to write to. */
EW_API ew_status ew_device_print(const char *name, FILE *file);

/* Checks that the runtime's back end gives right results. It runs the conformance cases there and
 * on the reference back end. If a case differs, the call fails with `EW_ERROR_UNSUPPORTED`, and the
 * message names the first such case. Cases that the back end refuses are skipped.
 *
 * `*compared` receives the number of cases that were compared. `compared` may be `NULL`.
 *
 * A brief form of this check runs by itself when a device first gets a graph. If it fails, the
 * graph is refused. A device's latest outcome is cached on disk. */
EW_API ew_status ew_device_check(const ew_runtime *runtime, int64_t *compared);

#ifdef __cplusplus
}
#endif
#endif
