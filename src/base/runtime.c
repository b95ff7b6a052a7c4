#include "base/runtime.h"

#include <stdlib.h>

#include "base/pool.h"

const ew_runtime *ew_runtime_or_default(const ew_runtime *runtime) {
    static const ew_runtime defaults;
    return runtime ? runtime : &defaults;
}

int32_t ew_runtime_threads(const ew_runtime *runtime) {
    int32_t threads = ew_runtime_or_default(runtime)->threads;
    return threads ? (int32_t)ew_min(threads, EW_MAX_THREADS) : ew_processor_count();
}

ew_status ew_runtime_create(ew_runtime **runtime) {
    EW_REQUIRE(runtime);
    ew_runtime *made = calloc(1, sizeof *made);
    if (!made) return EW_FAIL(EW_ERROR_MEMORY, "out of memory for a runtime");
    *runtime = made;
    return EW_OK;
}

void ew_runtime_destroy(ew_runtime *runtime) { free(runtime); }

ew_status ew_runtime_set_threads(ew_runtime *runtime, int32_t threads) {
    EW_REQUIRE(runtime);
    EW_TRY(ew_check_count("threads", threads));
    runtime->threads = threads;
    return EW_OK;
}

ew_status ew_runtime_set_launcher(ew_runtime *runtime, const ew_launcher *launcher) {
    EW_REQUIRE(runtime);
    if (launcher) EW_REQUIRE(launcher->run);
    runtime->launcher = launcher ? *launcher : (ew_launcher){0};
    return EW_OK;
}

ew_status ew_runtime_set_allocator(ew_runtime *runtime, const ew_allocator *allocator) {
    EW_REQUIRE(runtime);
    if (allocator) {
        EW_REQUIRE(allocator->allocate);
        EW_REQUIRE(allocator->release);
    }
    runtime->allocator = allocator ? *allocator : (ew_allocator){0};
    return EW_OK;
}
