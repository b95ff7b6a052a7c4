/* A plan's memory and events for one run at a time. */
#ifndef EW_PLAN_RUNNER_H
#define EW_PLAN_RUNNER_H

#include <pthread.h>

#include "plan/enqueue.h"

/* An argument that lies in one of the caller's tensors, and so is bound anew for each run. */
typedef struct ew_binding {
    int64_t arg, port;
    bool output;
} ew_binding;

/* No thread belongs to a lane. One that is blocked is parked, and the first thread to see its event
 * recorded takes it on. While its launch has blocks left any thread may take one, and whichever
 * ends the last goes on to the next task. */
typedef struct ew_lane_state {
    _Alignas(EW_CACHE_LINE) _Atomic int64_t parked_on; /* an event, or negative */
    atomic_int untaken, unfinished;                    /* blocks */
    int64_t task, first_task, end_task;
} ew_lane_state;

typedef struct ew_span {
    _Atomic int64_t begin; /* nanoseconds; 0 until the launch starts */
    int64_t end;
} ew_span;

struct ew_runner {
    const ew_plan *plan;
    int64_t compilation;
    ew_device_run *on_device; /* if so, only `busy` below is used */
    int32_t workers;
    void *memory; /* under the arena, the scratch and the lanes */
    char *scratch;
    int64_t scratch_bytes; /* for each worker */
    ew_lane_state *lanes;
    void **args; /* as the plan's */
    EW_LIST(ew_binding) bindings;
    /* An event is recorded when it holds the number of the run, so none needs resetting. The last
     * is recorded at the start, and is what every lane is first parked on. */
    _Atomic int64_t *events;
    int64_t run;
    ew_span *spans; /* by launch, if the run is being traced */

    atomic_bool busy;
    atomic_int next_worker, lanes_left, sleepers;
    atomic_uint news; /* changes whenever there may be something new to do */
    pthread_mutex_t lock;
    pthread_cond_t woken;
    ew_first_error error;
};

/* With its arguments bound: runs every task, on up to `threads` threads. */
ew_status ew_runner_execute(const ew_runtime *runtime, ew_runner *runner, int32_t threads);

/* ew_runner_run, which also fills `spans` unless it is NULL. */
ew_status ew_runner_time(const ew_runtime *runtime, ew_runner *runner, const ew_tensor *inputs,
                         const ew_tensor *outputs, ew_span *spans);

#endif
