#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "base/status.h"

static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    bool taken;      /* a caller is inside ew_pool_run */
    int32_t started; /* helper threads that exist */
    int32_t seats;   /* helpers that may still join the current call */
    int32_t working; /* helpers inside it */
    void (*work)(void *argument);
    void *argument;
} pool;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int32_t processors;

static void reset_pool(void) {
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .posted = PTHREAD_COND_INITIALIZER,
                         .finished = PTHREAD_COND_INITIALIZER};
}

static void initialise(void) {
    int64_t count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
    processors = (int32_t)ew_min(ew_max(count, 1), EW_MAX_THREADS);
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

int32_t ew_processor_count(void) {
    pthread_once(&once, initialise);
    return processors;
}

static void *helper(void *unused) {
    (void)unused;
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (pool.seats == 0) pthread_cond_wait(&pool.posted, &pool.lock);
        pool.seats--;
        pool.working++;
        pthread_mutex_unlock(&pool.lock);
        pool.work(pool.argument);
        pthread_mutex_lock(&pool.lock);
        if (--pool.working == 0) pthread_cond_signal(&pool.finished);
    }
    return NULL;
}

/* Helpers block signals, so that the program's handlers run on its own threads. A helper that
 * cannot be started only makes the team smaller. */
static void start_helpers(int32_t wanted) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    for (; pool.started < wanted && pthread_create(&thread, NULL, helper, NULL) == 0;
         pool.started++)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void ew_pool_run(void *user, int32_t threads, void (*work)(void *argument), void *argument) {
    (void)user;
    pthread_once(&once, initialise);
    pthread_mutex_lock(&pool.lock);
    bool ours = !pool.taken;
    if (ours) {
        if (pool.started < threads - 1) start_helpers(threads - 1);
        pool.taken = true;
        pool.work = work;
        pool.argument = argument;
        pool.seats = threads - 1;
        pthread_cond_broadcast(&pool.posted);
    }
    pthread_mutex_unlock(&pool.lock);
    work(argument);
    if (!ours) return;
    pthread_mutex_lock(&pool.lock);
    pool.seats = 0;
    while (pool.working > 0) pthread_cond_wait(&pool.finished, &pool.lock);
    pool.taken = false;
    pthread_mutex_unlock(&pool.lock);
}
