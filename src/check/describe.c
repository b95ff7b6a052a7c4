/* What a device can do, found by declaring each operator for it. So the table cannot disagree with
 * what a call would say. */
#include "check/sample.h"

/* Errors are looked for once, at the end. */
#define PRINT(...) (void)fprintf(file, __VA_ARGS__)

enum { MOST_OPERATORS = 64, MOST_REASONS = 4 };

typedef struct table {
    ew_runtime runtime;
    ew_graph *graph;
    struct row {
        const ew_operator *op;
        bool lacks[EW_FLOAT_DTYPES];
    } rows[MOST_OPERATORS];
    char reasons[MOST_REASONS][EW_MESSAGE_BYTES];
    ew_status status;
} table;

/* One of each, whichever kernel it names. */
static void note_reason(table *t) {
    size_t length = EW_MESSAGE_BYTES;
    const char *kernel = strstr(ew_last_error(), ", which the kernel");
    if (kernel) length = (size_t)(kernel - ew_last_error());
    int r = 0;
    while (r < MOST_REASONS && t->reasons[r][0] &&
           strncmp(t->reasons[r], ew_last_error(), length) != 0)
        r++;
    if (r < MOST_REASONS && !t->reasons[r][0])
        (void)snprintf(t->reasons[r], EW_MESSAGE_BYTES, "%s", ew_last_error());
}

static void try_case(const call_spec *spec, void *user) {
    table *t = user;
    struct row *row = t->rows;
    const ew_operator *op = ew_operator_find(spec->op);
    while (row->op && row->op != op) row++;
    assert(row < t->rows + MOST_OPERATORS - 1);
    row->op = op;
    for (int dtype = 0; dtype < EW_FLOAT_DTYPES && t->status == EW_OK; dtype++) {
        ew_sample sample;
        ew_context context;
        t->status = ew_sample_draw(&sample, spec, t->graph, (ew_dtype)dtype, 0);
        if (t->status == EW_OK) {
            if (ew_dry_run(&t->runtime, &sample, &context) != EW_OK)
                row->lacks[dtype] = true, note_reason(t);
            ew_context_end(&context);
        }
        ew_sample_free(NULL, &sample);
    }
}

static void print_capabilities(FILE *file, const ew_accelerator *device) {
    PRINT("%s: %s\n  %s\n  %d bytes of shared memory", device->name, device->model,
          device->software, device->capabilities.shared_bytes);
    for (int f = 0; f < EW_FEATURES; f++)
        PRINT("; %s%s", device->capabilities.features >> f & 1 ? "" : "no ", ew_features[f].name);
    PRINT("\n");
}

/* PyTorch has tensors on two kinds of device, and there the sparse operators have a decomposition,
 * which cannot make up for float64. */
static void print_table(FILE *file, const table *t) {
    ew_device_kind kind = ew_runtime_device(&t->runtime).kind;
    PRINT("  %-26s%-12s%-12s%-12s%s\n", "", "float32", "float64", "float16", "bfloat16");
    for (const struct row *row = t->rows; row->op; row++) {
        bool composed =
            (kind == EW_DEVICE_CUDA || kind == EW_DEVICE_ASCEND) && !row->op->inference_only;
        PRINT("  %-26s", row->op->name);
        for (int dtype = 0; dtype < EW_FLOAT_DTYPES; dtype++)
            PRINT(dtype < EW_BFLOAT16 ? "%-12s" : "%s\n", !row->lacks[dtype] ? "native"
                                                          : composed && dtype != EW_FLOAT64
                                                              ? "falls back"
                                                              : "refused");
    }
    for (int r = 0; r < MOST_REASONS && t->reasons[r][0]; r++) PRINT("  %s\n", t->reasons[r]);
}

ew_status ew_device_print(const char *name, FILE *file) {
    EW_REQUIRE(name);
    EW_REQUIRE(file);
    table t = {0};
    ew_accelerator *imagined = NULL;
    for (int d = 0; ew_driver_at(d) && !imagined; d++) {
        if (ew_driver_at(d)->imagine) EW_TRY(ew_driver_at(d)->imagine(name, &imagined));
        if (imagined)
            ew_accelerator_adopt(imagined, ew_driver_at(d), -1),
                t.runtime.backend = &imagined->backend;
    }
    if (!imagined) EW_TRY(ew_runtime_set_backend(&t.runtime, name));
    t.status = ew_sample_graph(NULL, &(graph_spec){"small", 2, 2, 2}, &t.graph);
    ew_each_case(try_case, &t);
    ew_graph_destroy(t.graph);
    if (t.status == EW_OK && t.runtime.backend->accelerator)
        print_capabilities(file, t.runtime.backend->accelerator);
    else if (t.status == EW_OK)
        PRINT("%s\n", t.runtime.backend->name);
    if (t.status == EW_OK) print_table(file, &t);
    ew_release(ew_allocator_of(NULL), imagined);
    EW_TRY(t.status);
    return fflush(file) || ferror(file)
               ? EW_FAIL(EW_ERROR_FILE, "the device's text could not be written")
               : EW_OK;
}
