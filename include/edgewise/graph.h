/* Graphs: making them, querying them, and deriving one from another.
 *
 * A graph is an immutable list of directed edges. Each edge runs from a *source* to a
 * *destination*. These are the graph's two *sides*, and each side numbers its nodes from 0. The
 * sides may be the same nodes, or different ones as in a bipartite graph. Repeated edges and
 * self-loops are allowed. An edge's *id* is its position in the list that made the graph.
 *
 * A *layout* is the edges grouped by the nodes of one side. The layout by source is CSR. The layout
 * by destination is CSC, its transpose. A graph builds each layout when it first needs it. Any
 * number of threads may use one graph.
 *
 * A list of ids that you pass is a one-dimensional int32 or int64 tensor. Every id is checked. Only
 * `ew_graph_create` and `ew_graph_from_csr` take tensors on a device. The other functions take and
 * give host tensors. They give three kinds of result:
 *
 * - A *view* is a read-only int32 tensor. It belongs to the graph, and lasts as long as the graph.
 * - An *allocated* tensor is int64. Free it with `ew_tensor_release`.
 * - A new graph does not depend on what it was made from. Free it with `ew_graph_destroy`. */
#ifndef EDGEWISE_GRAPH_H
#define EDGEWISE_GRAPH_H

#include "edgewise/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A graph. It keeps the allocators of the runtime that made it, but not the runtime itself. */
typedef struct ew_graph ew_graph;

/* What the rows of a tensor belong to: sources, destinations or edges. An argument that is a side
 * must be `EW_SRC` or `EW_DST`. */
typedef enum ew_target { EW_SRC = 0, EW_DST = 1, EW_EDGE = 2 } ew_target;

/* Makes a graph from a list of edges, which it copies.
 *
 * - `src` and `dst` are `[edges]`. Edge `i` runs from `src[i]` to `dst[i]`.
 * - `num_src` and `num_dst` are the numbers of sources and of destinations.
 * - `*graph` receives the new graph.
 *
 * The two lists are both on the host, or both on the runtime's device. Edges from a device stay
 * there until a function needs them on the host. */
EW_API ew_status ew_graph_create(const ew_runtime *runtime, const ew_tensor *src,
                                 const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                                 ew_graph **graph);

/* Makes a graph from compressed sparse rows, which it copies. The rows are the sources.
 *
 * - `offsets` is `[sources + 1]`. It runs from 0 to the number of edges, and never falls. Source
 *   `r` has the edges from `offsets[r]` up to, but not including, `offsets[r + 1]`.
 * - `columns` is `[edges]`. It gives each edge's destination.
 * - `num_dst` is the number of destinations.
 * - `*graph` receives the new graph.
 *
 * The two lists are both on the host, or both on the runtime's device. */
EW_API ew_status ew_graph_from_csr(const ew_runtime *runtime, const ew_tensor *offsets,
                                   const ew_tensor *columns, int64_t num_dst, ew_graph **graph);

/* Frees `graph`, with its layouts and its copies on devices. `graph` may be `NULL`. */
EW_API void ew_graph_destroy(ew_graph *graph);

/* Returns the number of sources, destinations or edges of `graph`, as `target` says. It returns -1
 * if `graph` is `NULL` or `target` is unknown. */
EW_API int64_t ew_graph_count(const ew_graph *graph, ew_target target);

/* Builds both layouts of `graph` now, on the runtime's device. Otherwise each is built by the first
 * call that needs it. */
EW_API ew_status ew_graph_prepare(const ew_runtime *runtime, const ew_graph *graph);

/* Looks now for an order of visiting the nodes of `graph` that suits the processor's caches.
 * Otherwise a graph does this by itself, once it has been used enough to pay for the search. The
 * order is kept only if it helps. Ids do not change, and results keep the same bits. A graph whose
 * sides differ in size is not reordered. */
EW_API ew_status ew_graph_reorder(const ew_runtime *runtime, const ew_graph *graph);

/* Gives one end of every edge of `graph`.
 *
 * - `side` is `EW_SRC` for the sources, or `EW_DST` for the destinations.
 * - `ids` receives a view, `[edges]`, in the order of the edge ids. */
EW_API ew_status ew_graph_ends(const ew_graph *graph, ew_target side, ew_tensor *ids);

/* Gives a layout of `graph` as three views. Within each node's group, the edge ids ascend.
 *
 * - `side` is `EW_SRC` to group the edges by source (CSR), or `EW_DST` to group them by destination
 *   (CSC).
 * - `offsets` receives `[nodes + 1]`, for the nodes of `side`. Node `r` has the positions from
 *   `offsets[r]` up to, but not including, `offsets[r + 1]`.
 * - `columns` receives `[edges]`: the other end of the edge at each position.
 * - `edge_ids` receives `[edges]`: the id of the edge at each position. */
EW_API ew_status ew_graph_layout(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                 ew_tensor *offsets, ew_tensor *columns, ew_tensor *edge_ids);

/* Counts the edges of each node of `graph`.
 *
 * - `side` is `EW_SRC` for out-degrees, or `EW_DST` for in-degrees.
 * - `degrees` receives an allocated tensor, `[nodes]`, for the nodes of `side`. */
EW_API ew_status ew_graph_degrees(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                  ew_tensor *degrees);

/* Lists the edges of some nodes of `graph`.
 *
 * - `side` is `EW_SRC` for out-edges, or `EW_DST` for in-edges.
 * - `nodes` is `[count]`. It lists nodes of that side, and may repeat one.
 * - `edge_ids` receives an allocated tensor, `[found]`. It has the edges of each node in turn, by
 *   ascending id. */
EW_API ew_status ew_graph_incident_edges(const ew_runtime *runtime, const ew_graph *graph,
                                         ew_target side, const ew_tensor *nodes,
                                         ew_tensor *edge_ids);

/* Finds one edge of `graph` for each pair of nodes.
 *
 * - `src` and `dst` are `[pairs]`.
 * - `edge_ids` receives an allocated tensor, `[pairs]`. Element `i` is the lowest id of an edge
 *   from `src[i]` to `dst[i]`, or -1 if there is none. */
EW_API ew_status ew_graph_find_edges(const ew_runtime *runtime, const ew_graph *graph,
                                     const ew_tensor *src, const ew_tensor *dst,
                                     ew_tensor *edge_ids);

/* Finds every edge of `graph` for each pair of nodes.
 *
 * - `src` and `dst` are `[pairs]`. Pair `i` asks for the edges from `src[i]` to `dst[i]`.
 * - `edge_ids` receives an allocated tensor, `[found]`. It has the edges of each pair in turn, by
 *   ascending id. */
EW_API ew_status ew_graph_edges_between(const ew_runtime *runtime, const ew_graph *graph,
                                        const ew_tensor *src, const ew_tensor *dst,
                                        ew_tensor *edge_ids);

/* Makes a graph with the edges of `graph` in sorted order.
 *
 * - `side` is the end to sort by. Ties are sorted by the other end, and then by id.
 * - `*result` receives the new graph.
 * - `edge_ids` receives an allocated tensor, `[edges]`, of each new edge's id in `graph`. It may be
 *   `NULL`. */
EW_API ew_status ew_graph_sort(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                               ew_graph **result, ew_tensor *edge_ids);

/* Makes a graph in which the repeated edges of `graph` are merged. It has one edge for each
 * distinct pair of source and destination. Its edges are sorted by source, and then by destination.
 *
 * - `*result` receives the new graph.
 * - `merged_into` receives an allocated tensor, `[old edges]`, of each old edge's new id. That is
 *   the index with which `ew_scatter` merges edge features. It may be `NULL`. */
EW_API ew_status ew_graph_coalesce(const ew_runtime *runtime, const ew_graph *graph,
                                   ew_graph **result, ew_tensor *merged_into);

/* Makes a graph of some nodes of one side of `graph`, with all their edges. The other side is
 * unchanged. The new edges are in the order that `ew_graph_incident_edges` gives.
 *
 * - `side` is the side to select from.
 * - `nodes` is `[count]`. Node `i` of that side of the new graph is the old node `nodes[i]`. A node
 *   may be listed more than once.
 * - `*result` receives the new graph.
 * - `edge_ids` receives an allocated tensor, `[new edges]`, of each new edge's id in `graph`. It
 *   may be `NULL`. */
EW_API ew_status ew_graph_slice(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                const ew_tensor *nodes, ew_graph **result, ew_tensor *edge_ids);

/* Makes the subgraph of `graph` that some sources and destinations induce. It has the edges from
 * `nodes` to `dst_nodes`, in their old order.
 *
 * - `nodes` is `[new sources]`. New source `i` is the old source `nodes[i]`.
 * - `dst_nodes` is `[new destinations]`, and numbers the destinations in the same way. For the
 *   subgraph on one set of nodes, pass the same list twice. Neither list may repeat a node.
 * - `*result` receives the new graph.
 * - `edge_ids` receives an allocated tensor, `[new edges]`, of each new edge's id in `graph`. It
 *   may be `NULL`. */
EW_API ew_status ew_graph_subgraph(const ew_runtime *runtime, const ew_graph *graph,
                                   const ew_tensor *nodes, const ew_tensor *dst_nodes,
                                   ew_graph **result, ew_tensor *edge_ids);

/* Makes a graph of some edges of `graph`, on the same nodes.
 *
 * - `edges` is `[new edges]`. New edge `i` is the old edge `edges[i]`. An edge may be listed more
 *   than once.
 * - `*result` receives the new graph. */
EW_API ew_status ew_graph_edge_subgraph(const ew_runtime *runtime, const ew_graph *graph,
                                        const ew_tensor *edges, ew_graph **result);

/* Makes a graph with every edge of `graph` turned round. The sides change places, and each edge
 * keeps its id. `*result` receives the new graph. */
EW_API ew_status ew_graph_reverse(const ew_runtime *runtime, const ew_graph *graph,
                                  ew_graph **result);

/* Makes a graph with the edges of `graph`, followed by a self-loop for each node in turn. A node
 * that has a self-loop already gets another. `graph` must have as many sources as destinations.
 * `*result` receives the new graph. */
EW_API ew_status ew_graph_add_self_loops(const ew_runtime *runtime, const ew_graph *graph,
                                         ew_graph **result);

/* Makes a graph with the edges of `graph` that are not self-loops, in their old order. `graph` must
 * have as many sources as destinations.
 *
 * - `*result` receives the new graph.
 * - `edge_ids` receives an allocated tensor, `[new edges]`, of each new edge's id in `graph`. It
 *   may be `NULL`. */
EW_API ew_status ew_graph_remove_self_loops(const ew_runtime *runtime, const ew_graph *graph,
                                            ew_graph **result, ew_tensor *edge_ids);

/* Joins many graphs into one, their disjoint union. Its sources, destinations and edges are each
 * numbered graph after graph.
 *
 * - `graphs` is an array of `count` graphs. It may be `NULL` if `count` is 0.
 * - `*result` receives the new graph. */
EW_API ew_status ew_graph_batch(const ew_runtime *runtime, const ew_graph *const *graphs,
                                int64_t count, ew_graph **result);

/* Splits `graph` into `count` parts. This is the inverse of `ew_graph_batch`. An edge that leaves
 * its part is an error.
 *
 * - `sizes` is an array of `3 * count` numbers. Part `i` has `sizes[3 * i + EW_SRC]` sources,
 *   `sizes[3 * i + EW_DST]` destinations and `sizes[3 * i + EW_EDGE]` edges. The parts' sizes must
 *   add up to those of `graph`.
 * - `parts` is an array that receives `count` new graphs.
 *
 * Both arrays may be `NULL` if `count` is 0. */
EW_API ew_status ew_graph_unbatch(const ew_runtime *runtime, const ew_graph *graph,
                                  const int64_t *sizes, int64_t count, ew_graph **parts);

#ifdef __cplusplus
}
#endif
#endif
