"""Reductions and gathers over the ranges in the last dimension of `indptr`. `out` is replaced."""

import torch
from torch import Tensor

from edgewise import _tracing, ops
from edgewise.compat.torch_scatter._coo import gather_by_index, reduce_sorted
from edgewise.compat.torch_scatter._groups import broadcast, check_ids, check_out, in_python
from edgewise.compat.torch_scatter._scatter import extreme_by_index, reducer


def _checked(src: Tensor, indptr: Tensor, length: int | None) -> Tensor:
    """`indptr`, where none at all stands for no ranges."""
    check_ids("indptr", indptr)
    if not 1 <= indptr.dim() <= src.dim():
        raise ValueError(f"indptr must have from 1 to {src.dim()} dimensions, got {indptr.dim()}")
    if indptr.shape[-1] == 0:
        return indptr.new_zeros((*indptr.shape[:-1], 1))
    wrong = (indptr[..., 0] < 0).any() | (indptr.diff() < 0).any()
    if length is not None:
        wrong = wrong | (indptr[..., -1] > length).any()
    if _tracing.is_tracing():
        torch._assert_async(~wrong, "indptr must ascend, from at least 0 to at most the length")
    elif wrong:
        limit = "" if length is None else f" to at most {length}"
        raise ValueError(f"indptr must ascend, from at least 0{limit}")
    return indptr


def _range_of_each(indptr: Tensor, length: int) -> Tensor:
    """Counted from 1: range 0 is what precedes the first, and one more what follows the last."""
    places = torch.arange(length, dtype=indptr.dtype, device=indptr.device)
    places = places.expand(*indptr.shape[:-1], length).contiguous()
    return torch.searchsorted(indptr.contiguous(), places, right=True)


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result.contiguous()
    check_out(out, result)
    return out.copy_(result)


def _length(src: Tensor, indptr: Tensor) -> int | None:
    return src.shape[indptr.dim() - 1] if 1 <= indptr.dim() <= src.dim() else None


@in_python
def _reduce(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> Tensor:
    how, indptr = reducer(reduce), _checked(src, indptr, _length(src, indptr))
    dim, count = indptr.dim() - 1, indptr.shape[-1] - 1
    if dim == 0 and src.is_floating_point() and how != "mul" and not _tracing.is_tracing():
        start, stop = int(indptr[0]), int(indptr[-1])
        covered = src if stop - start == len(src) else src[start:stop]
        return _deliver(ops.segment_reduce(indptr.diff(), covered, how), out)
    index = _range_of_each(indptr, src.shape[dim])
    return _deliver(reduce_sorted(src, index, None, count + 2, how).narrow(dim, 1, count), out)


@in_python
def _extreme(src: Tensor, indptr: Tensor, out: Tensor | None, how: str) -> tuple[Tensor, Tensor]:
    indptr = _checked(src, indptr, _length(src, indptr))
    dim, count = indptr.dim() - 1, indptr.shape[-1] - 1
    index = _range_of_each(indptr, src.shape[dim])
    best, places = extreme_by_index(src, index, dim, None, count + 2, how)
    return _deliver(best.narrow(dim, 1, count), out), places.narrow(dim, 1, count).contiguous()


@in_python
def _gather(src: Tensor, indptr: Tensor, out: Tensor | None) -> Tensor:
    """A place that no range covers gets 0, or keeps what `out` has."""
    indptr = _checked(src, indptr, None if out is None else _length(out, indptr))
    dim, count = indptr.dim() - 1, indptr.shape[-1] - 1
    if src.shape[dim] != count:
        raise ValueError(f"src must have {count} entries along dim {dim}, got {src.shape[dim]}")
    length = out.shape[dim] if out is not None else _tracing.count_from(indptr - 1, "out")
    index = _range_of_each(indptr, length)
    covered = (index > 0) & (index <= count)
    if not _tracing.is_tracing() and covered.all():
        return gather_by_index(src, index - 1, out)
    padding = [0, 0] * (src.dim() - 1 - dim) + [1, 1]
    result = gather_by_index(torch.nn.functional.pad(src, padding), index, None)
    if out is not None:
        check_out(out, result)
        result = out.copy_(result.where(broadcast(covered, result, dim), out))
    return result


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return _gather(src, indptr, out)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    return _reduce(src, indptr, out, reduce)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return _reduce(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return _reduce(src, indptr, out, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, indptr, out, "min")


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, indptr, out, "max")


segment_add_csr = segment_sum_csr
