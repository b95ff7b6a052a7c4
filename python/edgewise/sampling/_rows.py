"""Sampling from compressed rows that a client keeps, with no `Graph`. An edge's id is its place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgewise import _C
from edgewise._arrays import MAX_COUNT, as_count, as_ids, on_host
from edgewise.sampling._steps import (
    NO_IDS,
    Adjacency,
    Drawn,
    Rule,
    as_seed,
    checked,
    draw,
    number,
    weights_of,
)
from edgewise.sampling._tables import Array
from edgewise.sampling._walks import walk


def rows_of(offsets: Tensor, columns: Tensor, weights: Tensor | None = None) -> Adjacency:
    lists = [on_host(as_ids(*named)) for named in (("rowptr", offsets), ("col", columns))]
    if lists[0].dtype is not lists[1].dtype:
        lists = [ids.long() for ids in lists]
    arrays = [ids.contiguous().numpy() for ids in lists]
    if weights is not None and not weights.is_floating_point():
        weights = weights.double()
    chances = None if weights is None else (weights_of("weight", weights, len(columns)),)
    return Adjacency(arrays[0], arrays[1], weights=chances)


def ids_of(name: str, ids: Tensor) -> Array:
    return checked(name, ids, MAX_COUNT)


def times_of(name: str, times: Tensor) -> Array:
    if times.is_floating_point():
        raise TypeError(f"{name} must hold integers, got {times.dtype}")
    return on_host(times).long().contiguous().numpy()


class Relation(NamedTuple):
    """Nodes of the type `of` draw neighbours of the type `to`."""

    of: Any
    to: Any
    rows: Adjacency
    fanouts: Sequence[int]
    times: Array | None = None  # by edge, or with `node_times` by neighbour
    node_times: bool = False


class Edges(NamedTuple):
    """Their two ends are places in a sample's lists of nodes."""

    neighbours: Tensor
    owners: Tensor
    ids: Tensor


class Found(NamedTuple):
    drawn: Drawn
    places: Array
    first: int  # the place of the first node that drew


def edges_of(parts: Sequence[Found]) -> Edges:
    total = sum(len(part.places) for part in parts)
    edges, at = Edges(*(torch.empty(total, dtype=torch.int64, device="cpu") for _ in range(3))), 0
    for drawn, places, first in parts:
        lists: Any = [ids.numpy()[at : at + len(places)] for ids in edges]
        _C.edge_lists(drawn.offsets, places, drawn.edge_ids, *lists, first, True)  # type: ignore[call-arg]
        at += len(places)
    return edges


class Sample:
    """One subgraph around the `seeds`, grown hop by hop. Only a hop's new nodes draw in the next.

    If it is `disjoint`, each seed has nodes of its own, and `roots` says whose each is. `until`
    then has each seed's time.
    """

    def __init__(
        self,
        relations: Sequence[Relation],
        seeds: Mapping[Any, Array],
        *,
        replace: bool = False,
        disjoint: bool = False,
        until: Array | None = None,
        latest: bool = False,
    ) -> None:
        self.nodes = {t: NO_IDS for r in relations for t in (r.of, r.to)} | dict(seeds)
        self.roots: dict[Any, Any] = dict.fromkeys(self.nodes, NO_IDS if disjoint else None)
        count = 0
        for name, own in seeds.items() if disjoint else ():
            self.roots[name] = np.arange(count, count := count + len(own), dtype=np.int32)
        if until is not None and until.shape != (count,):
            raise ValueError(f"seed_time must have shape [{count}], got {list(until.shape)}")
        # By hop: each type's new nodes, and what each relation drew.
        self.counts = {name: [len(own)] for name, own in self.nodes.items()}
        self.found: list[list[Found]] = [[] for _ in relations]
        self._rule, self._until = Rule(replace, edge_ids=True, latest=latest), until
        self._relations, self._seed = relations, as_seed(None)
        for hop in range(max((len(r.fanouts) for r in relations), default=0)):
            self._grow(hop)

    def _draw(self, at: int, hop: int) -> tuple[Drawn, Any, int]:
        relation = self._relations[at]
        nodes, roots = self.nodes[relation.of], self.roots[relation.of]
        first = len(nodes) - self.counts[relation.of][-1]
        timed = relation.times is not None and self._until is not None
        drawn = draw(
            relation.rows,
            nodes[first:],
            relation.fanouts[hop : hop + 1] or [0],
            self._rule._replace(node_times=relation.node_times, latest=timed and self._rule.latest),
            self._seed,
            hop * len(self._relations) + at,
            times=relation.times,
            until=self._until[roots[first:]] if timed else None,  # type: ignore[index]
            threaded=True,
        )
        return drawn, None if roots is None else roots[first:].repeat(np.diff(drawn.offsets)), first

    def _grow(self, hop: int) -> None:
        arriving: dict[Any, dict[int, Any]] = {name: {} for name in self.nodes}
        for at, relation in enumerate(self._relations):
            arriving[relation.to][at] = self._draw(at, hop)
        for name, draws in arriving.items():
            known, roots = self.nodes[name], self.roots[name]
            items = _joined([drawn.neighbours for drawn, _, _ in draws.values()])
            both: Any = roots, None if roots is None else _joined([d[1] for d in draws.values()])
            self.nodes[name], places, self.roots[name] = number(
                known, items, MAX_COUNT, both, distinct=False, threaded=True
            )
            self.counts[name].append(len(self.nodes[name]) - len(known))
            for at, (drawn, _, first) in draws.items():
                own, places = np.split(places, [len(drawn.neighbours)])
                self.found[at].append(Found(drawn, own, first))


def _joined(lists: list[Array]) -> Array:
    return lists[0] if len(lists) == 1 else np.concatenate([NO_IDS, *lists])


def induced(
    rows: Adjacency, owners: Array, among: Array, limit: int = -1, roots: Array | None = None
) -> Edges:
    """The edges of `owners` that lead `among` those nodes, of up to `limit` that each draws.

    With `roots` the two lists are the same, and an edge stays within one root's nodes.
    """
    seed = 0 if limit < 0 else as_seed(None)
    drawn = draw(rows, owners, [limit], Rule(edge_ids=True), seed, threaded=True)
    both: Any = roots, None if roots is None else roots.repeat(np.diff(drawn.offsets))
    places = number(among, drawn.neighbours, MAX_COUNT, both, distinct=False, threaded=True).places
    edges = edges_of([Found(drawn, places, 0)])
    kept = (edges.neighbours < len(among)).nonzero()[:, 0]
    return Edges(*(ids[kept] for ids in edges))


def walks(
    rows: Adjacency, starts: Tensor, length: int, p: float = 1, q: float = 1, *, ids: bool = False
) -> Any:
    """The nodes and, with `ids`, the edges. A walk that finds no edge stays where it is."""
    steps, nodes = as_count("walk_length", length), ids_of("start", starts)
    found = walk(rows, nodes, steps, as_seed(None), bias=(p, q), stay=True, edge_ids=ids)
    return tuple(t.to(starts) for t in found) if ids else found[0].to(starts)


def matching(rows: Adjacency) -> Tensor:
    """Pairs nodes with a neighbour each, the heaviest first. A pair's label is its lower id."""
    order = torch.randperm(len(rows.offsets) - 1, dtype=torch.int32, device="cpu")
    clusters = torch.empty_like(order, dtype=torch.int64)
    _C.match(rows, order.numpy(), clusters.numpy(), as_seed(None))
    return clusters
