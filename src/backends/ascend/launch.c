#include "backends/ascend/launch.h"

#include <assert.h>

#include "device/driver.h"

enum { TERMS = EW_ASCEND_DIMS - 1, RUNS = TERMS - 1, NO_TOKEN = -1 };

#define KERNEL(name, tiling) {"ascend_" #name},
const ew_kernel ew_ascend_kernels[EW_ASCEND_KEYS] = {EW_ASCEND_KERNELS(KERNEL)};

#define TILING_BYTES(name, tiling) sizeof(ew_ascend_##tiling##_tiling),
const size_t ew_ascend_tiling_bytes[EW_ASCEND_KEYS] = {EW_ASCEND_KERNELS(TILING_BYTES)};

ew_ascend_chip ew_ascend_chip_of(const ew_context *context) {
    return (ew_ascend_chip){context->capabilities.workers, context->capabilities.shared_bytes};
}

bool ew_ascend_accepts(ew_context *context, ew_dtype dtype) {
    if (dtype != EW_FLOAT64) return true;
    return ew_context_note(context,
                           EW_FAIL(EW_ERROR_UNSUPPORTED,
                                   "%s, %s, has no float64: use float32, or the cpu back end",
                                   context->backend->name, context->backend->accelerator->model));
}

static int32_t add(ew_context *context, ew_ascend_key key, int32_t blocks, const void *tiling,
                   const ew_ref *args, int32_t arg_count, int32_t stream, int32_t after) {
    /* A later refusal would replace the first one's message. */
    if (context->status != EW_OK) return NO_TOKEN;
    return ew_context_add(context, &(ew_launch){&ew_ascend_kernels[key], blocks, 0, tiling,
                                                ew_ascend_tiling_bytes[key], args, arg_count,
                                                stream, &after, after != NO_TOKEN});
}

void ew_ascend_launch_plain(ew_context *context, ew_ascend_key key, int32_t blocks,
                            const void *tiling, const ew_ref *args, int32_t arg_count) {
    add(context, key, blocks, tiling, args, arg_count, EW_MAIN_STREAM, NO_TOKEN);
}

ew_ascend_view ew_ascend_view_of(ew_ref ref, ew_dtype dtype, ew_ascend_lookup by, int64_t stride,
                                 int64_t runs, int64_t terms) {
    return (ew_ascend_view){
        ref, {stride, dtype, by, {[RUNS] = runs == 1 ? 0 : (int32_t)terms, [TERMS] = terms != 1}}};
}

ew_ascend_view ew_ascend_scratch(ew_context *context, ew_ascend_lookup by, int64_t rows,
                                 int64_t runs, int64_t terms) {
    ew_ref room = ew_context_workspace(context, ew_size_product(rows, 4 * runs * terms));
    return ew_ascend_view_of(room, EW_FLOAT32, by, runs * terms, runs, terms);
}

ew_ascend_pass ew_ascend_pass_over(ew_context *context, const ew_rows *rows, const ew_ref *args,
                                   int64_t runs, int64_t terms) {
    ew_ascend_pass pass = {.context = context,
                           .tiling.walk = {rows->rows, rows->edges, rows->max_degree},
                           .max_degree = rows->max_degree};
    for (int d = 0; d < RUNS; d++) pass.tiling.panels.shape[d] = 1;
    pass.tiling.panels.shape[RUNS] = (int32_t)runs;
    pass.tiling.panels.shape[TERMS] = (int32_t)terms;
    for (int a = 0; args && a < EW_ROWS_ARGS; a++) pass.args[a] = ew_read_only(args[a]);
    return pass;
}

static void set_operand(ew_ascend_pass *pass, int which, ew_ascend_view view) {
    pass->args[EW_ASCEND_OPERAND + which] = ew_read_only(view.ref);
    pass->tiling.operands[which] = view.array;
}

static void set_target(ew_ascend_pass *pass, int which, ew_ascend_view view) {
    pass->args[EW_ASCEND_TARGET + which] = view.ref;
    pass->tiling.targets[which] = view.array;
}

void ew_ascend_apply(ew_ascend_pass *pass, ew_ascend_step step) {
    assert(pass->steps < EW_ASCEND_STEPS);
    pass->tiling.steps[pass->steps++] = step;
}

void ew_ascend_take(ew_ascend_pass *pass, ew_ascend_step step, ew_ascend_view operand) {
    if (!ew_ref_present(operand.ref)) return;
    assert(pass->operands < EW_ASCEND_OPERANDS);
    ew_ascend_apply(pass, step);
    set_operand(pass, pass->operands++, operand);
}

static int64_t width_of(const ew_ascend_pass *pass, int dims) {
    int64_t width = 1;
    for (int d = 0; d < dims; d++) width *= pass->tiling.panels.shape[d];
    return width;
}

static int32_t tile(ew_ascend_pass *pass, ew_ascend_family family) {
    return ew_ascend_tile_rows(ew_ascend_chip_of(pass->context), family, &pass->tiling);
}

static int32_t launch(const ew_ascend_pass *pass, ew_ascend_key key, int32_t blocks, int32_t stream,
                      int32_t after) {
    return add(pass->context, key, blocks, &pass->tiling, pass->args, EW_ASCEND_ARGS, stream,
               after);
}

/* Hubs' pieces run beside the whole rows, once all that the call has launched so far is done. */
static int32_t launch_aside(const ew_ascend_pass *pass, ew_ascend_key key, int32_t blocks) {
    ew_context *context = pass->context;
    int32_t latest = (int32_t)(context->launches.count - context->body_begin) - 1;
    return launch(pass, key, blocks, ew_context_attach(context, "ew.hubs"), latest);
}

/* The same rows and cuts, with no steps and no arrays. */
static ew_ascend_pass bare(const ew_ascend_pass *pass) {
    ew_ascend_pass copy = *pass;
    copy.steps = copy.operands = 0;
    memset(copy.tiling.steps, 0, sizeof copy.tiling.steps);
    for (int a = EW_ASCEND_OPERAND; a < EW_ASCEND_ARGS; a++) copy.args[a] = (ew_ref){0};
    return copy;
}

/* Workspace with a row like `like`'s for each partial. */
static ew_ascend_view partials_like(const ew_ascend_pass *pass, ew_ascend_view like,
                                    int64_t partials) {
    like.ref =
        ew_context_workspace(pass->context, ew_size_product(partials, 4 * like.array.stride));
    like.array.dtype = EW_FLOAT32;
    like.array.by = EW_ASCEND_BY_PARTIAL;
    return like;
}

void ew_ascend_to_edges(ew_ascend_pass *pass, bool dot, ew_ascend_view out) {
    if (width_of(pass, EW_ASCEND_DIMS - dot) == 0) return;
    set_target(pass, 0, out);
    int32_t blocks = tile(pass, dot ? EW_ASCEND_DOT : EW_ASCEND_SDDMM);
    launch(pass, dot ? ew_ascend_key_sddmm_dot : ew_ascend_key_sddmm, blocks, EW_MAIN_STREAM,
           NO_TOKEN);
}

void ew_ascend_to_rows(ew_ascend_pass *pass, ew_reduce reduce, ew_ascend_view out, ew_ref winners) {
    if (width_of(pass, EW_ASCEND_DIMS) == 0) return;
    ew_ascend_view ids = {winners, out.array};
    ids.array.dtype = EW_INT32;
    set_target(pass, 0, out);
    set_target(pass, 1, ids);
    pass->tiling.mode = reduce;
    int32_t blocks = tile(pass, EW_ASCEND_SPMM);
    int64_t partials = ew_ascend_partials(&pass->tiling.walk, pass->max_degree);
    if (partials == 0) {
        launch(pass, ew_ascend_key_spmm_whole, blocks, EW_MAIN_STREAM, NO_TOKEN);
        return;
    }
    ew_ascend_pass split = *pass, merge = bare(pass);
    for (int i = 0; i < (reduce >= EW_REDUCE_MAX ? 2 : 1); i++) {
        ew_ascend_view parts = partials_like(pass, out, partials);
        set_target(&split, i, parts);
        set_operand(&merge, i, ew_ascend_seen_by(parts, EW_ASCEND_BY_POSITION));
    }
    ew_ascend_apply(&merge, EW_ASCEND_LOAD);
    set_target(&merge, 0, out);
    set_target(&merge, 1, ids);
    int32_t pieces = launch_aside(&split, ew_ascend_key_spmm_split, blocks);
    launch(pass, ew_ascend_key_spmm_whole, blocks, EW_MAIN_STREAM, NO_TOKEN);
    launch(&merge, ew_ascend_key_spmm_merge, blocks, EW_MAIN_STREAM, pieces);
}

void ew_ascend_normalise(ew_ascend_pass *pass, ew_ascend_softmax mode, ew_ascend_view out,
                         ew_ref stats) {
    int64_t width = pass->tiling.panels.shape[TERMS];
    ew_ascend_view pairs =
        ew_ascend_view_of(stats, EW_FLOAT32, EW_ASCEND_BY_ROW, 2 * width, 1, width);
    set_target(pass, EW_ASCEND_SOFTMAX_OUT, out);
    set_target(pass, EW_ASCEND_SOFTMAX_STATS, pairs);
    pass->tiling.mode = mode;
    int32_t blocks = tile(pass, EW_ASCEND_SOFTMAX);
    int64_t partials = ew_ascend_partials(&pass->tiling.walk, pass->max_degree);
    if (partials == 0) {
        launch(pass, ew_ascend_key_softmax_whole, blocks, EW_MAIN_STREAM, NO_TOKEN);
        return;
    }
    ew_ascend_view parts = partials_like(pass, pairs, partials),
                   totals = partials_like(pass, pairs, partials);
    ew_ascend_pass split = *pass, merge = bare(pass), apply = *pass;
    split.args[EW_ASCEND_TARGET + EW_ASCEND_SOFTMAX_OUT] = (ew_ref){0};
    set_target(&split, EW_ASCEND_SOFTMAX_STATS, parts);
    set_operand(&merge, EW_ASCEND_SOFTMAX_PARTS, ew_ascend_seen_by(parts, EW_ASCEND_BY_POSITION));
    set_target(&merge, EW_ASCEND_SOFTMAX_STATS, totals);
    set_operand(&apply, EW_ASCEND_SOFTMAX_PARTS, ew_ascend_seen_by(totals, EW_ASCEND_BY_HUB));
    launch_aside(&split, ew_ascend_key_softmax_split, blocks);
    int32_t merged = launch_aside(&merge, ew_ascend_key_softmax_merge, blocks);
    launch(pass, ew_ascend_key_softmax_whole, blocks, EW_MAIN_STREAM, NO_TOKEN);
    launch(&apply, ew_ascend_key_softmax_apply, blocks, EW_MAIN_STREAM, merged);
}
