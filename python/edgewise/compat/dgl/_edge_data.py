"""A graph from any of the forms in which DGL takes edges."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgewise import _tracing
from edgewise._arrays import DST, SRC, as_count
from edgewise._schema import Relation, as_relation
from edgewise.compat.dgl._ids import id_tensor, retyped
from edgewise.compat.dgl._types import schema_of
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.graph import Graph
from edgewise.typed import TypedGraph, relation_graph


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


def from_data(
    data: Mapping[Relation, Any],
    src_counts: Mapping[str, int | None],
    dst_counts: Mapping[str, int | None] | None,
    idtype: torch.dtype | None = None,
    device: Any = None,
    *,
    sort: bool = True,
) -> TypedGraph:
    """With `dst_counts`, a block. A count that is left out or None is what the data needs."""
    if not data:
        raise DGLError("a graph needs at least one relation, got none")
    ordered: Any = sorted if sort else list
    with _as_dgl_error:
        lists = {relation: _read(data[relation]) for relation in ordered(map(as_relation, data))}
    block = dst_counts is not None
    given = [src_counts, src_counts if dst_counts is None else dst_counts]
    counts = [{name: n or 0 for name, n in side.items()} for side in given]
    counts[DST] = counts[DST if block else SRC]
    for relation, edges in lists.items():
        names = relation[::2]
        if None in (given[SRC].get(names[SRC]), given[DST].get(names[DST])):
            for side, used in enumerate(edges.counts()):
                if given[side].get(names[side]) is None:
                    known = counts[side].get(names[side])
                    counts[side][names[side]] = used if known is None else max(known, used)
    types = [ordered(side) for side in counts]
    filled = [edges.src for edges in lists.values() if edges.src.shape[0]] if len(lists) > 1 else []
    like = filled[0] if filled else next(iter(lists.values())).src
    with _as_dgl_error:
        nodes = [
            [as_count("num_nodes", counts[side][name]) for name in types[side]]
            for side in (SRC, DST)
        ]
        graphs = [
            relation_graph(r, edges.src, edges.dst, counts[SRC][r[0]], counts[DST][r[2]], block)
            for r, edges in lists.items()
        ]
    graphs = [
        retyped(graph, idtype or like.dtype, like.device if device is None else device)
        for graph in graphs
    ]
    return TypedGraph._of_relations(
        schema_of(types[SRC], types[DST] if block else None, lists), nodes, graphs
    )
