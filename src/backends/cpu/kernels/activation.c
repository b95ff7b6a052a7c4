/* out[i] = f(in[i]) for an ew_activation. Blocks are equal shares of the dense elements. */
#include "backends/cpu/kernels/kernels.h"

/* exp(x) - 1 for x <= 0. Near 0 the subtraction would lose every digit, so there it is a series. */
INLINE vec vec_expm1(vec x) {
    enum { DEGREE = sizeof(real) == sizeof(double) ? 14 : 8 };
    vec series = vec_splat(1);
    UNROLL
    for (int k = DEGREE; k > 1; k--) series = vec_fma(series, x * (real)(1.0 / k), vec_splat(1));
    return vec_select(x > (real)-0.35, x * series, vec_exp(x) - 1);
}

INLINE vec activate(ew_activation kind, vec x, vec a, vec b) {
    vec falling = vec_select(x > 0, -x, x);
    switch (kind) {
    case EW_ACTIVATION_RELU: return vec_keep(~(x <= 0), x);
    case EW_ACTIVATION_LEAKY_RELU: return vec_leaky(x, a);
    case EW_ACTIVATION_ELU: return vec_select(x > 0, x, a * vec_expm1(falling));
    case EW_ACTIVATION_SIGMOID: {
        vec power = vec_exp(falling);
        return vec_select(x > 0, vec_splat(1), power) / (1 + power);
    }
    case EW_ACTIVATION_TANH: {
        vec less_one = vec_expm1(falling + falling), ratio = less_one / (2 + less_one);
        return vec_select(x > 0, -ratio, ratio);
    }
    default: x = vec_select(x < a, a, x); return vec_select(x > b, b, x);
    }
}

ew_status VARIANT(activation)(const void *tiling, void *const *args, ew_block block,
                              void *scratch) {
    (void)scratch;
    const ew_activation_problem p = *(const ew_activation_problem *)tiling;
    const elem *in = args[EW_ACTIVATION_IN];
    elem *out = args[EW_ACTIVATION_OUT];
    const vec a = vec_splat((real)p.a), b = vec_splat((real)p.b);
    for (int64_t at = ew_block_begin(block, p.count), end = ew_block_end(block, p.count); at < end;
         at += LANES) {
        int lanes = (int)ew_min(end - at, LANES);
        vec x = lanes == LANES ? vec_load(in + at) : vec_load_tail(in + at, tail_of(lanes));
        vec_store_some(out + at, activate(p.kind, x, a, b), lanes);
    }
    return EW_OK;
}
