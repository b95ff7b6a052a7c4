"""`ew.ops` on a DGLGraph."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from edgewise import ops as _ops
from edgewise.compat.dgl._graph import DGLGraph, unwrap
from edgewise.compat.dgl.base import ALL, _as_dgl_error, is_all

__all__ = ["edge_softmax", "gsddmm", "gspmm", "segment_reduce", "segment_softmax"]


def gspmm(
    g: DGLGraph, op: str, reduce_op: str, lhs_data: Tensor | None, rhs_data: Tensor | None
) -> Tensor:
    with _as_dgl_error:
        return _ops.gspmm(unwrap(g), op, reduce_op, lhs_data, rhs_data)


def gsddmm(
    g: DGLGraph,
    op: str,
    lhs_data: Tensor | None,
    rhs_data: Tensor | None,
    lhs_target: str = "u",
    rhs_target: str = "v",
) -> Tensor:
    with _as_dgl_error:
        return _ops.gsddmm(unwrap(g), op, lhs_data, rhs_data, lhs_target, rhs_target)


def edge_softmax(graph: DGLGraph, logits: Any, eids: Any = ALL, norm_by: str = "dst") -> Any:
    if isinstance(logits, dict):
        return {
            graph.to_canonical_etype(etype): edge_softmax(graph, rows, eids, norm_by)
            for etype, rows in logits.items()
        }
    with _as_dgl_error:
        return _ops.edge_softmax(unwrap(graph), logits, None if is_all(eids) else eids, norm_by)


def segment_reduce(seglen: Tensor, value: Tensor, reducer: str = "sum") -> Tensor:
    with _as_dgl_error:
        return _ops.segment_reduce(seglen, value, reducer)


def segment_softmax(seglen: Tensor, value: Tensor) -> Tensor:
    with _as_dgl_error:
        return _ops.segment_softmax(seglen, value)


def _shorthand(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(g: DGLGraph, *operands: Tensor, **named: Tensor) -> Tensor:
        with _as_dgl_error:
            return function(unwrap(g), *operands, **named)

    call.__name__ = call.__qualname__ = function.__name__
    call.__doc__ = function.__doc__
    return call


globals().update({name: _shorthand(function) for name, function in _ops._shorthands.items()})
__all__ += _ops._shorthands
