// ACL's memory calls and launches, for programs in which everything happens at once.
#include <cstring>
#include <memory>

#include "acl/acl_rt.h"
#include "emulator/machine.hpp"

void emulator::Submit(void * /*stream*/, uint32_t blocks, const void * /*entry*/, Task *task) {
    Run(blocks, *std::unique_ptr<Task>(task));
}

aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy) {
    *address = emulator::Allocate(size);
    return ACL_SUCCESS;
}

aclError aclrtFree(void *address) {
    emulator::Release(address);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind) {
    if (size > room) return ACL_ERROR_INVALID_PARAM;
    if (kind == ACL_MEMCPY_HOST_TO_DEVICE) emulator::Global(to, size).Mark(true);
    if (kind == ACL_MEMCPY_DEVICE_TO_HOST) emulator::Global(from, size).Require("the host");
    if (size) std::memcpy(to, from, size);
    return ACL_SUCCESS;
}

aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size,
                          aclrtMemcpyKind kind, aclrtStream) {
    return aclrtMemcpy(to, room, from, size, kind);
}

aclError aclrtMemsetAsync(void *to, size_t room, int32_t value, size_t size, aclrtStream) {
    if (size > room) return ACL_ERROR_INVALID_PARAM;
    emulator::Global(to, size).Mark(true);
    std::memset(to, value, size);
    return ACL_SUCCESS;
}
