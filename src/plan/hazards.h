/* For the checker: who last wrote each byte that a plan may write, and who has read it since. */
#ifndef EW_PLAN_HAZARDS_H
#define EW_PLAN_HAZARDS_H

#include "plan/plan.h"

/* The arena and the outputs are laid end to end, and cut wherever an argument begins or ends. Cuts
 * that lie within one write are closed again, so a large buffer soon is one cell. */
typedef struct ew_hazards {
    const ew_plan *plan;
    int64_t *bases; /* by buffer */
    ew_numbers cuts;
    uint64_t *open;        /* a bit for each cut at which a cell begins */
    struct ew_cell *cells; /* by cut */
    EW_LIST(struct ew_reader) readers;
    int64_t *usurpers; /* by buffer: one more than a launch that wrote another over it, or 0 */
} ew_hazards;

/* It must be freed even if this fails. */
ew_status ew_hazards_create(const ew_plan *plan, ew_hazards *hazards);
void ew_hazards_free(ew_hazards *hazards);

/* Enters a launch's arguments, in any order of launches that could happen. `is_done` says whether
 * an earlier one is sure to have ended by now. */
ew_status ew_hazards_enter(ew_hazards *hazards, int64_t launch,
                           bool (*is_done)(const void *user, int64_t earlier), const void *user);

#endif
