#include "base/reuse.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A sanitizer has to see each release. */
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <malloc.h>
#define SIZE_OF(memory) malloc_usable_size(memory)
#else
#define SIZE_OF(memory) 0
#endif

/* A block that this many requests have passed over is no longer in the program's rhythm. */
enum { SMALLEST = 256 << 10, SLOTS = 64, OLDEST = 256 };

typedef struct block {
    void *memory;
    int64_t bytes, released_at;
} block;

/* The lock is only ever tried. A thread that misses it goes to malloc, as a forked child may for
 * good. */
static struct {
    pthread_mutex_t lock;
    block blocks[SLOTS]; /* the oldest first */
    int64_t count, bytes, requests;
} kept = {PTHREAD_MUTEX_INITIALIZER};

int64_t ew_physical_memory(void) {
    static _Atomic int64_t bytes;
    if (!bytes) bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return bytes;
}

int64_t ew_reuse_limit(void) {
    static _Atomic int64_t limit = -1;
    if (limit >= 0) return limit;
    const char *given = getenv("EDGEWISE_REUSE_MB");
    limit = given && *given ? ew_size_product(ew_max(strtoll(given, NULL, 10), 0), 1 << 20)
                            : ew_min(1 << 30, ew_physical_memory() / 16);
    return limit;
}

static void *take(int64_t at) {
    void *memory = kept.blocks[at].memory;
    kept.bytes -= kept.blocks[at].bytes;
    kept.count--;
    memmove(&kept.blocks[at], &kept.blocks[at + 1], (size_t)(kept.count - at) * sizeof(block));
    return memory;
}

void ew_empty_cache(void) {
    if (pthread_mutex_trylock(&kept.lock) != 0) return;
    while (kept.count) free(take(kept.count - 1));
    pthread_mutex_unlock(&kept.lock);
}

static void *find(int64_t bytes) {
    if (pthread_mutex_trylock(&kept.lock) != 0) return NULL;
    int64_t best = -1, most = bytes + bytes / 3;
    for (int64_t at = 0; at < kept.count; at++)
        if (kept.blocks[at].bytes >= bytes && kept.blocks[at].bytes <= most)
            best = at, most = kept.blocks[at].bytes;
    void *memory = best < 0 ? NULL : take(best);
    for (kept.requests++; kept.count && kept.requests - kept.blocks[0].released_at > OLDEST;)
        free(take(0));
    pthread_mutex_unlock(&kept.lock);
    return memory;
}

void *ew_reuse_allocate(size_t bytes, bool *fresh) {
    *fresh = true;
    if (bytes < SMALLEST) return malloc(bytes);
    void *memory = find((int64_t)bytes);
    if (memory) return *fresh = false, memory;
    /* With some room to spare, for the next mini-batch may be a little larger. */
    if ((memory = malloc(bytes + bytes / 16))) return memory;
    ew_empty_cache();
    return malloc(bytes);
}

void ew_reuse_release(void *memory) {
    const int64_t bytes = (int64_t)SIZE_OF(memory);
    if (bytes < SMALLEST || bytes > ew_reuse_limit() || pthread_mutex_trylock(&kept.lock) != 0)
        return free(memory);
    while (kept.count == SLOTS || kept.bytes + bytes > ew_reuse_limit()) free(take(0));
    kept.blocks[kept.count++] = (block){memory, bytes, kept.requests};
    kept.bytes += bytes;
    pthread_mutex_unlock(&kept.lock);
}
