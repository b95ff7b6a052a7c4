// A stand-in for the vendor's runtime, over the emulator.
//
// Nothing runs until the host waits, and then only some of what need not, in a seeded random order.
// Each task carries a vector clock, by which the emulator tells whether it was ordered after the
// writes that it meets.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <utility>

#include "../emulator/src/order.hpp"
#include "acl/acl_rt.h"
#include "emulator/fault.hpp"
#include "probe.h"

namespace {

using emulator::Clock;

enum Error {
    kRepeatedInit = 100002,
    kBadParameter = 107000,
    kNoContext = 107002,
    kOtherContext = 107003,
    kOutOfMemory = 207001,
    kInternal = 507899,
    kCoreException = 507035,
};

struct Refusal {
    int error;
    std::string reason;
};

struct Device {
    const char *name;
    uint32_t cores, buffer;
    struct Stream *default_stream = nullptr;
};

struct Work {
    Clock clock; // all that it counts must end before this starts
    std::shared_ptr<emulator::Task> kernel;
    uint32_t blocks;
};

struct Stream {
    Device *device;
    uint32_t id, ended = 0;
    Clock clock;
    std::deque<Work> queue;
    bool alive = true;
    std::string fault;
};

struct Event {
    Clock clock;
};

constexpr size_t kTasksPerStream = 2013;

Device devices[NPU_COUNT] = {{"Ascend910B2", 48, 192 << 10},
                             {"Ascend910B4", 40, 192 << 10},
                             {"Ascend910B4", 3, 32 << 10},
                             {"Ascend310P3", 8, 256 << 10}};
std::mutex lock;
std::deque<Stream> streams;
std::set<Event *> events;
std::map<void *, size_t> sizes;
std::map<const void *, uint32_t> most_blocks;
Clock host_clock;
std::minstd_rand dice;
acl_counts counts;
int64_t calls_to_failure = -1, memory_used, memory_limit = INT64_C(1) << 32;
bool initialised, failed, posing;
thread_local Device *current;
thread_local std::string message;
thread_local int last_error;
thread_local unsigned last_task;

void Join(Clock &into, const Clock &other) {
    into.resize(std::max(into.size(), other.size()));
    for (size_t s = 0; s < other.size(); s++) into[s] = std::max(into[s], other[s]);
}

Device &Current() {
    if (!current) throw Refusal{kNoContext, "the thread has no context"};
    return *current;
}

Stream *NewStream() {
    uint32_t id = streams.size();
    streams.push_back({&Current(), id, 0, Clock(id + 1)});
    return &streams.back();
}

Stream &StreamAt(void *handle) {
    if (!handle) return *Current().default_stream;
    auto found = std::find_if(streams.begin(), streams.end(),
                              [&](Stream &s) { return &s == handle && s.alive; });
    if (found == streams.end()) throw Refusal{kBadParameter, "not a stream"};
    if (found->device != &Current())
        throw Refusal{kOtherContext, "the stream is of another context"};
    return *found;
}

Event &EventAt(void *handle) {
    if (!events.count(static_cast<Event *>(handle))) throw Refusal{kBadParameter, "not an event"};
    return *static_cast<Event *>(handle);
}

void RunUntil(Stream &stream, uint32_t time) {
    while (stream.ended < time) {
        Work work = std::move(stream.queue.front());
        stream.queue.pop_front();
        for (uint32_t s = 0; s < work.clock.size(); s++)
            if (s != stream.id) RunUntil(streams[s], work.clock[s]);
        emulator::SetClock(stream.id, work.clock);
        emulator::TheChip().usable = stream.device->buffer - (8 << 10);
        try {
            if (work.kernel && stream.fault.empty()) emulator::Run(work.blocks, *work.kernel);
        } catch (const emulator::Fault &fault) {
            // Whoever waits next on that device hears of it, whichever stream it was on.
            for (Stream &other : streams)
                if (other.device == stream.device && other.fault.empty())
                    other.fault = fault.what();
        }
        stream.ended++;
        counts.queued--;
    }
}

void Wait(Stream &stream) {
    for (Stream &other : streams)
        if (!other.queue.empty()) RunUntil(other, other.ended + dice() % (other.queue.size() + 1));
    RunUntil(stream, stream.clock[stream.id]);
    Join(host_clock, stream.clock);
    if (stream.fault.empty()) return;
    std::string fault = stream.fault;
    for (Stream &other : streams) other.fault.clear();
    throw Refusal{kCoreException, fault};
}

// On the chip too, the host is held up while a stream is full.
void Push(Stream &stream, std::shared_ptr<emulator::Task> kernel = nullptr, uint32_t blocks = 0) {
    counts.deepest = std::max<int64_t>(counts.deepest, stream.queue.size() + 1);
    if (stream.queue.size() == kTasksPerStream) RunUntil(stream, stream.ended + 1);
    Join(stream.clock, host_clock);
    stream.clock[stream.id]++;
    stream.queue.push_back({stream.clock, std::move(kernel), blocks});
    counts.queued++;
}

int Call(const std::function<void()> &body, bool may_fail = true) {
    std::lock_guard<std::mutex> guard(lock);
    try {
        if (may_fail && calls_to_failure >= 0 && calls_to_failure-- == 0) {
            failed = true;
            throw Refusal{kInternal, "a failure that the test asked for"};
        }
        body();
        return 0;
    } catch (const Refusal &refusal) {
        message = refusal.reason;
        return last_error = refusal.error;
    } catch (const emulator::Fault &fault) {
        message = fault.what();
        return last_error = kBadParameter;
    }
}

int CallSurely(const std::function<void()> &body) { return Call(body, false); }

Device &DeviceAt(int64_t index) {
    if (index < 0 || index >= NPU_COUNT) throw Refusal{kBadParameter, "no such device"};
    return devices[index];
}

} // namespace

void emulator::Submit(void *stream, uint32_t blocks, const void *entry, Task *task) {
    std::shared_ptr<Task> kernel(task);
    Call([&] {
        Push(StreamAt(stream), kernel, blocks);
        most_blocks[entry] = std::max(most_blocks[entry], blocks);
        counts.launches++, last_task++;
        counts.last_stream = stream;
        if (posing) Wait(StreamAt(stream));
    });
}

extern "C" {

int aclInit(const char *) {
    return Call([] {
        if (std::exchange(initialised, true))
            throw Refusal{kRepeatedInit, "ACL is initialised already"};
    });
}

const char *aclGetRecentErrMsg() { return message.empty() ? nullptr : message.c_str(); }
int aclrtGetLastError(aclrtLastErrLevel) {
    return counts.log_lines++, std::exchange(last_error, 0);
}
const char *aclrtGetSocName() { return current ? current->name : nullptr; }

int aclsysGetVersionStr(char *, char *version) { return std::strcpy(version, "9.1.0"), 0; }
int aclrtGetThreadLastTaskId(unsigned *task) { return *task = last_task, 0; }

int aclrtGetDeviceCount(uint32_t *count) {
    return CallSurely([=] { *count = NPU_COUNT; });
}

int aclrtGetDeviceInfo(uint32_t device, int attribute, int64_t *value) {
    return Call([=] {
        if (attribute != 201)
            throw Refusal{kBadParameter, "only the vector cores can be asked for"};
        *value = DeviceAt(device).cores;
    });
}

int rtGetSocSpec(const char *section, const char *key, char *value, uint32_t room) {
    return CallSurely([=] {
        if (std::string(section) + "/" + key != "AICoreSpec/ub_size")
            throw Refusal{kBadParameter, "no such entry"};
        std::snprintf(value, room, "%u", Current().buffer);
    });
}

int aclrtSetDevice(int32_t index) {
    return Call([=] {
        if (!initialised) throw Refusal{kBadParameter, "ACL is not initialised"};
        current = &DeviceAt(index);
        if (!current->default_stream) current->default_stream = NewStream();
    });
}

int aclrtGetCurrentContext(void **context) {
    return CallSurely([=] { *context = &Current(); });
}

int aclrtSetCurrentContext(void *context) {
    return CallSurely(
        [=] { current = &DeviceAt(context ? static_cast<Device *>(context) - devices : -1); });
}

int aclrtSynchronizeDevice() {
    return CallSurely([] {
        counts.device_waits++;
        for (Stream &stream : streams)
            if (stream.device == &Current() && stream.alive) Wait(stream);
    });
}

int aclrtMalloc(void **address, size_t bytes, int /*policy*/) {
    return Call([=] {
        Current();
        if (bytes == 0) throw Refusal{kBadParameter, "an allocation of no bytes"};
        if (int64_t(bytes) > memory_limit - memory_used)
            throw Refusal{kOutOfMemory, "the memory is full"};
        memory_used += sizes[ *address = emulator::Allocate(bytes)] = bytes;
        counts.allocations++;
    });
}

// At once, as on the chip: a queued task that still needs the memory will fault.
int aclrtFree(void *address) {
    return CallSurely([=] {
        emulator::Release(address);
        memory_used -= sizes.extract(address).mapped();
        counts.allocations--;
    });
}

int aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, int kind) {
    return Call([=] {
        Current();
        if (bytes > room || (kind != 1 && kind != 2))
            throw Refusal{kBadParameter, "not a copy to or from the host"};
        emulator::SetClock(0, host_clock);
        if (kind == 1) emulator::HostAccess(to, bytes).Mark(true);
        if (kind == 2) emulator::HostAccess(from, bytes).Require("the host");
        std::memcpy(to, from, bytes);
        (kind == 1 ? counts.uploads : counts.downloads)++;
    });
}

int aclrtCreateStream(void **stream) {
    return Call([=] { *stream = NewStream(), counts.streams++; });
}

int aclrtDestroyStream(void *handle) {
    return CallSurely([=] {
        Stream &stream = StreamAt(handle);
        RunUntil(stream, stream.clock[stream.id]);
        stream.alive = false;
        counts.streams--;
    });
}

int aclrtSynchronizeStream(void *stream) {
    return Call([=] { counts.stream_waits++, Wait(StreamAt(stream)); });
}

int aclrtCreateEventExWithFlag(void **event, uint32_t flags) {
    return Call([=] {
        Current();
        if (flags != 1)
            throw Refusal{kBadParameter, "only events that streams wait for are emulated"};
        *event = *events.insert(new Event).first;
        counts.events++;
    });
}

int aclrtDestroyEvent(void *handle) {
    return CallSurely([=] {
        Event *event = &EventAt(handle);
        events.erase(event);
        delete event;
        counts.events--;
    });
}

int aclrtRecordEvent(void *event, void *handle) {
    return Call([=] {
        Stream &stream = StreamAt(handle);
        Push(stream);
        EventAt(event).clock = stream.clock;
    });
}

int aclrtStreamWaitEvent(void *handle, void *event) {
    return Call([=] {
        Stream &stream = StreamAt(handle);
        Join(stream.clock, EventAt(event).clock);
        Push(stream);
    });
}

// A binary is a shared library here. Its file stays open, so that the next gets another name.
int aclrtBinaryLoadFromData(const void *data, size_t bytes, const void *options, void **binary) {
    return Call([=] {
        Current();
        int file = memfd_create("binary", MFD_CLOEXEC);
        bool written = options && write(file, data, bytes) == ssize_t(bytes);
        *binary =
            written ? dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW) : nullptr;
        if (!*binary) throw Refusal{kBadParameter, "not a binary"};
    });
}

int aclrtBinaryGetFunction(void *binary, const char *name, void **function) {
    return Call([=] {
        *function = dlsym(binary, name);
        if (!*function) throw Refusal{kBadParameter, std::string("the binary has no ") + name};
    });
}

int aclrtBinaryUnLoad(void *binary) { return dlclose(binary); }

int aclrtLaunchKernelWithArgsArray(void *function, uint32_t blocks, void *stream,
                                   void * /*configuration*/, void **args) {
    last_error = 0;
    reinterpret_cast<void (*)(uint32_t, void *, void **)>(function)(blocks, stream, args);
    return last_error;
}

void acl_probe(acl_counts *now) {
    CallSurely([=] { *now = counts, counts.deepest = 0; });
}

int32_t acl_probe_blocks(const char *entry) {
    int32_t found = 0;
    CallSurely([&] {
        Dl_info symbol;
        for (auto [address, blocks] : most_blocks)
            if (dladdr(address, &symbol) && symbol.dli_sname &&
                std::strcmp(symbol.dli_sname, entry) == 0)
                found = blocks;
    });
    return found;
}

int acl_probe_fail(int64_t calls) {
    std::lock_guard<std::mutex> guard(lock);
    calls_to_failure = calls;
    return std::exchange(failed, false);
}

void acl_probe_limit(int64_t bytes) {
    CallSurely([=] { memory_limit = bytes; });
}

void acl_probe_pose() {
    CallSurely([] { posing = true, emulator::TrustHostMemory(); });
}
}
