#include "backends/ascend/pool.h"

#include <stdlib.h>

typedef struct ew_ascend_block {
    struct ew_ascend_block *next;
    void *address, *stream;
    int64_t bytes;
    bool idle;
} block;

/* Kept blocks are powers of two from this, so a stream's add up to under twice its largest. */
enum { LEAST_BLOCK = 1 << 16 };

static void free_idle(ew_ascend_pool *pool, bool all, void *stream) {
    for (block **link = &pool->blocks; *link;) {
        block *b = *link;
        if (!b->idle || (!all && b->stream != stream)) {
            link = &b->next;
            continue;
        }
        *link = b->next;
        ew_acl.aclrtFree(b->address);
        free(b);
    }
}

/* Tries for `*bytes`. Rather than fail, it gives up all that is kept, and settles for `least`. */
static ew_status obtain(ew_ascend_pool *pool, int64_t least, int64_t *bytes, void **address) {
    ew_status status = EW_ACL(aclrtMalloc, address, (size_t)*bytes, ACL_MEM_MALLOC_HUGE_FIRST);
    if (status != EW_ERROR_MEMORY) return status;
    if (ew_acl.aclrtSynchronizeDevice() == 0) free_idle(pool, true, NULL);
    *bytes = least;
    return EW_ACL(aclrtMalloc, address, (size_t)least, ACL_MEM_MALLOC_HUGE_FIRST);
}

static ew_status lend(ew_ascend_pool *pool, void *stream, int64_t bytes, void **handle) {
    block *best = NULL;
    for (block *b = pool->blocks; b; b = b->next)
        if (b->idle && b->stream == stream && b->bytes >= bytes &&
            (!best || b->bytes < best->bytes))
            best = b;
    if (!best) {
        if (!(best = malloc(sizeof *best)))
            return EW_FAIL(EW_ERROR_MEMORY, "out of memory for a call's workspace");
        *best = (block){.stream = stream, .bytes = LEAST_BLOCK};
        while (best->bytes < bytes) best->bytes *= 2;
        ew_status status = obtain(pool, bytes, &best->bytes, &best->address);
        if (status != EW_OK) {
            free(best);
            return status;
        }
        best->next = pool->blocks;
        pool->blocks = best;
    }
    best->idle = false;
    *handle = best->address;
    return EW_OK;
}

ew_status ew_ascend_allocate(ew_ascend_pool *pool, void *stream, int64_t bytes, bool brief,
                             void **handle) {
    pthread_mutex_lock(&pool->lock);
    ew_status status =
        brief ? lend(pool, stream, bytes, handle) : obtain(pool, bytes, &bytes, handle);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void ew_ascend_release(ew_ascend_pool *pool, void *handle, bool brief) {
    if (!brief) {
        /* Any stream may be using it, and ACL has no other way to know. cudaFree waits likewise. */
        ew_acl.aclrtSynchronizeDevice();
        ew_acl.aclrtFree(handle);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    for (block *b = pool->blocks; b; b = b->next)
        if (b->address == handle) b->idle = true;
    pthread_mutex_unlock(&pool->lock);
}

void ew_ascend_forget(ew_ascend_pool *pool, void *stream) {
    pthread_mutex_lock(&pool->lock);
    free_idle(pool, false, stream);
    pthread_mutex_unlock(&pool->lock);
}
