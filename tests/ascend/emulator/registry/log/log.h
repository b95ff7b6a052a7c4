#pragma once

#include <cstdio>

#define OP_LOGD(who, ...)
#define OP_LOGE(who, ...) std::fprintf(stderr, __VA_ARGS__)
#define OP_CHECK_IF(failed, complain, leave)                                                       \
    do {                                                                                           \
        if (failed) {                                                                              \
            complain;                                                                              \
            leave;                                                                                 \
        }                                                                                          \
    } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer)                                               \
    OP_CHECK_IF(!(pointer), , return ge::GRAPH_FAILED)
