#pragma once
#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(ShiftTiling)
TILING_DATA_FIELD_DEF(uint32_t, count);
TILING_DATA_FIELD_DEF(int32_t, amount);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Shift, ShiftTiling)

BEGIN_TILING_DATA_DEF(WholeTiling)
TILING_DATA_FIELD_DEF(uint32_t, count);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(ListSum, WholeTiling)

BEGIN_TILING_DATA_DEF(PrefixTiling)
TILING_DATA_FIELD_DEF(int64_t, unused);
TILING_DATA_FIELD_DEF(int64_t, prefix);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(ListSum_20, PrefixTiling)
} // namespace optiling
