/* Scheduling: giving each launch a lane, and finding the fewest waits that keep what it needs. */
#include "plan/order.h"

typedef struct scheduler {
    ew_plan *plan;
    ew_order order;
    int64_t lanes, tails[EW_MAX_LANES]; /* each lane's last launch so far, or -1 */
    /* Lanes are numbered as they are first used. Keys take turns if there are too many. */
    int32_t main_lanes[EW_MAX_LANES], key_lanes[EW_MAX_LANES];
    int64_t mains, most_mains, most_keys;
} scheduler;

static int32_t new_lane(scheduler *s) {
    s->tails[s->lanes] = -1;
    return (int32_t)s->lanes++;
}

static void advance(int32_t *clock, const int32_t *other, int64_t lanes) {
    for (int64_t lane = 0; lane < lanes; lane++)
        clock[lane] = other[lane] > clock[lane] ? other[lane] : clock[lane];
}

/* The best lane is one whose last launch the call must wait for anyway, the later the better, for
 * that saves an event. Failing that it gets a new one, or the one that has been left longest. */
static int32_t choose_main_lane(scheduler *s, const ew_plan_launch *launch) {
    int32_t ready[EW_MAX_LANES] = {0}, idle = -1, oldest = -1;
    for (int64_t n = 0; n < launch->needs; n++)
        advance(ready, ew_clock_of(&s->order, s->plan->launches.needs.at[launch->first_need + n]),
                s->lanes);
    for (int64_t m = 0; m < s->mains; m++) {
        int32_t lane = s->main_lanes[m];
        if (ew_is_done_by(&s->order, s->tails[lane], ready) &&
            (idle < 0 || s->tails[lane] > s->tails[idle]))
            idle = lane;
        if (oldest < 0 || s->tails[lane] < s->tails[oldest]) oldest = lane;
    }
    if (idle >= 0) return idle;
    return s->mains < s->most_mains ? s->main_lanes[s->mains++] = new_lane(s) : oldest;
}

/* A later launch may imply an earlier one, but never the other way round, so the latest go first.
 */
static ew_status find_waits(scheduler *s, int64_t l, int32_t lane) {
    ew_order *order = &s->order;
    const ew_plan_launch *launch = &s->plan->launches.all.at[l];
    int32_t *clock = ew_clock_of(order, l);
    if (s->tails[lane] >= 0) advance(clock, ew_clock_of(order, s->tails[lane]), s->lanes);
    for (;;) {
        int64_t latest = -1;
        for (int64_t n = 0; n < launch->needs; n++) {
            int64_t needed = s->plan->launches.needs.at[launch->first_need + n];
            if (needed > latest && !ew_is_done_by(order, needed, clock)) latest = needed;
        }
        if (latest < 0) break;
        EW_TRY(EW_LIST_ADD(&s->plan->allocator, order->waits, latest));
        advance(clock, ew_clock_of(order, latest), s->lanes);
    }
    clock[lane]++;
    order->lanes[l] = lane;
    order->first_wait[l + 1] = order->waits.count;
    s->tails[lane] = l;
    return EW_OK;
}

static ew_status assign_lanes(scheduler *s) {
    const ew_launches *launches = &s->plan->launches;
    memset(s->key_lanes, -1, sizeof s->key_lanes);
    int32_t main_lane = -1;
    for (int64_t l = 0; l < launches->all.count; l++) {
        const ew_plan_launch *launch = &launches->all.at[l];
        if (l > 0 && launch->node != launch[-1].node) main_lane = -1;
        int32_t *lane = launch->key >= 0 && s->most_keys ? &s->key_lanes[launch->key % s->most_keys]
                                                         : &main_lane;
        if (*lane < 0) *lane = lane == &main_lane ? choose_main_lane(s, launch) : new_lane(s);
        EW_TRY(find_waits(s, l, *lane));
    }
    s->plan->schedule.lanes = s->lanes;
    return EW_OK;
}

ew_status ew_plan_schedule(ew_plan *plan) {
    const ew_allocator *allocator = &plan->allocator;
    int64_t count = plan->launches.all.count, streams = plan->schedule.limits.streams;
    if (!streams) streams = EW_DEFAULT_LANES;
    scheduler s = {
        plan, {.width = streams}, .most_keys = ew_min(plan->launches.keys.count, streams / 2)};
    s.most_mains = streams - s.most_keys;
    ew_order *order = &s.order;
    order->lanes = ew_allocate_zeros(allocator, count, sizeof *order->lanes);
    order->clocks = ew_allocate_zeros(allocator, count * order->width, sizeof *order->clocks);
    order->first_wait = ew_allocate_zeros(allocator, count + 1, sizeof *order->first_wait);
    ew_status status =
        order->lanes && order->clocks && order->first_wait ? assign_lanes(&s) : EW_ERROR_MEMORY;
    if (status == EW_OK) status = ew_lay_out_streams(plan, order);
    if (status == EW_OK) status = ew_lay_out_arena(plan, order);
    ew_release(allocator, order->lanes);
    ew_release(allocator, order->clocks);
    ew_release(allocator, order->first_wait);
    EW_LIST_FREE(allocator, order->waits);
    return status;
}

void ew_schedule_free(const ew_allocator *allocator, ew_schedule *schedule) {
    EW_LIST_FREE(allocator, schedule->streams);
    EW_LIST_FREE(allocator, schedule->tasks);
    EW_LIST_FREE(allocator, schedule->places);
    *schedule = (ew_schedule){0};
}
