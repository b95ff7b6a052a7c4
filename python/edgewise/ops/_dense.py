"""Linear maps of a row for each node, on our own kernel where that beats PyTorch's.

MKL, behind PyTorch's products, uses its best code only on Intel's processors. On AMD's, tall
matrices go through `segment_mm` with one segment, whose output also reuses memory.
"""

from typing import Any

import torch
from torch import Tensor

from edgewise import _C
from edgewise.ops._matmul import by_lengths
from edgewise.ops._operands import autocasting
from edgewise.ops._routes import AUTOGRAD, DIRECT

# Below these, a call's own cost outweighs the gain. Above the last, a weight leaves the cache.
_FEWEST_ROWS, _FEWEST_PRODUCTS, _LARGEST_WEIGHT = 1024, 8 << 20, 1 << 19


def is_tall(x: Any, weight: Any) -> bool:
    """From the shapes alone."""
    return (
        not torch.compiler.is_compiling()
        and isinstance(x, Tensor)
        and isinstance(weight, Tensor)
        and not x.is_nested
        and x.dim() == 2 == weight.dim()
        and x.shape[0] >= _FEWEST_ROWS
        and _FEWEST_PRODUCTS / x.shape[0] <= weight.numel() <= _LARGEST_WEIGHT
        and _C.outruns_blas()
    )


def product(x: Tensor, matrix: Tensor, addend: Any = None) -> Tensor | None:
    """`x @ matrix + addend` for operands that are tall, or None if PyTorch has to do it."""
    given = [t for t in (x, matrix, addend) if t is not None]
    shape = x.shape[0], matrix.shape[1]
    if (
        not all(isinstance(t, Tensor) and t.dtype is torch.float32 for t in given)
        or _C.route(False, *given) not in (DIRECT, AUTOGRAD)
        or autocasting("cpu")
        or x.shape[1] != matrix.shape[0]
        or x.stride(1) != 1
        or (addend is not None and addend.shape not in (shape, shape[1:]))
        # PyTorch would not keep x then, so the program is free to write to it.
        or (torch.is_grad_enabled() and x.requires_grad and not matrix.requires_grad)
    ):
        return None
    copy = matrix[None].clone(memory_format=torch.contiguous_format)
    out: Tensor = by_lengths(None, (), x, copy, torch.tensor(shape[:1], device="cpu"))[0]
    return out if addend is None else out.add_(addend)


def matmul(x: Tensor, matrix: Tensor, addend: Tensor | None = None) -> Tensor:
    out = product(x, matrix, addend) if is_tall(x, matrix) else None
    if out is not None:
        return out
    return x @ matrix if addend is None else torch.addmm(addend, x, matrix)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    out = product(x, weight.T, bias) if is_tall(x, weight) else None
    return torch.nn.functional.linear(x, weight, bias) if out is None else out
