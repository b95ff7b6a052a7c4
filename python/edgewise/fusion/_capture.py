"""Taking the tensors of one PyTorch call into an expression."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _C
from edgewise._arrays import EDGE
from edgewise.fusion import _costs
from edgewise.fusion._autograd import Taps, linked_results
from edgewise.fusion._indices import Indices, Side, changes_show
from edgewise.fusion._lowering import Leaves, Root, evaluate
from edgewise.fusion._promise import (
    Pending,
    Promise,
    Region,
    autograd_state,
    describe,
    fulfil,
    node_of,
    promise,
)
from edgewise.fusion._terms import (
    CONSTANT,
    DETACH,
    DROPOUT,
    SHARED,
    Node,
    Term,
    UnfusableError,
    input_node,
    walk,
)
from edgewise.ops._dropout import draw_seed
from edgewise.ops._routes import DISPATCHER, plan_recorder

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_ORDINARY = (Tensor, torch.nn.Parameter, Promise)


def is_pending(tensor: Any) -> bool:
    return type(tensor) is Promise and tensor.pending is not None


def is_ordinary(tensor: Any) -> bool:
    return (
        type(tensor) in _ORDINARY
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_complex() or tensor.is_quantized)
    )


class Capture:
    """What one call of a model has seen so far."""

    def __init__(self, model: object, *, everything: bool = False) -> None:
        self.region, self.indices = Region(), Indices(model)
        self.everything = everything  # whether a small gather is captured too
        self.edge_counts: set[int] = set()  # of the edge lists that modules were given
        # By storage, and then by tensor: that tensor and its copy.
        self._copies: dict[int, dict[Any, tuple[weakref.ref[Tensor], ...]]] = {}

    def obstacle(self) -> str | None:
        """Why calls must now run as they were written."""
        if _C.route(True) == DISPATCHER and not plan_recorder():
            return "a tracer, a transform or a dispatch mode is at work"
        if autograd_state() != self.region.state:
            return "it is in a custom function or a checkpoint, and in no module there"
        return None

    def forget(self, written: Any) -> None:
        """Before a call that writes to a tensor, perhaps through `.data`. None stands for any."""
        if is_pending(written):
            return
        with torch._C.DisableTorchFunction():
            if is_ordinary(written) and torch._C._has_storage(written) and written.dtype in FLOATS:
                self._copies.pop(written.untyped_storage()._cdata, None)
            else:
                self._copies.clear()
                self.indices.forget()

    def copy_of(self, tensor: Tensor) -> Tensor:
        """The program may write to its own tensor before the copy is used, forward or backward."""
        if type(tensor) is Promise or not changes_show(tensor):
            return tensor.clone(memory_format=torch.contiguous_format)
        known = self._copies.setdefault(tensor.untyped_storage()._cdata, {})
        key = id(tensor), tensor._version, tensor.requires_grad and torch.is_grad_enabled()
        original, copy = (ref() for ref in known[key]) if key in known else (None, None)
        if original is not tensor or copy is None:
            copy = tensor.clone(memory_format=torch.contiguous_format)
            known[key] = weakref.ref(tensor), weakref.ref(copy)
        return copy

    def _reason_to_store(self, tensor: Promise, last: bool) -> str | None:
        pending = tensor.pending
        assert pending is not None
        if pending.root.place != EDGE or pending.region is not self.region:
            return "another region"
        if tensor.requires_grad != tensor.tracked:
            return "a custom function"
        if node_of(tensor) is None:
            return "a view that moves rows"
        node = pending.root.node
        if not last and _costs.is_heavy(node, pending.device):
            return "a matrix that is too large to apply inside the message"
        if node.evaluated and _costs.is_dear(node):
            return "being used again, and costly to compute twice"
        return None

    def still_pending(
        self, tensors: Sequence[Any], name: str, side: Side | None = None
    ) -> list[Promise]:
        """Fulfils those that cannot be in one expression, with `side` if given, and gives the
        rest."""
        for tensor in tensors:
            if is_pending(tensor) and (reason := self._reason_to_store(tensor, side is not None)):
                fulfil(tensor, reason)
        while promises := [tensor for tensor in tensors if is_pending(tensor)]:
            nodes = [p.pending.root.node for p in promises]
            sides = {side, *(place for node in nodes for place in node.places)} - {None, EDGE}
            if len({(p.pending.edges, p.pending.device) for p in promises}) > 1:
                fulfil(promises[-1], f"{name} with other edges")
            elif len(sides) > 2:
                gathers = [p for p in promises if p.pending.root.node.places - {EDGE}]
                fulfil(min(reversed(gathers), key=Tensor.numel), f"{name} with a third index")
            elif side is None and _too_long(promises, nodes):
                fulfil(max(promises, key=lambda p: p.pending.root.node.size), "a long expression")
            else:
                break
        return promises


def _too_long(promises: Sequence[Any], nodes: Sequence[Node]) -> bool:
    if len({leaf for p in promises for leaf in p.pending.leaves}) >= _costs.MOST_LEAVES:
        return True
    return sum(n.size for n in nodes) > _costs.MOST_NODES and len(walk(nodes)) > _costs.MOST_NODES


class Call:
    """The leaves and taps of an expression that is being made. Its rows are `edges` long."""

    def __init__(self, capture: Capture, edges: int, like: Tensor) -> None:
        self.capture, self.edges = capture, edges
        self.device, self.rank = like.device, like.dim()
        self.dtype = like.dtype  # of the result
        self.leaves, self.taps, self._links = Leaves(), Taps(), True

    def leaf(self, tensor: Tensor, place: Any, dtype: torch.dtype | None = None) -> Term:
        if not is_ordinary(tensor) or tensor.numel() == 0:
            raise UnfusableError("an empty or unusual tensor")
        if tensor.device != self.device and (tensor.dim() or not tensor.is_cpu):
            raise UnfusableError("another device")
        copy = self.capture.copy_of(tensor)
        if tensor.dim() == 0 or dtype:
            copy = copy.to(
                self.device, dtype or (self.dtype if self.dtype in FLOATS else copy.dtype)
            )
        copy = copy[None] if place == SHARED else copy
        node = input_node(place, math.prod(copy.shape[1:]), copy.requires_grad)
        self.leaves[node] = copy
        return Term(node, copy.shape[1:])

    def existing(self, rows: Tensor) -> Term:
        """Rows that are reduced at once. They need no copy: only a max or a min saves them for the
        backward pass, and so does PyTorch's."""
        node = input_node(
            EDGE, math.prod(rows.shape[1:]), rows.requires_grad and torch.is_grad_enabled()
        )
        self.leaves[node], self._links = rows.view_as(rows), False
        return Term(node, rows.shape[1:])

    def shared(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Term:
        """All of it, for every edge."""
        fulfil(tensor, "use as a parameter")
        return self.leaf(tensor, SHARED, dtype)

    def rows(self, tensor: Any) -> Term:
        """Of a tensor with a row for each edge."""
        if not isinstance(tensor, Tensor) or tensor.shape[:1] != (self.edges,):
            raise UnfusableError("an operand without a row for each edge")
        if not isinstance(tensor, Promise) or (pending := tensor.pending) is None:
            return self.shared(tensor[0]) if tensor.stride(0) == 0 else self.leaf(tensor, EDGE)
        node = node_of(tensor)
        assert node is not None
        self.leaves |= pending.leaves
        if node.varies and not (tensor.tap and torch.is_grad_enabled()):
            return Term(Node(DETACH, (node,), node.width), tensor.shape[1:])
        self.taps |= pending.taps
        for member in (tensor, pending.members[0]()):
            if member is not None and member.tap and (own := node_of(member)):
                self.taps[own], member.tap.used = member.tap, True
        return Term(node, tensor.shape[1:])

    def operand(self, given: Any) -> Any:
        """As it would broadcast. What is no tensor is passed on."""
        if not isinstance(given, Tensor):
            return given
        if given.dim() > self.rank or (is_pending(given) and given.dim() < self.rank):
            raise UnfusableError("broadcasting that moves the edges' dimension")
        if given.dim() < self.rank:
            return self.shared(given)
        return (
            self.shared(given[0]) if len(given) == 1 and not is_pending(given) else self.rows(given)
        )

    def dropout(self, shape: Sequence[int], rate: float) -> Term:
        node = Node(DROPOUT, (), math.prod(shape), float(rate))
        self.leaves[node] = draw_seed(self.device)
        return Term(node, shape)

    def _pending(self, root: Root) -> Pending:
        if root.node.op != CONSTANT and not any(node.op != DROPOUT for node in self.leaves):
            raise UnfusableError("only constants")
        if len(self.leaves) > _costs.MOST_LEAVES + 4:
            raise UnfusableError("too many operands")
        return Pending(self.capture.region, root, self.leaves, self.taps, self.edges, self.device)

    def promise(self, term: Term) -> Promise:
        return promise(self._pending(Root(term.node, EDGE, (self.edges, *term.shape), self.dtype)))

    def reduction(self, root: Root) -> Promise:
        return promise(self._pending(root))

    def now(self, *roots: Root) -> list[Tensor]:
        if not self._links:
            return evaluate(roots, self.leaves, self.edges, self.device)
        describe(self._pending(roots[0]), roots)
        return linked_results(roots, self.leaves, self.taps, self.edges, self.device)

    def total(self, term: Term) -> Tensor:
        """Over all edges."""
        return self.now(Root(term.node, SHARED, term.shape, self.dtype))[0]
