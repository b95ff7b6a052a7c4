#include "backends/cpu/kernels/dots.h"

typedef struct form {
    bool leaky, extra;
    int vectors; /* the depth, if it is exactly this many vectors; otherwise 0 */
    bool full;   /* there are LANES heads, one straight after another */
} form;

typedef struct head {
    const elem *a, *b, *extra;
    const real *attn;
} head;

INLINE head head_at(form f, head first, int64_t k, int64_t a_step, int64_t b_step, int64_t depth) {
    return (head){first.a + k * a_step, first.b + k * b_step,
                  f.extra ? first.extra + k * depth : NULL,
                  f.leaky ? first.attn + k * depth : NULL};
}

INLINE vec add_term(vec sum, form f, head h, int64_t at, vec slope, const tail *partial) {
    vec a = partial ? vec_load_tail(h.a + at, *partial) : vec_load(h.a + at);
    vec b = partial ? vec_load_tail(h.b + at, *partial) : vec_load(h.b + at);
    if (f.leaky) a += b;
    if (f.extra) a += partial ? vec_load_tail(h.extra + at, *partial) : vec_load(h.extra + at);
    if (!f.leaky) return vec_fma(a, b, sum);
    vec attn = partial ? real_load_tail(h.attn + at, *partial) : real_load(h.attn + at);
    return vec_fma(vec_leaky(a, slope), attn, sum);
}

/* A head's products, not yet summed across lanes. */
INLINE vec products(form f, head h, int64_t depth, vec slope, const tail *rest) {
    vec sum = vec_splat(0);
    if (f.vectors) {
        UNROLL
        for (int64_t j = 0; j < f.vectors; j++) sum = add_term(sum, f, h, j * LANES, slope, NULL);
        return sum;
    }
    int64_t at = 0;
    if (depth >= (int64_t)4 * LANES) {
        vec sums[4] = {sum, sum, sum, sum};
        for (; at + (int64_t)4 * LANES <= depth; at += (int64_t)4 * LANES) {
            UNROLL
            for (int64_t j = 0; j < 4; j++)
                sums[j] = add_term(sums[j], f, h, at + j * LANES, slope, NULL);
        }
        sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (; at + LANES <= depth; at += LANES) sum = add_term(sum, f, h, at, slope, NULL);
    return rest->count ? add_term(sum, f, h, at, slope, rest) : sum;
}

INLINE void fill_tile(real *tile, const dots *shared, stretch edges, form f) {
    const dots d = *shared;
    const int64_t depth = f.vectors ? (int64_t)f.vectors * LANES : d.depth;
    const int64_t heads = f.full ? LANES : d.heads, pitch = f.full ? LANES : d.pitch;
    const int64_t a_step = f.full ? depth : d.a_step, b_step = f.full ? depth : d.b_step;
    const tail rest = tail_of((int)(depth % LANES));
    const vec slope = vec_splat(d.slope);
    for (int64_t i = 0; i < edges.count; tile += LANES) {
        vec sums[LANES];
        if (!f.full) {
            UNROLL
            for (int l = 0; l < LANES; l++) sums[l] = vec_splat(0);
        }
        for (int64_t lane = 0; lane < LANES && (f.full || i < edges.count); lane += pitch, i++) {
            if (edges.ahead && depth) {
                int64_t next = later(edges, i);
                if (!d.a_is_near) prefetch_elems(row_at(&d.a, next), (heads - 1) * a_step + depth);
                if (!d.b_is_near) prefetch_elems(row_at(&d.b, next), (heads - 1) * b_step + depth);
                if (f.extra) prefetch_elems(row_at(&d.extra, next), heads * depth);
            }
            head h = {row_at(&d.a, i), row_at(&d.b, i), f.extra ? row_at(&d.extra, i) : NULL,
                      d.attn};
            if (f.full) {
                UNROLL
                for (int64_t k = 0; k < LANES; k++)
                    sums[k] =
                        products(f, head_at(f, h, k, depth, depth, depth), depth, slope, &rest);
            } else {
                for (int64_t k = 0; k < heads; k++)
                    sums[lane + k] =
                        products(f, head_at(f, h, k, a_step, b_step, depth), depth, slope, &rest);
            }
        }
        real_store(tile, vec_sum_each(sums));
    }
}

INLINE void pick_depth(real *tile, const dots *d, stretch edges, bool leaky) {
    bool full = d->heads == LANES && d->a_step == d->depth && d->b_step == d->depth;
    if (d->extra.base)
        fill_tile(tile, d, edges, (form){leaky, .extra = true});
    else if (d->depth == LANES && full)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 1, .full = true});
    else if (d->depth == (int64_t)2 * LANES && full)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 2, .full = true});
    else if (d->depth == LANES)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 1});
    else if (d->depth == (int64_t)2 * LANES)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 2});
    else if (d->depth == (int64_t)4 * LANES)
        fill_tile(tile, d, edges, (form){leaky, .vectors = 4});
    else
        fill_tile(tile, d, edges, (form){.leaky = leaky});
}

void dots_into(real *tile, const dots *d, stretch edges) {
    if (d->attn)
        pick_depth(tile, d, edges, true);
    else
        pick_depth(tile, d, edges, false);
}
