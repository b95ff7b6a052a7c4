"""Message passing over many relations at once.

Most nodes have edges in only a few relations. So work that is done once for a node and a relation
is done for the *pairs* of them that have an edge, and the relations never become a loop.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from edgewise import _derived, _tracing
from edgewise._arrays import DST, EDGE, SRC
from edgewise.graph import Graph, expect_graph
from edgewise.ops._attention import dot_attention
from edgewise.ops._decompose import REDUCERS
from edgewise.ops._matmul import gather_mm, segment_mm
from edgewise.ops._message import gsddmm, gspmm, sum_of_copies
from edgewise.ops._operands import lookup, per_row, promoted
from edgewise.ops._primitive import expect_tensor
from edgewise.ops._routes import plan_recorder
from edgewise.typed import TypedGraph, ids_in


class Pairs:
    """The nodes of one side, each with each relation that it has edges in, sorted by relation."""

    def __init__(self, types: Tensor, nodes: Tensor, relations: int, count: int) -> None:
        if types.is_cpu:
            distinct, self.of_edge = Graph(
                types, nodes, num_src=relations, num_dst=count
            ).coalesce()
            self.types, self.nodes = distinct.edges()
        else:
            codes, self.of_edge = (types.long() * count + nodes).unique(return_inverse=True)  # type: ignore[no-untyped-call]
            self.types, self.nodes = codes // max(count, 1), codes % max(count, 1)
        starts = torch.arange(relations + 1, dtype=self.types.dtype, device=types.device)
        self.lengths = torch.searchsorted(self.types, starts).diff()
        # With an edge from each pair to its node.
        own = torch.arange(len(self.nodes), dtype=self.nodes.dtype, device=types.device)
        self.graph = Graph(own, self.nodes, num_src=len(own), num_dst=count)

    def __len__(self) -> int:
        return self.graph.num_src

    def spread(self, rows: Tensor) -> Tensor:
        """From a row for each node, one for each pair."""
        return sum_of_copies(self.graph, rows, DST, EDGE)

    def total(self, rows: Tensor) -> Tensor:
        """For each node, the sum of its pairs' rows."""
        return sum_of_copies(self.graph, rows, SRC, DST)

    def times(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """Each pair's row times its relation's matrix."""
        return segment_mm(rows, matrices, self.lengths)


class Relations:
    """A graph's edges with the relation of each. Edges keep their ids in every graph made here."""

    def __init__(self, graph: Graph, types: Tensor, count: int) -> None:
        # Not the graph itself, which holds on to this.
        self._ends = [ends.to(types.device) for ends in graph._storage.arrays("ends")]
        self._counts = graph.num_src, graph.num_dst
        self.types, self.count = types, count
        self._graphs: dict[tuple[bool, bool], Graph] = {}

    def _pairs(self, side: int) -> Pairs:
        with _derived.unseen():
            return Pairs(self.types.int(), self._ends[side], self.count, self._counts[side])

    @cached_property
    def sources(self) -> Pairs:
        return self._pairs(SRC)

    @cached_property
    def destinations(self) -> Pairs:
        return self._pairs(DST)

    def graph(self, *, from_pairs: bool = False, to_pairs: bool = False) -> Graph:
        """The edges, with either end a pair in place of a node."""
        if (key := (from_pairs, to_pairs)) not in self._graphs:
            sides = [self.sources if from_pairs else None, self.destinations if to_pairs else None]
            src, dst = (
                (self._ends[at], self._counts[at]) if p is None else (p.of_edge, len(p))
                for at, p in enumerate(sides)
            )
            with _derived.unseen():
                self._graphs[key] = Graph(src[0], dst[0], num_src=src[1], num_dst=dst[1])
        return self._graphs[key]

    def convolve(
        self, x: Tensor, weight: Tensor, edge_weight: Tensor | None, reduce: str
    ) -> Tensor:
        op = "copy_lhs" if edge_weight is None else "mul"
        sums = gspmm(self.graph(to_pairs=True), op, reduce, x, edge_weight)
        return self.destinations.total(self.destinations.times(sums, weight))

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, for_keys: Tensor, for_values: Tensor
    ) -> Tensor:
        """Dot attention, with keys and values mapped by [relations, heads, in, out] matrices."""
        operands = (key, for_keys), (value, for_values)
        key, value = (self.sources.times(self.sources.spread(x), w) for x, w in operands)
        out: Tensor = dot_attention(self.graph(from_pairs=True), *promoted((query, key, value)))
        return out


def relations_in(graph: TypedGraph) -> Relations:
    count = len(graph._schema.relations)
    return graph._kept("relations", lambda: Relations(graph.flat, graph._type_ids(EDGE), count))


def are_known(types: Tensor) -> bool:
    """False if a traced program or a plan may get other types, and so another number of pairs."""
    return not _tracing.is_tracing() and not ((plan := plan_recorder()) and plan.varies(types))


def relations_of(graph: Graph, types: Tensor, count: int) -> Relations:
    """A graph keeps those of the last `types` that it was used with."""
    expect_graph(graph)
    expect_tensor("etypes", types)
    known: Relations | None = graph._storage.relations
    with _derived.unseen():
        types = _tracing.unwrapped(types)
        if (
            known is None
            or (known.count, known.types.device) != (count, types.device)
            or not torch.equal(known.types, types)
        ):
            if ids_in("etypes", types, count).shape != (graph.num_edges,):
                raise ValueError(f"etypes must have {graph.num_edges} entries, got {len(types)}")
            known = graph._storage.relations = Relations(graph, types.clone(), count)
    return known


def typed_spmm(
    g: Graph,
    x: Tensor,
    weight: Tensor,
    etypes: Tensor,
    edge_weight: Tensor | None = None,
    reduce: str = "sum",
) -> Tensor:
    """For each destination, the sum over the relations `r` of `reduce(x[u]) @ weight[r]`.

    `reduce` goes over the sources `u` of the destination's in-edges in that relation. For a
    `TypedGraph`, pass its `flat`, `join_nodes(features)` and `relation_ids()` as `g`, `x` and
    `etypes`.

    Args:
        g: The graph to pass messages on. It may be bipartite.
        x: The sources' features, `[sources, in]`. For matrices that are block diagonal,
            `[sources, blocks, in]`.
        weight: Each relation's matrix, `[relations, in, out]`. For matrices that are block
            diagonal, `[relations, blocks, in, out]`.
        etypes: Each edge's relation, from 0 to `relations - 1`, `[edges]`. They may come in any
            order.
        edge_weight: A factor for each edge's `x[u]`, `[edges]`. `None` weights all edges by 1.
        reduce: How to combine a destination's messages in one relation: `"sum"` or `"mean"`.

    Returns:
        A row for each destination, `[destinations, out]`, or `[destinations, blocks, out]`. A node
            with no in-edge gets 0.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> x, weight = torch.randn(3, 8), torch.randn(2, 8, 16)
        >>> ew.ops.typed_spmm(g, x, weight, torch.tensor([0, 1, 1, 0])).shape
        torch.Size([3, 16])
    """
    lookup("reduce", {"sum": 0, "mean": 1}, reduce)
    expect_tensor("weight", weight)
    if are_known(etypes):
        return relations_of(g, etypes, len(weight)).convolve(x, weight, edge_weight, reduce)
    rows = gsddmm(g, "copy_lhs" if edge_weight is None else "mul", x, edge_weight, "u", "e")
    if reduce == "mean":
        codes = g._storage.ends_on(x.device)[DST] * len(weight) + etypes
        sizes = codes.new_zeros(g.num_dst * len(weight)).index_add(0, codes, torch.ones_like(codes))
        rows = rows / per_row(sizes[codes], rows)
    return sum_of_copies(g, gather_mm(rows, weight, idx_b=etypes), EDGE, DST)


def _source_table(g: TypedGraph, lhs: Mapping[Any, Tensor]) -> tuple[Tensor, tuple[int, ...]]:
    """The sources' tensors as one, each only once; and where each relation's starts in that."""
    schema, starts, tensors, total = g._schema, dict[int, int](), list[Tensor](), 0
    own = g._numbered("lhs", {k: v for k, v in lhs.items() if k not in schema.types[SRC]}, EDGE)
    by_relation = []
    for at, relation in enumerate(schema.relations):
        rows, count = own.get(at, lhs.get(relation[0])), g._counts[SRC][schema.ends[at][SRC]]
        if not isinstance(rows, Tensor):
            raise ValueError(f"lhs must have a tensor for {relation[0]!r} or for {relation}")
        shape = (count, *(tensors[0] if tensors else rows).shape[1:])
        if rows.shape != shape:
            raise ValueError(
                f"lhs must have shape {list(shape)} for {relation}, got {list(rows.shape)}"
            )
        if id(rows) not in starts:
            starts[id(rows)], total = total, total + count
            tensors.append(rows)
        by_relation.append(starts[id(rows)])
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0], tuple(by_relation)


def multi_gspmm(
    g: TypedGraph,
    op: str,
    reduce: str,
    lhs: Mapping[Any, Tensor] | None,
    rhs: Mapping[Any, Tensor] | None = None,
    *,
    across: str | None = None,
) -> dict[str, Tensor]:
    """`gspmm` over all the relations of a typed graph.

    An edge `e` from `u` has the message `op(lhs[u], rhs[e])`. The operands broadcast after their
    first dimension.

    Args:
        g: The typed graph to pass messages on.
        op: How to make a message: `"copy_lhs"`, `"copy_rhs"`, `"add"`, `"sub"`, `"mul"` or `"div"`.
        reduce: How to combine messages: `"sum"`, `"mean"`, `"max"` or `"min"`.
        lhs: A tensor for each source type, `[sources, ...]`. A relation may have one of its own,
            which it uses in place of its type's. All have rows of one shape. It may be `None` for
            `"copy_rhs"`.
        rhs: A tensor for each relation, `[edges, ...]`. All have rows of one shape. It may be
            `None` for `"copy_lhs"`.
        across: How to combine the relations. With `None`, `reduce` goes over all of a node's
            in-edges together. With `"sum"` or `"mean"`, it goes over each relation's, and those
            results are then added or averaged. The mean counts every relation into the node's type,
            even one in which the node has no edge.

    Returns:
        A dict by destination type. Each tensor is `[destinations, ...]`, in the operands' broadcast
            shape. A node with no in-edge gets 0.

    Examples:
        >>> g = ew.TypedGraph({("user", "rates", "film"): ([0, 1, 2], [0, 1, 1])})
        >>> users = torch.tensor([1.0, 2.0, 4.0])
        >>> ew.ops.multi_gspmm(g, "copy_lhs", "mean", {"user": users}, across="sum")["film"]
        tensor([1., 3.])
    """
    if not isinstance(g, TypedGraph):
        raise TypeError(f"the graph must be an edgewise.TypedGraph, got {type(g).__name__}")
    lookup("reduce", REDUCERS, reduce)
    mean = across is not None and lookup("across", {"sum": 0, "mean": 1}, across)
    pairs = relations_in(g).destinations if across and reduce != "sum" else None
    x, starts = (None, None) if op == "copy_rhs" else _source_table(g, lhs or {})
    rows = g.flat.num_src if x is None else len(x)

    def edges() -> Graph:
        src, dst = g.flat.edges()
        src = src if starts is None else g._local_ends()[SRC] + g._shifts(SRC, starts)
        if pairs is None:
            return Graph(src, dst, num_src=rows, num_dst=g.flat.num_dst)
        return Graph(src, pairs.of_edge, num_src=rows, num_dst=len(pairs))

    graph = g._kept(("table", starts, rows, pairs is None), edges)
    out = gspmm(graph, op, reduce, x, None if op == "copy_lhs" else g.join_edges(rhs or {}))
    out = out if pairs is None else pairs.total(out)
    if mean:
        out = out / per_row(relations_into(g).to(out.device), out)
    return g.split_nodes(out, "dst")


def relations_into(g: TypedGraph) -> Tensor:
    """For each destination, how many relations lead to its type, and at least 1."""

    def count() -> Tensor:
        into = torch.tensor([dst for _, dst in g._schema.ends], device=g.device)
        return into.bincount(minlength=len(g._counts[DST])).clamp(min=1)[g._type_ids(DST)]

    return g._kept("relations into", count)
