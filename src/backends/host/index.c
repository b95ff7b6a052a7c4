/* Checking an index or a list of lengths, and grouping by an index. */
#include "backends/host/host.h"
#include "graph/sort.h"

enum { CYCLES_PER_ID = 2 };

/* Each block leaves the sum of its lengths (0 for an index), or -1 if it saw a bad id. */
enum { SUMS = EW_IDS_ARGS };

typedef struct ids_tiling {
    ew_ids_problem problem;
    int32_t blocks;
} ids_tiling;

static ew_status narrow_block(const void *tiling, void *const *args, ew_block block,
                              void *scratch) {
    (void)scratch;
    const ew_ids_problem *p = &((const ids_tiling *)tiling)->problem;
    int64_t begin = ew_block_begin(block, p->list.count), end = ew_block_end(block, p->list.count);
    int32_t *out = args[EW_IDS_OUT];
    bool good = ew_ids_narrow(&p->list, args[EW_IDS_IN], begin, end, out);
    int64_t sum = 0;
    for (int64_t i = begin; p->lengths && i < end; i++) sum += out[i];
    ((int64_t *)args[SUMS])[block.index] = good ? sum : -1;
    return EW_OK;
}

static ew_status judge(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    const ids_tiling *t = tiling;
    const ew_id_list *list = &t->problem.list;
    int64_t *sums = args[SUMS], total = 0;
    for (int32_t b = 0; b < t->blocks; b++) {
        int64_t sum = sums[b];
        if (sum < 0)
            return ew_ids_blame(list, args[EW_IDS_IN], t->problem.lengths ? "lengths" : "index",
                                NULL);
        sums[b] = total;
        total += sum;
    }
    if (!t->problem.lengths) return EW_OK;
    EW_TRY(ew_expect_total(&t->problem, total));
    ((int32_t *)args[EW_IDS_OUT])[list->count] = (int32_t)total;
    return EW_OK;
}

static ew_status scan_block(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    int64_t count = ((const ids_tiling *)tiling)->problem.list.count;
    int32_t *out = args[EW_IDS_OUT], offset = (int32_t)((int64_t *)args[SUMS])[block.index];
    for (int64_t i = ew_block_begin(block, count), end = ew_block_end(block, count); i < end; i++) {
        int32_t length = out[i];
        out[i] = offset;
        offset += length;
    }
    return EW_OK;
}

const ew_kernel ew_host_ids_kernels[3] = {
    {"ids_narrow", narrow_block}, {"ids_judge", judge}, {"ids_scan", scan_block}};

void ew_host_ids(ew_context *context, const ew_ids_problem *problem, const ew_ref *args) {
    const ew_kernel *narrow = ew_host_ids_kernels, *readback = narrow + 1, *scan = narrow + 2;
    ids_tiling t = {*problem, ew_block_count(context->capabilities.workers,
                                             problem->list.count * CYCLES_PER_ID)};
    ew_ref all[] = {args[EW_IDS_IN], args[EW_IDS_OUT],
                    ew_context_workspace(context, (int64_t)t.blocks * 8)};
    ew_context_add(context, &(ew_launch){narrow, t.blocks, EW_TILING(t), EW_ARGS(all)});
    ew_context_add(context, &(ew_launch){readback, 1, EW_TILING(t), EW_ARGS(all)});
    if (problem->lengths)
        ew_context_add(context, &(ew_launch){scan, t.blocks, EW_TILING(t), EW_ARGS(all)});
}

typedef struct group_tiling {
    ew_sort_tiling sort;
    ew_sort_phase phase;
} group_tiling;

static ew_status group_block(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const group_tiling *t = tiling;
    ew_sort_arrays arrays = {.keys = args[EW_GROUP_KEYS],
                             .offsets = args[EW_GROUP_OFFSETS],
                             .order = args[EW_GROUP_ORDER],
                             .workspace = args[EW_GROUP_ORDER + 1]};
    ew_sort_block(&t->sort, &arrays, t->phase, block);
    return EW_OK;
}

const ew_kernel ew_host_group_kernel = {"group", group_block};

void ew_host_group(ew_context *context, const ew_group_problem *problem, const ew_ref *args) {
    group_tiling t = {ew_sort_tile(problem->items, problem->keys, context->capabilities.workers),
                      0};
    ew_ref all[] = {args[EW_GROUP_KEYS], args[EW_GROUP_OFFSETS], args[EW_GROUP_ORDER],
                    ew_context_workspace(context, t.sort.workspace_bytes)};
    for (; t.phase < EW_SORT_PHASES; t.phase++)
        if (t.sort.blocks[t.phase])
            ew_context_add(context, &(ew_launch){&ew_host_group_kernel, t.sort.blocks[t.phase],
                                                 EW_TILING(t), EW_ARGS(all)});
}
