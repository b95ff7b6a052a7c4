/* Saving and loading: what is kept, when a plan is declared afresh, and files that are not right.
 */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cases.h"
#include "mixer.h"
#include "plan/file.h"

enum { MIX_SEED = 900, CALLS = 8, HEADER = sizeof(ew_plan_header) };

typedef struct image {
    char bytes[1 << 15];
    size_t size;
} image;

static image read_image(const char *path) {
    image read;
    FILE *file = fopen(path, "rb");
    CHECK(file);
    read.size = fread(read.bytes, 1, sizeof read.bytes, file);
    CHECK(feof(file) && fclose(file) == 0);
    return read;
}

static image image_of(const ew_plan *plan) {
    CHECK_OK(ew_plan_save(plan, "file.plan"));
    return read_image("file.plan");
}

static bool same(const image *a, const image *b) {
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static ew_status load_image(const ew_runtime *runtime, const image *from, ew_plan **plan) {
    FILE *file = fopen("file.plan", "wb");
    CHECK(file && fwrite(from->bytes, 1, from->size, file) == from->size && fclose(file) == 0);
    return ew_plan_load(runtime, "file.plan", plan);
}

/* Whether loading had to call `declare`. Either way the plan must work. */
static bool declares(const ew_runtime *runtime, const image *from) {
    ew_plan *plan = NULL;
    mixer_declarations = 0;
    CHECK_OK(load_image(runtime, from, &plan));
    bool declared = mixer_declarations;
    check_plan_mixes(runtime, plan, MIX_SEED, CALLS);
    ew_plan_destroy(plan);
    return declared;
}

static void seal(image *altered) {
    uint32_t checksum = ew_crc32(0, altered->bytes + HEADER, altered->size - HEADER);
    memcpy(altered->bytes + offsetof(ew_plan_header, checksum), &checksum, sizeof checksum);
}

static void test_staleness(const image *saved) {
    CONTEXT("staleness");
    CHECK(!declares(NULL, saved));
    ew_runtime *other = runtime_for("reference", 0);
    CHECK(declares(other, saved));
    ew_runtime_destroy(other);
    mixer.version++;
    CHECK(declares(NULL, saved));
    mixer.version--;
    image older = *saved;
    char *abi = memmem(older.bytes, older.size, ew_kernel_abi, strlen(ew_kernel_abi));
    CHECK(abi);
    memset(abi + strlen(ew_kernel_abi) + 1, 0xff, 40); /* what follows may mean anything */
    *abi = '?';
    seal(&older);
    CHECK(declares(NULL, &older));
}

static void test_no_event_is_lost(void) {
    for (int32_t round = 0; round < 40; round++) {
        CONTEXT("round %d", round);
        ew_plan_limits limits = {1 + round % 5, round % 3 ? 0 : 3 + round % 4},
                       others = {1 + round % 2, 4};
        ew_plan *plan = mixer_plan(NULL, round, CALLS, limits), *loaded = NULL;
        image first = image_of(plan);
        mixer_declarations = 0;
        CHECK_OK(load_image(NULL, &first, &loaded));
        image again = image_of(loaded);
        CHECK(same(&first, &again));
        CHECK_OK(ew_plan_compile(NULL, loaded, &others));
        CHECK(mixer_declarations == 0);
        check_plan_mixes(NULL, loaded, round, CALLS);
        CHECK_OK(ew_plan_compile(NULL, loaded, &limits));
        again = image_of(loaded);
        CHECK(same(&first, &again));
        ew_plan_destroy(loaded);
        ew_plan_destroy(plan);
    }
}

static void check_refused(const image *bad, const char *text) {
    ew_plan *plan = NULL;
    CHECK(load_image(NULL, bad, &plan) == EW_ERROR_FORMAT && !plan);
    CHECK_THAT(strstr(ew_last_error(), "file.plan") && strstr(ew_last_error(), text), "%s",
               ew_last_error());
}

static void test_damage(const image *saved) {
    for (size_t at = 0; at < saved->size; at += at < (size_t)2 * HEADER ? 1 : 13) {
        CONTEXT("byte %zu", at);
        image bad = *saved;
        bad.size = at;
        check_refused(&bad, at < 8 ? "not an edgewise plan" : "cut short");
        bad.size = saved->size;
        bad.bytes[at] ^= 4;
        check_refused(&bad, at < 8        ? "not an edgewise plan"
                            : at < 12     ? "upgrade edgewise"
                            : at < HEADER ? "the plan is"
                                          : "checksum");
    }
    ew_plan *plan = NULL;
    CHECK(ew_plan_load(NULL, "absent.plan", &plan) == EW_ERROR_FILE &&
          ew_plan_load(NULL, ".", &plan) == EW_ERROR_FILE);
}

static void test_saving_is_atomic(const ew_plan *plan, const image *saved) {
    CONTEXT("a full disk");
    CHECK_OK(ew_plan_save(plan, "file.plan"));
    struct rlimit was;
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &was) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){saved->size / 2, was.rlim_max}) == 0);
    ew_status status = ew_plan_save(plan, "file.plan");
    CHECK(setrlimit(RLIMIT_FSIZE, &was) == 0 && status == EW_ERROR_FILE);
    image kept = read_image("file.plan");
    CHECK(same(&kept, saved) && ew_plan_save(plan, "no/such/folder") == EW_ERROR_FILE);
}

static void *allocate_little(void *user, size_t bytes) {
    return (void)user, bytes >> 22 ? NULL : malloc(bytes);
}
static void release(void *user, void *memory) { (void)user, free(memory); }

/* Past the checksum. What loads must also print and get a runner; its tilings are not to be run. */
static void fuzz(const image *start, int rounds) {
    ew_runtime *runtime = runtime_for("cpu", 1);
    CHECK_OK(ew_runtime_set_allocator(runtime, &(ew_allocator){allocate_little, release}));
    FILE *sink = fopen("/dev/null", "w");
    int loaded = 0;
    for (int round = 0; round < rounds; round++) {
        CONTEXT("fuzzing round %d", round);
        seed_random((uint64_t)round);
        int64_t size = (int64_t)start->size - HEADER - (round % 16 ? 0 : random_below(200));
        char *body = malloc((size_t)size);
        CHECK(body);
        memcpy(body, start->bytes + HEADER, (size_t)size);
        for (int64_t edits = 1 + random_below(3); edits > 0; edits--) {
            int64_t at = random_below(size), how = random_below(8);
            if (how == 0) memset(body + at, 0xfe, (size_t)ew_min(1 + random_below(9), size - at));
            if (how == 1) memmove(body + at, body + at + 1, (size_t)(size - at - 1));
            if (how > 1)
                body[at] =
                    (char)(how < 5 ? body[at] + 2 * (how - 3) + (how == 3) : random_below(256));
        }
        ew_plan *plan = NULL;
        ew_runner *runner = NULL;
        if (ew_plan_decode(runtime, body, size, &plan) == EW_OK) {
            loaded++;
            CHECK_OK(ew_plan_print(plan, sink));
            if (ew_runner_create(runtime, plan, &runner) == EW_OK) ew_runner_destroy(runner);
        }
        ew_plan_destroy(plan);
        free(body);
    }
    printf("%d of %d mutants loaded\n", loaded, rounds);
    CHECK(loaded > 0 && loaded < rounds && fclose(sink) == 0);
    ew_runtime_destroy(runtime);
}

/* A graph, constants and built-in operators, as this build saves them. */
static image image_of_layer(void) {
    ew_plan *plan = NULL;
    ew_graph *graph = make_graph(NULL, &(graph_spec){"small", 4, 4, 6});
    ew_tensor x = SHAPED(EW_FLOAT32, 4, 2), bias = VIEW(((float[]){1, 2}), EW_FLOAT32, 2),
              results[EW_MAX_OUTPUTS];
    ew_call call = {&ew_propagate_operator, .attrs = {{EW_OP_COPY_LHS}, {EW_REDUCE_MAX}, {EW_DST}},
                    .inputs = {&x}};
    CHECK_OK(ew_plan_create(NULL, &plan));
    CHECK_OK(ew_plan_add_graph(NULL, plan, graph, &call.graph));
    CHECK_OK(ew_plan_add_input(plan, "x", &x, &x));
    CHECK_OK(ew_plan_add_constant(plan, &bias, &bias));
    CHECK_OK(ew_plan_add_call(plan, &call, 2, results));
    CHECK_OK(ew_plan_add_output(plan, "winners", &results[1]));
    x = results[0];
    CHECK_OK(
        ew_plan_add_call(plan, &(ew_call){&ew_bias_operator, .inputs = {&x, &bias}}, 0, results));
    CHECK_OK(ew_plan_add_output(plan, "out", &results[0]));
    CHECK_OK(ew_plan_compile(NULL, plan, NULL));
    image saved = image_of(plan);
    ew_plan_destroy(plan);
    ew_graph_destroy(graph);
    return saved;
}

/* The argument is how many mutants to try of each file. */
int main(int argc, char **argv) {
    int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 10000;
    CHECK(ew_crc32(0, "123456789", 9) == 0xcbf43926U);
    ew_plan *plan = mixer_plan(NULL, MIX_SEED, CALLS, (ew_plan_limits){4, 9});
    image saved = image_of(plan), layer = image_of_layer();
    test_staleness(&saved);
    test_no_event_is_lost();
    test_damage(&saved);
    test_saving_is_atomic(plan, &saved);
    fuzz(&saved, rounds);
    fuzz(&layer, rounds);
    ew_plan_destroy(plan);
    return unlink("file.plan");
}
