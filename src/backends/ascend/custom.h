/* Users' own kernels, whose device_code is a binary from the vendor's compiler. Its entry has the
 * kernel's name, and takes an address for each argument and then the tiling, if any, by value. */
#ifndef EW_ASCEND_CUSTOM_H
#define EW_ASCEND_CUSTOM_H

#include "backends/ascend/acl.h"

/* Those that one device has loaded. It starts as NULL, and only grows. */
typedef _Atomic(struct ew_ascend_custom *) ew_ascend_customs;

/* With the device current, from any thread. */
ew_status ew_ascend_load_custom(ew_ascend_customs *loaded, const ew_kernel *kernel);
ew_status ew_ascend_launch_custom(ew_ascend_customs *loaded, void *stream,
                                  const ew_bound_launch *launch, uint8_t **addresses);

#endif
