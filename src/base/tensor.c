#include "base/tensor.h"

#include <stdio.h>
#include <stdlib.h>

ew_tensor ew_tensor_view(void *data, ew_dtype dtype, int32_t rank, const int64_t *shape) {
    ew_tensor view = {.buffer = data, .dtype = dtype, .rank = shape ? rank : 0};
    if (view.rank > EW_MAX_RANK) return view;
    int64_t stride = 1;
    for (int d = view.rank; d > 0; d--) {
        view.shape[d - 1] = shape[d - 1];
        view.strides[d - 1] = stride;
        stride = ew_size_product(stride, ew_max(shape[d - 1], 1));
    }
    return view;
}

void *ew_nowhere(void) {
    static _Alignas(EW_CACHE_LINE) char nothing[1];
    return nothing;
}

ew_shape_text ew_tensor_shape_text(const ew_tensor *tensor) {
    ew_shape_text shape = {"["};
    size_t used = 1;
    for (int d = 0; d < tensor->rank; d++)
        used += (size_t)snprintf(shape.text + used, sizeof shape.text - used,
                                 ew_is_symbolic(tensor->shape[d]) ? "%s?" : "%s%" PRId64,
                                 d ? ", " : "", tensor->shape[d]);
    shape.text[used] = ']';
    return shape;
}

ew_status ew_tensor_expect_on(const char *name, const ew_tensor *tensor, ew_device device) {
    static const char *const kinds[] = {"cpu", "plan", "cuda", "opencl", "ascend"};
    ew_device got = tensor->device;
    if (got.kind == device.kind && (got.kind == EW_DEVICE_CPU || got.index == device.index))
        return EW_OK;
    if (device.kind == EW_DEVICE_CPU)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be on the CPU, got one on %s:%d", name,
                       kinds[got.kind], got.index);
    return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be on %s:%d, as the runtime is, got one on %s:%d",
                   name, kinds[device.kind], device.index, kinds[got.kind], got.index);
}

ew_status ew_tensor_check(const char *name, const ew_tensor *tensor) {
    EW_TRY(ew_tensor_check_anywhere(name, tensor));
    return ew_tensor_expect_on(name, tensor, (ew_device){EW_DEVICE_CPU});
}

ew_status ew_tensor_check_anywhere(const char *name, const ew_tensor *tensor) {
    if (!tensor) return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be a tensor, got none", name);
    if (tensor->device.kind == EW_DEVICE_PLAN)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must have elements, got a plan's symbolic tensor",
                       name);
    if ((unsigned)tensor->device.kind > EW_DEVICE_ASCEND)
        return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s must be on an ew_device_kind, got device kind %d",
                       name, (int)tensor->device.kind);
    if ((unsigned)tensor->dtype >= EW_DTYPES)
        return EW_FAIL(EW_ERROR_DTYPE, "%s must have an ew_dtype, got the value %d", name,
                       (int)tensor->dtype);
    if (tensor->rank < 1 || tensor->rank > EW_MAX_RANK)
        return EW_FAIL(EW_ERROR_SHAPE, "%s must have 1 to %d dimensions, got %d", name, EW_MAX_RANK,
                       tensor->rank);
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->shape[d] < 0)
            return EW_FAIL(EW_ERROR_SHAPE, "%s must have no negative size, got shape %s", name,
                           ew_tensor_shape_text(tensor).text);
    int64_t largest = ew_tensor_width(tensor);
    for (int d = 0; d < tensor->rank; d++) largest = ew_max(largest, tensor->shape[d]);
    if (largest > EW_MAX_COUNT)
        return EW_FAIL(EW_ERROR_LIMIT,
                       "%s must have at most %d rows, and as many elements in a row, got shape %s",
                       name, EW_MAX_COUNT, ew_tensor_shape_text(tensor).text);
    if (!tensor->buffer && ew_tensor_elements(tensor) > 0)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s must have a buffer for its shape %s, got NULL", name,
                       ew_tensor_shape_text(tensor).text);
    return EW_OK;
}

ew_status ew_tensor_check_ids(const char *name, const ew_tensor *tensor) {
    EW_TRY(ew_tensor_check(name, tensor));
    return ew_tensor_expect_ids(name, tensor);
}

ew_status ew_tensor_expect_ids(const char *name, const ew_tensor *tensor) {
    if (ew_dtype_is_float(tensor->dtype))
        return EW_FAIL(EW_ERROR_DTYPE, "%s must be int32 or int64, got %s", name,
                       ew_dtype_name(tensor->dtype));
    if (tensor->rank != 1)
        return EW_FAIL(EW_ERROR_SHAPE, "%s must have one dimension, got shape %s", name,
                       ew_tensor_shape_text(tensor).text);
    return EW_OK;
}

ew_status ew_tensor_expect_float(const char *name, const ew_tensor *tensor) {
    if (!tensor) return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be a tensor, got none", name);
    if (!ew_dtype_is_float(tensor->dtype))
        return EW_FAIL(EW_ERROR_DTYPE, "%s must be float32, float64, float16 or bfloat16, got %s",
                       name, ew_dtype_name(tensor->dtype));
    return EW_OK;
}

ew_status ew_tensor_expect(const char *name, const ew_tensor *tensor, const ew_tensor *expected) {
    if (!tensor) return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be a tensor, got none", name);
    if (tensor->dtype != expected->dtype)
        return EW_FAIL(EW_ERROR_DTYPE, "%s must be %s, got %s", name,
                       ew_dtype_name(expected->dtype), ew_dtype_name(tensor->dtype));
    bool same = tensor->rank == expected->rank;
    for (int d = 0; same && d < tensor->rank; d++)
        same = ew_sizes_agree(tensor->shape[d], expected->shape[d]);
    if (!same)
        return EW_FAIL(EW_ERROR_SHAPE, "%s must have shape %s, got %s", name,
                       ew_tensor_shape_text(expected).text, ew_tensor_shape_text(tensor).text);
    return EW_OK;
}

bool ew_tensor_is_dense(const ew_tensor *tensor, int first) {
    if (ew_tensor_elements(tensor) == 0) return true;
    if (ew_tensor_place(tensor) & (uintptr_t)(ew_dtype_size(tensor->dtype) - 1)) return false;
    int64_t stride = 1;
    for (int d = tensor->rank - 1; d >= first; d--) {
        if (tensor->shape[d] != 1 && tensor->strides[d] != stride) return false;
        stride *= tensor->shape[d];
    }
    return true;
}

static void span(const ew_tensor *tensor, uintptr_t *low, uintptr_t *high) {
    uintptr_t size = (uintptr_t)ew_dtype_size(tensor->dtype);
    *low = ew_tensor_place(tensor);
    *high = *low + size;
    for (int d = 0; d < tensor->rank; d++)
        *(tensor->strides[d] < 0 ? low : high) +=
            (uintptr_t)(tensor->shape[d] - 1) * (uintptr_t)tensor->strides[d] * size;
}

bool ew_tensors_may_overlap(const ew_tensor *a, const ew_tensor *b) {
    if (ew_tensor_elements(a) == 0 || ew_tensor_elements(b) == 0) return false;
    if (a->device.kind == EW_DEVICE_OPENCL && a->buffer != b->buffer) return false;
    uintptr_t a_low, a_high, b_low, b_high;
    span(a, &a_low, &a_high);
    span(b, &b_low, &b_high);
    return a_low < b_high && b_low < a_high;
}

/* No element repeats if each stride clears all that the smaller strides reach. */
bool ew_tensor_may_repeat(const ew_tensor *tensor) {
    if (ew_tensor_elements(tensor) == 0) return false;
    for (int d = 0; d < tensor->rank; d++) {
        int64_t stride = llabs(tensor->strides[d]), reach = 0;
        for (int other = 0; other < tensor->rank; other++)
            if (other != d && llabs(tensor->strides[other]) <= stride)
                reach += ew_size_product(tensor->shape[other] - 1, llabs(tensor->strides[other]));
        if (tensor->shape[d] > 1 && stride <= reach) return true;
    }
    return false;
}
