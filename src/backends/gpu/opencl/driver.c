/* OpenCL 1.2 devices, of every platform in turn. Each gets a context and a default queue of its
 * own. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/gpu/opencl/clblast.h"
#include "base/library.h"

/* From cl.h. */
enum {
    TYPE_CPU = 2,
    DEVICE_TYPE = 0x1000,
    COMPUTE_UNITS = 0x1002,
    GROUP_SIZE = 0x1004,
    SINGLE_FP_CONFIG = 0x101b,
    LOCAL_MEM_SIZE = 0x1023,
    DEVICE_NAME = 0x102b,
    DRIVER_VERSION = 0x102d,
    DEVICE_VERSION = 0x102f,
    EXTENSIONS = 0x1030,
    CONTEXT_PLATFORM = 0x1084,
    BUILD_LOG = 0x1183,
    EXACT_DIVISION = 1 << 7,
    READ_WRITE = 1,
    ALLOCATION_FAILURE = -4,
    OUT_OF_HOST_MEMORY = -6,
    INVALID_BUFFER_SIZE = -61,
};

enum { MOST = 64, EXCHANGE_BYTES = 8 * EW_TEAM };

static struct {
    int (*GetPlatformIDs)(unsigned, void **, unsigned *),
        (*GetDeviceIDs)(void *, uint64_t, unsigned, void **, unsigned *);
    int (*GetDeviceInfo)(void *, unsigned, size_t, void *, size_t *);
    void *(*CreateContext)(const intptr_t *, unsigned, void *const *, void *, void *, int *);
    void *(*CreateCommandQueue)(void *, void *, uint64_t, int *),
        *(*CreateBuffer)(void *, uint64_t, size_t, void *, int *);
    void *(*CreateProgramWithSource)(void *, unsigned, const char **, const size_t *, int *),
        *(*CreateKernel)(void *, const char *, int *);
    int (*BuildProgram)(void *, unsigned, void *const *, const char *, void *, void *);
    int (*GetProgramBuildInfo)(void *, void *, unsigned, size_t, void *, size_t *),
        (*SetKernelArg)(void *, unsigned, size_t, const void *);
    int (*EnqueueNDRangeKernel)(void *, void *, unsigned, const size_t *, const size_t *,
                                const size_t *, unsigned, void *const *, void **);
    int (*EnqueueWriteBuffer)(void *, void *, unsigned, size_t, size_t, const void *, unsigned,
                              void *const *, void **);
    int (*EnqueueReadBuffer)(void *, void *, unsigned, size_t, size_t, void *, unsigned,
                             void *const *, void **);
    int (*EnqueueMarkerWithWaitList)(void *, unsigned, void *const *, void **),
        (*EnqueueBarrierWithWaitList)(void *, unsigned, void *const *, void **);
    int (*Flush)(void *), (*Finish)(void *), (*ReleaseContext)(void *),
        (*ReleaseCommandQueue)(void *), (*ReleaseMemObject)(void *), (*ReleaseEvent)(void *),
        (*ReleaseProgram)(void *);
    void *devices[MOST], *platforms[MOST];
    int count;
} cl;

typedef struct opencl {
    ew_gpu gpu;
    void *id, *queue;
    bool exact_division;
} opencl;

static ew_status outcome(const char *call, int result) {
    if (result == ALLOCATION_FAILURE || result == OUT_OF_HOST_MEMORY ||
        result == INVALID_BUFFER_SIZE)
        return EW_FAIL(EW_ERROR_MEMORY, "out of memory on the OpenCL device, in cl%s", call);
    return result ? EW_FAIL(EW_ERROR_DEVICE, "cl%s failed with error %d", call, result) : EW_OK;
}

#define CL(call, ...) outcome(#call, cl.call(__VA_ARGS__))
/* For the calls that return a handle, and their status through `result`. */
#define MAKE(handle, call, ...) ((handle) = cl.call(__VA_ARGS__, &result), outcome(#call, result))
#define SYMBOL(name)                                                                               \
    { "cl" #name, &cl.name }

static ew_status load(void) {
    static const char *const files[] = {"libOpenCL.so.1", "libOpenCL.so", NULL};
    const ew_symbol symbols[] = {SYMBOL(GetPlatformIDs),
                                 SYMBOL(GetDeviceIDs),
                                 SYMBOL(GetDeviceInfo),
                                 SYMBOL(CreateContext),
                                 SYMBOL(CreateCommandQueue),
                                 SYMBOL(CreateBuffer),
                                 SYMBOL(CreateProgramWithSource),
                                 SYMBOL(CreateKernel),
                                 SYMBOL(BuildProgram),
                                 SYMBOL(GetProgramBuildInfo),
                                 SYMBOL(SetKernelArg),
                                 SYMBOL(EnqueueNDRangeKernel),
                                 SYMBOL(EnqueueWriteBuffer),
                                 SYMBOL(EnqueueReadBuffer),
                                 SYMBOL(EnqueueMarkerWithWaitList),
                                 SYMBOL(EnqueueBarrierWithWaitList),
                                 SYMBOL(Flush),
                                 SYMBOL(Finish),
                                 SYMBOL(ReleaseContext),
                                 SYMBOL(ReleaseCommandQueue),
                                 SYMBOL(ReleaseMemObject),
                                 SYMBOL(ReleaseEvent),
                                 SYMBOL(ReleaseProgram)};
    EW_TRY(ew_library_bind("EDGEWISE_OPENCL", files, symbols, EW_COUNT_OF(symbols)));
    void *platforms[MOST];
    unsigned count = 0;
    if (cl.GetPlatformIDs(MOST, platforms, &count)) count = 0;
    for (unsigned p = 0, found = 0; p < count && p < MOST && cl.count < MOST; p++) {
        if (cl.GetDeviceIDs(platforms[p], UINT32_MAX, (unsigned)(MOST - cl.count),
                            cl.devices + cl.count, &found))
            continue;
        for (; found && cl.count < MOST; found--) cl.platforms[cl.count++] = platforms[p];
    }
    return cl.count
               ? EW_OK
               : EW_FAIL(EW_ERROR_UNSUPPORTED,
                         "no OpenCL platform has a device: install its vendor's driver, or PoCL");
}

static ew_status count_devices(int32_t *count) {
    static ew_loader loader = {load, PTHREAD_ONCE_INIT};
    EW_TRY(ew_load_once(&loader));
    *count = cl.count;
    return EW_OK;
}

static ew_status report_build(const opencl *device, void *program, const char *name) {
    size_t bytes = 0;
    char *log = cl.GetProgramBuildInfo(program, device->id, BUILD_LOG, 0, NULL, &bytes)
                    ? NULL
                    : calloc(bytes + 1, 1);
    if (log) cl.GetProgramBuildInfo(program, device->id, BUILD_LOG, bytes, log, NULL);
    ew_set_error("%s could not compile the kernel %s: %s", device->gpu.accelerator.name, name,
                 log ? log : "");
    free(log);
    return EW_ERROR_DEVICE;
}

/* The platforms keep disk caches of their own. */
static ew_status build(ew_gpu *gpu, const char *name, const char *source, void **function) {
    const opencl *device = (const opencl *)gpu;
    void *program = NULL;
    int result = 0;
    EW_TRY(MAKE(program, CreateProgramWithSource, gpu->accelerator.context, 1, &source, NULL));
    /* PoCL 3.1's vectoriser gives wrong results for these kernels, and takes minutes to do so. */
    char options[128];
    (void)snprintf(options, sizeof options, "-cl-std=CL1.2 -w%s%s",
                   device->exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
                   gpu->unspecialised ? " -cl-opt-disable" : "");
    ew_status status = cl.BuildProgram(program, 1, &device->id, options, NULL, NULL)
                           ? report_build(device, program, name)
                           : MAKE(*function, CreateKernel, program, "entry");
    cl.ReleaseProgram(program);
    return status;
}

#define ASK(what, into) EW_TRY(CL(GetDeviceInfo, device->id, what, sizeof(into), &(into), NULL))

static ew_status ask_device(opencl *device) {
    char name[256], version[256], driver[256], extensions[1 << 14];
    uint64_t type = 0, local = 0, single = 0;
    uint32_t units = 0;
    size_t group = 0;
    ASK(DEVICE_NAME, name);
    ASK(DEVICE_VERSION, version);
    ASK(DRIVER_VERSION, driver);
    ASK(EXTENSIONS, extensions);
    ASK(DEVICE_TYPE, type);
    ASK(LOCAL_MEM_SIZE, local);
    ASK(SINGLE_FP_CONFIG, single);
    ASK(COMPUTE_UNITS, units);
    ASK(GROUP_SIZE, group);
    if (strncmp(version, "OpenCL 1.2", 10) < 0 || group < EW_TEAM)
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "%.100s has %.100s and work-groups of %zu, and edgewise needs 1.2 and %d: "
                       "update its driver, or use the cpu back end",
                       name, version, group, EW_TEAM);
    ew_accelerator *about = &device->gpu.accelerator;
    (void)snprintf(about->model, sizeof about->model, "%.127s", name);
    (void)snprintf(about->software, sizeof about->software, "%.100s, driver %.50s", version,
                   driver);
    about->capabilities.workers = (int32_t)units * (type & TYPE_CPU ? 1 : 16);
    about->capabilities.shared_bytes = (int32_t)ew_min((int64_t)local, 1 << 20) - EXCHANGE_BYTES;
    about->capabilities.features =
        (strstr(extensions, "cl_khr_fp64") ? EW_FEATURE_FLOAT64 : 0) |
        (strstr(extensions, "cl_khr_fp16") ? EW_FEATURE_FLOAT16_ARITHMETIC : 0);
    device->gpu.unspecialised = type & TYPE_CPU;
    device->exact_division = single & EXACT_DIVISION;
    return EW_OK;
}

static ew_status create_stream(ew_accelerator *device, void **stream) {
    int result = 0;
    return MAKE(*stream, CreateCommandQueue, device->context, ((opencl *)device)->id, 0);
}

static ew_status open_device(int32_t index, ew_accelerator **opened) {
    opencl *device = (opencl *)ew_gpu_create(sizeof *device);
    if (!device) return EW_ERROR_MEMORY;
    ew_accelerator *about = &device->gpu.accelerator;
    device->id = cl.devices[index];
    device->gpu.build = build;
    device->gpu.require_blas = ew_clblast_require;
    const intptr_t properties[] = {CONTEXT_PLATFORM, (intptr_t)cl.platforms[index], 0};
    int result = 0;
    ew_status status = ask_device(device);
    if (status == EW_OK)
        status = MAKE(about->context, CreateContext, properties, 1, &device->id, NULL, NULL);
    if (status == EW_OK) status = create_stream(about, &device->queue);
    if (status == EW_OK) return *opened = about, EW_OK;
    if (about->context) cl.ReleaseContext(about->context);
    free(device);
    return status;
}

static ew_status enter(ew_accelerator *device, void **previous) {
    return (void)device, (void)previous, EW_OK;
}
static void leave(ew_accelerator *device, void *previous) { (void)device, (void)previous; }

static void *queue_of(const ew_accelerator *device, void *stream) {
    return stream ? stream : ((const opencl *)device)->queue;
}

/* A released object lasts until the commands that use it have ended. */
static ew_status allocate(ew_accelerator *device, void *stream, int64_t bytes, bool brief,
                          void **handle) {
    (void)stream, (void)brief;
    int result = 0;
    return MAKE(*handle, CreateBuffer, device->context, READ_WRITE, (size_t)bytes, NULL);
}

static void release(ew_accelerator *device, void *stream, void *handle, bool brief) {
    (void)device, (void)stream, (void)brief;
    cl.ReleaseMemObject(handle);
}

static ew_status upload(ew_accelerator *device, void *stream, ew_buffer to, const void *from,
                        int64_t bytes) {
    return CL(EnqueueWriteBuffer, queue_of(device, stream), to.handle, true, (size_t)to.offset,
              (size_t)bytes, from, 0, NULL, NULL);
}

static ew_status download(ew_accelerator *device, void *stream, void *to, ew_buffer from,
                          int64_t bytes) {
    return CL(EnqueueReadBuffer, queue_of(device, stream), from.handle, true, (size_t)from.offset,
              (size_t)bytes, to, 0, NULL, NULL);
}

static void destroy_stream(ew_accelerator *device, void *stream) {
    (void)device, cl.ReleaseCommandQueue(stream);
}

/* OpenCL's events happen once, so ours is a place for the latest. */
static ew_status create_event(ew_accelerator *device, void **event) {
    (void)device;
    *event = ew_allocate_zeros(ew_allocator_of(NULL), 1, sizeof(void *));
    return *event ? EW_OK : EW_ERROR_MEMORY;
}

static void forget(void **latest) {
    if (*latest) cl.ReleaseEvent(*latest);
    *latest = NULL;
}

static void destroy_event(ew_accelerator *device, void *event) {
    (void)device;
    forget(event);
    free(event);
}

/* Another queue may wait only for a command that has been flushed. */
static ew_status record(ew_accelerator *device, void *stream, void *event) {
    forget(event);
    EW_TRY(CL(EnqueueMarkerWithWaitList, queue_of(device, stream), 0, NULL, event));
    return CL(Flush, queue_of(device, stream));
}

static ew_status await(ew_accelerator *device, void *stream, void *event) {
    return *(void **)event
               ? CL(EnqueueBarrierWithWaitList, queue_of(device, stream), 1, event, NULL)
               : EW_OK;
}

static ew_status finish(ew_accelerator *device, void *stream) {
    return CL(Finish, queue_of(device, stream));
}

static ew_status load_launch(ew_accelerator *device, const ew_bound_launch *launch) {
    ew_gpu_program *program = NULL;
    return launch->kernel == &ew_gpu_product_kernel
               ? ew_clblast_require()
               : ew_gpu_program_of((ew_gpu *)device, launch, &program);
}

static ew_status enqueue(void *queue, void *kernel, const ew_bound_launch *launch) {
    EW_TRY(CL(SetKernelArg, kernel, 0, (size_t)launch->tiling_bytes, launch->tiling));
    EW_TRY(CL(SetKernelArg, kernel, 1, (size_t)ew_max(launch->scratch_bytes, 8), NULL));
    for (unsigned a = 0; a < (unsigned)launch->arg_count; a++) {
        EW_TRY(CL(SetKernelArg, kernel, 2 + 2 * a, sizeof(void *), &launch->args[a].handle));
        EW_TRY(CL(SetKernelArg, kernel, 3 + 2 * a, sizeof(int64_t), &launch->args[a].offset));
    }
    size_t team = EW_TEAM, all = team * (size_t)launch->blocks;
    return CL(EnqueueNDRangeKernel, queue, kernel, 1, NULL, &all, &team, 0, NULL, NULL);
}

static ew_status launch_kernel(ew_accelerator *device, void *stream,
                               const ew_bound_launch *launch) {
    if (launch->kernel == &ew_gpu_product_kernel)
        return ew_clblast_multiply(queue_of(device, stream), launch);
    ew_gpu_program *program = NULL;
    EW_TRY(ew_gpu_program_of((ew_gpu *)device, launch, &program));
    pthread_mutex_lock(&program->lock);
    ew_status status = enqueue(queue_of(device, stream), program->function, launch);
    pthread_mutex_unlock(&program->lock);
    return status;
}

const ew_driver ew_opencl_driver = {
    .name = "opencl",
    .kind = EW_DEVICE_OPENCL,
    .count = count_devices,
    .open = open_device,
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
    .load = load_launch,
    .launch = launch_kernel,
};
