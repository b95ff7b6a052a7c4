"""Whether a tracer is watching, so that nothing read from its tensors becomes a constant."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.utils._python_dispatch import _disable_current_modes

_PROXY = torch._C._TorchDispatchModeKey.PROXY


def _proxy_mode() -> Any:
    """That of `make_fx`, whose tensors may be real ones."""
    return torch._C._get_dispatch_mode(_PROXY) or torch._ops._get_dispatch_mode_pre_dispatch(_PROXY)  # type: ignore[no-untyped-call]


def is_tracing() -> bool:
    return is_compiling() or torch._C._is_tracing() or _proxy_mode() is not None


def function_mode() -> Any:
    """The innermost `TorchFunctionMode`, or None."""
    return torch.overrides._get_current_function_mode()  # type: ignore[no-untyped-call]


def in_transform() -> bool:
    """Whether `torch.func` is at work, or a tensor may carry a forward-mode tangent."""
    return torch._C._are_functorch_transforms_active() or (
        torch.autograd.forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled()
    )


def unwrapped(tensor: Tensor) -> Tensor:
    """Out of any wrapper of `torch.func`'s."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def is_traced(tensor: Tensor) -> bool:
    """Whether the traced program may get other values in this tensor's place."""
    if is_dynamo_compiling() or torch._C._is_tracing():
        return True
    if type(tensor) is not Tensor and torch._subclasses.fake_tensor.is_fake(tensor):
        return True
    mode = _proxy_mode()
    return mode is not None and unwrapped(tensor) in mode.tracer.tensor_tracker


def can_branch_on(tensor: Tensor) -> bool:
    """Whether Python may read its values: at once, and with nothing recording what it decides."""
    return (
        not is_tracing()
        and type(tensor) is Tensor
        and tensor.is_cpu
        and not torch._C._are_functorch_transforms_active()
        and torch._C._has_storage(tensor)  # which a batched gradient has not
    )


def count_from(ids: Tensor, name: str) -> int:
    """One more than the largest id, for a count `name` that was left out."""
    if torch._C._is_tracing():
        raise RuntimeError(f"give {name} under torch.jit.trace, which would fix it at this call's")
    if not is_tracing() or is_traced(ids):
        return ids.max().item() + 1 if ids.numel() else 0  # type: ignore[return-value]
    with _disable_current_modes():  # which would refuse even a constant's value
        return int(ids.max()) + 1 if ids.numel() else 0
