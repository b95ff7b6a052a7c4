/* An Ascend NPU as a device: ACL, and the library that the vendor's compiler made of the kernels.
 */
#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/ascend/custom.h"
#include "backends/ascend/launch.h"
#include "backends/ascend/pool.h"
#include "base/library.h"
#include "launch/readback.h"

#define KERNEL_LIBRARY "libedgewise_ascend.so"

/* A stream holds 2,013 tasks. The vendor's graph engine stops at this many, and so do plans. */
enum { TASKS_PER_STREAM = 1986, BUFFER_OF_910B = 192 << 10, MOST_BLOCKS = 65535 };

typedef struct npu {
    ew_accelerator accelerator;
    ew_ascend_pool pool;
    ew_ascend_customs customs;
    ew_ascend_launch_function *launch;
} npu;

static ew_status count_devices(int32_t *count) {
    uint32_t found = 0;
    EW_TRY(ew_acl_load());
    EW_TRY(EW_ACL(aclrtGetDeviceCount, &found));
    *count = (int32_t)found;
    return found ? EW_OK : EW_FAIL(EW_ERROR_UNSUPPORTED, "ACL finds no NPU");
}

/* It is installed beside the library or extension module that this code is in. */
static ew_status load_kernels(npu *device) {
    char beside[PATH_MAX] = KERNEL_LIBRARY;
    Dl_info own;
    const char *slash = dladdr(&ew_acl, &own) ? strrchr(own.dli_fname, '/') : NULL;
    if (slash)
        (void)snprintf(beside, sizeof beside, "%.*s/" KERNEL_LIBRARY, (int)(slash - own.dli_fname),
                       own.dli_fname);
    ew_ascend_abi_function *abi = NULL;
    const ew_symbol symbols[] = {{"ew_ascend_abi", (void *)&abi},
                                 {"ew_ascend_launch", (void *)&device->launch}};
    const char *const files[] = {beside, KERNEL_LIBRARY, NULL};
    if (ew_library_bind("EDGEWISE_ASCEND_KERNELS", files, symbols, EW_COUNT_OF(symbols)) == EW_OK &&
        abi() == EW_ASCEND_ABI)
        return EW_OK;
    return EW_FAIL(EW_ERROR_UNSUPPORTED, "the Ascend kernels, " KERNEL_LIBRARY
                                         ", are missing or from another version of edgewise: "
                                         "build with -DEDGEWISE_ASCEND=ON where CANN is installed, "
                                         "or set EDGEWISE_ASCEND_KERNELS to their path");
}

/* Architecture 2201. A plain "Ascend910B" is an older chip, and "Ascend910_93" is the Atlas A3. */
static bool is_supported(const char *model) {
    return (strncmp(model, "Ascend910B", 10) == 0 && isdigit((unsigned char)model[10])) ||
           strncmp(model, "Ascend910_93", 12) == 0;
}

static const ew_kernel *find_kernel(const ew_backend *backend, const char *name) {
    (void)backend;
    const ew_kernel *own = ew_kernel_among(ew_ascend_kernels, EW_ASCEND_KEYS, name);
    return own ? own : ew_kernel_among(&ew_readback_kernel, 1, name);
}

static void describe(ew_accelerator *device, const char *model, int64_t cores, int64_t buffer) {
    device->backend = (ew_backend){.find_kernel = find_kernel, .solvers = &ew_ascend_solvers};
    /* Copies take any address, so no tensor needs to be aligned beyond its elements. */
    device->capabilities = (ew_capabilities){.workers = (int32_t)ew_min(cores, EW_ASCEND_MEASURES),
                                             .vector_bytes = 1,
                                             .shared_bytes = (int32_t)buffer};
    device->tasks_per_stream = TASKS_PER_STREAM;
    (void)snprintf(device->model, sizeof device->model, "%s", model);
}

/* ACL's own attribute for this, UBUF_PER_VECTOR_CORE, is 0 on these chips. */
static int64_t buffer_bytes(void) {
    char text[32];
    bool told =
        ew_acl.rtGetSocSpec && ew_acl.rtGetSocSpec("AICoreSpec", "ub_size", text, sizeof text) == 0;
    return told ? ew_min(strtol(text, NULL, 10), BUFFER_OF_910B) : BUFFER_OF_910B;
}

/* Leaves the device as this thread's current one. */
static ew_status examine(int32_t index, npu *device) {
    EW_TRY(EW_ACL(aclrtSetDevice, index));
    const char *model = ew_acl.aclrtGetSocName();
    if (!model || !is_supported(model))
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "ascend:%d must be an Ascend 910B1 or later of architecture 2201, got %s",
                       index, model ? model : "no name");
    int64_t cores = 0, buffer = buffer_bytes();
    char version[ACL_PKG_VERSION_MAX_SIZE] = "";
    EW_TRY(EW_ACL(aclrtGetDeviceInfo, (uint32_t)index, ACL_DEV_ATTR_VECTOR_CORE_NUM, &cores));
    if (cores < 1 || buffer < EW_ASCEND_LEAST_BUFFER)
        return EW_FAIL(
            EW_ERROR_UNSUPPORTED,
            "ascend:%d must have a vector core with %d bytes of unified buffer, got %" PRId64
            " with %" PRId64,
            index, EW_ASCEND_LEAST_BUFFER, cores, buffer);
    const bool told =
        ew_acl.aclsysGetVersionStr && ew_acl.aclsysGetVersionStr((char[]){"runtime"}, version) == 0;
    EW_TRY(EW_ACL(aclrtGetCurrentContext, &device->accelerator.context));
    describe(&device->accelerator, model, cores, buffer);
    (void)snprintf(device->accelerator.software, sizeof device->accelerator.software, "CANN %s",
                   told ? version : "of an unknown version");
    return load_kernels(device);
}

/* NULL if the thread has none, which ACL reports as an error. */
static void *current_context(void) {
    void *context = NULL;
    return ew_acl.aclrtGetCurrentContext(&context) == 0 ? context : NULL;
}

static void leave(ew_accelerator *device, void *previous) {
    if (previous && previous != device->context) ew_acl.aclrtSetCurrentContext(previous);
}

static ew_status enter(ew_accelerator *device, void **previous) {
    *previous = current_context();
    return *previous == device->context ? EW_OK : EW_ACL(aclrtSetCurrentContext, device->context);
}

static ew_status open_device(int32_t index, ew_accelerator **opened) {
    /* Under PyTorch, torch_npu has done this already. */
    int error = ew_acl.aclInit(NULL);
    if (error != ACL_ERROR_REPEAT_INITIALIZE) EW_TRY(ew_acl_status(error, "aclInit"));
    npu *device = calloc(1, sizeof *device);
    if (!device) return EW_FAIL(EW_ERROR_MEMORY, "out of memory for ascend:%d", index);
    void *previous = current_context();
    ew_status status = examine(index, device);
    leave(&device->accelerator, previous);
    if (status != EW_OK) {
        free(device);
        return status;
    }
    pthread_mutex_init(&device->pool.lock, NULL);
    *opened = &device->accelerator;
    return EW_OK;
}

static ew_status imagine(const char *target, ew_accelerator **imagined) {
    if (strncmp(target, "Ascend", 6) != 0) return EW_OK;
    if (strncmp(target, "Ascend910B", 10) != 0 || target[10] < '1' || target[10] > '4' ||
        target[11])
        return EW_FAIL(EW_ERROR_UNSUPPORTED,
                       "the chip must be from Ascend910B1 to Ascend910B4, got '%s'", target);
    if (!(*imagined = calloc(1, sizeof **imagined)))
        return EW_FAIL(EW_ERROR_MEMORY, "out of memory for %s", target);
    describe(*imagined, target, target[10] <= '2' ? 48 : 40, BUFFER_OF_910B);
    (void)snprintf((*imagined)->software, sizeof(*imagined)->software, "not on this machine");
    return EW_OK;
}

static ew_status allocate(ew_accelerator *device, void *stream, int64_t bytes, bool brief,
                          void **handle) {
    return ew_ascend_allocate(&((npu *)device)->pool, stream, bytes, brief, handle);
}

static void release(ew_accelerator *device, void *stream, void *handle, bool brief) {
    (void)stream;
    ew_ascend_release(&((npu *)device)->pool, handle, brief);
}

static uint8_t *address_of(ew_buffer buffer) {
    return buffer.handle ? (uint8_t *)buffer.handle + buffer.offset : NULL;
}

static ew_status finish(ew_accelerator *device, void *stream) {
    (void)device;
    return EW_ACL(aclrtSynchronizeStream, stream);
}

/* Whether a queued copy has finished with the host's memory on return depends on where that came
 * from, so these wait for the stream and then copy at once. */
static ew_status upload(ew_accelerator *device, void *stream, ew_buffer to, const void *from,
                        int64_t bytes) {
    EW_TRY(finish(device, stream));
    return EW_ACL(aclrtMemcpy, address_of(to), (size_t)bytes, from, (size_t)bytes,
                  ACL_MEMCPY_HOST_TO_DEVICE);
}

static ew_status download(ew_accelerator *device, void *stream, void *to, ew_buffer from,
                          int64_t bytes) {
    EW_TRY(finish(device, stream));
    return EW_ACL(aclrtMemcpy, to, (size_t)bytes, address_of(from), (size_t)bytes,
                  ACL_MEMCPY_DEVICE_TO_HOST);
}

static ew_status create_stream(ew_accelerator *device, void **stream) {
    (void)device;
    return EW_ACL(aclrtCreateStream, stream);
}

static void destroy_stream(ew_accelerator *device, void *stream) {
    if (ew_acl.aclrtSynchronizeStream(stream) == 0)
        ew_ascend_forget(&((npu *)device)->pool, stream);
    ew_acl.aclrtDestroyStream(stream);
}

/* Only events of this kind can be recorded again without being reset. */
static ew_status create_event(ew_accelerator *device, void **event) {
    (void)device;
    return EW_ACL(aclrtCreateEventExWithFlag, event, ACL_EVENT_SYNC);
}

static void destroy_event(ew_accelerator *device, void *event) {
    (void)device;
    ew_acl.aclrtDestroyEvent(event);
}

static ew_status record(ew_accelerator *device, void *stream, void *event) {
    (void)device;
    return EW_ACL(aclrtRecordEvent, event, stream);
}

static ew_status await(ew_accelerator *device, void *stream, void *event) {
    (void)device;
    return EW_ACL(aclrtStreamWaitEvent, stream, event);
}

/* EW_ASCEND_KEYS for a user's kernel. */
static int32_t key_of(const ew_kernel *kernel) {
    int32_t key = 0;
    while (key < EW_ASCEND_KEYS && kernel != &ew_ascend_kernels[key]) key++;
    return key;
}

static ew_status load(ew_accelerator *device, const ew_bound_launch *launch) {
    int32_t key = key_of(launch->kernel);
    if (launch->blocks > MOST_BLOCKS)
        return EW_FAIL(EW_ERROR_LIMIT, "a launch of %s on %s must have at most %d blocks, got %d",
                       launch->kernel->name, device->name, MOST_BLOCKS, launch->blocks);
    if (key == EW_ASCEND_KEYS)
        return ew_ascend_load_custom(&((npu *)device)->customs, launch->kernel);
    if (launch->tiling_bytes == (int64_t)ew_ascend_tiling_bytes[key]) return EW_OK;
    return EW_FAIL(EW_ERROR_FORMAT, "a launch of %s must have that kernel's tiling, got another",
                   launch->kernel->name);
}

static ew_status launch_kernel(ew_accelerator *device, void *stream,
                               const ew_bound_launch *launch) {
    npu *own = (npu *)device;
    int32_t key = key_of(launch->kernel);
    uint8_t *args[EW_MAX_ARGS] = {0};
    for (int32_t a = 0; a < launch->arg_count; a++) args[a] = address_of(launch->args[a]);
    if (key == EW_ASCEND_KEYS) return ew_ascend_launch_custom(&own->customs, stream, launch, args);
    return ew_acl_status(own->launch(key, (uint32_t)launch->blocks, stream, launch->tiling, args),
                         launch->kernel->name);
}

const ew_driver ew_ascend_driver = {.name = "ascend",
                                    .kind = EW_DEVICE_ASCEND,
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
                                    .load = load,
                                    .launch = launch_kernel};
