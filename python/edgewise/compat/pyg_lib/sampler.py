"""Sampling from compressed rows."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.compat import _operators
from edgewise.ops._operands import lookup
from edgewise.sampling import _rows
from edgewise.sampling._steps import NO_IDS, wide

_operator = partial(_operators.operator, "pyg")
_OPTIONS = (
    "bool csc=False, bool replace=False, bool directed=True, bool disjoint=False, "
    "str temporal_strategy='uniform', bool return_edge_id=True"
)
_TENSORS, _LISTS = "Dict(str, Tensor)", "Dict(str, int[])"


def _seed_times(seeds: Any, seed_times: Any, node_times: Any, disjoint: bool) -> Any:
    if not disjoint:
        raise ValueError("sampling by time needs disjoint=True")
    if not seed_times and not seeds.keys() <= node_times.keys():
        raise ValueError("sampling by time needs seed_time, or times for the seeds' nodes")
    times = (seed_times[t] if seed_times else node_times[t][ids] for t, ids in seeds.items())
    return np.concatenate([_rows.times_of("seed_time", own) for own in times])


@_operator(
    f"hetero_neighbor_sample(str[] node_types, (str, str, str)[] edge_types, {_TENSORS} "
    f"rowptr_dict, {_TENSORS} col_dict, {_TENSORS} seed_dict, {_LISTS} num_neighbors_dict, "
    f"{_TENSORS}? node_time_dict=None, {_TENSORS}? edge_time_dict=None, {_TENSORS}? "
    f"seed_time_dict=None, {_TENSORS}? edge_weight_dict=None, {_OPTIONS}) -> "
    f"({_TENSORS}, {_TENSORS}, {_TENSORS}, {_TENSORS}?, {_LISTS}, {_LISTS})",
    _operators.BY_TYPE,
)
def _sample(
    node_types: Any,
    edge_types: Any,
    rowptr: Any,
    col: Any,
    seeds: Any,
    fanouts: Any,
    node_times: Any = None,
    edge_times: Any = None,
    seed_times: Any = None,
    weights: Any = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> Any:
    """The dicts by relation have its three names joined by "__" as their keys."""
    node_times, edge_times, weights = node_times or {}, edge_times or {}, weights or {}
    if not directed or (node_times and edge_times):
        raise ValueError("sampling must be directed, and by the nodes' times or by the edges'")
    relations = {}
    for names in edge_types:
        key, (of, to) = "__".join(names), (names[2], names[0]) if csc else (names[0], names[2])
        times = edge_times.get(key, node_times.get(to))
        times = None if times is None else _rows.times_of("time", times)
        rows = _rows.rows_of(rowptr[key], col[key], weights.get(key))
        relations[key] = _rows.Relation(of, to, rows, fanouts[key], times, bool(node_times))
    timed = bool(node_times or edge_times)
    sample = _rows.Sample(
        list(relations.values()),
        {t: _rows.ids_of("seed", ids) for t, ids in seeds.items()}
        | {t: NO_IDS for t in node_types if t not in seeds},
        replace=replace,
        disjoint=disjoint,
        until=_seed_times(seeds, seed_times, node_times, disjoint) if timed else None,
        latest=bool(lookup("temporal_strategy", {"uniform": 0, "last": 1}, temporal_strategy)),
    )
    found = dict(zip(relations, sample.found, strict=True))
    edges = {key: _rows.edges_of(parts) for key, parts in found.items()}
    nodes = {
        t: wide(np.stack([sample.roots[t], ids], 1) if disjoint else ids)
        for t, ids in sample.nodes.items()
    }
    dtype = next(iter(seeds.values())).dtype
    neighbours, owners, ids = (
        {key: e[at].to(dtype) for key, e in edges.items()} for at in range(3)
    )
    return (
        *((neighbours, owners) if csc else (owners, neighbours)),
        {t: own.to(dtype) for t, own in nodes.items()},
        ids if return_edge_id else None,
        sample.counts,
        {key: [len(part.places) for part in parts] for key, parts in found.items()},
    )


@_operator(
    "neighbor_sample(Tensor rowptr, Tensor col, Tensor seed, int[] num_neighbors, Tensor? "
    "node_time=None, Tensor? edge_time=None, Tensor? seed_time=None, Tensor? edge_weight=None, "
    f"{_OPTIONS}) -> (Tensor, Tensor, Tensor, Tensor?, int[], int[])"
)
def neighbor_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    num_neighbors: list[int],
    node_time: Tensor | None = None,
    edge_time: Tensor | None = None,
    seed_time: Tensor | None = None,
    edge_weight: Tensor | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> Any:
    """The edges' two ends, the nodes, the edges' ids, and each hop's new nodes and edges."""
    node, edge = "n", "n__e__n"
    given = rowptr, col, seed, num_neighbors, node_time, edge_time, seed_time, edge_weight
    keys = edge, edge, node, edge, node, edge, node, edge
    dicts: Any = [
        None if value is None else {key: value} for key, value in zip(keys, given, strict=True)
    ]
    options: Any = csc, replace, directed, disjoint, temporal_strategy, return_edge_id
    found = _sample([node], [edge.split("__")], *dicts, *options)
    return tuple(part and part.popitem()[1] for part in found)


def hetero_neighbor_sample(
    rowptr_dict: Any,
    col_dict: Any,
    seed_dict: Any,
    num_neighbors_dict: Any,
    node_time_dict: Any = None,
    edge_time_dict: Any = None,
    seed_time_dict: Any = None,
    edge_weight_dict: Any = None,
    *options: Any,
    **named: Any,
) -> Any:
    """As `neighbor_sample`, with dicts by node type and by relation."""
    keys = {relation: "__".join(relation) for relation in rowptr_dict}
    relations = {key: relation for relation, key in keys.items()}
    given = [rowptr_dict, col_dict, seed_dict, num_neighbors_dict]
    given += [node_time_dict, edge_time_dict, seed_time_dict, edge_weight_dict]
    found = _sample((), keys, *(_renamed(part, keys) for part in given), *options, **named)
    return tuple(_renamed(part, relations) for part in found)


def _renamed(given: Any, names: Any) -> Any:
    return given and {names.get(key, key): value for key, value in given.items()}


@_operator(
    "subgraph(Tensor rowptr, Tensor col, Tensor nodes, bool return_edge_id) "
    "-> (Tensor, Tensor, Tensor?)"
)
def subgraph(rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool = True) -> Any:
    """The compressed rows of the edges among `nodes`, and those edges' ids."""
    listed = _rows.ids_of("nodes", nodes)
    edges = _rows.induced(_rows.rows_of(rowptr, col), listed, listed)
    offsets = torch.searchsorted(edges.owners, torch.arange(len(listed) + 1, device="cpu"))
    return offsets.to(col), edges.neighbours.to(col), edges.ids.to(col) if return_edge_id else None


@_operator(
    "random_walk(Tensor rowptr, Tensor col, Tensor seed, int walk_length, float p, float q) "
    "-> Tensor"
)
def random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Any:
    """node2vec's walks, [seeds, walk_length + 1]."""
    return _rows.walks(_rows.rows_of(rowptr, col), seed, walk_length, p, q)
