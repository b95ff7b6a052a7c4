/* The real NVRTC compiles the kernels for the architecture in the argument: the hot ones, which
 * must keep everything in registers, and a sample of the others that differs for each architecture.
 */
#include <elf.h>

#include "backends/gpu/cuda/cuda.h"
#include "cases.h"

typedef struct progress {
    ew_runtime runtime;
    ew_graph *graph;
    int architecture, number, count;
    bool hot;
    const char *folder; /* for the hot kernels' machine code, if it is wanted */
    const ew_kernel *seen[512];
} progress;

static void save(const progress *p, const char *name, const Elf64_Ehdr *image) {
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s", p->folder, name);
    const size_t bytes =
        (size_t)ew_max((int64_t)image->e_shoff + (int64_t)image->e_shnum * image->e_shentsize,
                       (int64_t)image->e_phoff + (int64_t)image->e_phnum * image->e_phentsize);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(image, 1, bytes, file) == bytes && fclose(file) == 0);
}

static void compile(progress *p, const ew_bound_launch *launch) {
    const ew_kernel *kernel = launch->kernel;
    if (kernel == &ew_readback_kernel || kernel == &ew_gpu_product_kernel) return;
    for (int k = 0; k < p->count; k++)
        if (p->seen[k] == kernel) return;
    CHECK(p->count < EW_COUNT_OF(p->seen));
    p->seen[p->count++] = kernel;
    CONTEXT("%s", kernel->name);
    char *source = NULL, *log = NULL;
    void *image = NULL;
    CHECK_OK(ew_gpu_source(launch, &source));
    CHECK_OK(ew_nvrtc_compile(kernel->name, source, p->architecture, &image, &log));
    CHECK_THAT(memcmp(image, "\177ELF", 4) == 0, "it is not machine code");
    CHECK_THAT(!p->hot ||
                   strstr(log, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
               "%s", log);
    int registers = (int)strtol(strstr(log, "Used ") + 5, NULL, 10);
    if (p->hot) printf("%3d registers: %s\n", registers, kernel->name);
    if (p->hot && p->folder) save(p, kernel->name, image);
    free(source), free(log), free(image);
}

static void compile_all(progress *p, ew_context *context) {
    for (int64_t l = 0; l < context->launches.count; l++) {
        ew_buffer args[EW_MAX_ARGS];
        ew_bound_launch launch =
            ew_context_resolve(context, l, (ew_buffer){0}, (ew_buffer){0}, args);
        compile(p, &launch);
    }
    ew_context_end(context);
}

static void compile_case(progress *p, const call_spec *spec, ew_dtype dtype) {
    ew_sample sample;
    ew_context context;
    CHECK_OK(ew_sample_draw(&sample, spec, p->graph, dtype, 0));
    CHECK_OK(ew_dry_run(&p->runtime, &sample, &context));
    compile_all(p, &context);
    ew_sample_free(NULL, &sample);
}

static void compile_searches(progress *p, ew_dtype dtype) {
    ew_context context;
    ew_context_begin(&context, &p->runtime, p->runtime.backend,
                     &(ew_call){&(ew_operator){"search"}});
    for (int stage = EW_STAGE_INDEX; stage <= EW_STAGE_FARTHEST; stage++)
        ew_gpu_search(&context, &(ew_search_problem){dtype, (ew_search_stage)stage},
                      (ew_ref[EW_SEARCH_ARGS]){0});
    CHECK_OK(context.status);
    compile_all(p, &context);
}

static void visit(const call_spec *spec, void *user) {
    progress *p = user;
    int turn = ++p->number + p->architecture;
    if (p->hot) compile_case(p, spec, EW_FLOAT32);
    if (p->hot && turn % 3 == 0) compile_case(p, spec, turn % 2 ? EW_FLOAT16 : EW_BFLOAT16);
    int apart = strcmp(spec->op, "fused_message") == 0 ? 4 : 83;
    if (!p->hot && turn % apart == 0 && strcmp(spec->op, "linear") != 0)
        compile_case(p, spec, turn / apart % EW_FLOAT_DTYPES);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    ew_accelerator *card = NULL;
    CHECK_OK(ew_cuda_driver.imagine(argv[1], &card));
    ew_accelerator_adopt(card, &ew_cuda_driver, -1);
    if (strncmp(card->software, "NVRTC ", 6) != 0) test_skip(card->software);
    progress p = {{&card->backend},
                  make_graph(NULL, &(graph_spec){"small", 2, 2, 2}),
                  ((ew_cuda *)card)->architecture,
                  .hot = true,
                  argv[2]};
    visit(&(call_spec){"propagate",
                       {{EW_OP_COPY_LHS}, {EW_REDUCE_SUM}, {EW_DST}},
                       {{PLAIN, EW_SRC, 1, {128}}}},
          &p);
    visit(&(call_spec){"propagate",
                       {{EW_OP_COPY_LHS}, {EW_REDUCE_SUM}, {EW_DST}},
                       {{PLAIN, EW_SRC, 1, {602}}}},
          &p);
    visit(&(call_spec){"scatter", {{0}}, {{PLAIN, EW_EDGE, 1, {128}}, {INDEX, EW_EDGE}}}, &p);
    visit(&(call_spec){"gather", {{0}}, {{PLAIN, EW_DST, 1, {128}}, {INDEX, EW_EDGE}}}, &p);
    visit(&(call_spec){"concat", {{0}}, {{PLAIN, EW_DST, 1, {128}}}}, &p);
    visit(&(call_spec){"activation", {{EW_ACTIVATION_ELU}}, {{PLAIN, EW_DST, 1, {128}}}}, &p);
    ew_each_brief_case(visit, &p);
    ew_each_brief_program(visit, &p);
    p.hot = false;
    if (!p.folder) ew_each_case(visit, &p);
    compile_searches(&p, p.architecture % 2 ? EW_FLOAT64 : EW_FLOAT32);
    printf("%s compiled %d kernels for %s\n", card->software, p.count, argv[1]);
    ew_graph_destroy(p.graph);
    free(card);
    return 0;
}
