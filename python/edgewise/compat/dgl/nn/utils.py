"""Modules that do no message passing of their own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import _as_dgl_error
from edgewise.nn._layer import choose

Identity = nn.Identity


class Sequential(nn.Sequential):
    """Gives each module the graph, or its own of a list of graphs, and the last one's results."""

    def forward(self, graph: Any, *feats: Any) -> Any:
        if not isinstance(graph, list | DGLGraph):
            raise TypeError(
                f"graph must be a DGLGraph or a list of them, got {type(graph).__name__}"
            )
        out: Any = feats
        for g, module in zip(
            graph if isinstance(graph, list) else [graph] * len(self), self, strict=False
        ):
            out = module(g, *out) if isinstance(out, tuple) else module(g, out)
        return out


class WeightBasis(nn.Module):
    """`num_outputs` tensors of `shape`, each a mixture of `num_bases` shared ones."""

    def __init__(self, shape: Sequence[int], num_bases: int, num_outputs: int) -> None:
        super().__init__()
        self.shape, self.num_bases, self.num_outputs = shape, num_bases, num_outputs
        self.weight, self.w_comp = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(size), nn.init.calculate_gain("relu")))
            for size in ((num_bases, *shape), (num_outputs, num_bases))
        )

    def forward(self) -> Any:
        return torch.tensordot(self.w_comp, self.weight, 1)


class JumpingKnowledge(nn.Module):
    """Joins the layers' results by "cat", "max", or an "lstm"'s attention (Xu et al., 2018)."""

    def __init__(
        self, mode: str = "cat", in_feats: int | None = None, num_layers: int | None = None
    ) -> None:
        super().__init__()
        with _as_dgl_error:
            self.mode = choose("mode", mode, "cat", "max", "lstm")
        if mode == "lstm":
            if in_feats is None or num_layers is None:
                raise ValueError("the mode 'lstm' needs in_feats and num_layers")
            self.lstm = nn.LSTM(
                in_feats, num_layers * in_feats // 2, bidirectional=True, batch_first=True
            )
            self.att = nn.Linear(2 * self.lstm.hidden_size, 1)

    def reset_parameters(self) -> None:
        for part in self.children():
            part.reset_parameters()  # type: ignore[operator]

    def forward(self, feat_list: Sequence[Tensor]) -> Any:
        if self.mode == "cat":
            return torch.cat(list(feat_list), -1)
        layers = torch.stack(list(feat_list), 1)
        if self.mode == "max":
            return layers.max(1).values
        return (self.att(self.lstm(layers)[0]).softmax(1) * layers).sum(1)


class EdgePredictor(nn.Module):
    """Scores pairs of rows by "dot", "cos", "ele" (their product) or "cat", and then a `Linear`."""

    def __init__(
        self, op: str, in_feats: int | None = None, out_feats: int | None = None, bias: bool = False
    ) -> None:
        super().__init__()
        with _as_dgl_error:
            self.op = choose("op", op, "dot", "cos", "ele", "cat")
        self.linear = None
        if in_feats is not None and out_feats is not None:
            self.linear = nn.Linear(
                {"ele": in_feats, "cat": 2 * in_feats}.get(op, 1), out_feats, bias
            )

    def reset_parameters(self) -> None:
        if self.linear is not None:
            self.linear.reset_parameters()

    def forward(self, h_src: Tensor, h_dst: Tensor) -> Any:
        if self.op in ("dot", "cos"):
            score = torch.linalg.vecdot if self.op == "dot" else torch.cosine_similarity
            rows = score(h_src, h_dst)[:, None]
        else:
            rows = h_src * h_dst if self.op == "ele" else torch.cat([h_src, h_dst], -1)
        return rows if self.linear is None else self.linear(rows)
