/* Attention forward, for values of [sources][heads][depth]:
 *
 *     out[v] = sum(p[e] value[u]) / sum(p[e]),    p[e] = exp(logit[e] - the largest logit)
 *
 * A group reads each edge of its row and head once. Its state is the weighted sum, the largest
 * logit so far and the sum of p, which are rescaled once for each run of edges. */
DEVICE state combine(const tiling *t, state a, state b) {
    real largest = fmax(a.s[0], b.s[0]), base = base_of(largest);
    real of_a = exp(a.s[0] - base), of_b = exp(b.s[0] - base);
    EACH(i) a.v[0].at[i] = fma(a.v[0].at[i], of_a, b.v[0].at[i] * of_b);
    a.s[0] = largest;
    a.s[1] = fma(a.s[1], of_a, b.s[1] * of_b);
    return a;
}

/* For a row whose sum overflowed: each weight is divided by the weights' sum first. */
DEVICE vec sum_normalised(team me, const tiling *t, arguments args, place p, real base,
                          real inverse) {
    vec piece = splat(0), total = splat(0);
    int32_t steps = steps_of(me, t, p);
    SINGLY for (int32_t k = 0; k < steps; k++) {
        site s = site_of(t, p, edge_of(t, args, p, k));
        real weight = exp(logit_of(me, t, args, s) - base) * inverse * kept_of(t, args, s);
        vec term = carried_by(t, args, s, s.own);
        EACH(i) term.at[i] *= weight;
        if (k < p.count) add_in_pieces(t, p, k, term, &piece, &total);
    }
    return total;
}

DEVICE void attend(team me, const tiling *t, arguments args) {
    place p = locate(me, t, args);
    state sum = zero_state();
    sum.s[0] = -INFINITY;
    int32_t steps = steps_of(me, t, p);
    SINGLY for (int32_t k = 0; k < steps; k += EW_GPU_RUN) {
        site sites[EW_GPU_RUN];
        vec values[EW_GPU_RUN];
        real logits[EW_GPU_RUN], largest = sum.s[0];
        EACH_OF_RUN(j, EW_GPU_RUN) sites[j] = site_of(t, p, edge_of(t, args, p, k + j));
        EACH_OF_RUN(j, EW_GPU_RUN) values[j] = carried_by(t, args, sites[j], sites[j].own);
        EACH_OF_RUN(j, EW_GPU_RUN) logits[j] = logit_of(me, t, args, sites[j]);
        /* Past its end a row repeats its last edge, which cannot be larger, with no weight. */
        EACH_OF_RUN(j, EW_GPU_RUN) largest = fmax(largest, logits[j]);
        const real base = base_of(largest), shrink = exp(sum.s[0] - base);
        sum.s[0] = largest;
        sum.s[1] *= shrink;
        EACH(i) sum.v[0].at[i] *= shrink;
        EACH_OF_RUN(j, EW_GPU_RUN) {
            real weight = exp((k + j < p.count ? logits[j] : -INFINITY) - base);
            sum.s[1] += weight;
            weight *= kept_of(t, args, sites[j]);
            EACH(i) sum.v[0].at[i] = fma(weight, values[j].at[i], sum.v[0].at[i]);
        }
    }
    if (!p.count) sum = zero_state(), sum.s[0] = -INFINITY; /* it read another row's edge */
    bool finished = settle(t, args[EW_GPU_ATTENTION_PARTIALS], p, &sum);
    real inverse = sum.s[1] == 0 ? 0 : 1 / sum.s[1];
    EACH(i) sum.v[0].at[i] *= inverse;
    p = again_unless_finite(me, t, p, finished, sum.v[0], VEC);
    vec normalised = sum_normalised(me, t, args, p, base_of(sum.s[0]), inverse);
    if (!finished) return;
    if (p.count) sum.v[0] = normalised;
    site s = site_of_row(t, args, p);
    put_slice(t, args, EW_ATTENTION_OUT, s.v, s, t->value_depth, sum.v[0]);
    if (!HAS(EW_ATTENTION_STATS) || s.own) return;
    GLOBAL real *stats =
        (GLOBAL real *)args[EW_ATTENTION_STATS] + s.v * t->strides[EW_ATTENTION_STATS] + s.h;
    stats[0] = base_of(sum.s[0]);
    stats[t->heads] = inverse;
}

/* Afterwards, for a caller that wants the weights. */
DEVICE void weigh(team me, const tiling *t, arguments args) {
    place p = locate(me, t, args);
    int32_t steps = steps_of(me, t, p);
    for (int32_t k = 0; k < steps; k++) {
        site s = site_of(t, p, edge_of(t, args, p, k));
        real weight = weight_of(me, t, args, s) * kept_of(t, args, s);
        if (k < p.count) put_scalar(t, args, EW_ATTENTION_WEIGHTS, s.e, s, weight);
    }
}
