/* SpMM: out[v] = reduce over the edges of row v of op(a, b), as [rows][width]. A group walks a row
 * as walk.cl says. Its state is the sums; or the best values and their edges' ids, -1 while there
 * is none. */

/* NaN beats every number. */
DEVICE bool beats(const tiling *t, real challenger, real holder) {
    return holder == holder &&
           !(REDUCE == EW_REDUCE_MAX ? challenger <= holder : challenger >= holder);
}

DEVICE state combine(const tiling *t, state a, state b) {
    if (REDUCE <= EW_REDUCE_MEAN) return sum_of_states(t, a, b);
    EACH(i) {
        int32_t holder = real_as_id(a.v[1].at[i]), challenger = real_as_id(b.v[1].at[i]);
        bool wins = challenger < holder ? !beats(t, a.v[0].at[i], b.v[0].at[i])
                                        : beats(t, b.v[0].at[i], a.v[0].at[i]);
        if (challenger >= 0 && (holder < 0 || wins))
            a.v[0].at[i] = b.v[0].at[i], a.v[1].at[i] = b.v[1].at[i];
    }
    return a;
}

DEVICE void absorb(const tiling *t, state *s, vec m, int32_t id, bool first) {
    EACH(i) {
        if (REDUCE <= EW_REDUCE_MEAN)
            s->v[0].at[i] += m.at[i];
        else if (first || beats(t, m.at[i], s->v[0].at[i]))
            s->v[0].at[i] = m.at[i], s->v[1].at[i] = id_as_real(id);
    }
}

DEVICE void spmm(team me, const tiling *t, arguments args) {
    place p = locate(me, t, args);
    int64_t f = (p.part * LANES + p.lane) * VEC;
    if (f >= t->width) p.active = false, p.count = 0;
    spot at = spot_of(t, (int32_t)f);
    state s = zero_state();
    s.v[1] = splat(id_as_real(-1));
    for (int32_t k = p.edge_lane; k < p.count; k += EW_GPU_RUN * EDGE_LANES) {
        edge edges[EW_GPU_RUN];
        vec messages[EW_GPU_RUN];
        UNROLL
        for (int32_t j = 0; j < EW_GPU_RUN; j++) edges[j] = edge_of(t, args, p, k + j * EDGE_LANES);
        UNROLL
        for (int32_t j = 0; j < EW_GPU_RUN; j++) messages[j] = message(t, args, edges[j], at);
        UNROLL
        for (int32_t j = 0; j < EW_GPU_RUN; j++)
            if (k + j * EDGE_LANES < p.count)
                absorb(t, &s, messages[j], edges[j].id, k + j == p.edge_lane);
    }
    s = join_edge_lanes(me, t, s);
    if (!settle(t, args[EW_MESSAGE_ARGS], p, &s) || p.edge_lane) return;
    if (REDUCE == EW_REDUCE_MEAN && p.degree) EACH(i) s.v[0].at[i] /= (real)p.degree;
    int64_t first = (int64_t)id_at(t, args, EW_ROWS_ROW_IDS, p.row) * t->width + f;
    store(t, args[EW_MESSAGE_OUT], first, s.v[0]);
    if (HAS(EW_MESSAGE_WINNERS))
        EACH(i)((GLOBAL int32_t *)args[EW_MESSAGE_WINNERS])[first + i] = real_as_id(s.v[1].at[i]);
}
