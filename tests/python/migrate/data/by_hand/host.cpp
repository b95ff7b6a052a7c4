// ScaleAdd as a person would migrate it. The test adds the kernel's own header.
#include <stdexcept>
#include "scale_add_tiling.h"
#include "tiling/platform/platform_ascendc.h"

void Launch_float(uint64_t key, uint32_t blocks, void* stream, GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, ScaleAddTiling t);

constexpr uint32_t BLOCK_BYTES = 32;

struct Plan {
    uint64_t key;
    uint32_t blockDim;
    size_t workspace;
};

ScaleAddTiling ComputeTiling(uint32_t total, ge::DataType dtype, bool withBias, float alpha, Plan& plan)
{
    ScaleAddTiling tiling;
    auto platform = platform_ascendc::PlatformAscendCManager::GetInstance();
    uint32_t cores = platform->GetCoreNumAiv();
    uint64_t ubSize;
    platform->GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubSize);
    uint32_t width = ge::GetSizeByDataType(dtype);
    if (total == 0) {
        throw std::invalid_argument("x is empty");
    }
    uint32_t perBlock = BLOCK_BYTES / width;
    uint32_t blocks = (total + perBlock - 1) / perBlock;
    uint32_t perCore = (blocks + cores - 1) / cores * perBlock;
    uint32_t used = (total + perCore - 1) / perCore;
    for (uint32_t core = 0; core < used; core++) {
        tiling.starts[core] = core * perCore;
    }
    tiling.hasBias = withBias;
    tiling.total = total;
    tiling.perCore = perCore;
    tiling.alpha = alpha;
    tiling.tile.buffers = 2;
    tiling.tile.length = ubSize / 8 / BLOCK_BYTES * perBlock;
    if (total % perBlock == 0) {
        plan.key = 1;
    } else {
        plan.key = 2;
    }
    plan.blockDim = used;
    plan.workspace = platform->GetLibApiWorkSpaceSize() + used * 64;
    return tiling;
}
