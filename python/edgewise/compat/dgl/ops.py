"""`ew.ops` on a DGLGraph."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from edgewise import ops as _ops
from edgewise.compat.dgl import _kernels
from edgewise.compat.dgl._graph import DGLGraph, expect_graph, unwrap
from edgewise.compat.dgl.base import ALL, DGLError, _as_dgl_error, is_all

__all__ = [
    "edge_softmax",
    "gather_mm",
    "gsddmm",
    "gspmm",
    "segment_mm",
    "segment_reduce",
    "segment_softmax",
]


def gspmm(
    g: DGLGraph, op: str, reduce_op: str, lhs_data: Tensor | None, rhs_data: Tensor | None
) -> Tensor:
    return _kernels.spmm(unwrap(g), op, reduce_op, lhs_data, rhs_data)


def gsddmm(
    g: DGLGraph,
    op: str,
    lhs_data: Tensor | None,
    rhs_data: Tensor | None,
    lhs_target: str = "u",
    rhs_target: str = "v",
) -> Tensor:
    return _kernels.sddmm(unwrap(g), op, lhs_data, rhs_data, lhs_target, rhs_target)


def edge_softmax(graph: DGLGraph, logits: Any, eids: Any = ALL, norm_by: str = "dst") -> Any:
    if isinstance(logits, Mapping) and len(expect_graph(graph).etypes) == 1:
        return {
            graph.to_canonical_etype(etype): edge_softmax(graph, rows, eids, norm_by)
            for etype, rows in logits.items()
        }
    if isinstance(logits, Mapping):
        if not is_all(eids):
            raise DGLError("edge_softmax with eids needs a graph with one edge type")
        with _as_dgl_error:
            weights = _ops.edge_softmax(
                graph._typed.flat, graph._typed.join_edges(logits), None, norm_by
            )
        return graph._typed.split_edges(_kernels.autocast(weights))
    with _as_dgl_error:
        edges = None if is_all(eids) else eids
        return _kernels.autocast(_ops.edge_softmax(unwrap(graph), logits, edges, norm_by))


def segment_reduce(seglen: Tensor, value: Tensor, reducer: str = "sum") -> Tensor:
    with _as_dgl_error:
        return _kernels.autocast(_ops.segment_reduce(seglen, value, reducer))


def segment_softmax(seglen: Tensor, value: Tensor) -> Tensor:
    with _as_dgl_error:
        return _ops.segment_softmax(seglen, value)


def segment_mm(a: Tensor, b: Tensor, seglen_a: Tensor) -> Tensor:
    with _as_dgl_error:
        return _kernels.autocast(_ops.segment_mm(a, b, seglen_a))


def gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Tensor:
    with _as_dgl_error:
        return _kernels.autocast(_ops.gather_mm(a, b, idx_b=idx_b))


def _shorthand(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(g: DGLGraph, *operands: Tensor, **named: Tensor) -> Tensor:
        with _as_dgl_error:
            return _kernels.autocast(function(unwrap(g), *operands, **named))

    def copy(g: DGLGraph, x: Tensor) -> Tensor:
        _, target, *reduce = function.__name__.split("_")
        if reduce:
            return gspmm(g, "copy_lhs" if target == "u" else "copy_rhs", reduce[0], x, x)
        return gsddmm(g, "copy_lhs", x, None, target)

    made: Callable[..., Tensor] = copy if function.__name__.startswith("copy") else call
    made.__name__ = made.__qualname__ = function.__name__
    made.__doc__ = function.__doc__
    return made


globals().update({name: _shorthand(function) for name, function in _ops._shorthands.items()})
__all__ += _ops._shorthands
