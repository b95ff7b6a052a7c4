/* The steps of sampling one layer: draw the edges, number their ends, and make a graph of them.
 * They are apart so that edges can be drawn on the machine that holds them, and so that one
 * numbering can serve several layers. Every array that comes back is allocated on its own. */
#ifndef EW_SAMPLE_SAMPLE_H
#define EW_SAMPLE_SAMPLE_H

#include "edgewise/sample.h"
#include "sample/adjacency.h"

/* A node's draw depends on the seed, the layer, its key and its own edges. */
typedef struct ew_draw_rule {
    const int64_t *fanouts; /* one for each relation */
    uint64_t seed;
    int32_t layer;
    bool replace, self_loops, edge_ids;
    const int32_t *keys; /* [rows]; NULL for the node's id */
    /* Edges that are left out before the draw, as ascending (node << 32 | edge id). */
    const int64_t *excluded;
    int64_t excluded_count;
    /* With `until`, the i-th node draws only edges whose time is at most until[i]. Times must
     * ascend along each relation of a row. They are by edge id, or with `node_times` by column. */
    const int64_t *until, *times;
    int64_t time_count;
    bool node_times;
    bool latest; /* the last of those edges are taken, and not random ones */
} ew_draw_rule;

typedef struct ew_drawn {
    int32_t *offsets;    /* [nodes + 1] */
    int32_t *neighbours; /* [offsets[nodes]] */
    int32_t *edge_ids;   /* the same, if the rule asks; -1 for an added loop */
} ew_drawn;

ew_status ew_draw(const ew_runtime *runtime, const ew_adjacency *from, const ew_draw_rule *rule,
                  const int32_t *nodes, int64_t count, ew_drawn *drawn);
void ew_drawn_release(const ew_runtime *runtime, ew_drawn *drawn);

/* With `roots`, a node counts once for each seed that it was reached from. */
typedef struct ew_node_list {
    int64_t count;
    int32_t *nodes, *roots;
} ew_node_list;

/* `all` is `known`, and then the other nodes of `items` as they first come. `numbers`, which may be
 * the items themselves, gets each
 * item's first place in that. Ids must be below `bound`, and with `distinct`, known only once. */
ew_status ew_number(const ew_runtime *runtime, int64_t bound, bool distinct,
                    const ew_node_list *known, const ew_node_list *items, int32_t *numbers,
                    ew_node_list *all);

/* Destination r has edges from sources[offsets[r] .. offsets[r + 1]). */
typedef struct ew_block_input {
    int64_t num_src, num_dst, edges;
    const int32_t *offsets, *sources;
} ew_block_input;

/* The graph has its layout by destination. */
ew_status ew_block_build(const ew_runtime *runtime, const ew_block_input *input, ew_graph **block);

/* Ids of several types: type t has those from bounds[t] to bounds[t + 1]. */
typedef struct ew_typed_ids {
    const int32_t *ids, *bounds;
    int32_t types;
    /* To be filled: where each type starts [types + 1] once the ids are grouped by type, their old
     * places in that order, and the ids counted from their own type's first. */
    int32_t *offsets, *order;
    int64_t *local;
} ew_typed_ids;

/* The same graph with its sources grouped by type, and its edges by relation. */
ew_status ew_typed_block_build(const ew_runtime *runtime, const ew_block_input *input,
                               const ew_typed_ids *sources, const ew_typed_ids *edges,
                               ew_graph **block);

/* A walk depends on the seed, its start, and how many walks before it have that start. */
typedef struct ew_walk_rule {
    int64_t length;
    uint64_t seed;
    const int32_t *relations; /* [length], optional: the one that each step follows */
    const double *stops;      /* [length], optional: the chance of ending before each step */
    double p, q;              /* node2vec's; 1 and 1 for a plain walk */
    bool sorted;              /* whether columns ascend within each row */
    bool stay;                /* a walk that has ended repeats its last node, and not -1 */
} ew_walk_rule;

/* Fills nodes [count][length + 1] and, unless it is NULL, edge_ids [count][length]. */
ew_status ew_walk(const ew_runtime *runtime, const ew_adjacency *from, const ew_walk_rule *rule,
                  const int32_t *starts, int64_t count, int64_t *nodes, int64_t *edge_ids);

/* Fills in pairs that are no edge, with `dst` below `columns`. Columns must ascend in each row.
 * If `sources` are given, -1 marks one that has every edge. Otherwise all pairs are equally likely,
 * and -1 marks a draw that met only edges, which is rare unless the graph is mostly full. */
typedef struct ew_negative_rule {
    int64_t columns;
    uint64_t seed;
    bool loops;
    const int32_t *sources;
} ew_negative_rule;
ew_status ew_draw_negatives(const ew_runtime *runtime, const ew_adjacency *from,
                            const ew_negative_rule *rule, int64_t count, int64_t *src,
                            int64_t *dst);

/* Visits the nodes in `order`, and pairs each one that is still free with its heaviest free
 * neighbour, or without weights a random one. Both then get the lower of their ids in `clusters`.
 */
ew_status ew_match(const ew_adjacency *from, const int32_t *order, uint64_t seed,
                   int64_t *clusters);

/* Drawn edges as lists of int64. Row r is the destination `first + r`. */
typedef struct ew_edge_lists {
    int64_t rows, first;
    const int32_t *offsets, *sources, *edge_ids;
    int64_t *src, *dst, *ids;
} ew_edge_lists;
void ew_write_edge_lists(const ew_runtime *runtime, ew_edge_lists lists);

/* For each id, a random stream that depends on it and on how often it came before. */
ew_status ew_streams_by_id(const ew_runtime *runtime, uint64_t seed, const int32_t *ids,
                           int64_t count, uint64_t **streams);

#endif
