"""PyTorch's dense operations in terms of the library's operators.

Each function takes `emit` and then ATen's own arguments, and raises `NotImplementedError` for those
that it cannot express.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from edgewise import _C
from edgewise.ops._decompose import MAX, MEAN, MIN, SUM
from edgewise.ops._message import ADD, DIV, MUL, SUB

Emit: TypeAlias = Callable[..., Tensor]  # an operator's name, its attributes, and then its inputs

RELU, LEAKY_RELU, ELU = _C.ACTIVATION_RELU, _C.ACTIVATION_LEAKY_RELU, _C.ACTIVATION_ELU
SIGMOID, TANH, CLAMP = _C.ACTIVATION_SIGMOID, _C.ACTIVATION_TANH, _C.ACTIVATION_CLAMP

# Views that do not say so, and factories that take only a dtype or shape from their argument.
READS_ONLY_SHAPE = frozenset(
    "_unsafe_view unsafe_split unsafe_split_with_sizes empty_like zeros_like ones_like full_like "  # noqa: SIM905
    "new_empty new_zeros new_ones new_full".split()
)


def _ranked(x: Tensor) -> Tensor:
    return x if x.dim() else x.view(1)


def _copy(emit: Emit, x: Tensor, **options: Any) -> Tensor:
    if options.get("dtype") not in (None, x.dtype) or str(options.get("device") or "cpu") != "cpu":
        raise NotImplementedError("to another dtype or device")
    return emit("concat", (0,), [_ranked(x)]).view(x.shape)


def _dense(emit: Emit, x: Tensor) -> Tensor:
    return x if x.is_contiguous() else _copy(emit, x)


def _binary(
    op: int, emit: Emit, lhs: Any, rhs: Any, *, alpha: float = 1, rounding_mode: Any = None
) -> Tensor:
    if rounding_mode:
        raise NotImplementedError("with a rounding mode")
    dtype = torch.result_type(lhs, rhs)
    if alpha != 1:
        rhs = _binary(MUL, emit, torch.as_tensor(rhs, dtype=dtype), alpha)
    lhs, rhs = (
        torch.as_tensor(t, dtype=dtype) if not isinstance(t, Tensor) or t.dim() == 0 else t
        for t in (lhs, rhs)
    )
    shape = torch.broadcast_shapes(lhs.shape, rhs.shape)  # type: ignore[no-untyped-call]
    return emit("elementwise", (op,), _ranked(lhs), _ranked(rhs)).view(shape)


def _addcmul(emit: Emit, x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Tensor:
    return _binary(ADD, emit, x, _binary(MUL, emit, a, b), alpha=value)


def _mm(emit: Emit, x: Tensor, weight: Tensor) -> Tensor:
    return emit("linear", (), x, weight.T)


def _addmm(
    emit: Emit, bias: Tensor, x: Tensor, weight: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    if beta != 1 or alpha != 1:
        raise NotImplementedError("with alpha or beta")
    if bias.shape == weight.shape[1:]:
        return emit("linear", (), x, weight.T, bias)
    return _binary(ADD, emit, _mm(emit, x, weight), bias)


def _activation(kind: int, emit: Emit, x: Tensor, a: float = 0, b: float = 0) -> Tensor:
    return emit("activation", (kind, float(a), float(b)), _ranked(x)).view(x.shape)


def _elu(
    emit: Emit, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> Tensor:
    if input_scale != 1:
        raise NotImplementedError("with an input scale")
    out = _activation(ELU, emit, x, alpha)
    return out if scale == 1 else _binary(MUL, emit, out, scale)


def _clamp(emit: Emit, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    if isinstance(low, Tensor) or isinstance(high, Tensor):
        raise NotImplementedError("with tensors as bounds")
    return _activation(
        CLAMP, emit, x, -math.inf if low is None else low, math.inf if high is None else high
    )


def _as_segments(emit: Emit, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Rows, and the lengths that group them along `dim`."""
    outer, length = math.prod(x.shape[:dim]), x.shape[dim]
    rows = _dense(emit, x).view(outer * length, math.prod(x.shape[dim + 1 :]))
    return rows, torch.full((outer,), length, dtype=torch.int32)


def _reduce(
    how: int,
    emit: Emit,
    x: Tensor,
    dims: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Tensor:
    if dtype not in (None, x.dtype):
        raise NotImplementedError("into another dtype")
    chosen = sorted(dim % x.dim() for dim in dims or range(x.dim()))
    for dim in reversed(chosen):
        shape = (*x.shape[:dim], *[1] * keepdim, *x.shape[dim + 1 :])
        x = emit("segment_reduce", (0, how), *_as_segments(emit, x, dim)).view(shape)
    return x


def _softmax(emit: Emit, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return emit("segment_softmax", (), *_as_segments(emit, x, dim % x.dim())).view(x.shape)


def _cat(emit: Emit, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return emit("concat", (dim % parts[0].dim(),), parts)


def _index_select(emit: Emit, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return emit("gather", (0,), x.transpose(0, dim), index).transpose(0, dim)


def _index(emit: Emit, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    *skipped, index = indices
    if (
        any(i is not None for i in skipped)
        or index is None
        or index.dtype is torch.bool
        or index.dim() != 1
    ):
        raise NotImplementedError("but with one list of row numbers")
    return _index_select(emit, x, len(skipped), index)


def _batch_norm(
    emit: Emit,
    x: Tensor,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    _: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    if training:
        raise NotImplementedError("on batch statistics: call eval()")
    spread = (-1, *[1] * (x.dim() - 2))
    scale = _binary(MUL, emit, (variance + eps).rsqrt(), 1 if weight is None else weight)
    shift = _binary(SUB, emit, 0 if bias is None else bias, _binary(MUL, emit, mean, scale))
    out = _binary(ADD, emit, _binary(MUL, emit, x, scale.view(spread)), shift.view(spread))
    return out, torch.empty(0), torch.empty(0)


LOWERINGS: dict[str, Callable[..., Any]] = {
    "clone": _copy,
    "_to_copy": _copy,
    "add": partial(_binary, ADD),
    "sub": partial(_binary, SUB),
    "mul": partial(_binary, MUL),
    "div": partial(_binary, DIV),
    "rsub": lambda emit, x, other, alpha=1: _binary(SUB, emit, other, x, alpha=alpha),
    "neg": lambda emit, x: _binary(MUL, emit, x, -1),
    "addcmul": _addcmul,
    "mm": _mm,
    "addmm": _addmm,
    "relu": partial(_activation, RELU),
    "leaky_relu": lambda emit, x, slope=0.01: _activation(LEAKY_RELU, emit, x, slope),
    "elu": _elu,
    "sigmoid": partial(_activation, SIGMOID),
    "tanh": partial(_activation, TANH),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "hardtanh": lambda emit, x, low=-1, high=1: _clamp(emit, x, low, high),
    "sum": partial(_reduce, SUM),
    "mean": partial(_reduce, MEAN),
    "amax": partial(_reduce, MAX),
    "amin": partial(_reduce, MIN),
    "_softmax": _softmax,
    "cat": _cat,
    "stack": lambda emit, parts, dim=0: _cat(emit, [part.unsqueeze(dim) for part in parts], dim),
    "index_select": _index_select,
    "index": _index,
    "native_batch_norm": _batch_norm,
}
