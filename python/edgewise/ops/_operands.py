"""Small steps that operators and layers take with their operands."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

HALVES = (torch.float16, torch.bfloat16)


def autocasting(device_type: str) -> bool:
    try:
        return torch.is_autocast_enabled(device_type)
    except TypeError:  # PyTorch 2.3
        return (
            torch.is_autocast_cpu_enabled() if device_type == "cpu" else torch.is_autocast_enabled()
        )
    except RuntimeError:  # a type of device that has no autocast
        return False


def promoted(tensors: Sequence[Any]) -> Sequence[Any]:
    """Under autocast, mixed floating tensors in their common dtype. Otherwise the mixture stays,
    for the operator to refuse."""
    floats = [t for t in tensors if isinstance(t, Tensor) and t.is_floating_point()]
    if not floats:
        return tensors
    dtype = floats[0].dtype
    if all(t.dtype is dtype for t in floats) or not autocasting(floats[0].device.type):
        return tensors
    for tensor in floats:
        dtype = torch.promote_types(dtype, tensor.dtype)
    return [t.to(dtype) if isinstance(t, Tensor) and t.is_floating_point() else t for t in tensors]


def widened(tensor: Any) -> Any:
    """A 16-bit tensor as float32, for work that must be rounded only once, at its end."""
    return tensor.float() if tensor is not None and tensor.dtype in HALVES else tensor


def per_row(values: Tensor, like: Tensor) -> Tensor:
    """One value for each row, shaped to broadcast over the rows of `like`."""
    return values.reshape((values.shape[0],) + (1,) * (like.dim() - 1))


def lookup(name: str, choices: dict[str, int], value: str) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return choices[value]
