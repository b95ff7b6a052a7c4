/* A stable, parallel counting sort that groups items by key.
 *
 * With few keys every thread counts them all and places its items directly. With many, those
 * tables would outgrow the caches and the items themselves, so items first go to a few hundred
 * buckets by their key's high bits, and each bucket is then sorted in cache. A bucket larger than
 * a thread's share, a giant, is sorted by several. The phases are exposed so that a back end can
 * run them as launches. */
#ifndef EW_GRAPH_SORT_H
#define EW_GRAPH_SORT_H

#include "base/parallel.h"

typedef enum ew_sort_phase {
    EW_SORT_COUNT,
    EW_SORT_TOTAL,
    EW_SORT_CURSORS,
    EW_SORT_PLACE,
    EW_SORT_REFINE,
    EW_SORT_GIANTS,
    EW_SORT_PHASES
} ew_sort_phase;

typedef struct ew_sort_tiling {
    int64_t items, keys;
    int64_t buckets; /* a key's bucket is key >> shift */
    int32_t shift;
    int32_t blocks[EW_SORT_PHASES]; /* 0 for a phase that is not needed */
    int64_t workspace_bytes;
} ew_sort_tiling;

typedef struct ew_sort_arrays {
    const int32_t *keys;    /* [items], each in [0, keys) */
    const int32_t *payload; /* [items], optional */
    int32_t *offsets;       /* [keys + 1] */
    int32_t *order;         /* [items]: the items' old positions, key after key */
    int32_t *sorted;        /* [items]: payload[order[i]], if there is a payload */
    void *workspace;
} ew_sort_arrays;

ew_sort_tiling ew_sort_tile(int64_t items, int64_t keys, int32_t threads);

void ew_sort_block(const ew_sort_tiling *tiling, const ew_sort_arrays *arrays, ew_sort_phase phase,
                   ew_block block);

/* The whole sort, with a workspace from the runtime. */
ew_status ew_sort(const ew_runtime *runtime, int64_t items, int64_t keys, ew_sort_arrays arrays);

#endif
