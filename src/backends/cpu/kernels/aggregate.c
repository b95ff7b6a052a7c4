/* sums[h][d] = the sum over a piece's edges e of weights[e][h] x[e][h][d]. For each panel of the
 * [heads][depth] row it walks all the edges, with the sums in registers. */
#include "backends/cpu/kernels/aggregate.h"

#include "backends/cpu/kernels/message.h"

head_panels cut_heads(panel *room, int heads, int64_t depth) {
    ew_broadcast shape = {2, {heads, (int32_t)depth}, {{(int32_t)depth, 1}, {1, 0}}};
    head_panels cut = {room, 0, (int)ew_min(depth, LANES)};
    for (panel_cursor cursor = panels_of(&shape); next_panel(&cursor, EW_PANEL, &room[cut.count]);)
        cut.count++;
    return cut;
}

INLINE void sum_panel(real *sums, const real *weights, const tile_shape *shape, const panel *p,
                      int lanes, const gather *rows, const gather *extra, int64_t ahead, form f) {
    const edge_range edges = shape->edges;
    gather x = *rows;
    const int64_t pitch = shape->pitch;
    const tail rest = tail_of(f.masked ? lanes : LANES);
    x.base += origin(p->a, f.spread);
    weights += origin(p->b, f.spread);
    vec acc[EW_PANEL];
    chunk_total total;
    begin_chunks(&total);
    UNROLL
    for (int j = 0; j < f.count; j++) acc[j] = vec_splat(0);
    for (int64_t at = 0, stop; at < edges.count; at = stop) {
        stop = ew_min(at + EW_SUM_CHUNK, edges.count);
        for (int64_t i = at; i < stop; i++) {
            if (ahead) prefetch_panel(row_at(&x, i + ahead), p->a, f.count, f.spread, rest.count);
            const real *weight = weights + i * pitch;
            const elem *row = row_at(&x, i), *more = extra ? row_at(extra, i) : NULL;
            UNROLL
            for (int j = 0; j < f.count; j++) {
                vec m = load_vector(row + vector_offset(p->a, f.spread, j), f.masked, rest);
                if (extra) m += load_vector(more + p->a[j], f.masked, rest);
                acc[j] = vec_fma(m, vec_splat(weight[scalar_offset(p->b, f.spread, j)]), acc[j]);
            }
        }
        end_chunk(acc, &total, f.count, at == 0, stop == edges.count);
    }
    /* In ascending order, so that each vector overwrites the spare lanes of the last. */
    UNROLL
    for (int j = 0; j < f.count; j++)
        real_store(sums + origin(p->out, f.spread) + vector_offset(p->out, f.spread, j), acc[j]);
}

void aggregate(real *sums, const real *weights, const tile_shape *shape, const head_panels *cut,
               const gather *x, const gather *extra, bool prefetch) {
    int64_t ahead = prefetch ? lookahead(shape->edges, shape->edges.count) : 0;
    int lanes = cut->lanes;
    bool masked = lanes < LANES;
    for (const panel *p = cut->panels; p < cut->panels + cut->count; p++) {
        if (extra)
            sum_panel(sums, weights, shape, p, lanes, x, extra, ahead, (form){8, .masked = masked});
        else if (p->spread == 1)
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){8, .spread = 1});
        else if (p->spread == 2)
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){8, .spread = 2});
        else if (p->spread == 4)
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){8, .spread = 4});
        else if (p->spread == 8 && p->count == 8)
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){8, .spread = 8});
        else if (p->count == 1)
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){1, .masked = masked});
        else if (p->count == 2)
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){2, .masked = masked});
        else if (p->count <= 4)
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){4, .masked = masked});
        else
            sum_panel(sums, weights, shape, p, lanes, x, NULL, ahead, (form){8, .masked = masked});
    }
}

/* Over the vectors of a panel from `first` on: two sums each leave registers for half of them. */
INLINE void sum_slopes(real *slopes, real *values, const real *weights, const tile_shape *shape,
                       const panel *p, int first, const dots *logits, int lanes, bool extra) {
    const gather first_rows = *logits->a, second_rows = *logits->b;
    const vec slope = vec_splat(logits->slope);
    enum { HALF = EW_PANEL / 2 };
    const tail rest = tail_of(lanes);
    vec acc[EW_PANEL];
    chunk_total total;
    begin_chunks(&total);
    UNROLL
    for (int j = 0; j < EW_PANEL; j++) acc[j] = vec_splat(0);
    for (int64_t at = 0, stop; at < shape->edges.count; at = stop) {
        stop = ew_min(at + EW_SUM_CHUNK, shape->edges.count);
        for (int64_t i = at; i < stop; i++) {
            const elem *a = row_at(&first_rows, i), *b = row_at(&second_rows, i);
            UNROLL
            for (int j = 0; j < HALF; j++) {
                int32_t d = p->a[first + j];
                vec z = vec_load_some(a + d, rest) + vec_load_some(b + d, rest);
                if (extra) z += vec_load_some(row_at(logits->extra, i) + d, rest);
                vec weight = vec_splat(weights[i * shape->pitch + p->b[first + j]]);
                weight = vec_select(z > 0, weight, weight * slope);
                acc[j] += weight;
                acc[HALF + j] = vec_fma(weight, z, acc[HALF + j]);
            }
        }
        end_chunk(acc, &total, EW_PANEL, at == 0, stop == shape->edges.count);
    }
    UNROLL
    for (int j = 0; j < HALF; j++) {
        real_store(slopes + p->out[first + j], acc[j]);
        real_store(values + p->out[first + j], acc[HALF + j]);
    }
}

void aggregate_slopes(real *slopes, real *values, const real *weights, const tile_shape *shape,
                      const head_panels *cut, const dots *logits) {
    for (const panel *p = cut->panels; p < cut->panels + cut->count; p++)
        for (int first = 0; first < p->count; first += EW_PANEL / 2) {
            if (cut->lanes == LANES && !logits->extra)
                sum_slopes(slopes, values, weights, shape, p, first, logits, LANES, false);
            else
                sum_slopes(slopes, values, weights, shape, p, first, logits, cut->lanes,
                           logits->extra != NULL);
        }
}
