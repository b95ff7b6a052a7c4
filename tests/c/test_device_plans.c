/* Random plans on a device's own streams and events, against the host's serial result; the same
 * calls made eagerly; and a saved plan whose custom kernel comes out of the file.
 *
 *     test_device_plans BACKEND PLANS */
#include <sys/wait.h>
#include <unistd.h>

#include "mixer.h"
#include "plan/file.h"

enum { MIX_SEED = 77, CALLS = 9 };

static ew_plan_limits limits_of(int p) { return (ew_plan_limits){p % 6, p % 4 ? 0 : 3 + p % 7}; }

/* Both are children, for this process must not have the operator, nor a driver when it forks. */
static void test_embedded_kernel(const char *backend) {
    char path[32];
    (void)snprintf(path, sizeof path, "embedded-%ld.plan", (long)getpid());
    for (int loading = 0; loading < 2; loading++) {
        int status = 0;
        if (fork()) {
            CHECK(wait(&status) > 0 && WIFEXITED(status));
            if (status) _exit(WEXITSTATUS(status));
            continue;
        }
        CONTEXT("an embedded kernel");
        ew_runtime *runtime = runtime_for(backend, 0);
        ew_plan *plan = NULL;
        if (!loading) _exit(ew_plan_save(mixer_plan(runtime, MIX_SEED, CALLS, limits_of(3)), path));
        CHECK(ew_plan_load(NULL, path, &plan) == EW_ERROR_UNSUPPORTED &&
              strstr(ew_last_error(), "test.mixer is not registered"));
        for (int saves = 0; saves < 2; saves++) {
            CHECK_OK(ew_plan_load(runtime, path, &plan));
            CHECK_OK(ew_plan_compile(runtime, plan, &(ew_plan_limits){2, 4}));
            CHECK_OK(ew_plan_save(plan, path));
        }
        CHECK(mixer_declarations == 0 && ew_plan_compile(NULL, plan, NULL) == EW_ERROR_UNSUPPORTED);
        check_plan_mixes(runtime, plan, MIX_SEED, CALLS);
        CHECK(!ew_operator_find(mixer.name));
        _exit(unlink(path));
    }
}

int main(int argc, char **argv) {
    CHECK(argc > 2);
    test_embedded_kernel(argv[1]);
    ew_runtime *runtime = runtime_for(argv[1], 0);
    int64_t events = 0, plans = strtol(argv[2], NULL, 10);
    for (int p = 0; p < plans; p++) {
        CONTEXT("plan %d", p);
        int64_t seed = 100 * (int64_t)p;
        int calls = 1 + p % 11;
        ew_plan *plan = mixer_plan(runtime, seed, calls, limits_of(p));
        check_plan_mixes(runtime, plan, seed, calls);
        events += plan->schedule.events;
        ew_plan_destroy(plan);
        words inputs = random_words(), got = mix_eagerly(runtime, seed, calls, &inputs),
              want = mix_serially(seed, calls, &inputs);
        CHECK(memcmp(&got, &want, sizeof got) == 0);
    }
    CHECK(events > plans);
    ew_runtime_destroy(runtime);
    return 0;
}
