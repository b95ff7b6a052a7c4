/* Building a block from drawn edges.
 *
 * The items are the known nodes and then the neighbours, and a node is numbered by the first item
 * that names it. Threads find that item as a minimum, which comes out the same in any order. */
#include "base/parallel.h"
#include "graph/ids.h"
#include "graph/sample.h"

/* Up to this many nodes an item, clearing a slot for each node is cheaper than hashing. */
enum { DIRECT_NODES_PER_ITEM = 16, CYCLES_PER_ITEM = 12, PREFETCH_AHEAD = 32 };

#define EMPTY UINT32_MAX

typedef struct block_job {
    ew_block_input in;
    int64_t items;
    _Atomic uint32_t *table; /* the first item of each node seen so far */
    int64_t slots;
    int shift; /* of the hash; 0 if a node's slot is its id */
    /* [items]: each one's slot, then its first item, and for a first item ~(its number) */
    int32_t *links;
    int32_t before[EW_MAX_BLOCKS + 1]; /* first items in the earlier blocks */
    int32_t *sources;
    ew_graph *graph;
    ew_layout *layout;
} block_job;

static inline int32_t node_of(const ew_block_input *in, int64_t item) {
    return item < in->known ? in->nodes[item] : in->neighbours[item - in->known];
}

static inline uint32_t home_of(int shift, int32_t node) {
    return shift ? (uint32_t)((uint64_t)node * UINT64_C(0x9e3779b97f4a7c15) >> shift)
                 : (uint32_t)node;
}

static void clear_table(void *argument, int64_t begin, int64_t end) {
    const block_job *job = argument;
    memset((void *)(job->table + begin), 0xff, 4 * (size_t)(end - begin));
}

/* A single block meets the items in order, and so knows each one's first item at once. */
static void enter_items(void *argument, ew_block block) {
    const block_job *job = argument;
    const ew_block_input in = job->in;
    _Atomic uint32_t *table = job->table;
    const int shift = job->shift;
    const uint32_t mask = (uint32_t)(job->slots - 1);
    int64_t end = ew_block_end(block, job->items);
    for (int64_t i = ew_block_begin(block, job->items); i < end; i++) {
        if (i + PREFETCH_AHEAD < end)
            __builtin_prefetch((void *)&table[home_of(shift, node_of(&in, i + PREFETCH_AHEAD))], 1);
        int32_t node = node_of(&in, i);
        uint32_t slot = home_of(shift, node), item = (uint32_t)i, link = 0;
        for (;;) {
            uint32_t seen = atomic_load_explicit(&table[slot], memory_order_relaxed);
            if (shift && seen != EMPTY && node_of(&in, seen) != node) {
                slot = (slot + 1) & mask;
            } else if (block.count == 1) {
                link = seen < item ? seen : item;
                atomic_store_explicit(&table[slot], link, memory_order_relaxed);
                break;
            } else if (seen < item ||
                       atomic_compare_exchange_weak_explicit(
                           &table[slot], &seen, item, memory_order_relaxed, memory_order_relaxed)) {
                break;
            }
        }
        job->links[i] = (int32_t)(block.count == 1 ? link : slot);
    }
}

static void count_firsts(void *argument, ew_block block) {
    block_job *job = argument;
    _Atomic uint32_t *table = job->table;
    int32_t firsts = 0, *links = job->links;
    int64_t end = ew_block_end(block, job->items);
    for (int64_t i = ew_block_begin(block, job->items); i < end; i++) {
        if (block.count > 1) {
            if (i + PREFETCH_AHEAD < end)
                __builtin_prefetch((void *)&table[links[i + PREFETCH_AHEAD]]);
            links[i] = (int32_t)atomic_load_explicit(&table[links[i]], memory_order_relaxed);
        }
        firsts += links[i] == i;
    }
    job->before[block.index + 1] = firsts;
}

/* Whether an item is a first is a coin's toss, so the loop has no branch on it: any other item
 * writes the next source too, and the next first overwrites that. */
static void number_firsts(void *argument, ew_block block) {
    const block_job *job = argument;
    const ew_block_input in = job->in;
    int32_t next = job->before[block.index], end = job->before[block.index + 1];
    int32_t *links = job->links, *sources = job->sources;
    for (int64_t i = ew_block_begin(block, job->items); next < end; i++) {
        int32_t link = links[i], first = link == i;
        sources[next] = node_of(&in, i);
        links[i] = link ^ ((link ^ ~next) & -first);
        next += first;
    }
}

static void write_edges(void *argument, ew_block block) {
    const block_job *job = argument;
    const int32_t *links = job->links, *offsets = job->in.offsets;
    int32_t *src = job->graph->ends[EW_SRC], *dst = job->graph->ends[EW_DST];
    int64_t begin = ew_block_begin(block, job->in.edges), end = ew_block_end(block, job->in.edges);
    for (int64_t e = begin, item = job->in.known + begin; e < end; e++, item++) {
        int32_t link = links[item], first = link >> 31;
        src[e] = ~links[(link & ~first) | (item & first)];
    }
    memcpy(job->layout->columns + begin, src + begin, 4 * (size_t)(end - begin));
    for (int64_t e = begin; e < end; e++) job->layout->edge_ids[e] = (int32_t)e;
    for (int64_t e = begin, r = ew_row_at(offsets, job->in.rows, begin); e < end; r++)
        for (int64_t stop = ew_min(offsets[r + 1], end); e < stop; e++) dst[e] = (int32_t)r;
}

static ew_status find_firsts(const ew_runtime *runtime, block_job *job, int32_t blocks) {
    job->slots = job->in.bound;
    if (job->slots > DIRECT_NODES_PER_ITEM * job->items)
        for (job->slots = 2, job->shift = 63; job->slots < 4 * job->items; job->shift--)
            job->slots *= 2;
    job->table = ew_allocate(ew_allocator_of(runtime), 4 * job->slots);
    if (!job->table) return EW_ERROR_MEMORY;
    ew_parallel_items(runtime, job->slots, clear_table, job);
    ew_parallel(runtime, blocks, enter_items, job);
    ew_parallel(runtime, blocks, count_firsts, job);
    ew_release(ew_allocator_of(runtime), (void *)job->table);
    for (int32_t b = 0; b < blocks; b++) job->before[b + 1] += job->before[b];
    for (int64_t i = 0; i < job->in.known; i++)
        if (job->links[i] != i)
            return EW_FAIL(EW_ERROR_INDEX, "seeds must list each node once, got %d again",
                           job->in.nodes[i]);
    return EW_OK;
}

static ew_status build(const ew_runtime *runtime, block_job *job) {
    const ew_block_input *in = &job->in;
    int64_t max_degree = ew_max_degree(runtime, in->offsets, in->rows);
    if (in->known < in->rows || max_degree < 0 || in->offsets[0] != 0 ||
        in->offsets[in->rows] != in->edges)
        return EW_FAIL(EW_ERROR_INDEX, "a block's offsets must rise from 0 to its edges");
    EW_TRY(ew_check_count("a block's destinations and edges together", job->items));
    EW_TRY(ew_ids_check("nodes", in->nodes, in->known, in->bound));
    EW_TRY(ew_ids_check("neighbours", in->neighbours, in->edges, in->bound));
    int32_t blocks = ew_block_count(ew_runtime_threads(runtime), job->items * CYCLES_PER_ITEM);
    if (!(job->links = ew_allocate(ew_allocator_of(runtime), 4 * job->items)))
        return EW_ERROR_MEMORY;
    EW_TRY(find_firsts(runtime, job, blocks));
    int64_t sources = job->before[blocks];
    if (!(job->sources = ew_allocate(ew_allocator_of(runtime), 4 * sources)))
        return EW_ERROR_MEMORY;
    EW_TRY(ew_graph_allocate(runtime, sources, in->rows, in->edges, &job->graph));
    EW_TRY(ew_layout_allocate(job->graph, EW_LAYOUT_PLAIN, EW_DST, &job->layout));
    ew_parallel(runtime, blocks, number_firsts, job);
    ew_parallel(runtime, blocks, write_edges, job);
    memcpy(job->layout->offsets, in->offsets, 4 * (size_t)(in->rows + 1));
    job->layout->max_degree = max_degree;
    ew_layout_publish(job->graph, EW_LAYOUT_PLAIN, EW_DST, job->layout);
    return EW_OK;
}

ew_status ew_block_build(const ew_runtime *runtime, const ew_block_input *input, ew_graph **block,
                         int32_t **sources) {
    block_job job = {.in = *input, .items = input->known + input->edges};
    ew_status status = build(runtime, &job);
    ew_release(ew_allocator_of(runtime), job.links);
    if (status == EW_OK) {
        *block = job.graph;
        *sources = job.sources;
    } else {
        ew_graph_destroy(job.graph);
        ew_release(ew_allocator_of(runtime), job.sources);
    }
    return status;
}
