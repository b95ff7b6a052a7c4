/* A warp's 32 lanes, as coroutines. As on Pascal, all must reach the same shuffle or sync together.
 */
#include <setjmp.h>
#include <ucontext.h>

#include "fake.h"

enum { LANES = 32, STACK = 1 << 17 };

static struct lane {
    jmp_buf resume;
    const void *waiting_at; /* NULL once it has returned */
    int64_t offered[2];
} lanes[LANES];

static jmp_buf scheduler;
static int current, turn;
static void (*body)(void);

/* Contexts only start the lanes, for swapping them costs two system calls. */
static void pause_lane(void) {
    if (!_setjmp(lanes[current].resume)) _longjmp(scheduler, 1);
}

static void live(void) {
    for (;;) {
        lanes[current].waiting_at = NULL;
        pause_lane();
        body();
    }
}

static void start_lane(void) {
    static _Alignas(16) char stacks[LANES][STACK];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[current], .ss_size = STACK};
    makecontext(&context, live, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume_lane(void) {
    if (!_setjmp(scheduler)) _longjmp(lanes[current].resume, 1);
}

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

int fake_lane(void) { return current; }

int64_t fake_exchange(unsigned mask, int64_t value, int from, const void *site) {
    RULE(mask == ~0U && from >= 0 && from < LANES, "a shuffle with the mask %x from lane %d", mask,
         from);
    int parity = turn % 2;
    lanes[current].offered[parity] = value;
    lanes[current].waiting_at = site;
    pause_lane();
    return lanes[from].offered[parity];
}

/* Lanes go in alternate directions, so that none can count on another having gone first. */
void fake_run_warp(void (*run)(void)) {
    for (current = 0; !body && current < LANES; current++) start_lane();
    body = run;
    do {
        turn++;
        for (int step = 0; step < LANES; step++)
            current = turn % 2 ? step : LANES - 1 - step, resume_lane();
        for (int l = 1; l < LANES; l++)
            RULE(lanes[l].waiting_at == lanes[0].waiting_at,
                 "lanes 0 and %d do not reach the same shuffle", l);
    } while (lanes[0].waiting_at);
}
