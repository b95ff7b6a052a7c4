/* A k-d tree for each part, with no pointers in it.
 *
 * A node is a range of slots, and is cut in the middle, across the longest of the first three sides
 * of its box. So the tree is balanced however the points crowd, and ties go by id, so duplicates
 * are cut apart too. Any further dimensions only add to a distance, so the boxes still bound it. */
#ifndef EW_CPU_KD_TREE_H
#define EW_CPU_KD_TREE_H

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/search.h"
#include "graph/graph.h"

typedef struct box {
    real low[3], high[3];
    lane_int least_id, unused;
} box;
_Static_assert(sizeof(box) == EW_BOX_FIELDS * sizeof(real), "the index has room for its boxes");

typedef struct node {
    uint32_t begin, end;
} node;

INLINE uint32_t size_of(node n) { return n.end - n.begin; }
INLINE bool is_leaf(node n) { return size_of(n) <= EW_LEAF; }

/* Between tiles where it can be, so that the points of a vector are near each other. */
INLINE uint32_t middle_of(node n) {
    return n.begin + (size_of(n) + EW_TILE - 1) / (2 * EW_TILE) * EW_TILE +
           (size_of(n) <= EW_TILE) * EW_LEAF;
}

INLINE node child_of(node n, bool second) {
    return second ? (node){middle_of(n), n.end} : (node){n.begin, middle_of(n)};
}

/* Leaves have the even numbers, and between each two lies the node that parts them. */
INLINE uint32_t number_of(node n) { return middle_of(n) / EW_LEAF * 2 - 1 - is_leaf(n); }

INLINE node root_of(const int32_t *bounds, int64_t part) {
    uint32_t begin = (uint32_t)ew_first_tile(bounds[part], part) * EW_TILE;
    return (node){begin, begin + (uint32_t)(bounds[part + 1] - bounds[part])};
}

/* A slot's first coordinate. The next ones follow EW_TILE apart. */
INLINE real *slot_in(real *tiles, int64_t rows, uint32_t slot) {
    return tiles + (int64_t)(slot / EW_TILE) * rows * EW_TILE + slot % EW_TILE;
}

INLINE const real *lattice_of(const ew_search_problem *p, void *const *args, int64_t part) {
    return p->periodic ? (const real *)args[EW_SEARCH_LATTICES] + part * p->lattice_stride : NULL;
}

/* Component `d` of so many of each of three vectors. */
INLINE real combine(const real counts[3], const real *vectors, int d) {
    return counts[0] * vectors[d] + counts[1] * vectors[3 + d] + counts[2] * vectors[6 + d];
}

#endif
