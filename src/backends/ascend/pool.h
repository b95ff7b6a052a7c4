/* Device memory, for callers that bring no allocator of their own. ACL frees at once, whatever is
 * queued, so workspace is kept for the stream that last used it. All is safe from any thread. */
#ifndef EW_ASCEND_POOL_H
#define EW_ASCEND_POOL_H

#include "backends/ascend/acl.h"

typedef struct ew_ascend_pool {
    pthread_mutex_t lock;
    struct ew_ascend_block *blocks;
} ew_ascend_pool;

/* As an ew_driver's. */
ew_status ew_ascend_allocate(ew_ascend_pool *pool, void *stream, int64_t bytes, bool brief,
                             void **handle);
void ew_ascend_release(ew_ascend_pool *pool, void *handle, bool brief);

/* Frees what is kept for a stream that has finished. */
void ew_ascend_forget(ew_ascend_pool *pool, void *stream);

#endif
