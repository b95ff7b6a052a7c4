#include "graph/ids.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/parallel.h"

/* The sign bit of id | (bound - 1 - id) tells a bad id without a comparison, which lets the loop
 * vectorise on every processor. */
static inline __attribute__((always_inline)) bool narrow(const void *restrict ids, ew_dtype dtype,
                                                         int64_t stride, int64_t bound,
                                                         int64_t begin, int64_t end,
                                                         int32_t *restrict out) {
    uint64_t signs = 0;
    for (int64_t i = begin; i < end; i++) {
        uint64_t id = (uint64_t)ew_load_id(ids, dtype, i * stride);
        signs |= id | ((uint64_t)bound - 1 - id);
        out[i] = (int32_t)id;
    }
    return signs >> 63 == 0;
}

bool ew_ids_narrow(const ew_id_list *list, const void *ids, int64_t begin, int64_t end,
                   int32_t *out) {
    if (list->stride != 1)
        return narrow(ids, list->dtype, list->stride, list->bound, begin, end, out);
    if (list->dtype == EW_INT32) return narrow(ids, EW_INT32, 1, list->bound, begin, end, out);
    return narrow(ids, EW_INT64, 1, list->bound, begin, end, out);
}

ew_status ew_id_error(const char *name, const char *item, int64_t position, int64_t bound,
                      int64_t id) {
    if (item)
        return EW_FAIL(EW_ERROR_INDEX,
                       "%s of %s %" PRId64 " must be in [0, %" PRId64 "), got %" PRId64, name, item,
                       position, bound, id);
    return EW_FAIL(EW_ERROR_INDEX, "%s[%" PRId64 "] must be in [0, %" PRId64 "), got %" PRId64,
                   name, position, bound, id);
}

ew_status ew_ids_blame(const ew_id_list *list, const void *ids, const char *name,
                       const char *item) {
    for (int64_t i = 0; i < list->count; i++) {
        int64_t id = ew_load_id(ids, list->dtype, i * list->stride);
        if (id < 0 || id >= list->bound) return ew_id_error(name, item, i, list->bound, id);
    }
    return EW_FAIL(EW_ERROR_INDEX, "%s changed while it was being read", name);
}

typedef struct import_job {
    ew_id_list list;
    const void *ids;
    int32_t *out;
    atomic_bool bad;
} import_job;

static void import_range(void *argument, int64_t begin, int64_t end) {
    import_job *job = argument;
    if (!ew_ids_narrow(&job->list, job->ids, begin, end, job->out)) job->bad = true;
}

ew_status ew_ids_import(const ew_runtime *runtime, const ew_tensor *ids, int64_t bound,
                        const char *name, const char *item, int32_t *out) {
    import_job job = {.list = ew_id_list_of(ids, bound), .ids = ew_tensor_address(ids), .out = out};
    ew_parallel_items(runtime, job.list.count, import_range, &job);
    return job.bad ? ew_ids_blame(&job.list, job.ids, name, item) : EW_OK;
}

ew_status ew_ids_load(const ew_runtime *runtime, const ew_tensor *ids, int64_t bound,
                      const char *name, int32_t **out) {
    EW_TRY(ew_tensor_check_ids(name, ids));
    int32_t *narrowed = ew_allocate(ew_allocator_of(runtime), ids->shape[0] * 4);
    if (!narrowed) return EW_ERROR_MEMORY;
    ew_status status = ew_ids_import(runtime, ids, bound, name, NULL, narrowed);
    if (status == EW_OK)
        *out = narrowed;
    else
        ew_release(ew_allocator_of(runtime), narrowed);
    return status;
}

ew_status ew_ids_check(const char *name, const int32_t *ids, int64_t count, int64_t bound) {
    uint32_t bad = 0;
    for (int64_t i = 0; i < count; i++) bad |= (uint32_t)ids[i] >= (uint32_t)bound;
    return bad ? ew_ids_blame(&(ew_id_list){count, 1, bound, EW_INT32}, ids, name, NULL) : EW_OK;
}
