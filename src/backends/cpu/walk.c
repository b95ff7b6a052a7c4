#include "backends/cpu/walk.h"

/* The last start of a row or piece before which no more than `cost` has been spent. */
static ew_point point_at(const int32_t *offsets, int64_t rows, int64_t cost) {
    int64_t low = 0, high = rows + 1;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(offsets[middle] + EW_ROW_COST * middle <= cost ? &low : &high) = middle;
    }
    ew_point point = {low, offsets[low]};
    if (low < rows && ew_degree(offsets, low) > EW_PIECE) {
        int64_t into = ew_min(cost - offsets[low] - EW_ROW_COST * low, ew_degree(offsets, low) - 1);
        point.position += into / EW_PIECE * EW_PIECE;
    }
    return point;
}

ew_walk ew_walk_of(const int32_t *offsets, const ew_rows *rows, ew_block block) {
    int64_t cost = rows->edges + EW_ROW_COST * rows->rows;
    return (ew_walk){offsets, point_at(offsets, rows->rows, ew_block_begin(block, cost)),
                     point_at(offsets, rows->rows, ew_block_end(block, cost))};
}

bool ew_walk_next_split(ew_walk *walk, ew_piece *piece) {
    int64_t row = walk->at.row;
    while (row < walk->end.row && ew_degree(walk->offsets, row) <= EW_PIECE) row++;
    if (row > walk->at.row) walk->at = (ew_point){row, walk->offsets[row]};
    return ew_walk_next(walk, piece);
}

bool ew_walk_merge_next(ew_walk *walk, void (*merge)(const void *job, int64_t into, int64_t from),
                        const void *job, ew_piece *hub) {
    do {
        if (!ew_walk_next_split(walk, hub)) return false;
    } while (hub->begin != walk->offsets[hub->row]);
    hub->end = walk->offsets[hub->row + 1];
    int64_t pieces = ew_ceil_div(hub->end - hub->begin, EW_PIECE);
    for (int64_t apart = 1; apart < pieces; apart *= 2)
        for (int64_t i = 0; i + apart < pieces; i += 2 * apart)
            merge(job, ew_partial_of(hub->begin, i), ew_partial_of(hub->begin, i + apart));
    return true;
}
