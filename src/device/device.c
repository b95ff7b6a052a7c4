/* The public calls on a runtime's device: its stream, its memory, and copies. */
#include "base/memory.h"
#include "base/tensor.h"
#include "device/driver.h"

static ew_accelerator *accelerator_of(const ew_runtime *runtime) {
    return runtime && runtime->backend ? runtime->backend->accelerator : NULL;
}

ew_device ew_runtime_device(const ew_runtime *runtime) {
    return accelerator_of(runtime) ? accelerator_of(runtime)->device : (ew_device){EW_DEVICE_CPU};
}

void *ew_runtime_context(const ew_runtime *runtime) {
    return accelerator_of(runtime) ? accelerator_of(runtime)->context : NULL;
}

ew_status ew_runtime_set_stream(ew_runtime *runtime, void *stream) {
    EW_REQUIRE(runtime);
    runtime->stream = stream;
    return EW_OK;
}

ew_status ew_runtime_set_device_allocator(ew_runtime *runtime,
                                          const ew_device_allocator *allocator) {
    EW_REQUIRE(runtime);
    if (allocator) {
        EW_REQUIRE(allocator->allocate);
        EW_REQUIRE(allocator->release);
    }
    runtime->device_allocator = allocator ? *allocator : (ew_device_allocator){0};
    return EW_OK;
}

ew_status ew_runtime_wait(const ew_runtime *runtime) {
    if (!accelerator_of(runtime)) return EW_OK;
    ew_queue queue;
    EW_TRY(ew_queue_open(runtime, accelerator_of(runtime), &queue));
    ew_status status = queue.driver->finish(queue.device, queue.stream);
    ew_queue_close(&queue);
    return status;
}

ew_status ew_tensor_allocate(const ew_runtime *runtime, const ew_tensor *like, ew_tensor *tensor) {
    EW_REQUIRE(like);
    EW_REQUIRE(tensor);
    ew_tensor made = ew_tensor_view(ew_nowhere(), like->dtype, like->rank, like->shape);
    EW_TRY(ew_tensor_check("like", &made));
    made.device = ew_runtime_device(runtime);
    if (accelerator_of(runtime)) {
        ew_queue queue;
        EW_TRY(ew_queue_open(runtime, accelerator_of(runtime), &queue));
        ew_status status = ew_queue_allocate(&queue, ew_tensor_bytes(&made), false, &made.buffer);
        ew_queue_close(&queue);
        EW_TRY(status);
    } else if (!(made.buffer = ew_allocate(ew_allocator_of(runtime), ew_tensor_bytes(&made)))) {
        return EW_ERROR_MEMORY;
    }
    *tensor = made;
    return EW_OK;
}

void ew_tensor_release(const ew_runtime *runtime, ew_tensor *tensor) {
    if (!tensor) return;
    ew_queue queue;
    if (tensor->device.kind == EW_DEVICE_CPU) {
        ew_release(ew_allocator_of(runtime), tensor->buffer);
    } else if (accelerator_of(runtime) &&
               ew_queue_open(runtime, accelerator_of(runtime), &queue) == EW_OK) {
        ew_queue_release(&queue, tensor->buffer, false);
        ew_queue_close(&queue);
    }
    *tensor = (ew_tensor){0};
}

static ew_status check_end(const ew_runtime *runtime, const char *name, const ew_tensor *tensor) {
    EW_TRY(ew_tensor_check_anywhere(name, tensor));
    if (tensor->device.kind != EW_DEVICE_CPU)
        EW_TRY(ew_tensor_expect_on(name, tensor, ew_runtime_device(runtime)));
    if (ew_tensor_is_dense(tensor, 0)) return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT,
                   "%s must be dense and aligned to its elements, got other strides or alignment",
                   name);
}

ew_status ew_tensor_copy(const ew_runtime *runtime, const ew_tensor *from, const ew_tensor *to) {
    EW_TRY(check_end(runtime, "from", from));
    EW_TRY(check_end(runtime, "to", to));
    EW_TRY(ew_tensor_expect("to", to, from));
    bool up = to->device.kind != EW_DEVICE_CPU, down = from->device.kind != EW_DEVICE_CPU;
    if (up && down)
        return EW_FAIL(EW_ERROR_ARGUMENT, "from or to must be on the host, got both on a device");
    int64_t bytes = ew_tensor_bytes(from);
    if (bytes == 0) return EW_OK;
    if (!up && !down)
        return memmove(ew_tensor_address(to), ew_tensor_address(from), (size_t)bytes), EW_OK;
    ew_queue q;
    EW_TRY(ew_queue_open(runtime, accelerator_of(runtime), &q));
    ew_status status =
        up ? q.driver->upload(q.device, q.stream, (ew_buffer){to->buffer, to->offset},
                              ew_tensor_address(from), bytes)
           : q.driver->download(q.device, q.stream, ew_tensor_address(to),
                                (ew_buffer){from->buffer, from->offset}, bytes);
    if (up && status == EW_OK) status = q.driver->finish(q.device, q.stream); /* it may be pinned */
    ew_queue_close(&q);
    return status;
}
