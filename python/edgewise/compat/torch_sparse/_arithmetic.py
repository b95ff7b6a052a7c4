"""Products, sums and reductions of sparse matrices."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from edgewise import ops
from edgewise.compat import _operators
from edgewise.compat.torch_scatter import scatter, segment_csr
from edgewise.compat.torch_sparse._matrix import Matrix
from edgewise.compat.torch_sparse._select import joined, masked_select_nnz
from edgewise.compat.torch_sparse.storage import ids_at
from edgewise.fusion._indices import Indices, Side, graph_of
from edgewise.graph import Graph


def product(graph: Graph, value: Tensor | None, other: Tensor, reduce: str) -> Tensor:
    """`other` is [..., columns, width]."""
    rows = other.movedim(max(other.dim() - 2, 0), 0)
    rows = rows if rows.is_floating_point() else rows.double()
    weights = None if value is None else value.to(other.dtype).to(rows.dtype)
    op = "copy_lhs" if value is None else "mul"
    out = ops.gspmm(graph, op, "sum" if reduce == "add" else reduce, rows, weights)
    return out.movedim(0, max(other.dim() - 2, 0)).to(other.dtype)


def matmul(src: Matrix, other: Any, reduce: str = "sum") -> Any:
    if isinstance(other, Tensor):
        return product(src.storage._pattern.graph, src.storage.value(), other, reduce)
    if reduce not in ("sum", "add"):
        raise NotImplementedError(f"two sparse matrices multiply only by a sum, got {reduce!r}")
    dtype = (src if src.has_value() else other).dtype()
    out = torch.sparse.mm(*(part.to_torch_sparse_coo_tensor(dtype) for part in (src, other)))
    return src.from_torch_sparse_coo_tensor(out, src.has_value() or other.has_value())


def _of_rows(reduce: str, rowptr: Tensor, col: Tensor, value: Any, other: Tensor) -> Tensor:
    """For PyG's `EdgeIndex`. The graph is known again by its ids."""
    indices = Indices(_of_rows)
    rows = Side(indices.find(ids_at(rowptr, len(col))), len(rowptr) - 1)
    graph = graph_of(Side(indices.find(col), other.shape[max(other.dim() - 2, 0)]), rows)
    return product(graph, value, other, reduce)


_operator = partial(_operators.operator, "torch_sparse", keys=_operators.DIFFERENTIABLE)
_ROWS, _CACHES = "Tensor rowptr, Tensor col, Tensor? value", "Tensor? colptr, Tensor? csr2csc"


@_operator(f"spmm_sum(Tensor? row, {_ROWS}, {_CACHES}, Tensor mat) -> Tensor")
def _sum(row: Any, rowptr: Tensor, col: Tensor, value: Any, *rest: Any) -> Tensor:
    return _of_rows("sum", rowptr, col, value, rest[-1])


@_operator(f"spmm_mean(Tensor? row, {_ROWS}, Tensor? rowcount, {_CACHES}, Tensor mat) -> Tensor")
def _mean(row: Any, rowptr: Tensor, col: Tensor, value: Any, *rest: Any) -> Tensor:
    return _of_rows("mean", rowptr, col, value, rest[-1])


def _extreme(reduce: str, *given: Any) -> tuple[Tensor, None]:
    """The original also says which entry won, which PyG does not ask."""
    return _of_rows(reduce, *given), None


for _reduce in ("min", "max"):
    _operator(f"spmm_{_reduce}({_ROWS}, Tensor mat) -> (Tensor, Tensor?)")(
        partial(_extreme, _reduce)
    )


def _reduction(reduce: str, src: Matrix, dim: int | None) -> Tensor:
    """Over the entries only."""
    values, dense = src._values(torch.float32), {"min": "amin", "max": "amax"}.get(reduce, reduce)
    dim = None if dim is None else range(src.dim())[dim]
    if dim == 0:
        return scatter(values, src.storage.col(), 0, None, src.sparse_size(1), reduce)
    if dim == 1:
        return segment_csr(values, src.storage.rowptr(), None, reduce)
    out: Tensor = getattr(values, dense)(*(() if dim is None else (dim - 1,)))
    return out


def reducer(reduce: str) -> Any:
    def reduced(src: Matrix, dim: int | None = None) -> Tensor:
        return _reduction(reduce, src, dim)

    return reduced


def _spread(src: Matrix, other: Tensor) -> Tensor:
    """A column or a row, at each entry."""
    if other.shape[:2] == (src.sparse_size(0), 1):
        return other[:, 0][src.storage.row()]
    if other.shape[:2] == (1, src.sparse_size(1)):
        return other[0][src.storage.col()]
    raise ValueError(
        f"other must have shape [{src.sparse_size(0)}, 1, ...] or [1, {src.sparse_size(1)}, ...], "
        f"got {list(other.shape)}"
    )


def _for_entries(src: Matrix, other: Tensor, layout: str | None) -> Tensor:
    return src.storage.in_row_order(other.expand(src.nnz(), *other.shape[1:]), layout)


def add_nnz(src: Matrix, other: Tensor, layout: str | None = None) -> Matrix:
    other = _for_entries(src, other, layout)
    return src.set_value(src._values() + other.to(src.dtype()) if src.has_value() else other + 1)


def mul_nnz(src: Matrix, other: Tensor, layout: str | None = None) -> Matrix:
    other = _for_entries(src, other, layout)
    return src.set_value(src._values() * other.to(src.dtype()) if src.has_value() else other)


def add(src: Matrix, other: Any) -> Matrix:
    """A column or a row is added to the entries only."""
    if isinstance(other, Tensor):
        return add_nnz(src, _spread(src, other))
    return joined([src, other]).coalesce()


def mul(src: Matrix, other: Any) -> Matrix:
    if isinstance(other, Tensor):
        return mul_nnz(src, _spread(src, other))
    both = joined([part.set_value(part._values()).coalesce() for part in (src, other)])
    codes, values = both.storage._pattern.codes(), both._values()
    return masked_select_nnz(
        both.set_value(values * values.roll(1, 0)), codes.diff(prepend=codes[:1] - 1) == 0
    )


def in_place(function: Any) -> Any:
    def changed(src: Matrix, *args: Any, **kwargs: Any) -> Matrix:
        src.storage = function(src, *args, **kwargs).storage
        return src

    return changed
