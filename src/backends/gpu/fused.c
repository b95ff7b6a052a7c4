/* The launches of a pass of a message's program, whose kernel is written for it. */
#include <stdlib.h>

#include "backends/gpu/gpu.h"
#include "message/steps.h"

enum {
    /* Far more than a lane has, and as many as a compiler will lay out in good time. */
    MOST_REGISTERS = 4096,
    /* With its tiling, these fill the 1,024 bytes of arguments that OpenCL promises. */
    MOST_OPENCL_ARGS = 40,
    /* A group takes at least this many edges of the list, and groups' sums are stored within a
     * bound.
     */
    SHORTEST_RUN = 8,
    MOST_SUMS = 16384,
    MOST_SUMS_BYTES = 32 << 20,
};

/* Marks the steps whose values are read, and sets the variant. Returns a lane's registers. */
static int64_t measure(const ew_fused_problem *p, bool *read, ew_gpu_variant *variant) {
    int64_t widest = 1, staged = 0, registers = 0;
    for (int32_t at = p->count - 1; at >= 0; at--) {
        const ew_step *step = &p->steps[at];
        int64_t operands = 0;
        for (int k = 0; k < ew_step_reads(step->op); k++) {
            read[step->operands[k]] = true;
            operands += p->steps[step->operands[k]].width;
        }
        if (step->op >= EW_STEP_VIEW) staged = ew_max(staged, operands);
        if (read[at]) widest = ew_max(widest, step->width);
    }
    *variant = (ew_gpu_variant){p->dtype,
                                1,
                                ew_gpu_lay_lanes(p->dtype, widest, 1).lanes,
                                1,
                                .staged = (int32_t)staged,
                                .partials = p->args};
    for (int32_t at = 0; at < p->count; at++) {
        variant->vectors += ew_gpu_fused_registers(&p->steps[at], variant->lanes);
        if (read[at]) registers += ew_ceil_div(p->steps[at].width, variant->lanes);
    }
    return registers + variant->vectors;
}

static void walk_list(ew_context *context, const ew_fused_problem *p, ew_gpu_job *job,
                      ew_gpu_walk *walk) {
    int64_t size = ew_dtype_size(ew_dtype_widened(p->dtype)), row_bytes = 0;
    ew_ref args[EW_FUSED_ARGS + 1];
    const ew_ref *given = job->args;
    job->args = memcpy(args, given, sizeof args);
    for (int32_t at = 0; at < p->count; at++)
        if (ew_gpu_fused_registers(&p->steps[at], 1)) row_bytes += p->steps[at].width * size;
    int64_t units = ew_max(ew_ceil_div(p->rows.edges, SHORTEST_RUN), 1);
    if (row_bytes) units = ew_min(units, ew_min(MOST_SUMS, MOST_SUMS_BYTES / row_bytes));
    *walk = (ew_gpu_walk){units, 1, (int32_t)p->rows.rows, (int32_t)p->rows.edges,
                          .stride = (int32_t)ew_ceil_div(p->rows.edges, units)};
    for (const ew_step *step = p->steps; step < p->steps + p->count; step++)
        if (ew_gpu_fused_registers(step, 1))
            args[step->index] = ew_context_workspace(context, units * step->width * size);
    ew_gpu_launch(context, job, units * job->variant->lanes, job->scratch_bytes);
    for (const ew_step *step = p->steps; step < p->steps + p->count; step++)
        if (ew_gpu_fused_registers(step, 1))
            ew_gpu_sum_rows(context, p->dtype, units, step->width, args[step->index],
                            given[step->index]);
    job->args = given;
}

void ew_gpu_fused(ew_context *context, const ew_fused_problem *p, const ew_ref *given) {
    bool read[EW_MAX_STEPS] = {0};
    ew_gpu_fused_tiling t = {0};
    ew_ref args[EW_FUSED_ARGS + 1] = {0};
    memcpy(args, given, (size_t)p->args * sizeof *args);
    int64_t registers = measure(p, read, &t.variant);
    t.variant.present = ew_gpu_presence(args, EW_ROWS_ARGS);
    ew_gpu_job job = {EW_GPU_FUSED,
                      &t.variant,
                      sizeof t,
                      args,
                      p->args + 1,
                      .scratch_bytes = ew_dtype_size(ew_dtype_widened(p->dtype)) *
                                       t.variant.staged * (EW_TEAM / t.variant.lanes)};
    if (registers > MOST_REGISTERS || job.scratch_bytes > context->capabilities.shared_bytes ||
        (context->capabilities.kind == EW_DEVICE_OPENCL && job.arg_count > MOST_OPENCL_ARGS)) {
        ew_context_note(context, EW_FAIL(EW_ERROR_UNSUPPORTED, "this message is too wide for %s",
                                         context->backend->name));
        return;
    }
    for (const ew_step *step = p->steps; step < p->steps + p->count; step++)
        if (ew_step_is_output(step->op))
            *(step->target == EW_BY_ROW ? &job.per_row : &job.per_edge) |= UINT64_C(1)
                                                                           << step->index;
    t.variant.present |= (int32_t)job.per_edge;

    char *text = NULL;
    FILE *file = open_memstream(&text, &job.text_bytes);
    if (file) ew_gpu_write_fused(file, p, read, &t);
    bool written = file && !(ferror(file) | fclose(file));
    job.text = text;
    if (!written)
        ew_context_note(context, EW_FAIL(EW_ERROR_MEMORY, "out of memory for a kernel's text"));
    else if (ew_ref_present(args[EW_ROWS_OFFSETS]))
        ew_gpu_walk_rows(context, &job, &t.walk, &p->rows, 1);
    else
        walk_list(context, p, &job, &t.walk);
    free(text);
}
