"""Batches whose seeds are edges, for link prediction."""

import dataclasses
from typing import Any

import numpy as np
import torch

from edgewise import _C, _arrays
from edgewise._arrays import DST, EDGE, SRC, as_count
from edgewise.graph import Graph
from edgewise.sampling._negative import draw_negatives
from edgewise.sampling._sample import Batch, Sampler
from edgewise.sampling._steps import NO_IDS, adjacency_of, bounds_of, number, wide
from edgewise.sampling._tables import Array
from edgewise.typed import TypedGraph

_EXCLUSIONS = ("pairs", "self", None)


class Links:
    def __init__(self, sampler: Sampler, negatives: int, exclude: str | None) -> None:
        if exclude not in _EXCLUSIONS:
            raise ValueError(f"exclude must be one of {_EXCLUSIONS}, got {exclude!r}")
        self._sampler, self._negatives = sampler, as_count("negatives", negatives)
        self._flat, self._typed = sampler._flat(), sampler._typed
        # With times, the edges to predict are hidden by being too late.
        self._exclude = None if sampler._timeline else exclude
        self._ends = [self._flat._storage.end(side).numpy() for side in (SRC, DST)]
        # By relation: its edges' bounds, and where its two node types start.
        self._bounds, self._shifts = np.array([0, self._flat.num_edges]), np.zeros((1, 2), np.int32)
        if self._typed:
            self._bounds = bounds_of(self._typed, EDGE)
            self._shifts = bounds_of(self._typed, SRC)[np.array(self._typed._schema.ends)]

    def prepare(self, edges: Array) -> None:
        """Builds the layouts, which the background thread should not."""
        if self._exclude == "pairs":
            adjacency_of(self._flat, SRC, by_column=True)
        for relation in np.unique(self._relations(edges)) if self._negatives else ():
            adjacency_of(self._graph(relation), SRC, by_column=True)

    def _graph(self, relation: int) -> Graph:
        return self._typed._relation_graph(int(relation)) if self._typed else self._flat

    def _relations(self, edges: Array) -> Array:
        return np.searchsorted(self._bounds, edges, "right") - 1

    def _negative(self, src: Array, relations: Array, seed: int) -> tuple[Array, Array]:
        """For each negative edge, the number of its positive one, and its destination."""
        owners, ends = list[Array]([NO_IDS]), list[Array]([NO_IDS])
        for relation in np.unique(relations) if self._negatives else ():
            own = np.flatnonzero(relations == relation).repeat(self._negatives)
            graph, shifts = self._graph(relation), self._shifts[relation]
            sources, stream = src[own] - shifts[SRC], (seed + 1 + int(relation)) % 2**64
            found = draw_negatives(
                graph, sources, len(own), stream, loops=graph.is_bipartite, threaded=False
            )
            owners.append(own[np.isin(sources, found[SRC])])
            ends.append(found[DST] + shifts[DST])
        return np.concatenate(owners), np.concatenate(ends).astype(np.int32)

    def _hidden(self, edges: Array, src: Array, dst: Array) -> Array | None:
        if self._exclude != "pairs":
            return edges if self._exclude else None
        both = (torch.from_numpy(np.concatenate(ends)) for ends in ((src, dst), (dst, src)))
        handle = self._flat._storage.native()
        return _arrays.array(_C.graph_call("edges_between", handle, SRC, *both)[1][0])

    def _on_seeds(self, block: Any, src: Array, dst: Array, relations: Array) -> Any:
        count = block.flat.num_dst if self._typed else block.num_dst
        graph = Graph(wide(src), wide(dst), count)
        if not self._typed:
            return graph
        lengths = np.bincount(relations, minlength=len(self._shifts)).tolist()
        counts = block._counts[DST], block._counts[DST], lengths
        return TypedGraph._of_flat(self._typed._schema, counts, graph)

    def batch(self, edges: Array, seed: int, *, threaded: bool) -> Batch:
        edges = edges[self._relations(edges).argsort(kind="stable")]
        relations, (src, dst) = self._relations(edges), (ends[edges] for ends in self._ends)
        owners, others = self._negative(src, relations, seed)
        nodes, until = np.concatenate([src, dst, others]), None
        if timeline := self._sampler._timeline:
            before = timeline.ranks[timeline.places[edges]] - 1
            places, until = np.arange(len(nodes)), np.concatenate([before, before, before[owners]])
        else:
            nodes, places, _ = number(NO_IDS, nodes, self._flat.num_src)
        if self._typed:
            order = np.searchsorted(bounds_of(self._typed, SRC), nodes, "right").argsort(
                kind="stable"
            )
            nodes, places = nodes[order], order.argsort()[places]
            until = None if until is None else until[order]
        hidden = self._hidden(edges, src, dst)
        layers = self._sampler._layers(nodes, seed, hidden, until, threaded=threaded)
        src, dst, others = np.split(places, [len(edges), 2 * len(edges)])
        positive = self._on_seeds(layers[-1].block, src, dst, relations)
        negative = self._on_seeds(layers[-1].block, src[owners], others, relations[owners])
        ids = wide(edges - self._bounds[relations])
        return dataclasses.replace(
            self._sampler._batch(layers),
            total=len(edges),
            edges=positive.split_edges(ids) if self._typed else ids,
            positive=positive,
            negative=negative,
        )
