"""DGLGraph: an `ew.Graph` with features, which changes by taking another `ew.Graph`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC, as_count
from edgewise.compat import _names
from edgewise.compat.dgl._edge_data import from_data
from edgewise.compat.dgl._features import Featured
from edgewise.compat.dgl._ids import id_tensor, paired, rebuild
from edgewise.compat.dgl._passing import Flow, on_nodes
from edgewise.compat.dgl._structure import PLAIN
from edgewise.compat.dgl.base import ALL, EID, NID, DGLError, _as_dgl_error, dgl_warning, is_all
from edgewise.compat.dgl.frame import _Rows
from edgewise.compat.dgl.view import HeteroEdgeView, HeteroNodeView, _ByType
from edgewise.graph import Graph

Data = Mapping[str, Tensor] | None


class DGLGraph(Featured):
    """A graph with one edge type, and one node type or two. Make one with `dgl.graph`."""

    def __init__(self, gidx: Any = (), **deprecated: Any) -> None:
        if deprecated:
            dgl_warning(f"DGLGraph has ignored the arguments {list(deprecated)} since DGL 0.5")
        vars(self).update(vars(self._of(from_data(gidx, (None, None), bipartite=False), PLAIN)))

    def __getattr__(self, name: str) -> Any:
        raise _names.no_attribute(f"DGLGraph.{name}")

    def __repr__(self) -> str:
        if self.is_homogeneous:
            return (
                f"Graph(num_nodes={self.num_nodes()}, num_edges={self.num_edges()},\n"
                f"      ndata_schemes={self.srcdata.schemes}\n"
                f"      edata_schemes={self.edata.schemes})"
            )
        return (
            f"{'Block' if self.is_block else 'Graph'}(num_src_nodes={self.num_src_nodes()}, "
            f"num_dst_nodes={self.num_dst_nodes()}, num_edges={self.num_edges()})"
        )

    def __getitem__(self, etype: Any) -> DGLGraph:
        self.to_canonical_etype(etype)
        return self

    @property
    def ndata(self) -> MutableMapping[str, Any]:
        return _ByType(self) if self.is_unibipartite else self._frames[SRC]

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

    def apply_nodes(self, func: Any, v: Any = ALL, ntype: str | None = None) -> None:
        side = self._side(ntype)
        frame, nodes = self._frames[side], None if is_all(v) else self._ids("v", v, side)
        data = frame if nodes is None else _Rows(frame, nodes)
        frame._write(nodes, on_nodes(self, side, nodes, data, func))

    def apply_edges(self, func: Any, edges: Any = ALL, etype: Any = None) -> None:
        self.to_canonical_etype(etype)
        ids = None if is_all(edges) else self._named_edges(edges)
        self.edata._write(ids, Flow(self, ids).messages(func))

    def update_all(
        self, message_func: Any, reduce_func: Any, apply_node_func: Any = None, etype: Any = None
    ) -> None:
        self.to_canonical_etype(etype)
        Flow(self).run(message_func, reduce_func, apply_node_func)

    def pull(
        self,
        v: Any,
        message_func: Any,
        reduce_func: Any,
        apply_node_func: Any = None,
        etype: Any = None,
    ) -> None:
        nodes = torch.unique(self._ids("v", v, DST))
        edges = self.in_edges(nodes, "eid", etype).long()
        if len(nodes):
            Flow(self, edges, nodes).run(message_func, reduce_func, apply_node_func)

    def send_and_recv(
        self,
        edges: Any,
        message_func: Any,
        reduce_func: Any,
        apply_node_func: Any = None,
        etype: Any = None,
    ) -> None:
        ids = self._named_edges(edges)
        nodes = torch.unique(self.find_edges(ids, etype)[1]).long()
        if len(nodes):
            Flow(self, ids, nodes).run(message_func, reduce_func, apply_node_func)

    def push(self, u: Any, *functions: Any, **named: Any) -> None:
        self.send_and_recv(self.out_edges(u, "eid"), *functions, **named)

    def prop_nodes(self, nodes_generator: Iterable[Any], *functions: Any, **named: Any) -> None:
        for frontier in nodes_generator:
            self.pull(frontier, *functions, **named)

    def prop_edges(self, edges_generator: Iterable[Any], *functions: Any, **named: Any) -> None:
        for frontier in edges_generator:
            self.send_and_recv(frontier, *functions, **named)

    def filter_nodes(
        self, predicate: Callable[[Any], Tensor], nodes: Any = ALL, ntype: str | None = None
    ) -> Tensor:
        side = self._side(ntype)
        ids = self._ids("nodes", nodes, side)
        data = _Rows(self._frames[side], ids)
        kept = on_nodes(self, side, ids, data, lambda batch: {"mask": predicate(batch)})
        return self._passed(ids, kept["mask"], is_all(nodes))

    def filter_edges(
        self, predicate: Callable[[Any], Tensor], edges: Any = ALL, etype: Any = None
    ) -> Tensor:
        self.to_canonical_etype(etype)
        ids = self._named_edges(edges)
        kept = Flow(self, ids).messages(lambda batch: {"mask": predicate(batch)})
        return self._passed(ids, kept["mask"], is_all(edges))

    def _passed(self, ids: Tensor, mask: Tensor, of_all: bool) -> Tensor:
        return ids[mask.reshape(-1).bool()].to(torch.int64 if of_all else self.idtype)

    def add_nodes(self, num: int, data: Data = None, ntype: str | None = None) -> None:
        with _as_dgl_error:
            num = as_count("num", num)
        sides = self._node_sides(self._side(ntype))
        counts = [self._graph._storage.count(side) + num * (side in sides) for side in (SRC, DST)]
        graph = rebuild(
            self._graph, self._graph._storage.end(SRC), self._graph._storage.end(DST), *counts
        )
        self._grow(graph, {sides[0]: data})

    def add_edges(self, u: Any, v: Any, data: Data = None, etype: Any = None) -> None:
        """An end that is not a node yet becomes one."""
        self.to_canonical_etype(etype)
        added = paired(id_tensor("u", u).cpu(), id_tensor("v", v).cpu())
        counts = [self._graph.num_src, self._graph.num_dst]
        for side, ids in enumerate(added if len(added[0]) else ()):
            for same in self._node_sides(side):
                counts[same] = max(counts[same], int(ids.max()) + 1)
        src, dst = (
            torch.cat([self._graph._storage.end(at), added[at].long()]) for at in (SRC, DST)
        )
        self._grow(rebuild(self._graph, src, dst, *counts), {EDGE: data})

    def _grow(self, graph: Graph, data: dict[int, Data]) -> None:
        def extended(target: int) -> Any:
            frame, given = self._frames[target], data.get(target)
            more = graph._storage.count(target) - frame.num_rows
            return frame._extended(more, given) if more or given else frame

        self._frames = self._each_frame(extended)
        self._graph, self._sizes = graph, (None, None, None)

    def remove_edges(self, eids: Any, etype: Any = None, store_ids: bool = False) -> None:
        kept = self._all_but("eids", eids, self._edge_side(etype))
        self._shrink(self._graph.edge_subgraph(kept), {EDGE: kept}, store_ids)

    def remove_nodes(self, nids: Any, ntype: str | None = None, store_ids: bool = False) -> None:
        side = self._side(ntype)
        kept = dict.fromkeys(self._node_sides(side), self._all_but("nids", nids, side))
        nodes = [kept.get(at, self._every(at)) for at in (SRC, DST)]
        graph, edges = self._graph.subgraph(*nodes[: 1 + self.is_unibipartite])
        order = graph.csr()[2]  # DGL lists what is left source by source
        graph = rebuild(self._graph, *graph.edge_subgraph(order).edges(), *map(len, nodes))
        self._shrink(graph, kept | {EDGE: edges[order]}, store_ids)

    def _all_but(self, name: str, ids: Any, target: int) -> Tensor:
        kept = torch.ones(self._graph._storage.count(target), dtype=torch.bool, device=self.device)
        return kept.index_fill(0, self._ids(name, ids, target), False).nonzero().flatten()

    def _shrink(self, graph: Graph, kept: dict[int, Tensor], store_ids: bool) -> None:
        """What is `kept` stays grouped by graph, so a batch stays one."""
        sizes = list(self._sizes)
        for target, ids in kept.items():
            if sizes[target] is not None:
                stops = torch.searchsorted(
                    ids.long().sort().values, self._batch_sizes(target).cumsum(0)
                )
                sizes[target] = stops.diff(prepend=stops.new_zeros(1))
        self._frames = self._selected(kept, store_ids)
        self._graph, self._sizes = graph, tuple(sizes)

    def _selected(self, kept: dict[int, Tensor], store_ids: bool) -> Any:
        """The frames of those rows. A target that is left out keeps all."""

        def select(target: int) -> Any:
            if target not in kept:
                return self._frames[target].clone()
            frame = self._frames[target].subframe(kept[target])
            if store_ids:
                frame[EID if target == EDGE else NID] = kept[target].to(self.idtype)
            return frame

        return self._each_frame(select)


class DGLBlock(DGLGraph):
    """A bipartite graph whose destinations are, by convention, its first sources."""

    is_block = True


def unwrap(g: object) -> Graph:
    if not isinstance(g, DGLGraph):
        raise DGLError(f"the graph must be a DGLGraph, got {type(g).__name__}")
    return g._graph


if hasattr(torch.serialization, "add_safe_globals"):
    torch.serialization.add_safe_globals([DGLGraph, DGLBlock])
