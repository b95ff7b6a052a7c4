#include "plan/hazards.h"

#include <stdlib.h>

/* Launches and readers count from 1 here, so that zeros are memory that nothing has touched. */
typedef struct ew_cell {
    int64_t writer, buffer, readers;
} ew_cell;

typedef struct ew_reader {
    int64_t launch, next;
} ew_reader;

static bool is_tracked(const ew_plan *plan, const ew_arg *arg) {
    return arg->kind == EW_ARG_BUFFER && arg->begin < arg->end &&
           ew_buffer_is_writable(plan, arg->index);
}

static int compare(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static ew_status list_cuts(ew_hazards *hazards) {
    const ew_plan *plan = hazards->plan;
    ew_numbers *cuts = &hazards->cuts;
    int64_t top = plan->schedule.arena_bytes;
    for (int64_t b = 0; b < ew_buffer_count(plan); b++) {
        bool outside = !ew_buffer_is_in_arena(plan, b);
        hazards->bases[b] = outside ? top : plan->schedule.places.at[b];
        if (outside) top = ew_size_sum(top, ew_buffer_bytes(plan, b));
    }
    EW_TRY(EW_LIST_RESERVE(&plan->allocator, *cuts, 2 * plan->launches.args.count + 1));
    cuts->at[cuts->count++] = 0;
    for (int64_t a = 0; a < plan->launches.args.count; a++) {
        const ew_arg *arg = &plan->launches.args.at[a];
        if (!is_tracked(plan, arg)) continue;
        cuts->at[cuts->count++] = hazards->bases[arg->index] + arg->begin;
        cuts->at[cuts->count++] = hazards->bases[arg->index] + arg->end;
    }
    qsort(cuts->at, (size_t)cuts->count, sizeof *cuts->at, compare);
    int64_t distinct = 1;
    for (int64_t c = 1; c < cuts->count; c++)
        if (cuts->at[c] != cuts->at[distinct - 1]) cuts->at[distinct++] = cuts->at[c];
    cuts->count = distinct;
    return EW_OK;
}

ew_status ew_hazards_create(const ew_plan *plan, ew_hazards *hazards) {
    const ew_allocator *allocator = &plan->allocator;
    *hazards = (ew_hazards){plan, ew_allocate_zeros(allocator, ew_buffer_count(plan), 8),
                            .usurpers = ew_allocate_zeros(allocator, ew_buffer_count(plan), 8)};
    if (!hazards->bases || !hazards->usurpers) return EW_ERROR_MEMORY;
    EW_TRY(list_cuts(hazards));
    hazards->open = ew_allocate_zeros(allocator, hazards->cuts.count / 64 + 1, 8);
    hazards->cells = ew_allocate_zeros(allocator, hazards->cuts.count, sizeof(ew_cell));
    if (!hazards->open || !hazards->cells) return EW_ERROR_MEMORY;
    hazards->open[0] = 1;
    return EW_OK;
}

void ew_hazards_free(ew_hazards *hazards) {
    const ew_allocator *allocator = &hazards->plan->allocator;
    ew_release(allocator, hazards->bases);
    ew_release(allocator, hazards->open);
    ew_release(allocator, hazards->cells);
    ew_release(allocator, hazards->usurpers);
    EW_LIST_FREE(allocator, hazards->cuts);
    EW_LIST_FREE(allocator, hazards->readers);
}

/* Makes a cell begin at `address`, as a copy of the one that it was part of. */
static int64_t open_cut(ew_hazards *hazards, int64_t address) {
    const ew_numbers *cuts = &hazards->cuts;
    const int64_t *found =
        bsearch(&address, cuts->at, (size_t)cuts->count, sizeof address, compare);
    int64_t cut = found - cuts->at, word = cut / 64;
    uint64_t below = hazards->open[word] & UINT64_MAX >> (63 - cut % 64);
    while (!below) below = hazards->open[--word];
    hazards->cells[cut] = hazards->cells[64 * word + 63 - __builtin_clzll(below)];
    hazards->open[cut / 64] |= UINT64_C(1) << cut % 64;
    return cut;
}

/* There must be one. */
static int64_t next_open(const ew_hazards *hazards, int64_t cut) {
    int64_t word = ++cut / 64;
    uint64_t above = hazards->open[word] & UINT64_MAX << cut % 64;
    while (!above) above = hazards->open[++word];
    return 64 * word + __builtin_ctzll(above);
}

typedef struct visit {
    ew_hazards *hazards;
    int64_t launch;
    bool (*is_done)(const void *user, int64_t earlier);
    const void *user;
} visit;

static ew_status expect_done(const visit *v, int64_t counted, const char *did, const ew_arg *arg) {
    if (!counted || counted - 1 == v->launch || v->is_done(v->user, counted - 1)) return EW_OK;
    const ew_plan *plan = v->hazards->plan;
    return EW_FAIL(EW_ERROR_ARGUMENT, "%s %s memory that %s %s, and nothing orders the two",
                   ew_launch_name(plan, v->launch).text, arg->writes ? "writes" : "reads",
                   ew_launch_name(plan, counted - 1).text, did);
}

static ew_status enter_cell(const visit *v, const ew_arg *arg, ew_cell *cell) {
    ew_hazards *hazards = v->hazards;
    EW_TRY(expect_done(v, cell->writer, "writes", arg));
    if (!arg->writes) {
        EW_TRY(EW_LIST_ADD(&hazards->plan->allocator, hazards->readers,
                           (ew_reader){v->launch + 1, cell->readers}));
        cell->readers = hazards->readers.count;
        return EW_OK;
    }
    for (int64_t r = cell->readers; r; r = hazards->readers.at[r - 1].next)
        EW_TRY(expect_done(v, hazards->readers.at[r - 1].launch, "reads", arg));
    if (cell->writer && cell->buffer != arg->index) hazards->usurpers[cell->buffer] = v->launch + 1;
    *cell = (ew_cell){v->launch + 1, arg->index, 0};
    return EW_OK;
}

ew_status ew_hazards_enter(ew_hazards *hazards, int64_t launch,
                           bool (*is_done)(const void *user, int64_t earlier), const void *user) {
    const ew_plan *plan = hazards->plan;
    const ew_plan_launch *entered = &plan->launches.all.at[launch];
    const visit v = {hazards, launch, is_done, user};
    for (int64_t a = 0; a < entered->args; a++) {
        const ew_arg *arg = &plan->launches.args.at[entered->first_arg + a];
        if (!is_tracked(plan, arg)) continue;
        int64_t first = open_cut(hazards, hazards->bases[arg->index] + arg->begin);
        int64_t end = open_cut(hazards, hazards->bases[arg->index] + arg->end);
        for (int64_t cut = first; cut < end; cut = next_open(hazards, cut)) {
            EW_TRY(enter_cell(&v, arg, &hazards->cells[cut]));
            if (arg->writes && cut > first) hazards->open[cut / 64] &= ~(UINT64_C(1) << cut % 64);
        }
    }
    for (int64_t a = 0; a < entered->args; a++) {
        const ew_arg *arg = &plan->launches.args.at[entered->first_arg + a];
        if (is_tracked(plan, arg) && hazards->usurpers[arg->index])
            return EW_FAIL(EW_ERROR_ARGUMENT,
                           "%s uses a buffer that %s has overwritten with another",
                           ew_launch_name(plan, launch).text,
                           ew_launch_name(plan, hazards->usurpers[arg->index] - 1).text);
    }
    return EW_OK;
}
