#include "harness.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

/* As a float this is about 1e30, and as an id it is out of every range. */
enum { SENTINEL = 0x71, MARGIN = 64 };

char test_context[256];

void test_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(stderr, "%s:%d: [%s] ", file, line, test_context);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

void test_skip(const char *reason) {
    (void)fprintf(stderr, "cannot run here: %s\n", reason);
    _exit(77);
}

static uint64_t state;

void seed_random(uint64_t seed) { state = seed * 2 + 1; }

int64_t random_below(int64_t bound) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int64_t)((state >> 33) % (uint64_t)bound);
}

double random_signed(void) { return ((double)random_below(INT32_MAX) + 0.5) * 0x1p-30 - 1; }

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

/* Buffers that were freed, and so are all sentinels again. Mapping is slow, above all in qemu. */
enum { SIZE_CLASSES = 40, SPARES = 48 };
static _Thread_local struct spares {
    int count;
    char *buffers[SPARES];
} spares[SIZE_CLASSES];

static struct spares *spares_of(size_t bytes) { return &spares[__builtin_ctzll(bytes)]; }

/* `bytes` is a power of two. */
static char *take_buffer(size_t bytes) {
    struct spares *list = spares_of(bytes);
    if (list->count) return list->buffers[--list->count];
    size_t page = page_size();
    char *mapped = mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapped != MAP_FAILED && mprotect(mapped + page, bytes, PROT_READ | PROT_WRITE) == 0);
    return memset(mapped + page, SENTINEL, bytes);
}

static void return_buffer(char *buffer, size_t bytes) {
    struct spares *list = spares_of(bytes);
    if (list->count < SPARES)
        list->buffers[list->count++] = buffer;
    else
        munmap(buffer - page_size(), bytes + 2 * page_size());
}

int64_t run_length(const ew_tensor *tensor) {
    int64_t run = 1;
    for (int d = tensor->rank - 1; d >= 0 && tensor->strides[d] == run; d--)
        run *= tensor->shape[d];
    return ew_max(run, 1);
}

guarded guarded_like(const ew_tensor *like, memory_layout layout) {
    ew_tensor view = ew_tensor_view(NULL, like->dtype, like->rank, like->shape);
    int64_t size = ew_dtype_size(view.dtype), rows = view.shape[0], width = ew_tensor_width(&view);
    if (layout == PADDED) view.strides[0] = width += 3;
    if (layout == TRANSPOSED) {
        for (int d = 1; d < view.rank; d++) view.strides[d] *= rows;
        view.strides[0] = 1;
    }
    int64_t used = rows * width * size + (layout == DENSE ? 0 : MARGIN) + (layout == MISALIGNED);
    size_t bytes = page_size();
    while (bytes < (size_t)(used + MARGIN)) bytes *= 2;
    view.buffer = take_buffer(bytes);
    view.offset = (int64_t)bytes - used;
    if (layout == REVERSED && rows > 0) {
        view.offset += (rows - 1) * width * size;
        view.strides[0] = -width;
    }
    return (guarded){view, bytes};
}

guarded guarded_copy(const ew_tensor *from, memory_layout layout) {
    guarded copy = guarded_like(from, layout);
    int64_t run = ew_min(run_length(from), run_length(&copy.view));
    for (int64_t i = 0, count = ew_tensor_elements(from); i < count; i += run)
        memcpy(element_at(&copy.view, i), element_at(from, i),
               (size_t)(run * ew_dtype_size(from->dtype)));
    return copy;
}

bool guarded_untouched(const guarded *tensor) {
    const char *bytes = tensor->view.buffer;
    return bytes[0] == SENTINEL && memcmp(bytes, bytes + 1, tensor->bytes - 1) == 0;
}

void guarded_free(guarded *tensor) {
    if (!tensor->bytes) return;
    const ew_tensor *view = &tensor->view;
    int64_t count = ew_tensor_elements(view);
    /* A transposed view fills its span too. */
    int64_t run = view->strides[0] == 1 ? count : run_length(view);
    for (int64_t i = 0; i < count; i += run)
        memset(element_at(view, i), SENTINEL, (size_t)(run * ew_dtype_size(view->dtype)));
    CHECK_THAT(guarded_untouched(tensor), "a sentinel was overwritten");
    return_buffer(view->buffer, tensor->bytes);
    *tensor = (guarded){0};
}

void *element_at(const ew_tensor *tensor, int64_t i) {
    int64_t at = 0;
    uint32_t rest = (uint32_t)i;
    for (int d = tensor->rank - 1; d > 0; rest /= (uint32_t)tensor->shape[d--])
        at += rest % (uint32_t)tensor->shape[d] * tensor->strides[d];
    at += rest * tensor->strides[0];
    return (char *)tensor->buffer + tensor->offset + at * ew_dtype_size(tensor->dtype);
}

typedef union any_element {
    double f64;
    float f32;
    uint16_t half;
    int64_t i64;
    int32_t i32;
} any_element;

double get(const ew_tensor *tensor, int64_t i) {
    any_element element = {0};
    memcpy(&element, element_at(tensor, i), (size_t)ew_dtype_size(tensor->dtype));
    return ew_dtype_is_float(tensor->dtype) ? ew_load_float(&element, tensor->dtype, 0)
                                            : (double)ew_load_id(&element, tensor->dtype, 0);
}

void put(const ew_tensor *tensor, int64_t i, double value) {
    any_element element = {0};
    if (ew_dtype_is_float(tensor->dtype))
        ew_store_float(&element, tensor->dtype, 0, value);
    else if (tensor->dtype == EW_INT32)
        element.i32 = (int32_t)value;
    else
        element.i64 = (int64_t)value;
    memcpy(element_at(tensor, i), &element, (size_t)ew_dtype_size(tensor->dtype));
}

ew_runtime *runtime_for(const char *backend, int32_t threads) {
    ew_runtime *runtime = NULL;
    CHECK_OK(ew_runtime_create(&runtime));
    ew_status status = ew_runtime_set_backend(runtime, backend);
    if (status == EW_ERROR_UNSUPPORTED && strncmp(backend, "opencl", 6) == 0)
        test_skip(ew_last_error());
    CHECK_OK(status);
    CHECK_OK(ew_runtime_set_threads(runtime, threads));
    return runtime;
}
