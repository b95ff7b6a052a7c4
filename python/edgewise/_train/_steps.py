"""What the model is given in each step: the whole graph or sampled blocks, here or across ranks."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import distributed, sampling
from edgewise._train._models import View
from edgewise._train._recipes import Recipe
from edgewise._train._rows import Rows, SparseRows, drop_in_place, dropped
from edgewise._train._scaling import Scaling
from edgewise._train._task import Task
from edgewise.distributed import Part
from edgewise.graph import Graph


@dataclass(frozen=True)
class Batching:
    fanouts: tuple[int, ...]
    size: int
    cache_rows: int | None = None


@dataclass(frozen=True)
class Step:
    views: Sequence[View]
    x: Rows
    nodes: Tensor  # the rows of the task that count in this step
    rows: Tensor | slice  # and where they are among the model's scores
    total: int  # how many there are over all ranks


def _degrees(graph: Graph | Part) -> Tensor:
    if isinstance(graph, Part):
        return torch.from_numpy(graph._arrays["degrees"] + 1).float()
    plain = graph.remove_self_loops()[0]
    return torch.stack([plain.out_degrees(), plain.in_degrees()], 1).add(1).float()


def _at(weights: Tensor, edges: Tensor) -> Tensor:
    """-1 stands for a loop that was added."""
    return weights[edges].where(edges >= 0, torch.nan)


def whole_view(
    graph: Graph | Part, weights: Tensor | None, recipe: Recipe, device: torch.device
) -> View:
    degrees = _degrees(graph).to(device) if recipe.needs_degrees else None
    if isinstance(graph, Part):
        full = distributed.FullGraph(graph, self_loops=recipe.self_loops)
        if weights is not None and full._stored_edges is not None:
            weights = _at(weights, torch.from_numpy(full._stored_edges))
        return View(full.graph, full.extend, degrees, weights)
    if recipe.self_loops:
        plain, kept = graph.remove_self_loops()
        graph, loops = plain.add_self_loops(), torch.full((graph.num_nodes,), torch.nan)
        weights = None if weights is None else torch.cat([weights[kept], loops])
    return View(graph, None, degrees, weights)


def _input_dropout(task: Task, recipe: Recipe) -> float:
    """Words are many and redundant. A table's few columns are not."""
    return recipe.dropout if recipe.paper or isinstance(task.x, SparseRows) else 0


class FullSteps:
    def __init__(self, task: Task, recipe: Recipe, scaling: Scaling, device: torch.device) -> None:
        self._task, self._dropout = task, _input_dropout(task, recipe)
        self._x = scaling(task.x.float() if isinstance(task.x, Tensor) else task.x).to(device)
        self._views = [whole_view(task.graph, task.weights, recipe, device)] * 2

    def training(self, epoch: int) -> Iterator[Step]:
        nodes = self._task.train
        yield Step(self._views, dropped(self._x, self._dropout), nodes, nodes, self._task.totals[0])

    def evaluation(self) -> Iterator[Step]:
        nodes = torch.cat([self._task.val, self._task.test])
        yield Step(self._views, self._x, nodes, nodes, sum(self._task.totals[1:]))


class SampledSteps:
    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        scaling: Scaling,
        device: torch.device,
        batching: Batching,
        seed: int,
    ) -> None:
        self._task, self._scaling, self._device = task, scaling, device
        self._dropout = _input_dropout(task, recipe)
        stored = task.graph.x if isinstance(task.graph, Part) else task.x
        features = {"x": stored} if isinstance(stored, Tensor) else {}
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
            edge_ids=task.weights is not None,
        )
        if isinstance(task.graph, Part) and task.weights is not None:
            # Other ranks' weights travel in the ids' place. The bits of -1 are a NaN.
            self._train._edge_labels = task.weights.numpy().view(np.int32)
        self._held_out = self._train.over(torch.cat([task.val, task.test]).sort().values)

    def _weights(self, batch: sampling.Batch) -> Sequence[Tensor | None]:
        if self._task.weights is None or batch.edge_ids is None:
            return [None] * len(batch.blocks)
        if isinstance(self._task.graph, Part):
            return [bits.int().view(torch.float32) for bits in batch.edge_ids]
        return [_at(self._task.weights, edges) for edges in batch.edge_ids]

    def _step(self, batch: sampling.Batch, rate: float) -> Step:
        found, stored = (
            {k: rows.to(self._device) for k, rows in batch.features.items()},
            self._task.x,
        )
        if "x" in found:
            x = self._scaling(found["x"].float())
        else:
            assert isinstance(stored, SparseRows)
            x = self._scaling(stored.take(batch.nodes)).to(self._device)
        drop_in_place(x if isinstance(x, Tensor) else x.values, rate)
        pairs = zip(batch.blocks, self._weights(batch), strict=True)
        views = [View(block, None, found.get("degrees"), weights) for block, weights in pairs]
        return Step(views, x, batch.seeds, slice(None), batch.total)

    def training(self, epoch: int) -> Iterator[Step]:
        self._train.epoch = epoch
        return (self._step(batch, self._dropout) for batch in self._train)

    def evaluation(self) -> Iterator[Step]:
        """The same draws every time, so that only the model differs between epochs."""
        self._held_out.epoch = 0
        return (self._step(batch, 0) for batch in self._held_out)
