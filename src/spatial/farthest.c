#include "spatial/search.h"

static ew_status list_picks(const ew_point_index *index, const int64_t *counts,
                            const int64_t *starts, int32_t *picks) {
    const int32_t *bounds = index->bounds[EW_SRC];
    picks[0] = 0;
    for (int64_t part = 0; part < index->problem.parts; part++) {
        int64_t size = bounds[part + 1] - bounds[part], start = starts ? starts[part] : 0;
        if (counts[part] < 0 || counts[part] > size)
            return EW_FAIL(EW_ERROR_ARGUMENT,
                           "count must be from 0 to the %" PRId64 " points of part %" PRId64
                           ", got %" PRId64,
                           size, part, counts[part]);
        if (counts[part] && (start < 0 || start >= size))
            return EW_FAIL(EW_ERROR_INDEX,
                           "start must be in [0, %" PRId64 ") for part %" PRId64 ", got %" PRId64,
                           size, part, start);
        picks[2 * part + 1] = counts[part] ? (int32_t)(bounds[part] + start) : 0;
        picks[2 * part + 2] = picks[2 * part] + (int32_t)counts[part];
    }
    picks[2 * index->problem.parts + 1] = 0;
    return EW_OK;
}

static ew_status pick(const ew_runtime *runtime, ew_point_index *index, ew_tensor *ids) {
    int64_t total = index->picks[2 * index->problem.parts];
    ew_tensor like = ew_tensor_view(NULL, EW_INT64, 1, &total);
    EW_TRY(ids->rank ? ew_tensor_expect("ids", ids, &like)
                     : ew_tensor_allocate(runtime, &like, ids));
    index->args[EW_SEARCH_SRC] = (ew_buffer){ids->buffer, ids->offset};
    index->problem.farthest = true, index->problem.pairs = total;
    index->problem.stage = total ? EW_STAGE_FARTHEST : EW_STAGE_INDEX;
    return ew_index_build(runtime, index);
}

ew_status ew_pick_farthest(const ew_runtime *runtime, const ew_points *points,
                           const int64_t *counts, const int64_t *starts, ew_tensor *ids) {
    EW_REQUIRE(counts);
    ew_point_index index;
    int32_t *picks = NULL;
    ew_status status = ew_index_open(runtime, points, NULL, &index);
    if (status == EW_OK) {
        index.picks = picks = ew_allocate(ew_allocator_of(runtime), 8 * (index.problem.parts + 1));
        status = picks ? list_picks(&index, counts, starts, picks) : EW_ERROR_MEMORY;
    }
    if (status == EW_OK) status = pick(runtime, &index, ids);
    ew_release(ew_allocator_of(runtime), picks);
    ew_index_close(runtime, &index);
    return status;
}

ew_status ew_farthest_points(const ew_runtime *runtime, const ew_points *points,
                             const int64_t *counts, const int64_t *starts, ew_tensor *ids) {
    EW_REQUIRE(ids);
    ew_tensor made = {0};
    ew_status status = ew_pick_farthest(runtime, points, counts, starts, &made);
    if (status == EW_OK)
        *ids = made;
    else
        ew_tensor_release(runtime, &made);
    return status;
}
