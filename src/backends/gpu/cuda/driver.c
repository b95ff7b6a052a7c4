/* NVIDIA's cards, through the driver API, in each one's primary context, which is PyTorch's too. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/gpu/cuda/cuda.h"
#include "base/library.h"

/* From cuda.h. */
enum {
    OUT_OF_MEMORY = 2,
    STREAM_NON_BLOCKING = 1,
    EVENT_DISABLE_TIMING = 2,
    EVENT_WAIT_EXTERNAL = 1,
    MOST_PARAMETER_BYTES = 4096
};
enum {
    SHARED_PER_BLOCK = 8,
    MULTIPROCESSORS = 16,
    CAPABILITY_MAJOR = 75,
    CAPABILITY_MINOR = 76,
    POOLS_SUPPORTED = 115
};

enum { TEAMS_PER_BLOCK = 4 }; /* as entry.cl promises */

static struct {
    int (*Init)(unsigned), (*DriverGetVersion)(int *), (*GetErrorName)(int, const char **);
    int (*DeviceGetCount)(int *), (*DeviceGet)(int *, int), (*DeviceGetName)(char *, int, int),
        (*DeviceGetAttribute)(int *, int, int);
    int (*DevicePrimaryCtxRetain)(void **, int), (*CtxPushCurrent_v2)(void *),
        (*CtxPopCurrent_v2)(void **);
    int (*MemAlloc_v2)(void **, size_t), (*MemFree_v2)(void *),
        (*MemAllocAsync)(void **, size_t, void *), (*MemFreeAsync)(void *, void *);
    int (*MemcpyHtoDAsync_v2)(void *, const void *, size_t, void *),
        (*MemcpyDtoHAsync_v2)(void *, const void *, size_t, void *);
    int (*StreamCreate)(void **, unsigned), (*StreamDestroy_v2)(void *),
        (*StreamSynchronize)(void *), (*StreamWaitEvent)(void *, void *, unsigned);
    int (*StreamIsCapturing)(void *, int *);
    int (*EventCreate)(void **, unsigned), (*EventDestroy_v2)(void *),
        (*EventRecord)(void *, void *);
    int (*ModuleLoadData)(void **, const void *),
        (*ModuleGetFunction)(void **, void *, const char *);
    int (*LaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, void *, void **, void **);
    int count, version;
} cu;

static ew_status outcome(const char *call, int result) {
    if (!result) return EW_OK;
    const char *name = NULL;
    if (cu.GetErrorName(result, &name)) name = "an unknown error";
    if (result == OUT_OF_MEMORY)
        return EW_FAIL(EW_ERROR_MEMORY, "out of memory on the GPU, in cu%s", call);
    return EW_FAIL(EW_ERROR_DEVICE, "cu%s failed with %s (%d)", call, name, result);
}

#define CU(call, ...) outcome(#call, cu.call(__VA_ARGS__))
#define SYMBOL(name)                                                                               \
    { "cu" #name, &cu.name }

static ew_status load(void) {
    static const char *const files[] = {"libcuda.so.1", NULL};
    const ew_symbol symbols[] = {SYMBOL(Init),
                                 SYMBOL(DriverGetVersion),
                                 SYMBOL(GetErrorName),
                                 SYMBOL(DeviceGetCount),
                                 SYMBOL(DeviceGet),
                                 SYMBOL(DeviceGetName),
                                 SYMBOL(DeviceGetAttribute),
                                 SYMBOL(DevicePrimaryCtxRetain),
                                 SYMBOL(CtxPushCurrent_v2),
                                 SYMBOL(CtxPopCurrent_v2),
                                 SYMBOL(MemAlloc_v2),
                                 SYMBOL(MemFree_v2),
                                 SYMBOL(MemAllocAsync),
                                 SYMBOL(MemFreeAsync),
                                 SYMBOL(MemcpyHtoDAsync_v2),
                                 SYMBOL(MemcpyDtoHAsync_v2),
                                 SYMBOL(StreamCreate),
                                 SYMBOL(StreamDestroy_v2),
                                 SYMBOL(StreamSynchronize),
                                 SYMBOL(StreamWaitEvent),
                                 SYMBOL(StreamIsCapturing),
                                 SYMBOL(EventCreate),
                                 SYMBOL(EventDestroy_v2),
                                 SYMBOL(EventRecord),
                                 SYMBOL(ModuleLoadData),
                                 SYMBOL(ModuleGetFunction),
                                 SYMBOL(LaunchKernel)};
    if (sizeof(void *) != 8) return EW_FAIL(EW_ERROR_UNSUPPORTED, "CUDA needs a 64-bit process");
    EW_TRY(ew_library_bind("EDGEWISE_CUDA", files, symbols, EW_COUNT_OF(symbols)));
    EW_TRY(CU(Init, 0));
    EW_TRY(CU(DriverGetVersion, &cu.version));
    EW_TRY(CU(DeviceGetCount, &cu.count));
    return cu.count ? EW_OK : EW_FAIL(EW_ERROR_UNSUPPORTED, "NVIDIA's driver finds no card");
}

static ew_status count_devices(int32_t *count) {
    static ew_loader loader = {load, PTHREAD_ONCE_INIT};
    if (ew_load_once(&loader) != EW_OK) return EW_ERROR_UNSUPPORTED; /* whichever call failed */
    *count = cu.count;
    return EW_OK;
}

/* A module stays loaded for as long as the process lasts, as its context does. */
static ew_status build(ew_gpu *gpu, const char *name, const char *source, void **function) {
    void *image = NULL, *module = NULL;
    EW_TRY(ew_nvrtc_compile(name, source, ((ew_cuda *)gpu)->architecture, &image, NULL));
    ew_status status = CU(ModuleLoadData, &module, image);
    free(image);
    if (status == EW_OK) return CU(ModuleGetFunction, function, module, "entry");
    /* The likeliest cause is a compiler of a later major version than the driver. */
    ew_prefix_error("%s, with %s, could not load the kernel %s", gpu->accelerator.name,
                    gpu->accelerator.software, name);
    return status;
}

/* What follows from the architecture, by the programming guide's table of compute capabilities. */
static ew_status describe(const char *card, int architecture, ew_cuda **made) {
    if (architecture < EW_PASCAL)
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "%s (sm_%d) is older than Pascal (sm_60), the first that edgewise has "
                       "kernels for: use the cpu back end",
                       card, architecture);
    ew_cuda *cuda = *made = (ew_cuda *)ew_gpu_create(sizeof *cuda);
    if (!cuda) return EW_ERROR_MEMORY;
    cuda->architecture = architecture;
    cuda->gpu.build = build;
    cuda->gpu.require_blas = ew_cublas_require;
    ew_accelerator *device = &cuda->gpu.accelerator;
    (void)snprintf(device->model, sizeof device->model, "%.100s (sm_%d)", card, architecture);
    device->capabilities.workers = 1;
    device->capabilities.shared_bytes = 48 << 10;
    device->capabilities.features = EW_FEATURE_FLOAT64 | EW_FEATURE_FLOAT_ATOMICS |
                                    (architecture != 61 ? EW_FEATURE_FLOAT16_ARITHMETIC : 0) |
                                    (architecture >= 80 ? EW_FEATURE_BFLOAT16_ARITHMETIC : 0);
    return EW_OK;
}

static ew_status imagine(const char *target, ew_accelerator **imagined) {
    if (strncmp(target, "sm_", 3) != 0) return EW_OK;
    char *end = NULL;
    long architecture = strtol(target + 3, &end, 10);
    if (*end || architecture < 10 || architecture > 999)
        return EW_FAIL(EW_ERROR_ARGUMENT, "a target must be such as sm_61, got '%s'", target);
    ew_cuda *cuda = NULL;
    EW_TRY(describe("a card that need not be here", (int)architecture, &cuda));
    ew_accelerator *device = *imagined = &cuda->gpu.accelerator;
    if (ew_nvrtc_require(cuda->architecture, device->software, sizeof device->software) != EW_OK)
        (void)snprintf(device->software, sizeof device->software, "on this machine, %s",
                       ew_last_error());
    return EW_OK;
}

static ew_status ask_card(ew_cuda *cuda, int card) {
    ew_accelerator *device = &cuda->gpu.accelerator;
    char compiler[32];
    int pools = 0, multiprocessors = 0;
    ew_status status = ew_nvrtc_require(cuda->architecture, compiler, sizeof compiler);
    if (status != EW_OK) return ew_prefix_error("%s", device->model), status;
    (void)snprintf(device->software, sizeof device->software, "CUDA %d.%d driver, %s",
                   cu.version / 1000, cu.version % 1000 / 10, compiler);
    EW_TRY(CU(DeviceGetAttribute, &device->capabilities.shared_bytes, SHARED_PER_BLOCK, card));
    EW_TRY(CU(DeviceGetAttribute, &multiprocessors, MULTIPROCESSORS, card));
    EW_TRY(CU(DeviceGetAttribute, &pools, POOLS_SUPPORTED, card));
    cuda->has_pools = pools;
    device->capabilities.workers = 32 * multiprocessors; /* warps that each can hold, at least */
    return CU(DevicePrimaryCtxRetain, &device->context, card);
}

static ew_status open_device(int32_t index, ew_accelerator **opened) {
    int card = 0, major = 0, minor = 0;
    char name[100] = "";
    EW_TRY(CU(DeviceGet, &card, index));
    EW_TRY(CU(DeviceGetName, name, sizeof name, card));
    EW_TRY(CU(DeviceGetAttribute, &major, CAPABILITY_MAJOR, card));
    EW_TRY(CU(DeviceGetAttribute, &minor, CAPABILITY_MINOR, card));
    ew_cuda *cuda = NULL;
    EW_TRY(describe(name, 10 * major + minor, &cuda));
    ew_status status = ask_card(cuda, card);
    if (status != EW_OK) return free(cuda), status;
    *opened = &cuda->gpu.accelerator;
    return EW_OK;
}

static ew_status enter(ew_accelerator *device, void **previous) {
    return *previous = NULL, CU(CtxPushCurrent_v2, device->context);
}

/* This and the other undoings have no one to tell of a failure, which the next call will meet too.
 */
static void leave(ew_accelerator *device, void *previous) {
    (void)device, cu.CtxPopCurrent_v2(&previous);
}

/* cuMemFree waits for the device, so workspace comes from a pool wherever there is one. */
static ew_status allocate(ew_accelerator *device, void *stream, int64_t bytes, bool brief,
                          void **handle) {
    ew_status status = brief && ((ew_cuda *)device)->has_pools
                           ? CU(MemAllocAsync, handle, (size_t)bytes, stream)
                           : CU(MemAlloc_v2, handle, (size_t)bytes);
    if (status != EW_OK) *handle = NULL;
    return status;
}

static void release(ew_accelerator *device, void *stream, void *handle, bool brief) {
    if (brief && ((ew_cuda *)device)->has_pools) {
        cu.MemFreeAsync(handle, stream);
        return;
    }
    if (brief) cu.StreamSynchronize(stream);
    cu.MemFree_v2(handle);
}

/* A captured copy would go to or from host memory that is long gone by the replay. */
static ew_status refuse_capture(void *stream) {
    int capturing = 0;
    EW_TRY(CU(StreamIsCapturing, stream, &capturing));
    if (!capturing) return EW_OK;
    return EW_FAIL(
        EW_ERROR_DEVICE,
        "a CUDA graph cannot capture this call, which copies to or from the host: "
        "run it once beforehand, and leave out operators that check an index or lengths");
}

static ew_status upload(ew_accelerator *device, void *stream, ew_buffer to, const void *from,
                        int64_t bytes) {
    EW_TRY(refuse_capture(stream));
    return (void)device, CU(MemcpyHtoDAsync_v2, ew_cuda_address(to), from, (size_t)bytes, stream);
}

static ew_status finish(ew_accelerator *device, void *stream) {
    return (void)device, CU(StreamSynchronize, stream);
}

static ew_status download(ew_accelerator *device, void *stream, void *to, ew_buffer from,
                          int64_t bytes) {
    EW_TRY(refuse_capture(stream));
    EW_TRY(CU(MemcpyDtoHAsync_v2, to, ew_cuda_address(from), (size_t)bytes, stream));
    return finish(device, stream);
}

/* A blocking stream would take turns with the default one, and so never run beside it. */
static ew_status create_stream(ew_accelerator *device, void **stream) {
    return (void)device, CU(StreamCreate, stream, STREAM_NON_BLOCKING);
}
static void destroy_stream(ew_accelerator *device, void *stream) {
    (void)device, cu.StreamDestroy_v2(stream);
}
static ew_status create_event(ew_accelerator *device, void **event) {
    return (void)device, CU(EventCreate, event, EVENT_DISABLE_TIMING);
}
static void destroy_event(ew_accelerator *device, void *event) {
    (void)device, cu.EventDestroy_v2(event);
}
static ew_status record(ew_accelerator *device, void *stream, void *event) {
    return (void)device, CU(EventRecord, event, stream);
}
static ew_status await(ew_accelerator *device, void *stream, void *event) {
    return (void)device, CU(StreamWaitEvent, stream, event, 0);
}

static ew_status await_outside(ew_accelerator *device, void *stream, void *event) {
    return (void)device, CU(StreamWaitEvent, stream, event, EVENT_WAIT_EXTERNAL);
}
static bool is_capturing(ew_accelerator *device, void *stream) {
    int status = 0;
    return (void)device, cu.StreamIsCapturing(stream, &status) == 0 && status;
}

/* The entry's parameters: two int32, an address for each argument, and the tiling. */
static size_t parameter_bytes(const ew_bound_launch *launch) {
    return 8 + 8 * (size_t)launch->arg_count + (size_t)launch->tiling_bytes;
}

static ew_status load_launch(ew_accelerator *device, const ew_bound_launch *launch) {
    if (launch->kernel == &ew_gpu_product_kernel) return ew_cublas_require();
    if (parameter_bytes(launch) > MOST_PARAMETER_BYTES)
        return EW_FAIL(
            EW_ERROR_LIMIT,
            "the kernel %s must have a tiling and arguments of at most %d bytes, got %zu",
            launch->kernel->name, MOST_PARAMETER_BYTES, parameter_bytes(launch));
    ew_gpu_program *program = NULL;
    return ew_gpu_program_of((ew_gpu *)device, launch, &program);
}

static ew_status launch_kernel(ew_accelerator *device, void *stream,
                               const ew_bound_launch *launch) {
    if (launch->kernel == &ew_gpu_product_kernel)
        return ew_cublas_multiply((ew_cuda *)device, stream, launch);
    ew_gpu_program *program = NULL;
    EW_TRY(ew_gpu_program_of((ew_gpu *)device, launch, &program));
    struct {
        int32_t teams, scratch_bytes;
        void *rest[MOST_PARAMETER_BYTES / 8 - 1];
    } parameters;
    parameters.teams = launch->blocks;
    parameters.scratch_bytes = (int32_t)launch->scratch_bytes;
    for (int32_t a = 0; a < launch->arg_count; a++)
        parameters.rest[a] = ew_cuda_address(launch->args[a]);
    memcpy(&parameters.rest[launch->arg_count], launch->tiling, (size_t)launch->tiling_bytes);
    size_t bytes = parameter_bytes(launch);
    void *extra[] = {(void *)1, &parameters, (void *)2, &bytes,
                     NULL}; /* CU_LAUNCH_PARAM_BUFFER_POINTER and _SIZE */
    int64_t teams = ew_min(TEAMS_PER_BLOCK,
                           device->capabilities.shared_bytes / ew_max(launch->scratch_bytes, 1));
    return CU(LaunchKernel, program->function, (unsigned)ew_ceil_div(launch->blocks, teams), 1, 1,
              (unsigned)teams * EW_TEAM, 1, 1, (unsigned)(teams * launch->scratch_bytes), stream,
              NULL, extra);
}

const ew_driver ew_cuda_driver = {
    .name = "cuda",
    .kind = EW_DEVICE_CUDA,
    .count = count_devices,
    .open = open_device,
    .imagine = imagine,
    .enter = enter,
    .leave = leave,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record = record,
    .wait = await,
    .finish = finish,
    .is_capturing = is_capturing,
    .wait_outside = await_outside,
    .load = load_launch,
    .launch = launch_kernel,
};
