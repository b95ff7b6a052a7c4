#include "backends/cpu/tiling.h"

enum {
    /* Reading no more than this in all, a kernel finds its operands in a level 2 cache. */
    CACHED_BYTES = 256 << 10,
    /* A larger output would only push the operands out of the last cache. */
    STREAM_BYTES = 16 << 20,
    /* Slices pay once each row is read dozens of times. */
    DENSE_DEGREE = 40,
    MOST_SLICES = 256,
    SLICES_AHEAD = 32,
    /* A scalar scatter's table must be cleared and joined, so it needs this many items, and as many
     * for each of its rows as the second says. */
    TABLE_ITEMS = 8 << 10,
    TABLE_DEGREE = 2,
    CYCLES_PER_EDGE = 2,
    CYCLES_PER_EXP = 12,
};

typedef struct tuning {
    /* Enough on its way to cover the latency of memory: so many bytes, of at most so many edges. */
    int32_t bytes_ahead, edges_ahead;
} tuning;

/* Measured on Zen 3, and for AVX-512 on Zen 5. Ice Lake is indifferent. */
static tuning tuning_for(const ew_capabilities *device) {
    return device->vector_bytes < 64 ? (tuning){8 << 10, 32} : (tuning){12 << 10, EW_MAX_AHEAD};
}

static int64_t real_bytes(ew_dtype dtype) { return ew_dtype_size(ew_dtype_widened(dtype)); }

static int64_t lanes_of(const ew_capabilities *device, ew_dtype dtype) {
    return device->vector_bytes / real_bytes(dtype);
}

static int64_t whole_lines(int64_t reals, ew_dtype dtype) {
    return ew_round_up(reals, EW_CACHE_LINE / real_bytes(dtype));
}

/* For edges that each read `read` elements and take `cycles` beyond that. */
static ew_cpu_common common_of(const ew_rows *rows, const ew_capabilities *device, ew_dtype dtype,
                               int64_t read, int64_t cycles) {
    int64_t bytes = ew_max(read * ew_dtype_size(dtype), 1);
    cycles += CYCLES_PER_EDGE + ew_ceil_div(read, lanes_of(device, dtype));
    ew_cpu_common common = {
        .blocks = ew_block_count(device->workers,
                                 ew_size_product(rows->edges + EW_ROW_COST * rows->rows, cycles))};
    tuning tuned = tuning_for(device);
    if (ew_size_product(rows->edges, bytes) > CACHED_BYTES)
        common.ahead = (int32_t)ew_min(ew_max(tuned.bytes_ahead / bytes, 12), tuned.edges_ahead);
    return common;
}

static bool streams(int64_t rows, int64_t width, int64_t run, ew_dtype dtype) {
    int64_t size = ew_dtype_size(dtype);
    return run * size % EW_CACHE_LINE == 0 && ew_size_product(rows, width * size) > STREAM_BYTES;
}

static void reserve_partials(ew_cpu_common *common, int64_t partials, int64_t reals,
                             ew_dtype dtype) {
    common->partial = reals;
    common->partials_bytes = ew_size_product(partials, ew_size_product(reals, real_bytes(dtype)));
}

static int64_t last_size(const ew_broadcast *broadcast) {
    return broadcast->shape[broadcast->rank - 1];
}

static ew_message_key spmm_key(const ew_message_problem *p, bool select, bool winners) {
    bool copy = p->op == EW_OP_COPY_LHS, sum = p->reduce <= EW_REDUCE_MEAN;
    if (select || p->a.by == EW_BY_ROW || (!copy && p->b.by == EW_BY_ROW)) return EW_KEY_GENERAL;
    if (p->width == 1 && sum && (copy || p->op == EW_OP_MUL)) return EW_KEY_SCALAR;
    if (copy && sum) return EW_KEY_COPY;
    if (copy && winners) return EW_KEY_COPY_WINNERS;
    if (copy) return p->reduce == EW_REDUCE_MAX ? EW_KEY_COPY_MAX : EW_KEY_COPY_MIN;
    bool one_b = p->broadcast.strides[1][p->broadcast.rank - 1] == 0;
    return sum && p->op == EW_OP_MUL && one_b ? EW_KEY_WEIGHTED : EW_KEY_GENERAL;
}

/* With fewer than four vectors, an edge's own work outweighs its row's. */
static int64_t slice_bytes(const ew_capabilities *device) {
    return ew_max(EW_SLICE_ALIGNMENT, (int64_t)4 * device->vector_bytes);
}

/* Threads then write neighbouring parts of a row, so no vector may overlap another. */
static bool worth_slicing(const ew_message_problem *p, ew_message_key key,
                          const ew_capabilities *device, int64_t near_bytes) {
    int64_t row_bytes = p->width * ew_dtype_size(p->dtype), slice = slice_bytes(device);
    return key >= EW_KEY_COPY && key <= EW_KEY_COPY_WINNERS && p->a.by == EW_BY_COLUMN &&
           p->width % lanes_of(device, p->dtype) == 0 && row_bytes > slice &&
           row_bytes <= MOST_SLICES * slice &&
           p->rows.edges >= DENSE_DEGREE * ew_max(p->rows.columns, p->rows.rows) &&
           row_bytes * p->rows.columns > near_bytes;
}

ew_message_tiling ew_tile_spmm(const ew_message_problem *problem, const ew_capabilities *device,
                               int64_t near_bytes, bool select, bool winners) {
    ew_dtype dtype = problem->dtype;
    ew_message_tiling t = {common_of(&problem->rows, device, dtype, problem->width, 0), *problem,
                           spmm_key(problem, select, winners)};
    t.common.stream =
        streams(problem->rows.rows, problem->width, last_size(&problem->broadcast), dtype);
    /* A partial holds values and then winners, each with room for a whole vector at its end. */
    int64_t half = whole_lines(problem->width + lanes_of(device, dtype) - 1, dtype);
    reserve_partials(&t.common, ew_partial_count(&problem->rows), 2 * half, dtype);
    int64_t lanes = lanes_of(device, dtype), run = last_size(&problem->broadcast);
    bool halved = t.key == EW_KEY_GENERAL || t.key == EW_KEY_COPY_WINNERS || run < lanes;
    t.panel = halved ? EW_HALF_PANEL : EW_PANEL;
    int64_t vectors = problem->width / run * ew_ceil_div(run, lanes);
    t.common.scratch_bytes = ew_ceil_div(vectors, t.panel) * EW_PANEL_BYTES;
    if (worth_slicing(problem, t.key, device, near_bytes)) {
        t.panel = (int32_t)ew_min(t.panel, slice_bytes(device) / (lanes * ew_dtype_size(dtype)));
        t.slices = (int32_t)ew_ceil_div(vectors, t.panel);
        t.slices_bytes = (t.slices * problem->rows.columns + 1) * slice_bytes(device);
        t.common.ahead = SLICES_AHEAD;
    }
    return t;
}

ew_message_tiling ew_tile_sddmm(const ew_message_problem *problem, const ew_capabilities *device,
                                bool select) {
    bool dot = problem->op == EW_OP_DOT;
    int64_t run = last_size(&problem->broadcast);
    int64_t read = dot ? problem->width * run : problem->width;
    ew_rows edges_only = {.edges = problem->rows.edges};
    ew_message_tiling t = {common_of(&edges_only, device, problem->dtype, read, 2), *problem,
                           EW_KEY_GENERAL};
    t.common.stream = !dot && streams(problem->rows.edges, problem->width, run, problem->dtype);
    if (select) return t;
    if (dot)
        t.key = EW_KEY_DOT;
    else if (problem->width == 1)
        t.key = EW_KEY_SCALAR;
    else if (problem->op == EW_OP_COPY_LHS)
        t.key = EW_KEY_COPY;
    return t;
}

ew_scalar_scatter_tiling ew_tile_scalar_scatter(const ew_scalar_scatter_problem *problem,
                                                const ew_capabilities *device) {
    int64_t rows = problem->index.bound, least = ew_max(TABLE_ITEMS, TABLE_DEGREE * rows);
    bool doubles = problem->dtype == EW_FLOAT64, mean = problem->reduce == EW_REDUCE_MEAN;
    int64_t fields = problem->reduce >= EW_REDUCE_MAX ? 2 : 1 + doubles + mean;
    ew_scalar_scatter_tiling t = {
        .problem = *problem, .tables = 1, .table_size = whole_lines(rows * fields, EW_FLOAT64)};
    while (t.tables < EW_MAX_THREADS && least * 2 * t.tables <= problem->index.count) t.tables *= 2;
    t.common.blocks = ew_block_count(device->workers, rows * (t.tables + 1) * fields);
    return t;
}

static ew_head_groups groups_of(int64_t heads, int64_t max_degree, const ew_capabilities *device,
                                ew_dtype dtype) {
    int64_t lanes = lanes_of(device, dtype);
    ew_head_groups groups = {(int32_t)ew_ceil_div(heads, lanes), (int32_t)ew_min(heads, lanes), 1,
                             0};
    while (groups.pitch < groups.size) groups.pitch *= 2;
    groups.tile = whole_lines(ew_min(max_degree, EW_PIECE) * groups.pitch + lanes, dtype);
    return groups;
}

ew_softmax_tiling ew_tile_softmax(const ew_softmax_problem *problem,
                                  const ew_capabilities *device) {
    ew_dtype dtype = problem->dtype;
    ew_head_groups groups = groups_of(problem->width, problem->rows.max_degree, device, dtype);
    ew_softmax_tiling t = {common_of(&problem->rows, device, dtype, problem->width,
                                     (int64_t)groups.count * CYCLES_PER_EXP),
                           *problem, groups};
    reserve_partials(&t.common, ew_partial_count(&problem->rows),
                     2 * lanes_of(device, dtype) * groups.count, dtype);
    t.common.scratch_bytes = 2 * groups.tile * real_bytes(dtype);
    return t;
}

ew_attention_tiling ew_tile_attention(const ew_attention_problem *problem,
                                      const ew_capabilities *device, bool backward) {
    const ew_attention_problem *p = problem;
    int64_t lanes = lanes_of(device, p->dtype), size = real_bytes(p->dtype);
    int64_t depth = ew_max(p->depth, p->value_depth);
    ew_head_groups groups = groups_of(
        p->heads, ew_max(p->rows.max_degree, p->source_rows.max_degree), device, p->dtype);
    ew_attention_tiling t = {common_of(&p->rows, device, p->dtype, groups.size * depth,
                                       (int64_t)groups.count * 2 * CYCLES_PER_EXP),
                             *p, groups};
    t.common.stream = streams(p->rows.rows, p->heads * p->value_depth, p->value_depth, p->dtype);
    t.sums = whole_lines(groups.size * depth + lanes, p->dtype);
    t.panels = ew_ceil_div(groups.size * ew_ceil_div(depth, lanes), EW_PANEL);
    /* A group's share of a partial is two vectors of statistics and two sets of sums. */
    int64_t share = 2 * lanes + 2 * t.sums;
    reserve_partials(&t.common,
                     ew_max(ew_partial_count(&p->rows), ew_partial_count(&p->source_rows)),
                     share * groups.count, p->dtype);
    /* The tiles, one share for whole rows, attn, and the panels of both depths. */
    int64_t tiles = backward ? EW_BACKWARD_TILES : EW_FORWARD_TILES;
    t.common.scratch_bytes =
        (tiles * groups.tile + share + t.sums) * size + 2 * t.panels * EW_PANEL_BYTES;
    if (!backward) return t;
    int64_t record = (int64_t)groups.count * EW_RECORD_FIELDS * groups.pitch * size;
    t.records_bytes = ew_size_product(p->rows.rows, record) + device->vector_bytes;
    t.attn_terms_bytes = ew_size_product(p->rows.rows, p->heads * p->depth * size);
    return t;
}
