#include "launch/broadcast.h"

/* The size of the trailing dimension `back` places from the end; 1 where there is none. */
static int64_t trailing(const ew_tensor *tensor, int back) {
    return back < tensor->rank - 1 ? tensor->shape[tensor->rank - 1 - back] : 1;
}

ew_status ew_broadcast_shape(const ew_tensor *lhs, const ew_tensor *rhs, ew_tensor *message) {
    message->rank = (int32_t)ew_max(lhs->rank, rhs->rank);
    int64_t width = 1;
    for (int back = 0; back < message->rank - 1; back++) {
        int64_t left = trailing(lhs, back), right = trailing(rhs, back);
        if (!ew_sizes_agree(left, right) && left != 1 && right != 1)
            return EW_FAIL(EW_ERROR_SHAPE,
                           "lhs and rhs must broadcast after their first dimension, got %s and %s",
                           ew_tensor_shape_text(lhs).text, ew_tensor_shape_text(rhs).text);
        message->shape[message->rank - 1 - back] = left == 1 ? right : left;
        if (!ew_is_symbolic(left) && !ew_is_symbolic(right))
            width = ew_size_product(width, left == 1 ? right : left);
    }
    return ew_check_count("the elements in a row of lhs and rhs broadcast", width);
}

ew_broadcast ew_broadcast_of(const ew_tensor *a, const ew_tensor *b, bool keep_last) {
    /* Filled from the back, innermost dimension first. */
    enum { LAST = EW_MAX_RANK - 2 };
    ew_broadcast wide = {0};
    int32_t reached[2] = {1, 1}, rank = 0;
    for (int back = 0; back < ew_max(a->rank, b->rank) - 1; back++) {
        int32_t sizes[2] = {(int32_t)trailing(a, back), (int32_t)trailing(b, back)};
        int32_t size = sizes[0] == 1 ? sizes[1] : sizes[0];
        if (size == 1) continue;
        bool merges = rank > keep_last;
        for (int o = 0; merges && o < 2; o++)
            merges = (sizes[o] == 1) == (wide.strides[o][LAST + 1 - rank] == 0);
        if (!merges) {
            wide.shape[LAST - rank] = 1;
            for (int o = 0; o < 2; o++)
                wide.strides[o][LAST - rank] = sizes[o] == 1 ? 0 : reached[o];
            rank++;
        }
        wide.shape[LAST + 1 - rank] *= size;
        for (int o = 0; o < 2; o++) reached[o] *= sizes[o];
    }
    if (rank == 0) return (ew_broadcast){.rank = 1, .shape = {1}, .strides = {{1}, {1}}};
    ew_broadcast merged = {.rank = rank};
    for (int d = 0; d < rank; d++) {
        merged.shape[d] = wide.shape[LAST + 1 - rank + d];
        for (int o = 0; o < 2; o++) merged.strides[o][d] = wide.strides[o][LAST + 1 - rank + d];
    }
    return merged;
}
