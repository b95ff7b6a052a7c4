// A launch, and one core's unified buffer: who holds each buffer, and which unit used it last.
#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "emulator/machine.hpp"

namespace emulator {
namespace {

constexpr int kBuffersPerPosition = 8;
constexpr size_t kBuffersPerKernel = 64;
constexpr size_t kCacheLine = 64;
constexpr uint32_t kMaxBlocks = 65535;

enum class State { kFree, kHeld, kQueued };

struct Buffer {
    size_t start, size;
    int queue; // or -1 for scratch, which is always held
    State state;
    uint32_t loan = 0;
    Unit last = Unit::kNone;
};

struct Queue {
    Position position;
    size_t depth;
    std::deque<int> waiting;
};

struct Core {
    CoreState state;
    std::vector<Buffer> buffers;
    std::vector<Queue> queues;
    size_t used = 0;
};

std::optional<Core> running;
std::map<uintptr_t, int64_t> line_writers;
uint8_t unified[kUnifiedBuffer], unified_known[kUnifiedBuffer];

Core &Current() {
    if (!running) Break("launch", "a kernel's function is called outside a launch");
    return *running;
}

Span Whole(const Buffer &buffer) {
    return {unified + buffer.start, unified_known + buffer.start, buffer.size};
}

int NewBuffer(size_t size, int queue, State state) {
    Core &core = Current();
    size = (size + kBlock - 1) / kBlock * kBlock;
    if (core.used + size > kUnifiedBuffer) {
        Break("capacity", "%zu bytes of unified buffer, of %zu", core.used + size, kUnifiedBuffer);
    }
    if (core.buffers.size() == kBuffersPerKernel) Break("capacity", "over %zu buffers", kBuffersPerKernel);
    core.buffers.push_back({core.used, size, queue, state});
    core.used += size;
    Whole(core.buffers.back()).Mark(false);
    return core.buffers.size() - 1;
}

Queue &QueueAt(int queue) {
    if (queue < 0) Break("queue", "the queue was never given to InitBuffer");
    return Current().queues[queue];
}

Buffer &Held(Local tensor) {
    if (tensor.buffer < 0) Break("queue", "the tensor has no buffer");
    Buffer &buffer = Current().buffers[tensor.buffer];
    if (buffer.loan != tensor.loan || buffer.state == State::kFree) Break("queue", "the tensor was freed");
    if (buffer.state == State::kQueued) Break("queue", "the tensor is still queued");
    return buffer;
}

Buffer &HeldFrom(int queue, Local tensor) {
    Buffer &buffer = Held(tensor);
    if (buffer.queue != queue) Break("queue", "the tensor is not this queue's");
    return buffer;
}

} // namespace

CoreState &ThisCore() { return Current().state; }

int NewQueue(Position position, int depth, int buffers, size_t size) {
    Core &core = Current();
    auto here = [&](const Buffer &other) { return other.queue >= 0 && core.queues[other.queue].position == position; };
    if (std::count_if(core.buffers.begin(), core.buffers.end(), here) + buffers > kBuffersPerPosition) {
        Break("capacity", "over %d buffers at one position", kBuffersPerPosition);
    }
    core.queues.push_back({position, size_t(depth), {}});
    int queue = core.queues.size() - 1;
    for (int i = 0; i < buffers; i++) NewBuffer(size, queue, State::kFree);
    return queue;
}

Local NewScratch(size_t size) { return {NewBuffer(size, -1, State::kHeld)}; }

Local Lend(int queue) {
    QueueAt(queue);
    for (Buffer &buffer : Current().buffers) {
        if (buffer.queue != queue || buffer.state != State::kFree) continue;
        buffer.state = State::kHeld;
        buffer.last = Unit::kNone;
        Whole(buffer).Mark(false);
        return {int(&buffer - Current().buffers.data()), ++buffer.loan};
    }
    Break("queue", "AllocTensor finds no free buffer");
}

void Enqueue(int queue, Local tensor) {
    Queue &line = QueueAt(queue);
    Buffer &buffer = HeldFrom(queue, tensor);
    if (line.waiting.size() == line.depth) Break("queue", "EnQue finds the queue full");
    // A queue orders one pair of units, which its position decides.
    if (line.position == Position::VECIN && buffer.last == Unit::kCopyIn) buffer.last = Unit::kVector;
    if (line.position == Position::VECOUT && buffer.last == Unit::kVector) buffer.last = Unit::kCopyOut;
    buffer.state = State::kQueued;
    line.waiting.push_back(tensor.buffer);
}

Local Dequeue(int queue) {
    Queue &line = QueueAt(queue);
    if (line.waiting.empty()) Break("queue", "DeQue finds the queue empty");
    int index = line.waiting.front();
    line.waiting.pop_front();
    Current().buffers[index].state = State::kHeld;
    return {index, Current().buffers[index].loan};
}

void Return(int queue, Local tensor) { HeldFrom(queue, tensor).state = State::kFree; }

void Barrier() {
    for (Buffer &buffer : Current().buffers) buffer.last = Unit::kNone;
}

Span Touch(Local tensor, size_t size, Unit unit) {
    Buffer &buffer = Held(tensor);
    if (tensor.offset > buffer.size || size > buffer.size - tensor.offset) {
        Break("bounds", "%zu bytes at %zu, in a buffer of %zu", size, tensor.offset, buffer.size);
    }
    if (unit != Unit::kScalar) { // the compiler orders scalar accesses itself
        if (tensor.offset % kBlock) Break("alignment", "an operand at byte %zu", tensor.offset);
        if (buffer.last != Unit::kNone && buffer.last != unit) {
            Break("pipeline", "nothing orders this use of a buffer after its last");
        }
        buffer.last = unit;
    }
    return Whole(buffer).Part(tensor.offset, size);
}

void CheckOverlap(Span destination, Span source) {
    bool apart = destination.bytes + destination.size <= source.bytes || source.bytes + source.size <= destination.bytes;
    if (!apart && (destination.bytes != source.bytes || destination.size != source.size)) {
        Break("overlap", "a source and its destination overlap in part");
    }
}

void NoteScalarWrite(const void *address) {
    int64_t core = ThisCore().index;
    int64_t first = line_writers.emplace(reinterpret_cast<uintptr_t>(address) / kCacheLine, core).first->second;
    if (first != core) Break("cache line", "cores %d and %d write to one line", int(first), int(core));
}

void Run(uint32_t blocks, void (*kernel)(void *), void *closure) {
    if (blocks == 0 || blocks > kMaxBlocks) Break("launch", "%u blocks", blocks);
    struct Stop {
        ~Stop() { running.reset(); }
    } stop;
    line_writers.clear();
    // Last core first: a kernel that counts on core 0 having run should not pass by luck.
    for (uint32_t index = blocks; index-- > 0;) {
        running.emplace().state = {index, blocks, nullptr};
        kernel(closure);
        for (const Buffer &buffer : running->buffers) {
            if (buffer.queue >= 0 && buffer.state != State::kFree) Break("queue", "a buffer is never freed");
        }
    }
}

} // namespace emulator
