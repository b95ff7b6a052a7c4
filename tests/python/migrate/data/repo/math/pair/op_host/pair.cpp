// Two operators in one file.
#include "pair_tiling.h"
#include "register/op_def_registry.h"

namespace optiling {
template <typename Tiling>
ge::graphStatus Finish(gert::TilingContext* context, Tiling& tiling, uint64_t key)
{
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetTilingKey(key);
    context->SetBlockDim(1);
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus TileShift(gert::TilingContext* context)
{
    const auto* amounts = context->GetAttrs()->GetListInt(0);
    int32_t amount = 0;
    for (size_t i = 0; i < amounts->GetSize(); i++) {
        amount += amounts->GetData()[i];
    }
    ShiftTiling tiling;
    tiling.set_count(context->GetInputTensor(0)->GetShapeSize());
    tiling.set_amount(amount < 0 ? -amount : amount);
    return Finish(context, tiling, amount < 0 ? 4 : 3);
}

ge::graphStatus TileListSum(gert::TilingContext* context)
{
    int64_t count = context->GetDynamicInputTensor(0, 0)->GetShapeSize();
    int64_t prefix = *context->GetRequiredInputTensor(1)->GetData<int64_t>();
    if (prefix < count) {
        PrefixTiling tiling;
        tiling.set_prefix(prefix);
        return Finish(context, tiling, 20);
    }
    WholeTiling tiling;
    tiling.set_count(count);
    return Finish(context, tiling, 10);
}

ge::graphStatus SameShape(gert::InferShapeContext* context)
{
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(Shift).Tiling(TileShift);
IMPL_OP_OPTILING(ListSum).Tiling(TileListSum);
IMPL_OP_INFERSHAPE(ListSum).InferShape(SameShape);
} // namespace optiling

namespace ops {
// Adds the sum of `amounts` to x, in place.
class Shift : public OpDef {
public:
    explicit Shift(const char* name) : OpDef(name)
    {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_INT32});
        this->Output("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_INT32});
        this->Attr("amounts").AttrType(OPTIONAL).ListInt({1, 2});
        this->AICore().AddConfig("ascend910b");
    }
};
OP_ADD(Shift);

// Sums the first `prefix` elements of several tensors. The rest of y is zero.
class ListSum : public OpDef {
public:
    explicit ListSum(const char* name) : OpDef(name)
    {
        this->Input("x").ParamType(DYNAMIC).DataType({ge::DT_FLOAT});
        this->Input("prefix").ParamType(REQUIRED).DataType({ge::DT_INT64}).ValueDepend(REQUIRED);
        this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).InitValue(0);
        this->AICore().AddConfig("ascend910b");
    }
};
OP_ADD(ListSum);
} // namespace ops
