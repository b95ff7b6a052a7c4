/* A linear layer, as matrix products of a few rows each. How many depends on the problem alone, so
 * each row's bits do not depend on the threads. */
#include "backends/host/blas.h"
#include "backends/host/host.h"

/* A BLAS packs the weights anew for each product, which more rows pay for better. */
enum { FEW_ROWS = 128, MANY_ROWS = 512, PRODUCTS_PER_CYCLE = 8 };

static int64_t chunk_of(const ew_linear_problem *p) {
    return ew_min(p->rows < (int64_t)32 * MANY_ROWS ? FEW_ROWS : MANY_ROWS, p->rows);
}

static void convert(void *to, ew_dtype to_type, const void *from, ew_dtype from_type,
                    int64_t count) {
    if (to_type == from_type)
        memcpy(to, from, (size_t)(count * ew_dtype_size(to_type)));
    else
        for (int64_t i = 0; i < count; i++)
            ew_store_float(to, to_type, i, ew_load_float(from, from_type, i));
}

/* For a 16-bit type, scratch holds the weights, a chunk of x and its result, all widened. */
static ew_status multiply(const void *tiling, void *const *args, ew_block block, void *scratch) {
    EW_TRY(ew_blas_require());
    const ew_linear_problem *p = tiling;
    ew_dtype wide = ew_dtype_widened(p->dtype);
    int64_t size = ew_dtype_size(p->dtype), chunk = chunk_of(p),
            chunks = ew_ceil_div(p->rows, chunk);
    const void *weight = args[EW_LINEAR_WEIGHT], *bias = args[EW_LINEAR_BIAS];
    float *wide_x = NULL, *wide_out = NULL;
    if (wide != p->dtype) {
        convert(scratch, wide, weight, p->dtype, p->out * p->in);
        weight = scratch;
        wide_x = (float *)scratch + p->out * p->in;
        wide_out = wide_x + chunk * p->in;
    }
    for (int64_t c = ew_block_begin(block, chunks); c < ew_block_end(block, chunks); c++) {
        int64_t rows = ew_min(chunk, p->rows - c * chunk), row_bytes = p->out * ew_dtype_size(wide);
        const void *x = (const char *)args[EW_LINEAR_X] + c * chunk * p->in * size;
        char *out = (char *)args[EW_LINEAR_OUT] + c * chunk * p->out * size;
        char *sums = wide_out ? (char *)wide_out : out;
        if (wide_x) convert(wide_x, wide, x, p->dtype, rows * p->in);
        for (int64_t r = 0; bias && r < rows; r++)
            convert(sums + r * row_bytes, wide, bias, p->dtype, p->out);
        if (p->in)
            ew_blas_multiply(wide, (int)rows, (int)p->out, (int)p->in, wide_x ? wide_x : x, weight,
                             bias, sums);
        else if (!bias)
            memset(sums, 0, (size_t)(rows * row_bytes));
        if (wide_out) convert(out, p->dtype, sums, wide, rows * p->out);
    }
    return EW_OK;
}

const ew_kernel ew_host_linear_kernel = {"linear", multiply};

void ew_host_linear(ew_context *context, const ew_linear_problem *problem, const ew_ref *args) {
    if (!ew_context_note(context, ew_blas_require())) return;
    int64_t chunk = chunk_of(problem), weights = ew_size_product(problem->in, problem->out);
    int64_t blocks = ew_block_count(context->capabilities.workers,
                                    ew_size_product(problem->rows, weights) / PRODUCTS_PER_CYCLE);
    bool widened = ew_dtype_widened(problem->dtype) != problem->dtype;
    ew_context_add(context,
                   &(ew_launch){&ew_host_linear_kernel,
                                (int32_t)ew_min(blocks, ew_ceil_div(problem->rows, chunk)),
                                widened ? 4 * (weights + chunk * (problem->in + problem->out)) : 0,
                                EW_TILING(*problem), args, EW_LINEAR_ARGS});
}
