/* Writing the GPU functions for a pass of a message's program: see kernels/fused.cl. */
#include <math.h>

#include "backends/gpu/gpu.h"
#include "launch/dropout.h"
#include "message/steps.h"

/* Errors are looked for once, at the end. */
#define PRINT(...) (void)fprintf(w->file, __VA_ARGS__)

typedef struct writer {
    FILE *file;
    const ew_fused_problem *p;
    ew_gpu_fused_tiling *t;
    int32_t numbers;
    char number[48];
} writer;

int32_t ew_gpu_fused_registers(const ew_step *step, int32_t lanes) {
    if (step->op != EW_STEP_OUTPUT || step->target == EW_BY_EDGE) return 0;
    return (int32_t)ew_ceil_div(step->width, lanes) * (step->reduce >= EW_REDUCE_MAX ? 2 : 1);
}

/* Through the tiling while that has room, so that another value needs no other kernel. */
static const char *integer(writer *w, const char *function, int64_t bits) {
    if (w->numbers == EW_COUNT_OF(w->t->numbers)) {
        (void)snprintf(w->number, sizeof w->number, "%s((int64_t)0x%" PRIx64 ")", function, bits);
    } else {
        (void)snprintf(w->number, sizeof w->number, "%s(t->numbers[%d])", function, w->numbers);
        w->t->numbers[w->numbers++] = bits;
    }
    return w->number;
}

static const char *number(writer *w, double value) {
    if (value == 1 || (value == 0 && !signbit(value))) return value == 1 ? "1" : "0";
    return integer(w, "number_of",
                   w->p->dtype == EW_FLOAT64 ? ew_gpu_number_of(value).wide_bits
                                             : ew_float_bits((float)value));
}

static int32_t width_of(const writer *w, const ew_step *step, int k) {
    return w->p->steps[step->operands[k]].width;
}

static int64_t places_after(const ew_step *step, int d) {
    int64_t places = 1;
    while (++d < EW_STEP_RANK) places *= ew_step_size(step, d);
    return places;
}

static void write_input(writer *w, const ew_step *step) {
    static const char *const rows[] = {"e.row", "e.column", "e.id", "0"};
    int64_t stride = w->p->strides[step->index];
    PRINT("live && c < %d ? load_one(DTYPE, args[%d], c + (int64_t)%s * ", step->width, step->index,
          rows[step->target]);
    if (stride == step->width || step->target == EW_SHARED)
        PRINT("%d) : 0", step->width);
    else
        PRINT("%s) : 0", integer(w, "", stride));
}

/* The column's coordinates in the map, if it has any, and then a loop for each stride of 0. */
static void write_fold(writer *w, const ew_step *step, int32_t at) {
    int order[EW_STEP_RANK], count = ew_map_dimensions(step, order);
    PRINT("%s; int32_t rest = c - %d, place = 0; bool has = rest >= 0 && c < %d;\n",
          step->op == EW_STEP_FOLD ? "0" : "-INFINITY", step->offset, step->width);
    for (int k = 0; k < count; k++) {
        int32_t stride = step->strides[order[k]];
        PRINT("  has = has && rest / %d < %d; place += rest / %d * %" PRId64 "; rest %%= %d;\n",
              stride, step->sizes[order[k]], stride, places_after(step, order[k]), stride);
    }
    PRINT("  if (has && rest == 0)");
    for (int d = 0; d < EW_STEP_RANK; d++)
        PRINT(" for (int32_t i%d = 0; i%d < %" PRId64 "; i%d++)", d, d,
              step->strides[d] ? 1 : ew_step_size(step, d), d);
    PRINT("\n    v%d[i] = step_%s(v%d[i], STAGED[place", at, ew_step_name(step->op), at);
    for (int d = 0; d < EW_STEP_RANK; d++) PRINT(" + i%d * %" PRId64, d, places_after(step, d));
    PRINT("])");
}

/* What follows `v[i] =` for column c. */
static void write_column(writer *w, const ew_step *step, int32_t at) {
    int32_t a = width_of(w, step, 0), b = width_of(w, step, 1);
    switch (step->op) {
    case EW_STEP_INPUT: write_input(w, step); break;
    case EW_STEP_CONSTANT: PRINT("%s", number(w, step->value)); break;
    case EW_STEP_DROPOUT: {
        ew_dropout dropout = ew_dropout_of(0, step->value);
        PRINT("is_kept(READ((GLOBAL const int64_t *)args[EW_FUSED_SEEDS] + %d), e.id, c, %s)",
              step->index, integer(w, "(int32_t)", dropout.threshold));
        PRINT(" ? %s : 0", number(w, dropout.scale));
        break;
    }
    case EW_STEP_VIEW:
        PRINT("STAGED[%d", step->offset);
        for (int d = 0; d < EW_STEP_RANK; d++)
            PRINT(" + c / %" PRId64 " %% %" PRId64 " * %d", places_after(step, d),
                  ew_step_size(step, d), step->strides[d]);
        PRINT("]");
        break;
    case EW_STEP_FOLD:
    case EW_STEP_FOLD_MAX: write_fold(w, step, at); break;
    case EW_STEP_CONCAT: {
        int32_t runs = (int32_t)ew_step_size(step, 0), both = step->width / runs;
        PRINT("0; int32_t run = c / %d %% %d, at = c %% %d;\n", both, runs, both);
        PRINT("  v%d[i] = STAGED[at < %d ? run * %d + at : %d + run * %d + at]", at, a / runs,
              a / runs, a - a / runs, b / runs);
        break;
    }
    case EW_STEP_LINEAR:
    case EW_STEP_LINEAR_TRANSPOSED:
        PRINT("0; for (int32_t k = 0; c < %d && k < %d; k++)\n", step->width, a);
        PRINT("  v%d[i] = fma(STAGED[k], load_one(DTYPE, args[%d], c * %d + k * %d), v%d[i])", at,
              w->p->steps[step->operands[1]].index, step->op == EW_STEP_LINEAR ? a : 1,
              step->op == EW_STEP_LINEAR ? 1 : step->width, at);
        break;
    case EW_STEP_OUTER: PRINT("STAGED[c / %d %% %d] * STAGED[%d + c %% %d]", b, a, a, b); break;
    default:
        PRINT("step_%s(v%d[i]", ew_step_name(step->op), step->operands[0]);
        for (int k = 1; k < ew_step_arity(step->op); k++) PRINT(", v%d[i]", step->operands[k]);
        if (step->op == EW_STEP_POW) PRINT(", %s", number(w, step->value));
        PRINT(")");
    }
}

static void write_value(writer *w, const ew_step *step, int32_t at) {
    PRINT("real v%d[REGISTERS(%d)];\n", at, step->width);
    /* Each lane's columns, and then the lanes. More lanes add only zeros, so the bits are the same
     * in every pass, which the gradient of a max relies on. */
    if (step->op == EW_STEP_FOLD && step->width == 1) {
        PRINT("v%d[0] = 0; COLUMNS(%d) if (c < %d) v%d[0] += v%d[i];\n", at, width_of(w, step, 0),
              width_of(w, step, 0), at, step->operands[0]);
        PRINT("v%d[0] = group_sum(me, v%d[0], LANES);\n", at, at);
        return;
    }
    bool staged = step->op >= EW_STEP_VIEW;
    for (int k = 0; staged && k < ew_step_reads(step->op); k++)
        PRINT("STAGE(v%d, %d, %d);\n", step->operands[k], width_of(w, step, k),
              k * width_of(w, step, 0));
    PRINT("%sCOLUMNS(%d) { v%d[i] = ", staged ? "team_sync(); " : "", step->width, at);
    write_column(w, step, at);
    PRINT("; }%s\n", staged ? " team_sync();" : "");
}

typedef enum part { START, VISIT, COMBINE, FINISH } part;

static void write_finish(writer *w, const ew_step *step, int32_t kept, int32_t ties) {
    if (step->target == EW_SHARED) {
        PRINT("if (c < %d) ((GLOBAL real *)args[%d])[p.unit * %d + c] = KEPT(s, %d);\n",
              step->width, step->index, step->width, kept);
        return;
    }
    PRINT("if (c < %d) {\n  int64_t at = (int64_t)p.row * %d + c;\n", step->width, step->width);
    PRINT("  store_one(DTYPE, args[%d], at, p.degree ? KEPT(s, %d)%s : 0);\n", step->index, kept,
          step->reduce == EW_REDUCE_MEAN ? " / (real)p.degree" : "");
    for (const ew_step *later = step; later < w->p->steps + w->p->count; later++)
        if (later->op == EW_STEP_TIES && &w->p->steps[later->operands[0]] == step)
            PRINT(
                "  store_one(DTYPE, args[%d], at, p.degree ? KEPT(s, %d) + (KEPT(s, %d) == 0 ? %s "
                ": 0) : 1);\n",
                later->index, ties, kept, number(w, later->value));
    PRINT("}\n");
}

/* `kept` is its first register in the state. */
static void write_output(writer *w, const ew_step *step, part which, int32_t kept) {
    int32_t ties = kept + (int32_t)ew_ceil_div(step->width, w->t->variant.lanes);
    int32_t message = step->operands[0];
    bool sums = step->reduce <= EW_REDUCE_MEAN;
    if (step->target == EW_BY_EDGE ? which != VISIT : which == START && sums) return;
    PRINT("COLUMNS(%d) ", step->width);
    if (step->target == EW_BY_EDGE)
        PRINT("if (live && c < %d) store_one(DTYPE, args[%d], (int64_t)e.id * %d + c, v%d[i]);\n",
              step->width, step->index, step->width, message);
    else if (which == START)
        PRINT("KEPT(s, %d) = %sINFINITY;\n", kept, step->reduce == EW_REDUCE_MAX ? "-" : "");
    else if (which == VISIT && sums)
        PRINT("if (live) KEPT(*s, %d) += v%d[i];\n", kept, message);
    else if (which == VISIT)
        PRINT("if (live) compete(%d, &KEPT(*s, %d), &KEPT(*s, %d), step_round(v%d[i]), 1);\n",
              step->reduce, kept, ties, message);
    else if (which == COMBINE && sums)
        PRINT("KEPT(s, %d) += KEPT(later, %d);\n", kept, kept);
    else if (which == COMBINE)
        PRINT("compete(%d, &KEPT(s, %d), &KEPT(s, %d), KEPT(later, %d), KEPT(later, %d));\n",
              step->reduce, kept, ties, kept, ties);
    else
        write_finish(w, step, kept, ties);
}

void ew_gpu_write_fused(FILE *file, const ew_fused_problem *p, const bool *read,
                        ew_gpu_fused_tiling *t) {
    static const char *const heads[] = {
        "state start(const tiling *t) {\nplace p = {0}; state s = zero_state();",
        ("void visit(team me, const tiling *t, arguments args, place p, edge e, bool live, "
         "state *s) {"),
        "state combine(const tiling *t, state s, state later) {\nplace p = {0};",
        "void finish(const tiling *t, arguments args, place p, state s) {"};
    writer made = {file, p, t}, *w = &made;
    for (part which = START; which <= FINISH; which++) {
        PRINT("DEVICE %s\n", heads[which]);
        for (int32_t at = 0, kept = 0; at < p->count; at++) {
            const ew_step *step = &p->steps[at];
            if (step->op == EW_STEP_OUTPUT)
                write_output(w, step, which, kept);
            else if (which == VISIT && read[at])
                write_value(w, step, at);
            kept += ew_gpu_fused_registers(step, t->variant.lanes);
        }
        PRINT("%s}\n", which == START || which == COMBINE ? "return s;\n" : "");
    }
}
