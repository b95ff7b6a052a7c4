#include "backends/ascend/tiling.h"

#include "base/dtype.h"
#include "base/status.h"

enum {
    /* Copies reach full bandwidth at this size, so a larger tile would only delay the first. */
    FULL_COPY = 16 << 10,
    /* About this many edges of a row are summed on one core before it counts as a hub. */
    SPMM_PIECE = 1024,
    /* Ids that are worth starting another core for. */
    IDS_PER_BLOCK = 2048,
    FLOATS_PER_BLOCK = EW_ASCEND_BLOCK / sizeof(float),
    LAST = EW_ASCEND_DIMS - 1,
};

static int64_t budget(ew_ascend_chip chip) { return chip.buffer_bytes - EW_ASCEND_RESERVED_BUFFER; }

static int32_t blocks_for(ew_ascend_chip chip, int64_t work, int64_t per_block) {
    return (int32_t)ew_max(1, ew_min(chip.cores, ew_ceil_div(work, per_block)));
}

/* Floats in each of `count` tiles, in whole repeats, with room for one mask of a bit for each. */
static int32_t tile_floats(int64_t bytes, int64_t count) {
    int64_t floats = ew_min(FULL_COPY / 4, (bytes - EW_ASCEND_BLOCK) * 8 / (32 * count + 1));
    return (int32_t)(floats - floats % EW_ASCEND_REPEAT);
}

/* Elements in a block, of the narrowest type that a tile is cast from or to. */
static int32_t lanes_of(const ew_ascend_rows_tiling *t) {
    int64_t size = 4;
    for (int i = 0; i < EW_ASCEND_OPERANDS; i++)
        size = ew_min(size, ew_dtype_size((ew_dtype)t->operands[i].dtype));
    for (int i = 0; i < EW_ASCEND_TARGETS; i++)
        size = ew_min(size, ew_dtype_size((ew_dtype)t->targets[i].dtype));
    return (int32_t)(EW_ASCEND_BLOCK / size);
}

static void cut_panels(ew_ascend_family family, int32_t lanes, ew_ascend_panels *p) {
    bool dot = family == EW_ASCEND_DOT;
    int32_t terms = (int32_t)ew_max(1, p->shape[LAST]), runs = p->shape[LAST - 1];
    /* One repeat sums a dot's terms, which must start on a block. */
    p->terms = (int32_t)ew_min(terms, dot ? EW_ASCEND_REPEAT : EW_ASCEND_MAX_PITCH);
    p->run_pitch = dot ? (int32_t)ew_round_up(p->terms, FLOATS_PER_BLOCK) : p->terms;
    p->runs = p->terms < terms ? 1 : (int32_t)ew_min(runs, EW_ASCEND_MAX_PITCH / p->run_pitch);
    p->pitch = (int32_t)ew_round_up((int64_t)p->runs * p->run_pitch, lanes);
    p->out_pitch = dot ? (int32_t)ew_round_up(p->runs, lanes) : p->pitch;
    /* SpMM adds whole rows of a tile to each other, so it cannot pack them. */
    if (family == EW_ASCEND_SPMM || p->runs > 1) return;
    if (dot || terms == 1) p->out_pitch = 1;
    if (!dot && terms == 1) p->pitch = 1;
}

int32_t ew_ascend_tile_rows(ew_ascend_chip chip, ew_ascend_family family,
                            ew_ascend_rows_tiling *t) {
    cut_panels(family, lanes_of(t), &t->panels);
    int64_t single_rows = (int64_t)EW_ASCEND_SINGLE_ROWS * EW_ASCEND_MAX_PITCH * 4;
    t->tile = tile_floats(budget(chip) - single_rows, EW_ASCEND_ROW_TILES);
    /* Even a packed number takes a block, on its way in or out, if it is copied by itself. */
    int64_t depth = t->tile / ew_max(t->panels.pitch, FLOATS_PER_BLOCK);
    t->walk.depth = (int32_t)ew_min(depth, EW_ASCEND_MAX_DEPTH);
    t->walk.piece = t->walk.depth * (family == EW_ASCEND_SPMM ? SPMM_PIECE / t->walk.depth : 1);
    return blocks_for(chip, ew_max(t->walk.edges, t->walk.rows), t->walk.depth);
}

int64_t ew_ascend_partials(const ew_ascend_walk *walk, int64_t max_degree) {
    return max_degree > walk->piece ? 2 * (walk->edges / walk->piece) : 0;
}

int32_t ew_ascend_tile_activation(ew_ascend_chip chip, ew_ascend_activation_tiling *t) {
    t->tile = tile_floats(budget(chip), EW_ASCEND_ACTIVATION_TILES);
    return blocks_for(chip, t->count, t->tile);
}

/* A strided id arrives in a block of its own, and leaves as 4 bytes. Both are double-buffered. */
int32_t ew_ascend_tile_ids(ew_ascend_chip chip, ew_ascend_ids_tiling *t) {
    int64_t most = budget(chip) / 2 / (EW_ASCEND_BLOCK + 4);
    t->tile = (int32_t)ew_min(IDS_PER_BLOCK, most - most % FLOATS_PER_BLOCK);
    return (int32_t)ew_min(blocks_for(chip, t->count, IDS_PER_BLOCK), EW_ASCEND_MOST_FINDINGS);
}

/* Each bucket has a burst of keys and one of items. Four more rows hold counts. */
int32_t ew_ascend_tile_group(ew_ascend_chip chip, ew_ascend_group_tiling *t) {
    int64_t most = (budget(chip) / 4 / EW_ASCEND_BUCKETS - 4) / 2;
    t->burst = (int32_t)ew_min(EW_ASCEND_REPEAT, most - most % FLOATS_PER_BLOCK);
    return blocks_for(chip, ew_max(t->items, t->keys), IDS_PER_BLOCK);
}

int32_t ew_ascend_tile_copy(ew_ascend_chip chip, int32_t rank, int32_t element_bytes,
                            const int64_t *shape, const int64_t *from_strides,
                            const int64_t *to_strides, ew_ascend_copy_tiling *t) {
    *t = (ew_ascend_copy_tiling){.unit = element_bytes};
    while (rank > 0 && from_strides[rank - 1] == t->unit && to_strides[rank - 1] == t->unit)
        t->unit *= shape[--rank];
    t->moves = 1;
    for (int d = 0; d < EW_MAX_RANK; d++) {
        int given = d - (EW_MAX_RANK - rank);
        t->shape[d] = given < 0 ? 1 : shape[given];
        t->from_strides[d] = given < 0 ? 0 : from_strides[given];
        t->to_strides[d] = given < 0 ? 0 : to_strides[given];
        if (d < EW_MAX_RANK - 1) t->moves *= t->shape[d];
    }
    int64_t room = ew_min(FULL_COPY, budget(chip) / 2 / EW_ASCEND_BLOCK * EW_ASCEND_BLOCK);
    t->part = (int32_t)ew_min(t->unit, room);
    t->units = (int32_t)(room / ew_round_up(t->part, EW_ASCEND_BLOCK));
    t->moves *= ew_ceil_div(t->shape[EW_MAX_RANK - 1], t->units) * ew_ceil_div(t->unit, t->part);
    return blocks_for(chip, t->moves, 1);
}
