/* A runner's share of a device: its memory, and real streams and events for the plan's. */
#ifndef EW_PLAN_ENQUEUE_H
#define EW_PLAN_ENQUEUE_H

#include "plan/plan.h"

typedef struct ew_device_run ew_device_run;

/* It must be destroyed even if this fails. */
ew_status ew_device_run_create(const ew_runtime *runtime, const ew_plan *plan,
                               ew_device_run **made);
void ew_device_run_destroy(ew_device_run *run);

/* For checked tensors. It is all ordered on the runtime's stream, whatever fails. */
ew_status ew_device_run_enqueue(const ew_runtime *runtime, ew_device_run *run,
                                const ew_tensor *inputs, const ew_tensor *outputs);

#endif
