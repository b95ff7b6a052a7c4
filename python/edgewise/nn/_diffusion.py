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
from edgewise.nn._steps import aggregate, degree_factors, project
from edgewise.ops._dense import matmul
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
    """Divides each edge's weight by sums of the weights at its ends.

    The result suits the `edge_weight` of a `GraphConv` with `norm="none"`.

    Args:
        norm: What divides a weight. `"both"` is the root of the sum out of its source, times the
            root of the sum into its destination. `"right"` is the sum into its destination.
            `"none"` divides by nothing.
        eps: A number to add to each sum, which keeps it away from 0.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> ew.nn.EdgeWeightNorm("right")(g, torch.tensor([2.0, 1.0, 5.0, 3.0]))
        tensor([1.0000, 0.2500, 1.0000, 0.7500])
    """

    def __init__(self, norm: str = "both", eps: float = 0.0) -> None:
        super().__init__()
        self._norm, self._eps = choose("norm", norm, "both", "right", "none"), eps

    def forward(self, graph: Graph, edge_weight: Tensor) -> Tensor:
        """Normalises the edges' weights.

        Args:
            graph: The graph whose edges have the weights. It may be bipartite.
            edge_weight: The weights, `[edges]`. With the norm `"both"`, they must be above 0.

        Returns:
            The normalised weights, `[edges]`.
        """
        return _normalised(graph, edge_weight, self._norm, self._eps)


class APPNPConv(nn.Module):
    """Propagation by personalised PageRank (Gasteiger et al., 2019). It has no parameters.

    From `h = x`, each step computes `h = (1 - alpha) * hop(h) + alpha * x`. A hop sums the messages
    into each node. It divides each by the roots of its source's out-degree and its destination's
    in-degree.

    Args:
        k: The number of steps.
        alpha: The probability of a restart, which is the share of the input in each step.
        edge_drop: The dropout rate of the edges. Each step draws its own mask.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.APPNPConv(k=10, alpha=0.1)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 8])
    """

    def __init__(self, k: int, alpha: float, edge_drop: float = 0.0) -> None:
        super().__init__()
        self._k, self._alpha, self.edge_drop = k, alpha, nn.Dropout(edge_drop)

    def forward(self, graph: Graph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Propagates the features for `k` steps.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            feat: The nodes' features, `[nodes, ...]`.
            edge_weight: A weight above 0 for each edge, `[edges]`. The layer normalises the weights
                as `EdgeWeightNorm("both")` does, in place of using the degrees. `None` uses the
                degrees.

        Returns:
            The propagated features, `[nodes, ...]`, in the shape of `feat`.
        """
        drops = self.edge_drop.training and getattr(self.edge_drop, "p", 1) > 0
        hop, out = _hop(graph, feat, edge_weight, SRC, self.edge_drop if drops else None), feat
        for _ in range(self._k):
            out = torch.lerp(hop(out).to(feat.dtype), feat, self._alpha)
        return out


class SGConv(NeedsInEdges):
    """Simplified graph convolution, a linear map after `k` hops (Wu et al., 2019).

    A hop sums the messages into each node, and divides each by the roots of both its ends'
    in-degrees. A degree of 0 counts as 1.

    Args:
        in_feats: The width of a node's input features.
        out_feats: The width of a node's output features.
        k: The number of hops.
        cached: Whether to keep the result of the first call's hops. Later calls then map that,
            whatever their graph and features.
        bias: Whether to add a learnt bias to the output.
        norm: A function to apply after the hops and before the linear map. `None` applies none.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.SGConv(8, 16, k=2)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 16])
    """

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
        """Draws the matrix afresh (Xavier uniform), and zeroes the bias. Cached hops stay."""
        nn.init.xavier_uniform_(self.fc.weight)
        if self.fc.bias is not None:
            nn.init.zeros_(self.fc.bias)

    def forward(self, graph: Graph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Takes `k` hops, unless they are cached, and maps the result.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            feat: The nodes' features, `[nodes, in_feats]`.
            edge_weight: A weight above 0 for each edge, `[edges]`. The layer normalises the weights
                as `EdgeWeightNorm("both")` does, in place of using the degrees. `None` uses the
                degrees.

        Returns:
            The nodes' new features, `[nodes, out_feats]`.
        """
        self._check_in_edges(graph)
        if (spread := self._cached_h) is None:
            hop = _hop(graph, feat, edge_weight)
            for _ in range(self._k):
                feat = hop(feat)
            spread = activated(self.norm, feat)
            self._cached_h = spread if self._cached else None
        out: Tensor = project(self.fc, spread)
        return out


class TAGConv(nn.Module):
    """Topology adaptive graph convolution (Du et al., 2017).

    It is a linear map of the features after 0 to `k` hops, side by side. A hop sums the messages
    into each node, and divides each by the roots of both its ends' in-degrees. A degree of 0 counts
    as 1.

    Args:
        in_feats: The width of a node's input features.
        out_feats: The width of a node's output features.
        k: The largest number of hops.
        bias: Whether to add a learnt bias to the output.
        activation: A function to apply to the output. `None` applies none.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.TAGConv(8, 16, k=2)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 16])
    """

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
        """Draws the matrix afresh (Xavier normal). The bias stays as it is."""
        xavier_normal(self.lin.weight)

    def forward(self, graph: Graph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Maps the features after 0 to `k` hops.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            feat: The nodes' features, `[nodes, in_feats]`.
            edge_weight: A weight above 0 for each edge, `[edges]`. The layer normalises the weights
                as `EdgeWeightNorm("both")` does, in place of using the degrees. `None` uses the
                degrees.

        Returns:
            The nodes' new features, `[nodes, out_feats]`.
        """
        hop, powers = _hop(graph, feat, edge_weight), [feat]
        for _ in range(self._k):
            powers.append(hop(powers[-1]))
        return activated(self._activation, self.lin(torch.cat(powers, -1)))


class ChebConv(nn.Module):
    """A linear map of `k` Chebyshev polynomials of the Laplacian (Defferrard et al., 2016).

    Each polynomial is taken of `2 L / lambda_max - I`, and applied to the features. The Laplacian
    `L` is `I - D^-1/2 A D^-1/2`, where `A` is the adjacency matrix and `D` has the in-degrees.

    Args:
        in_feats: The width of a node's input features.
        out_feats: The width of a node's output features.
        k: The number of polynomials. Their orders are 0 to `k - 1`, so the layer takes `k - 1`
            hops.
        activation: A function to apply to the output, by default ReLU. `None` applies none.
        bias: Whether to add a learnt bias to the output.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.ChebConv(8, 16, k=3)
        >>> layer(g, torch.randn(3, 8), lambda_max=[2.0]).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int,
        activation: Activation = nn.functional.relu,
        bias: bool = True,
    ) -> None:
        if k < 1:
            raise ValueError(f"k must be at least 1, got {k}")
        super().__init__()
        self._k, self.activation = k, activation
        self.linear = nn.Linear(k * in_feats, out_feats, bias)

    def forward(
        self, graph: Graph, feat: Tensor, lambda_max: Tensor | Sequence[float] | None = None
    ) -> Tensor:
        """Applies the polynomials to the features, and maps the results.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            feat: The nodes' features, `[nodes, in_feats]`.
            lambda_max: The Laplacian's largest eigenvalue for each graph of a batch, as a sequence
                or as a tensor, `[graphs]`. `None` takes each to be 2, with a warning.

        Returns:
            The nodes' new features, `[nodes, out_feats]`.
        """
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
    """GCNII, a convolution with an initial residual and an identity mapping (Chen et al., 2020).

    With `h = (1 - alpha) * hop(feat) + alpha * feat_0`, the output is
    `(1 - beta) * h + beta * h @ weight1`. Here `beta` is `log(1 + lambda_ / layer)`. A hop sums the
    messages into each node, and divides each by the roots of both its ends' in-degrees. A degree of
    0 counts as 1.

    Args:
        in_feats: The width of a node's input features, and of its output.
        layer: The position of this layer in the model, counted from 1.
        alpha: The share of the initial features in `h`.
        lambda_: The strength of the matrix. A larger value gives a larger `beta`.
        project_initial_features: Whether both terms of `h` go through `weight1`. If not, the
            initial features go through a second matrix, `weight2`.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.
        bias: Whether to add a learnt bias to the output.
        activation: A function to apply to the output. `None` applies none.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> x = torch.randn(3, 8)
        >>> ew.nn.GCN2Conv(8, layer=1)(g, x, x).shape
        torch.Size([3, 8])
    """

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
        """Draws the matrices afresh from the standard normal distribution, and zeroes the bias."""
        for parameter in self.parameters(recurse=False):
            (nn.init.zeros_ if parameter is self.bias else nn.init.normal_)(parameter)

    def extra_repr(self) -> str:
        return f"in={len(self.weight1)}, alpha={self.alpha}, beta={self.beta}"

    def forward(
        self, graph: Graph, feat: Tensor, feat_0: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Takes one hop, mixes in the initial features, and maps the result.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            feat: The nodes' features, `[nodes, in_feats]`.
            feat_0: The first layer's input, `[nodes, in_feats]`. Any further rows are ignored.
            edge_weight: A weight above 0 for each edge, `[edges]`. The layer normalises the weights
                as `EdgeWeightNorm("both")` does, in place of using the degrees. `None` uses the
                degrees.

        Returns:
            The nodes' new features, `[nodes, in_feats]`.
        """
        self._check_in_edges(graph)
        near = (1 - self.alpha) * _hop(graph, feat, edge_weight)(feat)
        initial = self.alpha * feat_0[: len(near)]
        mixed = near + initial
        if self.weight2 is None:
            mapped = matmul(mixed, self.weight1)
        else:
            mapped = matmul(near, self.weight1, matmul(initial, self.weight2))
        out = torch.lerp(mixed, mapped.to(mixed.dtype), self.beta)
        return activated(self._activation, out if self.bias is None else out + self.bias)


class LabelPropagation(nn.Module):
    """Spreads known labels along the edges (Zhou et al., 2004). It has no parameters.

    Each step computes `scores = alpha * hop(scores) + (1 - alpha) * start`. The first scores,
    `start`, are the known labels, and zeros for the other nodes. After each step, `clamp`,
    `normalize` and `reset` apply in that order.

    Args:
        k: The number of steps.
        alpha: The share of the scores that comes from the neighbours in each step.
        norm_type: How a hop is normalised. `"sym"` divides a message by the roots of its source's
            out-degree and its destination's in-degree. `"row"` takes the mean of the messages.
        clamp: Whether to keep the scores between 0 and 1.
        normalize: Whether to make each row add up to 1. A row of zeros stays so.
        reset: Whether to put the known labels back.

    Examples:
        >>> g = ew.Graph([0, 2], [1, 3])
        >>> labels, known = torch.tensor([0, 0, 1, 0]), torch.tensor([True, False, True, False])
        >>> ew.nn.LabelPropagation(k=2, alpha=0.5)(g, labels, known).argmax(1)
        tensor([0, 0, 1, 1])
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
        """Spreads the labels for `k` steps.

        Args:
            g: The graph to spread them on. Its sources and destinations are the same nodes.
            labels: Each node's class as int64, `[nodes]` or `[nodes, 1]`, or a row of scores for
                each node, `[nodes, classes]`. No class may be negative, even where it is not known.
                The number of classes is one more than the largest.
            mask: The nodes whose labels are known, as booleans, `[nodes]`, or as ids. `None` takes
                all labels as known.

        Returns:
            Each node's score for each class, `[nodes, classes]`, in float32.
        """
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
