/* Finding an order of rows in which neighbours are gathered from the cache.
 *
 * Nodes are clustered by label propagation, and rows are then visited cluster by cluster. Threads
 * read each other's labels as they change, so the order may differ from run to run. No result can:
 * a row's arithmetic does not depend on when it is visited. */
#include <string.h>

#include "graph/graph.h"
#include "graph/sort.h"

enum {
    /* Features that fit a level 2 cache are gathered at full speed in any order. */
    CACHED_BYTES = 1 << 20,
    /* The search costs about as much as gathering this many bytes for every edge from memory. A
     * graph that waits until it has spent as much never loses more than it had already spent. */
    TRAFFIC_TO_EARN = 8 << 10,
    ROUNDS = 8,
    /* A row votes with at most this many of its neighbours, other ones in each round. */
    VOTERS = 24,
    BALLOT_SLOTS = 128,
    /* The model that judges an order: a direct-mapped cache of this many rows. */
    MODEL_ROWS = 2048,
    MODEL_SAMPLES = 32,
    MODEL_SAMPLE_EDGES = 32 << 10,
    CYCLES_PER_VOTE = 20,
};

typedef struct clustering {
    const ew_layout *layout;
    int64_t nodes;
    _Atomic int32_t *labels;
    uint32_t round;
    _Atomic int64_t changes;
} clustering;

static uint32_t scramble(uint32_t x) {
    x *= 0x9e3779b1U;
    return x ^ x >> 15;
}

static void label_apart(void *argument, int64_t begin, int64_t end) {
    const clustering *c = argument;
    for (int64_t node = begin; node < end; node++) atomic_init(&c->labels[node], (int32_t)node);
}

/* Votes are tallied by a hash of the label, and a collision only miscounts a vote. The hash
 * changes with the round, and also breaks ties. */
static int32_t commonest_label(const clustering *c, int64_t node, uint8_t *counts) {
    int64_t begin = c->layout->offsets[node], degree = c->layout->offsets[node + 1] - begin;
    int64_t voters = ew_min(degree, VOTERS);
    if (degree > VOTERS) begin += (int64_t)c->round * VOTERS % (degree - VOTERS + 1);
    uint64_t best = (uint32_t)atomic_load_explicit(&c->labels[node], memory_order_relaxed);
    memset(counts, 0, BALLOT_SLOTS);
    for (int64_t p = begin; p < begin + voters; p++) {
        int32_t voter = c->layout->columns[p];
        uint32_t label = (uint32_t)atomic_load_explicit(&c->labels[voter], memory_order_relaxed);
        uint32_t hash = scramble(scramble(label) + c->round);
        uint64_t votes = counts[hash % BALLOT_SLOTS] += voter != node;
        uint64_t rank = votes << 56 | (uint64_t)(hash >> 8) << 32 | label;
        best = rank > best ? rank : best;
    }
    return (int32_t)(uint32_t)best;
}

static void vote(void *argument, ew_block block) {
    clustering *c = argument;
    uint8_t counts[BALLOT_SLOTS];
    int64_t changes = 0;
    for (int64_t node = ew_block_begin(block, c->nodes), end = ew_block_end(block, c->nodes);
         node < end; node++) {
        int32_t label = commonest_label(c, node, counts);
        if (label == atomic_load_explicit(&c->labels[node], memory_order_relaxed)) continue;
        atomic_store_explicit(&c->labels[node], label, memory_order_relaxed);
        changes++;
    }
    c->changes += changes;
}

static void cluster(const ew_runtime *runtime, clustering *c) {
    int64_t votes = ew_min(c->layout->offsets[c->nodes], c->nodes * VOTERS);
    int32_t blocks = ew_block_count(ew_runtime_threads(runtime), votes * CYCLES_PER_VOTE);
    ew_parallel_items(runtime, c->nodes, label_apart, c);
    for (c->round = 0; c->round < ROUNDS; c->round++) {
        c->changes = 0;
        ew_parallel(runtime, blocks, vote, c);
        if (c->changes < c->nodes / 50) break;
    }
}

typedef struct model {
    const ew_layout *plain;
    const int32_t *order;
    int64_t rows;
    _Atomic int64_t gathers, misses;
} model;

/* A stretch is long enough to fill the cache several times. */
static void model_stretch(void *argument, ew_block block) {
    model *m = argument;
    const ew_layout *plain = m->plain;
    int32_t cached[MODEL_ROWS];
    memset(cached, 0xff, sizeof cached);
    int64_t gathers = 0, misses = 0, last = ew_block_end(block, m->rows);
    for (int64_t r = ew_block_begin(block, m->rows); r < last && gathers < MODEL_SAMPLE_EDGES;
         r++) {
        int64_t node = m->order ? m->order[r] : r;
        for (int64_t p = plain->offsets[node];
             p < plain->offsets[node + 1] && gathers < MODEL_SAMPLE_EDGES; p++, gathers++) {
            int32_t *slot = &cached[scramble((uint32_t)plain->columns[p]) % MODEL_ROWS];
            misses += *slot != plain->columns[p];
            *slot = plain->columns[p];
        }
    }
    m->gathers += gathers;
    m->misses += misses;
}

/* The share of gathers that miss the model cache, over stretches spread along the order. */
static double miss_rate(const ew_runtime *runtime, const ew_layout *plain, const int32_t *order,
                        int64_t rows) {
    model m = {plain, order, rows};
    ew_parallel(runtime,
                (int32_t)ew_min(1 + plain->offsets[rows] / MODEL_SAMPLE_EDGES, MODEL_SAMPLES),
                model_stretch, &m);
    return (double)m.misses / (double)ew_max(m.gathers, 1);
}

typedef struct permuting {
    const ew_layout *plain;
    const int32_t *order;
    ew_layout *made;
    int64_t rows;
    int64_t starts[EW_MAX_BLOCKS + 1];
} permuting;

static void count_edges(void *argument, ew_block block) {
    permuting *job = argument;
    int64_t edges = 0;
    for (int64_t r = ew_block_begin(block, job->rows); r < ew_block_end(block, job->rows); r++)
        edges += job->plain->offsets[job->order[r] + 1] - job->plain->offsets[job->order[r]];
    job->starts[block.index + 1] = edges;
}

static void copy_rows(void *argument, ew_block block) {
    const permuting *job = argument;
    int64_t to = job->starts[block.index], end = ew_block_end(block, job->rows);
    for (int64_t r = ew_block_begin(block, job->rows); r < end; r++) {
        int32_t node = job->order[r], from = job->plain->offsets[node];
        int64_t degree = job->plain->offsets[node + 1] - from;
        memcpy(job->made->columns + to, job->plain->columns + from, (size_t)degree * 4);
        memcpy(job->made->edge_ids + to, job->plain->edge_ids + from, (size_t)degree * 4);
        job->made->row_ids[r] = node;
        job->made->offsets[r + 1] = (int32_t)(to += degree);
    }
}

ew_status ew_graph_permute(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                           const int32_t *order) {
    permuting job = {.order = order, .rows = graph->counts[side]};
    EW_TRY(ew_graph_plain(runtime, graph, side, &job.plain));
    EW_TRY(ew_layout_allocate(graph, EW_LAYOUT_REORDERED, side, &job.made));
    int32_t blocks = ew_block_count(ew_runtime_threads(runtime), 4 * graph->counts[EW_EDGE]);
    ew_parallel(runtime, blocks, count_edges, &job);
    for (int32_t b = 0; b < blocks; b++) job.starts[b + 1] += job.starts[b];
    ew_parallel(runtime, blocks, copy_rows, &job);
    job.made->offsets[0] = 0;
    job.made->max_degree = job.plain->max_degree;
    ew_layout_publish(graph, EW_LAYOUT_REORDERED, side, job.made);
    return EW_OK;
}

/* Gives `side` a reordered layout, unless the order found is hardly better than the nodes' own. */
static ew_status search(const ew_runtime *runtime, const ew_graph *graph, ew_target side) {
    clustering c = {.nodes = graph->counts[side]};
    if (c.nodes != graph->counts[ew_other_side(side)]) return EW_OK;
    EW_TRY(ew_graph_plain(runtime, graph, side, &c.layout));
    double before = miss_rate(runtime, c.layout, NULL, c.nodes);
    if (before < 0.4) return EW_OK;
    int32_t *labels = ew_allocate(ew_allocator_of(runtime), 4 * (3 * c.nodes + 1));
    if (!labels) return EW_ERROR_MEMORY;
    c.labels = (_Atomic int32_t *)labels;
    cluster(runtime, &c);
    ew_sort_arrays by_label = {
        .keys = labels, .order = labels + c.nodes, .offsets = labels + 2 * c.nodes};
    ew_status status = ew_sort(runtime, c.nodes, c.nodes, by_label);
    if (status == EW_OK && miss_rate(runtime, c.layout, by_label.order, c.nodes) < 0.9 * before)
        status = ew_graph_permute(runtime, graph, side, by_label.order);
    ew_release(ew_allocator_of(runtime), labels);
    return status;
}

/* Both sides share one order, so the second side only has to copy its rows. */
static ew_status reorder_side(const ew_runtime *runtime, const ew_graph *graph, ew_target side) {
    if (ew_graph_peek(graph, EW_LAYOUT_REORDERED, side)) return EW_OK;
    const ew_layout *other = ew_graph_peek(graph, EW_LAYOUT_REORDERED, ew_other_side(side));
    if (other) return ew_graph_permute(runtime, graph, side, other->row_ids);
    ew_graph *shared = (ew_graph *)graph;
    if (atomic_exchange(&shared->reorder_tried, true)) return EW_OK;
    ew_status status = search(runtime, graph, side);
    if (status != EW_OK) shared->reorder_tried = false;
    return status;
}

ew_status ew_graph_reorder(const ew_runtime *runtime, const ew_graph *graph) {
    EW_TRY(ew_graph_fetch(graph));
    EW_TRY(reorder_side(runtime, graph, EW_DST));
    return reorder_side(runtime, graph, EW_SRC);
}

void ew_graph_expect_reuse(ew_graph *graph) { graph->traffic = TRAFFIC_TO_EARN; }

ew_status ew_graph_rows(const ew_runtime *runtime, const ew_graph *graph, ew_target side,
                        int64_t gathered, const ew_layout **layout) {
    if (ew_size_product(gathered, graph->counts[ew_other_side(side)]) > CACHED_BYTES) {
        ew_graph *shared = (ew_graph *)graph;
        /* The operator does not need the new order. Without memory for it, save up again. */
        if (shared->traffic < TRAFFIC_TO_EARN)
            shared->traffic += gathered;
        else if (reorder_side(runtime, graph, side) != EW_OK)
            shared->traffic = 0;
        *layout = ew_graph_peek(graph, EW_LAYOUT_REORDERED, side);
        if (*layout) return EW_OK;
    }
    return ew_graph_plain(runtime, graph, side, layout);
}
