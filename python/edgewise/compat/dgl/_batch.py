"""Many graphs as one, and back."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

import edgewise
from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._graph import DGLGraph, unwrap
from edgewise.compat.dgl.base import ALL, DGLError, _as_dgl_error, is_all
from edgewise.compat.dgl.frame import Frame


def _joined(frames: Sequence[Frame], names: Any, whole: Frame) -> None:
    """A graph with no rows has no say in which features there are."""
    parts = [frame._columns for frame in frames if frame.num_rows] or [frames[0]._columns]
    if is_all(names):
        names = parts[0].keys()
        for part in parts:
            if part.keys() != names:
                raise DGLError(
                    f"graphs must have the same features, got {list(names)} and {list(part)}"
                )
    for name in names or ():
        try:
            columns = [part[name] for part in parts]
        except KeyError:
            raise DGLError(f"some of the graphs lack the feature {name!r}") from None
        kinds = {(column.shape[1:], column.dtype) for column in columns}
        if len(kinds) > 1:
            raise DGLError(f"feature {name!r} must have one row shape and dtype, got {kinds}")
        whole._columns[name] = torch.cat(columns)


def batch(graphs: Iterable[DGLGraph], ndata: Any = ALL, edata: Any = ALL) -> DGLGraph:
    """`ndata` and `edata` list the features to keep. A batch counts as its parts."""
    graphs = list(graphs)
    if isinstance(ndata, str) != is_all(ndata) or isinstance(edata, str) != is_all(edata):
        raise DGLError(f"ndata and edata must be lists of names, got {ndata!r} and {edata!r}")
    with _as_dgl_error:
        union = edgewise.batch([unwrap(g) for g in graphs])
    kinds = {(g._relation, g.idtype, g.device, g.is_block) for g in graphs}
    if len(kinds) > 1:
        raise DGLError(f"graphs must agree in types, idtype, device and being blocks, got {kinds}")
    counts = union._part_sizes().T.to(union.device, union.idtype).contiguous()
    union = union._replace(parts=None, renumbered=union.is_bipartite)
    whole = type(graphs[0])._of(union, graphs[0]._relation)
    whole._sizes = tuple(
        counts[at]
        if all(g._sizes[at] is None for g in graphs)
        else torch.cat([g._batch_sizes(at) for g in graphs])
        for at in (SRC, DST, EDGE)
    )
    for at in (SRC, DST, EDGE) if whole.is_unibipartite else (SRC, EDGE):
        _joined([g._frames[at] for g in graphs], edata if at == EDGE else ndata, whole._frames[at])
    return whole


def _part_sizes(g: DGLGraph, node_split: Any, edge_split: Any) -> Tensor:
    """[parts, 3], as an `ew.Graph` keeps them."""
    split = g.__copy__()
    if node_split is not None:
        split.set_batch_num_nodes(node_split)
    if edge_split is not None:
        split.set_batch_num_edges(edge_split)
    sizes = [split._batch_sizes(at).cpu().long() for at in (SRC, DST, EDGE)]
    if len({len(column) for column in sizes}) > 1:
        raise DGLError(
            f"the nodes are split in {len(sizes[SRC])} and the edges in {len(sizes[EDGE])}"
        )
    return torch.stack(sizes, 1)


def unbatch(g: DGLGraph, node_split: Any = None, edge_split: Any = None) -> list[DGLGraph]:
    union = unwrap(g)
    sizes = _part_sizes(g, node_split, edge_split)
    with _as_dgl_error:
        made = edgewise._C.graph_unbatch(union._storage.native(), sizes)
    parts = [type(g)._of(union._sibling(one), g._relation) for one in made]
    for at, lengths in enumerate(sizes.T.tolist()):
        for name, column in g._frames[at].items():
            for part, rows in zip(parts, column.split_with_sizes(lengths), strict=True):
                part._frames[at]._columns[name] = rows
    return parts
