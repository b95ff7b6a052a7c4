/* Random walks. A step waits for two cache misses in turn, so a few dozen walks go side by side. */
#include <math.h>

#include "base/parallel.h"
#include "sample/pick.h"
#include "sample/random.h"
#include "sample/sample.h"

/* After TRIES rejections, node2vec weighs the whole row, so extreme p and q cost no more. */
enum { ABREAST = 32, CYCLES_PER_STEP = 40, TRIES = 16 };

typedef struct walk_job {
    ew_adjacency from;
    ew_walk_rule rule;
    const int32_t *starts;
    int64_t count, *nodes, *edge_ids;
    uint64_t *streams;
    double bias[3]; /* for a return, a neighbour of the last node, and any other: at most 1 */
    _Atomic int64_t bad_node, bad_weight;
} walk_job;

static double bias_of(const walk_job *job, int32_t position, int32_t previous) {
    int32_t node = ew_column_at(&job->from, position);
    ew_span row;
    if (node == previous) return job->bias[0];
    bool near =
        job->bias[1] == job->bias[2] || (ew_find_row(&job->from, node, &row) &&
                                         ew_row_has(&job->from, row, previous, job->rule.sorted));
    return job->bias[near ? 1 : 2];
}

/* In one pass: each edge replaces the choice so far with its share of the weight so far. */
static int32_t weigh_row(walk_job *job, ew_span row, const ew_chances *chances, int32_t previous,
                         uint64_t *random) {
    int32_t chosen = -1;
    double total = 0;
    for (int32_t p = row.start; p < row.stop; p++) {
        double weight = chances ? ew_weight_at(&job->from, chances, p) : 1;
        /* No sum of 2^31 such terms overflows. */
        weight *= bias_of(job, p, previous) * 0x1p-32;
        total += weight;
        if (weight > 0 && ew_next_fraction(random) * total <= weight) chosen = p;
    }
    return chosen;
}

/* The position of the next edge, or -1. */
static int32_t choose(walk_job *job, ew_span row, const ew_chances *chances, int32_t previous,
                      uint64_t *random) {
    if (row.start == row.stop) return -1;
    const bool biased = previous >= 0 && (job->rule.p != 1 || job->rule.q != 1);
    for (int tries = 0; tries < TRIES; tries++) {
        int32_t position = -1;
        if (chances) {
            ew_urn urn = {row.start, row.stop - row.start, .chances = chances, .random = *random,
                          .replace = true};
            int32_t picked = ew_pick(&job->from, &urn, 1, &position);
            *random = urn.random;
            if (picked < 0) ew_keep_lowest(&job->bad_weight, ~picked);
            if (picked < 1) return -1;
        } else {
            position = row.start + ew_next_below(random, row.stop - row.start);
        }
        if (!biased || ew_next_fraction(random) < bias_of(job, position, previous)) return position;
    }
    return weigh_row(job, row, chances, previous, random);
}

static int32_t step_from(walk_job *job, int64_t step, int32_t node, int32_t previous,
                         uint64_t *random) {
    const ew_adjacency *from = &job->from;
    ew_span row;
    if (!ew_find_row(from, node, &row)) {
        ew_keep_lowest(&job->bad_node, node);
        return -1;
    }
    if (job->rule.stops && ew_next_fraction(random) < job->rule.stops[step]) return -1;
    int32_t relation = job->rule.relations ? job->rule.relations[step] : 0;
    if (job->rule.relations) {
        row.start = ew_first_edge_from(from, row, from->bounds[relation]);
        row.stop = ew_first_edge_from(from, row, from->bounds[relation + 1]);
    }
    return choose(job, row, ew_chances_of(from, relation), previous, random);
}

static void walk_abreast(walk_job *job, int64_t first, int walks) {
    const ew_adjacency from = job->from;
    const int64_t length = job->rule.length;
    int32_t at[ABREAST], previous[ABREAST], position[ABREAST] = {0};
    int64_t *nodes = job->nodes + first * (length + 1);
    for (int w = 0; w < walks; w++) {
        nodes[w * (length + 1)] = at[w] = job->starts[first + w];
        previous[w] = -1;
    }
    for (int64_t step = 0; step < length; step++) {
        for (int w = 0; w < walks; w++) {
            if (position[w] < 0) continue;
            position[w] = step_from(job, step, at[w], previous[w], &job->streams[first + w]);
            ew_adjacency_prefetch(&from, from.columns, position[w]);
        }
        for (int w = 0; w < walks; w++) {
            bool moved = position[w] >= 0;
            if (moved) {
                previous[w] = at[w];
                at[w] = ew_column_at(&from, position[w]);
                ew_adjacency_prefetch(&from, from.offsets, at[w] - from.first);
            }
            nodes[w * (length + 1) + step + 1] = moved || job->rule.stay ? at[w] : -1;
            if (job->edge_ids)
                job->edge_ids[(first + w) * length + step] =
                    moved ? ew_edge_at(&from, position[w]) : -1;
        }
    }
}

static void walk_block(void *argument, ew_block block) {
    walk_job *job = argument;
    int64_t end = ew_block_end(block, job->count);
    for (int64_t first = ew_block_begin(block, job->count); first < end; first += ABREAST)
        walk_abreast(job, first, (int)ew_min(end - first, ABREAST));
}

static ew_status check_rule(const ew_adjacency *from, const ew_walk_rule *rule) {
    if (!(rule->p > 0 && rule->q > 0 && isfinite(1 / rule->p + 1 / rule->q)))
        return EW_FAIL(EW_ERROR_ARGUMENT, "p and q must be above 0, got %g and %g", rule->p,
                       rule->q);
    if (from->bounds && !rule->relations)
        return EW_FAIL(EW_ERROR_ARGUMENT, "a walk among relations needs one for each step");
    for (int64_t step = 0; rule->relations && step < rule->length; step++)
        if (!from->bounds || rule->relations[step] < 0 || rule->relations[step] >= from->relations)
            return EW_FAIL(EW_ERROR_INDEX, "step %" PRId64 " follows relation %d, which is none",
                           step, rule->relations[step]);
    return EW_OK;
}

ew_status ew_walk(const ew_runtime *runtime, const ew_adjacency *from, const ew_walk_rule *rule,
                  const int32_t *starts, int64_t count, int64_t *nodes, int64_t *edge_ids) {
    EW_TRY(ew_adjacency_check(from));
    EW_TRY(check_rule(from, rule));
    double top = fmax(1, fmax(1 / rule->p, 1 / rule->q));
    walk_job job = {*from,
                    *rule,
                    starts,
                    count,
                    .bias = {1 / rule->p / top, 1 / top, 1 / rule->q / top},
                    .bad_node = INT64_MAX,
                    .bad_weight = INT64_MAX};
    job.nodes = nodes, job.edge_ids = edge_ids;
    EW_TRY(ew_streams_by_id(runtime, rule->seed, starts, count, &job.streams));
    int64_t cycles = ew_size_product(count * CYCLES_PER_STEP, rule->length);
    ew_parallel(runtime, ew_block_count(ew_runtime_threads(runtime), cycles), walk_block, &job);
    ew_release(ew_allocator_of(runtime), job.streams);
    if (job.bad_node != INT64_MAX) return ew_blame_row(from, job.bad_node);
    return job.bad_weight == INT64_MAX ? EW_OK : ew_blame_weight(from, (int32_t)job.bad_weight);
}
