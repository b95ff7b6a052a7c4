"""Transforms as objects, which a data set applies to each graph that it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import EDGE, SRC
from edgewise.compat.dgl._graph import DGLGraph, square
from edgewise.compat.dgl._kernels import spmm
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.convert import heterograph
from edgewise.compat.dgl.frame import Frame
from edgewise.compat.dgl.transforms import _edges, _paths, _spectra
from edgewise.graph import Graph

Names = Sequence[str] | None
_settings = dataclass(eq=False, repr=False)


class BaseTransform:
    def __call__(self, g: DGLGraph) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


@dataclass(eq=False)
class Compose(BaseTransform):
    transforms: Sequence[Callable[[Any], Any]]

    def __call__(self, g: DGLGraph) -> Any:
        for transform in self.transforms:
            g = transform(g)
        return g


def _within_types(g: DGLGraph) -> list[Any]:
    return [relation for relation in g.canonical_etypes if relation[0] == relation[2]]


def _with_edges(g: DGLGraph, edges: Mapping[Any, Any], features: Mapping[Any, Any]) -> DGLGraph:
    """Those relations on the nodes of `g`, which keep their features."""
    made = heterograph(edges, g._typed.num_nodes, g.idtype, g.device)
    for name in g.ntypes:
        made.nodes[name].data.update(g.nodes[name].data)
    for relation, columns in features.items():
        made.edges[relation].data.update(columns)
    return made


def _all_edges(g: DGLGraph) -> tuple[dict[Any, Any], dict[Any, Any]]:
    relations = g.canonical_etypes
    return {r: g.edges(etype=r) for r in relations}, {r: g.edges[r].data for r in relations}


def _change(g: DGLGraph, names: Sequence[Names], change: Callable[[Tensor], Tensor]) -> DGLGraph:
    """In a copy, for a data set hands out the same graph again."""
    g = g.clone()
    for places, listed in zip((g._node_places(), g._places(EDGE)), names, strict=True):
        for name in listed or ():
            frames = [g._frames[place] for place in places if name in g._frames[place]]
            if not frames:
                raise KeyError(name)
            for frame in frames:
                frame[name] = change(frame[name])
    return g


@_settings
class RowFeatNormalizer(BaseTransform):
    """Divides each row by its sum, if that is above 1."""

    subtract_min: bool = False
    node_feat_names: Names = None
    edge_feat_names: Names = None

    def row_normalize(self, feat: Tensor) -> Tensor:
        feat = feat - feat.min() if self.subtract_min else feat
        return feat / feat.sum(-1, keepdim=True).clamp(min=1)

    def __call__(self, g: DGLGraph) -> DGLGraph:
        return _change(g, (self.node_feat_names, self.edge_feat_names), self.row_normalize)


@_settings
class FeatMask(BaseTransform):
    """Sets each column to 0 with the chance `p`."""

    p: float = 0.5
    node_feat_names: Names = None
    edge_feat_names: Names = None

    def __call__(self, g: DGLGraph) -> DGLGraph:
        def masked(feat: Tensor) -> Tensor:
            return feat.masked_fill(torch.rand(feat.shape[-1], device=feat.device) < self.p, 0)

        return _change(g, (self.node_feat_names, self.edge_feat_names), masked)


@_settings
class RandomWalkPE(BaseTransform):
    k: int
    feat_name: str = "PE"
    eweight_name: str | None = None

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g.ndata[self.feat_name] = _spectra.random_walk_pe(g, self.k, self.eweight_name).to(g.device)
        return g


@_settings
class LapPE(BaseTransform):
    k: int
    feat_name: str = "PE"
    eigval_name: str | None = None
    padding: bool = False

    def __call__(self, g: DGLGraph) -> DGLGraph:
        vectors, values = _spectra.lap_pe(g, self.k, self.padding, return_eigval=True)
        g.ndata[self.feat_name] = vectors.to(g.device)
        if self.eigval_name:
            g.ndata[self.eigval_name] = values.repeat(len(vectors), 1).to(g.device)
        return g


LaplacianPE = LapPE


@_settings
class SVDPE(BaseTransform):
    k: int
    feat_name: str = "svd_pe"
    padding: bool = False
    random_flip: bool = True

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g.ndata[self.feat_name] = _spectra.svd_pe(g, self.k, self.padding, self.random_flip).to(
            g.device
        )
        return g


class RemoveSelfLoop(BaseTransform):
    def __call__(self, g: DGLGraph) -> DGLGraph:
        for relation in _within_types(g):
            g = _edges.remove_self_loop(g, relation)
        return g


@_settings
class AddSelfLoop(BaseTransform):
    """To each relation within a type; with `new_etypes`, also as a relation "self" of each type."""

    allow_duplicate: bool = False
    new_etypes: bool = False
    edge_feat_names: Names = None
    fill_data: float | str = 1.0

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = g if self.allow_duplicate else RemoveSelfLoop()(g)
        for relation in _within_types(g):
            g = _edges.add_self_loop(g, self.edge_feat_names, self.fill_data, relation)
        if not self.new_etypes:
            return g
        edges, features = _all_edges(g)
        loops = {(name, "self", name): (g.nodes(name),) * 2 for name in g.ntypes}
        return _with_edges(g, loops | edges, features)


@_settings
class AddReverse(BaseTransform):
    """Between two types, or with `sym_new_etype`, the new edges are a relation "rev_" + the old."""

    copy_edata: bool = False
    sym_new_etype: bool = False

    def __call__(self, g: DGLGraph) -> DGLGraph:
        edges, features = _all_edges(g)
        for relation in g.canonical_etypes:
            (src, dst), columns = edges[relation], features[relation]
            if self.sym_new_etype or relation[0] != relation[2]:
                back = relation[2], f"rev_{relation[1]}", relation[0]
                edges[back], features[back] = (dst, src), columns if self.copy_edata else {}
            else:
                edges[relation] = torch.cat([src, dst]), torch.cat([dst, src])
                features[relation] = {
                    name: torch.cat([rows, rows if self.copy_edata else torch.zeros_like(rows)])
                    for name, rows in columns.items()
                }
        return _with_edges(g, edges, features)


@_settings
class ToSimple(BaseTransform):
    return_counts: str | None = "count"
    aggregator: str = "arbitrary"

    def __call__(self, g: DGLGraph) -> Any:
        return _edges.to_simple(g, self.return_counts, copy_edata=True, aggregator=self.aggregator)


@_settings
class LineGraph(BaseTransform):
    backtracking: bool = True

    def __call__(self, g: DGLGraph) -> DGLGraph:
        return _paths.line_graph(g, self.backtracking, shared=True)


@_settings
class KHopGraph(BaseTransform):
    k: int

    def __call__(self, g: DGLGraph) -> DGLGraph:
        return _paths.khop_graph(g, self.k)


@_settings
class AddMetaPaths(BaseTransform):
    metapaths: Mapping[str, Sequence[Any]]
    keep_orig_edges: bool = True

    def __call__(self, g: DGLGraph) -> DGLGraph:
        edges, features = _all_edges(g) if self.keep_orig_edges else ({}, {})
        for name, path in self.metapaths.items():
            reached = _paths.metapath_reachable_graph(g, path)
            src, _, dst = reached.canonical_etypes[0]
            edges.setdefault((src, name, dst), reached.edges())
        return _with_edges(g, edges, features)


class ToLevi(BaseTransform):
    """Each edge becomes a node of the type "edge", between two of the type "node"."""

    def __call__(self, g: DGLGraph) -> DGLGraph:
        src, dst, ids = g.edges("all")
        edges = {("node", "n2e", "edge"): (src, ids), ("edge", "e2n", "node"): (ids, dst)}
        made = heterograph(edges, {"node": g.num_nodes(), "edge": len(ids)}, g.idtype, g.device)
        made.nodes["node"].data.update(g.ndata)
        made.nodes["edge"].data.update(g.edata)
        return made


class NodeShuffle(BaseTransform):
    """Deals the features out anew, and leaves the edges."""

    def __call__(self, g: DGLGraph) -> DGLGraph:
        orders = {at: torch.randperm(g._count(at), device=g.device) for at in g._node_places()}
        g = g.clone()
        g._frames = g._selected(orders, store_ids=False)
        return g


def _some(ids: Tensor, chance: float) -> Tensor:
    if not 0 <= chance <= 1:
        raise DGLError(f"p must be from 0 to 1, got {chance}")
    return ids[torch.rand(len(ids), device=ids.device) < chance]


@_settings
class DropNode(BaseTransform):
    p: float = 0.5

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = g.clone()
        for name in g.ntypes if self.p else ():
            g.remove_nodes(_some(g.nodes(name), self.p), name)
        return g


@_settings
class DropEdge(BaseTransform):
    p: float = 0.5

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = g.clone()
        for relation in g.canonical_etypes if self.p else ():
            g.remove_edges(_some(g.edges("eid", etype=relation), self.p), relation)
        return g


@_settings
class AddEdge(BaseTransform):
    """Adds `ratio` times as many edges, between random nodes."""

    ratio: float = 0.2

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = g.clone()
        for relation in g.canonical_etypes:
            if count := int(self.ratio * g.num_edges(relation)):
                src, dst = (torch.randint(g.num_nodes(name), (count,)) for name in relation[::2])
                g.add_edges(src, dst, etype=relation)
        return g


def _weights(frame: Frame, name: str | None) -> Tensor:
    return (
        frame[name]
        if name is not None and name in frame
        else torch.ones(frame.num_rows, device=frame.device)
    )


def _by_both_degrees(graph: Graph, weights: Tensor) -> Tensor:
    roots = spmm(graph, "copy_rhs", "sum", None, weights).rsqrt().nan_to_num(torch.nan, 0)
    src, dst = graph.edges()
    return roots[src] * weights * roots[dst]


@_settings
class GCNNorm(BaseTransform):
    """Divides each weight, 1 by default, by the roots of the sums into both its ends."""

    eweight_name: str = "w"

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = g.clone()
        for relation in _within_types(g):
            frame = g._frames[g._edge_place(relation)]
            frame[self.eweight_name] = _by_both_degrees(
                g._edges_of(relation), _weights(frame, self.eweight_name)
            )
        return g


class _Diffusion(BaseTransform):
    """The graph of the entries of a function of the dense adjacency matrix that reach `eps`, or
    else of about `avg_degree` entries for each node."""

    eweight_name: str
    eps: float | None
    avg_degree: int

    def _of(self, adjacency: Tensor, identity: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, g: DGLGraph) -> DGLGraph:
        (src, dst), count = square(g, type(self).__name__).edges(), g.num_nodes()
        identity = torch.eye(count, device=g.device)
        weights = _weights(g._frames[EDGE, 0], self.eweight_name).float()
        dense = self._of(torch.zeros_like(identity).index_put((dst, src), weights), identity)
        least: Any = -torch.inf if self.eps is None else self.eps
        if self.eps is None and 0 < self.avg_degree <= count:
            least = dense.flatten().topk(self.avg_degree * count).values[-1]
        dst, src = (dense >= least).nonzero().unbind(1)
        relation = g.canonical_etypes[0]
        return _with_edges(
            g, {relation: (src, dst)}, {relation: {self.eweight_name: dense[dst, src]}}
        )


@_settings
class PPR(_Diffusion):
    alpha: float = 0.15
    eweight_name: str = "w"
    eps: float | None = None
    avg_degree: int = 5

    def _of(self, adjacency: Tensor, identity: Tensor) -> Tensor:
        return self.alpha * (identity - (1 - self.alpha) * adjacency).inverse()


@_settings
class HeatKernel(_Diffusion):
    t: float = 2.0
    eweight_name: str = "w"
    eps: float | None = None
    avg_degree: int = 5

    def _of(self, adjacency: Tensor, identity: Tensor) -> Tensor:
        return (self.t * (adjacency - identity)).matrix_exp()


@_settings
class GDC(_Diffusion):
    coefs: Sequence[float]
    eweight_name: str = "w"
    eps: float | None = None
    avg_degree: int = 5

    def _of(self, adjacency: Tensor, identity: Tensor) -> Tensor:
        total = self.coefs[-1] * identity
        for coefficient in self.coefs[-2::-1]:
            total = total @ adjacency + coefficient * identity
        return total


@_settings
class SIGNDiffusion(BaseTransform):
    """Stores the features after 1 to `k` hops of "raw", "rw", "gcn" or "ppr"."""

    k: int
    in_feat_name: str = "feat"
    out_feat_name: str = "out_feat"
    eweight_name: str | None = None
    diffuse_op: str = "raw"
    alpha: float = 0.2

    def __post_init__(self) -> None:
        if self.diffuse_op not in ("raw", "rw", "gcn", "ppr"):
            raise DGLError(
                f"diffuse_op must be 'raw', 'rw', 'gcn' or 'ppr', got {self.diffuse_op!r}"
            )

    def __call__(self, g: DGLGraph) -> DGLGraph:
        graph, rows = square(g, "SIGNDiffusion"), g._frames[SRC, 0][self.in_feat_name]
        start, weights = rows, _weights(g._frames[EDGE, 0], self.eweight_name).to(rows.dtype)
        if self.diffuse_op == "rw":
            weights = weights / spmm(graph, "copy_rhs", "sum", None, weights)[graph.edges()[1]]
        elif self.diffuse_op != "raw":
            weights = _by_both_degrees(graph, weights)
        for hop in range(1, self.k + 1):
            rows = spmm(graph, "mul", "sum", rows, weights)
            rows = torch.lerp(rows, start, self.alpha) if self.diffuse_op == "ppr" else rows
            g.ndata[f"{self.out_feat_name}_{hop}"] = rows
        return g
