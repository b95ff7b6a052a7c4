"""Layers that aggregate neighbours with fixed weights."""

import torch
from torch import Tensor, nn

from edgewise import ops
from edgewise._arrays import DST, SRC
from edgewise.graph import Graph
from edgewise.nn._layer import (
    Activation,
    Features,
    NeedsInEdges,
    Sizes,
    add_scalar,
    choose,
    feature_pair,
    size_pair,
)
from edgewise.nn._steps import (
    add_bias,
    add_projection,
    aggregate,
    degree_factors,
    mean_and_first_rows,
    project,
)
from edgewise.ops._dense import matmul


def _scaled(x: Tensor, graph: Graph, side: int, power: float, dtype: torch.dtype) -> Tensor:
    return x * degree_factors(graph._storage.degrees(side, x.device), power, dtype, x)


class GraphConv(NeedsInEdges):
    """Graph convolution (Kipf and Welling, 2017).

    A destination gets `bias + sum(x[u] @ weight / c)` over its in-edges. The divisor `c` comes from
    the degrees, as `norm` says.

    Args:
        in_feats: The width of a node's input features.
        out_feats: The width of a node's output features.
        norm: What divides a message. `"both"` is the root of the source's out-degree times the root
            of the destination's in-degree. `"right"` is the destination's in-degree, and `"left"`
            the source's out-degree. `"none"` divides by nothing.
        weight: Whether the layer has a matrix of its own. If not, `forward` may be given one.
        bias: Whether to add a learnt bias to the output.
        activation: A function to apply to the output. `None` applies none.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.GraphConv(8, 16)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        norm: str = "both",
        weight: bool = True,
        bias: bool = True,
        activation: Activation = None,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__(allow_zero_in_degree)
        self._in_feats, self._out_feats = in_feats, out_feats
        self._norm = choose("norm", norm, "none", "both", "right", "left")
        self.weight = nn.Parameter(torch.empty(in_feats, out_feats)) if weight else None
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self._activation = activation
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the matrix afresh (Xavier uniform), and zeroes the bias."""
        if self.weight is not None:
            nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self,
        graph: Graph,
        feat: Features,
        weight: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """Sums the normalised messages into each destination.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feats]`. Of a pair of the sources' and the
                destinations' features, only the first is used.
            weight: The matrix, `[in_feats, out_feats]`, for a layer made with `weight=False`.
                `None` uses the layer's own, or no matrix if it has none.
            edge_weight: A factor for each edge's message, `[edges]`. `None` weights all edges by 1.
                The degrees in `norm` count edges, whatever their weights.

        Returns:
            The destinations' new features, `[destinations, out_feats]`. With no matrix at all, they
                keep the width of `feat`.
        """
        self._check_in_edges(graph)
        if weight is not None and self.weight is not None:
            raise ValueError("weight may only be passed to a layer made with weight=False")
        weight = self.weight if weight is None else weight
        x = feat[0] if isinstance(feat, tuple) else feat
        dtype = x.dtype
        power = -0.5 if self._norm == "both" else -1.0
        # Everything sparse is done at the smaller of the two widths.
        narrows = self._in_feats > self._out_feats
        if weight is not None and narrows:
            x = matmul(x, weight)
        if self._norm in ("left", "both"):
            x = _scaled(x, graph, SRC, power, x.dtype)
        x = aggregate(graph, "mean" if self._norm == "right" else "sum", x, edge_weight)
        if self._norm == "both":
            x = _scaled(x, graph, DST, power, x.dtype)
        if weight is not None and not narrows:
            x = matmul(x, weight)
        if self._norm in (
            "right",
            "both",
        ):  # whose factors, under autocast, DGL keeps as wide as feat
            x = x.to(torch.promote_types(x.dtype, dtype))
        x = add_bias(x, self.bias)
        return self._activation(x) if self._activation is not None else x

    def extra_repr(self) -> str:
        return f"{self._in_feats}, {self._out_feats}, norm={self._norm!r}"


class SAGEConv(nn.Module):
    """GraphSAGE (Hamilton et al., 2017).

    A destination `v` gets `fc_self(x[v]) + fc_neigh(aggregate(x[u]))`, where the aggregate goes
    over its in-edges. With the aggregator `"gcn"` there is no `fc_self`.

    Args:
        in_feats: The width of a node's input features, or a pair of the sources' and the
            destinations' widths.
        out_feats: The width of a node's output features.
        aggregator_type: How to aggregate the neighbours. `"mean"` takes their mean. `"gcn"` takes
            the mean of them and the node itself, so both sides need the same width. `"pool"` takes
            the maximum of `relu(fc_pool(x[u]))`. `"lstm"` takes the last state of an LSTM that
            reads them in turn.
        feat_drop: The dropout rate of the nodes' input features.
        bias: Whether to add a learnt bias to the output.
        norm: A function to apply last, after `activation`. `None` applies none.
        activation: A function to apply to the output. `None` applies none.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.SAGEConv(8, 16, "mean")
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_feats: Sizes,
        out_feats: int,
        aggregator_type: str,
        feat_drop: float = 0.0,
        bias: bool = True,
        norm: Activation = None,
        activation: Activation = None,
    ) -> None:
        super().__init__()
        self._aggre_type = choose("aggregator_type", aggregator_type, "mean", "gcn", "pool", "lstm")
        self._in_src_feats, self._in_dst_feats = in_src, in_dst = size_pair(in_feats)
        self._out_feats = out_feats
        self.feat_drop = nn.Dropout(feat_drop)
        self.norm, self.activation = norm, activation
        if self._aggre_type == "pool":
            self.fc_pool = nn.Linear(in_src, in_src)
        if self._aggre_type == "lstm":
            self.lstm = nn.LSTM(in_src, in_src, batch_first=True)
        self.fc_neigh = nn.Linear(in_src, out_feats, bias=False)
        if self._aggre_type == "gcn":
            self.bias = nn.Parameter(torch.zeros(out_feats)) if bias else None
        else:
            self.fc_self = nn.Linear(in_dst, out_feats, bias=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the linear maps' matrices afresh (Xavier uniform), and resets any LSTM.

        The other biases stay as they are.
        """
        for name in ("fc_pool", "fc_self", "fc_neigh"):
            if hasattr(self, name):
                nn.init.xavier_uniform_(getattr(self, name).weight, nn.init.calculate_gain("relu"))
        if self._aggre_type == "lstm":
            self.lstm.reset_parameters()

    def _read_in_order(self, graph: Graph, x: Tensor, edge_weight: Tensor | None) -> Tensor:
        """The LSTM's last state over each node's messages, for all nodes of one degree at once."""
        messages = (
            ops.copy_u(graph, x) if edge_weight is None else ops.u_mul_e(graph, x, edge_weight)
        )
        offsets, _, edge_ids = (array.to(x.device, torch.int64) for array in graph.csc())
        degrees, states = offsets.diff(), x.new_zeros(graph.num_dst, x.shape[1])
        for degree in degrees[degrees > 0].unique().tolist():  # type: ignore[no-untyped-call]
            nodes = (degrees == degree).nonzero().flatten()
            edges = edge_ids[offsets[nodes, None] + torch.arange(degree, device=x.device)]
            # Not every processor has a 16-bit LSTM.
            with torch.autocast(x.device.type, enabled=False):
                _, (last, _) = self.lstm(messages[edges].to(self.fc_neigh.weight.dtype))
            states[nodes] = last[0].to(x.dtype)
        return states

    def forward(self, graph: Graph, feat: Features, edge_weight: Tensor | None = None) -> Tensor:
        """Combines each destination's features with the aggregate of its neighbours'.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feats]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.
            edge_weight: A factor for each edge's message, `[edges]`. `None` weights all edges by 1.
                A mean still divides by a count, and not by the sum of the weights.

        Returns:
            The destinations' new features, `[destinations, out_feats]`.
        """
        src, dst = feature_pair(graph, feat, self.feat_drop)
        dtype = dst.dtype
        narrows = self._in_src_feats > self._out_feats and self._aggre_type in ("mean", "gcn")
        if narrows:
            src = project(self.fc_neigh, src)
        one_block = graph.is_bipartite and not isinstance(feat, tuple) and not narrows
        plain_mean = self._aggre_type == "mean" and edge_weight is None
        if one_block and plain_mean and (both := mean_and_first_rows(graph, src)):
            near, dst = both
        elif self._aggre_type == "mean":
            near = aggregate(graph, "mean", src, edge_weight)
        elif self._aggre_type == "pool":
            near = aggregate(graph, "max", project(self.fc_pool, src).relu(), edge_weight)
        elif self._aggre_type == "lstm":
            near = self._read_in_order(graph, src, edge_weight)
        else:
            if narrows:
                dst = self.fc_neigh(dst) if isinstance(feat, tuple) else feature_pair(graph, src)[1]
            near = aggregate(graph, "sum", src, edge_weight) + dst
            degrees = graph._storage.degrees(DST, src.device)
            near = near * degree_factors(degrees + 1, -1, dtype, near)
        out: Tensor = near if narrows else project(self.fc_neigh, near)
        if self._aggre_type != "gcn":
            out = add_projection(out, self.fc_self, dst)
        elif self.bias is not None:
            out = out + self.bias
        for last in (self.activation, self.norm):
            out = out if last is None else last(out)
        return out


class GINConv(nn.Module):
    """The graph isomorphism network's layer (Xu et al., 2019).

    A destination `v` gets `apply_func((1 + eps) * x[v] + aggregate(x[u]))`, where the aggregate
    goes over its in-edges.

    Args:
        apply_func: The function or module to apply to the sum, usually an MLP. `None` applies none.
        aggregator_type: How to aggregate the neighbours: `"sum"`, `"max"` or `"mean"`.
        init_eps: The first value of `eps`.
        learn_eps: Whether `eps` is learnt. It is in the state dict either way.
        activation: A function to apply after `apply_func`. `None` applies none.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.GINConv(torch.nn.Linear(8, 16))
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 16])
    """

    eps: Tensor

    def __init__(
        self,
        apply_func: Activation = None,
        aggregator_type: str = "sum",
        init_eps: float = 0,
        learn_eps: bool = False,
        activation: Activation = None,
    ) -> None:
        super().__init__()
        self._aggregator_type = choose("aggregator_type", aggregator_type, "sum", "max", "mean")
        self.apply_func, self.activation = apply_func, activation
        add_scalar(self, "eps", init_eps, learnt=learn_eps)

    def forward(self, graph: Graph, feat: Features, edge_weight: Tensor | None = None) -> Tensor:
        """Adds the neighbours' aggregate to each destination's features, and maps the sum.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, width]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources. Both sides have the same width.
            edge_weight: A factor for each edge's message, `[edges]`. `None` weights all edges by 1.

        Returns:
            The destinations' new features, as `apply_func` gives them. Without it, they are
                `[destinations, width]`.
        """
        src, dst = feature_pair(graph, feat)
        out = torch.addcmul(
            aggregate(graph, self._aggregator_type, src, edge_weight), dst, 1 + self.eps
        )
        for last in (self.apply_func, self.activation):
            out = out if last is None else last(out)
        return out
