"""Mini-batches of a partitioned graph: neighbours are drawn, and rows read, by whoever has them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

import numpy as np
import torch
from torch import Tensor

from edgewise import _C
from edgewise._arrays import Ids, as_count
from edgewise.distributed import _communicator
from edgewise.distributed._folder import Part, expect_part
from edgewise.distributed._remote import boundary, route
from edgewise.sampling._loader import Epochs
from edgewise.sampling._sample import Batch, as_fanouts
from edgewise.sampling._steps import Adjacency, Drawn, Rule, block_of, draw, number
from edgewise.sampling._tables import Array, tables_of, take

# The default cache, as a share of the part's own rows.
_CACHE_SHARE = 0.2


class Loader(Epochs):
    """Goes through a partitioned graph's nodes in mini-batches, as `ew.sampling.Loader` does.

    Each rank (each process of the job) holds one part of the nodes. Every rank makes a loader, and
    iterates it in step with the others. Neighbours and features in other parts come from the ranks
    that own them. All arguments but `part`, `nodes` and `cache_rows` must be the same on every
    rank; for `features`, that means the names, the dtypes and the shape of a row.

    The *seeds* are the nodes whose outputs are wanted. In each step, a rank's `Batch` has the seeds
    that it owns, and is empty if it owns none. A batch's `seeds` are rows of the part. Its `nodes`
    are in the partition's numbering, which counts the nodes part after part. Its `total` counts the
    step's seeds on all ranks.

    Args:
        part: This rank's part, from `open_part`.
        nodes: This rank's seeds, as rows of the part, each at most once, `[seeds]`.
        fanouts: For each layer, how many in-edges each destination draws, or -1 for all. The input
            layer is first.
        batch_size: The number of seeds in a step, on all ranks together. The last step may have
            fewer.
        features: A dict from names to tensors with this part's rows, each `[part.num_nodes, ...]`.
            A batch's `features` are the rows for its nodes, whichever rank has them. The tensors
            must be dense, be on the CPU and need no gradient.
        cache_rows: How many of the other ranks' nodes have their features kept on this one. They
            are those with the most edges into this part, and are copied when the loader is made.
            The default is a fifth as many as the part has nodes.
        shuffle: Whether each epoch takes the seeds in a new random order.
        seed: The random seed. With `epoch`, it decides the order and every draw.
        weighted: Whether the partition's `edge_weight` gives each edge's relative chance. If not,
            all edges are equally likely.
        replace: Whether an edge may be drawn again. If not, a node with too few edges gets them
            all.
        self_loops: Whether to give each destination exactly one loop. Loops that are drawn are then
            dropped.
        edge_ids: Whether a batch has `edge_ids`. They are the ids in the data that was split.
        prefetch: How many batches a background thread keeps ready. With 0, each is made when it is
            asked for.

    Attributes:
        epoch: The number of the next epoch, from 0. Each pass over the loader adds one. Set it on
            every rank to repeat an epoch, or to resume.

    Examples:
        >>> part = ew.distributed.open_part("parts")  # doctest: +SKIP
        >>> rows, tables = range(part.num_nodes), {"x": part.x}  # doctest: +SKIP
        >>> layer = ew.nn.SAGEConv(8, 4, "mean")
        >>> for batch in ew.distributed.Loader(part, rows, [10], features=tables, batch_size=32):
        ...     scores = layer(batch.blocks[0], batch.features["x"])  # doctest: +SKIP
    """

    def __init__(
        self,
        part: Part,
        nodes: Ids,
        fanouts: Sequence[int],
        batch_size: int,
        *,
        features: Mapping[str, Tensor] | None = None,
        cache_rows: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        weighted: bool = False,
        replace: bool = False,
        self_loops: bool = False,
        edge_ids: bool = False,
        prefetch: int = 2,
    ) -> None:
        self._comm, self._part = _communicator.current(), part
        with self._comm.together():
            expect_part(part)
            super().__init__(part.num_nodes, batch_size, shuffle, seed, prefetch)
            self._fanouts, self._rule = as_fanouts(fanouts), Rule(replace, self_loops, edge_ids)
            self._tables = dict(sorted(tables_of(features, part.num_nodes).items()))
            if weighted and "edge_weight" not in part._arrays:
                raise ValueError("weighted needs a partition that was made with edge_weight")
            self._edge_labels = part._arrays["edge_ids"]  # what a batch's `edge_ids` hold
            self._weights = (torch.from_numpy(part._arrays["edge_weight"]),) if weighted else None
            if cache_rows is None:
                cache_rows = int(_CACHE_SHARE * part.num_nodes)
            cache_rows = as_count("cache_rows", cache_rows)
        shapes = {name: (table.dtype, table.shape) for name, table in self._tables.items()}
        given: dict[str, object] = {
            "batch_size": batch_size,
            "shuffle": shuffle,
            "seed": seed,
            "weighted": weighted,
        }
        given |= {"fanouts": self._fanouts, "prefetch": prefetch, "features": shapes}
        self._comm.agree(given | self._rule._asdict())
        self._choose(nodes)
        self._cached, self._cache = np.empty(0, np.int32), dict[str, Array]()
        hot = self._cached
        if cache_rows and self._tables:
            outside, uses = boundary(part)
            hot = np.sort(outside[np.argsort(-uses, kind="stable")[:cache_rows]])
        self._cache = self._comm.worker.submit(self._fetch, hot).result()
        self._cached = hot

    def _choose(self, nodes: Ids) -> None:
        """Everyone's nodes are listed by their ids in the data, so no partition changes a step."""
        with self._comm.together():
            self._nodes = self._checked(nodes)
        ids = take(self._part._arrays["node_ids"], self._nodes)
        everyone = np.sort(np.concatenate(self._comm.gather(ids)))
        self._places, self._total = np.searchsorted(everyone, ids), len(everyone)

    def _worker(self) -> contextlib.AbstractContextManager[Executor]:
        """Jobs are never cancelled: after a `break`, other ranks may have begun the same ones."""
        return contextlib.nullcontext(self._comm.worker)

    def _draw_here(self, nodes: Array, layer: int, seed: int) -> Drawn:
        """The edges' ids are those in the data."""
        arrays, first = self._part._arrays, self._part.first
        rows = Adjacency(arrays["offsets"], arrays["columns"], weights=self._weights, first=first)
        fanout = [self._fanouts[layer]]
        drawn = draw(rows, nodes, fanout, self._rule, seed, layer, keys=arrays["node_ids"])
        if drawn.edge_ids is None:
            return drawn
        edge_ids = drawn.edge_ids.astype(np.int64)
        stored = edge_ids >= 0
        edge_ids[stored] = self._edge_labels[edge_ids[stored]]
        return drawn._replace(edge_ids=edge_ids)

    def _draw_anywhere(self, nodes: Array, layer: int, seed: int) -> Drawn:
        comm, way = self._comm, route(self._part, nodes)
        asked, askers = comm.ask(way.rows, way.counts())
        offsets, neighbours, edge_ids = self._draw_here(asked + self._part.first, layer, seed)
        sent = np.diff(offsets[np.cumsum([0, *askers])]).tolist()
        sizes = comm.swap(np.diff(offsets), askers, way.counts())
        offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
        expected = np.diff(offsets[way.offsets[:-1]]).tolist()
        neighbours = comm.swap(neighbours, sent, expected)
        # The answers are grouped by rank. Drawing all of each row in turn puts them in order.
        rows = np.empty_like(way.order)
        rows[way.order] = np.arange(len(nodes), dtype=np.int32)
        ordered = draw(
            Adjacency(offsets, neighbours), rows, [-1], Rule(edge_ids=edge_ids is not None)
        )
        if edge_ids is not None:
            edge_ids = take(comm.swap(edge_ids, sent, expected), ordered.edge_ids)
        return ordered._replace(edge_ids=edge_ids)

    def _fetch(self, nodes: Array) -> dict[str, Array]:
        if not self._tables:
            return {}
        comm, way = self._comm, route(self._part, nodes, self._cached)
        own, cached = way.group(comm.rank), way.group(comm.size)
        away = np.r_[: own.start, own.stop : cached.start]
        counts = way.counts()
        counts[comm.rank] = 0
        asked, askers = comm.ask(way.rows[away], counts)
        found = {}
        for name, table in self._tables.items():
            rows = found[name] = table.blank(len(nodes))
            arrived = comm.swap(take(table.bytes, asked), askers, counts)
            _C.copy_rows(rows, way.order[away], arrived, None)
            _C.copy_rows(rows, way.order[own], table.bytes, way.rows[own])
            if len(self._cached):
                _C.copy_rows(rows, way.order[cached], self._cache[name], way.rows[cached])
        return found

    def _make(self, seeds: Array, seed: int, total: int) -> Batch:
        nodes, layers = seeds + self._part.first, len(self._fanouts)
        blocks, edge_lists = [], []
        for layer in reversed(range(layers)):
            ask = self._draw_here if layer == layers - 1 else self._draw_anywhere
            offsets, neighbours, edge_ids = ask(nodes, layer, seed)
            nodes, sources, _ = number(nodes, neighbours, self._part.total_nodes)
            blocks.append(block_of(offsets, sources, len(nodes)))
            if edge_ids is not None:
                edge_lists.append(torch.from_numpy(edge_ids))
        found = {name: self._tables[name].tensor(rows) for name, rows in self._fetch(nodes).items()}
        inputs, own = (torch.from_numpy(ids.astype(np.int64)) for ids in (nodes, seeds))
        return Batch(blocks[::-1], inputs, own, total, edge_lists[::-1] or None, found)
