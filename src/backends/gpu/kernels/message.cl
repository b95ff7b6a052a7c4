/* What an edge computes, for SpMM and SDDMM. */

/* An element of the message, and of each operand's row. */
typedef struct spot {
    int32_t f, a, b;
} spot;

DEVICE spot spot_of(const tiling *t, int32_t f) {
    spot s = {f, 0, 0};
    UNROLL
    for (int32_t d = 0; d < EW_GPU_RANK - 1; d++) {
        if (d >= t->rank) break;
        int32_t outer = d + 1 < t->rank ? f / t->shape[d] : 0, index = f - outer * t->shape[d];
        s.a += index * t->a_steps[d];
        s.b += index * t->b_steps[d];
        f = outer;
    }
    return s;
}

DEVICE int64_t look_up(int32_t by, edge e) {
    return by == EW_BY_ROW ? e.row : by == EW_BY_COLUMN ? e.column : e.id;
}

DEVICE vec operand(const tiling *t, GLOBAL const void *base, int64_t first, int32_t splats) {
    return splats ? splat(load_one(DTYPE, base, first)) : load(t, base, first);
}

/* For a dot, before the sum. */
DEVICE vec message(const tiling *t, arguments args, edge e, spot s) {
    vec m = operand(t, args[EW_MESSAGE_A], look_up(A_BY, e) * t->a_stride + s.a, SPLATS & 1);
    if (OP != EW_OP_COPY_LHS) {
        vec b = operand(t, args[EW_MESSAGE_B], look_up(B_BY, e) * t->b_stride + s.b, SPLATS & 2);
        EACH(i)
        m.at[i] = OP == EW_OP_ADD   ? m.at[i] + b.at[i]
                  : OP == EW_OP_SUB ? m.at[i] - b.at[i]
                  : OP == EW_OP_DIV ? m.at[i] / b.at[i]
                                    : m.at[i] * b.at[i];
    }
    if (HAS(EW_MESSAGE_SELECT)) {
        GLOBAL const int32_t *winners =
            IDS(EW_MESSAGE_SELECT) + look_up(t->select_by, e) * t->select_stride + s.f;
        EACH(i) m.at[i] = READ(winners + i) == e.id ? m.at[i] : 0;
    }
    return m;
}
