/* Matrix products, from a BLAS that is found when it is first needed. */
#ifndef EW_BACKENDS_BLAS_H
#define EW_BACKENDS_BLAS_H

#include "base/dtype.h"

/* An error that says what to install, if there is none. */
ew_status ew_blas_require(void);

/* A library in the process whose BLAS, if it has one, comes before the system's. Call it first. */
void ew_blas_prefer(void *library);

/* out [rows, n] = x [rows, k] times the transpose of weight [n, k], added to out if `add`. It runs
 * on the calling thread. The dtype is float32 or float64, and the sizes are at least 1. */
void ew_blas_multiply(ew_dtype dtype, int rows, int n, int k, const void *x, const void *weight,
                      bool add, void *out);

#endif
