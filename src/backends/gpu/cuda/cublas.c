/* Matrix products, by cuBLAS. */
#include "backends/gpu/cuda/cuda.h"
#include "base/library.h"

typedef int gemm_function(void *handle, int turn_a, int turn_b, int m, int n, int k,
                          const void *alpha, const void *a, int lda, const void *b, int ldb,
                          const void *beta, void *c, int ldc);

static struct {
    int (*create)(void **handle), (*set_stream)(void *handle, void *stream);
    gemm_function *gemm[2]; /* by dtype */
} cublas;

static ew_status load(void) {
    static const char *const files[] = {"libcublas.so.12", "libcublas.so.13", "libcublas.so.11",
                                        "libcublas.so", NULL};
    const ew_symbol symbols[] = {{"cublasCreate_v2", &cublas.create},
                                 {"cublasSetStream_v2", &cublas.set_stream},
                                 {"cublasSgemm_v2", &cublas.gemm[EW_FLOAT32]},
                                 {"cublasDgemm_v2", &cublas.gemm[EW_FLOAT64]}};
    ew_status status = ew_library_bind("EDGEWISE_CUBLAS", files, symbols, EW_COUNT_OF(symbols));
    if (status != EW_OK) ew_prefix_error("linear needs cuBLAS");
    return status;
}

ew_status ew_cublas_require(void) {
    static ew_loader loader = {load, PTHREAD_ONCE_INIT};
    return ew_load_once(&loader);
}

static int handle_for(ew_cuda *cuda, void *stream, void **handle) {
    struct ew_blas_handle *own = cuda->blas;
    while (own->handle && own->stream != stream && own < &cuda->blas[EW_COUNT_OF(cuda->blas) - 1])
        own++;
    *handle = own->handle;
    int result = *handle ? 0 : cublas.create(handle);
    if (result) return result;
    *own = (struct ew_blas_handle){stream, *handle};
    return cublas.set_stream(*handle, stream);
}

/* It counts by columns, so it is asked for the transpose: weight times x's transpose. */
ew_status ew_cublas_multiply(ew_cuda *cuda, void *stream, const ew_bound_launch *launch) {
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    const ew_linear_problem *p = launch->tiling;
    bool wide = p->dtype == EW_FLOAT64;
    pthread_mutex_lock(&cuda->gpu.accelerator.lock);
    void *handle = NULL;
    int result = handle_for(cuda, stream, &handle);
    if (!result)
        result = cublas.gemm[wide](handle, 1, 0, (int)p->out, (int)p->rows, (int)p->in,
                                   wide ? (const void *)&doubles[1] : &floats[1],
                                   ew_cuda_address(launch->args[EW_LINEAR_WEIGHT]), (int)p->in,
                                   ew_cuda_address(launch->args[EW_LINEAR_X]), (int)p->in,
                                   wide ? (const void *)doubles : floats,
                                   ew_cuda_address(launch->args[EW_LINEAR_OUT]), (int)p->out);
    pthread_mutex_unlock(&cuda->gpu.accelerator.lock);
    return result ? EW_FAIL(EW_ERROR_DEVICE, "%s: cuBLAS failed with status %d",
                            cuda->gpu.accelerator.name, result)
                  : EW_OK;
}
