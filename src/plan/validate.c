/* That a loaded plan's tables are safe to index with. Whether they are right is for the checker. */
#include "plan/file.h"

static bool below(int64_t number, int64_t bound) { return number >= 0 && number < bound; }

static bool is_size(int64_t bytes) { return below(bytes, INT64_C(1) << 48); }

static bool is_aligned_data(const ew_plan *plan, int64_t place) {
    return below(place, plan->launches.data.count + 1) && place % _Alignof(max_align_t) == 0;
}

static bool is_sound_arg(const ew_plan *plan, const ew_arg *arg) {
    switch (arg->kind) {
    case EW_ARG_NONE: return true;
    case EW_ARG_VALUE: return is_aligned_data(plan, arg->offset);
    case EW_ARG_GRAPH:
        return below(arg->index, plan->program.graphs.count) &&
               below(arg->offset, EW_PLAN_GRAPH_ARRAYS);
    case EW_ARG_BUFFER:
        return below(arg->index, ew_buffer_count(plan)) && arg->begin >= 0 &&
               arg->begin <= arg->offset && arg->offset <= arg->end &&
               arg->end <= ew_buffer_bytes(plan, arg->index) &&
               (!arg->writes || ew_buffer_is_writable(plan, arg->index));
    default: return false;
    }
}

static bool are_sound_launches(const ew_plan *plan) {
    const ew_launches *launches = &plan->launches;
    int64_t arg = 0, need = 0;
    for (int64_t l = 0; l < launches->all.count; l++) {
        const ew_plan_launch *launch = &launches->all.at[l];
        if (!below(launch->node, plan->program.nodes.count) ||
            !below(launch->kernel, launches->kernels.count) || launch->blocks < 1 ||
            launch->blocks > INT32_MAX || !below(launch->scratch_bytes, INT64_C(1) << 57) ||
            launch->scratch_bytes % EW_CACHE_LINE ||
            (launch->key != -1 && !below(launch->key, launches->keys.count)) ||
            !is_aligned_data(plan, launch->tiling) ||
            !below(launch->tiling_bytes, launches->data.count - launch->tiling + 1) ||
            launch->args > EW_MAX_ARGS || launch->first_arg != arg ||
            !below(launch->args, launches->args.count - arg + 1) || launch->first_need != need ||
            !below(launch->needs, launches->needs.count - need + 1))
            return false;
        arg += launch->args;
        for (int64_t n = 0; n < launch->needs; n++)
            if (!below(launches->needs.at[need++], l)) return false;
    }
    for (int64_t a = 0; a < launches->args.count; a++)
        if (!is_sound_arg(plan, &launches->args.at[a])) return false;
    for (int64_t k = 0; k < launches->keys.count; k++) {
        int64_t place = launches->keys.at[k];
        if (!below(place, launches->data.count) ||
            !memchr(launches->data.at + place, 0, (size_t)(launches->data.count - place)))
            return false;
    }
    return true;
}

static bool is_sound_memory(const ew_plan *plan) {
    const ew_schedule *schedule = &plan->schedule;
    if (!is_size(schedule->arena_bytes) || schedule->places.count != ew_buffer_count(plan))
        return false;
    for (int64_t b = 0; b < schedule->places.count; b++)
        if (!is_size(ew_buffer_bytes(plan, b)) || !is_size(schedule->places.at[b]) ||
            schedule->places.at[b] % EW_CACHE_LINE)
            return false;
    return true;
}

static bool fits_arena(const ew_plan *plan) {
    for (int64_t a = 0; a < plan->launches.args.count; a++) {
        const ew_arg *arg = &plan->launches.args.at[a];
        if (arg->kind == EW_ARG_BUFFER && ew_buffer_is_in_arena(plan, arg->index) &&
            plan->schedule.places.at[arg->index] + arg->end > plan->schedule.arena_bytes)
            return false;
    }
    return true;
}

static bool are_sound_streams(const ew_plan *plan) {
    const ew_schedule *schedule = &plan->schedule;
    int64_t lane = -1, tasks = 0;
    for (int64_t s = 0; s < schedule->streams.count; s++) {
        ew_stream stream = schedule->streams.at[s];
        if (stream.lane < 0 || (stream.lane != lane && stream.lane != lane + 1) ||
            stream.tasks < 1 || stream.tasks > schedule->tasks.count - tasks)
            return false;
        lane = stream.lane;
        tasks += stream.tasks;
    }
    for (int64_t t = 0; t < tasks; t++) {
        ew_task task = schedule->tasks.at[t];
        if (!below(task.kind, EW_TASK_WAIT + 1) ||
            !below(task.index,
                   task.kind == EW_TASK_LAUNCH ? plan->launches.all.count : schedule->events))
            return false;
    }
    return tasks == schedule->tasks.count && schedule->lanes == lane + 1 && lane < EW_MAX_LANES &&
           below(schedule->events, tasks + 1);
}

ew_status ew_plan_validate(const ew_runtime *runtime, const ew_plan *plan) {
    EW_TRY(ew_plan_settle(runtime, plan));
    bool sound = is_sound_memory(plan) && are_sound_launches(plan) && fits_arena(plan) &&
                 are_sound_streams(plan);
    for (int64_t a = 0; sound && a < plan->launches.args.count; a++) {
        const ew_arg *arg = &plan->launches.args.at[a];
        if (arg->kind != EW_ARG_GRAPH) continue;
        const ew_graph *graph = plan->program.graphs.at[arg->index];
        const ew_layout *layout = NULL;
        if (!ew_graph_array_at(plan, arg->index, arg->offset))
            EW_TRY(ew_graph_plain(runtime, graph, (ew_target)(arg->offset / EW_ARRAYS_PER_SIDE),
                                  &layout));
        sound = ew_graph_array_at(plan, arg->index, arg->offset) != NULL;
    }
    return sound ? EW_OK : EW_FAIL(EW_ERROR_FORMAT, "the plan's tasks are malformed");
}
