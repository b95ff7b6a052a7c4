/* out[i] = f(in[i]) for an ew_activation. Blocks are equal shares of the dense elements. */
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/functions.h"

INLINE vec activate(ew_activation kind, vec x, vec a, vec b) {
    switch (kind) {
    case EW_ACTIVATION_RELU: return vec_keep(~(x <= 0), x);
    case EW_ACTIVATION_LEAKY_RELU: return vec_leaky(x, a);
    case EW_ACTIVATION_ELU: return vec_select(x > 0, x, a * vec_expm1_small(vec_falling(x)));
    case EW_ACTIVATION_SIGMOID: return vec_sigmoid(x);
    case EW_ACTIVATION_TANH: return vec_tanh(x);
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
