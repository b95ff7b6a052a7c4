"""Graphs with several types of nodes and edges.

A typed graph has two forms, and makes either from the other on first need: a `Graph` for each
relation, and one *flat* `Graph` of everything, whose nodes are numbered type after type and whose
edges relation after relation. Work on all relations uses the flat one, so its cost does not grow
with their number.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from edgewise import _C, _arrays, _tracing
from edgewise import graph as _untyped
from edgewise._arrays import DST, EDGE, SRC, Ids, as_count, as_ids
from edgewise._schema import Relation, Schema, as_relation
from edgewise.graph import Graph, side_of

__all__ = ["TypedGraph"]

_PICKLE_VERSION = 1
_T = TypeVar("_T")
Side = Literal["src", "dst"]
Key = str | Relation
# By SRC, DST and EDGE: how many each type has.
Counts = Sequence[Sequence[int]]


def expect_mapping(name: str, given: object, of: str) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict by {of}, got {type(given).__name__}")


def ids_in(name: str, ids: Ids, count: int) -> Tensor:
    """Checked to be a list of ids below `count`."""
    found = as_ids(name, ids)
    if found.dim() != 1:
        raise ValueError(f"{name} must be a list of ids, got shape {list(found.shape)}")
    if len(found) and not (found.min() >= 0 and found.max() < count):
        at = int(((found < 0) | (found >= count)).nonzero()[0])
        raise ValueError(f"{name}[{at}] must be in [0, {count}), got {int(found[at])}")
    return found


def _each(values: Sequence[int], counts: Sequence[int], like: Graph) -> Tensor:
    """Each value as often as its count says."""
    listed = torch.tensor([values, counts], dtype=like.idtype, device=like.device)
    return listed[0].repeat_interleave(listed[1], output_size=sum(counts))


class TypedGraph:
    """A graph whose nodes and edges have types. Like a `Graph`, it never changes.

    Each edge belongs to a *relation*, which is a triple of names: the source's type, the edge's
    type and the destination's type. Nodes are numbered from 0 within their type, and edges within
    their relation. `graph[relation]` gives one relation's edges as a `Graph`. A method that takes a
    relation also takes its edge type alone, if no other relation has that.

    The *flat* graph, `graph.flat`, has all nodes and edges in one `Graph`. There the nodes are
    numbered type after type, and the edges relation after relation.

    With `num_src` and `num_dst` in place of `num_nodes`, the graph is bipartite. Each type's
    sources and destinations are then separate sets of nodes, as in the graphs that a sampler makes
    for each layer.

    Args:
        edges: A dict from each relation to a pair, of its sources and its destinations. Each of the
            two is a list of ids, `[edges]`. There must be at least one relation.
        num_nodes: A dict from node types to their numbers of nodes. For a type that is left out,
            the number is one more than its largest id.
        num_src: For a bipartite graph, the same for the sources of each type.
        num_dst: For a bipartite graph, the same for the destinations of each type.

    Raises:
        ValueError: If an id is out of range, if the ids are on several devices, or if `num_nodes`
            comes with `num_src` or `num_dst`.

    Examples:
        >>> g = ew.TypedGraph({("user", "rates", "film"): ([0, 0, 1], [0, 1, 1])}, {"user": 3})
        >>> g.num_nodes
        {'user': 3, 'film': 2}
        >>> g["rates"]
        Graph(num_src=3, num_dst=2, num_edges=3)
    """

    _schema: Schema
    _counts: Counts
    _flat: Graph | None = None
    _graphs: dict[int, Graph]  # by relation
    _derived: dict[Any, Any]  # what was worked out from the edges
    # For a batch, by SRC, DST and EDGE, [types, parts]: how many each part has.
    _parts: Sequence[Tensor] | None = None

    def __init__(
        self,
        edges: Mapping[Relation, tuple[Ids, Ids]],
        num_nodes: Mapping[str, int] | None = None,
        *,
        num_src: Mapping[str, int] | None = None,
        num_dst: Mapping[str, int] | None = None,
    ) -> None:
        expect_mapping("edges", edges, "relation")
        bipartite = num_src is not None or num_dst is not None
        if bipartite and num_nodes is not None:
            raise ValueError("give num_nodes, or num_src and num_dst, but not both")
        if not edges:
            raise ValueError("edges must have at least one relation, got none")
        given = [_read_counts("num_src", num_src), _read_counts("num_dst", num_dst)]
        given = given if bipartite else [_read_counts("num_nodes", num_nodes)] * 2
        counts = list(map(dict, given)) if bipartite else [dict(given[0])] * 2
        lists = {as_relation(key): _read_ends(key, ends) for key, ends in edges.items()}
        for relation, side in itertools.product(lists, (SRC, DST)):
            if (name := relation[2 * side]) not in given[side]:
                used = _tracing.count_from(lists[relation][side], "num_nodes")
                counts[side][name] = max(counts[side].get(name, 0), used)
        schema = Schema(counts[SRC], counts[DST] if bipartite else None, lists)
        graphs = [
            relation_graph(
                relation, *ends, counts[SRC][relation[0]], counts[DST][relation[2]], bipartite
            )
            for relation, ends in lists.items()
        ]
        if len(kinds := {graph.device for graph in graphs}) > 1:
            raise ValueError(f"all ids must be on one device, got {sorted(map(str, kinds))}")
        if any(graph.idtype is torch.int64 and graph.num_edges for graph in graphs):
            graphs = [graph._replace(idtype=torch.int64) for graph in graphs]
        elif any(graph.idtype is torch.int32 for graph in graphs):
            graphs = [graph._replace(idtype=torch.int32) for graph in graphs]
        made = self._of_relations(schema, [list(side.values()) for side in counts], graphs)
        vars(self).update(vars(made))

    @classmethod
    def from_flat(
        cls,
        graph: Graph,
        node_type_ids: Ids,
        edge_type_ids: Ids,
        node_types: Sequence[str],
        edge_types: Sequence[str],
    ) -> tuple[TypedGraph, dict[str, Tensor], dict[Relation, Tensor]]:
        """Makes a typed graph from a `Graph` and the types of its nodes and edges.

        Each triple of types that has an edge becomes a relation.

        Args:
            graph: A graph with one set of nodes, and at least one edge.
            node_type_ids: Each node's type, as a position in `node_types`, `[nodes]`.
            edge_type_ids: Each edge's type, as a position in `edge_types`, `[edges]`.
            node_types: The names of the node types, each once.
            edge_types: The names of the edge types.

        Returns:
            The typed graph, and two dicts that lead back to `graph`. The first has, for each node
            type, the ids of its nodes in `graph`, `[nodes of the type]`. The second has, for each
            relation, the ids of its edges in `graph`, `[edges of the relation]`.

        Examples:
            >>> g, names = ew.Graph([0, 2], [1, 1]), ["user", "film"]
            >>> typed, nodes, _ = ew.TypedGraph.from_flat(g, [0, 1, 0], [0, 0], names, ["rates"])
            >>> nodes
            {'user': tensor([0, 2]), 'film': tensor([1])}
        """
        _untyped.expect_graph(graph)
        of_node = _read_types("node_type_ids", node_type_ids, graph.num_nodes, len(node_types))
        of_edge = _read_types("edge_type_ids", edge_type_ids, graph.num_edges, len(edge_types))
        if not graph.num_edges or len(set(node_types)) < len(node_types):
            raise ValueError("from_flat needs at least one edge, and each node type's name once")
        src, dst = (of_node.to(graph.device)[ends] for ends in graph.edges())
        count = len(node_types)
        codes, of_edge = ((of_edge.to(src) * count + src) * count + dst).unique(return_inverse=True)  # type: ignore[no-untyped-call]
        named = [
            (
                node_types[code // count % count],
                edge_types[code // count**2],
                node_types[code % count],
            )
            for code in codes.tolist()
        ]
        schema = Schema(node_types, None, dict.fromkeys(named))
        of_edge = of_edge.new_tensor([schema.relation(relation) for relation in named])[of_edge]
        typed, orders = cls._grouping(schema, graph, (of_node, of_node, of_edge))
        return typed, typed.split_nodes(orders[SRC]), typed.split_edges(orders[EDGE])

    @property
    def node_types(self) -> list[str]:
        """The names of the node types, in the order of the flat graph."""
        return list(dict.fromkeys(itertools.chain(*self._schema.types)))

    @property
    def relations(self) -> list[Relation]:
        """The relations, in the order of the flat graph."""
        return list(self._schema.relations)

    @property
    def num_src(self) -> dict[str, int]:
        """The number of sources of each type."""
        return self._by_type(SRC, self._counts[SRC])

    @property
    def num_dst(self) -> dict[str, int]:
        """The number of destinations of each type."""
        return self._by_type(DST, self._counts[DST])

    @property
    def num_nodes(self) -> dict[str, int]:
        """The number of nodes of each type.

        Raises:
            ValueError: If the graph is bipartite. Use `num_src` or `num_dst` then.
        """
        if self.is_bipartite:
            raise ValueError("a bipartite graph has no num_nodes: use num_src or num_dst")
        return self.num_src

    @property
    def num_edges(self) -> dict[Relation, int]:
        """The number of edges of each relation."""
        return self._by_type(EDGE, self._counts[EDGE])

    @property
    def is_bipartite(self) -> bool:
        """Whether a type's sources and destinations are separate sets of nodes."""
        return self._schema.bipartite

    @property
    def idtype(self) -> torch.dtype:
        """The dtype of the ids that this graph returns: `torch.int32` or `torch.int64`."""
        return self._any().idtype

    @property
    def device(self) -> torch.device:
        """The device of the ids that this graph returns."""
        return self._any().device

    @property
    def flat(self) -> Graph:
        """All nodes and edges as one `Graph`, on which every operator works.

        Its nodes are numbered type after type, and its edges relation after relation.
        """
        if self._flat is None:
            with _arrays.ordinary():
                self._flat = self._flattened()
        return self._flat

    def __getitem__(self, relation: Key) -> Graph:
        """Gives one relation's edges, as in `graph["rates"]`.

        Args:
            relation: The relation. Its edge type is enough if no other relation has that.

        Returns:
            A `Graph` whose ids are counted within the two node types. It is bipartite if those
            types differ, or if this graph is bipartite.
        """
        return self._relation_graph(self._schema.relation(relation))

    def to(self, device: torch.device | str) -> TypedGraph:
        """Gives the same graph on another device.

        Args:
            device: The device, such as `"cpu"` or `"cuda"`.

        Returns:
            A typed graph with the same edges, which returns its ids on `device`.
        """
        return self._mapped(lambda graph: graph.to(device))

    def node_type_ids(self, side: Side = "src") -> Tensor:
        """Gives the type of each node of the flat graph.

        Args:
            side: `"src"` for the sources, or `"dst"` for the destinations. It matters only if the
                graph is bipartite.

        Returns:
            Each node's type as a position in `node_types`, `[nodes]`. In a bipartite graph it is a
            position among the keys of `num_src` or of `num_dst`.
        """
        return self._type_ids(side_of("side", side)).clone()

    def relation_ids(self) -> Tensor:
        """Gives the relation of each edge of the flat graph.

        Returns:
            Each edge's relation as a position in `relations`, `[edges]`.
        """
        return self._type_ids(EDGE).clone()

    def join_nodes(self, features: Mapping[str, Tensor], side: Side = "src") -> Tensor:
        """Joins a tensor for each node type into one tensor for the flat graph.

        Args:
            features: A dict from node types to tensors, each `[nodes of the type, ...]`. The shapes
                must agree after the first dimension. Only a type with no nodes may be left out.
            side: `"src"` if the rows are the sources', or `"dst"` if they are the destinations'. It
                matters only if the graph is bipartite.

        Returns:
            The rows, type after type, `[nodes, ...]`.
        """
        return self._join(features, side_of("side", side))

    def join_edges(self, features: Mapping[Any, Tensor]) -> Tensor:
        """Joins a tensor for each relation into one tensor for the flat graph.

        Args:
            features: A dict from relations to tensors, each `[edges of the relation, ...]`. The
                shapes must agree after the first dimension. Only a relation with no edges may be
                left out.

        Returns:
            The rows, relation after relation, `[edges, ...]`.
        """
        return self._join(features, EDGE)

    def split_nodes(self, rows: Tensor, side: Side = "dst") -> dict[str, Tensor]:
        """Splits a tensor for the flat graph's nodes by type. This undoes `join_nodes`.

        Args:
            rows: A row for each node of the flat graph, `[nodes, ...]`.
            side: `"src"` if the rows are the sources', or `"dst"` if they are the destinations'. It
                matters only if the graph is bipartite. The default suits a layer's output, whereas
                that of `join_nodes` suits its input.

        Returns:
            A dict from node types to views of `rows`, each `[nodes of the type, ...]`.
        """
        return self._split(rows, side_of("side", side))

    def split_edges(self, rows: Tensor) -> dict[Relation, Tensor]:
        """Splits a tensor for the flat graph's edges by relation. This undoes `join_edges`.

        Args:
            rows: A row for each edge of the flat graph, `[edges, ...]`.

        Returns:
            A dict from relations to views of `rows`, each `[edges of the relation, ...]`.
        """
        return self._split(rows, EDGE)

    def subgraph(self, nodes: Mapping[str, Ids]) -> tuple[TypedGraph, dict[Relation, Tensor]]:
        """Keeps some nodes, and the edges among them.

        The nodes of each type are numbered as listed.

        Args:
            nodes: A dict from node types to the nodes to keep, `[listed]`, each at most once. A
                type that is left out keeps no node.

        Returns:
            The subgraph, and a dict from each relation to the ids that its edges have in this
            graph, `[kept]`.

        Raises:
            ValueError: If the graph is bipartite.
        """
        if self.is_bipartite:
            raise ValueError("subgraph needs a graph that is not bipartite")
        ids, counts = self._flat_ids("nodes", nodes, SRC)
        try:
            graph, edges = self.flat.subgraph(ids)
        except ValueError:
            for name, own in nodes.items():
                if len(listed := as_ids(name, own)) > len(listed.unique()):  # type: ignore[no-untyped-call]
                    raise ValueError(f"nodes[{name!r}] must list each node once") from None
            raise
        bounds = edges.new_tensor(self._bounds(EDGE))
        lengths = torch.searchsorted(edges, bounds).diff().tolist()
        part = self._of_flat(self._schema, (counts, counts, lengths), graph)
        return part, part.split_edges(edges - _each(self._bounds(EDGE)[:-1], lengths, graph))

    def edge_subgraph(self, edges: Mapping[Any, Ids]) -> TypedGraph:
        """Keeps some edges, and all the nodes.

        Args:
            edges: A dict from relations to the ids of the edges to keep, `[listed]`. A relation
                that is left out keeps no edge.

        Returns:
            A typed graph with the same nodes and relations. Its edges are numbered as listed.
        """
        ids, lengths = self._flat_ids("edges", edges, EDGE)
        return self._of_flat(
            self._schema, (*self._counts[:2], lengths), self.flat.edge_subgraph(ids)
        )

    def select(self, relations: Iterable[Key]) -> TypedGraph:
        """Keeps some relations, and the node types that they join.

        Args:
            relations: One or more relations, each once.

        Returns:
            A typed graph with only those relations, in that order. Nodes and edges keep their ids.
        """
        chosen = tuple(map(self._schema.relation, relations))
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError("relations must list one or more relations, each once")
        return self._selected(chosen, sources_first=False)

    def reverse(self) -> TypedGraph:
        """Turns every edge round.

        Returns:
            A typed graph in which each edge has the same id and edge type. So the relation
            `("user", "rates", "film")` becomes `("film", "rates", "user")`.
        """
        made = self._mapped(Graph.reverse)
        made._schema = self._schema.reversed()
        made._counts = [self._counts[at] for at in (DST, SRC, EDGE)]
        made._parts = self._parts and [self._parts[at] for at in (DST, SRC, EDGE)]
        return made

    def batch_num_nodes(self) -> dict[str, Tensor]:
        """Counts the nodes of each type in each graph of a batch that `ew.batch` made.

        For bipartite graphs it counts the destinations.

        Returns:
            A dict from node types to counts, `[graphs]`. A graph that is not a batch counts as a
            batch of one.
        """
        return self._by_type(DST, self._part_sizes()[DST].to(self.device, self.idtype, copy=True))

    def batch_num_edges(self) -> dict[Relation, Tensor]:
        """Counts the edges of each relation in each graph of a batch that `ew.batch` made.

        Returns:
            A dict from relations to counts, `[graphs]`. A graph that is not a batch counts as a
            batch of one.
        """
        return self._by_type(EDGE, self._part_sizes()[EDGE].to(self.device, self.idtype, copy=True))

    def __repr__(self) -> str:
        nodes = f"num_src={self.num_src}, num_dst" if self.is_bipartite else "num_nodes"
        return f"TypedGraph({nodes}={self.num_dst}, num_edges={self.num_edges})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "schema": self._schema.fields(),
            "counts": [list(counts) for counts in self._counts],
            # One of the two forms: for a single relation, its own graph.
            "graph": self._relation_graph(0) if len(self._schema.relations) == 1 else self.flat,
            "parts": self._parts and [sizes.tolist() for sizes in self._parts],
            "attributes": {name: value for name, value in vars(self).items() if name[0] != "_"},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise ValueError(
                f"this typed graph was saved in format {state['version']}, and this release of "
                f"edgewise reads format {_PICKLE_VERSION}: upgrade edgewise"
            )
        schema, counts, graph = Schema(*state["schema"]), state["counts"], state["graph"]
        if len(schema.relations) == 1:
            made = self._of_relations(schema, counts, [graph])
        else:
            made = self._of_flat(schema, counts, graph)
        made._parts = state["parts"] and [torch.tensor(s, device="cpu") for s in state["parts"]]
        vars(self).update(vars(made), **state["attributes"])

    @classmethod
    def _of_relations(cls, schema: Schema, counts: Counts, graphs: Sequence[Graph]) -> TypedGraph:
        made = cls.__new__(cls)
        made._schema, made._graphs, made._derived = schema, dict(enumerate(graphs)), {}
        made._counts = counts[SRC], counts[DST], [graph.num_edges for graph in graphs]
        return made

    @classmethod
    def _of_flat(cls, schema: Schema, counts: Counts, flat: Graph) -> TypedGraph:
        made = cls.__new__(cls)
        made._schema, made._counts, made._flat = schema, counts, flat
        made._graphs, made._derived = {}, {}
        return made

    @classmethod
    def _grouping(
        cls, schema: Schema, graph: Graph, types: Sequence[Tensor]
    ) -> tuple[TypedGraph, list[Tensor]]:
        """From the types of `graph`'s sources, destinations and edges; and their new orders."""
        groups = [
            Graph(ids, torch.zeros_like(ids), num_src=len(schema.names(at)), num_dst=1).csr()
            for at, ids in enumerate(types)
        ]
        orders = [order.to(graph.device, graph.idtype) for _, _, order in groups]
        src, dst = (
            inverse(orders[side])[ends[orders[EDGE]]] for side, ends in enumerate(graph.edges())
        )
        counts = [offsets.diff().tolist() for offsets, _, _ in groups]
        return cls._of_flat(schema, counts, _flat_graph(schema, counts, src, dst)), orders

    def _any(self) -> Graph:
        return self._graphs[0] if self._flat is None else self._flat

    def _mapped(self, change: Callable[[Graph], Graph]) -> TypedGraph:
        """With each edge where it was."""
        if self._flat is not None and len(self._schema.relations) > 1:
            made = self._of_flat(self._schema, self._counts, change(self._flat))
        else:
            made = self._of_relations(self._schema, self._counts, list(map(change, self._each())))
        made._parts = self._parts
        return made

    def _selected(self, chosen: tuple[int, ...], sources_first: bool) -> TypedGraph:
        return self._kept((chosen, sources_first), lambda: self._part(chosen, sources_first))

    def _part(self, chosen: tuple[int, ...], sources_first: bool) -> TypedGraph:
        schema, kept = self._schema.selection(chosen, sources_first)
        counts = [[self._counts[at][t] for t in kept[at]] for at in (SRC, DST, EDGE)]
        if len(chosen) == 1 or self._flat is None:
            made = self._of_relations(schema, counts, list(map(self._relation_graph, chosen)))
        else:
            made = self._of_flat(schema, counts, self.flat)  # until it has its own
            moves = [self._bounds(EDGE)[r] - made._bounds(EDGE)[at] for at, r in enumerate(chosen)]
            edges = made._shifts(SRC, moves)
            edges += torch.arange(len(edges), device=edges.device)
            src, dst = (
                ends[edges] + made._shifts(at) for at, ends in enumerate(self._local_ends())
            )
            made._flat = _flat_graph(schema, counts, src, dst)
        made._parts = self._parts and [self._parts[at][kept[at]] for at in (SRC, DST, EDGE)]
        return made

    def _unbatched(self) -> TypedGraph:
        """The same edges, as a single graph."""
        made = self._mapped(lambda g: g._replace(parts=None, renumbered=g.is_bipartite))
        made._parts = None
        return made

    def _each(self) -> list[Graph]:
        return [self._relation_graph(at) for at in range(len(self._schema.relations))]

    def _kept(self, key: Any, make: Callable[[], _T]) -> _T:
        if _tracing.is_tracing():
            return make()
        if key not in self._derived:
            with _arrays.ordinary():
                self._derived[key] = make()
        kept: _T = self._derived[key]
        return kept

    def _bounds(self, target: int) -> list[int]:
        """Where each type starts in the flat graph, and the last one ends."""
        key = ("bounds", target)
        if key not in self._derived:
            self._derived[key] = [0, *itertools.accumulate(self._counts[target])]
        bounds: list[int] = self._derived[key]
        return bounds

    def _type_ids(self, target: int) -> Tensor:
        counts = self._counts[target]
        return self._kept(("types", target), lambda: _each(range(len(counts)), counts, self._any()))

    def _shifts(self, side: int, starts: Sequence[int] | None = None) -> Tensor:
        """For each edge, where the type of that end starts."""
        if starts is None:
            starts = [self._bounds(side)[ends[side]] for ends in self._schema.ends]
        return _each(starts, self._counts[EDGE], self._any())

    def _is_own_relation(self) -> bool:
        return all(len(counts) == 1 for counts in self._counts)

    def _flattened(self) -> Graph:
        if self._is_own_relation():
            return self._graphs[0]
        as_count("the number of nodes of all types", max(map(sum, self._counts[:2])))
        like, lists = self._any(), [graph._storage.arrays("ends") for graph in self._each()]
        src, dst = (
            torch.cat([ends[side] for ends in lists]).to(like.device) + self._shifts(side)
            for side in (SRC, DST)
        )
        return _flat_graph(self._schema, self._counts, src, dst)

    def _local_ends(self) -> list[Tensor]:
        """Those of the flat graph, counted within their types."""
        return self._kept(
            "local ends",
            lambda: [ends - self._shifts(side) for side, ends in enumerate(self.flat.edges())],
        )

    def _relation_graph(self, at: int) -> Graph:
        if at not in self._graphs:
            if self._is_own_relation():
                return self.flat
            (start, stop), (s, d) = self._bounds(EDGE)[at : at + 2], self._schema.ends[at]
            with _arrays.ordinary():
                src, dst = (ends[start:stop] for ends in self._local_ends())
                counts = self._counts[SRC][s], self._counts[DST][d]
                relation = self._schema.relations[at]
                self._graphs[at] = relation_graph(relation, src, dst, *counts, self.is_bipartite)
        return self._graphs[at]

    def _by_type(self, target: int, values: Iterable[_T]) -> dict[Any, _T]:
        return dict(zip(self._schema.names(target), values, strict=True))

    def _numbered(self, name: str, given: Mapping[Any, _T], target: int) -> dict[int, _T]:
        expect_mapping(name, given, "relation" if target == EDGE else "node type")
        found = {self._schema.number(key, target): value for key, value in given.items()}
        if len(found) < len(given):
            raise ValueError(f"{name} names a relation twice, in {list(given)}")
        return dict(sorted(found.items()))

    def _flat_ids(self, name: str, ids: Mapping[Any, Ids], target: int) -> tuple[Tensor, list[int]]:
        """Checked ids by type as the flat graph's, on the host, and how many each type has."""
        names, bounds = self._schema.names(target), self._bounds(target)
        parts, lengths = [torch.empty(0, dtype=torch.int64, device="cpu")], [0] * len(names)
        for at, own in self._numbered(name, ids, target).items():
            own = ids_in(f"{name}[{names[at]!r}]", own, self._counts[target][at])
            parts.append(own.cpu() + bounds[at])
            lengths[at] = len(own)
        return torch.cat(parts), lengths

    def _join(self, features: Mapping[Any, Tensor], target: int) -> Tensor:
        found, names = self._numbered("features", features, target), self._schema.names(target)
        first = next(iter(found.values()), None)
        for at, count in enumerate(self._counts[target]):
            if at not in found and (count or first is None):
                raise ValueError(f"features lacks {names[at]!r}, which has {count} rows")
            rows = found.get(at, first)
            if not isinstance(rows, Tensor) or not isinstance(first, Tensor):
                raise TypeError(f"features[{names[at]!r}] must be a tensor, got {type(rows)}")
            if at in found and rows.shape != (count, *first.shape[1:]):
                raise ValueError(
                    f"features[{names[at]!r}] must have shape {[count, *first.shape[1:]]}, "
                    f"got {list(rows.shape)}"
                )
        return torch.cat(list(found.values())) if len(found) > 1 else found.popitem()[1]

    def _split(self, rows: Tensor, target: int) -> dict[Any, Tensor]:
        counts = self._counts[target]
        if rows.shape[:1] != (sum(counts),):
            raise ValueError(f"expected {sum(counts)} rows, got shape {list(rows.shape)}")
        # Each part is then free to be changed in place, as a layer's own result is.
        parts = rows.unsafe_split_with_sizes(list(counts)) if len(counts) > 1 else [rows]
        return self._by_type(target, parts)

    def _part_sizes(self) -> Sequence[Tensor]:
        return self._parts or [torch.tensor(c, device="cpu")[:, None] for c in self._counts]


def inverse(order: Tensor) -> Tensor:
    """Of a permutation."""
    ranks = torch.empty_like(order)
    ranks[order] = torch.arange(len(order), dtype=order.dtype, device=order.device)
    return ranks


def relation_graph(
    relation: Relation, src: Tensor, dst: Tensor, num_src: int, num_dst: int, bipartite: bool
) -> Graph:
    try:
        if relation[0] == relation[2] and not bipartite:
            return Graph(src, dst, num_src)
        graph = Graph(src, dst, num_src=num_src, num_dst=num_dst)
    except ValueError as error:
        raise ValueError(f"in {relation}, {error}") from None
    graph._renumbered = relation[0] != relation[2]
    return graph


def _flat_graph(schema: Schema, counts: Counts, src: Tensor, dst: Tensor) -> Graph:
    if not schema.bipartite:
        return Graph(src, dst, sum(counts[SRC]))
    graph = Graph(src, dst, num_src=sum(counts[SRC]), num_dst=sum(counts[DST]))
    graph._renumbered = len(counts[SRC]) > 1 or schema.types[SRC] != schema.types[DST]
    return graph


def _read_counts(name: str, counts: Mapping[str, int] | None) -> dict[str, int]:
    expect_mapping(name, counts or {}, "node type")
    return {key: as_count(f"{name}[{key!r}]", count) for key, count in (counts or {}).items()}


def _read_ends(relation: object, ends: Any) -> tuple[Tensor, Tensor]:
    if not hasattr(ends, "__len__") or len(ends) != 2:
        raise ValueError(f"edges[{relation!r}] must be a pair, of the sources and the destinations")
    return as_ids(f"src of {relation}", ends[0]), as_ids(f"dst of {relation}", ends[1])


def _read_types(name: str, ids: Ids, rows: int, count: int) -> Tensor:
    found = ids_in(name, ids, count)
    if len(found) != rows:
        raise ValueError(f"{name} must have {rows} entries, got {len(found)}")
    return found.long()


def batch(graphs: Iterable[Any]) -> Any:
    """Joins several graphs into one, with no edge between them: their disjoint union.

    Nodes and edges are numbered graph after graph. In a typed graph that holds within each node
    type and each relation. So join the graphs' features with `torch.cat`, in the same order.

    The result remembers its graphs, for `batch_num_nodes`, `batch_num_edges` and `unbatch`. If one
    of `graphs` is a batch already, each graph in it counts as one of the new batch.

    Args:
        graphs: One or more graphs. Either each is a `Graph`, or each is a `TypedGraph` with the
            same node types and relations in the same order.

    Returns:
        A `Graph` or a `TypedGraph`, as was given.

    Examples:
        >>> both = ew.batch([ew.Graph([0], [1]), ew.Graph([0, 1], [1, 2])])
        >>> both.edges()
        (tensor([0, 2, 3]), tensor([1, 3, 4]))
        >>> both.batch_num_nodes()
        tensor([2, 3])
    """
    graphs = list(graphs) if isinstance(graphs, Iterable) else graphs
    if not isinstance(graphs, list) or not graphs or not isinstance(graphs[0], TypedGraph):
        return _untyped.batch(graphs)
    schema = graphs[0]._schema
    for at, graph in enumerate(graphs):
        if not isinstance(graph, TypedGraph) or graph._schema != schema:
            raise ValueError(f"graphs[{at}] must have the types of {graphs[0]}, got {graph}")
    sizes = [torch.tensor([g._counts[at] for g in graphs], device="cpu") for at in range(3)]
    if len(schema.relations) == 1:
        union = _untyped.batch([graph._relation_graph(0) for graph in graphs])
        whole = TypedGraph._of_relations(schema, [s.sum(0).tolist() for s in sizes], [union])
    else:
        types = [
            torch.arange(s.shape[1], device="cpu").repeat(len(s)).repeat_interleave(s.flatten())
            for s in sizes
        ]
        whole = TypedGraph._grouping(schema, _untyped.batch([g.flat for g in graphs]), types)[0]
    whole._parts = [s.T for s in sizes]
    if any(graph._parts for graph in graphs):
        whole._parts = [torch.cat([g._part_sizes()[at] for g in graphs], 1) for at in range(3)]
    return whole


def unbatch(graph: Any) -> list[Any]:
    """Splits a batch into its graphs again.

    Args:
        graph: A `Graph` or `TypedGraph` that `batch` made. Any other counts as a batch of one.

    Returns:
        The graphs, in order. Each numbers its nodes from 0, and keeps its edges in their order.

    Examples:
        >>> both = ew.batch([ew.Graph([0], [1]), ew.Graph([0, 1], [1, 2])])
        >>> ew.unbatch(both)
        [Graph(num_nodes=2, num_edges=1), Graph(num_nodes=3, num_edges=2)]
    """
    if not isinstance(graph, TypedGraph):
        return _untyped.unbatch(graph)
    return split(graph, graph._part_sizes())


def split(graph: TypedGraph, sizes: Sequence[Tensor]) -> list[TypedGraph]:
    """Into parts of those sizes, which are as a batch keeps them."""
    by_relation = []
    for at, (s, d) in enumerate(graph._schema.ends):
        whole = graph._relation_graph(at)
        own = torch.stack([sizes[SRC][s], sizes[DST][d], sizes[EDGE][at]], 1)
        by_relation.append(
            list(map(whole._sibling, _C.graph_unbatch(whole._storage.native(), own)))
        )
    counts = zip(sizes[SRC].T.tolist(), sizes[DST].T.tolist(), strict=True)
    return [
        TypedGraph._of_relations(graph._schema, nodes, graphs)
        for nodes, *graphs in zip(counts, *by_relation, strict=True)
    ]
