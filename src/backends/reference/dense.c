/* out [rows, out] = x weight^T + bias, and the activations, element by element. */
#include <math.h>

#include "backends/reference/reference.h"

ew_status ew_reference_linear(const void *tiling, void *const *args, ew_block block,
                              void *scratch) {
    (void)block, (void)scratch;
    const ew_linear_problem *p = tiling;
    for (int64_t row = 0; row < p->rows; row++)
        for (int64_t o = 0; o < p->out; o++) {
            double sum =
                args[EW_LINEAR_BIAS] ? ew_load_float(args[EW_LINEAR_BIAS], p->dtype, o) : 0;
            for (int64_t i = 0; i < p->in; i++)
                sum += ew_load_float(args[EW_LINEAR_X], p->dtype, row * p->in + i) *
                       ew_load_float(args[EW_LINEAR_WEIGHT], p->dtype, o * p->in + i);
            ew_store_float(args[EW_LINEAR_OUT], p->dtype, row * p->out + o, sum);
        }
    return EW_OK;
}

static double activate(const ew_activation_problem *p, double x) {
    switch (p->kind) {
    case EW_ACTIVATION_RELU: return x <= 0 ? 0 : x;
    case EW_ACTIVATION_LEAKY_RELU: return x > 0 ? x : p->a * x;
    case EW_ACTIVATION_ELU: return x > 0 ? x : p->a * expm1(x);
    case EW_ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case EW_ACTIVATION_TANH: return tanh(x);
    default: return isnan(x) ? x : fmin(fmax(x, p->a), p->b);
    }
}

ew_status ew_reference_activation(const void *tiling, void *const *args, ew_block block,
                                  void *scratch) {
    (void)block, (void)scratch;
    const ew_activation_problem *p = tiling;
    for (int64_t i = 0; i < p->count; i++)
        ew_store_float(args[EW_ACTIVATION_OUT], p->dtype, i,
                       activate(p, ew_load_float(args[EW_ACTIVATION_IN], p->dtype, i)));
    return EW_OK;
}
