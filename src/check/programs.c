/* The cases of fused messages: a few programs that use every step between them, and their
 * gradients. Each is a kernel to compile on a GPU, so they are few and long. */
#include "check/cases.h"

#define STEP(name, ...)                                                                            \
    {                                                                                              \
        EW_STEP_##name, { __VA_ARGS__ }                                                            \
    }
#define INPUT(from, columns)                                                                       \
    { EW_STEP_INPUT, .width = (columns), .target = (from) }
#define OUTPUT(value, to, how)                                                                     \
    { EW_STEP_OUTPUT, {value}, .target = (to), .reduce = EW_REDUCE_##how }

static void visit_program(const ew_step *steps, fill how,
                          void (*visit)(const call_spec *spec, void *user), void *user) {
    call_spec spec = {"fused_message", {{.steps = steps}}, {{SEED, HEADS, 1, {2}}}};
    for (input_spec *input = spec.inputs + 1; steps->op != EW_STEP_END; steps++) {
        if (steps->op != EW_STEP_INPUT) continue;
        assert(input < spec.inputs + EW_MAX_INPUTS);
        *input++ = steps->target == EW_SHARED ? (input_spec){how, HEADS, 2, {1, steps->width}}
                                              : (input_spec){how, steps->target, 1, {steps->width}};
    }
    visit(&spec, user);
}

static void with_gradient(const ew_step *steps, fill how,
                          void (*visit)(const call_spec *spec, void *user), void *user) {
    ew_step gradient[EW_MAX_STEPS];
    visit_program(steps, how, visit, user);
    if (ew_message_gradient(steps, UINT32_MAX, UINT64_MAX, gradient) == EW_OK)
        visit_program(gradient, how, visit, user);
}

void ew_each_brief_program(void (*visit)(const call_spec *spec, void *user), void *user) {
    const ew_step gated[] = {INPUT(EW_DST, 64),      INPUT(EW_SRC, 64), INPUT(EW_SRC, 64),
                             STEP(ADD, 0, 1),        STEP(SIGMOID, 3),  STEP(MUL, 4, 2),
                             OUTPUT(5, EW_DST, SUM), {EW_STEP_END}};
    with_gradient(gated, PLAIN, visit, user);
}

static void functions(void (*visit)(const call_spec *spec, void *user), void *user) {
    enum {
        X,
        Z,
        SCALE,
        PRODUCT,
        SIZE,
        HALF,
        POSITIVE,
        ROOT,
        LOG,
        POWER,
        LOG1P,
        QUOTIENT,
        SINE,
        COSINE,
        ERF,
        TANH,
        EXP,
        EXPM1,
        SOFTPLUS,
        MASK,
        A,
        B,
        C,
        D,
        E,
        F
    };
    const ew_step steps[] = {[X] = INPUT(EW_SRC, 19),
                             [Z] = INPUT(EW_EDGE, 19),
                             [SCALE] = INPUT(EW_SHARED, 19),
                             [PRODUCT] = STEP(MUL, X, SCALE),
                             [SIZE] = STEP(ABS, Z),
                             [HALF] = {EW_STEP_CONSTANT, .width = 19, .value = 0.5},
                             [POSITIVE] = STEP(ADD, SIZE, HALF),
                             [ROOT] = STEP(SQRT, POSITIVE),
                             [LOG] = STEP(LOG, ROOT),
                             [POWER] = {EW_STEP_POW, {POSITIVE}, .value = -1.5},
                             [LOG1P] = STEP(LOG1P, POWER),
                             [QUOTIENT] = STEP(DIV, PRODUCT, ROOT),
                             [SINE] = STEP(SIN, QUOTIENT),
                             [COSINE] = STEP(COS, LOG1P),
                             [ERF] = STEP(ERF, SINE),
                             [TANH] = STEP(TANH, LOG),
                             [EXP] = STEP(EXP, ERF),
                             [EXPM1] = STEP(EXPM1, TANH),
                             [SOFTPLUS] = STEP(SOFTPLUS, EXPM1),
                             [MASK] = {EW_STEP_DROPOUT, .width = 19, .index = 1, .value = 0.3},
                             [A] = STEP(MUL, EXP, MASK),
                             [B] = STEP(NEG, COSINE),
                             [C] = STEP(DETACH, X),
                             [D] = STEP(SUB, A, B),
                             [E] = STEP(MUL, SOFTPLUS, C),
                             [F] = STEP(ADD, D, E),
                             OUTPUT(F, EW_DST, MEAN),
                             OUTPUT(D, EW_EDGE, SUM),
                             OUTPUT(E, EW_SHARED, SUM),
                             {EW_STEP_END}};
    with_gradient(steps, PLAIN, visit, user);
}

/* On small whole numbers every step is exact, so ties are the reference's. */
static void extremes(int32_t width, void (*visit)(const call_spec *spec, void *user), void *user) {
    enum { X, Z, SUM, POSITIVE, LESS, NO_MORE, CHOSEN, MESSAGE, LARGEST, LEAST };
    const ew_step steps[] = {[X] = INPUT(EW_SRC, width),
                             [Z] = INPUT(EW_DST, width),
                             [SUM] = STEP(SUB, X, Z),
                             [POSITIVE] = STEP(RELU, SUM),
                             [LESS] = STEP(LESS, X, Z),
                             [NO_MORE] = STEP(LESS_EQUAL, Z, POSITIVE),
                             [CHOSEN] = STEP(WHERE, LESS, X, POSITIVE),
                             [MESSAGE] = STEP(ADD, CHOSEN, NO_MORE),
                             [LARGEST] = OUTPUT(MESSAGE, EW_DST, MAX),
                             [LEAST] = OUTPUT(SUM, EW_SRC, MIN),
                             {EW_STEP_TIES, {LARGEST}, .value = 1},
                             STEP(TIES, LEAST),
                             {EW_STEP_END}};
    with_gradient(steps, HARD, visit, user);
}

static void columns(int32_t heads, int32_t depth, void (*visit)(const call_spec *spec, void *user),
                    void *user) {
    enum { X, Z, PRODUCT, DOTS, TOTAL, REPEATED, JOINED, TURNED, SLICE, LARGEST, MESSAGE };
    const int32_t width = heads * depth;
    const ew_step steps[] = {
        [X] = INPUT(EW_SRC, width),
        [Z] = INPUT(EW_DST, width),
        [PRODUCT] = STEP(MUL, X, Z),
        [DOTS] = {EW_STEP_FOLD, {PRODUCT}, heads, .sizes = {heads, depth}, .strides = {1, 0}},
        [TOTAL] = {EW_STEP_FOLD, {DOTS}, 1, .sizes = {heads}},
        [REPEATED] = {EW_STEP_VIEW, {DOTS}, .sizes = {heads, depth}, .strides = {1, 0}},
        [JOINED] = {EW_STEP_CONCAT, {REPEATED, DOTS}, .sizes = {heads}},
        [TURNED] = {EW_STEP_VIEW,
                    {JOINED},
                    .offset = 1,
                    .sizes = {depth, heads},
                    .strides = {1, depth + 1}},
        [SLICE] = {EW_STEP_VIEW,
                   {X},
                   .offset = 1,
                   .sizes = {heads, 2, depth - 1},
                   .strides = {depth, 0, 1}},
        [LARGEST] = {EW_STEP_FOLD_MAX, {Z}, depth, .sizes = {heads, depth}, .strides = {0, 1}},
        [MESSAGE] = STEP(MUL, TURNED, X),
        OUTPUT(MESSAGE, EW_DST, SUM),
        OUTPUT(SLICE, EW_DST, SUM),
        OUTPUT(LARGEST, EW_DST, MEAN),
        OUTPUT(TOTAL, EW_EDGE, SUM),
        {EW_STEP_END}};
    with_gradient(steps, PLAIN, visit, user);
}

/* With no output for nodes, it goes through the edge list. */
static void products(int32_t in, int32_t hidden, int32_t target,
                     void (*visit)(const call_spec *spec, void *user), void *user) {
    enum { X, Z, FIRST, SECOND, SUM, HIDDEN, ACTIVE, MESSAGE };
    const ew_step steps[] = {[X] = INPUT(EW_EDGE, in),
                             [Z] = INPUT(EW_DST, in),
                             [FIRST] = INPUT(EW_SHARED, in * hidden),
                             [SECOND] = INPUT(EW_SHARED, hidden * 3),
                             [SUM] = STEP(ADD, X, Z),
                             [HIDDEN] = STEP(LINEAR, SUM, FIRST),
                             [ACTIVE] = STEP(SIGMOID, HIDDEN),
                             [MESSAGE] = STEP(LINEAR_TRANSPOSED, ACTIVE, SECOND),
                             OUTPUT(MESSAGE, target, SUM),
                             {EW_STEP_END}};
    with_gradient(steps, PLAIN, visit, user);
}

void ew_each_program(void (*visit)(const call_spec *spec, void *user), void *user) {
    ew_each_brief_program(visit, user);
    functions(visit, user);
    extremes(1, visit, user);
    extremes(67, visit, user);
    columns(2, 3, visit, user);
    columns(3, 18, visit, user);
    products(5, 70, EW_DST, visit, user);
    products(2, 7, EW_EDGE, visit, user);
}
