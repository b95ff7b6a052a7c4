/* Element types, and scalar conversions between them. */
#ifndef EW_BASE_DTYPE_H
#define EW_BASE_DTYPE_H

#include <string.h>

#include "base/status.h"

enum { EW_FLOAT_DTYPES = EW_BFLOAT16 + 1, EW_DTYPES = EW_INT64 + 1 };

static inline bool ew_dtype_is_float(ew_dtype dtype) { return dtype <= EW_BFLOAT16; }

static inline int64_t ew_dtype_size(ew_dtype dtype) {
    static const int8_t sizes[EW_DTYPES] = {4, 8, 2, 2, 4, 8};
    return sizes[dtype];
}

static inline const char *ew_dtype_name(ew_dtype dtype) {
    static const char *const names[EW_DTYPES] = {"float32",  "float64", "float16",
                                                 "bfloat16", "int32",   "int64"};
    return names[dtype];
}

/* The type in which arithmetic on `dtype` is done. */
static inline ew_dtype ew_dtype_widened(ew_dtype dtype) {
    return dtype == EW_FLOAT64 ? EW_FLOAT64 : EW_FLOAT32;
}

static inline uint32_t ew_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ew_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ew_bfloat16_widen(uint16_t half) { return ew_bits_float((uint32_t)half << 16); }

/* Both narrowings round to nearest, ties to even. */
static inline uint16_t ew_bfloat16_narrow(float value) {
    uint32_t bits = ew_float_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000) return 0x7fc0;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float ew_float16_widen(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, size = half & 0x7fff;
    uint32_t bits = size >= 0x7c00   ? size << 13 | 0x7f800000
                    : size >= 0x0400 ? (size << 13) + ((127 - 15) << 23)
                                     : ew_float_bits((float)size * 0x1p-24F);
    return ew_bits_float(sign | bits);
}

static inline uint16_t ew_float16_narrow(float value) {
    uint32_t sign = ew_float_bits(value) >> 16 & 0x8000, size = ew_float_bits(value) & 0x7fffffff;
    if (size > 0x7f800000) return (uint16_t)(sign | 0x7e00);
    if (size >= 0x47800000) return (uint16_t)(sign | 0x7c00);
    /* Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
     */
    if (size < 0x38800000)
        return (uint16_t)(sign | (ew_float_bits(ew_bits_float(size) + 0.5F) - 0x3f000000));
    return (uint16_t)(sign | (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13);
}

/* Element `i` of an aligned floating array. */
static inline double ew_load_float(const void *data, ew_dtype dtype, int64_t i) {
    switch (dtype) {
    case EW_FLOAT32: return ((const float *)data)[i];
    case EW_FLOAT16: return ew_float16_widen(((const uint16_t *)data)[i]);
    case EW_BFLOAT16: return ew_bfloat16_widen(((const uint16_t *)data)[i]);
    default: return ((const double *)data)[i];
    }
}

static inline void ew_store_float(void *data, ew_dtype dtype, int64_t i, double value) {
    switch (dtype) {
    case EW_FLOAT32: ((float *)data)[i] = (float)value; break;
    case EW_FLOAT16: ((uint16_t *)data)[i] = ew_float16_narrow((float)value); break;
    case EW_BFLOAT16: ((uint16_t *)data)[i] = ew_bfloat16_narrow((float)value); break;
    default: ((double *)data)[i] = value;
    }
}

/* Element `i` of an id array at any alignment. */
static inline int64_t ew_load_id(const void *data, ew_dtype dtype, int64_t i) {
    int32_t narrow;
    int64_t wide;
    if (dtype == EW_INT32) {
        memcpy(&narrow, (const char *)data + i * 4, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, (const char *)data + i * 8, sizeof wide);
    return wide;
}

#endif
