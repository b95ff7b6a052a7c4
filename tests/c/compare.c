/* How close two results must be. */
#include "cases.h"

static double dense_value(const ew_tensor *tensor, int64_t i) {
    const void *data = ew_tensor_address(tensor);
    return ew_dtype_is_float(tensor->dtype) ? ew_load_float(data, tensor->dtype, i)
                                            : (double)ew_load_id(data, tensor->dtype, i);
}

/* Results are rounded once, so they may differ by one unit of their dtype. Beyond that the error is
 * that of sums in float32 or float64, relative to the largest value of the tensor. */
void check_close(const ew_tensor *got, const ew_tensor *want, const char *name) {
    static const double unit[EW_DTYPES] = {0x1p-23, 0x1p-52, 0x1p-10, 0x1p-7, 0, 0};
    static const double sums[EW_DTYPES] = {1e-5, 1e-13, 1e-5, 1e-5, 0, 0};
    int64_t count = ew_tensor_elements(want);
    double scale = 1;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(dense_value(want, i));
        if (size > scale && isfinite(size)) scale = size;
    }
    for (int64_t i = 0; i < count; i++) {
        double a = dense_value(got, i), b = dense_value(want, i);
        bool close = isfinite(b)
                         ? fabs(a - b) <= unit[want->dtype] * fabs(b) + sums[want->dtype] * scale
                         : a == b || (isnan(a) && isnan(b));
        CHECK_THAT(close, "%s[%" PRId64 "] is %.17g, and %.17g in the reference", name, i, a, b);
    }
}

void check_identical(const ew_tensor *got, const ew_tensor *want, const char *name) {
    int64_t run = ew_min(run_length(got), run_length(want));
    size_t size = (size_t)ew_dtype_size(want->dtype);
    for (int64_t i = 0, count = ew_tensor_elements(want); i < count; i += run) {
        if (memcmp(element_at(got, i), element_at(want, i), (size_t)run * size) == 0) continue;
        while (memcmp(element_at(got, i), element_at(want, i), size) == 0) i++;
        CHECK_THAT(false, "%s[%" PRId64 "] changed from %a to %a", name, i, get(want, i),
                   get(got, i));
    }
}

void trial_compare(const trial *got, const trial *want,
                   void (*check)(const ew_tensor *, const ew_tensor *, const char *)) {
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (want->call.outputs[i])
            check(got->call.outputs[i], want->call.outputs[i], want->call.op->outputs[i]);
}
