// The part of Ascend C that the emulator runs. See ../README.md.
#pragma once

#define __aicore__
#define __global__
#define __gm__
#define __vector__
#define GM_ADDR uint8_t *
#define KERNEL_TASK_TYPE_DEFAULT(type)

#include "emulator/copy.hpp"
#include "emulator/pipe.hpp"
#include "emulator/vector.hpp"

namespace AscendC {

constexpr size_t RESERVED_WORKSPACE = emulator::kSystemWorkspace;

inline int64_t GetBlockIdx() { return emulator::ThisCore().index; }
inline int64_t GetBlockNum() { return emulator::ThisCore().count; }

inline void SetSysWorkspaceForce(GM_ADDR workspace) { emulator::ThisCore().workspace = workspace; }
// On the chip too the argument is ignored.
inline GM_ADDR GetUserWorkspace(GM_ADDR) { return emulator::ThisCore().workspace + RESERVED_WORKSPACE; }

#if !defined(__NPU_HOST__)
namespace MicroAPI {
template <typename T> struct RegTensor {};
} // namespace MicroAPI
#endif

} // namespace AscendC
