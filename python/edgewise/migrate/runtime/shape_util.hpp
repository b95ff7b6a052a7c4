// The SDK's stock shape inference, for the plain context.
#pragma once

#include "direct/log.hpp"
#include "op_common/op_host/util/shape_util.h"

namespace Ops::Base {

// In the SDK's ops_base library.
bool BroadcastShape(const gert::Shape *left, const gert::Shape *right, gert::Shape *result);
bool BroadcastShape(const std::vector<const gert::Shape *> &shapes, gert::Shape *result);

inline ge::graphStatus InferShape4Broadcast(direct::InferShapeContext *context, size_t inputs) {
    std::vector<const gert::Shape *> shapes;
    for (size_t i = 0; i < inputs; i++) {
        shapes.push_back(context->GetInputShape(i));
        DIRECT_CHECK_NULL_WITH_CONTEXT(context, shapes.back());
    }
    DIRECT_CHECK_IF(!BroadcastShape(shapes, context->GetOutputShape(0)),
                    direct::Error("the shapes do not broadcast"), return ge::GRAPH_FAILED);
    return ge::GRAPH_SUCCESS;
}

inline ge::graphStatus InferShape4Broadcast(direct::InferShapeContext *context) {
    return InferShape4Broadcast(context, 2);
}

inline ge::graphStatus InferShape4Elewise(direct::InferShapeContext *context) {
    DIRECT_CHECK_NULL_WITH_CONTEXT(context, context->GetInputShape(0));
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

} // namespace Ops::Base
