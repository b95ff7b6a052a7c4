/* And ew_graph_prepare, whose runtime may be a device's. */
#include "call/resident.h"

#include "backends/backends.h"
#include "call/stage.h"

ew_resident *ew_graph_peek_resident(const ew_graph *graph, const ew_accelerator *device, int part) {
    /* The oldest, so that threads that raced to make one all settle on the same. */
    ew_resident *found = NULL;
    for (ew_graph_copy *copy = ((ew_graph *)graph)->copies; copy; copy = copy->next)
        if (((ew_resident *)copy)->device == device && ((ew_resident *)copy)->part == part)
            found = (ew_resident *)copy;
    return found;
}

static void drop(const ew_graph *graph, ew_graph_copy *copy) {
    ew_resident *resident = (ew_resident *)copy;
    ew_queue queue;
    if (ew_queue_open(&(ew_runtime){.device_allocator = resident->allocator}, resident->device,
                      &queue) == EW_OK) {
        for (int a = 0; a < 3; a++) ew_queue_release(&queue, resident->arrays[a], false);
        if (resident->built) queue.driver->destroy_event(queue.device, resident->built);
        ew_queue_close(&queue);
    }
    ew_release(&graph->allocator, resident);
}

static ew_status move_ends(const ew_queue *q, const ew_graph *graph, const ew_resident *ends,
                           bool up) {
    int64_t bytes = 4 * graph->counts[EW_EDGE];
    for (int side = EW_SRC; bytes && side <= EW_DST; side++) {
        ew_buffer there = {ends->arrays[side]};
        EW_TRY(up ? q->driver->upload(q->device, q->stream, there, graph->ends[side], bytes)
                  : q->driver->download(q->device, q->stream, graph->ends[side], there, bytes));
    }
    return EW_OK;
}

static ew_status fetch(ew_graph *graph, ew_graph_copy *copy) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    ew_resident *home = (ew_resident *)copy;
    ew_queue queue;
    EW_TRY(ew_queue_open(NULL, home->device, &queue));
    pthread_mutex_lock(&lock);
    ew_status status =
        home->settled ? EW_OK : queue.driver->wait(queue.device, queue.stream, home->built);
    if (status == EW_OK && graph->ends_on_device) status = move_ends(&queue, graph, home, false);
    if (status == EW_OK) graph->ends_on_device = NULL;
    pthread_mutex_unlock(&lock);
    ew_queue_close(&queue);
    return status;
}

ew_ref ew_bind_array(ew_context *context, void *handle) {
    return ew_context_bind(context, (ew_referent){EW_SPACE_OUTPUT, .buffer = {handle, 0}});
}

ew_status ew_launch_own(const ew_runtime *runtime, void (*declare)(ew_context *, const void *),
                        const void *user) {
    static const ew_operator builder = {.name = "graph"};
    const ew_call call = {&builder};
    const ew_backend *backend = NULL;
    EW_TRY(ew_backend_of(runtime, &backend));
    ew_context context;
    ew_context_begin(&context, runtime, backend, &call);
    declare(&context, user);
    context.body_end = context.launches.count;
    ew_status status = context.status == EW_OK ? ew_context_run(&context) : context.status;
    ew_context_end(&context);
    return status;
}

typedef struct job {
    const ew_graph *graph;
    ew_resident *made;
    const ew_resident *ends; /* for a layout */
    ew_fill_ends *fill_ends; /* for ends that come from the device */
    const void *user;
    bool unfilled;
} job;

static void declare_layout(ew_context *context, const void *user) {
    const job *j = user;
    int side = j->made->part;
    ew_ref args[EW_GROUP_ARGS] = {[EW_GROUP_KEYS] = ew_bind_array(context, j->ends->arrays[side]),
                                  [EW_GROUP_PAYLOAD] =
                                      ew_bind_array(context, j->ends->arrays[!side]),
                                  [EW_GROUP_OFFSETS] = ew_bind_array(context, j->made->arrays[0]),
                                  [EW_GROUP_CARRIED] = ew_bind_array(context, j->made->arrays[1]),
                                  [EW_GROUP_ORDER] = ew_bind_array(context, j->made->arrays[2])};
    context->backend->solvers->group(context,
                                     &(ew_group_problem){j->graph->counts[EW_EDGE],
                                                         j->graph->counts[side],
                                                         j->ends->surveys[side].sorted},
                                     args);
}

static ew_status fill(const ew_runtime *runtime, const ew_queue *queue, const job *j) {
    ew_resident *made = j->made;
    const int64_t *counts = j->graph->counts;
    bool layout = made->part != EW_PART_ENDS;
    for (int a = 0; a < 2 + layout; a++)
        EW_TRY(ew_queue_allocate(queue,
                                 4 * (layout && a == 0 ? counts[made->part] + 1 : counts[EW_EDGE]),
                                 false, &made->arrays[a]));
    made->settled = j->unfilled;
    if (j->unfilled) return EW_OK;
    EW_TRY(j->ends        ? ew_launch_own(runtime, declare_layout, j)
           : j->fill_ends ? j->fill_ends(runtime, j->graph, made, j->user)
                          : move_ends(queue, j->graph, made, true));
    if (made->settled) return EW_OK;
    EW_TRY(queue->driver->create_event(queue->device, &made->built));
    return queue->driver->record(queue->device, queue->stream, made->built);
}

/* A graph from the host is surveyed there, at the cost of one more pass beside its upload. */
static ew_status survey_on_host(const ew_graph *graph, ew_target side, ew_survey *survey) {
    int32_t *counts = ew_allocate_zeros(&graph->allocator, graph->counts[side], sizeof *counts);
    if (!counts) return EW_ERROR_MEMORY;
    const int32_t *ids = graph->ends[side];
    ew_survey found = {.sorted = true};
    for (int64_t e = 0; e < graph->counts[EW_EDGE]; e++) {
        found.reached += counts[ids[e]] == 0;
        found.longest = ew_max(found.longest, ++counts[ids[e]]);
        found.sorted &= e == 0 || ids[e - 1] <= ids[e];
    }
    ew_release(&graph->allocator, counts);
    *survey = found;
    return EW_OK;
}

static bool is_capturing(const ew_queue *queue) {
    return queue->driver->is_capturing && queue->driver->is_capturing(queue->device, queue->stream);
}

static ew_status survey_and_fill(const ew_runtime *runtime, const ew_queue *queue, const job *j) {
    j->made->captured = is_capturing(queue);
    if (j->ends && j->made->captured && !j->ends->captured)
        return EW_FAIL(
            EW_ERROR_DEVICE,
            "a CUDA graph cannot capture the first use of a graph's layout, for calls before a "
            "replay would find it empty: run the same calls once before capturing them");
    for (int side = EW_SRC; side <= EW_DST; side++) {
        j->made->surveys[side] = (ew_survey){j->graph->counts[EW_EDGE], -1};
        if (!j->ends && !j->fill_ends && !j->unfilled)
            EW_TRY(survey_on_host(j->graph, (ew_target)side, &j->made->surveys[side]));
    }
    return fill(runtime, queue, j);
}

static ew_status make(const ew_runtime *runtime, int part, job j) {
    ew_graph *graph = (ew_graph *)j.graph;
    ew_accelerator *device = runtime->backend->accelerator;
    EW_TRY(device->self_test(runtime, device));
    if (!(j.made = ew_allocate(&graph->allocator, sizeof *j.made))) return EW_ERROR_MEMORY;
    *j.made =
        (ew_resident){{NULL, drop, fetch},
                      device,
                      part,
                      .max_degree = j.ends ? j.ends->surveys[part].longest : graph->counts[EW_EDGE],
                      .allocator = runtime->device_allocator,
                      .stream = runtime->stream};
    ew_queue queue;
    ew_status status = ew_queue_open(runtime, device, &queue);
    if (status == EW_OK) {
        status = survey_and_fill(runtime, &queue, &j);
        ew_queue_close(&queue);
    }
    if (status != EW_OK) return drop(graph, &j.made->copy), status;
    while (!atomic_compare_exchange_weak(&graph->copies, &j.made->copy.next, &j.made->copy)) {}
    return EW_OK;
}

static ew_status use_on_another_stream(const ew_runtime *runtime, ew_resident *resident) {
    const ew_device_allocator *allocator = &resident->allocator;
    for (int a = 0; a < 3 && allocator->share; a++)
        if (resident->arrays[a])
            allocator->share(allocator->user, resident->arrays[a], runtime->stream);
    if (resident->settled) return EW_OK;
    ew_queue queue;
    EW_TRY(ew_queue_open(runtime, resident->device, &queue));
    const bool outside = !resident->captured && is_capturing(&queue);
    ew_status status = (outside ? queue.driver->wait_outside
                                : queue.driver->wait)(queue.device, queue.stream, resident->built);
    ew_queue_close(&queue);
    return status;
}

static ew_status use(const ew_runtime *runtime, const ew_graph *graph, int part,
                     const ew_resident **resident) {
    ew_resident *found = ew_graph_peek_resident(graph, runtime->backend->accelerator, part);
    *resident = found;
    return found->stream == runtime->stream ? EW_OK : use_on_another_stream(runtime, found);
}

ew_status ew_graph_resident(const ew_runtime *runtime, const ew_graph *graph, int part,
                            const ew_resident **resident) {
    const ew_accelerator *device = runtime->backend->accelerator;
    job j = {graph};
    if (!ew_graph_peek_resident(graph, device, EW_PART_ENDS)) {
        EW_TRY(ew_graph_fetch(graph));
        EW_TRY(make(runtime, EW_PART_ENDS, j));
    }
    if (!ew_graph_peek_resident(graph, device, part)) {
        EW_TRY(use(runtime, graph, EW_PART_ENDS, &j.ends));
        EW_TRY(make(runtime, part, j));
    }
    return use(runtime, graph, part, resident);
}

ew_status ew_graph_begin_resident(const ew_runtime *runtime, ew_graph *graph,
                                  ew_fill_ends *fill_ends, const void *user) {
    EW_TRY(make(runtime, EW_PART_ENDS, (job){graph, .fill_ends = fill_ends, .user = user}));
    graph->ends_on_device = graph->copies;
    return EW_OK;
}

ew_status ew_graph_reserve_resident(const ew_runtime *runtime, ew_graph *graph, int part,
                                    ew_resident **resident) {
    EW_TRY(make(runtime, part, (job){graph, .unfilled = true}));
    *resident = (ew_resident *)graph->copies;
    if (part == EW_PART_ENDS) graph->ends_on_device = graph->copies;
    return EW_OK;
}

typedef struct survey {
    const ew_graph *graph;
    const ew_resident *layouts[2];
    ew_tensor longest; /* [2][EW_MEASURES] */
} survey;

static void declare_survey(ew_context *context, const void *user) {
    const survey *s = user;
    for (int side = EW_SRC; side <= EW_DST; side++) {
        ew_referent out = {EW_SPACE_OUTPUT,
                           .buffer = {s->longest.buffer, (int64_t)side * 4 * EW_MEASURES}};
        context->backend->solvers->measure(
            context, s->graph->counts[side],
            (ew_ref[]){ew_bind_array(context, s->layouts[side]->arrays[0]),
                       ew_context_bind(context, out)});
    }
}

/* Its one wait also learns the longest rows, so that a graph with no hub launches nothing for them.
 */
static ew_status settle(const ew_runtime *runtime, survey *s) {
    if (!runtime->backend->solvers->measure) return ew_runtime_wait(runtime);
    int32_t longest[2][EW_MEASURES];
    ew_tensor on_host = ew_tensor_view(longest, EW_INT32, 2, (int64_t[]){2, EW_MEASURES});
    ew_queue queue;
    EW_TRY(ew_queue_open(runtime, runtime->backend->accelerator, &queue));
    s->longest = on_host;
    s->longest.device = queue.device->device;
    ew_status status = ew_queue_allocate(&queue, sizeof longest, true, &s->longest.buffer);
    if (status == EW_OK) {
        status = ew_launch_own(runtime, declare_survey, s);
        if (status == EW_OK) status = ew_tensor_copy(runtime, &s->longest, &on_host);
        ew_queue_release(&queue, s->longest.buffer, true);
    }
    ew_queue_close(&queue);
    for (int side = EW_SRC; status == EW_OK && side <= EW_DST; side++) {
        int64_t most = 0;
        for (int m = 0; m < EW_MEASURES; m++) most = ew_max(most, longest[side][m]);
        ((ew_resident *)s->layouts[side])->max_degree = most;
    }
    return status;
}

ew_status ew_graph_prepare(const ew_runtime *runtime, const ew_graph *graph) {
    EW_REQUIRE(graph);
    bool on_host = ew_runtime_device(runtime).kind == EW_DEVICE_CPU;
    survey s = {graph};
    const ew_layout *layout = NULL;
    for (int side = EW_DST; side >= EW_SRC; side--)
        EW_TRY(on_host ? ew_graph_plain(runtime, graph, (ew_target)side, &layout)
                       : ew_graph_resident(runtime, graph, side, &s.layouts[side]));
    if (on_host || (s.layouts[EW_SRC]->settled && s.layouts[EW_DST]->settled)) return EW_OK;
    EW_TRY(settle(runtime, &s));
    for (int part = 0; part <= EW_PART_ENDS; part++)
        ew_graph_peek_resident(graph, runtime->backend->accelerator, part)->settled = true;
    return EW_OK;
}
