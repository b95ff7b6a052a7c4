"""DGLGraph: an `ew.TypedGraph` with features."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat import _names
from edgewise.compat.dgl import _several
from edgewise.compat.dgl._edge_data import from_data
from edgewise.compat.dgl._editing import Editable
from edgewise.compat.dgl._passing import Flow, on_nodes
from edgewise.compat.dgl._types import PLAIN, Place
from edgewise.compat.dgl.base import ALL, DGLError, dgl_warning, is_all
from edgewise.compat.dgl.frame import _Rows
from edgewise.compat.dgl.view import HeteroEdgeView, HeteroNodeView, _ByType
from edgewise.graph import Graph

G = TypeVar("G", bound="DGLGraph")


class DGLGraph(Editable):
    """Make one with `dgl.graph` or `dgl.heterograph`."""

    def __init__(self, gidx: Any = (), **deprecated: Any) -> None:
        if deprecated:
            dgl_warning(f"DGLGraph has ignored the arguments {list(deprecated)} since DGL 0.5")
        vars(self).update(vars(self._of(from_data({PLAIN: gidx}, {}, None))))

    def __getattr__(self, name: str) -> Any:
        raise _names.no_attribute(f"DGLGraph.{name}")

    def __repr__(self) -> str:
        if self.is_homogeneous:
            return (
                f"Graph(num_nodes={self.num_nodes()}, num_edges={self.num_edges()},\n"
                f"      ndata_schemes={self.node_attr_schemes()}\n"
                f"      edata_schemes={self.edge_attr_schemes()})"
            )
        typed = self._typed
        if typed._is_own_relation():
            return (
                f"Block(num_src_nodes={self.num_src_nodes()}, "
                f"num_dst_nodes={self.num_dst_nodes()}, num_edges={self.num_edges()})"
            )
        start = (
            f"Block(num_src_nodes={typed.num_src},\n      num_dst_"
            if self.is_block
            else "Graph(num_"
        )
        types = [(src, dst, name) for src, name, dst in typed.relations]
        lines = (
            f"{start}nodes={typed.num_dst}",
            f"num_edges={typed.num_edges}",
            f"metagraph={types})",
        )
        return ",\n      ".join(lines)

    def __getitem__(self, key: Any) -> DGLGraph:
        """One relation, which shares this graph's features. `:` for a type joins all that match."""
        pattern = key if isinstance(key, tuple) else (slice(None), key, slice(None))
        known = self._typed._schema._by_key
        if isinstance(key, tuple) and len(key) == 3 and all(isinstance(name, str) for name in key):
            matches = known.get(key, [])
        else:
            matches = [
                at
                for at, relation in enumerate(self._typed._schema.relations)
                if len(pattern) == 3
                and all(p in (name, slice(None)) for p, name in zip(pattern, relation, strict=True))
            ]
        if not matches:
            raise DGLError(f"no relation matches {key!r}: the graph has {self.canonical_etypes}")
        return (
            self._with_relations(matches, sources_first=True)
            if len(matches) == 1
            else self._of(*_several.flattened(self, matches))
        )

    def _with_relations(self: G, chosen: Sequence[int], sources_first: bool = False) -> G:
        made = self._of(self._typed._selected(tuple(chosen), sources_first))
        old = self._typed._schema.selection(tuple(chosen), sources_first)[1]
        made._frames = {(at, new): self._frames[at, old[at][new]] for at, new in made._frames}
        made._sizes = {
            (at, new): self._sizes[at, old[at][new]]
            for at, new in made._frames
            if (at, old[at][new]) in self._sizes
        }
        return made

    def _data(self, places: list[Place]) -> MutableMapping[str, Any]:
        return self._frames[places[0]] if len(places) == 1 else _ByType(self, places)

    @property
    def ndata(self) -> MutableMapping[str, Any]:
        return self._frames[SRC, 0] if len(self._frames) == 2 else self._data(self._node_places())

    @property
    def srcdata(self) -> MutableMapping[str, Any]:
        return self._data(self._side_places(SRC))

    @property
    def dstdata(self) -> MutableMapping[str, Any]:
        return self._data(self._side_places(DST))

    @property
    def edata(self) -> MutableMapping[str, Any]:
        return self._data(self._places(EDGE))

    @property
    def nodes(self) -> HeteroNodeView:
        return HeteroNodeView(self)

    @property
    def srcnodes(self) -> HeteroNodeView:
        return HeteroNodeView(self, SRC)

    @property
    def dstnodes(self) -> HeteroNodeView:
        return HeteroNodeView(self, DST)

    @property
    def edges(self) -> HeteroEdgeView:
        return HeteroEdgeView(self)

    def _is_for_all(self, etype: Any) -> bool:
        return etype is None and len(self._typed._schema.relations) > 1

    def apply_nodes(self, func: Any, v: Any = ALL, ntype: str | None = None) -> None:
        place = self._place(ntype)
        frame, nodes = self._frames[place], None if is_all(v) else self._ids("v", v, place)
        data = frame if nodes is None else _Rows(frame, nodes)
        frame._write(nodes, on_nodes(self, place, nodes, data, func))

    def apply_edges(self, func: Any, edges: Any = ALL, etype: Any = None) -> None:
        if self._is_for_all(etype) and is_all(edges):
            return _several.apply_edges(self, func)
        at, ids = self._relation(etype), None if is_all(edges) else self._named_edges(edges, etype)
        return self._frames[EDGE, at]._write(ids, Flow(self, at, ids).messages(func))

    def update_all(
        self, message_func: Any, reduce_func: Any, apply_node_func: Any = None, etype: Any = None
    ) -> None:
        if self._is_for_all(etype):
            _several.update_all(self, message_func, reduce_func, apply_node_func)
        else:
            Flow(self, self._relation(etype)).run(message_func, reduce_func, apply_node_func)

    def multi_update_all(
        self, etype_dict: Mapping[Any, Any], cross_reducer: Any, apply_node_func: Any = None
    ) -> None:
        _several.multi_update_all(self, etype_dict, cross_reducer, apply_node_func)

    def pull(
        self,
        v: Any,
        message_func: Any,
        reduce_func: Any,
        apply_node_func: Any = None,
        etype: Any = None,
    ) -> None:
        nodes = torch.unique(self._ids_in("v", v, DST, etype))
        edges = self.in_edges(nodes, "eid", etype).long()
        if len(nodes):
            Flow(self, self._relation(etype), edges, nodes).run(
                message_func, reduce_func, apply_node_func
            )

    def send_and_recv(
        self,
        edges: Any,
        message_func: Any,
        reduce_func: Any,
        apply_node_func: Any = None,
        etype: Any = None,
    ) -> None:
        ids = self._named_edges(edges, etype)
        nodes = torch.unique(self._ends(ids, etype)[1]).long()
        if len(nodes):
            Flow(self, self._relation(etype), ids, nodes).run(
                message_func, reduce_func, apply_node_func
            )

    def push(
        self,
        u: Any,
        message_func: Any,
        reduce_func: Any,
        apply_node_func: Any = None,
        etype: Any = None,
    ) -> None:
        edges = self.out_edges(u, "eid", etype)
        self.send_and_recv(edges, message_func, reduce_func, apply_node_func, etype)

    def prop_nodes(self, nodes_generator: Iterable[Any], *functions: Any, **named: Any) -> None:
        for frontier in nodes_generator:
            self.pull(frontier, *functions, **named)

    def prop_edges(self, edges_generator: Iterable[Any], *functions: Any, **named: Any) -> None:
        for frontier in edges_generator:
            self.send_and_recv(frontier, *functions, **named)

    def filter_nodes(
        self, predicate: Callable[[Any], Tensor], nodes: Any = ALL, ntype: str | None = None
    ) -> Tensor:
        place = self._place(ntype)
        ids = self._ids("nodes", nodes, place)
        data = _Rows(self._frames[place], ids)
        kept = on_nodes(self, place, ids, data, lambda batch: {"mask": predicate(batch)})
        return self._passed(ids, kept["mask"], is_all(nodes))

    def filter_edges(
        self, predicate: Callable[[Any], Tensor], edges: Any = ALL, etype: Any = None
    ) -> Tensor:
        ids = self._named_edges(edges, etype)
        kept = Flow(self, self._relation(etype), ids).messages(
            lambda batch: {"mask": predicate(batch)}
        )
        return self._passed(ids, kept["mask"], is_all(edges))

    def _passed(self, ids: Tensor, mask: Tensor, of_all: bool) -> Tensor:
        return ids[mask.reshape(-1).bool()].to(torch.int64 if of_all else self.idtype)


class DGLBlock(DGLGraph):
    """A bipartite graph whose destinations are, by convention, its first sources."""

    is_block = True


def expect_graph(g: object) -> DGLGraph:
    if not isinstance(g, DGLGraph):
        raise DGLError(f"the graph must be a DGLGraph, got {type(g).__name__}")
    return g


def expect_no_block(g: object, what: str) -> DGLGraph:
    if expect_graph(g).is_block:
        raise DGLError(f"{what} needs a graph that is no block")
    return expect_graph(g)


def unwrap(g: object) -> Graph:
    """The one relation of a graph."""
    return expect_graph(g)._graph


def square(g: object, what: str) -> Graph:
    if not expect_graph(g).is_homogeneous:
        raise DGLError(f"{what} needs a graph with one node type and one edge type, got {g}")
    return unwrap(g)


if hasattr(torch.serialization, "add_safe_globals"):
    torch.serialization.add_safe_globals([DGLGraph, DGLBlock])
