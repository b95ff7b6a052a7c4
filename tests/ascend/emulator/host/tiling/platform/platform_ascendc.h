// The platform, answering from emulator::TheChip().
#pragma once

#include "emulator/machine.hpp"

namespace fe {
class PlatFormInfos;
}

namespace platform_ascendc {

enum class CoreMemType { UB = 5 };

class PlatformAscendC {
  public:
    explicit PlatformAscendC(fe::PlatFormInfos *) {}
    uint32_t GetCoreNumAiv() const { return emulator::TheChip().cores; }
    uint32_t GetLibApiWorkSpaceSize() const { return emulator::kSystemWorkspace; }
    void GetCoreMemSize(const CoreMemType &, uint64_t &size) const {
        size = emulator::TheChip().unified_buffer;
    }
};

struct PlatformAscendCManager {
    static PlatformAscendC *GetInstance() {
        static PlatformAscendC platform(nullptr);
        return &platform;
    }
};

} // namespace platform_ascendc
