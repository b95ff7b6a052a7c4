/* A search in two steps, between which the caller allocates the shifts. */
#ifndef EW_SPATIAL_SEARCH_H
#define EW_SPATIAL_SEARCH_H

#include "spatial/index.h"

/* As in spatial.h. For the `nearest`, the limit is k, and there is no cutoff. */
typedef struct ew_search {
    const ew_points *sources, *queries;
    const ew_lattice *lattice;
    double cutoff;
    int64_t limit;
    bool self_loops, nearest;
} ew_search;

/* Fills the index's `offsets`, and its problem's `pairs`. Close the index even if this fails. */
ew_status ew_search_count(const ew_runtime *runtime, const ew_search *search,
                          ew_point_index *index);

/* `shifts` is a dense tensor, or NULL if there is no lattice. */
ew_status ew_search_fill(const ew_runtime *runtime, ew_point_index *index, const ew_tensor *shifts,
                         ew_graph **graph);

/* ew_farthest_points, into a dense tensor. One of rank 0 is allocated first. */
ew_status ew_pick_farthest(const ew_runtime *runtime, const ew_points *points,
                           const int64_t *counts, const int64_t *starts, ew_tensor *ids);

#endif
