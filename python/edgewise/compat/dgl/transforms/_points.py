"""Graphs from points. Every search is exact, whichever `algorithm` is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import spatial
from edgewise.compat.dgl import convert
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import DGLError, _as_dgl_error, dgl_warning
from edgewise.graph import Graph


def _nearest(
    k: int, sets: Sequence[tuple[Tensor, Any]], dist: str, exclude_self: bool = False
) -> Graph:
    """`sets` are the points and perhaps the queries, each with its segments' lengths."""
    lengths = [torch.as_tensor(segments).cpu().numpy() for _, segments in sets]
    if k + exclude_self <= 0 or not all(len(points) for points, _ in sets):
        raise DGLError(f"k must be positive and there must be points, got k = {k}")
    if dist.lower() not in ("euclidean", "cosine"):
        raise DGLError(f"dist must be 'euclidean' or 'cosine', got {dist!r}")
    if k > (most := int(lengths[0].min()) - exclude_self):
        dgl_warning(f"k is lowered from {k} to {most}, for a set has no more points")
    rows: list[Any] = [points.detach() for points, _ in sets]
    rows = [torch.nn.functional.normalize(x) for x in rows] if dist.lower() == "cosine" else rows
    offsets = [np.concatenate([[0], own.cumsum()]).astype(np.int64) for own in lengths]
    queries, rule = rows[1] if len(rows) > 1 else None, (0, min(k, most), not exclude_self, True)
    with _as_dgl_error:
        return spatial.search(rows[0], queries, offsets, rule)[0]


def segmented_knn_graph(
    x: Tensor,
    k: int,
    segs: Sequence[int],
    algorithm: str = "bruteforce-blas",
    dist: str = "euclidean",
    exclude_self: bool = False,
) -> DGLGraph:
    """A batch with a graph for each run of `segs` points: an edge to each from its `k` nearest."""
    found = _nearest(k, [(x, segs)], dist, exclude_self)
    g = convert.graph(found.edges(), num_nodes=len(x))
    g.set_batch_num_nodes(found.batch_num_nodes())
    g.set_batch_num_edges(found.batch_num_edges())
    return g


def knn_graph(
    x: Tensor,
    k: int,
    algorithm: str = "bruteforce-blas",
    dist: str = "euclidean",
    exclude_self: bool = False,
) -> DGLGraph:
    """The same for [points, width], or for a batch [sets, points, width]."""
    segments = [x.shape[1]] * len(x) if x.dim() == 3 else [len(x)]
    return segmented_knn_graph(x.flatten(0, -2), k, segments, algorithm, dist, exclude_self)


def knn(
    k: int,
    x: Tensor,
    x_segs: Any,
    y: Tensor | None = None,
    y_segs: Any = None,
    algorithm: str = "bruteforce",
    dist: str = "euclidean",
) -> Tensor:
    """[2, pairs]: each point of `y`, or of `x`, with each of its `k` nearest in `x`."""
    sets = [(x, x_segs)] if y is None else [(x, x_segs), (y, y_segs)]
    return torch.stack(_nearest(k, sets, dist).edges()[::-1])


def radius_graph(
    x: Tensor,
    r: float,
    p: float = 2,
    self_loop: bool = False,
    compute_mode: str = "donot_use_mm_for_euclid_dist",
    get_distances: bool = False,
) -> Any:
    """The edges between points that are at most `r` apart in the `p`-norm."""
    if r <= 0 or p <= 0 or not len(x):
        raise DGLError(f"r and p must be positive and there must be points, got {r} and {p}")
    # A little more than the Euclidean ball around that of the p-norm.
    cutoff = 1.01 * r * x.shape[1] ** max(0.5 - 1 / p, 0)
    with _as_dgl_error:
        dst, src = spatial.radius_graph(x, cutoff, self_loops=self_loop)[0].edges()
    distances = torch.linalg.vector_norm(x[src] - x[dst], p, 1, keepdim=True)
    kept = distances[:, 0] <= r
    g = convert.graph((src[kept], dst[kept]), num_nodes=len(x))
    return (g, distances[kept]) if get_distances else g


def pairwise_squared_distance(x: Tensor) -> Tensor:
    """Between the rows of [..., points, width]."""
    return torch.cdist(x, x).square()
