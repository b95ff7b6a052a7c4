// Deliberately wrong kernels, for the rules that tests/python/migrate/test_emulator.py leaves:
// those of repeats, masks, Gather, overlapping copies, cores and streams. Most have a right twin.
#include <cstdio>
#include <cstring>
#include <string>

#include "kernel_operator.h"

extern "C" {
int aclInit(const char *);
int aclrtSetDevice(int32_t);
int aclrtMalloc(void **, size_t, int);
int aclrtFree(void *);
int aclrtCreateStream(void **);
int aclrtSynchronizeDevice();
int aclrtCreateEventExWithFlag(void **, uint32_t);
int aclrtRecordEvent(void *, void *);
int aclrtStreamWaitEvent(void *, void *);
const char *aclGetRecentErrMsg();
}

using namespace AscendC;

namespace {

constexpr uint32_t kFloats = 17000;

// `s` and `t` hold zeros, `fresh` holds nothing, and `y` is 64 floats that nothing has written.
struct Core {
    TPipe pipe;
    TBuf<> buffers[4];
    TQue<TPosition::VECIN, 1> in;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> through;
    LocalTensor<float> s, t, fresh;
    LocalTensor<int32_t> ints;
    LocalTensor<uint32_t> offsets;
    LocalTensor<uint8_t> bits;
    GlobalTensor<float> x, y;

    Core(GM_ADDR from, GM_ADDR to) {
        for (int b = 0; b < 4; b++) pipe.InitBuffer(buffers[b], b < 2 ? 4 * kFloats : 256);
        pipe.InitBuffer(in, 1, 256);
        pipe.InitBuffer(through, 1, 256);
        s = buffers[0].Get<float>(), t = buffers[1].Get<float>(), fresh = buffers[2].Get<float>();
        ints = t.ReinterpretCast<int32_t>(), offsets = t.ReinterpretCast<uint32_t>();
        bits = buffers[3].Get<uint8_t>();
        Duplicate(s, 0.0f, kFloats);
        Duplicate(t, 0.0f, kFloats);
        PipeBarrier<PIPE_ALL>();
        x.SetGlobalBuffer(reinterpret_cast<float *>(from));
        y.SetGlobalBuffer(reinterpret_cast<float *>(to));
    }

    template <typename Queue> LocalTensor<float> Fetch(Queue &queue) {
        LocalTensor<float> tensor = queue.template AllocTensor<float>();
        DataCopy(tensor, x, 8);
        queue.EnQue(tensor);
        return queue.template DeQue<float>();
    }
};

using Body = void (*)(Core &);
struct Case {
    const char *rule; // null for a right kernel
    uint32_t blocks;
    const char *text;
    Body body;
};
#define CASE(rule, blocks, ...)                                                                    \
    {                                                                                              \
        rule, blocks, #__VA_ARGS__, [](Core &c) { __VA_ARGS__; }                                   \
    }

const BinaryRepeatParams kDense(1, 1, 1, 8, 8, 8);
constexpr SELMODE kTensors = SELMODE::VSEL_TENSOR_TENSOR_MODE;

const Case kCases[] = {
    CASE(nullptr, 1, Add(c.s, c.s, c.t, 64, 255, kDense)),
    CASE("repeat", 1, Add(c.s, c.s, c.t, 64, 256, kDense)),
    CASE("repeat", 1, Add(c.s, c.s, c.t, 65, 1, kDense)),
    CASE("bounds", 1, Add(c.fresh, c.s, c.t, 64, 2, kDense)),
    CASE("overlap", 1, Add(c.s[64], c.s, c.t, 64, 2, kDense)),
    CASE(nullptr, 1, WholeReduceSum(c.s[1], c.t, 64, 255, 1, 1, 8)),
    CASE("repeat", 1, WholeReduceSum(c.s, c.t, 64, 256, 1, 1, 8)),
    CASE("repeat", 1, WholeReduceSum(c.s, c.t, 65, 1, 1, 1, 8)),
    CASE("alignment", 1, WholeReduceSum(c.s, c.t[4], 8, 1, 1, 1, 8)),
    CASE("repeat", 1, Brcb(c.s, c.t, 256, {1, 8})),
    CASE("overlap", 1, Brcb(c.s, c.s, 1, {1, 8})),

    CASE(nullptr, 1, Compare(c.bits, c.ints, c.ints, CMPMODE::EQ, 64)),
    CASE("repeat", 1, Compare(c.bits, c.s, c.t, CMPMODE::EQ, 72)),
    CASE("type", 1, Compare(c.bits, c.ints, c.ints, CMPMODE::LT, 64)),
    CASE("type", 1, Select(c.s, c.bits, c.s, 0.0f, kTensors, 8)),
    CASE("type", 1, Cast(c.s.ReinterpretCast<bfloat16_t>(), c.t, RoundMode::CAST_NONE, 8)),
    CASE("type", 1, Cast(c.s, c.t.ReinterpretCast<half>(), RoundMode::CAST_RINT, 8)),
    // A lane is known by its own bit of a mask, and by the side that the bit chooses.
    CASE(nullptr, 1, c.fresh.SetValue(0, 0); Compare(c.bits, c.fresh, c.t, CMPMODE::EQ, 64);
         Select(c.s, c.bits, c.t, c.fresh[8], kTensors, 8); c.s.GetValue(0)),
    CASE("uninitialised", 1, c.fresh.SetValue(0, 0); Compare(c.bits, c.fresh, c.t, CMPMODE::EQ, 64);
         Select(c.s, c.bits, c.t, c.t, kTensors, 8); c.s.GetValue(1)),
    CASE("uninitialised", 1, Compare(c.bits, c.s, c.t, CMPMODE::NE, 64);
         Select(c.s, c.bits, c.t, c.fresh, kTensors, 8); c.s.GetValue(0)),

    CASE(nullptr, 1, Gather(c.s, c.fresh, c.offsets, 252, 255 * 64 + 63)),
    CASE("repeat", 1, Gather(c.s, c.fresh, c.offsets, 0, 256 * 64)),
    CASE("bounds", 1, Gather(c.s, c.fresh, c.offsets, 256, 8)),
    CASE("alignment", 1, c.offsets.SetValue(3, 2); Gather(c.s, c.fresh, c.offsets, 0, 8)),
    CASE("overlap", 1, Gather(c.s, c.s, c.offsets, 0, 8)),
    CASE("uninitialised", 1, Gather(c.s, c.t, c.fresh.ReinterpretCast<uint32_t>(), 0, 8)),
    CASE("uninitialised", 1, Gather(c.s, c.fresh, c.offsets, 0, 8); c.s.GetValue(7)),
    CASE("alignment", 1, c.x.SetGlobalBuffer(reinterpret_cast<float *>(reinterpret_cast<char *>(c.x.GetPhyAddr()) + 1)); c.x.GetValue(0)),

    CASE(nullptr, 1, DataCopy(c.s, c.x, 16); PipeBarrier<PIPE_MTE2>(); DataCopy(c.s[8], c.x, 8)),
    CASE("pipeline", 1, DataCopy(c.s, c.x, 16); DataCopy(c.s[8], c.x, 8)),
    CASE(nullptr, 1, DataCopy(c.y, c.s, 16); PipeBarrier<PIPE_MTE3>(); DataCopy(c.y[15], c.s, 8)),
    CASE("pipeline", 1, DataCopy(c.y, c.s, 16); DataCopy(c.y[15], c.s, 8)),
    CASE(nullptr, 1, DataCopy(c.y, c.s, 8); PipeBarrier<PIPE_ALL>(); DataCopy(c.t, c.y, 8)),
    CASE("pipeline", 1, DataCopy(c.y, c.s, 8); PipeBarrier<PIPE_MTE3>(); DataCopy(c.t, c.y, 8)),
    CASE(nullptr, 1, for (int i = 0; i < 16; i += 8) {
        auto u = c.Fetch(c.through);
        DataCopy(c.y[i], u, 8);
        c.through.FreeTensor(u);
    }),
    CASE("pipeline", 1, Adds(c.s, c.Fetch(c.through), 0.0f, 8)),
    // Freeing orders the next copy in after the vector unit, and not after a copy out.
    CASE("pipeline", 1, auto u = c.Fetch(c.in); PipeBarrier<PIPE_ALL>(); DataCopy(c.y, u, 8);
         c.in.FreeTensor(u); c.Fetch(c.in)),

    CASE(nullptr, 2, DataCopy(c.y[8 * GetBlockIdx()], c.s, 8)),
    CASE("race", 2, c.s.SetValue(0, 1); DataCopy(c.y[7 * GetBlockIdx()], c.s, 8)),
    CASE("race", 2, GetBlockIdx() ? DataCopy(c.y, c.s, 8) : DataCopy(c.s, c.y, 8)),
};

void Kernel(GM_ADDR from, GM_ADDR to, Body body) {
    Core core(from, to);
    body(core);
}

uint8_t *Allocate() {
    void *address = nullptr;
    aclrtMalloc(&address, 256, 0);
    return static_cast<uint8_t *>(address);
}

void Launch(void *stream, uint32_t blocks, GM_ADDR from, GM_ADDR to, Body body) {
    emulator::Launcher(Kernel, blocks, nullptr, stream)(from, to, body);
}

void Write(Core &c) { DataCopy(c.y, c.s, 64); }
void Read(Core &c) { DataCopy(c.s, c.x, 64); }

int failures;

void Expect(const char *rule, const char *what) {
    std::string got = aclrtSynchronizeDevice() ? aclGetRecentErrMsg() : "";
    if (rule ? got.rfind(rule + std::string(": "), 0) == 0 : got.empty()) return;
    std::printf("%s: expected %s, got '%s'\n", what, rule ? rule : "no fault", got.c_str());
    failures++;
}

} // namespace

int main() {
    void *streams[2], *event;
    if (aclInit(nullptr) || aclrtSetDevice(0) || aclrtCreateStream(&streams[0]) ||
        aclrtCreateStream(&streams[1]) || aclrtCreateEventExWithFlag(&event, 1))
        return 1;
    uint8_t *x = Allocate();
    Launch(nullptr, 1, nullptr, x, Write);
    for (const Case &c : kCases) {
        Launch(nullptr, c.blocks, x, Allocate(), c.body);
        Expect(c.rule, c.text);
    }

    // An event orders only what was queued before it was recorded.
    for (bool early : {false, true}) {
        if (early) aclrtRecordEvent(event, streams[0]);
        Launch(streams[0], 1, nullptr, x, Write);
        if (!early) aclrtRecordEvent(event, streams[0]);
        aclrtStreamWaitEvent(streams[1], event);
        Launch(streams[1], 1, nullptr, x, Write);
        Expect(early ? "stream" : nullptr, "two streams that write the same bytes");
    }
    Launch(nullptr, 1, x, nullptr, Read);
    aclrtFree(x);
    Expect("bounds", "memory that is freed before the launch runs");
    return failures > 0;
}
