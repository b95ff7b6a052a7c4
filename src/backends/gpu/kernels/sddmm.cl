/* SDDMM: out[e] = op(a, b), as [edges][width], or for a dot the sum over the last dimension.
 *
 * A unit is a run of positions, whatever rows they are in, so a hub is nothing special. A part is
 * some of the output's row; for a dot it is one element, whose terms the group's lanes share. */
DEVICE void edges_of_run(const tiling *t, arguments args, place p, edge *edges) {
    int32_t row = -1;
    UNROLL
    for (int32_t j = 0; j < EW_GPU_RUN; j++) {
        int32_t position = (int32_t)lesser(p.unit * EW_GPU_RUN + j, t->walk.edges - 1);
        if (!HAS(EW_ROWS_OFFSETS))
            row = position;
        else if (j == 0 || position >= READ(IDS(EW_ROWS_OFFSETS) + row + 1))
            row = row_at(t, args, position);
        edges[j] = edge_at(t, args, row, position);
    }
}

DEVICE bool is_in_run(const tiling *t, place p, int32_t j) {
    return p.unit * EW_GPU_RUN + j < t->walk.edges;
}

DEVICE void sddmm(team me, const tiling *t, arguments args) {
    place p = place_in_team(me, t);
    int64_t f = (p.part * LANES + p.lane) * VEC;
    if (!p.active || f >= t->width) return;
    spot at = spot_of(t, (int32_t)f);
    edge edges[EW_GPU_RUN];
    vec messages[EW_GPU_RUN];
    edges_of_run(t, args, p, edges);
    UNROLL
    for (int32_t j = 0; j < EW_GPU_RUN; j++) messages[j] = message(t, args, edges[j], at);
    UNROLL
    for (int32_t j = 0; j < EW_GPU_RUN; j++)
        if (is_in_run(t, p, j))
            store(t, args[EW_MESSAGE_OUT], (int64_t)edges[j].id * t->width + f, messages[j]);
}

DEVICE void dots(team me, const tiling *t, arguments args) {
    place p = place_in_team(me, t);
    edge edges[EW_GPU_RUN];
    real sums[EW_GPU_RUN] = {0};
    edges_of_run(t, args, p, edges);
    spot first = {0, 0, 0};
    if (t->terms) first = spot_of(t, (int32_t)p.part * t->terms);
    for (int64_t d = p.lane * VEC; d < t->terms; d += LANES * VEC) {
        spot at = {first.f + (int32_t)d, first.a + (int32_t)d, first.b + (int32_t)d};
        UNROLL
        for (int32_t j = 0; j < EW_GPU_RUN; j++) {
            vec products = message(t, args, edges[j], at);
            EACH(i) sums[j] += products.at[i];
        }
        if (SINGLE) break;
    }
    UNROLL
    for (int32_t j = 0; j < EW_GPU_RUN; j++) sums[j] = group_sum(me, sums[j], LANES);
    UNROLL
    for (int32_t j = 0; j < EW_GPU_RUN; j++)
        if (p.lane == 0 && is_in_run(t, p, j))
            store_one(DTYPE, args[EW_MESSAGE_OUT], (int64_t)edges[j].id * t->width + p.part,
                      sums[j]);
}
