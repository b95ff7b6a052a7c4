"""Many graphs as one, and back."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import typed as _typed
from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._graph import DGLGraph, expect_graph
from edgewise.compat.dgl.base import ALL, DGLError, _as_dgl_error, is_all
from edgewise.compat.dgl.frame import Frame, _joined


def _expect_alike(graphs: Sequence[DGLGraph]) -> DGLGraph:
    if not graphs:
        raise DGLError("graphs must hold at least one graph, got none")
    first = expect_graph(graphs[0])
    kind = (first._typed._schema, first.idtype, first.device)
    for at, g in enumerate(graphs):
        if (expect_graph(g)._typed._schema, g.idtype, g.device) != kind:
            raise DGLError(
                "graphs must agree in types, idtype, device and being blocks: the first is "
                f"{first} in {first.idtype} on {first.device}, and graphs[{at}] {g} in "
                f"{g.idtype} on {g.device}"
            )
    return first


def _batched(frames: Sequence[Frame], names: Any) -> Frame:
    """A graph with no rows has no say in which features there are."""
    if is_all(names):
        parts = [frame._columns for frame in frames if frame.num_rows] or [frames[0]._columns]
        names = parts[0].keys()
        for part in parts:
            if part.keys() != names:
                raise DGLError(
                    f"graphs must have the same features, got {list(names)} and {list(part)}"
                )
    return _joined(frames, names or ())


def batch(graphs: Iterable[DGLGraph], ndata: Any = ALL, edata: Any = ALL) -> DGLGraph:
    """`ndata` and `edata` list the features to keep. A batch counts as its parts."""
    graphs = list(graphs)
    if isinstance(ndata, str) != is_all(ndata) or isinstance(edata, str) != is_all(edata):
        raise DGLError(f"ndata and edata must be lists of names, got {ndata!r} and {edata!r}")
    first = _expect_alike(graphs)
    frames = {
        place: _batched([g._frames[place] for g in graphs], edata if place[0] == EDGE else ndata)
        for place in first._frames
    }
    with _as_dgl_error:
        union = _typed.batch([g._typed for g in graphs])
    counts = [sizes.to(first.device, first.idtype).contiguous() for sizes in union._parts]
    whole = type(first)._of(union._unbatched(), frames)
    if any(g._sizes for g in graphs):
        whole._sizes = {
            place: torch.cat([g._batch_sizes(place) for g in graphs]) for place in frames
        }
    else:
        whole._sizes = {(target, at): counts[target][at] for target, at in frames}
    return whole


def _part_sizes(g: DGLGraph, node_split: Any, edge_split: Any) -> list[Tensor]:
    """As an `ew.TypedGraph` keeps them."""
    split = g.__copy__()
    if node_split is not None:
        split.set_batch_num_nodes(node_split)
    if edge_split is not None:
        split.set_batch_num_edges(edge_split)
    sizes = {place: split._batch_sizes(place).cpu().long() for place in g._frames}
    if len(lengths := set(map(len, sizes.values()))) > 1:
        raise DGLError(
            f"nodes and edges must be split in equally many parts, got {sorted(lengths)}"
        )
    return [torch.stack([sizes[place] for place in g._places(at)]) for at in (SRC, DST, EDGE)]


def unbatch(g: DGLGraph, node_split: Any = None, edge_split: Any = None) -> list[DGLGraph]:
    sizes = _part_sizes(expect_graph(g), node_split, edge_split)
    with _as_dgl_error:
        parts = [type(g)._of(typed) for typed in _typed.split(g._typed, sizes)]
    for (target, at), frame in g._frames.items():
        for name, column in frame.items():
            for part, rows in zip(
                parts, column.split_with_sizes(sizes[target][at].tolist()), strict=True
            ):
                part._frames[target, at]._columns[name] = rows
    return parts


def slice_batch(g: DGLGraph, gid: int, store_ids: bool = False) -> DGLGraph:
    if not 0 <= gid < expect_graph(g).batch_size:
        raise DGLError(f"gid must be in [0, {g.batch_size}), got {gid}")
    starts = {place: int(g._batch_sizes(place)[:gid].sum()) for place in g._frames}
    counts = {place: int(g._batch_sizes(place)[gid]) for place in g._frames}
    kept = {at: torch.arange(starts[at], starts[at] + counts[at], device=g.device) for at in starts}
    edges = {}
    for at, relation in enumerate(g.canonical_etypes):
        ends = zip(g._ends(kept[EDGE, at], relation), g._places_of(at), strict=False)
        edges[at] = [ids - starts[place] for ids, place in ends]
    return type(g)._of(g._rebuilt(edges, counts), g._selected(kept, store_ids))


def merge(graphs: Sequence[DGLGraph]) -> DGLGraph:
    """All the graphs' edges, on shared nodes. The last graph's node features win."""
    first = _expect_alike(graphs)
    counts = {place: max(g._count(place) for g in graphs) for place in first._node_places()}
    lists = zip(*([graph.edges() for graph in g._typed._each()] for g in graphs), strict=True)
    edges = {at: list(map(torch.cat, zip(*pairs, strict=True))) for at, pairs in enumerate(lists)}
    frames = {
        at: _joined([g._frames[at] for g in graphs], first._frames[at])
        for at in first._places(EDGE)
    }
    merged = type(first)._of(first._rebuilt(edges, counts), frames)
    for g in graphs:
        for place in counts:
            merged._frames[place]._write(g._every(place).long(), g._frames[place])
    return merged
