"""Traversals, as tuples of frontiers on the CPU."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import SRC
from edgewise.compat.dgl._graph import DGLGraph, square
from edgewise.compat.dgl._ids import by_first_use
from edgewise.compat.dgl.base import DGLError
from edgewise.graph import Graph

_FORWARD, _REVERSE, _NONTREE = range(3)


def _directed(graph: DGLGraph, reverse: bool) -> Graph:
    onward = square(graph, "a traversal").to("cpu")
    return onward.reverse() if reverse else onward


def _breadth_first(graph: DGLGraph, source: Any, reverse: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """Each level's nodes, and the edges that first reached them."""
    onward = _directed(graph, reverse)
    nodes = graph._ids("source", source, (SRC, 0)).to("cpu", graph.idtype)
    heads, edges = onward.edges()[1], nodes[:0]
    seen = torch.zeros(onward.num_dst, dtype=torch.bool, device="cpu")
    while len(nodes):
        yield nodes, edges
        seen[nodes] = True
        edges = onward.out_edges(nodes)
        edges = edges[~seen[heads[edges]]]
        nodes, places = by_first_use(heads[edges])
        # Places count up as nodes first come, so a first visit is where their maximum rises.
        edges = edges[places.cummax(0).values.diff(prepend=places.new_full((1,), -1)) > 0]


def bfs_nodes_generator(graph: DGLGraph, source: Any, reverse: bool = False) -> tuple[Tensor, ...]:
    return tuple(nodes for nodes, _ in _breadth_first(graph, source, reverse))


def bfs_edges_generator(graph: DGLGraph, source: Any, reverse: bool = False) -> tuple[Tensor, ...]:
    return tuple(edges for _, edges in _breadth_first(graph, source, reverse))[1:]


def topological_nodes_generator(graph: DGLGraph, reverse: bool = False) -> tuple[Tensor, ...]:
    onward = _directed(graph, reverse)
    heads, waiting = onward.edges()[1], onward.in_degrees()
    levels, nodes = [], (waiting == 0).nonzero().flatten().to(graph.idtype)
    while len(nodes):
        levels.append(nodes)
        reached = heads[onward.out_edges(nodes)]
        waiting.index_add_(0, reached, torch.ones_like(reached), alpha=-1)
        # A node is ready at the last edge that reaches it.
        nodes = by_first_use(reached[waiting[reached] == 0].flip(0))[0].flip(0)
    if waiting.any():
        raise DGLError("the graph has a cycle, and so no topological order")
    return tuple(levels)


def _depth_first(rows: list[list[int]], source: int) -> Iterator[tuple[int, int]]:
    """Each step's edge and label. Every step depends on the last, so there is nothing to batch."""
    offsets, heads, edges = rows
    seen, stack = {source}, [(-1, iter(range(offsets[source], offsets[source + 1])))]
    while stack:
        came_by, remaining = stack[-1]
        at = next(remaining, None)
        if at is None:
            stack.pop()
            if stack:
                yield came_by, _REVERSE
        elif (node := heads[at]) in seen:
            yield edges[at], _NONTREE
        else:
            seen.add(node)
            stack.append((edges[at], iter(range(offsets[node], offsets[node + 1]))))
            yield edges[at], _FORWARD


def dfs_labeled_edges_generator(
    graph: DGLGraph,
    source: Any,
    reverse: bool = False,
    has_reverse_edge: bool = False,
    has_nontree_edge: bool = False,
    return_labels: bool = True,
) -> Any:
    """Frontier i holds step i of the search from each source: 0 down, 1 back up, 2 off the tree."""
    rows = [array.tolist() for array in _directed(graph, reverse).csr()]
    wanted = (True, has_reverse_edge, has_nontree_edge)
    searches = [
        [step for step in _depth_first(rows, start) if wanted[step[1]]]
        for start in graph._ids("source", source, (SRC, 0)).tolist()
    ]
    frontiers = [
        torch.tensor(
            [step for step in steps if step], dtype=graph.idtype, device="cpu"
        ).T.contiguous()
        for steps in itertools.zip_longest(*searches)
    ]
    edges = tuple(frontier[0] for frontier in frontiers)
    return (edges, tuple(frontier[1].long() for frontier in frontiers)) if return_labels else edges


def dfs_edges_generator(graph: DGLGraph, source: Any, reverse: bool = False) -> Any:
    return dfs_labeled_edges_generator(graph, source, reverse, return_labels=False)
