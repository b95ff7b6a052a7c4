#include "spatial/search.h"

#include <float.h>
#include <math.h>

#include "base/reuse.h"

/* Linux would grant more memory than it has, and end the process when that is written. */
static int64_t most_pairs(const ew_runtime *runtime, const ew_search_problem *p) {
    if (ew_runtime_device(runtime).kind != EW_DEVICE_CPU) return EW_MAX_COUNT;
    return ew_min(EW_MAX_COUNT,
                  ew_physical_memory() / (12 + (p->periodic ? 3 * ew_dtype_size(p->dtype) : 0)));
}

static void count_nearest(ew_point_index *index) {
    const ew_search_problem *p = &index->problem;
    for (int64_t part = 0; part < p->parts; part++) {
        int64_t others =
            index->bounds[EW_SRC][part + 1] - index->bounds[EW_SRC][part] - p->skip_self;
        for (int64_t q = index->bounds[EW_DST][part]; q < index->bounds[EW_DST][part + 1]; q++)
            index->offsets[1 + q] = (int32_t)ew_min(others, p->limit);
    }
}

ew_status ew_search_count(const ew_runtime *runtime, const ew_search *search,
                          ew_point_index *index) {
    EW_TRY(ew_index_open(runtime, search->sources, search->queries, index));
    ew_search_problem *p = &index->problem;
    if (search->nearest || search->limit != EW_NO_LIMIT) {
        if (search->limit < 0)
            return EW_FAIL(EW_ERROR_ARGUMENT, "%s must not be negative, got %" PRId64,
                           search->nearest ? "k" : "the limit on neighbours", search->limit);
        p->limit = ew_min(search->limit, EW_MAX_COUNT);
    }
    if (!search->nearest && !(search->cutoff > 0))
        return EW_FAIL(EW_ERROR_ARGUMENT, "cutoff must be positive, got %g", search->cutoff);
    if (search->lattice)
        EW_TRY(ew_index_set_lattice(runtime, search->lattice, search->cutoff, index));
    /* Rounded as a distance is, so that a point at just the cutoff is never within it. */
    float narrow = (float)search->cutoff;
    p->squared_cutoff = search->nearest          ? INFINITY
                        : p->dtype == EW_FLOAT32 ? fmaxf(narrow * narrow, FLT_MIN)
                                                 : fmax(search->cutoff * search->cutoff, DBL_MIN);
    p->nearest = search->nearest, p->skip_self = p->one_set && !search->self_loops;
    p->pairs = most_pairs(runtime, p);
    p->stage = p->nearest ? EW_STAGE_INDEX : EW_STAGE_COUNT;
    EW_TRY(ew_index_build(runtime, index));
    if (p->nearest) count_nearest(index);
    int64_t total = 0, longest = 0;
    for (int64_t q = 1; q <= p->points[EW_DST]; q++) {
        longest = ew_max(longest, index->offsets[q]);
        index->offsets[q] = (int32_t)(total += index->offsets[q]);
    }
    if (total > p->pairs) return ew_too_many_pairs(p);
    p->pairs = total, p->max_degree = longest;
    return EW_OK;
}

/* The edges are in the layout's order, so its columns are their sources. */
static ew_status place_on_host(ew_point_index *index, ew_graph *graph) {
    int64_t rows = graph->counts[EW_DST];
    ew_layout *layout = ew_allocate(&graph->allocator, (int64_t)sizeof *layout +
                                                           4 * (rows + 1 + graph->counts[EW_EDGE]));
    if (!layout) return EW_ERROR_MEMORY;
    int32_t *offsets = memcpy(layout + 1, index->offsets, 4 * (size_t)(rows + 1));
    *layout = (ew_layout){offsets, graph->ends[EW_SRC], offsets + rows + 1, NULL,
                          index->problem.max_degree};
    ew_layout_publish(graph, EW_LAYOUT_PLAIN, EW_DST, layout);
    index->args[EW_SEARCH_SRC] = (ew_buffer){graph->ends[EW_SRC]};
    index->args[EW_SEARCH_DST] = (ew_buffer){graph->ends[EW_DST]};
    index->args[EW_SEARCH_EDGE_IDS] = (ew_buffer){layout->edge_ids};
    return EW_OK;
}

static ew_status place_on_device(const ew_runtime *runtime, ew_point_index *index,
                                 ew_graph *graph) {
    ew_resident *ends = NULL, *layout = NULL;
    EW_TRY(ew_graph_reserve_resident(runtime, graph, EW_PART_ENDS, &ends));
    EW_TRY(ew_graph_reserve_resident(runtime, graph, EW_DST, &layout));
    layout->max_degree = index->problem.max_degree;
    index->args[EW_SEARCH_SRC] = (ew_buffer){ends->arrays[EW_SRC]};
    index->args[EW_SEARCH_DST] = (ew_buffer){ends->arrays[EW_DST]};
    index->args[EW_SEARCH_OFFSETS] = (ew_buffer){layout->arrays[EW_GRAPH_OFFSETS]};
    index->args[EW_SEARCH_COLUMNS] = (ew_buffer){layout->arrays[EW_GRAPH_COLUMNS]};
    index->args[EW_SEARCH_EDGE_IDS] = (ew_buffer){layout->arrays[EW_GRAPH_EDGE_IDS]};
    ew_tensor here =
        ew_tensor_view(index->offsets, EW_INT32, 1, &(int64_t){graph->counts[EW_DST] + 1});
    ew_tensor there = here;
    there.device = ew_runtime_device(runtime), there.buffer = layout->arrays[EW_GRAPH_OFFSETS];
    return ew_tensor_copy(runtime, &here, &there);
}

ew_status ew_search_fill(const ew_runtime *runtime, ew_point_index *index, const ew_tensor *shifts,
                         ew_graph **graph) {
    ew_search_problem *p = &index->problem;
    ew_graph *made = NULL;
    EW_TRY(ew_graph_allocate(runtime, p->points[EW_SRC], p->points[EW_DST], p->pairs, &made));
    ew_status status = ew_runtime_device(runtime).kind == EW_DEVICE_CPU
                           ? place_on_host(index, made)
                           : place_on_device(runtime, index, made);
    if (shifts) index->args[EW_SEARCH_SHIFTS] = (ew_buffer){shifts->buffer, shifts->offset};
    p->stage = EW_STAGE_FILL;
    if (status == EW_OK && p->pairs) status = ew_index_run(runtime, index);
    if (status == EW_OK) status = ew_runtime_wait(runtime);
    if (status == EW_OK)
        *graph = made;
    else
        ew_graph_destroy(made);
    return status;
}

static ew_status run(const ew_runtime *runtime, const ew_search *search, ew_graph **graph,
                     ew_tensor *shifts) {
    EW_REQUIRE(graph);
    ew_point_index index;
    ew_tensor made = {0};
    ew_status status = ew_search_count(runtime, search, &index);
    if (status == EW_OK && shifts) {
        made = ew_tensor_view(NULL, index.problem.dtype, 2, (int64_t[]){index.problem.pairs, 3});
        status = ew_tensor_allocate(runtime, &made, &made);
    }
    if (status == EW_OK) status = ew_search_fill(runtime, &index, shifts ? &made : NULL, graph);
    ew_index_close(runtime, &index);
    if (status == EW_OK && shifts)
        *shifts = made;
    else
        ew_tensor_release(runtime, &made);
    return status;
}

ew_status ew_radius_graph(const ew_runtime *runtime, const ew_points *sources,
                          const ew_points *queries, double cutoff, int64_t limit, bool self_loops,
                          const ew_lattice *lattice, ew_graph **graph, ew_tensor *shifts) {
    if (lattice) EW_REQUIRE(shifts);
    return run(runtime, &(ew_search){sources, queries, lattice, cutoff, limit, self_loops}, graph,
               lattice ? shifts : NULL);
}

ew_status ew_knn_graph(const ew_runtime *runtime, const ew_points *sources,
                       const ew_points *queries, int64_t k, bool self_loops, ew_graph **graph) {
    return run(runtime, &(ew_search){sources, queries, .limit = k, self_loops, true}, graph, NULL);
}
