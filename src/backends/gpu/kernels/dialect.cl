/* The common subset of CUDA C and OpenCL C. Users' kernels get this file too.
 *
 * A kernel is a function of one *team* of 32 lanes: a warp, or a work-group. Every lane of the team
 * must reach a shuffle or a sync together, as Pascal and OpenCL both require. */
#define EW_TEAM 32

typedef int int32_t;
typedef unsigned int uint32_t;
typedef unsigned short uint16_t;

#ifdef __OPENCL_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define DEVICE static inline
#define GLOBAL __global
#define SHARED __local
#define READ(address) (*(address))
typedef long int64_t;
typedef uint4 words;
typedef uint2 two_words;

#else

#define DEVICE static __device__ __forceinline__
#define GLOBAL
#define SHARED
/* For memory that the launch does not write. On Pascal only such loads are cached on the chip. */
#define READ(address) __ldg(address)
#define INFINITY __int_as_float(0x7f800000)
typedef long long int64_t;
typedef uint4 words;
typedef uint2 two_words;

#endif

typedef struct team {
    int64_t index;
    int32_t lane;
    SHARED void *scratch;
    SHARED int64_t *exchange; /* OpenCL 1.2 has no shuffles, so they go through here */
} team;

typedef GLOBAL void *const *arguments;

#ifdef __OPENCL_VERSION__

DEVICE void team_sync(void) { barrier(CLK_LOCAL_MEM_FENCE); }

DEVICE int64_t shuffle_long(team me, int64_t value, int32_t lane) {
    me.exchange[me.lane] = value;
    team_sync();
    int64_t result = me.exchange[lane];
    team_sync();
    return result;
}

DEVICE int32_t shuffle_int(team me, int32_t value, int32_t lane) {
    return (int32_t)shuffle_long(me, value, lane);
}
DEVICE void shared_add(SHARED uint32_t *to, uint32_t value) { atomic_add(to, value); }
DEVICE int32_t count_one(GLOBAL int32_t *counter) { return atomic_add(counter, 1); }
DEVICE int32_t count_bits(uint32_t bits) { return popcount(bits); }
DEVICE float float_of_bits(uint32_t bits) { return as_float(bits); }
DEVICE uint32_t bits_of_float(float value) { return as_uint(value); }
#ifdef cl_khr_fp64
DEVICE double double_of_bits(int64_t bits) { return as_double(bits); }
DEVICE int64_t bits_of_double(double value) { return as_long(value); }
#endif

DEVICE float widen_half(uint16_t bits) { return vload_half(0, (const half *)&bits); }

DEVICE uint16_t narrow_half(float value) {
    uint16_t bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}

#else

DEVICE void team_sync(void) { __syncwarp(); }
DEVICE int64_t shuffle_long(team me, int64_t value, int32_t lane) {
    return __shfl_sync(~0u, value, lane);
}
DEVICE int32_t shuffle_int(team me, int32_t value, int32_t lane) {
    return __shfl_sync(~0u, value, lane);
}
DEVICE void shared_add(uint32_t *to, uint32_t value) { atomicAdd(to, value); }
DEVICE int32_t count_one(int32_t *counter) { return atomicAdd(counter, 1); }
DEVICE int32_t count_bits(uint32_t bits) { return __popc(bits); }
DEVICE float float_of_bits(uint32_t bits) { return __uint_as_float(bits); }
DEVICE uint32_t bits_of_float(float value) { return __float_as_uint(value); }
DEVICE double double_of_bits(int64_t bits) { return __longlong_as_double(bits); }
DEVICE int64_t bits_of_double(double value) { return __double_as_longlong(value); }

/* Conversions only, which every card has at full speed, and with no header that NVRTC might lack.
 */
#ifdef __CUDA_ARCH__
DEVICE float widen_half(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE uint16_t narrow_half(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

#endif

DEVICE float shuffle_float(team me, float value, int32_t lane) {
    return float_of_bits((uint32_t)shuffle_int(me, (int32_t)bits_of_float(value), lane));
}

DEVICE float widen_bfloat(uint16_t bits) { return float_of_bits((uint32_t)bits << 16); }

DEVICE uint16_t narrow_bfloat(float value) {
    uint32_t bits = bits_of_float(value);
    return value != value ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

DEVICE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

/* A 64-bit division is a long subroutine, and is seldom needed. Neither may be negative. */
DEVICE int64_t quotient(int64_t a, int64_t b) {
    return (a | b) >> 32 ? a / b : (int64_t)((uint32_t)a / (uint32_t)b);
}
