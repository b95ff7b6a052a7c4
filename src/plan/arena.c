/* Placing intermediates and workspace in one arena.
 *
 * A buffer may take over another's memory only if every launch that touched the old one is sure to
 * have ended before any that touches the new one begins. Sharing never costs an event. */
#include "plan/order.h"

/* Remembering only this many keeps each placement's time bounded. The smallest are forgotten. */
enum { MOST_GAPS = 64 };

typedef struct gap {
    int64_t begin, end, buffer; /* the last that lay there */
} gap;

typedef struct placer {
    ew_plan *plan;
    const ew_order *order;
    int64_t lanes;
    int32_t *births, *deaths; /* [buffer][lane]: clocks before all its launches, and after them */
    int64_t *uses;            /* by buffer: arguments still to come, negated once it is placed */
    gap gaps[MOST_GAPS + 1];  /* by address */
    int count;
} placer;

static bool is_in_arena(const ew_plan *plan, const ew_arg *arg) {
    return arg->kind == EW_ARG_BUFFER && ew_buffer_is_in_arena(plan, arg->index) &&
           ew_buffer_bytes(plan, arg->index) > 0;
}

static int64_t size_of(const placer *p, int64_t buffer) {
    return ew_round_up(ew_buffer_bytes(p->plan, buffer), EW_CACHE_LINE);
}

static void note_use(placer *p, int64_t buffer, int64_t launch) {
    const int32_t *clock = ew_clock_of(p->order, launch), own = p->order->lanes[launch];
    int32_t *birth = p->births + buffer * p->lanes;
    for (int64_t lane = 0; lane < p->lanes; lane++) {
        int32_t before = clock[lane] - (lane == own);
        if (!p->uses[buffer] || before < birth[lane]) birth[lane] = before;
    }
    p->deaths[buffer * p->lanes + own] = clock[own];
    p->uses[buffer]++;
}

static bool may_follow(const placer *p, int64_t old, int64_t buffer) {
    for (int64_t lane = 0; lane < p->lanes; lane++)
        if (p->deaths[old * p->lanes + lane] > p->births[buffer * p->lanes + lane]) return false;
    return true;
}

static void remove_gap(placer *p, int g) {
    memmove(&p->gaps[g], &p->gaps[g + 1], (size_t)(--p->count - g) * sizeof(gap));
}

/* The tightest run of gaps that is long enough, or else the end of the arena, with any run there.
 */
static int64_t find_place(const placer *p, int64_t buffer) {
    int64_t size = size_of(p, buffer), top = p->plan->schedule.arena_bytes;
    int64_t best = -1, tightest = INT64_MAX, at_top = top;
    for (int g = 0; g < p->count;) {
        int64_t begin = p->gaps[g].begin, end = begin;
        while (g < p->count && p->gaps[g].begin == end && may_follow(p, p->gaps[g].buffer, buffer))
            end = p->gaps[g++].end;
        if (end == begin) g++;
        if (end - begin >= size && end - begin < tightest) best = begin, tightest = end - begin;
        if (end == top) at_top = begin;
    }
    return best >= 0 ? best : at_top;
}

static void place(placer *p, int64_t buffer) {
    ew_schedule *schedule = &p->plan->schedule;
    int64_t begin = find_place(p, buffer), end = ew_size_sum(begin, size_of(p, buffer));
    schedule->places.at[buffer] = begin;
    schedule->arena_bytes = ew_max(schedule->arena_bytes, end);
    for (int g = p->count - 1; g >= 0 && p->gaps[g].begin >= begin; g--) {
        if (p->gaps[g].end <= end)
            remove_gap(p, g);
        else
            p->gaps[g].begin = ew_max(p->gaps[g].begin, end);
    }
}

static void vacate(placer *p, int64_t buffer) {
    int64_t begin = p->plan->schedule.places.at[buffer];
    int g = p->count++, smallest = 0;
    for (; g > 0 && p->gaps[g - 1].begin > begin; g--) p->gaps[g] = p->gaps[g - 1];
    p->gaps[g] = (gap){begin, begin + size_of(p, buffer), buffer};
    if (p->count <= MOST_GAPS) return;
    for (g = 1; g < p->count; g++)
        if (p->gaps[g].end - p->gaps[g].begin < p->gaps[smallest].end - p->gaps[smallest].begin)
            smallest = g;
    remove_gap(p, smallest);
}

static void place_all(placer *p) {
    const ew_launches *launches = &p->plan->launches;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t l = 0; l < launches->all.count; l++) {
            int64_t first = launches->all.at[l].first_arg;
            for (int64_t a = first; a < first + launches->all.at[l].args; a++) {
                int64_t buffer = launches->args.at[a].index;
                if (!is_in_arena(p->plan, &launches->args.at[a])) continue;
                if (pass == 0) {
                    note_use(p, buffer, l);
                    continue;
                }
                if (p->uses[buffer] > 0) place(p, buffer), p->uses[buffer] *= -1;
                if (++p->uses[buffer] == 0) vacate(p, buffer);
            }
        }
}

ew_status ew_lay_out_arena(ew_plan *plan, const ew_order *order) {
    const ew_allocator *allocator = &plan->allocator;
    int64_t buffers = ew_buffer_count(plan), lanes = plan->schedule.lanes;
    for (int64_t b = 0; b < buffers; b++) EW_TRY(EW_LIST_ADD(allocator, plan->schedule.places, 0));
    placer p = {plan,
                order,
                lanes,
                ew_allocate_zeros(allocator, buffers * lanes, 4),
                ew_allocate_zeros(allocator, buffers * lanes, 4),
                ew_allocate_zeros(allocator, buffers, 8)};
    bool ready = p.births && p.deaths && p.uses;
    if (ready) place_all(&p);
    ew_release(allocator, p.births);
    ew_release(allocator, p.deaths);
    ew_release(allocator, p.uses);
    if (!ready) return EW_ERROR_MEMORY;
    if (plan->schedule.arena_bytes >> 48 == 0) return EW_OK;
    return EW_FAIL(EW_ERROR_LIMIT, "a plan's arena must be under 2^48 bytes");
}
