#include "sample/adjacency.h"

ew_status ew_blame_row(const ew_adjacency *a, int64_t node) {
    if (node >= a->first && node < a->first + a->rows)
        return EW_FAIL(EW_ERROR_INDEX, "the offsets of node %" PRId64 " must rise within the edges",
                       node);
    return EW_FAIL(EW_ERROR_INDEX, "a node must be in [%" PRId64 ", %" PRId64 "), got %" PRId64,
                   a->first, a->first + a->rows, node);
}

ew_status ew_blame_weight(const ew_adjacency *a, int32_t position) {
    int32_t edge = ew_edge_at(a, position);
    int32_t relation = a->bounds ? ew_range_of(a->bounds, a->relations, edge) : 0;
    const ew_chances *chances = &a->chances[relation];
    ew_set_error("weights[%d] must be finite and not negative, got %g", edge - chances->first,
                 ew_weight_at(a, chances, position));
    if (a->bounds) ew_prefix_error("relation %d", relation);
    return EW_ERROR_ARGUMENT;
}

ew_status ew_chances_from(const ew_tensor *weights, int32_t first, int64_t edges,
                          ew_chances *chances) {
    EW_TRY(ew_tensor_check("weights", weights));
    EW_TRY(ew_tensor_expect_float("weights", weights));
    ew_tensor expected = ew_tensor_view(NULL, weights->dtype, 1, &edges);
    EW_TRY(ew_tensor_expect("weights", weights, &expected));
    *chances =
        (ew_chances){ew_tensor_address(weights),
                     weights->strides[0] * ew_dtype_size(weights->dtype), first, weights->dtype};
    return EW_OK;
}

bool ew_row_has(const ew_adjacency *a, ew_span row, int32_t column, bool sorted) {
    enum { SCANNED = 8 };
    while (sorted && row.stop - row.start > SCANNED) {
        int32_t middle = row.start + (row.stop - row.start) / 2;
        *(ew_column_at(a, middle) <= column ? &row.start : &row.stop) = middle;
    }
    bool found = false;
    for (int32_t p = row.start; p < row.stop; p++) found |= ew_column_at(a, p) == column;
    return found;
}

ew_status ew_adjacency_check(const ew_adjacency *a) {
    EW_TRY(ew_check_count("the number of nodes", a->rows));
    EW_TRY(ew_check_count("the number of edges", a->edges));
    bool rising = !a->bounds || (a->bounds[0] == 0 && a->bounds[a->relations] == a->edges);
    for (int32_t r = 0; a->bounds && r < a->relations; r++)
        rising &= a->bounds[r] <= a->bounds[r + 1];
    return rising ? EW_OK : EW_FAIL(EW_ERROR_INDEX, "the relations' bounds must rise to the edges");
}
