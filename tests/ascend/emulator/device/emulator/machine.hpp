// The emulated chip. The rules are behind these functions, so that kernels compile quickly.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

constexpr size_t kBlock = 32;
constexpr size_t kUnifiedBuffer = 184 << 10; // of 192 KiB; the vendor's headers keep the rest
constexpr size_t kSystemWorkspace = 16 << 20;

// What tiling functions are told. A test may change it between calls.
struct Chip {
    uint32_t cores = 48;
    uint64_t unified_buffer = 192 << 10;
};
Chip &TheChip();

// Throws Fault (fault.hpp).
[[noreturn]] void Break(const char *rule, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Bytes, and for each whether it holds a value.
struct Span {
    uint8_t *bytes;
    uint8_t *known;
    size_t size;

    Span Part(size_t offset, size_t length) const { return {bytes + offset, known + offset, length}; }
    bool AllKnown() const;
    void Require(const char *reader) const;
    void Mark(bool is_known) const;
    void CopyFrom(Span source) const;
};

uint8_t *Allocate(size_t size);
void Release(void *address);
Span Global(const void *address, size_t size);
void NoteScalarWrite(const void *address);

struct CoreState {
    int64_t index, count;
    uint8_t *workspace;
};
CoreState &ThisCore();

enum class Position { VECIN, VECOUT, VECCALC };
enum class Unit { kNone, kCopyIn, kVector, kCopyOut, kScalar };

// A place in one loan of one buffer. A later loan of the same buffer does not honour it.
struct Local {
    int buffer = -1;
    uint32_t loan = 0;
    size_t offset = 0;
};

int NewQueue(Position position, int depth, int buffers, size_t size);
Local NewScratch(size_t size);
Local Lend(int queue);
void Enqueue(int queue, Local tensor);
Local Dequeue(int queue);
void Return(int queue, Local tensor);
void Barrier();
Span Touch(Local tensor, size_t size, Unit unit);

void Run(uint32_t blocks, void (*kernel)(void *), void *closure);

// `kernel<<<blocks, nullptr, stream>>>(arguments)` is `Launcher(kernel, blocks, ...)(arguments)`.
template <typename... Parameters>
auto Launcher(void (*kernel)(Parameters...), uint32_t blocks, decltype(nullptr), void * /*stream*/) {
    return [=](Parameters... arguments) {
        auto call = [&] { kernel(arguments...); };
        Run(blocks, [](void *closure) { (*static_cast<decltype(call) *>(closure))(); }, &call);
    };
}

uint16_t ToHalf(float value);
float FromHalf(uint16_t bits);

} // namespace emulator
