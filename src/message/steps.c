#include "message/steps.h"

#include <string.h>

const char *ew_step_name(int32_t op) {
    static const char *const names[] = {"end",
                                        "input",
                                        "output",
                                        "ties",
                                        "constant",
                                        "dropout",
                                        "detach",
                                        "round",
                                        "neg",
                                        "abs",
                                        "sign",
                                        "relu",
                                        "sqrt",
                                        "exp",
                                        "expm1",
                                        "log",
                                        "log1p",
                                        "sigmoid",
                                        "softplus",
                                        "tanh",
                                        "sin",
                                        "cos",
                                        "erf",
                                        "pow",
                                        "add",
                                        "sub",
                                        "mul",
                                        "div",
                                        "less",
                                        "less_equal",
                                        "equal",
                                        "relu_backward",
                                        "sigmoid_backward",
                                        "tanh_backward",
                                        "where",
                                        "view",
                                        "fold",
                                        "fold_max",
                                        "concat",
                                        "linear",
                                        "linear_transposed",
                                        "outer"};
    static_assert(EW_COUNT_OF(names) == EW_STEP_OUTER + 1, "a name for each step");
    return op >= 0 && op <= EW_STEP_OUTER ? names[op] : "unknown";
}

int64_t ew_step_width(const ew_step *step, const int32_t *widths) {
    int arity = ew_step_arity(step->op);
    int64_t a = arity > 0 ? widths[step->operands[0]] : 1;
    int64_t b = arity > 1 ? widths[step->operands[1]] : 1;
    switch (step->op) {
    case EW_STEP_VIEW: return ew_map_places(step);
    case EW_STEP_FOLD:
    case EW_STEP_FOLD_MAX: return step->width;
    case EW_STEP_CONCAT: return a + b;
    case EW_STEP_LINEAR:
    case EW_STEP_LINEAR_TRANSPOSED: return b / a;
    case EW_STEP_OUTER: return a * b;
    default: return arity ? a : step->width;
    }
}

int ew_map_dimensions(const ew_step *step, int order[EW_STEP_RANK]) {
    int count = 0;
    for (int d = 0; d < EW_STEP_RANK; d++) {
        if (step->sizes[d] <= 1 || step->strides[d] == 0) continue;
        int at = count++;
        for (; at > 0 && step->strides[order[at - 1]] < step->strides[d]; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    return count;
}

static ew_status check_map(const ew_step *step, int64_t columns) {
    int order[EW_STEP_RANK];
    int64_t reach = 0;
    for (int d = 0; d < EW_STEP_RANK; d++)
        if (step->sizes[d] < 0 || step->strides[d] < 0)
            return EW_FAIL(EW_ERROR_SHAPE, "sizes and strides must not be negative");
    for (int k = ew_map_dimensions(step, order) - 1; k >= 0; k--) {
        if (step->strides[order[k]] <= reach)
            return EW_FAIL(EW_ERROR_SHAPE, "strides must keep the map's dimensions apart");
        reach += (int64_t)(step->sizes[order[k]] - 1) * step->strides[order[k]];
    }
    if (step->offset >= 0 && step->offset + reach < columns) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE,
                   "the map must stay within %" PRId64 " columns, got %d to %" PRId64, columns,
                   step->offset, step->offset + reach);
}

static ew_status check_operands(const ew_step *steps, int32_t at, const int32_t *widths) {
    const ew_step *step = &steps[at];
    for (int k = 0; k < ew_step_arity(step->op); k++) {
        int32_t place = step->operands[k];
        if (place < 0 || place >= at)
            return EW_FAIL(EW_ERROR_ARGUMENT, "operands must be earlier steps, got %d", place);
        const ew_step *operand = &steps[place];
        bool fits = step->op == EW_STEP_TIES
                        ? operand->op == EW_STEP_OUTPUT && operand->reduce >= EW_REDUCE_MAX
                    : ew_step_is_linear(step->op) && k == 1
                        ? operand->op == EW_STEP_INPUT && operand->target == EW_SHARED
                    : operand->op == EW_STEP_OUTER
                        ? step->op == EW_STEP_OUTPUT && step->target == EW_SHARED
                        : !ew_step_is_output(operand->op);
        if (!fits)
            return EW_FAIL(EW_ERROR_ARGUMENT, "it cannot take step %d (%s) as operand %d", place,
                           ew_step_name(operand->op), k);
        if (ew_step_is_elementwise(step->op) && widths[place] != widths[step->operands[0]])
            return EW_FAIL(EW_ERROR_SHAPE, "operands must be equally wide, got %d and %d",
                           widths[step->operands[0]], widths[place]);
    }
    return EW_OK;
}

static ew_status check_fields(const ew_step *step, const int32_t *widths) {
    int32_t a = ew_step_arity(step->op) > 0 ? widths[step->operands[0]] : 1;
    int32_t b = ew_step_arity(step->op) > 1 ? widths[step->operands[1]] : 1;
    switch (step->op) {
    case EW_STEP_INPUT:
    case EW_STEP_OUTPUT:
        if (step->target < EW_SRC || step->target > EW_SHARED)
            return EW_FAIL(EW_ERROR_ARGUMENT, "target must be an ew_target or EW_SHARED, got %d",
                           step->target);
        if (step->reduce >= 0 && step->reduce <= (step->target < EW_EDGE ? EW_REDUCE_MIN : 0))
            return EW_OK;
        return EW_FAIL(EW_ERROR_ARGUMENT, "reduce must be a sum, or for nodes an ew_reduce, got %d",
                       step->reduce);
    case EW_STEP_DROPOUT:
        if (step->value >= 0 && step->value <= 1 && step->index >= 0 && step->index < EW_MAX_STEPS)
            return EW_OK;
        return EW_FAIL(EW_ERROR_ARGUMENT, "it needs a value in [0, 1] and a seed, got %g and %d",
                       step->value, step->index);
    case EW_STEP_VIEW: return check_map(step, a);
    case EW_STEP_FOLD:
    case EW_STEP_FOLD_MAX:
        if (ew_map_places(step) == a) return check_map(step, step->width);
        return EW_FAIL(EW_ERROR_SHAPE, "sizes must cover its operand's %d columns", a);
    case EW_STEP_CONCAT:
        if (a % ew_step_size(step, 0) == 0 && b % ew_step_size(step, 0) == 0) return EW_OK;
        return EW_FAIL(EW_ERROR_SHAPE, "sizes[0] must divide %d and %d, got %d", a, b,
                       step->sizes[0]);
    case EW_STEP_LINEAR:
    case EW_STEP_LINEAR_TRANSPOSED:
        if (b % a == 0) return EW_OK;
        return EW_FAIL(EW_ERROR_SHAPE, "the matrix must have a multiple of %d elements, got %d", a,
                       b);
    default: return EW_OK;
    }
}

static ew_status check_step(const ew_step *steps, int32_t at, ew_step_summary *summary) {
    const ew_step *step = &steps[at];
    if (step->op < 0 || step->op > EW_STEP_OUTER)
        return EW_FAIL(EW_ERROR_ARGUMENT, "op must be an ew_step_op, got %d", step->op);
    EW_TRY(check_operands(steps, at, summary->widths));
    EW_TRY(check_fields(step, summary->widths));
    int64_t width = ew_step_width(step, summary->widths);
    if (width < 1 || width > EW_MAX_STEP_WIDTH)
        return EW_FAIL(width < 1 ? EW_ERROR_SHAPE : EW_ERROR_LIMIT,
                       "its width must be from 1 to %d, got %" PRId64, EW_MAX_STEP_WIDTH, width);
    summary->widths[at] = (int32_t)width;
    summary->inputs += step->op == EW_STEP_INPUT;
    summary->outputs += ew_step_is_output(step->op);
    if (step->op == EW_STEP_DROPOUT)
        summary->seeds = (int32_t)ew_max(summary->seeds, step->index + 1);
    return EW_OK;
}

ew_status ew_steps_check(const ew_step *steps, ew_step_summary *summary) {
    if (!steps) return EW_FAIL(EW_ERROR_ARGUMENT, "program must not be NULL");
    summary->inputs = summary->outputs = summary->seeds = 0;
    for (summary->count = 0; steps[summary->count].op != EW_STEP_END; summary->count++) {
        if (summary->count == EW_MAX_STEPS - 1)
            return EW_FAIL(EW_ERROR_LIMIT, "program must end within %d steps", EW_MAX_STEPS);
        ew_status status = check_step(steps, summary->count, summary);
        if (status != EW_OK)
            ew_prefix_error("step %d (%s)", summary->count, ew_step_name(steps[summary->count].op));
        EW_TRY(status);
    }
    if (summary->inputs <= EW_MAX_STEP_INPUTS && summary->outputs <= EW_MAX_STEP_OUTPUTS)
        return EW_OK;
    return EW_FAIL(EW_ERROR_LIMIT, "program may have %d inputs and %d outputs, got %d and %d",
                   EW_MAX_STEP_INPUTS, EW_MAX_STEP_OUTPUTS, summary->inputs, summary->outputs);
}

int32_t ew_steps_prune(const ew_step *steps, const ew_step_summary *summary, bool *kept,
                       ew_step *into) {
    int16_t places[EW_MAX_STEPS];
    int16_t count = 0;
    for (int32_t at = summary->count - 1; at >= 0; at--)
        for (int k = 0; kept[at] && k < ew_step_arity(steps[at].op); k++)
            kept[steps[at].operands[k]] = true;
    for (int32_t at = 0; at < summary->count; at++) {
        if (!kept[at]) continue;
        ew_step step = steps[at];
        step.width = summary->widths[at];
        for (int k = 0; k < 3; k++)
            step.operands[k] = k < ew_step_arity(step.op) ? places[step.operands[k]] : 0;
        into[places[at] = count++] = step;
    }
    return count;
}
