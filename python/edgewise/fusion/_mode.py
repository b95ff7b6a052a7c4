"""The mode that sees each PyTorch call of an accelerated model, and finds what can take it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode

from edgewise.fusion import _costs, _indexing, _products
from edgewise.fusion._capture import FLOATS, Call, Capture, is_ordinary, is_pending
from edgewise.fusion._promise import (
    METADATA,
    Promise,
    fulfil,
    fulfil_all,
    name_of,
    overwrite,
    take_views,
)
from edgewise.fusion._report import open_reports
from edgewise.fusion._terms import ALIAS, Node, Term, UnfusableError
from edgewise.fusion._vocabulary import WORDS, Word, copy
from edgewise.ops import _dense
from edgewise.ops._fused import has_kernels
from edgewise.ops._operands import autocasting

_MODULES = (
    *(None, "torch", "torch._tensor", "torch.functional", "torch.nn.functional"),
    *("torch._C._nn", "torch._C._linalg", "torch._C._special"),
)
_VIEWS = frozenset(
    "view squeeze unsqueeze unflatten expand transpose swapaxes permute movedim mT select narrow "  # noqa: SIM905
    "chunk split split_with_sizes tensor_split unbind detach __getitem__".split()
)
_VIEWS_OR_COPIES = ("reshape", "flatten", "contiguous")
# These take only the shape of their second tensor.
_SHAPED_AS: dict[str, Callable[..., Tensor]] = {
    "expand_as": Tensor.expand,
    "view_as": Tensor.view,
    "reshape_as": Tensor.reshape,
}
_IN_PLACE_OPERATORS = tuple(f"__i{op}__" for op in ("add", "sub", "mul", "truediv", "div", "pow"))
_OTHER_WRITERS = (
    "__setitem__",
    "__set__",
    "__iand__",
    "__ior__",
    "__ixor__",
    "__imod__",
    "__ifloordiv__",
)
_DIVISIONS = ("div", "truediv", "true_divide", "divide")
# Each with the numbers of arguments that it may have.
_PRODUCTS: dict[Any, tuple[int, ...]] = {
    torch.nn.functional.linear: (2, 3),
    torch.addmm: (3,),
    **dict.fromkeys((torch.mm, torch.matmul, Tensor.mm, Tensor.matmul, Tensor.__matmul__), (2,)),
}

# What a handler raises for arguments that it does not expect.
_OTHER_ARGUMENTS = TypeError, AttributeError, IndexError

Attempt = Callable[[Capture, Any, Any, dict[str, Any]], Any]


def _tensors_in(args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
    given = [
        x
        for arg in (*args, *kwargs.values())
        for x in (arg if isinstance(arg, list | tuple) else (arg,))
    ]
    return [x for x in given if isinstance(x, Tensor)]


def _probed(func: Any, args: Any, kwargs: dict[str, Any], edges: int) -> Any:
    """The result's dtype, from the same call on one edge."""

    def short(arg: Any) -> Any:
        if isinstance(arg, list | tuple) and any(isinstance(x, Tensor) for x in arg):
            return [short(x) for x in arg]
        if not isinstance(arg, Tensor):
            return arg
        shape = (1, *arg.shape[1:]) if arg.shape[:1] == (edges,) else arg.shape
        return torch.ones(shape, dtype=arg.dtype, device=arg.device)

    try:
        with torch.utils._python_dispatch._disable_current_modes():
            return func(*map(short, args), **{k: short(v) for k, v in kwargs.items()}).dtype
    except (RuntimeError, ValueError, IndexError, AttributeError):
        raise UnfusableError("of these dtypes") from None


def _extend(
    name: str, found: Word, in_place: bool, capture: Capture, func: Any, args: Any, kwargs: Any
) -> Any:
    """A word of the vocabulary."""
    given = {
        k: v
        for k, v in kwargs.items()
        if v is not None or k not in ("out", "dtype", "rounding_mode")
    }
    in_place |= bool(given.pop("inplace", False))
    if name in _DIVISIONS and len(args) == 2 and not given:
        mean = _indexing.as_mean(capture, *args)
        if mean is not None:
            return mean if not in_place else args[0] if overwrite(args[0], mean) else None
    if found.keeps_dtype and not is_pending(args[0]):
        return None
    tensors = args[:1] if found.keeps_dtype else _tensors_in(args, given)
    if not (promises := capture.still_pending(tensors, name)) or (
        in_place and not is_pending(args[0])
    ):
        return None
    call = Call(capture, len(promises[0]), promises[0])
    if not found.keeps_dtype:
        alike = all(t.dtype is call.dtype for t in tensors) and call.dtype in FLOATS
        if (
            not alike
            or autocasting(call.device.type)
            or name.endswith(("where", "masked_fill", "and", "or", "invert"))
        ):
            call.dtype = _probed(func, args, kwargs, call.edges)
        elif found.boolean:
            call.dtype = torch.bool
        if call.dtype not in ((torch.bool,) if found.boolean else FLOATS):
            raise UnfusableError(f"giving {call.dtype}")
    result = found.handler(call, *args, **given)
    if not isinstance(result, Term):
        return result
    result = _promise_of(call, result)
    if in_place and not overwrite(args[0], result):
        fulfil_all([args[0], result], f"{name} in place, on a tensor with views")
        return args[0].copy_(result)
    return args[0] if in_place else result


def _promise_of(call: Call, term: Term) -> Promise:
    if term.node.width > _costs.limits_on(call.device).width:
        raise UnfusableError("of rows that are too wide")
    if term.node in call.leaves or term.node in call.taps:
        term = Term(Node(ALIAS, (term.node,), term.node.width), term.shape)
    return call.promise(term)


def _adopt(capture: Capture, func: Any, args: Any, kwargs: Any) -> Any:
    """A linear map that widens a tensor with a row for each edge begins a message too."""
    if not args or is_pending(args[0]) or any(map(is_pending, args)):
        return _extend("linear", WORDS["linear"], False, capture, func, args, kwargs)
    x, weight = args[0], args[1] if len(args) > 1 else kwargs.get("weight", 0)
    if (
        x.dim() != 2
        or len(x) not in capture.indices.lengths | capture.edge_counts
        or not is_ordinary(weight)
    ):
        return None
    if weight.dim() != 2 or x.dtype not in FLOATS or len(weight) < weight.shape[1] or len(x) < 2:
        return None
    large = capture.everything or _costs.is_large(len(x), len(weight), x.device)
    if not large or weight.numel() > _costs.limits_on(x.device).matrix or not has_kernels(x.device):
        return None
    call = Call(capture, len(x), x)
    if any(t.dtype is not x.dtype for t in _tensors_in(args, kwargs)) or autocasting(x.device.type):
        call.dtype = _probed(func, args, kwargs, call.edges)
    return _promise_of(call, _products.linear(call, *args, **kwargs))


def _view(name: str, capture: Capture, func: Any, args: Any, kwargs: Any) -> Any:
    if name == "__getitem__" and _tensors_in(args[1:], {}):
        return _indexing.GATHERS[name](capture, *args)
    x = args[0]
    if not is_pending(x) or x.pending.region is not capture.region or _tensors_in(args[1:], kwargs):
        return None
    if x.requires_grad != x.tracked or x.pending.root.place is None:
        return None
    try:
        return take_views(func, *args, **kwargs)
    except UnfusableError:
        if name not in _VIEWS_OR_COPIES or not capture.still_pending([x], name):
            raise
    call = Call(capture, len(x), x)
    return take_views(func, _promise_of(call, copy(call, x)), *args[1:], **kwargs)


def _shaped_as(name: str, capture: Capture, func: Any, args: Any, kwargs: Any) -> Any:
    x, other = args
    if not is_pending(x):
        return _SHAPED_AS[name](x, other.shape)
    return _view(name.removesuffix("_as"), capture, _SHAPED_AS[name], (x, other.shape), kwargs)


def _cast(name: str, capture: Capture, func: Any, args: Any, kwargs: Any) -> Any:
    if len(args) == 2 and is_pending(args[1]) and not is_pending(args[0]):
        return args[0].to(args[1].device, args[1].dtype, **kwargs)
    return _extend(name, WORDS[name], False, capture, func, args, kwargs)


def _called(handler: Callable[..., Any]) -> Attempt:
    return lambda capture, func, args, kwargs: handler(capture, *args, **kwargs)


class _Entry(NamedTuple):
    name: str
    attempt: Attempt | None
    always: bool  # whether it is tried on calls with no promise
    writes: bool


@functools.lru_cache(4096)
def _entry_of(func: Any) -> _Entry:
    name, module = name_of(func), getattr(func, "__module__", None)
    in_place = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    writes = in_place or name in _OTHER_WRITERS or module not in _MODULES
    stem = name[3:-2] if name in _IN_PLACE_OPERATORS else name.strip("_")
    owner = "Tensor" if hasattr(func, "__objclass__") else str(module).rpartition(".")[2]
    key = f"{owner}.{stem}" if f"{owner}.{stem}" in WORDS else stem
    attempt: Attempt | None = None
    if module not in _MODULES:
        return _Entry(name, None, False, writes)
    if name in _VIEWS or name in _VIEWS_OR_COPIES:
        attempt = functools.partial(_view, name)
    elif name in _SHAPED_AS:
        attempt = functools.partial(_shaped_as, name)
    elif name in ("to", "type_as"):
        attempt = functools.partial(_cast, name)
    elif name == "linear":
        attempt = _adopt
    elif handler := (_indexing.GATHERS | _indexing.SCATTERS | _indexing.FACTORIES).get(name):
        attempt = _called(handler)
    elif key in WORDS:
        attempt = functools.partial(_extend, key, WORDS[key], in_place)
    always = name in _indexing.GATHERS or name in _indexing.SCATTERS or name == "linear"
    return _Entry(name, attempt, always, writes)


class Mode(TorchFunctionMode):
    """`is_open` says whether the call that it belongs to is still running."""

    def __init__(self, capture: Capture, is_open: Callable[[], bool]) -> None:
        super().__init__()
        self.capture, self._is_open = capture, is_open

    def _try(self, name: str, attempt: Callable[..., Any], *args: Any) -> Any:
        """None if the call is to run as it was written."""
        capture = self.capture
        with torch._C.DisableTorchFunction():
            try:
                if not self._is_open():
                    return None
                if obstacle := capture.obstacle():
                    fulfil_all(args[1:], f"{name.strip('_')}, for {obstacle}")
                    return None
                return attempt(capture, *args)
            except (UnfusableError, *_OTHER_ARGUMENTS) as error:
                why = (
                    f" ({error})" if isinstance(error, UnfusableError) else " with these arguments"
                )
                if name in _indexing.GATHERS:
                    capture.region.note("skipped", f"a gather {error}")
                fulfil_all(args[1:], name.strip("_") + why)
                return None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if is_dynamo_compiling():
            return func(*args, **kwargs)
        name, attempt, always, writes = _entry_of(func)
        promised = Promise in types
        if not (promised or always or writes or kwargs or func in _PRODUCTS):
            return func(*args)
        if promised and name in METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        result = None
        if attempt and (promised or (always and _may_begin(self.capture, name, args))):
            result = self._try(name, attempt, func, args, kwargs)
        if result is None and func in _PRODUCTS and not kwargs and self._is_open():
            result = _tall_product(func, types, args)
        if writes or (kwargs and (kwargs.get("out") is not None or kwargs.get("inplace"))):
            self.capture.forget(kwargs.get("out", args[0] if args else None))
        return func(*args, **kwargs) if result is None else result

    def intercept(self, op: Any, graph: Any, attrs: Any, inputs: Any) -> Any:
        """For one of our own operators: its outputs, or None once its inputs have their values."""
        handler = _indexing.OPERATORS.get(op.name)
        result = handler and self._try(op.name, handler, graph, attrs, *inputs)
        for tensor in inputs if result is None else ():
            fulfil(tensor, op.name)
        return result


def _tall_product(func: Any, types: Any, args: Any) -> Tensor | None:
    name = name_of(func).strip("_")
    if len(args) not in _PRODUCTS[func] or not all(kind in (Tensor, Promise) for kind in types):
        return None
    given: Any = (*args[1:], args[0]) if name == "addmm" else (*args, None)
    x, matrix, addend = given[:3]
    with torch._C.DisableTorchFunction():
        if not _dense.is_tall(x, matrix):
            return None
        fulfil_all(args, name)
        return _dense.product(x, matrix.T if name == "linear" else matrix, addend)


def _may_begin(capture: Capture, name: str, args: Any) -> bool:
    """A quick no, for the commonest calls with no promise, and for all those on a small graph."""
    other = args[1 if name in ("__getitem__", "linear") else 2 :][:1]
    if name == "__getitem__":
        other = other[0][:1] if type(other[0]) is tuple else other
        if not other or not isinstance(other[0], Tensor):
            return False
    if capture.everything or capture.indices.lengths or open_reports:
        return True
    if not (other and isinstance(other[0], Tensor) and isinstance(args[0], Tensor)):
        return True
    own, given = args[0].shape, other[0].shape
    edges, width = (own[:1], given[:1]) if name == "linear" else (given[:1], own[1:])
    return _costs.is_large(math.prod(edges), math.prod(width), args[0].device)
