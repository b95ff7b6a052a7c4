// Stands in for torch_npu, whose stream the emulator ignores.
#pragma once

namespace c10_npu {

struct NPUStream {
    void *stream() const { return nullptr; }
};
inline NPUStream getCurrentNPUStream() { return {}; }

} // namespace c10_npu
