/* Reporting errors, and the few helpers that every file uses. */
#ifndef EW_BASE_STATUS_H
#define EW_BASE_STATUS_H

#include <assert.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "edgewise/base.h"

enum { EW_MESSAGE_BYTES = 512 };

void ew_set_error(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Puts some context, and a colon, in front of this thread's message. */
void ew_prefix_error(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* How many messages this thread has set. */
uint32_t ew_error_count(void);

/* Passes on the status of a user's callback, with its name in the message, which is made up if
 * the callback set none. `errors` is the count from before the call. */
ew_status ew_blame(ew_status status, uint32_t errors, const char *kind, const char *name);

/* Carries the first failure among several threads to the one that waits for them. */
typedef struct ew_first_error {
    atomic_int status;
    char message[EW_MESSAGE_BYTES];
} ew_first_error;

static inline void ew_first_error_clear(ew_first_error *error) {
    atomic_init(&error->status, EW_OK);
}
static inline bool ew_first_error_is_set(ew_first_error *error) { return error->status != EW_OK; }
void ew_first_error_offer(ew_first_error *error, ew_status status);
ew_status ew_first_error_raise(ew_first_error *error);

/* Sets this thread's message and evaluates to `status`. */
#define EW_FAIL(status, ...) (ew_set_error(__VA_ARGS__), (status))

#define EW_TRY(call)                                                                               \
    do {                                                                                           \
        ew_status tried_ = (call);                                                                 \
        if (tried_ != EW_OK) return tried_;                                                        \
    } while (0)

#define EW_REQUIRE(pointer)                                                                        \
    do {                                                                                           \
        if (!(pointer)) return EW_FAIL(EW_ERROR_ARGUMENT, "%s must not be NULL", #pointer);        \
    } while (0)

#define EW_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { EW_CACHE_LINE = 64 };

static inline int64_t ew_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t ew_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ew_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t ew_round_up(int64_t a, int64_t b) { return ew_ceil_div(a, b) * b; }

/* For sizes: saturates far above any real memory, so that an absurd request fails to allocate. */
static inline int64_t ew_size_product(int64_t a, int64_t b) {
    const int64_t ceiling = INT64_C(1) << 56;
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? ceiling : ew_min(product, ceiling);
}

static inline int64_t ew_size_sum(int64_t a, int64_t b) { return ew_size_product(a + b, 1); }

/* Where share `part` of `parts` equal shares of `total` begins. */
static inline int64_t ew_share(int64_t total, int64_t part, int64_t parts) {
    return total / parts * part + total % parts * part / parts;
}

/* Refuses a negative count, or one past EW_MAX_COUNT. */
ew_status ew_check_count(const char *name, int64_t count);

#endif
