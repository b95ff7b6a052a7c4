/* Running all of a plan's streams on one team of threads, so that streams overlap and yet no core
 * has two threads. A thread idles only while another is inside a kernel, so a team of one will do.
 */
#include <time.h>

#include "plan/runner.h"

/* About 50 microseconds of looking for work, which is what waking a sleeping thread would take. */
enum { SPINS = 2000, NOT_PARKED = -1 };

typedef struct worker {
    ew_runner *runner;
    int32_t number;
} worker;

static void announce(ew_runner *runner) {
    runner->news++;
    if (!runner->sleepers) return;
    pthread_mutex_lock(&runner->lock);
    pthread_cond_broadcast(&runner->woken);
    pthread_mutex_unlock(&runner->lock);
}

static void await_news(ew_runner *runner, unsigned seen) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (runner->news != seen) return;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
    pthread_mutex_lock(&runner->lock);
    runner->sleepers++;
    while (runner->news == seen) pthread_cond_wait(&runner->woken, &runner->lock);
    runner->sleepers--;
    pthread_mutex_unlock(&runner->lock);
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static bool has_failed(ew_runner *runner) { return ew_first_error_is_set(&runner->error); }

static void run_block(worker w, int64_t index, int32_t block) {
    ew_runner *runner = w.runner;
    const ew_plan *plan = runner->plan;
    const ew_plan_launch *launch = &plan->launches.all.at[index];
    if (runner->spans)
        atomic_compare_exchange_strong(&runner->spans[index].begin, &(int64_t){0}, nanoseconds());
    ew_status status = ew_kernel_run(
        ew_kernel_of(plan, launch), plan->launches.data.at + launch->tiling,
        runner->args + launch->first_arg, (ew_block){block, (int32_t)launch->blocks, w.number},
        runner->scratch + w.number * runner->scratch_bytes);
    if (status == EW_OK) return;
    ew_prefix_error("%s", ew_launch_name(plan, index).text);
    ew_first_error_offer(&runner->error, status);
    announce(runner);
}

static void end_launch(ew_runner *runner, int64_t index) {
    if (runner->spans) runner->spans[index].end = nanoseconds();
}

/* For the thread that holds the lane: goes on until the lane ends, parks, or offers blocks. */
static void advance(worker w, ew_lane_state *lane) {
    ew_runner *runner = w.runner;
    const ew_plan *plan = runner->plan;
    for (; lane->task < lane->end_task; lane->task++) {
        ew_task task = plan->schedule.tasks.at[lane->task];
        if (has_failed(runner)) return;
        if (task.kind == EW_TASK_RECORD) {
            runner->events[task.index] = runner->run;
            announce(runner);
        } else if (task.kind == EW_TASK_WAIT) {
            if (runner->events[task.index] == runner->run) continue;
            lane->parked_on = task.index;
            return;
        } else if (plan->launches.all.at[task.index].blocks == 1) {
            run_block(w, task.index, 0);
            end_launch(runner, task.index);
        } else {
            lane->unfinished = (int)plan->launches.all.at[task.index].blocks;
            lane->untaken = (int)plan->launches.all.at[task.index].blocks;
            announce(runner);
            return;
        }
    }
    if (--runner->lanes_left == 0) announce(runner);
}

/* False if the lane has nothing for this thread just now. */
static bool serve(worker w, ew_lane_state *lane) {
    ew_runner *runner = w.runner;
    int64_t event = lane->parked_on;
    if (event >= 0 && runner->events[event] == runner->run &&
        atomic_compare_exchange_strong(&lane->parked_on, &event, NOT_PARKED)) {
        advance(w, lane);
        return true;
    }
    int left = lane->untaken;
    while (left > 0 && !atomic_compare_exchange_weak(&lane->untaken, &left, left - 1)) {}
    if (left <= 0) return false;
    /* The lane cannot move on before this block ends, so its task is safe to read. */
    int64_t index = runner->plan->schedule.tasks.at[lane->task].index;
    run_block(w, index, (int32_t)runner->plan->launches.all.at[index].blocks - left);
    if (--lane->unfinished > 0) return true;
    end_launch(runner, index);
    lane->task++;
    advance(w, lane);
    return true;
}

static void work(void *argument) {
    ew_runner *runner = argument;
    worker w = {runner, runner->next_worker++};
    if (w.number >= runner->workers)
        return; /* a launcher may bring more than there is scratch for */
    int64_t lanes = runner->plan->schedule.lanes;
    for (;;) {
        unsigned seen = runner->news;
        if (runner->lanes_left == 0 || has_failed(runner)) return;
        bool served = false;
        /* Each starts at a lane of its own and stays while it can, where its data is in the cache.
         */
        for (int64_t l = 0; l < lanes; l++)
            while (!has_failed(runner) && serve(w, &runner->lanes[(w.number + l) % lanes]))
                served = true;
        if (!served) await_news(runner, seen);
    }
}

ew_status ew_runner_execute(const ew_runtime *runtime, ew_runner *runner, int32_t threads) {
    const ew_schedule *schedule = &runner->plan->schedule;
    runner->events[schedule->events] = ++runner->run;
    for (int64_t l = 0; l < schedule->lanes; l++) {
        ew_lane_state *lane = &runner->lanes[l];
        lane->task = lane->first_task;
        lane->parked_on = schedule->events;
        lane->untaken = 0;
    }
    runner->next_worker = 0;
    runner->lanes_left = (int)schedule->lanes;
    ew_first_error_clear(&runner->error);
    ew_run_team(runtime, threads, work, runner);
    return ew_first_error_raise(&runner->error);
}
