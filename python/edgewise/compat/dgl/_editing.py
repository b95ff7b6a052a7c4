"""The part of a DGLGraph that adds and removes nodes and edges, by taking another `TypedGraph`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC, as_count
from edgewise.compat.dgl._features import Featured
from edgewise.compat.dgl._ids import id_tensor, paired, retyped
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.base import _as_dgl_error
from edgewise.graph import Graph
from edgewise.typed import TypedGraph, relation_graph

Data = Mapping[str, Tensor] | None


class Editable(Featured):
    def _rebuilt(
        self, edges: Mapping[int, Any], counts: Mapping[Place, int] | None = None
    ) -> TypedGraph:
        """With new counts of some nodes, and a new `Graph` or pair of ends for some relations."""
        schema, graphs = self._typed._schema, []
        now = {place: self._count(place) for place in self._node_places()} | dict(counts or {})
        for at, old in enumerate(self._typed._each()):
            new, (src, dst, _) = edges.get(at, old), self._places_of(at)
            if isinstance(new, Graph) and (new.num_src, new.num_dst) == (now[src], now[dst]):
                graphs.append(new)
                continue
            ends = new._storage.arrays("ends") if isinstance(new, Graph) else new
            with _as_dgl_error:
                made = relation_graph(
                    schema.relations[at], ends[0], ends[1], now[src], now[dst], schema.bipartite
                )
            graphs.append(retyped(made, self.idtype, self.device))
        nodes = [[now[place] for place in self._places(side)] for side in (SRC, DST)]
        return TypedGraph._of_relations(schema, nodes, graphs)

    def add_nodes(self, num: int, data: Data = None, ntype: str | None = None) -> None:
        with _as_dgl_error:
            num, place = as_count("num", num), self._place(ntype)
        if num:
            self._grow(self._rebuilt({}, {place: self._count(place) + num}), {place: data})

    def add_edges(self, u: Any, v: Any, data: Data = None, etype: Any = None) -> None:
        """An end that is not a node yet becomes one."""
        added, at = paired(id_tensor("u", u).cpu(), id_tensor("v", v).cpu()), self._relation(etype)
        if not len(added[0]):
            return
        counts: dict[Place, int] = {}
        for place, ids in zip(self._places_of(at), added, strict=False):
            counts[place] = max(counts.get(place, self._count(place)), int(ids.max()) + 1)
        old = self._edges_of(etype)._storage
        ends = [torch.cat([old.end(side), added[side].long()]) for side in (SRC, DST)]
        self._grow(self._rebuilt({at: ends}, counts), {(EDGE, at): data})

    def _grow(self, typed: TypedGraph, data: Mapping[Place, Data]) -> None:
        frames = {}
        for place, frame in self._frames.items():
            more = typed._counts[place[0]][place[1]] - frame.num_rows
            frames[place] = frame._extended(more, data.get(place)) if more else frame
        self._typed, self._frames, self._sizes = typed, frames, {}

    def remove_edges(self, eids: Any, etype: Any = None, store_ids: bool = False) -> None:
        place = self._edge_place(etype)
        kept = self._all_but("eids", eids, place)
        typed = self._rebuilt({place[1]: self._edges_of(etype).edge_subgraph(kept)})
        others = {at: self._every(at) for at in self._places(EDGE) if store_ids}
        self._shrink(typed, others | {place: kept}, store_ids)

    def remove_nodes(self, nids: Any, ntype: str | None = None, store_ids: bool = False) -> None:
        place = self._place(ntype)
        nodes = {at: self._every(at) for at in self._node_places()}
        typed, kept = self._induced(nodes | {place: self._all_but("nids", nids, place)})
        self._shrink(typed, kept, store_ids)

    def _induced(self, nodes: Mapping[Place, Tensor]) -> tuple[TypedGraph, dict[Place, Tensor]]:
        """The graph among `nodes`, which has every place; and each place's old ids."""
        with _as_dgl_error:
            if self.is_block:
                pairs = [
                    graph.subgraph(*(nodes[place] for place in self._places_of(at)[:2]))
                    for at, graph in enumerate(self._typed._each())
                ]
                counts = {place: len(ids) for place, ids in nodes.items()}
                typed = self._rebuilt(dict(enumerate(g.edges() for g, _ in pairs)), counts)
                edges = torch.cat([ids for _, ids in pairs])
            else:
                typed, found = self._typed.subgraph(
                    {self._name(at): ids for at, ids in nodes.items()}
                )
                edges = torch.cat(list(found.values()))
        # DGL lists each relation's edges source by source.
        order = typed.flat.csr()[2]
        if len(self.etypes) > 1:
            order = order[typed._type_ids(EDGE)[order].argsort(stable=True)]
        typed = TypedGraph._of_flat(typed._schema, typed._counts, typed.flat.edge_subgraph(order))
        kept = zip(self._places(EDGE), typed.split_edges(edges[order]).values(), strict=True)
        return typed, {**nodes, **dict(kept)}

    def _all_but(self, name: str, ids: Any, place: Place) -> Tensor:
        kept = torch.ones(self._count(place), dtype=torch.bool, device=self.device)
        return kept.index_fill(0, self._ids(name, ids, place), False).nonzero().flatten()

    def _shrink(self, typed: TypedGraph, kept: Mapping[Place, Tensor], store_ids: bool) -> None:
        """What is `kept` stays grouped by graph, so a batch stays one."""
        sizes = dict(self._sizes)
        for place in kept.keys() & sizes.keys():
            bounds = self._batch_sizes(place).cumsum(0)
            stops = torch.searchsorted(kept[place].long().sort().values, bounds)
            sizes[place] = stops.diff(prepend=stops.new_zeros(1))
        self._typed, self._frames, self._sizes = typed, self._selected(kept, store_ids), sizes
