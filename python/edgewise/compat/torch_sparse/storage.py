"""A sparse matrix's entries, sorted by row and then by column."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from edgewise import _arrays
from edgewise.compat.torch_scatter import scatter
from edgewise.graph import Graph
from edgewise.ops._operands import lookup
from edgewise.typed import ids_in, inverse


def offsets_of(ids: Tensor, count: int) -> Tensor:
    """Where each number up to `count` starts among the sorted `ids`."""
    return torch.searchsorted(ids, torch.arange(count + 1, device=ids.device))


def ids_at(offsets: Tensor, total: int) -> Tensor:
    """The inverse of `offsets_of`."""
    return torch.repeat_interleave(offsets.diff(), output_size=total)


class Pattern:
    """Where the entries are. Matrices that differ only in their values share one."""

    def __init__(self, row: Tensor, col: Tensor, sizes: tuple[int, int]) -> None:
        self.row, self.col, self.sizes = row.contiguous(), col.contiguous(), sizes
        self.derived: dict[Any, Any] = {}

    @cached_property
    def rowptr(self) -> Tensor:
        with _arrays.ordinary():
            return offsets_of(self.row, self.sizes[0])

    @cached_property
    def by_column(self) -> tuple[Tensor, Pattern]:
        """The entries' order by column, and the transposed pattern."""
        with _arrays.ordinary():
            columns, order = self.col.sort(stable=True)
            return order, Pattern(columns, self.row[order], self.sizes[::-1])

    @cached_property
    def graph(self) -> Graph:
        """A row is a destination."""
        with _arrays.ordinary():
            return Graph(self.col, self.row, num_src=self.sizes[1], num_dst=self.sizes[0])

    def codes(self) -> Tensor:
        return self.row * self.sizes[1] + self.col

    def sorted(self) -> tuple[Pattern, Tensor | None]:
        """And each entry's old place, unless none has moved."""
        if not ((codes := self.codes())[1:] < codes[:-1]).any():
            return self, None
        order = codes.argsort(stable=True)
        return Pattern(self.row[order], self.col[order], self.sizes), order


def _size(name: str, ids: Tensor, given: int | None, trusted: bool) -> int:
    if ids.dtype is not torch.int64 or ids.dim() != 1:
        raise TypeError(f"{name} must be a list of int64, got {ids.dtype} {list(ids.shape)}")
    size = int(given) if given is not None else int(ids.max()) + 1 if len(ids) else 0
    if not trusted:
        ids_in(name, ids, size)
    return size


def _plain(ids: Any) -> Any:
    """PyG's `Index` would carry what it knows of itself into other tensors."""
    return ids.as_tensor() if hasattr(ids, "as_tensor") else ids


class SparseStorage:
    """Give `row` or `rowptr`. The other offsets, counts and orders are worked out on first need."""

    _pattern: Pattern
    _value: Tensor | None
    _csr2csc = None  # PyG looks here for an order to pass on, and can do without

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: Any = None,
        rowcount: Tensor | None = None,
        colptr: Tensor | None = None,
        colcount: Tensor | None = None,
        csr2csc: Tensor | None = None,
        csc2csr: Tensor | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        (rows, columns), (first, offsets, second) = (
            sparse_sizes or (None, None),
            map(_plain, (row, rowptr, col)),
        )
        if second is None or (first is None and offsets is None):
            raise ValueError("give col, and either row or rowptr")
        if first is None and (offsets[0] != 0 or offsets[-1] != len(second)):
            raise ValueError(f"rowptr must run from 0 to the {len(second)} entries")
        first = ids_at(offsets, len(second)) if first is None else first
        rows = len(offsets) - 1 if rows is None and offsets is not None else rows
        if len(first) != len(second):
            raise ValueError(f"row must have the {len(second)} entries of col, got {len(first)}")
        sizes = _size("row", first, rows, trust_data), _size("col", second, columns, trust_data)
        self._pattern = Pattern(first, second, sizes)
        self.set_value_(value)
        if not is_sorted:
            self._pattern, order = self._pattern.sorted()
            self._value = value if order is None or value is None else value[order]

    @classmethod
    def over(cls, pattern: Pattern, value: Tensor | None) -> SparseStorage:
        made = cls.__new__(cls)
        made._pattern = pattern
        return made.set_value_(value)

    def row(self) -> Tensor:
        return self._pattern.row

    def col(self) -> Tensor:
        return self._pattern.col

    def value(self) -> Tensor | None:
        return self._value

    def has_value(self) -> bool:
        return self._value is not None

    def rowptr(self) -> Tensor:
        return self._pattern.rowptr

    def colptr(self) -> Tensor:
        return self._pattern.by_column[1].rowptr

    def rowcount(self) -> Tensor:
        return self.rowptr().diff()

    def colcount(self) -> Tensor:
        return self.col().bincount(minlength=self.sparse_size(1))

    def csr2csc(self) -> Tensor:
        return self._pattern.by_column[0]

    def csc2csr(self) -> Tensor:
        return inverse(self.csr2csc())

    def sparse_sizes(self) -> tuple[int, int]:
        return self._pattern.sizes

    def sparse_size(self, dim: int) -> int:
        return self._pattern.sizes[dim]

    def in_row_order(self, values: Tensor, layout: str | None) -> Tensor:
        """Of a tensor that has a row for each entry."""
        if len(values) != len(self.col()):
            raise ValueError(f"value must have {len(self.col())} rows, got {list(values.shape)}")
        by_column = lookup("layout", {"coo": 0, "csr": 0, "csc": 1}, layout or "coo")
        return values[self.csc2csr()] if by_column else values

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        self._value = None if value is None else self.in_row_order(value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        return self.copy().set_value_(value, layout)

    def copy(self) -> SparseStorage:
        return self.over(self._pattern, self._value)

    __copy__ = copy

    def mapped(self, change: Any) -> SparseStorage:
        """With each of its tensors changed alike."""
        pattern = Pattern(change(self.row()), change(self.col()), self.sparse_sizes())
        return self.over(pattern, None if self._value is None else change(self._value))

    def clone(self) -> SparseStorage:
        return self.mapped(torch.clone)

    def is_coalesced(self) -> bool:
        return bool((self._pattern.codes().diff() > 0).all())

    def coalesce(self, reduce: str = "add") -> SparseStorage:
        if self.is_coalesced():
            return self
        codes, groups = self._pattern.codes().unique_consecutive(return_inverse=True)  # type: ignore[no-untyped-call]
        value = (
            None
            if self._value is None
            else scatter(self._value, groups, 0, None, len(codes), reduce)
        )
        width = self.sparse_size(1)
        return self.over(Pattern(codes // width, codes % width, self.sparse_sizes()), value)

    def __getstate__(self) -> dict[str, Any]:
        """The original's attributes, so that each opens the other's pickles."""
        caches = "_rowptr", "_rowcount", "_colptr", "_colcount", "_csr2csc", "_csc2csr"
        entries = {"_row": self.row(), "_col": self.col(), "_value": self._value}
        return dict.fromkeys(caches) | entries | {"_sparse_sizes": self.sparse_sizes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        given = (state[name] for name in ("_row", "_rowptr", "_col", "_value", "_sparse_sizes"))
        vars(self).update(vars(SparseStorage(*given, is_sorted=True)))  # type: ignore[misc]
