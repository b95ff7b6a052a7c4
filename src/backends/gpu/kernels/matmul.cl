/* Typed products, with a [rows][in], and one matrix [in][out] for each type and head:
 *
 *     matmul:  out[i] = a[i] b[type of i]        outer:  out[type] = the sum of a[i]^T b[i]
 *
 * A group's lanes lie across a part of `out`. For matmul a unit is a run of positions, whose rows
 * share each load of the matrix if they have one type. For outer it is one row of a type's matrix.
 */
DEVICE int64_t column_of(const tiling *t, place p) { return (p.part * LANES + p.lane) * VEC; }

DEVICE void matmul(team me, const tiling *t, arguments args) {
    place p = place_in_team(me, t);
    int64_t column = column_of(t, p), first = p.unit * EW_GPU_RUN;
    if (!p.active || column >= t->heads * t->out) return;
    int64_t head = quotient(column, t->out);
    int64_t rows[EW_GPU_RUN], matrices[EW_GPU_RUN];
    vec sums[EW_GPU_RUN];
    UNROLL
    for (int32_t r = 0; r < EW_GPU_RUN; r++) {
        int32_t position = (int32_t)lesser(first + r, t->walk.edges - 1);
        rows[r] = id_at(t, args, EW_ROWS_EDGE_IDS, position);
        matrices[r] =
            (row_at(t, args, position) * t->heads + head) * t->in * t->out + column - head * t->out;
        sums[r] = splat(0);
    }
    for (int64_t k = 0; k < t->in; k++) {
        vec b = splat(0);
        UNROLL
        for (int32_t r = 0; r < EW_GPU_RUN; r++) {
            if (r == 0 || matrices[r] != matrices[r ? r - 1 : 0])
                b = load(t, args[EW_MATMUL_B], matrices[r] + k * t->out);
            real a = load_one(DTYPE, args[EW_MATMUL_A], rows[r] * t->a_stride + head * t->in + k);
            EACH(i) sums[r].at[i] = fma(a, b.at[i], sums[r].at[i]);
        }
    }
    UNROLL
    for (int32_t r = 0; r < EW_GPU_RUN; r++)
        if (first + r < t->walk.edges)
            store(t, args[EW_MATMUL_OUT], rows[r] * t->heads * t->out + column, sums[r]);
}

/* Sums start afresh with each piece, which bounds their rounding error. */
DEVICE void outer(team me, const tiling *t, arguments args) {
    place p = place_in_team(me, t);
    int64_t column = column_of(t, p);
    if (!p.active || column >= t->out) return;
    int64_t type = quotient(p.unit, t->heads * t->in), k = p.unit - type * t->heads * t->in;
    int64_t of_b = quotient(k, t->in) * t->out + column;
    int64_t end = READ(IDS(EW_ROWS_OFFSETS) + type + 1);
    vec total = splat(0);
    for (int64_t at = READ(IDS(EW_ROWS_OFFSETS) + type); at < end;) {
        vec sum = splat(0);
        for (int64_t stop = lesser(at + (1 << EW_GPU_LONG_PIECE_BITS), end); at < stop; at++) {
            int64_t row = id_at(t, args, EW_ROWS_EDGE_IDS, (int32_t)at);
            real a = load_one(DTYPE, args[EW_MATMUL_A], row * t->a_stride + k);
            vec b = load(t, args[EW_MATMUL_B], row * t->b_stride + of_b);
            EACH(i) sum.at[i] = fma(a, b.at[i], sum.at[i]);
        }
        EACH(i) total.at[i] += sum.at[i];
    }
    store(t, args[EW_MATMUL_OUT], p.unit * t->out + column, total);
}
