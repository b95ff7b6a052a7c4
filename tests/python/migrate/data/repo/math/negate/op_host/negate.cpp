#include "../op_kernel/negate_key.h"
#include "atvoss/flat/flat_tiling.h"
#include "register/op_def_registry.h"

static ge::graphStatus Tiling(gert::TilingContext* context)
{
    bool ragged = Ops::Base::ElewiseBaseTiling(context).Tile<float>();
    context->SetTilingKey(GET_TPL_TILING_KEY(ragged));
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(Negate).Tiling(Tiling);
IMPL_OP_INFERSHAPE(Negate).InferShape([](gert::InferShapeContext* context) {
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
});

namespace ops {
class Negate : public OpDef {
public:
    explicit Negate(const char* name) : OpDef(name)
    {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        this->AICore().AddConfig("ascend910b");
    }
};
OP_ADD(Negate);
} // namespace ops
