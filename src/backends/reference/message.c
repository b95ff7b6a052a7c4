/* SpMM, out[row] = reduce over its edges of op(a, b), and SDDMM, out[edge] = op(a, b): row by row,
 * and element by element. */
#include <math.h>

#include "backends/reference/reference.h"

/* Element f of the message of the edge at `position` in `row`. For a dot, before the sum. */
static double message(const ew_message_problem *p, void *const *args, int64_t row, int64_t position,
                      int64_t f) {
    const int32_t *select = args[EW_MESSAGE_SELECT];
    if (select && select[ew_look_up(args, p->select.by, row, position) * p->select.stride + f] !=
                      ew_look_up(args, EW_BY_EDGE, row, position))
        return 0;
    int64_t at_a = ew_look_up(args, p->a.by, row, position) * p->a.stride;
    int64_t at_b = ew_look_up(args, p->b.by, row, position) * p->b.stride;
    for (int d = p->broadcast.rank - 1; d >= 0; f /= p->broadcast.shape[d--]) {
        at_a += f % p->broadcast.shape[d] * p->broadcast.strides[0][d];
        at_b += f % p->broadcast.shape[d] * p->broadcast.strides[1][d];
    }
    double a = ew_load_float(args[EW_MESSAGE_A], p->dtype, at_a);
    if (p->op == EW_OP_COPY_LHS) return a;
    double b = ew_load_float(args[EW_MESSAGE_B], p->dtype, at_b);
    double result = p->op == EW_OP_ADD   ? a + b
                    : p->op == EW_OP_SUB ? a - b
                    : p->op == EW_OP_DIV ? a / b
                                         : a * b;
    /* Which messages tie depends on the precision they are formed in, and that is in the contract.
     */
    return p->reduce >= EW_REDUCE_MAX && p->dtype != EW_FLOAT64 ? (float)result : result;
}

static bool beats(ew_reduce reduce, double challenger, double holder) {
    if (isnan(holder) || isnan(challenger)) return !isnan(holder);
    return reduce == EW_REDUCE_MAX ? challenger > holder : challenger < holder;
}

ew_status ew_reference_spmm(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    const ew_message_problem *p = tiling;
    int32_t *winners = args[EW_MESSAGE_WINNERS];
    for (int64_t row = 0; row < p->rows.rows; row++) {
        int64_t begin = ew_row_begin(args, row), end = ew_row_begin(args, row + 1);
        for (int64_t f = 0; f < p->width; f++) {
            double result = 0;
            int64_t winner = -1;
            for (int64_t position = begin; position < end; position++) {
                double m = message(p, args, row, position, f);
                if (p->reduce <= EW_REDUCE_MEAN) {
                    result += m;
                } else if (winner < 0 || beats(p->reduce, m, result)) {
                    result = m;
                    winner = ew_look_up(args, EW_BY_EDGE, row, position);
                }
            }
            if (p->reduce == EW_REDUCE_MEAN && end > begin) result /= (double)(end - begin);
            int64_t at = ew_look_up(args, EW_BY_ROW, row, begin) * p->width + f;
            ew_store_float(args[EW_MESSAGE_OUT], p->dtype, at, result);
            if (winners) winners[at] = (int32_t)winner;
        }
    }
    return EW_OK;
}

ew_status ew_reference_sddmm(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)block, (void)scratch;
    const ew_message_problem *p = tiling;
    int64_t terms = p->op == EW_OP_DOT ? p->broadcast.shape[p->broadcast.rank - 1] : 1;
    for (int64_t row = 0; row < p->rows.rows; row++)
        for (int64_t position = ew_row_begin(args, row); position < ew_row_begin(args, row + 1);
             position++)
            for (int64_t f = 0; f < p->width; f++) {
                double result = terms ? message(p, args, row, position, f * terms) : 0;
                for (int64_t k = 1; k < terms; k++)
                    result += message(p, args, row, position, f * terms + k);
                int64_t edge = ew_look_up(args, EW_BY_EDGE, row, position);
                ew_store_float(args[EW_MESSAGE_OUT], p->dtype, edge * p->width + f, result);
            }
    return EW_OK;
}
