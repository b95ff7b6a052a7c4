/* Scatter of single numbers: out[r] = reduce over the i with index[i] == r of value[i].
 *
 * They are added to their rows in less time than sorting would take. Each block runs through one
 * share of the items with a table of [rows] of its own, and the tables are then joined in order.
 * How many there are depends on the problem alone, so the bits do too. */
#include "backends/cpu/kernels/kernels.h"

/* A table has a cell of doubles for each row, and starts as zeros. Its first field is the value.
 * Sums of doubles keep what rounding lost in a second. The last field of a mean is the count, and
 * that of a max or min is one more than the winner. */
enum { EXACT_SUMS = sizeof(real) == sizeof(double) };

INLINE int64_t fields_of(ew_reduce reduce) {
    return reduce >= EW_REDUCE_MAX ? 2 : 1 + EXACT_SUMS + (reduce == EW_REDUCE_MEAN);
}

/* `tag` is what to add to the count, or to put as the winner. */
INLINE void enter(double *cell, ew_reduce reduce, double value, double tag) {
    double held = cell[0];
    if (reduce >= EW_REDUCE_MAX) {
        bool loses = reduce == EW_REDUCE_MAX ? value <= held : value >= held;
        bool stays = (loses | (isnan(held) != 0)) & (cell[1] != 0);
        /* Chosen by address, for the outcome is too random to branch on. */
        double dropped[2], *places[2] = {cell, dropped};
        places[stays][0] = value;
        places[stays][1] = tag;
        return;
    }
    double sum = held + value;
    cell[0] = sum;
    if (EXACT_SUMS) cell[1] += (held - (sum - (sum - held))) + (value - (sum - held));
    if (reduce == EW_REDUCE_MEAN) cell[1 + EXACT_SUMS] += tag;
}

INLINE bool fill_table(const ew_scalar_scatter_problem *shared, void *const *args, double *table,
                       ew_block block, ew_reduce reduce, ew_dtype id_type) {
    const ew_scalar_scatter_problem p = *shared;
    const void *index = args[EW_SCALAR_SCATTER_INDEX];
    const elem *values = args[EW_SCALAR_SCATTER_VALUE];
    memset(table, 0, (size_t)(p.index.bound * fields_of(reduce)) * sizeof *table);
    for (int64_t i = ew_block_begin(block, p.index.count), end = ew_block_end(block, p.index.count);
         i < end; i++) {
        int64_t row = ew_load_id(index, id_type, i * p.index.stride);
        if ((uint64_t)row >= (uint64_t)p.index.bound) return false;
        enter(table + row * fields_of(reduce), reduce, elem_load(values + i * p.stride),
              reduce == EW_REDUCE_MEAN ? 1 : (double)(i + 1));
    }
    return true;
}

INLINE void join_tables(const ew_scalar_scatter_tiling *t, void *const *args, ew_block block,
                        ew_reduce reduce) {
    const int64_t rows = t->problem.index.bound, last = fields_of(reduce) - 1;
    const int64_t begin = ew_block_begin(block, rows), end = ew_block_end(block, rows);
    double *first = args[EW_SCALAR_SCATTER_TABLES];
    for (int64_t table = 1; table < t->tables; table++)
        for (int64_t row = begin; row < end; row++) {
            double *cell = first + row * (last + 1);
            const double *other = cell + table * t->table_size;
            if (reduce >= EW_REDUCE_MAX && other[last] == 0) continue;
            enter(cell, reduce, other[0], other[last]);
            if (reduce < EW_REDUCE_MAX && EXACT_SUMS) cell[1] += other[1];
        }
    elem *out = args[EW_SCALAR_SCATTER_OUT];
    int32_t *winners = args[EW_SCALAR_SCATTER_WINNERS];
    for (int64_t row = begin; row < end; row++) {
        const double *cell = first + row * (last + 1);
        double value = cell[0];
        if (reduce < EW_REDUCE_MAX && EXACT_SUMS && isfinite(cell[1])) value += cell[1];
        if (reduce == EW_REDUCE_MEAN && cell[last] > 0) value /= cell[last];
        elem_store(out + row, (real)value);
        if (reduce >= EW_REDUCE_MAX && winners) winners[row] = (int32_t)(cell[last] - 1);
    }
}

INLINE void run_phase(const ew_scalar_scatter_tiling *t, void *const *args, ew_block block,
                      ew_reduce reduce) {
    if (t->common.phase == EW_PHASE_MERGE) {
        join_tables(t, args, block, reduce);
        return;
    }
    double *table = (double *)args[EW_SCALAR_SCATTER_TABLES] + block.index * t->table_size;
    ((bool *)args[EW_SCALAR_SCATTER_SOUND])[block.index] =
        t->problem.index.dtype == EW_INT32
            ? fill_table(&t->problem, args, table, block, reduce, EW_INT32)
            : fill_table(&t->problem, args, table, block, reduce, EW_INT64);
}

ew_status VARIANT(scalar_scatter)(const void *tiling, void *const *args, ew_block block,
                                  void *scratch) {
    (void)scratch;
    const ew_scalar_scatter_tiling *t = tiling;
    if (t->common.phase == EW_PHASE_REPORT)
        return memchr(args[EW_SCALAR_SCATTER_SOUND], false, (size_t)t->tables)
                   ? ew_ids_blame(&t->problem.index, args[EW_SCALAR_SCATTER_INDEX], "index", NULL)
                   : EW_OK;
    switch (t->problem.reduce) {
    case EW_REDUCE_SUM: run_phase(t, args, block, EW_REDUCE_SUM); break;
    case EW_REDUCE_MEAN: run_phase(t, args, block, EW_REDUCE_MEAN); break;
    case EW_REDUCE_MAX: run_phase(t, args, block, EW_REDUCE_MAX); break;
    default: run_phase(t, args, block, EW_REDUCE_MIN);
    }
    return EW_OK;
}
