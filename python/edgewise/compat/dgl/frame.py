"""The features of one set of nodes or edges. No tensor is ever written in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import ops
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.init import zero_initializer

Initializer = Callable[[tuple[int, ...], torch.dtype, torch.device, slice], Tensor]


class Scheme(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


def _take(column: Tensor, ids: Tensor) -> Tensor:
    """Our gather where there is a gradient, for it is summed repeatably."""
    if column.requires_grad and column.is_floating_point():
        return ops.gather(column, ids)
    return column.index_select(0, ids)


class Frame(MutableMapping[str, Tensor]):
    """Tensors by name, each with `num_rows` rows. This is what `g.ndata` and `g.edata` are."""

    def __init__(self, num_rows: int, device: torch.device) -> None:
        self.num_rows, self.device = num_rows, device
        self._columns: dict[str, Tensor] = {}
        # By feature, and under None for the rest. Clones share it, so it is replaced, not changed.
        self._initializers: dict[str | None, Initializer] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._columns[name]

    def __setitem__(self, name: str, column: Tensor) -> None:
        self._check(name, column, self.num_rows)
        self._columns[name] = column

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(self._columns)

    @property
    def schemes(self) -> dict[str, Scheme]:
        return {name: Scheme(tuple(t.shape[1:]), t.dtype) for name, t in self._columns.items()}

    def set_initializer(self, initializer: Initializer, column: str | None = None) -> None:
        self._initializers = self._initializers | {column: initializer}

    def clone(self) -> Frame:
        return self._with(self.num_rows, self._columns.copy())

    def subframe(self, ids: Tensor) -> Frame:
        return self._with(len(ids), {name: _take(t, ids) for name, t in self._columns.items()})

    def to(self, device: torch.device, non_blocking: bool = False) -> Frame:
        moved = {name: t.to(device, non_blocking=non_blocking) for name, t in self._columns.items()}
        frame = self._with(self.num_rows, moved)
        frame.device = device
        return frame

    def _with(self, num_rows: int, columns: dict[str, Tensor]) -> Frame:
        frame = Frame(num_rows, self.device)
        frame._columns, frame._initializers = columns, self._initializers
        return frame

    def _check(self, name: str, column: object, rows: int) -> None:
        if not isinstance(column, Tensor):
            raise DGLError(f"feature {name!r} must be a tensor, got {type(column).__name__}")
        if column.dim() == 0 or column.shape[0] != rows:
            raise DGLError(
                f"feature {name!r} must have {rows} rows, got shape {list(column.shape)}"
            )
        if column.device != self.device:
            raise DGLError(
                f"feature {name!r} is on {column.device} and the graph on {self.device}: "
                "move one of them with to()"
            )

    def _check_fits(self, name: str, rows: Tensor) -> None:
        whole = self._columns.get(name, rows)
        if whole.shape[1:] != rows.shape[1:] or whole.dtype != rows.dtype:
            raise DGLError(
                f"feature {name!r} has {whole.dtype} rows of shape {list(whole.shape[1:])}, "
                f"got {rows.dtype} rows of shape {list(rows.shape[1:])}"
            )

    def _blank(self, name: str, like: Tensor, start: int, stop: int) -> Tensor:
        fill = self._initializers.get(name) or self._initializers.get(None) or zero_initializer
        return fill((stop - start, *like.shape[1:]), like.dtype, like.device, slice(start, stop))

    def _write(self, ids: Tensor | None, data: Mapping[str, Tensor]) -> None:
        """Sets those rows (for None, all) of every feature in `data`, or on an error of none."""
        written = {}
        for name, rows in data.items():
            self._check(name, rows, self.num_rows if ids is None else len(ids))
            if ids is None:
                written[name] = rows
                continue
            self._check_fits(name, rows)
            whole = self[name] if name in self else self._blank(name, rows, 0, self.num_rows)
            written[name] = whole.index_copy(0, ids, rows)
        self._columns.update(written)

    def _extended(self, count: int, data: Mapping[str, Tensor] | None) -> Frame:
        data, old, new = data or {}, self.num_rows, self.num_rows + count
        for name, rows in data.items():
            self._check(name, rows, count)
        columns = {}
        for name, like in (self._columns | dict(data)).items():
            if old:
                self._check_fits(name, like)
            head = self[name] if old and name in self else self._blank(name, like, 0, old)
            tail = data[name] if name in data else self._blank(name, like, old, new)
            columns[name] = torch.cat([head, tail]) if old else tail
        return self._with(new, columns)


class _Rows(Mapping[str, Tensor]):
    """Some rows of each feature, gathered only if that feature is read."""

    def __init__(self, columns: Mapping[str, Tensor], ids: Tensor) -> None:
        self._columns, self._ids = columns, ids
        self._gathered: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._gathered:
            self._gathered[name] = _take(self._columns[name], self._ids)
        return self._gathered[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))
