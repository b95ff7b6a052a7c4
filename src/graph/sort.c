#include "graph/sort.h"

#include <string.h>

#include "base/memory.h"

enum {
    /* Placing directly keeps two cache lines a key open in every thread. */
    DIRECT_KEYS = 16 << 10,
    /* One open line a bucket: 512 of them fit a level 1 cache. */
    BUCKETS = 512,
    CYCLES_PER_ITEM = 6,
};

typedef struct bucketed_item {
    int32_t key, position, payload;
} bucketed_item;

typedef struct workspace {
    int32_t *cursors; /* [block of items][bucket]: counts, later where the next item goes */
    int64_t pitch;
    int32_t *totals; /* [block of buckets] */
    int32_t *starts; /* [buckets + 1]; the offsets themselves when buckets are keys */
    int32_t *shares; /* [block of items][2][key of a bucket]: its counts in up to two giants */
    int32_t *places; /* [block of items][key of a bucket] */
    bucketed_item *items;
} workspace;

static int64_t cursor_pitch(const ew_sort_tiling *t) {
    return ew_round_up(t->buckets, EW_CACHE_LINE / 4);
}

static int64_t giant_table(const ew_sort_tiling *t) {
    return (int64_t)t->blocks[EW_SORT_GIANTS] << t->shift;
}

ew_sort_tiling ew_sort_tile(int64_t items, int64_t keys, int32_t threads) {
    ew_sort_tiling t = {.items = items, .keys = keys, .buckets = keys};
    int32_t blocks = ew_block_count(threads, (items + keys) * CYCLES_PER_ITEM);
    int32_t team = (int32_t)ew_min(blocks, threads);
    if (keys > DIRECT_KEYS || (team > 1 && keys * team > 2 * items))
        while (t.buckets > BUCKETS) t.buckets = ((keys - 1) >> ++t.shift) + 1;
    t.blocks[EW_SORT_COUNT] = t.blocks[EW_SORT_PLACE] = team;
    t.blocks[EW_SORT_TOTAL] = t.blocks[EW_SORT_CURSORS] = ew_block_count(threads, t.buckets * team);
    t.blocks[EW_SORT_REFINE] = t.shift ? blocks : 0;
    t.blocks[EW_SORT_GIANTS] = t.shift && team > 1 ? team : 0;
    t.workspace_bytes = 4 * (cursor_pitch(&t) * team + t.blocks[EW_SORT_TOTAL]);
    if (t.shift)
        t.workspace_bytes +=
            4 * (t.buckets + 1 + 3 * giant_table(&t)) + items * (int64_t)sizeof(bucketed_item);
    return t;
}

static workspace carve(const ew_sort_tiling *t, const ew_sort_arrays *arrays) {
    workspace w = {.cursors = arrays->workspace, .pitch = cursor_pitch(t)};
    w.totals = w.cursors + w.pitch * t->blocks[EW_SORT_COUNT];
    w.starts = arrays->offsets;
    if (!t->shift) return w;
    w.starts = w.totals + t->blocks[EW_SORT_TOTAL];
    w.shares = w.starts + t->buckets + 1;
    w.places = w.shares + 2 * giant_table(t);
    w.items = (bucketed_item *)(w.places + giant_table(t));
    return w;
}

static void count(const ew_sort_tiling *t, const int32_t *keys, workspace w, ew_block block) {
    int32_t *restrict counts = w.cursors + block.index * w.pitch;
    memset(counts, 0, (size_t)t->buckets * 4);
    int shift = t->shift;
    for (int64_t i = ew_block_begin(block, t->items), end = ew_block_end(block, t->items); i < end;
         i++)
        counts[keys[i] >> shift]++;
}

static void total(const ew_sort_tiling *t, workspace w, ew_block block) {
    int64_t begin = ew_block_begin(block, t->buckets), end = ew_block_end(block, t->buckets);
    int32_t sum = 0;
    for (int64_t b = 0; b < t->blocks[EW_SORT_COUNT]; b++)
        for (int64_t k = begin; k < end; k++) sum += w.cursors[b * w.pitch + k];
    w.totals[block.index] = sum;
}

static void set_cursors(const ew_sort_tiling *t, int32_t *offsets, workspace w, ew_block block) {
    int32_t next = 0, team = t->blocks[EW_SORT_COUNT];
    for (int32_t b = 0; b < block.index; b++) next += w.totals[b];
    for (int64_t k = ew_block_begin(block, t->buckets), end = ew_block_end(block, t->buckets);
         k < end; k++) {
        w.starts[k] = next;
        for (int64_t b = 0; b < team; b++) {
            int32_t counted = w.cursors[b * w.pitch + k];
            w.cursors[b * w.pitch + k] = next;
            next += counted;
        }
    }
    if (block.index == 0) w.starts[t->buckets] = offsets[t->keys] = (int32_t)t->items;
}

static void place(const ew_sort_tiling *t, ew_sort_arrays a, workspace w, ew_block block) {
    int32_t *restrict cursors = w.cursors + block.index * w.pitch;
    int64_t begin = ew_block_begin(block, t->items), end = ew_block_end(block, t->items);
    int shift = t->shift;
    if (shift) {
        for (int64_t i = begin; i < end; i++)
            w.items[cursors[a.keys[i] >> shift]++] =
                (bucketed_item){a.keys[i], (int32_t)i, a.payload ? a.payload[i] : 0};
        return;
    }
    for (int64_t i = begin; i < end; i++) {
        int32_t to = cursors[a.keys[i]]++;
        a.order[to] = (int32_t)i;
        if (a.payload) a.sorted[to] = a.payload[i];
    }
}

/* The bucket's own stretch of the offsets serves as its counters. Placing from the back leaves
 * each counter at the start of its key. */
static void refine_bucket(const ew_sort_tiling *t, ew_sort_arrays a, workspace w, int64_t bucket) {
    int64_t first = bucket << t->shift, last = ew_min((bucket + 1) << t->shift, t->keys);
    int32_t begin = w.starts[bucket], end = w.starts[bucket + 1], reached = begin;
    memset(a.offsets + first, 0, (size_t)(last - first) * 4);
    for (int32_t i = begin; i < end; i++) a.offsets[w.items[i].key]++;
    for (int64_t k = first; k < last; k++) a.offsets[k] = reached += a.offsets[k];
    for (int32_t i = end; i-- > begin;) {
        bucketed_item item = w.items[i];
        int32_t to = --a.offsets[item.key];
        a.order[to] = item.position;
        if (a.payload) a.sorted[to] = item.payload;
    }
}

static bool is_giant(const ew_sort_tiling *t, workspace w, int64_t bucket) {
    int64_t team = t->blocks[EW_SORT_GIANTS];
    return team && w.starts[bucket + 1] - w.starts[bucket] > ew_ceil_div(t->items, team);
}

/* The part of a giant that lies in one member's equal share of the bucketed items. A share is too
 * short to meet more than two giants: one that holds its start, and one that begins later. */
typedef struct giant_part {
    int64_t begin, end;
    int32_t *counts;
} giant_part;

static giant_part part_of(const ew_sort_tiling *t, workspace w, int64_t bucket, int64_t member) {
    int64_t team = t->blocks[EW_SORT_GIANTS], first = ew_share(t->items, member, team);
    return (giant_part){ew_max(first, w.starts[bucket]),
                        ew_min(ew_share(t->items, member + 1, team), w.starts[bucket + 1]),
                        w.shares + ((2 * member + (w.starts[bucket] > first)) << t->shift)};
}

static void count_giant(const ew_sort_tiling *t, workspace w, int64_t bucket, int64_t member) {
    giant_part part = part_of(t, w, bucket, member);
    if (part.begin >= part.end) return;
    memset(part.counts, 0, (size_t)4 << t->shift);
    int64_t first = bucket << t->shift;
    for (int64_t i = part.begin; i < part.end; i++) part.counts[w.items[i].key - first]++;
}

static void place_giant(const ew_sort_tiling *t, ew_sort_arrays a, workspace w, int64_t bucket,
                        int64_t member) {
    giant_part own = part_of(t, w, bucket, member);
    if (own.begin >= own.end) return;
    int64_t first = bucket << t->shift, keys = ew_min(INT64_C(1) << t->shift, t->keys - first);
    int32_t *restrict places = w.places + (member << t->shift);
    /* Before its items of a key come earlier members' of that key, and all items of lower keys. */
    memset(places, 0, (size_t)keys * 4);
    for (int64_t other = 0; other < t->blocks[EW_SORT_GIANTS]; other++) {
        giant_part part = part_of(t, w, bucket, other);
        int64_t later = other >= member;
        for (int64_t k = later; part.begin < part.end && k < keys; k++)
            places[k] += part.counts[k - later];
    }
    /* Those were the steps from each key's place to the next. */
    places[0] += w.starts[bucket];
    for (int64_t k = 1; k < keys; k++) places[k] += places[k - 1];
    if (own.begin == w.starts[bucket]) memcpy(a.offsets + first, places, (size_t)keys * 4);
    for (int64_t i = own.begin; i < own.end; i++) {
        int32_t to = places[w.items[i].key - first]++;
        a.order[to] = w.items[i].position;
        if (a.payload) a.sorted[to] = w.items[i].payload;
    }
}

/* Buckets are shared out by the items and keys that come before them. */
static void refine(const ew_sort_tiling *t, ew_sort_arrays a, workspace w, ew_block block) {
    int64_t work = t->items + t->keys;
    int64_t begin = ew_block_begin(block, work), end = ew_block_end(block, work);
    for (int64_t bucket = 0; bucket < t->buckets; bucket++) {
        int64_t before = w.starts[bucket] + (bucket << t->shift);
        if (!is_giant(t, w, bucket)) {
            if (before >= begin && before < end) refine_bucket(t, a, w, bucket);
        } else if (block.index < t->blocks[EW_SORT_GIANTS]) {
            count_giant(t, w, bucket, block.index);
        }
    }
}

static void place_giants(const ew_sort_tiling *t, ew_sort_arrays a, workspace w, ew_block block) {
    for (int64_t bucket = 0; bucket < t->buckets; bucket++)
        if (is_giant(t, w, bucket)) place_giant(t, a, w, bucket, block.index);
}

void ew_sort_block(const ew_sort_tiling *tiling, const ew_sort_arrays *arrays, ew_sort_phase phase,
                   ew_block block) {
    workspace w = carve(tiling, arrays);
    switch (phase) {
    case EW_SORT_COUNT: count(tiling, arrays->keys, w, block); break;
    case EW_SORT_TOTAL: total(tiling, w, block); break;
    case EW_SORT_CURSORS: set_cursors(tiling, arrays->offsets, w, block); break;
    case EW_SORT_PLACE: place(tiling, *arrays, w, block); break;
    default:
        if (tiling->shift)
            (phase == EW_SORT_REFINE ? refine : place_giants)(tiling, *arrays, w, block);
    }
}

typedef struct sort_job {
    ew_sort_tiling tiling;
    ew_sort_arrays arrays;
    ew_sort_phase phase;
} sort_job;

static void run_block(void *argument, ew_block block) {
    const sort_job *job = argument;
    ew_sort_block(&job->tiling, &job->arrays, job->phase, block);
}

ew_status ew_sort(const ew_runtime *runtime, int64_t items, int64_t keys, ew_sort_arrays arrays) {
    sort_job job = {ew_sort_tile(items, keys, ew_runtime_threads(runtime)), arrays, EW_SORT_COUNT};
    job.arrays.workspace = ew_allocate(ew_allocator_of(runtime), job.tiling.workspace_bytes);
    if (!job.arrays.workspace) return EW_ERROR_MEMORY;
    for (; job.phase < EW_SORT_PHASES; job.phase++)
        ew_parallel(runtime, job.tiling.blocks[job.phase], run_block, &job);
    ew_release(ew_allocator_of(runtime), job.arrays.workspace);
    return EW_OK;
}
