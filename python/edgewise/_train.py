"""Full-graph node classification."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout

from edgewise._models import Recipe
from edgewise.graph import Graph
from edgewise.io import GraphData

# Features with fewer non-zeros than this, and none negative, are taken for word counts.
_SPARSE_SHARE = 0.1


@dataclass(frozen=True)
class Task:
    graph: Graph
    x: Tensor
    normalise: Callable[[Tensor], Tensor]  # what made x of the file's features
    y: Tensor  # classes from 0; only the entries of the three lists below mean anything
    labels: Tensor  # the file's number for each class
    train: Tensor
    val: Tensor
    test: Tensor
    sparse: bool


@dataclass(frozen=True)
class Epoch:
    number: int
    val_loss: float
    val_accuracy: float
    test_accuracy: float


@dataclass(frozen=True)
class Trained:
    """As it was at the epoch with the lowest validation loss."""

    best: Epoch
    model: torch.nn.Module
    graph: Graph  # with the recipe's self-loops


def _nodes_of(name: str, mask: Tensor | None, y: Tensor) -> Tensor:
    if mask is None:
        raise ValueError(f"training needs an array named {name}")
    nodes = mask.nonzero().flatten()
    if not len(nodes):
        raise ValueError(f"{name} must select at least one node, got none")
    labels = y[nodes].double()
    for node in nodes[~((labels >= 0) & (labels % 1 == 0))][:1].tolist():
        raise ValueError(
            f"y[{node}] must be a class number, for {name} selects it, got {y[node].item()}"
        )
    return nodes


def task_of(data: GraphData) -> Task:
    """Checks the data. Counts are scaled to sum to 1 a node, and other features standardised."""
    x, y = data.x, data.y
    if x is None or y is None:
        raise ValueError(f"training needs an array named {'x' if x is None else 'y'}")
    if x.shape[1] == 0:
        raise ValueError("x must have at least one column, got none")
    for node, column in (~x.isfinite()).nonzero()[:1].tolist():
        raise ValueError(f"x[{node}, {column}] must be finite, got {x[node, column].item()}")
    splits = {
        name: _nodes_of(name, getattr(data, name), y)
        for name in ("train_mask", "val_mask", "test_mask")
    }
    used = torch.cat(list(splits.values()))
    for node in (used.bincount() > 1).nonzero().flatten()[:1].tolist():
        raise ValueError(
            f"node {node} must be in one of train_mask, val_mask and test_mask, but is in several"
        )
    names, numbers = y[used].unique(return_inverse=True)  # type: ignore[no-untyped-call]
    classes = torch.zeros(len(y), dtype=torch.int64).index_put((used,), numbers)
    sparse = bool(x.count_nonzero() < _SPARSE_SHARE * x.numel()) and bool(x.min() >= 0)
    normalise = _to_shares if sparse else _standardiser(x)
    train, val, test = splits.values()
    return Task(
        data.graph, normalise(x), normalise, classes, names.long(), train, val, test, sparse
    )


def _to_shares(counts: Tensor) -> Tensor:
    return counts / counts.sum(1, keepdim=True).clamp(min=1e-12)


def _standardiser(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """A column that never changes becomes zeros."""
    spread, mean = torch.std_mean(sample.double(), 0)
    varies = (sample.amax(0) > sample.amin(0)) & (spread.float() > 0)
    centre, divisor = mean.float(), spread.float().where(varies, torch.inf)
    return lambda x: (x - centre) / divisor


def _input_dropout(task: Task, rate: float) -> Callable[[], Tensor]:
    """A mask for all of a bag-of-words matrix would take longer to draw than the rest of a step."""
    if not task.sparse:
        return lambda: dropout(task.x, rate)
    places = task.x.nonzero(as_tuple=True)
    values, dropped = task.x[places], task.x.clone()
    return lambda: dropped.index_put_(places, dropout(values, rate))


def _accuracy(scores: Tensor, task: Task, nodes: Tensor) -> float:
    return float((scores[nodes].argmax(1) == task.y[nodes]).double().mean())


def fit(task: Task, recipe: Recipe, seed: int, on_epoch: Callable[[Epoch], None]) -> Trained:
    torch.manual_seed(seed)
    graph = task.graph.remove_self_loops()[0].add_self_loops() if recipe.self_loops else task.graph
    model = recipe.build(task.x.shape[1], len(task.labels), recipe.dropout)
    second_decay = recipe.weight_decay if recipe.decay_second_layer else 0
    groups: list[dict[str, Any]] = [
        {"params": model.first.parameters(), "weight_decay": recipe.weight_decay},
        {"params": model.second.parameters(), "weight_decay": second_decay},
    ]
    optimiser = torch.optim.Adam(groups, recipe.learning_rate)
    noisy_input = _input_dropout(task, recipe.dropout)
    best, top_accuracy, last_gain = Epoch(0, math.inf, 0, 0), 0.0, 0
    weights = model.state_dict()
    for number in range(1, recipe.epochs + 1):
        model.train()
        optimiser.zero_grad()
        loss = cross_entropy(model(graph, noisy_input())[task.train], task.y[task.train])
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        model.eval()
        with torch.no_grad():
            scores = model(graph, task.x)
        val_loss = float(cross_entropy(scores[task.val], task.y[task.val]))
        epoch = Epoch(
            number, val_loss, _accuracy(scores, task, task.val), _accuracy(scores, task, task.test)
        )
        on_epoch(epoch)
        if val_loss < best.val_loss:
            best, last_gain, weights = epoch, number, copy.deepcopy(model.state_dict())
        if epoch.val_accuracy > top_accuracy:
            top_accuracy, last_gain = epoch.val_accuracy, number
        if number - last_gain >= recipe.patience:
            break
    model.load_state_dict(weights)
    return Trained(best, model, graph)
