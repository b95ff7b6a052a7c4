/* A pass of a message's program. gpu/fused.c writes `visit` and the three functions beside it from
 * the steps, and they follow this file.
 *
 * Column c of a value lies in lane c % LANES of a group, in that lane's register c / LANES. A step
 * that moves columns goes through the group's part of shared memory, so all groups of a team then
 * take equally many turns, of which some are not `live`. A group walks a row as walk.cl says, and
 * its state has the outputs' running results. With no offsets it takes a run of the edge list
 * instead, and leaves its sums for the host's next launch to add up. */
DEVICE state start(const tiling *t);
DEVICE void visit(team me, const tiling *t, arguments args, place p, edge e, bool live, state *s);
DEVICE void finish(const tiling *t, arguments args, place p, state s);

#define REGISTERS(width) (((width) + LANES - 1) / LANES)
#define COLUMNS(width)                                                                             \
    UNROLL                                                                                         \
    for (int32_t i = 0, c = p.lane; i < REGISTERS(width); i++, c += LANES)
#define STAGED ((SHARED real *)me.scratch + me.lane / LANES * STAGED_WIDTH)
#define STAGE(value, width, first) COLUMNS(width) if (c < (width)) STAGED[(first) + c] = value[i]
#define KEPT(state, first) (state).v[(first) + i].at[0]

DEVICE real number_of(int64_t bits) {
#if WIDE
    return double_of_bits(bits);
#else
    return float_of_bits((uint32_t)bits);
#endif
}

DEVICE real step_detach(real a) { return a; }
DEVICE real step_round(real a) {
#if WIDE
    return a;
#else
    return DTYPE == EW_FLOAT32 ? a : widen(DTYPE, narrow(DTYPE, a));
#endif
}
DEVICE real step_neg(real a) { return -a; }
DEVICE real step_abs(real a) { return fabs(a); }
DEVICE real step_sign(real a) { return (real)((a > 0) - (a < 0)); }
DEVICE real step_relu(real a) { return a <= 0 ? 0 : a; }
DEVICE real step_sqrt(real a) { return sqrt(a); }
DEVICE real step_exp(real a) { return exp(a); }
DEVICE real step_expm1(real a) { return expm1(a); }
DEVICE real step_log(real a) { return log(a); }
DEVICE real step_log1p(real a) { return log1p(a); }
DEVICE real step_sigmoid(real a) { return 1 / (1 + exp(-a)); }
DEVICE real step_softplus(real a) { return (a > 0 ? a : 0) + log1p(exp(-fabs(a))); }
DEVICE real step_tanh(real a) { return tanh(a); }
DEVICE real step_sin(real a) { return sin(a); }
DEVICE real step_cos(real a) { return cos(a); }
DEVICE real step_erf(real a) { return erf(a); }
DEVICE real step_pow(real a, real power) { return exp(power * log(a)); }
DEVICE real step_add(real a, real b) { return a + b; }
DEVICE real step_sub(real a, real b) { return a - b; }
DEVICE real step_mul(real a, real b) { return a * b; }
DEVICE real step_div(real a, real b) { return a / b; }
DEVICE real step_less(real a, real b) { return a < b ? 1 : 0; }
DEVICE real step_less_equal(real a, real b) { return a <= b ? 1 : 0; }
DEVICE real step_equal(real a, real b) { return a == b ? 1 : 0; }
DEVICE real step_relu_backward(real a, real b) { return b <= 0 ? 0 : a; }
DEVICE real step_sigmoid_backward(real a, real b) { return a * (1 - b) * b; }
DEVICE real step_tanh_backward(real a, real b) { return a * (1 - b * b); }
DEVICE real step_where(real a, real b, real c) { return a != 0 ? b : c; }
DEVICE real step_fold(real sum, real x) { return sum + x; }
DEVICE real step_fold_max(real largest, real x) { return x > largest || x != x ? x : largest; }

/* Takes `x`, which `count` edges share, into a max or a min. */
DEVICE void compete(int32_t reduce, real *result, real *ties, real x, real count) {
    if (x != x || (reduce == EW_REDUCE_MAX ? x > *result : x < *result)) *result = x, *ties = 0;
    if (x == *result) *ties += count;
}

DEVICE void fused(team me, const tiling *t, arguments args) {
    bool by_rows = HAS(EW_ROWS_OFFSETS);
    place p = by_rows ? locate(me, t, args) : place_in_team(me, t);
    if (!by_rows && p.active) {
        p.begin = (int32_t)lesser(p.unit * t->walk.stride, t->walk.edges);
        p.count = (int32_t)lesser(t->walk.edges - p.begin, t->walk.stride);
    }
    int32_t turns = p.count;
    for (int32_t apart = LANES; STAGED_WIDTH && apart < EW_TEAM; apart *= 2) {
        int32_t other = shuffle_int(me, turns, me.lane ^ apart);
        turns = other > turns ? other : turns;
    }
    state s = start(t);
    for (int32_t k = 0; k < turns; k++) {
        int32_t position = k < p.count ? p.begin + k : 0;
        visit(me, t, args, p, edge_at(t, args, by_rows ? p.row : position, position), k < p.count,
              &s);
    }
    if (by_rows ? settle(t, args[PARTIALS], p, &s) : p.active) finish(t, args, p, s);
}
