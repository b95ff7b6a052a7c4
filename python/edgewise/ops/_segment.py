"""Groups of rows without a graph: by an index (scatter, gather) or by lengths (segments)."""

from __future__ import annotations

from typing import Any, Literal, overload

import torch
from torch import Tensor

from edgewise._arrays import as_count
from edgewise.ops import _compose, _library
from edgewise.ops._compose import MAX, MEAN, REDUCERS, SUM
from edgewise.ops._primitive import Attrs, Primitive, Tensors, lookup, per_row, widened


def group_of_rows(groups: Tensor, indexed: bool, count: int, rows: int) -> Tensor:
    """For the compositions: each of `rows` rows' group, checked as the kernels check it."""
    name, bound = ("index", count) if indexed else ("lengths", rows + 1)
    if not torch.compiler.is_compiling():
        for position in ((groups < 0) | (groups >= bound)).nonzero()[:1].flatten().tolist():
            raise ValueError(
                f"{name}[{position}] must be in [0, {bound}), got {int(groups[position])}"
            )
        if not indexed and int(groups.sum()) != rows:
            raise ValueError(f"lengths must add up to the {rows} rows, got {int(groups.sum())}")
    return groups.long() if indexed else torch.repeat_interleave(groups.long(), output_size=rows)


class _Grouped(Primitive):
    opposite: _Grouped

    def __init__(self, name: str, *, indexed: bool, attrs: str, outputs: int) -> None:
        inputs = f"Tensor value, Tensor {'index' if indexed else 'lengths'}, Tensor? select"
        super().__init__(name, on_graph=False, attrs=attrs, inputs=inputs, outputs=outputs)
        self.indexed = indexed
        _library.register(self)


class _Reduce(_Grouped):
    """The attributes are the number of groups (segments ignore it) and the reducer."""

    kept_outputs = 2

    def allocate(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        value, groups, _ = inputs
        out = value.new_empty((attrs[0] if self.indexed else groups.shape[0], *value.shape[1:]))
        return out, torch.empty_like(out, dtype=torch.int32) if attrs[1] >= MAX else None

    def compose(self, graph: Any, attrs: Attrs, wanted: int, inputs: Tensors) -> Tensors:
        value, groups, _ = inputs
        count = attrs[0] if self.indexed else groups.shape[0]
        group = group_of_rows(groups, self.indexed, count, value.shape[0])
        out, winners = _compose.reduce(widened(value), group, count, attrs[1])
        return out.to(value.dtype), winners

    def keep(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return (inputs[1], outputs[1] if attrs[1] >= MAX else inputs[2]), inputs[0].shape[0]

    def backward(
        self, graph: Any, attrs: Attrs, kept: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        grad, counts = grads[0], kept[0]
        if attrs[1] == MEAN:
            wide = widened(grad)
            if self.indexed:
                counts = self(
                    None, (attrs[0], SUM), 1, wide.new_ones(1).expand(note), kept[0], None
                )[0]
            grad = (wide / per_row(counts.clamp(min=1), wide)).to(grad.dtype)
        return self.opposite(None, (note,), 1, grad, *kept)[0], None, None


class _Spread(_Grouped):
    """The attribute is the number of rows to make (gather ignores it)."""

    def allocate(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        value, groups, _ = inputs
        return (value.new_empty((groups.shape[0] if self.indexed else attrs[0], *value.shape[1:])),)

    def compose(self, graph: Any, attrs: Attrs, wanted: int, inputs: Tensors) -> Tensors:
        value, groups, _ = inputs
        group = group_of_rows(groups, self.indexed, value.shape[0], attrs[0])
        return (_compose.spread(value, group).to(value.dtype),)

    def keep(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return inputs[1:], inputs[0].shape[0]

    def backward(
        self, graph: Any, attrs: Attrs, kept: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        return self.opposite(None, (note, SUM), 1, grads[0], *kept)[0], None, None


def _pair(reduce: str, spread: str, *, indexed: bool) -> tuple[_Grouped, _Grouped]:
    down = _Reduce(reduce, indexed=indexed, attrs="SymInt num_rows, int reduce", outputs=2)
    up = _Spread(spread, indexed=indexed, attrs="SymInt num_rows", outputs=1)
    down.opposite, up.opposite = up, down
    return down, up


_scatter, _gather = _pair("scatter", "gather", indexed=True)
reduce_segments, expand_segments = _pair("segment_reduce", "segment_expand", indexed=False)


@overload
def scatter(
    value: Tensor,
    index: Tensor,
    num_rows: int,
    reduce: str = ...,
    *,
    return_winners: Literal[False] = ...,
) -> Tensor: ...
@overload
def scatter(
    value: Tensor, index: Tensor, num_rows: int, reduce: str = ..., *, return_winners: Literal[True]
) -> tuple[Tensor, Tensor]: ...
def scatter(
    value: Tensor,
    index: Tensor,
    num_rows: int,
    reduce: str = "sum",
    *,
    return_winners: bool = False,
) -> Any:
    """Row `r` is the sum, mean, max or min of the `value[i]` with `index[i] == r`, or 0 if none.

    `return_winners`, for max and min, also gives the lowest such `i` that each element came from,
    or -1, in the index's dtype.
    """
    how = lookup("reduce", REDUCERS, reduce)
    if return_winners and how < MAX:
        raise ValueError(f"return_winners needs reduce to be max or min, got {reduce!r}")
    if not torch.compiler.is_compiling() and not isinstance(num_rows, torch.SymInt):
        num_rows = as_count("num_rows", num_rows)
    out, winners = _scatter(None, (num_rows, how), 3 if return_winners else 1, value, index, None)
    return (out, winners.to(index.dtype)) if return_winners else out


def gather(value: Tensor, index: Tensor) -> Tensor:
    """The rows `value[index]`. Its gradient is a scattered sum, and so is repeatable."""
    out: Tensor = _gather(None, (0,), 1, value, index, None)[0]
    return out


def segment_reduce(lengths: Tensor, value: Tensor, reducer: str = "sum") -> Tensor:
    """The sum, mean, max or min of each consecutive run of rows; 0 for a run of length 0."""
    attrs = (0, lookup("reducer", REDUCERS, reducer))
    out: Tensor = reduce_segments(None, attrs, 1, value, lengths, None)[0]
    return out
