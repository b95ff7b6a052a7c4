"""Epochs of mini-batches, made ahead of their use."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch

from edgewise._arrays import DST, EDGE, SRC, Ids, as_count
from edgewise.graph import Graph
from edgewise.sampling._links import Links
from edgewise.sampling._sample import Batch, Sampler
from edgewise.sampling._steps import NO_IDS, as_seed, bounds_of, checked, flat_ids
from edgewise.sampling._tables import Array, Table, tables_of, take
from edgewise.typed import TypedGraph, expect_mapping

_Self = TypeVar("_Self", bound="Epochs")


def _once_each(name: str, ids: Array) -> Array:
    ordered = np.sort(ids)
    for again in ordered[1:][ordered[1:] == ordered[:-1]][:1]:
        raise ValueError(f"{name} must list each node once, got {again} again")
    return ids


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
        return _once_each("nodes", checked("nodes", nodes, self._rows))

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


def _tables_by_type(graph: Graph | TypedGraph, features: Any) -> dict[tuple[str, Any], Table]:
    """By name and node type, which for a `Graph` is None."""
    if isinstance(graph, Graph):
        return {(name, None): t for name, t in tables_of(features, graph.num_nodes).items()}
    expect_mapping("features", features or {}, "name")
    names, counts = graph._schema.types[SRC], graph._counts[SRC]
    return {
        (name, names[at]): Table(f"features[{name!r}][{names[at]!r}]", rows, counts[at])
        for name, by_type in (features or {}).items()
        for at, rows in graph._numbered(f"features[{name!r}]", by_type, SRC).items()
    }


def _workers() -> int:
    """Making a batch takes about a fifth of the work of training on it."""
    return min(max(torch.get_num_threads() // 4, 1), 16)


class Loader(Epochs):
    """Each iteration is an epoch: batches of `batch_size` of `nodes`, sampled by a `Sampler`.

    A batch's `features` are the rows of these `features` for its nodes. Background threads keep
    `prefetch` batches ready. The batches follow from `seed` and the attribute `epoch`. With
    `times`, `until` has a time for each of `nodes`. For a `TypedGraph`, each list of ids and each
    feature is a dict by type.

    For link prediction, give `edges` in place of `nodes`. Each gets `negatives` edges from its
    source that the graph lacks. The blocks leave out every edge between the ends of one of the
    batch's edges; with `exclude` "self" only those edges, and with None nothing. With `times`
    they hold only edges that are earlier than the one that they serve.

    >>> for batch in ew.sampling.Loader(graph, train_nodes, [15, 10], 1024, features={"x": x}): ...
    """

    def __init__(
        self,
        graph: Graph | TypedGraph,
        nodes: Any = None,
        fanouts: Sequence[Any] = (),
        batch_size: int = 1024,
        *,
        features: Mapping[str, Any] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        weights: Any = None,
        replace: bool = False,
        self_loops: bool = False,
        edge_ids: bool = False,
        prefetch: int | None = None,
        direction: str = "in",
        times: Any = None,
        until: Any = None,
        latest: bool = False,
        edges: Any = None,
        negatives: int = 1,
        exclude: str | None = "pairs",
    ) -> None:
        if (nodes is None) == (edges is None):
            raise ValueError("give either nodes or edges, as the seeds")
        flags = {
            "replace": replace,
            "self_loops": self_loops,
            "edge_ids": edge_ids,
            "latest": latest,
        }
        self._sampler = Sampler(
            graph, fanouts, weights=weights, direction=direction, times=times, **flags
        )
        # Any fault of the graph or the weights shows now, and not in the first batch.
        self._sampler._layers(NO_IDS, 0, None, None, threaded=False)
        prefetch = 1 + _workers() if prefetch is None else prefetch
        super().__init__(self._sampler._flat().num_src, batch_size, shuffle, seed, prefetch)
        self._tables = _tables_by_type(graph, features)
        self._links = None if edges is None else Links(self._sampler, negatives, exclude)
        self._choose(nodes if edges is None else edges, until)

    def _choose(self, nodes: Any, until: Any = None) -> None:
        """The steps are made of places among these seeds."""
        graph = self._sampler._graph
        if self._links:
            if until is not None:
                raise ValueError("edges take no until, for each has its own time")
            self._ids, self._until = flat_ids(graph, "edges", nodes, EDGE), None
            self._links.prepare(self._ids)
        else:
            self._ids = flat_ids(graph, "nodes", nodes, DST)
            self._until = self._sampler._limits(nodes, until)
            for key, own in (
                (nodes.items() if self._sampler._typed else [(None, nodes)])
                if until is None
                else ()
            ):
                name = "nodes" if key is None else f"nodes[{key!r}]"
                _once_each(name, checked(name, own, self._rows))
        self._total = len(self._ids)
        self._nodes = self._places = np.arange(self._total)

    def over(self, nodes: Any, until: Any = None) -> Loader:
        """A loader like this one for other nodes, or edges, at epoch 0. It shares the tables."""
        other = copy.copy(self)
        other.epoch = 0
        other._choose(nodes, until)
        return other

    def _make(self, seeds: Array, seed: int, total: int) -> Batch:
        # A second team of threads, spinning beside the model's, would slow both.
        sampler, threaded = self._sampler, not self._prefetch
        if self._links:
            batch = self._links.batch(self._ids[seeds], seed, threaded=threaded)
        else:
            if sampler._typed:
                types = np.searchsorted(bounds_of(sampler._typed, SRC), self._ids[seeds], "right")
                seeds = seeds[types.argsort(kind="stable")]
            until = None if self._until is None else self._until[seeds]
            batch = sampler._batch(
                sampler._layers(self._ids[seeds], seed, None, until, threaded=threaded)
            )
        nodes = batch.nodes if sampler._typed else {None: batch.nodes}
        found: dict[str, Any] = {}
        for (name, key), table in self._tables.items():
            rows = table.tensor(take(table.bytes, nodes[key].numpy().astype(np.int32)))
            found[name] = rows if key is None else found.get(name, {}) | {key: rows}
        return dataclasses.replace(batch, features=found)

    @contextlib.contextmanager
    def _worker(self) -> Iterator[Executor | None]:
        worker = ThreadPoolExecutor(min(self._prefetch or 1, _workers()), "edgewise-loader")
        try:
            yield worker if self._prefetch else None
        finally:
            worker.shutdown(wait=False, cancel_futures=True)
