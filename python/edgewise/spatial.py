"""Graphs from the positions of points: atoms, scans, or rows of features.

A search has no gradient. Compute distances from the positions and the graph, and they have one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import _C, _arrays, _devices, _tracing
from edgewise._adjacency import NativeStorage
from edgewise._arrays import Ids, as_count, as_ids, on_host
from edgewise.graph import Graph

__all__ = ["farthest_points", "knn_graph", "radius_graph"]

_WIDE = (torch.float32, torch.float64)
_ALL_AXES = bytes([7])


def _as_tensor(given: Any) -> Any:
    return (
        given if given is None or isinstance(given, Tensor) else torch.from_numpy(np.array(given))
    )


def _readable(name: str, points: Tensor, device: torch.device | None) -> Tensor:
    """For C, on `device`, or with None on the host. 16-bit positions and integers are widened."""
    if _C.route(False, points) > 1 or points.dtype not in _WIDE:
        if _tracing.is_traced(points):
            raise RuntimeError(
                f"the graph of a {name} that is being traced would be fixed at this call's: search "
                "outside the traced function"
            )
        if points.is_complex():
            raise TypeError(f"{name} must be real, got {points.dtype}")
        if (plain := _tracing.unwrapped(points)).shape != points.shape:
            raise RuntimeError(f"vmap cannot map a search over {name}: give a batch instead")
        with _arrays.ordinary():
            wide = torch.float32 if points.is_floating_point() else torch.float64
            points = plain.detach().to(
                device or "cpu", points.dtype if points.dtype in _WIDE else wide
            )
            return points.resolve_neg()
    return points


def _searcher(pos: Tensor) -> tuple[Any, torch.device | None]:
    """What C takes for the device that does the work. The host does for one that has no kernels."""
    found = pos.device.type != "npu" and _devices.find(pos.device)
    return (found.place(), pos.device) if found else (None, None)


def _parts_of(name: str, batch: Ids, points: Tensor) -> Any:
    parts = on_host(as_ids(name, batch)).numpy()
    if parts.shape != points.shape[:1]:
        raise ValueError(
            f"{name} must have shape {list(points.shape[:1])}, got {list(parts.shape)}"
        )
    if len(parts) and (parts[0] < 0 or (parts[1:] < parts[:-1]).any()):
        raise ValueError(f"{name} must be sorted and not negative: each part's points lie together")
    return parts


def offsets_of(sets: Sequence[tuple[str, Ids | None, Tensor]], least: int = 0) -> list[Any]:
    """For each set, from its name, its batch and its points."""
    if all(batch is None for _, batch, _ in sets):
        return [None] * len(sets)
    if any(batch is None for _, batch, _ in sets):
        raise ValueError("give both batch and query_batch, or neither")
    lists = [_parts_of(*given) for given in sets]  # type: ignore[arg-type]
    count = as_count(
        "the number of parts", max(least, *(p[-1] + 1 if len(p) else 0 for p in lists))
    )
    return [np.searchsorted(parts, np.arange(count + 1)) for parts in lists]


def _axes(periodic: Any) -> bytes:
    flags = np.asarray(periodic.cpu() if isinstance(periodic, Tensor) else periodic, bool)
    if flags.ndim > 2 or flags.shape[-1:] not in ((), (3,)):
        raise ValueError(f"periodic must be one flag, 3, or [parts, 3], got {list(flags.shape)}")
    return bytes((flags * [1, 2, 4]).sum(-1).astype(np.uint8).reshape(-1))


def search(
    pos: Tensor,
    queries: Tensor | None,
    offsets: Sequence[Any],
    rule: tuple[float, int, bool, bool],
    cell: Tensor | None = None,
    axes: bytes = _ALL_AXES,
) -> tuple[Graph, Tensor | None]:
    """`offsets` and `rule` are as `_C.search` takes them."""
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(search)(pos, queries, offsets, rule, cell, axes)  # type: ignore[no-any-return, no-untyped-call]
    (place, device), home = _searcher(pos), pos.device
    if queries is not None and queries.device != home:
        raise ValueError(f"queries must be on {home} like pos, got {queries.device}")
    made, shifts, edges = _C.search(
        place,
        _readable("pos", pos, device),
        offsets[0],
        None if queries is None else _readable("queries", queries, device),
        offsets[-1],
        None if cell is None else _readable("cell", cell, None),
        axes,
        rule,
    )
    graph = Graph._over(NativeStorage(made, home), device=home)
    if queries is not None:
        graph._bipartite = graph._renumbered = True
    if offsets[0] is not None and edges:
        sizes = np.diff(offsets[0]), np.diff(offsets[-1]), edges
        graph._parts = torch.from_numpy(np.stack(sizes, 1))
    return graph, shifts


def _sets(pos: Tensor, batch: Any, queries: Tensor | None, query_batch: Any) -> Any:
    if queries is None and query_batch is not None:
        raise ValueError("query_batch needs queries")
    own = [("batch", batch, pos)]
    return own if queries is None else [*own, ("query_batch", query_batch, queries)]


def radius_graph(
    pos: Tensor,
    cutoff: float,
    cell: Any = None,
    *,
    periodic: Any = True,
    batch: Ids | None = None,
    max_neighbors: int | None = None,
    self_loops: bool = False,
    queries: Tensor | None = None,
    query_batch: Ids | None = None,
) -> tuple[Graph, Tensor]:
    """Makes an edge to each point from every point that is nearer to it than `cutoff`.

    The points may be a batch of separate sets, such as molecules. Each set is called a *part*. The
    points may also lie in a *cell* that repeats through space, as in a crystal. The copies of a
    point in the other cells are its periodic *images*.

    Args:
        pos: The positions, `[points, dimensions]`. With a cell there must be three dimensions.
        cutoff: The distance. A pair at exactly this distance gets no edge.
        cell: The lattice vectors as rows, `[3, 3]`, or `[parts, 3, 3]` for a batch. With a cell,
            each image of a point gets an edge of its own. Points may lie outside the cell. By
            default nothing repeats.
        periodic: Whether the cell repeats. Give one flag; one for each lattice vector, `[3]`; or
            those for each part, `[parts, 3]`. It matters only with a cell.
        batch: The part that each point belongs to, `[points]`, in ascending order. Edges stay
            within a part. By default all points are in one.
        max_neighbors: The most edges that a point may get. One that has more keeps the nearest. By
            default there is no limit.
        self_loops: Whether a point gets an edge from itself. Edges from its own images do not
            depend on this.
        queries: Other points to find neighbours for, `[queries, dimensions]`. The graph is then
            bipartite, with `pos` as its sources and these as its destinations.
        query_batch: The part that each query belongs to, `[queries]`, in ascending order. With
            `queries`, give both this and `batch`, or neither.

    Returns:
        The graph and `shifts`. The graph's edges are sorted by destination and then by source.
        `shifts`, `[edges, 3]`, says which image each edge comes from, as whole numbers in the dtype
        of `pos`. The vector from an edge's destination to its source is
        `pos[src] - pos[dst] + shifts @ cell`. Without a cell the shifts are zeros, which cannot be
        changed in place.

    Examples:
        >>> cell = 4 * torch.eye(3)
        >>> graph, shifts = ew.spatial.radius_graph(torch.zeros(1, 3), 4.5, cell)
        >>> graph.num_edges
        6
    """
    pos, queries, cell = _as_tensor(pos), _as_tensor(queries), _as_tensor(cell)
    parts = len(cell) if cell is not None and cell.dim() == 3 else 0
    offsets = offsets_of(_sets(pos, batch, queries, query_batch), parts)
    limit = -1 if max_neighbors is None else as_count("max_neighbors", max_neighbors)
    axes = _ALL_AXES if periodic is True else _axes(periodic)
    graph, shifts = search(pos, queries, offsets, (cutoff, limit, self_loops, False), cell, axes)
    if shifts is None:
        return graph, pos.new_zeros(()).expand(graph.num_edges, 3)
    same = shifts.dtype is pos.dtype and shifts.device == pos.device
    return graph, shifts if same else shifts.to(pos)


def knn_graph(
    pos: Tensor,
    k: int,
    *,
    batch: Ids | None = None,
    self_loops: bool = False,
    queries: Tensor | None = None,
    query_batch: Ids | None = None,
) -> Graph:
    """Makes an edge to each point from each of its `k` nearest neighbours.

    The search is exact, and the distance is Euclidean. The points may be a batch of separate sets.
    Each set is called a *part*.

    Args:
        pos: The positions or features, `[points, dimensions]`.
        k: The number of neighbours. A point whose part has fewer gets them all.
        batch: The part that each point belongs to, `[points]`, in ascending order. Edges stay
            within a part. By default all points are in one.
        self_loops: Whether a point may be among its own nearest.
        queries: Other points to find neighbours for, `[queries, dimensions]`. The graph is then
            bipartite, with `pos` as its sources and these as its destinations.
        query_batch: The part that each query belongs to, `[queries]`, in ascending order. With
            `queries`, give both this and `batch`, or neither.

    Returns:
        The graph, with its edges sorted by destination and then by distance. Of two points that are
        equally far, the one with the lower id comes first.

    Examples:
        >>> pos = torch.tensor([[0.0], [1.0], [3.0]])
        >>> ew.spatial.knn_graph(pos, 1).edges()
        (tensor([1, 0, 1]), tensor([0, 1, 2]))
    """
    pos, queries = _as_tensor(pos), _as_tensor(queries)
    offsets = offsets_of(_sets(pos, batch, queries, query_batch))
    return search(pos, queries, offsets, (0, as_count("k", k), self_loops, True))[0]


def _for_each_part(name: str, given: Any, parts: int) -> Any:
    values = on_host(as_ids(name, given)).numpy()
    if values.shape not in ((), (parts,)):
        raise ValueError(f"{name} must be one number or {parts}, got shape {list(values.shape)}")
    return np.broadcast_to(values, parts).astype(np.int64)


def pick_farthest(pos: Tensor, offsets: Any, count: Any, start: Any) -> Tensor:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(pick_farthest)(pos, offsets, count, start)  # type: ignore[no-any-return, no-untyped-call]
    (place, device), parts = _searcher(pos), 1 if offsets is None else len(offsets) - 1
    counts, starts = _for_each_part("count", count, parts), _for_each_part("start", start, parts)
    points = _readable("pos", pos, device)
    with _arrays.ordinary():
        ids = points.new_empty(min(int(counts.clip(0).sum()), len(pos)), dtype=torch.int64)
    _C.farthest(place, points, offsets, counts, starts, ids)
    return ids.to(pos.device)


def farthest_points(
    pos: Tensor, count: int | Ids, *, batch: Ids | None = None, start: int | Ids = 0
) -> Tensor:
    """Picks points one by one, each as far as can be from those picked before.

    The points may be a batch of separate sets. Each set is called a *part*, and has its own picks.

    Args:
        pos: The positions, `[points, dimensions]`.
        count: How many to pick from each part: one number, or one for each part, `[parts]`. It may
            not be more than the part has.
        batch: The part that each point belongs to, `[points]`, in ascending order. By default all
            points are in one.
        start: Each part's first pick, counted within the part: one number, or one for each part,
            `[parts]`.

    Returns:
        The picks as int64 rows of `pos`, `[picked]`. They come part after part, in the order that
        they were picked. None comes twice. Of two points that are equally far, the one with the
        lower id is picked.

    Examples:
        >>> pos = torch.tensor([[0.0], [1.0], [2.0], [4.0]])
        >>> ew.spatial.farthest_points(pos, 3)
        tensor([0, 3, 2])
    """
    pos = _as_tensor(pos)
    return pick_farthest(pos, offsets_of([("batch", batch, pos)])[0], count, start)
