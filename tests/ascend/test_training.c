/* Steps of gradient descent on a GAT layer and on PAGTN's operators, on a stream of the caller's.
 * They must match the cpu back end, and the host must neither copy nor wait until the last is
 * queued. The dense products that surround these in a model are PyTorch's, so their results are the
 * parameters here. */
#include "calls.h"

enum { HEADS_USED = 4, DEPTH = 8, STEPS = 3, PARAMETERS = 5 };

typedef struct model {
    const ew_tensor *parameters[PARAMETERS], *target, *rate, *seed;
} model;

static const ew_tensor *mixed(place *p, ew_op op, const ew_tensor *a, const ew_tensor *b) {
    return CALL(p, "elementwise", {{op}}, {a, b}).outputs[0];
}

static const ew_tensor *passed(place *p, ew_op op, const ew_tensor *a, ew_target of_a,
                               const ew_tensor *b, ew_target of_b, ew_target to) {
    return CALL(p, "propagate", {{op}, {EW_REDUCE_SUM}, {to}, {of_a}, {of_b}}, {a, b}).outputs[0];
}

static const ew_tensor *summed(place *p, const ew_tensor *rows, ew_target to) {
    return passed(p, EW_OP_COPY_LHS, rows, EW_EDGE, NULL, EW_EDGE, to);
}

static void descend(place *p, model *m, int parameter, const ew_tensor *gradient) {
    m->parameters[parameter] =
        mixed(p, EW_OP_SUB, m->parameters[parameter], mixed(p, EW_OP_MUL, gradient, m->rate));
}

/* The loss is half the squared distance from the target. */
static void gat_step(place *p, model *m) {
    ew_call call = {
        .attrs = {{.f = 0.2}, {.f = 0.3}},
        .inputs = {m->parameters[0], m->parameters[1], m->parameters[2], [6] = m->seed}};
    ew_call forward = invoke(p, "gat_attention", call);
    call.inputs[STATS_INPUT] = forward.outputs[1];
    call.inputs[STATS_INPUT + 1] = mixed(p, EW_OP_SUB, forward.outputs[0], m->target);
    ew_call backward = invoke(p, "gat_attention_backward", call);
    for (int i = 0; i < 3; i++) descend(p, m, i, backward.outputs[i]);
}

/* Logits from both ends and the path's features, and messages from the source and the path. */
static void pagtn_step(place *p, model *m) {
    enum { SRC, DST, VALUE, PATH, PATH_VALUE };
    const ew_tensor *const *x = m->parameters;
    const ew_tensor *joint =
        mixed(p, EW_OP_ADD, passed(p, EW_OP_ADD, x[SRC], EW_SRC, x[DST], EW_DST, EW_EDGE), x[PATH]);
    const ew_tensor *logits =
        CALL(p, "activation", {{EW_ACTIVATION_LEAKY_RELU}, {.f = 0.2}}, {joint}).outputs[0];
    const ew_tensor *weights = CALL(p, "edge_softmax", {{EW_DST}}, {logits}).outputs[0];
    const ew_tensor *messages =
        passed(p, EW_OP_ADD, x[VALUE], EW_SRC, x[PATH_VALUE], EW_EDGE, EW_EDGE);
    const ew_tensor *out = passed(p, EW_OP_MUL, messages, EW_EDGE, weights, EW_EDGE, EW_DST);

    const ew_tensor *by_out = mixed(p, EW_OP_SUB, out, m->target);
    const ew_tensor *by_messages = passed(p, EW_OP_MUL, by_out, EW_DST, weights, EW_EDGE, EW_EDGE);
    const ew_tensor *by_weights = passed(p, EW_OP_DOT, by_out, EW_DST, messages, EW_EDGE, EW_EDGE);
    const ew_tensor *by_logits =
        CALL(p, "edge_softmax_backward", {{EW_DST}}, {weights, by_weights}).outputs[0];
    const ew_tensor *by_joint = mixed(p, EW_OP_MUL, by_logits, mixed(p, EW_OP_DIV, logits, joint));
    descend(p, m, SRC, summed(p, by_joint, EW_SRC));
    descend(p, m, DST, summed(p, by_joint, EW_DST));
    descend(p, m, VALUE, summed(p, by_messages, EW_SRC));
    descend(p, m, PATH, by_joint);
    descend(p, m, PATH_VALUE, by_messages);
}

static model train(place *p, bool gat) {
    int64_t nodes = p->graph->counts[EW_SRC], edges = p->graph->counts[EW_EDGE];
    ew_tensor per_head =
        gat ? SHAPED(EW_FLOAT32, nodes, HEADS_USED) : SHAPED(EW_FLOAT32, nodes, HEADS_USED, 1);
    seed_random(1);
    model m = {.rate = FILLED(p, SHAPED(EW_FLOAT32, 1), 0.05),
               .seed = FILLED(p, SHAPED(EW_INT64, 1), 12345)};
    m.parameters[0] = filled(p, per_head, 0, NULL);
    m.parameters[1] = filled(p, per_head, 0, NULL);
    m.parameters[2] = RANDOM(p, EW_FLOAT32, nodes, HEADS_USED, DEPTH);
    m.parameters[3] = RANDOM(p, EW_FLOAT32, edges, HEADS_USED, 1);
    m.parameters[4] = RANDOM(p, EW_FLOAT32, edges, HEADS_USED, DEPTH);
    m.target = RANDOM(p, EW_FLOAT32, nodes, HEADS_USED, DEPTH);
    /* The graph stays on the host. This copies its edges over, and the steps build its layouts. */
    passed(p, EW_OP_COPY_LHS, m.target, EW_SRC, NULL, EW_SRC, EW_EDGE);

    acl_counts before = probed();
    for (int step = 0; step < STEPS; step++) (gat ? gat_step : pagtn_step)(p, &m);
    acl_counts after = probed();
    CHECK(after.uploads == before.uploads && after.downloads == before.downloads);
    CHECK(after.log_lines == before.log_lines);
    CHECK(after.stream_waits == before.stream_waits && after.device_waits == before.device_waits);
    if (ew_runtime_device(p->runtime).kind == EW_DEVICE_ASCEND)
        CHECK(after.launches > before.launches && after.queued >= after.launches - before.launches);
    return m;
}

int main(void) {
    static place cpu, npu;
    for (int run = 0; run < 4; run++) {
        bool gat = run / 2;
        CONTEXT("%s on ascend:%d", gat ? "GAT" : "PAGTN", run % 2);
        ew_graph *graph =
            gat ? make_graph(NULL, &(graph_spec){"hubs", 300, 300, 2000, {1500, 0, 1100}})
                : make_clique(40);
        place_open(&cpu, "cpu", graph);
        place_open(&npu, run % 2 ? "ascend:1" : "ascend:0", graph);
        use_new_stream(&npu);
        model want = train(&cpu, gat), got = train(&npu, gat);
        for (int i = 0; i < PARAMETERS; i++)
            check_close(fetched(&cpu, &npu, got.parameters[i]), want.parameters[i], "a parameter");
        place_close(&npu);
        place_close(&cpu);
        ew_graph_destroy(graph);
    }
    return 0;
}
