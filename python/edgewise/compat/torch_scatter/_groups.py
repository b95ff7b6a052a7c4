"""Any `dim` and any broadcast index, brought to the kernels' form: rows, and a group for each."""

import math
from typing import TypeVar

import torch
from torch import Tensor

from edgewise import _tracing, ops
from edgewise.ops._operands import per_row
from edgewise.ops._primitive import expect_tensor

F = TypeVar("F")


def in_python(function: F) -> F:
    """For TorchScript, where there is one, to call as it is. torch_sparse compiles its callers."""
    return torch.jit.ignore(function) if hasattr(torch.jit, "ignore") else function  # type: ignore[no-untyped-call]


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`. One dimension lies along `dim`; more are the leading ones."""
    if src.dim() == 1:
        src = src.reshape([1] * (dim + other.dim() if dim < 0 else dim) + [src.size(0)])
    return src.reshape(list(src.shape) + [1] * (other.dim() - src.dim())).expand_as(other)


def check_ids(name: str, ids: Tensor) -> None:
    expect_tensor(name, ids)
    if ids.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be int32 or int64, got {ids.dtype}")


def _guards_strides() -> bool:
    """torch.compile traces again for other strides. An export or `make_fx` serves them all."""
    exporting = getattr(torch.compiler, "is_exporting", None)
    return torch.compiler.is_dynamo_compiling() and exporting is not None and not exporting()


def _first(index: Tensor, where: Tensor) -> int:
    return int(_tracing.unwrapped(index)[_tracing.unwrapped(where)][0])


class Groups:
    """The elements of a tensor such as `like` that share an index along `dim`.

    The dimensions along which the index varies are folded into the rows, each slice with `count`
    groups of its own. The others stay as columns, so the usual index is passed on as it is.
    """

    def __init__(self, like: Tensor, index: Tensor, dim: int, count: int | None) -> None:
        expect_tensor("src", like)
        check_ids("index", index)
        rank = like.dim()
        if not -rank <= dim < rank:
            raise IndexError(f"dim must be in [{-rank}, {rank}), got {dim}")
        self.dim = dim = dim % rank
        self.length = like.shape[dim]
        self.count = _tracing.count_from(index, "dim_size") if count is None else count
        self.outer: list[int] = []
        if index.shape != (self.length,):
            index = self._folded(like, index)
        self.index = index
        inner = [d for d in range(rank) if d != dim and d not in self.outer]
        self.order = [*self.outer, dim, *inner]
        self.slices = [like.shape[d] for d in self.outer]
        self.total = math.prod(self.slices) * self.count

    def _folded(self, like: Tensor, index: Tensor) -> Tensor:
        try:
            wide = broadcast(index, like, self.dim)
        except RuntimeError:
            raise ValueError(
                f"index must broadcast to shape {list(like.shape)} along dim {self.dim}, "
                f"got shape {list(index.shape)}"
            ) from None
        others = [d for d in range(like.dim()) if d != self.dim]
        if _tracing.is_tracing() and not _guards_strides():
            given = (1,) * self.dim + index.shape if index.dim() == 1 else index.shape
            varies = [d < len(given) and given[d] != 1 for d in range(like.dim())]
        else:
            varies = [like.shape[d] > 1 and wide.stride(d) != 0 for d in range(like.dim())]
        self.outer = [d for d in others if like.shape[d] == 0 or varies[d]]
        varying = (*self.outer, self.dim)
        index = wide[tuple(slice(None) if d in varying else slice(1) for d in range(like.dim()))]
        slices = math.prod([like.shape[d] for d in self.outer])
        index = index.movedim(self.dim, -1).reshape(slices, self.length)
        if self.outer:
            self.check(index)  # or one slice's bad index would land in the next
            index = index.to(torch.int64, copy=True, memory_format=torch.contiguous_format)
            index = index + self.count * torch.arange(slices, device=index.device)[:, None]
        return index.flatten()

    def check(self, index: Tensor, count: int | None = None) -> None:
        count = self.count if count is None else count
        outside = (index < 0) | (index >= count)
        if _tracing.is_tracing():
            torch._assert_async(~outside.any(), "index must be in [0, dim_size)")
        elif _tracing.unwrapped(outside).any():
            raise ValueError(f"index must be in [0, {count}), got {_first(index, outside)}")

    def rows(self, tensor: Tensor) -> Tensor:
        if self.dim == 0 and not self.outer:
            return tensor
        return tensor.permute(self.order).flatten(0, len(self.outer))

    def restore(self, rows: Tensor, length: int) -> Tensor:
        """The inverse of `rows`, for a tensor with `length` entries along `dim`."""
        if self.dim == 0 and not self.outer:
            return rows
        back = [self.order.index(d) for d in range(len(self.order))]
        return torch.unflatten(rows, 0, (*self.slices, length)).permute(back).contiguous()

    def sizes(self, like: Tensor) -> Tensor:
        """Each group's number of rows, shaped to broadcast over `like`."""
        ones = self.index.new_ones((), dtype=torch.int64).expand(self.index.shape)
        return per_row(ones.new_zeros(self.total).index_add(0, self.index, ones), like)

    def spread(self, grouped: Tensor) -> Tensor:
        if grouped.is_floating_point():
            return ops.gather(grouped, self.index)
        self.check(self.index, self.total)
        return grouped.index_select(0, self.index)

    def reduce(self, rows: Tensor, how: str) -> Tensor:
        """An empty group gives 0, or 1 for "mul". Only floats have a "mean"."""
        if rows.is_floating_point() and how != "mul":
            return ops.scatter(rows, self.index, self.total, how)
        self.check(self.index, self.total)
        start = rows.new_full((self.total, *rows.shape[1:]), int(how == "mul"))
        if how == "sum":
            return start.index_add(0, self.index, rows)
        index = per_row(self.index.long(), rows).expand_as(rows)
        name = {"mul": "prod", "max": "amax", "min": "amin"}[how]
        return start.scatter_reduce(0, index, rows, name, include_self=how == "mul")

    def extreme(self, rows: Tensor, how: str) -> tuple[Tensor, Tensor]:
        """The max or min, and the first place along `dim` that has it, or `length` if none."""
        if rows.is_floating_point():
            best, winners = ops.scatter(rows, self.index, self.total, how, return_winners=True)
        else:
            best, none = self.reduce(rows, how), rows.shape[0]
            places = per_row(torch.arange(none, device=rows.device), rows)
            winners = self.reduce(places.where(rows == self.spread(best), none), "min")
            winners = winners.where(self.sizes(best) > 0, -1)
        places = winners.long() % max(self.length, 1) if self.outer else winners.long()
        return best, places.masked_fill(winners < 0, self.length)


def check_out(out: Tensor, result: Tensor) -> None:
    if out.shape != result.shape or out.dtype != result.dtype:
        raise ValueError(
            f"out must be {result.dtype} of shape {list(result.shape)}, "
            f"got {out.dtype} of shape {list(out.shape)}"
        )


def grouped(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> Groups:
    """`out`, if given, decides the number of groups."""
    return Groups(src, index, dim, dim_size if out is None else out.size(dim))
