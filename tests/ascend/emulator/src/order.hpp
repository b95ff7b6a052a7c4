// What is ordered after what in global memory: between streams, between cores, and within one.
#pragma once

#include <vector>

#include "emulator/machine.hpp"

namespace emulator {

// For each stream, how many of its tasks are known to have ended.
using Clock = std::vector<uint32_t>;

// For the launch, or the host's copy, that comes next.
void SetClock(uint32_t stream, const Clock &clock);
Span HostAccess(const void *address, size_t size);

void BeginLaunch();
void BeginCore(int64_t index);
// The core's copies out have ended, as far as its later ones know, and perhaps its other units.
void SettleWrites(bool for_readers);

// From now on, an address outside every allocation is the host's, and no rule is applied to it.
void TrustHostMemory();

} // namespace emulator
