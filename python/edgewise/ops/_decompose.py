"""Reductions over groups of rows, in PyTorch's own operations, for devices with no back end."""

import torch
from torch import Tensor

from edgewise import _C
from edgewise.ops._operands import per_row, widened

SUM, MEAN, MAX, MIN = _C.REDUCE_SUM, _C.REDUCE_MEAN, _C.REDUCE_MAX, _C.REDUCE_MIN
REDUCERS = {"sum": SUM, "mean": MEAN, "max": MAX, "min": MIN}


# An NPU turns a request for float64 into float32, with a warning.
WITHOUT_DOUBLES = ("mps", "npu")
_PARTS = 64


def _group_sum(rows: Tensor, group: Tensor, groups: int) -> Tensor:
    """Adding one row at a time needs double precision, or else many partial sums."""
    if rows.device.type not in WITHOUT_DOUBLES:
        return rows.new_zeros((groups, *rows.shape[1:]), dtype=torch.float64).index_add(
            0, group, rows.double()
        )
    wide, parts = widened(rows), _parts(len(group), groups)
    partials = wide.new_zeros((groups * parts, *rows.shape[1:]))
    summed: Tensor = partials.index_add(0, _dealt(group, parts), wide)
    return summed.reshape(groups, parts, *rows.shape[1:]).sum(1)


def _parts(rows: int, groups: int) -> int:
    """They take no more memory than the rows, or than 2^16 of them."""
    return max(min(max(rows, 1 << 16) // max(groups, 1), _PARTS), 1)


def _dealt(group: Tensor, parts: int) -> Tensor:
    return group * parts + torch.arange(len(group), device=group.device) % parts


def _group_extreme(rows: Tensor, group: Tensor, groups: int, how: str, empty: float) -> Tensor:
    start = rows.new_full((groups, *rows.shape[1:]), empty)
    return start.scatter_reduce(0, per_row(group, rows).expand_as(rows), rows, how)


def spread(rows: Tensor, group: Tensor) -> Tensor:
    """`rows[group]`, in such a way that its gradient is summed as `_group_sum` does it."""
    wide: Tensor = widened(rows)
    if rows.requires_grad and rows.device.type in WITHOUT_DOUBLES:
        parts = _parts(len(group), len(rows))
        wide, group = wide.repeat_interleave(parts, 0), _dealt(group, parts)
    elif rows.requires_grad:
        wide = rows.double()
    return wide.index_select(0, group).to(widened(rows[:0]).dtype)


def won(select: Tensor, group: Tensor) -> Tensor:
    """Which elements each row won."""
    return select.index_select(0, group) == per_row(
        torch.arange(len(group), device=group.device), select
    )


def reduce(rows: Tensor, group: Tensor, groups: int, how: int) -> tuple[Tensor, Tensor | None]:
    """The result, not yet rounded to the inputs' dtype, and the winners of a max or min."""
    if how <= MEAN:
        total = _group_sum(rows, group, groups)
        if how == SUM:
            return total, None
        counts = _group_sum(rows.new_ones(len(group)), group, groups)
        return total / per_row(counts.clamp(min=1), total), None
    count = len(group)
    score = rows.detach() if how == MAX else -rows.detach()
    ids = per_row(torch.arange(count, device=group.device), rows).expand_as(rows)
    nan = score.isnan()
    best = _group_extreme(score.masked_fill(nan, -torch.inf), group, groups, "amax", -torch.inf)
    first_best = _group_extreme(
        ids.where(score == best[group], count), group, groups, "amin", count
    )
    first_nan = _group_extreme(ids.where(nan, count), group, groups, "amin", count)
    winners = first_nan.where(first_nan < count, first_best)
    padded = torch.cat([rows, rows.new_zeros((1, *rows.shape[1:]))])
    return padded.gather(0, winners), winners.where(winners < count, -1).int()


def softmax(logits: Tensor, group: Tensor, groups: int) -> Tensor:
    wide: Tensor = widened(logits)
    largest = _group_extreme(wide.detach(), group, groups, "amax", -torch.inf)
    powers = (wide - largest.masked_fill(largest == -torch.inf, 0)[group]).exp()
    sums = _group_sum(powers, group, groups)
    return (powers / sums.masked_fill(sums == 0, 1).index_select(0, group)).to(logits.dtype)
