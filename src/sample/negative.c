/* Pairs of nodes that have no edge, by rejection. */
#include "base/parallel.h"
#include "sample/random.h"
#include "sample/sample.h"

enum { TRIES = 32, CYCLES_PER_PAIR = 100 };

typedef struct negative_job {
    const ew_adjacency *from;
    ew_negative_rule rule;
    const uint64_t *streams; /* if sources are given */
    int64_t count, *src, *dst;
    _Atomic int64_t bad_node;
} negative_job;

/* For a source that has nearly every edge. The row is then about as long as the columns. */
static int32_t among_the_rest(const negative_job *job, int32_t src, ew_span row, uint64_t *random) {
    int32_t chosen = -1, free = 0;
    for (int32_t dst = 0; dst < job->rule.columns; dst++) {
        while (row.start < row.stop && ew_column_at(job->from, row.start) < dst) row.start++;
        if (row.start < row.stop && ew_column_at(job->from, row.start) == dst) continue;
        if ((job->rule.loops || dst != src) && ew_next_below(random, ++free) == 0) chosen = dst;
    }
    return chosen;
}

static void draw_pair(negative_job *job, int64_t i) {
    const ew_negative_rule *rule = &job->rule;
    uint64_t random = rule->sources ? job->streams[i] : ew_stream_for(rule->seed, (uint64_t)i);
    int32_t src = -1, dst = -1;
    ew_span row = {0};
    for (int tries = 0; dst < 0 && tries < TRIES; tries++) {
        src = rule->sources ? rule->sources[i] : ew_next_below(&random, (int32_t)job->from->rows);
        if (!ew_find_row(job->from, src, &row)) {
            ew_keep_lowest(&job->bad_node, src);
            return;
        }
        dst = rule->columns ? ew_next_below(&random, (int32_t)rule->columns) : -1;
        if ((!rule->loops && dst == src) || ew_row_has(job->from, row, dst, true)) dst = -1;
    }
    job->src[i] = src;
    job->dst[i] = dst < 0 && rule->sources ? among_the_rest(job, src, row, &random) : dst;
}

static void draw_block(void *argument, ew_block block) {
    negative_job *job = argument;
    int64_t end = ew_block_end(block, job->count);
    for (int64_t i = ew_block_begin(block, job->count); i < end; i++) draw_pair(job, i);
}

ew_status ew_draw_negatives(const ew_runtime *runtime, const ew_adjacency *from,
                            const ew_negative_rule *rule, int64_t count, int64_t *src,
                            int64_t *dst) {
    EW_TRY(ew_adjacency_check(from));
    EW_TRY(ew_check_count("the number of destinations", rule->columns));
    uint64_t *streams = NULL;
    if (rule->sources)
        EW_TRY(ew_streams_by_id(runtime, rule->seed, rule->sources, count, &streams));
    negative_job job = {from, *rule, streams, count, .bad_node = INT64_MAX};
    job.src = src, job.dst = dst;
    ew_parallel(runtime, ew_block_count(ew_runtime_threads(runtime), count * CYCLES_PER_PAIR),
                draw_block, &job);
    ew_release(ew_allocator_of(runtime), streams);
    return job.bad_node == INT64_MAX ? EW_OK : ew_blame_row(from, job.bad_node);
}
