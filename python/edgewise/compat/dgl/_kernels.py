"""SpMM and SDDMM as DGL's callers expect them: copies take any dtype, and errors are DGLErrors."""

from typing import Any

import torch
from torch import Tensor

from edgewise import ops
from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.compat.torch_scatter import scatter
from edgewise.graph import Graph
from edgewise.ops._operands import autocasting, per_row

TARGETS = {"u": SRC, "v": DST, "e": EDGE}


def autocast(out: Tensor) -> Tensor:
    """On a GPU, and only there, DGL's operators give autocast's dtype."""
    if out.is_cuda and out.dtype is not torch.float64 and autocasting("cuda"):
        return out.to(torch.get_autocast_gpu_dtype())
    return out


def _whole_copy(graph: Graph, op: str, operands: Any, targets: str) -> Tensor | None:
    """The messages, if they are copies of what is not floating point."""
    side = op == "copy_rhs"
    x, target = operands[side], TARGETS.get(targets[side])
    if op not in ("copy_lhs", "copy_rhs") or not isinstance(x, Tensor) or target is None:
        return None
    if x.is_floating_point():
        return None
    if x.shape[:1] != (rows := graph._storage.count(target),):
        raise DGLError(f"the feature must have {rows} rows, got shape {list(x.shape)}")
    return x.clone() if target == EDGE else x[graph._storage.ends_on(x.device)[target]]


def sddmm(graph: Graph, op: str, lhs: Any, rhs: Any, lhs_target: str, rhs_target: str) -> Tensor:
    with _as_dgl_error:
        copies = _whole_copy(graph, op, (lhs, rhs), lhs_target + rhs_target)
        if copies is not None:
            return copies
        return autocast(ops.gsddmm(graph, op, lhs, rhs, lhs_target, rhs_target))


def spmm(graph: Graph, op: str, reduce: str, lhs: Any, rhs: Any) -> Tensor:
    """A sum of bools or of integers under 32 bits is int64, and a mean of integers is floating."""
    with _as_dgl_error:
        copies = _whole_copy(graph, op, (lhs, rhs), "ue")
        if copies is None:
            return autocast(ops.gspmm(graph, op, reduce, lhs, rhs))
        dst = graph._storage.ends_on(copies.device)[DST]
        if reduce not in ("sum", "mean"):
            return scatter(copies, dst, 0, None, graph.num_dst, reduce)
        narrow = not copies.is_complex() and (copies.element_size() < 4 or reduce == "mean")
        sums = scatter(copies.long() if narrow else copies, dst, 0, None, graph.num_dst, "sum")
        degrees = graph._storage.degrees(DST, sums.device).clamp(min=1)
        return sums if reduce == "sum" else sums / per_row(degrees, sums)
