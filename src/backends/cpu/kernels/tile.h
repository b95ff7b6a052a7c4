/* Tiles: a piece's numbers for one group of heads, as [edges][pitch] reals.
 *
 * Lane l of every vector belongs to head l % pitch, so a number for each head is one vector that
 * repeats with that period. Lanes of heads that do not exist never mix with the others. Lanes past
 * the last edge do, and must be padded with a value that changes nothing. */
#ifndef EW_CPU_TILE_H
#define EW_CPU_TILE_H

#include "backends/cpu/kernels/kernels.h"

typedef struct tile_shape {
    edge_range edges;
    int heads, pitch;
} tile_shape;

INLINE int64_t tile_size(const tile_shape *shape) { return shape->edges.count * shape->pitch; }

INLINE void tile_pad(real *tile, const tile_shape *shape, real padding) {
    if (shape->pitch == LANES) return;
    int64_t size = tile_size(shape), used = size & (LANES - 1);
    real *last = tile + size - used;
    real_store(last,
               vec_select(lane_numbers() < (lane_int)used, real_load(last), vec_splat(padding)));
}

/* Tiles of 2 or 4 edges to a vector are put together in registers, for a load that spans two stores
 * must wait until they, and all before them, have reached the cache. */
INLINE bool tile_holds(const tile_shape *shape, int edges) {
    return LANES > edges && shape->pitch == LANES / edges;
}

/* One number for each head, repeated to fill a vector. */
INLINE vec heads_load(const elem *from, const tile_shape *shape) {
    return vec_repeat(vec_load_some(from, tail_of(shape->heads)), shape->pitch);
}
INLINE vec heads_load_real(const real *from, const tile_shape *shape) {
    return vec_repeat(real_load_tail(from, tail_of(shape->heads)), shape->pitch);
}

/* Here an absent index counts up. A row of fewer heads than the pitch may lie across two lines. */
INLINE const elem *fetch_row(gather from, const tile_shape *shape, int64_t i) {
    if (shape->edges.ahead && from.index) {
        const elem *next = row_at(&from, later(shape->edges, i));
        __builtin_prefetch(next);
        if (shape->heads < shape->pitch) __builtin_prefetch(next + shape->pitch - 1);
    }
    return from.base + ew_id_at(from.index, i) * from.stride;
}

INLINE void gather_joined(real *tile, gather from, tile_shape shape, real padding, int together) {
    const int pitch = shape.pitch = LANES / together;
    const tail heads = tail_of(shape.heads < pitch ? shape.heads : pitch);
    for (int64_t i = 0, count = shape.edges.count; i < count; i += together, tile += LANES) {
        vec rows[4];
        UNROLL
        for (int e = 0; e < together; e++)
            rows[e] = vec_load_tail(fetch_row(from, &shape, ew_min(i + e, count - 1)), heads);
        ivec exists = lane_numbers() < (lane_int)((count - i) * pitch);
        real_store(tile, vec_select(exists, vec_join(rows, together), vec_splat(padding)));
    }
}

INLINE void gather_singly(real *tile, gather from, tile_shape shape, real padding) {
    const tail heads = tail_of(shape.heads);
    for (int64_t i = 0; i < shape.edges.count; i++) {
        const elem *row = fetch_row(from, &shape, i);
        if (shape.pitch == 1)
            tile[i] = elem_load(row);
        else
            real_store(tile + i * shape.pitch, vec_load_some(row, heads));
    }
    tile_pad(tile, &shape, padding);
}

INLINE void tile_gather(real *tile, gather from, const tile_shape *shape, real padding) {
    if (tile_holds(shape, 2))
        gather_joined(tile, from, *shape, padding, 2);
    else if (tile_holds(shape, 4))
        gather_joined(tile, from, *shape, padding, 4);
    else
        gather_singly(tile, from, *shape, padding);
}

/* Writes tile * factor to the rows `index` of a matrix. */
INLINE void tile_scatter(elem *base, int64_t stride, const int32_t *index, const real *tile,
                         vec factor, const tile_shape *shape) {
    const edge_range edges = shape->edges;
    const int64_t pitch = shape->pitch;
    const int heads = shape->heads;
    const tail lanes = tail_of(shape->pitch);
    for (int64_t i = 0; i < edges.count; i++) {
        if (edges.ahead && index) {
            const elem *next = base + index[later(edges, i)] * stride;
            __builtin_prefetch(next, 1);
            if (heads < pitch) __builtin_prefetch(next + heads - 1, 1);
        }
        elem *row = base + ew_id_at(index, i) * stride;
        if (pitch == 1)
            elem_store(row, tile[i] * factor[0]);
        else
            vec_store_some(row, real_load_some(tile + i * pitch, lanes) * factor, heads);
    }
}

INLINE vec tile_max(const real *tile, const tile_shape *shape) {
    vec largest = vec_splat(-INFINITY);
    for (int64_t at = 0, size = tile_size(shape); at < size; at += LANES)
        largest = vec_max(real_load(tile + at), largest);
    return vec_fold_max(largest, shape->pitch);
}

/* What to subtract from logits: their maximum, unless they are all masked. */
INLINE vec shift_for(vec largest) { return vec_keep(largest != -INFINITY, largest); }
INLINE vec inverse_of(vec sum) { return vec_keep(sum != 0, 1 / sum); }

/* Replaces each logit by exp(logit - shift), and returns each head's sum. */
INLINE vec tile_exp(real *tile, vec shift, const tile_shape *shape) {
    vec total = vec_splat(0);
    for (int64_t at = 0, size = tile_size(shape); at < size;) {
        vec sum = vec_splat(0);
        for (int64_t stop = ew_min(at + (int64_t)EW_SUM_CHUNK * LANES, size); at < stop;
             at += LANES) {
            vec power = vec_exp(real_load(tile + at) - shift);
            real_store(tile + at, power);
            sum += power;
        }
        total += sum;
    }
    return vec_fold_sum(total, shape->pitch);
}

/* Each head's sum of a * b, or of a alone if b is NULL. */
INLINE vec tile_sum(const real *a, const real *b, const tile_shape *shape) {
    vec total = vec_splat(0);
    for (int64_t at = 0, size = tile_size(shape); at < size;) {
        vec sum = vec_splat(0);
        for (int64_t stop = ew_min(at + (int64_t)EW_SUM_CHUNK * LANES, size); at < stop;
             at += LANES)
            sum = b ? vec_fma(real_load(a + at), real_load(b + at), sum) : sum + real_load(a + at);
        total += sum;
    }
    return vec_fold_sum(total, shape->pitch);
}

/* Two pieces' statistics, each a vector of maxima and then one of sums, are merged into `held`.
 * Whatever was summed beside them must be multiplied by the factors. */
INLINE void merge_statistics(real *held, const real *next, vec *held_factor, vec *next_factor) {
    vec largest = vec_max(real_load(held), real_load(next));
    *held_factor = vec_exp(real_load(held) - shift_for(largest));
    *next_factor = vec_exp(real_load(next) - shift_for(largest));
    real_store(held, largest);
    real_store(held + LANES,
               real_load(held + LANES) * *held_factor + real_load(next + LANES) * *next_factor);
}

#endif
