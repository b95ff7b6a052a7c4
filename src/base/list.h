/* Arrays that grow. All zeros is an empty list. */
#ifndef EW_BASE_LIST_H
#define EW_BASE_LIST_H

#include "base/memory.h"

typedef struct ew_room {
    int64_t capacity;
    bool borrowed; /* the list still uses storage that it was started on, and must not free it */
} ew_room;

#define EW_LIST(type)                                                                              \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                         \
        int64_t count;                                                                             \
        ew_room room;                                                                              \
    }

typedef EW_LIST(char) ew_bytes;
typedef EW_LIST(int64_t) ew_numbers;

/* `at` is the address of the list's pointer. */
ew_status ew_list_grow(const ew_allocator *allocator, void *at, int64_t count, ew_room *room,
                       int64_t needed, size_t size);

#define EW_LIST_START(list, array)                                                                 \
    ((list).at = (array), (list).count = 0, (list).room = (ew_room){EW_COUNT_OF(array), true})

/* These give a status, and leave the list as it was if they fail. */
#define EW_LIST_RESERVE(allocator, list, more)                                                     \
    ((list).at && (list).count + (more) <= (list).room.capacity                                    \
         ? EW_OK                                                                                   \
         : ew_list_grow(allocator, &(list).at, (list).count, &(list).room, (list).count + (more),  \
                        sizeof *(list).at /* NOLINT(bugprone-sizeof-expression) */))
#define EW_LIST_ADD(allocator, list, ...)                                                          \
    (EW_LIST_RESERVE(allocator, list, 1) != EW_OK                                                  \
         ? EW_ERROR_MEMORY                                                                         \
         : ((list).at[(list).count] = (__VA_ARGS__), (list).count++, EW_OK))

#define EW_LIST_FREE(allocator, list)                                                              \
    ((list).room.borrowed ? (void)0 : ew_release(allocator, (list).at))

/* Appends a copy of `data`, aligned as malloc's memory is, and says where it starts. */
ew_status ew_bytes_keep(const ew_allocator *allocator, ew_bytes *bytes, const void *data,
                        size_t size, int64_t *start);

#endif
