"""Joining promises to autograd, so that a gradient goes wherever it would have gone.

Every promise has a real `grad_fn`, so a custom function or a backward hook that takes one loses
nothing. A fused result's gradient usually goes straight to the expression's leaves, and passes by
the promises on the way. But while the program holds one of those, it may yet ask for its gradient,
as force fields do. So each is a *tap*: the result is linked to it too, and if it has been looked at
by the time of the backward pass, the expression is cut there and the gradient goes through it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise._arrays import EDGE
from edgewise.fusion._lowering import Leaves, Root, evaluate
from edgewise.fusion._terms import Node, input_node, walk


class _Attach(torch.autograd.Function):
    """`values`, with a gradient that goes to `owner`."""

    @staticmethod
    def forward(ctx: Any, owner: Tensor, values: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return values.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


_attach: Callable[..., Tensor] = super(torch.autograd.Function, _Attach).apply


class Tap:
    """A promise's place in the autograd graph, without its values."""

    __slots__ = ("handle", "promise", "used")

    def __init__(self, promise: Tensor) -> None:
        self.promise: weakref.ref[Tensor] | None = weakref.ref(promise)
        self.handle: Tensor | None = None
        self.used = False  # by another expression

    def tensor(self) -> Tensor | None:
        return self.handle if self.promise is None else self.promise()

    def open(self) -> None:
        """From now on gradients go through it, whatever becomes of the promise."""
        if self.promise is not None and (promise := self.promise()) is not None:
            with torch._C.DisableTorchFunction(), torch.inference_mode(False), torch.enable_grad():
                blank = torch.zeros((), dtype=promise.dtype, device=promise.device)
                self.handle = _attach(promise, blank.expand(promise.shape))
        self.promise = None


Taps = dict[Node, Tap]


class _Link(NamedTuple):
    roots: Sequence[Root]
    leaves: list[Node]
    taps: list[tuple[Node, Tap]]
    edges: int


def _cut(
    link: _Link, leaves: Leaves, device: torch.device
) -> tuple[list[Root], dict[Node, Tensor]]:
    """The roots with an input in the place of each open tap, and those inputs, by tap."""
    handles = {node: tap.handle for node, tap in link.taps if tap.handle is not None}
    cuts: dict[Node, Tensor] = {}
    done: dict[Node, Node] = {}
    for node in walk((root.node for root in link.roots), handles):
        if (handle := handles.get(node)) is None:
            done[node] = node.over(tuple(done[arg] for arg in node.args))
            continue
        with torch.no_grad():
            root = Root(node, EDGE, handle.shape, handle.dtype)
            values = evaluate([root], leaves, link.edges, device)[0]
        done[node] = input_node(EDGE, node.width, varies=True)
        leaves[done[node]] = cuts[node] = _attach(handle, values)
    return [root._replace(node=done[root.node]) for root in link.roots], cuts


def _recomputed(link: _Link, saved: Sequence[Tensor], grads: Sequence[Any]) -> list[Any]:
    """The gradients by the leaves and the taps."""
    deeper = torch.is_grad_enabled()
    with torch.enable_grad():
        # Each is a variable of its own, so that the search stops there.
        own = {id(t): t.view_as(t) if t.requires_grad else t for t in saved}
        leaves = {node: own[id(t)] for node, t in zip(link.leaves, saved, strict=True)}
        roots, cuts = _cut(link, leaves, saved[0].device)
        outputs = evaluate(roots, leaves, link.edges, saved[0].device)
    pairs = [
        (o, g) for o, g in zip(outputs, grads, strict=True) if g is not None and o.requires_grad
    ]
    wanted = [*(own.pop(id(t), None) for t in saved), *(cuts.get(node) for node, _ in link.taps)]
    variables = [t for t in wanted if t is not None and t.requires_grad]
    if not pairs:
        return [None] * len(wanted)
    results, seeds = zip(*pairs, strict=True)
    found = torch.autograd.grad(results, variables, seeds, create_graph=deeper, allow_unused=True)
    by_variable = dict(zip(map(id, variables), found, strict=True))
    return [by_variable.get(id(t)) for t in wanted]


class _Linked(torch.autograd.Function):
    """The inputs are the leaves, the taps, and the results if they have been computed."""

    @staticmethod
    def forward(ctx: Any, link: _Link, make: Any, *inputs: Tensor) -> Any:
        ctx.link = link
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[: len(link.leaves)])
        results = inputs[len(link.leaves) + len(link.taps) :]
        ctx.results = len(results)
        return tuple(result.detach() for result in results) or make()

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        link, others = ctx.link, len(ctx.link.leaves) + len(ctx.link.taps)
        if all(grad is None for grad in grads):
            return (None,) * int(2 + others + ctx.results)
        # A promise that is still held may be asked about in a later backward pass.
        for _, tap in link.taps if torch.is_grad_enabled() else ():
            tap.open()
        if ctx.results and all(tap.handle is None for _, tap in link.taps):
            return *[None] * (2 + others), *grads
        return None, None, *_recomputed(link, ctx.saved_tensors, grads), *[None] * ctx.results


_linked: Callable[..., Any] = super(torch.autograd.Function, _Linked).apply


def _apply(
    roots: Sequence[Root], leaves: Leaves, taps: Taps, edges: int, make: Any, *results: Tensor
) -> Any:
    live = {node: tensor for node, tap in taps.items() if (tensor := tap.tensor()) is not None}
    link = _Link(roots, list(leaves), [(node, taps[node]) for node in live], edges)
    return _linked(link, make, *leaves.values(), *live.values(), *results)


def linked_promise(
    root: Root, leaves: Leaves, taps: Taps, edges: int, make: Callable[[], Tensor]
) -> Tensor:
    """What `make` gives, with the root's `grad_fn`."""
    promise: Tensor = _apply([root], leaves, taps, edges, make) if root.node.varies else make()
    return promise


def linked_results(
    roots: Sequence[Root], leaves: Leaves, taps: Taps, edges: int, device: torch.device
) -> list[Tensor]:
    results = evaluate(roots, leaves, edges, device)
    varying = [at for at, result in enumerate(results) if result.requires_grad]
    if not varying:
        return results
    linked = _apply(
        [roots[at] for at in varying], leaves, taps, edges, None, *(results[at] for at in varying)
    )
    for at, result in zip(varying, linked, strict=True):
        results[at] = result
    return results
