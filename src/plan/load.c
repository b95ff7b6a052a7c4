/* Loading. The program goes through the same checks as when it was first built. */
#include <errno.h>
#include <sys/stat.h>

#include "plan/file.h"

/* After a fault everything reads as zeros, so that it need only be looked for now and then. */
typedef struct reader {
    const ew_runtime *runtime;
    ew_plan *plan;
    const char *at, *end;
    bool faulty, stale; /* stale: the launches were declared by other code than there is here */
    EW_LIST(ew_tensor) views;
    EW_LIST(ew_step) steps;
} reader;

static void reject(reader *r) {
    r->faulty = true;
    r->at = r->end;
}

static ew_status status_of(const reader *r) {
    return r->faulty ? EW_FAIL(EW_ERROR_FORMAT, "the plan is malformed") : EW_OK;
}

static int64_t get(reader *r) {
    uint64_t bits = 0;
    for (int shift = 0; shift < 64 && r->at < r->end; shift += 7) {
        unsigned char byte = (unsigned char)*r->at++;
        bits |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return (int64_t)(bits >> 1 ^ -(bits & 1));
    }
    reject(r);
    return 0;
}

static int32_t get_up_to(reader *r, int64_t most) {
    int64_t number = get(r);
    if (number >= 0 && number <= ew_min(most, INT32_MAX)) return (int32_t)number;
    reject(r);
    return 0;
}

static const char *get_bytes(reader *r, int64_t *bytes) {
    *bytes = get(r);
    if (*bytes < 0 || *bytes > r->end - r->at) reject(r), *bytes = 0;
    r->at += *bytes;
    return r->at - *bytes;
}

static const char *get_text(reader *r) {
    int64_t bytes = 0;
    const char *text = get_bytes(r, &bytes);
    if (bytes > 0 && !text[bytes - 1]) return text;
    reject(r);
    return "";
}

static ew_tensor get_shape(reader *r) {
    ew_tensor like = {.dtype = (ew_dtype)get_up_to(r, EW_DTYPES - 1)};
    like.rank = get_up_to(r, EW_MAX_RANK);
    for (int d = 0; d < like.rank; d++) like.shape[d] = get_up_to(r, EW_MAX_COUNT);
    return ew_tensor_view(NULL, like.dtype, like.rank, like.shape);
}

static ew_tensor get_view(reader *r) {
    ew_tensor view = get_shape(r);
    for (int d = 0; d < view.rank; d++) view.strides[d] = get(r);
    view.device = (ew_device){EW_DEVICE_PLAN, get_up_to(r, INT32_MAX)};
    view.buffer = r->plan;
    view.offset = get(r);
    return view;
}

static ew_tensor get_ids(reader *r) {
    int64_t bytes = 0;
    const char *ids = get_bytes(r, &bytes);
    return ew_tensor_view((void *)ids, EW_INT32, 1, &(int64_t){bytes / 4});
}

static ew_status get_graph(reader *r) {
    int64_t sources = get(r);
    ew_tensor src = get_ids(r);
    int64_t destinations = get(r);
    ew_tensor dst = get_ids(r);
    EW_TRY(status_of(r));
    const ew_graph *copy = NULL;
    return ew_plan_add_edges(r->runtime, r->plan, &src, &dst, sources, destinations, &copy);
}

/* They last until the next are read. */
static ew_status get_steps(reader *r, int attrs, const ew_step **steps) {
    int64_t bytes = 0;
    const char *stored = get_bytes(r, &bytes);
    if (attrs != 1 || bytes % (int64_t)sizeof **steps) reject(r);
    EW_TRY(status_of(r));
    int64_t count = bytes / (int64_t)sizeof **steps;
    EW_TRY(EW_LIST_RESERVE(&r->plan->allocator, r->steps, count + 1));
    r->steps.at[count] = (ew_step){EW_STEP_END};
    *steps = memcpy(r->steps.at, stored, (size_t)bytes);
    return EW_OK;
}

static ew_status get_call(reader *r) {
    const char *name = get_text(r);
    int64_t version = get(r), graph = get(r), uses = 0;
    EW_TRY(status_of(r));
    ew_call call = {ew_operator_find(name)};
    if (!call.op && (!strchr(name, '.') || ew_runtime_device(r->runtime).kind == EW_DEVICE_CPU))
        return EW_FAIL(EW_ERROR_UNSUPPORTED, "the operator %.80s is not registered: %s", name,
                       strchr(name, '.') ? "load its library first" : "it needs a newer edgewise");
    r->stale |= call.op && version != call.op->version;
    if (graph >= 0 && graph < r->plan->program.graphs.count)
        call.graph = r->plan->program.graphs.at[graph];
    int attrs = get_up_to(r, EW_MAX_ATTRS);
    if (call.op && ew_takes_steps(call.op)) {
        EW_TRY(get_steps(r, attrs, &call.attrs[0].steps));
    } else {
        for (int a = 0; a < attrs; a++) call.attrs[a].i = get(r);
    }
    for (int i = 0, inputs = get_up_to(r, EW_MAX_INPUTS); i < inputs; i++)
        uses += call.input_counts[i] =
            get_up_to(r, !call.op || ew_is_variadic(call.op, i) ? INT32_MAX : 1);
    for (r->views.count = 0; r->views.count < uses && !r->faulty;)
        EW_TRY(EW_LIST_ADD(&r->plan->allocator, r->views, get_view(r)));
    uint32_t made = (uint32_t)get_up_to(r, (1 << EW_MAX_OUTPUTS) - 1);
    ew_tensor saved[EW_MAX_OUTPUTS], results[EW_MAX_OUTPUTS];
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        saved[i] = made >> i & 1 ? get_shape(r) : (ew_tensor){0};
    EW_TRY(status_of(r));
    for (int64_t i = 0, use = 0; i < EW_MAX_INPUTS; use += call.input_counts[i++])
        if (call.input_counts[i]) call.inputs[i] = &r->views.at[use];
    if (!call.op) EW_TRY(ew_add_placeholder(r->plan, name, (int32_t)version, attrs, saved, &call));
    EW_TRY(ew_plan_add_call(r->plan, &call, made, results));
    for (int i = 0; i < EW_MAX_OUTPUTS; i++)
        if (ew_tensor_expect("", &results[i], &saved[i]) != EW_OK)
            return EW_FAIL(EW_ERROR_FORMAT,
                           "the operator %s no longer gives the outputs that were saved", name);
    return EW_OK;
}

static ew_status get_entry(reader *r, int64_t entry) {
    if (entry == EW_ENTRY_GRAPH) return get_graph(r);
    if (entry == EW_ENTRY_CALL) return get_call(r);
    const char *name = entry == EW_ENTRY_CONSTANT ? "" : get_text(r);
    ew_tensor tensor = entry == EW_ENTRY_OUTPUT ? get_view(r) : get_shape(r), added;
    if (entry == EW_ENTRY_CONSTANT) {
        int64_t bytes = 0;
        tensor.buffer = (void *)get_bytes(r, &bytes);
        if (bytes != ew_tensor_bytes(&tensor)) reject(r);
    }
    EW_TRY(status_of(r));
    return entry == EW_ENTRY_INPUT    ? ew_plan_add_input(r->plan, name, &tensor, &added)
           : entry == EW_ENTRY_OUTPUT ? ew_plan_add_output(r->plan, name, &tensor)
                                      : ew_plan_add_constant(r->plan, &tensor, &added);
}

static const ew_operator *owner_named(const ew_plan *plan, const char *name) {
    for (int64_t s = 0; s < plan->program.stand_ins.count; s++)
        if (strcmp(plan->program.stand_ins.at[s]->name, name) == 0)
            return plan->program.stand_ins.at[s];
    return ew_operator_find(name);
}

/* A kernel that is gone, or whose device code has changed, makes the launches stale. */
static ew_status get_kernels(reader *r, const ew_backend *backend) {
    for (int64_t count = get(r); count > 0 && !r->faulty; count--) {
        const ew_operator *op = owner_named(r->plan, get_text(r));
        ew_kernel saved = {get_text(r)};
        saved.needs = (uint32_t)get(r);
        int64_t bytes = 0;
        saved.device_code = get_bytes(r, &bytes);
        saved.device_code_bytes = (size_t)bytes;
        const ew_kernel *kernel = !op ? backend->find_kernel(backend, saved.name)
                                  : ew_is_placeholder(op) && bytes && ew_is_plain_name(saved.name)
                                      ? ew_kernel_intern(&saved)
                                      : ew_kernel_among(op->kernels, op->kernel_count, saved.name);
        if (!op && kernel && bytes && strchr(saved.name, ':')) kernel = ew_kernel_intern(&saved);
        r->stale |= !kernel || (!kernel->host && !backend->accelerator) ||
                    kernel->device_code_bytes != (size_t)bytes ||
                    (bytes && memcmp(kernel->device_code, saved.device_code, (size_t)bytes) != 0);
        EW_TRY(EW_LIST_ADD(&r->plan->allocator, r->plan->launches.kernels,
                           (ew_named_kernel){kernel, op}));
    }
    return status_of(r);
}

static ew_status get_row_order(reader *r, const ew_graph *graph, ew_target side) {
    ew_tensor ids = get_ids(r);
    int64_t rows = ids.shape[0];
    if (rows == 0) return EW_OK;
    int32_t *order = NULL;
    EW_TRY(ew_ids_load(r->runtime, &ids, rows, "the row order", &order));
    bool *seen = ew_allocate_zeros(&r->plan->allocator, rows, 1);
    for (int64_t i = 0; seen && i < rows; seen[order[i++]] = true)
        if (seen[order[i]] || rows != graph->counts[side]) reject(r);
    ew_status status = seen ? status_of(r) : EW_ERROR_MEMORY;
    if (status == EW_OK) status = ew_graph_permute(r->runtime, graph, side, order);
    ew_release(&r->plan->allocator, seen);
    ew_release(&r->plan->allocator, order);
    return status;
}

/* A number takes at least a byte, which bounds what a count can make us allocate. */
#define GET_TABLE(list)                                                                            \
    do {                                                                                           \
        int64_t words = sizeof *(list).at / 8, count = get_up_to(r, (r->end - r->at) / words);     \
        EW_TRY(EW_LIST_RESERVE(&plan->allocator, list, count));                                    \
        for (int64_t i = 0; i < count * words; i++) ((int64_t *)(list).at)[i] = get(r);            \
        (list).count = count;                                                                      \
    } while (0)

static ew_status get_tables(reader *r) {
    ew_plan *plan = r->plan;
    for (int64_t g = 0; g < 2 * plan->program.graphs.count; g++)
        EW_TRY(get_row_order(r, plan->program.graphs.at[g / 2], (ew_target)(g % 2)));
    int64_t bytes = 0, start = 0;
    const char *data = get_bytes(r, &bytes);
    EW_TRY(ew_bytes_keep(&plan->allocator, &plan->launches.data, data, (size_t)bytes, &start));
    plan->schedule.events = get(r);
    plan->schedule.lanes = get(r);
    plan->schedule.arena_bytes = get(r);
    EW_PLAN_TABLES(GET_TABLE, plan);
    if (r->at != r->end) reject(r);
    EW_TRY(status_of(r));
    EW_TRY(ew_plan_validate(r->runtime, plan));
    return ew_plan_check(plan);
}

static ew_status get_plan(reader *r, const ew_backend *backend) {
    ew_plan_limits limits = {get_up_to(r, EW_MAX_LANES)};
    limits.tasks_per_stream = get_up_to(r, INT32_MAX);
    limits.launches_per_operator = get_up_to(r, INT32_MAX);
    for (int64_t entry; (entry = get_up_to(r, EW_ENTRY_OUTPUT)) != EW_ENTRY_END;)
        EW_TRY(get_entry(r, entry));
    ew_launches *launches = &r->plan->launches;
    r->stale |= strcmp(get_text(r), ew_kernel_abi) != 0;
    if (!r->stale) {
        r->stale = strcmp(get_text(r), ew_target_of(backend)) != 0;
        launches->workers = get_up_to(r, EW_MAX_THREADS);
        r->stale |= launches->workers < ew_workers_wanted(r->runtime);
    }
    EW_TRY(r->stale ? status_of(r) : get_kernels(r, backend));
    if (r->stale) return ew_plan_compile(r->runtime, r->plan, &limits);
    launches->backend = backend;
    r->plan->schedule.limits = limits;
    return get_tables(r);
}

ew_status ew_plan_decode(const ew_runtime *runtime, const char *body, int64_t bytes,
                         ew_plan **plan) {
    const ew_backend *backend = NULL;
    EW_TRY(ew_backend_of(runtime, &backend));
    reader r = {runtime, NULL, body, body + bytes};
    EW_TRY(ew_plan_create(runtime, &r.plan));
    ew_status status = get_plan(&r, backend);
    EW_LIST_FREE(&r.plan->allocator, r.views);
    EW_LIST_FREE(&r.plan->allocator, r.steps);
    if (status == EW_OK)
        *plan = r.plan;
    else
        ew_plan_destroy(r.plan);
    return status == EW_OK || status == EW_ERROR_MEMORY || status == EW_ERROR_UNSUPPORTED ||
                   status == EW_ERROR_DEVICE
               ? status
               : EW_ERROR_FORMAT;
}

static ew_status read_header(FILE *file, ew_plan_header *header) {
    struct stat about;
    if (fstat(fileno(file), &about) != 0 || !S_ISREG(about.st_mode))
        return EW_FAIL(EW_ERROR_FILE, "it is not a regular file");
    size_t got = fread(header, 1, sizeof *header, file);
    if (got < sizeof header->magic ||
        memcmp(header->magic, EW_PLAN_MAGIC, sizeof header->magic) != 0)
        return EW_FAIL(EW_ERROR_FORMAT, "this is not an edgewise plan");
    if (got < sizeof *header)
        return EW_FAIL(EW_ERROR_FORMAT, "the plan is cut short in its header");
    if (header->format < 1 || header->format > EW_PLAN_FORMAT)
        return EW_FAIL(
            EW_ERROR_FORMAT, "the plan is in format %u, and this release reads up to %d: %s",
            header->format, EW_PLAN_FORMAT, header->format ? "upgrade edgewise" : "it is damaged");
    int64_t present = about.st_size - (int64_t)sizeof *header;
    if (header->body_bytes == present) return EW_OK;
    return EW_FAIL(
        EW_ERROR_FORMAT,
        "the plan is %s: it should have %" PRId64 " bytes after its header, and has %" PRId64,
        present < header->body_bytes ? "cut short" : "damaged", header->body_bytes, present);
}

static ew_status read_plan(const ew_runtime *runtime, FILE *file, ew_plan **plan) {
    ew_plan_header header;
    EW_TRY(read_header(file, &header));
    size_t bytes = (size_t)header.body_bytes;
    char *body = ew_allocate(ew_allocator_of(runtime), header.body_bytes);
    if (!body) return EW_ERROR_MEMORY;
    ew_status status =
        fread(body, 1, bytes, file) != bytes
            ? EW_FAIL(EW_ERROR_FILE, "it could not be read to its end")
        : ew_crc32(0, body, bytes) != header.checksum
            ? EW_FAIL(EW_ERROR_FORMAT, "the plan is damaged: its checksum does not match")
            : ew_plan_decode(runtime, body, header.body_bytes, plan);
    ew_release(ew_allocator_of(runtime), body);
    return status;
}

ew_status ew_plan_load(const ew_runtime *runtime, const char *path, ew_plan **plan) {
    EW_REQUIRE(path);
    EW_REQUIRE(plan);
    FILE *file = fopen(path, "rbe");
    ew_status status =
        file ? read_plan(runtime, file, plan) : EW_FAIL(EW_ERROR_FILE, "%s", strerror(errno));
    if (file) (void)fclose(file);
    if (status != EW_OK) ew_prefix_error("%s", path);
    return status;
}
