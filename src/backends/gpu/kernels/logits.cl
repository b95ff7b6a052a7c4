/* What attention's passes share. A part is one panel of one head, and a group's lanes lie across
 * its depth. Each pass works a logit out with these same operations, and so gets the same bits. */
typedef struct site {
    int32_t u, v, e, h;
    int32_t lane, own; /* and the lane's first element in its panel */
} site;

#define KEYS                                                                                       \
    (OP == EW_ATTENTION_GAT ? 1 : VEC) /* elements of src or dst that a lane has at a time */
#define EACH_KEY(i)                                                                                \
    UNROLL                                                                                         \
    for (int32_t i = 0; i < KEYS; i++)
#define EACH_LOAD(d, depth)                                                                        \
    for (int32_t d = s.lane * VEC, left = SINGLE ? 1 : (depth); left > 0;                          \
         left -= LANES * VEC, d += LANES * VEC)

/* A loop over edges takes a *run* of them at a time, and has no branch before its last load, so
 * that they are all in flight together. */
#define EACH_OF_RUN(j, count)                                                                      \
    UNROLL                                                                                         \
    for (int32_t j = 0; j < (count); j++)
#ifdef SPECIALISED
#define SINGLY _Pragma("unroll 1")
#else
#define SINGLY
#endif

DEVICE site site_of(const tiling *t, place p, edge e) {
    int32_t h = SINGLE ? (int32_t)p.part : (int32_t)p.part / t->panels,
            panel = SINGLE ? 0 : (int32_t)p.part % t->panels;
    site s = {TURNED ? e.row : e.column,     TURNED ? e.column : e.row, e.id, h, p.lane,
              (panel * LANES + p.lane) * VEC};
    return s;
}

/* The site of the row itself, for what is written once. */
DEVICE site site_of_row(const tiling *t, arguments args, place p) {
    edge e = {id_at(t, args, EW_ROWS_ROW_IDS, p.row), 0, 0};
    return site_of(t, p, e);
}

/* There are shuffles in the loop over edges, so all groups of a team go on as long as the longest.
 */
DEVICE int32_t steps_of(team me, const tiling *t, place p) {
    int32_t steps = p.count;
    UNROLL
    for (int32_t apart = LANES; apart < EW_TEAM; apart *= 2) {
        int32_t other = shuffle_int(me, steps, me.lane ^ apart);
        steps = other > steps ? other : steps;
    }
    return steps;
}

/* The place from which a group walks its whole row again, if it has just finished that row with
 * one of the first `count` elements of `x` not finite. Otherwise it has no edges. */
DEVICE place again_unless_finite(team me, const tiling *t, place p, bool finished, vec x,
                                 int32_t count) {
    real probe = 0;
    EACH(i) probe += i < count ? x.at[i] * 0 : 0;
    probe = group_sum(me, probe, LANES);
    p.begin = p.first;
    p.count = finished && probe != 0 ? p.degree : 0;
    return p;
}

/* Step `k` of such a walk. Sums start afresh with each piece, which bounds their rounding error. */
DEVICE void add_in_pieces(const tiling *t, place p, int32_t k, vec term, vec *piece, vec *total) {
    EACH(i) piece->at[i] += term.at[i];
    if ((k & (PIECE - 1)) != PIECE - 1 && k != p.count - 1) return;
    EACH(i) total->at[i] += piece->at[i];
    *piece = splat(0);
}

/* These give zeros for an absent argument, and past the depth. */
DEVICE real scalar_of(const tiling *t, arguments args, int32_t arg, int64_t row, int32_t h) {
    return HAS(arg) ? load_one(DTYPE, args[arg], row * t->strides[arg] + h) : 0;
}

DEVICE vec slice_of(const tiling *t, arguments args, int32_t arg, int64_t row, int32_t h,
                    int32_t depth, int32_t d) {
    if (!HAS(arg)) return splat(0);
    vec x = load(t, args[arg], row * t->strides[arg] + h * depth + (d < depth ? d : 0));
    EACH(i) x.at[i] = d < depth ? x.at[i] : 0;
    return x;
}

DEVICE vec key_of(const tiling *t, arguments args, int32_t arg, int64_t row, int32_t h, int32_t d) {
    return OP == EW_ATTENTION_GAT ? splat(scalar_of(t, args, arg, row, h))
                                  : slice_of(t, args, arg, row, h, t->depth, d);
}

/* A logit is the sum of left times right, which for DOT are the query and the key. Otherwise left
 * is attn (or 1), and right is leaky_relu of the ends' sum, whose slope there is `slope`. */
typedef struct terms {
    vec left, right, slope;
} terms;

DEVICE terms terms_of(const tiling *t, arguments args, site s, int32_t d) {
    vec dst = key_of(t, args, EW_ATTENTION_DST, s.v, s.h, d),
        extra = key_of(t, args, EW_ATTENTION_EDGE, s.e, s.h, d);
    terms x = {OP == EW_ATTENTION_DOT   ? dst
               : OP == EW_ATTENTION_GAT ? splat(1)
                                        : key_of(t, args, EW_ATTENTION_ATTN, s.h, 0, d),
               key_of(t, args, EW_ATTENTION_SRC, s.u, s.h, d), splat(real_of(t->factor))};
    EACH_KEY(i) {
        if (OP != EW_ATTENTION_DOT) x.right.at[i] += dst.at[i];
        if (HAS(EW_ATTENTION_EDGE)) x.right.at[i] += extra.at[i];
        if (OP == EW_ATTENTION_DOT) continue;
        if (x.right.at[i] > 0) x.slope.at[i] = 1;
        x.right.at[i] *= x.slope.at[i];
    }
    return x;
}

DEVICE real logit_of(team me, const tiling *t, arguments args, site s) {
    real sum = 0;
    EACH_LOAD(d, t->depth) {
        terms x = terms_of(t, args, s, d);
        EACH_KEY(i) sum = fma(x.left.at[i], x.right.at[i], sum);
    }
    sum = group_sum(me, sum, OP == EW_ATTENTION_GAT ? 1 : LANES);
    if (OP == EW_ATTENTION_DOT) sum *= real_of(t->factor);
    real bias = scalar_of(t, args, EW_ATTENTION_BIAS, s.e, s.h);
    return bias == -INFINITY ? bias : sum + bias;
}

/* After the forward pass, and before dropout. */
DEVICE real weight_of(team me, const tiling *t, arguments args, site s) {
    GLOBAL const real *stats =
        (GLOBAL const real *)args[EW_ATTENTION_STATS] + s.v * t->strides[EW_ATTENTION_STATS] + s.h;
    return exp(logit_of(me, t, args, s) - READ(stats)) * READ(stats + t->heads);
}

DEVICE vec carried_by(const tiling *t, arguments args, site s, int32_t d) {
    vec value = slice_of(t, args, EW_ATTENTION_VALUE, s.u, s.h, t->value_depth, d);
    if (OP != EW_ATTENTION_DOT || !HAS(EW_ATTENTION_EDGE)) return value;
    vec extra = key_of(t, args, EW_ATTENTION_EDGE, s.e, s.h, d);
    EACH(i) value.at[i] += extra.at[i];
    return value;
}

DEVICE real kept_of(const tiling *t, arguments args, site s) {
    if (!HAS(EW_ATTENTION_SEED)) return 1;
    int64_t seed = READ((GLOBAL const int64_t *)args[EW_ATTENTION_SEED]);
    return is_kept(seed, (int32_t)s.e, (int32_t)s.h, t->keep_threshold) ? real_of(t->keep_scale)
                                                                        : 0;
}

/* These write to a dense output, if it is wanted and the lane has a share of it. */
DEVICE void put_scalar(const tiling *t, arguments args, int32_t arg, int64_t row, site s,
                       real value) {
    if (HAS(arg) && s.own == 0) store_one(DTYPE, args[arg], row * t->heads + s.h, value);
}

DEVICE void put_slice(const tiling *t, arguments args, int32_t arg, int64_t row, site s,
                      int32_t depth, vec x) {
    if (HAS(arg) && s.own < depth) store(t, args[arg], (row * t->heads + s.h) * depth + s.own, x);
}

DEVICE void put_key(const tiling *t, arguments args, int32_t arg, int64_t row, site s, vec x) {
    if (OP == EW_ATTENTION_GAT)
        put_scalar(t, args, arg, row, s, x.at[0]);
    else
        put_slice(t, args, arg, row, s, t->depth, x);
}
