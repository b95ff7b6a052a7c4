/* A call made through a plan of its own. */
#ifndef EW_TEST_PLANNED_H
#define EW_TEST_PLANNED_H

#include "harness.h"

/* For dense tensors. `number` picks which inputs are constants, and whether the plan goes through a
 * file, in which every kernel must be found again by its name. */
void invoke_planned(const ew_runtime *runtime, const ew_call *call, int number);

#endif
