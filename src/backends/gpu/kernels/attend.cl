/* The forward pass reads each edge once. A state is the weighted sum, the largest logit so far, and
 * the sum of the weights, which are all rescaled whenever the largest grows. */
DEVICE state combine(const tiling *t, state a, state b) {
    real largest = fmax(a.s[0], b.s[0]), base = base_of(largest);
    real of_a = exp(a.s[0] - base), of_b = exp(b.s[0] - base);
    EACH(i) a.v[0].at[i] = fma(a.v[0].at[i], of_a, b.v[0].at[i] * of_b);
    a.s[0] = largest;
    a.s[1] = fma(a.s[1], of_a, b.s[1] * of_b);
    return a;
}

DEVICE void attend(team me, const tiling *t, arguments args) {
    place p = locate(me, t, args);
    state sum = zero_state();
    sum.s[0] = -INFINITY;
    int32_t steps = steps_of(me, t, p);
    IN_PAIRS for (int32_t k = 0; k < steps; k++) {
        site s = site_of(t, p, edge_of(t, args, p, k));
        state one = {{carried_by(t, args, s, s.own), splat(0), splat(0)},
                     {logit_of(me, t, args, s), 1}};
        real kept = kept_of(t, args, s);
        EACH(i) one.v[0].at[i] *= kept;
        if (k < p.count) sum = combine(t, sum, one);
    }
    if (!settle(t, args[EW_GPU_ATTENTION_PARTIALS], p, &sum)) return;
    site s = site_of_row(t, args, p);
    real inverse = sum.s[1] == 0 ? 0 : 1 / sum.s[1];
    EACH(i) sum.v[0].at[i] *= inverse;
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
