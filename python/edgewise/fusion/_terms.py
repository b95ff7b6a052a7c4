"""A message as an expression: nodes that hold no tensor, and terms, which give them shapes."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from typing import Any, TypeAlias

from edgewise import _C
from edgewise._arrays import EDGE

SHARED = _C.SHARED
# These two are Python's own. The first is its operand under another name, so that a gradient can be
# told apart there. The second is a linear map with any bias, which has yet to be placed.
ALIAS, AFFINE = -1, -2
INPUT, CONSTANT, DROPOUT, DETACH = _C.STEP_INPUT, _C.STEP_CONSTANT, _C.STEP_DROPOUT, _C.STEP_DETACH
ADD, SUB, MUL, DIV, NEG = _C.STEP_ADD, _C.STEP_SUB, _C.STEP_MUL, _C.STEP_DIV, _C.STEP_NEG
VIEW, FOLD, CONCAT, WHERE = _C.STEP_VIEW, _C.STEP_FOLD, _C.STEP_CONCAT, _C.STEP_WHERE
LESS, LESS_EQUAL, EQUAL = _C.STEP_LESS, _C.STEP_LESS_EQUAL, _C.STEP_EQUAL
_WITHOUT_GRADIENT = (DETACH, LESS, LESS_EQUAL, EQUAL)

Shape: TypeAlias = tuple[int, ...]
Dims: TypeAlias = int | Sequence[int] | None


class UnfusableError(Exception):
    """The call is to run as it was written. The message is for the report."""


class Node:
    """One row for each edge. `detail` is a constant, a map's (offset, sizes, strides), a concat's
    runs, dropout's rate, or where an input's rows belong: a `Side`, EDGE or SHARED."""

    __slots__ = ("args", "detail", "evaluated", "op", "places", "size", "varies", "width")

    def __init__(self, op: int, args: tuple[Node, ...], width: int, detail: Any = None) -> None:
        self.op, self.args, self.width, self.detail, self.evaluated = op, args, width, detail, False
        # Where its inputs' rows belong, but for SHARED.
        self.places: frozenset[Any] = frozenset(
            (detail,) if op == INPUT and detail != SHARED else (EDGE,) if op == DROPOUT else ()
        )
        self.size = 1  # of the expression, at most
        self.varies = False  # whether it has a gradient
        for arg in args:
            self.places |= arg.places
            self.size += arg.size
            self.varies |= arg.varies and op not in _WITHOUT_GRADIENT

    def over(self, args: tuple[Node, ...]) -> Node:
        return self if args == self.args else Node(self.op, args, self.width, self.detail)


def input_node(place: Any, width: int, varies: bool) -> Node:
    node = Node(INPUT, (), width, place)
    node.varies = varies
    return node


def _visit(node: Node, seen: dict[Node, None], stops: Container[Node]) -> None:
    for arg in () if node in stops else node.args:
        if arg not in seen:
            _visit(arg, seen, stops)
    seen[node] = None


def walk(roots: Iterable[Node], stops: Container[Node] = ()) -> list[Node]:
    """Each node once, after its operands. It does not go below the `stops`."""
    seen: dict[Node, None] = {}
    for root in roots:
        _visit(root, seen, stops)
    return list(seen)


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[d + 1 :]) for d in range(len(shape))]


def _merged(sizes: Sequence[int], strides: Sequence[int]) -> tuple[Shape, Shape]:
    dims: list[list[int]] = []
    for size, stride in zip(sizes, strides, strict=True):
        if size != 1 and dims and dims[-1][1] == size * stride:
            dims[-1] = [dims[-1][0] * size, stride]
        elif size != 1:
            dims.append([size, stride])
    if len(dims) > _C.STEP_RANK:
        raise UnfusableError(f"over {_C.STEP_RANK} dimensions")
    return tuple(size for size, _ in dims), tuple(stride for _, stride in dims)


def viewed(node: Node, offset: int, sizes: Sequence[int], strides: Sequence[int]) -> Node:
    width = math.prod(sizes)
    if node.op == CONSTANT:
        return Node(CONSTANT, (), width, node.detail)
    sizes, strides = _merged(sizes, strides)
    if width == node.width and strides in ((), (1,)):
        return node
    return Node(VIEW, (node,), width, (offset, sizes, strides))


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    columns = [
        {*sizes} - {1} for sizes in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)
    ]
    if any(len(sizes) > 1 for sizes in columns):
        raise UnfusableError("shapes that do not broadcast")
    return tuple(max(sizes, default=1) for sizes in columns)


def axes_of(dims: Dims, rank: int) -> list[int]:
    """A tensor's dimensions as places in the shape of a row. That of the edges is refused."""
    given = [dims] if isinstance(dims, int) else dims or [0]
    found = {d % rank - 1 if isinstance(d, int) and -rank <= d < rank else -1 for d in given}
    if -1 in found or len(found) < len(given):
        raise UnfusableError("along the edges")
    return sorted(found)


class Term:
    """A node with the shape of one edge's row. Dimensions are counted as in the whole tensor."""

    __slots__ = ("node", "shape")

    def __init__(self, node: Node, shape: Sequence[int]) -> None:
        self.node, self.shape = node, tuple(shape)

    def view(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Term:
        return Term(viewed(self.node, offset, shape, strides), shape)

    def expanded(self, shape: Shape) -> Node:
        if shape == self.shape:
            return self.node
        own = (1,) * (len(shape) - len(self.shape)) + self.shape
        strides = [s * (n != 1) for n, s in zip(own, dense_strides(own), strict=True)]
        return viewed(self.node, 0, shape, strides)

    def axes(self, dims: Dims) -> list[int]:
        return axes_of(dims, len(self.shape) + 1)

    def fold(self, axes: Sequence[int], keep: bool = True, op: int = FOLD) -> Term:
        kept = [1 if d in axes else size for d, size in enumerate(self.shape)]
        shape = kept if keep else [size for d, size in enumerate(kept) if d not in axes]
        if (width := math.prod(kept)) == self.node.width:
            return Term(self.node, shape)
        strides = [stride * (d not in axes) for d, stride in enumerate(dense_strides(kept))]
        return Term(Node(op, (self.node,), width, (0, *_merged(self.shape, strides))), shape)

    def __add__(self, other: Operand) -> Term:
        return step(ADD, self, other)

    def __sub__(self, other: Operand) -> Term:
        return step(SUB, self, other)

    def __rsub__(self, other: Operand) -> Term:
        return step(SUB, other, self)

    def __mul__(self, other: Operand) -> Term:
        return self if other == 1 else step(MUL, self, other)

    def __truediv__(self, other: Operand) -> Term:
        return step(DIV, self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return step(DIV, other, self)

    def __neg__(self) -> Term:
        return step(NEG, self)

    def __lt__(self, other: Operand) -> Term:
        return step(LESS, self, other)

    def __le__(self, other: Operand) -> Term:
        return step(LESS_EQUAL, self, other)

    def __gt__(self, other: Operand) -> Term:
        return step(LESS, other, self)

    def __ge__(self, other: Operand) -> Term:
        return step(LESS_EQUAL, other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand: TypeAlias = "Term | float"


def step(op: int, *operands: Operand, detail: Any = None) -> Term:
    """Element by element, with broadcasting."""
    shapes = [x.shape for x in operands if isinstance(x, Term)]
    if not shapes or not all(isinstance(x, Term | int | float) for x in operands):
        raise UnfusableError("an operand that is no tensor or real number")
    shape = shapes[0] if shapes.count(shapes[0]) == len(shapes) else _broadcast(shapes)
    width = math.prod(shape)
    args = tuple(
        x.expanded(shape) if isinstance(x, Term) else Node(CONSTANT, (), width, float(x))
        for x in operands
    )
    return Term(Node(op, args, width, detail), shape)


def where(condition: Term, yes: Operand, no: Operand) -> Term:
    return step(WHERE, condition, yes, no)


def joined(parts: Sequence[Term], axis: int) -> Term:
    first = parts[0]
    if len({(*p.shape[:axis], 0, *p.shape[axis + 1 :], len(p.shape)) for p in parts}) > 1:
        raise UnfusableError("shapes that do not fit")
    node = first.node
    for part in parts[1:]:
        node = Node(
            CONCAT, (node, part.node), node.width + part.node.width, math.prod(first.shape[:axis])
        )
    length = sum(part.shape[axis] for part in parts)
    return Term(node, (*first.shape[:axis], length, *first.shape[axis + 1 :]))
