"""Layers whose message is a function of an edge and its ends."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from edgewise import ops
from edgewise._arrays import DST
from edgewise.fusion._aggregate import aggregate_if_large
from edgewise.graph import Graph, expect_graph
from edgewise.nn._layer import (
    Activation,
    Features,
    NeedsInEdges,
    Sizes,
    activated,
    add_scalar,
    choose,
    feature_pair,
    size_pair,
    xavier_normal,
)
from edgewise.ops._operands import widened


def _in_degrees(graph: Graph, like: Tensor) -> Tensor:
    return graph._storage.degrees(DST, like.device)[:, None]


def _edge_operands(size: int, edge_feat: Tensor | None) -> tuple[Tensor, ...]:
    if size and edge_feat is None:
        raise ValueError(f"a layer with edge_feat_size={size} needs edge_feat")
    return (edge_feat,) if size and edge_feat is not None else ()


class EdgeConv(NeedsInEdges):
    """Edge convolution (Wang et al., 2019).

    A destination `v` gets the maximum of `theta(x[v] - x[u]) + phi(x[v])` over its in-edges,
    element by element. Both `theta` and `phi` are linear maps.

    Args:
        in_feat: The width of a node's input features.
        out_feat: The width of a node's output features.
        batch_norm: Whether to apply batch normalisation to the messages, before the maximum.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> ew.nn.EdgeConv(8, 16)(g, torch.randn(3, 8)).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_feat: int,
        out_feat: int,
        batch_norm: bool = False,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__(allow_zero_in_degree)
        self.batch_norm = batch_norm
        self.theta, self.phi = nn.Linear(in_feat, out_feat), nn.Linear(in_feat, out_feat)
        if batch_norm:
            self.bn = nn.BatchNorm1d(out_feat)

    def _message(self, u: Tensor, v: tuple[Tensor, Tensor]) -> Any:
        message = self.theta(v[0] - u) + v[1]
        return self.bn(message) if self.batch_norm else message

    def forward(self, g: Graph, feat: Features) -> Any:
        """Takes the maximum of the messages into each destination.

        Args:
            g: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feat]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.

        Returns:
            The destinations' new features, `[destinations, out_feat]`.
        """
        self._check_in_edges(g)
        src, dst = feature_pair(g, feat)
        own = self.phi(dst)
        return aggregate_if_large(g, self._message, own, src=src, dst=(dst, own), reduce="max")


class GINEConv(nn.Module):
    """`GINConv` with edge features in the messages (Hu et al., 2020).

    A destination `v` gets `apply_func((1 + eps) * x[v] + sum(relu(x[u] + edge_feat[e])))`, where
    the sum goes over its in-edges.

    Args:
        apply_func: The function or module to apply to the sum, usually an MLP. `None` applies none.
        init_eps: The first value of `eps`.
        learn_eps: Whether `eps` is learnt. It is in the state dict either way.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.GINEConv(torch.nn.Linear(8, 16))
        >>> layer(g, torch.randn(3, 8), torch.randn(4, 8)).shape
        torch.Size([3, 16])
    """

    eps: Tensor

    def __init__(
        self, apply_func: Activation = None, init_eps: float = 0, learn_eps: bool = False
    ) -> None:
        super().__init__()
        self.apply_func = apply_func
        add_scalar(self, "eps", init_eps, learnt=learn_eps)

    def forward(self, graph: Graph, node_feat: Features, edge_feat: Tensor) -> Tensor:
        """Adds the messages into each destination to its own features, and maps the sum.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            node_feat: The sources' features, `[sources, width]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.
            edge_feat: The edges' features, `[edges, width]`. They are as wide as the nodes'.

        Returns:
            The destinations' new features, as `apply_func` gives them. Without it, they are
                `[destinations, width]`.
        """
        src, dst = feature_pair(graph, node_feat)
        near = aggregate_if_large(graph, lambda u, e: (u + e).relu(), src, src=src, edge=edge_feat)
        return activated(self.apply_func, torch.addcmul(near, dst, 1 + self.eps))


class GatedGraphConv(nn.Module):
    """Steps of a GRU, fed through a linear map for each edge type (Li et al., 2016).

    A node's state `h` starts as its features, padded with zeros. Each step computes
    `h[v] = gru(sum(linears[etypes[e]](h[u])), h[v])`, where the sum goes over the in-edges of `v`.

    Args:
        in_feats: The width of a node's input features. It must be at most `out_feats`.
        out_feats: The width of a node's state, which is the output.
        n_steps: The number of steps. All steps share their parameters.
        n_etypes: The number of edge types.
        bias: Whether the GRU has biases. The edge types' maps always have one.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.GatedGraphConv(8, 16, n_steps=3, n_etypes=2)
        >>> layer(g, torch.randn(3, 8), torch.tensor([0, 1, 1, 0])).shape
        torch.Size([3, 16])
    """

    def __init__(
        self, in_feats: int, out_feats: int, n_steps: int, n_etypes: int, bias: bool = True
    ) -> None:
        super().__init__()
        if in_feats > out_feats:
            raise ValueError(f"in_feats must be at most out_feats, got {in_feats} and {out_feats}")
        self._out_feats, self._n_steps = out_feats, n_steps
        self.linears = nn.ModuleList(nn.Linear(out_feats, out_feats) for _ in range(n_etypes))
        self.gru = nn.GRUCell(out_feats, out_feats, bias)
        self.reset_parameters()

    def _of_linears(self, name: str) -> list[Tensor]:
        return [getattr(linear, name) for linear in self.linears]

    def reset_parameters(self) -> None:
        """Resets the GRU, draws the maps afresh (Xavier normal), and zeroes their biases."""
        self.gru.reset_parameters()
        xavier_normal(*self._of_linears("weight"))
        for bias in self._of_linears("bias"):
            nn.init.zeros_(bias)

    def forward(self, graph: Graph, feat: Tensor, etypes: Tensor | None = None) -> Tensor:
        """Runs the GRU for `n_steps` steps.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            feat: The nodes' features, `[nodes, in_feats]`.
            etypes: Each edge's type, from 0 to `n_etypes - 1`, `[edges]`. A layer with one edge
                type ignores it, and any other needs it.

        Returns:
            The nodes' last states, `[nodes, out_feats]`.
        """
        state = nn.functional.pad(feat, (0, self._out_feats - feat.shape[1]))
        if len(self.linears) == 1:
            for _ in range(self._n_steps):
                state = self.gru(ops.copy_u_sum(graph, self.linears[0](state)), state)
            return state
        if etypes is None:
            raise ValueError(f"a layer with {len(self.linears)} edge types needs etypes")
        # A bias is one more row of its matrix, for one more feature that is always 1.
        weights, biases = (torch.stack(self._of_linears(name)) for name in ("weight", "bias"))
        matrices = torch.cat([weights.mT, biases[:, None]], 1)
        for _ in range(self._n_steps):
            rows = nn.functional.pad(state, (0, 1), value=1)
            state = self.gru(ops.typed_spmm(graph, rows, matrices, etypes), state)
        return state


class GatedGCNConv(nn.Module):
    """Edges gate the messages, and get new features too (Bresson and Laurent, 2017).

    An edge with the features `f[e]` gets `D x[u] + E x[v] + C f[e]`, and its gate is the sigmoid of
    that. A node `v` gets `A x[v] + sum(gate * B x[u]) / (sum(gate) + 1e-6)` over its in-edges. Both
    results then go through batch normalisation, the activation, the residual and dropout, in that
    order.

    Args:
        input_feats: The width of a node's input features.
        edge_feats: The width of an edge's input features.
        output_feats: The width of the output, for nodes and edges alike.
        dropout: The dropout rate of both outputs.
        batch_norm: Whether to apply batch normalisation to both outputs.
        residual: Whether to add each input to its output. It has no effect unless all three widths
            are equal.
        activation: A function to apply to both outputs, by default ReLU. `None` applies none.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> nodes, edges = ew.nn.GatedGCNConv(8, 5, 16)(g, torch.randn(3, 8), torch.randn(4, 5))
        >>> nodes.shape, edges.shape
        (torch.Size([3, 16]), torch.Size([4, 16]))
    """

    def __init__(
        self,
        input_feats: int,
        edge_feats: int,
        output_feats: int,
        dropout: float = 0,
        batch_norm: bool = True,
        residual: bool = True,
        activation: Activation = nn.functional.relu,
    ) -> None:
        super().__init__()
        self.dropout, self.batch_norm, self.activation = nn.Dropout(dropout), batch_norm, activation
        self.residual = residual and input_feats == edge_feats == output_feats
        self.A, self.B, self.D, self.E = (nn.Linear(input_feats, output_feats) for _ in range(4))
        self.C = nn.Linear(edge_feats, output_feats)
        self.bn_node, self.bn_edge = nn.BatchNorm1d(output_feats), nn.BatchNorm1d(output_feats)

    def _finish(self, rows: Tensor, norm: nn.Module, old: Tensor) -> Any:
        rows = activated(self.activation, norm(rows) if self.batch_norm else rows)
        return self.dropout(rows + old if self.residual else rows)

    def forward(self, graph: Graph, feat: Tensor, edge_feat: Tensor) -> tuple[Tensor, Tensor]:
        """Updates the nodes' and the edges' features.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            feat: The nodes' features, `[nodes, input_feats]`.
            edge_feat: The edges' features, `[edges, edge_feats]`.

        Returns:
            A pair of the nodes' new features, `[nodes, output_feats]`, and the edges',
                `[edges, output_feats]`.
        """
        edges = ops.u_add_v(graph, self.D(feat), self.E(feat)) + self.C(edge_feat)
        gates = edges.sigmoid()
        near = ops.u_mul_e_sum(graph, self.B(feat), gates) / (ops.copy_e_sum(graph, gates) + 1e-6)
        nodes = self._finish(self.A(feat) + near, self.bn_node, feat)
        return nodes, self._finish(edges, self.bn_edge, edge_feat)


class GMMConv(NeedsInEdges):
    """MoNet, in which Gaussians of each edge's coordinates weigh the messages (Monti et al., 2017).

    Kernel `k` gives an edge the weight `exp(-|(pseudo[e] - mu[k]) * inv_sigma[k]|^2 / 2)`, and
    aggregates the weighted `W_k x[u]` over each destination's in-edges. The output is the sum over
    the kernels.

    Args:
        in_feats: The width of a node's input features, or a pair of the sources' and the
            destinations' widths.
        out_feats: The width of a node's output features.
        dim: The number of an edge's pseudo-coordinates.
        n_kernels: The number of Gaussian kernels.
        aggregator_type: How each kernel aggregates its messages: `"sum"`, `"mean"` or `"max"`.
        residual: Whether to add each destination's input to its output. The input goes through a
            linear map if its width is not `out_feats`.
        bias: Whether to add a learnt bias to the output.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.GMMConv(8, 16, dim=2, n_kernels=3)
        >>> layer(g, torch.randn(3, 8), torch.rand(4, 2)).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_feats: Sizes,
        out_feats: int,
        dim: int,
        n_kernels: int,
        aggregator_type: str = "sum",
        residual: bool = False,
        bias: bool = True,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__(allow_zero_in_degree)
        self._reduce = choose("aggregator_type", aggregator_type, "sum", "mean", "max")
        in_src, in_dst = size_pair(in_feats)
        self.mu = nn.Parameter(torch.empty(n_kernels, dim))
        self.inv_sigma = nn.Parameter(torch.empty(n_kernels, dim))
        self.fc = nn.Linear(in_src, n_kernels * out_feats, bias=False)
        self.res_fc: nn.Module | None = None
        if residual:
            same = in_dst == out_feats
            self.res_fc = nn.Identity() if same else nn.Linear(in_dst, out_feats, bias=False)
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the matrices afresh (Xavier normal), zeroes the bias, and resets the kernels.

        `mu` is drawn from a normal distribution with the mean 0 and the standard deviation 0.1.
        `inv_sigma` is set to 1.
        """
        xavier_normal(*(m.weight for m in (self.fc, self.res_fc) if isinstance(m, nn.Linear)))
        nn.init.normal_(self.mu, 0, 0.1)
        nn.init.ones_(self.inv_sigma)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, graph: Graph, feat: Features, pseudo: Tensor) -> Tensor:
        """Aggregates the messages under each kernel, and sums over the kernels.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feats]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.
            pseudo: The edges' pseudo-coordinates, `[edges, dim]`.

        Returns:
            The destinations' new features, `[destinations, out_feats]`.
        """
        self._check_in_edges(graph)
        src, dst = feature_pair(graph, feat)
        offsets = (pseudo.reshape(graph.num_edges, 1, self.mu.shape[1]) - self.mu) * self.inv_sigma
        weights = offsets.square().sum(-1, keepdim=True).mul(-0.5).exp()
        by_kernel = torch.unflatten(self.fc(src), 1, (len(self.mu), -1))
        out = ops.gspmm(graph, "mul", self._reduce, by_kernel, weights).sum(1)
        out = out if self.res_fc is None else out + self.res_fc(dst)
        return out if self.bias is None else out + self.bias


_MOMENTS = {"var": 2, "std": 2, "moment3": 3, "moment4": 4, "moment5": 5}
_SCALER_POWERS = {"identity": 0, "amplification": 1, "attenuation": -1}
_TINY = 1e-30  # under a root, so that its slope is finite


class _Tower(nn.Module):
    def __init__(self, sizes: Sequence[int], edge_size: int, views: int, dropout: float) -> None:
        super().__init__()
        self.M = nn.Linear(2 * sizes[0] + edge_size, sizes[0])
        self.U = nn.Linear((views + 1) * sizes[0], sizes[1])
        self.dropout, self.batchnorm = nn.Dropout(dropout), nn.BatchNorm1d(sizes[1])

    def _message(self, u: Tensor, v: Tensor, e: Sequence[Tensor]) -> Any:
        return self.M(torch.cat([u, v, *e], -1))

    def statistics(self, graph: Graph, x: Tensor, edge: Any, names: Sequence[str]) -> Tensor:
        reduce = functools.partial(aggregate_if_large, graph, like=x, src=x, edge=edge)
        plain = list(dict.fromkeys("mean" if name in _MOMENTS else name for name in names))
        found = dict(zip(plain, reduce(self._message, dst=x, reduce=plain), strict=True))

        @functools.cache
        def moment(power: int) -> Any:
            def centred(u: Tensor, v: Sequence[Tensor], e: Sequence[Tensor]) -> Any:
                return (self._message(u, v[0], e) - v[1]) ** power

            return reduce(centred, dst=(x, found["mean"]), reduce="mean")

        for name in set(names) & _MOMENTS.keys():
            value = moment(_MOMENTS[name])
            root = (value.abs() + _TINY) ** (1 / _MOMENTS[name])
            found[name] = value if name == "var" else root if name == "std" else value.sign() * root
        return torch.cat([found[name] for name in names], 1)


class PNAConv(nn.Module):
    """Principal neighbourhood aggregation (Corso et al., 2020).

    A message is a linear map of both ends' features and the edge's. Each aggregator reduces the
    messages into a node, and each scaler scales each result by the node's in-degree. A second
    linear map takes all of these with the node's own features. Its result is divided by the root of
    the number of nodes in the node's graph, and goes through batch normalisation and dropout. Last,
    a linear map with a leaky ReLU mixes the towers.

    Args:
        in_size: The width of a node's input features.
        out_size: The width of a node's output features.
        aggregators: Names among `"mean"`, `"sum"`, `"max"`, `"min"`, `"std"`, `"var"`, `"moment3"`,
            `"moment4"` and `"moment5"`. The last three are the signed n-th roots of the n-th
            central moments.
        scalers: Names among `"identity"`, `"amplification"` and `"attenuation"`. Amplification
            multiplies by `log(degree + 1) / delta`, and attenuation divides by it. A degree of 0
            counts as 1.
        delta: The training set's mean of `log(degree + 1)`.
        dropout: The dropout rate of each tower's output.
        num_towers: The number of equal slices of the features, each with its own parameters. It
            must divide `in_size` and `out_size`.
        edge_feat_size: The width of an edge's features. With 0, the layer uses none.
        residual: Whether to add the input to the output. It has no effect unless `in_size` equals
            `out_size`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.PNAConv(8, 16, ["mean", "max"], ["identity", "attenuation"], delta=0.8)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 16])
    """

    def __init__(
        self,
        in_size: int,
        out_size: int,
        aggregators: Sequence[str],
        scalers: Sequence[str],
        delta: float,
        dropout: float = 0.0,
        num_towers: int = 1,
        edge_feat_size: int = 0,
        residual: bool = True,
    ) -> None:
        super().__init__()
        if in_size % num_towers or out_size % num_towers:
            raise ValueError(f"num_towers must divide in_size and out_size, got {num_towers}")
        known = ("mean", "sum", "max", "min", *_MOMENTS)
        self.aggregators = [choose("an aggregator", name, *known) for name in aggregators]
        self.scalers = [choose("a scaler", name, *_SCALER_POWERS) for name in scalers]
        self.delta, self.edge_feat_size = delta, edge_feat_size
        self.residual = residual and in_size == out_size
        sizes, views = (
            (in_size // num_towers, out_size // num_towers),
            len(aggregators) * len(scalers),
        )
        self.towers = nn.ModuleList(
            _Tower(sizes, edge_feat_size, views, dropout) for _ in range(num_towers)
        )
        self.mixing_layer = nn.Sequential(nn.Linear(out_size, out_size), nn.LeakyReLU())

    def forward(self, graph: Graph, node_feat: Tensor, edge_feat: Tensor | None = None) -> Tensor:
        """Aggregates and scales the messages in each tower, and mixes the towers.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
                It may be a batch.
            node_feat: The nodes' features, `[nodes, in_size]`.
            edge_feat: The edges' features, `[edges, edge_feat_size]`. They are needed if
                `edge_feat_size` is above 0, and ignored otherwise.

        Returns:
            The nodes' new features, `[nodes, out_size]`.
        """
        expect_graph(graph)
        edge, sizes = _edge_operands(self.edge_feat_size, edge_feat), graph.batch_num_nodes()
        by_size = sizes.to(node_feat).rsqrt().repeat_interleave(sizes, output_size=len(node_feat))
        by_degree = (
            _in_degrees(graph, node_feat).clamp(min=1).to(widened(node_feat[:0]).dtype).log1p()
            / self.delta
        ).to(node_feat)
        results = []
        tower: Any
        for tower, x in zip(self.towers, node_feat.chunk(len(self.towers), 1), strict=True):
            near = tower.statistics(graph, x, edge, self.aggregators)
            views = [near * by_degree ** _SCALER_POWERS[name] for name in self.scalers]
            mixed = tower.U(torch.cat([x, *views], 1)) * by_size[:, None]
            results.append(tower.dropout(tower.batchnorm(mixed)))
        out: Tensor = self.mixing_layer(torch.cat(results, 1))
        return out + node_feat if self.residual else out


class EGNNConv(nn.Module):
    """Updates features and coordinates, equivariantly (Satorras et al., 2021).

    An edge's message `m` is an MLP of both ends' features, their squared distance and the edge's
    features. A node `v` gets the features `node_mlp(x[v], sum(m))` over its in-edges. It moves by
    the mean of `coord_mlp(m)` times the unit vector from `v` to the source. Ends that coincide give
    no move.

    Args:
        in_size: The width of a node's input features.
        hidden_size: The width of a message, and of the MLPs' hidden layers.
        out_size: The width of a node's output features.
        edge_feat_size: The width of an edge's features. With 0, the layer uses none.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> feat, coords = ew.nn.EGNNConv(8, 32, 16)(g, torch.randn(3, 8), torch.randn(3, 2))
        >>> feat.shape, coords.shape
        (torch.Size([3, 16]), torch.Size([3, 2]))
    """

    def __init__(
        self, in_size: int, hidden_size: int, out_size: int, edge_feat_size: int = 0
    ) -> None:
        super().__init__()
        self.hidden_size, self.edge_feat_size = hidden_size, edge_feat_size

        def two_maps(first: int, last: int, *after: nn.Module, bias: bool = True) -> nn.Sequential:
            maps = nn.Linear(first, hidden_size), nn.SiLU(), nn.Linear(hidden_size, last, bias)
            return nn.Sequential(*maps, *after)

        self.edge_mlp = two_maps(2 * in_size + 1 + edge_feat_size, hidden_size, nn.SiLU())
        self.node_mlp = two_maps(in_size + hidden_size, out_size)
        self.coord_mlp = two_maps(hidden_size, 1, bias=False)

    def _message(self, u: Tensor, v: Tensor, e: Sequence[Tensor]) -> Tensor:
        message = self.edge_mlp(torch.cat([u, v, *e[1:]], -1))
        return torch.cat([message, self.coord_mlp(message) * e[0]], -1)

    def forward(
        self, graph: Graph, node_feat: Tensor, coord_feat: Tensor, edge_feat: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Updates the nodes' features and coordinates.

        Args:
            graph: The graph to pass messages on. Its sources and destinations are the same nodes.
            node_feat: The nodes' features, `[nodes, in_size]`.
            coord_feat: The nodes' coordinates in any number of dimensions, `[nodes, dimensions]`.
            edge_feat: The edges' features, `[edges, edge_feat_size]`. They are needed if
                `edge_feat_size` is above 0, and ignored otherwise.

        Returns:
            A pair of the nodes' new features, `[nodes, out_size]`, and their new coordinates,
                `[nodes, dimensions]`.
        """
        offsets = ops.u_sub_v(graph, coord_feat, coord_feat)
        squares = offsets.square().sum(1, keepdim=True)
        # Ends that coincide have no direction, and must not make the gradient NaN.
        directions = offsets * squares.where(squares > 0, 1).rsqrt()
        edge = (directions, squares, *_edge_operands(self.edge_feat_size, edge_feat))
        like = node_feat.new_empty(0, self.hidden_size)
        sums = aggregate_if_large(
            graph, self._message, like, src=node_feat, dst=node_feat, edge=edge
        )
        near, moves = sums.tensor_split([self.hidden_size], 1)
        moved = coord_feat + moves / _in_degrees(graph, moves).clamp(min=1)
        return self.node_mlp(torch.cat([node_feat, near], -1)), moved
