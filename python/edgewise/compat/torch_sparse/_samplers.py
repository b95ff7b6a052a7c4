"""Sampling from a sparse matrix, and the samplers that PyG has only from this package."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import MAX_COUNT
from edgewise.compat import _operators
from edgewise.compat.pyg_lib.partition import metis
from edgewise.compat.torch_sparse._matrix import Matrix
from edgewise.compat.torch_sparse._select import permute
from edgewise.compat.torch_sparse.storage import Pattern, ids_at, offsets_of
from edgewise.sampling import _rows
from edgewise.sampling._steps import NO_IDS, Adjacency, Rule, as_seed, draw, number, wide
from edgewise.sampling._tables import Array

_operator = partial(_operators.operator, "torch_sparse")
_TENSORS = "Dict(str, Tensor)"
_TYPED = f"{_TENSORS} colptr_dict, {_TENSORS} row_dict, {_TENSORS} input_node_dict"
_BY_TYPE = f"({_TENSORS}, {_TENSORS}, {_TENSORS}, {_TENSORS})"
# HGT's sampler looks at no more of a node's edges in one relation.
_HGT_EDGES = 50

_operator("ptr2ind(Tensor ptr, int E) -> Tensor")(ids_at)
_operator("ind2ptr(Tensor ind, int M) -> Tensor")(offsets_of)


def _rows_in(src: Matrix) -> Adjacency:
    return _rows.rows_of(*src.csr()[:2])


def random_walk(src: Matrix, start: Tensor, walk_length: int) -> Any:
    return _rows.walks(_rows_in(src), start, walk_length)


def saint_subgraph(src: Matrix, node_idx: Tensor) -> tuple[Matrix, Tensor]:
    """The entries among those nodes, and their old places."""
    nodes = _rows.ids_of("node_idx", node_idx)
    col, row, places = (ids.to(src.device()) for ids in _rows.induced(_rows_in(src), nodes, nodes))
    pattern, order = Pattern(row, col, (len(nodes), len(nodes))).sorted()
    places = places if order is None else places[order]
    return src._over(pattern, src._at(places)), places


def sample_adj(
    src: Matrix, subset: Tensor, num_neighbors: int, replace: bool = False
) -> tuple[Matrix, Tensor]:
    """Some entries of those rows, and the nodes that its columns stand for, `subset` first."""
    relation = _rows.Relation(0, 0, _rows_in(src), [num_neighbors])
    found = _rows.Sample([relation], {0: _rows.ids_of("subset", subset)}, replace=replace)
    col, row, places = (ids.to(src.device()) for ids in _rows.edges_of(found.found[0]))
    sizes = len(subset), len(found.nodes[0])
    return type(src)(row, None, col, src._at(places), sizes, False, True), wide(found.nodes[0]).to(
        subset
    )


@_operator(
    "partition(Tensor rowptr, Tensor col, Tensor? value, int num_parts, bool recursive) -> Tensor"
)
def _partition(rowptr: Tensor, col: Tensor, value: Any, parts: int, recursive: bool) -> Tensor:
    return metis(rowptr, col, parts, None, value, recursive)


def _whole(weights: Tensor) -> Tensor:
    """METIS takes integers."""
    if not weights.is_floating_point():
        return weights
    return (
        (weights.detach() / weights.detach().abs().max().clamp(min=1e-30) * 1000)
        .long()
        .clamp(min=1)
    )


def partition(
    src: Matrix,
    num_parts: int,
    recursive: bool = False,
    weighted: bool = False,
    node_weight: Tensor | None = None,
    balance_edge: bool = False,
) -> tuple[Matrix, Tensor, Tensor]:
    """The matrix with its nodes grouped by part, where each part starts, and the nodes' old ids."""
    loads = src.storage.colcount() if balance_edge else node_weight
    costs = _whole(src._values().flatten()) if weighted and src.has_value() else None
    owners = metis(
        *src.csr()[:2], num_parts, None if loads is None else _whole(loads), costs, recursive
    )
    owners, order = owners.sort(stable=True)
    return permute(src, order), offsets_of(owners, num_parts), order


def _by_type(nodes: Any, edges: Any) -> Any:
    lists = ({key: own[at] for key, own in edges.items()} for at in range(3))
    return {name: wide(ids) for name, ids in nodes.items()}, *lists


@_operator(
    f"hetero_neighbor_sample(str[] node_types, (str, str, str)[] edge_types, {_TYPED}, "
    f"Dict(str, int[]) num_neighbors_dict, int num_hops, bool replace, bool directed) "
    f"-> {_BY_TYPE}",
    _operators.BY_TYPE,
)
def _typed_sample(
    node_types: Any,
    edge_types: Any,
    colptr: Any,
    row: Any,
    seeds: Any,
    fanouts: Any,
    hops: int,
    replace: bool,
    directed: bool,
) -> Any:
    """Unless it is `directed`, the edges are all those among the nodes that were reached."""
    relations = {
        key: _rows.Relation(
            names[2], names[0], _rows.rows_of(colptr[key], row[key]), fanouts[key][:hops]
        )
        for names, key in zip(edge_types, map("__".join, edge_types), strict=True)
    }
    given = {name: _rows.ids_of("input_node", ids) for name, ids in seeds.items()}
    sample = _rows.Sample(
        [*relations.values()], dict.fromkeys(node_types, NO_IDS) | given, replace=replace
    )
    edges = {
        key: _rows.edges_of(found)
        if directed
        else _rows.induced(r.rows, sample.nodes[r.of], sample.nodes[r.to])
        for (key, r), found in zip(relations.items(), sample.found, strict=True)
    }
    return _by_type(sample.nodes, edges)


@_operator(
    "neighbor_sample(Tensor colptr, Tensor row, Tensor input_node, int[] num_neighbors, "
    "bool replace, bool directed) -> (Tensor, Tensor, Tensor, Tensor)"
)
def _sample(colptr: Tensor, row: Tensor, seeds: Tensor, fanouts: Any, *flags: bool) -> Any:
    key = "n__e__n"
    given = {key: colptr}, {key: row}, {"n": seeds}, {key: fanouts}
    found = _typed_sample(["n"], [key.split("__")], *given, len(fanouts), *flags)
    return tuple(part.popitem()[1] for part in found)


class _Budget:
    """One type's nodes, of which the first are in the sample, and the others' claims to join it."""

    def __init__(self, seeds: Array) -> None:
        self.nodes, self.claims = seeds, np.zeros(len(seeds))
        self.taken, self.fresh = len(seeds), seeds

    def add(self, neighbours: Array, shares: Array) -> None:
        self.nodes, places, _ = number(self.nodes, neighbours, MAX_COUNT, distinct=False)
        claims = np.bincount(places, shares, len(self.nodes)).astype(float)
        claims[: len(self.claims)] += self.claims
        self.claims = claims

    def take(self, count: int) -> None:
        """Draws in proportion to the claims' squares."""
        waiting = self.nodes[self.taken :]
        chances = (torch.from_numpy(self.claims[self.taken :] ** 2),)
        urn = Adjacency(np.array([0, len(waiting)], np.int32), waiting, weights=chances)
        drawn = draw(urn, np.zeros(1, np.int32), [count], Rule(edge_ids=True), as_seed(None))
        later = np.arange(len(self.nodes)) >= self.taken
        later[self.taken + drawn.edge_ids] = False
        order = later.argsort(kind="stable")
        self.nodes, self.claims = self.nodes[order], self.claims[order]
        self.fresh, self.taken = drawn.neighbours, self.taken + len(drawn.neighbours)


@_operator(
    f"hgt_sample({_TYPED}, Dict(str, int[]) num_samples_dict, int num_hops) -> {_BY_TYPE}",
    _operators.BY_TYPE,
)
def _hgt_sample(colptr: Any, row: Any, seeds: Any, counts: Any, hops: int) -> Any:
    """HGSampling (Hu et al., 2020). Each new node shares a claim of 1 among its neighbours."""
    relations = {key: (key.split("__"), _rows.rows_of(colptr[key], row[key])) for key in colptr}
    types = [*counts, *seeds, *(t for names, _ in relations.values() for t in names[::2])]
    budgets = {
        t: _Budget(_rows.ids_of("input_node", seeds[t]) if t in seeds else NO_IDS) for t in types
    }
    for hop in range(hops):
        for names, rows in relations.values():
            drawn = draw(
                rows, budgets[names[2]].fresh, [_HGT_EDGES], Rule(), as_seed(None), threaded=True
            )
            degrees = np.diff(drawn.offsets)
            budgets[names[0]].add(drawn.neighbours, 1 / degrees.repeat(degrees))
        for name, budget in budgets.items():
            budget.take(sum(counts.get(name, ())[hop : hop + 1]))
    nodes = {name: budget.nodes[: budget.taken] for name, budget in budgets.items()}
    edges = {
        key: _rows.induced(rows, nodes[names[2]], nodes[names[0]], _HGT_EDGES)
        for key, (names, rows) in relations.items()
    }
    return _by_type({name: ids for name, ids in nodes.items() if len(ids)}, edges)


@_operator(
    "ego_k_hop_sample_adj(Tensor rowptr, Tensor col, Tensor idx, int depth, int num_neighbors, "
    "bool replace) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def _ego_sample(
    rowptr: Tensor, col: Tensor, seeds: Tensor, depth: int, fanout: int, replace: bool
) -> Any:
    """ShaDow's subgraphs, one for each seed, with their nodes in the order of their ids."""
    rows = _rows.rows_of(rowptr, col)
    relation, listed = _rows.Relation(0, 0, rows, [fanout] * depth), _rows.ids_of("idx", seeds)
    sample = _rows.Sample([relation], {0: listed}, replace=replace, disjoint=True)
    order = np.lexsort([sample.nodes[0], sample.roots[0]])
    nodes, roots = sample.nodes[0][order], sample.roots[0][order]
    edges, own = _rows.induced(rows, nodes, nodes, roots=roots), wide(order.argsort()[: len(seeds)])
    offsets, starts = offsets_of(edges.owners, len(nodes)), offsets_of(wide(roots), len(seeds))
    return offsets, edges.neighbours, wide(nodes), edges.ids, starts, own
