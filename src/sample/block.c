/* Making a graph of drawn edges whose sources have been numbered. */
#include "base/parallel.h"
#include "graph/ids.h"
#include "graph/sort.h"
#include "sample/sample.h"

typedef struct block_job {
    ew_block_input in;
    ew_graph *graph;
    ew_layout *layout;
    const int32_t *ranks, *edge_order; /* typed: each source's new number, each edge's old place */
    int32_t *dst;                      /* in the order of the draw */
    atomic_bool outside;
} block_job;

static void expand_rows(block_job *job, int64_t begin, int64_t end) {
    const int32_t *offsets = job->in.offsets, *sources = job->in.sources;
    int32_t *dst = job->dst;
    uint32_t outside = 0, bound = (uint32_t)job->in.num_src;
    for (int64_t e = begin; e < end; e++) outside |= (uint32_t)sources[e] >= bound;
    if (outside) job->outside = true;
    /* Rows are short, and their ends unforeseeable, so each marks its start and the marks are
     * carried along. */
    int64_t row = ew_row_at(offsets, job->in.num_dst, begin);
    memset(dst + begin, 0, 4 * (size_t)(end - begin));
    for (int64_t r = row + 1; r < job->in.num_dst && offsets[r] < end; r++) dst[offsets[r]]++;
    for (int64_t e = begin; e < end; e++) dst[e] = (int32_t)(row += dst[e]);
}

static void write_edges(void *argument, int64_t begin, int64_t end) {
    block_job *job = argument;
    expand_rows(job, begin, end);
    if (!job->layout) return;
    size_t bytes = 4 * (size_t)(end - begin);
    memcpy(job->graph->ends[EW_SRC] + begin, job->in.sources + begin, bytes);
    memcpy(job->layout->columns + begin, job->in.sources + begin, bytes);
    int32_t *edge_ids = job->layout->edge_ids;
    for (int64_t e = begin; e < end; e++) edge_ids[e] = (int32_t)e;
}

static ew_status fill(const ew_runtime *runtime, block_job *job) {
    ew_parallel_items(runtime, job->in.edges, write_edges, job);
    return job->outside ? ew_ids_check("sources", job->in.sources, job->in.edges, job->in.num_src)
                        : EW_OK;
}

ew_status ew_block_build(const ew_runtime *runtime, const ew_block_input *in, ew_graph **block) {
    block_job job = {.in = *in};
    int64_t max_degree = 0;
    EW_TRY(ew_check_offsets(runtime, in->offsets, in->num_dst, in->edges, &max_degree));
    EW_TRY(ew_graph_allocate(runtime, in->num_src, in->num_dst, in->edges, &job.graph));
    ew_status status = ew_layout_allocate(job.graph, EW_LAYOUT_PLAIN, EW_DST, &job.layout);
    if (status == EW_OK) {
        ew_layout_publish(job.graph, EW_LAYOUT_PLAIN, EW_DST, job.layout);
        memcpy(job.layout->offsets, in->offsets, 4 * (size_t)(in->num_dst + 1));
        job.layout->max_degree = max_degree;
        job.dst = job.graph->ends[EW_DST];
        status = fill(runtime, &job);
    }
    if (status == EW_OK)
        *block = job.graph;
    else
        ew_graph_destroy(job.graph);
    return status;
}

typedef struct group_job {
    ew_typed_ids ids;
    int32_t *keys;  /* each id's type, and afterwards its new place */
    int32_t *moved; /* the ids in their new order */
    bool ranked;
} group_job;

static void find_types(void *argument, int64_t begin, int64_t end) {
    const group_job job = *(const group_job *)argument;
    for (int64_t i = begin; i < end; i++)
        job.keys[i] = ew_range_of(job.ids.bounds, job.ids.types, job.ids.ids[i]);
}

static void count_within_types(void *argument, int64_t begin, int64_t end) {
    const group_job job = *(const group_job *)argument;
    for (int64_t i = begin, t = ew_row_at(job.ids.offsets, job.ids.types, begin); i < end; t++)
        for (int64_t stop = ew_min(job.ids.offsets[t + 1], end); i < stop; i++)
            job.ids.local[i] = job.moved[i] - job.ids.bounds[t];
    for (int64_t i = begin; job.ranked && i < end; i++) job.keys[job.ids.order[i]] = (int32_t)i;
}

static ew_status group(const ew_runtime *runtime, group_job *job, int64_t count) {
    const ew_typed_ids *ids = &job->ids;
    if (count && ids->types < 1) return EW_FAIL(EW_ERROR_INDEX, "there are ids, but no types");
    ew_parallel_items(runtime, count, find_types, job);
    ew_sort_arrays arrays = {job->keys, ids->ids, ids->offsets, ids->order, job->moved, NULL};
    EW_TRY(ew_sort(runtime, count, ids->types, arrays));
    ew_parallel_items(runtime, count, count_within_types, job);
    return EW_OK;
}

static void move_edges(void *argument, int64_t begin, int64_t end) {
    const block_job *job = argument;
    const int32_t *order = job->edge_order, *ranks = job->ranks, *from = job->in.sources;
    int32_t *src = job->graph->ends[EW_SRC], *dst = job->graph->ends[EW_DST];
    for (int64_t e = begin; e < end; e++)
        src[e] = ranks[from[order[e]]], dst[e] = job->dst[order[e]];
}

ew_status ew_typed_block_build(const ew_runtime *runtime, const ew_block_input *in,
                               const ew_typed_ids *sources, const ew_typed_ids *edges,
                               ew_graph **block) {
    int64_t max_degree = 0, longer = ew_max(in->num_src, in->edges);
    EW_TRY(ew_check_offsets(runtime, in->offsets, in->num_dst, in->edges, &max_degree));
    int32_t *ranks = ew_allocate(ew_allocator_of(runtime), 4 * (in->num_src + in->edges + longer));
    if (!ranks) return EW_ERROR_MEMORY;
    int32_t *by_edge = ranks + in->num_src, *moved = by_edge + in->edges;
    block_job job = {.in = *in, .ranks = ranks, .edge_order = edges->order, .dst = by_edge};
    ew_status status = group(runtime, &(group_job){*sources, ranks, moved, true}, in->num_src);
    if (status == EW_OK)
        status = group(runtime, &(group_job){*edges, by_edge, moved, false}, in->edges);
    if (status == EW_OK) status = fill(runtime, &job);
    if (status == EW_OK)
        status = ew_graph_allocate(runtime, in->num_src, in->num_dst, in->edges, &job.graph);
    if (status == EW_OK) {
        ew_parallel_items(runtime, in->edges, move_edges, &job);
        *block = job.graph;
    }
    ew_release(ew_allocator_of(runtime), ranks);
    return status;
}

static void write_lists(void *argument, int64_t begin, int64_t end) {
    const ew_edge_lists l = *(const ew_edge_lists *)argument;
    for (int64_t e = begin; e < end; e++) l.src[e] = l.sources[e], l.ids[e] = l.edge_ids[e];
    for (int64_t e = begin, row = ew_row_at(l.offsets, l.rows, begin); e < end; row++)
        for (int64_t stop = ew_min(l.offsets[row + 1], end); e < stop; e++)
            l.dst[e] = l.first + row;
}

void ew_write_edge_lists(const ew_runtime *runtime, ew_edge_lists lists) {
    ew_parallel_items(runtime, lists.offsets[lists.rows], write_lists, &lists);
}
