#ifndef SCALE_ADD_TILING_H
#define SCALE_ADD_TILING_H
#include "register/tilingdata_base.h"

namespace optiling {
constexpr uint32_t MAX_CORES = 2 * 24 + 1;

BEGIN_TILING_DATA_DEF(TileShape)
TILING_DATA_FIELD_DEF(uint32_t, length);
TILING_DATA_FIELD_DEF(uint8_t, buffers);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(TileShapeOp, TileShape)

BEGIN_TILING_DATA_DEF(ScaleAddTiling)
TILING_DATA_FIELD_DEF(uint8_t, hasBias);
TILING_DATA_FIELD_DEF(uint64_t, total);
TILING_DATA_FIELD_DEF(uint32_t, perCore);
TILING_DATA_FIELD_DEF(float, alpha);
TILING_DATA_FIELD_DEF_ARR(uint32_t, MAX_CORES, starts);
TILING_DATA_FIELD_DEF_STRUCT(TileShape, tile);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(ScaleAdd, ScaleAddTiling)
} // namespace optiling
#endif
