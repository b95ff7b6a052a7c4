/* Finding which part holds a node, and moving rows of node data. */
#include "graph/graph.h"
#include "graph/ids.h"
#include "graph/parts.h"
#include "graph/sort.h"

/* Of a wide row only the start is prefetched: the processor finds the rest by itself. */
enum { ROWS_AHEAD = 8, PREFETCH_BYTES = 512 };

ew_status ew_route(const ew_runtime *runtime, const ew_directory *directory, const int32_t *nodes,
                   int64_t count, int32_t *offsets, int32_t *order, int32_t *rows) {
    const ew_directory d = *directory;
    EW_TRY(ew_ids_check("nodes", nodes, count, d.bounds[d.parts]));
    int32_t *places = ew_allocate(ew_allocator_of(runtime), 8 * count);
    if (!places) return EW_ERROR_MEMORY;
    int32_t *unsorted = places + count;
    for (int64_t i = 0; i < count; i++) {
        int64_t place = ew_row_at(d.bounds, d.parts, nodes[i]), row = nodes[i] - d.bounds[place];
        if (place != d.own && d.cached_count) {
            int64_t nearest = ew_row_at(d.cached, d.cached_count, nodes[i]);
            if (d.cached[nearest] == nodes[i]) place = d.parts, row = nearest;
        }
        places[i] = (int32_t)place;
        unsorted[i] = (int32_t)row;
    }
    ew_status status = ew_sort(runtime, count, d.parts + 1,
                               (ew_sort_arrays){places, unsorted, offsets, order, rows, NULL});
    ew_release(ew_allocator_of(runtime), places);
    return status;
}

static ew_status check_picks(const ew_picked_rows *side, int64_t count) {
    if (side->picks) return ew_ids_check("rows", side->picks, count, side->rows);
    if (count <= side->rows) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE, "the table must have %" PRId64 " rows, got %" PRId64, count,
                   side->rows);
}

static inline char *row_of(const ew_picked_rows *side, int64_t i, int64_t row_bytes) {
    return side->table + (side->picks ? side->picks[i] : i) * row_bytes;
}

ew_status ew_copy_rows(ew_picked_rows to, ew_picked_rows from, int64_t count, int64_t row_bytes) {
    EW_TRY(check_picks(&to, count));
    EW_TRY(check_picks(&from, count));
    int64_t prefetched = ew_min(row_bytes, PREFETCH_BYTES);
    for (int64_t i = 0; row_bytes && i < count; i++) {
        for (int64_t b = 0; i + ROWS_AHEAD < count && b < prefetched; b += EW_CACHE_LINE)
            __builtin_prefetch(row_of(&from, i + ROWS_AHEAD, row_bytes) + b);
        memcpy(row_of(&to, i, row_bytes), row_of(&from, i, row_bytes), (size_t)row_bytes);
    }
    return EW_OK;
}
