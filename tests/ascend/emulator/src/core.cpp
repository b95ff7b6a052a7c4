// A launch, and one core's unified buffer: who holds each buffer, and which unit used it last.
#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include "order.hpp"

namespace emulator {
namespace {

constexpr int kBuffersPerPosition = 8;
constexpr size_t kBuffersPerKernel = 64;
constexpr uint32_t kMaxBlocks = 65535;

enum class State { kFree, kHeld, kQueued };

struct Buffer {
    size_t start, size;
    int queue; // or -1 for scratch, which is always held
    State state;
    uint32_t loan = 0;
    unsigned allowed = ~0u; // a bit for each unit that is ordered after its last use
    uint64_t copies = 0;    // names the copies into it that nothing has ordered yet
};

struct Queue {
    Position position;
    Unit producer, consumer;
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
alignas(kBlock) uint8_t unified[kUnifiedBuffer], unified_known[kUnifiedBuffer];
uint64_t copied_by[kUnifiedBuffer / kBlock], last_copies;

unsigned Bit(Unit unit) { return 1u << int(unit); }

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
    if (core.used + size > TheChip().usable) {
        Break("capacity", "%zu bytes of unified buffer, of %zu", core.used + size,
              TheChip().usable);
    }
    if (core.buffers.size() == kBuffersPerKernel)
        Break("capacity", "over %zu buffers", kBuffersPerKernel);
    core.buffers.push_back({core.used, size, queue, state});
    core.buffers.back().copies = ++last_copies;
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
    if (buffer.loan != tensor.loan || buffer.state == State::kFree)
        Break("queue", "the tensor was freed");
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

int NewQueue(Position position, bool straight_through, int depth, int buffers, size_t size) {
    Core &core = Current();
    auto here = [&](const Buffer &other) {
        return other.queue >= 0 && core.queues[other.queue].position == position;
    };
    if (std::count_if(core.buffers.begin(), core.buffers.end(), here) + buffers >
        kBuffersPerPosition) {
        Break("capacity", "over %d buffers at one position", kBuffersPerPosition);
    }
    Unit producer = position == Position::VECIN ? Unit::kCopyIn : Unit::kVector;
    Unit consumer =
        position == Position::VECOUT || straight_through ? Unit::kCopyOut : Unit::kVector;
    core.queues.push_back({position, producer, consumer, size_t(depth), {}});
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
        Whole(buffer).Mark(false);
        return {int(&buffer - Current().buffers.data()), ++buffer.loan};
    }
    Break("queue", "AllocTensor finds no free buffer");
}

void Enqueue(int queue, Local tensor) {
    Queue &line = QueueAt(queue);
    Buffer &buffer = HeldFrom(queue, tensor);
    if (line.waiting.size() == line.depth) Break("queue", "EnQue finds the queue full");
    // A queue orders its consumer after its producer here, and the other way round when freeing.
    if (buffer.allowed & Bit(line.producer)) buffer.allowed = Bit(line.consumer);
    buffer.copies = ++last_copies;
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

void Return(int queue, Local tensor) {
    Buffer &buffer = HeldFrom(queue, tensor);
    buffer.state = State::kFree;
    if (buffer.allowed & Bit(QueueAt(queue).consumer))
        buffer.allowed |= Bit(QueueAt(queue).producer);
}

void Barrier(Unit unit) {
    for (Buffer &buffer : Current().buffers) {
        if (unit == Unit::kNone) buffer.allowed = ~0u;
        if (unit == Unit::kNone || unit == Unit::kCopyIn) buffer.copies = ++last_copies;
    }
    if (unit == Unit::kNone || unit == Unit::kCopyOut) SettleWrites(unit == Unit::kNone);
}

size_t Room(Local tensor) {
    size_t size = Held(tensor).size;
    return size - std::min(size, tensor.offset);
}

Span Touch(Local tensor, size_t size, Unit unit, size_t alignment) {
    Buffer &buffer = Held(tensor);
    if (tensor.offset > buffer.size || size > buffer.size - tensor.offset) {
        Break("bounds", "%zu bytes at %zu, in a buffer of %zu", size, tensor.offset, buffer.size);
    }
    if (tensor.offset & (alignment - 1))
        Break("alignment", "an operand at byte %zu", tensor.offset);
    if (unit != Unit::kScalar) { // the compiler orders scalar accesses itself
        if (!(buffer.allowed & Bit(unit)))
            Break("pipeline", "nothing orders this use of a buffer after its last");
        if (unit != Unit::kCopyIn) buffer.copies = ++last_copies;
        buffer.allowed = Bit(unit);
    }
    for (size_t at = 0; unit == Unit::kCopyIn && at < size; at += kBlock) {
        uint64_t &copies = copied_by[(buffer.start + tensor.offset + at) / kBlock];
        if (copies == buffer.copies) Break("pipeline", "two copies into a buffer overlap");
        copies = buffer.copies;
    }
    return Whole(buffer).Part(tensor.offset, size);
}

void Run(uint32_t blocks, Task &task) {
    if (blocks == 0 || blocks > kMaxBlocks) Break("launch", "%u blocks", blocks);
    struct Stop {
        ~Stop() { running.reset(); }
    } stop;
    BeginLaunch();
    // Last core first: a kernel that counts on core 0 having run should not pass by luck.
    for (uint32_t index = blocks; index-- > 0;) {
        running.emplace().state = {index, blocks, nullptr};
        BeginCore(index);
        task.Call();
        for (const Buffer &buffer : running->buffers) {
            if (buffer.queue >= 0 && buffer.state != State::kFree)
                Break("queue", "a buffer is never freed");
        }
    }
}

} // namespace emulator
