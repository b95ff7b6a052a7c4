// Integer helpers for device code, which may call neither the host's nor the standard library's.
#pragma once

#include "backends/ascend/kernels/abi.h"

namespace ew {

__aicore__ inline int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }
__aicore__ inline int64_t Most(int64_t a, int64_t b) { return a > b ? a : b; }
__aicore__ inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
__aicore__ inline int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// Where share `part` of `parts` equal shares of `total` begins.
__aicore__ inline int64_t Share(int64_t total, int64_t part, int64_t parts) {
    return total / parts * part + total % parts * part / parts;
}

__aicore__ inline int32_t SizeOf(int32_t dtype) {
    return dtype == EW_INT64 ? 8 : dtype == EW_FLOAT16 || dtype == EW_BFLOAT16 ? 2 : 4;
}

} // namespace ew
