"""The node classifiers of `edgewise train`, each with its paper's recipe."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import elu, relu

from edgewise.graph import Graph
from edgewise.nn import GATConv, GraphConv, SAGEConv
from edgewise.nn._layer import Features


class TwoLayers(nn.Module):
    """Dropout on the input is the trainer's job, for it knows where the input is sparse."""

    def __init__(self, first: nn.Module, second: nn.Module, dropout: float) -> None:
        super().__init__()
        self.first, self.dropout, self.second = first, nn.Dropout(dropout), second

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        hidden = self.dropout(self.first(graph, x).flatten(1))
        scores: Tensor = self.second(graph, hidden).flatten(1)
        return scores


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


class _PaperGAT(GATConv):
    """The paper's regularisation also drops the projected features, once the logits are made."""

    def _logit_terms(
        self, graph: Graph, feat: Features, src: Tensor, dst: Tensor
    ) -> tuple[Tensor, ...]:
        value, el, er = super()._logit_terms(graph, feat, src, dst)
        return self.attn_drop(value), el, er


def _gat(features: int, classes: int, dropout: float) -> TwoLayers:
    first = _PaperGAT(features, 8, 8, attn_drop=dropout, activation=elu)
    model = TwoLayers(first, _PaperGAT(64, classes, 1, attn_drop=dropout), dropout)
    for parameter in model.parameters():
        if parameter.dim() > 1:  # Glorot, as in the paper
            nn.init.xavier_uniform_(parameter.view(-1, parameter.shape[-1]))
    return model


def _gcn(features: int, classes: int, dropout: float) -> TwoLayers:
    return TwoLayers(GraphConv(features, 16, activation=relu), GraphConv(16, classes), dropout)


def _sage(features: int, classes: int, dropout: float) -> TwoLayers:
    first = SAGEConv(features, 128, "mean", activation=relu)
    return TwoLayers(first, SAGEConv(128, classes, "mean"), dropout)


RECIPES = {
    "gat": Recipe(_gat, dropout=0.6, learning_rate=0.005, epochs=1000, patience=100),
    "gcn": Recipe(
        _gcn, dropout=0.5, learning_rate=0.01, epochs=200, patience=200, decay_second_layer=False
    ),
    "sage": Recipe(
        _sage, dropout=0.5, learning_rate=0.01, epochs=200, patience=100, self_loops=False
    ),
}
