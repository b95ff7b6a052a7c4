"""Random walks."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import _C
from edgewise._arrays import DST, EDGE, SRC, Ids, as_count
from edgewise.graph import Graph
from edgewise.sampling._steps import Adjacency, adjacency_of, as_seed, bounds_of, checked
from edgewise.sampling._tables import Array
from edgewise.typed import TypedGraph


def walk(
    rows: Adjacency,
    starts: Array,
    length: int,
    seed: int,
    *,
    bias: tuple[float, float] = (1, 1),
    relations: Array | None = None,
    stops: Array | None = None,
    by_column: bool = False,
    stay: bool = False,
    edge_ids: bool = False,
) -> tuple[Tensor, Any]:
    """As `ew_walk`: the nodes, and the edges or None."""
    nodes = torch.empty((len(starts), length + 1), dtype=torch.int64, device="cpu")
    edges = nodes.new_empty((len(starts), length)) if edge_ids else None
    arrays = nodes.numpy(), None if edges is None else edges.numpy()
    _C.walk(rows, starts, relations, stops, *arrays, (seed, *bias, by_column, stay), True)
    return nodes, edges


def _stops(stop: Any, length: int) -> Array | None:
    chances = np.array(torch.as_tensor(stop, dtype=torch.float64).cpu().numpy())
    if chances.shape not in ((), (length,)) or not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError(f"stop must be one chance from 0 to 1, or {length} of them, got {stop}")
    return np.broadcast_to(chances, length).copy() if chances.any() else None


def _steps_of(graph: TypedGraph, metapath: Sequence[Any] | None, length: int | None) -> Array:
    if not metapath or isinstance(metapath, str):
        raise ValueError("a walk on a typed graph needs a metapath: a list of relations")
    path = list(map(graph._schema.relation, metapath))
    steps = np.resize(np.array(path, np.int32), len(path) if length is None else length)
    for before, after in itertools.pairwise(steps[: len(path) + 1]):
        ends = graph._schema.relations[before], graph._schema.relations[after]
        if ends[0][2] != ends[1][0]:
            raise ValueError(f"in the metapath, {ends[1]} must start where {ends[0]} ends")
    return steps


def random_walks(
    graph: Graph | TypedGraph,
    starts: Ids,
    length: int | None = None,
    *,
    metapath: Sequence[Any] | None = None,
    p: float = 1.0,
    q: float = 1.0,
    weights: Any = None,
    stop: float | Sequence[float] | Tensor = 0.0,
    seed: int | None = None,
    edge_ids: bool = False,
) -> Any:
    """A walk of `length` out-edges from each of `starts`, as nodes [walks, length + 1].

    A walk ends where it finds no edge, or before a step with the chance `stop`; -1 then fills its
    row. `weights` are as in `Sampler`. `p` and `q` are node2vec's: a step back has its chance
    divided by `p`, and one to a node with no edge to the last by `q`. With `edge_ids`, the edges
    [walks, length] are returned too.

    On a `TypedGraph` the steps follow the relations of `metapath`, which repeats if `length` is
    longer. Ids are then counted within each step's type.

    >>> ew.sampling.random_walks(graph, [0, 0, 5], 20, p=0.5, q=2)
    """
    length = None if length is None else as_count("length", length)
    biased, steps = (p, q) != (1, 1), None
    if isinstance(graph, TypedGraph):
        if biased:
            raise ValueError("p and q need a graph with one type")
        steps = _steps_of(graph, metapath, length)
        length, first = len(steps), graph._schema.ends[graph._schema.relation(metapath[0])][SRC]  # type: ignore[index]
        types = [first, *(graph._schema.ends[step][DST] for step in steps)]
        shifts = bounds_of(graph, SRC)[types], bounds_of(graph, EDGE)[steps]
    elif length is None or metapath is not None:
        raise ValueError("a walk on a graph with one type needs a length, and no metapath")
    rows = adjacency_of(graph, SRC, weights, by_column=biased)
    if graph.is_bipartite:
        raise ValueError(f"a walk needs a graph with one set of nodes, got {graph}")
    if isinstance(graph, TypedGraph):
        nodes = checked("starts", starts, graph._counts[SRC][first]) + shifts[0][0]
    else:
        nodes = checked("starts", starts, graph.num_src)
    options: Any = {"relations": steps, "stops": _stops(stop, length), "edge_ids": edge_ids}
    found = walk(rows, nodes, length, as_seed(seed), bias=(p, q), by_column=biased, **options)
    for ids, shift in zip(found, shifts if steps is not None else (), strict=False):
        if ids is not None:
            ids.sub_(torch.from_numpy(shift)).clamp_(min=-1)
    return found if edge_ids else found[0]
