/* What the host tells each GPU kernel. The kernels read this file too, so it has only fields of a
 * fixed size, each at a multiple of that size. */
#ifndef EW_GPU_TILING_H
#define EW_GPU_TILING_H

#ifndef EW_TEAM
#include <stdint.h>
#define EW_TEAM 32 /* lanes that run together: a warp, or an OpenCL work-group */
#endif

enum {
    /* A longer row than a piece is a hub. One group takes tens of microseconds over a long piece,
     * which only a large graph's other rows hide. Short ones take four times the workspace. */
    EW_GPU_LONG_PIECE_BITS = 8,
    EW_GPU_SHORT_PIECE_BITS = 6,
    EW_GPU_LARGE_GRAPH = 1 << 20, /* edges */
    EW_GPU_FAN_IN = 64,           /* pieces that one group combines */
    EW_GPU_RUN = 4,               /* edges whose loads a group has in flight together */
    EW_GPU_RANK = 8,
};

/* The built-in kernels: each one's constant, function, ew_gpu_*_tiling, and files in kernels/.
 * Those up to MAP have a variant. */
#define EW_GPU_FAMILY_LIST(FAMILY)                                                                 \
    FAMILY(SPMM, spmm, message, WALKING, state_cl, message_cl, spmm_cl)                            \
    FAMILY(SDDMM, sddmm, message, WALKING, message_cl, sddmm_cl)                                   \
    FAMILY(DOTS, dots, message, WALKING, message_cl, sddmm_cl)                                     \
    FAMILY(SOFTMAX, softmax, softmax, WALKING, state_cl, softmax_cl)                               \
    FAMILY(ATTEND, attend, attention, ATTENDING, attend_cl)                                        \
    FAMILY(WEIGH, weigh, attention, ATTENDING, attend_cl)                                          \
    FAMILY(BY_DESTINATION, by_destination, attention, ATTENDING, gradients_cl)                     \
    FAMILY(BY_SOURCE, by_source, attention, ATTENDING, gradients_cl)                               \
    FAMILY(MATMUL, matmul, matmul, WALKING, matmul_cl)                                             \
    FAMILY(OUTER, outer, matmul, WALKING, matmul_cl)                                               \
    FAMILY(FUSED, fused, fused, WALKING, state_cl, dropout_cl, fused_cl)                           \
    FAMILY(INDEX_POINTS, index_points, search, numbers_cl, points_cl, point_index_cl)              \
    FAMILY(SEARCH, search, search, numbers_cl, points_cl, search_cl)                               \
    FAMILY(FARTHEST, farthest, search, numbers_cl, points_cl, farthest_cl)                         \
    FAMILY(MAP, map, map, numbers_cl, map_cl)                                                      \
    FAMILY(COPY, copy, copy, copy_cl)                                                              \
    FAMILY(IDS, ids, ids, ids_cl)                                                                  \
    FAMILY(CLEAR_COUNTS, clear_counts, ids, ids_cl)                                                \
    FAMILY(COUNT_DIGITS, count_digits, sort, sort_cl)                                              \
    FAMILY(SCAN_DIGITS, scan_digits, sort, sort_cl)                                                \
    FAMILY(PLACE_ITEMS, place_items, sort, sort_cl)                                                \
    FAMILY(FINISH_SORT, finish_sort, sort, sort_cl)

/* What a kernel is specialised for. Where compiling is slow, it reads these at run time instead. */
#define EW_GPU_VARIANT(field)                                                                      \
    field(dtype, DTYPE)                                                                            \
        field(vec, VEC)               /* elements in a lane's load: 1, or 8 or 16 bytes of them */ \
        field(lanes, LANES)           /* of a group, across the features */                        \
        field(edge_lanes, EDGE_LANES) /* times as many again, across the edges */                  \
        field(present, PRESENT)       /* a bit for each argument */                                \
        field(op, OP)                 /* or the kind of attention or activation */                 \
        field(reduce, REDUCE) field(a_by, A_BY) field(b_by, B_BY)                                  \
            field(splats, SPLATS) /* a bit for each operand that is broadcast along a load */      \
        field(single, SINGLE)     /* whether one load of each lane covers a dot product */         \
        field(vectors, VECTORS)   /* and scalars, in a lane's running state */                     \
        field(scalars, SCALARS) field(turned, TURNED) /* whether attention's rows are sources */   \
        field(staged, STAGED_WIDTH) /* the columns that a group has in shared memory */            \
        field(partials, PARTIALS)   /* the last argument, where that varies */

#define EW_GPU_FIELD(name, macro) int32_t name;
typedef struct ew_gpu_variant {
    EW_GPU_VARIANT(EW_GPU_FIELD)
} ew_gpu_variant;

/* See kernels/walk.cl. */
enum { EW_PHASE_ROWS, EW_PHASE_PIECES, EW_PHASE_FOLD, EW_PHASE_MERGE, EW_PHASE_SPREAD };

typedef struct ew_gpu_walk {
    int64_t units, parts; /* a group takes one part of one unit */
    int32_t rows, edges, phase;
    int32_t stride; /* between the pieces that are still to be combined */
    int32_t piece_bits, unused;
} ew_gpu_walk;

/* A number for a device that may have no doubles. */
typedef struct ew_gpu_number {
    int64_t wide_bits;
    float narrow;
    int32_t unused;
} ew_gpu_number;

typedef struct ew_gpu_message_tiling {
    ew_gpu_variant variant;
    ew_gpu_walk walk;
    int64_t a_stride, b_stride, select_stride;
    int32_t select_by, width, terms, rank;
    int32_t shape[EW_GPU_RANK], a_steps[EW_GPU_RANK], b_steps[EW_GPU_RANK]; /* innermost first */
} ew_gpu_message_tiling;

typedef struct ew_gpu_softmax_tiling {
    ew_gpu_variant variant;
    ew_gpu_walk walk;
    int64_t width, in_stride, grad_stride;
} ew_gpu_softmax_tiling;

typedef struct ew_gpu_attention_tiling {
    ew_gpu_variant variant;
    ew_gpu_walk walk;
    int64_t strides[14]; /* by argument */
    ew_gpu_number factor, keep_scale;
    int32_t heads, depth, value_depth, panels;
    int32_t keep_threshold, unused;
} ew_gpu_attention_tiling;

/* Beside the problem's arguments, in the place of the rows by source. */
enum { EW_GPU_MEANS = 20, EW_GPU_ATTENTION_PARTIALS, EW_GPU_ATTENTION_ARGS };

typedef struct ew_gpu_matmul_tiling {
    ew_gpu_variant variant;
    ew_gpu_walk walk;
    int64_t heads, in, out, a_stride, b_stride;
} ew_gpu_matmul_tiling;

typedef struct ew_gpu_fused_tiling {
    ew_gpu_variant variant;
    ew_gpu_walk walk;
    int64_t numbers[32]; /* strides, and the bits of constants */
} ew_gpu_fused_tiling;

/* See kernels/point_index.cl. */
enum { EW_POINTS_KEYS, EW_POINTS_RANKS, EW_POINTS_PARTS, EW_POINTS_TILES, EW_POINTS_BOXES };

/* After the problem's arguments. A search keeps its rows' distances and images in the first two;
 * picking the farthest keeps there each slot's gap, and each bucket's winner. */
enum { EW_GPU_KEYS = 20, EW_GPU_CODES, EW_GPU_ORDER, EW_GPU_SEARCH_ARGS };

/* Picking the farthest looks at nodes of at most this many tiles together. */
enum { EW_GPU_BUCKET = 16 };

typedef struct ew_gpu_search_tiling {
    ew_gpu_variant variant;
    ew_gpu_number squared_cutoff;
    int64_t stride, rows, depth, lattice_stride, count; /* of the lanes that have work */
    int32_t parts, side, step, level; /* the last is a level of the tree, or an axis */
    int32_t limit, skip_self, periodic, nearest, sorted, counting;
} ew_gpu_search_tiling;

/* out = op(in + bias), or the sums of each `run` rows of `in`. */
enum { EW_GPU_IDENTITY = 6, EW_GPU_SUM_ROWS };
enum { EW_MAP_IN, EW_MAP_BIAS, EW_MAP_OUT, EW_MAP_ARGS };

typedef struct ew_gpu_map_tiling {
    ew_gpu_variant variant; /* its dtype is that of the bias and the output */
    int64_t count, width, rows;
    int32_t in_dtype, run;
    ew_gpu_number a, b;
} ew_gpu_map_tiling;

typedef struct ew_gpu_copy_tiling {
    int64_t count, size;
    int64_t shape[EW_GPU_RANK], from_strides[EW_GPU_RANK],
        to_strides[EW_GPU_RANK]; /* innermost first */
} ew_gpu_copy_tiling;

enum { EW_IDS_NARROW, EW_IDS_SUMMARISE, EW_IDS_SCAN, EW_IDS_MEASURE };
enum { EW_GPU_IDS_SUMMARIES = 2, EW_GPU_IDS_FINDING, EW_GPU_IDS_COUNTS, EW_GPU_IDS_ARGS };

typedef struct ew_gpu_ids_tiling {
    int64_t count, stride, bound, share; /* a team takes `share` ids, a multiple of its lanes */
    int32_t size, lengths, teams, phase;
} ew_gpu_ids_tiling;

/* To finish, the outputs are the offsets and the payload in order, and the table is the payload. */
enum {
    EW_SORT_KEYS,
    EW_SORT_ORDER,
    EW_SORT_TABLE,
    EW_SORT_KEYS_OUT,
    EW_SORT_ORDER_OUT,
    EW_SORT_ARGS
};

typedef struct ew_gpu_sort_tiling {
    int64_t items, keys, share;
    int32_t teams, shift, bits;
    int32_t sorted; /* the keys come in order, and finishing writes that order */
} ew_gpu_sort_tiling;

#endif
