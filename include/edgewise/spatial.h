/* Neighbour search: graphs from the positions of points.
 *
 * A destination is a *query*, and its sources are the points that it finds. Of points that are
 * equally far, the one with the lower id counts as nearer. Edges are sorted by destination, and the
 * graph has that layout built. On a device these calls wait for the stream. */
#ifndef EDGEWISE_SPATIAL_H
#define EDGEWISE_SPATIAL_H

#include <stdbool.h>

#include "edgewise/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

#define EW_NO_LIMIT (-1)

/* One set of points, or a batch of sets that are searched apart. */
typedef struct ew_points {
    /* [points, dimensions], float32 or float64, finite, on the runtime's device */
    const ew_tensor *positions;
    /* [parts + 1], on the host: part p has the points from offsets[p] to offsets[p + 1]. With NULL
     * there is one part, whatever `parts` is. */
    const int64_t *offsets;
    int64_t parts;
} ew_points;

/* Periodic boundaries, for points in three dimensions. Points may lie outside their cell. */
typedef struct ew_lattice {
    /* [3, 3] or [parts, 3, 3], float32 or float64, on the host. Each row is a lattice vector. */
    const ew_tensor *cells;
    /* [periodic_count], which is 1 or the number of parts. Bit a says whether the cell repeats
     * along its row a; the other rows are not read. NULL means all three. */
    const uint8_t *periodic;
    int64_t periodic_count;
} ew_lattice;

/* An edge for each source, or periodic image of one, that is nearer to a query than `cutoff`. A
 * query that has more than `limit` keeps the nearest. Its edges are in the order of their sources.
 *
 * If `queries` is NULL they are the sources, and a point finds itself only with `self_loops`; it
 * always finds its own images. `lattice` may be NULL. Otherwise `shifts` [edges, 3] is allocated,
 * in the dtype of the positions, and holds whole numbers: the vector from an edge's destination to
 * its source is sources[src] - queries[dst] + shift times the cell. */
EW_API ew_status ew_radius_graph(const ew_runtime *runtime, const ew_points *sources,
                                 const ew_points *queries, double cutoff, int64_t limit,
                                 bool self_loops, const ew_lattice *lattice, ew_graph **graph,
                                 ew_tensor *shifts);

/* An edge to each query from each of its `k` nearest sources, nearest first; or from all, if its
 * part has too few. `queries` and `self_loops` are as above. */
EW_API ew_status ew_knn_graph(const ew_runtime *runtime, const ew_points *sources,
                              const ew_points *queries, int64_t k, bool self_loops,
                              ew_graph **graph);

/* Picks counts[p] different points of each part p, each as far as can be from those picked before.
 * The first is the part's point starts[p], or with NULL its point 0. Both lists are on the host.
 * `ids` is allocated on the runtime's device: int64, counted among all points, part after part. */
EW_API ew_status ew_farthest_points(const ew_runtime *runtime, const ew_points *points,
                                    const int64_t *counts, const int64_t *starts, ew_tensor *ids);

#ifdef __cplusplus
}
#endif
#endif
