/* The launches of a neighbour search. */
#include "backends/cpu/search.h"

#include "backends/cpu/cpu.h"

enum { CYCLES_TO_WRAP = 20, CYCLES_TO_BUILD = 100, CYCLES_TO_SEARCH = 300, SMALLEST_GRAIN = 2048 };

static void add(ew_context *context, int kernel, const ew_search_tiling *t, const ew_ref *args,
                int64_t cycles, int64_t scratch_reals) {
    ew_dtype dtype = t->problem.dtype;
    ew_context_add(context, &(ew_launch){&ew_cpu_kernels(context->backend, dtype)[kernel],
                                         ew_block_count(context->capabilities.workers, cycles),
                                         scratch_reals * ew_dtype_size(dtype), EW_TILING(*t), args,
                                         EW_SEARCH_CPU_ARGS});
}

static void build(ew_context *context, ew_search_tiling t, const ew_ref *args) {
    const int64_t points = t.problem.points[t.side], workers = context->capabilities.workers;
    t.grain = workers == 1 ? points : ew_max(points / (4 * workers), SMALLEST_GRAIN);
    t.level = EW_LEVEL_WRAP;
    add(context, EW_CPU_kd_tree, &t, args, points * CYCLES_TO_WRAP, 0);
    /* A split leaves at most a tile more than half on one side. */
    t.level = 0;
    for (int64_t size = t.problem.largest[t.side]; size > t.grain;
         size = size / 2 + EW_TILE, t.level++)
        add(context, EW_CPU_kd_tree, &t, args, points * CYCLES_TO_BUILD, 0);
    t.level = EW_LEVEL_REST;
    add(context, EW_CPU_kd_tree, &t, args,
        ew_size_product(points, CYCLES_TO_BUILD + t.problem.depth), 0);
}

void ew_cpu_search(ew_context *context, const ew_search_problem *p, const ew_ref *given) {
    const int64_t size = ew_dtype_size(p->dtype), lanes = context->capabilities.vector_bytes / size;
    ew_search_tiling t = {*p};
    ew_ref args[EW_SEARCH_CPU_ARGS] = {0};
    memcpy(args, given, EW_SEARCH_ARGS * sizeof *args);
    if (p->stage == EW_STAGE_INDEX) {
        args[EW_SEARCH_POINTS] =
            ew_context_workspace(context, 4 * size * ew_max(p->points[EW_SRC], p->points[EW_DST]));
        for (; t.side < 2 - p->one_set; t.side++) build(context, t, args);
    } else if (p->stage == EW_STAGE_FARTHEST) {
        int64_t tiles = ew_tile_count(p, EW_SRC);
        args[EW_SEARCH_POINTS] = ew_context_workspace(context, tiles * EW_TILE * size);
        args[EW_SEARCH_WINNERS] =
            ew_context_workspace(context, tiles * EW_BOXES_PER_TILE * 4 * size);
        add(context, EW_CPU_farthest, &t, args, p->parts > 1 ? p->pairs * CYCLES_TO_SEARCH : 0, 0);
    } else {
        /* Beyond three dimensions, little can be pruned. */
        int64_t each = CYCLES_TO_SEARCH + p->images +
                       ew_size_product(p->largest[EW_SRC], ew_tile_rows(p) - 3) / lanes;
        t.candidates = ew_min(lanes * p->max_degree, p->pairs) + EW_LEAF;
        add(context, EW_CPU_search, &t, args, ew_size_product(p->points[EW_DST], each),
            p->stage == EW_STAGE_FILL ? t.candidates * 2 * EW_CANDIDATE : 0);
    }
}
