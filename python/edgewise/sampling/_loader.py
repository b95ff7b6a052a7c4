"""Epochs of mini-batches, made ahead of their use."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import Ids, as_count, as_ids, on_host
from edgewise.graph import Graph
from edgewise.sampling._sample import Batch, Rule, Sampler, as_fanouts, as_seed
from edgewise.sampling._tables import Array, tables_of, take

_Self = TypeVar("_Self", bound="Epochs")


class Epochs:
    """Which seeds go into which step. They may be only some of those that make up the steps."""

    epoch = 0  # that of the next iteration

    def __init__(self, rows: int, batch_size: int, shuffle: bool, seed: int, prefetch: int) -> None:
        if as_count("batch_size", batch_size) < 1:
            raise ValueError("batch_size must be at least 1, got 0")
        self._rows, self._batch_size, self._shuffle = rows, int(batch_size), shuffle
        self._seed, self._prefetch = as_seed(seed), as_count("prefetch", prefetch)

    def _choose(self, nodes: Ids) -> None:
        """Sets `_nodes`, their `_places` in the list of everyone's, and that list's length."""
        self._nodes = self._checked(nodes)
        self._places, self._total = np.arange(len(self._nodes)), len(self._nodes)

    def _checked(self, nodes: Ids) -> Array:
        ids = on_host(as_ids("nodes", nodes)).numpy()
        if ids.ndim != 1:
            raise ValueError(f"nodes must be a list of ids, got shape {list(ids.shape)}")
        for at in np.flatnonzero((ids < 0) | (ids >= self._rows))[:1]:
            raise ValueError(f"nodes[{at}] must be in [0, {self._rows}), got {ids[at]}")
        ordered = np.sort(ids)
        for node in ordered[1:][ordered[1:] == ordered[:-1]][:1]:
            raise ValueError(f"nodes must list each node once, got {node} again")
        return ids.astype(np.int32)

    def _make(self, seeds: Array, seed: int, total: int) -> Batch:
        raise NotImplementedError

    def _worker(self) -> contextlib.AbstractContextManager[Executor | None]:
        """What makes the batches of one epoch, or None for the calling thread."""
        raise NotImplementedError

    def over(self: _Self, nodes: Ids) -> _Self:
        """A loader like this one for other nodes, at epoch 0. It shares the tables and caches."""
        other = copy.copy(self)
        other.epoch = 0
        other._choose(nodes)
        return other

    def __len__(self) -> int:
        return -(-self._total // self._batch_size)

    def __iter__(self) -> Iterator[Batch]:
        epoch = as_count("epoch", self.epoch)
        self.epoch += 1
        return self._batches(epoch)

    def _steps(self, epoch: int) -> Iterator[tuple[Array, int, int]]:
        places, size = self._places, self._batch_size
        if self._shuffle:
            # The older generator's methods give the same numbers in every release of NumPy.
            generator = np.random.RandomState(np.random.PCG64([epoch, self._seed]))
            places = generator.permutation(self._total)[places]
        order = np.argsort(places)
        bounds = np.searchsorted(places[order], np.arange(len(self) + 1) * size)
        for step in range(len(self)):
            seed = np.random.SeedSequence([step, epoch, self._seed]).generate_state(1, np.uint64)
            seeds = self._nodes[order[bounds[step] : bounds[step + 1]]]
            yield seeds, int(seed[0]), min(size, self._total - step * size)

    def _batches(self, epoch: int) -> Iterator[Batch]:
        ahead: deque[Future[Batch]] = deque()
        with self._worker() as worker:
            for step in self._steps(epoch):
                if worker is None:
                    yield self._make(*step)
                    continue
                ahead.append(worker.submit(self._make, *step))
                if len(ahead) > self._prefetch:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


class Loader(Epochs):
    """Each iteration is an epoch: batches of `batch_size` of `nodes`, sampled as by `sample`.

    A batch's `features` are the rows of these `features` for its nodes. A background thread keeps
    `prefetch` batches ready. The batches follow from `seed` and the attribute `epoch`.
    """

    def __init__(
        self,
        graph: Graph,
        nodes: Ids,
        fanouts: Sequence[int],
        batch_size: int,
        *,
        features: Mapping[str, Tensor] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        weights: Tensor | None = None,
        replace: bool = False,
        self_loops: bool = False,
        edge_ids: bool = False,
        prefetch: int = 2,
    ) -> None:
        rule = Rule(as_fanouts(fanouts), replace, self_loops, edge_ids)
        self._sampler = Sampler(graph, rule, weights)
        super().__init__(graph.num_nodes, batch_size, shuffle, seed, prefetch)
        self._tables = tables_of(features, graph.num_nodes)
        self._choose(nodes)
        # Checks the weights' type, and builds the layout while every thread is there to help.
        self._sampler(torch.from_numpy(self._nodes[:0]), 0, threaded=True)

    def _make(self, seeds: Array, seed: int, total: int) -> Batch:
        # A second team of threads, spinning beside the model's, would slow both.
        batch = self._sampler(torch.from_numpy(seeds), seed, threaded=not self._prefetch)
        rows = batch.nodes.numpy().astype(np.int32)
        found = {name: t.tensor(take(t.bytes, rows)) for name, t in self._tables.items()}
        return dataclasses.replace(batch, features=found)

    @contextlib.contextmanager
    def _worker(self) -> Iterator[Executor | None]:
        worker = ThreadPoolExecutor(1, "edgewise-loader")
        try:
            yield worker if self._prefetch else None
        finally:
            worker.shutdown(wait=False, cancel_futures=True)
