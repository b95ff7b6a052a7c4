#ifndef ROW_REDUCE_TILING_DATA_H
#define ROW_REDUCE_TILING_DATA_H
#include <cstdint>

namespace reduce {
struct Span {
    int32_t length;
    int32_t count;
};

struct RowReduceTiling {
    int64_t rows = 0;
    int64_t columns = 0;
    int32_t rowsPerCore = 0;
    Span chunk;
};
} // namespace reduce
#endif
