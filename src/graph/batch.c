/* Joining graphs side by side, and taking them apart again. */
#include "base/parallel.h"
#include "graph/graph.h"

typedef struct batch {
    ew_graph *whole;
    ew_graph *const *parts;
    int64_t count;
    int32_t *starts[3]; /* by target, [count + 1]: each part's first id in the whole */
    bool joining;
    _Atomic int64_t stray; /* an edge that leaves its part, or -1 */
} batch;

static ew_status allocate_starts(const ew_runtime *runtime, batch *b) {
    EW_TRY(ew_check_count("count", b->count));
    int32_t *starts = ew_allocate(ew_allocator_of(runtime), (b->count + 1) * 3 * 4);
    if (!starts) return EW_ERROR_MEMORY;
    for (int target = 0; target < 3; target++) {
        b->starts[target] = starts + target * (b->count + 1);
        b->starts[target][0] = 0;
    }
    return EW_OK;
}

static ew_status append_part(batch *b, int64_t i, const int64_t sizes[3]) {
    for (int target = 0; target < 3; target++) {
        EW_TRY(ew_check_count("the size of a part", sizes[target]));
        int64_t reached = b->starts[target][i] + sizes[target];
        EW_TRY(ew_check_count(target == EW_EDGE ? "a batch's edges" : "a batch's nodes", reached));
        b->starts[target][i + 1] = (int32_t)reached;
    }
    return EW_OK;
}

static void move_edges(void *argument, int64_t begin, int64_t end) {
    batch *b = argument;
    const int32_t *first_edge = b->starts[EW_EDGE];
    for (int64_t i = ew_row_at(first_edge, b->count, begin); i < b->count && first_edge[i] < end;
         i++) {
        int64_t low = ew_max(begin, first_edge[i]), high = ew_min(end, first_edge[i + 1]);
        for (int side = 0; side < 2; side++) {
            int32_t *whole = b->whole->ends[side] + low;
            int32_t *part = b->parts[i]->ends[side] + (low - first_edge[i]);
            int32_t first = b->starts[side][i], nodes = b->starts[side][i + 1] - first;
            for (int64_t e = 0; b->joining && e < high - low; e++) whole[e] = part[e] + first;
            for (int64_t e = 0; !b->joining && e < high - low; e++) {
                part[e] = whole[e] - first;
                if (part[e] < 0 || part[e] >= nodes) b->stray = low + e;
            }
        }
    }
}

static ew_status join(const ew_runtime *runtime, batch *b) {
    for (int64_t i = 0; i < b->count; i++) {
        if (!b->parts[i])
            return EW_FAIL(EW_ERROR_ARGUMENT, "graphs[%" PRId64 "] must not be NULL", i);
        EW_TRY(ew_graph_fetch(b->parts[i]));
        EW_TRY(append_part(b, i, b->parts[i]->counts));
    }
    int64_t edges = b->starts[EW_EDGE][b->count];
    EW_TRY(ew_graph_allocate(runtime, b->starts[EW_SRC][b->count], b->starts[EW_DST][b->count],
                             edges, &b->whole));
    ew_parallel_items(runtime, edges, move_edges, b);
    return EW_OK;
}

ew_status ew_graph_batch(const ew_runtime *runtime, const ew_graph *const *graphs, int64_t count,
                         ew_graph **result) {
    if (count != 0) EW_REQUIRE(graphs);
    EW_REQUIRE(result);
    batch b = {.parts = (ew_graph *const *)graphs, .count = count, .joining = true};
    EW_TRY(allocate_starts(runtime, &b));
    ew_status status = join(runtime, &b);
    if (status == EW_OK) *result = b.whole;
    ew_release(ew_allocator_of(runtime), b.starts[0]);
    return status;
}

static ew_status split(const ew_runtime *runtime, batch *b, const int64_t *sizes, ew_graph **made) {
    static const char *const names[3] = {"sources", "destinations", "edges"};
    for (int64_t i = 0; i < b->count; i++) EW_TRY(append_part(b, i, &sizes[3 * i]));
    for (int target = 0; target < 3; target++)
        if (b->starts[target][b->count] != b->whole->counts[target])
            return EW_FAIL(EW_ERROR_SHAPE,
                           "sizes must add up to the graph's %" PRId64 " %s, got %d",
                           b->whole->counts[target], names[target], b->starts[target][b->count]);
    for (int64_t i = 0; i < b->count; i++)
        EW_TRY(
            ew_graph_allocate(runtime, sizes[3 * i], sizes[3 * i + 1], sizes[3 * i + 2], &made[i]));
    b->parts = made;
    ew_parallel_items(runtime, b->whole->counts[EW_EDGE], move_edges, b);
    int64_t stray = b->stray;
    if (stray < 0) return EW_OK;
    return EW_FAIL(EW_ERROR_INDEX, "edge %" PRId64 " must stay within its part, got %d -> %d",
                   stray, b->whole->ends[EW_SRC][stray], b->whole->ends[EW_DST][stray]);
}

ew_status ew_graph_unbatch(const ew_runtime *runtime, const ew_graph *graph, const int64_t *sizes,
                           int64_t count, ew_graph **parts) {
    EW_TRY(ew_graph_fetch(graph));
    if (count != 0) {
        EW_REQUIRE(sizes);
        EW_REQUIRE(parts);
    }
    batch b = {.whole = (ew_graph *)graph, .count = count, .stray = -1};
    EW_TRY(allocate_starts(runtime, &b));
    ew_graph **made = ew_allocate(ew_allocator_of(runtime), count * (int64_t)sizeof(ew_graph *));
    ew_status status = EW_ERROR_MEMORY;
    if (made) {
        for (int64_t i = 0; i < count; i++) made[i] = NULL;
        status = split(runtime, &b, sizes, made);
        for (int64_t i = 0; i < count; i++) {
            if (status == EW_OK)
                parts[i] = made[i];
            else
                ew_graph_destroy(made[i]);
        }
    }
    ew_release(ew_allocator_of(runtime), made);
    ew_release(ew_allocator_of(runtime), b.starts[0]);
    return status;
}
