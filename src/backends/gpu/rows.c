/* Laying lanes over a row, and the launches that walk short rows and hubs. See kernels/walk.cl. */
#include "backends/gpu/gpu.h"

ew_gpu_variant ew_gpu_lay_lanes(ew_dtype dtype, int64_t width, int64_t unit) {
    int32_t vec = 16 / (int32_t)ew_dtype_size(dtype);
    if (unit % vec) vec /= 2;
    ew_gpu_variant variant = {(int32_t)dtype, unit % vec ? 1 : vec, 1, 1};
    while (variant.lanes < EW_TEAM && (int64_t)variant.lanes * variant.vec < width)
        variant.lanes *= 2;
    return variant;
}

ew_gpu_number ew_gpu_number_of(double value) {
    ew_gpu_number number = {.narrow = (float)value};
    memcpy(&number.wide_bits, &value, sizeof value);
    return number;
}

int32_t ew_gpu_presence(const ew_ref *args, int32_t count) {
    int32_t present = 0;
    for (int32_t a = 0; a < count; a++) present |= ew_ref_present(args[a]) << a;
    return present;
}

/* Outputs that this launch does not write are left out, so that it conflicts with none that does.
 */
static int32_t add(ew_context *context, const ew_gpu_job *job, int64_t lanes, uint64_t writes,
                   ew_launch launch) {
    bool has_variant = job->family <= EW_GPU_MAP;
    launch.kernel = ew_gpu_kernel(ew_gpu_of(context), job->family,
                                  has_variant ? job->variant : NULL, job->text, job->text_bytes);
    if (!launch.kernel) return ew_context_note(context, EW_ERROR_MEMORY), -1;
    ew_ref args[EW_MAX_ARGS];
    for (int32_t a = 0; a < job->arg_count; a++)
        args[a] = writes >> a & 1                           ? job->args[a]
                  : (job->per_row | job->per_edge) >> a & 1 ? (ew_ref){0}
                                                            : ew_read_only(job->args[a]);
    launch.blocks = (int32_t)ew_min(ew_max(ew_ceil_div(lanes, EW_TEAM), 1), INT32_MAX);
    launch.tiling = job->variant;
    launch.tiling_bytes = job->tiling_bytes;
    launch.args = args;
    launch.arg_count = job->arg_count;
    return ew_context_add(context, &launch);
}

void ew_gpu_launch(ew_context *context, const ew_gpu_job *job, int64_t lanes,
                   int64_t scratch_bytes) {
    add(context, job, lanes, job->per_row | job->per_edge,
        (ew_launch){.scratch_bytes = scratch_bytes});
}

typedef struct walker {
    ew_context *context;
    ew_gpu_job job;
    ew_gpu_walk *walk;
} walker;

static int32_t add_phase(const walker *w, int32_t phase, uint64_t writes, int32_t stream,
                         int32_t after) {
    w->walk->phase = phase;
    w->walk->units = phase == EW_PHASE_ROWS
                         ? w->walk->rows
                         : 2 * ew_ceil_div(w->walk->edges, 1 << w->walk->piece_bits);
    int64_t lanes = ew_size_product(w->walk->units, w->walk->parts * w->job.variant->lanes *
                                                        w->job.variant->edge_lanes);
    return add(w->context, &w->job, lanes, writes,
               (ew_launch){.scratch_bytes = w->job.scratch_bytes,
                           .stream = stream,
                           .after = &after,
                           .after_count = after >= 0});
}

void ew_gpu_walk_rows(ew_context *context, const ew_gpu_job *job, ew_gpu_walk *walk,
                      const ew_rows *rows, int64_t parts) {
    if (rows->rows == 0) return;
    *walk = (ew_gpu_walk){0,
                          parts,
                          (int32_t)rows->rows,
                          (int32_t)rows->edges,
                          .stride = 1,
                          rows->edges > EW_GPU_LARGE_GRAPH ? EW_GPU_LONG_PIECE_BITS
                                                           : EW_GPU_SHORT_PIECE_BITS};
    const int64_t piece = 1 << walk->piece_bits;
    const ew_gpu_variant *variant = job->variant;
    int32_t last = job->arg_count - 1, words = variant->vectors * variant->vec + variant->scalars;
    uint64_t outputs = job->per_row | job->per_edge, partials = UINT64_C(1) << last;
    ew_ref args[EW_MAX_ARGS] = {0};
    memcpy(args, job->args, (size_t)last * sizeof *args);
    walker w = {context, *job, walk};
    w.job.args = args;
    if (rows->max_degree <= piece || !words) {
        add_phase(&w, EW_PHASE_ROWS, outputs, EW_MAIN_STREAM, -1);
        if (rows->max_degree > piece) add_phase(&w, EW_PHASE_PIECES, outputs, EW_MAIN_STREAM, -1);
        return;
    }
    int64_t unit_bytes =
        parts * variant->lanes * words * ew_dtype_size(ew_dtype_widened((ew_dtype)variant->dtype));
    ew_ref states = args[last] = ew_context_workspace(
        context, ew_size_product(2 * ew_ceil_div(rows->edges, piece), unit_bytes));
    /* Pieces go beside the short rows, unless they too write an output. */
    bool spreads = job->family == EW_GPU_SOFTMAX;
    uint64_t early = spreads ? 0 : job->per_edge & (uint32_t)variant->present;
    int32_t stream = early ? EW_MAIN_STREAM : ew_context_attach(context, "ew.hubs");
    int32_t token = add_phase(&w, EW_PHASE_PIECES, partials | early, stream,
                              (int32_t)context->launches.count - 1);
    for (; (int64_t)walk->stride * EW_GPU_FAN_IN * piece < rows->max_degree;
         walk->stride *= EW_GPU_FAN_IN)
        token = add_phase(&w, EW_PHASE_FOLD, partials, stream, -1);
    args[last] = (ew_ref){0};
    add_phase(&w, EW_PHASE_ROWS, outputs, EW_MAIN_STREAM, -1);
    args[last] = states;
    add_phase(&w, spreads ? EW_PHASE_SPREAD : EW_PHASE_MERGE, outputs, EW_MAIN_STREAM, token);
}
