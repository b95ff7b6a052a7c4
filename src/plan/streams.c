/* Writing out each lane's tasks: its launches, with their waits and records, in streams that keep
 * to the limit. A launch has at most one event, however many wait for it. */
#include "device/driver.h"
#include "plan/order.h"

typedef struct lane {
    EW_LIST(ew_task) tasks;
    ew_numbers lengths; /* of its streams */
    int64_t last;       /* launch, or -1 */
} lane;

typedef struct writer {
    ew_plan *plan;
    const ew_order *order;
    int64_t limit;
    int64_t *events; /* by launch: NO_EVENT, AWAITED until it is recorded, and then its event */
    lane lanes[EW_MAX_LANES];
} writer;

enum { NO_EVENT = -1, AWAITED = -2 };

static int64_t room_in(const writer *w, const lane *l) {
    return l->lengths.count ? w->limit - l->lengths.at[l->lengths.count - 1] : 0;
}

static ew_status emit(writer *w, lane *l, ew_task_kind kind, int64_t index) {
    l->lengths.at[l->lengths.count - 1]++;
    return EW_LIST_ADD(&w->plan->allocator, l->tasks, (ew_task){kind, index});
}

static ew_status record(writer *w, lane *l, int64_t *event) {
    *event = w->plan->schedule.events++;
    return emit(w, l, EW_TASK_RECORD, *event);
}

/* Goes on in a new stream, which waits for the old one unless the launch's own waits imply that. */
static ew_status split(writer *w, lane *l, const int64_t *waits, int64_t count) {
    bool implied = l->last < 0;
    for (int64_t i = 0; i < count && !implied; i++)
        implied = ew_is_done_by(w->order, l->last, ew_clock_of(w->order, waits[i]));
    if (!implied && w->events[l->last] < 0) EW_TRY(record(w, l, &w->events[l->last]));
    EW_TRY(EW_LIST_ADD(&w->plan->allocator, l->lengths, 0));
    return implied ? EW_OK : emit(w, l, EW_TASK_WAIT, w->events[l->last]);
}

/* A stream always keeps room for one more record, through which it can be continued. */
static ew_status write_launch(writer *w, int64_t launch) {
    const ew_order *order = w->order;
    lane *l = &w->lanes[order->lanes[launch]];
    int64_t count = order->first_wait[launch + 1] - order->first_wait[launch];
    const int64_t *waits = count ? order->waits.at + order->first_wait[launch] : NULL;
    if (room_in(w, l) < count + 2) EW_TRY(split(w, l, waits, count));
    for (int64_t i = 0; i <= count; i++) {
        if (room_in(w, l) < 2) { /* there are more waits than one stream holds */
            int64_t relay = 0;
            EW_TRY(record(w, l, &relay));
            EW_TRY(EW_LIST_ADD(&w->plan->allocator, l->lengths, 0));
            EW_TRY(emit(w, l, EW_TASK_WAIT, relay));
        }
        EW_TRY(i < count ? emit(w, l, EW_TASK_WAIT, w->events[waits[i]])
                         : emit(w, l, EW_TASK_LAUNCH, launch));
    }
    l->last = launch;
    return w->events[launch] == AWAITED ? record(w, l, &w->events[launch]) : EW_OK;
}

static ew_status write_all(writer *w) {
    const ew_allocator *allocator = &w->plan->allocator;
    ew_schedule *schedule = &w->plan->schedule;
    int64_t launches = w->plan->launches.all.count;
    for (int64_t l = 0; l < launches; l++) w->events[l] = NO_EVENT;
    for (int64_t i = 0; i < w->order->waits.count; i++) w->events[w->order->waits.at[i]] = AWAITED;
    for (int l = 0; l < EW_MAX_LANES; l++) w->lanes[l].last = -1;
    for (int64_t l = 0; l < launches; l++) EW_TRY(write_launch(w, l));
    for (int64_t number = 0; number < schedule->lanes; number++) {
        const lane *l = &w->lanes[number];
        for (int64_t s = 0; s < l->lengths.count; s++)
            EW_TRY(
                EW_LIST_ADD(allocator, schedule->streams, (ew_stream){number, l->lengths.at[s]}));
        for (int64_t t = 0; t < l->tasks.count; t++)
            EW_TRY(EW_LIST_ADD(allocator, schedule->tasks, l->tasks.at[t]));
    }
    return EW_OK;
}

ew_status ew_lay_out_streams(ew_plan *plan, const ew_order *order) {
    int32_t limit = plan->schedule.limits.tasks_per_stream;
    if (!limit && plan->launches.backend->accelerator)
        limit = plan->launches.backend->accelerator->tasks_per_stream;
    writer w = {plan, order, limit ? limit : INT64_MAX,
                ew_allocate_zeros(&plan->allocator, plan->launches.all.count, sizeof *w.events)};
    ew_status status = w.events ? write_all(&w) : EW_ERROR_MEMORY;
    ew_release(&plan->allocator, w.events);
    for (int l = 0; l < EW_MAX_LANES; l++) {
        EW_LIST_FREE(&plan->allocator, w.lanes[l].tasks);
        EW_LIST_FREE(&plan->allocator, w.lanes[l].lengths);
    }
    return status;
}
