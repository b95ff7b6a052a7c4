/* Matrix products on OpenCL, by CLBlast, for no vendor's BLAS serves them all. */
#ifndef EW_BACKENDS_CLBLAST_H
#define EW_BACKENDS_CLBLAST_H

#include "backends/gpu/gpu.h"

ew_status ew_clblast_require(void);
ew_status ew_clblast_multiply(void *queue, const ew_bound_launch *launch);

#endif
