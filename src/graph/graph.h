/* A graph's fields, and the layouts that it builds on first need. */
#ifndef EW_GRAPH_GRAPH_H
#define EW_GRAPH_GRAPH_H

#include <stdatomic.h>

#include "base/memory.h"
#include "edgewise/graph.h"

/* Edges grouped into rows by one of their ends. An edge's place in this order is its position. */
typedef struct ew_layout {
    int32_t *offsets;  /* [rows + 1] */
    int32_t *columns;  /* [edges]: the other end */
    int32_t *edge_ids; /* [edges] */
    int32_t *row_ids;  /* [rows]: the node of each row; NULL when row r is node r */
    int64_t max_degree;
} ew_layout;

typedef enum ew_layout_kind {
    EW_LAYOUT_PLAIN,     /* rows in node order, edge ids ascending within each */
    EW_LAYOUT_REORDERED, /* the same rows, in an order that suits the caches */
    EW_LAYOUT_SORTED,    /* rows in node order, columns ascending within each */
    EW_LAYOUT_KINDS
} ew_layout_kind;

/* Some of a graph's arrays on a device: see call/resident.h. */
typedef struct ew_graph_copy {
    struct ew_graph_copy *next;
    void (*drop)(const ew_graph *graph, struct ew_graph_copy *copy);
    ew_status (*fetch)(ew_graph *graph, struct ew_graph_copy *copy);
} ew_graph_copy;

/* Layouts are published without a lock: threads that race each build one, and the losers free
 * theirs. So nothing is ever held across a fork, and a reader never waits. */
struct ew_graph {
    ew_allocator allocator;
    int64_t counts[3]; /* by ew_target */
    int32_t *ends[2];  /* by side */
    _Atomic(ew_layout *) layouts[EW_LAYOUT_KINDS][2];
    _Atomic int64_t traffic; /* bytes per edge that operators have gathered from beyond the cache */
    atomic_bool reorder_tried;
    _Atomic(ew_graph_copy *) copies;
    _Atomic(ew_graph_copy *)
        ends_on_device; /* what has the ends, while `ends` has not been filled */
};

/* Comes before any reading of `ends`, for the graph may have been made on a device. */
static inline ew_status ew_graph_fetch(const ew_graph *graph) {
    EW_REQUIRE(graph);
    ew_graph_copy *copy = ((ew_graph *)graph)->ends_on_device;
    return copy ? copy->fetch((ew_graph *)graph, copy) : EW_OK;
}

ew_status ew_graph_create_on_host(const ew_runtime *runtime, const ew_tensor *src,
                                  const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                                  ew_graph **graph);

ew_status ew_graph_from_csr_on_host(const ew_runtime *runtime, const ew_tensor *offsets,
                                    const ew_tensor *columns, int64_t num_dst, ew_graph **graph);

static inline ew_target ew_other_side(ew_target side) { return side == EW_SRC ? EW_DST : EW_SRC; }

static inline ew_status ew_check_side(const char *name, ew_target side) {
    if (side == EW_SRC || side == EW_DST) return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT, "%s must be EW_SRC or EW_DST, got %d", name, (int)side);
}

/* A graph whose `ends` the caller fills before anyone else sees it. */
ew_status ew_graph_allocate(const ew_runtime *runtime, int64_t num_src, int64_t num_dst,
                            int64_t num_edges, ew_graph **graph);

/* The same for two checked views, which must be lists of equally many ids. */
ew_status ew_graph_allocate_for(const ew_runtime *runtime, const ew_tensor *src,
                                const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                                ew_graph **graph);

ew_status ew_graph_allocate_for_rows(const ew_runtime *runtime, const ew_tensor *offsets,
                                     const ew_tensor *columns, int64_t num_dst, ew_graph **graph);

/* That they rise from 0 to `edges`. */
ew_status ew_check_offsets(const ew_runtime *runtime, const int32_t *offsets, int64_t rows,
                           int64_t edges, int64_t *max_degree);

/* A layout with unfilled arrays, in one block of the graph's memory. */
ew_status ew_layout_allocate(const ew_graph *graph, ew_layout_kind kind, ew_target side,
                             ew_layout **layout);

/* Hands `layout` to the graph, and returns the one that the graph now has. */
const ew_layout *ew_layout_publish(const ew_graph *graph, ew_layout_kind kind, ew_target side,
                                   ew_layout *layout);

/* NULL if it has not been built. */
static inline const ew_layout *ew_graph_peek(const ew_graph *graph, ew_layout_kind kind,
                                             ew_target side) {
    return atomic_load(&((ew_graph *)graph)->layouts[kind][side]);
}

ew_status ew_graph_plain(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                         const ew_layout **layout);
ew_status ew_graph_sorted(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                          const ew_layout **layout);

/* The best layout for an operator that reads `gathered` bytes from each edge's other end. The
 * graph counts these, and reorders itself once they would have paid for it. */
ew_status ew_graph_rows(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                        int64_t gathered, const ew_layout **layout);

/* From now on the graph counts as having earned its row order. */
void ew_graph_expect_reuse(ew_graph *graph);

/* Gives `side` a reordered layout, for an `order` that holds each of its nodes once. */
ew_status ew_graph_permute(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                           const int32_t *order);

/* The last row whose offset is at most `position`. */
static inline int64_t ew_row_at(const int32_t *offsets, int64_t rows, int64_t position) {
    int64_t low = 0, high = rows;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(offsets[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

/* A graph over int32 arrays that the caller keeps alive and unchanged: src, dst, then offsets,
 * columns and edge ids by source, then the same by destination. They are checked far enough that
 * no kernel can leave its buffers. */
enum { EW_GRAPH_ARRAYS = 8 };
ew_status ew_graph_borrow(const ew_runtime *runtime, const ew_tensor arrays[EW_GRAPH_ARRAYS],
                          ew_graph **graph);

/* The largest difference of neighbouring offsets; negative if they ever fall. */
int64_t ew_max_degree(const ew_runtime *runtime, const int32_t *offsets, int64_t rows);

#endif
