"""The calls that begin and end a message: gathers and scatters, PyTorch's and our own.

Each takes the `Capture` and then the call's own arguments, and gives None if that is to run as
written.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from edgewise import _C, _devices
from edgewise._arrays import DST, EDGE, MAX_COUNT, SRC
from edgewise.fusion import _costs
from edgewise.fusion._capture import FLOATS, Call, Capture, is_ordinary, is_pending
from edgewise.fusion._indices import Side, graphs_between
from edgewise.fusion._lowering import Root
from edgewise.fusion._promise import Pending, fulfil, fulfil_all, overwrite, promise
from edgewise.fusion._terms import ADD, CONSTANT, DIV, MUL, SUB, Node, Term, UnfusableError, step
from edgewise.ops._decompose import MAX, MEAN, MIN, SUM
from edgewise.ops._fused import WIDEST_INPUT, has_kernels
from edgewise.ops._operands import per_row
from edgewise.ops._routes import plan_recorder

_REDUCERS = {"sum": SUM, "mean": MEAN, "amax": MAX, "amin": MIN}
_STEPS = {_C.OP_ADD: ADD, _C.OP_SUB: SUB, _C.OP_MUL: MUL, _C.OP_DIV: DIV, _C.OP_DOT: MUL}
# A softmax reads its logits in three passes, so a few of them, if they are dear, are stored.
_FEW_HEADS = 16
# PyTorch scatters narrower rows faster than a new index can be sorted.
_NARROW = 16


def _ids_of(index: Any) -> Tensor | None:
    if type(index).__module__.startswith("torch_geometric.") and hasattr(index, "as_tensor"):
        index = index.as_tensor()
    plain = (
        type(index) is Tensor and index.dtype in (torch.int64, torch.int32) and is_ordinary(index)
    )
    return index if plain and index.dim() and len(index) > 1 else None


def _first_column(rows: Tensor) -> Tensor:
    return rows.as_strided(rows.shape[:1], rows.stride()[:1])


def _column_of(index: Any, shape: Any) -> Tensor | None:
    """Of an index with that shape, which is the same all along each row."""
    ids = _ids_of(index)
    if ids is None or ids.shape != shape or ids.dtype is not torch.int64 or 0 in shape:
        return None
    column = _first_column(ids)
    expanded = all(n == 1 or not s for n, s in zip(shape[1:], ids.stride()[1:], strict=True))
    if not expanded and _devices.is_capturing(ids.device):
        return None
    return column if expanded or torch.equal(ids, per_row(column, ids).expand(shape)) else None


def _is_large(capture: Capture, ids: Tensor, rows: Tensor) -> bool:
    width = math.prod(rows.shape[1:])
    known = capture.everything or len(ids) in capture.indices.lengths
    return width > 0 if known else _costs.is_large(len(ids), width, rows.device)


def _side_of(capture: Capture, ids: Tensor, rows: int, like: Tensor) -> Side:
    if ids.device != like.device or not has_kernels(like.device):
        raise UnfusableError(f"on {like.device}")
    if (recorder := plan_recorder()) and recorder.varies(ids):
        raise UnfusableError("by an input of the plan")
    side = Side(capture.indices.find(ids), rows)
    if not side.fits() or max(rows, len(ids)) > MAX_COUNT:
        raise UnfusableError("by ids that are negative or out of range")
    return side


def gather(capture: Capture, x: Tensor, index: Any) -> Tensor | None:
    ids = _ids_of(index)
    if ids is None or ids.dim() != 1 or x.dtype not in FLOATS or not x.dim() or not is_ordinary(x):
        return None
    # Copying all the rows must cost less than gathering, and a permutation is no message.
    picks = _costs.fewest_elements and (2 * len(ids) <= len(x) or len(ids) == len(x))
    if picks and not capture.everything:
        return None
    if not _is_large(capture, ids, x):
        raise UnfusableError(f"of only {[len(ids), *x.shape[1:]]}")
    if math.prod(x.shape[1:]) > WIDEST_INPUT:
        raise UnfusableError("of rows that are too wide")
    fulfil(x, "a gather")
    call = Call(capture, len(ids), x)
    return call.promise(call.leaf(x, _side_of(capture, ids, len(x), x)))


def _index_select(capture: Capture, input: Tensor, dim: Any, index: Any) -> Tensor | None:
    return gather(capture, input, index) if dim in (0, -input.dim()) else None


def _getitem(capture: Capture, x: Tensor, key: Any) -> Tensor | None:
    if isinstance(key, tuple) and key and len(key) <= x.dim():
        whole = all(k is Ellipsis or (isinstance(k, slice) and k == slice(None)) for k in key[1:])
        key = key[0] if whole else None
    # A captured stream cannot be asked whether an id counts from the end.
    taken = isinstance(key, Tensor) and not _devices.is_capturing(x.device)
    return gather(capture, x, key) if taken else None


def _gather(capture: Capture, input: Tensor, dim: Any, index: Any) -> Tensor | None:
    if dim not in (0, -input.dim()) or not index.dim():
        return None
    return gather(capture, input, _column_of(index, (len(index), *input.shape[1:])))


def _message(capture: Capture, rows: Any, side: Side, how: int) -> tuple[Call, Term]:
    node = rows.pending.root.node if is_pending(rows) and how >= MAX else None
    if node and node.width <= _FEW_HEADS and _costs.is_dear(node):
        fulfil(rows, "a softmax, which reads its logits three times")
    call = Call(capture, rows.shape[0], rows)
    if capture.still_pending([rows], "a scatter", side):
        return call, call.rows(rows)
    return call, call.existing(rows)


def _is_zeros(target: Any) -> bool:
    return is_pending(target) and target.pending.root.place is None and target.is_contiguous()


def _onto(target: Tensor, reduced: Tensor, side: Side, how: int, include_self: bool) -> Tensor:
    """A max, a min or a mean, with the target's own rows where PyTorch keeps those."""
    kept = per_row(side.degrees() == 0, target)
    if include_self:
        kept = kept | target.isnan() | (target > reduced if how == MAX else target < reduced)
    return target.where(kept, reduced)


def _fit(target: Tensor, ids: Any, rows: Any) -> bool:
    return bool(
        ids is not None
        and ids.dim() == 1
        and is_ordinary(rows)
        and is_ordinary(target)
        and rows.dtype in FLOATS
        and (rows.dtype, rows.device) == (target.dtype, target.device)
        and rows.shape == (*ids.shape, *target.shape[1:])
        and target.dim()
        and target.numel()
    )


def scatter(
    capture: Capture, target: Any, ids: Any, rows: Any, how: int, include_self: bool, in_place: bool
) -> Tensor | None:
    if not _fit(target, ids, rows):
        return None
    wide = math.prod(rows.shape[1:]) >= _NARROW or ids.shape[0] in capture.indices.lengths
    if not is_pending(rows) and not (wide and _is_large(capture, ids, rows)):
        return None
    fresh = _is_zeros(target) and (how == SUM or not include_self)
    if (how == MEAN and include_self) or (how == SUM and not include_self and not fresh):
        raise UnfusableError(f"with include_self={include_self}")
    side = _side_of(capture, ids, target.shape[0], rows)
    if not fresh:
        fulfil(target, "a scatter into it")
        if how != SUM and (target.requires_grad or plan_recorder()):
            raise UnfusableError("into a tensor that has a gradient")
        if how >= MAX and _devices.is_capturing(target.device):
            raise UnfusableError("into a tensor that a captured stream has yet to fill")
    call, term = _message(capture, rows, side, how)
    zeros = fresh or (how >= MAX and not target.any())
    root = Root(term.node, side, tuple(target.shape), rows.dtype, how, zeros)
    waits = fresh and is_pending(rows) and term.node.op != CONSTANT
    reduced = call.reduction(root) if waits else call.now(root)[0]
    if how >= MAX and not zeros and reduced.requires_grad and (reduced == target).any():
        raise UnfusableError("with ties to the tensor that it goes into")
    if fresh and (not in_place or overwrite(target, reduced)):
        return target if in_place else reduced
    fulfil_all([target, reduced], "a scatter")
    if how == SUM:
        out: Tensor = target.add_(reduced) if in_place else target + reduced
        return out
    out = _onto(target, reduced, side, how, include_self)
    return target.copy_(out) if in_place else out


def as_mean(capture: Capture, total: Any, counts: Any) -> Tensor | None:
    """A waiting sum that is divided by its counts is a mean, and can go on waiting."""
    if not is_pending(total) or type(counts) is not Tensor or counts.requires_grad:
        return None
    pending = total.pending
    root, whole = (
        pending.root,
        pending.members[0]() is total and total.requires_grad == total.tracked,
    )
    if not (whole and isinstance(root.place, Side) and root.reduce == SUM):
        return None
    if not counts.is_cpu or _devices.find(counts.device):  # comparing them would wait
        return None
    if pending.region is not capture.region or (total.tracked and not torch.is_grad_enabled()):
        return None
    if counts.dtype is not total.dtype or counts.dim() != total.dim() or len(counts) != len(total):
        return None
    triples = zip(counts.shape[1:], counts.stride()[1:], total.shape[1:], strict=True)
    if not all(n == 1 or (stride == 0 and n == size) for n, stride, size in triples):
        return None
    if (recorder := plan_recorder()) and recorder.varies(counts):
        return None
    column = _first_column(counts)
    if not torch.equal(column, root.place.degrees().clamp(min=1).to(column.dtype)):
        return None
    parts = pending.leaves, pending.taps, pending.edges, pending.device
    mean = Pending(capture.region, root._replace(reduce=MEAN), *parts)
    mean.total = weakref.ref(pending)
    pending.means.add(mean)
    return promise(mean)


def _new(value: float) -> Callable[..., Tensor | None]:
    def make(capture: Capture, like: Any, *given: Any, **options: Any) -> Tensor | None:
        """What a scatter goes into, or counts with."""
        shape = tuple(given[0] if len(given) == 1 and not isinstance(given[0], int) else given)
        if (pending := like.pending) is None:
            return None
        simple = shape and all(type(size) is int and size > 0 for size in shape) and not options
        if simple and like.dtype in FLOATS and (value == 0 or shape[0] == pending.edges):
            node = Node(CONSTANT, (), math.prod(shape[1:]), value)
            root = Root(node, EDGE if value else None, shape, like.dtype)
            return promise(Pending(capture.region, root, {}, {}, pending.edges, pending.device))
        empty = torch.empty(0, dtype=like.dtype, device=like.device)
        made: Tensor = (empty.new_ones if value else empty.new_zeros)(*given, **options)
        return made

    return make


def _scatter_calls(in_place: bool) -> dict[str, Callable[..., Tensor | None]]:
    def index_reduce(
        capture: Capture,
        input: Tensor,
        dim: Any,
        index: Any,
        source: Any,
        reduce: str,
        *,
        include_self: bool = True,
    ) -> Tensor | None:
        if (
            dim not in (0, -input.dim())
            or reduce not in _REDUCERS
            or not isinstance(source, Tensor)
        ):
            return None
        return scatter(
            capture, input, _ids_of(index), source, _REDUCERS[reduce], include_self, in_place
        )

    def scatter_reduce(
        capture: Capture,
        input: Tensor,
        dim: Any,
        index: Any,
        src: Any,
        reduce: str,
        *,
        include_self: bool = True,
    ) -> Tensor | None:
        if dim not in (0, -input.dim()) or src.dtype not in FLOATS:
            return None
        column = _column_of(index, src.shape)
        return index_reduce(capture, input, dim, column, src, reduce, include_self=include_self)

    def index_put(
        capture: Capture, input: Tensor, indices: Any, values: Any, accumulate: bool = False
    ) -> Tensor | None:
        one = accumulate and len(indices) == 1 and not _devices.is_capturing(input.device)
        return index_reduce(capture, input, 0, indices[0], values, "sum") if one else None

    calls = {
        "index_add": lambda c, input, dim, index, source: index_reduce(
            c, input, dim, index, source, "sum"
        ),
        "scatter_add": lambda c, input, dim, index, src: scatter_reduce(
            c, input, dim, index, src, "sum"
        ),
        "index_reduce": lambda c, input, dim, index, source, reduce, **options: (
            None
            if reduce == "sum"
            else index_reduce(c, input, dim, index, source, reduce, **options)
        ),
        "scatter_reduce": scatter_reduce,
        "index_put": index_put,
    }
    return {name + "_" * in_place: call for name, call in calls.items()}  # type: ignore[misc]


# By PyTorch's names. These are tried on any tensors.
GATHERS: dict[str, Callable[..., Tensor | None]] = {
    "index_select": _index_select,
    "__getitem__": _getitem,
    "gather": _gather,
}
SCATTERS = _scatter_calls(in_place=False) | _scatter_calls(in_place=True)
# And these on a promise.
FACTORIES = {"new_zeros": _new(0.0), "new_ones": _new(1.0)}


def sides_of(capture: Capture, graph: Any, like: Tensor) -> dict[int, Any]:
    ends = zip(graph._storage.ends_on(like.device), graph._storage.counts(), strict=False)
    src, dst = (_side_of(capture, ids, rows, like) for ids, rows in ends)
    graphs_between(src, dst).setdefault((src.rows, dst.rows), graph)
    return {SRC: src, DST: dst, EDGE: EDGE}


def _propagate(capture: Capture, graph: Any, attrs: Any, lhs: Any, rhs: Any, select: Any) -> Any:
    op, how, target, *targets, _ = attrs
    given = [(t, at) for t, at in zip((lhs, rhs), targets, strict=True) if t is not None]
    tensors, edges = [t for t, _ in given], graph._storage.count(EDGE)
    if select is not None or how >= MAX or edges < 2 or not all(map(is_ordinary, tensors)):
        return None
    if any(
        t.dtype is not tensors[0].dtype or t.shape[:1] != (graph._storage.count(at),)
        for t, at in given
    ):
        return None
    if tensors[0].dtype not in FLOATS or (
        op == _C.OP_DOT and lhs.shape[1:][-1:] != rhs.shape[1:][-1:]
    ):
        return None
    widest = max(math.prod(t.shape[1:]) for t in tensors)
    large = capture.everything or _costs.is_large(edges, widest, tensors[0].device)
    if not any(map(is_pending, tensors)) and not (
        target == EDGE and large and 0 < widest <= WIDEST_INPUT
    ):
        return None
    sides = sides_of(capture, graph, tensors[0])
    for tensor in tensors:
        places = tensor.pending.root.node.places if is_pending(tensor) else set()
        if any(tensor is t and at != EDGE for t, at in given) or not places <= set(sides.values()):
            fulfil(tensor, "an operator on another graph")
    if not capture.still_pending(tensors, "an operator") and target != EDGE:
        return None
    call = Call(capture, edges, tensors[0])
    terms = [call.rows(t) if at == EDGE else call.leaf(t, sides[at]) for t, at in given]
    term = step(_STEPS[op], *terms) if op in _STEPS else terms[0]
    term = term.fold([len(term.shape) - 1]) if op == _C.OP_DOT and term.shape else term
    if target == EDGE:
        return call.promise(term), None
    shape = (sides[target].rows, *term.shape)
    return call.now(Root(term.node, sides[target], shape, call.dtype, how))[0], None


def _own_gather(
    capture: Capture, graph: None, attrs: Any, value: Any, index: Any, select: Any
) -> Any:
    found = gather(capture, value, index) if select is None and isinstance(value, Tensor) else None
    return None if found is None else (found,)


def _own_scatter(
    capture: Capture, graph: None, attrs: Any, value: Any, index: Any, select: Any
) -> Any:
    ids = _ids_of(index)
    if select is not None or attrs[1] >= MAX or ids is None or not is_pending(value):
        return None
    if ids.shape != value.shape[:1] or value.dtype not in FLOATS:
        return None
    side = _side_of(capture, ids, attrs[0], value)
    call, term = _message(capture, value, side, attrs[1])
    return call.now(Root(term.node, side, (side.rows, *term.shape), value.dtype, attrs[1]))[0], None


# By the names of our operators. Their max gives a tie to the first edge, as no program does.
OPERATORS = {"propagate": _propagate, "gather": _own_gather, "scatter": _own_scatter}
