#include "ledger.h"

ledger books = {.until_failure = -1};

static void *allocate(void *user, size_t bytes) {
    ledger *l = user;
    if (l->until_failure-- == 0) {
        l->failures++;
        return NULL;
    }
    l->live++;
    return malloc(bytes);
}

static void release(void *user, void *memory) {
    ((ledger *)user)->live--;
    free(memory);
}

ew_runtime *audited_runtime(const char *backend, int32_t threads) {
    ew_runtime *runtime = runtime_for(backend, threads);
    CHECK_OK(ew_runtime_set_allocator(runtime, &(ew_allocator){allocate, release, &books}));
    return runtime;
}

bool settle(ew_status status) {
    bool failed = books.until_failure < 0;
    books.until_failure = -1;
    CHECK_THAT(status == (failed ? EW_ERROR_MEMORY : EW_OK), "status %d: %s", status,
               ew_last_error());
    CHECK(!failed || strstr(ew_last_error(), "out of memory"));
    return failed;
}
