// The SDK's platform helpers. Those that insist on the registry's context get an overload for ours.
#pragma once

#include "direct/log.hpp"
#include "op_common/op_host/util/platform_util.h"

namespace direct {
inline platform_ascendc::PlatformAscendC Chip() {
    return platform_ascendc::PlatformAscendC(Platform());
}
inline uint32_t UbSize() {
    uint64_t size = 0;
    Chip().GetCoreMemSize(platform_ascendc::CoreMemType::UB, size);
    return size;
}
} // namespace direct

namespace Ops::Base {
inline uint32_t GetAivCoreNum(const direct::TilingContext *) {
    return direct::Chip().GetCoreNumAiv();
}
inline uint32_t GetAivCoreNum(const direct::TilingParseContext *) {
    return direct::Chip().GetCoreNumAiv();
}
inline uint32_t GetAicCoreNum(const direct::TilingContext *) {
    return direct::Chip().GetCoreNumAic();
}
inline uint32_t GetAicCoreNum(const direct::TilingParseContext *) {
    return direct::Chip().GetCoreNumAic();
}
inline uint32_t GetUbSize(const direct::TilingContext *) { return direct::UbSize(); }
inline uint32_t GetUbSize(const direct::TilingParseContext *) { return direct::UbSize(); }
inline uint32_t GetWorkspaceSize(const direct::TilingContext *) {
    return direct::Chip().GetLibApiWorkSpaceSize();
}
} // namespace Ops::Base
