/* Checking ids, scanning lengths, and grouping by a radix sort. */
#include "backends/gpu/gpu.h"

/* A team takes enough to be worth starting, and there are few enough for one team to sum them up.
 */
enum { SMALLEST_SHARE = 1024, MOST_TEAMS = 4096, WIDEST_DIGIT = 8 };

static int64_t share_of(int64_t count, int64_t teams) {
    return ew_max(ew_round_up(ew_ceil_div(count, teams), EW_TEAM), SMALLEST_SHARE);
}

static void launch_ids(ew_context *context, ew_gpu_ids_tiling t, int32_t phase,
                       const ew_ref *args) {
    t.phase = phase;
    ew_gpu_job job = {EW_GPU_IDS, (void *)&t,      sizeof t,
                      args,       EW_GPU_IDS_ARGS, .per_row = ~(1U << EW_IDS_IN)};
    const int64_t teams = phase == EW_IDS_SUMMARISE ? 1 : t.teams;
    ew_gpu_launch(context, &job, teams * EW_TEAM, 0);
}

void ew_gpu_ids(ew_context *context, const ew_ids_problem *problem, const ew_ref *given) {
    const ew_id_list *list = &problem->list;
    int64_t share = share_of(list->count, MOST_TEAMS);
    ew_gpu_ids_tiling t = {list->count,
                           list->stride,
                           list->bound,
                           share,
                           (int32_t)ew_dtype_size(list->dtype),
                           problem->lengths,
                           (int32_t)ew_max(ew_ceil_div(list->count, share), 1)};
    ew_ref args[EW_GPU_IDS_ARGS] = {given[EW_IDS_IN], given[EW_IDS_OUT]};
    if (context->trusts_ids) {
        launch_ids(context, t, EW_IDS_NARROW, args);
        return;
    }
    args[EW_GPU_IDS_SUMMARIES] = ew_context_workspace(context, 32 * (int64_t)t.teams);
    args[EW_GPU_IDS_FINDING] = ew_context_workspace(context, sizeof(ew_finding));
    if (context->survey) {
        args[EW_GPU_IDS_COUNTS] = ew_context_workspace(context, 4 * list->bound + 4);
        ew_gpu_job clear = {EW_GPU_CLEAR_COUNTS,   (void *)&t, sizeof t, args, EW_GPU_IDS_ARGS,
                            1 << EW_GPU_IDS_COUNTS};
        ew_gpu_launch(context, &clear, list->bound, 0);
    }
    launch_ids(context, t, EW_IDS_NARROW, args);
    launch_ids(context, t, EW_IDS_SUMMARISE, args);
    ew_declare_readback(context, problem, args[EW_GPU_IDS_FINDING], 1);
    if (problem->lengths) launch_ids(context, t, EW_IDS_SCAN, args);
}

void ew_gpu_measure(ew_context *context, int64_t rows, const ew_ref *args) {
    ew_gpu_ids_tiling t = {rows, 1, 0, share_of(rows, EW_MEASURES), 4, .teams = EW_MEASURES};
    launch_ids(context, t, EW_IDS_MEASURE,
               (ew_ref[EW_GPU_IDS_ARGS]){args[EW_MEASURE_OFFSETS], args[EW_MEASURE_OUT]});
}

/* A team needs two words of shared memory for each value of a digit, so that decides how wide one
 * is. */
static int32_t passes_for(int64_t keys, int32_t shared_bytes, int32_t *digit) {
    int32_t bits = 1, widest = WIDEST_DIGIT;
    while (keys > INT64_C(1) << bits) bits++;
    while (widest > 1 && 8 << widest > shared_bytes) widest--;
    int32_t passes = (int32_t)ew_ceil_div(bits, widest);
    *digit = (int32_t)ew_ceil_div(bits, passes);
    return passes;
}

void ew_gpu_group(ew_context *context, const ew_group_problem *problem, const ew_ref *given) {
    int64_t items = problem->items, share = share_of(items, MOST_TEAMS);
    ew_gpu_sort_tiling t = {items, problem->keys, share, (int32_t)ew_ceil_div(items, share)};
    int32_t passes = items && !problem->sorted
                         ? passes_for(problem->keys, context->capabilities.shared_bytes, &t.bits)
                         : 0;
    int64_t cells = (int64_t)(t.teams + 1) << t.bits, lanes = (int64_t)t.teams * EW_TEAM;
    ew_ref args[EW_SORT_ARGS] = {
        given[EW_GROUP_KEYS], {0}, ew_context_workspace(context, 4 * cells)};
    /* The two of each pair take turns, and the last pass writes the first. */
    int64_t spare = passes > 1 ? 4 * items : 0;
    ew_ref keys[] = {ew_context_workspace(context, passes ? 4 * items : 0),
                     ew_context_workspace(context, spare)};
    ew_ref orders[] = {given[EW_GROUP_ORDER], ew_context_workspace(context, spare)};
    ew_gpu_job job = {.variant = (void *)&t, sizeof t, args, EW_SORT_ARGS};
    for (int32_t left = passes - 1; left >= 0; left--, t.shift += t.bits) {
        job.family = EW_GPU_COUNT_DIGITS, job.per_row = 1 << EW_SORT_TABLE;
        ew_gpu_launch(context, &job, lanes, 4 << t.bits);
        job.family = EW_GPU_SCAN_DIGITS;
        ew_gpu_launch(context, &job, EW_TEAM << t.bits, 0);
        args[EW_SORT_KEYS_OUT] = keys[left % 2], args[EW_SORT_ORDER_OUT] = orders[left % 2];
        job.family = EW_GPU_PLACE_ITEMS, job.per_row = 3 << EW_SORT_KEYS_OUT;
        ew_gpu_launch(context, &job, lanes, 8 << t.bits);
        args[EW_SORT_KEYS] = keys[left % 2], args[EW_SORT_ORDER] = orders[left % 2];
    }
    if (!ew_ref_present(given[EW_GROUP_OFFSETS])) t.keys = -1;
    if (t.keys < 0 && !ew_ref_present(given[EW_GROUP_PAYLOAD])) return;
    args[EW_SORT_TABLE] = given[EW_GROUP_PAYLOAD];
    args[EW_SORT_KEYS_OUT] = given[EW_GROUP_OFFSETS],
    args[EW_SORT_ORDER_OUT] = given[EW_GROUP_CARRIED];
    job.family = EW_GPU_FINISH_SORT, job.per_row = 3 << EW_SORT_KEYS_OUT;
    if ((t.sorted = (int32_t)problem->sorted))
        args[EW_SORT_ORDER] = given[EW_GROUP_ORDER], job.per_row |= 1 << EW_SORT_ORDER;
    const bool by_item = t.sorted || ew_ref_present(given[EW_GROUP_PAYLOAD]);
    ew_gpu_launch(context, &job, ew_max(by_item ? items : 0, t.keys + 1), 0);
}
