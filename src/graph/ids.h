/* Reading users' id lists into checked 32-bit arrays. */
#ifndef EW_GRAPH_IDS_H
#define EW_GRAPH_IDS_H

#include "base/runtime.h"
#include "base/tensor.h"

/* How a list is laid out and what it may hold. Plain, so that it can serve as a tiling struct. */
typedef struct ew_id_list {
    int64_t count, stride;
    int64_t bound; /* ids lie in [0, bound) */
    ew_dtype dtype;
} ew_id_list;

static inline ew_id_list ew_id_list_of(const ew_tensor *ids, int64_t bound) {
    return (ew_id_list){ids->shape[0], ids->strides[0], bound, ids->dtype};
}

/* Narrows ids [begin, end) into the same places of `out`; false if any is out of range. */
bool ew_ids_narrow(const ew_id_list *list, const void *ids, int64_t begin, int64_t end,
                   int32_t *out);

/* The error for the first id out of range. `item`, if given, says what a position stands for. */
ew_status ew_ids_blame(const ew_id_list *list, const void *ids, const char *name, const char *item);

ew_status ew_id_error(const char *name, const char *item, int64_t position, int64_t bound,
                      int64_t id);

/* Both together, in parallel, for a view that ew_tensor_check_ids has passed. */
ew_status ew_ids_import(const ew_runtime *runtime, const ew_tensor *ids, int64_t bound,
                        const char *name, const char *item, int32_t *out);

/* Checks the view too, and allocates `*out` from the runtime. */
ew_status ew_ids_load(const ew_runtime *runtime, const ew_tensor *ids, int64_t bound,
                      const char *name, int32_t **out);

/* For a list that is narrow already. */
ew_status ew_ids_check(const char *name, const int32_t *ids, int64_t count, int64_t bound);

#endif
