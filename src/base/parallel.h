/* Sharing numbered blocks of work among a runtime's threads. */
#ifndef EW_BASE_PARALLEL_H
#define EW_BASE_PARALLEL_H

#include <stdatomic.h>

#include "base/pool.h"
#include "base/runtime.h"
#include "edgewise/operator.h"

/* Several blocks a thread even out what the estimate of their cost misses. */
enum { EW_BLOCKS_PER_THREAD = 8, EW_MAX_BLOCKS = EW_BLOCKS_PER_THREAD * EW_MAX_THREADS };

/* The block's equal share of `total` items is [ew_block_begin, ew_block_end). */
static inline int64_t ew_block_begin(ew_block block, int64_t total) {
    return ew_share(total, block.index, block.count);
}
static inline int64_t ew_block_end(ew_block block, int64_t total) {
    return ew_share(total, block.index + 1, block.count);
}

/* How many blocks to cut work of about `cycles` processor cycles into: 1 to EW_MAX_BLOCKS. */
int32_t ew_block_count(int32_t threads, int64_t cycles);

/* Calls `work` on up to `threads` threads of the runtime's launcher, or on more. */
void ew_run_team(const ew_runtime *runtime, int32_t threads, void (*work)(void *), void *argument);

/* What the threads of ew_parallel share. */
typedef struct ew_team {
    void (*body)(void *job, ew_block block);
    void *job;
    int32_t blocks, threads;
    atomic_int next_block, next_worker;
} ew_team;

/* Runs every block once, in any order. A single block runs on the calling thread. A block's worker
 * is below both the thread count and the block count. */
void ew_parallel(const ew_runtime *runtime, int32_t blocks, void (*body)(void *job, ew_block block),
                 void *job);

/* The same for `items` that cost a few cycles each. */
void ew_parallel_items(const ew_runtime *runtime, int64_t items,
                       void (*body)(void *job, int64_t begin, int64_t end), void *job);

#endif
