"""What is worth fusing: the limits of a program, and where a linear map is best done."""

from __future__ import annotations

from typing import NamedTuple

import torch

from edgewise import _C
from edgewise.fusion._indices import Side
from edgewise.fusion._terms import ADD, AFFINE, ALIAS, CONCAT, INPUT, SUB, Node, walk

# A smaller gather costs PyTorch less on the CPU than capturing it would.
fewest_elements = 1 << 20
_DEVICE_SPEEDUP = 16  # an estimate, from the memory bandwidth of a card
# Of one expression. Two orders of its gradient then stay within a program's limits.
MOST_NODES, MOST_LEAVES = 64, 12
# Narrower rows are cheaper to gather and multiply than their products are to gather. They are often
# positions too, whose difference must be taken first, or it would lose its digits.
_NARROW = 16


class Limits(NamedTuple):
    width: int  # of a value
    matrix: int  # its elements, in the tile. A larger is faster in BLAS, on stored rows.


def limits_on(device: torch.device) -> Limits:
    return Limits(4096, 128 * 128) if device.type == "cpu" else Limits(512, 2048)


def is_large(edges: int, width: int, device: torch.device) -> bool:
    """Whether rows of that width are worth capturing. Narrow ones cost PyTorch by the row."""
    fewest = fewest_elements * (1 if device.type == "cpu" else _DEVICE_SPEEDUP)
    return width > 0 and edges * max(width, _NARROW) >= fewest


def bare(node: Node) -> Node:
    while node.op == ALIAS:
        node = node.args[0]
    return node


def end_of(node: Node) -> Side | None:
    """The one end that it depends on, if that has no more nodes than there are edges."""
    side = next(iter(node.places)) if len(node.places) == 1 else None
    return side if isinstance(side, Side) and side.rows <= len(side.by.ids) else None


class Piece(NamedTuple):
    node: Node
    column: int  # its first, of the matrix
    sign: int
    end: Side | None  # on whose nodes its product is taken; None for in the tile


def _split(node: Node, column: int, sign: int) -> list[Piece]:
    node = bare(node)
    whole = Piece(node, column, sign, end_of(node))
    if node.op == CONCAT and node.detail == 1:
        first, second = node.args
        parts = _split(first, column, sign) + _split(second, column + first.width, sign)
    elif not whole.end and node.op in (ADD, SUB) and node.width >= _NARROW:
        first, second = node.args
        parts = _split(first, column, sign) + _split(
            second, column, -sign if node.op == SUB else sign
        )
        if sum(part.node.width for part in parts if not part.end) > node.width:
            return [whole]
    else:
        return [whole]
    return parts if any(part.end for part in parts) else [whole]


def pieces_of(operand: Node, out: int) -> list[Piece]:
    """A linear map of the operand is the sum of those of its pieces."""
    pieces = _split(operand, 0, 1)
    widths = {p.end: sum(q.node.width for q in pieces if q.end == p.end) for p in pieces}
    pieces = [p if widths[p.end] >= min(_NARROW, out) else p._replace(end=None) for p in pieces]
    return pieces if any(p.end for p in pieces) else [Piece(operand, 0, 1, None)]


def in_tile(node: Node) -> int:
    """How many elements of an affine node's matrix do not move to the nodes."""
    return sum(p.node.width for p in pieces_of(node.args[0], node.width) if not p.end) * node.width


def is_heavy(node: Node, device: torch.device) -> bool:
    return node.op == AFFINE and in_tile(node) > limits_on(device).matrix


def is_dear(node: Node) -> bool:
    """Whether storing it costs less than computing it again in each pass of another program. The
    unit is about that of adding two elements in the first cache."""

    def cost(part: Node) -> int:
        if part.op == AFFINE:
            return in_tile(part) // 2
        if part.op == INPUT:
            return 10 * part.width * bool(part.places)
        return part.width * (8 if _C.STEP_SQRT <= part.op <= _C.STEP_POW else 1)

    return sum(map(cost, walk([node]))) > 100 * node.width
