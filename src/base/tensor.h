/* Checking and measuring tensor views. Apart from ew_tensor_check, all take a checked view. */
#ifndef EW_BASE_TENSOR_H
#define EW_BASE_TENSOR_H

#include "base/dtype.h"

/* That the view is present and sound in itself: device, dtype, rank, limits, buffer. */
ew_status ew_tensor_check_anywhere(const char *name, const ew_tensor *tensor);

ew_status ew_tensor_expect_on(const char *name, const ew_tensor *tensor, ew_device device);

/* Both, for the host. */
ew_status ew_tensor_check(const char *name, const ew_tensor *tensor);

/* The same, and that it is a one-dimensional list of ids. */
ew_status ew_tensor_check_ids(const char *name, const ew_tensor *tensor);

ew_status ew_tensor_expect_ids(const char *name, const ew_tensor *tensor);
ew_status ew_tensor_expect_float(const char *name, const ew_tensor *tensor);

/* A size that a tracer does not know yet. Only `infer` ever sees one: it copies it to the outputs,
 * and lets it agree with any other, for the real call is checked again. */
static inline bool ew_is_symbolic(int64_t size) { return size < INT32_MIN; }
static inline bool ew_sizes_agree(int64_t a, int64_t b) {
    return a == b || ew_is_symbolic(a) || ew_is_symbolic(b);
}

/* That `tensor` has the dtype and shape of `expected`. */
ew_status ew_tensor_expect(const char *name, const ew_tensor *tensor, const ew_tensor *expected);

/* Elements in one row, that is, in all dimensions but the first. */
static inline int64_t ew_tensor_width(const ew_tensor *tensor) {
    int64_t width = 1;
    for (int d = 1; d < tensor->rank; d++) width = ew_size_product(width, tensor->shape[d]);
    return width;
}

static inline int64_t ew_tensor_elements(const ew_tensor *tensor) {
    return ew_size_product(tensor->shape[0], ew_tensor_width(tensor));
}

/* Of a dense tensor with this dtype and shape. */
static inline int64_t ew_tensor_bytes(const ew_tensor *tensor) {
    return ew_size_product(ew_tensor_elements(tensor), ew_dtype_size(tensor->dtype));
}

/* An aligned address that is never read: the buffer of an empty tensor, or of one with no elements
 * yet. */
void *ew_nowhere(void);

/* For host memory only. */
static inline void *ew_tensor_address(const ew_tensor *tensor) {
    return tensor->buffer ? (char *)tensor->buffer + tensor->offset : NULL;
}

/* A number as well aligned as the first element is. An OpenCL buffer's start is always aligned. */
static inline uintptr_t ew_tensor_place(const ew_tensor *tensor) {
    return (tensor->device.kind == EW_DEVICE_OPENCL ? 0 : (uintptr_t)tensor->buffer) +
           (uintptr_t)tensor->offset;
}

/* Whether the view is aligned to its elements and row-major from dimension `first` on. */
bool ew_tensor_is_dense(const ew_tensor *tensor, int first);

/* Whether the byte ranges that two views span meet. */
bool ew_tensors_may_overlap(const ew_tensor *a, const ew_tensor *b);

/* Whether two of the view's elements may share memory, as in a broadcast view. */
bool ew_tensor_may_repeat(const ew_tensor *tensor);

/* A shape as "[3, 4]", for messages. */
typedef struct ew_shape_text {
    char text[24 * EW_MAX_RANK];
} ew_shape_text;
ew_shape_text ew_tensor_shape_text(const ew_tensor *tensor);

#endif
