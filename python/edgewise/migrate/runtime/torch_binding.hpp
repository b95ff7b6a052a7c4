// An Operator as a PyTorch kernel. Its schema lists the inputs, the outputs that the caller gives
// and the attributes, and returns the inferred outputs.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "direct/operator.hpp"
#include "torch_npu/csrc/core/npu/NPUFormat.h"
#include "torch_npu/csrc/core/npu/NPUStream.h"

namespace direct {

inline constexpr std::pair<at::ScalarType, ge::DataType> kTorchTypes[] = {
    {at::kFloat, ge::DT_FLOAT},
    {at::kHalf, ge::DT_FLOAT16},
    {at::kBFloat16, ge::DT_BF16},
    {at::kDouble, ge::DT_DOUBLE},
    {at::kChar, ge::DT_INT8},
    {at::kByte, ge::DT_UINT8},
    {at::kShort, ge::DT_INT16},
    {at::kInt, ge::DT_INT32},
    {at::kLong, ge::DT_INT64},
    {at::kBool, ge::DT_BOOL},
    {at::kUInt16, ge::DT_UINT16},
    {at::kUInt32, ge::DT_UINT32},
    {at::kUInt64, ge::DT_UINT64},
    {at::kComplexFloat, ge::DT_COMPLEX64},
    {at::kComplexHalf, ge::DT_COMPLEX32},
    {at::kFloat8_e5m2, ge::DT_FLOAT8_E5M2},
    {at::kFloat8_e4m3fn, ge::DT_FLOAT8_E4M3FN},
};

class TorchCall {
  public:
    TorchCall(const Operator &op, c10::ArrayRef<c10::IValue> arguments, bool launches)
        : op_(op), launches_(launches) {
        const c10::IValue *next = arguments.begin();
        for (size_t i = 0; i < op.inputs.size(); i++) {
            bool written = op.outputs.empty();
            for (const auto &output : op.outputs)
                written |= std::string(output.name) == op.inputs[i].name;
            call_.inputs.push_back(Take(*next++, op.inputs[i].name, written, op.ReadsOnHost(i)));
        }
        for (const auto &[name, flags] : op.outputs) {
            call_.outputs.push_back(flags & kGiven ? Take(*next++, name, true, false) : Tensors());
        }
        for (const auto &setting : op.attributes)
            call_.attributes.push_back(Convert(*next++, setting.type));
        call_.deterministic = at::globalContext().deterministicAlgorithms();
        TORCH_CHECK(device_, op.name, ": no tensor was passed");
    }

    std::vector<at::Tensor> Run() {
        c10::OptionalDeviceGuard guard;
        if (launches_) guard.reset_device(*device_);
        op_.Infer(call_);
        std::vector<at::Tensor> results;
        bool empty = !op_.outputs.empty();
        for (size_t i = 0; i < op_.outputs.size(); i++) {
            for (Tensor &output : call_.outputs[i]) {
                empty &= c10::multiply_integers(output.shape) == 0;
                if (op_.outputs[i].flags & (kGiven | kInPlace)) continue;
                results.push_back(Allocate(output.shape, output.dtype));
                output.data = Address(results.back());
            }
        }
        if (launches_ && !empty) {
            Plan plan = op_.Tile(call_);
            // The allocator reuses this only in stream order, so it may be let go at once.
            at::Tensor scratch = Allocate({int64_t(plan.scratch_bytes)}, ge::DT_UINT8);
            // Fetching the handle drains torch_npu's own queue, so that the launch comes after
            // the operators before it. It must be fetched for every call, and last.
            op_.Run(call_, plan, Address(scratch), c10_npu::getCurrentNPUStream().stream());
            for (const auto &[given, written] : converted_) given.copy_(written);
        }
        return results;
    }

  private:
    GM_ADDR Address(const at::Tensor &tensor) const {
        return launches_ ? static_cast<GM_ADDR>(tensor.data_ptr()) : nullptr;
    }

    at::Tensor Allocate(at::IntArrayRef shape, ge::DataType dtype) const {
        for (const auto &[theirs, ours] : kTorchTypes) {
            if (ours == dtype) return at::empty(shape, at::TensorOptions(*device_).dtype(theirs));
        }
        TORCH_CHECK(false, op_.name, ": PyTorch has no type for an output");
    }

    // torch_npu keeps some tensors in blocks (NZ, 5HD), and still gives them ordinary strides.
    static at::Tensor Strided(const at::Tensor &tensor) {
        enum { kNchw = 0, kNhwc = 1, kNd = 2, kNcdhw = 30 };
        int64_t format = at_npu::native::get_npu_format(tensor);
        bool base = format == kNchw || format == kNhwc || format == kNd || format == kNcdhw;
        return base ? tensor : at_npu::native::npu_format_cast(tensor, kNd);
    }

    Tensors Take(const c10::IValue &value, const char *name, bool written, bool read_on_host) {
        if (value.isNone()) return {};
        Tensors taken;
        for (const at::Tensor &given : value.isTensor() ? std::vector<at::Tensor>{value.toTensor()}
                                                        : value.toTensorVector()) {
            if (!device_) device_ = given.device();
            TORCH_CHECK(given.device() == *device_, op_.name, ": ", name, " is on ", given.device(),
                        ", not ", *device_);
            TORCH_CHECK(!written || given.is_contiguous(), op_.name, ": ", name,
                        " is written in place, so it must be contiguous");
            Tensor &tensor = taken.emplace_back();
            // The operator's inference takes numbers, so a traced size is pinned to its value.
            for (const c10::SymInt &extent : given.sym_sizes())
                tensor.shape.push_back(extent.guard_int(__FILE__, __LINE__));
            for (const auto &[theirs, ours] : kTorchTypes) {
                if (theirs == given.scalar_type()) tensor.dtype = ours;
            }
            TORCH_CHECK(tensor.dtype != ge::DT_UNDEFINED, op_.name, ": ", name, " cannot be ",
                        given.scalar_type());
            if (!launches_) continue;
            tensor.data = Address(held_.emplace_back(Strided(given).contiguous()));
            if (written && !held_.back().is_same(given))
                converted_.emplace_back(given, held_.back());
            if (read_on_host) tensor.host = held_.emplace_back(held_.back().cpu()).data_ptr();
        }
        return taken;
    }

    static Attribute Convert(const c10::IValue &value, AttributeType type) {
        switch (type) {
        case kInt: return value.toInt();
        case kFloat: return static_cast<float>(value.toDouble());
        case kBool: return value.toBool();
        case kString: return value.toStringRef();
        case kListInt: return value.toIntVector();
        case kListBool: return value.toBoolList().vec();
        default:
            std::vector<double> wide = value.toDoubleVector();
            return std::vector<float>(wide.begin(), wide.end());
        }
    }

    const Operator &op_;
    bool launches_;
    Call call_;
    std::optional<at::Device> device_;
    std::vector<at::Tensor> held_;
    std::vector<std::pair<at::Tensor, at::Tensor>> converted_; // and written, so to be copied back
};

template <const Operator &Describe(), bool kLaunches>
void Boxed(const c10::OperatorHandle &handle, torch::jit::Stack *stack) {
    size_t count = handle.schema().arguments().size();
    auto results = TorchCall(Describe(), torch::jit::last(*stack, count), kLaunches).Run();
    torch::jit::drop(*stack, count);
    stack->insert(stack->end(), results.begin(), results.end());
}

template <const Operator &Describe(), bool kLaunches> torch::CppFunction TorchKernel() {
    return torch::CppFunction::makeFromBoxedFunction<&Boxed<Describe, kLaunches>>();
}

} // namespace direct
