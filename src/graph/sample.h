/* The two steps of sampling one layer. They are apart so that a node's edges can be drawn on the
 * machine that holds them, and the block built on the one that asked. */
#ifndef EW_GRAPH_SAMPLE_H
#define EW_GRAPH_SAMPLE_H

#include "base/tensor.h"
#include "edgewise/sample.h"
#include "graph/graph.h"

/* The in-edges of the nodes [first, first + rows). Offsets are checked as they are read. */
typedef struct ew_in_edges {
    int64_t first, rows, edges;
    const int32_t *offsets;   /* [rows + 1] */
    const int32_t *columns;   /* [edges] */
    const int32_t *edge_ids;  /* [edges]; NULL when an edge's id is its position */
    const int32_t *keys;      /* [rows]: what seeds each row's draw; NULL for the node's id */
    const ew_tensor *weights; /* optional, by edge id */
} ew_in_edges;

typedef struct ew_draw_rule {
    int64_t fanout;
    uint64_t seed;
    int32_t layer;
    bool replace, self_loops, edge_ids;
} ew_draw_rule;

/* Each array is allocated on its own. */
typedef struct ew_drawn {
    int32_t *offsets;    /* [nodes + 1] */
    int32_t *neighbours; /* [offsets[nodes]] */
    int32_t *edge_ids;   /* the same, if the rule asks; -1 for an added loop */
} ew_drawn;

ew_status ew_draw(const ew_runtime *runtime, const ew_in_edges *from, const ew_draw_rule *rule,
                  const int32_t *nodes, int64_t count, ew_drawn *drawn);
void ew_drawn_release(const ew_runtime *runtime, ew_drawn *drawn);

/* Ids are checked against `bound`, and the offsets against `edges`. */
typedef struct ew_block_input {
    int64_t bound, rows, edges;
    int64_t known;             /* at least `rows` */
    const int32_t *nodes;      /* [known]: the first sources, which may not repeat */
    const int32_t *offsets;    /* [rows + 1] */
    const int32_t *neighbours; /* [edges] */
} ew_block_input;

/* The block with its layout by destination, and the allocated ids of its sources. */
ew_status ew_block_build(const ew_runtime *runtime, const ew_block_input *input, ew_graph **block,
                         int32_t **sources);

#endif
