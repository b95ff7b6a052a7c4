"""Layers that apply a normalised adjacency matrix, most of them several times."""

import math
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from edgewise import _tracing, ops
from edgewise._arrays import DST, EDGE, SRC
from edgewise.graph import Graph, expect_graph
from edgewise.nn._layer import Activation, NeedsInEdges, activated, choose, xavier_normal
from edgewise.nn._steps import aggregate, degree_factors
from edgewise.ops._message import sum_of_copies


def _normalised(graph: Graph, weight: Tensor, norm: str, eps: float = 0) -> Tensor:
    expect_graph(graph)
    if weight.dim() != 1:
        raise ValueError(f"edge_weight must have one dimension, got shape {list(weight.shape)}")
    if norm == "none":
        return weight
    arriving = sum_of_copies(graph, weight, EDGE, DST) + eps
    if norm == "right":
        return weight / ops.copy_v(graph, arriving)
    if not _tracing.is_tracing() and (weight <= 0).any():
        raise ValueError("edge_weight must be above 0 to be normalised by both ends")
    leaving = sum_of_copies(graph, weight, EDGE, SRC) + eps
    return weight * ops.copy_u(graph, leaving).rsqrt() * ops.copy_v(graph, arriving).rsqrt()


def _hop(
    graph: Graph,
    like: Tensor,
    edge_weight: Tensor | None,
    source_degrees: int = DST,
    drop: Activation = None,
) -> Callable[[Tensor], Tensor]:
    """Multiplies by D^-1/2 A D^-1/2. A source's degree is that of the side `source_degrees`."""
    expect_graph(graph)
    if edge_weight is not None:
        weight = _normalised(graph, edge_weight, "both")
        return lambda x: aggregate(graph, "sum", x, activated(drop, weight))
    before, after = (
        degree_factors(graph._storage.degrees(side, like.device), -0.5, like.dtype, like)
        for side in (source_degrees, DST)
    )
    ones = None if drop is None else like.new_ones(graph.num_edges)
    return lambda x: after * aggregate(graph, "sum", x * before, drop and drop(ones))  # type: ignore[arg-type]


class EdgeWeightNorm(nn.Module):
    """Divides each edge's weight by sums of weights, to each of which `eps` is added.

    `norm` is "both", for the roots of the sums out of its source and into its destination;
    "right", for the sum into its destination; or "none".
    """

    def __init__(self, norm: str = "both", eps: float = 0.0) -> None:
        super().__init__()
        self._norm, self._eps = choose("norm", norm, "both", "right", "none"), eps

    def forward(self, graph: Graph, edge_weight: Tensor) -> Tensor:
        return _normalised(graph, edge_weight, self._norm, self._eps)


class APPNPConv(nn.Module):
    """`k` steps of personalised PageRank that restarts with `alpha` (Gasteiger et al., 2019)."""

    def __init__(self, k: int, alpha: float, edge_drop: float = 0.0) -> None:
        super().__init__()
        self._k, self._alpha, self.edge_drop = k, alpha, nn.Dropout(edge_drop)

    def forward(self, graph: Graph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        drops = self.edge_drop.training and getattr(self.edge_drop, "p", 1) > 0
        hop, out = _hop(graph, feat, edge_weight, SRC, self.edge_drop if drops else None), feat
        for _ in range(self._k):
            out = torch.lerp(hop(out).to(feat.dtype), feat, self._alpha)
        return out


class SGConv(NeedsInEdges):
    """A linear map after `k` hops (Wu et al., 2019). If `cached`, the first call's hops stay."""

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int = 1,
        cached: bool = False,
        bias: bool = True,
        norm: Activation = None,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__(allow_zero_in_degree)
        self.fc = nn.Linear(in_feats, out_feats, bias)
        self._k, self._cached, self.norm = k, cached, norm
        self._cached_h: Tensor | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.fc.weight)
        if self.fc.bias is not None:
            nn.init.zeros_(self.fc.bias)

    def forward(self, graph: Graph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        self._check_in_edges(graph)
        if (spread := self._cached_h) is None:
            hop = _hop(graph, feat, edge_weight)
            for _ in range(self._k):
                feat = hop(feat)
            spread = activated(self.norm, feat)
            self._cached_h = spread if self._cached else None
        out: Tensor = self.fc(spread)
        return out


class TAGConv(nn.Module):
    """A linear map of the features after 0 to `k` hops (Du et al., 2017)."""

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int = 2,
        bias: bool = True,
        activation: Activation = None,
    ) -> None:
        super().__init__()
        self._k, self._activation = k, activation
        self.lin = nn.Linear(in_feats * (k + 1), out_feats, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        xavier_normal(self.lin.weight)

    def forward(self, graph: Graph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        hop, powers = _hop(graph, feat, edge_weight), [feat]
        for _ in range(self._k):
            powers.append(hop(powers[-1]))
        return activated(self._activation, self.lin(torch.cat(powers, -1)))


class ChebConv(nn.Module):
    """A linear map of `k` Chebyshev polynomials of the Laplacian (Defferrard et al., 2016)."""

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int,
        activation: Activation = nn.functional.relu,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self._k, self.activation = k, activation
        self.linear = nn.Linear(k * in_feats, out_feats, bias)

    def forward(
        self, graph: Graph, feat: Tensor, lambda_max: Tensor | Sequence[float] | None = None
    ) -> Tensor:
        """`lambda_max` has the Laplacian's largest eigenvalue for each graph of a batch."""
        hop, sizes = _hop(graph, feat, None), graph.batch_num_nodes().to(feat.device)
        if lambda_max is None:
            warnings.warn("ChebConv has no lambda_max, and takes it to be 2", stacklevel=2)
            lambda_max = [2.0] * len(sizes)
        largest = torch.as_tensor(lambda_max, dtype=feat.dtype, device=feat.device).reshape(-1, 1)
        if len(largest) != len(sizes):
            raise ValueError(f"lambda_max must have {len(sizes)} numbers, got {len(largest)}")
        scale = (2 / largest).repeat_interleave(sizes, 0, output_size=len(feat))
        terms = [feat]
        while len(terms) < self._k:
            shifted = scale * (terms[-1] - hop(terms[-1])) - terms[-1]
            terms.append(2 * shifted - terms[-2] if len(terms) > 1 else shifted)
        return activated(self.activation, self.linear(torch.cat(terms, 1)))


class GCN2Conv(NeedsInEdges):
    """GCNII (Chen et al., 2020). `layer` counts from 1, and `feat_0` is the first layer's input."""

    def __init__(
        self,
        in_feats: int,
        layer: int,
        alpha: float = 0.1,
        lambda_: float = 1,
        project_initial_features: bool = True,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
        activation: Activation = None,
    ) -> None:
        super().__init__(allow_zero_in_degree)
        self.alpha, self.beta, self._activation = alpha, math.log1p(lambda_ / layer), activation
        square = (in_feats, in_feats)
        self.weight1 = nn.Parameter(torch.empty(square))
        self.weight2 = None if project_initial_features else nn.Parameter(torch.empty(square))
        self.bias = nn.Parameter(torch.empty(in_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters(recurse=False):
            (nn.init.zeros_ if parameter is self.bias else nn.init.normal_)(parameter)

    def extra_repr(self) -> str:
        return f"in={len(self.weight1)}, alpha={self.alpha}, beta={self.beta}"

    def forward(
        self, graph: Graph, feat: Tensor, feat_0: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        self._check_in_edges(graph)
        near = (1 - self.alpha) * _hop(graph, feat, edge_weight)(feat)
        initial = self.alpha * feat_0[: len(near)]
        mixed = near + initial
        if self.weight2 is None:
            mapped = mixed @ self.weight1
        else:
            mapped = near @ self.weight1 + initial @ self.weight2
        out = torch.lerp(mixed, mapped.to(mixed.dtype), self.beta)
        return activated(self._activation, out if self.bias is None else out + self.bias)


class LabelPropagation(nn.Module):
    """Spreads labels for `k` steps, with the share `alpha` from neighbours (Zhou et al., 2004).

    `norm_type` is "sym" or "row". After each step, `clamp` keeps the scores in [0, 1], `normalize`
    makes each row add up to 1, and `reset` puts the known labels back.
    """

    def __init__(
        self,
        k: int,
        alpha: float,
        norm_type: str = "sym",
        clamp: bool = True,
        normalize: bool = False,
        reset: bool = False,
    ) -> None:
        super().__init__()
        self.k, self.alpha, self.norm_type = k, alpha, choose("norm_type", norm_type, "sym", "row")
        self.clamp, self.normalize, self.reset = clamp, normalize, reset

    def forward(self, g: Graph, labels: Tensor, mask: Tensor | None = None) -> Tensor:
        """`labels` are classes, or a row of scores for each node. `mask` picks the known ones."""
        as_rows = labels.dim() > 1 and labels.shape[1] > 1
        given = (labels if as_rows else nn.functional.one_hot(labels.flatten())).float()
        known = torch.zeros(len(given), 1, dtype=torch.bool, device=given.device)
        known[slice(None) if mask is None else mask] = True
        scores = start = given.where(known, 0)
        hop = _hop(g, given, None, SRC)
        for _ in range(self.k):
            near = hop(scores) if self.norm_type == "sym" else aggregate(g, "mean", scores)
            scores = torch.lerp(start, near, self.alpha)
            scores = scores.clamp(0, 1) if self.clamp else scores
            scores = nn.functional.normalize(scores, 1) if self.normalize else scores
            scores = given.where(known, scores) if self.reset else scores
        return scores
