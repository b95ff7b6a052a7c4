/* Drawing in-edges. Every row has a random stream of its own, so no order of work shows. */
#include <float.h>
#include <math.h>

#include "base/parallel.h"
#include "graph/sample.h"

/* An edge costs a cache miss, a few of which are in flight at once. */
enum { CYCLES_PER_EDGE = 30, PREFETCH_AHEAD = 24 };

/* SplitMix64 (Steele, Lea and Flood, 2014). */
static inline uint64_t next_bits(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static inline uint64_t stream_for(uint64_t parent, uint64_t child) {
    uint64_t state = next_bits(&parent) ^ child;
    return next_bits(&state);
}

/* The high word of bits * bound. Its bias is below 2^-33, which no run is long enough to show. */
static inline int32_t next_below(uint64_t *state, int32_t bound) {
    uint64_t bits = next_bits(state), n = (uint64_t)bound;
    return (int32_t)(((bits >> 32) * n + ((bits & UINT32_MAX) * n >> 32)) >> 32);
}

/* In (0, 1). */
static inline double next_fraction(uint64_t *state) {
    return ((double)(next_bits(state) >> 12) + 0.5) * 0x1p-52;
}

typedef struct row {
    int32_t start, degree;
    uint64_t random;
    int32_t *picks; /* the positions of the drawn edges */
    int32_t wanted;
} row;

/* Floyd's method, whose cost does not grow with the degree. */
static void pick_few(row *r) {
    uint64_t taken = 0;
    for (int32_t k = 0, last = r->degree - r->wanted; k < r->wanted; k++, last++) {
        int32_t pick = next_below(&r->random, last + 1);
        if (r->degree <= 64) {
            pick = taken >> pick & 1 ? last : pick;
            taken |= UINT64_C(1) << pick;
        } else {
            int again = 0;
            for (int32_t j = 0; j < k; j++) again |= r->picks[j] == r->start + pick;
            pick = again ? last : pick;
        }
        r->picks[k] = r->start + pick;
    }
}

static void pick_many(row *r) {
    for (int32_t p = 0, k = 0; k < r->wanted; p++)
        if (next_below(&r->random, r->degree - p) < r->wanted - k) r->picks[k++] = r->start + p;
}

static void pick_uniform(row *r, bool replace) {
    if (replace)
        for (int32_t k = 0; k < r->wanted; k++)
            r->picks[k] = r->start + next_below(&r->random, r->degree);
    else if (r->wanted == r->degree)
        for (int32_t k = 0; k < r->wanted; k++) r->picks[k] = r->start + k;
    else if ((int64_t)r->wanted * r->wanted <= 16 * (int64_t)r->degree)
        pick_few(r);
    else
        pick_many(r);
}

static inline int32_t edge_at(const ew_in_edges *from, int32_t position) {
    return from->edge_ids ? from->edge_ids[position] : position;
}

static inline double weight_at(const ew_in_edges *from, int32_t position) {
    const ew_tensor *weights = from->weights;
    const char *at = (const char *)ew_tensor_address(weights) +
                     edge_at(from, position) * weights->strides[0] * ew_dtype_size(weights->dtype);
    double wide;
    float single;
    uint16_t half;
    switch (weights->dtype) {
    case EW_FLOAT32: memcpy(&single, at, sizeof single); return single;
    case EW_FLOAT64: memcpy(&wide, at, sizeof wide); return wide;
    default:
        memcpy(&half, at, sizeof half);
        return weights->dtype == EW_FLOAT16 ? ew_float16_widen(half) : ew_bfloat16_widen(half);
    }
}

/* Ascending uniform points, made one by one, meet the running sum of the weights in one walk. */
static void pick_weighted_again(row *r, const ew_in_edges *from, double largest) {
    double total = 0, sum = 0, above = 1;
    int32_t last = r->start, at = r->start - 1;
    for (int32_t p = r->start; p < r->start + r->degree; p++) {
        double weight = weight_at(from, p) / largest;
        total += weight;
        if (weight > 0) last = p;
    }
    for (int32_t k = 0; k < r->wanted; k++) {
        above *= pow(next_fraction(&r->random), 1.0 / (r->wanted - k));
        while (sum <= (1 - above) * total && at < last) sum += weight_at(from, ++at) / largest;
        r->picks[k] = at;
    }
}

/* Each edge rings after an exponential time with its weight as the rate, and the first to ring are
 * drawn (Efraimidis and Spirakis, 2006). `times` is a heap with the latest of them on top. */
static void pick_weighted_once(row *r, const ew_in_edges *from, double largest, double *times) {
    for (int32_t k = 0; k < r->wanted; k++) times[k] = INFINITY;
    for (int32_t p = r->start; p < r->start + r->degree; p++) {
        double weight = weight_at(from, p);
        if (weight == 0) continue;
        double time = fmin(-log(next_fraction(&r->random)) * (largest / weight), DBL_MAX);
        if (time >= times[0]) continue;
        int64_t hole = 0;
        for (int64_t child = 1; child < r->wanted; hole = child, child = 2 * child + 1) {
            if (child + 1 < r->wanted && times[child + 1] > times[child]) child++;
            if (times[child] <= time) break;
            times[hole] = times[child];
            r->picks[hole] = r->picks[child];
        }
        times[hole] = time;
        r->picks[hole] = p;
    }
}

/* Lowers `wanted` to what the row can give. Returns the position of a bad weight, or -1. */
static int32_t pick_weighted(row *r, const ew_in_edges *from, bool replace, double *times) {
    int32_t positive = 0;
    double largest = 0;
    for (int32_t p = r->start; p < r->start + r->degree; p++) {
        double weight = weight_at(from, p);
        if (!(weight >= 0 && weight <= DBL_MAX)) return p;
        positive += weight > 0;
        largest = weight > largest ? weight : largest;
    }
    if (!positive || !r->wanted) {
        r->wanted = 0;
    } else if (replace) {
        pick_weighted_again(r, from, largest);
    } else if (positive > r->wanted) {
        pick_weighted_once(r, from, largest, times);
    } else {
        r->wanted = 0;
        for (int32_t p = r->start; r->wanted < positive; p++)
            if (weight_at(from, p) > 0) r->picks[r->wanted++] = p;
    }
    return -1;
}

typedef struct draw_job {
    const ew_in_edges *from;
    ew_draw_rule rule;
    const int32_t *nodes;
    int64_t count;
    ew_drawn out;   /* until the last step, `neighbours` holds positions, and ~node for a loop */
    int32_t *sizes; /* [count]: what each row got, which may be less than its room */
    double *times;  /* [workers][heap] */
    int64_t heap;
    _Atomic int32_t bad_weight; /* the lowest position of one that was met */
} draw_job;

static void blame_weight(draw_job *job, int32_t position) {
    int32_t seen = job->bad_weight;
    while (position < seen && !atomic_compare_exchange_weak(&job->bad_weight, &seen, position)) {}
}

static int64_t first_row_of(const draw_job *job, int32_t index, int32_t blocks) {
    if (index == 0 || index == blocks) return index ? job->count : 0;
    return ew_row_at(job->out.offsets, job->count,
                     ew_share(job->out.offsets[job->count], index, blocks));
}

static void pick_rows(void *argument, ew_block block) {
    draw_job *job = argument;
    const ew_in_edges *from = job->from;
    const ew_draw_rule rule = job->rule;
    const uint64_t layer = stream_for(rule.seed, (uint64_t)rule.layer);
    int64_t end = first_row_of(job, block.index + 1, block.count);
    for (int64_t i = first_row_of(job, block.index, block.count); i < end; i++) {
        if (i + PREFETCH_AHEAD < end)
            __builtin_prefetch(from->offsets + (job->nodes[i + PREFETCH_AHEAD] - from->first));
        int32_t node = job->nodes[i];
        int64_t at = node - from->first;
        row r = {.start = from->offsets[at],
                 .degree = from->offsets[at + 1] - from->offsets[at],
                 .random = stream_for(layer, (uint64_t)(from->keys ? from->keys[at] : node)),
                 .picks = job->out.neighbours + job->out.offsets[i],
                 .wanted = job->out.offsets[i + 1] - job->out.offsets[i] - rule.self_loops};
        if (from->weights) {
            int32_t bad =
                pick_weighted(&r, from, rule.replace, job->times + block.worker * job->heap);
            if (bad >= 0) {
                blame_weight(job, bad);
                continue;
            }
        } else {
            pick_uniform(&r, rule.replace);
        }
        int32_t size = r.wanted;
        if (rule.self_loops) {
            size = 0;
            for (int32_t k = 0; k < r.wanted; k++) {
                r.picks[size] = r.picks[k];
                size += from->columns[r.picks[k]] != node;
            }
            r.picks[size++] = ~node;
        }
        job->sizes[i] = size;
    }
}

/* Gives each row room for the most that it can draw. */
static ew_status make_room(draw_job *job) {
    const ew_in_edges *from = job->from;
    int64_t total = 0, fanout = job->rule.fanout < 0 ? EW_MAX_COUNT : job->rule.fanout;
    job->out.offsets[0] = 0;
    for (int64_t i = 0; i < job->count; i++) {
        int64_t at = job->nodes[i] - from->first;
        if (at < 0 || at >= from->rows)
            return EW_FAIL(EW_ERROR_INDEX,
                           "nodes[%" PRId64 "] must be in [%" PRId64 ", %" PRId64 "), got %d", i,
                           from->first, from->first + from->rows, job->nodes[i]);
        int64_t start = from->offsets[at], degree = from->offsets[at + 1] - start;
        if (start < 0 || degree < 0 || start + degree > from->edges)
            return EW_FAIL(EW_ERROR_INDEX, "the offsets of node %d must rise within the edges",
                           job->nodes[i]);
        total +=
            (job->rule.replace && degree ? fanout : ew_min(degree, fanout)) + job->rule.self_loops;
        if (degree > fanout && !job->rule.replace) job->heap = fanout;
        job->out.offsets[i + 1] = (int32_t)total;
    }
    return ew_check_count("the number of sampled edges", total);
}

static void close_gaps(draw_job *job) {
    int32_t total = 0;
    for (int64_t i = 0; i < job->count; i++) {
        int32_t *picks = job->out.neighbours;
        if (job->out.offsets[i] != total)
            memmove(picks + total, picks + job->out.offsets[i], 4 * (size_t)job->sizes[i]);
        job->out.offsets[i] = total;
        total += job->sizes[i];
    }
    job->out.offsets[job->count] = total;
}

static void read_picks(void *argument, ew_block block) {
    const draw_job *job = argument;
    const ew_in_edges from = *job->from;
    int32_t *picks = job->out.neighbours, *edge_ids = job->out.edge_ids;
    int64_t total = job->out.offsets[job->count], end = ew_block_end(block, total);
    for (int64_t e = ew_block_begin(block, total); e < end; e++) {
        if (e + PREFETCH_AHEAD < end && picks[e + PREFETCH_AHEAD] >= 0) {
            __builtin_prefetch(from.columns + picks[e + PREFETCH_AHEAD]);
            if (edge_ids && from.edge_ids)
                __builtin_prefetch(from.edge_ids + picks[e + PREFETCH_AHEAD]);
        }
        if (edge_ids) edge_ids[e] = picks[e] < 0 ? -1 : edge_at(&from, picks[e]);
        picks[e] = picks[e] < 0 ? ~picks[e] : from.columns[picks[e]];
    }
}

static ew_status draw(const ew_runtime *runtime, draw_job *job) {
    const ew_allocator *allocator = ew_allocator_of(runtime);
    job->out.offsets = ew_allocate(allocator, 4 * (job->count + 1));
    job->sizes = job->out.offsets ? ew_allocate(allocator, 4 * job->count) : NULL;
    if (!job->sizes) return EW_ERROR_MEMORY;
    EW_TRY(make_room(job));
    int64_t room = job->out.offsets[job->count];
    int32_t threads = ew_runtime_threads(runtime);
    int32_t blocks = ew_block_count(threads, room * CYCLES_PER_EDGE);
    if (!(job->out.neighbours = ew_allocate(allocator, 4 * room))) return EW_ERROR_MEMORY;
    if (job->rule.edge_ids && !(job->out.edge_ids = ew_allocate(allocator, 4 * room)))
        return EW_ERROR_MEMORY;
    if (job->from->weights &&
        !(job->times = ew_allocate(allocator, 8 * job->heap * ew_min(threads, blocks))))
        return EW_ERROR_MEMORY;
    ew_parallel(runtime, blocks, pick_rows, job);
    if (job->bad_weight != INT32_MAX)
        return EW_FAIL(EW_ERROR_ARGUMENT, "weights[%d] must be finite and not negative, got %g",
                       edge_at(job->from, job->bad_weight), weight_at(job->from, job->bad_weight));
    if (job->from->weights || job->rule.self_loops) close_gaps(job);
    ew_parallel(runtime, blocks, read_picks, job);
    return EW_OK;
}

static ew_status check_weights(const ew_tensor *weights, int64_t edges) {
    EW_TRY(ew_tensor_check("weights", weights));
    EW_TRY(ew_tensor_expect_float("weights", weights));
    ew_tensor expected = ew_tensor_view(NULL, weights->dtype, 1, &edges);
    return ew_tensor_expect("weights", weights, &expected);
}

ew_status ew_draw(const ew_runtime *runtime, const ew_in_edges *from, const ew_draw_rule *rule,
                  const int32_t *nodes, int64_t count, ew_drawn *drawn) {
    if (rule->fanout < EW_ALL_NEIGHBOURS || rule->fanout > EW_MAX_COUNT)
        return EW_FAIL(EW_ERROR_ARGUMENT,
                       "fanouts[%d] must be from 0 to %d, or -1 for all, got %" PRId64, rule->layer,
                       EW_MAX_COUNT, rule->fanout);
    if (from->weights) EW_TRY(check_weights(from->weights, from->edges));
    draw_job job = {
        .from = from, .rule = *rule, .nodes = nodes, .count = count, .bad_weight = INT32_MAX};
    job.rule.replace = rule->replace && rule->fanout != EW_ALL_NEIGHBOURS;
    ew_status status = draw(runtime, &job);
    ew_release(ew_allocator_of(runtime), job.sizes);
    ew_release(ew_allocator_of(runtime), job.times);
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
