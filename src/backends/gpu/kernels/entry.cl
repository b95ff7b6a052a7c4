/* The entry point around every kernel. The host defines BODY, TILING_BYTES and EACH_ARG. */
typedef char the_tiling_has_the_size_that_the_host_gave[sizeof(tiling) == TILING_BYTES ? 1 : -1];

typedef struct padded_tiling {
    char first;
    tiling t;
} padded_tiling;
typedef char
    the_tiling_has_no_field_wider_than_8_bytes[sizeof(padded_tiling) <= TILING_BYTES + 8 ? 1 : -1];

#ifdef __OPENCL_VERSION__

/* A buffer is no address, and so comes with an offset. */
#define PARAMETER(i) , GLOBAL char *buffer##i, const int64_t offset##i
#define ADDRESS(i) buffer##i ? buffer##i + offset##i : (GLOBAL char *)0,

__kernel __attribute__((reqd_work_group_size(EW_TEAM, 1, 1))) void
entry(const tiling given, SHARED int64_t *scratch EACH_ARG(PARAMETER)) {
    SHARED int64_t exchange[EW_TEAM];
    const tiling t = given;
    GLOBAL void *const args[] = {EACH_ARG(ADDRESS)};
    team me = {(int64_t)get_group_id(0), (int32_t)get_local_id(0), scratch, exchange};
    BODY(me, &t, args);
}

#else

#define PARAMETER(i) , void *address##i
#define ADDRESS(i) address##i,

extern __shared__ int64_t block_scratch[];

/* A block is up to four teams, which have nothing to do with each other. Told that three blocks on
 * a multiprocessor are enough, the compiler does not spill to fit one more. */
extern "C" __global__ void __launch_bounds__(4 * EW_TEAM, 3)
    entry(const int32_t teams, const int32_t scratch_bytes EACH_ARG(PARAMETER), const tiling t) {
    void *const args[] = {EACH_ARG(ADDRESS)};
    int32_t within = (int32_t)threadIdx.x / EW_TEAM;
    team me = {(int64_t)blockIdx.x * (blockDim.x / EW_TEAM) + within,
               (int32_t)threadIdx.x % EW_TEAM, (char *)block_scratch + within * scratch_bytes, 0};
    if (me.index < teams) BODY(me, &t, args);
}

#endif
