/* The compressed rows that samplers read. They may be a graph's layout, a partition's part, or a
 * client's own arrays, which are neither copied nor checked beforehand. */
#ifndef EW_SAMPLE_ADJACENCY_H
#define EW_SAMPLE_ADJACENCY_H

#include <float.h>

#include "base/tensor.h"
#include "graph/graph.h"

/* The relative chances of one relation's edges, the first of which has the id `first`. */
typedef struct ew_chances {
    const char *data; /* NULL if they are all equal */
    int64_t stride;   /* in bytes */
    int32_t first;
    ew_dtype dtype;
    bool mask; /* a byte of 0 or 1 for each, whatever the dtype */
} ew_chances;

ew_status ew_chances_from(const ew_tensor *weights, int32_t first, int64_t edges,
                          ew_chances *chances);

/* The edges of the nodes [first, first + rows). An edge's place in `columns` is its position. */
typedef struct ew_adjacency {
    int64_t first, rows, edges;
    bool wide;                 /* whether the next two are int64, and not int32 */
    const void *offsets;       /* [rows + 1] */
    const void *columns;       /* [edges] */
    const int32_t *edge_ids;   /* [edges]; NULL when an edge's id is its position */
    const ew_chances *chances; /* optional, one for each relation */
    /* Relation r has the ids from bounds[r] to bounds[r + 1], and ids ascend within a row. */
    const int32_t *bounds; /* [relations + 1]; NULL for one relation */
    int32_t relations;
} ew_adjacency;

/* Positions [start, stop). */
typedef struct ew_span {
    int32_t start, stop;
} ew_span;

static inline int64_t ew_adjacency_entry(const ew_adjacency *a, const void *array, int64_t i) {
    return a->wide ? ((const int64_t *)array)[i] : ((const int32_t *)array)[i];
}

static inline void ew_adjacency_prefetch(const ew_adjacency *a, const void *array, int64_t i) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a hint, which may lie past the array */
    __builtin_prefetch((const void *)((uintptr_t)array + ((uintptr_t)i << (2 + a->wide))));
}

/* A column that no graph can have becomes -1, which whoever checks the ids will refuse. */
static inline int32_t ew_column_at(const ew_adjacency *a, int64_t position) {
    int64_t column = ew_adjacency_entry(a, a->columns, position);
    return column == (int32_t)column ? (int32_t)column : -1;
}

static inline int32_t ew_edge_at(const ew_adjacency *a, int32_t position) {
    return a->edge_ids ? a->edge_ids[position] : position;
}

/* False if there is no such node, or its offsets are unsound: ew_blame_row then says which. */
static inline bool ew_find_row(const ew_adjacency *a, int64_t node, ew_span *row) {
    if (node < a->first || node >= a->first + a->rows) return false;
    int64_t start = ew_adjacency_entry(a, a->offsets, node - a->first);
    int64_t stop = ew_adjacency_entry(a, a->offsets, node - a->first + 1);
    *row = (ew_span){(int32_t)start, (int32_t)stop};
    return start >= 0 && start <= stop && stop <= a->edges;
}
ew_status ew_blame_row(const ew_adjacency *a, int64_t node);

/* Which of the ranges between rising `bounds` holds `id`. */
static inline int32_t ew_range_of(const int32_t *bounds, int32_t ranges, int32_t id) {
    int32_t low = 0;
    for (int32_t left = ranges; left > 1; left -= left / 2)
        low += bounds[low + left / 2] <= id ? left / 2 : 0;
    return low;
}

/* The first position in `row` whose edge has at least that id. */
static inline int32_t ew_first_edge_from(const ew_adjacency *a, ew_span row, int32_t id) {
    while (row.start < row.stop) {
        int32_t middle = row.start + (row.stop - row.start) / 2;
        if (ew_edge_at(a, middle) < id)
            row.start = middle + 1;
        else
            row.stop = middle;
    }
    return row.start;
}

static inline const ew_chances *ew_chances_of(const ew_adjacency *a, int32_t relation) {
    return a->chances && a->chances[relation].data ? &a->chances[relation] : NULL;
}

static inline double ew_weight_at(const ew_adjacency *a, const ew_chances *weights,
                                  int32_t position) {
    const char *at = weights->data + (ew_edge_at(a, position) - weights->first) * weights->stride;
    if (weights->mask) return *at != 0;
    double wide;
    float single;
    uint16_t half;
    switch (weights->dtype) {
    case EW_FLOAT32: memcpy(&single, at, sizeof single); return single;
    case EW_FLOAT64: memcpy(&wide, at, sizeof wide); return wide;
    default:
        memcpy(&half, at, sizeof half);
        return weights->dtype == EW_FLOAT16 ? ew_float16_widen(half) : ew_bfloat16_widen(half);
    }
}

static inline bool ew_is_chance(double weight) { return weight >= 0 && weight <= DBL_MAX; }
ew_status ew_blame_weight(const ew_adjacency *a, int32_t position);

/* Whether a row has that column. If `sorted`, its columns ascend. */
bool ew_row_has(const ew_adjacency *a, ew_span row, int32_t column, bool sorted);

/* The counts and the bounds. Rows are checked as they are read. */
ew_status ew_adjacency_check(const ew_adjacency *a);

/* Keeps the lowest of the values that threads offer, so that each run reports the same fault. */
static inline void ew_keep_lowest(_Atomic int64_t *lowest, int64_t value) {
    int64_t seen = *lowest;
    while (value < seen && !atomic_compare_exchange_weak(lowest, &seen, value)) {}
}

#endif
