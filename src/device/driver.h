/* What a device's host code must supply. All that is above it is written once for every device:
 *
 *   launch/run.c    one call's launches, with its attached streams
 *   call/resident.c   a graph's arrays on a device
 *   plan/enqueue.c   a plan's streams and events
 *   check/           the first-use check, and the table that `edgewise info` prints */
#ifndef EW_DEVICE_DRIVER_H
#define EW_DEVICE_DRIVER_H

#include <pthread.h>

#include "device/backend.h"

/* Passes once the device has agreed with the reference back end on a few cases. */
struct ew_accelerator;
typedef ew_status ew_self_test(const ew_runtime *runtime, struct ew_accelerator *device);

/* One device. A driver keeps its own state in a struct that starts with this, and that lasts as
 * long as the process. It fills the fields down to `context`; of `backend`, only the solvers and
 * find_kernel. */
typedef struct ew_accelerator {
    ew_backend backend;
    ew_capabilities capabilities;
    int32_t tasks_per_stream; /* a plan's default limit, or 0 for none */
    char model[128];          /* "NVIDIA GeForce GTX 1080 (sm_61)" */
    char software[192];       /* the driver's and compiler's versions; a change repeats the check */
    void *context;

    const struct ew_driver *driver;
    ew_device device;
    char name[24]; /* "cuda:0" */
    pthread_mutex_t lock;
    struct ew_stream_set *stream_sets; /* see launch/run.c */
    ew_self_test *self_test;           /* before its first graph */
    ew_first_error check;              /* see check/check.c */
    atomic_bool checked;
} ew_accelerator;

/* A NULL stream is the device's default one. Every call from `allocate` on comes between `enter`
 * and `leave`, from any thread. None may synchronise the whole device. */
typedef struct ew_driver {
    const char *name; /* "cuda" */
    ew_device_kind kind;
    /* Loads the vendor's library. The error says why there is no device. */
    ew_status (*count)(int32_t *count);
    /* Once for each index below the count, and again only after a failure. */
    ew_status (*open)(int32_t index, ew_accelerator **opened);
    /* Optional: a device that is not there, enough to declare launches for, and for free(). It
     * stays NULL if `target` is not one of this driver's. */
    ew_status (*imagine)(const char *target, ew_accelerator **imagined);

    /* Makes the device this thread's current one, and restores the one before. They nest. */
    ew_status (*enter)(ew_accelerator *, void **previous);
    void (*leave)(ew_accelerator *, void *previous);

    /* `brief` memory is released on the stream that it was allocated on, while that stream's work
     * may still need it. Other memory is released with a NULL stream, and likewise must outlast
     * whatever is queued. At least 1 byte is asked for. */
    ew_status (*allocate)(ew_accelerator *, void *stream, int64_t bytes, bool brief, void **handle);
    void (*release)(ew_accelerator *, void *stream, void *handle, bool brief);
    /* In the stream's order. On return the host's memory is filled, or if it is pageable, free
     * again. */
    ew_status (*upload)(ew_accelerator *, void *stream, ew_buffer to, const void *from,
                        int64_t bytes);
    ew_status (*download)(ew_accelerator *, void *stream, void *to, ew_buffer from, int64_t bytes);

    /* An event may be recorded again once the waits for it are queued, and a wait is always queued
     * after its record. Both kinds may be destroyed while queued work still refers to them. */
    ew_status (*create_stream)(ew_accelerator *, void **stream);
    void (*destroy_stream)(ew_accelerator *, void *stream);
    ew_status (*create_event)(ew_accelerator *, void **event);
    void (*destroy_event)(ew_accelerator *, void *event);
    ew_status (*record)(ew_accelerator *, void *stream, void *event);
    ew_status (*wait)(ew_accelerator *, void *stream, void *event);
    ew_status (*finish)(ew_accelerator *, void *stream); /* the host waits */
    /* Optional, for a device that can capture a stream's work to replay it. A stream that is being
     * captured waits with the second for an event that was recorded before. */
    bool (*is_capturing)(ew_accelerator *, void *stream);
    ew_status (*wait_outside)(ew_accelerator *, void *stream, void *event);

    /* `load` does all that can fail or be slow the first time, such as compiling; it reads neither
     * the tiling nor the arguments. It has always passed before `launch` gets the same launch. A
     * built-in kernel is known by its name, and a user's has device_code. */
    ew_status (*load)(ew_accelerator *, const ew_bound_launch *launch);
    ew_status (*launch)(ew_accelerator *, void *stream, const ew_bound_launch *launch);
} ew_driver;

/* Fills the rest of an accelerator that a driver has opened or imagined. */
void ew_accelerator_adopt(ew_accelerator *accelerator, const ew_driver *driver, int32_t index);

/* By the number of their bit. The advice is for a device that lacks one. */
enum { EW_FEATURES = 4 };
typedef struct ew_feature {
    const char *name, *advice;
} ew_feature;
extern const ew_feature ew_features[EW_FEATURES];

/* The one place that holds a launch against a device's capabilities. */
ew_status ew_accelerator_admit(const ew_accelerator *accelerator, const ew_kernel *kernel,
                               int64_t scratch_bytes);

/* The process's one kernel with these contents, which are copied; NULL if memory runs out. For
 * those that are named at run time, or that come out of a saved plan. */
const ew_kernel *ew_kernel_intern(const ew_kernel *like);

/* A device, entered, with a runtime's stream and allocator. */
typedef struct ew_queue {
    ew_accelerator *device;
    const ew_driver *driver;
    void *stream, *previous;
    ew_device_allocator allocator;
} ew_queue;

/* One that has opened must be closed. */
ew_status ew_queue_open(const ew_runtime *runtime, ew_accelerator *device, ew_queue *queue);
void ew_queue_close(const ew_queue *queue);

ew_status ew_queue_allocate(const ew_queue *queue, int64_t bytes, bool brief, void **handle);
void ew_queue_release(const ew_queue *queue, void *handle, bool brief); /* NULL is allowed */

/* Makes `later` wait for all that is now queued on `earlier`. */
ew_status ew_queue_order(const ew_queue *queue, void *earlier, void *later, void *event);

#endif
