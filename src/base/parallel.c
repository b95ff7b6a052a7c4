#include "base/parallel.h"

/* Waking a thread that spins costs a few thousand cycles, so it is given several times that. A
 * thread's share is cut further only when it is too large to have stayed in its cache anyway. */
enum { CYCLES_PER_THREAD = 16 << 10, CYCLES_PER_BLOCK = 512 << 10, CYCLES_PER_ITEM = 2 };

int32_t ew_block_count(int32_t threads, int64_t cycles) {
    int64_t team = ew_min(cycles / CYCLES_PER_THREAD, threads);
    if (team <= 1) return 1;
    return (int32_t)(team * ew_min(1 + cycles / team / CYCLES_PER_BLOCK, EW_BLOCKS_PER_THREAD));
}

void ew_run_team(const ew_runtime *runtime, int32_t threads, void (*work)(void *), void *argument) {
    const ew_launcher *launcher = &ew_runtime_or_default(runtime)->launcher;
    if (threads == 1)
        work(argument);
    else
        (launcher->run ? launcher->run : ew_pool_run)(launcher->user, threads, work, argument);
}

static void take_blocks(void *argument) {
    ew_team *shared = argument;
    ew_block block = {.count = shared->blocks, .worker = atomic_fetch_add(&shared->next_worker, 1)};
    /* A launcher may bring its whole team, but there is scratch only for those asked for. */
    if (block.worker >= shared->threads) return;
    while ((block.index = atomic_fetch_add(&shared->next_block, 1)) < block.count)
        shared->body(shared->job, block);
}

void ew_parallel(const ew_runtime *runtime, int32_t blocks, void (*body)(void *job, ew_block block),
                 void *job) {
    int32_t threads = blocks > 1 ? (int32_t)ew_min(ew_runtime_threads(runtime), blocks) : 1;
    if (threads == 1) {
        for (int32_t b = 0; b < blocks; b++) body(job, (ew_block){.index = b, .count = blocks});
        return;
    }

    ew_team shared = {.body = body, .job = job, .blocks = blocks, .threads = threads};
    ew_run_team(runtime, threads, take_blocks, &shared);
}

typedef struct item_loop {
    void (*body)(void *job, int64_t begin, int64_t end);
    void *job;
    int64_t items;
} item_loop;

static void run_items(void *argument, ew_block block) {
    const item_loop *loop = argument;
    loop->body(loop->job, ew_block_begin(block, loop->items), ew_block_end(block, loop->items));
}

void ew_parallel_items(const ew_runtime *runtime, int64_t items,
                       void (*body)(void *job, int64_t begin, int64_t end), void *job) {
    item_loop loop = {body, job, items};
    ew_parallel(runtime, ew_block_count(ew_runtime_threads(runtime), items * CYCLES_PER_ITEM),
                run_items, &loop);
}
