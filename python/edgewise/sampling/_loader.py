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
        """Makes a loader like this one for other nodes, such as the validation nodes.

        In distributed training, every rank must make this call.

        Args:
            nodes: The new seeds, each at most once, `[seeds]`. In distributed training they are
                rows of this rank's part.

        Returns:
            A new loader at epoch 0. It shares this one's features and cached rows.
        """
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
    """Goes through a graph's nodes or edges in mini-batches, with sampled neighbours.

    The *seeds* are the nodes whose outputs are wanted. Each pass over the loader is an epoch, which
    deals them out into batches. A `Sampler` draws each `Batch`. It has a *block* for each layer,
    which is a bipartite graph of the edges that were drawn for it. The batches follow from `seed`
    and the attribute `epoch`, so a run can be repeated. `len(loader)` is the number of batches in
    an epoch.

    For link prediction, give `edges` in place of `nodes`. A batch then has some of those edges, and
    *negative* edges, which are random pairs that the graph lacks. Its seeds are the ends of both.

    For a `TypedGraph`, each list of ids, weights or times is a dict by node type or by relation.

    Args:
        graph: A `Graph` or a `TypedGraph` that is not bipartite.
        nodes: The seeds, `[seeds]`. Each may come only once, unless `until` is given. Give either
            this or `edges`.
        fanouts: For each layer, how many edges each destination draws, or -1 for all. The input
            layer is first. This must be given. In a typed graph a node draws that many in each
            relation, and an entry may also be a dict with a number for every relation.
        batch_size: How many of `nodes` or `edges` a batch has. The last batch may have fewer.
        features: A dict from names to tensors, each `[nodes of the graph, ...]`. A batch's
            `features` are their rows for its nodes. They must be dense, be on the CPU and need no
            gradient; index any other tensor with `batch.nodes`. For a typed graph, each name has a
            dict of tensors by node type.
        shuffle: Whether each epoch takes the seeds in a new random order.
        seed: The random seed. With `epoch`, it decides the order and every draw.
        weights: Each edge's relative chance as a floating-point tensor, `[edges of the graph]`, or
            a boolean mask of the edges that may be drawn. Without weights, all edges are equally
            likely.
        replace: Whether an edge may be drawn again. If not, a node with too few edges gets them
            all.
        self_loops: Whether to give each destination exactly one loop. Loops that are drawn are then
            dropped. A typed graph cannot have this.
        edge_ids: Whether a batch has the graph's ids of its blocks' edges, as `edge_ids`.
        prefetch: How many batches background threads keep ready. With 0, each is made when it is
            asked for. There is up to one such thread for every four of PyTorch's, from 1 to 16. The
            default is one batch more than that number of threads.
        direction: With `"in"`, nodes draw their in-edges. With `"out"` they draw their out-edges,
            and the blocks have those turned round.
        times: Each edge's time, `[edges of the graph]`. Each seed then gets a subgraph of its own,
            from its past. With `nodes`, this needs `until`. With `edges`, the subgraph holds only
            edges that are earlier than the one to predict.
        until: A time for each of `nodes`, `[seeds]`. No later edge is drawn for that seed. This
            needs `times`, and does not go with `edges`.
        latest: Whether a node takes its most recent edges in place of random ones. This needs
            `times`, and goes with neither `weights` nor `replace`.
        edges: The ids of the edges to predict, `[listed]`.
        negatives: How many negative edges each of `edges` gets. They start at its source. In a
            typed graph they are in its relation.
        exclude: What the blocks leave out, so that the model cannot see the edges to predict. With
            `"pairs"` it is every edge between the two ends of one of the batch's edges, in either
            direction. With `"self"` it is only the batch's edges, and with `None` nothing. It has
            no effect with `nodes` or with `times`.

    Attributes:
        epoch: The number of the next epoch, from 0. Each pass adds one. Set it to repeat an epoch,
            or to resume.

    Examples:
        >>> graph, x = ew.Graph(*torch.randint(100, (2, 2000)), num_nodes=100), torch.randn(100, 8)
        >>> layer = ew.nn.SAGEConv(8, 4, "mean")
        >>> loader = ew.sampling.Loader(graph, range(50), [10], batch_size=32, features={"x": x})
        >>> [len(layer(batch.blocks[0], batch.features["x"])) for batch in loader]
        [32, 18]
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
        if not isinstance(exclude, str | None):
            raise TypeError(
                'exclude must be "pairs", "self" or None, got ids: to hide those edges, '
                "use graph.edge_subgraph, or Sampler.sample(seeds, exclude=ids)"
            )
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
        """Makes a loader like this one for other seeds, such as the validation nodes.

        Args:
            nodes: The new nodes, `[seeds]`. For a loader of edges, these are the ids of the new
                edges. For a typed graph it is a dict by node type or by relation.
            until: A time for each of `nodes`, `[seeds]`. Give it if and only if this is a loader of
                nodes that has `times`.

        Returns:
            A new loader at epoch 0. It shares this one's sampler and features.
        """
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
