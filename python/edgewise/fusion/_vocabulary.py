"""PyTorch's functions of rows, in the steps of a program, with PyTorch's gradients at kinks too.

Each takes PyTorch's own arguments. One that it does not know raises TypeError, and the call then
runs as it was written.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from edgewise import _C, _devices
from edgewise.fusion._capture import FLOATS, Call
from edgewise.fusion._terms import (
    CONSTANT,
    DETACH,
    EQUAL,
    Node,
    Operand,
    Term,
    UnfusableError,
    axes_of,
    joined,
    step,
    where,
)

Handler = Callable[..., Any]
H = TypeVar("H", bound=Handler)


class Word(NamedTuple):
    """`handler` takes the `Call` first. It gives a term, or a tensor if it has evaluated one."""

    handler: Handler
    boolean: bool = False  # whether it gives truth values
    keeps_dtype: bool = False  # whether its result's dtype is its own to set


WORDS: dict[str, Word] = {}


def word(*names: str, **traits: bool) -> Callable[[H], H]:
    def register(handler: H) -> H:
        WORDS.update(dict.fromkeys(names, Word(handler, **traits)))
        return handler

    return register


def elementwise(*names: str, **traits: bool) -> Callable[[H], H]:
    """For a function of terms, whose tensors all broadcast."""

    def register(function: H) -> H:
        def handler(call: Call, *args: Any, **kwargs: Any) -> Any:
            return function(
                *map(call.operand, args), **{k: call.operand(v) for k, v in kwargs.items()}
            )

        word(*names, **traits)(handler)
        return function

    return register


def _unary(name: str, *others: str) -> Callable[[Term], Term]:
    op = getattr(_C, f"STEP_{name.upper()}")
    return elementwise(name, *others)(lambda x: step(op, x))


neg, absolute = _unary("neg", "negative"), _unary("abs", "absolute")
sign, relu, sqrt = _unary("sign", "sgn"), _unary("relu"), _unary("sqrt")
exp, expm1, log, log1p = map(_unary, ("exp", "expm1", "log", "log1p"))
sin, cos, tanh = map(_unary, ("sin", "cos", "tanh"))
erf, sigmoid = _unary("erf", "special_erf"), _unary("sigmoid", "special_expit")

elementwise("add", "radd")(lambda x, other, *, alpha=1: x + other * alpha)
elementwise("sub", "subtract")(lambda x, other, *, alpha=1: x - other * alpha)
elementwise("rsub")(lambda x, other, *, alpha=1: other - x * alpha)
elementwise("mul", "multiply", "rmul")(lambda x, other: step(_C.STEP_MUL, x, other))
elementwise("div", "divide", "true_divide", "truediv")(lambda x, other: x / other)
elementwise("rdiv", "rtruediv")(lambda x, other: other / x)
elementwise("addcmul")(lambda x, a, b, *, value=1: x + a * b * value)
elementwise("addcdiv")(lambda x, a, b, *, value=1: x + a / b * value)
elementwise("reciprocal")(lambda x: 1 / x)
elementwise("square")(lambda x: x * x)
elementwise("rsqrt")(lambda x: 1 / sqrt(x))
elementwise("log2")(lambda x: log(x) * (1 / math.log(2)))
elementwise("log10")(lambda x: log(x) * (1 / math.log(10)))
elementwise("silu")(lambda x: x * sigmoid(x))
elementwise("mish")(lambda x: x * tanh(step(_C.STEP_SOFTPLUS, x)))
elementwise("log_sigmoid")(lambda x: -step(_C.STEP_SOFTPLUS, -x))
elementwise("leaky_relu")(lambda x, negative_slope=0.01: where(x > 0, x, x * negative_slope))
elementwise("lt", "less", boolean=True)(lambda x, other: x < other)
elementwise("le", "less_equal", boolean=True)(lambda x, other: x <= other)
elementwise("gt", "greater", boolean=True)(lambda x, other: x > other)
elementwise("ge", "greater_equal", boolean=True)(lambda x, other: x >= other)
elementwise("eq", boolean=True)(lambda x, other: step(EQUAL, x, other))
elementwise("ne", "not_equal", boolean=True)(lambda x, other: 1 - step(EQUAL, x, other))
elementwise("logical_not", "invert", boolean=True)(lambda x: step(EQUAL, x, 0))
elementwise("logical_and", "and", boolean=True)(
    lambda x, y: step(EQUAL, where(x, step(EQUAL, y, 0), 1), 0)
)
elementwise("logical_or", "or", boolean=True)(
    lambda x, y: step(EQUAL, where(x, 0, step(EQUAL, y, 0)), 0)
)
elementwise("where")(where)
elementwise("Tensor.where")(lambda x, condition, other: where(condition, x, other))


@elementwise("masked_fill")
def _masked_fill(x: Term, mask: Term, value: Operand) -> Term:
    if (out := where(mask, value, x)).shape != x.shape:
        raise UnfusableError("a mask that is larger")
    return out


@elementwise("pow")
def power(x: Term, exponent: float) -> Term:
    if not isinstance(x, Term) or not isinstance(exponent, int | float):
        raise UnfusableError("an exponent that is a tensor")
    if exponent == 0 or not abs(exponent) <= 64:
        raise UnfusableError(f"the exponent {exponent}")
    if exponent % 1:
        return sqrt(x) if exponent == 0.5 else step(_C.STEP_POW, x, detail=float(exponent))
    if exponent < 0:
        return power(1 / x, -exponent)
    if exponent == 1:
        return x
    return power(x * x, exponent // 2) * (x if exponent % 2 else 1)


@elementwise("maximum", "max")
def _maximum(x: Term, other: Term) -> Term:
    return _extreme(x, other, x > other, x < other)


@elementwise("minimum", "min")
def _minimum(x: Term, other: Term) -> Term:
    return _extreme(x, other, x < other, x > other)


def _extreme(x: Term, other: Term, wins: Term, loses: Term) -> Term:
    if not isinstance(other, Term):
        raise UnfusableError("it gives indices too")
    return where(wins, x, where(loses, other, x * 0.5 + other * 0.5))


@functools.cache
def _passes_at_bounds() -> bool:
    """Whether clamp has a gradient there, which has changed between releases of PyTorch."""
    with (
        _devices.ordinary(),
        torch.enable_grad(),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach),
    ):
        x = torch.zeros((), device="cpu", requires_grad=True)
        return bool(torch.autograd.grad(x.clamp(min=0), x)[0])


def _bounded(x: Term, low: float | None, high: float | None, passes: bool) -> Term:
    given = [bound for bound in (low, high) if bound is not None]
    if not given or any(not isinstance(b, int | float) or math.isnan(b) for b in given):
        raise UnfusableError("bounds that are no numbers")
    if low is not None:
        x = where(x < low if passes else x <= low, low, x)
    return x if high is None else where(x > high if passes else x >= high, high, x)


@elementwise("clamp", "clip", "clamp_min")
def clamp(x: Term, min: float | None = None, max: float | None = None) -> Term:
    return _bounded(x, min, max, _passes_at_bounds())


elementwise("clamp_max")(lambda x, max: clamp(x, None, max))
elementwise("relu6")(lambda x: _bounded(x, 0, 6, passes=False))
elementwise("hardtanh")(lambda x, min_val=-1.0, max_val=1.0: _bounded(x, min_val, max_val, False))


def _elu(x: Term, alpha: float, inner: float = 1) -> Term:
    """The exponential gets no positive number, whose overflow would make the gradient NaN."""
    positive = x > 0
    return where(positive, x, expm1(where(positive, 0, x) * inner) * alpha)


elementwise("elu")(lambda x, alpha=1.0: _elu(x, alpha))
elementwise("celu")(lambda x, alpha=1.0: _elu(x, alpha, 1 / alpha))
elementwise("selu")(lambda x: _elu(x, 1.6732632423543772) * 1.0507009873554805)


@elementwise("gelu")
def _gelu(x: Term, approximate: str = "none") -> Term:
    if approximate == "none":
        return x * 0.5 * (erf(x * math.sqrt(0.5)) + 1)
    if approximate == "tanh":
        return x * sigmoid((x + power(x, 3) * 0.044715) * (2 * math.sqrt(2 / math.pi)))
    raise UnfusableError(f"approximate={approximate}")


@word("softplus")
def _softplus(call: Call, tensor: Tensor, beta: float = 1, threshold: float = 20) -> Term:
    x = call.rows(tensor)
    smooth = step(_C.STEP_SOFTPLUS, x * beta) * (1 / beta)
    # Past 17 the two agree to single precision.
    exact = threshold < 17 or call.dtype is torch.float64
    return where(x * beta > threshold, x, smooth) if exact else smooth


@word("prelu")
def _prelu(call: Call, tensor: Tensor, weight: Tensor) -> Term:
    x, slopes = call.rows(tensor), call.shared(weight)
    if not x.shape or weight.dim() != 1 or len(weight) not in (1, x.shape[0]):
        raise UnfusableError("slopes that do not fit")
    return where(x > 0, x, x * Term(slopes.node, (len(weight), *[1] * (len(x.shape) - 1))))


@word("dropout", keeps_dtype=True)
def _dropout(
    call: Call, x: Tensor, p: float = 0.5, training: bool = True, *, train: bool = True
) -> Any:
    if not 0 <= p <= 1 or call.dtype not in FLOATS:
        raise UnfusableError(f"p={p}")
    return call.rows(x) * call.dropout(x.shape[1:], p) if p and training and train else x


@word("clone", keeps_dtype=True)
def copy(call: Call, x: Tensor) -> Term:
    return call.rows(x)


def _cast(call: Call, x: Tensor, dtype: torch.dtype) -> Any:
    """Only to a type that holds the same values, for a program does not round on the way."""
    if dtype is call.dtype:
        return x
    if dtype not in FLOATS or torch.promote_types(call.dtype, dtype) is not dtype:
        raise UnfusableError(f"to {dtype}")
    call.dtype = dtype
    return call.rows(x)


@word("to", "type_as", keeps_dtype=True)
def _to(call: Call, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
    if device not in (None, call.device) or layout is not None:
        raise UnfusableError("to another device or layout")
    return _cast(call, x, dtype or call.dtype)


word("float", keeps_dtype=True)(lambda call, x: _cast(call, x, torch.float32))
word("double", keeps_dtype=True)(lambda call, x: _cast(call, x, torch.float64))


def _constant(value: float) -> Handler:
    return lambda call, x: Term(Node(CONSTANT, (), math.prod(x.shape[1:]), value), x.shape[1:])


word("zeros_like", keeps_dtype=True)(_constant(0.0))
word("ones_like", keeps_dtype=True)(_constant(1.0))


@word("repeat", keeps_dtype=True)
def _repeat(call: Call, tensor: Tensor, *given: Any) -> Term:
    x, times = call.rows(tensor), given if isinstance(given[0], int) else tuple(given[0])
    if len(times) != tensor.dim() or times[0] != 1 or min(times) < 1:
        raise UnfusableError("along the edges")
    apart = Term(x.node, [n for size in x.shape for n in (1, size)])
    both = tuple(n for pair in zip(times[1:], x.shape, strict=True) for n in pair)
    return Term(
        apart.expanded(both), [n * size for n, size in zip(times[1:], x.shape, strict=True)]
    )


@word("cat", "concat", "concatenate")
def _cat(call: Call, tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Term:
    axes = axes_of(dim if axis is None else axis, call.rank)
    if any(tensor.dim() != call.rank for tensor in tensors):
        raise UnfusableError("shapes that do not fit")
    return joined([call.rows(tensor) for tensor in tensors], axes[0])


@word("stack")
def _stack(call: Call, tensors: Sequence[Tensor], dim: int = 0) -> Term:
    (axis,) = axes_of(dim, call.rank + 1)
    parts = [call.rows(tensor) for tensor in tensors]
    return joined([Term(x.node, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


def _summed(call: Call, tensor: Tensor, dim: Any, keep: bool, mean: bool) -> Any:
    x, rank = call.rows(tensor), tensor.dim()
    dims = [dim] if isinstance(dim, int) else list(dim or range(rank))
    others = [d for d in dims if d not in (0, -rank)]
    total = x.fold(x.axes(others), keep) if others else x
    count = x.node.width // total.node.width
    if len(others) == len(dims):
        return total / count if mean else total
    if len(others) < len(dims) - 1 or call.dtype not in FLOATS[:2]:
        raise UnfusableError("along the edges")
    whole = call.total(total)[None] if keep else call.total(total)
    return whole / (count * call.edges) if mean else whole


@word("sum")
def _sum(call: Call, x: Tensor, dim: Any = None, keepdim: bool = False, *, axis: Any = None) -> Any:
    return _summed(call, x, dim if axis is None else axis, keepdim, mean=False)


@word("mean")
def _mean(
    call: Call, x: Tensor, dim: Any = None, keepdim: bool = False, *, axis: Any = None
) -> Any:
    return _summed(call, x, dim if axis is None else axis, keepdim, mean=True)


def _largest(x: Term, dim: Any, keepdim: bool = False) -> Term:
    return x.fold(x.axes(dim), keepdim, _C.STEP_FOLD_MAX)


elementwise("amax")(_largest)
elementwise("amin")(lambda x, dim, keepdim=False: -_largest(-x, dim, keepdim))


def _shifted(x: Term, dim: int, _stacklevel: int = 0, dtype: None = None) -> tuple[Term, Term]:
    """Less its largest, and the sum of the exponentials of that."""
    if dtype is not None:
        raise UnfusableError("into another dtype")
    shifted = x - step(DETACH, _largest(x, dim, keepdim=True))
    return shifted, exp(shifted).fold(x.axes(dim))


@elementwise("softmax")
def _softmax(*args: Any, **kwargs: Any) -> Term:
    shifted, total = _shifted(*args, **kwargs)
    return exp(shifted) / total


@elementwise("log_softmax")
def _log_softmax(*args: Any, **kwargs: Any) -> Term:
    shifted, total = _shifted(*args, **kwargs)
    return shifted - log(total)


@elementwise("linalg_vector_norm")
def _length(x: Term, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Term:
    """At 0 its gradient is 0, where that of a root of a sum would be NaN."""
    if ord == 1:
        return absolute(x).fold(x.axes(dim), keepdim)
    if ord != 2:
        raise UnfusableError(f"the order {ord}")
    square = (x * x).fold(x.axes(dim), keepdim)
    zero = step(EQUAL, square, 0)
    return where(zero, 0, sqrt(where(zero, 1, square)))


@elementwise("linalg_norm")
def _linalg_norm(x: Term, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Term:
    if len(x.axes(dim)) > 1 and ord is not None:
        raise UnfusableError("of matrices")
    return _length(x, 2 if ord is None else ord, dim, keepdim)


@elementwise("norm")
def _norm(x: Term, p: Any = "fro", dim: Any = None, keepdim: bool = False) -> Term:
    return _length(x, 2 if p in ("fro", None) else p, dim, keepdim)


@elementwise("normalize")
def _normalize(x: Term, p: float = 2, dim: Any = 1, eps: float = 1e-12) -> Term:
    return x / clamp(_length(x, p, dim, keepdim=True), eps)


@word("layer_norm")
def _layer_norm(
    call: Call,
    tensor: Tensor,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Term:
    x, shape = call.rows(tensor), tuple(normalized_shape)
    fits = all(given is None or given.shape == shape for given in (weight, bias))
    if not shape or x.shape[-len(shape) :] != shape or not fits:
        raise UnfusableError("a shape that does not fit")
    axes, share = x.axes(range(-len(shape), 0)), 1 / math.prod(shape)
    centred = x - x.fold(axes) * share
    out = centred * (1 / sqrt((centred * centred).fold(axes) * share + eps))
    out = out if weight is None else out * call.shared(weight)
    return out if bias is None else out + call.shared(bias)


@word("functional.batch_norm", keeps_dtype=True)
def _batch_norm(
    call: Call,
    tensor: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Term:
    """In training, the statistics take a pass over the edges each."""
    given = [t for t in (running_mean, running_var, weight, bias) if t is not None]
    fits = all(t.shape == tensor.shape[1:] and t.dtype is tensor.dtype for t in given)
    tracks = running_mean is not None and running_var is not None
    if tensor.dim() != 2 or call.dtype not in FLOATS[:2] or not fits or not (training or tracks):
        raise UnfusableError("of this shape or dtype")
    x = call.rows(tensor)
    mean = call.total(x) / call.edges if training else running_mean
    apart = x - call.shared(mean)
    variance = call.total(apart * apart) / call.edges if training else running_var
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    out = apart * call.shared(scale)
    out = out if bias is None else out + call.shared(bias)
    if training and tracks:
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * (call.edges / (call.edges - 1)), momentum)
    return out
