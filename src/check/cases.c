#include "check/cases.h"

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
static const int64_t head_shapes[][2] = {{1, 1}, {1, 7},  {1, 130}, {2, 32}, {3, 5},  {4, 4},
                                         {8, 8}, {8, 16}, {2, 64},  {5, 18}, {17, 3}, {16, 16},
                                         {2, 0}, {4, 16}, {6, 16},  {4, 8},  {8, 32}};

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

static void attention_cases(visitor *v, bool brief) {
    static const char *const names[][2] = {{"gat_attention", "gat_attention_backward"},
                                           {"gatv2_attention", "gatv2_attention_backward"},
                                           {"dot_attention", "dot_attention_backward"}};
    for (int kind = EW_ATTENTION_GAT; kind <= EW_ATTENTION_DOT; kind++)
        for (int s = 0; s < EW_COUNT_OF(head_shapes); s++) {
            if (brief && s != 11) continue; /* a depth of 16, and no option */
            int64_t heads = brief ? 2 : head_shapes[s][0], depth = head_shapes[s][1];
            /* Each of the options is on for some shapes of each kind, and all are off for others.
             */
            int options = (s * 5 + kind * 3) % 16 * (s % 4 != 3);
            bool edge = options & 1, bias = options & 2, dropout = options & 4,
                 weights = options & 8;
            input_spec node = {PLAIN, EW_SRC, kind == EW_ATTENTION_GAT ? 1 : 2, {heads, depth}};
            input_spec value = {PLAIN, EW_SRC, 2, {heads, s % 3 == 1 && !edge ? depth + 3 : depth}};
            call_spec spec = {
                names[kind][0],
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
            if (!dropout && (s == 0 || s == 3 || s == 7)) {
                call_spec large = spec;
                large.inputs[2].fill = LARGE;
                emit(v, large);
            }
            spec.op = names[kind][1];
            spec.inputs[STATS_INPUT] = (input_spec){STATS, EW_DST, 2, {2, heads}};
            spec.inputs[STATS_INPUT + 1] = refilled(value, PLAIN, EW_DST);
            spec.inputs[STATS_INPUT + 2] = row_of(weights ? PLAIN : ABSENT, EW_EDGE, heads);
            spec.unwanted = s == 4 ? 5 : s == 5 ? 10 : 0;
            emit(v, spec);
        }
}

static void matmul_cases(visitor *v) {
    static const int64_t sizes[][2] = {{0, 3}, {3, 0}, {1, 1}, {7, 8}, {13, 37}, {6, 16}};
    static const char *const names[][2] = {{"segment_mm", "segment_outer"},
                                           {"gather_mm", "scatter_outer"}};
    for (int s = 0; s < EW_COUNT_OF(sizes); s++)
        for (int indexed = 0; indexed < 2; indexed++) {
            input_spec a = row_of(s == 3 ? HARD : PLAIN, EW_EDGE, sizes[s][0]);
            input_spec types =
                indexed ? (input_spec){INDEX, EW_EDGE} : (input_spec){LENGTHS, EW_DST};
            emit(v, (call_spec){names[indexed][0],
                                {{0}},
                                {a, {PLAIN, EW_DST, 2, {sizes[s][0], sizes[s][1]}}, types}});
            emit(v, (call_spec){
                        names[indexed][1], {{0}}, {a, row_of(PLAIN, EW_EDGE, sizes[s][1]), types}});
            if (s != 3 + indexed) continue;
            int64_t in = 5 + indexed * 3, out = indexed ? 16 : 3;
            a = (input_spec){PLAIN, EW_EDGE, 2, {3, in}};
            emit(v, (call_spec){
                        names[indexed][0], {{0}}, {a, {PLAIN, EW_DST, 3, {3, in, out}}, types}});
            emit(v,
                 (call_spec){names[indexed][1], {{0}}, {a, {PLAIN, EW_EDGE, 2, {3, out}}, types}});
        }
}

static void dense_cases(visitor *v) {
    static const int64_t products[][2] = {{0, 3}, {1, 1}, {7, 33}, {64, 5}};
    for (int p = 0; p < EW_COUNT_OF(products); p++) {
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

void ew_each_case(void (*visit)(const call_spec *spec, void *user), void *user) {
    visitor v = {visit, user, 0};
    spmm_cases(&v);
    sddmm_cases(&v);
    group_cases(&v);
    softmax_cases(&v);
    attention_cases(&v, false);
    dense_cases(&v);
    matmul_cases(&v);
    ew_each_program(visit, user);
}

void ew_each_scalar_scatter(void (*visit)(const call_spec *spec, void *user), void *user) {
    for (int reduce = EW_REDUCE_SUM; reduce <= EW_REDUCE_MIN; reduce++)
        for (fill how = PLAIN; how <= HARD; how++)
            visit(&(call_spec){"scatter", {{0}, {reduce}}, {{how, EW_EDGE}, {INDEX, EW_EDGE}}},
                  user);
}

/* One call of each kind of kernel, in its commonest form. */
void ew_each_brief_case(void (*visit)(const call_spec *spec, void *user), void *user) {
    visitor v = {visit, user, 0};
    input_spec heads = {PLAIN, EW_SRC, 2, {8, 16}}, weights = row_of(PLAIN, EW_EDGE, 8);
    emit(&v, propagate(EW_OP_COPY_LHS, EW_REDUCE_MAX, EW_DST, row_of(HARD, EW_SRC, 7),
                       (input_spec){0}));
    emit(&v, propagate(EW_OP_MUL, EW_REDUCE_SUM, EW_SRC, refilled(heads, PLAIN, EW_DST),
                       (input_spec){PLAIN, EW_EDGE, 2, {8, 1}}));
    emit(&v, propagate(EW_OP_DOT, EW_REDUCE_SUM, EW_EDGE, heads, refilled(heads, PLAIN, EW_DST)));
    emit(&v, (call_spec){"edge_softmax", {{EW_DST}}, {refilled(weights, LOGITS, EW_EDGE)}});
    emit(&v, (call_spec){"segment_reduce", {{0}, {EW_REDUCE_MEAN}}, {weights, {LENGTHS, EW_DST}}});
    attention_cases(&v, true);
}
