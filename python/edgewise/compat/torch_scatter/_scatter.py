"""Reductions by an index. With `out`, what it holds takes part in the reduction.

TorchScript can compile the public functions, which call back into Python for the work.
"""

from torch import Tensor

from edgewise.compat.torch_scatter._groups import check_out, divide, grouped, in_python

_REDUCERS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max", "mul": "mul"}


def reducer(name: str) -> str:
    if name not in _REDUCERS:
        raise ValueError(f"reduce must be one of {', '.join(_REDUCERS)}, got {name!r}")
    return _REDUCERS[name]


@in_python
def reduce_by_index(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str
) -> Tensor:
    how = reducer(reduce)
    if out is not None and how in ("min", "max"):
        return extreme_by_index(src, index, dim, out, dim_size, how)[0]
    groups = grouped(src, index, dim, out, dim_size)
    if out is None:
        return groups.restore(groups.reduce(groups.rows(src), how), groups.count)
    rows = groups.reduce(groups.rows(src), "mul" if how == "mul" else "sum")
    result = groups.restore(rows, groups.count)
    check_out(out, result)
    if how == "mean":
        return out.copy_(
            groups.restore(divide(groups.rows(out) + rows, groups.sizes(rows)), groups.count)
        )
    return out.mul_(result) if how == "mul" else out.add_(result)


@in_python
def extreme_by_index(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, how: str
) -> tuple[Tensor, Tensor]:
    groups = grouped(src, index, dim, out, dim_size)
    best, places = (groups.restore(t, groups.count) for t in groups.extreme(groups.rows(src), how))
    if out is None:
        return best, places
    check_out(out, best)
    better = (best > out if how == "max" else best < out) | (best.isnan() & ~out.isnan())
    better &= places < groups.length
    return out.copy_(best.where(better, out)), places.where(better, groups.length)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return reduce_by_index(src, index, dim, out, dim_size, reduce)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return reduce_by_index(src, index, dim, out, dim_size, "sum")


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return reduce_by_index(src, index, dim, out, dim_size, "mean")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return reduce_by_index(src, index, dim, out, dim_size, "mul")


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
