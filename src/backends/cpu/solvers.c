/* The launches that solve each problem on a CPU. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/tiling.h"

static const ew_cpu_kernels *kernels_for(const ew_context *context, ew_dtype dtype) {
    return ((const ew_cpu_kernels *const *)context->backend->kernels)[dtype];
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
    ew_message_tiling t =
        ew_tile_spmm(problem, &context->capabilities, ew_ref_present(args[EW_MESSAGE_SELECT]),
                     ew_ref_present(args[EW_MESSAGE_WINNERS]));
    ew_ref all[EW_MESSAGE_CPU_ARGS];
    memcpy(all, args, EW_MESSAGE_ARGS * sizeof *args);
    all[EW_MESSAGE_SLOTS] = ew_context_workspace(context, t.common.slots_bytes);
    all[EW_MESSAGE_SLICES] = ew_context_workspace(context, t.slices_bytes);
    ew_launch launch = {&kernels_for(context, problem->dtype)->spmm, EW_TILING(t), EW_ARGS(all)};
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
    ew_launch launch = {&kernels_for(context, problem->dtype)->sddmm, EW_TILING(t), args,
                        EW_MESSAGE_ARGS};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
}

static void softmax(ew_context *context, const ew_softmax_problem *problem, const ew_ref *args) {
    ew_softmax_tiling t = ew_tile_softmax(problem, &context->capabilities);
    ew_ref all[EW_SOFTMAX_SLOTS + 1];
    memcpy(all, args, EW_SOFTMAX_ARGS * sizeof *args);
    all[EW_SOFTMAX_SLOTS] = ew_context_workspace(context, t.common.slots_bytes);
    ew_launch launch = {&kernels_for(context, problem->dtype)->softmax, EW_TILING(t), EW_ARGS(all)};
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
    ew_launch launch = {&kernels_for(context, problem->dtype)->attention, EW_TILING(t),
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
    ew_launch launch = {&kernels_for(context, problem->dtype)->attention_backward, EW_TILING(t),
                        EW_ARGS(all)};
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
    ew_launch launch = {&kernels_for(context, problem->dtype)->tally, t.tables, EW_TILING(t),
                        EW_ARGS(all)};
    add_phase(context, launch, &t.common, EW_PHASE_ROWS);
    launch.blocks = 1;
    add_phase(context, launch, &t.common, EW_PHASE_JUDGE);
    launch.blocks = 0;
    add_phase(context, launch, &t.common, EW_PHASE_MERGE);
}

const ew_solvers ew_cpu_solvers = {ew_host_copy, ew_host_ids, ew_host_group,      spmm, sddmm,
                                   softmax,      attention,   attention_backward, tally};
