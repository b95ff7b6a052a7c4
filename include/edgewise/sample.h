/* Neighbour sampling: the bipartite blocks that carry a mini-batch through a model's layers. */
#ifndef EDGEWISE_SAMPLE_H
#define EDGEWISE_SAMPLE_H

#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

#define EW_ALL_NEIGHBOURS (-1)

typedef struct ew_sampling {
    int32_t layers;
    const int64_t *fanouts; /* [layers]: in-edges to draw for each node, the input layer first */
    /* A node's draw depends on this, the layer, the node's id and its in-edges, and nothing else.
     */
    uint64_t seed;
    /* Optional, [edges], floating: each edge's relative chance. An edge of weight 0 is never drawn.
     * A negative, infinite or NaN weight is an error where a draw meets it. */
    const ew_tensor *weights;
    int32_t replace;    /* if not 0, an edge may be drawn again */
    int32_t self_loops; /* if not 0, loops that are drawn are dropped, and every node gets one */
} ew_sampling;

/* Fills blocks[0 .. layers), which already have their layout by destination. The last block's
 * destinations are `seeds`, which may not repeat; each other block's are the next one's sources.
 * A block's sources are its destinations, and then the other nodes in the order they were drawn.
 *
 * `nodes` is allocated, and gives the id in `graph` of each source of the first block, and so of
 * every node of every block. `edge_ids` may be NULL. Otherwise edge_ids[0 .. layers) are allocated,
 * and give each edge's id in `graph`, or -1 for a loop that was added. */
EW_API ew_status ew_graph_sample(const ew_runtime *runtime, const ew_graph *graph,
                                 const ew_tensor *seeds, const ew_sampling *sampling,
                                 ew_graph **blocks, ew_tensor *nodes, ew_tensor *edge_ids);

#ifdef __cplusplus
}
#endif
#endif
