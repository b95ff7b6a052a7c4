/* Checks, seeded data, and tensors with sentinels and guard pages around them. */
#ifndef EW_TEST_HARNESS_H
#define EW_TEST_HARNESS_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/tensor.h"
#include "edgewise/edgewise.h"

/* What is being tested, for the message of a failure. */
extern char test_context[256];
#define CONTEXT(...) (void)snprintf(test_context, sizeof test_context, __VA_ARGS__)

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* A failure too, but for the tests that may be skipped. */
_Noreturn void test_skip(const char *reason);
#define CHECK_THAT(condition, ...)                                                                 \
    ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_OK(call) CHECK_THAT((call) == EW_OK, "%s: %s", #call, ew_last_error())

void seed_random(uint64_t seed);
int64_t random_below(int64_t bound);
double random_signed(void); /* in (-1, 1) */

typedef enum memory_layout {
    DENSE,      /* and ending where a guard page begins */
    PADDED,     /* sentinels between the rows */
    TRANSPOSED, /* the first dimension is the innermost */
    MISALIGNED, /* one byte off */
    REVERSED,   /* the first dimension has a negative stride */
    LAYOUTS
} memory_layout;

typedef struct guarded {
    ew_tensor view;
    size_t bytes; /* of the buffer, which is all sentinels but for the view's elements */
} guarded;

/* With the dtype and shape of `like`. Its elements start as sentinels too. */
guarded guarded_like(const ew_tensor *like, memory_layout layout);
guarded guarded_copy(const ew_tensor *from, memory_layout layout);
/* Whether every byte, the elements' too, is still a sentinel. */
bool guarded_untouched(const guarded *tensor);
/* Checks the sentinels first. */
void guarded_free(guarded *tensor);

#define SHAPED(dtype, ...)                                                                         \
    ew_tensor_view(NULL, dtype, EW_COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
#define VIEW(data, dtype, ...)                                                                     \
    ew_tensor_view(data, dtype, EW_COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* Element `i` in row-major order, of any dtype and layout. */
void *element_at(const ew_tensor *tensor, int64_t i);
/* How many elements at a time follow each other in memory. */
int64_t run_length(const ew_tensor *tensor);
double get(const ew_tensor *tensor, int64_t i);
void put(const ew_tensor *tensor, int64_t i, double value);

ew_runtime *runtime_for(const char *backend, int32_t threads);

#endif
