// Device memory, with a shadow that says which bytes were ever written; and ACL's view of it.
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "acl/acl_rt.h"
#include "emulator/fault.hpp"
#include "emulator/machine.hpp"

namespace emulator {
namespace {

constexpr size_t kDeviceAlignment = 512;
std::map<const uint8_t *, Span> allocations;

} // namespace

Chip &TheChip() {
    static Chip chip;
    return chip;
}

void Break(const char *rule, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    throw Fault(rule + std::string(": ") + text);
}

bool Span::AllKnown() const { return size == 0 || !std::memchr(known, 0, size); }
void Span::Mark(bool is_known) const { std::memset(known, is_known, size); }

void Span::Require(const char *reader) const {
    if (!AllKnown()) Break("uninitialised", "%s reads bytes that nothing wrote", reader);
}

void Span::CopyFrom(Span source) const {
    std::memcpy(bytes, source.bytes, size);
    std::memcpy(known, source.known, size);
}

uint8_t *Allocate(size_t size) {
    // The spare block keeps the end of one allocation from being the start of the next.
    size_t padded = (size / kDeviceAlignment + 2) * kDeviceAlignment;
    auto *bytes = static_cast<uint8_t *>(std::aligned_alloc(kDeviceAlignment, padded));
    auto *known = static_cast<uint8_t *>(std::calloc(padded, 1));
    if (!bytes || !known) throw std::bad_alloc();
    allocations[bytes] = {bytes, known, size};
    return bytes;
}

void Release(void *address) {
    auto found = allocations.find(static_cast<uint8_t *>(address));
    if (found == allocations.end()) Break("bounds", "freeing what is not an allocation");
    std::free(found->second.bytes);
    std::free(found->second.known);
    allocations.erase(found);
}

Span Global(const void *address, size_t size) {
    auto *start = static_cast<const uint8_t *>(address);
    auto after = allocations.upper_bound(start);
    if (after != allocations.begin()) {
        Span whole = std::prev(after)->second;
        size_t offset = start - whole.bytes;
        if (offset <= whole.size && size <= whole.size - offset) return whole.Part(offset, size);
    }
    Break("bounds", "%zu bytes of global memory are outside every allocation", size);
}

uint16_t ToHalf(float value) {
    uint16_t sign = std::signbit(value) ? 0x8000 : 0;
    float size = std::fabs(value);
    if (std::isnan(value)) return sign | 0x7e00;
    if (size >= 65520.0f) return sign | 0x7c00;
    int exponent = size < 0x1p-14f ? -14 : std::ilogb(size);
    // Rounding up to 2048 carries into the exponent, as it should.
    return sign | (((exponent + 14) << 10) + int(std::nearbyint(std::ldexp(size, 10 - exponent))));
}

float FromHalf(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 0 ? std::ldexp(float(fraction), -24) : std::ldexp(float(fraction + 1024), exponent - 25);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

} // namespace emulator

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

aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind, aclrtStream) {
    return aclrtMemcpy(to, room, from, size, kind);
}

aclError aclrtMemsetAsync(void *to, size_t room, int32_t value, size_t size, aclrtStream) {
    if (size > room) return ACL_ERROR_INVALID_PARAM;
    emulator::Global(to, size).Mark(true);
    std::memset(to, value, size);
    return ACL_SUCCESS;
}
