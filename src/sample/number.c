/* Numbering nodes in the order in which they first come.
 *
 * Threads that shared one table would pass its lines back and forth. So the nodes are dealt into
 * buckets by their hash, and each bucket is searched alone, in a table that fits the cache. Dealing
 * keeps the order, so a bucket meets each node's first entry first. A block of the list then finds
 * its answers by dealing again, and no thread writes among another's entries. */
#include "base/parallel.h"
#include "graph/ids.h"
#include "sample/sample.h"

enum { CYCLES_PER_ENTRY = 16, BUCKET_ENTRIES = 2 << 10, MAX_BUCKET_BITS = 9 };

typedef struct slot {
    int32_t node, place;
} slot;

/* The first `team` blocks share the known nodes, and as many more the items. */
typedef struct number_job {
    ew_node_list lists[2], all;
    int32_t *numbers;
    int64_t bound;
    int32_t team, bits; /* there are 2^bits buckets */
    int32_t *starts;    /* [blocks + 1][buckets]: where a block's entries lie in each bucket */
    int32_t *firsts;    /* [buckets][team]: how many of a block's items there are new nodes */
    int32_t before[2 * EW_MAX_THREADS + 1]; /* each block's first number */
    /* By place in the buckets. `links` has an entry's node, then the place of that node's first
     * entry, and at last ~(its number). */
    int32_t *links, *roots;
    slot *tables; /* [workers][slots] */
    int64_t slots;
    atomic_bool outside;
    _Atomic int64_t repeated;
} number_job;

#define INLINE static inline __attribute__((always_inline))

INLINE uint32_t hash_of(int32_t node, int32_t root) {
    return (uint32_t)node * UINT32_C(0x9e3779b1) + (uint32_t)root * UINT32_C(0x85ebca6b);
}

typedef enum pass { COUNT, DEAL, NUMBER, LOOK_UP } pass;

INLINE void deal_block(number_job *job, pass what, int32_t index, bool rooted) {
    const bool known = index < job->team;
    const ew_node_list list = job->lists[!known], all = job->all;
    const ew_block block = {.index = index % job->team, .count = job->team};
    const int shift = 32 - job->bits;
    const uint32_t bound = (uint32_t)job->bound;
    int32_t *links = job->links, *roots = job->roots, *numbers = job->numbers;
    int32_t number = job->before[index], last = job->before[index + 1];
    int32_t cursors[1 << MAX_BUCKET_BITS], *starts = job->starts + (index << job->bits);
    memcpy(cursors, starts, (size_t)4 << job->bits);
    bool outside = false;
    for (int64_t i = ew_block_begin(block, list.count), end = ew_block_end(block, list.count);
         what == NUMBER ? number < last : i < end; i++) {
        int32_t node = list.nodes[i], root = rooted ? list.roots[i] : 0;
        int32_t place = cursors[(uint64_t)hash_of(node, root) >> shift]++;
        if (what == COUNT) {
            outside |= (uint32_t)node >= bound;
        } else if (what == DEAL) {
            links[place] = node;
            if (rooted) roots[place] = root;
        } else if (what == NUMBER) {
            /* Whether a node is new is a coin's toss, so there is no branch on it: any other entry
             * writes the next node too, and the next new one overwrites that. */
            int32_t link = links[place], counts = known | (link == place);
            if (known && link != place) ew_keep_lowest(&job->repeated, i);
            all.nodes[number] = node;
            if (rooted) all.roots[number] = root;
            links[place] = link ^ ((link ^ ~number) & -counts);
            number += counts;
        } else {
            numbers[i] = ~links[place];
        }
    }
    if (what == COUNT) memcpy(starts, cursors, (size_t)4 << job->bits);
    if (outside) job->outside = true;
}

INLINE void deal(number_job *job, pass what, int32_t index) {
    if (job->roots)
        deal_block(job, what, index, true);
    else
        deal_block(job, what, index, false);
}

static void count_entries(void *job, ew_block block) { deal(job, COUNT, block.index); }
static void deal_entries(void *job, ew_block block) { deal(job, DEAL, block.index); }
static void number_firsts(void *job, ew_block block) { deal(job, NUMBER, block.index); }
static void look_up(void *job, ew_block block) { deal(job, LOOK_UP, block.count + block.index); }

INLINE int32_t start_of(const number_job *job, int32_t block, int64_t bucket) {
    return job->starts[(block << job->bits) + bucket];
}

static int slot_bits(int64_t entries) {
    int bits = 1;
    while (INT64_C(1) << bits < 2 * entries) bits++;
    return bits;
}

INLINE void search_bucket(const number_job *job, int64_t bucket, slot *table, bool rooted) {
    int32_t *links = job->links, place = start_of(job, 0, bucket);
    const int32_t *roots = job->roots;
    const int bits = slot_bits(start_of(job, 2 * job->team, bucket) - place), used = job->bits;
    const uint64_t mask = (UINT64_C(1) << bits) - 1;
    memset(table, 0xff, sizeof *table << bits);
    for (int32_t block = 0; block < 2 * job->team; block++) {
        int32_t firsts = 0;
        for (int32_t stop = start_of(job, block + 1, bucket); place < stop; place++) {
            int32_t node = links[place], root = rooted ? roots[place] : 0;
            uint64_t at = (uint64_t)(hash_of(node, root) << used) >> (32 - bits);
            /* One test for both ways to stop: the slot is empty, or has this node. */
            while (rooted ? table[at].node >= 0 &&
                                (table[at].node != node || roots[table[at].place] != root)
                          : (table[at].node ^ node) > 0)
                at = (at + 1) & mask;
            uint32_t seen = (uint32_t)table[at].place;
            int32_t first = seen < (uint32_t)place ? (int32_t)seen : place;
            table[at] = (slot){node, first};
            links[place] = first;
            firsts += first == place;
        }
        if (block >= job->team) job->firsts[bucket * job->team + block - job->team] = firsts;
    }
}

static void search_buckets(void *argument, ew_block block) {
    const number_job *job = argument;
    slot *table = job->tables + block.worker * job->slots;
    int64_t end = ew_block_end(block, 1 << job->bits);
    for (int64_t bucket = ew_block_begin(block, 1 << job->bits); bucket < end; bucket++) {
        if (job->roots)
            search_bucket(job, bucket, table, true);
        else
            search_bucket(job, bucket, table, false);
    }
}

static void follow_links(void *argument, ew_block block) {
    const number_job *job = argument;
    int32_t *links = job->links;
    int32_t end = start_of(job, 2 * job->team, ew_block_end(block, 1 << job->bits) - 1);
    for (int32_t place = start_of(job, 0, ew_block_begin(block, 1 << job->bits)); place < end;
         place++) {
        int32_t link = links[place], numbered = link >> 31;
        links[place] = links[(link & ~numbered) | (place & numbered)];
    }
}

/* Turns the counts into places, and returns the largest bucket's size. */
static int64_t place_buckets(number_job *job) {
    int32_t next = 0, largest = 0;
    for (int32_t bucket = 0; bucket < 1 << job->bits; bucket++) {
        for (int32_t block = 0; block <= 2 * job->team; block++) {
            int32_t *start = &job->starts[(block << job->bits) + bucket], count = *start;
            *start = next;
            next += count;
        }
        largest = (int32_t)ew_max(largest, next - start_of(job, 0, bucket));
    }
    return largest;
}

static void count_numbers(number_job *job) {
    for (int32_t b = 0; b <= job->team; b++)
        job->before[b] = (int32_t)ew_share(job->lists[0].count, b, job->team);
    for (int32_t b = 0; b < job->team; b++) {
        int32_t total = job->before[job->team + b];
        for (int32_t bucket = 0; bucket < 1 << job->bits; bucket++)
            total += job->firsts[bucket * job->team + b];
        job->before[job->team + b + 1] = total;
    }
    job->all.count = job->before[(int64_t)2 * job->team];
}

static ew_status number(const ew_runtime *runtime, number_job *job, bool distinct) {
    const ew_allocator *allocator = ew_allocator_of(runtime);
    const ew_node_list *known = &job->lists[0], *items = &job->lists[1];
    const int64_t count = known->count + items->count;
    const bool rooted = known->roots;
    EW_TRY(ew_check_count("a sample's nodes and edges together", count));
    int32_t threads = ew_runtime_threads(runtime);
    int32_t blocks = ew_block_count(threads, count * CYCLES_PER_ENTRY);
    job->team = (int32_t)ew_min(blocks, threads);
    while (job->bits < MAX_BUCKET_BITS && count >> job->bits > BUCKET_ENTRIES) job->bits++;
    blocks = (int32_t)ew_min(blocks, 1 << job->bits);
    if (!(job->starts = ew_allocate_zeros(allocator, (3 * job->team + 1) << job->bits, 4)) ||
        !(job->links = ew_allocate(allocator, count * (rooted ? 8 : 4))))
        return EW_ERROR_MEMORY;
    job->firsts = job->starts + ((2 * job->team + 1) << job->bits);
    job->roots = rooted ? job->links + count : NULL;
    const ew_runtime *team = job->team > 1 ? runtime : &(ew_runtime){.threads = 1};
    ew_parallel(team, 2 * job->team, count_entries, job);
    if (job->outside) {
        EW_TRY(ew_ids_check("nodes", known->nodes, known->count, job->bound));
        return ew_ids_check("neighbours", items->nodes, items->count, job->bound);
    }
    job->slots = INT64_C(1) << slot_bits(place_buckets(job));
    job->tables = ew_allocate(allocator, (int64_t)sizeof(slot) * job->slots * job->team);
    if (!job->tables) return EW_ERROR_MEMORY;
    ew_parallel(team, 2 * job->team, deal_entries, job);
    ew_parallel(team, blocks, search_buckets, job);
    count_numbers(job);
    if (!(job->all.nodes = ew_allocate(allocator, 4 * job->all.count)) ||
        (rooted && !(job->all.roots = ew_allocate(allocator, 4 * job->all.count))))
        return EW_ERROR_MEMORY;
    ew_parallel(team, 2 * job->team, number_firsts, job);
    if (distinct && job->repeated != INT64_MAX)
        return EW_FAIL(EW_ERROR_INDEX, "seeds must list each node once, got %d again",
                       known->nodes[job->repeated]);
    ew_parallel(team, blocks, follow_links, job);
    ew_parallel(team, job->team, look_up, job);
    return EW_OK;
}

ew_status ew_number(const ew_runtime *runtime, int64_t bound, bool distinct,
                    const ew_node_list *known, const ew_node_list *items, int32_t *numbers,
                    ew_node_list *all) {
    number_job job = {.lists = {*known, *items}, .bound = bound, .repeated = INT64_MAX};
    job.numbers = numbers;
    ew_status status = number(runtime, &job, distinct);
    void *used[] = {job.starts, job.links, job.tables, job.all.nodes, job.all.roots};
    for (int i = 0; i < (status == EW_OK ? 3 : 5); i++)
        ew_release(ew_allocator_of(runtime), used[i]);
    if (status == EW_OK) *all = job.all;
    return status;
}
