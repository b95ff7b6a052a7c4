/* out[r][c] = f(in[r][c] + bias[c]), or the sum of each run of rows of `in`. A lane has one element
 * of the output. */
DEVICE real activate(const tiling *t, real x) {
    real a = real_of(t->a);
    switch (OP) {
    case EW_ACTIVATION_RELU: return x <= 0 ? 0 : x;
    case EW_ACTIVATION_LEAKY_RELU: return x > 0 ? x : a * x;
    case EW_ACTIVATION_ELU: return x > 0 ? x : a * expm1(x);
    case EW_ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case EW_ACTIVATION_TANH: return tanh(x);
    case EW_ACTIVATION_CLAMP: return x != x ? x : fmin(fmax(x, a), real_of(t->b));
    default: return x;
    }
}

DEVICE void map(team me, const tiling *t, arguments args) {
    int64_t i = me.index * EW_TEAM + me.lane;
    if (i >= t->count) return;
    int64_t row = quotient(i, t->width), column = i - row * t->width;
    real x =
        HAS(EW_MAP_IN) && OP != EW_GPU_SUM_ROWS ? load_one(t->in_dtype, args[EW_MAP_IN], i) : 0;
    for (int64_t r = row * t->run; OP == EW_GPU_SUM_ROWS && r < lesser((row + 1) * t->run, t->rows);
         r++)
        x += load_one(t->in_dtype, args[EW_MAP_IN], r * t->width + column);
    if (HAS(EW_MAP_BIAS)) x += load_one(DTYPE, args[EW_MAP_BIAS], column);
    store_one(DTYPE, args[EW_MAP_OUT], i, activate(t, x));
}
