/* What the CUDA host's files share. Handles are pointers here, and so is a CUdeviceptr. */
#ifndef EW_BACKENDS_CUDA_H
#define EW_BACKENDS_CUDA_H

#include "backends/gpu/gpu.h"

enum { EW_PASCAL = 60 };

typedef struct ew_cuda {
    ew_gpu gpu;
    int architecture; /* 61 for sm_61 */
    bool has_pools;   /* of stream-ordered memory */
    /* cuBLAS repeats its bits only if streams that run together have a handle each. Past this many
     * they share. Handles are made on first need, and used under the accelerator's lock. */
    struct ew_blas_handle {
        void *stream, *handle;
    } blas[32];
} ew_cuda;

/* nvrtc.c. Whether the NVRTC here can compile for a card, and its version in words. */
ew_status ew_nvrtc_require(int architecture, char *version, size_t bytes);

/* Machine code, or PTX for a card newer than the compiler; it comes from the disk cache if it can.
 * With a `log` it is always compiled, and the log has each kernel's registers. Both are for free().
 */
ew_status ew_nvrtc_compile(const char *name, const char *source, int architecture, void **image,
                           char **log);

/* cublas.c */
ew_status ew_cublas_require(void);

ew_status ew_cublas_multiply(ew_cuda *cuda, void *stream, const ew_bound_launch *launch);

static inline void *ew_cuda_address(ew_buffer buffer) {
    return buffer.handle ? (char *)buffer.handle + buffer.offset : NULL;
}

#endif
