/* One graph under many callers, a launcher of the user's, and the default one after a fork. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

enum { NODES = 9000, WIDTH = 64, CALLERS = 4 };

static const graph_spec spec = {"communities", NODES, NODES, 40000, {3000, 0, 0, 0}, 30};
static float x[NODES][WIDTH], expected[2][NODES][WIDTH];

static void reduce_to(const ew_runtime *runtime, const ew_graph *graph, ew_target side, void *out) {
    ew_tensor in = VIEW(x, EW_FLOAT32, NODES, WIDTH), to = VIEW(out, EW_FLOAT32, NODES, WIDTH);
    ew_message message = {EW_OP_COPY_LHS, &in, ew_other_side(side)};
    CHECK_OK(ew_propagate(runtime, graph, &message, EW_REDUCE_SUM, side, &to, NULL));
}

static void check_sums(const ew_runtime *runtime, const ew_graph *graph, int rounds) {
    void *out = malloc(sizeof x);
    CHECK(out);
    for (int round = 0; round < rounds; round++) {
        reduce_to(runtime, graph, round % 2, out);
        CHECK(memcmp(out, (char *)expected[round % 2], sizeof x) == 0);
    }
    free(out);
}

/* Enough calls between them for the graph to build its layouts and reorder itself meanwhile. */
static void *caller(void *graph) {
    ew_runtime *runtime = runtime_for("cpu", 3);
    check_sums(runtime, graph, 12);
    ew_runtime_destroy(runtime);
    return NULL;
}

static void team_of_one(void *user, int32_t threads, void (*work)(void *), void *argument) {
    CHECK(threads > 1 && threads <= 5);
    ++*(int *)user;
    work(argument);
}

static void *join_in(void *argument) {
    void (**work)(void *) = argument;
    (*work)(((void **)argument)[1]);
    return NULL;
}

static void crowd(void *user, int32_t threads, void (*work)(void *), void *argument) {
    (void)user, (void)threads;
    struct {
        void (*work)(void *);
        void *argument;
    } job = {work, argument};
    pthread_t members[12];
    for (int i = 0; i < EW_COUNT_OF(members); i++)
        CHECK(pthread_create(&members[i], NULL, join_in, &job) == 0);
    for (int i = 0; i < EW_COUNT_OF(members); i++) CHECK(pthread_join(members[i], NULL) == 0);
}

static void check_worker(void *unused, ew_block block) {
    (void)unused;
    CHECK(block.worker < 5);
    usleep(200);
}

int main(void) {
    ew_runtime *runtime = runtime_for("cpu", 1);
    ew_graph *graph = make_graph(runtime, &spec), *shared = make_graph(runtime, &spec);
    for (int v = 0; v < NODES; v++)
        for (int d = 0; d < WIDTH; d++) x[v][d] = (float)random_signed();
    for (ew_target side = EW_SRC; side <= EW_DST; side++)
        reduce_to(runtime, graph, side, expected[side]);

    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) CHECK(pthread_create(&callers[i], NULL, caller, shared) == 0);
    for (int i = 0; i < CALLERS; i++) CHECK(pthread_join(callers[i], NULL) == 0);
    CHECK(ew_graph_peek(shared, EW_LAYOUT_REORDERED, EW_DST));

    CHECK_OK(ew_runtime_set_threads(runtime, 5));
#ifndef __SANITIZE_THREAD__ /* which cannot follow threads into a forked child */
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        check_sums(runtime, shared, 2);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
#endif

    int launched = 0;
    CHECK_OK(ew_runtime_set_launcher(runtime, &(ew_launcher){team_of_one, &launched}));
    check_sums(runtime, graph, 2);
    CHECK(launched > 0);
    CHECK_OK(ew_runtime_set_launcher(runtime, &(ew_launcher){crowd, NULL}));
    ew_parallel(runtime, 100, check_worker, NULL);
    ew_graph_destroy(graph);
    ew_graph_destroy(shared);
    ew_runtime_destroy(runtime);
    return 0;
}
