/* Questions about a graph whose answer is a list of ids. */
#include "base/parallel.h"
#include "graph/collect.h"
#include "graph/graph.h"
#include "graph/ids.h"

typedef struct query {
    const ew_layout *layout;
    int32_t *rows, *columns; /* the nodes asked about */
} query;

static int64_t emit_degrees(const void *job, int64_t begin, int64_t end, int64_t before,
                            int64_t *out) {
    (void)before;
    const int32_t *offsets = ((const query *)job)->layout->offsets;
    for (int64_t r = begin; out && r < end; r++) out[r - begin] = offsets[r + 1] - offsets[r];
    return end - begin;
}

ew_status ew_graph_degrees(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                           ew_tensor *degrees) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(degrees);
    EW_TRY(ew_check_side("side", side));
    query q = {0};
    EW_TRY(ew_graph_plain(runtime, graph, side, &q.layout));
    return ew_collect(runtime, graph->counts[side], emit_degrees, &q, degrees);
}

static int64_t first_at_least(const int32_t *sorted, int64_t low, int64_t high, int64_t value) {
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (sorted[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The positions that answer item `i`: its whole row, or the part with the asked column. */
static void matching(const query *q, int64_t i, int64_t *low, int64_t *high) {
    *low = q->layout->offsets[q->rows[i]];
    *high = q->layout->offsets[q->rows[i] + 1];
    if (!q->columns) return;
    *low = first_at_least(q->layout->columns, *low, *high, q->columns[i]);
    *high = first_at_least(q->layout->columns, *low, *high, (int64_t)q->columns[i] + 1);
}

static int64_t emit_all(const void *job, int64_t begin, int64_t end, int64_t before, int64_t *out) {
    (void)before;
    const query *q = job;
    int64_t count = 0, low, high;
    for (int64_t i = begin; i < end; i++) {
        matching(q, i, &low, &high);
        for (int64_t p = low; out && p < high; p++) out[count + p - low] = q->layout->edge_ids[p];
        count += high - low;
    }
    return count;
}

static int64_t emit_first(const void *job, int64_t begin, int64_t end, int64_t before,
                          int64_t *out) {
    (void)before;
    const query *q = job;
    int64_t low, high;
    for (int64_t i = begin; out && i < end; i++) {
        matching(q, i, &low, &high);
        out[i - begin] = low < high ? q->layout->edge_ids[low] : -1;
    }
    return end - begin;
}

ew_status ew_graph_incident_edges(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                                  const ew_tensor *nodes, ew_tensor *edge_ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(edge_ids);
    EW_TRY(ew_check_side("side", side));
    query q = {0};
    EW_TRY(ew_graph_plain(runtime, graph, side, &q.layout));
    EW_TRY(ew_ids_load(runtime, nodes, graph->counts[side], "nodes", &q.rows));
    ew_status status = ew_collect(runtime, nodes->shape[0], emit_all, &q, edge_ids);
    ew_release(ew_allocator_of(runtime), q.rows);
    return status;
}

static ew_status look_up_pairs(const ew_runtime *runtime, const ew_graph *graph,
                               const ew_tensor *src, const ew_tensor *dst, ew_emit_fn *emit,
                               ew_tensor *edge_ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(edge_ids);
    query q = {0};
    ew_status status = ew_ids_load(runtime, src, graph->counts[EW_SRC], "src", &q.rows);
    if (status == EW_OK)
        status = ew_ids_load(runtime, dst, graph->counts[EW_DST], "dst", &q.columns);
    if (status == EW_OK && src->shape[0] != dst->shape[0])
        status = EW_FAIL(EW_ERROR_SHAPE, "dst must have %" PRId64 " ids, as src has, got %" PRId64,
                         src->shape[0], dst->shape[0]);
    if (status == EW_OK) status = ew_graph_sorted(runtime, graph, EW_SRC, &q.layout);
    if (status == EW_OK) status = ew_collect(runtime, src->shape[0], emit, &q, edge_ids);
    ew_release(ew_allocator_of(runtime), q.rows);
    ew_release(ew_allocator_of(runtime), q.columns);
    return status;
}

ew_status ew_graph_find_edges(const ew_runtime *runtime, const ew_graph *graph,
                              const ew_tensor *src, const ew_tensor *dst, ew_tensor *edge_ids) {
    return look_up_pairs(runtime, graph, src, dst, emit_first, edge_ids);
}

ew_status ew_graph_edges_between(const ew_runtime *runtime, const ew_graph *graph,
                                 const ew_tensor *src, const ew_tensor *dst, ew_tensor *edge_ids) {
    return look_up_pairs(runtime, graph, src, dst, emit_all, edge_ids);
}
