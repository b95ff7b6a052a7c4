/* Building the plain and sorted layouts. */
#include "graph/graph.h"
#include "graph/sort.h"

ew_status ew_layout_allocate(const ew_graph *graph, ew_layout_kind kind, ew_target side,
                             ew_layout **layout) {
    int64_t rows = graph->counts[side], edges = graph->counts[EW_EDGE];
    int64_t row_ids = kind == EW_LAYOUT_REORDERED ? rows : 0;
    ew_layout *made = ew_allocate(&graph->allocator,
                                  (int64_t)sizeof *made + 4 * (rows + 1 + 2 * edges + row_ids));
    if (!made) return EW_ERROR_MEMORY;
    *made = (ew_layout){.offsets = (int32_t *)(made + 1)};
    made->columns = made->offsets + rows + 1;
    made->edge_ids = made->columns + edges;
    if (kind == EW_LAYOUT_REORDERED) made->row_ids = made->edge_ids + edges;
    *layout = made;
    return EW_OK;
}

const ew_layout *ew_layout_publish(const ew_graph *graph, ew_layout_kind kind, ew_target side,
                                   ew_layout *layout) {
    ew_layout *earlier = NULL;
    if (atomic_compare_exchange_strong(&((ew_graph *)graph)->layouts[kind][side], &earlier, layout))
        return layout;
    ew_release(&graph->allocator, layout);
    return earlier;
}

typedef struct degree_job {
    const int32_t *offsets;
    _Atomic int32_t largest;
    atomic_bool falls;
} degree_job;

static void measure_degrees(void *argument, int64_t begin, int64_t end) {
    degree_job *job = argument;
    const int32_t *offsets = job->offsets;
    int32_t largest = 0, signs = 0;
    for (int64_t r = begin; r < end; r++) {
        int32_t degree = (int32_t)((uint32_t)offsets[r + 1] - (uint32_t)offsets[r]);
        largest = degree > largest ? degree : largest;
        signs |= degree | offsets[r];
    }
    if (signs < 0) job->falls = true;
    int32_t seen = job->largest;
    while (seen < largest && !atomic_compare_exchange_weak(&job->largest, &seen, largest)) {}
}

int64_t ew_max_degree(const ew_runtime *runtime, const int32_t *offsets, int64_t rows) {
    degree_job job = {.offsets = offsets};
    ew_parallel_items(runtime, rows, measure_degrees, &job);
    return job.falls ? -1 : job.largest;
}

static ew_status group(const ew_runtime *runtime, const ew_graph *graph, ew_layout_kind kind,
                       ew_target side, const int32_t *keys, const int32_t *payload,
                       ew_layout **layout) {
    ew_layout *made = NULL;
    EW_TRY(ew_layout_allocate(graph, kind, side, &made));
    ew_sort_arrays arrays = {keys, payload, made->offsets, made->edge_ids, made->columns, NULL};
    ew_status status = ew_sort(runtime, graph->counts[EW_EDGE], graph->counts[side], arrays);
    if (status != EW_OK) {
        ew_release(&graph->allocator, made);
        return status;
    }
    made->max_degree = ew_max_degree(runtime, made->offsets, graph->counts[side]);
    *layout = made;
    return EW_OK;
}

ew_status ew_graph_plain(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                         const ew_layout **layout) {
    *layout = ew_graph_peek(graph, EW_LAYOUT_PLAIN, side);
    if (*layout) return EW_OK;
    EW_TRY(ew_graph_fetch(graph));
    ew_layout *made = NULL;
    EW_TRY(group(runtime, graph, EW_LAYOUT_PLAIN, side, graph->ends[side],
                 graph->ends[ew_other_side(side)], &made));
    *layout = ew_layout_publish(graph, EW_LAYOUT_PLAIN, side, made);
    return EW_OK;
}

typedef struct resolve_job {
    ew_layout *layout;
    const int32_t *edge_ids, *other_ends;
} resolve_job;

static void resolve_positions(void *argument, int64_t begin, int64_t end) {
    const resolve_job *job = argument;
    for (int64_t p = begin; p < end; p++) {
        int32_t edge = job->edge_ids[job->layout->edge_ids[p]];
        job->layout->edge_ids[p] = edge;
        job->layout->columns[p] = job->other_ends[edge];
    }
}

/* The other side's layout is already in order of that side, which a stable sort keeps. */
ew_status ew_graph_sorted(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                          const ew_layout **layout) {
    *layout = ew_graph_peek(graph, EW_LAYOUT_SORTED, side);
    if (*layout) return EW_OK;
    const ew_layout *other = NULL;
    EW_TRY(ew_graph_plain(runtime, graph, ew_other_side(side), &other));
    ew_layout *made = NULL;
    EW_TRY(group(runtime, graph, EW_LAYOUT_SORTED, side, other->columns, NULL, &made));
    ew_parallel_items(runtime, graph->counts[EW_EDGE], resolve_positions,
                      &(resolve_job){made, other->edge_ids, graph->ends[ew_other_side(side)]});
    *layout = ew_layout_publish(graph, EW_LAYOUT_SORTED, side, made);
    return EW_OK;
}

ew_status ew_graph_layout(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                          ew_tensor *offsets, ew_tensor *columns, ew_tensor *edge_ids) {
    EW_REQUIRE(graph);
    EW_REQUIRE(offsets);
    EW_REQUIRE(columns);
    EW_REQUIRE(edge_ids);
    EW_TRY(ew_check_side("side", side));
    const ew_layout *layout = NULL;
    EW_TRY(ew_graph_plain(runtime, graph, side, &layout));
    *offsets = ew_tensor_view(layout->offsets, EW_INT32, 1, &(int64_t){graph->counts[side] + 1});
    *columns = ew_tensor_view(layout->columns, EW_INT32, 1, &graph->counts[EW_EDGE]);
    *edge_ids = ew_tensor_view(layout->edge_ids, EW_INT32, 1, &graph->counts[EW_EDGE]);
    return EW_OK;
}
