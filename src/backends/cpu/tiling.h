/* How the cpu back end cuts each problem up: pure functions of the problem and the capabilities.
 *
 * Sizes are in `real`s, the type that arithmetic is done in, unless they say bytes. Each kernel's
 * arguments are its problem's, and then the workspace named here. */
#ifndef EW_CPU_TILING_H
#define EW_CPU_TILING_H

#include "backends/cpu/walk.h"

enum {
    /* Vectors of a row that are kept in registers at once; AVX2 has 16 registers. */
    EW_PANEL = 8,
    /* Or this many, with as many again for a second operand or the winners. */
    EW_HALF_PANEL = EW_PANEL / 2,
    /* Two panels side by side take one pass if they need no table of offsets. A few vectors then
     * live on the stack, which costs less than visiting each row twice. */
    EW_DOUBLE_PANEL = 2 * EW_PANEL,
    EW_PANEL_BYTES = 4 * (2 + 3 * EW_PANEL),
    /* A row of a slice is made of aligned pairs of cache lines, which come from memory together. */
    EW_SLICE_ALIGNMENT = 2 * EW_CACHE_LINE,
    /* SDDMM looks up the operands of this many edges at a time. */
    EW_BATCH = 256,
    EW_MAX_AHEAD = 64,
    /* The tiles, of one number per edge and head, that attention keeps for a piece. */
    EW_FORWARD_TILES = 4,
    EW_BACKWARD_TILES = 9,
    /* GATv2's per-row terms of the gradient of attn are summed in runs of this many rows. */
    EW_ATTN_RUN = 128,
};

typedef enum ew_cpu_phase {
    EW_PHASE_ROWS,        /* whole rows, and partial results of the hubs' pieces */
    EW_PHASE_PACK,        /* SpMM: copy the gathered operand into slices */
    EW_PHASE_SLICES,      /* and ROWS, slice by slice */
    EW_PHASE_MERGE,       /* a hub's partial results into one */
    EW_PHASE_SPREAD,      /* per-edge outputs that needed the merged result */
    EW_PHASE_HUB_MEANS,   /* attention backward: the pieces of the sum that ROWS needs for a hub */
    EW_PHASE_MERGE_MEANS, /* and their merging */
    EW_PHASE_SOURCES,     /* attention backward: ROWS by source */
    EW_PHASE_MERGE_SOURCES,
    EW_PHASE_ATTN_RUNS, /* GATv2 backward: the gradient of attn */
    EW_PHASE_ATTN_TOTAL,
    EW_PHASE_TOTAL,  /* a fused message: its blocks' sums over all edges into one */
    EW_PHASE_REPORT, /* scalar_scatter: report a bad index */
} ew_cpu_phase;

/* What every tiling has. */
typedef struct ew_cpu_common {
    ew_cpu_phase phase;
    int32_t blocks;
    int32_t ahead;   /* prefetch the operands of the edge this many further on; 0 for none */
    bool stream;     /* outputs are too large for the cache, and their rows are whole cache lines */
    int64_t partial; /* the size of a hub's partial result */
    int64_t partials_bytes, scratch_bytes;
} ew_cpu_common;

/* The combinations that have kernels of their own. */
typedef enum ew_message_key {
    EW_KEY_GENERAL,
    EW_KEY_SCALAR, /* width 1, with nothing selected; for SpMM, sums of copies or products */
    EW_KEY_COPY,   /* summed, or for SDDMM written out */
    EW_KEY_COPY_MAX,
    EW_KEY_COPY_MIN,
    EW_KEY_COPY_WINNERS, /* max or min */
    EW_KEY_WEIGHTED,     /* sums of a times one b for each run */
    EW_KEY_DOT,
} ew_message_key;

typedef struct ew_message_tiling {
    ew_cpu_common common;
    ew_message_problem problem;
    ew_message_key key;
    int32_t panel;  /* SpMM: the most vectors in one */
    int32_t slices; /* 0 if the operand is read where it is */
    int64_t slices_bytes;
} ew_message_tiling;
enum { EW_MESSAGE_PARTIALS = EW_MESSAGE_ARGS, EW_MESSAGE_SLICES, EW_MESSAGE_CPU_ARGS };

typedef struct ew_scalar_scatter_tiling {
    ew_cpu_common common; /* its blocks are those that join the tables */
    ew_scalar_scatter_problem problem;
    int32_t tables;
    int64_t table_size; /* in doubles */
} ew_scalar_scatter_tiling;
enum {
    EW_SCALAR_SCATTER_TABLES = EW_SCALAR_SCATTER_ARGS,
    EW_SCALAR_SCATTER_SOUND,
    EW_SCALAR_SCATTER_CPU_ARGS
};

/* Softmax and attention hold a piece's numbers in tiles of [edges][pitch], for a group of heads at
 * a time. The pitch is a power of two, so with few heads a vector holds several edges. */
typedef struct ew_head_groups {
    int32_t count, size, pitch;
    int64_t tile;
} ew_head_groups;

typedef struct ew_softmax_tiling {
    ew_cpu_common common;
    ew_softmax_problem problem;
    ew_head_groups groups;
} ew_softmax_tiling;
enum { EW_SOFTMAX_PARTIALS = EW_SOFTMAX_ARGS };

typedef struct ew_attention_tiling {
    ew_cpu_common common;
    ew_attention_problem problem;
    ew_head_groups groups;
    int64_t sums;   /* the size of a group's sums over either depth */
    int64_t panels; /* the most panels that they take */
    int64_t records_bytes, attn_terms_bytes;
} ew_attention_tiling;
enum {
    EW_ATTENTION_PARTIALS = EW_ATTENTION_ARGS,
    EW_ATTENTION_RECORDS,    /* [destinations][groups][EW_RECORD_FIELDS][pitch] */
    EW_ATTENTION_ATTN_TERMS, /* [destinations][heads * depth] */
    EW_ATTENTION_CPU_ARGS
};

/* What the pass by source needs of a destination, side by side so that it misses the cache once. */
enum { EW_RECORD_LARGEST, EW_RECORD_INVERSE, EW_RECORD_MEAN, EW_RECORD_ER, EW_RECORD_FIELDS };

/* An operand of at most `near_bytes` is gathered where it lies, and never sliced. */
ew_message_tiling ew_tile_spmm(const ew_message_problem *problem, const ew_capabilities *device,
                               int64_t near_bytes, bool select, bool winners);
ew_message_tiling ew_tile_sddmm(const ew_message_problem *problem, const ew_capabilities *device,
                                bool select);
ew_scalar_scatter_tiling ew_tile_scalar_scatter(const ew_scalar_scatter_problem *problem,
                                                const ew_capabilities *device);
ew_softmax_tiling ew_tile_softmax(const ew_softmax_problem *problem, const ew_capabilities *device);
ew_attention_tiling ew_tile_attention(const ew_attention_problem *problem,
                                      const ew_capabilities *device, bool backward);

typedef struct ew_outer_tiling {
    ew_matmul_problem problem;
    int64_t phase; /* an ew_cpu_phase */
} ew_outer_tiling;
enum { EW_OUTER_PARTIALS = EW_MATMUL_ARGS, EW_OUTER_CPU_ARGS };

/* The rows in a piece. Its partial is small beside them, and a call has few. */
static inline int64_t ew_outer_piece(const ew_matmul_problem *p) {
    return ew_max(ew_max(768, 8 * ew_min(p->in, p->out)),
                  ew_ceil_div(p->rows.edges, EW_MAX_THREADS / 2));
}

/* The reals in a partial, as whole cache lines. */
static inline int64_t ew_outer_partial(const ew_matmul_problem *p) {
    return ew_round_up(p->heads * p->in * p->out, EW_CACHE_LINE / 4);
}

#endif
