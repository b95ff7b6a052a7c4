/* Host memory, through the user's allocator or malloc. */
#ifndef EW_BASE_MEMORY_H
#define EW_BASE_MEMORY_H

#include "base/runtime.h"

/* NULL, with the message set, when there is no memory. Zero bytes still give a pointer. */
void *ew_allocate(const ew_allocator *allocator, int64_t bytes);
void ew_release(const ew_allocator *allocator, void *memory);

static inline const ew_allocator *ew_allocator_of(const ew_runtime *runtime) {
    return &ew_runtime_or_default(runtime)->allocator;
}

/* The first cache line in a block that has EW_CACHE_LINE - 1 bytes to spare. */
static inline char *ew_line_up(void *memory) {
    return (char *)memory + -(uintptr_t)memory % EW_CACHE_LINE;
}

/* As ew_allocate, for `count` items that start as zeros. */
void *ew_allocate_zeros(const ew_allocator *allocator, int64_t count, size_t size);

/* Asks for huge pages under a large block that has not been written yet. Faulting such a block in
 * page by page can cost as much as the kernel that fills it. */
void ew_advise_fresh(void *memory, int64_t bytes);

/* A list of `count` int64 ids, for the caller to fill and the user to ew_tensor_release. */
ew_status ew_allocate_ids(const ew_runtime *runtime, int64_t count, ew_tensor *ids);

#endif
