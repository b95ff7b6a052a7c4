/* Reading back what a check of ids found on a device, before anything relies on those ids. */
#ifndef EW_LAUNCH_READBACK_H
#define EW_LAUNCH_READBACK_H

#include "device/driver.h"
#include "launch/problems.h"

/* What a device's `ids` solver found in one share of a list. Shares are in order. */
typedef struct ew_finding {
    int64_t first_bad, value; /* its position, or -1 */
    int64_t sum;              /* of lengths */
    int64_t most, falls;      /* for a survey, whose sum is of the distinct ids */
    int64_t unused[3];        /* so that no two cores write one cache line */
} ew_finding;
enum { EW_MOST_FINDINGS = 64 };

/* What is known of one end of a graph's edges before they are sorted. */
typedef struct ew_survey {
    int64_t longest; /* no row is longer */
    int64_t reached; /* the rows that have an edge, or -1 */
    bool sorted;
} ew_survey;

/* For that solver: declares the launch that waits for the findings, and fails the call if they are
 * bad. The launches after it may rely on the ids. */
void ew_declare_readback(ew_context *context, const ew_ids_problem *problem, ew_ref findings,
                         int32_t count);

/* That launch's kernel, the only one on a device that is the host's. A find_kernel must know it. */
extern const ew_kernel ew_readback_kernel;

/* The driver's `load` and `launch`, for that kernel too. */
ew_status ew_load_launch(const ew_queue *queue, const ew_bound_launch *launch);
ew_status ew_enqueue_launch(const ew_queue *queue, void *stream, const ew_bound_launch *launch);

#endif
