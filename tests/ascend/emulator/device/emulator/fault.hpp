#pragma once

#include <stdexcept>

namespace emulator {

// A broken rule of the chip. The text is "rule: what happened".
struct Fault : std::runtime_error {
    using std::runtime_error::runtime_error;
};

} // namespace emulator
