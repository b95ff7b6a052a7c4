/* The loops behind partitioned graphs: cutting one up, and finding and moving its rows. */
#ifndef EW_GRAPH_PARTS_H
#define EW_GRAPH_PARTS_H

#include "base/memory.h"

/* places[i] = cursors[rows[i]]++. From zeros that counts rows, and from offsets it sorts by them.
 */
ew_status ew_claim_places(const int32_t *rows, int64_t count, int64_t *cursors, int64_t bound,
                          int64_t *places);

/* What the parts share equally: nodes, in-edges and training nodes. */
enum { EW_LOADS = 3 };

/* A stretch of nodes with their neighbours in both directions, and the partition so far. */
typedef struct ew_stream_slab {
    int64_t first, rows, edges, nodes, parts;
    const int64_t *offsets;    /* [rows + 1] */
    const int32_t *neighbours; /* [edges] */
    const int64_t *weights;    /* [rows][EW_LOADS] */
    const int64_t *limits;     /* [EW_LOADS]: what a part should not pass; positive */
    int64_t *loads;            /* [parts][EW_LOADS]: what this pass has given each part */
    int32_t *owners;           /* [nodes]: a part, or -1 before the first pass has come by */
} ew_stream_slab;

/* Gives each node of the slab to a part. */
ew_status ew_stream_assign(const ew_runtime *runtime, const ew_stream_slab *slab);

/* Where nodes are. Place p < parts holds the nodes [bounds[p], bounds[p + 1]), and place `parts` is
 * a cache of the ascending ids `cached`, which is looked at first for nodes outside part `own`. */
typedef struct ew_directory {
    int64_t parts, own, cached_count;
    const int32_t *bounds, *cached;
} ew_directory;

/* Groups the nodes by place, stably. Those of place p are nodes[order[k]] for k in
 * [offsets[p], offsets[p + 1]), and each is row rows[k] there. `offsets` has parts + 2 entries. */
ew_status ew_route(const ew_runtime *runtime, const ew_directory *directory, const int32_t *nodes,
                   int64_t count, int32_t *offsets, int32_t *order, int32_t *rows);

/* Some rows of a dense table: those in `picks`, or with NULL the first ones. */
typedef struct ew_picked_rows {
    char *table;
    int64_t rows;
    const int32_t *picks;
} ew_picked_rows;

ew_status ew_copy_rows(ew_picked_rows to, ew_picked_rows from, int64_t count, int64_t row_bytes);

#endif
