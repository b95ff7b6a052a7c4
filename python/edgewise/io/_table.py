"""Columns of cells, from text, Parquet or a workbook alike. Arrow holds them, and converts them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from edgewise.io import _numbers
from edgewise.io._data import Array, extra
from edgewise.io._words import listed, quoted


def plain(title: str) -> str:
    """A column's name, whatever its case and punctuation."""
    return re.sub(r"[\W_]", "", title).casefold()


@dataclass
class Table:
    # Each column is a list of pieces: Arrow's strings, or its numbers where that loses nothing.
    columns: list[list[Any]]
    header: Sequence[str] | None
    notes: list[str]
    where: Callable[[int], str] = lambda row: f"row {row + 1}"
    decimal: str | None = None
    # Whether 1.234 may be a thousand and more, as where the separator is a semicolon.
    doubts_points: bool = False
    comments: Sequence[str] = field(default=())

    @property
    def width(self) -> int:
        return len(self.columns)

    def name(self, column: int) -> str:
        """What an option would call it."""
        name = self.header[column] if self.header else ""
        return name if name and list(self.header or ()).count(name) == 1 else str(column + 1)

    def title(self, column: int) -> str:
        name = self.header[column] if self.header else ""
        return f"column {quoted(name) if name else column + 1}"

    def column(self, option: str, given: str | int) -> int:
        """By name, or else by position from 1."""
        header = list(self.header or ())
        for names, name in ((header, given), (list(map(plain, header)), plain(str(given)))):
            if isinstance(given, str) and names.count(str(name)) == 1:
                return names.index(str(name))
        if str(given).isdecimal() and 1 <= int(given) <= self.width:
            return int(given) - 1
        choices = f"one of {listed(header)} or " if header else ""
        raise ValueError(
            f"{option} must give {choices}a position from 1 to {self.width}, got {given!r}"
        )

    def is_text(self, column: int) -> bool:
        return all(piece.type == "string" for piece in self.columns[column])

    def is_float32(self, column: int) -> bool:
        return {piece.type for piece in self.columns[column]} == {extra("pyarrow").float32()}

    def text(self, column: int) -> Any:
        pieces = [piece.cast("string").fill_null("") for piece in self.columns[column]]
        return extra("pyarrow").chunked_array(pieces, "string")

    def row(self, row: int) -> list[str]:
        for at, size in enumerate(map(len, self.columns[0])):
            if row < size:
                return [column[at][row].cast("string").as_py() or "" for column in self.columns]
            row -= size
        raise IndexError(row)

    def refuse(self, bad: Array, column: int, must: str) -> None:
        """Raises for the first cell of the column that is `bad`, if there is one."""
        if bad.any():
            word = self.text(column)[row := int(bad.argmax())].as_py()
            got = quoted(word) if word else "nothing"
            raise ValueError(f"{self.where(row)}: {self.title(column)} must {must}, got {got}")

    def _cast(self, column: int) -> Array | None:
        """The usual case: plain numbers throughout, whose first cells show their decimal mark."""
        pieces, compute = self.columns[column], extra("pyarrow.compute")
        if self.is_float32(column):
            return np.asarray(extra("pyarrow").chunked_array(pieces))
        if self.doubts_points and any(piece.type == "string" for piece in pieces):
            cells = self.text(column)
            marks = {m for m in ".," if compute.any(compute.match_substring(cells, m)).as_py()}
            sure = {self.decimal} if self.decimal else _sure_marks(*_numbers.readings(cells[:200]))
            if len(marks) > 1 or (marks and marks != sure):
                return None
            pieces = compute.replace_substring(cells, ",", ".").chunks
        with contextlib.suppress(ValueError, NotImplementedError):
            cast = (piece.cast("float64", safe=False) for piece in pieces)
            return np.concatenate([piece.to_numpy(zero_copy_only=False) for piece in cast])
        return None

    def is_numeric(self, column: int) -> bool:
        """By majority, so that a slip in a column of numbers is an error and does not hide it."""
        first = self.columns[column][0]
        if first.type == "float" and first.null_count < len(first):
            return True
        if (values := self._cast(column)) is not None:
            return not np.isnan(values).all()
        cells = self.text(column)
        numbers = np.logical_or(*_numbers.readings(cells)).sum()
        return bool(numbers and 2 * numbers >= len(cells) - _numbers.missing(cells).sum())

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that some column leaves no doubt about."""
        texts = [at for at in range(self.width) if self.columns[at] and self.is_text(at)]
        pairs = [_numbers.readings(self.text(at)) for at in texts if self.is_numeric(at)]
        return {mark for pair in pairs for mark in _sure_marks(*pair)}

    def numbers(self, column: int) -> Array:
        """Floats, with NaN for a missing cell. Any other that is no finite number is an error."""
        values, must = self._cast(column), "be a finite number such as 1234.5"
        if values is None:
            cells = self.text(column)
            point, comma = _numbers.readings(cells)
            marks = {self.decimal} if self.decimal else _sure_marks(point, comma) or self._marks
            if len(marks) != 1:
                doubted = r".*[.,].*" if self.doubts_points else r".*,.*"
                for row in np.flatnonzero(point & comma & _numbers.matches(cells, doubted))[:1]:
                    raise ValueError(
                        f"{self.where(row)}: {self.title(column)} is unclear: give --decimal . or "
                        f"--decimal , for the mark in {quoted(cells[row].as_py())} may be a "
                        "decimal one, or stand between thousands"
                    )
            mark = "," if marks == {","} else "."
            good = comma if mark == "," else point
            self.refuse(~good & ~_numbers.missing(cells), column, must)
            values = _numbers.parse(cells, mark, good)
        self.refuse(np.abs(values) > np.finfo(np.float32).max, column, must)
        return values


def _sure_marks(point: Array, comma: Array) -> set[str]:
    return {mark for mark, sure in ((".", point & ~comma), (",", comma & ~point)) if sure.any()}
