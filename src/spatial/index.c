#include "spatial/index.h"

#include <math.h>

#include "call/stage.h"
#include "spatial/lattice.h"

static const char *const names[] = {"pos", "queries"};

static ew_status expect_wide(const char *name, const ew_tensor *tensor) {
    if (tensor->dtype == EW_FLOAT32 || tensor->dtype == EW_FLOAT64) return EW_OK;
    return EW_FAIL(EW_ERROR_DTYPE, "%s must be float32 or float64, got %s", name,
                   ew_dtype_name(tensor->dtype));
}

static ew_status check_positions(const ew_runtime *runtime, const char *name, const ew_tensor *t) {
    EW_TRY(ew_tensor_check_anywhere(name, t));
    EW_TRY(ew_tensor_expect_on(name, t, ew_runtime_device(runtime)));
    if (t->rank == 2) return expect_wide(name, t);
    return EW_FAIL(EW_ERROR_SHAPE, "%s must have shape [points, dimensions], got %s", name,
                   ew_tensor_shape_text(t).text);
}

static int64_t parts_of(const ew_points *points) { return points->offsets ? points->parts : 1; }

static ew_status read_bounds(const ew_points *points, int side, ew_point_index *index) {
    ew_search_problem *p = &index->problem;
    const int64_t count = p->points[side], whole[] = {0, count};
    const int64_t *offsets = points->offsets ? points->offsets : whole;
    bool rising = offsets[0] == 0 && offsets[p->parts] == count;
    for (int64_t part = 0; rising && part < p->parts; part++) {
        rising = offsets[part] <= offsets[part + 1];
        index->bounds[side][part] = (int32_t)offsets[part];
        if (rising) p->largest[side] = ew_max(p->largest[side], offsets[part + 1] - offsets[part]);
    }
    index->bounds[side][p->parts] = (int32_t)count;
    if (rising) return ew_check_count("the points and parts", ew_tile_count(p, side) * EW_TILE);
    return EW_FAIL(EW_ERROR_INDEX, "the offsets of %s must rise from 0 to its %" PRId64 " points",
                   names[side], count);
}

ew_status ew_index_open(const ew_runtime *runtime, const ew_points *sources,
                        const ew_points *queries, ew_point_index *index) {
    *index = (ew_point_index){{.one_set = !queries, .images = 1, .limit = EW_MAX_COUNT}};
    EW_REQUIRE(sources);
    ew_search_problem *p = &index->problem;
    const ew_points *sets[] = {sources, queries ? queries : sources};
    for (int side = 0; side < 2; side++) {
        EW_TRY(check_positions(runtime, names[side], sets[side]->positions));
        index->positions[side] = sets[side]->positions;
        p->points[side] = index->positions[side]->shape[0];
    }
    ew_tensor expected = ew_with_rows(sources->positions, p->points[EW_DST]);
    EW_TRY(ew_tensor_expect(names[EW_DST], index->positions[EW_DST], &expected));
    p->dtype = expected.dtype, p->depth = expected.shape[1], p->parts = parts_of(sources);
    EW_TRY(ew_check_count("the number of parts", p->parts));
    if (parts_of(sets[EW_DST]) != p->parts)
        return EW_FAIL(EW_ERROR_SHAPE,
                       "queries must have the %" PRId64 " parts of pos, got %" PRId64, p->parts,
                       parts_of(sets[EW_DST]));
    index->bounds[EW_SRC] =
        ew_allocate(ew_allocator_of(runtime), 4 * (2 * (p->parts + 1) + p->points[EW_DST] + 1));
    if (!index->bounds[EW_SRC]) return EW_ERROR_MEMORY;
    index->bounds[EW_DST] = index->bounds[EW_SRC] + p->parts + 1;
    index->offsets = index->bounds[EW_DST] + p->parts + 1;
    for (int side = 0; side < 2; side++) EW_TRY(read_bounds(sets[side], side, index));
    return EW_OK;
}

void ew_index_close(const ew_runtime *runtime, ew_point_index *index) {
    ew_release(ew_allocator_of(runtime), index->bounds[EW_SRC]);
    ew_release(ew_allocator_of(runtime), index->lattices);
    ew_tensor_release(runtime, &index->memory);
}

/* Of a tensor on the host, by its last three indices. */
static double number_at(const ew_tensor *t, int64_t part, int64_t row, int64_t column) {
    int64_t at = (t->rank == 3 ? part * t->strides[0] : 0) + row * t->strides[t->rank - 2] +
                 column * t->strides[t->rank - 1];
    union {
        float narrow;
        double wide;
    } value;
    int64_t size = ew_dtype_size(t->dtype);
    memcpy(&value, (const char *)ew_tensor_address(t) + at * size, (size_t)size);
    return t->dtype == EW_FLOAT32 ? value.narrow : value.wide;
}

static ew_status check_lattice(const ew_search_problem *p, const ew_lattice *lattice) {
    const ew_tensor *cells = lattice->cells;
    EW_TRY(ew_tensor_check("cell", cells));
    EW_TRY(expect_wide("cell", cells));
    bool each = cells->rank == 3;
    if (cells->rank != 2 + each || cells->shape[each] != 3 || cells->shape[each + 1] != 3 ||
        (each && cells->shape[0] != p->parts))
        return EW_FAIL(EW_ERROR_SHAPE, "cell must have shape [3, 3] or [%" PRId64 ", 3, 3], got %s",
                       p->parts, ew_tensor_shape_text(cells).text);
    if (lattice->periodic && lattice->periodic_count != 1 && lattice->periodic_count != p->parts)
        return EW_FAIL(EW_ERROR_SHAPE,
                       "periodic must be for all parts or for each of the %" PRId64
                       ", got %" PRId64,
                       p->parts, lattice->periodic_count);
    if (p->depth == 3) return EW_OK;
    return EW_FAIL(EW_ERROR_SHAPE, "with a cell, pos must have 3 dimensions, got %" PRId64,
                   p->depth);
}

static int64_t lattice_count(const ew_search_problem *p) {
    return p->lattice_stride ? p->parts : 1;
}

static int64_t lattice_bytes(const ew_search_problem *p) {
    return lattice_count(p) * EW_LATTICE_FIELDS * ew_dtype_size(p->dtype);
}

ew_status ew_index_set_lattice(const ew_runtime *runtime, const ew_lattice *lattice, double cutoff,
                               ew_point_index *index) {
    ew_search_problem *p = &index->problem;
    EW_TRY(check_lattice(p, lattice));
    bool each = lattice->periodic && lattice->periodic_count != 1;
    p->periodic = true;
    p->lattice_stride = each || lattice->cells->rank == 3 ? EW_LATTICE_FIELDS : 0;
    if (!(index->lattices = ew_allocate(ew_allocator_of(runtime), lattice_bytes(p))))
        return EW_ERROR_MEMORY;
    for (int64_t part = 0; part < lattice_count(p); part++) {
        double cell[9], table[EW_LATTICE_FIELDS];
        for (int i = 0; i < 9; i++) cell[i] = number_at(lattice->cells, part, i / 3, i % 3);
        int64_t images = 0;
        unsigned axes = lattice->periodic ? lattice->periodic[each ? part : 0] : 7;
        if (ew_lattice_describe(cell, axes, cutoff, table, &images) != EW_OK) {
            char why[EW_MESSAGE_BYTES / 2];
            (void)snprintf(why, sizeof why, "%s", ew_last_error());
            return p->lattice_stride ? EW_FAIL(EW_ERROR_ARGUMENT, "cell %" PRId64 " %s", part, why)
                                     : EW_FAIL(EW_ERROR_ARGUMENT, "cell %s", why);
        }
        p->images = ew_max(p->images, images);
        for (int64_t f = 0, at = part * EW_LATTICE_FIELDS; f < EW_LATTICE_FIELDS; f++, at++) {
            if (p->dtype == EW_FLOAT32)
                ((float *)index->lattices)[at] = (float)table[f];
            else
                ((double *)index->lattices)[at] = table[f];
        }
    }
    return EW_OK;
}

static bool is_on_host(const ew_point_index *index) {
    return index->positions[EW_SRC]->device.kind == EW_DEVICE_CPU;
}

static ew_status allocate(const ew_runtime *runtime, ew_point_index *index) {
    /* Enough for a couple of hundred neighbours a query. What is not needed is never touched. */
    enum { NOTES_PER_QUERY = 768, MOST_NOTES = 256 << 20 };
    ew_search_problem *p = &index->problem;
    if (p->stage == EW_STAGE_COUNT && is_on_host(index))
        p->notes_bytes = ew_tile_count(p, EW_DST) * EW_TILE * 8 +
                         ew_min((p->points[EW_DST] + EW_TILE) * NOTES_PER_QUERY, MOST_NOTES);
    const int64_t size = ew_dtype_size(p->dtype);
    int64_t bytes[EW_SEARCH_ARGS] = {0}, lines = 0;
    for (int side = 0; side < 2 - p->one_set; side++) {
        int64_t slots = ew_tile_count(p, side) * EW_TILE;
        bytes[EW_SEARCH_TILES + side] = ew_size_product(slots, ew_tile_rows(p) * size);
        bytes[EW_SEARCH_IDS + side] = 4 * slots;
        bytes[EW_SEARCH_WRAPS + side] = p->periodic ? 3 * size * p->points[side] : 0;
    }
    bytes[EW_SEARCH_BOXES] = ew_tile_count(p, EW_SRC) * EW_BOXES_PER_TILE * EW_BOX_FIELDS * size;
    bytes[EW_SEARCH_NOTES] = p->notes_bytes;
    bytes[EW_SEARCH_OFFSETS] = is_on_host(index) ? 0 : 4 * (p->points[EW_DST] + 1);
    for (int a = 0; a < EW_SEARCH_ARGS; a++) lines += ew_ceil_div(bytes[a], EW_CACHE_LINE);
    ew_tensor like = ew_tensor_view(NULL, EW_INT32, 2, (int64_t[]){lines + 1, EW_CACHE_LINE / 4});
    EW_TRY(ew_tensor_allocate(runtime, &like, &index->memory));
    ew_buffer next = {index->memory.buffer,
                      (int64_t)(-ew_tensor_place(&index->memory) % EW_CACHE_LINE)};
    for (int a = 0; a < EW_SEARCH_ARGS; a++) {
        if (bytes[a]) index->args[a] = next;
        next.offset += ew_round_up(bytes[a], EW_CACHE_LINE);
    }
    for (int a = EW_SEARCH_TILES; p->one_set && a <= EW_SEARCH_WRAPS; a += 2)
        index->args[a + 1] = index->args[a];
    if (is_on_host(index)) index->args[EW_SEARCH_OFFSETS] = (ew_buffer){index->offsets};
    return EW_OK;
}

typedef struct job {
    const ew_point_index *index;
    bool build;
} job;

static void declare(ew_context *context, const void *user) {
    const job *j = user;
    const ew_point_index *index = j->index;
    ew_search_problem p = index->problem;
    if (!context->backend->solvers->search) return ew_context_lacks_solver(context);
    ew_ref args[EW_SEARCH_ARGS] = {0};
    for (int a = 0; a < EW_SEARCH_ARGS; a++)
        if (index->args[a].handle)
            args[a] =
                ew_context_bind(context, (ew_referent){EW_SPACE_OUTPUT, .buffer = index->args[a]});
    for (int side = 0; side < 2; side++) {
        bool again = side && p.one_set;
        args[EW_SEARCH_POSITIONS + side] =
            again ? args[EW_SEARCH_POSITIONS]
                  : ew_stage_input(context, index->positions[side], &p.strides[side]);
        args[EW_SEARCH_BOUNDS + side] =
            again ? args[EW_SEARCH_BOUNDS]
                  : ew_context_value(context, index->bounds[side], 4 * (size_t)(p.parts + 1));
        if (again) p.strides[side] = p.strides[0];
    }
    if (p.periodic)
        args[EW_SEARCH_LATTICES] =
            ew_context_value(context, index->lattices, (size_t)lattice_bytes(&p));
    if (index->picks)
        args[EW_SEARCH_PICKS] = ew_context_value(context, index->picks, 8 * (size_t)(p.parts + 1));
    if (j->build) {
        context->backend->solvers->copy(
            context, &(ew_copy_problem){1, 4, {1}, {4}, {4}},
            (ew_ref[]){ew_context_value(context, &(int32_t){0}, 4), args[EW_SEARCH_OFFSETS]});
        p.stage = EW_STAGE_INDEX;
        context->backend->solvers->search(context, &p, args);
    }
    p.stage = index->problem.stage;
    if (p.stage != EW_STAGE_INDEX) context->backend->solvers->search(context, &p, args);
}

/* Names the position, if it can be read from here. */
static ew_status blame(const ew_point_index *index) {
    for (int side = 0; side < 2 && is_on_host(index); side++)
        for (int64_t i = 0; i < index->problem.points[side]; i++)
            for (int64_t d = 0; d < index->problem.depth; d++)
                if (!isfinite(number_at(index->positions[side], 0, i, d)))
                    return EW_FAIL(EW_ERROR_ARGUMENT, "%s[%" PRId64 "] must be finite, got %g",
                                   names[side], i, number_at(index->positions[side], 0, i, d));
    if (!index->problem.periodic)
        return EW_FAIL(EW_ERROR_ARGUMENT, "positions must be finite, got NaN or an infinity");
    return EW_FAIL(EW_ERROR_ARGUMENT, "positions must be finite, and within %d cells of the origin",
                   EW_FARTHEST_CELL);
}

ew_status ew_index_build(const ew_runtime *runtime, ew_point_index *index) {
    EW_TRY(allocate(runtime, index));
    index->offsets[0] = 0;
    ew_status status = ew_launch_own(runtime, declare, &(job){index, true});
    if (status == EW_OK && !is_on_host(index)) {
        int64_t count =
            index->problem.stage == EW_STAGE_COUNT ? index->problem.points[EW_DST] + 1 : 1;
        ew_tensor here = ew_tensor_view(index->offsets, EW_INT32, 1, &count), there = here;
        there.device = index->memory.device, there.buffer = index->memory.buffer;
        there.offset = index->args[EW_SEARCH_OFFSETS].offset;
        status = ew_tensor_copy(runtime, &there, &here);
    }
    /* Unusable positions count as zeros, and may be why there are too many pairs. */
    return index->offsets[0] ? blame(index) : status;
}

ew_status ew_index_run(const ew_runtime *runtime, const ew_point_index *index) {
    return ew_launch_own(runtime, declare, &(job){index, false});
}
