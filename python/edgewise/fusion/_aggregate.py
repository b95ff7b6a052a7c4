"""A message that is written as a function, on a `Graph`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from edgewise import _tracing, ops
from edgewise._arrays import DST, EDGE, SRC
from edgewise.fusion import _costs, _indexing, _scope
from edgewise.fusion._capture import Call, Capture, is_pending
from edgewise.fusion._lowering import Root
from edgewise.graph import Graph, expect_graph
from edgewise.ops._decompose import REDUCERS
from edgewise.ops._message import sum_of_copies
from edgewise.ops._operands import lookup
from edgewise.ops._primitive import expect_tensor


def _fused(
    capture: Capture, graph: Graph, rows: Tensor, names: Sequence[str]
) -> list[Tensor] | None:
    with torch._C.DisableTorchFunction():
        if not is_pending(rows) or not rows.is_floating_point():
            return None
        side = _indexing.sides_of(capture, graph, rows)[DST]
        if not capture.still_pending([rows], "aggregate", side):
            return None
        call = Call(capture, len(rows), rows)
        node, shape = call.rows(rows).node, (side.rows, *rows.shape[1:])
        if not call.leaves:
            return None
        return call.now(*(Root(node, side, shape, rows.dtype, REDUCERS[name]) for name in names))


def aggregate(
    graph: Graph,
    message: Callable[..., Tensor],
    *,
    src: Any = None,
    dst: Any = None,
    edge: Any = None,
    reduce: str | Sequence[str] | None = "sum",
) -> Any:
    """Computes a message on each edge with your function, and reduces them at each destination.

    The function is *fused* with the reduction: its steps run together on a few edges at a time, so
    no tensor with a row for every edge is stored. A step that cannot be fused runs as it was
    written.

    Args:
        graph: The graph.
        message: The function. It gets those of `src`, `dst` and `edge` that are given, in that
            order. Each tensor in them then has a row for each edge, `[edges, ...]`. It must return
            one tensor, `[edges, ...]`. It may call any PyTorch function or module.
        src: The sources' data, `[num_src, ...]`: a tensor, or a tuple or dict of them.
        dst: The destinations' data, `[num_dst, ...]`: a tensor, or a tuple or dict of them.
        edge: The edges' data, `[edges, ...]`: a tensor, or a tuple or dict of them.
        reduce: How to combine the messages on a node's in-edges: `"sum"`, `"mean"`, `"max"` or
            `"min"`. A sequence of these computes them all in one pass over the edges. `None` leaves
            the messages as they are. Edges that tie in a max or min share the gradient.

    Returns:
        The reduced messages, `[num_dst, ...]`. A node with no in-edge gets 0. For a sequence of
        reductions, the result is a tuple with one such tensor for each. For `reduce=None`, it is
        the messages themselves, `[edges, ...]`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 2], [1, 2, 0, 1])
        >>> queries, keys = torch.randn(2, 3, 16)
        >>> ew.aggregate(g, lambda q, k: torch.sigmoid(k + q) * q, src=queries, dst=keys).shape
        torch.Size([3, 16])
    """
    return _run(graph, message, (src, dst, edge), reduce, fuse=True)


def aggregate_if_large(
    graph: Graph,
    message: Callable[..., Tensor],
    like: Tensor,
    *,
    src: Any = None,
    dst: Any = None,
    edge: Any = None,
    reduce: str | Sequence[str] = "sum",
) -> Any:
    """For our layers: fused only where that gains, for rows about as wide as those of `like`."""
    expect_graph(graph)
    fuse = not _tracing.is_tracing() and _costs.is_large(
        graph.num_edges, math.prod(like.shape[1:]), like.device
    )
    return _run(graph, message, (src, dst, edge), reduce, fuse=fuse)


def _run(
    graph: Graph,
    message: Callable[..., Tensor],
    operands: tuple[Any, Any, Any],
    reduce: str | Sequence[str] | None,
    *,
    fuse: bool,
) -> Any:
    expect_graph(graph)
    names = [reduce] if isinstance(reduce, str) else list(dict.fromkeys(reduce or ()))
    for name in names:
        lookup("reduce", REDUCERS, name)
    fuse = fuse and not _tracing.is_tracing()
    capture = _scope.push(sys._getframe(), message, graph, everything=True) if fuse else None
    out: Any = None
    try:
        if capture:
            capture.edge_counts.add(graph.num_edges)
        rows = message(
            *(
                tree_map_only(Tensor, lambda x, at=at: sum_of_copies(graph, x, at, EDGE), given)  # type: ignore[misc]
                for given, at in zip(operands, (SRC, DST, EDGE), strict=True)
                if given is not None
            )
        )
        expect_tensor("what message returns", rows)
        if rows.shape[:1] != (graph.num_edges,):
            raise ValueError(
                f"message must return {graph.num_edges} rows, one for each edge, "
                f"got shape {list(rows.shape)}"
            )
        found = _fused(capture, graph, rows, names) if capture and names else None
        found = found or [
            ops.gspmm(graph, "copy_rhs", name, None, rows, ties="share") for name in names
        ]
        by_name = dict(zip(names, found, strict=True))
        out = (
            rows
            if reduce is None
            else by_name[reduce]
            if isinstance(reduce, str)
            else tuple(by_name[n] for n in reduce)
        )
    finally:
        if capture:
            _scope.pop(sys._getframe(), out)
    return out
