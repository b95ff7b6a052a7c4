/* What the host and the kernels agree on: the entries, their arguments and their tilings.
 * Plain C, which the vendor's compiler reads for the host and for the device. */
#ifndef EW_ASCEND_ABI_H
#define EW_ASCEND_ABI_H

#include <stdint.h>

#include "edgewise/ops.h"

/* X(name, tiling). Every entry takes EW_ASCEND_ARGS addresses, null if absent, and its tiling. */
#define EW_ASCEND_KERNELS(X)                                                                       \
    X(spmm_whole, rows)                                                                            \
    X(spmm_split, rows)                                                                            \
    X(spmm_merge, rows)                                                                            \
    X(sddmm, rows)                                                                                 \
    X(sddmm_dot, rows)                                                                             \
    X(softmax_whole, rows)                                                                         \
    X(softmax_split, rows)                                                                         \
    X(softmax_merge, rows)                                                                         \
    X(softmax_apply, rows)                                                                         \
    X(activation, activation)                                                                      \
    X(copy, copy)                                                                                  \
    X(ids_narrow, ids)                                                                             \
    X(ids_scan, ids)                                                                               \
    X(group_count, group)                                                                          \
    X(group_place, group)                                                                          \
    X(group_offsets, group)                                                                        \
    X(measure, group)

#define EW_ASCEND_ENUMERATE(name, tiling) ew_ascend_key_##name,
typedef enum ew_ascend_key { EW_ASCEND_KERNELS(EW_ASCEND_ENUMERATE) EW_ASCEND_KEYS } ew_ascend_key;

/* The library of kernels exports these two. The first gives EW_ASCEND_ABI, the build's hash of this
 * folder, so that a stale library is refused. A launch returns at once, with ACL's error code. */
typedef int32_t ew_ascend_abi_function(void);
typedef int32_t ew_ascend_launch_function(int32_t key, uint32_t blocks, void *stream,
                                          const void *tiling, uint8_t *const *args);

enum {
    EW_ASCEND_BLOCK = 32,      /* bytes: what operands in the unified buffer are aligned to */
    EW_ASCEND_REPEAT = 64,     /* floats that one repeat of a vector instruction covers */
    EW_ASCEND_MAX_PITCH = 128, /* floats in a panel: a gathered row is then a 512-byte burst */
    EW_ASCEND_MAX_DEPTH = 512, /* edges in a batch, whose ids the scalar unit keeps on its stack */
    EW_ASCEND_DIMS = EW_MAX_RANK - 1,
    EW_ASCEND_OPERANDS = 5,
    EW_ASCEND_TARGETS = 2,
    EW_ASCEND_STEPS = 8,
};

/* The arguments of the kernels that walk rows. The first four are as in an ew_layout. */
enum {
    EW_ASCEND_OFFSETS,
    EW_ASCEND_COLUMNS,
    EW_ASCEND_EDGE_IDS,
    EW_ASCEND_ROW_IDS,
    EW_ASCEND_OPERAND,
    EW_ASCEND_TARGET = EW_ASCEND_OPERAND + EW_ASCEND_OPERANDS,
    EW_ASCEND_ARGS = EW_ASCEND_TARGET + EW_ASCEND_TARGETS
};

/* Which row of an array belongs to an edge. The first three are ew_lookup's. */
typedef enum ew_ascend_lookup {
    EW_ASCEND_BY_ROW,
    EW_ASCEND_BY_COLUMN,
    EW_ASCEND_BY_EDGE,
    EW_ASCEND_BY_POSITION, /* in the order of the walk, so that a batch is one copy */
    EW_ASCEND_BY_PARTIAL,  /* its piece's partial */
    EW_ASCEND_BY_HUB,      /* the partial of its hub's first piece */
    EW_ASCEND_BY_NOTHING,  /* row 0 */
} ew_ascend_lookup;

typedef struct ew_ascend_array {
    int64_t stride;                /* between rows, in elements */
    int32_t dtype, by;             /* an ew_dtype of 2 or 4 bytes, and an ew_ascend_lookup */
    int32_t steps[EW_ASCEND_DIMS]; /* within a row, for each dimension of the message */
} ew_ascend_array;

/* A message m is worked out by a list of steps. Those from LOAD on take the next operand, x. */
typedef enum ew_ascend_step {
    EW_ASCEND_END,
    EW_ASCEND_SCALE,     /* m * factor */
    EW_ASCEND_LEAKY,     /* m > 0 ? m : m * factor */
    EW_ASCEND_SLOPE,     /* m > 0 ? 1 : factor */
    EW_ASCEND_STASH,     /* keeps m */
    EW_ASCEND_ADD_STASH, /* m + what was kept */
    EW_ASCEND_LOAD,      /* x */
    EW_ASCEND_ADD,
    EW_ASCEND_SUB,
    EW_ASCEND_MUL,
    EW_ASCEND_DIV,
    EW_ASCEND_BIAS,    /* x is -inf ? x : m + x */
    EW_ASCEND_SELECT,  /* x is the edge's id ? m : 0 */
    EW_ASCEND_DROPOUT, /* m * the mask that the seed x draws; a message's elements are heads */
} ew_ascend_step;

/* How rows are cut. A row of up to `piece` edges is done whole. A longer one, a hub, is cut into
 * pieces from its own start, each of which has a partial in the workspace. */
typedef struct ew_ascend_walk {
    int64_t rows, edges;
    int64_t degree; /* of every row, if there are no offsets */
    int32_t depth;  /* the most edges, and the most rows, in a batch */
    int32_t piece;  /* a multiple of depth */
} ew_ascend_walk;

/* How a message's elements are cut. A panel is up to `runs` of the last dimension but one, by up to
 * `terms` of the last. In a tile, edge i has run r's terms from i * pitch + r * run_pitch. */
typedef struct ew_ascend_panels {
    int32_t shape[EW_ASCEND_DIMS]; /* padded with leading ones */
    int32_t runs, terms, run_pitch;
    int32_t pitch, out_pitch; /* whole blocks, or 1: the edges' single numbers are then packed */
} ew_ascend_panels;

/* A row kernel has this many tiles, a bit for each float of one, and some single rows. */
enum { EW_ASCEND_ROW_TILES = 12, EW_ASCEND_SINGLE_ROWS = EW_ASCEND_OPERANDS + 2 };

typedef struct ew_ascend_rows_tiling {
    ew_ascend_walk walk;
    ew_ascend_array operands[EW_ASCEND_OPERANDS], targets[EW_ASCEND_TARGETS];
    ew_ascend_panels panels;
    int32_t tile; /* floats */
    int32_t steps[EW_ASCEND_STEPS];
    int32_t mode; /* an ew_reduce for SpMM, and an ew_ascend_softmax for softmax */
    float factor, keep_scale;
    int32_t keep_threshold; /* with keep_scale, as in an ew_dropout */
} ew_ascend_rows_tiling;

typedef enum ew_ascend_softmax {
    EW_ASCEND_FORWARD,
    EW_ASCEND_BACKWARD,     /* from out and grad: out * (grad - sum(out * grad)) */
    EW_ASCEND_BACKWARD_SDS, /* from out and sds = out * grad: sds - out * sum(sds) */
} ew_ascend_softmax;

/* Softmax's operands and targets. A row of statistics is two rows of floats. Forward, they are the
 * largest logit and the sum of exponentials, which a finished row has inverted. */
enum { EW_ASCEND_SOFTMAX_IN, EW_ASCEND_SOFTMAX_GRAD, EW_ASCEND_SOFTMAX_PARTS };
enum { EW_ASCEND_SOFTMAX_OUT, EW_ASCEND_SOFTMAX_STATS };

enum { EW_ASCEND_ACTIVATION_TILES = 8 };

/* Arguments: in, out. */
typedef struct ew_ascend_activation_tiling {
    int64_t count;
    int32_t dtype, kind, tile;
    float a, b;
} ew_ascend_activation_tiling;

/* Arguments: from, to. A unit is a stretch of bytes that is dense on both sides. The dimensions
 * count units, and are padded with leading ones. Strides are in bytes. */
typedef struct ew_ascend_copy_tiling {
    int64_t shape[EW_MAX_RANK], from_strides[EW_MAX_RANK], to_strides[EW_MAX_RANK];
    int64_t unit;
    int64_t moves;       /* each of up to `units` along the last dimension, or of a part of one */
    int32_t units, part; /* part is in bytes */
} ew_ascend_copy_tiling;

/* Arguments: the user's ids, int32 results, and a finding for each block. */
typedef struct ew_ascend_ids_tiling {
    int64_t count, stride, bound;
    int32_t dtype, tile;
} ew_ascend_ids_tiling;

/* An ew_finding, as int64 words. */
enum { EW_ASCEND_FIRST_BAD, EW_ASCEND_BAD_ID, EW_ASCEND_SUM, EW_ASCEND_FINDING_WORDS = 8 };
enum { EW_ASCEND_MOST_FINDINGS = 64 };

/* A radix sort, a digit for each pass. A bucket's items leave a core a burst at a time. */
enum { EW_ASCEND_DIGIT_BITS = 8, EW_ASCEND_BUCKETS = 1 << EW_ASCEND_DIGIT_BITS };
enum {
    EW_ASCEND_GROUP_KEYS,
    EW_ASCEND_GROUP_ORDER, /* absent in the first pass, in which it counts up from 0 */
    EW_ASCEND_GROUP_COUNTS,
    EW_ASCEND_GROUP_NEW_KEYS,
    EW_ASCEND_GROUP_NEW_ORDER,
    EW_ASCEND_GROUP_OFFSETS,
};

/* Measuring takes the offsets of `keys` rows, and gives this many lengths, the longest among them.
 */
enum { EW_ASCEND_MEASURES = 256 };

typedef struct ew_ascend_group_tiling {
    int64_t items, keys;
    int32_t shift, burst;
} ew_ascend_group_tiling;

#endif
