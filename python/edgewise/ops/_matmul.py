"""Typed products: each row times its type's matrix."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from edgewise import _tracing
from edgewise.ops._operands import promoted, widened
from edgewise.ops._primitive import Attrs, Tensors
from edgewise.ops._routes import Differentiable
from edgewise.ops._segment import group_of_rows


class _Typed(Differentiable):
    """Of a, b and the types. A product and its outer product are each other's gradient."""

    product: _Product
    outer: _Outer

    def types_of(self, inputs: Tensors, count: int) -> Tensor:
        return group_of_rows(
            inputs[2], "index" in self.descriptor.inputs, count, inputs[0].shape[0]
        )


def _by_type(types: Tensor, count: int) -> tuple[Tensor, list[int]]:
    """The rows in the order of their types, and how many each type has."""
    return types.argsort(stable=True), types.bincount(minlength=count).tolist()


class _Product(_Typed):
    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        a, b, types = widened(inputs[0]), widened(inputs[1]), self.types_of(inputs, len(inputs[1]))
        if _tracing.is_tracing() or not len(b):
            out = (a[..., None, :] @ b[types])[..., 0, :]
        else:
            order, counts = _by_type(types, len(b))
            runs = zip(a[order].movedim(0, -2).split(counts, -2), b, strict=True)
            out = torch.cat([(run @ matrix).movedim(-2, 0) for run, matrix in runs])[
                order.argsort()
            ]
        return (out.to(inputs[0].dtype),)

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        a, b, types = saved
        by_a = self(None, (), grads[0], b.mT, types)[0] if needs[0] else None
        by_b = self.outer(None, (b.shape[0],), a, grads[0], types)[0] if needs[1] else None
        return by_a, by_b, None


class _Outer(_Typed):
    """For each type, the sum of its rows' outer products. The attribute is the number of types."""

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        a, b, types = widened(inputs[0]), widened(inputs[1]), self.types_of(inputs, attrs[0])
        out = a.new_zeros(attrs[0], *a.shape[1:], b.shape[-1])
        return (out.index_add(0, types, a[..., None] * b[..., None, :]).to(inputs[0].dtype),)

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        a, b, types = saved
        by_a = self.product(None, (), b, grads[0].mT, types)[0] if needs[0] else None
        by_b = self.product(None, (), a, grads[0], types)[0] if needs[1] else None
        return by_a, by_b, None


def _pair(product: str, outer: str) -> _Product:
    made = _Product(product)
    made.outer = _Outer(outer)
    made.outer.product = made
    return made


by_lengths, by_index = _pair("segment_mm", "segment_outer"), _pair("gather_mm", "scatter_outer")


def segment_mm(a: Tensor, b: Tensor, seglen_a: Tensor) -> Tensor:
    """Multiplies each consecutive run of the rows of `a` by its own matrix of `b`.

    Args:
        a: The rows, `[rows, in]`, or with heads `[rows, heads, in]`.
        b: A matrix for each run, `[types, in, out]`. With heads it is `[types, heads, in, out]`,
            and each head has its own matrices.
        seglen_a: The runs' lengths, as integers, `[types]`. They must add up to `rows`. They may be
            on the CPU when the rest is not.

    Returns:
        The products, `[rows, out]`, or with heads `[rows, heads, out]`.

    Examples:
        >>> a, b = torch.randn(5, 8), torch.randn(2, 8, 16)
        >>> ew.ops.segment_mm(a, b, torch.tensor([3, 2])).shape
        torch.Size([5, 16])
    """
    if isinstance(a, Tensor) and isinstance(seglen_a, Tensor):
        seglen_a = seglen_a.to(a.device)
    out: Tensor = by_lengths(None, (), *promoted((a, b)), seglen_a)[0]
    return out


def gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Tensor:
    """Multiplies each row by its type's matrix, so that row `i` is `a[i] @ b[idx_b[i]]`.

    Args:
        a: The rows, `[rows, in]`, or with heads `[rows, heads, in]`.
        b: A matrix for each type, `[types, in, out]`. With heads it is `[types, heads, in, out]`,
            and each head has its own matrices.
        idx_b: Each row's type, from 0 to `types - 1`, `[rows]`. They may come in any order.

    Returns:
        The products, `[rows, out]`, or with heads `[rows, heads, out]`.

    Examples:
        >>> a, b = torch.randn(3, 8), torch.randn(2, 8, 16)
        >>> ew.ops.gather_mm(a, b, idx_b=torch.tensor([1, 0, 1])).shape
        torch.Size([3, 16])
    """
    out: Tensor = by_index(None, (), *promoted((a, b)), idx_b)[0]
    return out
