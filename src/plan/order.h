/* Which launches are sure to end before which, once each has its lane: what the steps of scheduling
 * share.
 *
 * A launch's clock says, for each lane, how many of that lane's launches are complete when it is.
 * Lanes are few, so asking whether one launch precedes another is one comparison, and compiling
 * takes time in proportion to the launches. */
#ifndef EW_PLAN_ORDER_H
#define EW_PLAN_ORDER_H

#include "plan/plan.h"

typedef struct ew_order {
    int64_t width;       /* of a clock: the most lanes that there may be */
    int32_t *lanes;      /* by launch */
    int32_t *clocks;     /* [launch][width] */
    int64_t *first_wait; /* [launches + 1] */
    ew_numbers waits; /* launches of other lanes, none implied by the rest or by the lane itself */
} ew_order;

static inline int32_t *ew_clock_of(const ew_order *order, int64_t launch) {
    return order->clocks + launch * order->width;
}

/* Whether a launch is complete at the time `clock`. */
static inline bool ew_is_done_by(const ew_order *order, int64_t launch, const int32_t *clock) {
    int32_t lane = order->lanes[launch];
    return ew_clock_of(order, launch)[lane] <= clock[lane];
}

/* Each fills its own fields of the plan's schedule. */
ew_status ew_lay_out_streams(ew_plan *plan, const ew_order *order);
ew_status ew_lay_out_arena(ew_plan *plan, const ew_order *order);

#endif
