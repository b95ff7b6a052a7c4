"""What pyg-lib and torch_cluster both do with points. Pairs come as [2, edges], the query first."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import spatial
from edgewise._arrays import as_count, as_ids, on_host
from edgewise.graph import Graph


def _rows(points: Tensor) -> Tensor:
    return points[:, None] if points.dim() == 1 else points.flatten(1)


def _offsets(sets: list[tuple[Any, Tensor]]) -> list[Any]:
    """PyG counts each set's parts on their own, so one list may end sooner."""
    lists = [
        np.array([0, len(points)]) if ptr is None else on_host(as_ids("ptr", ptr)).long().numpy()
        for ptr, points in sets
    ]
    longest = max(map(len, lists))
    return [np.concatenate([ptr, ptr[-1:].repeat(longest - len(ptr))]) for ptr in lists]


def _pairs(graph: Graph) -> Tensor:
    pairs = torch.empty((2, graph.num_edges), dtype=torch.int64, device=graph.device)
    pairs[1], pairs[0] = graph._storage.arrays("ends")
    return pairs


def _search(x: Tensor, y: Tensor | None, ptr_x: Any, ptr_y: Any, rule: Any) -> Tensor:
    """With no `y`, the points are their own queries."""
    offsets = _offsets([(ptr_x, x), (ptr_y, x if y is None else y)])
    return _pairs(spatial.search(_rows(x), None if y is None else _rows(y), offsets, rule)[0])


def _queries(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any) -> Tensor | None:
    """None if they are the points themselves, which spares an index."""
    return None if x is y and ptr_x is ptr_y else y


def _direction(points: Tensor) -> Tensor:
    return torch.nn.functional.normalize(
        _rows(points).to(torch.promote_types(points.dtype, torch.float32))
    )


def knn(
    x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, k: int, cosine: bool, loops: bool = True
) -> Tensor:
    queries = _queries(x, y, ptr_x, ptr_y)
    if cosine:
        x, queries = _direction(x), None if queries is None else _direction(queries)
    return _search(x, queries, ptr_x, ptr_y, (0, as_count("k", k), loops, True))


def radius(
    x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, r: float, limit: int, loops: bool = True
) -> Tensor:
    limit = as_count("max_num_neighbors", min(limit, len(x)))
    queries = _queries(x, y, ptr_x, ptr_y)
    if loops or queries is None:
        return _search(x, queries, ptr_x, ptr_y, (r, limit, loops, False))
    # A query that does not find the point with its own id has to make do with one fewer.
    spare, plain = (_search(x, y, ptr_x, ptr_y, (r, n, True, False)) for n in (limit + 1, limit))
    found_own = torch.zeros(len(y), dtype=torch.bool, device=y.device)
    found_own[spare[0, spare[0] == spare[1]]] = True
    parts = spare[:, found_own[spare[0]] & (spare[0] != spare[1])], plain[:, ~found_own[plain[0]]]
    pairs = torch.cat(parts, 1)
    return pairs[:, pairs[0].argsort(stable=True)]


def nearest(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any) -> Tensor:
    found = knn(y, x, ptr_y, ptr_x, 1, False)[1]
    if len(found) < len(x):
        raise ValueError("each part of the batch that has points in x must have one in y")
    return found


def fps(src: Tensor, ptr: Any, ratio: Any, random_start: bool) -> Tensor:
    (offsets,) = _offsets([(ptr, src)])
    sizes, share = torch.from_numpy(np.diff(offsets)), torch.as_tensor(ratio, device="cpu")
    if not ((share > 0) & (share <= 1)).all():
        raise ValueError(f"ratio must be above 0 and at most 1, got {ratio}")
    # Rounded in float32, as the originals do.
    counts = (sizes.float() * share).ceil().long().minimum(sizes)
    starts = torch.randint_like(sizes, 2**62) % sizes.clamp(min=1) if random_start else 0
    return spatial.pick_farthest(_rows(src), offsets, counts, starts)


def grid(pos: Tensor, size: Tensor, start: Tensor | None, end: Tensor | None) -> Tensor:
    """Each point's voxel. The first axis counts fastest."""
    pos = _rows(pos.detach())
    if not len(pos):
        return pos.new_empty(0, dtype=torch.int64)
    start, end = pos.amin(0) if start is None else start, pos.amax(0) if end is None else end
    voxels, last = ((t - start).div(size, rounding_mode="trunc").long() for t in (pos, end))
    if (last + 1).double().prod() >= 2**63:
        raise ValueError(f"size {size.tolist()} gives more voxels than an int64 can number")
    return (voxels * ((last + 1).cumprod(0) // (last + 1))).sum(1)
