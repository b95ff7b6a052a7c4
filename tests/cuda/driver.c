/* The driver API's calls, by its reference and the programming guide's limits. One thread at a
 * time. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fake.h"

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_IMAGE = 200,
    NO_BINARY = 209,
    LAUNCH_FAILED = 719
};

fake_books fake_cuda = {.until_failure = -1};

static int cards[4], card_count = -1; /* a context is the address of its card */
static _Thread_local struct { int *at[16], depth; } contexts;

void fake_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("fake CUDA: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    _exit(3);
}

int fake_current_card(const char *call) {
    RULE(contexts.depth, "%s needs a current context", call);
    fake_cuda.calls++;
    return (int)(contexts.at[contexts.depth - 1] - cards);
}

#define CARD fake_current_card(__func__)
#define QUEUE(stream) fake_queue_of(stream, CARD)
#define MAY_FAIL(error)                                                                            \
    if (fake_cuda.until_failure-- == 0) return error

static struct block {
    char *at;
    size_t bytes;
    int card;
    bool pooled;
} blocks[4096], *blocks_end = blocks;

static struct block *block_at(const void *address) {
    for (struct block *b = blocks; b < blocks_end; b++)
        if (b->at && (const char *)address >= b->at && (const char *)address <= b->at + b->bytes)
            return b;
    return NULL;
}

void fake_expect_memory(const void *address, size_t bytes, int card) {
    const struct block *b = block_at(address);
    if (!b && fake_cuda.foreign) return;
    RULE(b && (const char *)address + bytes <= b->at + b->bytes,
         "%zu bytes at %p are not in a live allocation", bytes, address);
    RULE(b->card == card, "card %d's memory is used on card %d", b->card, card);
}

static int allocate(void **address, size_t bytes, int card, bool pooled) {
    RULE(bytes, "an allocation of 0 bytes is invalid");
    MAY_FAIL(OUT_OF_MEMORY);
    struct block *b = blocks;
    while (b->at) RULE(++b < blocks + 4096, "the fake has too many allocations");
    if (bytes >> 32 || posix_memalign(address, 256, bytes)) return OUT_OF_MEMORY;
    *b = (struct block){memset(*address, 0xcd, bytes), bytes, card, pooled};
    fake_cuda.allocations++;
    if (b == blocks_end) blocks_end++;
    return 0;
}

static void release(const void *data) {
    struct block *b = block_at(*(void *const *)data);
    RULE(b && b->at == *(void *const *)data, "memory is freed that is not allocated");
    free(b->at);
    *b = (struct block){0};
}

typedef struct transfer {
    void *to;
    const void *from; /* NULL if the bytes follow */
    size_t bytes;
    int card;
} transfer;

static void move(const void *data) {
    const transfer *t = data;
    fake_expect_memory(t->from ? t->from : t->to, t->bytes, t->card);
    memcpy(t->to, t->from ? t->from : (const void *)(t + 1), t->bytes);
}

/* What prelude.hpp exports. */
typedef struct function {
    void (*run)(const fake_launch *);
    size_t (*measure)(size_t *first_address, size_t *addresses);
    int card;
    struct function *next;
} function;

typedef struct queued_launch {
    const function *kernel;
    fake_launch launch;
} queued_launch;

static int running_card;

static void run_kernel(const void *data) {
    const queued_launch *q = data;
    running_card = q->kernel->card;
    size_t first = 0, count = 0;
    q->kernel->measure(&first, &count);
    for (void *const *address = (void *const *)(q->launch.parameters + first); count--; address++)
        if (*address) fake_expect_memory(*address, 0, q->kernel->card);
    if (!fake_cuda.miscompute) q->kernel->run(&q->launch);
}

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

void fake_read(const void *address, size_t bytes) {
    RULE((uintptr_t)address % bytes == 0, "a kernel's load at %p is misaligned", address);
    fake_expect_memory(address, bytes, running_card);
}

int cuInit(unsigned flags) {
    RULE(flags == 0, "cuInit's flags must be 0");
    Dl_info self; /* the kernels call back into this library */
    RULE(dladdr(cards, &self) && dlopen(self.dli_fname, RTLD_NOW | RTLD_GLOBAL), "%s", dlerror());
    char *list = getenv("FAKE_CUDA_CARDS");
    if (!list) list = "61 90";
    for (card_count = 0; card_count < 4 && *list;)
        cards[card_count++] = (int)strtol(list, &list, 10);
    return card_count ? 0 : NO_DEVICE;
}

int cuDriverGetVersion(int *version) { return *version = 12060, 0; }

int cuGetErrorName(int error, const char **name) {
    *name = error == NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
            : error == LAUNCH_FAILED ? "CUDA_ERROR_LAUNCH_FAILED"
                                     : NULL;
    return *name ? 0 : INVALID_VALUE;
}

int cuDeviceGetCount(int *count) {
    RULE(card_count >= 0, "cuInit must come first");
    return *count = card_count, 0;
}

/* A CUdevice is not its ordinal. */
int cuDeviceGet(int *device, int ordinal) {
    RULE(ordinal >= 0 && ordinal < card_count, "there is no card %d", ordinal);
    return *device = 100 + ordinal, 0;
}

static int *card_of(int device) {
    RULE(device >= 100 && device < 100 + card_count, "%d is not from cuDeviceGet", device);
    return &cards[device - 100];
}

int cuDeviceGetName(char *name, int bytes, int device) {
    return snprintf(name, (size_t)bytes, "Fake %d", *card_of(device)) < 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int architecture = *card_of(device);
    switch (attribute) {
    case 8: return *value = 48 << 10, 0;
    case 16: return *value = 20, 0;
    case 75: return *value = architecture / 10, 0;
    case 76: return *value = architecture % 10, 0;
    case 115: return *value = architecture != 60, 0; /* so that one card goes without pools */
    default: fake_fault("the fake does not know attribute %d", attribute);
    }
}

int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = card_of(device), 0; }

int cuCtxPushCurrent_v2(void *context) {
    RULE((int *)context >= cards && (int *)context < cards + card_count && contexts.depth < 16,
         "that is no context");
    contexts.at[contexts.depth++] = context;
    return fake_cuda.contexts++, 0;
}

int cuCtxPopCurrent_v2(void **context) {
    *context = &cards[CARD];
    return contexts.depth--, fake_cuda.contexts--, 0;
}

int cuMemAlloc_v2(void **address, size_t bytes) {
    RULE(!fake_is_capturing(NULL), "cuMemAlloc is not allowed during a capture");
    return allocate(address, bytes, CARD, false);
}

int cuMemAllocAsync(void **address, size_t bytes, void *stream) {
    RULE(QUEUE(stream) && cards[CARD] != 60, "this card has no pools");
    return allocate(address, bytes, CARD, true);
}

int cuMemFree_v2(void *address) {
    fake_finish_card(CARD);
    return release((const void *)&address), fake_cuda.allocations--, 0;
}

/* A captured allocation is made again by each replay, so here it is simply kept. */
int cuMemFreeAsync(void *address, void *stream) {
    RULE(block_at(address) && block_at(address)->pooled,
         "cuMemFreeAsync is given memory that is not a pool's");
    if (!fake_is_capturing(QUEUE(stream)))
        fake_enqueue(QUEUE(stream), release, (const void *)&address, sizeof address);
    return fake_cuda.allocations--, 0;
}

/* Pageable memory is staged before the call returns. */
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
    fake_queue *queue = QUEUE(stream);
    MAY_FAIL(LAUNCH_FAILED);
    transfer *t = malloc(sizeof *t + bytes);
    RULE(t, "the fake is out of memory");
    fake_cuda.uploaded += (int64_t)bytes;
    *t = (transfer){to, NULL, bytes, CARD};
    memcpy(t + 1, from, bytes);
    fake_enqueue(queue, move, t, sizeof *t + bytes);
    return free(t), 0;
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
    MAY_FAIL(LAUNCH_FAILED);
    int64_t waits = fake_cuda.waits;
    fake_cuda.downloaded += (int64_t)bytes;
    fake_finish(QUEUE(stream)); /* so that only a wait for other work counts as one */
    fake_enqueue(QUEUE(stream), move, &(transfer){to, from, bytes, CARD}, sizeof(transfer));
    fake_cuda.waits = waits + (fake_cuda.waits > waits) - 1;
    return 0;
}

int cuStreamCreate(void **stream, unsigned flags) {
    RULE(flags == 1, "a blocking stream takes turns with the default one");
    MAY_FAIL(OUT_OF_MEMORY);
    return *stream = fake_new_queue(CARD, true), fake_cuda.streams++, 0;
}

int cuStreamDestroy_v2(void *stream) {
    RULE(stream && fake_is_library_queue(QUEUE(stream)), "a stream of the caller's is destroyed");
    return fake_destroy_queue(QUEUE(stream)), fake_cuda.streams--, 0;
}

int cuStreamIsCapturing(void *stream, int *status) {
    return *status = fake_is_capturing(QUEUE(stream)), 0;
}

int cuStreamSynchronize(void *stream) { return fake_finish(QUEUE(stream)), 0; }

int cuStreamWaitEvent(void *stream, void *event, unsigned flags) {
    RULE(flags == 0 || (flags == 1 && fake_is_capturing(QUEUE(stream))),
         "CU_EVENT_WAIT_EXTERNAL is invalid outside a capture");
    MAY_FAIL(LAUNCH_FAILED);
    return fake_await(QUEUE(stream), event, flags), 0;
}

int cuEventCreate(void **event, unsigned flags) {
    RULE(flags == 2, "an event that only orders should have timing disabled");
    MAY_FAIL(OUT_OF_MEMORY);
    return *event = fake_new_event(CARD), fake_cuda.events++, 0;
}

int cuEventDestroy_v2(void *event) {
    return (void)CARD, fake_destroy_event(event), fake_cuda.events--, 0;
}

int cuEventRecord(void *event, void *stream) {
    MAY_FAIL(LAUNCH_FAILED);
    return fake_record(event, QUEUE(stream)), 0;
}

/* An image is as libraries.c makes it: the target, and the path of a shared library. */
int cuModuleLoadData(void **module, const void *image) {
    static function *modules;
    MAY_FAIL(OUT_OF_MEMORY);
    const char *target = strchr(image, '_'), *path = strchr(image, ' ');
    void *library = target && path ? dlopen(path + 1, RTLD_NOW | RTLD_LOCAL) : NULL;
    RULE(library || !path, "%s", dlerror());
    if (!library) return INVALID_IMAGE;
    long architecture = strtol(target + 1, NULL, 10);
    if (architecture > cards[CARD] ||
        (*(const char *)image == 's' && architecture / 10 != cards[CARD] / 10))
        return NO_BINARY;
    function *made = calloc(1, sizeof *made);
    RULE(made, "the fake is out of memory");
    void *symbols[] = {dlsym(library, "fake_run"), dlsym(library, "fake_measure")};
    memcpy(made, (const void *)symbols, sizeof symbols);
    made->card = CARD;
    made->next = modules;
    return *module = modules = made, 0;
}

int cuModuleGetFunction(void **found, void *module, const char *name) {
    RULE(strcmp(name, "entry") == 0 && ((function *)module)->card == CARD,
         "the module has no %s in this context", name);
    return *found = module, 0;
}

int cuLaunchKernel(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void *stream, void **parameters, void **extra) {
    queued_launch q = {kernel, {grid_x, block_x, shared_bytes}};
    RULE(q.kernel->card == CARD, "a function is launched in another context than its module's");
    RULE(grid_x >= 1 && grid_x <= INT32_MAX && grid_y == 1 && grid_z == 1, "a grid of %u blocks",
         grid_x);
    RULE(block_x >= 1 && block_x <= 128 && block_y == 1 && block_z == 1,
         "a block of %u threads is past the launch bounds", block_x);
    RULE(shared_bytes <= 48 << 10, "%u bytes of shared memory", shared_bytes);
    RULE(!parameters && extra && extra[0] == (void *)1 && extra[2] == (void *)2 && !extra[4],
         "the extra options are malformed");
    size_t first = 0, count = 0, expected = q.kernel->measure(&first, &count);
    q.launch.bytes = *(size_t *)extra[3];
    RULE(q.launch.bytes == expected && expected <= 4096,
         "%zu bytes of parameters, and the kernel takes %zu", q.launch.bytes, expected);
    memcpy(q.launch.parameters, extra[1], expected);
    MAY_FAIL(LAUNCH_FAILED);
    fake_enqueue(QUEUE(stream), run_kernel, &q, sizeof q);
    fake_cuda.launches++;
    fake_cuda.side_launches += fake_is_library_queue(QUEUE(stream));
    fake_cuda.last_card = CARD;
    fake_cuda.last_stream = (int64_t)(intptr_t)stream;
    return 0;
}
