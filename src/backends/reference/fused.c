/* A pass of a message's program: each edge in turn goes through every step, as message.h defines
 * it. Scratch has two rows for each step: its value, or for an output its running result and its
 * ties. */
#include <math.h>

#include "backends/reference/reference.h"
#include "launch/dropout.h"
#include "message/steps.h"

typedef struct machine {
    const ew_fused_problem *p;
    void *const *args;
    double *values[EW_MAX_STEPS];
} machine;

int64_t ew_reference_fused_values(const ew_fused_problem *problem) {
    int64_t values = 0;
    for (int32_t at = 0; at < problem->count; at++) values += 2 * (int64_t)problem->steps[at].width;
    return values;
}

static double rounded(ew_dtype dtype, double x) {
    union {
        double wide;
        float single;
        uint16_t half;
    } stored = {0};
    ew_store_float(&stored, dtype, 0, x);
    return ew_load_float(&stored, dtype, 0);
}

static double elementwise(const ew_step *step, ew_dtype dtype, double a, double b, double c) {
    switch (step->op) {
    case EW_STEP_ROUND: return rounded(dtype, a);
    case EW_STEP_NEG: return -a;
    case EW_STEP_ABS: return fabs(a);
    case EW_STEP_SIGN: return (a > 0) - (a < 0);
    case EW_STEP_RELU: return a <= 0 ? 0 : a;
    case EW_STEP_SQRT: return sqrt(a);
    case EW_STEP_EXP: return exp(a);
    case EW_STEP_EXPM1: return expm1(a);
    case EW_STEP_LOG: return log(a);
    case EW_STEP_LOG1P: return log1p(a);
    case EW_STEP_SIGMOID: return 1 / (1 + exp(-a));
    case EW_STEP_SOFTPLUS: return (a > 0 ? a : 0) + log1p(exp(-fabs(a)));
    case EW_STEP_TANH: return tanh(a);
    case EW_STEP_SIN: return sin(a);
    case EW_STEP_COS: return cos(a);
    case EW_STEP_ERF: return erf(a);
    case EW_STEP_POW: return exp(step->value * log(a));
    case EW_STEP_ADD: return a + b;
    case EW_STEP_SUB: return a - b;
    case EW_STEP_MUL: return a * b;
    case EW_STEP_DIV: return a / b;
    case EW_STEP_LESS: return a < b;
    case EW_STEP_LESS_EQUAL: return a <= b;
    case EW_STEP_EQUAL: return a == b;
    case EW_STEP_RELU_BACKWARD: return b <= 0 ? 0 : a;
    case EW_STEP_SIGMOID_BACKWARD: return a * (1 - b) * b;
    case EW_STEP_TANH_BACKWARD: return a * (1 - b * b);
    case EW_STEP_WHERE: return a != 0 ? b : c;
    default: return a;
    }
}

static int64_t column_at(const ew_step *step, int64_t place) {
    int64_t column = step->offset;
    for (int d = EW_STEP_RANK - 1; d >= 0; d--) {
        column += place % ew_step_size(step, d) * step->strides[d];
        place /= ew_step_size(step, d);
    }
    return column;
}

/* Element `j` of a step's value, for the edge at `position` in `row`. */
static double element(const machine *m, const ew_step *step, int64_t j, int64_t row,
                      int64_t position) {
    const ew_fused_problem *p = m->p;
    const ew_step *first = &p->steps[step->operands[0]], *second = &p->steps[step->operands[1]];
    const double *a = m->values[step->operands[0]], *b = m->values[step->operands[1]];
    switch (step->op) {
    case EW_STEP_INPUT:
        if (step->target != EW_SHARED)
            j += ew_look_up(m->args, step->target, row, position) * p->strides[step->index];
        return ew_load_float(m->args[step->index], p->dtype, j);
    case EW_STEP_CONSTANT: return step->value;
    case EW_STEP_DROPOUT: {
        const int64_t *seeds = m->args[EW_FUSED_SEEDS];
        ew_dropout dropout = ew_dropout_of(seeds[step->index], step->value);
        return ew_dropout_factor(&dropout, ew_look_up(m->args, EW_BY_EDGE, row, position), j);
    }
    case EW_STEP_VIEW: return a[column_at(step, j)];
    case EW_STEP_CONCAT: {
        int64_t runs = ew_step_size(step, 0), of_a = first->width / runs;
        int64_t of_b = second->width / runs, run = j / (of_a + of_b), at = j % (of_a + of_b);
        return at < of_a ? a[run * of_a + at] : b[run * of_b + at - of_a];
    }
    case EW_STEP_LINEAR:
    case EW_STEP_LINEAR_TRANSPOSED: {
        double sum = 0;
        for (int64_t k = 0; k < first->width; k++)
            sum +=
                a[k] * b[step->op == EW_STEP_LINEAR ? j * first->width + k : k * step->width + j];
        return sum;
    }
    case EW_STEP_OUTER: return a[j / second->width] * b[j % second->width];
    default: {
        int arity = ew_step_arity(step->op);
        return elementwise(step, p->dtype, a[j], arity > 1 ? b[j] : 0,
                           arity > 2 ? m->values[step->operands[2]][j] : 0);
    }
    }
}

static void fold(const machine *m, const ew_step *step, double *value) {
    const double *a = m->values[step->operands[0]];
    for (int64_t i = 0; i < step->width; i++) value[i] = step->op == EW_STEP_FOLD ? 0 : -INFINITY;
    for (int64_t j = 0, places = ew_map_places(step); j < places; j++) {
        double *into = &value[column_at(step, j)];
        if (step->op == EW_STEP_FOLD)
            *into += a[j];
        else if (a[j] > *into || isnan(a[j]))
            *into = a[j];
    }
}

static void absorb(const machine *m, const ew_step *step, double *result, bool first) {
    const double *message = m->values[step->operands[0]];
    double *ties = result + step->width;
    for (int64_t j = 0; j < step->width; j++) {
        if (step->reduce <= EW_REDUCE_MEAN) {
            result[j] += message[j];
            continue;
        }
        double x = rounded(m->p->dtype, message[j]);
        if (first || isnan(x) || (step->reduce == EW_REDUCE_MAX ? x > result[j] : x < result[j]))
            result[j] = x, ties[j] = 0;
        ties[j] += x == result[j];
    }
}

/* Writes the outputs with this lookup to their row `id`, which had `degree` edges. */
static void finish(const machine *m, int32_t by, int64_t id, int64_t degree) {
    for (int32_t at = m->p->count - 1; at >= 0; at--) {
        const ew_step *step = &m->p->steps[at];
        if (!ew_step_is_output(step->op) || step->target != by) continue;
        double *result = m->values[step->op == EW_STEP_TIES ? step->operands[0] : at];
        for (int64_t j = 0; j < step->width; j++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every step has values */
            double x = result[j];
            if (step->op == EW_STEP_TIES)
                x = degree ? result[step->width + j] + (x == 0 ? step->value : 0) : 1;
            else if (step->reduce == EW_REDUCE_MEAN && degree)
                x /= (double)degree;
            ew_store_float(m->args[step->index], m->p->dtype, id * step->width + j, x);
            if (step->op == EW_STEP_OUTPUT) result[j] = 0;
        }
    }
}

ew_status ew_reference_fused(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block;
    const ew_fused_problem *p = tiling;
    machine m = {p, args, {memset(scratch, 0, (size_t)ew_reference_fused_values(p) * 8)}};
    for (int32_t at = 0; at < p->count; at++)
        m.values[at + 1] = m.values[at] + 2 * (int64_t)p->steps[at].width;
    for (int64_t row = 0; row < p->rows.rows; row++) {
        int64_t begin = ew_row_begin(args, row), end = ew_row_begin(args, row + 1);
        for (int64_t position = begin; position < end; position++) {
            for (int32_t at = 0; at < p->count; at++) {
                const ew_step *step = &p->steps[at];
                if (step->op == EW_STEP_OUTPUT)
                    absorb(&m, step, m.values[at], position == begin);
                else if (step->op == EW_STEP_FOLD || step->op == EW_STEP_FOLD_MAX)
                    fold(&m, step, m.values[at]);
                else if (step->op != EW_STEP_TIES)
                    for (int64_t j = 0; j < step->width; j++)
                        m.values[at][j] = element(&m, step, j, row, position);
            }
            finish(&m, EW_BY_EDGE, ew_look_up(args, EW_BY_EDGE, row, position), 1);
        }
        finish(&m, EW_BY_ROW, ew_look_up(args, EW_BY_ROW, row, 0), end - begin);
    }
    finish(&m, EW_SHARED, 0, 1);
    return EW_OK;
}
