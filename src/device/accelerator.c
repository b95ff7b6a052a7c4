/* What all devices share: holding a launch against their capabilities, and interned kernels. */
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "device/driver.h"

void ew_accelerator_adopt(ew_accelerator *accelerator, const ew_driver *driver, int32_t index) {
    accelerator->driver = driver;
    accelerator->device = (ew_device){driver->kind, index};
    accelerator->capabilities.kind = driver->kind;
    (void)snprintf(accelerator->name, sizeof accelerator->name, index < 0 ? "%s" : "%s:%d",
                   driver->name, index);
    accelerator->backend.name = accelerator->name;
    accelerator->backend.accelerator = accelerator;
    pthread_mutex_init(&accelerator->lock, NULL);
}

const ew_feature ew_features[EW_FEATURES] = {
    {"float64", "use float32, or the cpu back end"},
    {"fast float16 arithmetic", "keep float16 for storage, and do the arithmetic in float32"},
    {"bfloat16 arithmetic", "keep bfloat16 for storage, and do the arithmetic in float32"},
    {"floating-point atomics",
     "write partial results to workspace, and combine them in another launch"},
};

ew_status ew_accelerator_admit(const ew_accelerator *accelerator, const ew_kernel *kernel,
                               int64_t scratch_bytes) {
    uint32_t lacking = kernel->needs & ~accelerator->capabilities.features;
    if (lacking) {
        int first = __builtin_ctz(lacking);
        ew_feature feature = first < EW_FEATURES
                                 ? ew_features[first]
                                 : (ew_feature){"known feature", "upgrade edgewise"};
        return EW_FAIL(EW_ERROR_UNSUPPORTED, "%s, %s, has no %s, which the kernel %.*s needs: %s",
                       accelerator->name, accelerator->model, feature.name,
                       (int)strcspn(kernel->name, ":"), kernel->name, feature.advice);
    }
    if (scratch_bytes <= accelerator->capabilities.shared_bytes) return EW_OK;
    return EW_FAIL(EW_ERROR_UNSUPPORTED,
                   "%s, %s, has %d bytes of shared memory, and the kernel %s asks for %" PRId64
                   ": size its tile by the capabilities",
                   accelerator->name, accelerator->model, accelerator->capabilities.shared_bytes,
                   kernel->name, scratch_bytes);
}

typedef struct interned {
    struct interned *next;
    ew_kernel kernel;
    _Alignas(max_align_t) char contents[];
} interned;

static bool is_twin(const ew_kernel *a, const ew_kernel *b) {
    return strcmp(a->name, b->name) == 0 && a->needs == b->needs &&
           a->device_code_bytes == b->device_code_bytes &&
           (!a->device_code_bytes ||
            memcmp(a->device_code, b->device_code, a->device_code_bytes) == 0);
}

/* Entries are only ever put in front, so readers need no lock. */
const ew_kernel *ew_kernel_intern(const ew_kernel *like) {
    static _Atomic(interned *) buckets[256];
    size_t name_bytes = strlen(like->name) + 1, code_bytes = like->device_code_bytes;
    _Atomic(interned *) *bucket = &buckets[ew_crc32(0, like->name, name_bytes) % 256];
    for (interned *first = *bucket;;) {
        for (const interned *entry = first; entry; entry = entry->next)
            if (is_twin(&entry->kernel, like)) return &entry->kernel;
        interned *added = malloc(sizeof *added + code_bytes + name_bytes);
        if (!added) return ew_set_error("out of memory for the kernel %s", like->name), NULL;
        added->next = first;
        added->kernel =
            (ew_kernel){memcpy(added->contents + code_bytes, like->name, name_bytes), NULL,
                        code_bytes ? memcpy(added->contents, like->device_code, code_bytes) : NULL,
                        code_bytes, like->needs};
        if (atomic_compare_exchange_strong(bucket, &first, added)) return &added->kernel;
        free(added);
    }
}
