// A stand-in for the SDK's operator templates, laid out as their source is.
#pragma once
#include <cstdint>

#define FLAT_KEY_DECL(name) ASCENDC_TPL_BOOL_DECL(name, 0, 1)
#define FLAT_KEY_SEL(name) ASCENDC_TPL_BOOL_SEL(name, 0, 1)

namespace Ops::Base {
template <typename T>
struct FlatTiling {
    int64_t total;
    int64_t perCore;
};
} // namespace Ops::Base
