/* The launches that solve each problem on a CPU. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/tiling.h"

static const ew_kernel *table_of(const ew_backend *backend, ew_dtype dtype) {
    return ((const ew_kernel *const *)backend->kernels)[dtype];
}

static const ew_kernel *kernel_for(const ew_context *context, ew_dtype dtype, int which) {
    return &table_of(context->backend, dtype)[which];
}

const ew_kernel *ew_cpu_find_kernel(const ew_backend *backend, const char *name) {
    const ew_kernel *found = ew_host_find_kernel(name);
    for (int dtype = 0; !found && dtype < EW_FLOAT_DTYPES; dtype++)
        found = ew_kernel_among(table_of(backend, dtype), EW_CPU_KERNELS, name);
    return found;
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
    all[EW_MESSAGE_SLOTS] = ew_context_workspace(context, t.common.slots_bytes);
    all[EW_MESSAGE_SLICES] = ew_context_workspace(context, t.slices_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_SPMM), EW_TILING(t),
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
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_SDDMM), EW_TILING(t), args,
                        EW_MESSAGE_ARGS};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
}

static void softmax(ew_context *context, const ew_softmax_problem *problem, const ew_ref *args) {
    ew_softmax_tiling t = ew_tile_softmax(problem, &context->capabilities);
    ew_ref all[EW_SOFTMAX_SLOTS + 1];
    memcpy(all, args, EW_SOFTMAX_ARGS * sizeof *args);
    all[EW_SOFTMAX_SLOTS] = ew_context_workspace(context, t.common.slots_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_SOFTMAX), EW_TILING(t),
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
    all[EW_ATTENTION_SLOTS] = ew_context_workspace(context, t.common.slots_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_ATTENTION), EW_TILING(t),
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
    all[EW_ATTENTION_SLOTS] = ew_context_workspace(context, t.common.slots_bytes);
    all[EW_ATTENTION_RECORDS] = ew_context_workspace(context, t.records_bytes);
    if (attn) all[EW_ATTENTION_ATTN_TERMS] = ew_context_workspace(context, t.attn_terms_bytes);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_ATTENTION_BACKWARD),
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

static void tally(ew_context *context, const ew_tally_problem *problem, const ew_ref *args) {
    ew_tally_tiling t = ew_tile_tally(problem, &context->capabilities);
    ew_ref all[EW_TALLY_CPU_ARGS];
    memcpy(all, args, EW_TALLY_ARGS * sizeof *args);
    all[EW_TALLY_TABLES] =
        ew_context_workspace(context, t.table_size * t.tables * (int64_t)sizeof(double));
    all[EW_TALLY_SOUND] = ew_context_workspace(context, t.tables);
    ew_launch launch = {kernel_for(context, problem->dtype, EW_CPU_TALLY), t.tables, EW_TILING(t),
                        EW_ARGS(all)};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
    launch.blocks = 1;
    add_phase(context, launch, &t.common, EW_PHASE_JUDGE);
    launch.blocks = 0;
    add_phase(context, launch, &t.common, EW_PHASE_MERGE);
}

static void activation(ew_context *context, const ew_activation_problem *problem,
                       const ew_ref *args) {
    ew_context_add(context,
                   &(ew_launch){kernel_for(context, problem->dtype, EW_CPU_ACTIVATION),
                                ew_block_count(context->capabilities.workers, problem->count),
                                EW_TILING(*problem), args, EW_ACTIVATION_ARGS});
}

const ew_solvers ew_cpu_solvers = {ew_host_copy,   ew_host_ids, ew_host_group, spmm,
                                   sddmm,          softmax,     attention,     attention_backward,
                                   ew_host_linear, activation,  tally};
