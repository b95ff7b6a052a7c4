// The SDK's readers of an input's values, for the plain context.
#pragma once

#include "direct/log.hpp"

namespace direct {

// Calls `take` with each value. False unless the tensor holds integers that are on the host.
template <typename Take> bool EachInteger(const gert::Tensor *tensor, Take take) {
    auto each = [&](const auto *values) {
        if (values) std::for_each(values, values + tensor->GetShapeSize(), take);
        return values != nullptr;
    };
    switch (tensor ? tensor->GetDataType() : ge::DT_UNDEFINED) {
    case ge::DT_INT32: return each(tensor->GetData<int32_t>());
    case ge::DT_INT64: return each(tensor->GetData<int64_t>());
    case ge::DT_UINT32: return each(tensor->GetData<uint32_t>());
    case ge::DT_UINT64: return each(tensor->GetData<uint64_t>());
    default: return false;
    }
}

} // namespace direct

namespace Ops::Base {
using namespace ge;

template <typename T> bool GetConstInt(const direct::Context *context, int64_t input, T &value) {
    bool found = false;
    direct::EachInteger(context->GetInputTensor(input), [&](auto each) {
        if (!found) value = static_cast<T>(each);
        found = true;
    });
    return found;
}

inline bool GetConstIntToShape(const direct::Context *context, int64_t input, gert::Shape &shape) {
    gert::Shape read;
    bool found = direct::EachInteger(context->GetInputTensor(input),
                                     [&](auto each) { read.AppendDim(each); });
    if (found) shape = read;
    return found;
}

} // namespace Ops::Base
