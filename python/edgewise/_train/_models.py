"""The models of `edgewise train`. Each passes messages twice, over a `View` each time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, relu

from edgewise import ops
from edgewise._train._rows import Rows, drop_in_place, project
from edgewise.graph import Graph
from edgewise.nn import GATConv, GraphConv, SAGEConv
from edgewise.nn._steps import degree_factors


@dataclass(frozen=True)
class View:
    """The graph, or a bipartite piece of it whose destinations are its first sources."""

    graph: Graph
    # For a layer that has rows for only the destinations: adds those of the other sources.
    extend: Callable[[Tensor], Tensor] | None = None
    # Out- and in-degrees in the whole graph, with the self-loop, of the rows that the layer has.
    degrees: Tensor | None = None
    weights: Tensor | None = None  # of the edges, with NaN for a self-loop that was added

    def sources(self, rows: Tensor) -> Tensor:
        return self.extend(rows) if self.extend else rows

    @cached_property
    def shares(self) -> Tensor | None:
        """Each weight over the mean size of those into its destination, and 1 for an added loop."""
        if self.weights is None:
            return None
        given, weights = ~self.weights.isnan()[:, None], self.weights.nan_to_num()[:, None].double()
        sums = ops.copy_e_sum(self.graph, torch.cat([weights.abs(), given], 1))
        means = (sums[:, :1] / sums[:, 1:]).nan_to_num().clamp(min=1e-300)
        return ops.e_div_v(self.graph, weights, means).where(given, 1).float()

    def mean(self, rows: Tensor) -> Tensor:
        if self.shares is None:
            return ops.copy_u_mean(self.graph, self.sources(rows))
        return ops.u_mul_e_mean(self.graph, self.sources(rows), self.shares.to(rows))


class _SAGE(SAGEConv):
    def on(self, view: View, x: Rows) -> Tensor:
        # Narrow rows are cheaper to pass, but a block has too many sources to project them all.
        few = view.extend or view.graph.num_src == view.graph.num_dst
        if isinstance(x, Tensor) and not (few and self._in_src_feats > self._out_feats):
            near: Tensor = self.fc_neigh(view.mean(x))
        else:
            near = view.mean(project(x, self.fc_neigh.weight))
        out = near + project(x, self.fc_self.weight, self.fc_self.bias, view.graph.num_dst)
        return self.activation(out) if self.activation else out


def _scaled(x: Tensor, degrees: Tensor, power: float) -> Tensor:
    return x * degree_factors(degrees, power, x.dtype, x)


class _GCN(GraphConv):
    def on(self, view: View, x: Rows) -> Tensor:
        """The in-degree times the mean is the sum, or for a sample an estimate of it."""
        assert view.degrees is not None
        assert self.weight is not None
        out = _scaled(project(x, self.weight.T), view.degrees[: x.shape[0], 0], -0.5)
        out = _scaled(view.mean(out), view.degrees[: view.graph.num_dst, 1], 0.5)
        out = out.add_(self.bias)  # type: ignore[arg-type]
        return self._activation(out) if self._activation else out


class _GAT(GATConv):
    def on(self, view: View, x: Rows) -> Tensor:
        """As in the paper, the projected features are dropped too, once the logits are made."""
        assert self.bias is not None
        value = self._by_head(project(x, self.fc.weight))
        el, er = (value * self.attn_l).sum(-1), (value[: view.graph.num_dst] * self.attn_r).sum(-1)
        el, value = view.sources(el), view.sources(self.attn_drop(value))
        options = dict(self._fused_options() or {})
        if view.shares is not None:
            options["bias"] = view.shares[:, 0].to(value).clamp(min=1e-30).log()
        out: Tensor = ops.gat_attention(view.graph, el, er, value, **options)
        out = out + self._by_head(self.bias)
        return (self.activation(out) if self.activation else out).flatten(1)


class TwoLayers(nn.Module):
    """Dropout on the input is left to whoever makes the steps."""

    def __init__(
        self, first: _SAGE | _GCN | _GAT, second: _SAGE | _GCN | _GAT, dropout: float
    ) -> None:
        super().__init__()
        self.first, self.dropout, self.second = first, nn.Dropout(dropout), second

    def forward(self, views: Sequence[View], x: Rows) -> Tensor:
        return self.second.on(views[1], self.dropout(self.first.on(views[0], x)))


class _Block(nn.Module):
    """Adds to each node's state what it makes of that and of its neighbours' mean."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.own, self.near = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.dropout = dropout

    def dropped(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropout):
            return x
        return x * drop_in_place(torch.ones_like(x), self.dropout)

    def on(self, view: View, state: Tensor) -> Tensor:
        x, count = self.dropped(state), view.graph.num_dst
        return state[:count] + relu(self.own(x[:count]) + self.near(view.mean(x)))


class Residual(nn.Module):
    """It keeps a node's own features apart from its neighbours', which may be unlike it, and it
    holds a linear model of them, so that a graph that says nothing costs little."""

    def __init__(self, features: int, outputs: int, dropout: float, width: int = 128) -> None:
        super().__init__()
        self.embed, self.degree = nn.Linear(features, width), nn.Linear(2, width, bias=False)
        self.first, self.second = _Block(width, dropout), _Block(width, dropout)
        self.head, self.linear = nn.Linear(width, outputs), nn.Linear(features, outputs, bias=False)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.degree.weight)

    def forward(self, views: Sequence[View], x: Rows) -> Tensor:
        assert views[0].degrees is not None
        degrees = views[0].degrees[: x.shape[0]].log().sub(2).to(self.degree.weight)
        state = relu(project(x, self.embed.weight, self.embed.bias) + self.degree(degrees))
        state = self.second.on(views[1], self.first.on(views[0], state))
        out: Tensor = self.head(self.second.dropped(state))
        return out + project(x, self.linear.weight, rows=len(state))


def gat(features: int, outputs: int, dropout: float) -> TwoLayers:
    first = _GAT(features, 8, 8, attn_drop=dropout, activation=elu)
    model = TwoLayers(first, _GAT(64, outputs, 1, attn_drop=dropout), dropout)
    for parameter in model.parameters():
        if parameter.dim() > 1:  # Glorot, as in the paper
            nn.init.xavier_uniform_(parameter.view(-1, parameter.shape[-1]))
    return model


def gcn(features: int, outputs: int, dropout: float) -> TwoLayers:
    return TwoLayers(_GCN(features, 16, activation=relu), _GCN(16, outputs), dropout)


def sage(features: int, outputs: int, dropout: float) -> TwoLayers:
    first = _SAGE(features, 128, "mean", activation=relu)
    return TwoLayers(first, _SAGE(128, outputs, "mean"), dropout)
