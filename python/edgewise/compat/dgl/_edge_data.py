"""A graph from any of the forms in which DGL takes edges."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgewise import _tracing
from edgewise.compat.dgl._ids import build, id_tensor
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.graph import Graph


class _Edges(NamedTuple):
    src: Tensor
    dst: Tensor
    # The sources and destinations that the form itself declares, beyond those with edges.
    least: tuple[int, int] = (0, 0)

    def counts(self) -> list[int]:
        used = (_tracing.count_from(ids, "num_nodes") for ids in (self.src, self.dst))
        return [max(pair) for pair in zip(used, self.least, strict=True)]


def _decompress(offsets: Any, columns: Any, edge_ids: Any) -> _Edges:
    columns, edge_ids = id_tensor("indices", columns), id_tensor("eids", edge_ids)
    width = int(columns.max()) + 1 if len(columns) else 0
    with _as_dgl_error:
        by_row = Graph.from_csr(id_tensor("indptr", offsets).to(columns), columns, width)
    if len(edge_ids):
        ordered, order = edge_ids.long().sort()
        if not torch.equal(ordered, torch.arange(len(columns), device=order.device)):
            raise DGLError(f"eids must be empty, or hold each id below {len(columns)} once")
        by_row = by_row.edge_subgraph(order)
    return _Edges(*by_row.edges(), (by_row.num_src, 0))


def _read(data: Any) -> _Edges:
    if isinstance(data, tuple) and len(data) == 2:
        form, arrays = data if isinstance(data[0], str) else ("coo", data)
        if form == "coo":
            return _Edges(
                id_tensor("the sources", arrays[0]), id_tensor("the destinations", arrays[1])
            )
        if form not in ("csr", "csc"):
            raise DGLError(f"the format must be 'coo', 'csr' or 'csc', got {form!r}")
        rows, columns, least = _decompress(*arrays)
        return _Edges(rows, columns, least) if form == "csr" else _Edges(columns, rows, least[::-1])
    if hasattr(data, "tocoo"):
        entries = data.tocoo()
        return _read((entries.row, entries.col))._replace(least=entries.shape)
    if hasattr(data, "is_directed"):
        place = {node: at for at, node in enumerate(sorted(data))}
        edges = (data if data.is_directed() else data.to_directed()).edges()
        return _read([(place[u], place[v]) for u, v in edges])._replace(least=(len(place),) * 2)
    if isinstance(data, list | tuple) and all(np.shape(pair) == (2,) for pair in data):
        return _read(([pair[0] for pair in data], [pair[1] for pair in data]))
    raise DGLError(
        f"the edges must be a tuple of sources and destinations, got {type(data).__name__}"
    )


def from_data(data: Any, counts: tuple[int | None, int | None], *, bipartite: bool) -> Graph:
    """A count that is None is as large as the data needs."""
    edges, (num_src, num_dst) = _read(data), counts
    if num_src is None or num_dst is None:
        found = edges.counts()
        num_src = found[0] if num_src is None else num_src
        num_dst = (found[1] if bipartite else max(found)) if num_dst is None else num_dst
    return build(edges.src, edges.dst, num_src, num_dst, bipartite)
