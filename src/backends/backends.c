/* The list of back ends, and the choice among them. */
#include "backends/backends.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/ascend/acl.h"
#include "backends/cpu/cpu.h"
#include "backends/gpu/gpu.h"
#include "backends/reference/reference.h"

/* Best first. */
static const ew_backend *const backends[] = {
#ifdef EW_HAVE_AVX512
    &ew_cpu_avx512,
#endif
#ifdef EW_HAVE_AVX2
    &ew_cpu_avx2,
#endif
#ifdef EW_HAVE_NEON
    &ew_cpu_neon,
#endif
#ifdef EW_HAVE_PORTABLE
    &ew_cpu_portable,
#endif
    &ew_reference,
};

static const ew_driver *const drivers[] = {&ew_cuda_driver, &ew_opencl_driver, &ew_ascend_driver,
                                           NULL};

enum { MOST_DEVICES = 64 };

const ew_driver *ew_driver_at(int index) { return drivers[index]; }

/* `number` is what follows the driver's name: nothing, or a colon and an index. */
static ew_status open_device(int d, const char *number, ew_self_test *self_test,
                             const ew_backend **found) {
    static ew_accelerator *opened[EW_COUNT_OF(drivers)][MOST_DEVICES];
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int32_t count = 0;
    EW_TRY(drivers[d]->count(&count));
    char *end = (char *)number;
    long index = number[0] == ':' && number[1] ? strtol(number + 1, &end, 10) : 0;
    if (*end || index < 0 || index >= ew_min(count, MOST_DEVICES))
        return EW_FAIL(EW_ERROR_UNSUPPORTED, "the device must be from %s:0 to %s:%d, got '%s%s'",
                       drivers[d]->name, drivers[d]->name, count - 1, drivers[d]->name, number);
    pthread_mutex_lock(&lock);
    ew_accelerator *device = opened[d][index];
    ew_status status = device ? EW_OK : drivers[d]->open((int32_t)index, &device);
    if (status == EW_OK && !opened[d][index]) {
        ew_accelerator_adopt(opened[d][index] = device, drivers[d], (int32_t)index);
        device->self_test = self_test;
    }
    pthread_mutex_unlock(&lock);
    if (status == EW_OK) *found = &device->backend;
    return status;
}

static const ew_backend *available(int32_t index) {
    for (int i = 0; i < EW_COUNT_OF(backends); i++)
        if (backends[i]->available() && index-- == 0) return backends[i];
    return NULL;
}

const char *ew_backend_name(int32_t index) {
    const ew_backend *backend = available(index);
    return backend ? backend->name : NULL;
}

/* The first back end called `prefix` + `name`; any with the prefix if `name` is NULL. */
static ew_status find(const char *what, const char *prefix, const char *name,
                      const ew_backend **found) {
    char choices[128] = "";
    size_t skipped = strlen(prefix), used = 0;
    const ew_backend *backend = NULL;
    for (int32_t i = 0; (backend = available(i)); i++) {
        if (strncmp(backend->name, prefix, skipped) != 0) continue;
        if (!name || strcmp(backend->name + skipped, name) == 0) {
            *found = backend;
            return EW_OK;
        }
        used += (size_t)snprintf(choices + used, sizeof choices - used, "%s%s", used ? ", " : "",
                                 backend->name + skipped);
    }
    return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s must be one that runs here (%s), got '%s'", what,
                   choices, name ? name : "");
}

ew_status ew_backend_of(const ew_runtime *runtime, const ew_backend **backend) {
    static _Atomic(const ew_backend *) chosen;
    *backend = runtime && runtime->backend ? runtime->backend : chosen;
    if (*backend) return EW_OK;
    const char *isa = getenv("EDGEWISE_ISA");
    EW_TRY(find("EDGEWISE_ISA", "cpu:", isa && *isa ? isa : NULL, backend));
    chosen = *backend;
    return EW_OK;
}

ew_status ew_backend_open(const char *name, ew_self_test *self_test, const ew_backend **backend) {
    for (int d = 0; drivers[d]; d++)
        if (strncmp(name, drivers[d]->name, strlen(drivers[d]->name)) == 0)
            return open_device(d, name + strlen(drivers[d]->name), self_test, backend);
    return strcmp(name, "cpu") == 0 ? ew_backend_of(NULL, backend)
                                    : find("the back end", "", name, backend);
}

int32_t ew_device_count(ew_device_kind kind) {
    int32_t count = kind == EW_DEVICE_CPU;
    for (int d = 0; ew_driver_at(d); d++)
        if (ew_driver_at(d)->kind == kind)
            return ew_driver_at(d)->count(&count) == EW_OK ? count : 0;
    if (!count) ew_set_error("this build has no driver for device kind %d", (int)kind);
    return count;
}
