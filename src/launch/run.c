/* Running one call's launches: in order on the host, or queued on a device. There, attached streams
 * fork from the caller's stream and join it again, whatever fails on the way. */
#include "launch/readback.h"

#include <stdlib.h>

/* A call with more keys shares streams, which only orders more than it asked for. */
enum { SIDES = 4, MOST_STREAM_SETS = 16 };

/* Streams and events, lent to one call at a time and kept for good. A stream set stays with the
 * stream that it first served, so that one stream's calls never queue behind another's, or join its
 * capture. */
typedef struct ew_stream_set {
    struct ew_stream_set *next;
    bool busy;
    void *streams[1 + SIDES]; /* the first is the caller's */
    void *fork, *join;
    EW_LIST(void *) events; /* by launch */
} ew_stream_set;

static ew_stream_set *acquire_streams(ew_accelerator *device, void *stream) {
    pthread_mutex_lock(&device->lock);
    ew_stream_set *stream_set = device->stream_sets, *idle = NULL;
    int count = 0;
    for (; stream_set && (stream_set->busy || stream_set->streams[0] != stream);
         stream_set = stream_set->next, count++)
        if (!stream_set->busy) idle = stream_set;
    if (!stream_set && count >= MOST_STREAM_SETS) stream_set = idle;
    if (!stream_set && (stream_set = calloc(1, sizeof *stream_set)))
        stream_set->next = device->stream_sets, device->stream_sets = stream_set;
    if (stream_set) stream_set->busy = true, stream_set->streams[0] = stream;
    pthread_mutex_unlock(&device->lock);
    return stream_set;
}

static void release_streams(ew_accelerator *device, ew_stream_set *stream_set) {
    pthread_mutex_lock(&device->lock);
    stream_set->busy = false;
    pthread_mutex_unlock(&device->lock);
}

typedef struct run {
    const ew_context *context;
    ew_queue queue;
    ew_buffer workspace, values;
    ew_stream_set *stream_set;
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

/* All that a stream set may lack is made before anything is queued. */
static ew_status create_streams(run *r) {
    const ew_context *context = r->context;
    ew_stream_set *stream_set = r->stream_set = acquire_streams(r->queue.device, r->queue.stream);
    if (!stream_set) return EW_FAIL(EW_ERROR_MEMORY, "out of memory for a call's streams");
    while (stream_set->events.count < context->launches.count)
        EW_TRY(EW_LIST_ADD(ew_allocator_of(NULL), stream_set->events, NULL));
    for (int64_t l = 0; l < context->launches.count; l++) {
        void **stream = &stream_set->streams[side_of(context, l)];
        if (stream != stream_set->streams && !*stream)
            EW_TRY(r->queue.driver->create_stream(r->queue.device, stream));
        if (is_awaited(context, l)) EW_TRY(need_event(r, &stream_set->events.at[l]));
    }
    EW_TRY(need_event(r, &stream_set->fork));
    return need_event(r, &stream_set->join);
}

/* If the device refuses even an event, the host waits instead. */
static ew_status join(run *r) {
    ew_status status = EW_OK;
    for (int side = 1; side <= SIDES; side++) {
        void *stream = r->stream_set->streams[side];
        if (r->unjoined[side] &&
            ew_queue_order(&r->queue, stream, r->queue.stream, r->stream_set->join) != EW_OK)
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

static ew_status launch_in_stream_set(run *r, int64_t l) {
    const ew_context *context = r->context;
    const ew_driver *driver = r->queue.driver;
    ew_accelerator *device = r->queue.device;
    int side = side_of(context, l), waits = 0;
    void *stream = r->stream_set->streams[side];
    if (l == context->body_begin)
        EW_TRY(driver->record(device, r->queue.stream, r->stream_set->fork));
    if (l == context->body_end) EW_TRY(join(r));
    if (side) r->unjoined[side] = l + 1;
    for (int32_t i = 0; i < context->launches.at[l].after_count; i++) {
        int64_t earlier = predecessor(context, l, i);
        int other = side_of(context, earlier);
        if (other == side) continue;
        EW_TRY(driver->wait(device, stream, r->stream_set->events.at[earlier]));
        waits++;
        if (!side && r->unjoined[other] == earlier + 1) r->unjoined[other] = 0;
    }
    if (side && !r->forked[side] && !waits)
        EW_TRY(driver->wait(device, stream, r->stream_set->fork));
    r->forked[side] = true;
    EW_TRY(launch_on(r, stream, l));
    return is_awaited(context, l) ? driver->record(device, stream, r->stream_set->events.at[l])
                                  : EW_OK;
}

static ew_status launch_all(run *r) {
    const ew_context *context = r->context;
    int64_t count = context->launches.count, value_bytes = 0;
    for (int64_t l = 0; l < count; l++) {
        ew_buffer args[EW_MAX_ARGS];
        ew_bound_launch bound = ew_context_resolve(context, l, r->workspace, r->values, args);
        EW_TRY(ew_load_launch(&r->queue, &bound));
    }
    for (int64_t s = 0; s < context->referents.count; s++)
        if (context->referents.at[s].space == EW_SPACE_VALUE) value_bytes = context->copies.count;
    if (context->keys.count) EW_TRY(create_streams(r));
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
                (context->readbacks_last && context->launches.at[l].kernel == &ew_readback_kernel))
                EW_TRY(r->stream_set ? launch_in_stream_set(r, l)
                                     : launch_on(r, r->queue.stream, l));
    return EW_OK;
}

static ew_status run_on_device(const ew_context *context) {
    run r = {context};
    EW_TRY(ew_queue_open(context->runtime, context->backend->accelerator, &r.queue));
    ew_status status = launch_all(&r);
    if (r.stream_set) {
        ew_status joined = join(&r);
        status = status == EW_OK ? joined : status;
        release_streams(r.queue.device, r.stream_set);
    }
    ew_queue_release(&r.queue, r.workspace.handle, true);
    ew_queue_close(&r.queue);
    return status;
}

static ew_status run_on_host(const ew_context *context, ew_buffer workspace) {
    for (int64_t l = 0; l < context->launches.count; l++) {
        ew_buffer args[EW_MAX_ARGS];
        ew_bound_launch bound =
            ew_context_resolve(context, l, workspace, (ew_buffer){context->copies.at}, args);
        EW_TRY(context->backend->launch(context->runtime, &bound));
    }
    return EW_OK;
}

ew_status ew_context_run(const ew_context *context) {
    enum { STACK_WORKSPACE = 16 << 10 }; /* which spares small calls the allocator */
    if (context->backend->accelerator) return run_on_device(context);
    int64_t bytes = context->workspace_bytes + context->scratch_bytes;
    if (bytes <= STACK_WORKSPACE) {
        _Alignas(EW_CACHE_LINE) char small[STACK_WORKSPACE];
        return run_on_host(context, (ew_buffer){small, 0});
    }
    void *memory = ew_allocate(context->allocator, bytes + EW_CACHE_LINE - 1);
    if (!memory) return EW_ERROR_MEMORY;
    ew_status status = run_on_host(context, (ew_buffer){ew_line_up(memory), 0});
    ew_release(context->allocator, memory);
    return status;
}
