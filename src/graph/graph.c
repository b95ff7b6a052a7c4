/* Making and destroying graphs. */
#include "graph/graph.h"

#include "base/parallel.h"
#include "graph/ids.h"

ew_status ew_graph_allocate(const ew_runtime *runtime, int64_t num_src, int64_t num_dst,
                            int64_t num_edges, ew_graph **graph) {
    EW_TRY(ew_check_count("num_src", num_src));
    EW_TRY(ew_check_count("num_dst", num_dst));
    EW_TRY(ew_check_count("the number of edges", num_edges));
    const ew_allocator *allocator = ew_allocator_of(runtime);
    ew_graph *made = ew_allocate(allocator, (int64_t)sizeof *made + 8 * num_edges);
    if (!made) return EW_ERROR_MEMORY;
    int32_t *ends = (int32_t *)(made + 1);
    *made = (ew_graph){.allocator = *allocator,
                       .counts = {num_src, num_dst, num_edges},
                       .ends = {ends, ends + num_edges}};
    *graph = made;
    return EW_OK;
}

void ew_graph_destroy(ew_graph *graph) {
    if (!graph) return;
    for (ew_graph_copy *copy = graph->copies, *next; copy; copy = next) {
        next = copy->next;
        copy->drop(graph, copy);
    }
    ew_allocator allocator = graph->allocator;
    for (int kind = 0; kind < EW_LAYOUT_KINDS; kind++)
        for (int side = 0; side < 2; side++) ew_release(&allocator, graph->layouts[kind][side]);
    ew_release(&allocator, graph);
}

static ew_status hand_over(ew_status status, ew_graph *made, ew_graph **graph) {
    if (status == EW_OK)
        *graph = made;
    else
        ew_graph_destroy(made);
    return status;
}

ew_status ew_graph_allocate_for(const ew_runtime *runtime, const ew_tensor *src,
                                const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                                ew_graph **graph) {
    EW_TRY(ew_tensor_expect_ids("src", src));
    EW_TRY(ew_tensor_expect_ids("dst", dst));
    if (src->shape[0] != dst->shape[0])
        return EW_FAIL(EW_ERROR_SHAPE, "dst must have %" PRId64 " ids, as src has, got %" PRId64,
                       src->shape[0], dst->shape[0]);
    return ew_graph_allocate(runtime, num_src, num_dst, src->shape[0], graph);
}

ew_status ew_graph_create_on_host(const ew_runtime *runtime, const ew_tensor *src,
                                  const ew_tensor *dst, int64_t num_src, int64_t num_dst,
                                  ew_graph **graph) {
    EW_REQUIRE(graph);
    EW_TRY(ew_tensor_check("src", src));
    EW_TRY(ew_tensor_check("dst", dst));
    ew_graph *made = NULL;
    EW_TRY(ew_graph_allocate_for(runtime, src, dst, num_src, num_dst, &made));
    ew_status status = ew_ids_import(runtime, src, num_src, "src", "edge", made->ends[EW_SRC]);
    if (status == EW_OK)
        status = ew_ids_import(runtime, dst, num_dst, "dst", "edge", made->ends[EW_DST]);
    return hand_over(status, made, graph);
}

ew_status ew_check_offsets(const ew_runtime *runtime, const int32_t *offsets, int64_t rows,
                           int64_t edges, int64_t *max_degree) {
    assert(offsets);
    if (offsets[0] != 0 || offsets[rows] != edges)
        return EW_FAIL(EW_ERROR_INDEX, "offsets must run from 0 to %" PRId64 ", got %d to %d",
                       edges, offsets[0], offsets[rows]);
    *max_degree = ew_max_degree(runtime, offsets, rows);
    if (*max_degree >= 0) return EW_OK;
    int64_t r = 0;
    while (offsets[r] <= offsets[r + 1]) r++;
    return EW_FAIL(EW_ERROR_INDEX, "offsets[%" PRId64 "] must be at least the %d before it, got %d",
                   r + 1, offsets[r], offsets[r + 1]);
}

typedef struct expand_job {
    const int32_t *offsets;
    ew_graph *graph;
} expand_job;

static void expand_rows(void *argument, int64_t begin, int64_t end) {
    const expand_job *job = argument;
    int64_t row = ew_row_at(job->offsets, job->graph->counts[EW_SRC], begin);
    for (int64_t e = begin; e < end; e++) {
        while (job->offsets[row + 1] <= e) row++;
        job->graph->ends[EW_SRC][e] = (int32_t)row;
    }
}

static ew_status fill_from_csr(const ew_runtime *runtime, const int32_t *offsets,
                               const ew_tensor *columns, ew_graph *graph) {
    int64_t edges = graph->counts[EW_EDGE], max_degree = 0;
    EW_TRY(ew_check_offsets(runtime, offsets, graph->counts[EW_SRC], edges, &max_degree));
    EW_TRY(ew_ids_import(runtime, columns, graph->counts[EW_DST], "columns", NULL,
                         graph->ends[EW_DST]));
    ew_parallel_items(runtime, edges, expand_rows, &(expand_job){offsets, graph});
    return EW_OK;
}

ew_status ew_graph_allocate_for_rows(const ew_runtime *runtime, const ew_tensor *offsets,
                                     const ew_tensor *columns, int64_t num_dst, ew_graph **graph) {
    if (offsets->shape[0] == 0)
        return EW_FAIL(EW_ERROR_SHAPE, "offsets must have one entry more than rows, got none");
    return ew_graph_allocate(runtime, offsets->shape[0] - 1, num_dst, columns->shape[0], graph);
}

ew_status ew_graph_from_csr_on_host(const ew_runtime *runtime, const ew_tensor *offsets,
                                    const ew_tensor *columns, int64_t num_dst, ew_graph **graph) {
    EW_REQUIRE(graph);
    EW_TRY(ew_tensor_check_ids("offsets", offsets));
    EW_TRY(ew_tensor_check_ids("columns", columns));
    ew_graph *made = NULL;
    EW_TRY(ew_graph_allocate_for_rows(runtime, offsets, columns, num_dst, &made));
    int32_t *narrowed = NULL;
    ew_status status = ew_ids_load(runtime, offsets, columns->shape[0] + 1, "offsets", &narrowed);
    if (status == EW_OK) status = fill_from_csr(runtime, narrowed, columns, made);
    ew_release(ew_allocator_of(runtime), narrowed);
    return hand_over(status, made, graph);
}

typedef struct range_job {
    const int32_t *ids;
    uint32_t bound;
    atomic_bool bad;
} range_job;

static void check_range(void *argument, int64_t begin, int64_t end) {
    range_job *job = argument;
    uint32_t bad = 0, bound = job->bound;
    for (int64_t i = begin; i < end; i++) bad |= (uint32_t)job->ids[i] >= bound;
    if (bad) job->bad = true;
}

static ew_status borrow_ids(const ew_runtime *runtime, const ew_graph *graph, const char *name,
                            const ew_tensor *ids, ew_target target, int32_t **array) {
    ew_tensor expected = ew_tensor_view(NULL, EW_INT32, 1, &graph->counts[EW_EDGE]);
    EW_TRY(ew_tensor_expect(name, ids, &expected));
    ew_id_list list = ew_id_list_of(ids, graph->counts[target]);
    *array = ew_tensor_address(ids);
    range_job job = {.ids = *array, .bound = (uint32_t)list.bound};
    ew_parallel_items(runtime, list.count, check_range, &job);
    return job.bad ? ew_ids_blame(&list, *array, name, NULL) : EW_OK;
}

static ew_status borrow_side(const ew_runtime *runtime, const ew_tensor *arrays, ew_target side,
                             ew_graph *graph) {
    const ew_tensor *own = &arrays[2 + 3 * side];
    ew_layout *layout = ew_allocate(&graph->allocator, sizeof *layout);
    if (!layout) return EW_ERROR_MEMORY;
    *layout = (ew_layout){.offsets = ew_tensor_address(&own[0])};
    graph->layouts[EW_LAYOUT_PLAIN][side] = layout;
    EW_TRY(ew_check_offsets(runtime, layout->offsets, graph->counts[side], graph->counts[EW_EDGE],
                            &layout->max_degree));
    EW_TRY(borrow_ids(runtime, graph, "columns", &own[1], ew_other_side(side), &layout->columns));
    EW_TRY(borrow_ids(runtime, graph, "edge_ids", &own[2], EW_EDGE, &layout->edge_ids));
    return borrow_ids(runtime, graph, side == EW_SRC ? "src" : "dst", &arrays[side], side,
                      &graph->ends[side]);
}

ew_status ew_graph_borrow(const ew_runtime *runtime, const ew_tensor arrays[EW_GRAPH_ARRAYS],
                          ew_graph **graph) {
    for (int i = 0; i < EW_GRAPH_ARRAYS; i++) {
        EW_TRY(ew_tensor_check_ids("a graph's array", &arrays[i]));
        if (arrays[i].dtype != EW_INT32 || !ew_tensor_is_dense(&arrays[i], 0))
            return EW_FAIL(EW_ERROR_DTYPE, "a graph's array %d must be contiguous int32", i);
    }
    ew_graph *made = NULL;
    EW_TRY(ew_graph_allocate(runtime, arrays[2].shape[0] - 1, arrays[5].shape[0] - 1, 0, &made));
    made->counts[EW_EDGE] = arrays[0].shape[0];
    ew_status status = borrow_side(runtime, arrays, EW_SRC, made);
    if (status == EW_OK) status = borrow_side(runtime, arrays, EW_DST, made);
    return hand_over(status, made, graph);
}

int64_t ew_graph_count(const ew_graph *graph, ew_target target) {
    return graph && (unsigned)target <= EW_EDGE ? graph->counts[target] : -1;
}

ew_status ew_graph_ends(const ew_graph *graph, ew_target side, ew_tensor *ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(ids);
    EW_TRY(ew_check_side("side", side));
    *ids = ew_tensor_view(graph->ends[side], EW_INT32, 1, &graph->counts[EW_EDGE]);
    return EW_OK;
}
