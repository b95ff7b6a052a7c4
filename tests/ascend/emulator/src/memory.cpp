// Device memory, with a shadow that says which bytes were ever written, and by whom.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "emulator/fault.hpp"
#include "order.hpp"

namespace emulator {
namespace {

constexpr size_t kDeviceAlignment = 512;
constexpr size_t kCacheLine = 64;

struct Allocation {
    Span span;
    std::vector<uint32_t> writers; // for each byte, or 0 for the host
};

// One core of one launch, from one barrier to the next.
struct Writer {
    uint32_t stream, time;
};

std::map<const uint8_t *, Allocation> allocations;
Allocation *recent[2];
bool host_is_trusted;
std::vector<Writer> writers(1);
// The first writer of this launch, of this core, and of those that this core cannot read yet.
uint32_t launch_began, core_began, unsettled;
uint32_t this_stream;
Clock this_clock(1);
int64_t this_core;
std::map<uintptr_t, int64_t> line_writers;

bool Holds(const Allocation *allocation, const uint8_t *start, size_t size) {
    if (!allocation) return false;
    size_t offset = uintptr_t(start) - uintptr_t(allocation->span.bytes);
    return offset <= allocation->span.size && size <= allocation->span.size - offset;
}

Allocation &Find(const void *address, size_t size) {
    auto *start = static_cast<const uint8_t *>(address);
    if (Holds(recent[0], start, size)) return *recent[0];
    std::swap(recent[0], recent[1]);
    if (Holds(recent[0], start, size)) return *recent[0];
    auto after = allocations.upper_bound(start);
    recent[0] = after == allocations.begin() ? nullptr : &std::prev(after)->second;
    if (Holds(recent[0], start, size)) return *recent[0];
    if (!host_is_trusted)
        Break("bounds", "%zu bytes of global memory are outside every allocation", size);
    static std::vector<uint8_t> known;
    static Allocation hosts;
    known.assign(size, 0xff);
    hosts.span = {const_cast<uint8_t *>(start), known.data(), size};
    hosts.writers.assign(size, 0);
    return hosts;
}

void CheckStreams(uint32_t writer) {
    auto [stream, time] = writers[writer];
    if (time > (stream < this_clock.size() ? this_clock[stream] : 0)) {
        Break("stream", "nothing orders this access after another stream's write");
    }
}

// `own_from` is the first of this core's own writers that the access is not ordered after.
void CheckOrder(uint32_t writer, uint32_t own_from) {
    if (writer < launch_began) return CheckStreams(writer);
    if (writer < core_began)
        Break("race", "two cores of a launch use the same bytes, and one writes");
    if (writer >= own_from)
        Break("pipeline", "nothing orders this access after the core's own copy out");
}

template <typename Check>
Span Access(const void *address, size_t size, uint32_t becomes, Check check) {
    Allocation &allocation = Find(address, size);
    size_t offset = static_cast<const uint8_t *>(address) - allocation.span.bytes;
    uint32_t *begin = allocation.writers.data() + offset, differences = 0;
    for (size_t i = 0; i < size; i++) differences |= begin[i] ^ begin[0];
    for (size_t i = 0; i < (differences ? size : size > 0); i++)
        if (i == 0 || begin[i] != begin[i - 1]) check(begin[i]);
    if (becomes) std::fill_n(begin, size, becomes);
    return allocation.span.Part(offset, size);
}

uint32_t NewWriter() {
    writers.push_back({this_stream, this_clock[this_stream]});
    return writers.size() - 1;
}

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

bool Span::AllKnown() const {
    uint8_t all = 0xff;
    for (size_t i = 0; i < size; i++) all &= known[i];
    return all == 0xff;
}

void Span::Mark(bool is_known) const { std::memset(known, is_known ? 0xff : 0, size); }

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
    allocations[bytes] = {{bytes, known, size}, std::vector<uint32_t>(size)};
    return bytes;
}

void TrustHostMemory() { host_is_trusted = true; }

void Release(void *address) {
    auto found = allocations.find(static_cast<uint8_t *>(address));
    if (found == allocations.end()) Break("bounds", "freeing what is not an allocation");
    std::free(found->second.span.bytes);
    std::free(found->second.span.known);
    allocations.erase(found);
    recent[0] = recent[1] = nullptr;
}

Span Global(const void *address, size_t size) {
    Span whole = Find(address, size).span;
    return whole.Part(static_cast<const uint8_t *>(address) - whole.bytes, size);
}

Span ReadGlobal(const void *address, size_t size) {
    return Access(address, size, 0, [](uint32_t writer) { CheckOrder(writer, unsettled); });
}

// Cores that write the same values may do so in any order.
void WriteGlobal(void *address, Span from) {
    uint32_t now = writers.size() - 1;
    auto check = [=](uint32_t writer) {
        bool by_another_core = writer >= launch_began && writer < core_began;
        if (!by_another_core || std::memcmp(address, from.bytes, from.size) != 0)
            CheckOrder(writer, now);
    };
    Access(address, from.size, now, check).CopyFrom(from);
}

// The core sees its own scalar writes at once, through its cache.
Span WriteScalar(void *address, size_t size) {
    int64_t first = line_writers.emplace(uintptr_t(address) / kCacheLine, this_core).first->second;
    if (first != this_core)
        Break("cache line", "cores %d and %d write to one line", int(first), int(this_core));
    return Access(address, size, core_began,
                  [](uint32_t writer) { CheckOrder(writer, unsettled); });
}

Span HostAccess(const void *address, size_t size) { return Access(address, size, 0, CheckStreams); }

void SetClock(uint32_t stream, const Clock &clock) {
    this_stream = stream;
    this_clock = clock;
}

void BeginLaunch() {
    launch_began = writers.size();
    line_writers.clear();
}

void BeginCore(int64_t index) {
    this_core = index;
    core_began = NewWriter();
    unsettled = NewWriter();
}

void SettleWrites(bool for_readers) {
    uint32_t now = NewWriter();
    if (for_readers) unsettled = now;
}

} // namespace emulator
