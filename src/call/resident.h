/* A graph's arrays on a device. Each part is made there on first need, and kept. */
#ifndef EW_CALL_RESIDENT_H
#define EW_CALL_RESIDENT_H

#include "graph/graph.h"
#include "launch/readback.h"

/* A layout's part is its side. */
enum { EW_PART_ENDS = 2 };

typedef struct ew_resident {
    ew_graph_copy copy;
    ew_accelerator *device;
    int part;
    void *arrays[3];            /* the ends by side; or offsets, columns and edge ids */
    _Atomic int64_t max_degree; /* an upper bound */
    ew_survey surveys[2];       /* of the ends */
    bool captured;              /* its launches went into a CUDA graph */
    ew_device_allocator allocator;
    void *stream, *built; /* where it was built, and an event after that */
    atomic_bool settled;  /* the host has seen it complete, so no stream need wait */
} ew_resident;

/* Ready for use on the runtime's stream. The runtime must be a device's. */
ew_status ew_graph_resident(const ew_runtime *runtime, const ew_graph *graph, int part,
                            const ew_resident **resident);

/* NULL if it has not been made. */
ew_resident *ew_graph_peek_resident(const ew_graph *graph, const ew_accelerator *device, int part);

/* For a graph that is born on the runtime's device. `fill_ends` writes both arrays, and says if
 * they have settled. */
typedef ew_status ew_fill_ends(const ew_runtime *runtime, const ew_graph *graph, ew_resident *ends,
                               const void *user);
ew_status ew_graph_begin_resident(const ew_runtime *runtime, ew_graph *graph,
                                  ew_fill_ends *fill_ends, const void *user);

/* The same, for a caller that fills a part's arrays itself, and waits before anyone else sees them.
 */
ew_status ew_graph_reserve_resident(const ew_runtime *runtime, ew_graph *graph, int part,
                                    ew_resident **resident);

/* As ew_graph_create on a device, with a survey of each end for ids that are known to be in range.
 * It then does not wait. */
ew_status ew_graph_create_trusting(const ew_runtime *runtime, const ew_tensor *const ends[2],
                                   const int64_t counts[2], const ew_survey surveys[2],
                                   ew_graph **graph);

/* Launches that belong to no operator: `declare` adds them, for `user`, on arrays bound like this.
 */
ew_status ew_launch_own(const ew_runtime *runtime, void (*declare)(ew_context *, const void *),
                        const void *user);
ew_ref ew_bind_array(ew_context *context, void *handle);

#endif
