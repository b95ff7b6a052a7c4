#include "backends/host/blas.h"

#include <stdlib.h>

#include "base/library.h"

/* Fortran's interface, which every BLAS has. The last two are the lengths of the two strings. */
typedef void gemm_function(const char *, const char *, const int *, const int *, const int *,
                           const void *, const void *, const int *, const void *, const int *,
                           const void *, void *, const int *, size_t, size_t);

static struct {
    void *preferred;
    gemm_function *gemm[2];      /* by dtype */
    int (*set_own_threads)(int); /* for the calling thread; returns the count before */
} blas;

/* Blocks already fill the cores, and a BLAS's own threads would change the bits with their number.
 * OpenBLAS has one setting for the whole process, which is ours only if we are the first to load
 * it. */
static bool adopt(void *library, bool ours) {
    if (!ew_library_find(library, "dgemm_", &blas.gemm[EW_FLOAT64]) ||
        !ew_library_find(library, "sgemm_", &blas.gemm[EW_FLOAT32]))
        return false;
    void (*set_threads)(int) = NULL;
    if (!ew_library_find(library, "MKL_Set_Num_Threads_Local", &blas.set_own_threads) && ours &&
        ew_library_find(library, "openblas_set_num_threads", &set_threads))
        set_threads(1);
    return true;
}

static bool load(const char *name) {
    bool ours = !ew_library_loaded(name);
    return adopt(ew_library_open(name), ours);
}

static ew_status search(void) {
    static const char *const names[] = {"libopenblas.so.0", "libmkl_rt.so.2", "libblas.so.3",
                                        "libblas.dylib"};
    const char *chosen = getenv("EDGEWISE_BLAS");
    if (chosen && *chosen)
        return load(chosen) ? EW_OK
                            : EW_FAIL(EW_ERROR_UNSUPPORTED,
                                      "linear needs a BLAS library, and EDGEWISE_BLAS must name a "
                                      "library with sgemm_ and dgemm_, got '%s'",
                                      chosen);
    if (adopt(blas.preferred, false)) return EW_OK;
    for (int i = 0; i < EW_COUNT_OF(names); i++)
        if (load(names[i])) return EW_OK;
    return EW_FAIL(EW_ERROR_UNSUPPORTED,
                   "linear needs a BLAS library, and none was found: install OpenBLAS (Debian's "
                   "libopenblas0), or set EDGEWISE_BLAS to the path of one");
}

void ew_blas_prefer(void *library) { blas.preferred = library; }

ew_status ew_blas_require(void) {
    static ew_loader loader = {search, PTHREAD_ONCE_INIT};
    return ew_load_once(&loader);
}

void ew_blas_multiply(ew_dtype dtype, int rows, int n, int k, const void *x, const void *weight,
                      bool add, void *out) {
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool wide = dtype == EW_FLOAT64;
    const void *one = wide ? (const void *)&doubles[1] : &floats[1];
    const void *beta = wide ? (const void *)&doubles[add] : &floats[add];
    int before = blas.set_own_threads ? blas.set_own_threads(1) : 0;
    blas.gemm[dtype]("T", "N", &n, &rows, &k, one, weight, &k, x, &k, beta, out, &n, 1, 1);
    if (blas.set_own_threads) blas.set_own_threads(before);
}
