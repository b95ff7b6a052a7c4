"""Softmax, log-sum-exp and standard deviation within groups. 16-bit values are rounded once."""

import torch
from torch import Tensor

from edgewise import ops
from edgewise.compat.torch_scatter._groups import Groups, check_out, grouped, in_python
from edgewise.graph import Graph
from edgewise.ops._operands import widened


def _floats(groups: Groups, src: Tensor) -> Tensor:
    if not src.is_floating_point():
        raise ValueError(f"src must have a floating-point dtype, got {src.dtype}")
    return groups.rows(src)


def _shift(largest: Tensor) -> Tensor:
    """What to subtract before exp. It cancels, so it needs no gradient."""
    return largest.detach().nan_to_num(0, 0, 0)


def _log(sums: Tensor, eps: float) -> Tensor:
    """0, with no gradient, for a group that is empty or all -inf."""
    return (sums + eps).masked_fill(sums == 0, 1).log()


@in_python
def _softmax(src: Tensor, index: Tensor, dim: int, dim_size: int | None) -> Tensor:
    groups = Groups(src, index, dim, dim_size)
    rows = _floats(groups, src)
    groups.check(groups.index, groups.total)
    star = Graph(torch.zeros_like(groups.index), groups.index, num_src=1, num_dst=groups.total)
    return groups.restore(ops.edge_softmax(star, rows), groups.length)


@in_python
def _log_softmax(src: Tensor, index: Tensor, dim: int, eps: float, dim_size: int | None) -> Tensor:
    groups = Groups(src, index, dim, dim_size)
    rows = widened(_floats(groups, src))
    rows = rows - groups.spread(_shift(groups.reduce(rows.detach(), "max")))
    sums = groups.reduce(rows.exp(), "sum")
    # As in dense PyTorch, +inf spoils its whole group.
    logs = _log(sums, eps).masked_fill(sums.isinf(), torch.nan)
    return groups.restore((rows - groups.spread(logs)).to(src.dtype), groups.length)


def _start(groups: Groups, out: Tensor | None, like: Tensor, src: Tensor, empty: float) -> Tensor:
    """What `out` holds, as wide rows of its own."""
    if out is None:
        return like.new_full((), empty)
    check_out(out, groups.restore(like.detach(), groups.count).to(src.dtype))
    return groups.rows(out).to(like.dtype, copy=True)


def _finish(groups: Groups, rows: Tensor, src: Tensor, out: Tensor | None) -> Tensor:
    result = groups.restore(rows.to(src.dtype), groups.count)
    return result if out is None else out.copy_(result)


@in_python
def _logsumexp(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, eps: float
) -> Tensor:
    groups = grouped(src, index, dim, out, dim_size)
    rows = widened(_floats(groups, src))
    largest = groups.reduce(rows.detach(), "max")
    start = _start(groups, out, largest, src, -torch.inf)
    if out is not None:
        largest = torch.maximum(largest, start).where(groups.sizes(largest) > 0, start)
    shift = _shift(largest)
    sums = groups.reduce((rows - groups.spread(shift)).exp(), "sum") + (start - shift).exp()
    # The logarithm of nothing but -inf is -inf. An empty group, with no `out`, gives 0.
    nothing = largest == -torch.inf
    return _finish(groups, (_log(sums, eps) + shift).masked_fill(nothing, -torch.inf), src, out)


@in_python
def _std(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, unbiased: bool
) -> Tensor:
    groups = grouped(src, index, dim, out, dim_size)
    rows = widened(_floats(groups, src))
    squares = groups.reduce((rows - groups.spread(groups.reduce(rows, "mean"))).square(), "sum")
    squares = squares + _start(groups, out, squares, src, 0)
    # torch_scatter adds this much to the count, and trained models have seen its results.
    variance = squares / (
        (groups.sizes(squares) - int(unbiased)).clamp(min=1).to(rows.dtype) + 1e-6
    )
    # The root has no slope at 0. Dense PyTorch gives that a gradient of 0.
    constant = variance == 0
    return _finish(
        groups, variance.masked_fill(constant, 1).sqrt().masked_fill(constant, 0), src, out
    )


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    return _softmax(src, index, dim, dim_size)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    return _log_softmax(src, index, dim, eps, dim_size)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    return _logsumexp(src, index, dim, out, dim_size, eps)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    return _std(src, index, dim, out, dim_size, unbiased)
