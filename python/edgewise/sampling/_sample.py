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
    """One mini-batch: the small graphs that a model runs on, and what goes with them.

    The *seeds* are the nodes whose outputs are wanted. A *block* is a bipartite graph of the edges
    that were drawn for one layer. The last block's destinations are the seeds. Each other block's
    destinations are the next block's sources. A block's destinations are also its first sources, so
    a layer needs only one feature tensor.

    Ids are int64 tensors on the CPU. For a `TypedGraph` the blocks are typed, and each tensor is a
    dict by node type or by relation.

    Attributes:
        blocks: A block for each layer. The input layer's is first.
        nodes: The graph's id of each source of the first block, `[inputs]`. Node `i` of any block
            is node `nodes[i]` of the graph.
        seeds: The graph's id of each destination of the last block, `[seeds]`.
        total: The number of seeds in this step. In distributed training it counts those of all
            processes together. From a loader of edges, it is the number of edges to predict.
        edge_ids: For each block, the graph's id of each of its edges, `[edges of the block]`. A
            loop that the sampler added has -1. This is `None` unless the ids were asked for.
        features: By name, the rows of a loader's `features` at `nodes`, each `[inputs, ...]`. It is
            empty if there are none.
        roots: When sampling by time, each seed has a subgraph of its own. This then says which seed
            each of `nodes` serves, as a position in `seeds`, `[inputs]`. Typed seeds are counted
            type after type. Otherwise it is `None`.
        edges: From a loader of edges, the graph's ids of the edges to predict, `[total]`. Otherwise
            it is `None`.
        positive: From a loader of edges, those edges as a graph whose node `i` is `seeds[i]`.
            Otherwise it is `None`.
        negative: From a loader of edges, the negative edges as a graph on the same nodes. These are
            random pairs that have no edge. Otherwise it is `None`.

    Examples:
        >>> batch = ew.sampling.sample(ew.Graph([1, 2, 3], [0, 1, 2]), [0], [5, 5])
        >>> batch.nodes
        tensor([0, 1, 2])
        >>> batch.blocks
        [Graph(num_src=3, num_dst=2, num_edges=2), Graph(num_src=2, num_dst=1, num_edges=1)]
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
    """Draws neighbours at random, layer by layer, to make mini-batches of a graph.

    Sampling starts at the *seeds*, the nodes whose outputs are wanted. Each draws some of its
    in-edges, and the *fan-out* says how many. Those edges form the last layer's *block*, a
    bipartite graph. All nodes of that block then draw edges for the layer before, and so on.

    Making a sampler prepares once what all its batches share. Sampling runs on the CPU. The number
    of threads does not change what is drawn.

    Args:
        graph: A `Graph` or a `TypedGraph`. For `sample` it must not be bipartite.
        fanouts: For each layer, how many edges each destination draws, or -1 for all. The input
            layer is first. In a typed graph a node draws that many in each relation, and an entry
            may also be a dict with a number for every relation.
        weights: Each edge's relative chance as a floating-point tensor, `[edges]`, or a boolean
            mask of the edges that may be drawn. An edge of weight 0 is never drawn. For a typed
            graph it is a dict by relation, which may leave some out. Without weights, all edges are
            equally likely.
        replace: Whether an edge may be drawn again. If not, a node with too few edges gets them
            all.
        self_loops: Whether to give each destination exactly one loop. Loops that are drawn are then
            dropped. A typed graph cannot have this.
        edge_ids: Whether a batch has the graph's ids of its edges, as `edge_ids`.
        direction: With `"in"`, nodes draw their in-edges. With `"out"` they draw their out-edges,
            and the blocks have those turned round.
        times: Each edge's time, `[edges]`, as integers or floats. Each call must then give `until`,
            and draws only from the past. For a typed graph it is a dict by relation. The edges of a
            relation that is left out have always been there.
        latest: Whether a node takes its most recent edges up to `until`, in place of random ones.
            This needs `times`, and goes with neither `weights` nor `replace`.

    Examples:
        >>> graph = ew.Graph(*torch.randint(100, (2, 2000)), num_nodes=100)
        >>> sampler = ew.sampling.Sampler(graph, [15, 10])
        >>> sampler.sample([4, 7]).seeds
        tensor([4, 7])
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
        """Draws a block for each layer, starting from some nodes.

        Args:
            seeds: The nodes whose outputs are wanted, `[seeds]`. Each may come only once, unless
                `until` is given. For a typed graph it is a dict by node type.
            seed: The random seed, from 0 to `2**64 - 1`. By default one comes from PyTorch's
                generator.
            exclude: The ids of edges that are never drawn, `[excluded]`. They do not use up a
                fan-out. For a typed graph it is a dict by relation.
            until: A time for each of `seeds`, `[seeds]`. Each then gets a subgraph of its own, of
                edges that are no later than its time. Give this if and only if the sampler has
                `times`. For a typed graph it is a dict by node type.

        Returns:
            The `Batch`.
        """
        nodes = flat_ids(self._graph, "seeds", seeds, self._side)
        left_out = None if exclude is None else flat_ids(self._graph, "exclude", exclude, EDGE)
        limits = self._limits(seeds, until)
        return self._batch(self._layers(nodes, as_seed(seed), left_out, limits, threaded=True))

    def edges(
        self, nodes: Any, *, seed: int | None = None, exclude: Any = None, until: Any = None
    ) -> Any:
        """Draws edges for some nodes, and makes no block of them.

        The nodes draw once, with the last layer's fan-out.

        Args:
            nodes: The nodes that draw, `[listed]`. For a typed graph it is a dict by node type.
            seed: The random seed. By default one comes from PyTorch's generator.
            exclude: The ids of edges that are never drawn, `[excluded]`. For a typed graph it is a
                dict by relation.
            until: A time for each of `nodes`, `[listed]`. No later edge is drawn. Give this if and
                only if the sampler has `times`. For a typed graph it is a dict by node type.

        Returns:
            The ids of the edges, node after node, `[drawn]`. A loop that `self_loops` added has -1.
            For a typed graph the result is a dict by relation.
        """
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
    """Draws one mini-batch of neighbours around some nodes.

    The batch has a *block* for each layer, which is a bipartite graph of the edges that were drawn
    for it. This call makes a `Sampler` and uses it once. Keep a `Sampler` to draw many batches, or
    to sample by time.

    Args:
        graph: A `Graph` or a `TypedGraph` that is not bipartite.
        seeds: The nodes whose outputs are wanted, each at most once, `[seeds]`. For a typed graph
            it is a dict by node type.
        fanouts: For each layer, how many edges each destination draws, or -1 for all. The input
            layer is first. In a typed graph a node draws that many in each relation, and an entry
            may also be a dict with a number for every relation.
        seed: The random seed, from 0 to `2**64 - 1`. By default one comes from PyTorch's generator.
        weights: Each edge's relative chance as a floating-point tensor, `[edges]`, or a boolean
            mask of the edges that may be drawn. An edge of weight 0 is never drawn. For a typed
            graph it is a dict by relation, which may leave some out. Without weights, all edges are
            equally likely.
        replace: Whether an edge may be drawn again. If not, a node with too few edges gets them
            all.
        self_loops: Whether to give each destination exactly one loop. Loops that are drawn are then
            dropped. A typed graph cannot have this.
        edge_ids: Whether the batch has the graph's ids of its edges, as `edge_ids`.
        direction: With `"in"`, nodes draw their in-edges. With `"out"` they draw their out-edges,
            and the blocks have those turned round.
        exclude: The ids of edges that are never drawn, `[excluded]`. They do not count towards
            `fanouts`. For a typed graph it is a dict by relation.

    Returns:
        The `Batch`.

    Examples:
        >>> graph = ew.Graph(*torch.randint(100, (2, 2000)), num_nodes=100)
        >>> batch = ew.sampling.sample(graph, [4, 7], [15, 10])
        >>> len(batch.blocks), batch.blocks[-1].num_dst
        (2, 2)
    """
    flags = {"replace": replace, "self_loops": self_loops, "edge_ids": edge_ids}
    sampler = Sampler(graph, fanouts, weights=weights, direction=direction, **flags)
    return sampler.sample(seeds, seed=seed, exclude=exclude)
