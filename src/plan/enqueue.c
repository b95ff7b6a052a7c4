#include "plan/enqueue.h"

#include "launch/readback.h"

/* A task, and the stream that it is on. */
typedef struct step {
    int64_t task, stream;
} step;

struct ew_device_run {
    const ew_plan *plan;
    ew_accelerator *device;
    ew_device_allocator allocator;
    void *memory;    /* the arena, then the plan's data, then its constants */
    ew_buffer *args; /* as the plan's; those in the caller's tensors are bound for each run */
    step *steps;     /* in an order in which every record comes before its waits */
    void **streams;  /* the first is the caller's */
    void **events;   /* the plan's, and then those below */
    int64_t stream_count, event_count;
    void *last_stream;
};

enum { FORK, JOIN, DONE, OWN_EVENTS };

static void *own_event(const ew_device_run *run, int which) {
    return run->events[run->event_count - OWN_EVENTS + which];
}

static ew_bound_launch bound_of(const ew_device_run *run, int64_t index) {
    const ew_plan_launch *launch = &run->plan->launches.all.at[index];
    return (ew_bound_launch){ew_kernel_of(run->plan, launch),
                             (int32_t)launch->blocks,
                             run->plan->launches.data.at + launch->tiling,
                             launch->tiling_bytes,
                             run->args + launch->first_arg,
                             (int32_t)launch->args,
                             .scratch_bytes = launch->scratch_bytes};
}

/* Lanes take turns, a task at a time, so that all streams get work early. */
static ew_status order_steps(ew_device_run *run) {
    const ew_schedule *schedule = &run->plan->schedule;
    bool *recorded = ew_allocate_zeros(&run->plan->allocator, schedule->events, 1);
    if (!recorded) return EW_ERROR_MEMORY;
    struct cursor {
        int64_t task, stream, stream_end, end;
    } lanes[EW_MAX_LANES] = {0};
    for (int64_t s = 0, task = 0; s < schedule->streams.count;
         task += schedule->streams.at[s++].tasks) {
        struct cursor *lane = &lanes[schedule->streams.at[s].lane];
        if (!lane->end) *lane = (struct cursor){task, s - 1, task};
        lane->end = task + schedule->streams.at[s].tasks;
    }
    for (int64_t done = 0, turn = 0; done < schedule->tasks.count; turn++) {
        struct cursor *lane = &lanes[turn % schedule->lanes];
        if (lane->task == lane->end) continue;
        ew_task task = schedule->tasks.at[lane->task];
        if (task.kind == EW_TASK_WAIT && !recorded[task.index]) continue;
        if (task.kind == EW_TASK_RECORD) recorded[task.index] = true;
        if (lane->task == lane->stream_end)
            lane->stream_end += schedule->streams.at[++lane->stream].tasks;
        run->steps[done++] = (step){lane->task++, lane->stream};
    }
    ew_release(&run->plan->allocator, recorded);
    return EW_OK;
}

static ew_status upload(const ew_queue *queue, const ew_device_run *run, int64_t place,
                        const void *data, int64_t bytes) {
    return bytes ? queue->driver->upload(queue->device, queue->stream,
                                         (ew_buffer){run->memory, place}, data, bytes)
                 : EW_OK;
}

static ew_status place_memory(const ew_queue *queue, ew_device_run *run, int64_t *places) {
    const ew_plan *plan = run->plan;
    int64_t data = plan->schedule.arena_bytes,
            top = data + ew_round_up(plan->launches.data.count, EW_CACHE_LINE);
    for (int64_t b = 0; b < ew_buffer_count(plan); b++) {
        bool in_arena = ew_buffer_is_in_arena(plan, b);
        places[b] = in_arena                         ? plan->schedule.places.at[b]
                    : ew_storage_of(plan, b)->memory ? top
                                                     : -1;
        if (!in_arena && places[b] >= 0)
            top += ew_round_up(ew_buffer_bytes(plan, b), EW_CACHE_LINE);
    }
    EW_TRY(ew_queue_allocate(queue, top, false, &run->memory));
    EW_TRY(upload(queue, run, data, plan->launches.data.at, plan->launches.data.count));
    for (int64_t s = 0; s < plan->program.storages.count; s++)
        if (ew_storage_of(plan, s)->memory)
            EW_TRY(upload(queue, run, places[s], ew_line_up(ew_storage_of(plan, s)->memory),
                          ew_buffer_bytes(plan, s)));
    for (int64_t a = 0; a < plan->launches.args.count; a++) {
        const ew_arg *arg = &plan->launches.args.at[a];
        if (arg->kind == EW_ARG_VALUE) run->args[a] = (ew_buffer){run->memory, data + arg->offset};
        if (arg->kind == EW_ARG_GRAPH)
            run->args[a].handle = ew_graph_array_at(plan, arg->index, arg->offset);
        if (arg->kind == EW_ARG_BUFFER)
            run->args[a] = (ew_buffer){run->memory, places[arg->index] + arg->offset};
    }
    return EW_OK;
}

static ew_status furnish(const ew_queue *queue, ew_device_run *run) {
    const ew_plan *plan = run->plan;
    const ew_schedule *schedule = &plan->schedule;
    run->args = ew_allocate_zeros(&plan->allocator, plan->launches.args.count, sizeof *run->args);
    run->steps = ew_allocate_zeros(&plan->allocator, schedule->tasks.count, sizeof *run->steps);
    run->streams = ew_allocate_zeros(&plan->allocator, schedule->streams.count + 1, sizeof(void *));
    run->events =
        ew_allocate_zeros(&plan->allocator, schedule->events + OWN_EVENTS, sizeof(void *));
    int64_t *places = ew_allocate_zeros(&plan->allocator, ew_buffer_count(plan), sizeof *places);
    ew_status status = run->args && run->steps && run->streams && run->events && places
                           ? place_memory(queue, run, places)
                           : EW_ERROR_MEMORY;
    ew_release(&plan->allocator, places);
    EW_TRY(status);
    EW_TRY(order_steps(run));
    for (int64_t l = 0; l < plan->launches.all.count; l++) {
        ew_bound_launch launch = bound_of(run, l);
        EW_TRY(ew_load_launch(queue, &launch));
    }
    for (run->stream_count = 1; run->stream_count < schedule->streams.count; run->stream_count++)
        EW_TRY(queue->driver->create_stream(queue->device, &run->streams[run->stream_count]));
    for (; run->event_count < schedule->events + OWN_EVENTS; run->event_count++)
        EW_TRY(queue->driver->create_event(queue->device, &run->events[run->event_count]));
    run->last_stream = queue->stream;
    return queue->driver->record(queue->device, queue->stream, own_event(run, DONE));
}

ew_status ew_device_run_create(const ew_runtime *runtime, const ew_plan *plan,
                               ew_device_run **made) {
    ew_device_run *run = *made = ew_allocate(&plan->allocator, sizeof *run);
    if (!run) return EW_ERROR_MEMORY;
    *run = (ew_device_run){plan, plan->launches.backend->accelerator, runtime->device_allocator};
    ew_queue queue;
    EW_TRY(ew_queue_open(runtime, run->device, &queue));
    ew_status status = furnish(&queue, run);
    ew_queue_close(&queue);
    return status;
}

void ew_device_run_destroy(ew_device_run *run) {
    if (!run) return;
    ew_queue queue;
    if (ew_queue_open(&(ew_runtime){.device_allocator = run->allocator}, run->device, &queue) ==
        EW_OK) {
        for (int64_t s = 1; s < run->stream_count; s++)
            queue.driver->destroy_stream(queue.device, run->streams[s]);
        for (int64_t e = 0; e < run->event_count; e++)
            queue.driver->destroy_event(queue.device, run->events[e]);
        ew_queue_release(&queue, run->memory, false);
        ew_queue_close(&queue);
    }
    void *lists[] = {run->args, run->steps, (void *)run->streams, (void *)run->events};
    for (int i = 0; i < EW_COUNT_OF(lists); i++) ew_release(&run->plan->allocator, lists[i]);
    ew_release(&run->plan->allocator, run);
}

/* A stream that continues another already follows it, and so the fork too. */
static bool starts_lane(const ew_schedule *schedule, int64_t s) {
    return s == schedule->streams.count ||
           schedule->streams.at[s].lane != schedule->streams.at[s - 1].lane;
}

static ew_status enqueue_tasks(const ew_queue *queue, ew_device_run *run) {
    const ew_schedule *schedule = &run->plan->schedule;
    const ew_driver *driver = queue->driver;
    if (run->stream_count > 1)
        EW_TRY(driver->record(queue->device, queue->stream, own_event(run, FORK)));
    for (int64_t s = 1; s < run->stream_count; s++)
        if (starts_lane(schedule, s))
            EW_TRY(driver->wait(queue->device, run->streams[s], own_event(run, FORK)));
    for (int64_t t = 0; t < schedule->tasks.count; t++) {
        ew_task task = schedule->tasks.at[run->steps[t].task];
        void *stream = run->streams[run->steps[t].stream];
        if (task.kind != EW_TASK_LAUNCH) {
            EW_TRY((task.kind == EW_TASK_WAIT ? driver->wait : driver->record)(
                queue->device, stream, run->events[task.index]));
            continue;
        }
        ew_bound_launch launch = bound_of(run, task.index);
        ew_status status = ew_enqueue_launch(queue, stream, &launch);
        if (status != EW_OK)
            return ew_prefix_error("%s", ew_launch_name(run->plan, task.index).text), status;
    }
    return EW_OK;
}

static void bind_ports(ew_device_run *run, const ew_tensor *inputs, const ew_tensor *outputs) {
    const ew_plan *plan = run->plan;
    for (int64_t a = 0; a < plan->launches.args.count; a++) {
        const ew_arg *arg = &plan->launches.args.at[a];
        const ew_storage *storage =
            arg->kind == EW_ARG_BUFFER ? ew_storage_of(plan, arg->index) : NULL;
        if (!storage || storage->port < 0) continue;
        const ew_tensor *tensor =
            &(storage->holds == EW_HOLDS_RESULT ? outputs : inputs)[storage->port];
        run->args[a] =
            (ew_buffer){tensor->buffer, tensor->buffer ? tensor->offset + arg->offset : 0};
    }
}

static ew_status enqueue(const ew_queue *queue, ew_device_run *run) {
    if (queue->stream != run->last_stream) {
        EW_TRY(queue->driver->wait(queue->device, queue->stream, own_event(run, DONE)));
        if (run->allocator.share)
            run->allocator.share(run->allocator.user, run->memory, queue->stream);
    }
    run->streams[0] = run->last_stream = queue->stream;
    ew_status status = enqueue_tasks(queue, run);
    for (int64_t s = 1; s < run->stream_count; s++)
        if ((status != EW_OK || starts_lane(&run->plan->schedule, s + 1)) &&
            ew_queue_order(queue, run->streams[s], queue->stream, own_event(run, JOIN)) != EW_OK) {
            ew_status finished = queue->driver->finish(queue->device, run->streams[s]);
            status = status == EW_OK ? finished : status;
        }
    ew_status recorded = queue->driver->record(queue->device, queue->stream, own_event(run, DONE));
    return status == EW_OK ? recorded : status;
}

ew_status ew_device_run_enqueue(const ew_runtime *runtime, ew_device_run *run,
                                const ew_tensor *inputs, const ew_tensor *outputs) {
    bind_ports(run, inputs, outputs);
    ew_queue queue;
    EW_TRY(ew_queue_open(runtime, run->device, &queue));
    ew_status status = enqueue(&queue, run);
    ew_queue_close(&queue);
    return status;
}
