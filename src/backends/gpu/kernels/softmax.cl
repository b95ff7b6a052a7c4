/* Softmax over each row's edges, for tensors of [edges][heads]:
 *
 *     forward:  y = exp(x - max x) / sum(exp(x - max x))      backward:  dx = y (g - sum(y g))
 *
 * A group's first walk gathers those maxima and sums as its state. Its second finds the row in the
 * cache, and writes the result. */
DEVICE state combine(const tiling *t, state a, state b) {
    if (HAS(EW_SOFTMAX_GRAD)) return sum_of_states(t, a, b);
    EACH(i) {
        real largest = fmax(a.v[0].at[i], b.v[0].at[i]), base = base_of(largest);
        a.v[1].at[i] =
            a.v[1].at[i] * exp(a.v[0].at[i] - base) + b.v[1].at[i] * exp(b.v[0].at[i] - base);
        a.v[0].at[i] = largest;
    }
    return a;
}

#define EACH_EDGE(e, count)                                                                        \
    for (int32_t k = p.edge_lane, e;                                                               \
         k < (count) && (e = id_at(t, args, EW_ROWS_EDGE_IDS, p.begin + k), true);                 \
         k += EDGE_LANES)
#define IN(e) load(t, args[EW_SOFTMAX_IN], (e)*t->in_stride + f)
#define GRAD(e) load(t, args[EW_SOFTMAX_GRAD], (e)*t->grad_stride + f)

DEVICE state survey(const tiling *t, arguments args, place p, int64_t f) {
    int32_t count = t->walk.phase == EW_PHASE_SPREAD ? 0 : p.count;
    state s = zero_state();
    if (HAS(EW_SOFTMAX_GRAD)) {
        EACH_EDGE(e, count) {
            vec y = IN(e), dy = GRAD(e);
            EACH(i) s.v[0].at[i] = fma(y.at[i], dy.at[i], s.v[0].at[i]);
        }
        return s;
    }
    s.v[0] = splat(-INFINITY);
    EACH_EDGE(e, count) {
        vec x = IN(e);
        EACH(i) s.v[0].at[i] = fmax(s.v[0].at[i], x.at[i]);
    }
    EACH_EDGE(e, count) {
        vec x = IN(e);
        EACH(i) s.v[1].at[i] += exp(x.at[i] - base_of(s.v[0].at[i]));
    }
    return s;
}

DEVICE void softmax(team me, const tiling *t, arguments args) {
    place p = locate(me, t, args);
    int64_t f = (p.part * LANES + p.lane) * VEC;
    if (f >= t->width) p.active = false, p.count = 0;
    state s = join_edge_lanes(me, t, survey(t, args, p, f));
    if (!settle(t, args[EW_SOFTMAX_ARGS], p, &s)) return;
    EACH(i) s.v[1].at[i] = s.v[1].at[i] == 0 ? 0 : 1 / s.v[1].at[i];
    EACH_EDGE(e, p.count) {
        vec x = IN(e);
        if (HAS(EW_SOFTMAX_GRAD)) {
            vec dy = GRAD(e);
            EACH(i) x.at[i] *= dy.at[i] - s.v[0].at[i];
        } else {
            EACH(i) x.at[i] = exp(x.at[i] - base_of(s.v[0].at[i])) * s.v[1].at[i];
        }
        store(t, args[EW_SOFTMAX_OUT], e * t->width + f, x);
    }
}
