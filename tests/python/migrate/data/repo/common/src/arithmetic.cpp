#include "strategy.h"

namespace common {
int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t NobodyCalls(int64_t a) { return a; }
} // namespace common
