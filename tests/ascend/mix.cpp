// The kernel of tests/c/mixer.c in Ascend C. This library stands for a user's binary.
#include "backends/ascend/kernels/index.hpp"

struct Tiling {
    int32_t seed, token, reads, blocks;
};

constexpr int64_t kWords = 24;

__aicore__ inline uint32_t Scramble(uint32_t x) {
    x = (x ^ x >> 15) * 0x2c1b3c6dU;
    return (x ^ x >> 13) * 0x297a2d39U + 1;
}

__global__ __vector__ void Mix(GM_ADDR out, GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR d, GM_ADDR e,
                               GM_ADDR f, GM_ADDR g, GM_ADDR h, GM_ADDR value, Tiling t) {
    AscendC::TPipe pipe;
    ew::Appender words(pipe, kWords);
    ew::Range share(kWords);
    GM_ADDR reads[] = {a, b, c, d, e, f, g, h};
    words.Seek(out, share.begin);
    for (int64_t i = share.begin; i < share.end; i++) {
        uint32_t hash = t.seed * 8 + t.token;
        for (int32_t r = 1; r <= t.reads; r++)
            hash = Scramble(hash ^ ew::Table(reads[r - 1])[(i + r) % kWords]);
        words.Append(hash ^ ew::Table(value)[0]);
    }
    words.Flush();
}

// What the vendor's runtime learns from a binary's notes on its parameters.
extern "C" void mix(uint32_t blocks, void *stream, void **args) {
    auto at = [=](int i) { return *static_cast<GM_ADDR *>(args[i]); };
    emulator::Launcher(Mix, blocks, nullptr, stream)(at(0), at(1), at(2), at(3), at(4), at(5),
                                                     at(6), at(7), at(8), at(9),
                                                     *static_cast<Tiling *>(args[10]));
}
