"""The part of a DGLGraph that answers questions about its edges."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._ids import id_tensor, paired
from edgewise.compat.dgl._types import Types
from edgewise.compat.dgl.base import ALL, DGLError, is_all
from edgewise.graph import Graph


class Structure(Types):
    def _edges_of(self, etype: Any) -> Graph:
        return self._typed._relation_graph(self._relation(etype))

    def _ids_in(self, name: str, ids: Any, target: int, etype: Any) -> Tensor:
        return self._ids(name, ids, self._places_of(self._relation(etype))[target])

    def _pairs(self, u: Any, v: Any, etype: Any) -> tuple[Tensor, Tensor]:
        return paired(self._ids_in("u", u, SRC, etype), self._ids_in("v", v, DST, etype))

    def _named_edges(self, edges: Any, etype: Any) -> Tensor:
        """The edges that are given by id, or by a pair of sources and destinations."""
        if isinstance(edges, tuple) and len(edges) == 2:
            edges = self.edge_ids(*edges, etype=etype)
        return self._ids_in("edges", edges, EDGE, etype)

    def _ends(self, edges: Tensor, etype: Any) -> tuple[Tensor, Tensor]:
        src, dst = (self._edges_of(etype)._storage.end(side)[edges.cpu()] for side in (SRC, DST))
        return src.to(self.device, self.idtype), dst.to(self.device, self.idtype)

    def _in_form(self, edges: Tensor | None, form: str, etype: Any) -> Any:
        if form not in ("uv", "eid", "all"):
            raise DGLError(f"form must be 'uv', 'eid' or 'all', got {form!r}")
        if form == "uv":
            return self._edges_of(etype).edges() if edges is None else self._ends(edges, etype)
        ids = self._every(self._edge_place(etype)) if edges is None else edges
        return ids if form == "eid" else (*self._in_form(edges, "uv", etype), ids)

    def has_nodes(self, vid: Any, ntype: str | None = None) -> Any:
        ids = id_tensor("vid", vid).to(self.device)
        found = (ids >= 0) & (ids < self._count(self._place(ntype)))
        return bool(found) if isinstance(vid, Integral) else found

    def has_edges_between(self, u: Any, v: Any, etype: Any = None) -> Any:
        found = self._edges_of(etype).edge_ids(*self._pairs(u, v, etype)) >= 0
        return bool(found) if isinstance(u, Integral) and isinstance(v, Integral) else found

    def edge_ids(self, u: Any, v: Any, return_uv: bool = False, etype: Any = None) -> Any:
        graph, (src, dst) = self._edges_of(etype), self._pairs(u, v, etype)
        if return_uv:
            return self._in_form(graph.edges_between(src, dst), "all", etype)
        found = graph.edge_ids(src, dst)
        absent = found < 0
        if absent.any():
            raise DGLError(f"there is no edge from {int(src[absent][0])} to {int(dst[absent][0])}")
        return int(found) if isinstance(u, Integral) and isinstance(v, Integral) else found

    def find_edges(self, eid: Any, etype: Any = None) -> tuple[Tensor, Tensor]:
        return self._ends(self._ids_in("eid", eid, EDGE, etype), etype)

    def in_edges(self, v: Any, form: str = "uv", etype: Any = None) -> Any:
        edges = self._edges_of(etype).in_edges(self._ids_in("v", v, DST, etype))
        return self._in_form(edges, form, etype)

    def out_edges(self, u: Any, form: str = "uv", etype: Any = None) -> Any:
        edges = self._edges_of(etype).out_edges(self._ids_in("u", u, SRC, etype))
        return self._in_form(edges, form, etype)

    def all_edges(self, form: str = "uv", order: str | None = "eid", etype: Any = None) -> Any:
        if order not in ("eid", "srcdst", None):
            raise DGLError(f"order must be 'eid' or 'srcdst', got {order!r}")
        edges = self._edges_of(etype).sort()[1] if order == "srcdst" else None
        return self._in_form(edges, form, etype)

    def predecessors(self, v: Any, etype: Any = None) -> Any:
        return self.in_edges(v, etype=etype)[0]

    def successors(self, v: Any, etype: Any = None) -> Any:
        return self.out_edges(v, etype=etype)[1]

    def in_degrees(self, v: Any = ALL, etype: Any = None) -> Any:
        return self._degrees(DST, "v", v, etype)

    def out_degrees(self, u: Any = ALL, etype: Any = None) -> Any:
        return self._degrees(SRC, "u", u, etype)

    def _degrees(self, side: int, name: str, nodes: Any, etype: Any) -> Any:
        graph = self._edges_of(etype)
        degrees = graph.in_degrees() if side == DST else graph.out_degrees()
        if not is_all(nodes):
            degrees = degrees[self._ids_in(name, nodes, side, etype)]
        return int(degrees) if isinstance(nodes, Integral) else degrees

    def inc(self, typestr: str, ctx: Any = "cpu", etype: Any = None) -> Tensor:
        """A sparse [nodes, edges]: 1 at an edge's "in" or "out" end; for "both", 1 and -1."""
        graph = self._edges_of(etype)
        src, dst, edges = self.all_edges("all", etype=etype)
        if typestr not in ("in", "out", "both") or (typestr == "both" and graph.is_bipartite):
            raise DGLError(
                f"typestr must be 'in', 'out' or, for one node type, 'both', got {typestr!r}"
            )
        nodes, values = src if typestr == "out" else dst, torch.ones(len(edges))
        if typestr == "both":
            src, dst, edges = (ids[src != dst] for ids in (src, dst, edges))
            nodes, edges = torch.cat([src, dst]), edges.repeat(2)
            values = torch.tensor([-1.0, 1.0]).repeat_interleave(len(src))
        shape = (graph.num_src if typestr == "out" else graph.num_dst, graph.num_edges)
        places = torch.stack([nodes, edges])
        return torch.sparse_coo_tensor(places, values, shape, device=ctx, check_invariants=False)

    incidence_matrix = inc
