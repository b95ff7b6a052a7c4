/* out[j] = f(a[j], b[j], c[j]) over a whole tile. Values are dense, so one flat loop serves any
 * width and fills every lane. It runs on to a whole group of vectors, whose extra lanes nobody
 * reads.
 */
#include "backends/cpu/kernels/steps.h"
#include "backends/cpu/simd/functions.h"
#include "message/steps.h"

INLINE vec apply(int op, vec a, vec b, vec c, vec number) {
    const vec one = vec_splat(1);
    switch (op) {
    case EW_STEP_CONSTANT: return number;
#if ELEM_IS_HALF
    case EW_STEP_ROUND: return widen(narrow(a));
#endif
    case EW_STEP_NEG: return -a;
    case EW_STEP_ABS: return vec_abs(a);
    case EW_STEP_SIGN: return vec_keep(a > 0, one) - vec_keep(a < 0, one);
    case EW_STEP_RELU: return vec_relu(a);
    case EW_STEP_SQRT: return vec_sqrt(a);
    case EW_STEP_EXP: return vec_exp_any(a);
    case EW_STEP_EXPM1: return vec_expm1(a);
    case EW_STEP_LOG: return vec_log(a);
    case EW_STEP_LOG1P: return vec_log1p(a);
    case EW_STEP_SIGMOID: return vec_sigmoid(a);
    case EW_STEP_SOFTPLUS: return vec_softplus(a);
    case EW_STEP_TANH: return vec_tanh(a);
    case EW_STEP_SIN: return vec_sine(a, 0);
    case EW_STEP_COS: return vec_sine(a, 1);
    case EW_STEP_ERF: return vec_erf(a);
    case EW_STEP_POW: return vec_exp_any(number * vec_log(a));
    case EW_STEP_ADD: return a + b;
    case EW_STEP_SUB: return a - b;
    case EW_STEP_MUL: return a * b;
    case EW_STEP_DIV: return a / b;
    case EW_STEP_LESS: return vec_keep(a < b, one);
    case EW_STEP_LESS_EQUAL: return vec_keep(a <= b, one);
    case EW_STEP_EQUAL: return vec_keep(a == b, one);
    case EW_STEP_RELU_BACKWARD: return vec_keep(~(b <= 0), a);
    case EW_STEP_SIGMOID_BACKWARD: return a * (one - b) * b;
    case EW_STEP_TANH_BACKWARD: return a * vec_fma(-b, b, one);
    case EW_STEP_WHERE: return vec_select(a != 0, b, c);
    default: return a;
    }
}

INLINE void sweep(machine *m, const ew_instruction *i, int op) {
    const bool slow = (op >= EW_STEP_SQRT && op <= EW_STEP_POW) || op == EW_STEP_DIV;
    const int arity = ew_step_arity(op);
    const real *const *a = list_at(m, i->lists[0]), *const *b = list_at(m, i->lists[1]);
    const real *const *c = list_at(m, i->lists[2]);
    const vec number = vec_splat((real)i->step.value), none = {0};
    const int64_t groups = i->in_place ? 1 : ew_ceil_div((int64_t)m->count * i->width, GROUP);
    real *out = m->scratch + i->out;
    for (int64_t g = 0; g < groups; g++, out += GROUP) {
        vec y[EW_FUSED_GROUP];
        UNROLL
        for (int64_t v = 0; v < EW_FUSED_GROUP; v++)
            y[v] = apply(op, arity > 0 ? real_load(a[g] + v * LANES) : none,
                         arity > 1 ? real_load(b[g] + v * LANES) : none,
                         arity > 2 ? real_load(c[g] + v * LANES) : none, number);
        UNROLL
        for (int64_t v = 0; v < EW_FUSED_GROUP; v++) real_store(out + v * LANES, y[v]);
        if (slow) prefetch_edge(m);
    }
}

void VARIANT(step_elementwise)(machine *m, const ew_instruction *i) {
#define CASE(name)                                                                                 \
    case EW_STEP_##name: sweep(m, i, EW_STEP_##name); break
    switch (i->op) {
        CASE(CONSTANT);
        CASE(ROUND);
        CASE(NEG);
        CASE(ABS);
        CASE(SIGN);
        CASE(RELU);
        CASE(SQRT);
        CASE(EXP);
        CASE(EXPM1);
        CASE(LOG);
        CASE(LOG1P);
        CASE(SIGMOID);
        CASE(SOFTPLUS);
        CASE(TANH);
        CASE(SIN);
        CASE(COS);
        CASE(ERF);
        CASE(POW);
        CASE(ADD);
        CASE(SUB);
        CASE(MUL);
        CASE(DIV);
        CASE(LESS);
        CASE(LESS_EQUAL);
        CASE(EQUAL);
        CASE(RELU_BACKWARD);
        CASE(SIGMOID_BACKWARD);
        CASE(TANH_BACKWARD);
        CASE(WHERE);
    default: break;
    }
}
