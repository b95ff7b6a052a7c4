"""Reductions and gathers along the last dimension of a sorted index."""

from torch import Tensor

from edgewise.compat.torch_scatter._groups import Groups, check_out, grouped, in_python
from edgewise.compat.torch_scatter._scatter import extreme_by_index, reduce_groups


@in_python
def gather_by_index(src: Tensor, index: Tensor, out: Tensor | None) -> Tensor:
    dim = index.dim() - 1
    if not 0 <= dim < src.dim():
        raise ValueError(f"index must have from 1 to {src.dim()} dimensions, got {index.dim()}")
    shape = (*src.shape[:dim], index.shape[dim], *src.shape[dim + 1 :])
    groups = Groups(src.new_empty(()).expand(shape), index, dim, src.shape[dim])
    result = groups.restore(groups.spread(groups.rows(src)), groups.length)
    if out is not None:
        check_out(out, result)
    return result if out is None else out.copy_(result)


@in_python
def reduce_sorted(
    src: Tensor, index: Tensor, out: Tensor | None, dim_size: int | None, reduce: str
) -> Tensor:
    groups = grouped(src, index, index.dim() - 1, out, dim_size)
    return reduce_groups(groups, src, out, reduce, "trunc")


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    return gather_by_index(src, index, out)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return reduce_sorted(src, index, out, dim_size, reduce)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return reduce_sorted(src, index, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return reduce_sorted(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return extreme_by_index(src, index, index.dim() - 1, out, dim_size, "min")


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return extreme_by_index(src, index, index.dim() - 1, out, dim_size, "max")


segment_add_coo = segment_sum_coo
