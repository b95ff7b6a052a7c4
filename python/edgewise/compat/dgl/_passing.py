"""Message passing: built-in functions on the kernels, and users' own on gathered rows."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any, cast

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._features import Featured
from edgewise.compat.dgl._kernels import TARGETS, sddmm, spmm
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.frame import _Rows, _take
from edgewise.compat.dgl.function import _Message, _Reducer
from edgewise.compat.dgl.udf import EdgeBatch, NodeBatch
from edgewise.graph import Graph

Columns = Mapping[str, Tensor]


def _call(function: Callable[[Any], Columns], batch: EdgeBatch | NodeBatch) -> Columns:
    result = function(batch)
    if not isinstance(result, Mapping):
        raise DGLError(f"a user-defined function must return a dict, got {type(result).__name__}")
    for name, rows in result.items():
        if not isinstance(rows, Tensor) or rows.shape[:1] != (len(batch),):
            got = f"shape {list(rows.shape)}" if isinstance(rows, Tensor) else type(rows).__name__
            raise DGLError(f"{name!r} must be a tensor of {len(batch)} rows, got {got}")
    return result


def _message(messages: Columns, name: str) -> Tensor:
    if name not in messages:
        raise DGLError(f"the reducer reads {name!r}, but the messages are {list(messages)}")
    return messages[name]


def on_nodes(g: Featured, side: int, nodes: Tensor | None, data: Columns, function: Any) -> Columns:
    ids = g._every(side) if nodes is None else nodes.to(g.idtype)
    return _call(function, NodeBatch(g, ids, g._relation[2 * side], data))


class Flow:
    """A graph's edges, or only `edges`, into its destinations, or only the sorted `nodes`."""

    def __init__(
        self, g: Featured, edges: Tensor | None = None, nodes: Tensor | None = None
    ) -> None:
        self.g, self.edges, self.nodes, self.graph = g, edges, nodes, g._graph
        self.data: list[Columns] = list(g._frames)
        if edges is None:
            return
        self.data[EDGE] = _Rows(g.edata, edges)
        if nodes is None:
            self.graph = g._graph.edge_subgraph(edges)
        else:
            src, dst = g._ends(edges)
            rows = torch.searchsorted(nodes, dst.long()).to(src.dtype)
            self.graph = Graph(src, rows, num_src=g._graph.num_src, num_dst=len(nodes))
            self.data[DST] = _Rows(g.dstdata, nodes)

    def _operands(self, message: _Message) -> list[Tensor]:
        places = zip(message.targets, message.fields, strict=True)
        return [self.data[TARGETS[target]][field] for target, field in places]

    def messages(self, function: Any) -> Columns:
        if isinstance(function, _Message):
            operands, targets = self._operands(function), function.targets
            if targets == "e":
                return {function.out_field: operands[0]}
            rhs = operands[1] if len(operands) > 1 else None
            out = sddmm(self.graph, function.op, operands[0], rhs, targets[0], targets[-1])
            return {function.out_field: out}
        src, dst = self.graph._storage.ends_on(self.g.device)
        edges = self.g._every(EDGE) if self.edges is None else self.edges.to(self.g.idtype)
        rows = _Rows(self.data[SRC], src), self.data[EDGE], _Rows(self.data[DST], dst)
        batch = EdgeBatch(self.g, edges, self.g._relation, *rows)
        return _call(function, batch)

    def run(self, message: Any, reducer: Any, update: Any) -> None:
        """With an `update`, only what it returns is stored."""
        if isinstance(reducer, _Reducer):
            reduced: Columns = {reducer.out_field: self._on_kernels(message, reducer)}
        else:
            reduced = self._by_degree(self.messages(message), reducer)
        if update is not None:
            data = ChainMap(cast(Any, reduced), cast(Any, self.data[DST]))
            reduced = on_nodes(self.g, DST, self.nodes, data, update)
        self.g.dstdata._write(self.nodes, reduced)

    def _on_kernels(self, message: Any, reducer: _Reducer) -> Tensor:
        """In one pass that stores no message, wherever SpMM has that message."""
        fused = isinstance(message, _Message) and message.out_field == reducer.msg_field
        lhs: Tensor | None
        rhs: Tensor | None
        if fused and message.targets == "u":
            op, lhs, rhs = "copy_lhs", self._operands(message)[0], None
        elif fused and message.targets == "ue" and message.op != "dot":
            op, (lhs, rhs) = message.op, self._operands(message)
        elif fused and message.targets == "eu" and message.op in ("add", "mul"):
            op, (rhs, lhs) = message.op, self._operands(message)
        else:
            op, lhs, rhs = "copy_rhs", None, _message(self.messages(message), reducer.msg_field)
        return spmm(self.graph, op, reducer.name, lhs, rhs)

    def _by_degree(self, messages: Columns, reducer: Any) -> Columns:
        """One call for all nodes of each in-degree, whose mail is in the order of the edge ids."""
        degrees, nodes = self.graph.in_degrees().sort(stable=True)
        degrees, nodes = degrees[degrees > 0], nodes[degrees > 0]
        depths, counts = (t.tolist() for t in torch.unique_consecutive(degrees, return_counts=True))
        if not depths:
            return {}
        order = self.graph.in_edges(nodes)
        sizes = [depth * count for depth, count in zip(depths, counts, strict=True)]
        # One gather for all buckets. The unsafe split lets a reducer write to its own mail.
        mail = {
            name: _take(t, order).unsafe_split_with_sizes(sizes) for name, t in messages.items()
        }
        results = []
        for at, bucket in enumerate(nodes.split_with_sizes(counts)):
            shape = (len(bucket), depths[at])
            mailbox = {name: torch.unflatten(parts[at], 0, shape) for name, parts in mail.items()}
            ids = (bucket if self.nodes is None else self.nodes[bucket]).to(self.g.idtype)
            batch = NodeBatch(
                self.g, ids, self.g._relation[2], _Rows(self.data[DST], bucket), mailbox
            )
            results.append(_call(reducer, batch))
        reduced = self.g.dstdata._with(self.graph.num_dst, {})
        reduced._write(nodes, {name: torch.cat([r[name] for r in results]) for name in results[0]})
        return reduced
