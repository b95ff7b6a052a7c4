/* What the kernels of one build have in common. This folder is compiled once for each instruction
 * set and dtype.
 *
 * A hot loop is an always-inline function whose shape is in its arguments, and thin wrappers pass
 * constants. The general case is the same function, with arguments known only at run time. */
#ifndef EW_CPU_KERNELS_H
#define EW_CPU_KERNELS_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/vec.h"
#include "backends/cpu/tiling.h"

#define KERNEL_OF(name, type, count) ew_host_kernel VARIANT(name);
EW_CPU_KERNEL_LIST(KERNEL_OF)

enum { LINE_ELEMS = EW_CACHE_LINE / sizeof(elem) };

/* The rows that a list of edges reads: edge i's starts at base + index[i] * stride. A stride of 0
 * gives them all the same one. */
typedef struct gather {
    const elem *base; /* NULL when the operand is absent */
    int64_t stride;
    const int32_t *index;
} gather;

/* How many edges there are, and how far their index may be read beyond them to prefetch. */
typedef struct edge_range {
    int64_t count, last, ahead;
} edge_range;

/* The empty statement stops the compiler from folding the row's address into each vector's offset,
 * which would cost an instruction and a register for every one of them. */
INLINE const elem *row_at(const gather *g, int64_t i) {
    const elem *row = g->base + g->index[i] * g->stride;
    __asm__("" : "+r"(row));
    return row;
}

/* How far ahead every edge before `end` may look. */
INLINE int64_t lookahead(edge_range edges, int64_t end) {
    return ew_min(edges.ahead, edges.last + 1 - end);
}

INLINE int64_t later(edge_range edges, int64_t i) { return i + lookahead(edges, edges.count); }

/* `count` elements, at least one. */
INLINE void prefetch_elems(const elem *first, int64_t count) {
    __builtin_prefetch(first + count - 1);
    for (int64_t d = 0; d < count - 1; d += LINE_ELEMS) __builtin_prefetch(first + d);
}

INLINE bool may_stream(const ew_cpu_common *common, const void *out) {
    return common->stream && (uintptr_t)out % EW_CACHE_LINE == 0;
}

INLINE void add_reals(real *into, const real *from, int64_t count) {
    int64_t d = 0;
    for (; d + LANES <= count; d += LANES)
        real_store(into + d, real_load(into + d) + real_load(from + d));
    for (; d < count; d++) into[d] += from[d];
}

/* Sums longer than EW_SUM_CHUNK go chunk by chunk into a total. Few are, so the total must not take
 * registers from the loop: the empty statement makes the compiler keep it in memory. */
typedef struct chunk_total {
    vec sums[EW_DOUBLE_PANEL];
} chunk_total;

INLINE void begin_chunks(chunk_total *total) { __asm__("" : "=m"(*total)); }

/* After each chunk: leaves zeros in `sums` for the next one, or after the last the whole sum. */
INLINE void end_chunk(vec *sums, chunk_total *total, int count, bool first, bool last) {
    if (__builtin_expect(first && last, 1)) return;
    if (!first) {
        UNROLL
        for (int j = 0; j < count; j++) sums[j] += total->sums[j];
    }
    if (last) return;
    UNROLL
    for (int j = 0; j < count; j++) {
        total->sums[j] = sums[j];
        sums[j] = vec_splat(0);
    }
}

#endif
