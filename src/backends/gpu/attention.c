/* Attention's launches. */
#include "backends/gpu/gpu.h"
#include "launch/dropout.h"

_Static_assert((int)EW_GPU_MEANS == (int)EW_ATTENTION_SOURCE_ROWS,
               "tiling.h cannot include problems.h");
_Static_assert(sizeof((ew_gpu_attention_tiling *)0)->strides ==
                   sizeof((ew_attention_problem *)0)->strides,
               "likewise");

#define BIT(name) (1U << EW_ATTENTION_##name)

static const uint32_t gradients = BIT(GRAD_SRC) | BIT(GRAD_DST) | BIT(GRAD_VALUE) | BIT(GRAD_ATTN) |
                                  BIT(GRAD_EDGE) | BIT(GRAD_BIAS);

typedef struct pass {
    ew_gpu_family family;
    int32_t vectors, scalars;
    uint32_t per_row, per_edge, unused; /* arguments that it writes, and that it has no use for */
    bool turned;
} pass;

/* The lanes depend on the problem alone, so that every pass adds a logit's terms in the same order.
 */
static ew_gpu_attention_tiling tile(const ew_attention_problem *p) {
    int64_t keys = p->kind == EW_ATTENTION_GAT ? 0 : p->depth,
            widest = ew_max(keys, p->value_depth);
    ew_dropout dropout = ew_dropout_of(0, p->dropout);
    ew_gpu_attention_tiling t = {ew_gpu_lay_lanes(p->dtype, widest, keys | p->value_depth),
                                 .factor = ew_gpu_number_of(p->factor),
                                 .keep_scale = ew_gpu_number_of(dropout.scale),
                                 .heads = (int32_t)p->heads,
                                 .depth = (int32_t)p->depth,
                                 .value_depth = (int32_t)p->value_depth,
                                 .keep_threshold = dropout.threshold};
    memcpy(t.strides, p->strides, sizeof t.strides);
    t.panels = (int32_t)ew_max(ew_ceil_div(widest, (int64_t)t.variant.lanes * t.variant.vec), 1);
    t.variant.single = t.panels == 1;
    t.variant.op = p->kind;
    return t;
}

static void launch_pass(ew_context *context, const ew_attention_problem *p, const ew_ref *given,
                        pass what) {
    if (!p->depth) what.unused |= BIT(SRC) | BIT(DST) | BIT(ATTN) | BIT(EDGE);
    if (!p->value_depth) what.unused |= BIT(VALUE) | BIT(OUT);
    ew_ref args[EW_GPU_ATTENTION_ARGS] = {0};
    for (int a = 0; a < EW_GPU_ATTENTION_PARTIALS; a++)
        if (!(what.unused >> a & 1)) args[a] = given[a];
    ew_gpu_attention_tiling t = tile(p);
    t.variant.present = ew_gpu_presence(args, EW_GPU_ATTENTION_ARGS);
    t.variant.vectors = what.vectors;
    t.variant.scalars = what.scalars;
    t.variant.turned = what.turned;
    ew_gpu_job job = {what.family,           &t.variant,   sizeof t,     args,
                      EW_GPU_ATTENTION_ARGS, what.per_row, what.per_edge};
    ew_gpu_walk_rows(context, &job, &t.walk, what.turned ? &p->source_rows : &p->rows,
                     p->heads * t.panels);
}

void ew_gpu_attention(ew_context *context, const ew_attention_problem *problem,
                      const ew_ref *args) {
    launch_pass(context, problem, args,
                (pass){EW_GPU_ATTEND, 1, 2, BIT(OUT) | BIT(STATS), .unused = BIT(WEIGHTS)});
    if (ew_ref_present(args[EW_ATTENTION_WEIGHTS]))
        launch_pass(
            context, problem, args,
            (pass){EW_GPU_WEIGH, .per_edge = BIT(WEIGHTS), .unused = BIT(OUT) | BIT(VALUE)});
}

void ew_gpu_attention_backward(ew_context *context, const ew_attention_problem *p,
                               const ew_ref *given) {
    int64_t size = ew_dtype_size(ew_dtype_widened(p->dtype)), width = p->heads * p->depth;
    uint32_t wanted = (uint32_t)ew_gpu_presence(given, EW_GPU_MEANS) & gradients;
    ew_ref args[EW_GPU_ATTENTION_ARGS] = {0};
    memcpy(args, given, EW_GPU_MEANS * sizeof *args);
    args[EW_GPU_MEANS] =
        ew_context_workspace(context, ew_size_product(p->rows.rows, p->heads * size));
    launch_pass(context, p, args,
                (pass){EW_GPU_BY_DESTINATION, wanted & BIT(GRAD_DST) ? 2 : 0, 1,
                       BIT(GRAD_DST) | 1U << EW_GPU_MEANS, .unused = gradients & ~BIT(GRAD_DST)});
    if (!(wanted & ~BIT(GRAD_DST))) return;

    bool turned = wanted & (BIT(GRAD_SRC) | BIT(GRAD_VALUE)),
         sums_attn = wanted & BIT(GRAD_ATTN) && width;
    int64_t rows = turned ? p->source_rows.rows : p->rows.rows;
    if (turned) memcpy(args, &given[EW_ATTENTION_SOURCE_ROWS], EW_ROWS_ARGS * sizeof *args);
    args[EW_ATTENTION_GRAD_ATTN] =
        sums_attn ? ew_context_workspace(context, ew_size_product(rows, width * size))
                  : (ew_ref){0};
    launch_pass(context, p, args,
                (pass){EW_GPU_BY_SOURCE, sums_attn ? 3 : 2, 0,
                       BIT(GRAD_SRC) | BIT(GRAD_VALUE) | BIT(GRAD_ATTN),
                       BIT(GRAD_EDGE) | BIT(GRAD_BIAS), BIT(GRAD_DST), turned});
    if (sums_attn)
        ew_gpu_sum_rows(context, p->dtype, rows, width, args[EW_ATTENTION_GRAD_ATTN],
                        given[EW_ATTENTION_GRAD_ATTN]);
}
