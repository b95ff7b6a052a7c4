#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/reuse.h"

/* A smaller block may hold no whole 2 MiB page. */
enum { HUGE_PAGE = 2 << 20, HUGE_ENOUGH = 2 * HUGE_PAGE };

void ew_advise_fresh(void *memory, int64_t bytes) {
#ifdef MADV_HUGEPAGE
    if (bytes < HUGE_ENOUGH) return;
    int64_t skipped = (int64_t)(-(uintptr_t)memory % HUGE_PAGE);
    /* Only advice: where it is refused, small pages give the same results. */
    (void)madvise((char *)memory + skipped, (size_t)((bytes - skipped) / HUGE_PAGE * HUGE_PAGE),
                  MADV_HUGEPAGE);
#else
    (void)memory;
    (void)bytes;
#endif
}

void *ew_allocate(const ew_allocator *allocator, int64_t bytes) {
    size_t size = (size_t)ew_max(bytes, 1);
    void *memory = NULL;
    if (allocator->allocate) {
        memory = allocator->allocate(allocator->user, size);
    } else {
        bool fresh = false;
        memory = ew_reuse_allocate(size, &fresh);
        if (memory && fresh) ew_advise_fresh(memory, bytes);
    }
    if (!memory) ew_set_error("out of memory: could not allocate %" PRId64 " bytes", bytes);
    return memory;
}

void *ew_allocate_zeros(const ew_allocator *allocator, int64_t count, size_t size) {
    int64_t bytes = ew_size_product(count, (int64_t)size);
    void *memory = ew_allocate(allocator, bytes);
    return memory ? memset(memory, 0, (size_t)bytes) : NULL;
}

void ew_release(const ew_allocator *allocator, void *memory) {
    if (!memory) return;
    if (allocator->release)
        allocator->release(allocator->user, memory);
    else
        ew_reuse_release(memory);
}

ew_status ew_allocate_ids(const ew_runtime *runtime, int64_t count, ew_tensor *ids) {
    void *memory = ew_allocate(ew_allocator_of(runtime), count * (int64_t)sizeof(int64_t));
    if (!memory) return EW_ERROR_MEMORY;
    *ids = ew_tensor_view(memory, EW_INT64, 1, &count);
    return EW_OK;
}
