/* Elements of any dtype as `real`, the type of the arithmetic, and a lane's load of them as a
 * `vec`. The variant's macros may read `t`, which is why it is passed everywhere. */
#ifdef SPECIALISED
#define MOST_VEC VEC
#define UNROLL _Pragma("unroll")
#else
#define MOST_VEC (WIDE ? 2 : 8)
#define UNROLL
#endif

#define EACH(i)                                                                                    \
    UNROLL                                                                                         \
    for (int32_t i = 0; i < VEC; i++)
#define HAS(arg) (PRESENT >> (arg)&1)
#define IDS(arg) ((GLOBAL const int32_t *)args[arg])

#if WIDE

typedef double real;
DEVICE real real_of(ew_gpu_number number) { return double_of_bits(number.wide_bits); }
DEVICE real shuffle_real(team me, real value, int32_t lane) {
    return double_of_bits(shuffle_long(me, bits_of_double(value), lane));
}
DEVICE real id_as_real(int32_t id) { return id; }
DEVICE int32_t real_as_id(real value) { return (int32_t)value; }
DEVICE int32_t size_of(int32_t dtype) { return 8; }
DEVICE real load_one(int32_t dtype, GLOBAL const void *base, int64_t i) {
    return READ((GLOBAL const double *)base + i);
}
DEVICE void store_one(int32_t dtype, GLOBAL void *base, int64_t i, real value) {
    ((GLOBAL double *)base)[i] = value;
}

DEVICE real unpack(int32_t dtype, const uint32_t *packed, int32_t i) {
    return double_of_bits((int64_t)packed[2 * i + 1] << 32 | packed[2 * i]);
}

DEVICE void pack(int32_t dtype, uint32_t *packed, int32_t i, real value) {
    packed[2 * i] = (uint32_t)bits_of_double(value);
    packed[2 * i + 1] = (uint32_t)(bits_of_double(value) >> 32);
}

#else

typedef float real;
DEVICE real real_of(ew_gpu_number number) { return number.narrow; }
DEVICE real shuffle_real(team me, real value, int32_t lane) {
    return shuffle_float(me, value, lane);
}
/* Only ever moved, never computed with. */
DEVICE real id_as_real(int32_t id) { return float_of_bits((uint32_t)id); }
DEVICE int32_t real_as_id(real value) { return (int32_t)bits_of_float(value); }
DEVICE int32_t size_of(int32_t dtype) { return dtype == EW_FLOAT32 ? 4 : 2; }
DEVICE real widen(int32_t dtype, uint16_t bits) {
    return dtype == EW_FLOAT16 ? widen_half(bits) : widen_bfloat(bits);
}
DEVICE uint16_t narrow(int32_t dtype, real value) {
    return dtype == EW_FLOAT16 ? narrow_half(value) : narrow_bfloat(value);
}

DEVICE real load_one(int32_t dtype, GLOBAL const void *base, int64_t i) {
    return dtype == EW_FLOAT32 ? READ((GLOBAL const float *)base + i)
                               : widen(dtype, READ((GLOBAL const uint16_t *)base + i));
}

DEVICE void store_one(int32_t dtype, GLOBAL void *base, int64_t i, real value) {
    if (dtype == EW_FLOAT32)
        ((GLOBAL float *)base)[i] = value;
    else
        ((GLOBAL uint16_t *)base)[i] = narrow(dtype, value);
}

DEVICE real unpack(int32_t dtype, const uint32_t *packed, int32_t i) {
    return dtype == EW_FLOAT32 ? float_of_bits(packed[i])
                               : widen(dtype, (uint16_t)(packed[i / 2] >> i % 2 * 16));
}

DEVICE void pack(int32_t dtype, uint32_t *packed, int32_t i, real value) {
    if (dtype == EW_FLOAT32)
        packed[i] = bits_of_float(value);
    else
        packed[i / 2] |= (uint32_t)narrow(dtype, value) << i % 2 * 16;
}

#endif

typedef struct vec {
    real at[MOST_VEC];
} vec;

DEVICE vec splat(real value) {
    vec x;
    UNROLL
    for (int32_t i = 0; i < MOST_VEC; i++) x.at[i] = value;
    return x;
}

/* The host sees to it that every load and store of more than one element is aligned. */
DEVICE vec load(const tiling *t, GLOBAL const void *base, int64_t first) {
    if (VEC == 1) return splat(load_one(DTYPE, base, first));
    GLOBAL const char *from = (GLOBAL const char *)base + first * size_of(DTYPE);
    uint32_t packed[4] = {0, 0, 0, 0};
    if (VEC * size_of(DTYPE) == 8) {
        two_words w = READ((GLOBAL const two_words *)from);
        packed[0] = w.x, packed[1] = w.y;
    } else {
        words w = READ((GLOBAL const words *)from);
        packed[0] = w.x, packed[1] = w.y, packed[2] = w.z, packed[3] = w.w;
    }
    vec x = splat(0);
    EACH(i) x.at[i] = unpack(DTYPE, packed, i);
    return x;
}

DEVICE void store(const tiling *t, GLOBAL void *base, int64_t first, vec x) {
    if (VEC == 1) {
        store_one(DTYPE, base, first, x.at[0]);
        return;
    }
    uint32_t packed[4] = {0, 0, 0, 0};
    EACH(i) pack(DTYPE, packed, i, x.at[i]);
    GLOBAL char *to = (GLOBAL char *)base + first * size_of(DTYPE);
    if (VEC * size_of(DTYPE) == 8) {
        two_words w;
        w.x = packed[0], w.y = packed[1];
        *(GLOBAL two_words *)to = w;
    } else {
        words w;
        w.x = packed[0], w.y = packed[1], w.z = packed[2], w.w = packed[3];
        *(GLOBAL words *)to = w;
    }
}

/* Over each `lanes` neighbouring lanes, all of which get the same bits. */
DEVICE real group_sum(team me, real value, int32_t lanes) {
    UNROLL
    for (int32_t apart = 1; apart < lanes; apart *= 2)
        value += shuffle_real(me, value, me.lane ^ apart);
    return value;
}

/* What is taken from logits before exp, so that a row of nothing but -inf gives zeros. */
DEVICE real base_of(real largest) { return largest == -INFINITY ? 0 : largest; }
