"""The node classifiers of `edgewise train`, each with its paper's recipe.

On a whole graph their layers are those of `nn`. On a sampled block or a rank's part, each layer's
`on` computes the same from a `View`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import elu, relu

from edgewise import ops
from edgewise.graph import Graph
from edgewise.nn import GATConv, GraphConv, SAGEConv
from edgewise.nn._layer import Features
from edgewise.nn._steps import degree_factors


@dataclass(frozen=True)
class View:
    """A bipartite piece of the graph, whose destinations are its first sources."""

    graph: Graph
    # For a layer that has rows for only the destinations: adds those of the other sources.
    extend: Callable[[Tensor], Tensor] | None = None
    # Out- and in-degrees in the whole graph, with the self-loop, of the rows that the layer has.
    degrees: Tensor | None = None

    def sources(self, rows: Tensor) -> Tensor:
        return self.extend(rows) if self.extend else rows


class _SAGE(SAGEConv):
    def on(self, view: View, x: Tensor) -> Tensor:
        # Narrow rows are cheaper to exchange, but a block has too many sources to project them all.
        if self._in_src_feats > self._out_feats and view.extend:
            near = ops.copy_u_mean(view.graph, view.extend(self.fc_neigh(x)))
        else:
            near = self.fc_neigh(ops.copy_u_mean(view.graph, view.sources(x)))
        out: Tensor = near + self.fc_self(x[: view.graph.num_dst])
        return self.activation(out) if self.activation else out


def _scaled(x: Tensor, degrees: Tensor, power: float) -> Tensor:
    return x * degree_factors(degrees, power, x.dtype, x)


class _GCN(GraphConv):
    def on(self, view: View, x: Tensor) -> Tensor:
        """The in-degree times the mean is the sum, or for a sample an estimate of it."""
        assert view.degrees is not None
        assert self.weight is not None
        x = view.sources(_scaled(x @ self.weight, view.degrees[: len(x), 0], -0.5))
        x = _scaled(ops.copy_u_mean(view.graph, x), view.degrees[: view.graph.num_dst, 1], 0.5)
        x = x.add_(self.bias)  # type: ignore[arg-type]
        return self._activation(x) if self._activation else x


class _PaperGAT(GATConv):
    """The paper's regularisation also drops the projected features, once the logits are made."""

    def _logit_terms(
        self, graph: Graph, feat: Features, src: Tensor, dst: Tensor
    ) -> tuple[Tensor, ...]:
        value, el, er = super()._logit_terms(graph, feat, src, dst)
        return self.attn_drop(value), el, er

    def on(self, view: View, x: Tensor) -> Tensor:
        assert self.bias is not None
        value, el, er = self._logit_terms(view.graph, x, x, x[: view.graph.num_dst])
        el, value = view.sources(el), view.sources(value)
        out: Tensor = ops.gat_attention(view.graph, el, er, value, **self._fused_options() or {})
        out = out + self._by_head(self.bias)
        return self.activation(out) if self.activation else out


_Layer = _SAGE | _GCN | _PaperGAT


class TwoLayers(nn.Module):
    """Dropout on the input is the trainer's job, for it knows where the input is sparse."""

    def __init__(self, first: _Layer, second: _Layer, dropout: float) -> None:
        super().__init__()
        self.first, self.dropout, self.second = first, nn.Dropout(dropout), second

    def forward(self, graph: Graph | Sequence[View], x: Tensor) -> Tensor:
        def through(layer: _Layer, index: int, rows: Tensor) -> Tensor:
            out = layer(graph, rows) if isinstance(graph, Graph) else layer.on(graph[index], rows)
            return out.flatten(1)

        return through(self.second, 1, self.dropout(through(self.first, 0, x)))


@dataclass(frozen=True)
class Recipe:
    build: Callable[[int, int, float], TwoLayers]  # from features, classes and dropout
    dropout: float
    learning_rate: float
    epochs: int
    patience: int  # epochs without a better validation loss or accuracy before stopping
    self_loops: bool = True
    decay_second_layer: bool = True
    weight_decay: float = 5e-4
    needs_degrees: bool = False


def _gat(features: int, classes: int, dropout: float) -> TwoLayers:
    first = _PaperGAT(features, 8, 8, attn_drop=dropout, activation=elu)
    model = TwoLayers(first, _PaperGAT(64, classes, 1, attn_drop=dropout), dropout)
    for parameter in model.parameters():
        if parameter.dim() > 1:  # Glorot, as in the paper
            nn.init.xavier_uniform_(parameter.view(-1, parameter.shape[-1]))
    return model


def _gcn(features: int, classes: int, dropout: float) -> TwoLayers:
    return TwoLayers(_GCN(features, 16, activation=relu), _GCN(16, classes), dropout)


def _sage(features: int, classes: int, dropout: float) -> TwoLayers:
    first = _SAGE(features, 128, "mean", activation=relu)
    return TwoLayers(first, _SAGE(128, classes, "mean"), dropout)


RECIPES = {
    "gat": Recipe(_gat, dropout=0.6, learning_rate=0.005, epochs=1000, patience=100),
    "gcn": Recipe(
        _gcn,
        dropout=0.5,
        learning_rate=0.01,
        epochs=200,
        patience=200,
        decay_second_layer=False,
        needs_degrees=True,
    ),
    "sage": Recipe(
        _sage, dropout=0.5, learning_rate=0.01, epochs=200, patience=100, self_loops=False
    ),
}
