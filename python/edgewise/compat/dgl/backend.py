"""DGL's framework-neutral names for tensor functions, as PyTorch has them."""

import contextlib
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import torch
from torch import Tensor

backend_name = "pytorch"

data_type_dict: dict[str, torch.dtype] = {
    **{f"int{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{name: getattr(torch, name) for name in ("bfloat16", "bool", "uint8")},
}
reverse_data_type_dict = {dtype: name for name, dtype in data_type_dict.items()}


def tensor(data: Any, dtype: torch.dtype | None = None) -> Tensor:
    return torch.as_tensor([data] if isinstance(data, Number) else data, dtype=dtype)


def attach_grad(x: Tensor) -> Tensor:
    if x.grad is not None:
        x.grad.zero_()
    return x.requires_grad_()


def backward(x: Tensor, head_gradient: Tensor | None = None) -> None:
    torch.autograd.backward(x, None if head_gradient is None else head_gradient.reshape(x.shape))


def arange(start: int, stop: int, dtype: torch.dtype = torch.int64, ctx: Any = None) -> Tensor:
    return torch.arange(start, stop, dtype=dtype, device=ctx)


def _filled(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(shape: Sequence[int], dtype: torch.dtype, ctx: Any) -> Tensor:
        return make(shape, dtype=dtype, device=ctx)

    return call


_AS_IN_TORCH = """
    cat clone cumsum exp is_tensor logical_and logical_not mean no_grad reshape split sqrt squeeze
    stack swapaxes unique unsqueeze zeros_like
"""
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "allclose": lambda x, y, rtol=1e-4, atol=1e-4: torch.allclose(x, y, rtol, atol),
    "argsort": lambda input, dim, descending: input.argsort(dim, descending),
    "as_scalar": lambda data: data.item(),
    "asnumpy": lambda input: input.to_dense().numpy(force=True),
    "astype": lambda input, ty: input.to(ty),
    "boolean_mask": lambda input, mask: input[mask.bool()],
    "clamp": lambda data, min_val, max_val: data.clamp(min_val, max_val),
    "context": lambda input: input.device,
    "copy_to": lambda input, ctx, **options: input.to(ctx, **options),
    "cpu": lambda: torch.device("cpu"),
    "device_type": lambda ctx: torch.device(ctx).type,
    "dtype": lambda input: input.dtype,
    "equal": torch.eq,
    "full_1d": lambda length, fill_value, dtype, ctx: torch.full(
        (length,), fill_value, dtype=dtype, device=ctx
    ),
    "gather_row": lambda data, row_index: data.index_select(0, row_index.long()),
    "grad": lambda x: x.grad,
    "is_no_grad": lambda x: x.grad is None or not x.grad.any(),
    "is_recording": torch.is_grad_enabled,
    "max": lambda input, dim: input.max(dim).values,
    "min": lambda input, dim: input.min(dim).values,
    "narrow_row": lambda x, start, stop: x[start:stop],
    "ndim": lambda input: input.dim(),
    "nonzero_1d": lambda input: input.nonzero().flatten(),
    "randint": lambda shape, dtype, ctx, low, high: torch.randint(
        low, high, shape, dtype=dtype, device=ctx
    ),
    "record_grad": contextlib.nullcontext,
    "repeat": torch.repeat_interleave,
    "replace_inf_with_zero": lambda x: x.masked_fill(x.isinf(), 0),
    "scatter_row": lambda data, row_index, value: data.index_copy(0, row_index.long(), value),
    "shape": lambda input: input.shape,
    "slice_axis": lambda data, axis, begin, end: data.narrow(axis, begin, end - begin),
    "softmax": lambda input, dim=-1: input.softmax(dim),
    "sort_1d": torch.sort,
    "sum": lambda input, dim, keepdims=False: input.sum(dim, keepdims),
    "uniform": lambda shape, dtype, ctx, low, high: torch.empty(
        shape, dtype=dtype, device=ctx
    ).uniform_(low, high),
    "zerocopy_from_numpy": torch.as_tensor,
    "zerocopy_to_numpy": lambda input: input.numpy(force=True),
    **{name: _filled(getattr(torch, name)) for name in ("empty", "ones", "zeros")},
    **{f"reduce_{name}": getattr(torch, name) for name in ("max", "mean", "min", "sum")},
    **{name: getattr(torch, name) for name in _AS_IN_TORCH.split()},
}

__all__ = [
    "arange",
    "attach_grad",
    "backend_name",
    "backward",
    "data_type_dict",
    "reverse_data_type_dict",
    "tensor",
]
__all__ += [*data_type_dict, *_FUNCTIONS]
globals().update(data_type_dict | _FUNCTIONS)
