"""Each model's recipe, and the choice of one that suits the data."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from edgewise._train import _models
from edgewise._train._rows import SparseRows
from edgewise._train._task import CLASSIFICATION, Task
from edgewise.distributed import Part

# The papers had 20 training labels for each class.
_FEW_LABELS = 30
# Of the way from chance to certainty that an edge joins two nodes of one class.
_HOMOPHILOUS = 0.4


@dataclass(frozen=True)
class Recipe:
    name: str
    build: Callable[[int, int, float], nn.Module]  # from features, outputs and dropout
    dropout: float
    learning_rate: float
    epochs: int
    patience: int  # epochs without a better validation loss or score before stopping
    weight_decay: float = 5e-4
    decay_second_layer: bool = True
    self_loops: bool = True
    needs_degrees: bool = False
    paper: bool = True  # sparse rows are scaled to sum to 1, and dense ones get dropout too


_ALL = (
    Recipe(
        "residual",
        _models.Residual,
        dropout=0.5,
        learning_rate=0.01,
        epochs=250,
        patience=60,
        self_loops=False,
        needs_degrees=True,
        paper=False,
    ),
    Recipe("gat", _models.gat, dropout=0.6, learning_rate=0.005, epochs=1000, patience=100),
    Recipe(
        "gcn",
        _models.gcn,
        dropout=0.5,
        learning_rate=0.01,
        epochs=200,
        patience=200,
        decay_second_layer=False,
        needs_degrees=True,
    ),
    Recipe(
        "sage",
        _models.sage,
        dropout=0.5,
        learning_rate=0.01,
        epochs=200,
        patience=100,
        self_loops=False,
    ),
)
RECIPES = {recipe.name: recipe for recipe in _ALL}


def _homophily(task: Task) -> float:
    """Among the edges between training and validation nodes. Of parts, those that are not cut."""
    if isinstance(task.graph, Part):
        src = torch.from_numpy(task.graph._arrays["columns"] - task.graph.first).long()
        dst = torch.repeat_interleave(torch.from_numpy(np.diff(task.graph._arrays["offsets"])))
        src = src.where((src >= 0) & (src < len(task.y)), dst)
    else:
        src, dst = task.graph.edges()
    known = torch.zeros(len(task.y), dtype=torch.bool)
    known[task.train] = known[task.val] = True
    counted, width = known[src] & known[dst] & (src != dst), task.target.width
    ends = task.y[src[counted]], task.y[dst[counted]]
    counts = [
        torch.bincount(classes, minlength=width) for classes in (*ends, ends[0][ends[0] == ends[1]])
    ]
    sources, destinations, alike = task.comm.sum(torch.stack(counts)).double()
    edges = sources.sum()
    chance = sources @ destinations / edges**2
    return float((alike.sum() / edges - chance) / (1 - chance))


def choose(task: Task, name: str | None) -> Recipe:
    """The papers' recipes suit their setting. With more labels they would underfit."""
    signed = bool(any(task.comm.gather(task.weights is not None and (task.weights < 0).any())))
    if name == "gat" and signed:
        raise ValueError("--model gat needs weights that are not negative, or --unweighted")
    few = task.kind == CLASSIFICATION and task.totals[0] <= _FEW_LABELS * task.target.width
    if name is None:
        as_in_papers = few and isinstance(task.x, SparseRows) and not signed
        name = "gat" if as_in_papers and _homophily(task) > _HOMOPHILOUS else "residual"
    recipe = RECIPES[name]
    if not recipe.paper:  # many words are overfitted within a few steps, and a table's columns not
        sparse = isinstance(task.x, SparseRows)
        return dataclasses.replace(recipe, learning_rate=0.005) if sparse else recipe
    if few:
        return recipe
    decay = recipe.weight_decay * min(_FEW_LABELS * task.target.width / task.totals[0], 1)
    return dataclasses.replace(recipe, weight_decay=decay, dropout=recipe.dropout / 2)
