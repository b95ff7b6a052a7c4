"""Pairs of nodes that have no edge."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from edgewise import _C
from edgewise._arrays import SRC, Ids, as_count
from edgewise.graph import Graph, expect_graph
from edgewise.sampling._steps import adjacency_of, as_seed, checked
from edgewise.sampling._tables import Array


def draw_negatives(
    graph: Graph, sources: Array | None, count: int, seed: int, *, loops: bool, threaded: bool
) -> tuple[Array, Array]:
    """Those of `count` draws that found a pair."""
    src, dst = np.empty((2, count), np.int64)
    rows, rule = adjacency_of(graph, SRC, by_column=True), (graph.num_dst, seed, loops)
    _C.negatives(rows, sources, src, dst, rule, threaded)
    return src[dst >= 0], dst[dst >= 0]


def _from_all_pairs(graph: Graph, count: int, seed: int, loops: bool, replace: bool) -> Array:
    free = np.ones((graph.num_src, graph.num_dst), bool)
    free[tuple(ends.cpu().numpy() for ends in graph.edges())] = False
    if not loops:
        np.fill_diagonal(free, False)
    codes = np.flatnonzero(free)
    # The older generator's methods give the same numbers in every release of NumPy.
    generator = np.random.RandomState(np.random.PCG64(seed))
    count = count if replace and len(codes) else min(count, len(codes))
    return generator.choice(codes, count, replace) if count else codes[:0]


def negative_edges(
    graph: Graph,
    count: int | None = None,
    *,
    sources: Ids | None = None,
    self_loops: bool = False,
    replace: bool = True,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Draws random pairs of nodes that have no edge, as negative examples for link prediction.

    A pair has a direction: `u -> v` may be drawn though the graph has `v -> u`. Give either `count`
    or `sources`.

    Args:
        graph: The graph, which may be bipartite.
        count: How many pairs to draw. All pairs that have no edge are equally likely.
        sources: The nodes to draw a destination for, `[listed]`. A node that is listed several
            times gets several. One that has an edge to every destination is left out.
        self_loops: Whether a node may be paired with itself. It does not matter in a bipartite
            graph, where equal ids are different nodes.
        replace: Whether a pair may come twice. If not, there may be fewer pairs than `count`. It
            must be true with `sources`.
        seed: The random seed. By default one comes from PyTorch's generator.

    Returns:
        The sources and the destinations, each `[pairs]`, as int64 tensors on the CPU.

    Examples:
        >>> graph = ew.Graph([0, 1, 2], [1, 2, 0])
        >>> ew.sampling.negative_edges(graph, sources=[0, 1])
        (tensor([0, 1]), tensor([2, 0]))
    """
    expect_graph(graph)
    if (count is None) == (sources is None) or (sources is not None and not replace):
        raise ValueError("give either a count, or sources with replace=True")
    loops, seed = self_loops or graph.is_bipartite, as_seed(seed)
    if sources is not None:
        listed = checked("sources", sources, graph.num_src)
        src, dst = draw_negatives(graph, listed, len(listed), seed, loops=loops, threaded=True)
        return torch.from_numpy(src), torch.from_numpy(dst)
    count, codes = as_count("count", count), np.empty(0, np.int64)
    # Rejection is quick only while most pairs are free.
    if graph.num_src * graph.num_dst <= 4 * (graph.num_edges + count + graph.num_src):
        codes = _from_all_pairs(graph, count, seed, loops, replace)
        count = len(codes)
    while len(codes) < count:
        src, dst = draw_negatives(graph, None, count - len(codes), seed, loops=loops, threaded=True)
        codes, seed = np.concatenate([codes, src * graph.num_dst + dst]), (seed * 3 + 1) % 2**64
        codes = codes if replace else codes[np.sort(np.unique(codes, return_index=True)[1])]
    src, dst = np.divmod(codes, max(graph.num_dst, 1))
    return torch.from_numpy(src), torch.from_numpy(dst)
