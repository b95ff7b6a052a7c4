#include "op_common/atvoss/flat/flat_tiling.h"
#include "tiling/platform/platform_ascendc.h"

namespace Ops::Base {
int64_t ElewiseBaseTiling::Share(int64_t total, int64_t unit)
{
    int64_t round = platform_ascendc::PlatformAscendC(context_->GetPlatformInfo()).GetCoreNumAiv() * unit;
    return (total + round - 1) / round * unit;
}
} // namespace Ops::Base
