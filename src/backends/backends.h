/* The back ends and drivers that this build has. */
#ifndef EW_BACKENDS_BACKENDS_H
#define EW_BACKENDS_BACKENDS_H

#include "device/driver.h"

/* The runtime's back end, or the default one. */
ew_status ew_backend_of(const ew_runtime *runtime, const ew_backend **backend);

/* By name. A device is opened on first need, and gets `self_test`. */
ew_status ew_backend_open(const char *name, ew_self_test *self_test, const ew_backend **backend);

/* NULL past the last. */
const ew_driver *ew_driver_at(int index);

#endif
