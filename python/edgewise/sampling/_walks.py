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
    """Walks at random along out-edges, once from each of `starts`.

    A walk ends early where it finds no edge, or by the chance `stop`. The rest of its row is then
    filled with -1.

    Args:
        graph: A `Graph` or a `TypedGraph` that is not bipartite.
        starts: The first node of each walk, `[walks]`. List a node several times for several walks.
            In a typed graph they have the source type of the first relation in `metapath`.
        length: The number of steps. It must be given for a `Graph`. For a typed graph the default
            is the length of `metapath`.
        metapath: The relations that the steps follow in turn. Each must start at the node type
            where the one before ends. The list repeats if `length` is longer. A typed graph needs
            this, and a `Graph` cannot have it.
        p: The return parameter of node2vec, above 0. A step back to the previous node has its
            chance divided by `p`. For a typed graph it must be 1.
        q: The in-out parameter of node2vec, above 0. A step to any other node that has no edge to
            the previous node has its chance divided by `q`. For a typed graph it must be 1.
        weights: Each edge's relative chance as a floating-point tensor, `[edges]`, or a boolean
            mask of the edges that may be taken. For a typed graph it is a dict by relation, which
            may leave some out. Without weights, all edges are equally likely.
        stop: The chance that a walk ends before a step. Give one number, or one for each step,
            `[length]`.
        seed: The random seed. By default one comes from PyTorch's generator.
        edge_ids: Whether to return the edges that were taken, too.

    Returns:
        The nodes of each walk, from its start, `[walks, length + 1]`. With `edge_ids` the result is
        a pair, of those and the edges' ids, `[walks, length]`. Both are int64 tensors on the CPU.
        In a typed graph, ids are counted within each step's node type or relation.

    Examples:
        >>> graph = ew.Graph([0, 1, 2], [1, 2, 3])
        >>> ew.sampling.random_walks(graph, [0, 2], 3).tolist()
        [[0, 1, 2, 3], [2, 3, -1, -1]]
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
