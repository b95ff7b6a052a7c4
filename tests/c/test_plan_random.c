/* Thousands of random plans under random limits: each must equal its calls made one by one, keep
 * its limits, and need every event that it has. */
#include "mixer.h"

static void check_shape(const ew_plan *plan, ew_plan_limits limits) {
    const ew_schedule *schedule = &plan->schedule;
    CHECK(!limits.streams || schedule->lanes <= limits.streams);
    for (int64_t s = 0; limits.tasks_per_stream && s < schedule->streams.count; s++)
        CHECK(schedule->streams.at[s].tasks <= limits.tasks_per_stream);
    int64_t records = 0;
    for (int64_t t = 0; t < schedule->tasks.count; t++) {
        ew_task task = schedule->tasks.at[t];
        CHECK(task.kind == EW_TASK_LAUNCH || task.index < schedule->events);
        records += task.kind == EW_TASK_RECORD;
    }
    CHECK(records == schedule->events); /* and the checker allows none twice, so they are dense */
    CHECK(schedule->streams.count > 1 || schedule->events == 0);
}

/* Checks the plan without the tasks of `event`: only task `only`, unless that is negative. */
static ew_status check_without(const ew_plan *plan, int64_t event, int64_t only) {
    ew_plan cut = *plan;
    ew_schedule *schedule = &cut.schedule;
    schedule->tasks.at = malloc((size_t)schedule->tasks.count * sizeof(ew_task));
    schedule->streams.at = malloc((size_t)schedule->streams.count * sizeof(ew_stream));
    CHECK(schedule->tasks.at && schedule->streams.at);
    schedule->tasks.count = 0;
    for (int64_t s = 0, t = 0; s < schedule->streams.count; s++) {
        schedule->streams.at[s] = plan->schedule.streams.at[s];
        for (int64_t end = t + schedule->streams.at[s].tasks; t < end; t++) {
            ew_task task = plan->schedule.tasks.at[t];
            if (task.kind != EW_TASK_LAUNCH && task.index == event && (only < 0 || only == t))
                schedule->streams.at[s].tasks--;
            else
                schedule->tasks.at[schedule->tasks.count++] = task;
        }
    }
    ew_status status = ew_plan_check(&cut);
    free(schedule->tasks.at);
    free(schedule->streams.at);
    return status;
}

static void check_events_are_needed(const ew_plan *plan) {
    CHECK_OK(check_without(plan, -1, -1));
    for (int64_t event = 0; event < plan->schedule.events; event++) {
        CHECK_THAT(check_without(plan, event, -1) != EW_OK, "event %" PRId64 " is not needed",
                   event);
        CHECK(strstr(strstr(ew_last_error(), "launch ") + 1, "launch ")); /* it names two */
    }
    for (int64_t t = 0; t < plan->schedule.tasks.count; t++) {
        ew_task task = plan->schedule.tasks.at[t];
        if (task.kind == EW_TASK_LAUNCH) continue;
        CHECK_THAT(check_without(plan, task.index, t) != EW_OK, "task %" PRId64 " is not needed",
                   t);
        CHECK(task.kind == EW_TASK_WAIT || strstr(ew_last_error(), "would wait for ever"));
    }
}

/* With every buffer at the arena's start, the checker must object unless no two are alive at once.
 */
static bool objects_to_crowding(const ew_plan *plan) {
    ew_plan crowded = *plan;
    crowded.schedule.places.at = calloc((size_t)plan->schedule.places.count, sizeof(int64_t));
    CHECK(crowded.schedule.places.at);
    bool objects = ew_plan_check(&crowded) != EW_OK;
    free(crowded.schedule.places.at);
    return objects;
}

/* The argument is how many plans to try. */
int main(int argc, char **argv) {
    int plans = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 3000;
    int64_t events = 0, splits = 0, arenas = 0, unshared = 0;
    mixer_dawdles = true;
    for (int p = 0; p < plans; p++) {
        CONTEXT("plan %d", p);
        seed_random((uint64_t)p);
        int calls = 1 + (int)random_below(p % 50 ? 12 : 60);
        ew_plan_limits limits = {(int32_t)random_below(7),
                                 random_below(3) ? 0 : 3 + (int32_t)random_below(8)};
        ew_runtime *runtime = runtime_for("cpu", 1 + (int32_t)random_below(4));
        ew_plan *plan = mixer_plan(runtime, 100 * (int64_t)p, calls, limits);
        check_shape(plan, limits);
        check_plan_mixes(runtime, plan, 100 * (int64_t)p, calls);
        if (p % 5 == 1) check_events_are_needed(plan);
        CHECK(calls < 20 || objects_to_crowding(plan));
        events += plan->schedule.events;
        splits += plan->schedule.streams.count - plan->schedule.lanes;
        arenas += plan->schedule.arena_bytes;
        for (int64_t b = 0; b < ew_buffer_count(plan); b++)
            unshared += ew_buffer_is_in_arena(plan, b) ? ew_buffer_bytes(plan, b) : 0;
        ew_plan_destroy(plan);
        ew_runtime_destroy(runtime);
    }
    printf("%d plans, %" PRId64 " events, %" PRId64 " splits, %" PRId64
           " bytes of arena for %" PRId64 "\n",
           plans, events, splits, arenas, unshared);
    CHECK(events > plans && splits > plans && arenas < unshared);
    return 0;
}
