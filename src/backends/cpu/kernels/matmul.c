/* Typed products, with a [rows][in], and one matrix [in][out] for each type and head:
 *
 *     matmul:  out[i] = a[i] b[type of i]        outer:  out[type] = the sum of a[i]^T b[i]
 *
 * Both are made of one register tile, TILE_ROWS by two vectors, to which each term adds an outer
 * product. Nothing is packed, so a type with few rows costs no more than its arithmetic. `matmul`
 * shares the rows among the blocks. `outer` shares the rows of the matrices, so that no two blocks
 * add to one place. */
#include "backends/cpu/kernels/kernels.h"

enum {
    TILE_ROWS = 6, /* twelve sums, two operands and a factor fill AVX2's registers */
    TILE_WIDTH = 2 * LANES,
    CHUNK = 96, /* rows of `a` that stay in the cache while the columns go by */
};

typedef struct tile {
    vec sums[TILE_ROWS][2];
} tile;

/* A tile's columns. A vector past the last one has no lanes. */
typedef struct columns {
    int first, second;
} columns;

INLINE columns columns_from(int64_t left) {
    return (columns){(int)ew_min(left, LANES), (int)ew_min(ew_max(left - LANES, 0), LANES)};
}

INLINE void clear(tile *t) {
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) t->sums[r][0] = t->sums[r][1] = vec_splat(0);
}

/* Adds factors[r][at] times the two vectors at `row` to each of the first `rows` rows. */
INLINE void add_term(tile *t, const elem *const *factors, int64_t at, const elem *row, int rows,
                     columns c) {
    vec first = vec_load_some(row, tail_of(c.first));
    vec second = c.second ? vec_load_some(row + LANES, tail_of(c.second)) : vec_splat(0);
    UNROLL
    for (int r = 0; r < rows; r++) {
        vec factor = vec_splat(elem_load(factors[r] + at));
        t->sums[r][0] = vec_fma(factor, first, t->sums[r][0]);
        if (c.second) t->sums[r][1] = vec_fma(factor, second, t->sums[r][1]);
    }
}

/* `count` rows from position `begin`, worked as `rows`: the spare ones repeat the last. */
INLINE void multiply_tile(const ew_matmul_problem *p, void *const *args, const elem *b,
                          int64_t head, int64_t column, int64_t begin, int count, int rows,
                          columns c) {
    const elem *a[TILE_ROWS];
    int64_t ids[TILE_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++) {
        ids[r] = ew_id_at(args[EW_ROWS_EDGE_IDS], begin + ew_min(r, count - 1));
        a[r] = (const elem *)args[EW_MATMUL_A] + ids[r] * p->a_stride + head * p->in;
    }
    tile t;
    clear(&t);
    const int64_t in = p->in, out = p->out;
    for (int64_t k = 0; k < in; k++) add_term(&t, a, k, b + k * out + column, rows, c);
    UNROLL
    for (int r = 0; r < rows; r++) {
        elem *to = (elem *)args[EW_MATMUL_OUT] + (ids[r] * p->heads + head) * out + column;
        vec_store_some(to, t.sums[r][0], c.first);
        if (c.second) vec_store_some(to + LANES, t.sums[r][1], c.second);
    }
}

static void multiply_chunk(const ew_matmul_problem *p, void *const *args, int64_t type,
                           int64_t head, int64_t begin, int64_t end) {
    const elem *b = (const elem *)args[EW_MATMUL_B] + (type * p->heads + head) * p->in * p->out;
    const columns whole = {LANES, LANES};
    for (int64_t column = 0; column < p->out; column += TILE_WIDTH)
        for (int64_t at = begin, left = p->out - column; at < end; at += TILE_ROWS) {
            int count = (int)ew_min(end - at, TILE_ROWS);
            if (left == LANES)
                multiply_tile(p, args, b, head, column, at, count, TILE_ROWS, (columns){LANES, 0});
            else if (left < TILE_WIDTH)
                multiply_tile(p, args, b, head, column, at, count, TILE_ROWS, columns_from(left));
            else if (count <= 2)
                multiply_tile(p, args, b, head, column, at, count, 2, whole);
            else
                multiply_tile(p, args, b, head, column, at, count, TILE_ROWS, whole);
        }
}

/* The last type before which at most `cost` is spent, at 1 for a row and `type_cost` for a type. */
static int64_t type_at(const int32_t *offsets, int64_t types, int64_t cost, int64_t type_cost) {
    int64_t low = 0, high = types;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(offsets[middle] + type_cost * middle <= cost ? &low : &high) = middle;
    }
    return low;
}

ew_status VARIANT(matmul)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const ew_matmul_problem *p = tiling;
    const int32_t *offsets = args[EW_ROWS_OFFSETS];
    int64_t at = ew_block_begin(block, p->rows.edges), end = ew_block_end(block, p->rows.edges);
    for (int64_t type = type_at(offsets, p->rows.rows, at, 0), stop; at < end; at = stop) {
        while (offsets[type + 1] <= at) type++;
        stop = ew_min(ew_min(at + CHUNK, offsets[type + 1]), end);
        for (int64_t head = 0; head < p->heads; head++)
            multiply_chunk(p, args, type, head, at, stop);
    }
    return EW_OK;
}

/* In scratch, a type's matrices lie one under the other, each padded to whole tiles. */
INLINE int64_t height_of(const ew_matmul_problem *p) { return ew_round_up(p->in, TILE_ROWS); }

/* Adds the rows at positions [begin, end) to the tile of `totals` at row `k` of those. */
INLINE void add_outer_tile(const ew_matmul_problem *p, void *const *args, real *totals,
                           int64_t pitch, int64_t k, int64_t column, int64_t begin, int64_t end,
                           columns c) {
    const int64_t head = k / height_of(p), within = k % height_of(p);
    const elem *a[TILE_ROWS], *b = (const elem *)args[EW_MATMUL_B] + head * p->out + column;
    const int32_t *ids = args[EW_ROWS_EDGE_IDS];
    const int64_t a_stride = p->a_stride, b_stride = p->b_stride;
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++)
        a[r] = (const elem *)args[EW_MATMUL_A] + head * p->in + ew_min(within + r, p->in - 1);
    tile t;
    clear(&t);
    for (int64_t at = begin; at < end; at++) {
        int64_t i = ew_id_at(ids, at);
        add_term(&t, a, i * a_stride, b + i * b_stride, TILE_ROWS, c);
    }
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        real *total = totals + (k + r) * pitch + column;
        real_store(total, real_load(total) + t.sums[r][0]);
        if (c.second) real_store(total + LANES, real_load(total + LANES) + t.sums[r][1]);
    }
}

/* Rows [first, last) of a type's matrix. Chunks are summed into a run, and runs into the total, so
 * that the rounding error hardly grows with the type's rows. */
static void sum_outer(const ew_matmul_problem *p, void *const *args, real *scratch, int64_t type,
                      int64_t first, int64_t last) {
    const int32_t *offsets = args[EW_ROWS_OFFSETS];
    const int64_t pitch = ew_round_up(p->out, TILE_WIDTH), stop = offsets[type + 1];
    const int64_t start = first * pitch, size = last * pitch - start;
    real *totals = scratch, *run = totals;
    memset(totals + start, 0, (size_t)size * sizeof(real));
    for (int64_t begin = offsets[type], chunks = 1; begin < stop; begin += CHUNK, chunks++) {
        int64_t end = ew_min(begin + CHUNK, stop);
        for (int64_t column = 0; column < p->out; column += TILE_WIDTH)
            for (int64_t k = first; k < last; k += TILE_ROWS) {
                if (p->out - column == LANES)
                    add_outer_tile(p, args, run, pitch, k, column, begin, end, (columns){LANES, 0});
                else if (p->out - column < TILE_WIDTH)
                    add_outer_tile(p, args, run, pitch, k, column, begin, end,
                                   columns_from(p->out - column));
                else
                    add_outer_tile(p, args, run, pitch, k, column, begin, end,
                                   (columns){LANES, LANES});
            }
        if (chunks % EW_SUM_CHUNK && end < stop) continue;
        if (run != totals) add_reals(totals + start, run + start, size);
        run = totals + p->heads * height_of(p) * pitch;
        if (end < stop) memset(run + start, 0, (size_t)size * sizeof(real));
    }
    for (int64_t k = first; k < last; k++) {
        int64_t within = k % height_of(p),
                row = (type * p->heads + k / height_of(p)) * p->in + within;
        for (int64_t o = 0; within < p->in && o < p->out; o += LANES)
            vec_store_some((elem *)args[EW_MATMUL_OUT] + row * p->out + o,
                           real_load(totals + k * pitch + o), (int)ew_min(p->out - o, LANES));
    }
}

/* A type costs its rows, and a few more for writing its matrix. A block that has part of that cost
 * takes as large a part of the matrix. */
ew_status VARIANT(outer)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    const ew_matmul_problem *p = tiling;
    const int32_t *offsets = args[EW_ROWS_OFFSETS];
    const int64_t types = p->rows.rows, tiles = p->heads * ew_ceil_div(p->in, TILE_ROWS);
    const int64_t total = p->rows.edges + EW_ROW_COST * types;
    const int64_t begin = ew_block_begin(block, total), end = ew_block_end(block, total);
    for (int64_t type = type_at(offsets, types, begin, EW_ROW_COST); type < types; type++) {
        int64_t before = offsets[type] + EW_ROW_COST * type,
                cost = ew_degree(offsets, type) + EW_ROW_COST;
        if (before >= end) break;
        int64_t first = ew_max(begin - before, 0) * tiles / cost * TILE_ROWS;
        int64_t last = ew_min(end - before, cost) * tiles / cost * TILE_ROWS;
        if (first < last) sum_outer(p, args, scratch, type, first, last);
    }
    return EW_OK;
}
