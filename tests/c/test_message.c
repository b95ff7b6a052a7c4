/* message.h as a user calls it: a program by hand, its gradient, and programs that are refused. */
#include <string.h>

#include "harness.h"

enum { NODES = 3, EDGES = 4, WIDTH = 2 };
enum { K, Q, LOGIT, GATE, MESSAGE, SUM, STEPS };
static const ew_step gated[STEPS + 1] = {
    [K] = {.op = EW_STEP_INPUT, .width = WIDTH, .target = EW_DST},
    [Q] = {.op = EW_STEP_INPUT, .width = WIDTH, .target = EW_SRC},
    [LOGIT] = {.op = EW_STEP_ADD, .operands = {K, Q}},
    [GATE] = {.op = EW_STEP_SIGMOID, .operands = {LOGIT}},
    [MESSAGE] = {.op = EW_STEP_MUL, .operands = {GATE, Q}},
    [SUM] = {.op = EW_STEP_OUTPUT, .operands = {MESSAGE}, .target = EW_DST},
};

static int32_t src[EDGES] = {0, 1, 2, 2}, dst[EDGES] = {1, 1, 0, 1};
static double given[2][NODES * WIDTH] = {{.5, -1, 2, .25, 3, 1}, {1, -2, .5, 3, -.75, 0}};
static double seed[NODES * WIDTH] = {1, 2, -1, .5, 4, 4};

static ew_tensor rows(double *data) { return VIEW(data, EW_FLOAT64, NODES, WIDTH); }

static void check_values(const ew_runtime *runtime, const ew_graph *graph) {
    double sum[NODES * WIDTH], want[3][NODES * WIDTH] = {{0}};
    for (int e = 0; e < EDGES; e++)
        for (int j = 0; j < WIDTH; j++) {
            int u = src[e] * WIDTH + j, v = dst[e] * WIDTH + j;
            double q = given[Q][u], gate = 1 / (1 + exp(-given[K][v] - q));
            want[2][v] += gate * q;
            want[K][v] += seed[v] * q * gate * (1 - gate);
            want[Q][u] += seed[v] * (gate + q * gate * (1 - gate));
        }
    ew_tensor inputs[EW_MAX_STEP_INPUTS] = {rows(given[K]), rows(given[Q])};
    ew_tensor outputs[EW_MAX_STEP_OUTPUTS] = {rows(sum)};
    CHECK_OK(ew_fused_message(runtime, graph, gated, NULL, inputs, outputs));

    static ew_step gradient[EW_MAX_STEPS];
    double parts[EW_MAX_STEP_OUTPUTS][NODES * WIDTH], found[2][NODES * WIDTH] = {{0}};
    int owners[EW_MAX_STEP_OUTPUTS], taken = 0, made = 0;
    CHECK_OK(ew_message_gradient(gated, 1, 3, gradient));
    for (const ew_step *step = gradient; step->op != EW_STEP_END; step++) {
        if (step->op == EW_STEP_INPUT)
            inputs[taken++] = rows(step->origin == EW_ORIGIN_INPUT    ? given[step->index]
                                   : step->origin == EW_ORIGIN_OUTPUT ? sum
                                                                      : seed);
        if (step->op != EW_STEP_OUTPUT) continue;
        outputs[made] = rows(parts[made]);
        owners[made++] = step->index;
    }
    CHECK_OK(ew_fused_message(runtime, graph, gradient, NULL, inputs, outputs));
    for (int i = 0; i < NODES * WIDTH; i++) {
        for (int k = 0; k < made; k++) found[owners[k]][i] += parts[k][i];
        CHECK(fabs(sum[i] - want[2][i]) < 1e-13);
        CHECK(fabs(found[K][i] - want[K][i]) < 1e-13 && fabs(found[Q][i] - want[Q][i]) < 1e-13);
    }
}

static const struct {
    int at;
    ew_step step;
    const char *message;
} faults[] = {
    {GATE, {.op = 99}, "step 3 (unknown): op must be an ew_step_op, got 99"},
    {GATE, {.op = EW_STEP_EXP, .operands = {GATE}}, "operands must be earlier steps, got 3"},
    {K, {.op = EW_STEP_INPUT, .target = EW_DST}, "its width must be from 1 to 65536, got 0"},
    {K, {.op = EW_STEP_INPUT, .width = 3, .target = EW_DST}, "equally wide, got 3 and 2"},
    {K, {.op = EW_STEP_INPUT, .width = WIDTH, .target = 7}, "target must be"},
    {K, {.op = EW_STEP_DROPOUT, .width = WIDTH, .value = 2}, "a value in [0, 1]"},
    {GATE, {.op = EW_STEP_VIEW, .offset = 1, .sizes = {2}, .strides = {1}}, "within 2 columns"},
    {GATE, {.op = EW_STEP_FOLD, .width = 2, .sizes = {3}}, "cover its operand's 2 columns"},
    {GATE, {.op = EW_STEP_LINEAR, .operands = {K, Q}}, "cannot take step 1 (input)"},
    {GATE, {.op = EW_STEP_OUTER, .operands = {K, Q}}, "cannot take step 3 (outer)"},
    {SUM, {.op = EW_STEP_OUTPUT, .target = EW_EDGE, .reduce = EW_REDUCE_MAX}, "reduce must be"},
};

static void check_refusals(const ew_graph *graph) {
    static ew_step gradient[EW_MAX_STEPS];
    ew_tensor inputs[] = {rows(given[K]), rows(given[Q])};
    guarded out = guarded_like(inputs, DENSE);
    for (size_t f = 0; f < EW_COUNT_OF(faults); f++) {
        ew_step program[STEPS + 1];
        memcpy(program, gated, sizeof program);
        program[faults[f].at] = faults[f].step;
        CONTEXT("fault %zu", f);
        CHECK(ew_fused_message(NULL, graph, program, NULL, inputs, &out.view) != EW_OK);
        CHECK_THAT(strstr(ew_last_error(), faults[f].message), "%s", ew_last_error());
        CHECK(ew_message_gradient(program, 1, 3, gradient) != EW_OK);
    }
    CONTEXT("arguments");
    CHECK(ew_fused_message(NULL, graph, NULL, NULL, inputs, &out.view) == EW_ERROR_ARGUMENT);
    CHECK(ew_fused_message(NULL, NULL, gated, NULL, inputs, &out.view) == EW_ERROR_ARGUMENT);
    CHECK(ew_fused_message(NULL, graph, gated, NULL, NULL, &out.view) == EW_ERROR_ARGUMENT);
    CHECK(ew_fused_message(NULL, graph, gated, NULL, inputs, NULL) == EW_ERROR_ARGUMENT);
    CHECK(ew_message_gradient(gated, 1, 3, NULL) == EW_ERROR_ARGUMENT);
    inputs[Q].shape[0]--;
    CHECK(ew_fused_message(NULL, graph, gated, NULL, inputs, &out.view) == EW_ERROR_SHAPE);
    CHECK(guarded_untouched(&out));
    guarded_free(&out);
}

int main(void) {
    ew_tensor from = VIEW(src, EW_INT32, EDGES), to = VIEW(dst, EW_INT32, EDGES);
    ew_graph *graph = NULL;
    CHECK_OK(ew_graph_create(NULL, &from, &to, NODES, NODES, &graph));
    check_values(NULL, graph);
    ew_runtime *reference = runtime_for("reference", 1);
    check_values(reference, graph);
    ew_runtime_destroy(reference);
    check_refusals(graph);
    ew_graph_destroy(graph);
    return 0;
}
