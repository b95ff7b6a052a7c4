#pragma once

#include <cstdint>

namespace ge {

using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xffffffff, GRAPH_PARAM_INVALID = 50331649;

enum DataType {
    DT_FLOAT = 0,
    DT_FLOAT16 = 1,
    DT_INT8 = 2,
    DT_INT32 = 3,
    DT_UINT8 = 4,
    DT_INT16 = 6,
    DT_UINT16 = 7,
    DT_UINT32 = 8,
    DT_INT64 = 9,
    DT_UINT64 = 10,
    DT_DOUBLE = 11,
    DT_BOOL = 12,
    DT_COMPLEX64 = 16,
    DT_BF16 = 27,
    DT_UNDEFINED = 28,
    DT_COMPLEX32 = 33,
    DT_FLOAT8_E5M2 = 35,
    DT_FLOAT8_E4M3FN = 36,
};
enum Format { FORMAT_NCHW = 0, FORMAT_NHWC = 1, FORMAT_ND = 2 };

// Of the types that the emulator's kernels can use.
inline int GetSizeByDataType(DataType dtype) {
    switch (dtype) {
    case DT_FLOAT16:
    case DT_INT16: return 2;
    case DT_FLOAT:
    case DT_INT32: return 4;
    case DT_INT64: return 8;
    default: return -1;
    }
}

} // namespace ge
