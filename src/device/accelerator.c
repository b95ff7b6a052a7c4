/* What all devices share: their capabilities' verdict on a launch, queues, and interned kernels. */
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "device/driver.h"

void ew_accelerator_adopt(ew_accelerator *accelerator, const ew_driver *driver, int32_t index) {
    accelerator->driver = driver;
    accelerator->device = (ew_device){driver->kind, index};
    accelerator->capabilities.kind = driver->kind;
    (void)snprintf(accelerator->name, sizeof accelerator->name, index < 0 ? "%s" : "%s:%d",
                   driver->name, index);
    accelerator->backend.name = accelerator->name;
    accelerator->backend.accelerator = accelerator;
    pthread_mutex_init(&accelerator->lock, NULL);
}

ew_status ew_accelerator_admit(const ew_accelerator *accelerator, const ew_kernel *kernel,
                               int64_t scratch_bytes) {
    static const char *const features[][2] = {
        {"float64", "use float32, or the cpu back end"},
        {"fast float16 arithmetic", "keep float16 for storage, and do the arithmetic in float32"},
        {"bfloat16 arithmetic", "keep bfloat16 for storage, and do the arithmetic in float32"},
        {"floating-point atomics",
         "write partial results to workspace, and combine them in another launch"},
    };
    uint32_t lacking = kernel->needs & ~accelerator->capabilities.features;
    if (lacking) {
        int first = __builtin_ctz(lacking);
        bool known = first < EW_COUNT_OF(features);
        return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s, %s, has no %s, which the kernel %.*s needs: %s",
                       accelerator->name, accelerator->model,
                       known ? features[first][0] : "known feature",
                       (int)strcspn(kernel->name, ":"), kernel->name,
                       known ? features[first][1] : "upgrade edgewise");
    }
    if (scratch_bytes <= accelerator->capabilities.shared_bytes) return EW_OK;
    return EW_FAIL(EW_ERROR_UNSUPPORTED,
                   "%s, %s, has %d bytes of shared memory, and the kernel %s asks for %" PRId64
                   ": size its tile by the capabilities",
                   accelerator->name, accelerator->model, accelerator->capabilities.shared_bytes,
                   kernel->name, scratch_bytes);
}

typedef struct interned {
    struct interned *next;
    ew_kernel kernel;
    _Alignas(max_align_t) char contents[];
} interned;

static bool is_twin(const ew_kernel *a, const ew_kernel *b) {
    return strcmp(a->name, b->name) == 0 && a->needs == b->needs &&
           a->device_code_bytes == b->device_code_bytes &&
           (!a->device_code_bytes ||
            memcmp(a->device_code, b->device_code, a->device_code_bytes) == 0);
}

/* Entries are only ever put in front, so readers need no lock. */
const ew_kernel *ew_kernel_intern(const ew_kernel *like) {
    static _Atomic(interned *) buckets[256];
    size_t name_bytes = strlen(like->name) + 1, code_bytes = like->device_code_bytes;
    _Atomic(interned *) *bucket = &buckets[ew_crc32(0, like->name, name_bytes) % 256];
    for (interned *first = *bucket;;) {
        for (const interned *entry = first; entry; entry = entry->next)
            if (is_twin(&entry->kernel, like)) return &entry->kernel;
        interned *added = malloc(sizeof *added + code_bytes + name_bytes);
        if (!added) return ew_set_error("out of memory for the kernel %s", like->name), NULL;
        added->next = first;
        added->kernel =
            (ew_kernel){memcpy(added->contents + code_bytes, like->name, name_bytes), NULL,
                        code_bytes ? memcpy(added->contents, like->device_code, code_bytes) : NULL,
                        code_bytes, like->needs};
        if (atomic_compare_exchange_strong(bucket, &first, added)) return &added->kernel;
        free(added);
    }
}

ew_status ew_queue_open(const ew_runtime *runtime, ew_accelerator *device, ew_queue *queue) {
    runtime = ew_runtime_or_default(runtime);
    *queue = (ew_queue){device, device->driver, runtime->stream, NULL, runtime->device_allocator};
    return device->driver->enter(device, &queue->previous);
}

void ew_queue_close(const ew_queue *queue) { queue->driver->leave(queue->device, queue->previous); }

ew_status ew_queue_allocate(const ew_queue *queue, int64_t bytes, bool brief, void **handle) {
    bytes = ew_max(bytes, 1);
    if (!queue->allocator.allocate)
        return queue->driver->allocate(queue->device, queue->stream, bytes, brief, handle);
    *handle = queue->allocator.allocate(queue->allocator.user, (size_t)bytes, queue->stream);
    if (*handle) return EW_OK;
    return EW_FAIL(EW_ERROR_MEMORY, "out of memory on %s: could not allocate %" PRId64 " bytes",
                   queue->device->name, bytes);
}

void ew_queue_release(const ew_queue *queue, void *handle, bool brief) {
    if (!handle) return;
    if (queue->allocator.release)
        queue->allocator.release(queue->allocator.user, handle);
    else
        queue->driver->release(queue->device, brief ? queue->stream : NULL, handle, brief);
}

ew_status ew_queue_order(const ew_queue *queue, void *earlier, void *later, void *event) {
    EW_TRY(queue->driver->record(queue->device, earlier, event));
    return queue->driver->wait(queue->device, later, event);
}
