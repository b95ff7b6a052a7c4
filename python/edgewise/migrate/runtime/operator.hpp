// Launching an operator from plain arguments:
//
//     direct::Call call = {inputs, outputs, attributes};
//     op.Infer(call);                     // sets the shape and type of each inferred output
//     ...                                 // allocate those outputs, and set their `data`
//     direct::Plan plan = op.Tile(call);
//     ...                                 // allocate plan.scratch_bytes of device memory
//     op.Run(call, plan, scratch, stream);
//
// Each throws std::runtime_error. An Operator may be shared between threads as far as its own
// tiling code allows.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "direct/launch.hpp"
#include "graph/types.h"

namespace direct {

// Dense, in row-major order.
struct Tensor {
    std::vector<int64_t> shape;
    ge::DataType dtype = ge::DT_UNDEFINED;
    GM_ADDR data = nullptr;
    const void *host = nullptr; // a copy of the values, where Operator::ReadsOnHost asks for one
};

using Tensors = std::vector<Tensor>; // one; none for an absent input; any number for a list

enum AttributeType { kInt, kFloat, kBool, kString, kListInt, kListFloat, kListBool };
using Attribute = std::variant<int64_t, float, bool, std::string, std::vector<int64_t>,
                               std::vector<float>, std::vector<bool>>;

// Everything in the order of the operator's definition. Infer fills in the outputs that are not
// kGiven, so these may start empty.
struct Call {
    std::vector<Tensors> inputs, outputs;
    std::vector<Attribute> attributes;
    bool deterministic = false;
};

struct Plan {
    size_t combination = 0;
    uint64_t key = 0;
    uint32_t blocks = 0;
    uint32_t local_memory = 0;
    bool zero_outputs = false;
    std::vector<uint8_t> tiling;
    size_t workspace_bytes = 0; // what the tiling function asked for
    size_t scratch_bytes = 0;   // that, and room for what Run copies to the device
};

enum PortFlags : unsigned {
    kRequired = 0,
    kOptional = 1,
    kList = 2,
    kReadOnHost = 4,
    kZeroed = 8,   // an output that the kernel expects to hold zeroes
    kGiven = 16,   // an output whose shape and type the caller decides
    kInPlace = 32, // an output that is the input of the same name
};

struct Hooks;

struct Operator {
    struct Port {
        const char *name;
        unsigned flags;
    };
    struct Setting {
        const char *name;
        AttributeType type;
    };
    struct Cell {
        ge::DataType dtype;
        ge::Format format;
    };
    struct Variant {
        std::vector<size_t> combinations;
        bool (*launch)(const Launch &); // false if it has no entry for the key
    };

    const char *name;
    std::vector<Port> inputs, outputs;
    std::vector<Setting> attributes;
    std::vector<std::vector<Cell>> combinations;
    std::vector<Variant> variants;
    std::vector<const Hooks *> hooks;
    bool tiling_by_value;

    bool ReadsOnHost(size_t input) const;
    void Infer(Call &call) const;
    Plan Tile(const Call &call) const;
    void Run(const Call &call, const Plan &plan, GM_ADDR scratch, void *stream) const;
};

} // namespace direct
