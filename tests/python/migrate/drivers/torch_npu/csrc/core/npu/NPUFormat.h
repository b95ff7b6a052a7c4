// Stands in for torch_npu's formats. device.hpp defines these.
#pragma once

#include <ATen/core/Tensor.h>

namespace at_npu::native {

int64_t get_npu_format(const at::Tensor &tensor);
at::Tensor npu_format_cast(const at::Tensor &tensor, int64_t format);

} // namespace at_npu::native
