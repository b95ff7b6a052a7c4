/* New graphs made of some of an old graph's edges. */
#include "base/parallel.h"
#include "graph/collect.h"
#include "graph/graph.h"
#include "graph/ids.h"

typedef struct selection {
    const ew_graph *graph;
    int64_t counts[2];       /* nodes on each side of the new graph */
    int32_t *new_names[2];   /* optional: each old node's new id, or -1 if it is dropped */
    const ew_layout *order;  /* sort and coalesce */
    int64_t *merged_into;    /* coalesce */
    ew_tensor edges;         /* the chosen edges */
    _Atomic uint64_t *marks; /* subgraph: a bit for each chosen edge */
    int32_t *listed;         /* subgraph: the destinations */
    ew_graph *made;
} selection;

static selection select_from(const ew_graph *graph) {
    return (selection){.graph = graph, .counts = {graph->counts[EW_SRC], graph->counts[EW_DST]}};
}

static int32_t new_end(const selection *s, int side, int64_t edge) {
    int32_t node = s->graph->ends[side][edge];
    return s->new_names[side] ? s->new_names[side][node] : node;
}

static void copy_edges(void *argument, int64_t begin, int64_t end) {
    const selection *s = argument;
    const int64_t *edges = s->edges.buffer;
    for (int side = 0; side < 2; side++)
        for (int64_t i = begin; i < end; i++) s->made->ends[side][i] = new_end(s, side, edges[i]);
}

/* Builds the graph if all went well so far, and frees whatever the caller does not get. */
static ew_status finish(const ew_runtime *runtime, ew_status status, selection *s,
                        ew_graph **result, ew_tensor *edge_ids) {
    if (status == EW_OK)
        status = ew_graph_allocate(runtime, s->counts[EW_SRC], s->counts[EW_DST], s->edges.shape[0],
                                   &s->made);
    if (status == EW_OK) {
        ew_parallel_items(runtime, s->edges.shape[0], copy_edges, s);
        *result = s->made;
    }
    if (status == EW_OK && edge_ids)
        *edge_ids = s->edges;
    else
        ew_release(ew_allocator_of(runtime), s->edges.buffer);
    for (int side = 0; side < 2; side++) ew_release(ew_allocator_of(runtime), s->new_names[side]);
    return status;
}

static int64_t emit_listed(const void *job, int64_t begin, int64_t end, int64_t before,
                           int64_t *out) {
    (void)before;
    for (int64_t i = begin; out && i < end; i++) out[i - begin] = ((const int32_t *)job)[i];
    return end - begin;
}

ew_status ew_graph_sort(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                        ew_graph **result, ew_tensor *edge_ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(result);
    EW_TRY(ew_check_side("side", side));
    selection s = select_from(graph);
    EW_TRY(ew_graph_sorted(runtime, graph, side, &s.order));
    EW_TRY(ew_collect(runtime, graph->counts[EW_EDGE], emit_listed, s.order->edge_ids, &s.edges));
    return finish(runtime, EW_OK, &s, result, edge_ids);
}

ew_status ew_graph_edge_subgraph(const ew_runtime *runtime, const ew_graph *graph,
                                 const ew_tensor *edges, ew_graph **result) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(result);
    selection s = select_from(graph);
    int32_t *listed = NULL;
    EW_TRY(ew_ids_load(runtime, edges, graph->counts[EW_EDGE], "edges", &listed));
    ew_status status = ew_collect(runtime, edges->shape[0], emit_listed, listed, &s.edges);
    ew_release(ew_allocator_of(runtime), listed);
    return finish(runtime, status, &s, result, NULL);
}

static int64_t emit_distinct(const void *job, int64_t begin, int64_t end, int64_t before,
                             int64_t *out) {
    const selection *s = job;
    const int32_t *ids = s->order->edge_ids, *dst = s->order->columns,
                  *src = s->graph->ends[EW_SRC];
    int64_t count = 0;
    for (int64_t p = begin; p < end; p++) {
        if (p == 0 || dst[p] != dst[p - 1] || src[ids[p]] != src[ids[p - 1]]) {
            if (out) out[count] = ids[p];
            count++;
        }
        if (out) s->merged_into[ids[p]] = before + count - 1;
    }
    return count;
}

ew_status ew_graph_coalesce(const ew_runtime *runtime, const ew_graph *graph, ew_graph **result,
                            ew_tensor *merged_into) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(result);
    selection s = select_from(graph);
    EW_TRY(ew_graph_sorted(runtime, graph, EW_SRC, &s.order));
    ew_tensor map;
    EW_TRY(ew_allocate_ids(runtime, graph->counts[EW_EDGE], &map));
    s.merged_into = map.buffer;
    ew_status status = ew_collect(runtime, graph->counts[EW_EDGE], emit_distinct, &s, &s.edges);
    status = finish(runtime, status, &s, result, NULL);
    if (status == EW_OK && merged_into)
        *merged_into = map;
    else
        ew_release(ew_allocator_of(runtime), map.buffer);
    return status;
}

static ew_status check_square(const ew_graph *graph) {
    if (graph->counts[EW_SRC] == graph->counts[EW_DST]) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE,
                   "self-loops need as many sources as destinations, got %" PRId64 " and %" PRId64,
                   graph->counts[EW_SRC], graph->counts[EW_DST]);
}

static int64_t emit_non_loops(const void *job, int64_t begin, int64_t end, int64_t before,
                              int64_t *out) {
    (void)before;
    const ew_graph *graph = job;
    int64_t count = 0;
    for (int64_t e = begin; e < end; e++) {
        if (graph->ends[EW_SRC][e] == graph->ends[EW_DST][e]) continue;
        if (out) out[count] = e;
        count++;
    }
    return count;
}

ew_status ew_graph_remove_self_loops(const ew_runtime *runtime, const ew_graph *graph,
                                     ew_graph **result, ew_tensor *edge_ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(result);
    EW_TRY(check_square(graph));
    selection s = select_from(graph);
    EW_TRY(ew_collect(runtime, graph->counts[EW_EDGE], emit_non_loops, graph, &s.edges));
    return finish(runtime, EW_OK, &s, result, edge_ids);
}

static void append_loops(void *argument, int64_t begin, int64_t end) {
    const selection *s = argument;
    int64_t old = s->graph->counts[EW_EDGE];
    for (int side = 0; side < 2; side++)
        for (int64_t e = begin; e < end; e++)
            s->made->ends[side][e] = e < old ? s->graph->ends[side][e] : (int32_t)(e - old);
}

ew_status ew_graph_add_self_loops(const ew_runtime *runtime, const ew_graph *graph,
                                  ew_graph **result) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(result);
    EW_TRY(check_square(graph));
    selection s = select_from(graph);
    int64_t nodes = graph->counts[EW_SRC], edges = graph->counts[EW_EDGE] + nodes;
    EW_TRY(ew_graph_allocate(runtime, nodes, nodes, edges, &s.made));
    ew_parallel_items(runtime, edges, append_loops, &s);
    *result = s.made;
    return EW_OK;
}

ew_status ew_graph_reverse(const ew_runtime *runtime, const ew_graph *graph, ew_graph **result) {
    EW_REQUIRE(result);
    ew_tensor sources, destinations;
    EW_TRY(ew_graph_ends(graph, EW_DST, &sources));
    EW_TRY(ew_graph_ends(graph, EW_SRC, &destinations));
    return ew_graph_create_on_host(runtime, &sources, &destinations, graph->counts[EW_DST],
                                   graph->counts[EW_SRC], result);
}

typedef struct naming {
    const int32_t *nodes;
    _Atomic int32_t *new_names;
    atomic_bool repeats;
} naming;

static void drop_all(void *argument, int64_t begin, int64_t end) {
    const naming *job = argument;
    for (int64_t node = begin; node < end; node++) atomic_init(&job->new_names[node], -1);
}

static void name_listed(void *argument, int64_t begin, int64_t end) {
    naming *job = argument;
    for (int64_t i = begin; i < end; i++)
        if (atomic_exchange(&job->new_names[job->nodes[i]], (int32_t)i) >= 0) job->repeats = true;
}

static ew_status rename_side(const ew_runtime *runtime, selection *s, ew_target side,
                             const char *name, const ew_tensor *nodes) {
    int64_t old = s->graph->counts[side];
    s->new_names[side] = ew_allocate(ew_allocator_of(runtime), 4 * old);
    if (!s->new_names[side]) return EW_ERROR_MEMORY;
    int32_t *listed = NULL;
    EW_TRY(ew_ids_load(runtime, nodes, old, name, &listed));
    s->counts[side] = nodes->shape[0];
    naming job = {.nodes = listed, .new_names = (_Atomic int32_t *)s->new_names[side]};
    ew_parallel_items(runtime, old, drop_all, &job);
    ew_parallel_items(runtime, nodes->shape[0], name_listed, &job);
    ew_status status = EW_OK;
    for (int64_t i = 0; job.repeats && status == EW_OK; i++)
        if (s->new_names[side][listed[i]] != i)
            status = EW_FAIL(EW_ERROR_INDEX, "%s must list each node once, got %d again", name,
                             listed[i]);
    ew_release(ew_allocator_of(runtime), s->listed);
    s->listed = listed;
    return status;
}

static int64_t emit_kept(const void *job, int64_t begin, int64_t end, int64_t before,
                         int64_t *out) {
    (void)before;
    int64_t count = 0;
    for (int64_t e = begin; e < end; e++) {
        if ((new_end(job, EW_SRC, e) | new_end(job, EW_DST, e)) < 0) continue;
        if (out) out[count] = e;
        count++;
    }
    return count;
}

static void mark_rows(void *argument, ew_block block) {
    const selection *s = argument;
    const ew_layout *rows = s->order;
    int64_t end = ew_block_end(block, s->counts[EW_DST]);
    for (int64_t i = ew_block_begin(block, s->counts[EW_DST]); i < end; i++)
        for (int32_t p = rows->offsets[s->listed[i]]; p < rows->offsets[s->listed[i] + 1]; p++)
            if (s->new_names[EW_SRC][rows->columns[p]] >= 0)
                atomic_fetch_or_explicit(&s->marks[rows->edge_ids[p] / 64],
                                         UINT64_C(1) << rows->edge_ids[p] % 64,
                                         memory_order_relaxed);
}

static int64_t emit_marked(const void *job, int64_t begin, int64_t end, int64_t before,
                           int64_t *out) {
    (void)before;
    int64_t count = 0;
    for (int64_t word = begin; word < end; word++) {
        uint64_t bits =
            atomic_load_explicit(&((const selection *)job)->marks[word], memory_order_relaxed);
        for (; bits; bits &= bits - 1, count++)
            if (out) out[count] = 64 * word + __builtin_ctzll(bits);
    }
    return count;
}

/* A sampler asks for many small subgraphs, so those read only their own nodes' rows. */
static ew_status choose_induced(const ew_runtime *runtime, selection *s) {
    enum { SMALL_SHARE = 8, CYCLES_PER_EDGE = 8 };
    const int64_t edges = s->graph->counts[EW_EDGE], nodes = s->graph->counts[EW_DST];
    if (s->counts[EW_DST] * SMALL_SHARE >= nodes)
        return ew_collect(runtime, edges, emit_kept, s, &s->edges);
    EW_TRY(ew_graph_plain(runtime, s->graph, EW_DST, &s->order));
    s->marks = ew_allocate_zeros(ew_allocator_of(runtime), ew_ceil_div(edges, 64), 8);
    if (!s->marks) return EW_ERROR_MEMORY;
    int64_t cycles = s->counts[EW_DST] * (edges / nodes + 1) * CYCLES_PER_EDGE;
    ew_parallel(runtime, ew_block_count(ew_runtime_threads(runtime), cycles), mark_rows, s);
    ew_status status = ew_collect(runtime, ew_ceil_div(edges, 64), emit_marked, s, &s->edges);
    ew_release(ew_allocator_of(runtime), (void *)s->marks);
    return status;
}

ew_status ew_graph_subgraph(const ew_runtime *runtime, const ew_graph *graph,
                            const ew_tensor *nodes, const ew_tensor *dst_nodes, ew_graph **result,
                            ew_tensor *edge_ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(result);
    selection s = select_from(graph);
    ew_status status = rename_side(runtime, &s, EW_SRC, "nodes", nodes);
    if (status == EW_OK) status = rename_side(runtime, &s, EW_DST, "dst_nodes", dst_nodes);
    if (status == EW_OK) status = choose_induced(runtime, &s);
    ew_release(ew_allocator_of(runtime), s.listed);
    return finish(runtime, status, &s, result, edge_ids);
}

typedef struct slicing {
    const ew_layout *layout;
    int32_t *nodes;
} slicing;

static int64_t degree_of(const slicing *job, int64_t i) {
    return job->layout->offsets[job->nodes[i] + 1] - job->layout->offsets[job->nodes[i]];
}

/* A node may be listed twice, so the new end comes from the list's position, not from a table. */
static int64_t emit_row_numbers(const void *argument, int64_t begin, int64_t end, int64_t before,
                                int64_t *out) {
    (void)before;
    int64_t count = 0;
    for (int64_t i = begin; i < end; i++) {
        int64_t degree = degree_of(argument, i);
        for (int64_t k = 0; out && k < degree; k++) out[count + k] = i;
        count += degree;
    }
    return count;
}

ew_status ew_graph_slice(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                         const ew_tensor *nodes, ew_graph **result, ew_tensor *edge_ids) {
    EW_TRY(ew_graph_fetch(graph));
    EW_REQUIRE(result);
    selection s = select_from(graph);
    EW_TRY(ew_graph_incident_edges(runtime, graph, side, nodes, &s.edges));
    s.counts[side] = nodes->shape[0];
    slicing job = {.layout = ew_graph_peek(graph, EW_LAYOUT_PLAIN, side)};
    ew_tensor rows = {0};
    ew_status status = ew_ids_load(runtime, nodes, graph->counts[side], "nodes", &job.nodes);
    if (status == EW_OK)
        status = ew_collect(runtime, s.counts[side], emit_row_numbers, &job, &rows);
    status = finish(runtime, status, &s, result, edge_ids);
    if (status == EW_OK)
        status = ew_ids_import(runtime, &rows, s.counts[side], "rows", NULL, s.made->ends[side]);
    ew_release(ew_allocator_of(runtime), rows.buffer);
    ew_release(ew_allocator_of(runtime), job.nodes);
    return status;
}
