"""Message-passing layers, with DGL's parameter names."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from edgewise import nn as _layers
from edgewise.compat.dgl import function
from edgewise.compat.dgl._graph import DGLGraph, unwrap
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.compat.dgl.ops import gspmm
from edgewise.graph import Graph
from edgewise.nn._layer import Features, Sizes, feature_pair, size_pair


def with_parts(g: Any) -> Graph:
    """For a layer that asks a graph only for its parts' numbers of nodes."""
    return unwrap(g)._replace(parts=g.batch_num_nodes()[:, None].expand(-1, 3))


class _OnDGLGraph(nn.Module):
    """Goes before an `ew.nn` layer among a class's bases."""

    _allow_zero_in_degree: bool
    _reads_batches = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with _as_dgl_error:
            super().__init__(*args, **kwargs)

    def forward(self, graph: Any = None, *args: Any, **kwargs: Any) -> Any:
        graph = kwargs.pop("g", graph)  # as some layers call it
        with _as_dgl_error:
            return super().forward(
                (with_parts if self._reads_batches else unwrap)(graph), *args, **kwargs
            )

    def _check_in_edges(self, graph: Graph) -> None:
        if not (self._allow_zero_in_degree or graph._storage.reaches_every_destination()):
            raise DGLError(
                f"the graph has 0-in-degree nodes, whose features {type(self).__name__} would "
                "ignore: use g = dgl.add_self_loop(g), or pass allow_zero_in_degree=True"
            )


class GraphConv(_OnDGLGraph, _layers.GraphConv):
    pass


class SAGEConv(_OnDGLGraph, _layers.SAGEConv):
    def _lstm_reducer(self, nodes: Any) -> dict[str, Tensor]:
        """For subclasses that call `update_all` themselves."""
        return {"neigh": self.lstm(nodes.mailbox["m"])[1][0][0]}


class GINConv(_OnDGLGraph, _layers.GINConv):
    pass


class GATConv(_OnDGLGraph, _layers.GATConv):
    pass


class GATv2Conv(_OnDGLGraph, _layers.GATv2Conv):
    pass


class DotGatConv(_OnDGLGraph, _layers.DotGatConv):
    pass


class AGNNConv(_OnDGLGraph, _layers.AGNNConv):
    pass


class APPNPConv(_OnDGLGraph, _layers.APPNPConv):
    pass


class ChebConv(_OnDGLGraph, _layers.ChebConv):
    _reads_batches = True


class EdgeConv(_OnDGLGraph, _layers.EdgeConv):  # type: ignore[misc]
    pass


class EdgeGATConv(_OnDGLGraph, _layers.EdgeGATConv):
    pass


class EdgeWeightNorm(_OnDGLGraph, _layers.EdgeWeightNorm):
    pass


class EGATConv(_OnDGLGraph, _layers.EGATConv):
    pass


class EGNNConv(_OnDGLGraph, _layers.EGNNConv):
    pass


class GatedGCNConv(_OnDGLGraph, _layers.GatedGCNConv):
    pass


class GatedGraphConv(_OnDGLGraph, _layers.GatedGraphConv):
    pass


class GCN2Conv(_OnDGLGraph, _layers.GCN2Conv):
    pass


class GINEConv(_OnDGLGraph, _layers.GINEConv):
    pass


class GMMConv(_OnDGLGraph, _layers.GMMConv):
    pass


class HGTConv(_OnDGLGraph, _layers.HGTConv):  # type: ignore[misc]
    pass


class LabelPropagation(_OnDGLGraph, _layers.LabelPropagation):  # type: ignore[misc]
    pass


class PNAConv(_OnDGLGraph, _layers.PNAConv):
    _reads_batches = True


class RelGraphConv(_OnDGLGraph, _layers.RelGraphConv):  # type: ignore[misc]
    pass


class SGConv(_OnDGLGraph, _layers.SGConv):
    pass


class TAGConv(_OnDGLGraph, _layers.TAGConv):
    pass


class NNConv(nn.Module):
    """An edge's features become the matrix that its message goes through (Gilmer et al., 2017)."""

    def __init__(
        self,
        in_feats: Sizes,
        out_feats: int,
        edge_func: Callable[[Tensor], Tensor],
        aggregator_type: str = "mean",
        residual: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if aggregator_type not in ("sum", "mean", "max"):
            raise KeyError(f"aggregator_type must be sum, mean or max, got {aggregator_type!r}")
        in_src, in_dst = size_pair(in_feats)
        self._in_src_feats, self._in_dst_feats, self._out_feats = in_src, in_dst, out_feats
        self._aggre_type, self.reducer = aggregator_type, getattr(function, aggregator_type)
        self.edge_func = edge_func
        self.res_fc: nn.Module | None = None
        if residual:
            same = in_dst == out_feats
            self.res_fc = nn.Identity() if same else nn.Linear(in_dst, out_feats, bias=False)
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if isinstance(self.res_fc, nn.Linear):
            nn.init.xavier_normal_(self.res_fc.weight, nn.init.calculate_gain("relu"))
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, graph: DGLGraph, feat: Features, efeat: Tensor) -> Tensor:
        matrices = self.edge_func(efeat).reshape(-1, self._in_src_feats, self._out_feats)
        with _as_dgl_error:
            src, dst = feature_pair(unwrap(graph), feat)
        # As in DGL, the maximum is taken term by term, before the terms are added.
        out = gspmm(graph, "mul", self.reducer("m", "h").name, src[..., None], matrices).sum(1)
        if self.res_fc is not None:
            out = out + self.res_fc(dst)
        return out if self.bias is None else out + self.bias


class ShiftedSoftplus(nn.Module):
    """softplus(x) - log(shift)."""

    def __init__(self, beta: float = 1, shift: float = 2, threshold: float = 20) -> None:
        super().__init__()
        self.shift, self.softplus = shift, nn.Softplus(beta, threshold)

    def forward(self, inputs: Tensor) -> Any:
        return self.softplus(inputs) - math.log(self.shift)


class CFConv(nn.Module):
    """SchNet's continuous-filter convolution (Schütt et al., 2017)."""

    def __init__(
        self, node_in_feats: int, edge_in_feats: int, hidden_feats: int, out_feats: int
    ) -> None:
        super().__init__()

        def dense(*widths: int) -> nn.Sequential:
            stages = ((nn.Linear(*pair), ShiftedSoftplus()) for pair in itertools.pairwise(widths))
            return nn.Sequential(*itertools.chain(*stages))

        self.project_edge = dense(edge_in_feats, hidden_feats, hidden_feats)
        self.project_node = nn.Linear(node_in_feats, hidden_feats)
        self.project_out = dense(hidden_feats, out_feats)

    def forward(self, g: DGLGraph, node_feats: Features, edge_feats: Tensor) -> Any:
        src = self.project_node(node_feats[0] if isinstance(node_feats, tuple) else node_feats)
        return self.project_out(gspmm(g, "mul", "sum", src, self.project_edge(edge_feats)))


class RadialPooling(nn.Module):
    """Gaussians of the distance, each faded to 0 at its cutoff: [filters, edges, 1]."""

    def __init__(
        self, interaction_cutoffs: Tensor, rbf_kernel_means: Tensor, rbf_kernel_scaling: Tensor
    ) -> None:
        super().__init__()
        self.interaction_cutoffs, self.rbf_kernel_means, self.rbf_kernel_scaling = (
            nn.Parameter(values.reshape(-1, 1, 1))
            for values in (interaction_cutoffs, rbf_kernel_means, rbf_kernel_scaling)
        )

    def forward(self, distances: Tensor) -> Tensor:
        fade = torch.cos(distances / self.interaction_cutoffs * (math.pi / 2)).square()
        bell = torch.exp(-self.rbf_kernel_scaling * (distances - self.rbf_kernel_means).square())
        return bell * fade.where(distances <= self.interaction_cutoffs, 0)


class AtomicConv(nn.Module):
    """Radial filters summed over the neighbours of each atom type (Gomes et al., 2017)."""

    def __init__(
        self,
        interaction_cutoffs: Tensor,
        rbf_kernel_means: Tensor,
        rbf_kernel_scaling: Tensor,
        features_to_use: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.radial_pooling = RadialPooling(
            interaction_cutoffs, rbf_kernel_means, rbf_kernel_scaling
        )
        types = features_to_use
        self.num_channels = 1 if types is None else len(types)
        self.features_to_use = None if types is None else nn.Parameter(types, requires_grad=False)

    def forward(self, graph: DGLGraph, feat: Tensor, distances: Tensor) -> Tensor:
        filters = self.radial_pooling(distances).to(feat).permute(1, 2, 0)
        if self.features_to_use is not None:
            feat = feat.eq(self.features_to_use).to(feat)
        return gspmm(graph, "mul", "sum", feat[..., None], filters).flatten(1)
