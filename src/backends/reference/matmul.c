/* Typed products: see ew_matmul_problem for the maths and the shapes. */
#include "backends/reference/reference.h"

ew_status ew_reference_matmul(const void *tiling, void *const *args, ew_block block,
                              void *scratch) {
    (void)block, (void)scratch;
    const ew_matmul_problem *p = tiling;
    const int64_t depth = p->heads * p->in, width = p->heads * p->out;
    for (int64_t type = 0; type < p->rows.rows; type++)
        for (int64_t at = ew_row_begin(args, type); at < ew_row_begin(args, type + 1); at++)
            for (int64_t o = 0, i = ew_look_up(args, EW_BY_EDGE, type, at); o < width; o++) {
                double sum = 0;
                for (int64_t head = o / p->out, k = head * p->in; k < (head + 1) * p->in; k++)
                    sum += ew_load_float(args[EW_MATMUL_A], p->dtype, i * p->a_stride + k) *
                           ew_load_float(args[EW_MATMUL_B], p->dtype,
                                         (type * depth + k) * p->out + o % p->out);
                ew_store_float(args[EW_MATMUL_OUT], p->dtype, i * width + o, sum);
            }
    return EW_OK;
}

ew_status ew_reference_outer(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    const ew_matmul_problem *p = tiling;
    const int64_t depth = p->heads * p->in;
    for (int64_t type = 0; type < p->rows.rows; type++)
        for (int64_t k = 0; k < depth; k++)
            for (int64_t o = 0; o < p->out; o++) {
                double sum = 0;
                for (int64_t at = ew_row_begin(args, type); at < ew_row_begin(args, type + 1);
                     at++) {
                    int64_t i = ew_look_up(args, EW_BY_EDGE, type, at);
                    sum += ew_load_float(args[EW_MATMUL_A], p->dtype, i * p->a_stride + k) *
                           ew_load_float(args[EW_MATMUL_B], p->dtype,
                                         i * p->b_stride + k / p->in * p->out + o);
                }
                ew_store_float(args[EW_MATMUL_OUT], p->dtype, (type * depth + k) * p->out + o, sum);
            }
    return EW_OK;
}
