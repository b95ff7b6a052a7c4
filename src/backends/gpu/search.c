/* The launches of a neighbour search. kernels/points.cl describes the index. */
#include "backends/gpu/gpu.h"

_Static_assert((int)EW_GPU_KEYS == (int)EW_SEARCH_ARGS, "they follow the problem's arguments");

/* Sorting takes about a hundred launches, in which time a lane reads a small part through. Beyond a
 * few dimensions, boxes around the first three prune nothing. */
enum { LARGEST_UNSORTED = 2048, DEEPEST_SORTED = 8 };

typedef struct search {
    ew_context *context;
    const ew_search_problem *p;
    ew_gpu_search_tiling t;
    ew_ref args[EW_GPU_SEARCH_ARGS];
} search;

static void launch(search *s, ew_gpu_family family, int32_t step, int64_t lanes) {
    s->t.step = step, s->t.count = lanes, s->t.stride = s->p->strides[s->t.side];
    uint64_t read_only = 15 << EW_SEARCH_POSITIONS | 1 << EW_SEARCH_LATTICES | 1 << EW_SEARCH_PICKS;
    ew_gpu_job job = {family, &s->t.variant, sizeof s->t, s->args, EW_GPU_SEARCH_ARGS, ~read_only};
    ew_gpu_launch(s->context, &job, lanes, 0);
}

static void sort_by(const search *s, int arg, int64_t keys, ew_ref order, ew_ref payload,
                    ew_ref carried) {
    ew_gpu_group(s->context, &(ew_group_problem){s->p->points[s->t.side], keys},
                 (ew_ref[]){s->args[arg], {0}, order, payload, carried});
}

static void sort_points(search *s) {
    const int64_t points = s->p->points[s->t.side];
    ew_ref *args = s->args, none = {0};
    for (int a = EW_GPU_KEYS; a <= EW_GPU_ORDER; a++)
        args[a] = ew_context_workspace(s->context, 4 * points);
    for (s->t.level = 0; s->t.level < 3; s->t.level++) {
        launch(s, EW_GPU_INDEX_POINTS, EW_POINTS_KEYS, points);
        sort_by(s, EW_GPU_KEYS, INT64_C(1) << 31, args[EW_GPU_ORDER], none, none);
        launch(s, EW_GPU_INDEX_POINTS, EW_POINTS_RANKS, points);
    }
    sort_by(s, EW_GPU_CODES, 1 << 30, args[EW_GPU_ORDER], none, none);
    if (s->p->parts == 1) return;
    launch(s, EW_GPU_INDEX_POINTS, EW_POINTS_PARTS, points);
    ew_ref by_part = ew_context_workspace(s->context, 4 * points);
    sort_by(s, EW_GPU_KEYS, s->p->parts, args[EW_GPU_CODES], args[EW_GPU_ORDER], by_part);
    args[EW_GPU_ORDER] = by_part;
}

static void build(search *s) {
    const ew_search_problem *p = s->p;
    for (s->t.side = 0; s->t.side < 2 - p->one_set; s->t.side++) {
        if (s->t.sorted && p->points[s->t.side]) sort_points(s);
        launch(s, EW_GPU_INDEX_POINTS, EW_POINTS_TILES, ew_tile_count(p, s->t.side) * EW_TILE);
    }
    s->t.side = EW_SRC, s->t.level = 0;
    while ((int64_t)EW_TILE << s->t.level < p->largest[EW_SRC]) s->t.level++;
    for (; s->t.sorted && s->t.level >= 0; s->t.level--)
        launch(s, EW_GPU_INDEX_POINTS, EW_POINTS_BOXES, 2 * ew_tile_count(p, EW_SRC));
}

void ew_gpu_search(ew_context *context, const ew_search_problem *p, const ew_ref *given) {
    search s = {context,
                p,
                {{(int32_t)p->dtype, 1, 1, 1},
                 ew_gpu_number_of(p->squared_cutoff),
                 .rows = ew_tile_rows(p),
                 .depth = p->depth,
                 .lattice_stride = p->lattice_stride,
                 .parts = (int32_t)p->parts,
                 .limit = (int32_t)p->limit,
                 .skip_self = p->skip_self,
                 .periodic = p->periodic,
                 .nearest = p->nearest,
                 .sorted = p->largest[EW_SRC] > LARGEST_UNSORTED && p->depth <= DEEPEST_SORTED,
                 .counting = p->stage == EW_STAGE_COUNT}};
    memcpy(s.args, given, EW_SEARCH_ARGS * sizeof *given);
    const int64_t size = ew_dtype_size(p->dtype), tiles = ew_tile_count(p, EW_SRC);
    if (p->stage == EW_STAGE_INDEX) return build(&s);
    if (p->stage == EW_STAGE_FARTHEST) {
        s.args[EW_GPU_KEYS] = ew_context_workspace(context, size * EW_TILE * tiles);
        s.args[EW_GPU_CODES] = ew_context_workspace(context, 3 * size * tiles);
        return launch(&s, EW_GPU_FARTHEST, 0, p->parts * EW_TEAM);
    }
    if (p->stage == EW_STAGE_FILL) {
        s.args[EW_GPU_KEYS] = ew_context_workspace(context, size * p->pairs);
        s.args[EW_GPU_CODES] = ew_context_workspace(context, 4 * p->pairs);
    }
    s.t.side = EW_DST;
    launch(&s, EW_GPU_SEARCH, 0, ew_tile_count(p, EW_DST) * EW_TILE);
}
