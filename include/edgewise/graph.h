/* Graphs: immutable, directed, possibly bipartite, with repeated edges and self-loops allowed.
 *
 * An edge's id is its position in the list that made the graph. Any number of threads may use one
 * graph. Id arguments are one-dimensional int32 or int64 tensors, and every id is checked.
 * Results passed as `ew_tensor *` are marked "view" (read-only, alive as long as the graph) or
 * "allocated" (int64, to be freed with ew_tensor_release). */
#ifndef EDGEWISE_GRAPH_H
#define EDGEWISE_GRAPH_H

#include "edgewise/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ew_graph ew_graph;

/* What the rows of a tensor belong to. A "side" is EW_SRC or EW_DST. */
typedef enum ew_target { EW_SRC = 0, EW_DST = 1, EW_EDGE = 2 } ew_target;

/* Copies the edges src[i] -> dst[i]. The graph keeps the runtime's allocators, not the runtime. The
 * ids may be on the runtime's device, and then stay there until one of the queries below, which all
 * take and give host tensors, needs them. */
EW_API ew_status ew_graph_create(const ew_runtime *runtime, const ew_tensor *src,
                                 const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                                 ew_graph **graph);

/* From compressed rows: source r has edges to columns[offsets[r] .. offsets[r + 1]). These too may
 * be on the device. */
EW_API ew_status ew_graph_from_csr(const ew_runtime *runtime, const ew_tensor *offsets,
                                   const ew_tensor *columns, int64_t num_dst, ew_graph **graph);

EW_API void ew_graph_destroy(ew_graph *graph);

/* The number of sources, destinations or edges; -1 for a NULL graph or an unknown target. */
EW_API int64_t ew_graph_count(const ew_graph *graph, ew_target target);

/* Builds now the layouts by source and by destination, on the runtime's device. They are otherwise
 * built on first need. */
EW_API ew_status ew_graph_prepare(const ew_runtime *runtime, const ew_graph *graph);

/* Looks now for an order of visiting rows that suits the caches, as a graph does by itself once it
 * has been used enough to pay for the search. Results keep their bits. */
EW_API ew_status ew_graph_reorder(const ew_runtime *runtime, const ew_graph *graph);

/* View of each edge's source or destination. */
EW_API ew_status ew_graph_ends(const ew_graph *graph, ew_target side, ew_tensor *ids);

/* Views of the edges grouped by source (CSR) or by destination (CSC, its transpose). Within a row
 * edge ids ascend. */
EW_API ew_status ew_graph_layout(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                 ew_tensor *offsets, ew_tensor *columns, ew_tensor *edge_ids);

/* Allocated: out-degrees for EW_SRC, in-degrees for EW_DST. */
EW_API ew_status ew_graph_degrees(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                  ew_tensor *degrees);

/* Allocated: the out-edges (EW_SRC) or in-edges (EW_DST) of each node in turn. */
EW_API ew_status ew_graph_incident_edges(const ew_runtime *runtime, const ew_graph *graph,
                                         ew_target side, const ew_tensor *nodes,
                                         ew_tensor *edge_ids);

/* Allocated: for each pair, the lowest id of an edge src[i] -> dst[i], or -1. */
EW_API ew_status ew_graph_find_edges(const ew_runtime *runtime, const ew_graph *graph,
                                     const ew_tensor *src, const ew_tensor *dst,
                                     ew_tensor *edge_ids);

/* Allocated: every edge src[i] -> dst[i], pair by pair. */
EW_API ew_status ew_graph_edges_between(const ew_runtime *runtime, const ew_graph *graph,
                                        const ew_tensor *src, const ew_tensor *dst,
                                        ew_tensor *edge_ids);

/* The calls below make a new graph. `edge_ids` is allocated, and gives for each new edge its id in
 * the old graph. It may be NULL, and so may `merged_into`. */

/* Edges sorted by `side`, then by the other end, then by id. */
EW_API ew_status ew_graph_sort(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                               ew_graph **result, ew_tensor *edge_ids);

/* One edge for each distinct pair, sorted by source and then destination. `merged_into` is
 * allocated, and gives each old edge's new id: the index for scattering edge features. */
EW_API ew_status ew_graph_coalesce(const ew_runtime *runtime, const ew_graph *graph,
                                   ew_graph **result, ew_tensor *merged_into);

/* Node i of `side` is the old nodes[i], with all its edges. The other side is unchanged. */
EW_API ew_status ew_graph_slice(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                const ew_tensor *nodes, ew_graph **result, ew_tensor *edge_ids);

/* The edges from `nodes` to `dst_nodes`, in their old order. Each list numbers its side, and may
 * not repeat a node. */
EW_API ew_status ew_graph_subgraph(const ew_runtime *runtime, const ew_graph *graph,
                                   const ew_tensor *nodes, const ew_tensor *dst_nodes,
                                   ew_graph **result, ew_tensor *edge_ids);

/* The listed edges, in that order, on the same nodes. */
EW_API ew_status ew_graph_edge_subgraph(const ew_runtime *runtime, const ew_graph *graph,
                                        const ew_tensor *edges, ew_graph **result);

/* Every edge turned round, with the same id. */
EW_API ew_status ew_graph_reverse(const ew_runtime *runtime, const ew_graph *graph,
                                  ew_graph **result);

/* Appends i -> i for every node, whether or not it has such an edge. Needs num_src == num_dst. */
EW_API ew_status ew_graph_add_self_loops(const ew_runtime *runtime, const ew_graph *graph,
                                         ew_graph **result);
EW_API ew_status ew_graph_remove_self_loops(const ew_runtime *runtime, const ew_graph *graph,
                                            ew_graph **result, ew_tensor *edge_ids);

/* The disjoint union, with nodes and edges numbered graph after graph. */
EW_API ew_status ew_graph_batch(const ew_runtime *runtime, const ew_graph *const *graphs,
                                int64_t count, ew_graph **result);

/* The inverse. Part i has sizes[3 * i + target] sources, destinations and edges; an edge that
 * leaves its part is an error. Fills parts[0 .. count). */
EW_API ew_status ew_graph_unbatch(const ew_runtime *runtime, const ew_graph *graph,
                                  const int64_t *sizes, int64_t count, ew_graph **parts);

#ifdef __cplusplus
}
#endif
#endif
