/* Checked points, with the index that a back end has built of them. */
#ifndef EW_SPATIAL_INDEX_H
#define EW_SPATIAL_INDEX_H

#include "call/resident.h"
#include "edgewise/spatial.h"
#include "launch/problems.h"

typedef struct ew_point_index {
    ew_search_problem problem;
    const ew_tensor *positions[2];
    int32_t *bounds[2];   /* on the host, as the next two are */
    int32_t *offsets;     /* [queries + 1] */
    void *lattices;       /* or NULL */
    const int32_t *picks; /* for the farthest points */
    ew_tensor memory;     /* on the runtime's device */
    ew_buffer args[EW_SEARCH_ARGS];
} ew_point_index;

/* Checks the points, and fills the problem's sizes. Close the index even if this fails. */
ew_status ew_index_open(const ew_runtime *runtime, const ew_points *sources,
                        const ew_points *queries, ew_point_index *index);
void ew_index_close(const ew_runtime *runtime, ew_point_index *index);

ew_status ew_index_set_lattice(const ew_runtime *runtime, const ew_lattice *lattice, double cutoff,
                               ew_point_index *index);

/* Builds it and runs the problem's stage, and then fails if a position was unusable. After
 * EW_STAGE_COUNT, `offsets` has the counts. */
ew_status ew_index_build(const ew_runtime *runtime, ew_point_index *index);

/* Runs the problem's stage on an index that has been built. */
ew_status ew_index_run(const ew_runtime *runtime, const ew_point_index *index);

#endif
