"""SpMM and SDDMM: one primitive, whose gradients are calls of itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise import _C, _tracing
from edgewise._arrays import DST, EDGE, SRC
from edgewise.graph import Graph
from edgewise.ops import _decompose, _fused
from edgewise.ops._decompose import MAX, MEAN, REDUCERS, SUM
from edgewise.ops._operands import lookup, per_row, promoted, widened
from edgewise.ops._primitive import Attrs, Tensors
from edgewise.ops._routes import Differentiable

COPY_LHS, COPY_RHS, DOT = _C.OP_COPY_LHS, _C.OP_COPY_RHS, _C.OP_DOT
ADD, SUB, MUL, DIV = _C.OP_ADD, _C.OP_SUB, _C.OP_MUL, _C.OP_DIV
_SPMM_OPS = {
    name: getattr(_C, f"OP_{name.upper()}")
    for name in ("copy_lhs", "copy_rhs", "add", "sub", "mul", "div")
}
_SDDMM_OPS = {**_SPMM_OPS, "dot": DOT}
# Dividing twice by less would bring a product that has underflowed back into sight.
_SMALL_DIVISOR = 2.0**-32
_TARGETS = {"u": SRC, "v": DST, "e": EDGE}


class _Placed(NamedTuple):
    """A tensor whose rows belong to the sources, the destinations or the edges."""

    tensor: Any
    target: int


def _padded(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """With ones put in after the first dimension, as broadcasting reads it."""
    return (shape[0], *[1] * (rank - len(shape)), *shape[1:])


def _sum_to(tensor: Tensor, trailing: Sequence[int]) -> Tensor:
    dims = [d for d, size in enumerate(trailing, 1) if size == 1 and tensor.shape[d] != 1]
    return tensor.sum(dims, keepdim=True) if dims else tensor


class _Propagate(Differentiable):
    columnwise = ("lhs", "rhs", "select")

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        op, reduce, target, *targets, side = attrs
        used = [(t, at) for t, at in zip(inputs, targets, strict=False) if t is not None]
        like, rank = used[0][0], max(t.dim() for t, _ in used)
        ends = graph._storage.ends_on(like.device)
        rows = [widened(t) if at == EDGE else _decompose.spread(t, ends[at]) for t, at in used]
        rows = [t.reshape(_padded(t.shape, rank)) for t in rows]
        combine: dict[int, Callable[..., Tensor]] = {
            ADD: torch.add,
            SUB: torch.sub,
            MUL: torch.mul,
            DIV: torch.div,
            DOT: torch.mul,
        }
        message = combine[op](*rows) if op in combine else rows[0]
        if inputs[2] is not None:
            message = message.where(_decompose.won(inputs[2], ends[side]), 0)
        if target == EDGE:
            summed = message.sum(-1, keepdim=True) if op == DOT and rank > 1 else message
            return summed.to(like.dtype, copy=op <= COPY_RHS), None
        out, winners = _decompose.reduce(
            message, ends[target], graph._storage.count(target), reduce
        )
        return out.to(like.dtype), winners

    def save(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        lhs, rhs, select = inputs
        if attrs[1] >= MAX:
            select = outputs[1]
        if attrs[0] <= COPY_RHS:
            return () if select is None else (select,), None
        return (select, lhs, rhs) if attrs[0] >= MUL else (select,), (lhs.shape, rhs.shape)

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        op, reduce, target, lhs_target, rhs_target, side = attrs
        grad = grads[0]
        if op == COPY_LHS and reduce == SUM and not saved:  # by far the commonest message
            return sum_of_copies(graph, grad, target, lhs_target), None, None
        dtype, select = grad.dtype, saved[0] if saved else None
        if reduce == MEAN or op == DIV:
            grad = widened(grad)
        if reduce == MEAN:
            grad = grad / per_row(graph._storage.degrees(target, grad.device).clamp(min=1), grad)
        pull = _Pullback(
            graph, _Placed(grad, target), _Placed(select, target if reduce >= MAX else side)
        )
        lhs_shape, rhs_shape = note or (None, None)
        lhs, rhs = saved[1:] or (None, None)
        by_lhs = by_rhs = None
        if needs[0] and op != COPY_RHS:
            by_lhs = pull(
                DIV if op == DIV else MUL, _Placed(rhs, rhs_target), lhs_target, lhs_shape
            )
        if needs[1] and op != COPY_LHS:
            dividend = _Placed(lhs, lhs_target)
            if op == DIV:
                by_rhs = pull.by_divisor(dividend, _Placed(widened(rhs), rhs_target))
            else:
                by_rhs = pull(MUL, dividend, rhs_target, rhs_shape)
            by_rhs = -by_rhs if op == SUB else by_rhs
        return *(
            g if g is None or g.dtype is dtype else g.to(dtype) for g in (by_lhs, by_rhs)
        ), None


class _Pullback:
    """Carries a message's gradient back along the edges to one of its operands."""

    def __init__(self, graph: Graph, grad: _Placed, select: _Placed) -> None:
        self.graph, self.grad, self.select = graph, grad, select

    def __call__(self, op: int, other: _Placed, target: int, shape: Sequence[int] | None) -> Tensor:
        """The sum of op(grad, other), or of grad with no other, for an operand of `shape`."""
        grad, partner, select = self.grad.tensor, other.tensor, self.select.tensor
        op = COPY_LHS if partner is None else op
        if shape is None or shape[1:] == grad.shape[1:]:  # nothing was broadcast
            return self._carry(op, other.target, target, grad, partner, select)
        trailing = _padded(shape, grad.dim())[1:]
        summed = [size == 1 and grad.shape[d] != 1 for d, size in enumerate(trailing, 1)]
        tail = 0
        while tail < len(trailing) and trailing[-1 - tail] == 1:
            tail += 1
        if op == MUL and target == EDGE and any(summed[len(trailing) - tail :]):
            # A weight for each edge: a dot keeps the full message from ever being stored.
            op, lead, rank = DOT, grad.dim() - tail, grad.dim()
            if partner.dim() < rank:
                partner = partner.reshape(_padded(partner.shape, rank))
            if tail > 1:
                grad, partner, select = (
                    None if t is None else t.reshape(*t.shape[:lead], math.prod(t.shape[lead:]))
                    for t in (grad, partner, select)
                )
            trailing, summed = (*trailing[: lead - 1], 1), summed[: lead - 1]
        if any(summed):
            grad = widened(grad)
            if op == COPY_LHS and select is None:
                grad = _sum_to(grad, trailing)
        result = self._carry(op, other.target, target, grad, partner, select)
        result = _sum_to(result, trailing)
        return result if result.dim() == len(shape) and tail < 2 else result.reshape(shape)

    def by_divisor(self, a: _Placed, b: _Placed) -> Tensor:
        """The sum of -grad a / b / b. Dividing after the sum stores no row per edge, but the sum
        alone can leave the dtype's range. Where that cannot be ruled out, each edge divides."""
        divisor, shape = b.tensor, b.tensor.shape
        full = b.target == EDGE and shape[1:] == self.grad.tensor.shape[1:]
        if not full and _tracing.can_branch_on(self.grad.tensor) and divisor.numel():
            if b.target != EDGE:  # a node with no edge divides nothing, and may hold 0
                degrees = self.graph._storage.degrees(b.target, divisor.device)
                divisor = divisor.where(per_row(degrees > 0, divisor), 1)
            result: Tensor = (self(MUL, a, b.target, shape) / divisor).div_(divisor).neg_()
            if result.detach().sum().isfinite() and divisor.detach().abs().amin() > _SMALL_DIVISOR:
                return result
        slope = widened(a.tensor)
        for target in (a.target, EDGE):
            attrs = (DIV, SUM, EDGE, target, b.target, DST)
            slope = propagate(self.graph, attrs, slope, b.tensor, None)[0]
        return -self(MUL, _Placed(slope, EDGE), b.target, shape)

    def _carry(
        self, op: int, partner_target: int, target: int, grad: Tensor, partner: Any, select: Any
    ) -> Tensor:
        if op == COPY_LHS and select is None and target == self.grad.target == EDGE:
            return grad
        if partner is not None and partner.dtype is not grad.dtype:
            partner = partner.to(grad.dtype)
        attrs = (op, SUM, target, self.grad.target, partner_target, self.select.target)
        result: Tensor = propagate(self.graph, attrs, grad, partner, select)[0]
        return result


propagate = _Propagate("propagate")


def sum_of_copies(g: Graph, x: Tensor, origin: int, target: int) -> Tensor:
    """Along the edges, from rows that belong to `origin` to rows that belong to `target`."""
    if origin == target == EDGE:
        return x
    out: Tensor = propagate(g, (COPY_LHS, SUM, target, origin, EDGE, DST), x, None, None)[0]
    return out


def _send(g: Graph, attrs: Attrs, lhs: Any, rhs: Any) -> Tensor:
    if attrs[0] == COPY_LHS:
        rhs = None
    elif attrs[0] == COPY_RHS:
        lhs = None
    elif getattr(lhs, "dtype", None) is not getattr(rhs, "dtype", None):
        lhs, rhs = promoted((lhs, rhs))
    out: Tensor = propagate(g, attrs, lhs, rhs, None)[0]
    return out


_SPMM_ATTRS: dict[tuple[str, str], Attrs] = {
    (op, reduce): (op_code, reduce_code, DST, SRC, EDGE, DST)
    for op, op_code in _SPMM_OPS.items()
    for reduce, reduce_code in REDUCERS.items()
}


def _sharing_ties(g: Graph, attrs: Attrs, lhs: Any, rhs: Any) -> Tensor:
    """By a program, where there can be one, and otherwise from the stored messages."""
    if attrs[0] == COPY_LHS and _fused.can_run(lhs) and lhs.shape[:1] == (g.num_src,):
        rows, place = lhs, SRC
    else:
        rows, place = _send(g, (attrs[0], SUM, EDGE, *attrs[3:]), lhs, rhs), EDGE
    shape = (g.num_dst, *rows.shape[1:])
    if _fused.can_run(rows):
        steps = [
            _fused.Step(_C.STEP_INPUT, width=math.prod(shape[1:]), target=place),
            _fused.Step(_C.STEP_OUTPUT, (0,), target=DST, reduce=attrs[1]),
            _fused.Step(_C.STEP_TIES, (1,)),
        ]
        return _fused.run(g, steps, None, [rows])[0].view(shape)
    ids = per_row(g._storage.ends_on(rows.device)[DST], rows).expand_as(rows)
    name = "amax" if attrs[1] == MAX else "amin"
    out: Tensor = rows.new_full(shape, torch.nan).scatter_reduce(
        0, ids, rows, name, include_self=False
    )
    return out.where(per_row(g._storage.degrees(DST, out.device) > 0, out), 0)


def gspmm(
    g: Graph, op: str, reduce: str, lhs: Tensor | None, rhs: Tensor | None, *, ties: str = "first"
) -> Tensor:
    """For each destination, `reduce` over its in-edges `e` from `u` of `op(lhs[u], rhs[e])`.

    The operands broadcast after their first dimension. So `[sources, heads, depth]` goes with
    `[edges, heads, 1]` or with `[edges]`.

    Args:
        g: The graph to pass messages on. It may be bipartite.
        op: How to make a message: `"copy_lhs"`, `"copy_rhs"`, `"add"`, `"sub"`, `"mul"` or `"div"`.
        reduce: How to combine a destination's messages: `"sum"`, `"mean"`, `"max"` or `"min"`.
        lhs: The sources' operand, `[sources, ...]`. It may be `None` for `"copy_rhs"`.
        rhs: The edges' operand, `[edges, ...]`. It may be `None` for `"copy_lhs"`.
        ties: Which edges get the gradient when they tie in a max or min. With `"first"`, the lowest
            edge id gets all of it. With `"share"`, they share it equally, as in PyTorch.

    Returns:
        A row for each destination, `[destinations, ...]`, in the operands' broadcast shape. A node
            with no in-edge gets 0.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> ew.ops.gspmm(g, "copy_lhs", "sum", torch.tensor([1.0, 2.0, 4.0]), None)
        tensor([4., 1., 3.])
    """
    attrs = _SPMM_ATTRS.get((op, reduce))
    if attrs is None:
        attrs = (lookup("op", _SPMM_OPS, op), lookup("reduce", REDUCERS, reduce))
    if ties != "first" and lookup("ties", {"first": 0, "share": 1}, ties) and attrs[1] >= MAX:
        return _sharing_ties(g, attrs, lhs, rhs)
    return _send(g, attrs, lhs, rhs)


def gsddmm(
    g: Graph,
    op: str,
    lhs: Tensor | None,
    rhs: Tensor | None,
    lhs_target: str = "u",
    rhs_target: str = "v",
) -> Tensor:
    """For each edge, `op` of two operands, each from its source, its destination or itself.

    The operands broadcast after their first dimension.

    Args:
        g: The graph whose edges get the results. It may be bipartite.
        op: One of `"copy_lhs"`, `"copy_rhs"`, `"add"`, `"sub"`, `"mul"`, `"div"` and `"dot"`. The
            last sums products over the last dimension, and leaves it as 1.
        lhs: The left operand, `[rows, ...]`, with a row for each of what `lhs_target` names. It may
            be `None` for `"copy_rhs"`.
        rhs: The right operand, `[rows, ...]`, with a row for each of what `rhs_target` names. It
            may be `None` for `"copy_lhs"`.
        lhs_target: What the rows of `lhs` belong to: sources (`"u"`), destinations (`"v"`) or edges
            (`"e"`).
        rhs_target: What the rows of `rhs` belong to: `"u"`, `"v"` or `"e"`.

    Returns:
        A row for each edge, `[edges, ...]`, in the operands' broadcast shape. For `"dot"`, it is
            `[edges, ..., 1]`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> x = torch.randn(3, 2, 8)
        >>> ew.ops.gsddmm(g, "dot", x, x).shape
        torch.Size([4, 2, 1])
    """
    targets = lookup("lhs_target", _TARGETS, lhs_target), lookup("rhs_target", _TARGETS, rhs_target)
    return _send(g, (lookup("op", _SDDMM_OPS, op), SUM, EDGE, *targets, DST), lhs, rhs)


_SHORTHAND = """{summary}

Args:
    g: The graph to pass messages on. It may be bipartite.
    {operands}

Returns:
    {returns}

Examples:
    >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
    >>> ew.ops.{name}(g, {arguments}).shape
    torch.Size({shape})
"""
# By target: its letter, what its rows belong to, and how many the example's graph has.
_ROWS = {SRC: ("u", "source", 3), DST: ("v", "destination", 3), EDGE: ("e", "edge", 4)}
_SIGNS = {ADD: "+", SUB: "-", MUL: "*", DIV: "/"}


def _docstring(name: str, attrs: Attrs) -> str:
    op, reduce, target, *origins, _ = attrs
    operands = "x" if op == COPY_LHS else "xy"
    used = [(x, *_ROWS[at]) for x, at in zip(operands, origins, strict=False)]
    terms = [f"{x}[{letter}]" for x, letter, _, _ in used]
    if op == DOT:
        message = f"the dot product of `{terms[0]}` and `{terms[1]}`"
    else:
        message = "`" + f" {_SIGNS.get(op)} ".join(terms) + "`"
    if target == EDGE:
        summary = f"For each edge `e` from `u` to `v`, {message}."
        returns = f"A row for each edge, `[edges, ...{', 1' if op == DOT else ''}]`."
    else:
        reducer = name.rpartition("_")[2]
        summary = f"For each destination, the {reducer} of {message} over in-edges `e` from `u`."
        returns = "A row for each destination, `[destinations, ...]`. One with no in-edge gets 0."
    notes = [
        (op != COPY_LHS, "The operands broadcast after their first dimension."),
        (op == DOT, "The products are summed over the last dimension, which is left as 1."),
        (reduce >= MAX, "Of edges that tie, the one with the lowest id gets the gradient."),
    ]
    details = "\n".join(note for applies, note in notes if applies)
    return _SHORTHAND.format(
        name=name,
        summary=f"{summary}\n\n{details}".rstrip(),
        operands="\n    ".join(
            f"{x}: A row for each {of}, `[{of}s, ...]`." for x, _, of, _ in used
        ),
        returns=returns,
        arguments=", ".join(f"torch.rand({rows}, 8)" for *_, rows in used),
        shape=[_ROWS[target][2], 1 if op == DOT else 8],
    )


def _named(name: str, attrs: Attrs) -> Callable[..., Tensor]:
    def of_lhs(g: Graph, x: Tensor) -> Tensor:
        return propagate(g, attrs, x, None, None)[0]  # type: ignore[no-any-return]

    def of_both(g: Graph, x: Tensor, y: Tensor) -> Tensor:
        return _send(g, attrs, x, y)

    function: Callable[..., Tensor] = of_lhs if attrs[0] == COPY_LHS else of_both
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "edgewise.ops", _docstring(name, attrs)
    return function


def shorthands() -> dict[str, Callable[..., Tensor]]:
    """DGL's generated names, such as `u_mul_e_sum` and `e_dot_v`."""
    binary = {name: op for name, op in _SDDMM_OPS.items() if op > COPY_RHS}
    table: dict[str, Attrs] = {}
    for reduce, how in REDUCERS.items():
        for letter in "ue":
            table[f"copy_{letter}_{reduce}"] = (COPY_LHS, how, DST, _TARGETS[letter], EDGE, DST)
        for name in ("add", "sub", "mul", "div"):
            table[f"u_{name}_e_{reduce}"] = (binary[name], how, DST, SRC, EDGE, DST)
    for left, lhs in _TARGETS.items():
        table[f"copy_{left}"] = (COPY_LHS, SUM, EDGE, lhs, EDGE, DST)
        for right, rhs in _TARGETS.items():
            for name, op in binary.items() if left != right else ():
                table[f"{left}_{name}_{right}"] = (op, SUM, EDGE, lhs, rhs, DST)
    return {name: _named(name, attrs) for name, attrs in table.items()}
