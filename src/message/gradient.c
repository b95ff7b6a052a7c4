/* Reverse-mode differentiation of a message's program, into another one.
 *
 * The gradient's program starts as a copy of the steps, so that it computes their values again. The
 * steps are then visited backwards, and each adds its part to its operands' adjoints. What no
 * output needs is dropped at the end. The rules are PyTorch's, at kinks and at NaN too. */
#include <math.h>
#include <string.h>

#include "message/steps.h"

enum { NONE = -1 };

typedef struct builder {
    ew_step *steps;
    ew_step_summary summary;
    bool full;
    /* By the places of the first program. */
    bool varies[EW_MAX_STEPS]; /* whether it depends on a wanted input */
    int32_t adjoints[EW_MAX_STEPS], numbers[EW_MAX_STEPS]; /* and which input or output it is */
} builder;

static bool is_twin(const ew_step *a, const ew_step *b) {
    return memcmp(a, b, offsetof(ew_step, value)) == 0 && a->value == b->value &&
           signbit(a->value) == signbit(b->value);
}

static int32_t put(builder *b, ew_step step) {
    if (b->full) return 0;
    step.width = (int32_t)ew_step_width(&step, b->summary.widths);
    for (int32_t at = 0; step.op > EW_STEP_TIES && at < b->summary.count; at++)
        if (is_twin(&b->steps[at], &step)) return at;
    b->full = b->summary.count == EW_MAX_STEPS - 1;
    if (b->full) return 0;
    b->steps[b->summary.count] = step;
    b->summary.widths[b->summary.count] = step.width;
    return b->summary.count++;
}

#define STEP(name, ...) put(b, (ew_step){EW_STEP_##name, {__VA_ARGS__}})
#define NUMBER(number) put(b, (ew_step){EW_STEP_CONSTANT, .width = step->width, .value = (number)})

/* With the map of `like`. */
static int32_t mapped(builder *b, int32_t op, int32_t operand, const ew_step *like, int32_t width) {
    ew_step step = *like;
    step.op = op;
    step.operands[0] = operand;
    step.width = width;
    return put(b, step);
}

static int32_t by_fold_max(builder *b, const ew_step *step, int32_t y, int32_t g) {
    int32_t won = STEP(EQUAL, step->operands[0], mapped(b, EW_STEP_VIEW, y, step, 0));
    int32_t share = STEP(DIV, g, mapped(b, EW_STEP_FOLD, won, step, step->width));
    return STEP(MUL, won, mapped(b, EW_STEP_VIEW, share, step, 0));
}

static int32_t by_concat(builder *b, const ew_step *step, int k, int32_t g) {
    int32_t runs = (int32_t)ew_step_size(step, 0);
    int32_t first = b->summary.widths[step->operands[0]] / runs, both = step->width / runs;
    return put(b, (ew_step){EW_STEP_VIEW,
                            {g},
                            .offset = k * first,
                            .sizes = {runs, k ? both - first : first},
                            .strides = {both, 1}});
}

/* What step `y`, whose adjoint is `g`, adds to that of its operand `k`. */
static int32_t partial(builder *b, const ew_step *step, int32_t y, int k, int32_t g) {
    int32_t x = step->operands[0], z = step->operands[1];
    switch (step->op) {
    case EW_STEP_NEG: return STEP(NEG, g);
    case EW_STEP_ABS: return STEP(MUL, g, STEP(SIGN, x));
    case EW_STEP_RELU: return STEP(RELU_BACKWARD, g, y);
    case EW_STEP_SQRT: return STEP(DIV, g, STEP(ADD, y, y));
    case EW_STEP_EXP: return STEP(MUL, g, y);
    case EW_STEP_EXPM1: return STEP(MUL, g, STEP(ADD, y, NUMBER(1)));
    case EW_STEP_LOG: return STEP(DIV, g, x);
    case EW_STEP_LOG1P: return STEP(DIV, g, STEP(ADD, x, NUMBER(1)));
    case EW_STEP_SIGMOID: return STEP(SIGMOID_BACKWARD, g, y);
    case EW_STEP_SOFTPLUS: return STEP(MUL, g, STEP(SIGMOID, x));
    case EW_STEP_TANH: return STEP(TANH_BACKWARD, g, y);
    case EW_STEP_SIN: return STEP(MUL, g, STEP(COS, x));
    case EW_STEP_COS: return STEP(NEG, STEP(MUL, g, STEP(SIN, x)));
    case EW_STEP_ERF:
        g = STEP(MUL, g, NUMBER(M_2_SQRTPI));
        return STEP(MUL, g, STEP(EXP, STEP(NEG, STEP(MUL, x, x))));
    case EW_STEP_POW:
        g = STEP(MUL, g, NUMBER(step->value));
        if (step->value == 1) return g;
        return STEP(MUL, g, put(b, (ew_step){EW_STEP_POW, {x}, .value = step->value - 1}));
    case EW_STEP_SUB: return k ? STEP(NEG, g) : g;
    case EW_STEP_MUL: return STEP(MUL, g, k ? x : z);
    case EW_STEP_DIV: return k ? STEP(NEG, STEP(MUL, g, STEP(DIV, y, z))) : STEP(DIV, g, z);
    case EW_STEP_RELU_BACKWARD: return k ? NONE : STEP(RELU_BACKWARD, g, z);
    case EW_STEP_SIGMOID_BACKWARD:
        if (k == 0) return STEP(SIGMOID_BACKWARD, g, z);
        g = STEP(MUL, g, x);
        return STEP(SUB, g, STEP(MUL, g, STEP(ADD, z, z)));
    case EW_STEP_TANH_BACKWARD:
        if (k == 0) return STEP(TANH_BACKWARD, g, z);
        g = STEP(MUL, g, x);
        return STEP(MUL, g, STEP(MUL, z, NUMBER(-2)));
    case EW_STEP_WHERE:
        return k == 0 ? NONE : k == 1 ? STEP(WHERE, x, g, NUMBER(0)) : STEP(WHERE, x, NUMBER(0), g);
    case EW_STEP_VIEW: return mapped(b, EW_STEP_FOLD, g, step, b->summary.widths[x]);
    case EW_STEP_FOLD: return mapped(b, EW_STEP_VIEW, g, step, 0);
    case EW_STEP_FOLD_MAX: return by_fold_max(b, step, y, g);
    case EW_STEP_CONCAT: return by_concat(b, step, k, g);
    case EW_STEP_LINEAR: return k ? STEP(OUTER, g, x) : STEP(LINEAR_TRANSPOSED, g, z);
    case EW_STEP_LINEAR_TRANSPOSED: return k ? STEP(OUTER, x, g) : STEP(LINEAR, g, z);
    case EW_STEP_OUTER: return k ? STEP(LINEAR_TRANSPOSED, x, g) : STEP(LINEAR, z, g);
    default: return g;
    }
}

static void put_output(builder *b, int32_t input, int32_t value) {
    put(b,
        (ew_step){
            EW_STEP_OUTPUT, {value}, .target = b->steps[input].target, .index = b->numbers[input]});
}

/* Outer products cannot be added to each other, so each is an output of its own. */
static void add_to(builder *b, int32_t place, int32_t term) {
    int32_t *sum = &b->adjoints[place];
    if (b->steps[term].op == EW_STEP_OUTER)
        put_output(b, place, term);
    else if (*sum == NONE)
        *sum = term;
    else if (b->steps[term].op == EW_STEP_NEG)
        *sum = STEP(SUB, *sum, b->steps[term].operands[0]);
    else
        *sum = STEP(ADD, *sum, term);
}

static void pass_back(builder *b, int32_t at, int32_t g) {
    const ew_step *step = &b->steps[at];
    for (int k = 0; k < ew_step_arity(step->op); k++) {
        int32_t term = b->varies[step->operands[k]] ? partial(b, step, at, k, g) : NONE;
        if (term != NONE) add_to(b, step->operands[k], term);
    }
}

static void seed(builder *b, int32_t at) {
    const ew_step *step = &b->steps[at];
    int32_t message = step->operands[0];
    ew_step input = {EW_STEP_INPUT, .width = step->width, .target = step->target,
                     .index = b->numbers[at], .origin = EW_ORIGIN_GRADIENT};
    int32_t g = put(b, input);
    if (step->reduce >= EW_REDUCE_MAX) {
        input.origin = EW_ORIGIN_OUTPUT;
        int32_t result = put(b, input);
        g = STEP(MUL, g, STEP(EQUAL, STEP(ROUND, message), result));
    }
    if (b->steps[message].op == EW_STEP_OUTER)
        pass_back(b, message, g);
    else
        add_to(b, message, g);
}

static bool has_gradient(int32_t op) {
    return op != EW_STEP_TIES && op != EW_STEP_DETACH && op != EW_STEP_SIGN &&
           (op < EW_STEP_LESS || op > EW_STEP_EQUAL);
}

static void copy_forward(builder *b, const ew_step *program, uint64_t wanted) {
    for (int32_t at = 0, inputs = 0, outputs = 0; at < b->summary.count; at++) {
        ew_step *step = &b->steps[at];
        *step = program[at];
        step->width = b->summary.widths[at];
        b->adjoints[at] = NONE;
        b->varies[at] = false;
        for (int k = 0; k < ew_step_arity(step->op) && has_gradient(step->op); k++)
            b->varies[at] |= b->varies[step->operands[k]];
        if (ew_step_is_output(step->op)) b->numbers[at] = outputs++;
        if (step->op != EW_STEP_INPUT) continue;
        b->varies[at] = wanted >> inputs & 1;
        step->index = b->numbers[at] = inputs++;
        step->origin = EW_ORIGIN_INPUT;
    }
}

ew_status ew_message_gradient(const ew_step *program, uint32_t given, uint64_t wanted,
                              ew_step gradient[EW_MAX_STEPS]) {
    EW_REQUIRE(gradient);
    builder made = {gradient}, *b = &made;
    EW_TRY(ew_steps_check(program, &b->summary));
    const int32_t forward = b->summary.count;
    copy_forward(b, program, wanted);
    for (int32_t at = forward - 1; at >= 0; at--) {
        int32_t op = gradient[at].op, g = b->adjoints[at];
        if (op == EW_STEP_OUTPUT && b->varies[at] && given >> b->numbers[at] & 1)
            seed(b, at);
        else if (g != NONE && op == EW_STEP_INPUT)
            put_output(b, at, g);
        else if (g != NONE)
            pass_back(b, at, g);
    }
    if (b->full) return EW_FAIL(EW_ERROR_LIMIT, "the gradient needs over %d steps", EW_MAX_STEPS);
    bool kept[EW_MAX_STEPS] = {0};
    for (int32_t at = forward; at < b->summary.count; at++)
        kept[at] = gradient[at].op == EW_STEP_OUTPUT;
    gradient[ew_steps_prune(gradient, &b->summary, kept, gradient)] = (ew_step){EW_STEP_END};
    return ew_steps_check(gradient, &b->summary);
}
