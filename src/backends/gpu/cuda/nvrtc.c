/* Compiling with NVRTC: the one that the process already has, which is PyTorch's, or else any. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/gpu/cuda/cuda.h"
#include "base/library.h"
#include "device/cache.h"

enum { MOST_ARCHITECTURES = 64 };

static struct {
    int (*Version)(int *major, int *minor);
    int (*GetNumSupportedArchs)(int *count);
    int (*GetSupportedArchs)(int *ascending);
    int (*CreateProgram)(void **program, const char *source, const char *name, int headers,
                         const char *const *texts, const char *const *names);
    int (*CompileProgram)(void *program, int count, const char *const *options);
    int (*GetCUBINSize)(void *, size_t *), (*GetPTXSize)(void *, size_t *),
        (*GetProgramLogSize)(void *, size_t *);
    int (*GetCUBIN)(void *, char *), (*GetPTX)(void *, char *), (*GetProgramLog)(void *, char *);
    int (*DestroyProgram)(void **program);
    int architectures[MOST_ARCHITECTURES], count;
    char version[32];
} nvrtc;

#define SYMBOL(name)                                                                               \
    { "nvrtc" #name, &nvrtc.name }

static ew_status load(void) {
    /* 12 before 13, for it serves more cards. */
    static const char *const files[] = {"libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so.11.2",
                                        "libnvrtc.so", NULL};
    const ew_symbol symbols[] = {
        SYMBOL(Version),       SYMBOL(GetNumSupportedArchs), SYMBOL(GetSupportedArchs),
        SYMBOL(CreateProgram), SYMBOL(CompileProgram),       SYMBOL(GetCUBINSize),
        SYMBOL(GetPTXSize),    SYMBOL(GetProgramLogSize),    SYMBOL(GetCUBIN),
        SYMBOL(GetPTX),        SYMBOL(GetProgramLog),        SYMBOL(DestroyProgram)};
    EW_TRY(ew_library_bind("EDGEWISE_NVRTC", files, symbols, EW_COUNT_OF(symbols)));
    int major = 0, minor = 0;
    if (nvrtc.Version(&major, &minor) || nvrtc.GetNumSupportedArchs(&nvrtc.count) ||
        nvrtc.count < 1 || nvrtc.count > MOST_ARCHITECTURES ||
        nvrtc.GetSupportedArchs(nvrtc.architectures))
        return EW_FAIL(EW_ERROR_DEVICE, "NVRTC does not say which cards it compiles for");
    (void)snprintf(nvrtc.version, sizeof nvrtc.version, "NVRTC %d.%d", major, minor);
    return EW_OK;
}

/* The newest that is no newer than the card, or 0. */
static int nearest(int architecture) {
    int found = 0;
    for (int a = 0; a < nvrtc.count && nvrtc.architectures[a] <= architecture; a++)
        found = nvrtc.architectures[a];
    return found;
}

ew_status ew_nvrtc_require(int architecture, char *version, size_t bytes) {
    static ew_loader loader = {load, PTHREAD_ONCE_INIT};
    EW_TRY(ew_load_once(&loader));
    if (version) (void)snprintf(version, bytes, "%s", nvrtc.version);
    if (nearest(architecture)) return EW_OK;
    return EW_FAIL(EW_ERROR_UNSUPPORTED,
                   "%s compiles for sm_%d and later only: install a PyTorch built for CUDA 12, or "
                   "set EDGEWISE_NVRTC to a libnvrtc.so.12",
                   nvrtc.version, nvrtc.architectures[0]);
}

/* For free(); NULL if NVRTC or memory fails. */
static char *take(void *program, int (*measure)(void *, size_t *), int (*get)(void *, char *),
                  size_t *bytes) {
    char *text = measure(program, bytes) == 0 ? calloc(*bytes + 1, 1) : NULL;
    if (!text || get(program, text) == 0) return text;
    free(text);
    return NULL;
}

ew_status ew_nvrtc_compile(const char *name, const char *source, int architecture, void **image,
                           char **log) {
    EW_TRY(ew_nvrtc_require(architecture, NULL, 0));
    bool exact = nearest(architecture) == architecture;
    char target[48];
    (void)snprintf(target, sizeof target, "--gpu-architecture=%s_%d", exact ? "sm" : "compute",
                   nearest(architecture));
    /* A multiply and an add are fused only where a kernel says so, which keeps its passes' bits
     * alike. Warnings would push an error out of the message. */
    const char *const options[] = {target, "--fmad=false", "--disable-warnings",
                                   "--ptxas-options=-v"},
                      *const key[] = {nvrtc.version, target, options[1], source, NULL};
    size_t bytes = 0, log_bytes = 0;
    *image = log ? NULL : ew_cache_get(key, &bytes);
    if (*image) return EW_OK;
    void *program = NULL;
    if (nvrtc.CreateProgram(&program, source, "kernel.cu", 0, NULL, NULL))
        return EW_FAIL(EW_ERROR_DEVICE, "NVRTC could not start on the kernel %s", name);
    if (nvrtc.CompileProgram(program, log ? 4 : 3, options) == 0)
        *image = exact ? take(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN, &bytes)
                       : take(program, nvrtc.GetPTXSize, nvrtc.GetPTX, &bytes);
    char *text = take(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog, &log_bytes);
    nvrtc.DestroyProgram(&program);
    if (!*image)
        ew_set_error("%s could not compile the kernel %s: %s", nvrtc.version, name,
                     text ? text : "");
    if (*image && !log) ew_cache_put(key, *image, bytes);
    if (log)
        *log = text;
    else
        free(text);
    return *image ? EW_OK : EW_ERROR_DEVICE;
}
