#include "sample/random.h"
#include "sample/sample.h"

ew_status ew_streams_by_id(const ew_runtime *runtime, uint64_t seed, const int32_t *ids,
                           int64_t count, uint64_t **streams) {
    const ew_allocator *allocator = ew_allocator_of(runtime);
    uint64_t *made = ew_allocate(allocator, 8 * count);
    int32_t *numbers = made ? ew_allocate_zeros(allocator, 2 * count, 4) : NULL;
    ew_node_list distinct = {0}, all = {count, (int32_t *)ids};
    ew_status status = EW_ERROR_MEMORY;
    if (numbers)
        status =
            ew_number(runtime, EW_MAX_COUNT, false, &(ew_node_list){0}, &all, numbers, &distinct);
    for (int64_t i = 0; status == EW_OK && i < count; i++) {
        uint64_t earlier = (uint64_t)numbers[count + numbers[i]]++;
        made[i] = ew_stream_for(seed, earlier << 32 | (uint32_t)ids[i]);
    }
    ew_release(allocator, distinct.nodes);
    ew_release(allocator, numbers);
    if (status == EW_OK)
        *streams = made;
    else
        ew_release(allocator, made);
    return status;
}
