// The SDK's logging and checking macros, with DIRECT_ for OP_. Errors end up in the exception that
// the launcher throws, warnings on standard error, and the rest nowhere.
#pragma once

#include <cinttypes>
#include <cstdio>

#include "direct/context.hpp"

namespace Ops::Base { // in the SDK's ops_base library
std::string ToString(ge::DataType dtype);
std::string ToString(ge::Format format);
std::string ToString(const gert::Shape &shape);
std::string ToString(const std::vector<const gert::Shape *> &shapes);
} // namespace Ops::Base

namespace direct {

void Error(const char *format, ...);

template <typename... Parts> void Invalid(const char *what, const Parts &...parts) {
    std::ostringstream text;
    ((text << "; " << parts), ...);
    Error("invalid %s%s", what, text.str().c_str());
}

} // namespace direct

// The SDK's header brought these too.
#if __has_include("op_common/op_host/util/opbase_export.h")
#include "op_common/op_host/util/opbase_export.h"
#endif
#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define DIRECT_LOGD(...) ((void)0)
#define DIRECT_LOGI(...) ((void)0)
#define DIRECT_LOGW(who, ...)                                                                      \
    ((void)std::fprintf(stderr, __VA_ARGS__), (void)std::fputc('\n', stderr))
#define DIRECT_LOGE(who, ...) direct::Error(__VA_ARGS__)
#define DIRECT_LOGE_WITHOUT_REPORT(who, ...) direct::Error(__VA_ARGS__)
#define DIRECT_LOGE_LIBOPAPI_REPORT(who, ...) direct::Error(__VA_ARGS__)

#define DIRECT_CHECK_IF(failed, complain, leave)                                                   \
    do {                                                                                           \
        if (failed) {                                                                              \
            complain;                                                                              \
            leave;                                                                                 \
        }                                                                                          \
    } while (0)
#define DIRECT_CHECK_NULL_WITH_CONTEXT(context, pointer)                                           \
    DIRECT_CHECK_IF((pointer) == nullptr, direct::Error("%s is null", #pointer),                   \
                    return ge::GRAPH_FAILED)

#define DIRECT_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(who, ...)                                     \
    direct::Invalid("argument", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_CONFIG_WITH_REASON(who, ...) direct::Invalid("setting", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_DTYPE(who, ...) direct::Invalid("dtype", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_DTYPES_WITH_REASON(who, ...) direct::Invalid("dtypes", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_DTYPE_WITH_REASON(who, ...) direct::Invalid("dtype", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_FORMAT(who, ...) direct::Invalid("format", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_FORMATS_WITH_REASON(who, ...)                                      \
    direct::Invalid("formats", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_FORMAT_WITH_REASON(who, ...) direct::Invalid("format", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_LISTSIZE(who, ...) direct::Invalid("list length", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_LISTSIZE_WITH_REASON(who, ...)                                     \
    direct::Invalid("list length", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPE(who, ...) direct::Invalid("shape", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPEDIM(who, ...) direct::Invalid("rank", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON(who, ...)                                    \
    direct::Invalid("ranks", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(who, ...) direct::Invalid("rank", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPESIZE(who, ...) direct::Invalid("size", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON(who, ...)                                   \
    direct::Invalid("sizes", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON(who, ...) direct::Invalid("size", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPES_WITH_REASON(who, ...) direct::Invalid("shapes", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_SHAPE_WITH_REASON(who, ...) direct::Invalid("shape", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_STRIDE(who, ...) direct::Invalid("stride", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_TENSORNUM(who, ...) direct::Invalid("tensor count", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_TENSORNUMS_WITH_REASON(who, ...)                                   \
    direct::Invalid("tensor counts", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_VALUE(who, ...) direct::Invalid("value", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_VALUES_WITH_REASON(who, ...) direct::Invalid("values", __VA_ARGS__)
#define DIRECT_LOGE_FOR_INVALID_VALUE_WITH_REASON(who, ...) direct::Invalid("value", __VA_ARGS__)
#define DIRECT_LOGE_WITH_INVALID_ATTR(who, ...) direct::Invalid("attr", __VA_ARGS__)
#define DIRECT_LOGE_WITH_INVALID_ATTR_SIZE(who, ...) direct::Invalid("attr size", __VA_ARGS__)
#define DIRECT_LOGE_WITH_INVALID_INPUT(who, ...) direct::Invalid("input", __VA_ARGS__)
#define DIRECT_LOGE_WITH_INVALID_INPUT_DTYPE(who, ...) direct::Invalid("input dtype", __VA_ARGS__)
#define DIRECT_LOGE_WITH_INVALID_INPUT_FORMAT(who, ...) direct::Invalid("input format", __VA_ARGS__)
#define DIRECT_LOGE_WITH_INVALID_INPUT_SHAPE(who, ...) direct::Invalid("input shape", __VA_ARGS__)
#define DIRECT_LOGE_WITH_INVALID_INPUT_SHAPESIZE(who, ...)                                         \
    direct::Invalid("input size", __VA_ARGS__)
