"""The C steps that every sampler is made of. Their ids are int32 NumPy arrays, which a background
thread can handle without PyTorch's threads."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgewise import _C, _arrays
from edgewise._adjacency import NativeStorage
from edgewise._arrays import EDGE, Ids, as_ids, on_host
from edgewise.graph import Graph
from edgewise.ops._primitive import expect_tensor
from edgewise.sampling._tables import Array
from edgewise.typed import TypedGraph

NO_IDS = np.empty(0, np.int32)


class Adjacency(NamedTuple):
    """As `ew_adjacency`. Offsets and columns may also both be int64."""

    offsets: Array
    columns: Array
    edge_ids: Array | None = None
    bounds: Array | None = None
    weights: tuple[Any, ...] | None = None  # for each relation None, a tensor, or a boolean array
    first: int = 0


class Rule(NamedTuple):
    replace: bool = False
    self_loops: bool = False
    edge_ids: bool = False
    node_times: bool = False
    latest: bool = False


class Drawn(NamedTuple):
    offsets: Array
    neighbours: Array
    edge_ids: Any  # None unless the rule asks


class Numbered(NamedTuple):
    nodes: Array  # the known ones, and then the others as they first come
    places: Array  # of the items, among those
    roots: Any


class TypedIds(NamedTuple):
    """As `ew_typed_ids`."""

    ids: Array
    bounds: Array
    offsets: Array
    order: Array
    local: Array

    @classmethod
    def unfilled(cls, ids: Array, bounds: Array) -> TypedIds:
        return cls(
            ids, bounds, np.empty_like(bounds), np.empty_like(ids), np.empty(len(ids), np.int64)
        )


def as_seed(seed: int | None) -> int:
    """For None, one from PyTorch's generator."""
    if seed is None:
        return int(torch.randint(2**62, (), device="cpu"))
    try:
        value = operator.index(seed)
    except TypeError:
        raise TypeError(f"seed must be an integer, got {seed!r}") from None
    if not 0 <= value < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, got {value}")
    return value


def checked(name: str, ids: Ids, count: int) -> Array:
    found = on_host(as_ids(name, ids)).numpy()
    if found.ndim != 1:
        raise ValueError(f"{name} must be a list of ids, got shape {list(found.shape)}")
    if len(found) and not (found.min() >= 0 and found.max() < count):
        at = np.flatnonzero((found < 0) | (found >= count))[0]
        raise ValueError(f"{name}[{at}] must be in [0, {count}), got {found[at]}")
    return found.astype(np.int32)


def flat_ids(graph: Graph | TypedGraph, name: str, ids: Any, target: int) -> Array:
    """Checked. Those of a typed graph come by type, and become the flat graph's."""
    if isinstance(graph, Graph):
        return checked(name, ids, graph._storage.count(target))
    names, counts, bounds = (
        graph._schema.names(target),
        graph._counts[target],
        graph._bounds(target),
    )
    parts = [
        checked(f"{name}[{names[at]!r}]", own, counts[at]) + np.int32(bounds[at])
        for at, own in graph._numbered(name, ids, target).items()
    ]
    return np.concatenate([NO_IDS, *parts])


def bounds_of(graph: TypedGraph, target: int) -> Array:
    return graph._kept(("bounds array", target), lambda: np.array(graph._bounds(target), np.int32))


def weights_of(name: str, weights: Tensor | None, edges: int) -> Any:
    if weights is None:
        return None
    expect_tensor(name, weights)
    if weights.shape != (edges,):
        raise ValueError(f"{name} must have shape [{edges}], got {list(weights.shape)}")
    weights = on_host(weights.detach()).resolve_neg()
    return weights.contiguous().numpy() if weights.dtype in (torch.bool, torch.uint8) else weights


def adjacency_of(
    graph: Graph | TypedGraph,
    side: int,
    weights: Tensor | Mapping[Any, Tensor] | None = None,
    *,
    by_column: bool = False,
) -> Adjacency:
    """The edges grouped by `side`, within a row in the order of their ids or of their columns."""
    if not isinstance(graph, Graph | TypedGraph):
        raise TypeError(
            f"the graph must be an edgewise.Graph or TypedGraph, got {type(graph).__name__}"
        )
    flat, layout = (
        graph if isinstance(graph, Graph) else graph.flat,
        "sorted_layout" if by_column else "layout",
    )
    views = _C.graph_call(layout, flat._storage.native(), side, None, None)[1]
    offsets, columns, edge_ids = map(_arrays.array, views)
    given: Any = weights
    if isinstance(graph, Graph):
        chances = None if given is None else (weights_of("weights", given, graph.num_edges),)
        return Adjacency(offsets, columns, edge_ids, None, chances)
    rows = Adjacency(offsets, columns, edge_ids, bounds_of(graph, EDGE))
    if given is None:
        return rows
    found = graph._numbered("weights", given, EDGE)
    return rows._replace(
        weights=tuple(
            weights_of(f"weights[{relation}]", found[at], count) if at in found else None
            for at, (relation, count) in enumerate(graph.num_edges.items())
        )
    )


def draw(
    rows: Adjacency,
    nodes: Array,
    fanouts: Sequence[int] | Array,
    rule: Rule,
    seed: int = 0,
    layer: int = 0,
    *,
    keys: Array | None = None,
    excluded: Array | None = None,
    times: Array | None = None,
    until: Array | None = None,
    threaded: bool = False,
) -> Drawn:
    """`fanouts` has a number for each relation."""
    by_relation, how = np.asarray(fanouts, np.int64), (seed, layer, *rule)
    lists = _C.draw(rows, nodes, by_relation, keys, excluded, times, until, how, threaded)
    return Drawn(
        _arrays.array(lists[0]), _arrays.array(lists[1]), lists[2] and _arrays.array(lists[2])
    )


def number(
    known: Array,
    items: Array,
    bound: int,
    roots: tuple[Array, Array] | tuple[None, None] = (None, None),
    *,
    distinct: bool = True,
    threaded: bool = False,
) -> Numbered:
    """`roots` are those of the known nodes and of the items."""
    places = np.empty(len(items), np.int32)
    nodes, found = _C.number(known, roots[0], items, roots[1], places, bound, distinct, threaded)
    return Numbered(_arrays.array(nodes), places, found and _arrays.array(found))


def block_of(
    offsets: Array,
    sources: Array,
    num_src: int,
    typed: tuple[TypedIds, TypedIds] | tuple[None, None] = (None, None),
    *,
    threaded: bool = False,
) -> Graph:
    """`typed` are the sources and the edges, to be grouped by type."""
    made = _C.block(offsets, sources, num_src, typed[0], typed[1], threaded)
    storage = NativeStorage(made, torch.device("cpu"))
    several = typed[0] is not None and len(typed[0].bounds) > 2
    return Graph._over(storage, bipartite=True, renumbered=several)


def wide(ids: Array) -> Tensor:
    return torch.from_numpy(ids.astype(np.int64))
