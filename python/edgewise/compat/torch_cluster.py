"""torch_cluster 1.6's interface, on edgewise. docs/pyg-extensions.md has the differences."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import spatial
from edgewise._arrays import SRC
from edgewise.compat import _names, _points
from edgewise.graph import Graph
from edgewise.ops._operands import lookup
from edgewise.sampling import _rows, _steps

__version__ = "1.6.3"
__all__ = [
    "fps",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "knn_graph",
    "nearest",
    "neighbor_sampler",
    "radius",
    "radius_graph",
    "random_walk",
]


def _offsets(name: str, points: Tensor, batch: Tensor | None, parts: int | None = None) -> Any:
    return spatial.offsets_of([(name, batch, points)], parts or 0)[0]


def _flowing(pairs: Tensor, flow: str) -> Tensor:
    turned = lookup("flow", {"source_to_target": 1, "target_to_source": 0}, flow)
    return pairs.flip(0) if turned else pairs


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Any = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Any = None,
) -> Tensor:
    """The ids of `ratio` of each part's points, each as far as can be from those before it."""
    offsets = _offsets("batch", src, batch, batch_size) if ptr is None else ptr
    return _points.fps(src, offsets, 0.5 if ratio is None else ratio, random_start)


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """[2, pairs]: each point of `y` with each of its `k` nearest in `x`."""
    offsets = _offsets("batch_x", x, batch_x), _offsets("batch_y", y, batch_y)
    return _points.knn(x, y, *offsets, k, cosine)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The edges to each point from its `k` nearest."""
    offsets = _offsets("batch", x, batch)
    return _flowing(_points.knn(x, x, offsets, offsets, k, cosine, loop), flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """[2, pairs]: each point of `y` with the nearest points of `x` that are within `r`."""
    offsets = _offsets("batch_x", x, batch_x), _offsets("batch_y", y, batch_y)
    return _points.radius(x, y, *offsets, r, max_num_neighbors)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The edges to each point from the nearest points that are within `r`."""
    offsets = _offsets("batch", x, batch)
    return _flowing(_points.radius(x, x, offsets, offsets, r, max_num_neighbors, loop), flow)


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each point of `x`, the id of the nearest in `y`."""
    return _points.nearest(x, y, _offsets("batch_x", x, batch_x), _offsets("batch_y", y, batch_y))


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's voxel."""
    return _points.grid(pos, size, start, end)


def graclus_cluster(
    row: Tensor, col: Tensor, weight: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    """Pairs each node with a free neighbour, the heaviest if there are weights."""
    weights = None if weight is None else weight.double()
    rows = _steps.adjacency_of(Graph(row.cpu(), col.cpu(), num_nodes), SRC, weights)
    return _rows.matching(rows).to(row.device)


def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
) -> Any:
    """node2vec's walks. If `coalesced`, edge indices count among the edges once they are sorted."""
    if num_nodes is None:
        num_nodes = max((int(ids.max()) + 1 for ids in (row, col, start) if len(ids)), default=0)
    rows = _steps.adjacency_of(Graph(row.cpu(), col.cpu(), num_nodes), SRC, by_column=coalesced)
    rows = rows._replace(edge_ids=None) if coalesced else rows
    return _rows.walks(rows, start, walk_length, p, q, ids=return_edge_indices)


def neighbor_sampler(start: Tensor, rowptr: Tensor, size: float) -> Tensor:
    """The ids of `size` edges of each node; or up to 1, of that share of its edges."""
    rows = _rows.rows_of(rowptr, torch.empty(int(rowptr[-1]), dtype=rowptr.dtype, device="cpu"))
    nodes = _steps.checked("start", start, len(rowptr) - 1)
    degrees = rows.offsets[nodes + 1] - rows.offsets[nodes]
    counts = np.minimum(np.ceil(degrees * size) if size <= 1 else int(size), degrees).astype(int)
    owners, ids, seed = (
        counts.repeat(counts),
        np.empty(counts.sum(), np.int64),
        _steps.as_seed(None),
    )
    for count in np.unique(counts):
        drawn = _steps.draw(rows, nodes[counts == count], [count], _steps.Rule(edge_ids=True), seed)
        ids[owners == count] = drawn.edge_ids
    return torch.from_numpy(ids)


# The original has a module for each of these.
_SHADOWED_MODULES = dict.fromkeys(
    ("fps", "graclus", "grid", "knn", "nearest", "radius", "rw", "sampler"), sys.modules[__name__]
)
__path__: list[str] = []
_names.declare_lacking(sys.modules[__name__], ())
