/* Neighbour search, which makes graphs from the positions of points, and farthest-point sampling.
 *
 * A search finds, for each *query*, some of the points that are its *sources*. The queries are the
 * destinations of the new graph. The edges are sorted by destination, and the graph has its layout
 * by destination built. Distances are Euclidean. Of sources that are equally far from a query, the
 * one with the lower id counts as nearer.
 *
 * Points may come as a batch of sets, called *parts*. A query finds only the sources of its own
 * part. On a device, these functions wait for the stream. */
#ifndef EDGEWISE_SPATIAL_H
#define EDGEWISE_SPATIAL_H

#include <stdbool.h>

#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The `limit` with which `ew_radius_graph` keeps every neighbour. */
#define EW_NO_LIMIT (-1)

/* One set of points, or a batch of sets that are searched apart.
 *
 * - `positions` is `[points, dimensions]`, float32 or float64, on the runtime's device. Every
 *   coordinate must be finite.
 * - `offsets` is a host array of `parts + 1` numbers. It runs from 0 to the number of points, and
 *   never falls. Part `p` has the points from `offsets[p]` up to, but not including,
 *   `offsets[p + 1]`. `NULL` means one part.
 * - `parts` is the number of parts. It is ignored if `offsets` is `NULL`. */
typedef struct ew_points {
    const ew_tensor *positions;
    const int64_t *offsets;
    int64_t parts;
} ew_points;

/* Periodic boundaries, for points in three dimensions. A *cell* repeats along its lattice vectors,
 * and a point's copies in the other cells are its *images*. A point may lie outside its cell, by up
 * to 32,768 cells.
 *
 * - `cells` is `[3, 3]` for all parts, or `[parts, 3, 3]`. It is float32 or float64, on the host.
 *   Each row of a cell is a lattice vector. Those along which it repeats must be linearly
 *   independent.
 * - `periodic` is a host array of bit masks. Bit `a` says whether the cell repeats along its row
 *   `a`. The other rows are ignored. `NULL` means that every cell repeats along all three.
 * - `periodic_count` is the number of masks: 1 for all parts, or one for each part. */
typedef struct ew_lattice {
    const ew_tensor *cells;
    const uint8_t *periodic;
    int64_t periodic_count;
} ew_lattice;

/* Makes a graph with an edge to each query from each source that is nearer than `cutoff`. With a
 * lattice, each such image of a source gives an edge too. A query's edges are in the order of their
 * sources.
 *
 * - `sources` are the points to find.
 * - `queries` must have the dtype, the dimensions and the number of parts of `sources`. `NULL`
 *   means that the sources are also the queries.
 * - `cutoff` is a distance above 0.
 * - `limit` is the most edges that a query may have, or `EW_NO_LIMIT`. A query that finds more
 *   keeps the nearest.
 * - `self_loops` says whether a point finds itself, when `queries` is `NULL`. A point finds its own
 *   images either way.
 * - `lattice` gives periodic boundaries. `NULL` means that there are none.
 * - `*graph` receives the new graph. Free it with `ew_graph_destroy`.
 * - `shifts` receives an allocated tensor, `[edges, 3]`, with the dtype and device of the
 *   positions. Free it with `ew_tensor_release`. Without a lattice it is left alone, and may be
 *   `NULL`.
 *
 * An edge's shift is three whole numbers, which say what image it comes from. For an edge `e` from
 * `u` to `v`, the vector from its destination to its source is
 * `sources[u] - queries[v] + shifts[e] * cell`. The product is that of a row vector and a
 * matrix. */
EW_API ew_status ew_radius_graph(const ew_runtime *runtime, const ew_points *sources,
                                 const ew_points *queries, double cutoff, int64_t limit,
                                 bool self_loops, const ew_lattice *lattice, ew_graph **graph,
                                 ew_tensor *shifts);

/* Makes a graph with an edge to each query from each of its `k` nearest sources. A query's edges
 * are in order of distance, nearest first.
 *
 * - `sources` are the points to find.
 * - `queries` must have the dtype, the dimensions and the number of parts of `sources`. `NULL`
 *   means that the sources are also the queries.
 * - `k` is 0 or more. If a part has too few sources, its queries find them all.
 * - `self_loops` says whether a point may find itself, when `queries` is `NULL`.
 * - `*graph` receives the new graph. Free it with `ew_graph_destroy`. */
EW_API ew_status ew_knn_graph(const ew_runtime *runtime, const ew_points *sources,
                              const ew_points *queries, int64_t k, bool self_loops,
                              ew_graph **graph);

/* Picks points of each part by farthest-point sampling. Each pick is the point that is farthest
 * from its nearest earlier pick. No point is picked twice.
 *
 * - `points` are the points to pick from.
 * - `counts` is a host array with the number to pick from each part. None may exceed its part's
 *   size.
 * - `starts` is a host array with each part's first pick, counted within that part. `NULL` means
 *   point 0 of each part.
 * - `ids` receives an allocated int64 tensor, `[sum of counts]`, on the runtime's device. It lists
 *   the picks part after part, counted among all the points. Free it with `ew_tensor_release`. */
EW_API ew_status ew_farthest_points(const ew_runtime *runtime, const ew_points *points,
                                    const int64_t *counts, const int64_t *starts, ew_tensor *ids);

#ifdef __cplusplus
}
#endif
#endif
