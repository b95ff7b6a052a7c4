#include "backends/gpu/opencl/clblast.h"

#include "base/library.h"

enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };

/* Each matrix is a buffer, an offset and a row's length, both in elements. */
#define GEMM(name, real)                                                                           \
    int (*(name))(int, int, int, size_t, size_t, size_t, real, void *, size_t, size_t, void *,     \
                  size_t, size_t, real, void *, size_t, size_t, void **queue, void **event)

static struct {
    GEMM(narrow, float);
    GEMM(wide, double);
} clblast;

static ew_status load(void) {
    static const char *const files[] = {"libclblast.so.1", "libclblast.so", NULL};
    const ew_symbol symbols[] = {{"CLBlastSgemm", &clblast.narrow},
                                 {"CLBlastDgemm", &clblast.wide}};
    ew_status status = ew_library_bind("EDGEWISE_CLBLAST", files, symbols, EW_COUNT_OF(symbols));
    if (status != EW_OK) ew_prefix_error("on OpenCL, linear needs CLBlast");
    return status;
}

ew_status ew_clblast_require(void) {
    static ew_loader loader = {load, PTHREAD_ONCE_INIT};
    return ew_load_once(&loader);
}

#define MATRIX(arg, length)                                                                        \
    launch->args[arg].handle, (size_t)(launch->args[arg].offset / ew_dtype_size(p->dtype)),        \
        (size_t)(length)
#define ARGUMENTS                                                                                  \
    ROW_MAJOR, AS_IT_IS, TRANSPOSED, (size_t)p->rows, (size_t)p->out, (size_t)p->in, 1,            \
        MATRIX(EW_LINEAR_X, p->in), MATRIX(EW_LINEAR_WEIGHT, p->in), 0,                            \
        MATRIX(EW_LINEAR_OUT, p->out), &queue, NULL

ew_status ew_clblast_multiply(void *queue, const ew_bound_launch *launch) {
    const ew_linear_problem *p = launch->tiling;
    int result = p->dtype == EW_FLOAT64 ? clblast.wide(ARGUMENTS) : clblast.narrow(ARGUMENTS);
    return result ? EW_FAIL(EW_ERROR_DEVICE, "CLBlast failed with status %d", result) : EW_OK;
}
