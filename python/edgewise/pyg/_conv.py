"""PyG's layers that aggregate with fixed weights."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from edgewise import _C
from edgewise._arrays import DST, EDGE, SRC
from edgewise.fusion import _scope
from edgewise.graph import Graph
from edgewise.nn._steps import aggregate, degree_factors
from edgewise.ops import _fused
from edgewise.ops._decompose import REDUCERS as REDUCE_CODES
from edgewise.ops._fused import Step
from edgewise.pyg._layer import REDUCERS, Accelerated, pair


def _aggregate(layer: Any, graph: Graph, x: Tensor, weight: Tensor | None = None) -> Tensor:
    reduce, x = REDUCERS[type(layer.aggr_module)], x.movedim(layer.node_dim, 0)
    if weight is not None:
        dtype = torch.promote_types(x.dtype, weight.dtype)
        x, weight = x.to(dtype), weight.reshape(-1).to(dtype)
    out = aggregate(graph, reduce, x, weight)
    return out.movedim(0, layer.node_dim).contiguous()


class GCNConv(Accelerated, pyg.GCNConv):  # type: ignore[misc]
    _cached_edge_index: tuple[Tensor, Tensor] | None

    def forward(self, x: Any, edge_index: Any, edge_weight: Tensor | None = None) -> Any:
        # With cached=True, PyG goes on using its first call's edges, whatever it is given.
        cache = self._cached_edge_index if self.normalize else None
        edges = self._edges(x, cache[0] if cache else edge_index) if isinstance(x, Tensor) else None
        if edges is None:
            return super().forward(x, edge_index, edge_weight)
        graph = edges.looped() if self.add_self_loops and not cache else edges.graph
        if cache:
            out = _aggregate(self, graph, self.lin(x), cache[1])
        elif not self.normalize:
            out = _aggregate(self, graph, self.lin(x), edge_weight)
        elif edge_weight is None and not (self.improved or self.cached):
            out = self._by_degrees(graph, self.lin(x), x.dtype)
        else:
            options = graph.num_dst, self.improved, self.add_self_loops, self.flow, x.dtype
            weighted = gcn_norm(edge_index, edge_weight, *options)
            if self.cached:
                self._cached_edge_index = weighted
            out = _aggregate(self, graph, self.lin(x), weighted[1])
        return out if self.bias is None else out + self.bias

    def _by_degrees(self, graph: Graph, x: Tensor, dtype: torch.dtype) -> Tensor:
        """An edge's weight is a product of its ends' factors, so those scale the nodes instead."""
        degrees = graph._storage.degrees(DST, x.device)
        factors = degree_factors(degrees, -0.5, dtype, x)
        if not self.add_self_loops:
            factors = factors.masked_fill(degrees.view_as(factors) == 0, 0)
        factors = factors.movedim(0, self.node_dim)
        return _aggregate(self, graph, x * factors) * factors


class SAGEConv(Accelerated, pyg.SAGEConv):  # type: ignore[misc]
    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Any:
        edges = self._edges(x, edge_index, size)
        if edges is None:
            return super().forward(x, edge_index, size)
        src, dst = pair(x)
        out = self.lin_l(
            _aggregate(self, edges.graph, self.lin(src).relu() if self.project else src)
        )
        if self.root_weight and dst is not None:
            out = out + self.lin_r(dst)
        return normalize(out, dim=-1) if self.normalize else out


class GINConv(Accelerated, pyg.GINConv):  # type: ignore[misc]
    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Any:
        edges = self._edges(x, edge_index, size)
        if edges is None:
            return super().forward(x, edge_index, size)
        src, dst = pair(x)
        out = _aggregate(self, edges.graph, src)
        return self.nn(out if dst is None else torch.addcmul(out, dst, 1 + self.eps))


@functools.cache
def _gine_steps(width: int, reduce: str) -> tuple[Step, ...]:
    return (
        Step(_C.STEP_INPUT, width=width, target=SRC),
        Step(_C.STEP_INPUT, width=width, target=EDGE),
        Step(_C.STEP_ADD, (0, 1)),
        Step(_C.STEP_RELU, (2,)),
        Step(_C.STEP_OUTPUT, (3,), target=DST, reduce=REDUCE_CODES[reduce]),
    )


class GINEConv(Accelerated, pyg.GINEConv):  # type: ignore[misc]
    """It is mostly run on small molecules, where capturing its message would cost all the gain."""

    def forward(self, x: Any, edge_index: Any, edge_attr: Any = None, size: Any = None) -> Any:
        capture, (src, dst) = _scope.current(), pair(x)
        with torch._C.DisableTorchFunction():
            fits = self.lin is None and _fused.can_run(src) and _fused.can_run(edge_attr)
            fits = fits and edge_attr.dtype is src.dtype and edge_attr.device == src.device
            fits = fits and src.dim() == 2 and edge_attr.shape[1:] == src.shape[1:]
        edges = self._edges(x, edge_index, size) if capture and fits else None
        if capture is None or edges is None or edges.graph.num_edges != edge_attr.shape[0]:
            return super().forward(x, edge_index, edge_attr, size)
        with torch._C.DisableTorchFunction():
            steps = _gine_steps(src.shape[1], REDUCERS[type(self.aggr_module)])
            # PyG's own backward pass needs neither, so the program may write to them.
            inputs = [
                capture.copy_of(t) if torch.is_grad_enabled() else t for t in (src, edge_attr)
            ]
            (out,) = _fused.run(edges.graph, steps, None, inputs)
        return self.nn(out if dst is None else torch.addcmul(out, dst, 1 + self.eps))


LAYERS = (GCNConv, SAGEConv, GINConv, GINEConv)
