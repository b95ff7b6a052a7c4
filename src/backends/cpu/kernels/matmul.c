/* Typed products, with a [rows][in], and one matrix [in][out] for each type and head:
 *
 *     matmul:  out[i] = a[i] b[type of i]        outer:  out[type] = the sum of a[i]^T b[i]
 *
 * Both are made of one register tile, TILE_ROWS by two vectors, to which each term adds an outer
 * product. `matmul` shares the rows among the blocks. `outer` cuts a type with many rows into
 * pieces, whose matrices a second launch adds up. Blocks that meet in a piece share the rows of its
 * matrix, so that no two add to one place. */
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

/* A tile's columns of a chunk of b, side by side. In b itself they may all fall into a few sets of
 * the cache. */
typedef struct chunk {
    int64_t count, a[CHUNK], b[CHUNK]; /* where each row starts */
    vec packed[CHUNK][2];
} chunk;

static void pack(chunk *rows, const elem *b, columns c) {
    for (int64_t i = 0; i < rows->count; i++) {
        const elem *row = b + rows->b[i];
        rows->packed[i][0] =
            c.first == LANES ? vec_load(row) : vec_load_some(row, tail_of(c.first));
        rows->packed[i][1] = c.second == LANES ? vec_load(row + LANES)
                             : c.second        ? vec_load_some(row + LANES, tail_of(c.second))
                                               : vec_splat(0);
    }
}

/* Adds a chunk to the tile at `totals`. Past the last of the `left` columns of a, that repeats. */
INLINE void add_outer_tile(const chunk *rows, const elem *a, int64_t left, real *totals,
                           int64_t pitch, int vectors, const char *ahead, int64_t step) {
    tile t;
    clear(&t);
    for (int64_t i = 0; i < rows->count; i++, ahead += step) {
        const elem *row = a + rows->a[i];
        __builtin_prefetch(ahead, 0, 2);
        UNROLL
        for (int r = 0; r < TILE_ROWS; r++) {
            vec factor = vec_splat(elem_load(row + ew_min(r, left - 1)));
            UNROLL
            for (int v = 0; v < vectors; v++)
                t.sums[r][v] = vec_fma(factor, rows->packed[i][v], t.sums[r][v]);
        }
    }
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            real *total = totals + r * pitch + (int64_t)v * LANES;
            real_store(total, real_load(total) + t.sums[r][v]);
        }
    }
}

/* Each tile fetches one line of every row of the next chunk, where rows come in order. */
static void add_chunk(const ew_matmul_problem *p, void *const *args, chunk *rows, real *run,
                      int64_t first, int64_t last) {
    const elem *a = args[EW_MATMUL_A], *b = args[EW_MATMUL_B];
    const int64_t pitch = ew_round_up(p->out, TILE_WIDTH), height = height_of(p);
    const int64_t a_lines = ew_ceil_div(p->heads * p->in, LINE_ELEMS),
                  b_lines = ew_ceil_div(p->heads * p->out, LINE_ELEMS);
    for (int64_t column = 0, line = 0; column < p->out; column += TILE_WIDTH) {
        const columns c = columns_from(p->out - column);
        for (int64_t k = first, head = k / height, within = k % height; k < last;
             k += TILE_ROWS, within += TILE_ROWS, line++) {
            if (within == height) head++, within = 0;
            if (k == first || !within) pack(rows, b + head * p->out + column, c);
            const bool of_a = line < a_lines;
            const int64_t stride = of_a ? p->a_stride : p->b_stride;
            const int64_t at = (of_a ? rows->a[0] + line * LINE_ELEMS
                                     : rows->b[0] + (line - a_lines) * LINE_ELEMS) +
                               CHUNK * stride;
            const bool fetches = line < a_lines + b_lines && !args[EW_ROWS_EDGE_IDS];
            const uintptr_t next = (uintptr_t)(of_a ? a : b) + (uintptr_t)at * sizeof(elem);
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): a hint, which may lie past the array */
            const char *ahead = fetches ? (const char *)next : (const char *)rows;
            const int64_t step = fetches ? stride * (int64_t)sizeof(elem) : 0,
                          left = p->in - within;
            const elem *own = a + head * p->in + within;
            real *totals = run + k * pitch + column;
            if (left >= TILE_ROWS && c.second)
                add_outer_tile(rows, own, TILE_ROWS, totals, pitch, 2, ahead, step);
            else if (c.second)
                add_outer_tile(rows, own, left, totals, pitch, 2, ahead, step);
            else
                add_outer_tile(rows, own, left, totals, pitch, 1, ahead, step);
        }
    }
}

/* The partial sums of a piece. As with hubs, their place follows from the piece's position. */
INLINE real *partial_of(const ew_matmul_problem *p, void *const *args, int64_t begin, bool first) {
    return (real *)args[EW_OUTER_PARTIALS] +
           (2 * (begin / ew_outer_piece(p)) + first) * ew_outer_partial(p);
}

/* Rows [first, last) of the matrix of the positions [start, stop), in scratch. Chunks are summed
 * into a run, and runs into the total, so that the rounding error hardly grows with the rows. */
static void sum_outer(const ew_matmul_problem *p, void *const *args, real *totals, int64_t start,
                      int64_t stop, int64_t first, int64_t last) {
    const int64_t pitch = ew_round_up(p->out, TILE_WIDTH);
    const int64_t from = first * pitch, size = last * pitch - from;
    real *run = totals;
    chunk rows;
    rows.a[0] = rows.b[0] = 0; /* for analysers, which do not see that no chunk is empty */
    memset(totals + from, 0, (size_t)size * sizeof(real));
    for (int64_t begin = start, chunks = 1; begin < stop; begin += CHUNK, chunks++) {
        rows.count = ew_min(CHUNK, stop - begin);
        for (int64_t i = 0; i < rows.count; i++) {
            const int64_t id = ew_id_at(args[EW_ROWS_EDGE_IDS], begin + i);
            rows.a[i] = id * p->a_stride, rows.b[i] = id * p->b_stride;
        }
        add_chunk(p, args, &rows, run, first, last);
        if (chunks % EW_SUM_CHUNK && begin + CHUNK < stop) continue;
        if (run != totals) add_reals(totals + from, run + from, size);
        run = totals + p->heads * height_of(p) * pitch;
        if (begin + CHUNK < stop) memset(run + from, 0, (size_t)size * sizeof(real));
    }
}

/* From scratch into the type's matrix, or else into `partial`. */
static void store_outer(const ew_matmul_problem *p, const real *totals, int64_t first, int64_t last,
                        elem *matrix, real *partial) {
    for (int64_t k = first, pitch = ew_round_up(p->out, TILE_WIDTH); k < last; k++) {
        const int64_t within = k % height_of(p), at = (k / height_of(p) * p->in + within) * p->out;
        if (within >= p->in) continue;
        if (partial) memcpy(partial + at, totals + k * pitch, (size_t)p->out * sizeof(real));
        for (int64_t o = 0; !partial && o < p->out; o += LANES)
            vec_store_some(matrix + at + o, real_load(totals + k * pitch + o),
                           (int)ew_min(p->out - o, LANES));
    }
}

/* A type costs its rows, and a few more for writing its matrix. A block that has part of a piece's
 * cost takes as large a part of its matrix. */
static void sum_pieces(const ew_matmul_problem *p, void *const *args, ew_block block,
                       real *scratch) {
    const int32_t *offsets = args[EW_ROWS_OFFSETS];
    const int64_t types = p->rows.rows, tiles = p->heads * ew_ceil_div(p->in, TILE_ROWS);
    const int64_t total = p->rows.edges + EW_ROW_COST * types, piece = ew_outer_piece(p);
    const int64_t begin = ew_block_begin(block, total), end = ew_block_end(block, total);
    for (int64_t type = type_at(offsets, types, begin, EW_ROW_COST); type < types; type++)
        for (int64_t start = offsets[type], stop = -1; stop < offsets[type + 1]; start = stop) {
            stop = ew_min(start + piece, offsets[type + 1]);
            const int64_t before = start + EW_ROW_COST * type,
                          cost = stop - start + (stop == offsets[type + 1] ? EW_ROW_COST : 0);
            if (before >= end) return;
            const int64_t first = ew_max(begin - before, 0) * tiles / cost * TILE_ROWS,
                          last = ew_min(end - before, cost) * tiles / cost * TILE_ROWS;
            if (first >= last) continue;
            sum_outer(p, args, scratch, start, stop, first, last);
            store_outer(p, scratch, first, last,
                        (elem *)args[EW_MATMUL_OUT] + type * p->heads * p->in * p->out,
                        ew_degree(offsets, type) > piece
                            ? partial_of(p, args, start, start == offsets[type])
                            : NULL);
        }
}

/* A type with several pieces has a position that is a multiple of their size. */
static void add_pieces(const ew_matmul_problem *p, void *const *args, ew_block block) {
    const int32_t *offsets = args[EW_ROWS_OFFSETS];
    const int64_t size = p->heads * p->in * p->out, piece = ew_outer_piece(p),
                  vectors = ew_ceil_div(size, LANES);
    for (int64_t at = 0, type; at < p->rows.edges; at = ew_round_up(offsets[type + 1], piece)) {
        type = type_at(offsets, p->rows.rows, at, 0);
        if (ew_degree(offsets, type) <= piece) continue;
        const int64_t begin = ew_block_begin(block, vectors) * LANES,
                      end = ew_min(ew_block_end(block, vectors) * LANES, size);
        real *sums = partial_of(p, args, offsets[type], true);
        for (int64_t start = offsets[type] + piece; start < offsets[type + 1]; start += piece)
            add_reals(sums + begin, partial_of(p, args, start, false) + begin, end - begin);
        for (int64_t o = begin; o < end; o += LANES)
            vec_store_some((elem *)args[EW_MATMUL_OUT] + type * size + o, real_load(sums + o),
                           (int)ew_min(end - o, LANES));
    }
}

ew_status VARIANT(outer)(const void *tiling, void *const *args, ew_block block, void *scratch) {
    const ew_outer_tiling *t = tiling;
    if (t->phase == EW_PHASE_MERGE)
        add_pieces(&t->problem, args, block);
    else
        sum_pieces(&t->problem, args, block, scratch);
    return EW_OK;
}
