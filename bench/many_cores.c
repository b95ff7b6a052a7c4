/* Takes OpenMP's place for many_cores.py. It runs a team's blocks one by one, and adds up how much
 * sooner they would end if each went to the first thread that is free. */
#include <time.h>

#include "base/parallel.h"

static const double SECONDS_TO_JOIN = 5e-6;
double seconds_saved, seconds_shared;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void GOMP_parallel(void (*work)(void *), void *argument, unsigned threads, unsigned flags) {
    (void)work, (void)threads, (void)flags;
    const ew_team *team = argument;
    double busy[EW_MAX_THREADS] = {0}, longest = 0, began = now(), last = began;
    for (int32_t index = 0; index < team->blocks; index++) {
        int32_t first = 0;
        for (int32_t t = 1; t < team->threads; t++) first = busy[t] < busy[first] ? t : first;
        team->body(team->job, (ew_block){.index = index, .count = team->blocks});
        const double ended = now();
        busy[first] += ended - last, last = ended;
        longest = busy[first] > longest ? busy[first] : longest;
    }
    seconds_shared += last - began;
    seconds_saved += last - began - longest - SECONDS_TO_JOIN;
}
