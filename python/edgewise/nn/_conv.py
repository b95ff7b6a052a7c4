"""Layers that aggregate neighbours with fixed weights."""

import torch
from torch import Tensor, nn

from edgewise import ops
from edgewise._arrays import DST, SRC
from edgewise.graph import Graph
from edgewise.nn._layer import Activation, Features, NeedsInEdges, Sizes, feature_pair, size_pair
from edgewise.ops._primitive import per_row


def _aggregate(graph: Graph, reduce: str, x: Tensor, edge_weight: Tensor | None) -> Tensor:
    if edge_weight is None:
        return ops.gspmm(graph, "copy_lhs", reduce, x, None)
    return ops.gspmm(graph, "mul", reduce, x, edge_weight)


def _scaled(x: Tensor, degrees: Tensor, power: float) -> Tensor:
    """A degree may be too large for a 16-bit type, so its power is taken first."""
    wide = degrees.to(torch.promote_types(x.dtype, torch.float32))
    return x * per_row(wide.clamp(min=1).pow(power).to(x.dtype), x)


def _choose(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


class GraphConv(NeedsInEdges):
    """Graph convolution (Kipf and Welling, 2017).

    `norm` divides a message by the root of both ends' degrees ("both"), by the destination's
    in-degree ("right"), by the source's out-degree ("left"), or by nothing ("none").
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
        self._norm = _choose("norm", norm, "none", "both", "right", "left")
        self.weight = nn.Parameter(torch.empty(in_feats, out_feats)) if weight else None
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self._activation = activation
        self.reset_parameters()

    def reset_parameters(self) -> None:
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
        self._check_in_edges(graph)
        if weight is not None and self.weight is not None:
            raise ValueError("weight may only be passed to a layer made with weight=False")
        weight = self.weight if weight is None else weight
        x = feat[0] if isinstance(feat, tuple) else feat
        power = -0.5 if self._norm == "both" else -1.0
        # Everything sparse is done at the smaller of the two widths.
        narrows = self._in_feats > self._out_feats
        if weight is not None and narrows:
            x = x @ weight
        if self._norm in ("left", "both"):
            x = _scaled(x, graph._degrees(SRC, x.device), power)
        x = _aggregate(graph, "mean" if self._norm == "right" else "sum", x, edge_weight)
        if self._norm == "both":
            x = _scaled(x, graph._degrees(DST, x.device), power)
        if weight is not None and not narrows:
            x = x @ weight
        if self.bias is not None:
            x = x.add_(self.bias)
        return self._activation(x) if self._activation is not None else x

    def extra_repr(self) -> str:
        return f"{self._in_feats}, {self._out_feats}, norm={self._norm!r}"


class SAGEConv(nn.Module):
    """GraphSAGE (Hamilton et al., 2017), with the aggregator "mean", "gcn", "pool" or "lstm"."""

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
        self._kind = _choose("aggregator_type", aggregator_type, "mean", "gcn", "pool", "lstm")
        in_src, in_dst = size_pair(in_feats)
        self._narrows = in_src > out_feats and self._kind in ("mean", "gcn")
        self.feat_drop = nn.Dropout(feat_drop)
        self.norm, self.activation = norm, activation
        if self._kind == "pool":
            self.fc_pool = nn.Linear(in_src, in_src)
        if self._kind == "lstm":
            self.lstm = nn.LSTM(in_src, in_src, batch_first=True)
        self.fc_neigh = nn.Linear(in_src, out_feats, bias=False)
        if self._kind == "gcn":
            self.bias = nn.Parameter(torch.zeros(out_feats)) if bias else None
        else:
            self.fc_self = nn.Linear(in_dst, out_feats, bias=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for name in ("fc_pool", "fc_self", "fc_neigh"):
            if hasattr(self, name):
                nn.init.xavier_uniform_(getattr(self, name).weight, nn.init.calculate_gain("relu"))
        if self._kind == "lstm":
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
        src, dst = feature_pair(graph, feat, self.feat_drop)
        if self._narrows:
            src = self.fc_neigh(src)
        if self._kind == "mean":
            near = _aggregate(graph, "mean", src, edge_weight)
        elif self._kind == "pool":
            near = _aggregate(graph, "max", self.fc_pool(src).relu(), edge_weight)
        elif self._kind == "lstm":
            near = self._read_in_order(graph, src, edge_weight)
        else:
            if self._narrows:
                dst = self.fc_neigh(dst) if isinstance(feat, tuple) else feature_pair(graph, src)[1]
            near = _scaled(
                _aggregate(graph, "sum", src, edge_weight) + dst,
                graph._degrees(DST, src.device) + 1,
                -1,
            )
        out: Tensor = near if self._narrows else self.fc_neigh(near)
        if self._kind != "gcn":
            out = out + self.fc_self(dst)
        elif self.bias is not None:
            out = out + self.bias
        for last in (self.activation, self.norm):
            out = out if last is None else last(out)
        return out


class GINConv(nn.Module):
    """Graph isomorphism layer (Xu et al., 2019): `apply_func((1 + eps) * own + aggregate)`."""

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
        self._reduce = _choose("aggregator_type", aggregator_type, "sum", "max", "mean")
        self.apply_func, self.activation = apply_func, activation
        eps = torch.tensor([float(init_eps)])
        if learn_eps:
            self.eps = nn.Parameter(eps)
        else:
            self.register_buffer("eps", eps)

    def forward(self, graph: Graph, feat: Features, edge_weight: Tensor | None = None) -> Tensor:
        src, dst = feature_pair(graph, feat)
        out = torch.addcmul(_aggregate(graph, self._reduce, src, edge_weight), dst, 1 + self.eps)
        for last in (self.apply_func, self.activation):
            out = out if last is None else last(out)
        return out
