/* Building, in parallel and in order, an id list whose length is not known beforehand. */
#ifndef EW_GRAPH_COLLECT_H
#define EW_GRAPH_COLLECT_H

#include "base/runtime.h"

/* Returns how many ids items [begin, end) give, and writes them to `out` unless it is NULL.
 * `before` is how many the earlier items gave, once `out` is set. */
typedef int64_t ew_emit_fn(const void *job, int64_t begin, int64_t end, int64_t before,
                           int64_t *out);

/* Counts, allocates `ids` from the runtime, and fills it. */
ew_status ew_collect(const ew_runtime *runtime, int64_t items, ew_emit_fn *emit, const void *job,
                     ew_tensor *ids);

#endif
