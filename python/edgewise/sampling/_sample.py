"""Sampling the blocks of one batch."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, MAX_COUNT, SRC
from edgewise._schema import Schema
from edgewise.graph import Graph
from edgewise.ops._operands import lookup
from edgewise.sampling._steps import (
    Drawn,
    Rule,
    TypedIds,
    adjacency_of,
    as_seed,
    block_of,
    bounds_of,
    draw,
    flat_ids,
    number,
    wide,
)
from edgewise.sampling._tables import Array
from edgewise.sampling._times import Timeline, as_times
from edgewise.typed import TypedGraph


@dataclass(frozen=True)
class Batch:
    """The blocks that carry some seeds through a model, and what goes with them.

    For a `TypedGraph` the blocks are typed, and each tensor is a dict by type or by relation.
    """

    blocks: list[Any]  # the input layer's first
    nodes: Any  # node i of any block is nodes[i] of the graph
    seeds: Any  # the last block's destinations
    total: int  # the seeds of this step on all ranks together
    edge_ids: list[Any] | None = None  # for each block, if asked for; -1 for an added loop
    features: dict[str, Any] = field(default_factory=dict)  # a loader's tables at `nodes`
    roots: Any = None  # with times, for each of `nodes`, the number of the seed that it serves
    # From a loader of edges: their ids, and they and the negative ones as graphs on the seeds.
    edges: Any = None
    positive: Any = None
    negative: Any = None


def as_fanouts(fanouts: Sequence[int]) -> tuple[int, ...]:
    try:
        counts = tuple(map(operator.index, fanouts))
    except TypeError:
        raise TypeError(f"fanouts must be one integer for each layer, got {fanouts!r}") from None
    if not counts or not all(-1 <= count <= MAX_COUNT for count in counts):
        raise ValueError(
            f"fanouts must be one or more numbers from 0 to {MAX_COUNT}, or -1 for all "
            f"neighbours, got {list(counts)}"
        )
    return counts


def _by_relation(graph: TypedGraph, layer: Any) -> Sequence[int]:
    relations = graph._schema.relations
    if not isinstance(layer, Mapping):
        return as_fanouts([layer]) * len(relations)
    found = graph._numbered("fanouts", layer, EDGE)
    for at, relation in enumerate(relations):
        if at not in found:
            raise ValueError(f"fanouts must have a number for each relation, and lacks {relation}")
    return as_fanouts(list(found.values()))


class Layer(NamedTuple):
    """A block, with the ids of its sources and edges: type after type, and counted within each."""

    block: Any
    nodes: Array
    edge_ids: Any
    roots: Any


class Sampler:
    """Draws neighbours of a `Graph` or `TypedGraph`. Making one prepares what its batches share.

    `fanouts[i]` is how many edges each destination of layer `i` draws, or -1 for all. In a typed
    graph it draws that many in each relation, and the entry may be a dict by relation.

    `weights` [edges] has relative chances, or is a boolean mask. `replace` lets an edge be drawn
    again. `self_loops` drops the loops that are drawn, and gives each destination one. `edge_ids`
    says whether to return them. With the `direction` "out", nodes draw their out-edges, and the
    blocks have those turned round. `times` [edges] allows sampling `until` a time; with `latest`,
    the last edges before it are taken. For a typed graph, `weights` and `times` are dicts by
    relation, and may leave some out.

    >>> batch = ew.sampling.Sampler(graph, [15, 10]).sample([4, 7])
    """

    _distinct = True  # whether a seed that is listed twice is an error

    def __init__(
        self,
        graph: Graph | TypedGraph,
        fanouts: Sequence[Any],
        *,
        weights: Any = None,
        replace: bool = False,
        self_loops: bool = False,
        edge_ids: bool = False,
        direction: str = "in",
        times: Any = None,
        latest: bool = False,
    ) -> None:
        self._side = lookup("direction", {"in": DST, "out": SRC}, direction)
        self._graph, self._rows = graph, adjacency_of(graph, self._side, weights)
        self._typed = graph if isinstance(graph, TypedGraph) else None
        if self._typed is None:
            self._fanouts = np.array(as_fanouts(fanouts), np.int64)[:, None]
        elif not isinstance(fanouts, Sequence) or not fanouts:
            raise TypeError(f"fanouts must have an entry for each layer, got {fanouts!r}")
        elif self_loops:
            raise ValueError("self_loops needs a graph with one type, for a loop has no relation")
        else:
            self._fanouts = np.array([_by_relation(self._typed, n) for n in fanouts], np.int64)
        if latest and (times is None or replace or weights is not None):
            raise ValueError("latest needs times, and goes with neither weights nor replace")
        self._edge_ids = edge_ids
        self._rule = Rule(replace, self_loops, edge_ids or self._typed is not None, latest=latest)
        self._timeline = None if times is None else Timeline(graph, times)
        if self._timeline:
            self._follow(self._timeline)

    def _follow(self, timeline: Timeline) -> None:
        weights, bounds = self._rows.weights, self._rows.bounds
        self._rows = adjacency_of(timeline.graph, self._side)
        if weights is not None:
            starts = [0] if bounds is None else bounds.tolist()
            moved = (
                None if w is None else w[timeline.order[at : at + len(w)] - at]
                for w, at in zip(weights, starts, strict=False)
            )
            self._rows = self._rows._replace(weights=tuple(moved))

    def sample(
        self, seeds: Any, *, seed: int | None = None, exclude: Any = None, until: Any = None
    ) -> Batch:
        """The blocks for `seeds`, which are nodes; for a typed graph, a dict of them by type.

        Without a `seed`, one comes from PyTorch's generator. `exclude` has the ids of edges that
        are never drawn, and do not use up a fan-out. `until` has a time for each seed. Each then
        gets a subgraph of its own, of edges that are no later, and seeds may repeat.
        """
        nodes = flat_ids(self._graph, "seeds", seeds, self._side)
        left_out = None if exclude is None else flat_ids(self._graph, "exclude", exclude, EDGE)
        limits = self._limits(seeds, until)
        return self._batch(self._layers(nodes, as_seed(seed), left_out, limits, threaded=True))

    def edges(
        self, nodes: Any, *, seed: int | None = None, exclude: Any = None, until: Any = None
    ) -> Any:
        """Only the ids of the edges that `nodes` draw in the last layer, node after node."""
        flat = flat_ids(self._graph, "nodes", nodes, self._side)
        left_out = None if exclude is None else flat_ids(self._graph, "exclude", exclude, EDGE)
        layer, rule = len(self._fanouts) - 1, self._rule._replace(edge_ids=True)
        keys, limits = self._excluded(left_out), self._limits(nodes, until)
        ids = self._draw(flat, rule, as_seed(seed), layer, keys, limits, threaded=True).edge_ids
        if self._typed is None:
            return wide(ids)
        bounds = bounds_of(self._typed, EDGE)
        relations = np.searchsorted(bounds, ids, "right") - 1
        lengths = np.bincount(relations, minlength=len(bounds) - 1).tolist()
        local = wide((ids - bounds[relations])[relations.argsort(kind="stable")])
        return self._typed._by_type(EDGE, local.split_with_sizes(lengths))

    def _limits(self, seeds: Any, until: Any) -> Array | None:
        if (until is None) != (self._timeline is None):
            raise ValueError("give both times, for the edges, and until, for the seeds")
        if self._timeline is None:
            return None
        if self._typed is None:
            return self._timeline.ranks_of(as_times("until", until, len(seeds)))
        listed, given = (self._typed._numbered("until", d, self._side) for d in (seeds, until))
        names = self._typed._schema.types[self._side]
        times = (as_times(f"until[{names[t]!r}]", given.get(t, []), len(listed[t])) for t in listed)
        return np.concatenate([np.empty(0, np.int64), *map(self._timeline.ranks_of, times)])

    def _flat(self) -> Graph:
        return self._graph if isinstance(self._graph, Graph) else self._graph.flat

    def _excluded(self, edges: Array | None) -> Array | None:
        if edges is None:
            return None
        rows = self._flat()._storage.end(self._side).numpy()[edges].astype(np.int64)
        return np.sort(rows << 32 | (self._timeline.places[edges] if self._timeline else edges))

    def _draw(
        self,
        nodes: Array,
        rule: Rule,
        seed: int,
        layer: int,
        excluded: Array | None,
        until: Array | None,
        *,
        threaded: bool,
    ) -> Drawn:
        line, fanouts = self._timeline, self._fanouts[layer]
        more: Any = {"excluded": excluded, "times": line and line.ranks, "until": until}
        drawn = draw(self._rows, nodes, fanouts, rule, seed, layer, threaded=threaded, **more)
        if line and rule.edge_ids and len(line.order):
            drawn.edge_ids[:] = np.where(drawn.edge_ids < 0, -1, line.order[drawn.edge_ids])
        return drawn

    def _layers(
        self, nodes: Array, seed: int, exclude: Array | None, until: Array | None, *, threaded: bool
    ) -> list[Layer]:
        """From the flat graph's ids, grouped by type. The input layer is first."""
        if self._graph.is_bipartite:
            raise ValueError(f"sampling needs a graph with one set of nodes, got {self._graph}")
        layers, excluded, bound = [], self._excluded(exclude), len(self._rows.offsets) - 1
        roots: Any = None if until is None else np.arange(len(nodes), dtype=np.int32)
        for layer in reversed(range(len(self._fanouts))):
            limits = None if until is None else until[roots]
            drawn = self._draw(nodes, self._rule, seed, layer, excluded, limits, threaded=threaded)
            both: Any = (roots, None if roots is None else roots.repeat(np.diff(drawn.offsets)))
            known = nodes
            nodes, sources, roots = number(
                known, drawn.neighbours, bound, both, distinct=self._distinct, threaded=threaded
            )
            if self._typed is None:
                block = block_of(drawn.offsets, sources, len(nodes), threaded=threaded)
                layers.append(Layer(block, nodes, drawn.edge_ids, roots))
                continue
            of_nodes = TypedIds.unfilled(nodes, bounds_of(self._typed, SRC))
            of_edges = TypedIds.unfilled(drawn.edge_ids, bounds_of(self._typed, EDGE))
            flat = block_of(
                drawn.offsets, sources, len(nodes), (of_nodes, of_edges), threaded=threaded
            )
            # The known nodes are grouped by type, so bounds can be searched for among them.
            starts = of_nodes.offsets, np.searchsorted(known, of_nodes.bounds), of_edges.offsets
            counts = [np.diff(offsets).tolist() for offsets in starts]
            nodes, roots = nodes[of_nodes.order], None if roots is None else roots[of_nodes.order]
            typed = TypedGraph._of_flat(self._block_schema(self._typed), counts, flat)
            layers.append(Layer(typed, of_nodes.local, of_edges.local, roots))
        return layers[::-1]

    def _block_schema(self, graph: TypedGraph) -> Schema:
        if self._side == DST:
            return graph._schema.sides_apart
        return graph._kept("reversed schema", graph._schema.reversed).sides_apart

    def _batch(self, layers: Sequence[Layer]) -> Batch:
        def tensor(block: Any, ids: Array, target: int) -> Any:
            rows = torch.from_numpy(ids.astype(np.int64, copy=False))
            return rows if self._typed is None else block._split(rows, target)

        first, last = layers[0], layers[-1].block
        nodes: Any = tensor(first.block, first.nodes, SRC)
        if self._typed is None:
            seeds, total = nodes[: last.num_dst], last.num_dst
        else:
            seeds = {name: nodes[name][:count] for name, count in last.num_dst.items()}
            total = last.flat.num_dst
        edge_ids = [tensor(m.block, m.edge_ids, EDGE) for m in layers] if self._edge_ids else None
        roots = None if first.roots is None else tensor(first.block, first.roots, SRC)
        return Batch([layer.block for layer in layers], nodes, seeds, total, edge_ids, roots=roots)


def sample(
    graph: Graph | TypedGraph,
    seeds: Any,
    fanouts: Sequence[Any],
    *,
    seed: int | None = None,
    weights: Tensor | Mapping[Any, Tensor] | None = None,
    replace: bool = False,
    self_loops: bool = False,
    edge_ids: bool = False,
    direction: str = "in",
    exclude: Any = None,
) -> Batch:
    """One batch of a `Sampler`, which says what the arguments mean.

    >>> batch = ew.sampling.sample(graph, [4, 7], [15, 10])
    """
    flags = {"replace": replace, "self_loops": self_loops, "edge_ids": edge_ids}
    sampler = Sampler(graph, fanouts, weights=weights, direction=direction, **flags)
    return sampler.sample(seeds, seed=seed, exclude=exclude)
