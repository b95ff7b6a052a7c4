#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "plan/file.h"

/* Errors are left in the stream, and looked for at the end. */
typedef struct writer {
    FILE *file;
    ew_plan_header header;
} writer;

static void put_raw(writer *w, const void *data, int64_t bytes) {
    if (bytes == 0) return;
    (void)fwrite(data, 1, (size_t)bytes, w->file);
    w->header.checksum = ew_crc32(w->header.checksum, data, (size_t)bytes);
    w->header.body_bytes += bytes;
}

/* Zigzag, then seven bits a byte from the lowest. */
static void put(writer *w, int64_t number) {
    unsigned char bytes[10];
    int count = 0;
    uint64_t rest = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
    for (; rest > 127; rest >>= 7) bytes[count++] = (unsigned char)(rest | 128);
    bytes[count++] = (unsigned char)rest;
    put_raw(w, bytes, count);
}

static void put_bytes(writer *w, const void *data, int64_t bytes) {
    put(w, bytes);
    put_raw(w, data, bytes);
}

static void put_text(writer *w, const char *text) { put_bytes(w, text, (int64_t)strlen(text) + 1); }

static void put_shape(writer *w, const ew_tensor *tensor) {
    put(w, tensor->dtype);
    put(w, tensor->rank);
    for (int d = 0; d < tensor->rank; d++) put(w, tensor->shape[d]);
}

static void put_view(writer *w, const ew_tensor *tensor) {
    put_shape(w, tensor);
    for (int d = 0; d < tensor->rank; d++) put(w, tensor->strides[d]);
    put(w, tensor->device.index);
    put(w, tensor->offset);
}

static void put_call(writer *w, const ew_program *program, const ew_node *node) {
    put(w, EW_ENTRY_CALL);
    put_text(w, node->op->name);
    put(w, node->op->version);
    put(w, node->graph);
    int attrs = node->op->attrs ? (int)strlen(node->op->attrs) : 0, inputs = EW_MAX_INPUTS;
    put(w, attrs);
    if (ew_takes_steps(node->op)) {
        put_bytes(w, node->attrs[0].steps, ew_steps_bytes(node->attrs[0].steps));
    } else {
        for (int a = 0; a < attrs; a++) put(w, node->attrs[a].i);
    }
    while (inputs > 0 && !node->input_counts[inputs - 1]) inputs--;
    put(w, inputs);
    for (int i = 0; i < inputs; i++) put(w, node->input_counts[i]);
    for (int64_t u = 0; u < node->uses; u++) put_view(w, &program->uses.at[node->first_use + u]);
    put(w, node->made);
    for (int r = 0; r < __builtin_popcount(node->made); r++)
        put_shape(w, &program->storages.at[node->first_result + r].tensor);
}

/* In the order of the storages, so that building it again gives them the same numbers. */
static void put_program(writer *w, const ew_program *program) {
    for (int64_t g = 0; g < program->graphs.count; g++) {
        const ew_graph *graph = program->graphs.at[g];
        put(w, EW_ENTRY_GRAPH);
        for (int side = EW_SRC; side <= EW_DST; side++) {
            put(w, graph->counts[side]);
            put_bytes(w, graph->ends[side], 4 * graph->counts[EW_EDGE]);
        }
    }
    for (int64_t s = 0; s < program->storages.count; s++) {
        const ew_storage *storage = &program->storages.at[s];
        if (storage->holds == EW_HOLDS_INPUT) {
            put(w, EW_ENTRY_INPUT);
            put_text(w, program->inputs.at[storage->port].name);
            put_shape(w, &storage->tensor);
        } else if (storage->holds == EW_HOLDS_CONSTANT) {
            put(w, EW_ENTRY_CONSTANT);
            put_shape(w, &storage->tensor);
            put_bytes(w, ew_line_up(storage->memory), ew_tensor_bytes(&storage->tensor));
        } else if (program->nodes.at[storage->node].first_result == s) {
            put_call(w, program, &program->nodes.at[storage->node]);
        }
    }
    for (int64_t p = 0; p < program->outputs.count; p++) {
        put(w, EW_ENTRY_OUTPUT);
        put_text(w, program->outputs.at[p].name);
        put_view(w, &program->outputs.at[p].tensor);
    }
    put(w, EW_ENTRY_END);
}

static void put_table(writer *w, const void *records, int64_t count, size_t size) {
    put(w, count);
    for (int64_t i = 0; i < count * (int64_t)(size / 8); i++) put(w, ((const int64_t *)records)[i]);
}

static void put_compiled(writer *w, const ew_plan *plan) {
    const ew_launches *launches = &plan->launches;
    put_text(w, ew_kernel_abi);
    put_text(w, ew_target_of(launches->backend));
    put(w, launches->workers);
    put(w, launches->kernels.count);
    for (int64_t k = 0; k < launches->kernels.count; k++) {
        ew_named_kernel named = launches->kernels.at[k];
        put_text(w, named.owner ? named.owner->name : "");
        put_text(w, named.kernel->name);
        put(w, named.kernel->needs);
        put_bytes(w, named.kernel->device_code, (int64_t)named.kernel->device_code_bytes);
    }
    for (int64_t g = 0; g < 2 * plan->program.graphs.count; g++) {
        const ew_graph *graph = plan->program.graphs.at[g / 2];
        const ew_layout *layout = ew_graph_peek(graph, EW_LAYOUT_REORDERED, (ew_target)(g % 2));
        put_bytes(w, layout ? layout->row_ids : NULL, layout ? 4 * graph->counts[g % 2] : 0);
    }
    put_bytes(w, launches->data.at, launches->data.count);
    put(w, plan->schedule.events);
    put(w, plan->schedule.lanes);
    put(w, plan->schedule.arena_bytes);
#define PUT_TABLE(list) put_table(w, (list).at, (list).count, sizeof *(list).at)
    EW_PLAN_TABLES(PUT_TABLE, plan);
}

static bool write_plan(FILE *file, const void *user) {
    const ew_plan *plan = user;
    writer w = {file, {.format = EW_PLAN_FORMAT}};
    memcpy(w.header.magic, EW_PLAN_MAGIC, sizeof w.header.magic);
    (void)fwrite(&w.header, sizeof w.header, 1, w.file);
    put(&w, plan->schedule.limits.streams);
    put(&w, plan->schedule.limits.tasks_per_stream);
    put(&w, plan->schedule.limits.launches_per_operator);
    put_program(&w, &plan->program);
    put_compiled(&w, plan);
    return fseek(file, 0, SEEK_SET) == 0 && fwrite(&w.header, sizeof w.header, 1, file) == 1;
}

ew_status ew_plan_save(const ew_plan *plan, const char *path) {
    EW_TRY(ew_expect_compiled(plan));
    EW_REQUIRE(path);
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return EW_FAIL(EW_ERROR_FILE, "cannot write %s: it is not a regular file", path);
    if (ew_file_replace(path, write_plan, plan)) return EW_OK;
    return EW_FAIL(EW_ERROR_FILE, "cannot write %s: %s", path, strerror(errno));
}
