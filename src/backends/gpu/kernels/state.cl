/* What a lane has gathered of a row so far, and bringing those of its edge lanes and pieces
 * together. The kernel says how two are combined. */
#ifdef SPECIALISED
#define MOST_VECTORS (VECTORS > 3 ? VECTORS : 3)
#else
#define MOST_VECTORS 3
#endif

typedef struct state {
    vec v[MOST_VECTORS];
    real s[2];
} state;

DEVICE state combine(const tiling *t, state earlier, state later);

DEVICE state zero_state(void) {
    state s = {{splat(0), splat(0), splat(0)}, {0, 0}};
    return s;
}

#define EACH_VECTOR(k)                                                                             \
    UNROLL                                                                                         \
    for (int32_t k = 0; k < VECTORS; k++)
#define EACH_SCALAR(k)                                                                             \
    UNROLL                                                                                         \
    for (int32_t k = 0; k < SCALARS; k++)

DEVICE state sum_of_states(const tiling *t, state a, state b) {
    EACH_VECTOR(k) EACH(i) a.v[k].at[i] += b.v[k].at[i];
    EACH_SCALAR(k) a.s[k] += b.s[k];
    return a;
}

/* Every edge lane gets the same bits. */
DEVICE state join_edge_lanes(team me, const tiling *t, state s) {
    UNROLL
    for (int32_t apart = LANES; apart < LANES * EDGE_LANES; apart *= 2) {
        state other = s;
        EACH_VECTOR(k) EACH(i) other.v[k].at[i] = shuffle_real(me, s.v[k].at[i], me.lane ^ apart);
        s = me.lane & apart ? combine(t, other, s) : combine(t, s, other);
    }
    return s;
}

/* A state's words lie LANES apart, so that a group's accesses coalesce. */
DEVICE GLOBAL real *home_of(const tiling *t, GLOBAL void *partials, place p, int32_t piece) {
    int64_t position = p.first + (int64_t)piece * PIECE;
    int64_t unit = PIECES_IN(position) * 2 + (piece == 0 && position & (PIECE - 1));
    return (GLOBAL real *)partials +
           (unit * t->walk.parts + p.part) * (VECTORS * VEC + SCALARS) * LANES + p.lane;
}

DEVICE state state_at(const tiling *t, GLOBAL const real *home) {
    state s = zero_state();
    EACH_VECTOR(k) EACH(i) s.v[k].at[i] = home[(k * VEC + i) * LANES];
    EACH_SCALAR(k) s.s[k] = home[(VECTORS * VEC + k) * LANES];
    return s;
}

/* After the walk. True if `s` is now the whole row's, and this group is to finish it. */
DEVICE bool settle(const tiling *t, GLOBAL void *partials, place p, state *s) {
    int32_t phase = t->walk.phase;
    if (!p.active || phase == EW_PHASE_ROWS) return p.active;
    if (phase != EW_PHASE_PIECES) {
        int32_t piece = phase == EW_PHASE_FOLD ? p.piece : 0, pieces = PIECES_IN(p.degree - 1) + 1;
        *s = state_at(t, home_of(t, partials, p, piece));
        for (int32_t k = 1; k < EW_GPU_FAN_IN && (piece += t->walk.stride) < pieces; k++)
            *s = combine(t, *s, state_at(t, home_of(t, partials, p, piece)));
    }
    if (phase >= EW_PHASE_MERGE || p.edge_lane) return phase >= EW_PHASE_MERGE;
    GLOBAL real *home = home_of(t, partials, p, p.piece);
    EACH_VECTOR(k) EACH(i) home[(k * VEC + i) * LANES] = s->v[k].at[i];
    EACH_SCALAR(k) home[(VECTORS * VEC + k) * LANES] = s->s[k];
    return false;
}
