#include "base/list.h"

#include <string.h>

ew_status ew_list_grow(const ew_allocator *allocator, void *at, int64_t count, ew_room *room,
                       int64_t needed, size_t size) {
    int64_t capacity = ew_max(ew_max(needed, 2 * room->capacity), 8);
    void *old = NULL, *grown = ew_allocate(allocator, ew_size_product(capacity, (int64_t)size));
    if (!grown) return EW_ERROR_MEMORY;
    memcpy(&old, at, sizeof old);
    if (count) memcpy(grown, old, (size_t)count * size);
    if (!room->borrowed) ew_release(allocator, old);
    memcpy(at, &grown, sizeof grown);
    *room = (ew_room){capacity, false};
    return EW_OK;
}

ew_status ew_bytes_keep(const ew_allocator *allocator, ew_bytes *bytes, const void *data,
                        size_t size, int64_t *start) {
    if (size > EW_MAX_COUNT) return ew_check_count("the bytes to copy", EW_MAX_COUNT + INT64_C(1));
    int64_t padded = ew_round_up((int64_t)size, _Alignof(max_align_t));
    EW_TRY(EW_LIST_RESERVE(allocator, *bytes, padded));
    *start = bytes->count;
    bytes->count += padded;
    if (!size) return EW_OK;
    memset(bytes->at + bytes->count - _Alignof(max_align_t), 0, _Alignof(max_align_t));
    memcpy(bytes->at + *start, data, size);
    return EW_OK;
}
