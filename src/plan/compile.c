/* The steps of compiling, on a draft, so that a failure leaves the plan as it was. */
#include "plan/plan.h"

static ew_status check_limits(const ew_plan_limits *limits) {
    if (limits->streams < 0 || limits->streams > EW_MAX_LANES)
        return EW_FAIL(EW_ERROR_ARGUMENT, "streams must be from 1 to %d, got %d", EW_MAX_LANES,
                       limits->streams);
    if (limits->tasks_per_stream && limits->tasks_per_stream < EW_FEWEST_TASKS)
        return EW_FAIL(EW_ERROR_ARGUMENT, "tasks_per_stream must be at least %d, got %d",
                       EW_FEWEST_TASKS, limits->tasks_per_stream);
    return ew_check_count("launches_per_operator", limits->launches_per_operator);
}

static ew_status check_launch_counts(const ew_plan *plan) {
    const ew_plan_launch *all = plan->launches.all.at;
    int32_t most = plan->schedule.limits.launches_per_operator;
    for (int64_t first = 0, end = 0; most && first < plan->launches.all.count; first = end) {
        while (end < plan->launches.all.count && all[end].node == all[first].node) end++;
        if (end - first > most)
            return EW_FAIL(EW_ERROR_LIMIT,
                           "call %" PRId64 ": operator %s needs %" PRId64
                           " launches, and the target allows %d",
                           all[first].node, plan->program.nodes.at[all[first].node].op->name,
                           end - first, most);
    }
    return EW_OK;
}

/* Events are never edited, but made afresh from what the launches need, so none can be lost. */
ew_status ew_plan_compile(const ew_runtime *runtime, ew_plan *plan, const ew_plan_limits *limits) {
    EW_REQUIRE(plan);
    const ew_backend *backend = NULL;
    EW_TRY(ew_backend_of(runtime, &backend));
    ew_plan draft = *plan;
    draft.schedule = (ew_schedule){.limits = limits ? *limits : (ew_plan_limits){0}};
    EW_TRY(check_limits(&draft.schedule.limits));
    bool afresh =
        plan->launches.backend != backend || plan->launches.workers < ew_workers_wanted(runtime);
    if (afresh) draft.launches = (ew_launches){0};
    ew_status status = afresh ? ew_plan_declare(runtime, &draft) : EW_OK;
    if (status == EW_OK) status = check_launch_counts(&draft);
    if (status == EW_OK) status = ew_plan_schedule(&draft);
    if (status == EW_OK) status = ew_plan_check(&draft);
    ew_plan *dropped = status == EW_OK ? plan : &draft;
    if (afresh) ew_launches_free(&plan->allocator, &dropped->launches);
    ew_schedule_free(&plan->allocator, &dropped->schedule);
    EW_TRY(status);
    draft.compilations++;
    *plan = draft;
    return EW_OK;
}
