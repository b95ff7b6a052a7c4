/* The launches that solve each problem on a CPU. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/fused.h"

static const ew_kernel *kernel_for(const ew_context *context, ew_dtype dtype, int which) {
    return &ew_cpu_kernels(context->backend, dtype)[which];
}

const ew_kernel *ew_cpu_find_kernel(const ew_backend *backend, const char *name) {
    const ew_kernel *found = ew_host_find_kernel(name);
    for (int dtype = 0; !found && dtype < EW_FLOAT_DTYPES; dtype++)
        found = ew_kernel_among(ew_cpu_kernels(backend, dtype), EW_CPU_KERNELS, name);
    return found;
}

/* On Zen 5 that is what stays in the last cache beside the output. On Zen 3 it is the reach of the
 * TLB's small pages, and on Ice Lake, whose last cache is slow, about the same. */
int64_t ew_cpu_near_bytes(const ew_backend *backend) {
#if defined(EW_HAVE_AVX512) && !defined(EW_EMULATE_AVX512)
    if (backend->vector_bytes == 64 && __builtin_cpu_is("amd")) return 12 << 20;
#endif
    (void)backend;
    return 4 << 20;
}

/* The tiling's common part gives the launch its scratch, and its blocks if it has 0. */
static void add_phase(ew_context *context, ew_launch launch, ew_cpu_common *common,
                      ew_cpu_phase phase) {
    common->phase = phase;
    if (!launch.blocks) launch.blocks = phase == EW_PHASE_ATTN_TOTAL ? 1 : common->blocks;
    launch.scratch_bytes = common->scratch_bytes;
    ew_context_add(context, &launch);
}

static void spmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    ew_message_tiling t = ew_tile_spmm(
        problem, &context->capabilities, ew_cpu_near_bytes(context->backend),
        ew_ref_present(args[EW_MESSAGE_SELECT]), ew_ref_present(args[EW_MESSAGE_WINNERS]));
    ew_ref all[EW_MESSAGE_CPU_ARGS];
    memcpy(all, args, EW_MESSAGE_ARGS * sizeof *args);
    all[EW_MESSAGE_PARTIALS] = ew_context_workspace(context, t.common.partials_bytes);
    all[EW_MESSAGE_SLICES] = ew_context_workspace(context, t.slices_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_spmm), EW_TILING(t),
                        EW_ARGS(all)};
    if (t.slices) {
        add_phase(context, launch, &t.common, EW_PHASE_PACK);
        launch.blocks = t.slices * (int32_t)ew_ceil_div(t.common.blocks,
                                                        ew_min(t.slices, EW_BLOCKS_PER_THREAD / 2));
        add_phase(context, launch, &t.common, EW_PHASE_SLICES);
        launch.blocks = 0;
    } else {
        add_phase(context, launch, &t.common, EW_PHASE_ROWS);
    }
    if (ew_has_hubs(&problem->rows)) add_phase(context, launch, &t.common, EW_PHASE_MERGE);
}

static void sddmm(ew_context *context, const ew_message_problem *problem, const ew_ref *args) {
    ew_message_tiling t =
        ew_tile_sddmm(problem, &context->capabilities, ew_ref_present(args[EW_MESSAGE_SELECT]));
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_sddmm), EW_TILING(t), args,
                        EW_MESSAGE_ARGS};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
}

static void softmax(ew_context *context, const ew_softmax_problem *problem, const ew_ref *args) {
    ew_softmax_tiling t = ew_tile_softmax(problem, &context->capabilities);
    ew_ref all[EW_SOFTMAX_PARTIALS + 1];
    memcpy(all, args, EW_SOFTMAX_ARGS * sizeof *args);
    all[EW_SOFTMAX_PARTIALS] = ew_context_workspace(context, t.common.partials_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_softmax), EW_TILING(t),
                        EW_ARGS(all)};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
    if (!ew_has_hubs(&problem->rows)) return;
    add_phase(context, launch, &t.common, EW_PHASE_MERGE);
    add_phase(context, launch, &t.common, EW_PHASE_SPREAD);
}

static void attention(ew_context *context, const ew_attention_problem *problem,
                      const ew_ref *args) {
    ew_attention_tiling t = ew_tile_attention(problem, &context->capabilities, false);
    ew_ref all[EW_ATTENTION_CPU_ARGS] = {0};
    memcpy(all, args, EW_ATTENTION_ARGS * sizeof *args);
    all[EW_ATTENTION_PARTIALS] = ew_context_workspace(context, t.common.partials_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_attention), EW_TILING(t),
                        EW_ARGS(all)};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
    if (ew_has_hubs(&problem->rows)) add_phase(context, launch, &t.common, EW_PHASE_MERGE);
    if (ew_ref_present(args[EW_ATTENTION_WEIGHTS]))
        add_phase(context, launch, &t.common, EW_PHASE_SPREAD);
}

static void attention_backward(ew_context *context, const ew_attention_problem *problem,
                               const ew_ref *args) {
    ew_attention_tiling t = ew_tile_attention(problem, &context->capabilities, true);
    bool attn = ew_ref_present(args[EW_ATTENTION_GRAD_ATTN]);
    ew_ref all[EW_ATTENTION_CPU_ARGS] = {0};
    memcpy(all, args, EW_ATTENTION_ARGS * sizeof *args);
    all[EW_ATTENTION_PARTIALS] = ew_context_workspace(context, t.common.partials_bytes);
    all[EW_ATTENTION_RECORDS] = ew_context_workspace(context, t.records_bytes);
    if (attn) all[EW_ATTENTION_ATTN_TERMS] = ew_context_workspace(context, t.attn_terms_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_attention_backward),
                        EW_TILING(t), EW_ARGS(all)};
    if (ew_has_hubs(&problem->rows)) {
        add_phase(context, launch, &t.common, EW_PHASE_HUB_MEANS);
        add_phase(context, launch, &t.common, EW_PHASE_MERGE_MEANS);
    }
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
    if (ew_has_hubs(&problem->rows)) add_phase(context, launch, &t.common, EW_PHASE_MERGE);
    if (attn) {
        add_phase(context, launch, &t.common, EW_PHASE_ATTN_RUNS);
        add_phase(context, launch, &t.common, EW_PHASE_ATTN_TOTAL);
    }
    if (!ew_ref_present(args[EW_ATTENTION_SOURCE_ROWS])) return;
    add_phase(context, launch, &t.common, EW_PHASE_SOURCES);
    if (ew_has_hubs(&problem->source_rows))
        add_phase(context, launch, &t.common, EW_PHASE_MERGE_SOURCES);
}

static void scalar_scatter(ew_context *context, const ew_scalar_scatter_problem *problem,
                           const ew_ref *args) {
    ew_scalar_scatter_tiling t = ew_tile_scalar_scatter(problem, &context->capabilities);
    ew_ref all[EW_SCALAR_SCATTER_CPU_ARGS];
    memcpy(all, args, EW_SCALAR_SCATTER_ARGS * sizeof *args);
    all[EW_SCALAR_SCATTER_TABLES] =
        ew_context_workspace(context, t.table_size * t.tables * (int64_t)sizeof(double));
    all[EW_SCALAR_SCATTER_SOUND] = ew_context_workspace(context, t.tables);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_scalar_scatter), t.tables,
                        EW_TILING(t), EW_ARGS(all)};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
    launch.blocks = 1;
    add_phase(context, launch, &t.common, EW_PHASE_REPORT);
    launch.blocks = 0;
    add_phase(context, launch, &t.common, EW_PHASE_MERGE);
}

static int32_t product_blocks(const ew_context *context, const ew_matmul_problem *p) {
    enum { PRODUCTS_PER_CYCLE = 8 };
    return ew_block_count(context->capabilities.workers,
                          ew_size_product(p->rows.edges + p->rows.rows,
                                          p->heads * p->in * p->out / PRODUCTS_PER_CYCLE + 1));
}

static void matmul(ew_context *context, const ew_matmul_problem *p, const ew_ref *args) {
    ew_context_add(context, &(ew_launch){kernel_for(context, p->dtype, EW_CPU_matmul),
                                         product_blocks(context, p), 0, EW_TILING(*p), args,
                                         EW_MATMUL_ARGS});
}

/* Scratch is two matrices, padded to whole register tiles. */
static void outer(ew_context *context, const ew_matmul_problem *p, const ew_ref *args) {
    const int64_t size = ew_dtype_size(ew_dtype_widened(p->dtype)), piece = ew_outer_piece(p);
    const int64_t row_bytes = p->out * size + (int64_t)2 * context->capabilities.vector_bytes;
    const int64_t partials = p->rows.edges > piece ? 2 * ew_ceil_div(p->rows.edges, piece) : 0;
    ew_outer_tiling t = {*p, EW_PHASE_ROWS};
    ew_ref all[EW_OUTER_CPU_ARGS];
    memcpy(all, args, EW_MATMUL_ARGS * sizeof *args);
    all[EW_OUTER_PARTIALS] =
        ew_context_workspace(context, ew_size_product(partials * size, ew_outer_partial(p)));
    ew_launch launch = {kernel_for(context, p->dtype, EW_CPU_outer), product_blocks(context, p),
                        ew_size_product(2 * p->heads * (p->in + EW_PANEL), row_bytes), EW_TILING(t),
                        EW_ARGS(all)};
    /* Blocks that share a piece each read all of its rows. */
    launch.blocks = (int32_t)ew_min(
        launch.blocks, ew_max(context->capabilities.workers, partials / 4 + p->rows.rows - 1));
    ew_context_add(context, &launch);
    if (!partials) return;
    t.phase = EW_PHASE_MERGE, launch.scratch_bytes = 0;
    launch.blocks = ew_block_count(context->capabilities.workers,
                                   ew_size_product(partials, ew_outer_partial(p)) / 8);
    ew_context_add(context, &launch);
}

static void fused(ew_context *context, const ew_fused_problem *problem, const ew_ref *args) {
    ew_fused_tiling *t =
        ew_allocate_zeros(context->allocator, 1, ew_fused_tiling_bytes(problem->count));
    if (!ew_context_note(context, t ? EW_OK : EW_ERROR_MEMORY) || !t) return;
    ew_tile_fused(problem, &context->capabilities, t);
    int64_t sums = t->sums * t->common.blocks;
    ew_ref all[EW_FUSED_ARGS + EW_FUSED_CPU_ARGS];
    memcpy(all, args, (size_t)t->args * sizeof *args);
    all[t->args + EW_FUSED_PARTIALS] = ew_context_workspace(context, t->common.partials_bytes);
    all[t->args + EW_FUSED_SUMS] =
        ew_context_workspace(context, sums * ew_dtype_size(ew_dtype_widened(problem->dtype)));
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_fused), .tiling = t,
                        ew_fused_tiling_bytes(t->count), all, t->args + EW_FUSED_CPU_ARGS};
    add_phase(context, launch, &t->common, EW_PHASE_ROWS);
    if (t->common.partials_bytes) add_phase(context, launch, &t->common, EW_PHASE_MERGE);
    launch.blocks = ew_block_count(context->capabilities.workers, sums);
    if (sums) add_phase(context, launch, &t->common, EW_PHASE_TOTAL);
    ew_release(context->allocator, t);
}

static void activation(ew_context *context, const ew_activation_problem *problem,
                       const ew_ref *args) {
    ew_context_add(context,
                   &(ew_launch){kernel_for(context, problem->dtype, EW_CPU_activation),
                                ew_block_count(context->capabilities.workers, problem->count),
                                EW_TILING(*problem), args, EW_ACTIVATION_ARGS});
}

const ew_solvers ew_cpu_solvers = {.copy = ew_host_copy,
                                   .ids = ew_host_ids,
                                   .group = ew_host_group,
                                   .linear = ew_host_linear,
                                   .scalar_scatter = scalar_scatter,
                                   .search = ew_cpu_search,
                                   EW_PROBLEM_LIST(EW_SOLVER_NAMED)};
