// As much of torch_npu as a migrated operator needs: tensors in the emulator's memory.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <algorithm>

#include "acl/acl_rt.h"
#include "torch_npu/csrc/core/npu/NPUFormat.h"

namespace mock {

const c10::Device kDevice(c10::kPrivateUse1, 0);

struct Memory : c10::Allocator {
    c10::DataPtr allocate(size_t size) override {
        void *data = nullptr;
        if (size) aclrtMalloc(&data, size, ACL_MEM_MALLOC_HUGE_FIRST);
        return {data, data, [](void *freed) { aclrtFree(freed); }, kDevice};
    }
    void copy_data(void *, const void *, size_t) const override { TORCH_CHECK(false, "no copies"); }
};

inline at::Tensor Empty(at::IntArrayRef shape, std::optional<at::ScalarType> dtype,
                        std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>,
                        std::optional<at::MemoryFormat> format) {
    static Memory memory;
    c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);
    return at::detail::empty_generic(shape, &memory, keys, *dtype, format);
}

// From the host to the device, or back.
inline at::Tensor Across(const at::Tensor &from) {
    at::Tensor to =
        at::empty(from.sizes(), from.options().device(from.is_cpu() ? kDevice : at::kCPU));
    auto kind = from.is_cpu() ? ACL_MEMCPY_HOST_TO_DEVICE : ACL_MEMCPY_DEVICE_TO_HOST;
    if (size_t size = to.nbytes()) aclrtMemcpy(to.data_ptr(), size, from.data_ptr(), size, kind);
    return to;
}

// The one internal format here has a tensor's bytes in reverse.
inline std::vector<at::Tensor> internal;

inline at::Tensor Reversed(const at::Tensor &tensor) {
    at::Tensor host = Across(tensor);
    char *bytes = static_cast<char *>(host.data_ptr());
    std::reverse(bytes, bytes + host.nbytes());
    return Across(host);
}

inline at::Tensor Internal(const at::Tensor &tensor) {
    return internal.emplace_back(Reversed(tensor));
}

// Only from the base format into the internal one.
inline at::Tensor &Copy(at::Tensor &to, const at::Tensor &from, bool) {
    at::Tensor host = Across(Reversed(from));
    aclrtMemcpy(to.data_ptr(), to.nbytes(), host.data_ptr(), to.nbytes(),
                ACL_MEMCPY_HOST_TO_DEVICE);
    return to;
}

C10_REGISTER_GUARD_IMPL(PrivateUse1, c10::impl::NoOpDeviceGuardImpl<c10::kPrivateUse1>);
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    library.impl("empty.memory_format", Empty);
    library.impl("copy_", Copy);
}
TORCH_LIBRARY(mock, library) {
    library.def("across", Across);
    library.def("internal", Internal);
    library.def("reversed", Reversed);
}

} // namespace mock

int64_t at_npu::native::get_npu_format(const at::Tensor &tensor) {
    auto same = [&](const at::Tensor &other) { return other.is_same(tensor); };
    return std::any_of(mock::internal.begin(), mock::internal.end(), same) ? 29 : 2;
}

at::Tensor at_npu::native::npu_format_cast(const at::Tensor &tensor, int64_t) {
    return mock::Reversed(tensor);
}
