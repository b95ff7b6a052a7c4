"""Sampling the blocks of one batch."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from edgewise import _C, _arrays
from edgewise._adjacency import NativeStorage
from edgewise._arrays import MAX_COUNT, Ids, as_ids, on_host
from edgewise.graph import Graph, expect_graph
from edgewise.ops._primitive import expect_tensor


@dataclass(frozen=True)
class Batch:
    """Node `i` of any block is `nodes[i]`, so the last block's destinations are the seeds."""

    blocks: list[Graph]  # the input layer's first
    nodes: Tensor
    seeds: Tensor
    total: int  # the seeds of this step on all ranks together
    edge_ids: list[Tensor] | None = None  # for each block, if asked for; -1 for an added loop
    features: dict[str, Tensor] = field(default_factory=dict)  # a loader's tables at `nodes`


@dataclass(frozen=True)
class Rule:
    fanouts: tuple[int, ...]
    replace: bool
    self_loops: bool
    edge_ids: bool

    def native(self, seed: int) -> _C._Rule:
        return seed, self.replace, self.self_loops, self.edge_ids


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


def as_seed(seed: int) -> int:
    try:
        number = operator.index(seed)
    except TypeError:
        raise TypeError(f"seed must be an integer, got {seed!r}") from None
    if not 0 <= number < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, got {number}")
    return number


def as_block(made: _C._Made) -> Graph:
    return Graph._over(NativeStorage(made, torch.device("cpu")), bipartite=True)


class Sampler:
    def __init__(self, graph: Graph, rule: Rule, weights: Tensor | None) -> None:
        expect_graph(graph)
        if graph.is_bipartite:
            raise ValueError(f"sampling needs a graph with one set of nodes, got {graph}")
        if weights is not None:
            expect_tensor("weights", weights)
            weights = on_host(weights.detach()).resolve_neg()
        self._graph, self._rule, self._weights = graph, rule, weights

    def __call__(self, seeds: Tensor, seed: int, *, threaded: bool) -> Batch:
        fanouts, rule = np.array(self._rule.fanouts, np.int64), self._rule.native(seed)
        layers, nodes = _C.sample(
            self._graph._storage.native(), seeds, self._weights, fanouts, rule, threaded
        )
        blocks = [as_block(made) for made, _ in layers]
        edge_ids = [_arrays.view(ids) for _, ids in layers if ids is not None]
        inputs = _arrays.view(nodes)
        return Batch(blocks, inputs, inputs[: len(seeds)], len(seeds), edge_ids or None)


def sample(
    graph: Graph,
    seeds: Ids,
    fanouts: Sequence[int],
    *,
    seed: int | None = None,
    weights: Tensor | None = None,
    replace: bool = False,
    self_loops: bool = False,
    edge_ids: bool = False,
) -> Batch:
    """Draw `fanouts[i]` in-edges (-1: all) for each destination of layer `i`, from `seeds` down.

    `weights` gives each edge a relative chance. `self_loops` drops the loops that are drawn, and
    gives each destination one. Without a `seed`, one comes from PyTorch's generator.
    """
    sampler = Sampler(graph, Rule(as_fanouts(fanouts), replace, self_loops, edge_ids), weights)
    seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else as_seed(seed)
    return sampler(on_host(as_ids("seeds", seeds)), seed, threaded=True)
