#include "log/log.h"
#include "register/op_impl_registry.h"

namespace {
ge::graphStatus InferShape(gert::InferShapeContext* context)
{
    const gert::Shape* x = context->GetInputShape(0);
    OP_CHECK_IF(x->GetDimNum() != 2, OP_LOGE(context, "x has %zu dimensions, not 2", x->GetDimNum()),
                return ge::GRAPH_FAILED);
    context->GetOutputShape(0)->AppendDim(x->GetDim(0));
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus InferDataType(gert::InferDataTypeContext* context)
{
    return context->SetOutputDataType(0, context->GetInputDataType(0));
}

IMPL_OP_INFERSHAPE(RowReduce).InferShape(InferShape).InferDataType(InferDataType);
} // namespace
