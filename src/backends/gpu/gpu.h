/* What the CUDA and OpenCL hosts share: the solvers, and turning a launch into a program's text. */
#ifndef EW_BACKENDS_GPU_H
#define EW_BACKENDS_GPU_H

#include <stdio.h>

#include "backends/gpu/tiling.h"
#include "launch/readback.h"

extern const ew_driver ew_cuda_driver, ew_opencl_driver;

#define EW_GPU_FAMILY(constant, ...) EW_GPU_##constant,
typedef enum ew_gpu_family { EW_GPU_FAMILY_LIST(EW_GPU_FAMILY) EW_GPU_FAMILIES } ew_gpu_family;

/* A kernel, compiled for one device and one shape of launch. */
typedef struct ew_gpu_program {
    struct ew_gpu_program *next;
    const ew_kernel *kernel;
    int64_t tiling_bytes;
    int32_t arg_count;
    void *function;
    pthread_mutex_t lock; /* for a driver whose functions hold their arguments */
} ew_gpu_program;

typedef struct ew_gpu {
    ew_accelerator accelerator;
    /* Where compiling takes seconds, each family is built once for float and once for double. */
    bool unspecialised;
    ew_status (*build)(struct ew_gpu *gpu, const char *name, const char *source, void **function);
    ew_status (*require_blas)(void);
    _Atomic(ew_gpu_program *) programs[64];
} ew_gpu;

static inline const ew_gpu *ew_gpu_of(const ew_context *context) {
    return (const ew_gpu *)context->backend->accelerator;
}

/* A zeroed struct of `bytes` that starts with an ew_gpu, whose solvers are filled in. */
ew_gpu *ew_gpu_create(size_t bytes);

/* programs.c. A kernel's name is its family's, a colon, and its variant's numbers. */
const ew_kernel *ew_gpu_kernel(const ew_gpu *gpu, ew_gpu_family family,
                               const ew_gpu_variant *variant, const char *text, size_t text_bytes);
const ew_kernel *ew_gpu_find_kernel(const ew_backend *backend, const char *name);
ew_status ew_gpu_source(const ew_bound_launch *launch, char **source); /* for free() */
ew_status ew_gpu_program_of(ew_gpu *gpu, const ew_bound_launch *launch, ew_gpu_program **program);

/* The vendor's matrix product, with no bias. Its tiling is an ew_linear_problem in float32 or
 * float64. */
extern const ew_kernel ew_gpu_product_kernel;

/* rows.c: the launches of a kernel that walks rows. */
typedef struct ew_gpu_job {
    ew_gpu_family family;
    ew_gpu_variant *variant; /* where its tiling starts */
    size_t tiling_bytes;
    const ew_ref *args;
    int32_t arg_count;
    uint64_t per_row, per_edge; /* a bit for each argument that it writes */
    /* For a kernel that is written for its call: what follows its family's files. */
    const char *text;
    size_t text_bytes;
    int64_t scratch_bytes; /* of a team that walks rows */
} ew_gpu_job;

/* As many lanes as cover `width`, with loads that divide `unit`, which may be 0. */
ew_gpu_variant ew_gpu_lay_lanes(ew_dtype dtype, int64_t width, int64_t unit);
ew_gpu_number ew_gpu_number_of(double value);
int32_t ew_gpu_presence(const ew_ref *args, int32_t count);

/* One launch on the main stream, with enough teams for `lanes`. */
void ew_gpu_launch(ew_context *context, const ew_gpu_job *job, int64_t lanes,
                   int64_t scratch_bytes);

/* All phases. The kernel's last argument is for the pieces' states, and is left for this to fill.
 */
void ew_gpu_walk_rows(ew_context *context, const ew_gpu_job *job, ew_gpu_walk *walk,
                      const ew_rows *rows, int64_t parts);

/* The solvers that have files of their own. */
void ew_gpu_attention(ew_context *context, const ew_attention_problem *problem, const ew_ref *args);
void ew_gpu_attention_backward(ew_context *context, const ew_attention_problem *p,
                               const ew_ref *given);
void ew_gpu_ids(ew_context *context, const ew_ids_problem *problem, const ew_ref *given);
void ew_gpu_group(ew_context *context, const ew_group_problem *problem, const ew_ref *given);
void ew_gpu_measure(ew_context *context, int64_t rows, const ew_ref *args);
void ew_gpu_copy(ew_context *context, const ew_copy_problem *problem, const ew_ref *args);
void ew_gpu_linear(ew_context *context, const ew_linear_problem *problem, const ew_ref *args);
void ew_gpu_activation(ew_context *context, const ew_activation_problem *problem,
                       const ew_ref *args);

void ew_gpu_search(ew_context *context, const ew_search_problem *p, const ew_ref *given);
void ew_gpu_fused(ew_context *context, const ew_fused_problem *p, const ew_ref *given);

/* fused_text.c. `read` marks the steps whose values are needed. It fills the tiling's numbers. */
void ew_gpu_write_fused(FILE *file, const ew_fused_problem *p, const bool *read,
                        ew_gpu_fused_tiling *t);
/* Those that a step has in a lane's state. */
int32_t ew_gpu_fused_registers(const ew_step *step, int32_t lanes);

/* out [width] = the sum of `rows` dense rows in the widened dtype, in a fixed order. */
void ew_gpu_sum_rows(ew_context *context, ew_dtype dtype, int64_t rows, int64_t width, ew_ref in,
                     ew_ref out);

#endif
