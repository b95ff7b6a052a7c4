/* The tiling of a neighbour search. kernels/kd_tree.h describes the index. */
#ifndef EW_CPU_SEARCH_H
#define EW_CPU_SEARCH_H

#include "backends/cpu/tiling.h"

enum {
    EW_LEAF = 8,
    /* Picking the farthest points looks at so many together, and needs no smaller nodes. */
    EW_BUCKET = 128,
    /* Up to this many nearest are kept sorted in vectors, and more in heaps. */
    EW_SORTED_NEAREST = 48,
    /* The reals of scratch that a candidate takes. Sorting them needs two lists. */
    EW_CANDIDATE = 3,
};

/* In place of a level: the launches before and after those that split one level's large nodes. */
enum { EW_LEVEL_WRAP = -1, EW_LEVEL_REST = 64 };

typedef struct ew_search_tiling {
    ew_search_problem problem;
    int32_t side, level;
    int64_t grain;      /* a node of at most so many points is built whole by one block */
    int64_t candidates; /* room for those of a group of queries */
} ew_search_tiling;

enum {
    EW_SEARCH_POINTS =
        EW_SEARCH_ARGS, /* four reals each; or for the farthest points, [slots] gaps */
    EW_SEARCH_WINNERS,  /* four reals for each box */
    EW_SEARCH_CPU_ARGS
};

#endif
