// The SDK's small tiling helpers, for the plain context.
#pragma once

#include "direct/log.hpp"
#include "tiling/platform/platform_ascendc.h"

namespace Ops::Base {

const gert::Shape &EnsureNotScalar(const gert::Shape &shape); // in the SDK's ops_base library

inline bool IsRegbaseSocVersion(const direct::Context *) {
    auto arch = platform_ascendc::PlatformAscendC(direct::Platform()).GetCurNpuArch();
    return arch == NpuArch::DAV_3510;
}

} // namespace Ops::Base
