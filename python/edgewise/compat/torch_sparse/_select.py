"""Matrices made of the entries of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _arrays
from edgewise.compat.torch_sparse._matrix import Matrix
from edgewise.compat.torch_sparse.storage import Pattern, ids_at
from edgewise.typed import ids_in


def index_select_nnz(src: Matrix, idx: Tensor, layout: str | None = None) -> Matrix:
    places = src.storage.csr2csc()[idx] if layout == "csc" else idx
    row, col, _ = src.coo()
    return type(src)(
        row[places], None, col[places], src._at(places), src.sparse_sizes(), False, True
    )


def masked_select_nnz(src: Matrix, mask: Tensor, layout: str | None = None) -> Matrix:
    places, (row, col, _) = src.storage.in_row_order(mask, layout).nonzero()[:, 0], src.coo()
    return src._over(Pattern(row[places], col[places], src.sparse_sizes()), src._at(places))


def index_select(src: Matrix, dim: int, idx: Tensor) -> Matrix:
    dim = range(src.dim())[dim]
    if dim > 1:
        return src.set_value(src._values().index_select(dim - 1, idx))
    if dim == 1:
        return index_select(src.t(), 0, idx).t()
    size, rowptr = src.sparse_size(0), src.storage.rowptr()
    idx = ids_in("idx", idx.where(idx >= 0, idx + size).to(src.device()), size)
    offsets = torch.nn.functional.pad((rowptr[idx + 1] - rowptr[idx]).cumsum(0), (1, 0))
    row = ids_at(offsets, int(offsets[-1]))
    places = torch.arange(len(row), device=row.device) + (rowptr[idx] - offsets[:-1])[row]
    pattern = Pattern(row, src.storage.col()[places], (len(idx), src.sparse_size(1)))
    return src._over(pattern, src._at(places))


def masked_select(src: Matrix, dim: int, mask: Tensor) -> Matrix:
    if mask.shape != (src.size(dim),):
        raise ValueError(f"mask must have shape [{src.size(dim)}], got {list(mask.shape)}")
    return index_select(src, dim, mask.nonzero()[:, 0])


def narrow(src: Matrix, dim: int, start: int, length: int) -> Matrix:
    start = int(start) + (src.size(dim) if start < 0 else 0)
    return index_select(src, dim, torch.arange(start, start + int(length), device=src.device()))


def select(src: Matrix, dim: int, idx: int) -> Matrix:
    """The dimension stays, with size 1."""
    return narrow(src, dim, idx, 1)


def permute(src: Matrix, perm: Tensor) -> Matrix:
    return index_select(index_select(src, 0, perm), 1, perm)


def indexed(src: Matrix, index: Any) -> Matrix:
    """Each item selects along its own dimension."""
    items = list(index) if isinstance(index, tuple) else [index]
    for at in [at for at, item in enumerate(items) if item is ...][:1]:
        items[at : at + 1] = [slice(None)] * (src.dim() - len(items) + 1)
    for dim, item in enumerate(items):
        if not isinstance(item, slice):
            ids = torch.as_tensor(item, device=src.device()).reshape(-1)
            src = (
                masked_select(src, dim, ids)
                if ids.dtype is torch.bool
                else index_select(src, dim, ids.long())
            )
        elif item != slice(None):
            src = index_select(src, dim, torch.arange(src.size(dim), device=src.device())[item])
    return src


def remove_diag(src: Matrix, k: int = 0) -> Matrix:
    return masked_select_nnz(src, src.storage.col() - src.storage.row() != k)


def _with_diagonal(pattern: Pattern, k: int) -> tuple[Pattern, Tensor, int]:
    """And each entry's place among the old ones followed by the diagonal, and that one's length."""
    if k not in pattern.derived:
        with _arrays.ordinary():
            (rows, columns), device = pattern.sizes, pattern.row.device
            own = torch.arange(max(-k, 0), max(min(rows, columns - k), -k, 0), device=device)
            row, col = torch.cat([pattern.row, own]), torch.cat([pattern.col, own + k])
            kept = col - row != k
            kept[len(pattern.row) :] = True
            places = kept.nonzero()[:, 0]
            made, order = Pattern(row[places], col[places], pattern.sizes).sorted()
            pattern.derived[k] = made, places if order is None else places[order], len(own)
    found: tuple[Pattern, Tensor, int] = pattern.derived[k]
    return found


def set_diag(src: Matrix, values: Any = None, k: int = 0) -> Matrix:
    """A matrix without values stays so."""
    (pattern, places, count), old = _with_diagonal(src.storage._pattern, k), src.storage.value()
    if old is None:
        return src._over(pattern, None)
    new = torch.as_tensor(1 if values is None else values, dtype=old.dtype, device=old.device)
    return src._over(pattern, torch.cat([old, new.expand(count, *old.shape[1:])])[places])


def fill_diag(src: Matrix, fill_value: float, k: int = 0) -> Matrix:
    return set_diag(src, fill_value, k)


def get_diag(src: Matrix) -> Tensor:
    (row, col, _), values = src.coo(), src._values()
    diagonal = values.new_zeros(min(src.sparse_sizes()), *values.shape[1:])
    return diagonal.index_put((row[row == col],), values[row == col])


def joined(parts: Sequence[Matrix], along: Sequence[int] = ()) -> Matrix:
    """All their entries. They are in a row on the dimensions `along`, and overlap on others."""
    ends, sizes = [], []
    for dim in range(2):
        own, lists, start = [part.sparse_size(dim) for part in parts], [], 0
        for part, size in zip(parts, own, strict=True):
            lists.append((part.storage.row(), part.storage.col())[dim] + start)
            start += size if dim in along else 0
        ends.append(torch.cat(lists))
        sizes.append(max(start, *own))
    value = torch.cat([p._values() for p in parts]) if all(p.has_value() for p in parts) else None
    return type(parts[0])(ends[0], None, ends[1], value, sizes, 0 in along, True)


def cat(tensors: Sequence[Matrix], dim: Any) -> Matrix:
    """Along one dimension, or for (0, 1) down the diagonal."""
    dims = [range(tensors[0].dim())[d] for d in ([dim] if isinstance(dim, int) else dim)]
    if dims[0] < 2:
        return joined(tensors, dims)
    return tensors[0].set_value(torch.cat([part._values() for part in tensors], dims[0] - 1))


def to_symmetric(src: Matrix, reduce: str = "sum") -> Matrix:
    return joined([src, src.t()]).coalesce(reduce)
