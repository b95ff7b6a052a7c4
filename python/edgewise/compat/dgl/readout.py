"""From a batch's nodes or edges to its graphs, and back."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from edgewise import ops
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._kernels import autocast
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.ops._segment import expand_segments


def _reduce(graph: DGLGraph, place: Place, feat: str, weight: str | None, op: str) -> Tensor:
    frame = graph._frames[place]
    value = frame[feat] if weight is None else frame[feat] * frame[weight]
    with _as_dgl_error:
        return autocast(ops.segment_reduce(graph._batch_sizes(place), value, op))


def _softmax(graph: DGLGraph, place: Place, feat: str) -> Tensor:
    with _as_dgl_error:
        return ops.segment_softmax(graph._batch_sizes(place), graph._frames[place][feat])


def _broadcast(graph: DGLGraph, place: Place, value: Tensor) -> Tensor:
    sizes, rows = graph._batch_sizes(place), graph._count(place)
    if len(sizes) == 1 and value.shape[:1] != (1,):
        value = value.unsqueeze(0)
    if not value.is_floating_point():
        return value.repeat_interleave(sizes, 0)
    with _as_dgl_error:
        out: Tensor = expand_segments(None, (rows,), value, sizes, None)[0]
    return out


def readout_nodes(
    graph: DGLGraph,
    feat: str,
    weight: str | None = None,
    *,
    op: str = "sum",
    ntype: str | None = None,
) -> Tensor:
    return _reduce(graph, graph._place(ntype), feat, weight, op)


def readout_edges(
    graph: DGLGraph, feat: str, weight: str | None = None, *, op: str = "sum", etype: Any = None
) -> Tensor:
    return _reduce(graph, graph._edge_place(etype), feat, weight, op)


def _with_op(op: str, readout: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def fixed(graph: DGLGraph, feat: str, weight: str | None = None, **of_type: Any) -> Tensor:
        return readout(graph, feat, weight, op=op, **of_type)

    fixed.__name__ = fixed.__qualname__ = readout.__name__.replace("readout", op)
    return fixed


sum_nodes, sum_edges = _with_op("sum", readout_nodes), _with_op("sum", readout_edges)
mean_nodes, mean_edges = _with_op("mean", readout_nodes), _with_op("mean", readout_edges)
max_nodes, max_edges = _with_op("max", readout_nodes), _with_op("max", readout_edges)


def softmax_nodes(graph: DGLGraph, feat: str, *, ntype: str | None = None) -> Tensor:
    return _softmax(graph, graph._place(ntype), feat)


def softmax_edges(graph: DGLGraph, feat: str, *, etype: Any = None) -> Tensor:
    return _softmax(graph, graph._edge_place(etype), feat)


def broadcast_nodes(graph: DGLGraph, graph_feat: Tensor, *, ntype: str | None = None) -> Tensor:
    return _broadcast(graph, graph._place(ntype), graph_feat)


def broadcast_edges(graph: DGLGraph, graph_feat: Tensor, *, etype: Any = None) -> Tensor:
    return _broadcast(graph, graph._edge_place(etype), graph_feat)


def _top(
    graph: DGLGraph, place: Place, feat: str, k: int, descending: bool, sortby: int | None
) -> tuple[Tensor, Tensor]:
    """[graphs, k, width], with zeros where a graph has fewer rows, and the rows' places."""
    value, sizes = graph._frames[place][feat], graph._batch_sizes(place)
    if value.dim() != 2:
        raise DGLError(f"feature {feat!r} must have two dimensions, got shape {list(value.shape)}")
    present = torch.arange(max(int(sizes.max()), k), device=sizes.device) < sizes[:, None]
    padded = value.new_zeros((*present.shape, value.shape[1])).index_put((present,), value)
    keys = padded.masked_fill(~present[..., None], -torch.inf if descending else torch.inf)
    keys = keys if sortby is None else keys[..., sortby, None]
    places = keys.argsort(dim=1, descending=descending, stable=True)[:, :k]
    best = padded.gather(1, places.expand(-1, -1, value.shape[1]))
    return best, places if sortby is None else places.squeeze(-1)


def topk_nodes(
    graph: DGLGraph,
    feat: str,
    k: int,
    *,
    descending: bool = True,
    sortby: int | None = None,
    ntype: str | None = None,
) -> tuple[Tensor, Tensor]:
    return _top(graph, graph._place(ntype), feat, k, descending, sortby)


def topk_edges(
    graph: DGLGraph,
    feat: str,
    k: int,
    *,
    descending: bool = True,
    sortby: int | None = None,
    etype: Any = None,
) -> tuple[Tensor, Tensor]:
    return _top(graph, graph._edge_place(etype), feat, k, descending, sortby)
