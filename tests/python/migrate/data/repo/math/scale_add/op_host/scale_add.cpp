// y = alpha * x + bias, with everything for the host in one file.
#include "scale_add_tiling.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
constexpr uint32_t BLOCK_BYTES = 32;

static ge::graphStatus TilingFunc(gert::TilingContext* context)
{
    ScaleAddTiling tiling;
    auto platform = platform_ascendc::PlatformAscendC(context->GetPlatformInfo());
    uint32_t cores = platform.GetCoreNumAiv();
    uint64_t ubSize;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubSize);
    uint32_t total = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    uint32_t width = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    if (total == 0) {
        return ge::GRAPH_FAILED;
    }
    uint32_t perBlock = BLOCK_BYTES / width;
    uint32_t blocks = (total + perBlock - 1) / perBlock;
    uint32_t perCore = (blocks + cores - 1) / cores * perBlock;
    uint32_t used = (total + perCore - 1) / perCore;
    for (uint32_t core = 0; core < used; core++) {
        tiling.get_starts()[core] = core * perCore;
    }
    tiling.set_hasBias(context->GetOptionalInputTensor(1) != nullptr);
    tiling.set_total(total);
    tiling.set_perCore(perCore);
    tiling.set_alpha(*context->GetAttrs()->GetAttrPointer<float>(0));
    tiling.tile.set_buffers(2);
    tiling.tile.set_length(ubSize / 8 / BLOCK_BYTES * perBlock);
    if (total % perBlock == 0) {
        context->SetTilingKey(1);
    } else {
        context->SetTilingKey(2);
    }
    context->SetBlockDim(used);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    size_t* workspace = context->GetWorkspaceSizes(1);
    workspace[0] = platform.GetLibApiWorkSpaceSize() + used * 64;
    return ge::GRAPH_SUCCESS;
}
} // namespace optiling

namespace ge {
static graphStatus InferShape(gert::InferShapeContext* context)
{
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return GRAPH_SUCCESS;
}
} // namespace ge

namespace ops {
class ScaleAdd : public OpDef {
public:
    explicit ScaleAdd(const char* name) : OpDef(name)
    {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Input("bias").ParamType(OPTIONAL).DataType({ge::DT_FLOAT, ge::DT_FLOAT16}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Attr("alpha").AttrType(OPTIONAL).Float(1.5f);
        this->SetInferShape(ge::InferShape);
        this->AICore().SetTiling(optiling::TilingFunc);
        this->AICore().AddConfig("ascend910b");
    }
};
OP_ADD(ScaleAdd);
} // namespace ops
