"""From an expression to its results, through differentiable calls.

Linear maps go to the nodes where algebra allows. What is left goes to a named operator's kernel if
it is one, and otherwise becomes a program.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from edgewise import _C, _tracing
from edgewise._arrays import DST, EDGE, SRC
from edgewise.fusion import _costs
from edgewise.fusion._indices import Side, graph_of
from edgewise.fusion._terms import (
    ADD,
    AFFINE,
    ALIAS,
    CONCAT,
    CONSTANT,
    DETACH,
    DROPOUT,
    FOLD,
    INPUT,
    MUL,
    SHARED,
    SUB,
    VIEW,
    Node,
    input_node,
    walk,
)
from edgewise.graph import Graph
from edgewise.ops import _fused
from edgewise.ops._decompose import MAX, MEAN, SUM
from edgewise.ops._dense import linear, matmul
from edgewise.ops._fused import Step
from edgewise.ops._message import propagate
from edgewise.ops._operands import autocasting

# The tensor of each input, and the seed of each dropout.
Leaves: TypeAlias = dict[Node, Tensor]
_NAMED = {ADD: _C.OP_ADD, SUB: _C.OP_SUB, MUL: _C.OP_MUL}


class Root(NamedTuple):
    """A result: the node's rows, reduced to a `Side`, summed to SHARED, or kept by EDGE."""

    node: Node
    place: Any
    shape: tuple[int, ...]  # of the whole result
    dtype: torch.dtype
    reduce: int = SUM
    # PyTorch counts what it reduces into among the ties of a max, even when told to leave it out.
    onto_zeros: bool = False


def _repeats(node: Node, op: int, columns: int) -> bool:
    """Whether its map has a run for each of the columns."""
    if node.op != op:
        return False
    _, sizes, strides = node.detail
    return bool((strides == (1, 0) and sizes[0] == columns) or (strides == (0,) and columns == 1))


class _Lowering:
    def __init__(self, leaves: Leaves, edges: int, dtype: torch.dtype) -> None:
        self.leaves, self.edges, self.dtype = dict(leaves), edges, dtype
        self._rewritten: dict[Node, Node] = {}
        self._stored: set[Node] = set()

    def leaf(self, tensor: Tensor, place: Any) -> Node:
        node = input_node(place, tensor[:1].numel(), tensor.requires_grad)
        self.leaves[node] = tensor
        return node

    def rewrite(self, node: Node) -> Node:
        if node not in self._rewritten:
            node.evaluated = True
            args = tuple(map(self.rewrite, node.args))
            if node.op == ALIAS or (node.op == DETACH and not torch.is_grad_enabled()):
                made = args[0]
            elif node.op == AFFINE:
                made = self._affine(args[0], *(self.leaves[arg][0] for arg in args[1:]))
            else:
                made = node.over(args)
                if made.op == FOLD and made.width <= args[0].width // 4:
                    made = self._moved(made)
            self._rewritten[node] = made
        return self._rewritten[node]

    def _moved(self, node: Node) -> Node:
        end = _costs.end_of(node)
        return self.leaf(self._on_nodes(node, end), end) if end and node.op != INPUT else node

    def _on_nodes(self, node: Node, end: Side) -> Tensor:
        if node.op == INPUT:
            rows = self.leaves[node].reshape(end.rows, -1)
            if not torch.is_grad_enabled() or end.by_node()[1]:
                return rows
            if _tracing.can_branch_on(rows) and rows.detach().sum().isfinite():
                return rows
        graph, whole = end.by_node()
        root = Root(node, EDGE, (), self.dtype)
        return self._program([root], graph, {end: EDGE if whole else SRC})[0]

    def _affine(self, operand: Node, weight: Tensor, bias: Tensor | None = None) -> Node:
        out, pieces = len(weight), _costs.pieces_of(operand, len(weight))
        # One tensor may come twice, as x_i does in [x_i, x_j - x_i]. Its matrices are then added.
        matrices: dict[Any, tuple[_costs.Piece, Tensor]] = {}
        for piece in pieces:
            part = (
                weight
                if piece.node is operand
                else weight.narrow(1, piece.column, piece.node.width)
            )
            key = piece.end, id(self.leaves.get(piece.node, piece.node)), piece.node.places
            if key in matrices:
                matrices[key] = piece, matrices[key][1].add(part, alpha=piece.sign)
            else:
                matrices[key] = piece, part if piece.sign > 0 else -part
        sums: dict[Any, Tensor] = {}
        terms = []
        place: Side | int
        for piece, matrix in matrices.values():
            if piece.end:
                place, rows = piece.end, self._on_nodes(piece.node, piece.end)
            elif matrix.numel() > _costs.limits_on(matrix.device).matrix:
                place, rows = EDGE, self._by_edge(piece.node)
            else:
                shared = self.leaf(matrix[None], SHARED)
                terms.append(Node(_C.STEP_LINEAR, (piece.node, shared), out))
                continue
            rows = rows.to(matrix.dtype)
            if place in sums:
                sums[place] = matmul(rows, matrix.T, sums[place])
            else:
                sums[place], bias = linear(rows, matrix, bias), None
        terms += [self.leaf(rows, place) for place, rows in sums.items()]
        self._stored.update(term for term in terms if term.detail == EDGE)
        terms += [] if bias is None else [self.leaf(bias[None], SHARED)]
        return functools.reduce(lambda total, term: Node(ADD, (total, term), out), terms)

    def _by_edge(self, node: Node) -> Tensor:
        if node.op == INPUT and node.detail == EDGE:
            return self.leaves[node].reshape(self.edges, -1)
        return self.run([Root(node, EDGE, (), self.dtype)])[0]

    def _ends(self, roots: Sequence[Root]) -> tuple[Graph, dict[Any, int]]:
        """They follow from the expression alone, since they decide the order of some sums."""
        found = [root.place for root in roots] + [n.detail for n in walk(r.node for r in roots)]
        sides = list(dict.fromkeys(place for place in found if isinstance(place, Side)))
        if sides:
            return graph_of(sides[-1], sides[0]), {sides[-1]: SRC, sides[0]: DST}
        ids = next(iter(self.leaves.values())).new_zeros((), dtype=torch.int32).expand(self.edges)
        return Graph(ids, ids, 1), {}

    def _named(self, root: Root, graph: Graph, targets: dict[Any, int]) -> Tensor | None:
        node, heads = root.node, 1
        if root.place == SHARED or (root.reduce >= MAX and node.varies and torch.is_grad_enabled()):
            return None
        if node.op == INPUT:
            op, operands = _C.OP_COPY_LHS, [node]
        elif root.place == EDGE and _repeats(node, FOLD, node.width) and node.args[0].op == MUL:
            op, operands, heads = _C.OP_DOT, list(node.args[0].args), node.width
        elif node.op in _NAMED:
            op, operands = _NAMED[node.op], list(node.args)
            for at, operand in enumerate(node.args):
                if heads == 1 and operand.args and _repeats(operand, VIEW, operand.args[0].width):
                    operands[at], heads = operand.args[0], operand.args[0].width
                    break
        else:
            return None
        if any(operand.op != INPUT or not operand.places for operand in operands):
            return None
        tensors = [self.leaves[operand].to(self.dtype) for operand in operands]
        tensors = [t.reshape(t.shape[0], heads, -1) for t in tensors]
        places = [targets.get(place, EDGE) for place in (root.place, *(o.detail for o in operands))]
        attrs = op, root.reduce, places[0], places[1], places[-1], DST
        out: Tensor = propagate(graph, attrs, *[*tensors, None][:2], None)[0]
        return out.view(len(out), -1)

    def _program(
        self, roots: Sequence[Root], graph: Graph, targets: dict[Any, int]
    ) -> list[Tensor]:
        steps: dict[Step, int] = {}
        places: dict[Node, int] = {}
        inputs: dict[Any, Tensor] = {}
        seeds: list[Tensor] = []
        for node in walk(root.node for root in roots):
            op, operands, detail = node.op, tuple(places[arg] for arg in node.args), node.detail
            if op == INPUT:
                target, tensor = targets.get(detail, detail), self.leaves[node]
                if (key := (id(tensor), target)) not in inputs:
                    inputs[key] = tensor.to(self.dtype)
                step = Step(op, (), node.width, target, number=list(inputs).index(key))
            elif op == DROPOUT:
                step = Step(op, (), node.width, number=len(seeds), value=detail)
                seeds.append(self.leaves[node])
            elif op == CONCAT:
                step = Step(op, operands, sizes=(detail,))
            elif isinstance(detail, tuple):
                step = Step(op, operands, node.width, 0, 0, 0, 0, *detail)
            else:
                step = Step(op, operands, node.width, value=detail or 0.0)
            places[node] = steps.setdefault(step, len(steps))
        program, numbers = list(steps), list[int]()
        for root in roots:
            numbers.append(len(program) - len(steps))
            target = targets.get(root.place, root.place)
            program.append(Step(_C.STEP_OUTPUT, (places[root.node],), 0, target, root.reduce))
            if root.reduce >= MAX and torch.is_grad_enabled():
                program.append(Step(_C.STEP_TIES, (len(program) - 1,), value=root.onto_zeros))
        outputs = _fused.run(
            graph, program, torch.cat(seeds) if seeds else None, [*inputs.values()]
        )
        return [outputs[number] for number in numbers]

    def run(self, roots: Sequence[Root]) -> list[Tensor]:
        """Of rewritten nodes, as [rows, width]."""
        if len(roots) == 1 and roots[0].place == EDGE and roots[0].node in self._stored:
            return [self.leaves[roots[0].node]]
        graph, targets = self._ends(roots)
        named = self._named(roots[0], graph, targets) if len(roots) == 1 else None
        return self._program(roots, graph, targets) if named is None else [named]

    def results(self, roots: Sequence[Root]) -> list[Tensor]:
        """The sum of a linear map is the map of the sum, which is taken on the nodes."""
        lasts = [_costs.bare(root.node) for root in roots]
        after = [
            isinstance(root.place, Side)
            and root.reduce <= MEAN
            and last.op == AFFINE
            and root.place.rows <= self.edges
            and _costs.in_tile(last) > 0
            for root, last in zip(roots, lasts, strict=True)
        ]
        nodes = [
            self.rewrite(n.args[0] if late else n) for n, late in zip(lasts, after, strict=True)
        ]
        if len(roots) == 1 and (end := _costs.end_of(nodes[0])) and 4 * end.rows <= self.edges:
            nodes = [self._moved(nodes[0])]
        found = self.run([r._replace(node=node) for r, node in zip(roots, nodes, strict=True)])
        for at in (at for at, late in enumerate(after) if late):
            lasts[at].evaluated = True
            weight, *bias = (self.leaves[arg][0] for arg in lasts[at].args[1:])
            found[at] = linear(found[at].to(weight.dtype), weight)
            counts = roots[at].place.degrees()[:, None]
            if bias:
                counts = counts.clamp(max=1) if roots[at].reduce == MEAN else counts
                found[at] = found[at].addcmul(counts.to(weight.dtype), bias[0])
        return found


def _of_constant(root: Root, device: torch.device) -> Tensor:
    if not isinstance(root.place, Side):
        return torch.full(root.shape, root.node.detail, dtype=root.dtype, device=device)
    counts = root.place.degrees() if root.reduce == SUM else root.place.degrees().clamp(max=1)
    column = counts.mul(root.node.detail).to(root.dtype)
    return column[:, None].repeat(1, root.node.width).view(root.shape)


def evaluate(
    roots: Sequence[Root], leaves: Leaves, edges: int, device: torch.device
) -> list[Tensor]:
    """Their places and those of their inputs have at most two sides between them."""
    if roots[0].node.op == CONSTANT:
        return [_of_constant(roots[0], device)]
    dtypes = {t.dtype for t in (*leaves.values(), *roots) if t.dtype.is_floating_point}  # type: ignore[attr-defined]
    dtype = functools.reduce(torch.promote_types, dtypes or [torch.float32])
    with (
        torch.autocast(device.type, enabled=False)
        if autocasting(device.type)
        else contextlib.nullcontext(),
        torch.set_grad_enabled(torch.is_grad_enabled() and any(r.node.varies for r in roots)),
    ):
        found = _Lowering(leaves, edges, dtype).results(roots)
        return [
            (rows if root.node.varies else rows.detach()).to(root.dtype).view(root.shape)
            for root, rows in zip(roots, found, strict=True)
        ]
