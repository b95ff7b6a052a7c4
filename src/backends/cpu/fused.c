/* Compiling a pass for the interpreter: which steps run once, where each value lies, and how many
 * edges a tile has. */
#include "backends/cpu/fused.h"

#include "message/steps.h"

enum {
    /* A tile's values take this much of a first cache of 32 KiB. The rest is for what is gathered.
     */
    TILE_BYTES = 24 << 10,
    /* With fewer edges, starting each instruction would cost more than the second cache does. */
    FEWEST_EDGES = 16,
    /* The blocks of a sum over all edges fix its order, so they may not depend on the threads. */
    EDGES_PER_SUM = 1024,
    MOST_SUMS = 256,
    MOST_SUMS_BYTES = 32 << 20,
};

typedef struct value {
    int32_t same;     /* the step that really makes it */
    int32_t last_use; /* the last step that reads it, or -1 */
    int32_t slot;
    bool uniform; /* it is the same for all edges */
    bool listed;  /* an elementwise step reads it */
    bool dense;   /* it needs a whole tile in scratch */
    int64_t list;
} value;

typedef struct slot {
    int32_t width; /* 0 for one group */
    int32_t busy_until;
    int64_t place;
} slot;

typedef struct compiler {
    const ew_fused_problem *p;
    int64_t lanes, real_bytes, top;
    int32_t slot_count;
    value values[EW_MAX_STEPS];
    slot slots[EW_MAX_STEPS];
} compiler;

static value *operand(compiler *c, const ew_step *step, int k) {
    return &c->values[c->values[step->operands[k]].same];
}

static void find_uses(compiler *c) {
    bool rounds = c->real_bytes != ew_dtype_size(c->p->dtype);
    for (int32_t at = 0; at < c->p->count; at++) {
        const ew_step *step = &c->p->steps[at];
        value *v = &c->values[at];
        bool whole_groups = step->width % (EW_FUSED_GROUP * c->lanes) == 0 && !rounds;
        *v = (value){at, -1,
                     .dense =
                         step->op == EW_STEP_INPUT ? !whole_groups : step->op != EW_STEP_CONSTANT};
        if (step->op == EW_STEP_DETACH || (step->op == EW_STEP_ROUND && !rounds)) {
            v->same = c->values[step->operands[0]].same;
            continue;
        }
        v->uniform = step->op == EW_STEP_INPUT
                         ? step->target == EW_SHARED
                         : step->op != EW_STEP_DROPOUT && !ew_step_is_output(step->op);
        /* An outer product is made by its output, which so reads both factors. */
        if (step->op == EW_STEP_OUTPUT && c->p->steps[step->operands[0]].op == EW_STEP_OUTER)
            step = &c->p->steps[step->operands[0]];
        for (int k = 0; k < ew_step_reads(step->op); k++) {
            value *read = operand(c, step, k);
            read->last_use = at;
            *(ew_step_is_elementwise(step->op) ? &read->listed : &read->dense) = true;
            v->uniform &= read->uniform;
        }
    }
}

/* The narrowest free slot that fits. An elementwise step may write over its own operand. */
static void give_slot(compiler *c, int32_t at) {
    const ew_step *step = &c->p->steps[at];
    value *v = &c->values[at];
    int32_t free_from = at + ew_step_is_elementwise(step->op);
    v->slot = c->slot_count;
    for (int32_t s = 0; s < c->slot_count && v->dense && !v->uniform; s++)
        if (c->slots[s].busy_until < free_from && c->slots[s].width >= step->width &&
            (v->slot == c->slot_count || c->slots[s].width < c->slots[v->slot].width))
            v->slot = s;
    if (v->slot == c->slot_count) c->slots[c->slot_count++].width = v->dense ? step->width : 0;
    c->slots[v->slot].busy_until = v->uniform || !v->dense ? EW_MAX_STEPS : v->last_use;
}

/* Rows are written in whole vectors, so the last may run one over its end. */
static int64_t take(compiler *c, int64_t size) {
    int64_t place = c->top;
    c->top += ew_round_up(size, EW_FUSED_GROUP * c->lanes) + c->lanes;
    return place;
}

static int32_t place_slots(compiler *c) {
    int64_t width = 1;
    for (int32_t at = 0; at < c->p->count; at++)
        if (c->values[at].last_use >= 0) give_slot(c, at);
    for (int32_t s = 0; s < c->slot_count; s++) width += c->slots[s].width;
    /* Rows that are read where they lie pass through the cache too. */
    for (int32_t at = 0; at < c->p->count; at++)
        if (c->values[at].listed && !c->values[at].dense && !c->values[at].uniform &&
            c->p->steps[at].target != EW_BY_ROW)
            width += c->p->steps[at].width;
    int64_t tile = ew_min(TILE_BYTES / c->real_bytes / width, EW_FUSED_MOST_EDGES);
    tile = ew_max(tile / EW_FUSED_TILE_ROWS * EW_FUSED_TILE_ROWS, FEWEST_EDGES);
    for (int32_t s = 0; s < c->slot_count; s++)
        c->slots[s].place = take(c, ew_max(tile * c->slots[s].width, 1));
    return (int32_t)tile;
}

/* Roughly, in cycles for each edge. */
static int64_t cost_of(const compiler *c, const ew_instruction *i) {
    int64_t vectors = ew_ceil_div(i->width, c->lanes);
    if (ew_step_is_linear(i->op) || i->op == EW_STEP_OUTER)
        return i->in_widths[0] *
                   ew_ceil_div(i->op == EW_STEP_OUTER ? i->in_widths[1] : i->width, c->lanes) / 2 +
               1;
    bool slow = (i->op >= EW_STEP_SQRT && i->op <= EW_STEP_POW) || i->op == EW_STEP_DIV ||
                i->op == EW_STEP_DROPOUT;
    return vectors * (slow ? 10 : 1);
}

static void emit(compiler *c, int32_t at, ew_fused_tiling *t) {
    const ew_step *step = &c->p->steps[at], *reader = step;
    value *v = &c->values[at];
    ew_instruction *i = &t->code[t->count++];
    *i = (ew_instruction){step->op, step->width, .step = *step};
    if (v->last_use >= 0) i->out = c->slots[v->slot].place;
    i->in_place = !v->dense;
    int64_t groups = ew_ceil_div((int64_t)t->tile * step->width, EW_FUSED_GROUP * c->lanes);
    i->list = v->list =
        v->listed ? take(c, groups * (int64_t)sizeof(void *) / c->real_bytes + 1) : -1;
    if (step->op == EW_STEP_INPUT) i->stride = c->p->strides[step->index];
    if (step->op == EW_STEP_OUTPUT && c->p->steps[step->operands[0]].op == EW_STEP_OUTER) {
        reader = &c->p->steps[step->operands[0]];
        i->op = EW_STEP_OUTER;
    }
    for (int k = 0; k < ew_step_reads(reader->op); k++) {
        const value *read = operand(c, reader, k);
        i->in[k] = c->slots[read->slot].place;
        i->lists[k] = read->list;
        if (k < 2) i->in_widths[k] = c->p->steps[reader->operands[k]].width;
    }
    int64_t padded = ew_round_up(step->width, c->lanes);
    if (ew_step_is_linear(step->op)) {
        i->step.index = c->p->steps[step->operands[1]].index;
        i->state = take(c, i->in_widths[0] * padded);
    }
    if (step->op != EW_STEP_OUTPUT || step->target == EW_BY_EDGE) return;
    int64_t size = i->op == EW_STEP_OUTER ? ew_round_up(i->in_widths[0], EW_FUSED_TILE_ROWS) *
                                                ew_round_up(i->in_widths[1], c->lanes)
                   : step->reduce >= EW_REDUCE_MAX ? 2 * padded
                                                   : padded;
    int64_t *total = step->target == EW_SHARED ? &t->sums : &t->common.partial;
    i->state = take(c, size);
    i->partial = *total;
    *total += size;
    for (const ew_step *later = step; later < c->p->steps + c->p->count; later++)
        if (later->op == EW_STEP_TIES && later->operands[0] == at)
            i->ties = later->index, i->step.value = later->value;
}

void ew_tile_fused(const ew_fused_problem *problem, const ew_capabilities *device,
                   ew_fused_tiling *t) {
    compiler made, *c = &made;
    c->p = problem;
    c->real_bytes = ew_dtype_size(ew_dtype_widened(problem->dtype));
    c->lanes = device->vector_bytes / c->real_bytes;
    c->top = c->slot_count = 0;
    find_uses(c);
    for (int32_t at = 0; at < problem->count; at++)
        if (problem->steps[at].op == EW_STEP_OUTER) c->values[at].last_use = -1;
    t->rows = problem->rows;
    t->args = problem->args;
    t->tile = place_slots(c);
    for (int uniform = 1; uniform >= 0; uniform--) {
        t->once = t->count;
        for (int32_t at = 0; at < problem->count; at++)
            if (c->values[at].uniform == uniform &&
                (c->values[at].last_use >= 0 || problem->steps[at].op == EW_STEP_OUTPUT))
                emit(c, at, t);
    }

    int64_t cost = 0, spent = 0;
    for (int32_t i = t->once; i < t->count; i++) cost += cost_of(c, &t->code[i]);
    for (int32_t i = t->once; i < t->count; i++)
        t->code[i].ahead =
            (int32_t)((spent += cost_of(c, &t->code[i])) * t->tile / ew_max(cost, 1));
    int64_t items = problem->rows.edges + EW_ROW_COST * problem->rows.rows;
    t->common.blocks = t->sums ? (int32_t)(1 + ew_min(ew_min(items / EDGES_PER_SUM, MOST_SUMS - 1),
                                                      MOST_SUMS_BYTES / c->real_bytes / t->sums))
                               : ew_block_count(device->workers, ew_size_product(items, cost + 8));
    t->common.scratch_bytes = c->top * c->real_bytes;
    t->common.partials_bytes = ew_partial_count(&problem->rows) * t->common.partial * c->real_bytes;
}
