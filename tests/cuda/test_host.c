/* The CUDA host against the fake driver: contexts, streams, waits, capture, failures and the cache.
 * The argument picks a scene, for some need a process and an environment of their own. */
#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call/resident.h"
#include "cases.h"
#include "device/driver.h"
#include "fake.h"

static const graph_spec hubs = {"hubs", 20, 20, 40, {300, 0, 280, 0}};
static const call_spec summing = {
    "propagate", {{EW_OP_COPY_LHS}, {EW_REDUCE_SUM}, {EW_DST}}, {{PLAIN, EW_SRC, 1, {32}}}};
static const call_spec scattering = {
    "scatter", {{0}}, {{PLAIN, EW_EDGE, 1, {32}}, {INDEX, EW_EDGE}}};
static const call_spec dropping = {"gat_attention",
                                   {{.f = 0.2}, {.f = 0.5}},
                                   {{PLAIN, EW_SRC, 1, {2}},
                                    {PLAIN, EW_DST, 1, {2}},
                                    {PLAIN, EW_SRC, 2, {2, 16}},
                                    [6] = {SEED, HEADS, 1, {1}}},
                                   6};

static ew_runtime *trusted(const char *name, void *stream) {
    ew_runtime *runtime = runtime_for(name, 0);
    runtime->backend->accelerator->checked = true;
    CHECK_OK(ew_runtime_set_stream(runtime, stream));
    return runtime;
}

typedef struct scene {
    const ew_runtime *runtime;
    ew_sample here, there;
} scene;

static void set_up(scene *s, const ew_runtime *runtime, const call_spec *spec,
                   const ew_graph *graph) {
    s->runtime = runtime;
    CHECK_OK(ew_sample_draw(&s->here, spec, graph, EW_FLOAT32, 1));
    CHECK_OK(ew_sample_place(runtime, &s->here.call, &s->there));
}

static void check_result(const ew_runtime *runtime, scene *s) {
    ew_tensor got;
    CHECK_OK(ew_tensor_allocate(NULL, s->here.outputs, &got));
    CHECK_OK(ew_tensor_copy(runtime, s->there.outputs, &got));
    CHECK_OK(ew_invoke(NULL, &s->here.call));
    check_close(&got, s->here.outputs, "out");
    memset(got.buffer, 0, (size_t)ew_tensor_bytes(&got));
    CHECK_OK(ew_tensor_copy(runtime, &got, s->there.outputs));
    ew_tensor_release(NULL, &got);
}

static void strike(scene *s) {
    ew_sample_free(s->runtime, &s->there);
    ew_sample_free(NULL, &s->here);
}

static void *allocate(void *user, size_t bytes, void *stream) {
    ew_tensor made;
    CHECK_OK(ew_tensor_allocate(
        user, &(ew_tensor){.dtype = EW_INT32, .rank = 1, .shape = {(int64_t)bytes / 4 + 1}},
        &made));
    return (void)stream, made.buffer;
}

static void keep(void *user, void *buffer) { (void)user, (void)buffer; }
static int shares;
static void share(void *user, void *buffer, void *stream) {
    (void)user, (void)buffer, (void)stream, shares++;
}

/* A layout is built on one stream and used on another, and the same graph serves a second card. */
static void test_streams(void) {
    ew_runtime *first = trusted("cuda:1", fake_stream(1)),
               *second = trusted("cuda:1", fake_stream(1)), *other = trusted("cuda", NULL);
    ew_runtime *plain = trusted("cuda:1", NULL);
    CHECK_OK(ew_runtime_set_device_allocator(first,
                                             &(ew_device_allocator){allocate, keep, share, plain}));
    ew_graph *graph = make_graph(NULL, &hubs);
    scene a, b, c;
    set_up(&a, first, &summing, graph);
    set_up(&b, second, &summing, graph);
    set_up(&c, other, &summing, graph);
    fake_books before = fake_cuda;
    CHECK_OK(ew_invoke(first, &a.there.call));
    CHECK(fake_cuda.side_launches == before.side_launches + 1 && shares == 0);
    CHECK_OK(ew_invoke(second, &b.there.call));
    CHECK(fake_cuda.last_card == 1 && fake_cuda.last_stream == (intptr_t)second->stream &&
          shares == 3);
    CHECK_OK(ew_invoke(other, &c.there.call));
    CHECK(fake_cuda.last_card == 0 && fake_cuda.waits == before.waits &&
          fake_cuda.device_waits == before.device_waits);
    check_result(second, &b);
    check_result(first, &a);
    check_result(other, &c);
    CHECK(ew_invoke(other, &a.there.call) == EW_ERROR_ARGUMENT &&
          strstr(ew_last_error(), "lhs must be on cuda:0"));
    CHECK(ew_invoke(NULL, &a.there.call) == EW_ERROR_ARGUMENT &&
          ew_invoke(other, &a.here.call) == EW_ERROR_ARGUMENT);
}

/* Making, preparing and checking an index wait once each, and a graph with no hub uses one stream.
 */
static void test_waits(void) {
    ew_runtime *runtime = trusted("cuda", fake_stream(0));
    ew_graph *host = make_graph(NULL, &(graph_spec){"flat", 20, 20, 400}), *graph = NULL;
    scene ids, sums;
    set_up(&ids, runtime, &scattering, host);
    const ew_tensor *index = &ids.there.inputs[1];
    int64_t waits = fake_cuda.waits, device_waits = fake_cuda.device_waits;
    CHECK_OK(ew_graph_create(runtime, index, index, 20, 20, &graph));
    CHECK(fake_cuda.waits == waits + 1);
    const ew_resident *layout = NULL;
    CHECK_OK(ew_graph_resident(runtime, graph, EW_DST, &layout));
    const int64_t longest = layout->max_degree;
    CHECK_OK(ew_graph_prepare(runtime, graph));
    CHECK_OK(ew_graph_prepare(runtime, graph));
    CHECK(fake_cuda.waits == waits + 2 && graph->ends_on_device && layout->max_degree == longest);
    CHECK_OK(ew_invoke(runtime, &ids.there.call));
    CHECK(fake_cuda.waits == waits + 3 && fake_cuda.device_waits == device_waits);
    check_result(runtime, &ids);
    set_up(&sums, runtime, &summing, graph);
    int64_t launches = fake_cuda.launches;
    CHECK_OK(ew_invoke(runtime, &sums.there.call));
    CHECK(fake_cuda.launches == launches + 1);
    check_result(runtime, &sums);

    ((int32_t *)ids.here.inputs[1].buffer)[77] = -1;
    CHECK_OK(ew_tensor_copy(runtime, &ids.here.inputs[1], index));
    launches = fake_cuda.launches;
    CHECK(ew_invoke(runtime, &ids.there.call) == EW_ERROR_INDEX &&
          fake_cuda.launches == launches + 2);
    CHECK(strcmp(ew_last_error(), "index[77] must be in [0, 20), got -1") == 0);
    CHECK(ew_graph_create(runtime, index, index, 20, 20, &graph) == EW_ERROR_INDEX &&
          strstr(ew_last_error(), "src of edge 77"));
    ew_tensor lengths = *index;
    lengths.shape[0] = 20;
    CHECK_THAT(ew_segment_reduce(runtime, EW_REDUCE_SUM, ids.there.inputs, &lengths,
                                 ids.there.outputs, NULL) == EW_ERROR_SHAPE,
               "%s", ew_last_error());
}

/* The seed is read on the device, so each replay draws the mask of the seed that is there by then.
 */
static void test_capture(void) {
    ew_runtime *runtime = trusted("cuda", fake_stream(0)), *elsewhere = trusted("cuda", NULL);
    ew_graph *graph = make_graph(NULL, &hubs);
    scene s, indexed;
    set_up(&indexed, runtime, &scattering, graph);
    set_up(&s, runtime, &dropping, graph);
    /* It is never prepared, and is warmed up on another stream, as PyTorch advises. */
    const ew_resident *ends = NULL;
    CHECK_OK(ew_graph_resident(elsewhere, graph, EW_PART_ENDS, &ends));
    fake_begin_capture(runtime->stream);
    CHECK(ew_invoke(runtime, &s.there.call) == EW_ERROR_DEVICE &&
          strstr(ew_last_error(), "first use"));
    fake_end_capture(runtime->stream);
    CHECK_OK(ew_runtime_wait(runtime));
    CHECK_OK(ew_invoke(elsewhere, &s.there.call));
    CHECK_OK(ew_runtime_wait(elsewhere));
    fake_begin_capture(runtime->stream);
    CHECK_OK(ew_invoke(runtime, &s.there.call));
    void *captured = fake_end_capture(runtime->stream);
    for (int64_t seed = 1; seed <= 2; seed++) {
        *(int64_t *)s.here.inputs[6].buffer = seed;
        CHECK_OK(ew_tensor_copy(runtime, &s.here.inputs[6], &s.there.inputs[6]));
        fake_replay(captured);
        check_result(runtime, &s);
    }
    CHECK_OK(ew_invoke(runtime, &s.there.call));
    check_result(runtime, &s);
    fake_begin_capture(runtime->stream);
    CHECK(ew_invoke(runtime, &indexed.there.call) == EW_ERROR_DEVICE &&
          strstr(ew_last_error(), "cannot capture"));
    fake_end_capture(runtime->stream);
}

/* Each driver call fails in turn, on a card with pools and on one without. */
static void test_failures(void) {
    for (int card = 0; card < 2; card++) {
        ew_runtime *runtime = trusted(card ? "cuda:1" : "cuda:0", fake_stream(card));
        for (int64_t skipped = 0, failed = true; failed; skipped++) {
            CONTEXT("card %d, call %" PRId64 " fails", card, skipped);
            int64_t allocations = fake_cuda.allocations;
            ew_graph *graph = make_graph(NULL, &hubs);
            scene s;
            set_up(&s, runtime, &summing, graph);
            fake_cuda.until_failure = skipped;
            ew_status status = ew_invoke(runtime, &s.there.call);
            failed = fake_cuda.until_failure < 0;
            fake_cuda.until_failure = -1;
            CHECK_THAT(failed ? status == EW_ERROR_DEVICE || status == EW_ERROR_MEMORY
                              : status == EW_OK && skipped > 12,
                       "status %d", status);
            CHECK(!failed || strstr(ew_last_error(), "cu"));
            CHECK_OK(ew_runtime_wait(runtime));
            if (failed) CHECK_OK(ew_invoke(runtime, &s.there.call));
            check_result(runtime, &s);
            strike(&s);
            ew_graph_destroy(graph);
            CHECK(fake_cuda.allocations == allocations && fake_cuda.contexts == 0);
        }
    }
}

/* Children that start together must all succeed. Gives the most that any had to compile. */
static int compile_in_children(int children) {
    for (int c = 0; c < children; c++) {
        if (fork()) continue;
        scene s;
        set_up(&s, trusted("cuda", NULL), &summing, make_graph(NULL, &hubs));
        CHECK_OK(ew_invoke(s.runtime, &s.there.call));
        check_result(s.runtime, &s);
        _exit(10 + (int)fake_cuda.compilations);
    }
    int most = 0;
    for (int status = 0; wait(&status) > 0; most = (int)ew_max(most, WEXITSTATUS(status) - 10))
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) >= 10);
    return most;
}

/* Cuts short, alters or removes every entry. Gives how many there were. */
static int damage_cache(bool removes) {
    const char *cache = getenv("EDGEWISE_CACHE");
    CHECK(cache);
    DIR *folder = opendir(cache);
    int count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char path[1024];
        (void)snprintf(path, sizeof path, "%s/%s", cache, entry->d_name);
        if (entry->d_name[0] == '.') continue;
        FILE *file = fopen(path, "r+");
        CHECK(file && fseek(file, 9, SEEK_SET) == 0 && fputc('!', file) == '!' &&
              fclose(file) == 0);
        CHECK(removes ? unlink(path) == 0 : count % 2 || truncate(path, count) == 0);
        count++;
    }
    if (folder) closedir(folder);
    return count;
}

static void test_cache(void) {
    compile_in_children(3);
    CHECK(compile_in_children(1) == 0);
    int entries = damage_cache(false);
    CHECK(entries >= 5 && compile_in_children(1) == entries && compile_in_children(1) == 0);
    CHECK(setenv("EDGEWISE_CACHE", "/dev/null/nowhere", 1) == 0 &&
          compile_in_children(1) == entries);
}

/* In a new process: the status of a first graph, and whether the check had to run for it. */
static void first_use(bool miscompute, ew_status expected, bool runs_check) {
    if (fork() == 0) {
        fake_cuda.miscompute = miscompute;
        ew_runtime *runtime = runtime_for("cuda", 0);
        for (int again = 0; again < 2; again++) {
            CHECK_THAT(ew_graph_prepare(runtime, make_graph(NULL, &hubs)) == expected, "%s",
                       ew_last_error());
            CHECK(expected == EW_OK || strstr(ew_last_error(), "cuda:0 gives wrong results"));
            CHECK((fake_cuda.side_launches > 0) == runs_check);
        }
        _exit(0);
    }
    int status = 0;
    CHECK(wait(&status) > 0 && status == 0);
}

static void test_first_use(void) {
    first_use(true, EW_ERROR_UNSUPPORTED, true);
    first_use(false, EW_ERROR_UNSUPPORTED, false);
    damage_cache(true);
    first_use(false, EW_OK, true);
    first_use(false, EW_OK, false);
}

static void expect_refusal(ew_status status, const char *first, const char *second) {
    CHECK_THAT(status == EW_ERROR_UNSUPPORTED && strstr(ew_last_error(), first) &&
                   strstr(ew_last_error(), second),
               "%s", ew_last_error());
}

/* With NVRTC 13, and the cards sm_52, sm_61 and one that is newer than the compiler. */
static void test_refusals(void) {
    ew_runtime *runtime = runtime_for("cpu", 0);
    CHECK(ew_device_count(EW_DEVICE_CUDA) == 3);
    expect_refusal(ew_runtime_set_backend(runtime, "cuda:0"),
                   "Fake 52 (sm_52) is older than Pascal", "use the cpu back end");
    expect_refusal(ew_runtime_set_backend(runtime, "cuda:1"),
                   "Fake 61 (sm_61): NVRTC 13.0 compiles for sm_75 and later", "CUDA 12");
    expect_refusal(ew_runtime_set_backend(runtime, "cuda:3"), "cuda:0 to cuda:2", "cuda:3");
    scene s;
    set_up(&s, trusted("cuda:2", NULL), &summing, make_graph(NULL, &hubs));
    CHECK_OK(ew_invoke(s.runtime, &s.there.call));
    check_result(s.runtime, &s);
}

static ew_kernel custom = {"nothing"};
static int64_t custom_scratch;

static ew_status infer(const ew_call *call, ew_tensor *outputs) {
    return outputs[0] = *call->inputs[0], EW_OK;
}

static ew_status declare(ew_context *context, const ew_call *call) {
    ew_ref out = ew_context_output(context, 0);
    ew_context_add(context, &(ew_launch){&custom, 9, custom_scratch, call->attrs, 4, &out, 1});
    return EW_OK;
}

static void test_custom_kernels(void) {
    static const char source[] =
        "typedef int32_t tiling; DEVICE void nothing(team me, const tiling *t, arguments args) {}";
    static const ew_operator op = {
        "test.nothing",   false, "i", {"x"}, {"out"}, 1, infer, declare, .kernels = &custom,
        .kernel_count = 1};
    scene s;
    set_up(&s, trusted("cuda", NULL), &summing, make_graph(NULL, &hubs));
    ew_call call = {&op, .inputs = {s.there.inputs}, .outputs = {s.there.outputs}};
    CHECK(ew_invoke(s.runtime, &call) == EW_ERROR_ARGUMENT &&
          strstr(ew_last_error(), "no code for a device"));
    custom = (ew_kernel){"nothing", NULL, source, sizeof source - 2, EW_FEATURE_FLOAT16_ARITHMETIC};
    expect_refusal(ew_invoke(s.runtime, &call),
                   "cuda:0, Fake 61 (sm_61), has no fast float16 arithmetic",
                   "arithmetic in float32");
    custom.needs = 0;
    CHECK(ew_invoke(s.runtime, &call) == EW_ERROR_DEVICE &&
          strstr(ew_last_error(), "could not compile the kernel nothing"));
    custom.device_code_bytes++;
    fake_cuda.until_failure = 0;
    CHECK(
        ew_invoke(s.runtime, &call) == EW_ERROR_MEMORY &&
        strstr(ew_last_error(), "CUDA 12.6 driver, NVRTC 12.0, could not load the kernel nothing"));
    for (custom_scratch = 0; custom_scratch <= 48 << 10; custom_scratch += 8 << 10)
        CHECK_OK(ew_invoke(s.runtime, &call));
    expect_refusal(ew_invoke(s.runtime, &call), "49152 bytes of shared memory", "size its tile");
}

int example_device(int argc, char **argv); /* its main */

static void test_examples(void) {
    static const call_spec doubling = {"example.twice", .inputs = {{PLAIN, EW_SRC, 1, {7}}}};
    scene s;
    CHECK_OK(ew_register_operators());
    set_up(&s, trusted("cuda", NULL), &doubling, make_graph(NULL, &hubs));
    CHECK_OK(ew_invoke(s.runtime, &s.there.call));
    check_result(s.runtime, &s);
    for (int64_t i = 0; i < ew_tensor_elements(s.here.inputs); i++)
        CHECK(get(s.here.outputs, i) == 2 * get(s.here.inputs, i));
    CHECK(example_device(2, (char *[]){"device", "cuda:0"}) == 0);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        {"streams", test_streams},   {"waits", test_waits},           {"capture", test_capture},
        {"failures", test_failures}, {"cache", test_cache},           {"first_use", test_first_use},
        {"refusals", test_refusals}, {"custom", test_custom_kernels}, {"examples", test_examples}};
    int s = 0;
    while (argc > 1 && s < EW_COUNT_OF(scenes) && strcmp(scenes[s].name, argv[1]) != 0) s++;
    CHECK(argc > 1 && s < EW_COUNT_OF(scenes) && getenv("EDGEWISE_CUDA") &&
          getenv("EDGEWISE_CACHE"));
    damage_cache(true);
    scenes[s].run();
    CHECK(fake_cuda.contexts == 0);
    return 0;
}
