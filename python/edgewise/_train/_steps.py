"""What the model is given in each step: the whole graph or sampled blocks, here or across ranks."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout

from edgewise import distributed, sampling
from edgewise._train._models import Recipe, View
from edgewise._train._task import Task
from edgewise.distributed import Part
from edgewise.graph import Graph

# A piece of this many floats stays in the cache with its mask.
_CACHED_NUMBERS = 1 << 16


@dataclass(frozen=True)
class Batching:
    fanouts: tuple[int, ...]
    size: int
    cache_rows: int | None = None


@dataclass(frozen=True)
class Step:
    graph: Graph | Sequence[View]
    x: Tensor
    nodes: Tensor  # the rows of the task that count in this step
    rows: Tensor | slice  # and where they are among the model's scores
    total: int  # how many there are over all ranks


def whole_graph(graph: Graph, recipe: Recipe) -> Graph:
    return graph.remove_self_loops()[0].add_self_loops() if recipe.self_loops else graph


def _degrees(graph: Graph | Part) -> Tensor:
    if isinstance(graph, Part):
        return torch.from_numpy(graph._arrays["degrees"] + 1).float()
    plain = graph.remove_self_loops()[0]
    return torch.stack([plain.out_degrees(), plain.in_degrees()], 1).add(1).float()


def _input_dropout(x: Tensor, sparse: bool, rate: float) -> Callable[[], Tensor]:
    """A mask for all of a bag-of-words matrix would take longer to draw than the rest of a step."""
    if not sparse:
        return lambda: dropout(x, rate)
    places = x.nonzero(as_tuple=True)
    values, dropped = x[places], x.clone()
    return lambda: dropped.index_put_(places, dropout(values, rate))


def _drop_in_place(x: Tensor, rate: float) -> Tensor:
    """On a CPU, PyTorch's own mask would take half of a sampled step. Here a draw serves four."""
    if not rate or not x.is_cpu:
        return dropout(x, rate, inplace=True)
    dropped = min(round(rate * 2**16), 2**16 - 1)
    for piece in x.view(-1).split(_CACHED_NUMBERS):  # type: ignore[no-untyped-call]
        draws = torch.empty(len(piece) // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: len(piece)].float().ge_(dropped - 2**15)
        piece.mul_(kept.mul_(2**16 / (2**16 - dropped)))
    return x


class FullSteps:
    def __init__(self, task: Task, recipe: Recipe, device: torch.device) -> None:
        self._task, self._x = task, task.x.to(device)
        self._noisy_x = _input_dropout(self._x, task.sparse, recipe.dropout)
        self._graph: Graph | list[View]
        if isinstance(task.graph, Part):
            full = distributed.FullGraph(task.graph, self_loops=recipe.self_loops)
            degrees = _degrees(task.graph).to(device) if recipe.needs_degrees else None
            self._graph = [View(full.graph, full.extend, degrees)] * 2
        else:
            self._graph = whole_graph(task.graph, recipe)

    def training(self, epoch: int) -> Iterator[Step]:
        nodes = self._task.train
        yield Step(self._graph, self._noisy_x(), nodes, nodes, self._task.totals[0])

    def evaluation(self) -> Iterator[Step]:
        nodes = torch.cat([self._task.val, self._task.test])
        yield Step(self._graph, self._x, nodes, nodes, sum(self._task.totals[1:]))


class SampledSteps:
    def __init__(
        self, task: Task, recipe: Recipe, device: torch.device, batching: Batching, seed: int
    ) -> None:
        self._task, self._device, self._dropout = task, device, recipe.dropout
        features = {"x": task.stored_x}
        if recipe.needs_degrees:
            features["degrees"] = _degrees(task.graph)
        loader: Callable[..., Any] = sampling.Loader
        if isinstance(task.graph, Part):
            loader = functools.partial(distributed.Loader, cache_rows=batching.cache_rows)
        self._train = loader(
            task.graph,
            task.train,
            batching.fanouts,
            batching.size,
            features=features,
            seed=seed,
            self_loops=recipe.self_loops,
        )
        self._held_out = self._train.over(torch.cat([task.val, task.test]).sort().values)

    def _step(self, batch: sampling.Batch, rate: float) -> Step:
        found = {name: rows.to(self._device) for name, rows in batch.features.items()}
        x = _drop_in_place(self._task.normalise(found["x"].float()), rate)
        views = [View(block, degrees=found.get("degrees")) for block in batch.blocks]
        return Step(views, x, batch.seeds, slice(None), batch.total)

    def training(self, epoch: int) -> Iterator[Step]:
        self._train.epoch = epoch
        return (self._step(batch, self._dropout) for batch in self._train)

    def evaluation(self) -> Iterator[Step]:
        """The same draws every time, so that only the model differs between epochs."""
        self._held_out.epoch = 0
        return (self._step(batch, 0) for batch in self._held_out)
