/* A device with a runtime's stream and allocator. */
#include "device/driver.h"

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
