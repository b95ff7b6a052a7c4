"""Pairs of nodes that have no edge."""

from typing import Any

from torch import Tensor

from edgewise import sampling
from edgewise.compat.dgl import random
from edgewise.compat.dgl._graph import DGLGraph, expect_graph
from edgewise.compat.dgl.base import _as_dgl_error


def global_uniform_negative_sampling(
    g: DGLGraph,
    num_samples: int,
    exclude_self_loops: bool = True,
    replace: bool = False,
    etype: Any = None,
    redundancy: float | None = None,
) -> tuple[Tensor, Tensor]:
    """There are fewer than `num_samples` only if the graph has no more."""
    graph, seed = expect_graph(g)._edges_of(etype), random._next_seed()
    with _as_dgl_error:
        src, dst = sampling.negative_edges(
            graph, num_samples, self_loops=not exclude_self_loops, replace=bool(replace), seed=seed
        )
    return src.to(g.device, g.idtype), dst.to(g.device, g.idtype)
