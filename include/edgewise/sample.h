/* Neighbour sampling, for training on mini-batches.
 *
 * A mini-batch starts from a few nodes, its *seeds*. Each layer of the model gets a *block*. That
 * is a bipartite graph of in-edges, drawn for the nodes that the next layer needs. A layer's
 * *fan-out* is the number of in-edges to draw for each node. Sampling runs on the host, and takes
 * and gives host tensors. `docs/sampling.md` says more. */
#ifndef EDGEWISE_SAMPLE_H
#define EDGEWISE_SAMPLE_H

#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The fan-out that takes each of a node's in-edges once. */
#define EW_ALL_NEIGHBOURS (-1)

/* How to draw a mini-batch.
 *
 * - `layers` is the number of blocks. It is at least 1.
 * - `fanouts` is an array of `layers` fan-outs, the input layer's first. Each is 0 or more, or is
 *   `EW_ALL_NEIGHBOURS`.
 * - `seed` is the random seed. A node's draw depends on it, on the layer, on the node's id and on
 *   its in-edges. Neither the other nodes of the batch nor the thread count changes it.
 * - `weights` is `[edges]`, of a floating dtype. It gives each edge's relative chance. `NULL` means
 *   equal chances. An edge of weight 0 is never drawn. A negative, infinite or NaN weight is an
 *   error where a draw meets it.
 * - If `replace` is not 0, an edge may be drawn again. Otherwise a node with too few edges gets
 *   them all.
 * - If `self_loops` is not 0, the self-loops that are drawn are dropped. Every destination then
 *   gets one new self-loop. */
typedef struct ew_sampling {
    int32_t layers;
    const int64_t *fanouts;
    uint64_t seed;
    const ew_tensor *weights;
    int32_t replace;
    int32_t self_loops;
} ew_sampling;

/* Draws the blocks of one mini-batch. The last block's destinations are the seeds. Each other
 * block's destinations are the next block's sources. A block's sources are its destinations,
 * followed by the other nodes in the order that they were drawn. Each block has its layout by
 * destination built.
 *
 * - `graph` is the graph to draw from. It must have as many sources as destinations.
 * - `seeds` is `[count]`, int32 or int64. It may not repeat a node.
 * - `sampling` says how to draw.
 * - `blocks` is an array that receives `layers` graphs, the input layer's first. Free each with
 *   `ew_graph_destroy`.
 * - `nodes` receives an allocated int64 tensor, `[sources of the first block]`. Node `i` of any
 *   block is node `nodes[i]` of `graph`.
 * - `edge_ids` is an array that receives `layers` allocated int64 tensors, each
 *   `[edges of its block]`. They give each edge's id in `graph`, or -1 for a self-loop that was
 *   added. It may be `NULL`.
 *
 * Free `nodes` and each of `edge_ids` with `ew_tensor_release`. */
EW_API ew_status ew_graph_sample(const ew_runtime *runtime, const ew_graph *graph,
                                 const ew_tensor *seeds, const ew_sampling *sampling,
                                 ew_graph **blocks, ew_tensor *nodes, ew_tensor *edge_ids);

#ifdef __cplusplus
}
#endif
#endif
