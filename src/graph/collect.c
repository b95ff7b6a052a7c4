#include "graph/collect.h"

#include "base/memory.h"
#include "base/parallel.h"

enum { CYCLES_PER_ITEM = 8 };

typedef struct collection {
    int64_t items;
    ew_emit_fn *emit;
    const void *job;
    int64_t *out;
    int64_t starts[EW_MAX_BLOCKS + 1];
} collection;

static void run_block(void *argument, ew_block block) {
    collection *c = argument;
    int64_t begin = ew_block_begin(block, c->items), end = ew_block_end(block, c->items);
    if (c->out)
        c->emit(c->job, begin, end, c->starts[block.index], c->out + c->starts[block.index]);
    else
        c->starts[block.index + 1] = c->emit(c->job, begin, end, 0, NULL);
}

ew_status ew_collect(const ew_runtime *runtime, int64_t items, ew_emit_fn *emit, const void *job,
                     ew_tensor *ids) {
    collection c = {.items = items, .emit = emit, .job = job};
    int32_t blocks = ew_block_count(ew_runtime_threads(runtime), items * CYCLES_PER_ITEM);
    ew_parallel(runtime, blocks, run_block, &c);
    for (int32_t b = 0; b < blocks; b++) c.starts[b + 1] += c.starts[b];
    EW_TRY(ew_check_count("the number of edges in the result", c.starts[blocks]));
    EW_TRY(ew_allocate_ids(runtime, c.starts[blocks], ids));
    c.out = ids->buffer;
    ew_parallel(runtime, blocks, run_block, &c);
    return EW_OK;
}
