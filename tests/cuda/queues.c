/* Streams, events and capture. Nothing here is ever freed, so a stale handle is always recognised.
 */
#include <stdlib.h>
#include <string.h>

#include "fake.h"

enum { LIVE_QUEUE = 0x51, LIVE_EVENT = 0xe7, MOST_CARDS = 4 };

/* A task follows the one before it on its stream, and for a wait, the one that was recorded. */
typedef struct task {
    struct task *before, *awaited, *next_kept;
    void (*run)(const void *data);
    void *data;
    int64_t epoch; /* of the capture that it is in, or 0 */
    bool done;
} task;

struct fake_queue {
    int magic, card;
    bool library;
    task *last, *last_outside; /* while it is captured, the second is what the first was before */
    struct fake_queue *next;
    bool unawaited; /* work that ran at once would still be pending on a card */
};

typedef struct event {
    int magic, card;
    task *recorded;
    struct event *next;
} event;

static fake_queue *queues, *defaults[MOST_CARDS];
static struct {
    int64_t epoch;
    fake_queue *origin;
} capture;
static task *kept;

static void *zeros(size_t bytes) {
    void *memory = calloc(1, bytes + 1);
    RULE(memory, "the fake is out of memory");
    return memory;
}

void *fake_new_queue(int card, bool library) {
    fake_queue *queue = zeros(sizeof *queue);
    *queue = (fake_queue){LIVE_QUEUE, card, library, .next = queues};
    return queues = queue;
}

void *fake_stream(int card) { return fake_new_queue(card, false); }

fake_queue *fake_queue_of(void *stream, int card) {
    if (!stream && !defaults[card]) defaults[card] = fake_new_queue(card, false);
    fake_queue *queue = stream ? stream : defaults[card];
    RULE(queue->magic == LIVE_QUEUE, "a stream is used that does not exist");
    RULE(queue->card == card, "a stream of card %d is used while card %d's context is current",
         queue->card, card);
    return queue;
}

void fake_destroy_queue(fake_queue *queue) { queue->magic = 0; }
bool fake_is_library_queue(const fake_queue *queue) { return queue->library; }

bool fake_is_capturing(const fake_queue *queue) {
    return capture.origin && (!queue || (queue->last && queue->last->epoch == capture.epoch));
}

/* True if there was any work. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as a chain of waits */
static bool complete(task *last) {
    size_t count = 0;
    for (const task *t = last; t && !t->done; t = t->before) count++;
    task **pending = zeros(count * sizeof(task *));
    for (size_t i = 0; i < count; last = last->before) pending[i++] = last;
    bool worked = false;
    while (count--) {
        task *t = pending[count];
        if (t->done) continue;
        worked |= complete(t->awaited);
        if (t->run) t->run(t->data), worked = true;
        t->done = true;
        if (!t->epoch) free(t->data), t->data = NULL;
    }
    free((void *)pending);
    return worked;
}

static task *append(fake_queue *queue, bool captured) {
    task *t = zeros(sizeof *t);
    if (captured && !fake_is_capturing(queue))
        queue->last_outside = queue->last, queue->last = NULL;
    *t = (task){queue->last, .next_kept = kept, .epoch = captured ? capture.epoch : 0};
    return kept = queue->last = t;
}

void fake_enqueue(fake_queue *queue, void (*run)(const void *data), const void *data,
                  size_t bytes) {
    task *t = append(queue, fake_is_capturing(queue));
    t->run = run;
    t->data = memcpy(zeros(bytes), data, bytes);
    if (fake_cuda.foreign && !t->epoch) queue->unawaited = true, complete(t);
}

void fake_finish(fake_queue *queue) {
    RULE(!fake_is_capturing(queue), "the host waits for a stream that is being captured");
    fake_cuda.waits += complete(queue->last) || queue->unawaited;
    queue->unawaited = false;
}

void fake_finish_card(int card) {
    RULE(!fake_is_capturing(NULL), "the host waits for the device during a capture");
    fake_cuda.device_waits++;
    for (fake_queue *queue = queues; queue; queue = queue->next)
        if (queue->card == card) complete(queue->last);
}

void *fake_new_event(int card) {
    static event *events;
    event *e = zeros(sizeof *e);
    *e = (event){LIVE_EVENT, card, .next = events};
    return events = e;
}

static event *event_of(void *handle) {
    RULE(handle && ((event *)handle)->magic == LIVE_EVENT, "an event is used that does not exist");
    return handle;
}

void fake_destroy_event(void *handle) { event_of(handle)->magic = 0; }

void fake_record(void *handle, fake_queue *queue) {
    RULE(event_of(handle)->card == queue->card, "an event is recorded on another context's stream");
    event_of(handle)->recorded = append(queue, fake_is_capturing(queue));
}

void fake_await(fake_queue *queue, void *handle, bool external) {
    task *recorded = event_of(handle)->recorded;
    RULE(recorded, "a wait comes before its event's first record, and so does nothing");
    bool captured = capture.origin && recorded->epoch == capture.epoch;
    RULE(captured || !recorded->epoch,
         "a wait is for an event that was last recorded in a capture that has ended");
    RULE(captured || external || !fake_is_capturing(queue),
         "a captured stream waits for an event from outside the capture");
    append(queue, captured || external)->awaited = recorded;
}

void fake_begin_capture(void *stream) {
    capture.epoch++;
    capture.origin = stream;
    append(stream, true);
}

static void set_done(int64_t epoch, bool done) {
    for (task *t = kept; t; t = t->next_kept)
        if (t->epoch == epoch) t->done = done;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a chain of waits */
static bool leads_to(const task *from, const task *to) {
    for (; from; from = from->before)
        if (from == to || (from->awaited && leads_to(from->awaited, to))) return true;
    return false;
}

void *fake_end_capture(void *stream) {
    task *last = ((fake_queue *)stream)->last;
    for (fake_queue *queue = queues; queue; queue = queue->next) {
        if (!fake_is_capturing(queue)) continue;
        RULE(leads_to(last, queue->last), "a stream that joined the capture is not joined back");
        queue->last = queue->last_outside;
    }
    capture.origin = NULL;
    return last;
}

void fake_replay(void *graph) {
    set_done(((task *)graph)->epoch, false);
    complete(graph);
}
