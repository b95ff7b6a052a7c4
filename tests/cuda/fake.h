/* A CUDA driver, NVRTC and cuBLAS for tests, all in one library. It holds each call to NVIDIA's
 * documentation, and ends the process at the first that breaks it. Kernels really run: the host's
 * C++ compiler builds their CUDA text against prelude.hpp.
 *
 * Work is queued, and runs only when the host waits for it: just what that wait must cover, the
 * other streams' last. So a missing event shows as a wrong result. */
#ifndef EW_FAKE_CUDA_H
#define EW_FAKE_CUDA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* FAKE_CUDA_CARDS lists the cards' architectures ("61 90" by default); FAKE_NVRTC is 12 or 13. */
typedef struct fake_books {
    int64_t calls, launches, compilations,
        side_launches;                              /* the last, on a stream of the library's */
    int64_t waits;                                  /* by the host, for work that was pending */
    int64_t device_waits;                           /* for a whole device */
    int64_t allocations, streams, events, contexts; /* now live, or pushed */
    int64_t until_failure;                          /* calls that can fail, or negative */
    int64_t last_card, last_stream;                 /* of the latest launch */
    int64_t miscompute;                             /* kernels do nothing */
    int64_t foreign; /* any host address counts as the device's, and no work is put off */
    int64_t uploaded, downloaded; /* bytes */
} fake_books;

extern fake_books fake_cuda;

/* A stream of the caller's own, as PyTorch would make. */
void *fake_stream(int card);

/* What is queued between the two is kept, and is run by each replay. */
void fake_begin_capture(void *stream);
void *fake_end_capture(void *stream);
void fake_replay(void *graph);

#pragma GCC visibility pop

/* Between the library's files, and a compiled kernel. */
typedef struct fake_launch {
    unsigned grid, block, shared_bytes;
    size_t bytes;
    _Alignas(16) char parameters[4096];
} fake_launch;

_Noreturn void fake_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define RULE(condition, ...) ((condition) ? (void)0 : fake_fault(__VA_ARGS__))

typedef struct fake_queue fake_queue;

/* queues.c. A card's default stream stands for NULL. `run` gets a copy of the data. */
fake_queue *fake_queue_of(void *stream, int card);
void *fake_new_queue(int card, bool library);
void fake_destroy_queue(fake_queue *queue);
void fake_enqueue(fake_queue *queue, void (*run)(const void *data), const void *data, size_t bytes);
void fake_finish(fake_queue *queue);
void fake_finish_card(int card);
bool fake_is_capturing(const fake_queue *queue); /* with NULL, whether any is */
bool fake_is_library_queue(const fake_queue *queue);
void *fake_new_event(int card);
void fake_destroy_event(void *handle);
void fake_record(void *handle, fake_queue *queue);
void fake_await(fake_queue *queue, void *handle, bool external);

/* driver.c */
int fake_current_card(const char *call);
void fake_expect_memory(const void *address, size_t bytes, int card);

#endif
