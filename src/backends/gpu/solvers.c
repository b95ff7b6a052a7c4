/* SpMM, SDDMM, softmax and typed products, and the table of all the solvers. */
#include <stdlib.h>

#include "backends/gpu/gpu.h"

/* A narrow row is shared by at least this many lanes, which then fetch 32 bytes of its ids at once.
 */
enum { FEWEST_LANES = 8 };

static int64_t parts_of(const ew_gpu_variant *variant, int64_t width) {
    return ew_ceil_div(width, (int64_t)variant->lanes * variant->vec);
}

static ew_gpu_message_tiling tile_message(const ew_message_problem *p, const ew_ref *args) {
    const ew_broadcast *b = &p->broadcast;
    int32_t last = b->rank - 1, inner = b->shape[last];
    bool dot = p->op == EW_OP_DOT, copy = p->op == EW_OP_COPY_LHS;
    ew_gpu_message_tiling t = {ew_gpu_lay_lanes(p->dtype, dot ? inner : p->width, inner),
                               {0},
                               p->a.stride,
                               p->b.stride,
                               p->select.stride,
                               p->select.by,
                               (int32_t)p->width,
                               dot ? inner : 1,
                               b->rank};
    for (int32_t d = 0; d < b->rank; d++) {
        t.shape[d] = b->shape[last - d];
        t.a_steps[d] = b->strides[0][last - d];
        t.b_steps[d] = b->strides[1][last - d];
    }
    t.variant.present = ew_gpu_presence(args, EW_MESSAGE_ARGS);
    t.variant.op = p->op;
    t.variant.a_by = p->a.by;
    t.variant.b_by = copy ? 0 : (int32_t)p->b.by;
    t.variant.splats = (t.a_steps[0] == 0) | (!copy && t.b_steps[0] == 0) << 1;
    t.variant.single = dot && parts_of(&t.variant, inner) <= 1;
    return t;
}

static void spmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    ew_gpu_message_tiling t = tile_message(problem, args);
    t.variant.edge_lanes = (int32_t)ew_max(FEWEST_LANES / t.variant.lanes, 1);
    t.variant.reduce = problem->reduce;
    t.variant.vectors = problem->reduce <= EW_REDUCE_MEAN ? 1 : 2;
    ew_gpu_job job = {EW_GPU_SPMM, &t.variant,          sizeof t,
                      args,        EW_MESSAGE_ARGS + 1, .per_row = 3 << EW_MESSAGE_OUT};
    ew_gpu_walk_rows(context, &job, &t.walk, &problem->rows, parts_of(&t.variant, problem->width));
}

static void sddmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    ew_gpu_message_tiling t = tile_message(problem, args);
    bool dot = problem->op == EW_OP_DOT;
    t.walk = (ew_gpu_walk){ew_ceil_div(problem->rows.edges, EW_GPU_RUN),
                           dot ? problem->width : parts_of(&t.variant, problem->width),
                           (int32_t)problem->rows.rows, (int32_t)problem->rows.edges};
    ew_gpu_job job = {dot ? EW_GPU_DOTS : EW_GPU_SDDMM, &t.variant, sizeof t, args, EW_MESSAGE_ARGS,
                      .per_edge = 1 << EW_MESSAGE_OUT};
    ew_gpu_launch(context, &job, ew_size_product(t.walk.units, t.walk.parts * t.variant.lanes), 0);
}

static void softmax(ew_context *context, const ew_softmax_problem *p, const ew_ref *args) {
    ew_gpu_softmax_tiling t = {ew_gpu_lay_lanes(p->dtype, p->width, p->width),
                               {0},
                               p->width,
                               p->in_stride,
                               p->grad_stride};
    t.variant.edge_lanes = (int32_t)ew_max(FEWEST_LANES / t.variant.lanes, 1);
    t.variant.present = ew_gpu_presence(args, EW_SOFTMAX_ARGS);
    t.variant.vectors = ew_ref_present(args[EW_SOFTMAX_GRAD]) ? 1 : 2;
    ew_gpu_job job = {EW_GPU_SOFTMAX, &t.variant,          sizeof t,
                      args,           EW_SOFTMAX_ARGS + 1, .per_edge = 1 << EW_SOFTMAX_OUT};
    ew_gpu_walk_rows(context, &job, &t.walk, &p->rows, parts_of(&t.variant, p->width));
}

static void typed_product(ew_context *context, ew_gpu_family family, int64_t units,
                          const ew_matmul_problem *p, const ew_ref *args) {
    int64_t width = family == EW_GPU_MATMUL ? p->heads * p->out : p->out;
    ew_gpu_matmul_tiling t = {ew_gpu_lay_lanes(p->dtype, width, p->out),
                              {0},
                              p->heads,
                              p->in,
                              p->out,
                              p->a_stride,
                              p->b_stride};
    t.variant.present = ew_gpu_presence(args, EW_MATMUL_ARGS);
    t.walk = (ew_gpu_walk){units, parts_of(&t.variant, width), (int32_t)p->rows.rows,
                           (int32_t)p->rows.edges};
    ew_gpu_job job = {family, &t.variant, sizeof t, args, EW_MATMUL_ARGS, 1 << EW_MATMUL_OUT};
    ew_gpu_launch(context, &job, ew_size_product(units, t.walk.parts * t.variant.lanes), 0);
}

static void matmul(ew_context *context, const ew_matmul_problem *p, const ew_ref *args) {
    typed_product(context, EW_GPU_MATMUL, ew_ceil_div(p->rows.edges, EW_GPU_RUN), p, args);
}

static void outer(ew_context *context, const ew_matmul_problem *p, const ew_ref *args) {
    typed_product(context, EW_GPU_OUTER, p->rows.rows * p->heads * p->in, p, args);
}

static const ew_solvers solvers = {
    .copy = ew_gpu_copy,
    .ids = ew_gpu_ids,
    .group = ew_gpu_group,
    .spmm = spmm,
    .sddmm = sddmm,
    .softmax = softmax,
    .attention = ew_gpu_attention,
    .attention_backward = ew_gpu_attention_backward,
    .matmul = matmul,
    .outer = outer,
    .fused = ew_gpu_fused,
    .linear = ew_gpu_linear,
    .activation = ew_gpu_activation,
    .search = ew_gpu_search,
    .measure = ew_gpu_measure,
    .dots_by_edge = true,
    .sums_by_edge = true,
    .surveys = true,
};

ew_gpu *ew_gpu_create(size_t bytes) {
    ew_gpu *gpu = ew_allocate_zeros(ew_allocator_of(NULL), 1, bytes);
    if (!gpu) return NULL;
    gpu->accelerator.backend.solvers = &solvers;
    gpu->accelerator.backend.find_kernel = ew_gpu_find_kernel;
    gpu->accelerator.capabilities.vector_bytes = 16;
    return gpu;
}
