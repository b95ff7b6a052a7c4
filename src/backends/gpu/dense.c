/* Copies, activations and linear layers. The product itself is always the vendor's. */
#include "backends/gpu/gpu.h"

void ew_gpu_copy(ew_context *context, const ew_copy_problem *problem, const ew_ref *args) {
    ew_gpu_copy_tiling t = {1, problem->element_bytes};
    for (int d = 0, from = problem->rank - 1; from >= 0; d++, from--) {
        t.count = ew_size_product(t.count, t.shape[d] = problem->shape[from]);
        t.from_strides[d] = problem->from_strides[from];
        t.to_strides[d] = problem->to_strides[from];
    }
    ew_gpu_launch(
        context,
        &(ew_gpu_job){EW_GPU_COPY, (void *)&t, sizeof t, args, EW_COPY_ARGS, 1 << EW_COPY_TO},
        t.count, 0);
}

static ew_gpu_map_tiling mapping(int32_t op, ew_dtype from, ew_dtype to, int64_t rows,
                                 int64_t width) {
    return (ew_gpu_map_tiling){{(int32_t)to, 1, 1, 1, .op = op},
                               ew_size_product(rows, width),
                               width,
                               .in_dtype = (int32_t)from};
}

static void map(ew_context *context, ew_gpu_map_tiling t, ew_ref in, ew_ref bias, ew_ref out) {
    ew_ref args[] = {in, bias, out};
    t.variant.present = ew_gpu_presence(args, EW_MAP_ARGS);
    ew_gpu_launch(
        context,
        &(ew_gpu_job){EW_GPU_MAP, &t.variant, sizeof t, args, EW_MAP_ARGS, 1 << EW_MAP_OUT},
        t.count, 0);
}

void ew_gpu_activation(ew_context *context, const ew_activation_problem *p, const ew_ref *args) {
    ew_gpu_map_tiling t = mapping(p->kind, p->dtype, p->dtype, p->count, 1);
    t.a = ew_gpu_number_of(p->a);
    t.b = ew_gpu_number_of(p->b);
    map(context, t, args[EW_ACTIVATION_IN], (ew_ref){0}, args[EW_ACTIVATION_OUT]);
}

void ew_gpu_sum_rows(ew_context *context, ew_dtype dtype, int64_t rows, int64_t width, ew_ref in,
                     ew_ref out) {
    ew_dtype wide = ew_dtype_widened(dtype);
    do {
        int64_t left = ew_max(ew_ceil_div(rows, EW_GPU_FAN_IN), 1);
        ew_gpu_map_tiling t = mapping(EW_GPU_SUM_ROWS, wide, left > 1 ? wide : dtype, left, width);
        t.rows = rows;
        t.run = EW_GPU_FAN_IN;
        ew_ref sums = left > 1 ? ew_context_workspace(context, t.count * ew_dtype_size(wide)) : out;
        map(context, t, in, (ew_ref){0}, sums);
        in = sums, rows = left;
    } while (rows > 1);
}

static ew_ref widened(ew_context *context, const ew_linear_problem *p, ew_ref in, int64_t rows) {
    if (p->dtype == ew_dtype_widened(p->dtype)) return ew_read_only(in);
    ew_gpu_map_tiling t = mapping(EW_GPU_IDENTITY, p->dtype, EW_FLOAT32, rows, p->in);
    ew_ref wide = ew_context_workspace(context, 4 * t.count);
    map(context, t, in, (ew_ref){0}, wide);
    return ew_read_only(wide);
}

/* A 16-bit type is widened first, for not every card's BLAS has it. */
void ew_gpu_linear(ew_context *context, const ew_linear_problem *p, const ew_ref *args) {
    if (!ew_context_note(context, ew_gpu_of(context)->require_blas())) return;
    ew_linear_problem wide = {ew_dtype_widened(p->dtype), p->rows, p->in, p->out};
    ew_gpu_map_tiling finish = mapping(EW_GPU_IDENTITY, wide.dtype, p->dtype, p->rows, p->out);
    bool direct = p->in && wide.dtype == p->dtype && !ew_ref_present(args[EW_LINEAR_BIAS]);
    ew_ref product[EW_LINEAR_ARGS] = {0};
    if (p->in) {
        product[EW_LINEAR_X] = widened(context, p, args[EW_LINEAR_X], p->rows);
        product[EW_LINEAR_WEIGHT] = widened(context, p, args[EW_LINEAR_WEIGHT], p->out);
        product[EW_LINEAR_OUT] =
            direct ? args[EW_LINEAR_OUT]
                   : ew_context_workspace(context, finish.count * ew_dtype_size(wide.dtype));
        ew_kernel needs = {"product", .needs = wide.dtype == EW_FLOAT64 ? EW_FEATURE_FLOAT64 : 0};
        if (!ew_context_note(context,
                             ew_accelerator_admit(context->backend->accelerator, &needs, 0)))
            return;
        ew_context_add(context, &(ew_launch){&ew_gpu_product_kernel, 1, 0, &wide, sizeof wide,
                                             product, EW_LINEAR_ARGS});
    }
    if (!direct)
        map(context, finish, product[EW_LINEAR_OUT], args[EW_LINEAR_BIAS], args[EW_LINEAR_OUT]);
}
