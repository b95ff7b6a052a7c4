/* Copying between any two layouts of one shape. */
#include "backends/host/host.h"

enum { CYCLES_PER_ELEMENT = 2 };

static int64_t elements_of(const ew_copy_problem *problem) {
    int64_t elements = 1;
    for (int d = 0; d < problem->rank; d++) elements = ew_size_product(elements, problem->shape[d]);
    return elements;
}

static inline __attribute__((always_inline)) void copy_run(char *to, int64_t to_step,
                                                           const char *from, int64_t from_step,
                                                           int64_t count, size_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

static ew_status copy_block(const void *tiling, void *const *args, ew_block block, void *scratch) {
    (void)scratch;
    const ew_copy_problem *p = tiling;
    int last = p->rank - 1;
    int64_t elements = elements_of(p), end = ew_block_end(block, elements), count;
    int64_t from_step = p->from_strides[last], to_step = p->to_strides[last];
    for (int64_t at = ew_block_begin(block, elements); at < end; at += count) {
        const char *from = args[EW_COPY_FROM];
        char *to = args[EW_COPY_TO];
        for (int64_t d = last, rest = at; d >= 0; rest /= p->shape[d--]) {
            from += rest % p->shape[d] * p->from_strides[d];
            to += rest % p->shape[d] * p->to_strides[d];
        }
        count = ew_min(end - at, p->shape[last] - at % p->shape[last]);
        switch (p->element_bytes) {
        case 2: copy_run(to, to_step, from, from_step, count, 2); break;
        case 4: copy_run(to, to_step, from, from_step, count, 4); break;
        default: copy_run(to, to_step, from, from_step, count, 8);
        }
    }
    return EW_OK;
}

const ew_kernel ew_host_copy_kernel = {"copy", copy_block};

void ew_host_copy(ew_context *context, const ew_copy_problem *problem, const ew_ref *args) {
    int32_t blocks =
        ew_block_count(context->capabilities.workers, elements_of(problem) * CYCLES_PER_ELEMENT);
    ew_context_add(context, &(ew_launch){.kernel = &ew_host_copy_kernel,
                                         .blocks = blocks,
                                         EW_TILING(*problem),
                                         .args = args,
                                         .arg_count = EW_COPY_ARGS});
}
