/* A run's timeline in Chrome's trace event format: a track for each stream, a slice for each
 * launch, and an arrow from each launch to those on other streams that waited for it. */
#include "plan/runner.h"

#define PRINT(...) (void)fprintf(file, __VA_ARGS__)

typedef struct timeline {
    FILE *file;
    const ew_plan *plan;
    const ew_span *spans;
    int64_t start, arrows;
    int64_t *streams; /* by launch */
} timeline;

/* In microseconds, and with no floating point, whose decimal mark would follow the locale. */
static void print_time(FILE *file, const char *field, int64_t nanoseconds) {
    PRINT(",\"%s\":%" PRId64 ".%03d", field, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

/* Both ends of an arrow lie inside their slices, as they must to be bound to them. */
static void begin_event(const timeline *t, const char *fields, int64_t launch, int64_t at) {
    FILE *file = t->file;
    PRINT(",\n{%s,\"pid\":1,\"tid\":%" PRId64, fields, t->streams[launch] + 1);
    print_time(file, "ts", at - t->start);
}

static void print_arrow(timeline *t, int64_t from, int64_t to) {
    FILE *file = t->file;
    const ew_span *earlier = &t->spans[from], *later = &t->spans[to];
    begin_event(t, "\"ph\":\"s\"", from, ew_max(earlier->end - 1, earlier->begin));
    PRINT(",\"cat\":\"event\",\"name\":\"needs\",\"id\":%" PRId64 "}", ++t->arrows);
    begin_event(t, "\"ph\":\"f\",\"bp\":\"e\"", to, ew_min(later->begin + 1, later->end));
    PRINT(",\"cat\":\"event\",\"name\":\"needs\",\"id\":%" PRId64 "}", t->arrows);
}

/* Names of operators and kernels need no escaping: the registry allows only plain ones. */
static void print_launch(timeline *t, int64_t index) {
    FILE *file = t->file;
    const ew_plan_launch *launch = &t->plan->launches.all.at[index];
    const ew_span *span = &t->spans[index];
    begin_event(t, "\"ph\":\"X\"", index, span->begin);
    print_time(file, "dur", span->end - span->begin);
    PRINT(",\"cat\":\"launch\",\"name\":\"%s\",\"args\":{\"kernel\":\"%s\",\"launch\":%" PRId64
          ",\"call\":%" PRId64 ",\"blocks\":%" PRId64 "}}",
          t->plan->program.nodes.at[launch->node].op->name, ew_kernel_of(t->plan, launch)->name,
          index, launch->node, launch->blocks);
    for (int64_t n = 0; n < launch->needs; n++) {
        int64_t needed = t->plan->launches.needs.at[launch->first_need + n];
        if (t->streams[needed] != t->streams[index]) print_arrow(t, needed, index);
    }
}

static ew_status print_timeline(timeline *t) {
    FILE *file = t->file;
    const ew_schedule *schedule = &t->plan->schedule;
    PRINT("{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{"
          "\"name\":\"plan\"}}");
    for (int64_t s = 0, task = 0; s < schedule->streams.count; s++) {
        PRINT(",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%" PRId64
              ",\"name\":\"thread_name\",\"args\":{\"name\":\"stream %" PRId64 "\"}}",
              s + 1, s);
        for (int64_t end = task + schedule->streams.at[s].tasks; task < end; task++)
            if (schedule->tasks.at[task].kind == EW_TASK_LAUNCH)
                t->streams[schedule->tasks.at[task].index] = s;
    }
    for (int64_t l = 0; l < t->plan->launches.all.count; l++)
        t->start = ew_min(t->start, t->spans[l].begin);
    for (int64_t l = 0; l < t->plan->launches.all.count; l++) print_launch(t, l);
    PRINT("\n],\"displayTimeUnit\":\"ns\"}\n");
    return fflush(file) || ferror(file) ? EW_FAIL(EW_ERROR_FILE, "the trace could not be written")
                                        : EW_OK;
}

ew_status ew_runner_trace(const ew_runtime *runtime, ew_runner *runner, const ew_tensor *inputs,
                          const ew_tensor *outputs, FILE *file) {
    EW_REQUIRE(runner);
    EW_REQUIRE(file);
    const ew_plan *plan = runner->plan;
    ew_span *spans = ew_allocate_zeros(&plan->allocator, plan->launches.all.count, sizeof *spans);
    timeline t = {file,  plan,
                  spans, INT64_MAX,
                  0,     ew_allocate_zeros(&plan->allocator, plan->launches.all.count, 8)};
    ew_status status = spans && t.streams ? ew_runner_time(runtime, runner, inputs, outputs, spans)
                                          : EW_ERROR_MEMORY;
    if (status == EW_OK) status = print_timeline(&t);
    ew_release(&plan->allocator, spans);
    ew_release(&plan->allocator, t.streams);
    return status;
}
