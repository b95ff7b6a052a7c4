// What the registry build records of an operator. harness.py defines `registered`.
#pragma once

#include <cstdint>
#include <vector>

struct Binary {
    int dtype;
    uint64_t key;
    void (*launch)(uint32_t blocks, uint8_t **buffers);
};

struct Registered {
    const char *name;
    bool takes_list, zeroes_output;
    std::vector<Binary> binaries;
};

extern const Registered registered;
