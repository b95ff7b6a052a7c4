/* out[e][h] = the sum over d of a[e][h][d] b[e][h][d], for a list of edges; or GATv2's logit, the
 * sum of attn leaky_relu(a + b). Several dots are summed across their lanes at once. */
#include "backends/cpu/kernels/dots.h"

typedef struct form {
    bool leaky, extra;
    int vectors; /* the depth, if it is exactly this many vectors; otherwise 0 */
    bool masked; /* the depth is less than a vector, and not 0 */
    int heads;   /* 0 for any */
} form;

typedef struct head {
    const elem *a, *b, *extra;
    const real *attn;
    const elem *next; /* the same head of a later edge's a, to prefetch on the way */
} head;

INLINE head head_at(form f, head first, int64_t k, int64_t a_step, int64_t b_step, int64_t depth) {
    return (head){first.a + k * a_step, first.b + k * b_step,
                  f.extra ? first.extra + k * depth : NULL, f.leaky ? first.attn + k * depth : NULL,
                  first.next + k * a_step};
}

INLINE vec add_term(vec sum, form f, head h, int64_t at, vec slope, const tail *masked) {
    vec a = masked ? vec_load_tail(h.a + at, *masked) : vec_load(h.a + at);
    vec b = masked ? vec_load_tail(h.b + at, *masked) : vec_load(h.b + at);
    if (f.leaky) a += b;
    if (f.extra) a += masked ? vec_load_tail(h.extra + at, *masked) : vec_load(h.extra + at);
    if (!f.leaky) return vec_fma(a, b, sum);
    vec attn = masked ? real_load_tail(h.attn + at, *masked) : real_load(h.attn + at);
    return vec_fma(vec_leaky(a, slope), attn, sum);
}

/* Adds `count` vectors from `at` on to the four sums in turn. */
INLINE void add_vectors(vec sums[4], form f, head h, int64_t at, int count, vec slope) {
    UNROLL
    for (int64_t j = 0; j < count; j++) {
        if (j * LANES % LINE_ELEMS == 0) __builtin_prefetch(h.next + at + j * LANES);
        sums[j % 4] = add_term(sums[j % 4], f, h, at + j * LANES, slope, NULL);
    }
}

/* A head's products, not yet summed across lanes. */
INLINE vec products(form f, head h, int64_t depth, vec slope, const tail *rest) {
    vec zero = vec_splat(0), sums[4] = {zero, zero, zero, zero};
    if (f.masked) {
        __builtin_prefetch(h.next);
        __builtin_prefetch(h.next + depth - 1);
        return add_term(zero, f, h, 0, slope, rest);
    }
    if (f.vectors && f.vectors <= 4) {
        UNROLL
        for (int64_t j = 0; j < f.vectors; j++) {
            if (j * LANES % LINE_ELEMS == 0) __builtin_prefetch(h.next + j * LANES);
            sums[0] = add_term(sums[0], f, h, j * LANES, slope, NULL);
        }
        return sums[0];
    }
    int64_t at = 0;
    for (; at + (int64_t)8 * LANES <= depth; at += (int64_t)8 * LANES)
        add_vectors(sums, f, h, at, 8, slope);
    if (at < depth) {
        UNROLL
        for (int halvings = 0; halvings < 3; halvings++) {
            int count = 4 >> halvings;
            if (!(depth & (int64_t)count * LANES)) continue;
            add_vectors(sums, f, h, at, count, slope);
            at += (int64_t)count * LANES;
        }
        __builtin_prefetch(h.next + depth - 1);
        if (rest->count) sums[3] = add_term(sums[3], f, h, at, slope, rest);
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* What is not prefetched on the way through a's row. */
INLINE void prefetch_others(const dots *d, const gather *b, int64_t i, int64_t b_count) {
    if (d->written) __builtin_prefetch(row_at(d->written, i), 1);
    if (d->b_is_far && b_count) prefetch_elems(row_at(b, i), b_count);
    if (d->b_in_runs) __builtin_prefetch(row_at(b, i) + ew_min(i % 8 * LINE_ELEMS, b_count));
}

/* Adds the products of `count` vectors from `at` on, where runs of edges share b: as much of it as
 * fits stays in registers. A later run's b is prefetched whole at the start of each run, which
 * serves short runs, and a line at each edge, which serves long ones. */
INLINE void add_by_runs(vec *sums, const dots *d, const edge_range *edges, int64_t at, int count) {
    const gather a = {d->a->base + at, d->a->stride, d->a->index},
                 b = {d->b->base + at, d->b->stride, d->b->index};
    const gather written = *d->written;
    const int64_t total = edges->count, ahead = lookahead(*edges, total);
    for (int64_t i = 0; i < total;) {
        int32_t node = b.index[i];
        const elem *shared = row_at(&b, i), *later_shared = row_at(&b, i + ahead);
        vec own[EW_DOUBLE_PANEL];
        UNROLL
        for (int64_t j = 0; j < count; j++) {
            if (j * LANES % LINE_ELEMS == 0) __builtin_prefetch(later_shared + j * LANES);
            own[j] = vec_load(shared + j * LANES);
        }
        do {
            const elem *row = row_at(&a, i), *next = row_at(&a, i + ahead);
            __builtin_prefetch(row_at(&written, i), 1);
            __builtin_prefetch(row_at(&b, i + ahead) + (i * LINE_ELEMS & (count * LANES - 1)));
            vec pair[2] = {at ? sums[i] : vec_splat(0), vec_splat(0)};
            UNROLL
            for (int64_t j = 0; j < count; j++) {
                if (j * LANES % LINE_ELEMS == 0) __builtin_prefetch(next + j * LANES);
                pair[j % 2] = vec_fma(vec_load(row + j * LANES), own[j], pair[j % 2]);
            }
            sums[i++] = pair[0] + pair[1];
        } while (i < total && b.index[i] == node);
    }
}

/* One head of whole panels. */
static void fill_by_runs(real *tile, const dots *d, const edge_range *edges) {
    const int64_t total = edges->count, step = (int64_t)EW_DOUBLE_PANEL * LANES;
    vec sums[EW_BATCH + LANES];
    int64_t at = 0;
    for (; at + step <= d->depth; at += step) add_by_runs(sums, d, edges, at, EW_DOUBLE_PANEL);
    if (at < d->depth) add_by_runs(sums, d, edges, at, EW_PANEL);
    for (int64_t i = total; i % LANES; i++) sums[i] = vec_splat(0);
    for (int64_t i = 0; i < total; i += LANES) real_store(tile + i, vec_sum_each(sums + i));
}

/* Heads that lie one straight after another and fill their share of a vector. Past the last edge it
 * takes that one again, which costs less than a branch. */
INLINE void fill_packed(real *tile, const dots *shared, const edge_range *shared_edges, form f) {
    const dots d = *shared;
    const edge_range edges = *shared_edges;
    const gather a = *d.a, b = *d.b;
    const bool prefetches = d.written || d.b_is_far || d.b_in_runs;
    const int64_t depth = (int64_t)f.vectors * LANES, ahead = lookahead(edges, edges.count);
    const vec slope = vec_splat(d.slope);
    for (int64_t first = 0; first < edges.count; first += LANES / f.heads, tile += LANES) {
        vec sums[LANES];
        UNROLL
        for (int64_t e = 0; e < LANES / f.heads; e++) {
            int64_t i = ew_min(first + e, edges.count - 1);
            if (prefetches) prefetch_others(&d, &b, i + ahead, f.heads * depth);
            head h = {row_at(&a, i), row_at(&b, i), NULL, d.attn, row_at(&a, i + ahead)};
            UNROLL
            for (int64_t k = 0; k < f.heads; k++)
                sums[e * f.heads + k] =
                    products(f, head_at(f, h, k, depth, depth, depth), depth, slope, NULL);
        }
        vec all = vec_sum_each(sums);
        ivec exists = lane_numbers() < (lane_int)((edges.count - first) * f.heads);
        real_store(tile, f.heads == LANES ? all : vec_keep(exists, all));
    }
}

INLINE void fill_tile(real *tile, const dots *shared, const edge_range *shared_edges, form f) {
    const dots d = *shared;
    const edge_range edges = *shared_edges;
    const gather a = *d.a, b = *d.b;
    const bool prefetches = d.written || d.b_is_far || d.b_in_runs;
    const int64_t depth = f.vectors ? (int64_t)f.vectors * LANES : d.depth;
    const int64_t heads = f.heads ? f.heads : d.heads, pitch = f.heads ? f.heads : d.pitch;
    const int64_t ahead = lookahead(edges, edges.count);
    const tail rest = tail_of((int)(depth % LANES));
    const vec slope = vec_splat(d.slope);
    for (int64_t i = 0; i < edges.count; tile += LANES) {
        vec sums[LANES];
        if (heads < pitch || (edges.count - i) * pitch < LANES) {
            UNROLL
            for (int l = 0; l < LANES; l++) sums[l] = vec_splat(0);
        }
        for (int64_t lane = 0; lane < LANES && i < edges.count; lane += pitch, i++) {
            if (prefetches) prefetch_others(&d, &b, i + ahead, (heads - 1) * d.b_step + depth);
            if (f.extra && depth) prefetch_elems(row_at(d.extra, i + ahead), heads * depth);
            head h = {row_at(&a, i), row_at(&b, i), f.extra ? row_at(d.extra, i) : NULL, d.attn,
                      row_at(&a, i + ahead)};
            for (int64_t k = 0; k < heads; k++)
                sums[lane + k] =
                    products(f, head_at(f, h, k, d.a_step, d.b_step, depth), depth, slope, &rest);
        }
        real_store(tile, vec_sum_each(sums));
    }
}

INLINE void pick_depth(real *tile, const dots *d, const edge_range *edges, bool leaky) {
    bool adjacent = d->heads > 1 && d->a_step == d->depth && d->b_step == d->depth;
    int packed = adjacent && d->heads == d->pitch ? d->heads : -1;
    int64_t vectors = d->depth % LANES ? 0 : d->depth / LANES;
    bool masked = d->depth > 0 && d->depth < LANES;
    if (d->extra)
        fill_tile(tile, d, edges, (form){leaky, .extra = true});
    else if (vectors == 1 && packed == LANES)
        fill_packed(tile, d, edges, (form){leaky, .vectors = 1, .heads = LANES});
    else if (vectors == 2 && packed == LANES)
        fill_packed(tile, d, edges, (form){leaky, .vectors = 2, .heads = LANES});
    else if (vectors == 1 && packed == LANES / 2)
        fill_packed(tile, d, edges, (form){leaky, .vectors = 1, .heads = LANES / 2});
    else if (vectors == 2 && packed == LANES / 2)
        fill_packed(tile, d, edges, (form){leaky, .vectors = 2, .heads = LANES / 2});
    else if (vectors == 1 && LANES > 8 && packed == LANES / 4)
        fill_packed(tile, d, edges, (form){leaky, .vectors = 1, .heads = LANES / 4});
    else if (vectors == 1 && d->pitch == 1 && !leaky)
        fill_tile(tile, d, edges, (form){.vectors = 1, .heads = 1});
    else if (vectors == 2 && d->pitch == 1 && !leaky)
        fill_tile(tile, d, edges, (form){.vectors = 2, .heads = 1});
    else if (vectors == 1)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 1});
    else if (vectors == 2)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 2});
    else if (vectors == 4 && d->pitch == 1 && !leaky)
        fill_tile(tile, d, edges, (form){.vectors = 4, .heads = 1});
    else if (vectors == 4)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 4});
    else if (d->pitch == 1 && d->written && vectors && vectors % EW_PANEL == 0 && !leaky)
        fill_by_runs(tile, d, edges);
    else if (d->pitch == 1 && masked && !leaky)
        fill_tile(tile, d, edges, (form){.masked = true, .heads = 1});
    else if (masked)
        fill_tile(tile, d, edges, (form){leaky, .masked = true});
    else if (d->pitch == 1 && !leaky)
        fill_tile(tile, d, edges, (form){.heads = 1});
    else
        fill_tile(tile, d, edges, (form){.leaky = leaky});
}

void dots_into(real *tile, const dots *d, const edge_range *edges) {
    if (d->attn)
        pick_depth(tile, d, edges, true);
    else
        pick_depth(tile, d, edges, false);
}
