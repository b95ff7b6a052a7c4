/* Drawing edges for a list of nodes. Each block of nodes measures the room that it may need, picks
 * positions into that room, and then reads them out to their place in the result. */
#include "base/parallel.h"
#include "sample/pick.h"
#include "sample/random.h"
#include "sample/sample.h"

/* An edge costs a cache miss, a few of which are in flight at once. */
enum { CYCLES_PER_EDGE = 30, PREFETCH_AHEAD = 24 };

typedef struct share {
    int64_t room, picked; /* counts, and later how many come before this block's */
    int32_t longest;      /* of its rows */
} share;

typedef struct draw_job {
    ew_adjacency from;
    ew_draw_rule rule;
    const int32_t *nodes;
    int64_t count;
    int64_t limited, largest; /* the sum and the largest of the fanouts but -1 */
    bool unlimited;
    share *shares;
    ew_span *rows;  /* [count] */
    int32_t *picks; /* positions, and ~node for an added loop */
    char *scratch;  /* for each worker a heap, and then a list of candidates */
    int64_t heap, scratch_bytes;
    ew_drawn out;
    _Atomic int64_t bad_node, bad_weight, bad_time;
} draw_job;

/* The most that a row can draw. */
static inline int64_t room_for(const draw_job *job, int64_t degree) {
    if (!job->rule.replace) return job->unlimited ? degree : ew_min(degree, job->limited);
    return ew_min(job->limited, degree * job->largest) + (job->unlimited ? degree : 0);
}

static void measure(void *argument, ew_block block) {
    draw_job *job = argument;
    const ew_adjacency from = job->from;
    share own = {0};
    int64_t end = ew_block_end(block, job->count);
    for (int64_t i = ew_block_begin(block, job->count); i < end; i++) {
        if (i + PREFETCH_AHEAD < end)
            ew_adjacency_prefetch(&from, from.offsets, job->nodes[i + PREFETCH_AHEAD] - from.first);
        if (!ew_find_row(&from, job->nodes[i], &job->rows[i])) {
            ew_keep_lowest(&job->bad_node, i);
            break;
        }
        int32_t degree = job->rows[i].stop - job->rows[i].start;
        own.room = ew_size_sum(own.room, room_for(job, degree) + job->rule.self_loops);
        own.longest = degree > own.longest ? degree : own.longest;
    }
    job->shares[block.index] = own;
}

static inline int64_t time_at(draw_job *job, int32_t position) {
    int32_t at = job->rule.node_times ? ew_column_at(&job->from, position)
                                      : ew_edge_at(&job->from, position);
    if (at >= 0 && at < job->rule.time_count) return job->rule.times[at];
    ew_keep_lowest(&job->bad_time, position);
    return INT64_MAX;
}

static int32_t first_after(draw_job *job, ew_span span, int64_t time) {
    while (span.start < span.stop) {
        int32_t middle = span.start + (span.stop - span.start) / 2;
        if (time_at(job, middle) <= time)
            span.start = middle + 1;
        else
            span.stop = middle;
    }
    return span.start;
}

static int64_t first_excluded_from(const ew_draw_rule *rule, int64_t key) {
    int64_t low = 0, left = rule->excluded_count;
    for (; left > 1; left -= left / 2)
        low += rule->excluded[low + left / 2 - 1] < key ? left / 2 : 0;
    return low + (rule->excluded[low] < key);
}

static void leave_out_excluded(const draw_job *job, int32_t node, ew_urn *urn, int32_t *listed) {
    const int64_t row = (int64_t)node << 32, *end = job->rule.excluded + job->rule.excluded_count;
    const int64_t *next = job->rule.excluded + first_excluded_from(&job->rule, row);
    if (next == end || *next >> 32 != node) return;
    int32_t count = 0;
    for (int32_t p = urn->start; p < urn->start + urn->count; p++) {
        int64_t key = row | ew_edge_at(&job->from, p);
        while (next < end && *next < key) next++;
        if (next == end || *next != key) listed[count++] = p;
    }
    urn->listed = listed, urn->count = count;
}

/* From the edges of one relation in the i-th node's row. */
static int32_t pick_span(draw_job *job, int64_t i, ew_span span, int32_t relation, ew_urn *urn,
                         int32_t *picks) {
    const ew_draw_rule *rule = &job->rule;
    const int64_t fanout = rule->fanouts[relation];
    urn->chances = ew_chances_of(&job->from, relation);
    if (rule->until) span.stop = first_after(job, span, rule->until[i]);
    urn->start = span.start, urn->count = span.stop - span.start, urn->listed = NULL;
    if (rule->excluded_count)
        leave_out_excluded(job, job->nodes[i], urn, (int32_t *)(urn->heap + job->heap));
    urn->replace = rule->replace && fanout >= 0;
    if (rule->latest && fanout >= 0 && fanout < urn->count) {
        if (urn->listed) urn->listed += urn->count - fanout;
        urn->start += urn->count - (int32_t)fanout;
        urn->count = (int32_t)fanout;
    }
    int32_t picked = ew_pick(&job->from, urn, fanout < 0 ? urn->count : (int32_t)fanout, picks);
    if (picked < 0) ew_keep_lowest(&job->bad_weight, ~picked);
    for (int32_t k = 0; rule->until && k < picked; k++)
        if (time_at(job, picks[k]) > rule->until[i]) ew_keep_lowest(&job->bad_time, picks[k]);
    return picked < 0 ? 0 : picked;
}

static int32_t pick_by_relation(draw_job *job, int64_t i, ew_urn *urn, int32_t *picks) {
    const ew_adjacency *from = &job->from;
    int32_t size = 0;
    for (ew_span left = job->rows[i]; left.start < left.stop;) {
        int32_t r = ew_range_of(from->bounds, from->relations, ew_edge_at(from, left.start));
        int32_t stop =
            ew_first_edge_from(from, (ew_span){left.start + 1, left.stop}, from->bounds[r + 1]);
        size += pick_span(job, i, (ew_span){left.start, stop}, r, urn, picks + size);
        left.start = stop;
    }
    return size;
}

static int32_t with_one_loop(const ew_adjacency *from, int32_t node, int32_t *picks, int32_t size) {
    int32_t kept = 0;
    for (int32_t k = 0; k < size; k++) {
        picks[kept] = picks[k];
        kept += ew_column_at(from, picks[k]) != node;
    }
    picks[kept] = ~node;
    return kept + 1;
}

static void pick_rows(void *argument, ew_block block) {
    draw_job *job = argument;
    const ew_adjacency from = job->from;
    const ew_draw_rule rule = job->rule;
    const uint64_t layer = ew_stream_for(rule.seed, (uint64_t)rule.layer);
    int32_t *picks = job->picks + job->shares[block.index].room, total = 0;
    ew_urn urn = {.heap = (double *)(job->scratch + block.worker * job->scratch_bytes)};
    int64_t end = ew_block_end(block, job->count);
    for (int64_t i = ew_block_begin(block, job->count); i < end; i++) {
        if (from.bounds && from.edge_ids && i + PREFETCH_AHEAD / 4 < end) {
            __builtin_prefetch(from.edge_ids + job->rows[i + PREFETCH_AHEAD / 4].start);
            __builtin_prefetch(from.edge_ids + job->rows[i + PREFETCH_AHEAD / 4].stop);
        }
        int32_t node = job->nodes[i];
        urn.random =
            ew_stream_for(layer, (uint64_t)(rule.keys ? rule.keys[node - from.first] : node));
        int32_t size = from.bounds ? pick_by_relation(job, i, &urn, picks + total)
                                   : pick_span(job, i, job->rows[i], 0, &urn, picks + total);
        total += rule.self_loops ? with_one_loop(&from, node, picks + total, size) : size;
        job->out.offsets[i + 1] = total;
    }
    job->shares[block.index].picked = total;
}

static void read_picks(void *argument, ew_block block) {
    const draw_job *job = argument;
    const ew_adjacency from = job->from;
    const share *own = &job->shares[block.index];
    const int32_t *picks = job->picks + own->room;
    const int64_t before = own->picked, count = own[1].picked - before;
    int32_t *neighbours = job->out.neighbours + before;
    int32_t *edge_ids = job->out.edge_ids ? job->out.edge_ids + before : NULL;
    for (int64_t e = 0; e < count; e++) {
        if (e + PREFETCH_AHEAD < count) {
            int32_t ahead = picks[e + PREFETCH_AHEAD] < 0 ? 0 : picks[e + PREFETCH_AHEAD];
            ew_adjacency_prefetch(&from, from.columns, ahead);
            if (edge_ids && from.edge_ids) __builtin_prefetch(from.edge_ids + ahead);
        }
        int32_t pick = picks[e];
        if (edge_ids) edge_ids[e] = pick < 0 ? -1 : ew_edge_at(&from, pick);
        neighbours[e] = pick < 0 ? ~pick : ew_column_at(&from, pick);
    }
    int64_t end = ew_block_end(block, job->count);
    for (int64_t i = ew_block_begin(block, job->count); i < end; i++)
        job->out.offsets[i + 1] += (int32_t)before;
}

static ew_status read_fanouts(draw_job *job) {
    for (int32_t r = 0; r < (job->from.bounds ? job->from.relations : 1); r++) {
        int64_t fanout = job->rule.fanouts[r];
        if (fanout < EW_ALL_NEIGHBOURS || fanout > EW_MAX_COUNT)
            return EW_FAIL(EW_ERROR_ARGUMENT,
                           "fanouts[%d] must be from 0 to %d, or -1 for all, got %" PRId64,
                           job->rule.layer, EW_MAX_COUNT, fanout);
        job->unlimited |= fanout < 0;
        job->limited += ew_max(fanout, 0);
        job->largest = ew_max(job->largest, fanout);
    }
    return EW_OK;
}

static ew_status make_room(const ew_runtime *runtime, draw_job *job, int32_t blocks) {
    ew_parallel(runtime, blocks, measure, job);
    if (job->bad_node != INT64_MAX) return ew_blame_row(&job->from, job->nodes[job->bad_node]);
    int64_t room = 0, longest = 0;
    for (int32_t b = 0; b < blocks; b++) {
        int64_t own = job->shares[b].room;
        job->shares[b].room = room;
        room = ew_size_sum(room, own);
        longest = ew_max(longest, job->shares[b].longest);
    }
    EW_TRY(ew_check_count("the number of sampled edges", room));
    job->heap = job->from.chances ? ew_min(job->largest, longest) : 0;
    job->scratch_bytes =
        ew_round_up(8 * job->heap + (job->rule.excluded_count ? 4 * longest : 0), EW_CACHE_LINE);
    int64_t workers = ew_min(ew_runtime_threads(runtime), blocks);
    job->scratch = ew_allocate(ew_allocator_of(runtime), job->scratch_bytes * workers);
    job->picks = job->scratch ? ew_allocate(ew_allocator_of(runtime), 4 * room) : NULL;
    return job->picks ? EW_OK : EW_ERROR_MEMORY;
}

static ew_status draw(const ew_runtime *runtime, draw_job *job) {
    const ew_allocator *allocator = ew_allocator_of(runtime);
    EW_TRY(ew_adjacency_check(&job->from));
    EW_TRY(read_fanouts(job));
    int64_t typical = room_for(job, job->from.edges / ew_max(job->from.rows, 1) + 1) + 1;
    int32_t blocks = ew_block_count(ew_runtime_threads(runtime),
                                    ew_size_product(job->count * CYCLES_PER_EDGE, typical));
    if (!(job->out.offsets = ew_allocate(allocator, 4 * (job->count + 1))) ||
        !(job->rows = ew_allocate(allocator, (int64_t)sizeof(ew_span) * job->count)) ||
        !(job->shares = ew_allocate_zeros(allocator, blocks + 1, sizeof(share))))
        return EW_ERROR_MEMORY;
    job->out.offsets[0] = 0;
    EW_TRY(make_room(runtime, job, blocks));
    ew_parallel(runtime, blocks, pick_rows, job);
    if (job->bad_weight != INT64_MAX) return ew_blame_weight(&job->from, (int32_t)job->bad_weight);
    if (job->bad_time != INT64_MAX)
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "each node's edges must have times that ascend, and edge %d has not",
                       ew_edge_at(&job->from, (int32_t)job->bad_time));
    int64_t total = 0;
    for (int32_t b = 0; b <= blocks; b++) {
        int64_t own = job->shares[b].picked;
        job->shares[b].picked = total;
        total += own;
    }
    if (!(job->out.neighbours = ew_allocate(allocator, 4 * total)) ||
        (job->rule.edge_ids && !(job->out.edge_ids = ew_allocate(allocator, 4 * total))))
        return EW_ERROR_MEMORY;
    ew_parallel(runtime, blocks, read_picks, job);
    return EW_OK;
}

ew_status ew_draw(const ew_runtime *runtime, const ew_adjacency *from, const ew_draw_rule *rule,
                  const int32_t *nodes, int64_t count, ew_drawn *drawn) {
    draw_job job = {.from = *from,
                    .rule = *rule,
                    .nodes = nodes,
                    .count = count,
                    .bad_node = INT64_MAX,
                    .bad_weight = INT64_MAX,
                    .bad_time = INT64_MAX};
    ew_status status = draw(runtime, &job);
    void *used[] = {job.rows, job.shares, job.picks, job.scratch};
    for (int i = 0; i < EW_COUNT_OF(used); i++) ew_release(ew_allocator_of(runtime), used[i]);
    if (status == EW_OK)
        *drawn = job.out;
    else
        ew_drawn_release(runtime, &job.out);
    return status;
}

void ew_drawn_release(const ew_runtime *runtime, ew_drawn *drawn) {
    ew_release(ew_allocator_of(runtime), drawn->offsets);
    ew_release(ew_allocator_of(runtime), drawn->neighbours);
    ew_release(ew_allocator_of(runtime), drawn->edge_ids);
    *drawn = (ew_drawn){0};
}
