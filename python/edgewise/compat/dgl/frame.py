"""The features of one set of nodes or edges. No tensor is ever written in place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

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


class _Later:
    """Rows `ids` of `column`, for `device`, which are gathered when they are first read."""

    def __init__(self, column: Tensor | _Later, ids: Tensor, device: torch.device) -> None:
        if isinstance(column, _Later):
            ids, column = column.ids[ids.to(column.ids.device)], column.column
        self.column: Tensor = column
        self.ids: Tensor = ids
        self.device = device
        self._rows: Tensor | None = None

    def rows(self) -> Tensor:
        if self._rows is not None:
            return self._rows
        rows = _take(self.column, self.ids).to(self.device)
        # Rows that were read with gradients off must not stand in for those that need one.
        if rows.requires_grad == self.column.requires_grad and not rows.is_inference():
            self._rows = rows
        return rows


def _current(column: Tensor | _Later) -> Tensor | _Later:
    """Rows that have been gathered may since have been changed in place."""
    return column._rows if isinstance(column, _Later) and column._rows is not None else column


class Frame(MutableMapping[str, Tensor]):
    """Tensors by name, each with `num_rows` rows. This is what `g.ndata` and `g.edata` are."""

    def __init__(self, num_rows: int, device: torch.device) -> None:
        self.num_rows, self.device = num_rows, device
        self._columns: dict[str, Any] = {}  # each a Tensor or a _Later
        # By feature, and under None for the rest. Clones share it, so it is replaced, not changed.
        self._initializers: dict[str | None, Initializer] = {}

    def __getitem__(self, name: str) -> Tensor:
        column = self._columns[name]
        rows: Tensor = column.rows() if type(column) is _Later else column
        return rows

    def __contains__(self, name: object) -> bool:
        return name in self._columns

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
        return repr(dict(self))

    @property
    def schemes(self) -> dict[str, Scheme]:
        wholes = {name: t.column if type(t) is _Later else t for name, t in self._columns.items()}
        return {name: Scheme(tuple(t.shape[1:]), t.dtype) for name, t in wholes.items()}

    def set_initializer(self, initializer: Initializer, column: str | None = None) -> None:
        self._initializers = self._initializers | {column: initializer}

    def clone(self) -> Frame:
        return self._with(self.num_rows, self._columns.copy())

    def subframe(self, ids: Tensor) -> Frame:
        rows = {
            name: _Later(_current(t), ids, self.device).rows() for name, t in self._columns.items()
        }
        return self._with(len(ids), rows)

    def _later(self, ids: Tensor, label: str, labels: Tensor) -> Frame:
        """As `subframe`, but a feature is gathered when it is first read. `labels` are one more."""
        columns: Any = {
            name: _Later(_current(t), ids, self.device)
            for name, t in self._columns.items()
            if name != label
        }
        columns[label] = labels
        return self._with(ids.shape[0], columns)

    def to(self, device: torch.device, non_blocking: bool = False) -> Frame:
        moved = {
            name: _Later(t.column, t.ids, device)
            if isinstance(t, _Later)
            else t.to(device, non_blocking=non_blocking)
            for name, t in zip(self._columns, map(_current, self._columns.values()), strict=True)
        }
        frame = self._with(self.num_rows, moved)
        frame.device = device
        return frame

    def _with(self, num_rows: int, columns: dict[str, Any]) -> Frame:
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
        whole = self.get(name, rows)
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
        for name, like in {**self, **data}.items():
            if old:
                self._check_fits(name, like)
            head = self[name] if old and name in self else self._blank(name, like, 0, old)
            tail = data[name] if name in data else self._blank(name, like, old, new)
            columns[name] = torch.cat([head, tail]) if old else tail
        return self._with(new, columns)


def _joined(frames: Sequence[Frame], names: Iterable[str]) -> Frame:
    """Those features of the frames' rows in turn. A frame with no rows need not have them."""
    whole = Frame(sum(frame.num_rows for frame in frames), frames[0].device)
    parts = [frame for frame in frames if frame.num_rows] or frames[:1]
    for name in names:
        try:
            columns = [part[name] for part in parts]
        except KeyError:
            raise DGLError(f"some of the graphs or types lack the feature {name!r}") from None
        kinds = {(column.shape[1:], column.dtype) for column in columns}
        if len(kinds) > 1:
            raise DGLError(f"feature {name!r} must have one row shape and dtype, got {kinds}")
        whole._columns[name] = torch.cat(columns)
    return whole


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
