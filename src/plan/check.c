/* The checker. It steps through the tasks as a device might, with clocks of its own that learn of
 * order only from streams and events. What holds for those clocks holds for every possible run. */
#include "plan/hazards.h"

typedef struct lane {
    int64_t task, stream_end, stream; /* the next task, and the end and number of its stream */
    int64_t last, launched;           /* its latest launch or -1, and how many there have been */
    int32_t clock[EW_MAX_LANES];      /* launches of each lane that this stream knows have ended */
} lane;

typedef struct checker {
    const ew_plan *plan;
    ew_hazards hazards;
    struct stamp {
        int32_t lane, count; /* 0 until it has run */
    } * stamps;              /* by launch */
    int32_t *event_clocks;   /* [event][1 + lanes]: 1 once it is recorded, and then the clock */
    lane lanes[EW_MAX_LANES], *current;
} checker;

static bool is_done(const void *user, int64_t launch) {
    const checker *c = user;
    struct stamp stamp = c->stamps[launch];
    return stamp.count && stamp.count <= c->current->clock[stamp.lane];
}

static ew_status expect_done(const checker *c, int64_t launch, int64_t earlier) {
    if (earlier < 0 || is_done(c, earlier)) return EW_OK;
    return EW_FAIL(EW_ERROR_ARGUMENT, "%s must follow %s, but no stream or event makes it",
                   ew_launch_name(c->plan, launch).text, ew_launch_name(c->plan, earlier).text);
}

static ew_status step_launch(checker *c, lane *l, int64_t index) {
    const ew_plan_launch *launch = &c->plan->launches.all.at[index];
    if (c->stamps[index].count)
        return EW_FAIL(EW_ERROR_ARGUMENT, "%s runs twice", ew_launch_name(c->plan, index).text);
    EW_TRY(expect_done(c, index, l->last)); /* across a split, and it is what clocks rest on */
    for (int64_t n = 0; n < launch->needs; n++)
        EW_TRY(expect_done(c, index, c->plan->launches.needs.at[launch->first_need + n]));
    EW_TRY(ew_hazards_enter(&c->hazards, index, is_done, c));
    int32_t number = (int32_t)(l - c->lanes);
    l->clock[number] = (int32_t)++l->launched;
    c->stamps[index] = (struct stamp){number, l->clock[number]};
    l->last = index;
    return EW_OK;
}

/* Whether the lane has a task left. A new stream knows nothing of the one that it continues. */
static bool has_task(const ew_schedule *schedule, lane *l, int64_t number) {
    while (l->task == l->stream_end) {
        if (l->stream + 1 == schedule->streams.count ||
            schedule->streams.at[l->stream + 1].lane != number)
            return false;
        l->stream_end += schedule->streams.at[++l->stream].tasks;
        memset(l->clock, 0, sizeof l->clock);
    }
    return true;
}

/* Until the lane ends, or meets an event that has not been recorded yet. */
static ew_status step_lane(checker *c, int64_t number, bool *moved) {
    const ew_schedule *schedule = &c->plan->schedule;
    for (lane *l = c->current = &c->lanes[number]; has_task(schedule, l, number);
         l->task++, *moved = true) {
        ew_task task = schedule->tasks.at[l->task];
        if (task.kind == EW_TASK_LAUNCH) {
            EW_TRY(step_launch(c, l, task.index));
            continue;
        }
        int32_t *recorded = c->event_clocks + task.index * (1 + schedule->lanes),
                *clock = recorded + 1;
        if (task.kind == EW_TASK_WAIT && !*recorded) break;
        if (task.kind == EW_TASK_RECORD && (*recorded)++)
            return EW_FAIL(EW_ERROR_ARGUMENT, "event %" PRId64 " is recorded twice", task.index);
        int32_t *learner = task.kind == EW_TASK_WAIT ? l->clock : clock;
        for (int64_t k = 0; k < schedule->lanes; k++)
            learner[k] = (int32_t)ew_max(clock[k], l->clock[k]);
    }
    return EW_OK;
}

static ew_launch_text launch_near(const ew_plan *plan, int64_t task, int step) {
    const ew_schedule *schedule = &plan->schedule;
    for (; task >= 0 && task < schedule->tasks.count; task += step)
        if (schedule->tasks.at[task].kind == EW_TASK_LAUNCH)
            return ew_launch_name(plan, schedule->tasks.at[task].index);
    return (ew_launch_text){"no launch"};
}

static ew_status report_hang(const ew_plan *plan, int64_t wait) {
    const ew_schedule *schedule = &plan->schedule;
    int64_t event = schedule->tasks.at[wait].index;
    for (int64_t t = 0; t < schedule->tasks.count; t++)
        if (schedule->tasks.at[t].kind == EW_TASK_RECORD && schedule->tasks.at[t].index == event)
            return EW_FAIL(EW_ERROR_ARGUMENT,
                           "%s would wait for ever for event %" PRId64 ", after %s",
                           launch_near(plan, wait, 1).text, event, launch_near(plan, t, -1).text);
    return EW_FAIL(EW_ERROR_ARGUMENT,
                   "%s would wait for ever for event %" PRId64 ", which nothing records",
                   launch_near(plan, wait, 1).text, event);
}

static ew_status step_all(checker *c) {
    const ew_schedule *schedule = &c->plan->schedule;
    for (int64_t s = schedule->streams.count - 1, task = schedule->tasks.count; s >= 0; s--) {
        task -= schedule->streams.at[s].tasks;
        c->lanes[schedule->streams.at[s].lane] = (lane){task, task, s - 1, -1};
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (int64_t l = 0; l < schedule->lanes; l++) EW_TRY(step_lane(c, l, &moved));
    }
    for (int64_t l = 0; l < schedule->lanes; l++)
        if (has_task(schedule, &c->lanes[l], l)) return report_hang(c->plan, c->lanes[l].task);
    for (int64_t l = 0; l < c->plan->launches.all.count; l++)
        if (!c->stamps[l].count)
            return EW_FAIL(EW_ERROR_ARGUMENT, "%s is on no stream",
                           ew_launch_name(c->plan, l).text);
    return EW_OK;
}

ew_status ew_plan_check(const ew_plan *plan) {
    const ew_allocator *allocator = &plan->allocator;
    checker c = {
        plan, .stamps = ew_allocate_zeros(allocator, plan->launches.all.count, sizeof *c.stamps),
        .event_clocks =
            ew_allocate_zeros(allocator, plan->schedule.events * (1 + plan->schedule.lanes), 4)};
    ew_status status = ew_hazards_create(plan, &c.hazards);
    if (status == EW_OK) status = c.stamps && c.event_clocks ? step_all(&c) : EW_ERROR_MEMORY;
    ew_hazards_free(&c.hazards);
    ew_release(allocator, c.stamps);
    ew_release(allocator, c.event_clocks);
    return status;
}
