/* Attention's backward pass, which stores nothing per edge. With w an edge's weight and g the
 * loss's derivative by it, the derivative by its logit is w (g - mean), where mean is the sum of w
 * g over its destination's edges. The first kernel finds the means, and the second uses them. */
DEVICE state combine(const tiling *t, state a, state b) { return sum_of_states(t, a, b); }

DEVICE vec grad_out_at(const tiling *t, arguments args, site s, int32_t d) {
    return slice_of(t, args, EW_ATTENTION_OUT, s.v, s.h, t->value_depth, d);
}

DEVICE real by_weight(team me, const tiling *t, arguments args, site s) {
    real sum = 0;
    EACH_LOAD(d, t->value_depth) {
        vec grad = grad_out_at(t, args, s, d), value = carried_by(t, args, s, d);
        EACH(i) sum = fma(grad.at[i], value.at[i], sum);
    }
    return (group_sum(me, sum, LANES) + scalar_of(t, args, EW_ATTENTION_WEIGHTS, s.e, s.h)) *
           kept_of(t, args, s);
}

DEVICE GLOBAL real *mean_of(const tiling *t, arguments args, site s) {
    return (GLOBAL real *)args[EW_GPU_MEANS] + (int64_t)s.v * t->heads + s.h;
}

DEVICE real by_dst(const tiling *t, terms x, int32_t i) {
    return x.slope.at[i] * (OP == EW_ATTENTION_DOT ? x.right.at[i] : x.left.at[i]);
}

/* Rows of keys take the registers that more edges would need. */
#define RUN (KEYS > 4 ? EW_GPU_RUN / 2 : EW_GPU_RUN)

typedef struct slopes {
    terms x;
    real weight, by_weight;
} slopes;

DEVICE slopes slopes_at(team me, const tiling *t, arguments args, site s) {
    slopes at = {terms_of(t, args, s, s.own), weight_of(me, t, args, s), 0};
    at.by_weight = by_weight(me, t, args, s);
    return at;
}

/* The sum of w (g - mean) c, for a row in which one of the two sums below overflowed. */
DEVICE vec sum_centred(team me, const tiling *t, arguments args, place p, real mean) {
    vec piece = splat(0), total = splat(0);
    int32_t steps = steps_of(me, t, p);
    SINGLY for (int32_t k = 0; k < steps; k++) {
        site s = site_of(t, p, edge_of(t, args, p, k));
        terms x = terms_of(t, args, s, s.own);
        real w = weight_of(me, t, args, s), by_logit = w * (by_weight(me, t, args, s) - mean);
        vec term = splat(0);
        EACH_KEY(i) term.at[i] = by_logit * by_dst(t, x, i);
        if (k < p.count) add_in_pieces(t, p, k, term, &piece, &total);
    }
    return total;
}

/* With c the logit's derivative by dst, that gradient is sum(w g c) - mean sum(w c): one pass. */
DEVICE void by_destination(team me, const tiling *t, arguments args) {
    place p = locate(me, t, args);
    state sum = zero_state();
    int32_t steps = steps_of(me, t, p);
    SINGLY for (int32_t k = 0; k < steps; k += RUN) {
        site sites[EW_GPU_RUN];
        slopes at[EW_GPU_RUN];
        EACH_OF_RUN(j, RUN) sites[j] = site_of(t, p, edge_of(t, args, p, k + j));
        EACH_OF_RUN(j, RUN) at[j] = slopes_at(me, t, args, sites[j]);
        EACH_OF_RUN(j, RUN) {
            const bool counts = k + j < p.count;
            const real wg = at[j].weight * at[j].by_weight;
            sum.s[0] += counts ? wg : 0;
            EACH_KEY(i) {
                const real c = by_dst(t, at[j].x, i);
                sum.v[0].at[i] = counts ? fma(wg, c, sum.v[0].at[i]) : sum.v[0].at[i];
                sum.v[1].at[i] = counts ? fma(at[j].weight, c, sum.v[1].at[i]) : sum.v[1].at[i];
            }
        }
    }
    bool finished = settle(t, args[EW_GPU_ATTENTION_PARTIALS], p, &sum);
    EACH_KEY(i) sum.v[0].at[i] -= sum.s[0] * sum.v[1].at[i];
    p = again_unless_finite(me, t, p, finished && HAS(EW_ATTENTION_GRAD_DST), sum.v[0], KEYS);
    vec centred = sum_centred(me, t, args, p, sum.s[0]);
    if (!finished) return;
    if (p.count) sum.v[0] = centred;
    site s = site_of_row(t, args, p);
    put_key(t, args, EW_ATTENTION_GRAD_DST, s.v, s, sum.v[0]);
    if (s.own == 0) *mean_of(t, args, s) = sum.s[0];
}

/* The rest: a state is the gradients of src, of value, and this row's share of attn's. If neither
 * of the first two is wanted, the rows are still destinations. */
DEVICE void by_source(team me, const tiling *t, arguments args) {
    place p = locate(me, t, args);
    state sum = zero_state();
    int32_t steps = steps_of(me, t, p);
    SINGLY for (int32_t k = 0; k < steps; k += RUN) {
        site sites[EW_GPU_RUN];
        slopes at[EW_GPU_RUN];
        vec grads[EW_GPU_RUN];
        real means[EW_GPU_RUN];
        EACH_OF_RUN(j, RUN) sites[j] = site_of(t, p, edge_of(t, args, p, k + j));
        EACH_OF_RUN(j, RUN) {
            grads[j] = grad_out_at(t, args, sites[j], sites[j].own);
            means[j] = READ((GLOBAL const real *)mean_of(t, args, sites[j]));
        }
        EACH_OF_RUN(j, RUN) at[j] = slopes_at(me, t, args, sites[j]);
        EACH_OF_RUN(j, RUN) {
            const bool counts = k + j < p.count;
            const terms x = at[j].x;
            const real kept = at[j].weight * kept_of(t, args, sites[j]),
                       by_logit = at[j].weight * (at[j].by_weight - means[j]);
            vec to_edge = splat(0);
            EACH(i) grads[j].at[i] *= kept;
            EACH(i) sum.v[1].at[i] += counts ? grads[j].at[i] : 0;
            EACH_KEY(i) {
                to_edge.at[i] = by_logit * x.slope.at[i] * x.left.at[i];
                sum.v[0].at[i] += counts ? to_edge.at[i] : 0;
                sum.v[2].at[i] =
                    counts ? fma(by_logit, x.right.at[i], sum.v[2].at[i]) : sum.v[2].at[i];
                if (OP == EW_ATTENTION_DOT) to_edge.at[i] += grads[j].at[i];
            }
            if (counts) {
                put_key(t, args, EW_ATTENTION_GRAD_EDGE, sites[j].e, sites[j], to_edge);
                put_scalar(t, args, EW_ATTENTION_GRAD_BIAS, sites[j].e, sites[j], by_logit);
            }
        }
    }
    if (!settle(t, args[EW_GPU_ATTENTION_PARTIALS], p, &sum)) return;
    site s = site_of_row(t, args, p);
    put_key(t, args, EW_ATTENTION_GRAD_SRC, s.u, s, sum.v[0]);
    put_slice(t, args, EW_ATTENTION_GRAD_VALUE, s.u, s, t->value_depth, sum.v[1]);
    if (!HAS(EW_ATTENTION_GRAD_ATTN) || s.own >= t->depth) return;
    GLOBAL real *share = (GLOBAL real *)args[EW_ATTENTION_GRAD_ATTN] +
                         ((int64_t)p.row * t->heads + s.h) * t->depth + s.own;
    EACH(i) share[i] = sum.v[2].at[i];
}
