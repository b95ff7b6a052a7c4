#include "strategy.h"
#include "tiling/platform/platform_ascendc.h"
#include "../op_kernel/row_reduce_key.h"
#include "math/row_reduce/op_kernel/row_reduce_tiling_data.h"

namespace optiling {
// Each core writes whole cache lines of results.
constexpr int64_t ROWS_PER_LINE = 16;

struct RowReduceInfo {
    int64_t cores;
    uint64_t ubSize;
};

static int64_t Capacity(gert::TilingContext* context)
{
    return context->GetCompileInfo<RowReduceInfo>()->ubSize / 4 / sizeof(float);
}

template <bool kSplit>
struct ByRows : common::Strategy {
    bool Applies(gert::TilingContext* context) override
    {
        return kSplit || context->GetInputShape(0)->GetStorageShape().GetDim(1) <= Capacity(context);
    }

    ge::graphStatus Tile(gert::TilingContext* context) override
    {
        const gert::Shape& shape = context->GetInputShape(0)->GetStorageShape();
        auto* tiling = context->GetTilingData<reduce::RowReduceTiling>();
        OP_CHECK_NULL_WITH_CONTEXT(context, tiling);
        std::string mode = context->GetAttrs()->GetStr(0);
        OP_CHECK_IF(mode != "sum" && mode != "max", OP_LOGE(context, "no mode %s", mode.c_str()),
                    return ge::GRAPH_FAILED);
        tiling->rows = shape.GetDim(0);
        tiling->columns = shape.GetDim(1);
        int64_t lines = common::CeilDiv(tiling->rows, ROWS_PER_LINE);
        tiling->rowsPerCore = common::CeilDiv(lines, context->GetCompileInfo<RowReduceInfo>()->cores) * ROWS_PER_LINE;
        tiling->chunk.length = kSplit ? Capacity(context) : tiling->columns;
        tiling->chunk.count = common::CeilDiv(tiling->columns, tiling->chunk.length);
        OP_LOGD(context, "%d chunks", tiling->chunk.count);
        context->SetBlockDim(common::CeilDiv(tiling->rows, tiling->rowsPerCore));
        uint64_t which = mode == "sum" ? MODE_SUM : MODE_MAX;
        context->SetTilingKey(GET_TPL_TILING_KEY(which, kSplit));
        context->GetWorkspaceSizes(1)[0] = 0;
        return ge::GRAPH_SUCCESS;
    }
};

using FullLoad = ByRows<false>;
using RowSplit = ByRows<true>;
REGISTER_TILING_TEMPLATE(RowReduce, FullLoad, 1);
REGISTER_TILING_TEMPLATE(RowReduce, RowSplit, 2);

static ge::graphStatus Prepare(gert::TilingParseContext* context)
{
    auto* info = context->GetCompiledInfo<RowReduceInfo>();
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    info->cores = platform.GetCoreNumAiv();
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, info->ubSize);
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(RowReduce).Tiling(common::TileSomehow).TilingParse<RowReduceInfo>(Prepare);
} // namespace optiling
