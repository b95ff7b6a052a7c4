/* The runtime's fields. All zeros is the default runtime. */
#ifndef EW_BASE_RUNTIME_H
#define EW_BASE_RUNTIME_H

#include "base/status.h"
#include "edgewise/device.h"

struct ew_backend;

struct ew_runtime {
    const struct ew_backend *backend;
    int32_t threads;
    ew_launcher launcher;
    ew_allocator allocator;
    void *stream;
    ew_device_allocator device_allocator;
};

/* `runtime`, or the default one for NULL. */
const ew_runtime *ew_runtime_or_default(const ew_runtime *runtime);

/* At least 1. */
int32_t ew_runtime_threads(const ew_runtime *runtime);

#endif
