/* The problem of neighbour search. How many pairs there are is not known beforehand, so it is
 * solved in stages, between which the back end keeps an index of the points.
 *
 * Points are first *wrapped* into their cell. The distance to a source's image is then that of
 * (source - query) + shift, in the positions' dtype. Swapping the two only changes its sign, so an
 * edge always has its reverse. It also grows with each term, so a bounding box prunes exactly. */
#ifndef EW_LAUNCH_SEARCH_H
#define EW_LAUNCH_SEARCH_H

#include "base/dtype.h"

typedef enum ew_search_stage {
    EW_STAGE_INDEX,    /* builds the index, and sets offsets[0] if a position is unusable */
    EW_STAGE_COUNT,    /* offsets[1 + query] = its edges, up to the limit */
    EW_STAGE_FILL,     /* writes the edges, from true offsets */
    EW_STAGE_FARTHEST, /* writes the picks */
} ew_search_stage;

typedef struct ew_search_problem {
    ew_dtype dtype; /* float32 or float64 */
    ew_search_stage stage;
    int64_t points[2], largest[2], strides[2]; /* by side; `largest` is a part's most points */
    int64_t parts, depth;
    int64_t lattice_stride; /* 0 if the parts share one */
    int64_t images;         /* the most that a lattice has within reach */
    int64_t limit;          /* EW_MAX_COUNT for none */
    int64_t pairs;          /* while counting, more than this many may be refused */
    int64_t max_degree, notes_bytes;
    double squared_cutoff;
    bool one_set; /* the destinations' arguments are the sources' */
    bool skip_self, periodic;
    bool nearest;  /* there is no cutoff, and rows are in order of distance */
    bool farthest; /* the index is for that stage */
} ew_search_problem;

/* The first five come in pairs, by side. */
enum {
    EW_SEARCH_POSITIONS,
    EW_SEARCH_BOUNDS = 2, /* int32 [parts + 1] */
    EW_SEARCH_TILES = 4,  /* the index: [tiles][ew_tile_rows][EW_TILE] wrapped coordinates */
    EW_SEARCH_IDS = 6,    /* int32 [tiles][EW_TILE]: the point in each slot, or -1 */
    EW_SEARCH_WRAPS = 8,  /* [points][3]: the cells that were taken off each */
    EW_SEARCH_BOXES = 10, /* [EW_BOXES_PER_TILE * tiles][EW_BOX_FIELDS], of the sources */
    EW_SEARCH_NOTES,      /* on the host, for what counting has found */
    EW_SEARCH_LATTICES,
    EW_SEARCH_OFFSETS, /* int32 [queries + 1] */
    EW_SEARCH_SRC,     /* for the farthest points, the int64 picks */
    EW_SEARCH_DST,
    EW_SEARCH_COLUMNS, /* optional: the sources again */
    EW_SEARCH_EDGE_IDS,
    EW_SEARCH_SHIFTS,
    EW_SEARCH_PICKS, /* int32 [parts + 1][2]: where a part's picks start, and its first point */
    EW_SEARCH_ARGS
};

/* A lattice, in the positions' dtype. Its vectors are reduced, and zero where it does not repeat.
 */
enum {
    EW_LATTICE_VECTORS = 0,
    EW_LATTICE_DUALS = 9,  /* a position times each is its fraction of that vector */
    EW_LATTICE_STEPS = 18, /* each vector, in the user's */
    EW_LATTICE_REACH = 27, /* images go this many vectors each way */
    EW_LATTICE_FIELDS = 30
};

/* An image's code has its three steps, each plus the bias, so that codes sort as the steps do. */
enum {
    EW_IMAGE_BITS = 10,
    EW_IMAGE_BIAS = 512,
    EW_IMAGE_HOME = EW_IMAGE_BIAS << 20 | EW_IMAGE_BIAS << 10 | EW_IMAGE_BIAS,
    /* A float32 position more cells away than this no longer says where in its cell it is. */
    EW_FARTHEST_CELL = 1 << 15,
    EW_TILE = 16,
    EW_BOXES_PER_TILE = 4,
    EW_BOX_FIELDS = 8,
};

/* Each part starts a tile, at a place that needs no running sum. */
static inline int64_t ew_first_tile(int64_t first_point, int64_t part) {
    return first_point / EW_TILE + part;
}

static inline int64_t ew_tile_count(const ew_search_problem *p, int side) {
    return ew_first_tile(p->points[side], p->parts);
}

static inline int64_t ew_tile_rows(const ew_search_problem *p) { return ew_max(p->depth, 3); }

static inline ew_status ew_too_many_pairs(const ew_search_problem *p) {
    return EW_FAIL(p->pairs < EW_MAX_COUNT ? EW_ERROR_MEMORY : EW_ERROR_SHAPE,
                   "the graph would have more than %" PRId64 " edges, the most that %s can hold: "
                   "lower the cutoff or the number of neighbours",
                   p->pairs, p->pairs < EW_MAX_COUNT ? "this machine's memory" : "a graph");
}

#endif
