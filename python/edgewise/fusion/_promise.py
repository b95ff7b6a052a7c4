"""Tensors whose values have not been computed, and computing them when something looks.

A promise and its views share a `Pending`. Where nothing else refers to the promise, fulfilling it
swaps the real tensor into its Python object. Otherwise it gets the values in place, and keeps its
class and its `grad_fn`.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._mode_utils import no_dispatch
from torch.utils._pytree import tree_leaves

from edgewise._arrays import EDGE
from edgewise.fusion import _costs, _report
from edgewise.fusion._autograd import Tap, Taps, linked_promise, linked_results
from edgewise.fusion._indices import Side
from edgewise.fusion._lowering import Leaves, Root, evaluate
from edgewise.fusion._terms import ALIAS, CONSTANT, SHARED, Node, UnfusableError, viewed
from edgewise.ops._decompose import REDUCERS
from edgewise.ops._operands import per_row

# What a tensor knows without its values.
METADATA = frozenset(
    "shape size dim ndim ndimension numel nelement __len__ dtype device layout requires_grad "  # noqa: SIM905
    "is_cuda is_cpu is_meta is_sparse is_sparse_csr is_nested is_quantized is_mkldnn is_leaf "
    "is_floating_point is_complex is_contiguous is_inference is_neg is_conj stride element_size "
    "itemsize nbytes storage_offset get_device names has_names __hash__".split()
)
# These refuse a subclass, or would store it.
_NEED_A_TENSOR = frozenset(
    "numpy tolist __array__ __dlpack__ __repr__ __format__ __deepcopy__ __reduce_ex__".split()  # noqa: SIM905
)
_MOST_REDUCTIONS = 6  # in one walk

_forbid_data = getattr(torch._C, "_set_throw_on_mutable_data_ptr", id)  # from PyTorch 2.4


def _saved_tensor_hooks() -> object:
    autograd: Any = torch._C._autograd
    if hasattr(autograd, "_top_saved_tensors_default_hooks"):
        return autograd._top_saved_tensors_default_hooks(False)
    try:  # before PyTorch 2.8, only whether there are any
        autograd._saved_tensors_hooks_disable("")
    except RuntimeError:
        return True
    autograd._saved_tensors_hooks_enable()
    return None


def autograd_state() -> object:
    """It changes inside a custom function and in a checkpointed region. What runs there may run
    again without us, and must then save the same tensors and draw the same random numbers."""
    return _saved_tensor_hooks(), torch._C._is_fwd_grad_enabled()


class Region:
    """What the promises of one call of a model have in common."""

    def __init__(self) -> None:
        self.state = autograd_state()
        self.reductions: weakref.WeakKeyDictionary[Pending, None] = weakref.WeakKeyDictionary()
        self.layers: list[Callable[[], str]] = []  # that are running, as the report names them

    def note(self, kind: str, what: str, layer: Callable[[], str] | None = None) -> None:
        if _report.open_reports:
            _report.note((layer or self.layers[-1])(), kind, what)


class Pending:
    """A root, with all that it takes to evaluate it."""

    def __init__(
        self,
        region: Region,
        root: Root,
        leaves: Leaves,
        taps: Taps,
        edges: int,
        device: torch.device,
    ) -> None:
        self.region, self.root, self.leaves, self.taps = region, root, leaves, taps
        self.edges, self.device, self.layer = edges, device, region.layers[-1]
        self.members: list[weakref.ref[Promise]] = []  # the promise, and then its views
        # A mean that was written as a quotient must be one if the program still holds the sum.
        self.total: Callable[[], Pending | None] = lambda: None
        self.means = weakref.WeakSet[Pending]()


class _Viewing(threading.local):
    now = False


_viewing = _Viewing()


def name_of(func: Any) -> str:
    name = getattr(func, "__name__", "")
    return getattr(func.__self__, "__name__", "") if name == "__get__" else name


class Promise(Tensor):
    """Inside an accelerated model, a tensor that is computed only if something needs its values."""

    pending: Pending | None = None
    tap: Tap | None = None
    node: Node | None = None  # of a view, once it is known
    tracked = False  # whether it had a gradient when it was made

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = _call_outside_dynamo if torch.compiler.is_dynamo_compiling() else _call
        return call(func, types, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if _viewing.now:
            return _view(func, args, kwargs)
        fulfil_all((args, kwargs), str(func), in_place=True)
        if not all(issubclass(Promise, kind) for kind in types):
            return NotImplemented
        with no_dispatch():
            return func(*args, **kwargs)


def _call(func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """As it was written."""
    if (name := name_of(func)) not in METADATA:
        fulfil_all((args, kwargs), name.strip("_"))
    with torch._C.DisableTorchFunctionSubclass():
        if name in _NEED_A_TENSOR and type(args[0]) is Promise:
            plain = args[0].view_as(args[0]) if args[0].requires_grad else args[0].detach()
            return getattr(plain, name)(*args[1:], **kwargs)
        if all(issubclass(Promise, kind) for kind in types):
            return func(*args, **kwargs)
    return NotImplemented


_call_outside_dynamo = torch._compile._disable_dynamo(_call)


def _blank(pending: Pending, shape: Any, *layout: Any) -> Promise:
    made: Promise = Tensor._make_wrapper_subclass(  # type: ignore[misc]
        Promise, shape, *layout, dtype=pending.root.dtype, device=pending.device
    )
    _forbid_data(made)
    made.pending = pending
    pending.members.append(weakref.ref(made))
    return made


def _note_history(made: Promise) -> None:
    made.tracked = made.requires_grad
    made.tap = Tap(made) if made.tracked and made.grad_fn else None


def promise(pending: Pending) -> Promise:
    root = pending.root
    made: Any = linked_promise(
        root, pending.leaves, pending.taps, pending.edges, lambda: _blank(pending, root.shape)
    )
    _note_history(made)
    made.node = root.node
    if isinstance(root.place, Side):
        pending.region.reductions[pending] = None
    return made  # type: ignore[no-any-return]


def _view(func: Any, args: Any, kwargs: Any) -> Any:
    """Below autograd, which so knows it for a view. PyTorch works out its strides."""
    if args[0].is_inference() and _is_composite(func):  # which autograd would have taken apart
        return func.decompose(*args, **kwargs)
    if not func.is_view or (pending := args[0].pending) is None:
        raise UnfusableError("it copies")
    with no_dispatch():
        found = func(*args, **kwargs)
    views = [found] if isinstance(found, Tensor) else found
    if any(view.dtype is not pending.root.dtype for view in views):
        raise UnfusableError("as another dtype")
    made = [_blank(pending, view.shape, view.stride(), view.storage_offset()) for view in views]
    return made[0] if isinstance(found, Tensor) else made


def _is_composite(func: Any) -> bool:
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key))


def take_views(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Of the promise that is the first argument."""
    _viewing.now = True
    try:
        found = func(*args, **kwargs)
    finally:
        _viewing.now = False
    for view in found if isinstance(found, tuple | list) else [found]:
        if view is not args[0]:
            _note_history(view)
    return found


def node_of(view: Promise) -> Node | None:
    """None unless it has one of the promise's rows in each of its own."""
    assert view.pending is not None
    root, shape, strides = view.pending.root, view.shape, view.stride()
    if view.node is None and shape[:1] == root.shape[:1] and strides[0] == root.node.width:
        offset = int(view.storage_offset())
        reach = sum((n - 1) * stride for n, stride in zip(shape[1:], strides[1:], strict=True))
        if 0 not in shape and offset + reach < root.node.width:
            node = viewed(root.node, offset, shape[1:], strides[1:])
            view.node = Node(ALIAS, (node,), node.width) if node is root.node else node
    return view.node


def _swap(old: Promise, new: Tensor) -> bool:
    """As `torch.utils.swap_tensors`, which refuses weak references, and can fail half way. It is
    false if a view or C++ refers to either. PyTorch 2.3 counts those only in the swap itself."""
    if any(getattr(tensor, "_use_count", lambda: 1)() > 1 for tensor in (old, new)):
        return False
    try:
        torch._C._swap_tensor_impl(old, new)
    except RuntimeError:
        return False
    old.__class__, new.__class__ = new.__class__, old.__class__  # type: ignore[assignment]
    old.__dict__, new.__dict__ = new.__dict__, old.__dict__
    for tensor in (old, new):
        if isinstance(tensor, Promise) and tensor.pending:
            tensor.pending.members[0] = weakref.ref(tensor)
            if tensor.tap and tensor.tap.promise:
                tensor.tap.promise = weakref.ref(tensor)
    return True


def overwrite(target: Promise, result: Tensor) -> bool:
    """As an operation in place does. False if the target has views, or is one."""
    assert target.pending is not None
    first, *views = target.pending.members
    alone = first() is target and all(view() is None for view in views)
    alike = target.shape == result.shape and target.dtype is result.dtype
    return (
        alone
        and alike
        and target.requires_grad <= torch.is_grad_enabled()
        and _swap(target, result)
    )


def _can_swap(pending: Pending) -> bool:
    whole = pending.members[0]()
    if whole is None or whole.requires_grad != whole.tracked:
        return False
    if whole.is_inference() != torch.is_inference_mode_enabled():
        return False
    views = [view for member in pending.members[1:] if (view := member()) is not None]
    return not whole.tracked or (
        not (whole.tap and whole.tap.used)
        and not any(view.requires_grad for view in views)
        and pending.region.state == autograd_state()
    )


def _deliver(pending: Pending, values: Tensor, swap: bool) -> None:
    members = [member() for member in pending.members]
    whole, storage = members[0], values.detach()
    if swap and whole is not None and _swap(whole, values):
        members[0] = None
    for member in members:
        if member is not None:
            if member.tap:
                member.tap.open()
            layout = member.shape, member.stride(), member.storage_offset()
            member.pending = member.node = None
            member.data = storage.as_strided(*layout)
    pending.region.reductions.pop(pending, None)
    for mean in list(pending.means):
        swaps = swap and _can_swap(mean)
        with torch.set_grad_enabled(swaps):
            counts = per_row(mean.root.place.degrees().clamp(min=1), storage)
            _deliver(mean, (storage if whole is None else whole) / counts.to(storage.dtype), swaps)


def _companions(pending: Pending) -> list[Pending]:
    """The reductions that are waiting, and can be made in one walk with this."""
    group, root = [pending], pending.root
    leaves, places = dict(pending.leaves), root.node.places | {root.place}
    for other in list(pending.region.reductions) if isinstance(root.place, Side) else ():
        sides = {p for p in places | other.root.node.places if isinstance(p, Side)}
        if (
            other is not pending
            and other.root.place == root.place
            and len(sides) <= 2
            and len(group) < _MOST_REDUCTIONS
            and not leaves.keys().isdisjoint(other.leaves)
            and len(leaves | other.leaves) <= _costs.MOST_LEAVES
            and other.total() is None
            and _can_swap(other)
        ):
            group.append(other)
            leaves |= other.leaves
            places |= sides
    return group


def describe(pending: Pending, roots: Sequence[Root], reason: str = "") -> None:
    root, region = roots[0], pending.region
    if not _report.open_reports or root.node.op == CONSTANT:
        return
    if root.place == EDGE:
        region.note("stored", f"{list(root.shape)} for {reason}", pending.layer)
    else:
        names = ", ".join(list(REDUCERS)[root.reduce] for root in roots)
        whole = " over all" * (root.place == SHARED)
        region.note("fused", f"{names}{whole} of {[pending.edges, root.node.width]}", pending.layer)


def fulfil(tensor: Tensor, reason: str, *, in_place: bool = False) -> None:
    """Afterwards it has its values, if it had none."""
    if not isinstance(tensor, Promise) or (pending := tensor.pending) is None:
        return
    pending = pending.total() or pending
    with torch._C.DisableTorchFunction():
        swap = not in_place and _can_swap(pending)
        group = _companions(pending) if swap else [pending]
        roots, leaves, taps = [p.root for p in group], Leaves(), Taps()
        for each in group:
            leaves |= each.leaves
            taps |= each.taps
        describe(pending, roots, reason)
        with torch.set_grad_enabled(swap):
            results = (
                linked_results(roots, leaves, taps, pending.edges, pending.device)
                if swap
                else evaluate(roots, leaves, pending.edges, pending.device)
            )
        for each, values in zip(group, results, strict=True):
            _deliver(each, values, swap)


def fulfil_all(tree: Any, reason: str, *, in_place: bool = False) -> None:
    for leaf in tree_leaves(tree):
        if type(leaf) is Promise:
            fulfil(leaf, reason, in_place=in_place)
