#pragma once

#include <cstdint>
#include <string>

namespace fe {

class PlatFormInfos {
  public:
    void SetCoreNumByCoreType(const std::string &) {}
};

struct PlatformInfoManager {
    static PlatformInfoManager Instance() { return {}; }
    uint32_t GetRuntimePlatformInfosByDevice(const uint32_t &, PlatFormInfos &) { return 0; }
};

} // namespace fe
