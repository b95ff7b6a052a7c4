/* One call's launches on a device. Attached streams fork from the caller's stream and join it
 * again, whatever fails on the way. */
#include "ops/enqueue.h"

#include <stdlib.h>

/* A call with more keys shares streams, which only orders more than it asked for. */
enum { SIDES = 4, MOST_CREWS = 16 };

/* Streams and events, lent to one call at a time and kept for good. A crew stays with the stream
 * that it first served, so that one stream's calls never queue behind another's, or join its
 * capture. */
typedef struct ew_crew {
    struct ew_crew *next;
    bool busy;
    void *streams[1 + SIDES]; /* the first is the caller's */
    void *fork, *join;
    EW_LIST(void *) events; /* by launch */
} ew_crew;

static ew_crew *hire(ew_accelerator *device, void *stream) {
    pthread_mutex_lock(&device->lock);
    ew_crew *crew = device->crews, *idle = NULL;
    int count = 0;
    for (; crew && (crew->busy || crew->streams[0] != stream); crew = crew->next, count++)
        if (!crew->busy) idle = crew;
    if (!crew && count >= MOST_CREWS) crew = idle;
    if (!crew && (crew = calloc(1, sizeof *crew))) crew->next = device->crews, device->crews = crew;
    if (crew) crew->busy = true, crew->streams[0] = stream;
    pthread_mutex_unlock(&device->lock);
    return crew;
}

static void dismiss(ew_accelerator *device, ew_crew *crew) {
    pthread_mutex_lock(&device->lock);
    crew->busy = false;
    pthread_mutex_unlock(&device->lock);
}

typedef struct run {
    const ew_context *context;
    ew_queue queue;
    ew_buffer workspace, values;
    ew_crew *crew;
    int64_t unjoined[1 + SIDES]; /* one more than its latest launch, until the caller's stream
                                    follows that */
    bool forked[1 + SIDES];
} run;

static int side_of(const ew_context *context, int64_t launch) {
    int32_t stream = context->launches.at[launch].stream;
    return stream ? 1 + (stream - 1) % SIDES : 0;
}

static int64_t predecessor(const ew_context *context, int64_t launch, int32_t i) {
    return context->body_begin +
           ((const int32_t *)ew_context_copy_at(context, context->launches.at[launch].after))[i];
}

static bool is_awaited(const ew_context *context, int64_t launch) {
    for (int64_t later = launch + 1; later < context->launches.count; later++)
        for (int32_t i = 0; i < context->launches.at[later].after_count; i++)
            if (predecessor(context, later, i) == launch &&
                side_of(context, later) != side_of(context, launch))
                return true;
    return false;
}

static ew_status need_event(const run *r, void **event) {
    return *event ? EW_OK : r->queue.driver->create_event(r->queue.device, event);
}

/* All that a crew may lack is made before anything is queued. */
static ew_status equip(run *r) {
    const ew_context *context = r->context;
    ew_crew *crew = r->crew = hire(r->queue.device, r->queue.stream);
    if (!crew) return EW_FAIL(EW_ERROR_MEMORY, "out of memory for a call's streams");
    while (crew->events.count < context->launches.count)
        EW_TRY(EW_LIST_ADD(ew_allocator_of(NULL), crew->events, NULL));
    for (int64_t l = 0; l < context->launches.count; l++) {
        void **stream = &crew->streams[side_of(context, l)];
        if (stream != crew->streams && !*stream)
            EW_TRY(r->queue.driver->create_stream(r->queue.device, stream));
        if (is_awaited(context, l)) EW_TRY(need_event(r, &crew->events.at[l]));
    }
    EW_TRY(need_event(r, &crew->fork));
    return need_event(r, &crew->join);
}

/* If the device refuses even an event, the host waits instead. */
static ew_status join(run *r) {
    ew_status status = EW_OK;
    for (int side = 1; side <= SIDES; side++) {
        void *stream = r->crew->streams[side];
        if (r->unjoined[side] &&
            ew_queue_order(&r->queue, stream, r->queue.stream, r->crew->join) != EW_OK)
            status = r->queue.driver->finish(r->queue.device, stream);
        r->unjoined[side] = 0;
    }
    return status;
}

static ew_status launch_on(const run *r, void *stream, int64_t l) {
    ew_buffer args[EW_MAX_ARGS];
    ew_bound_launch bound = ew_context_resolve(r->context, l, r->workspace, r->values, args);
    return ew_enqueue_launch(&r->queue, stream, &bound);
}

static ew_status launch_in_crew(run *r, int64_t l) {
    const ew_context *context = r->context;
    const ew_driver *driver = r->queue.driver;
    ew_accelerator *device = r->queue.device;
    int side = side_of(context, l), waits = 0;
    void *stream = r->crew->streams[side];
    if (l == context->body_begin) EW_TRY(driver->record(device, r->queue.stream, r->crew->fork));
    if (l == context->body_end) EW_TRY(join(r));
    if (side) r->unjoined[side] = l + 1;
    for (int32_t i = 0; i < context->launches.at[l].after_count; i++) {
        int64_t earlier = predecessor(context, l, i);
        int other = side_of(context, earlier);
        if (other == side) continue;
        EW_TRY(driver->wait(device, stream, r->crew->events.at[earlier]));
        waits++;
        if (!side && r->unjoined[other] == earlier + 1) r->unjoined[other] = 0;
    }
    if (side && !r->forked[side] && !waits) EW_TRY(driver->wait(device, stream, r->crew->fork));
    r->forked[side] = true;
    EW_TRY(launch_on(r, stream, l));
    return is_awaited(context, l) ? driver->record(device, stream, r->crew->events.at[l]) : EW_OK;
}

static ew_status launch_all(run *r) {
    const ew_context *context = r->context;
    int64_t count = context->launches.count, value_bytes = 0;
    for (int64_t l = 0; l < count; l++) {
        ew_buffer args[EW_MAX_ARGS];
        ew_bound_launch bound = ew_context_resolve(context, l, r->workspace, r->values, args);
        EW_TRY(ew_load_launch(&r->queue, &bound));
    }
    for (int64_t s = 0; s < context->slots.count; s++)
        if (context->slots.at[s].space == EW_SPACE_VALUE) value_bytes = context->copies.count;
    if (context->keys.count) EW_TRY(equip(r));
    if (context->workspace_bytes + value_bytes)
        EW_TRY(ew_queue_allocate(&r->queue, context->workspace_bytes + value_bytes, true,
                                 &r->workspace.handle));
    r->values = (ew_buffer){r->workspace.handle, context->workspace_bytes};
    if (value_bytes)
        EW_TRY(r->queue.driver->upload(r->queue.device, r->queue.stream, r->values,
                                       context->copies.at, value_bytes));
    for (int late = 0; late < 2; late++)
        for (int64_t l = 0; l < count; l++)
            if (late ==
                (context->verdicts_last && context->launches.at[l].kernel == &ew_verdict_kernel))
                EW_TRY(r->crew ? launch_in_crew(r, l) : launch_on(r, r->queue.stream, l));
    return EW_OK;
}

ew_status ew_context_enqueue(const ew_context *context) {
    run r = {context};
    EW_TRY(ew_queue_open(context->runtime, context->backend->accelerator, &r.queue));
    ew_status status = launch_all(&r);
    if (r.crew) {
        ew_status joined = join(&r);
        status = status == EW_OK ? joined : status;
        dismiss(r.queue.device, r.crew);
    }
    ew_queue_release(&r.queue, r.workspace.handle, true);
    ew_queue_close(&r.queue);
    return status;
}
