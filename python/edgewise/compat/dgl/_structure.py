"""The part of a DGLGraph that knows its types, sizes and edges, and nothing of features."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._ids import id_tensor, paired
from edgewise.compat.dgl.base import ALL, DGLError, is_all
from edgewise.graph import Graph

Relation = tuple[str, str, str]
PLAIN: Relation = ("_N", "_E", "_N")


class Structure:
    _graph: Graph
    _relation: Relation
    # By SRC, DST and EDGE: how many each graph of a batch has. None stands for a single graph.
    _sizes: tuple[Tensor | None, ...] = (None, None, None)
    is_block = False

    @property
    def idtype(self) -> torch.dtype:
        return self._graph.idtype

    @property
    def device(self) -> torch.device:
        return self._graph.device

    @property
    def is_unibipartite(self) -> bool:
        return self._graph.is_bipartite

    @property
    def is_homogeneous(self) -> bool:
        return not self._graph.is_bipartite

    @property
    def is_multigraph(self) -> bool:
        return self._graph.coalesce()[0].num_edges < self._graph.num_edges

    @property
    def ntypes(self) -> list[str]:
        return sorted(self._relation[::2]) if self.is_unibipartite else self.srctypes

    @property
    def srctypes(self) -> list[str]:
        return [self._relation[0]]

    @property
    def dsttypes(self) -> list[str]:
        return [self._relation[2]]

    @property
    def etypes(self) -> list[str]:
        return [self._relation[1]]

    @property
    def canonical_etypes(self) -> list[Relation]:
        return [self._relation]

    def to_canonical_etype(self, etype: Any) -> Relation:
        if etype is not None and etype not in (self._relation, self._relation[1]):
            raise DGLError(f"the graph's one edge type is {self._relation}, got {etype!r}")
        return self._relation

    def metagraph(self) -> Any:
        import networkx

        types = networkx.MultiDiGraph()
        types.add_edge(self._relation[0], self._relation[2], self._relation[1])
        return types

    def _side(self, ntype: str | None, only: int | None = None) -> int:
        """SRC or DST. With one node type, the two stand for the same nodes."""
        if ntype is None and only is None and self.is_unibipartite:
            raise DGLError(f"name the node type, for this graph has two: {self.ntypes}")
        sides = (SRC, DST) if only is None else (only,)
        for side in sides:
            name = self._relation[2 * side]
            if ntype is None or ntype in (name, ("SRC/", "DST/")[side] + name):
                return side
        names = sorted({self._relation[2 * side] for side in sides})
        raise DGLError(f"the node type must be one of {names}, got {ntype!r}")

    def _edge_side(self, etype: Any) -> int:
        self.to_canonical_etype(etype)
        return EDGE

    def _node_sides(self, side: int) -> tuple[int, ...]:
        """The sides that are the same nodes as `side`."""
        return (side,) if self.is_unibipartite else (SRC, DST)

    def _every(self, target: int) -> Tensor:
        return torch.arange(
            self._graph._storage.count(target), dtype=self.idtype, device=self.device
        )

    def _ids(self, name: str, ids: Any, target: int) -> Tensor:
        """Checked, as int64 on the graph's device."""
        if is_all(ids):
            return self._every(target).long()
        count, found = (
            self._graph._storage.count(target),
            id_tensor(name, ids).to(self.device, torch.int64),
        )
        outside = (found < 0) | (found >= count)
        if outside.any():
            raise DGLError(f"{name} must hold ids in [0, {count}), got {int(found[outside][0])}")
        return found

    def _pairs(self, u: Any, v: Any, etype: Any) -> tuple[Tensor, Tensor]:
        self.to_canonical_etype(etype)
        return paired(self._ids("u", u, SRC), self._ids("v", v, DST))

    def _named_edges(self, edges: Any) -> Tensor:
        """The edges that are given by id, or by a pair of sources and destinations."""
        if isinstance(edges, tuple) and len(edges) == 2:
            edges = self.edge_ids(*edges)
        return self._ids("edges", edges, EDGE)

    def _ends(self, edges: Tensor) -> tuple[Tensor, Tensor]:
        src, dst = (self._graph._storage.end(side)[edges.cpu()] for side in (SRC, DST))
        return src.to(self.device, self.idtype), dst.to(self.device, self.idtype)

    def _in_form(self, edges: Tensor | None, form: str) -> Any:
        if form not in ("uv", "eid", "all"):
            raise DGLError(f"form must be 'uv', 'eid' or 'all', got {form!r}")
        if form == "uv":
            return self._graph.edges() if edges is None else self._ends(edges)
        ids = self._every(EDGE) if edges is None else edges
        return ids if form == "eid" else (*self._in_form(edges, "uv"), ids)

    def num_nodes(self, ntype: str | None = None) -> int:
        if ntype is None and self.is_unibipartite:
            return self._graph.num_src + self._graph.num_dst
        return self._graph._storage.count(self._side(ntype))

    def num_src_nodes(self, ntype: str | None = None) -> int:
        return self._graph._storage.count(self._side(ntype, SRC))

    def num_dst_nodes(self, ntype: str | None = None) -> int:
        return self._graph._storage.count(self._side(ntype, DST))

    def num_edges(self, etype: Any = None) -> int:
        return self._graph._storage.count(self._edge_side(etype))

    number_of_nodes, number_of_edges = num_nodes, num_edges
    number_of_src_nodes, number_of_dst_nodes = num_src_nodes, num_dst_nodes

    def has_nodes(self, vid: Any, ntype: str | None = None) -> Any:
        ids = id_tensor("vid", vid).to(self.device)
        found = (ids >= 0) & (ids < self._graph._storage.count(self._side(ntype)))
        return bool(found) if isinstance(vid, Integral) else found

    def has_edges_between(self, u: Any, v: Any, etype: Any = None) -> Any:
        found = self._graph.edge_ids(*self._pairs(u, v, etype)) >= 0
        return bool(found) if isinstance(u, Integral) and isinstance(v, Integral) else found

    def edge_ids(self, u: Any, v: Any, return_uv: bool = False, etype: Any = None) -> Any:
        src, dst = self._pairs(u, v, etype)
        if return_uv:
            return self._in_form(self._graph.edges_between(src, dst), "all")
        found = self._graph.edge_ids(src, dst)
        absent = found < 0
        if absent.any():
            raise DGLError(f"there is no edge from {int(src[absent][0])} to {int(dst[absent][0])}")
        return int(found) if isinstance(u, Integral) and isinstance(v, Integral) else found

    def find_edges(self, eid: Any, etype: Any = None) -> tuple[Tensor, Tensor]:
        return self._ends(self._ids("eid", eid, self._edge_side(etype)))

    def in_edges(self, v: Any, form: str = "uv", etype: Any = None) -> Any:
        self.to_canonical_etype(etype)
        return self._in_form(self._graph.in_edges(self._ids("v", v, DST)), form)

    def out_edges(self, u: Any, form: str = "uv", etype: Any = None) -> Any:
        self.to_canonical_etype(etype)
        return self._in_form(self._graph.out_edges(self._ids("u", u, SRC)), form)

    def all_edges(self, form: str = "uv", order: str | None = "eid", etype: Any = None) -> Any:
        self.to_canonical_etype(etype)
        if order not in ("eid", "srcdst", None):
            raise DGLError(f"order must be 'eid' or 'srcdst', got {order!r}")
        return self._in_form(self._graph.sort()[1] if order == "srcdst" else None, form)

    def predecessors(self, v: Any, etype: Any = None) -> Any:
        return self.in_edges(v, etype=etype)[0]

    def successors(self, v: Any, etype: Any = None) -> Any:
        return self.out_edges(v, etype=etype)[1]

    def in_degrees(self, v: Any = ALL, etype: Any = None) -> Any:
        return self._degrees(DST, "v", v, etype)

    def out_degrees(self, u: Any = ALL, etype: Any = None) -> Any:
        return self._degrees(SRC, "u", u, etype)

    def _degrees(self, side: int, name: str, nodes: Any, etype: Any) -> Any:
        self.to_canonical_etype(etype)
        degrees = self._graph.in_degrees() if side == DST else self._graph.out_degrees()
        if not is_all(nodes):
            degrees = degrees[self._ids(name, nodes, side)]
        return int(degrees) if isinstance(nodes, Integral) else degrees

    def adj_tensors(self, fmt: str, etype: Any = None) -> tuple[Tensor, ...]:
        self.to_canonical_etype(etype)
        forms = {"coo": self._graph.edges, "csr": self._graph.csr, "csc": self._graph.csc}
        if fmt not in forms:
            raise DGLError(f"fmt must be 'coo', 'csr' or 'csc', got {fmt!r}")
        return forms[fmt]()

    def adj_external(
        self,
        transpose: bool = False,
        ctx: Any = "cpu",
        scipy_fmt: str | None = None,
        etype: Any = None,
    ) -> Any:
        """A sparse tensor or SciPy matrix of ones, whose rows are the sources."""
        self.to_canonical_etype(etype)
        graph = self._graph.reverse() if transpose else self._graph
        ends, shape = torch.stack(graph.edges()), (graph.num_src, graph.num_dst)
        if scipy_fmt is None:
            ones = torch.ones(graph.num_edges)
            return torch.sparse_coo_tensor(ends, ones, shape, device=ctx, check_invariants=False)
        import scipy.sparse

        ends = ends.cpu()
        entries = torch.ones_like(ends[0]).numpy(), tuple(ends.numpy())
        return scipy.sparse.coo_matrix(entries, shape).asformat(scipy_fmt)

    @property
    def batch_size(self) -> int:
        return 1 if self._sizes[SRC] is None else len(self._batch_sizes(SRC))

    def batch_num_nodes(self, ntype: str | None = None) -> Tensor:
        return self._batch_sizes(self._side(ntype))

    def batch_num_edges(self, etype: Any = None) -> Tensor:
        return self._batch_sizes(self._edge_side(etype))

    def set_batch_num_nodes(self, val: Any) -> None:
        by_type = val if isinstance(val, dict) else {None: val}
        for ntype, sizes in by_type.items():
            self._set_batch_sizes(self._node_sides(self._side(ntype)), sizes)

    def set_batch_num_edges(self, val: Any) -> None:
        by_type = val if isinstance(val, dict) else {None: val}
        for etype, sizes in by_type.items():
            self._set_batch_sizes((self._edge_side(etype),), sizes)

    def _batch_sizes(self, target: int) -> Tensor:
        sizes = self._sizes[target]
        if sizes is None:
            sizes = torch.tensor([self._graph._storage.count(target)], device=self.device)
        return sizes.to(self.device, self.idtype)

    def _set_batch_sizes(self, targets: tuple[int, ...], val: Any) -> None:
        sizes = id_tensor("val", val)
        self._sizes = tuple(sizes if at in targets else old for at, old in enumerate(self._sizes))
