/* to[i] = from[i], between any two layouts and at any alignment. A lane has one element. */
DEVICE void copy(team me, const tiling *t, arguments args) {
    int64_t rest = me.index * EW_TEAM + me.lane;
    if (rest >= t->count) return;
    GLOBAL const char *from = (GLOBAL const char *)args[EW_COPY_FROM];
    GLOBAL char *to = (GLOBAL char *)args[EW_COPY_TO];
#pragma unroll
    for (int32_t d = 0; d < EW_GPU_RANK; d++) {
        if (rest == 0) break;
        int64_t outer = quotient(rest, t->shape[d]), index = rest - outer * t->shape[d];
        from += index * t->from_strides[d];
        to += index * t->to_strides[d];
        rest = outer;
    }
    int32_t size = (int32_t)t->size, bits = (int32_t)((size_t)from | (size_t)to) | size;
    for (int32_t at = 0; at < size; at += bits & 1 ? 1 : bits & 2 ? 2 : 4) {
        if (bits & 1)
            to[at] = from[at];
        else if (bits & 2)
            *(GLOBAL uint16_t *)(to + at) = *(GLOBAL const uint16_t *)(from + at);
        else
            *(GLOBAL uint32_t *)(to + at) = *(GLOBAL const uint32_t *)(from + at);
    }
}
