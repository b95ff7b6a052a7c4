// A program that runs an operator on the calls in its standard input. harness.py is the other end.
#pragma once

#include <string>
#include <vector>

#include "graph/types.h"

struct Array {
    ge::DataType dtype;
    std::vector<int64_t> shape;
    std::string bytes;
    uint8_t *device = nullptr;
};

struct Setting {
    char kind; // f: a float; s: a string; l: a list of integers
    std::string bytes;
};

struct Request {
    std::vector<std::vector<Array>> inputs;
    std::vector<Setting> attributes;
};

struct Reply {
    uint64_t key;
    uint32_t blocks;
    size_t workspace;
    std::string tiling;
    Array output;
};

// Device memory that lasts for one request.
uint8_t *Allocate(size_t size);
uint8_t *Upload(const void *data, size_t size);
size_t Size(const Array &array);

// One way to run the operator: through the registry, or directly.
Reply Execute(const Request &request);
