// As much of CUDA C as the kernels use, for the host's compiler. It includes nothing, for speed.
typedef __SIZE_TYPE__ size_t;

extern "C" {
int fake_lane();
long long fake_exchange(unsigned mask, long long value, int from, const void *site);
void fake_run_warp(void (*run)());
void fake_read(const void *address, size_t bytes);
}

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)

struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct fake_index {
    unsigned x;
};
static fake_index blockIdx, blockDim;
static unsigned fake_first_thread;
#define threadIdx (fake_index{fake_first_thread + (unsigned)fake_lane()})
__attribute__((visibility("hidden"))) long long block_scratch[(48 << 10) / 8];

// Never inlined, and its callers always are, so its return address tells one shuffle from another.
static __attribute__((noinline)) long long fake_meet(unsigned mask, long long value, int from) {
    return fake_exchange(mask, value, from, __builtin_return_address(0));
}
#define __shfl_sync(mask, value, from) fake_meet(mask, value, from)
#define __syncwarp() fake_meet(~0u, 0, 0)

template <class T> static T __ldg(const T *address) {
    fake_read(address, sizeof(T));
    return *address;
}

#define __int_as_float(bits) __builtin_bit_cast(float, (int)(bits))
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)
#define __popc __builtin_popcount
#define atomicAdd(to, value) __sync_fetch_and_add(to, value)

static float widen_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short narrow_half(float value) {
    return __builtin_bit_cast(unsigned short, (_Float16)value);
}

#define FAKE_MATHS(real, suffix)                                                                   \
    static real exp(real x) { return __builtin_exp##suffix(x); }                                   \
    static real expm1(real x) { return __builtin_expm1##suffix(x); }                               \
    static real fabs(real x) { return __builtin_fabs##suffix(x); }                                 \
    static real floor(real x) { return __builtin_floor##suffix(x); }                               \
    static real sqrt(real x) { return __builtin_sqrt##suffix(x); }                                 \
    static real log(real x) { return __builtin_log##suffix(x); }                                   \
    static real log1p(real x) { return __builtin_log1p##suffix(x); }                               \
    static real sin(real x) { return __builtin_sin##suffix(x); }                                   \
    static real cos(real x) { return __builtin_cos##suffix(x); }                                   \
    static real erf(real x) { return __builtin_erf##suffix(x); }                                   \
    static real tanh(real x) { return __builtin_tanh##suffix(x); }                                 \
    static real fmin(real x, real y) { return __builtin_fmin##suffix(x, y); }                      \
    static real fmax(real x, real y) { return __builtin_fmax##suffix(x, y); }                      \
    static real fma(real x, real y, real z) { return __builtin_fma##suffix(x, y, z); }
namespace fake_maths {
FAKE_MATHS(float, f)
FAKE_MATHS(double, )
} // namespace fake_maths
using namespace fake_maths;

// The entry's parameters are laid out from its own signature, as the driver would.
template <class T> static size_t fake_place(size_t &end) {
    end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
    return end - sizeof(T);
}

template <class... T>
static size_t fake_size(void (*)(T...), size_t *first_address, size_t *addresses) {
    size_t end = 0, places[] = {fake_place<T>(end)...};
    bool are_addresses[] = {__is_same(T, void *)...};
    for (size_t i = sizeof...(T); i--;)
        if (are_addresses[i]) *first_address = places[i], ++*addresses;
    return end;
}

template <class... T> static void fake_call(void (*entry)(T...), const char *parameters) {
    struct in_order { // braces evaluate from left to right, as a call's arguments need not
        in_order(void (*call)(T...), T... values) { call(values...); }
    };
    size_t end = 0;
    in_order{entry, *(const T *)(parameters + fake_place<T>(end))...};
}

struct fake_launch {
    unsigned grid, block, shared_bytes;
    size_t bytes;
    alignas(16) char parameters[4096];
};
static const fake_launch *fake_running;

// Blocks go last to first, and shared memory starts as rubbish.
#define FAKE_EXPORTS                                                                               \
    extern "C" size_t fake_measure(size_t *first, size_t *count) {                                 \
        return *count = 0, fake_size(entry, first, count);                                         \
    }                                                                                              \
    extern "C" void fake_run(const fake_launch *launch) {                                          \
        fake_running = launch;                                                                     \
        blockDim.x = launch->block;                                                                \
        for (blockIdx.x = launch->grid; blockIdx.x--;) {                                           \
            __builtin_memset(block_scratch, 0xab, launch->shared_bytes);                           \
            for (fake_first_thread = 0; fake_first_thread < launch->block;                         \
                 fake_first_thread += 32)                                                          \
                fake_run_warp([] { fake_call(entry, fake_running->parameters); });                 \
        }                                                                                          \
    }
