"""Reductions by an index. With `out`, what it holds takes part in the reduction.

TorchScript can compile the public functions, which call back into Python for the work.
"""

import torch
from torch import Tensor

from edgewise.compat.torch_scatter._groups import Groups, check_out, grouped, in_python
from edgewise.ops._operands import widened

_REDUCERS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max", "mul": "mul"}


def reducer(name: str) -> str:
    if name not in _REDUCERS:
        raise ValueError(f"reduce must be one of {', '.join(_REDUCERS)}, got {name!r}")
    return _REDUCERS[name]


def reduce_groups(
    groups: Groups, src: Tensor, out: Tensor | None, reduce: str, rounding: str
) -> Tensor:
    """`rounding` is for the mean of integers: the original's scatters and segments differ in it."""
    how = reducer(reduce)
    if out is None and (how != "mean" or src.is_floating_point()):
        return groups.restore(groups.reduce(groups.rows(src), how), groups.count)
    if how in ("min", "max"):
        return _extreme(groups, src, out, how)[0]
    rows = groups.reduce(groups.rows(src), "mul" if how == "mul" else "sum")
    result = groups.restore(rows, groups.count)
    out = torch.zeros_like(result) if out is None else out
    check_out(out, result)
    if how != "mean":
        return out.mul_(result) if how == "mul" else out.add_(result)
    whole = not (src.is_floating_point() or src.is_complex())
    sums, sizes = widened(groups.rows(out)) + rows, groups.sizes(rows).clamp(min=1)
    return out.copy_(
        groups.restore(sums.div(sizes, rounding_mode=rounding if whole else None), groups.count)
    )


def _extreme(groups: Groups, src: Tensor, out: Tensor | None, how: str) -> tuple[Tensor, Tensor]:
    best, places = (groups.restore(t, groups.count) for t in groups.extreme(groups.rows(src), how))
    if out is None:
        return best, places
    check_out(out, best)
    better = (best > out if how == "max" else best < out) | (best.isnan() & ~out.isnan())
    better &= places < groups.length
    return out.copy_(best.where(better, out)), places.where(better, groups.length)


@in_python
def _reduce(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str
) -> Tensor:
    return reduce_groups(grouped(src, index, dim, out, dim_size), src, out, reduce, "floor")


@in_python
def extreme_by_index(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, how: str
) -> tuple[Tensor, Tensor]:
    return _extreme(grouped(src, index, dim, out, dim_size), src, out, how)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return _reduce(src, index, dim, out, dim_size, reduce)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return _reduce(src, index, dim, out, dim_size, "sum")


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return _reduce(src, index, dim, out, dim_size, "mean")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return _reduce(src, index, dim, out, dim_size, "mul")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return extreme_by_index(src, index, dim, out, dim_size, "min")


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return extreme_by_index(src, index, dim, out, dim_size, "max")


scatter_add = scatter_sum
