"""Message passing: built-in functions on the kernels, and users' own on gathered rows."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._features import Featured
from edgewise.compat.dgl._kernels import TARGETS, sddmm, spmm
from edgewise.compat.dgl._types import Place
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


def _message(messages: Mapping[str, Any], name: str) -> Any:
    if name not in messages:
        raise DGLError(f"the reducer reads {name!r}, but the messages are {list(messages)}")
    return messages[name]


def on_nodes(
    g: Featured, place: Place, nodes: Tensor | None, data: Columns, function: Any
) -> Columns:
    ids = g._every(place) if nodes is None else nodes.to(g.idtype)
    return _call(function, NodeBatch(g, ids, g._name(place), data))


def _operands(data: Sequence[Columns], message: _Message) -> list[Tensor]:
    places = zip(message.targets, message.fields, strict=True)
    return [data[TARGETS[target]][field] for target, field in places]


def builtin_messages(graph: Graph, data: Sequence[Columns], message: _Message) -> Tensor:
    """`data` is by SRC, DST and EDGE."""
    operands, targets = _operands(data, message), message.targets
    if targets == "e":
        return operands[0]
    rhs = operands[1] if len(operands) > 1 else None
    return sddmm(graph, message.op, operands[0], rhs, targets[0], targets[-1])


def on_kernels(
    graph: Graph, data: Sequence[Columns], message: _Message, reducer: _Reducer
) -> Tensor:
    """In one pass that stores no message, wherever SpMM has that message."""
    _message({message.out_field: None}, reducer.msg_field)
    lhs: Tensor | None
    rhs: Tensor | None
    if message.targets == "u":
        op, lhs, rhs = "copy_lhs", _operands(data, message)[0], None
    elif message.targets == "ue" and message.op != "dot":
        op, (lhs, rhs) = message.op, _operands(data, message)
    elif message.targets == "eu" and message.op in ("add", "mul"):
        op, (rhs, lhs) = message.op, _operands(data, message)
    else:
        op, lhs, rhs = "copy_rhs", None, builtin_messages(graph, data, message)
    return spmm(graph, op, reducer.name, lhs, rhs)


class Flow:
    """A relation's edges, or only `edges`, into its destinations, or only the sorted `nodes`."""

    def __init__(
        self, g: Featured, relation: int, edges: Tensor | None = None, nodes: Tensor | None = None
    ) -> None:
        self.g, self.edges, self.nodes, self.places = g, edges, nodes, g._places_of(relation)
        self.graph, self.etype = g._typed._relation_graph(relation), g._name(self.places[EDGE])
        self.data: list[Columns] = [g._frames[place] for place in self.places]
        if edges is None:
            return
        self.data[EDGE] = _Rows(self.data[EDGE], edges)
        if nodes is None:
            self.graph = self.graph.edge_subgraph(edges)
        else:
            src, dst = g._ends(edges, self.etype)
            rows = torch.searchsorted(nodes, dst.long()).to(src.dtype)
            self.graph = Graph(src, rows, num_src=self.graph.num_src, num_dst=len(nodes))
            self.data[DST] = _Rows(self.data[DST], nodes)

    def messages(self, function: Any) -> Columns:
        if isinstance(function, _Message):
            return {function.out_field: builtin_messages(self.graph, self.data, function)}
        src, dst = self.graph._storage.ends_on(self.g.device)
        edges = (
            self.g._every(self.places[EDGE]) if self.edges is None else self.edges.to(self.g.idtype)
        )
        rows = _Rows(self.data[SRC], src), self.data[EDGE], _Rows(self.data[DST], dst)
        return _call(function, EdgeBatch(self.g, edges, self.etype, *rows))

    def results(self, message: Any, reducer: Any, update: Any) -> Columns:
        """With an `update`, only what it returns."""
        reduced: Columns
        if not isinstance(reducer, _Reducer):
            reduced = self._by_degree(self.messages(message), reducer)
        elif isinstance(message, _Message):
            reduced = {reducer.out_field: on_kernels(self.graph, self.data, message, reducer)}
        else:
            rows = _message(self.messages(message), reducer.msg_field)
            reduced = {reducer.out_field: spmm(self.graph, "copy_rhs", reducer.name, None, rows)}
        if update is None:
            return reduced
        data = ChainMap(cast(Any, reduced), cast(Any, self.data[DST]))
        return on_nodes(self.g, self.places[DST], self.nodes, data, update)

    def run(self, message: Any, reducer: Any, update: Any) -> None:
        self.g._frames[self.places[DST]]._write(self.nodes, self.results(message, reducer, update))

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
            batch = NodeBatch(self.g, ids, self.etype[2], _Rows(self.data[DST], bucket), mailbox)
            results.append(_call(reducer, batch))
        reduced = self.g._frames[self.places[DST]]._with(self.graph.num_dst, {})
        reduced._write(nodes, {name: torch.cat([r[name] for r in results]) for name in results[0]})
        return reduced
