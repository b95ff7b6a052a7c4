#include "cases.h"

#include "backends/host/blas.h"

enum { STATS_INPUT = 7 };

ew_graph *make_graph(const ew_runtime *runtime, const graph_spec *spec) {
    int64_t edges = spec->edges + spec->hubs[0] + spec->hubs[1] + spec->hubs[2] + spec->hubs[3];
    int64_t *src = calloc(2 * (size_t)edges + 1, sizeof *src), *dst = src + edges, e = 0;
    CHECK(src);
    seed_random((uint64_t)edges);
    /* The last quarter of the nodes get no edges, and the hubs only their own. */
    int64_t first = spec->hubs[0] ? 2 : 0;
    for (int hub = -1; hub < 4; hub++)
        for (int64_t k = hub < 0 ? spec->edges : spec->hubs[hub]; k > 0; k--, e++) {
            src[e] = hub >= 2 ? hub - 2
                              : first + random_below(spec->sources - spec->sources / 4 - first);
            dst[e] =
                hub == 0 || hub == 1
                    ? hub
                    : first + random_below(spec->destinations - spec->destinations / 4 - first);
            if (hub < 0 && spec->community && random_below(10)) {
                int64_t communities = spec->sources / spec->community;
                dst[e] = src[e] % communities + random_below(spec->community) * communities;
            }
        }
    for (e = edges - 1; e > 0; e--) {
        int64_t other = random_below(e + 1), was[2] = {src[e], dst[e]};
        src[e] = src[other], dst[e] = dst[other];
        src[other] = was[0], dst[other] = was[1];
    }
    ew_tensor sources = VIEW(src, EW_INT64, edges), destinations = VIEW(dst, EW_INT64, edges);
    ew_graph *graph = NULL;
    CHECK_OK(ew_graph_create(runtime, &sources, &destinations, spec->sources, spec->destinations,
                             &graph));
    free(src);
    return graph;
}

typedef struct visitor {
    void (*visit)(const call_spec *spec, void *user);
    void *user;
    int count;
} visitor;

static void emit(visitor *v, call_spec spec) {
    v->count++;
    v->visit(&spec, v->user);
}

static input_spec row_of(fill how, int rows, int64_t width) {
    return (input_spec){how, rows, 1, {width}};
}

static input_spec refilled(input_spec spec, fill how, int rows) {
    spec.fill = how;
    spec.rows = rows;
    return spec;
}

static call_spec propagate(int op, int reduce, int target, input_spec lhs, input_spec rhs) {
    return (call_spec){
        "propagate", {{op}, {reduce}, {target}, {lhs.rows}, {rhs.rows}, {EW_DST}}, {lhs, rhs}};
}

/* Widths on both sides of every vector and panel size. */
static const int64_t widths[] = {0, 1, 2, 3, 7, 8, 12, 16, 20, 33, 47, 64, 72, 130};

static const input_spec broadcasts[][2] = {
    {{.rank = 0}, {.rank = 0}},
    {{.rank = 1, .shape = {19}}, {.rank = 1, .shape = {19}}},
    {{.rank = 1, .shape = {37}}, {.rank = 0}},
    {{.rank = 1, .shape = {1}}, {.rank = 1, .shape = {5}}},
    {{.rank = 2, .shape = {3, 5}}, {.rank = 2, .shape = {3, 1}}},
    {{.rank = 2, .shape = {2, 1}}, {.rank = 1, .shape = {18}}},
    {{.rank = 3, .shape = {2, 1, 3}}, {.rank = 3, .shape = {1, 3, 3}}},
};

/* Heads and depth. */
static const int64_t head_shapes[][2] = {{1, 1},  {1, 7},   {1, 130}, {2, 32}, {3, 5},
                                         {4, 4},  {8, 8},   {8, 16},  {2, 64}, {5, 18},
                                         {17, 3}, {16, 16}, {2, 0}};

static void spmm_cases(visitor *v) {
    input_spec none = {0};
    for (int w = 0; w < EW_COUNT_OF(widths); w++)
        for (int reduce = EW_REDUCE_SUM; reduce <= EW_REDUCE_MIN; reduce++) {
            input_spec x =
                row_of(reduce >= EW_REDUCE_MAX ? HARD : PLAIN, w % 3 ? EW_SRC : EW_EDGE, widths[w]);
            call_spec spec = propagate(EW_OP_COPY_LHS, reduce, EW_DST, x, none);
            emit(v, spec);
            spec.unwanted = 2;
            if (reduce >= EW_REDUCE_MAX) emit(v, spec);
        }
    for (int b = 0; b < EW_COUNT_OF(broadcasts); b++)
        for (int op = EW_OP_COPY_RHS; op <= EW_OP_DIV; op++)
            for (int reduce = EW_REDUCE_SUM; reduce <= EW_REDUCE_MIN; reduce++) {
                fill how = (b + op + reduce) % 2 ? HARD : PLAIN;
                emit(v, propagate(
                            op, reduce, b % 3 == 2 ? EW_SRC : EW_DST,
                            refilled(broadcasts[b][0], how, b % 4 == 3 ? EW_DST : EW_SRC),
                            refilled(broadcasts[b][1], op == EW_OP_DIV ? DIVISOR : how, EW_EDGE)));
            }
    for (int s = 0; s < EW_COUNT_OF(head_shapes); s++) {
        input_spec x = {PLAIN, EW_SRC, 2, {head_shapes[s][0], head_shapes[s][1]}};
        input_spec weight = {PLAIN, EW_EDGE, 2, {head_shapes[s][0], 1}};
        emit(v, propagate(EW_OP_MUL, s % 2, EW_DST, x, weight));
        call_spec selected = propagate(s % 2 ? EW_OP_MUL : EW_OP_COPY_LHS, EW_REDUCE_SUM, EW_SRC,
                                       refilled(x, PLAIN, EW_DST), weight);
        selected.inputs[2] = refilled(x, WINNERS, EW_DST);
        emit(v, selected);
    }
}

static void sddmm_cases(visitor *v) {
    for (int w = 0; w < EW_COUNT_OF(widths); w++) {
        input_spec u = row_of(PLAIN, EW_SRC, widths[w]), d = row_of(PLAIN, EW_DST, widths[w]);
        emit(v, propagate(EW_OP_COPY_LHS + w % 2, EW_REDUCE_SUM, EW_EDGE, u, d));
        emit(v, propagate(EW_OP_DOT, EW_REDUCE_SUM, EW_EDGE, u, d));
    }
    for (int b = 0; b < EW_COUNT_OF(broadcasts); b++)
        for (int op = EW_OP_ADD; op <= EW_OP_DIV; op++)
            emit(v, propagate(op, EW_REDUCE_SUM, EW_EDGE,
                              refilled(broadcasts[b][0], HARD, v->count % 3),
                              refilled(broadcasts[b][1], HARD, v->count / 3 % 3)));
    emit(v, propagate(EW_OP_DOT, EW_REDUCE_SUM, EW_EDGE, (input_spec){PLAIN, EW_SRC, 3, {2, 1, 9}},
                      (input_spec){PLAIN, EW_DST, 3, {1, 3, 9}}));
    for (int s = 0; s < EW_COUNT_OF(head_shapes); s++) {
        input_spec x = {PLAIN, EW_DST, 2, {head_shapes[s][0], head_shapes[s][1]}};
        call_spec spec = propagate(EW_OP_DOT, EW_REDUCE_SUM, EW_EDGE, x,
                                   refilled(x, PLAIN, s % 3 ? EW_SRC : EW_EDGE));
        emit(v, spec);
        spec.attrs[0].i = s % 2 ? EW_OP_DOT : EW_OP_MUL;
        spec.inputs[2] = refilled(x, WINNERS, EW_DST);
        emit(v, spec);
    }
}

static void group_cases(visitor *v) {
    const input_spec index = {INDEX, EW_EDGE}, lengths = {LENGTHS, EW_DST};
    for (int w = 0; w < EW_COUNT_OF(widths); w++) {
        input_spec rows = row_of(HARD, EW_EDGE, widths[w]),
                   groups = row_of(PLAIN, EW_DST, widths[w]);
        input_spec select = w % 2 ? refilled(groups, WINNERS, EW_DST) : (input_spec){0};
        for (int reduce = 0; reduce < (widths[w] <= 16 ? 4 : 1); reduce++) {
            emit(v, (call_spec){"scatter", {{0}, {(w + reduce) % 4}}, {rows, index}});
            emit(v, (call_spec){"scatter",
                                {{0}, {(w + reduce) % 4}},
                                {refilled(rows, reduce % 2 ? HARD : PLAIN, EW_EDGE), index},
                                2});
        }
        emit(v, (call_spec){"scatter", {{0}}, {refilled(rows, PLAIN, EW_EDGE), index, select}});
        emit(v, (call_spec){"segment_reduce", {{0}, {(w + 1) % 4}}, {rows, lengths}});
        emit(v, (call_spec){"gather", {{0}}, {groups, index, select}});
        emit(v, (call_spec){"segment_expand", {{0}}, {groups, lengths, select}});
    }
}

static void softmax_cases(visitor *v) {
    static const int64_t heads[] = {0, 1, 2, 3, 4, 7, 8, 16, 19};
    const input_spec lengths = {LENGTHS, EW_DST};
    for (int h = 0; h < EW_COUNT_OF(heads); h++) {
        input_spec plain = row_of(PLAIN, EW_EDGE, heads[h]),
                   logits = refilled(plain, LOGITS, EW_EDGE);
        emit(v, (call_spec){"edge_softmax", {{h % 2}}, {logits}});
        emit(v, (call_spec){"edge_softmax", {{EW_DST}}, {refilled(plain, HARD, EW_EDGE)}});
        emit(v, (call_spec){"edge_softmax_backward", {{h % 2}}, {plain, plain}});
        emit(v, (call_spec){"segment_softmax", {{0}}, {logits, lengths}});
        emit(v, (call_spec){"segment_softmax_backward", {{0}}, {plain, plain, lengths}});
    }
}

static void attention_cases(visitor *v) {
    for (int kind = EW_ATTENTION_GAT; kind <= EW_ATTENTION_DOT; kind++)
        for (int s = 0; s < EW_COUNT_OF(head_shapes); s++) {
            int64_t heads = head_shapes[s][0], depth = head_shapes[s][1];
            /* Each of the options is on for some shapes of each kind, and all are off for others.
             */
            int options = (s * 5 + kind * 3) % 16 * (s % 4 != 3);
            bool edge = options & 1, bias = options & 2, dropout = options & 4,
                 weights = options & 8;
            input_spec node = {PLAIN, EW_SRC, kind == EW_ATTENTION_GAT ? 1 : 2, {heads, depth}};
            input_spec value = {PLAIN, EW_SRC, 2, {heads, s % 3 == 1 && !edge ? depth + 3 : depth}};
            call_spec spec = {
                ew_attention_operators[kind].name,
                {{.f = 0.25}, {.f = dropout ? 0.4 : 0}},
                {node,
                 refilled(node, PLAIN, EW_DST),
                 value,
                 {kind == EW_ATTENTION_GATV2 ? PLAIN : ABSENT, HEADS, 2, {heads, depth}},
                 refilled(node, edge ? PLAIN : ABSENT, EW_EDGE),
                 row_of(bias ? LOGITS : ABSENT, EW_EDGE, heads),
                 {dropout ? SEED : ABSENT, HEADS, 1, {1}}},
                (weights ? 0 : 4) | (s % 2 ? 2 : 0)};
            emit(v, spec);
            spec.op = ew_attention_backward_operators[kind].name;
            spec.inputs[STATS_INPUT] = (input_spec){STATS, EW_DST, 2, {2, heads}};
            spec.inputs[STATS_INPUT + 1] = refilled(value, PLAIN, EW_DST);
            spec.inputs[STATS_INPUT + 2] = row_of(weights ? PLAIN : ABSENT, EW_EDGE, heads);
            spec.unwanted = s == 4 ? 5 : s == 5 ? 10 : 0;
            emit(v, spec);
        }
}

static void dense_cases(visitor *v) {
    static const int64_t products[][2] = {{0, 3}, {1, 1}, {7, 33}, {64, 5}};
    for (int p = 0; p < EW_COUNT_OF(products) && ew_blas_require() == EW_OK; p++) {
        int64_t in = products[p][0], out = products[p][1];
        emit(v, (call_spec){"linear",
                            {{0}},
                            {row_of(PLAIN, EW_SRC, in),
                             {PLAIN, HEADS, 2, {out, in}},
                             row_of(p % 2 ? ABSENT : PLAIN, HEADS, out)}});
    }
    for (int kind = EW_ACTIVATION_RELU; kind <= EW_ACTIVATION_CLAMP; kind++)
        for (int hard = 0; hard < 2; hard++)
            emit(v, (call_spec){"activation",
                                {{kind}, {.f = 0.25}, {.f = 1.5}},
                                {row_of(hard ? HARD : LOGITS, EW_SRC, hard ? 19 : 1)}});
    for (int op = EW_OP_ADD; op <= EW_OP_DIV; op++)
        emit(v, (call_spec){"elementwise",
                            {{op}},
                            {{HARD, EW_SRC, 2, {3, 1}}, {DIVISOR, HEADS, 2, {op % 2 ? 1 : 3, 9}}}});
    emit(v, (call_spec){"bias", {{0}}, {row_of(PLAIN, EW_SRC, 33), row_of(PLAIN, HEADS, 33)}});
    emit(v, (call_spec){"concat", {{1}}, {row_of(PLAIN, EW_SRC, 5)}});
}

void each_case(void (*visit)(const call_spec *spec, void *user), void *user) {
    visitor v = {visit, user, 0};
    spmm_cases(&v);
    sddmm_cases(&v);
    group_cases(&v);
    softmax_cases(&v);
    attention_cases(&v);
    dense_cases(&v);
}

void each_scalar_scatter(void (*visit)(const call_spec *spec, void *user), void *user) {
    for (int reduce = EW_REDUCE_SUM; reduce <= EW_REDUCE_MIN; reduce++)
        for (fill how = PLAIN; how <= HARD; how++)
            visit(&(call_spec){"scatter", {{0}, {reduce}}, {{how, EW_EDGE}, {INDEX, EW_EDGE}}},
                  user);
}

static double draw(fill how) {
    static const double special[] = {NAN, INFINITY, -INFINITY};
    switch (how) {
    case HARD:
        return random_below(900) == 0 ? special[random_below(3)] : (double)(random_below(7) - 3);
    case DIVISOR: return copysign(1, random_signed()) + random_signed() / 2;
    case LOGITS: return random_below(4) == 0 ? -INFINITY : 20 * random_signed();
    case SEED: return (double)random_below(INT32_MAX) * 4099;
    default: return random_signed();
    }
}

static void fill_winners(const ew_tensor *winners, const ew_graph *graph) {
    ew_tensor like = *winners;
    like.dtype = EW_FLOAT32;
    guarded out = guarded_like(&like, DENSE);
    like.shape[0] = graph->counts[EW_EDGE];
    guarded rows = guarded_like(&like, DENSE);
    for (int64_t i = 0; i < ew_tensor_elements(&like); i++) put(&rows.view, i, draw(HARD));
    CHECK_OK(
        ew_spmm(NULL, graph, EW_OP_COPY_RHS, EW_REDUCE_MAX, NULL, &rows.view, &out.view, winners));
    guarded_free(&rows);
    guarded_free(&out);
}

static guarded draw_input(const input_spec *spec, const ew_graph *graph, ew_dtype dtype) {
    bool ids = spec->fill == INDEX || spec->fill == LENGTHS;
    ew_tensor like = {.dtype = spec->fill == WINNERS ? EW_INT32
                               : spec->fill == SEED  ? EW_INT64
                               : spec->fill == STATS ? ew_dtype_widened(dtype)
                               : ids                 ? (dtype % 2 ? EW_INT64 : EW_INT32)
                                                     : dtype};
    if (spec->rows != HEADS) like.shape[like.rank++] = graph->counts[spec->rows];
    for (int d = 0; d < spec->rank; d++) like.shape[like.rank++] = spec->shape[d];
    guarded made = guarded_like(&like, DENSE);
    const int32_t *dst = graph->ends[EW_DST];
    for (int64_t i = 0, count = ew_tensor_elements(&like); i < count; i++)
        put(&made.view, i,
            spec->fill == INDEX     ? dst[i]
            : spec->fill == LENGTHS ? 0
                                    : draw(spec->fill));
    for (int64_t e = 0; spec->fill == LENGTHS && e < graph->counts[EW_EDGE]; e++)
        put(&made.view, dst[e], get(&made.view, dst[e]) + 1);
    if (spec->fill == WINNERS) fill_winners(&made.view, graph);
    return made;
}

void trial_draw(trial *t, const call_spec *spec, const ew_graph *graph, ew_dtype dtype) {
    *t = (trial){.call = {.op = ew_operator_find(spec->op), .graph = graph}};
    CHECK(t->call.op);
    memcpy(t->call.attrs, spec->attrs, sizeof spec->attrs);
    if (t->call.op == &ew_scatter_operator) t->call.attrs[0].i = graph->counts[EW_DST];
    if (t->call.op == &ew_segment_expand_operator) t->call.attrs[0].i = graph->counts[EW_EDGE];
    for (int i = 0; i < EW_MAX_INPUTS; i++) {
        if (spec->inputs[i].fill == ABSENT) continue;
        t->inputs[i] = draw_input(&spec->inputs[i], graph, dtype);
        t->call.input_counts[i] = 1;
        t->call.inputs[i] = &t->inputs[i].view;
    }
    ew_tensor outputs[EW_MAX_OUTPUTS];
    CHECK_OK(ew_call_infer(&t->call, outputs));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (outputs[i].rank == 0 || spec->unwanted >> i & 1) continue;
        t->outputs[i] = guarded_like(&outputs[i], DENSE);
        t->call.outputs[i] = &t->outputs[i].view;
    }
}

void trial_copy(trial *t, const trial *from, int shuffle) {
    *t = (trial){.call = from->call};
    for (int i = 0; i < EW_MAX_INPUTS; i++) {
        if (!from->call.inputs[i]) continue;
        t->inputs[i] =
            guarded_copy(from->call.inputs[i], shuffle ? (shuffle + i) % LAYOUTS : DENSE);
        t->call.inputs[i] = &t->inputs[i].view;
    }
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) {
        if (!from->call.outputs[i]) continue;
        t->outputs[i] = guarded_like(from->call.outputs[i],
                                     shuffle ? (shuffle / LAYOUTS + i) % LAYOUTS : DENSE);
        t->call.outputs[i] = &t->outputs[i].view;
    }
}

void trial_prime(trial *t, const ew_runtime *runtime) {
    if (!t->call.inputs[STATS_INPUT]) return;
    guarded out = guarded_like(t->call.inputs[STATS_INPUT + 1], DENSE);
    ew_call forward = t->call;
    forward.op = &ew_attention_operators[t->call.op - ew_attention_backward_operators];
    for (int i = STATS_INPUT; i < EW_MAX_INPUTS; i++) forward.inputs[i] = NULL;
    memset(forward.outputs, 0, sizeof forward.outputs);
    forward.outputs[0] = &out.view;
    forward.outputs[1] = t->call.inputs[STATS_INPUT];
    CHECK_OK(ew_invoke(runtime, &forward));
    guarded_free(&out);
}

void trial_free(trial *t) {
    for (int i = 0; i < EW_MAX_INPUTS; i++) guarded_free(&t->inputs[i]);
    for (int i = 0; i < EW_MAX_OUTPUTS; i++) guarded_free(&t->outputs[i]);
}
