"""Rows of text as a grid of cells, each of which knows its line."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgewise.io._data import Array, extra
from edgewise.io._words import counted, quoted

SPACES = " "  # as a separator: any run of spaces and tabs
is_number = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII).fullmatch
_has_decimal_comma = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?", re.ASCII).fullmatch
_may_be_thousands = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch


def split(line: str, separator: str) -> list[str]:
    """One line's cells."""
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell past the module's limit on length
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class Cells:
    """Each distinct text is kept, and looked at, once."""

    words: Array  # of str
    values: Array  # each word as a number, or NaN
    codes: Array  # [rows, columns], into both
    lines: Array  # [rows]

    def row(self, row: int) -> list[str]:
        return list(self.words[self.codes[row]])

    def rows(self, which: slice | Array) -> Cells:
        return Cells(self.words, self.values, self.codes[which], self.lines[which])

    def refuse(self, bad: Array, columns: Sequence[int], titles: Sequence[str], must: str) -> None:
        """Raises for the first cell of those columns that is `bad`, if there is one."""
        if bad.any():
            row, at = divmod(int(bad.argmax()), bad.shape[1])
            word = self.words[self.codes[row, columns[at]]]
            got = quoted(word) if word else "nothing"
            raise ValueError(f"line {self.lines[row]}: {titles[at]} must {must}, got {got}")

    def numbers(self, columns: Sequence[int], titles: Sequence[str]) -> Array:
        """[rows, columns] of finite float32."""
        codes, values = self.codes[:, columns], self.values.copy()
        used = np.flatnonzero(np.bincount(codes.ravel(), minlength=len(values)))
        others = used[np.isnan(values[used])]
        values[others] = [_TRUTH.get(word.lower(), np.nan) for word in self.words[others]]
        commas = [code for code in others if _has_decimal_comma(self.words[code])]
        must = "be a finite number such as 1234.5"
        # 1,234 alone could be either. 0,5 beside it settles that, unless 0.5 is there too.
        if not all(map(_may_be_thousands, self.words[commas])) and not any(
            "." in word for word in self.words[used]
        ):
            values[commas] = [float(word.replace(",", ".")) for word in self.words[commas]]
        elif commas:  # blame first what neither mark can explain, for it may be why they fail
            unreadable = np.isnan(values)
            unreadable[commas] = False
            self.refuse(unreadable[codes], columns, titles, must)
        with np.errstate(over="ignore"):
            numbers: Array = np.ascontiguousarray(values.astype(np.float32)[codes])
        self.refuse(~np.isfinite(numbers), columns, titles, must)
        return numbers


_TRUTH = {"true": 1.0, "false": 0.0}


def _grid(text: str, separator: str, width: int, first_line: int) -> Array:
    pandas = extra("pandas")
    # pandas takes the width from the first row, and drops what a first row has beyond it.
    ruler = separator.join("x" * width) + "\n"
    try:
        frame = pandas.read_csv(
            io.BytesIO((ruler + text).encode()),
            sep=r"\s+" if separator == SPACES else separator,
            header=None,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,  # in pieces, pandas does not check each piece's first row
        )
    except pandas.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            line = _line_of_row(text, separator, int(found[1]) - 2) + first_line
            raise ValueError(f"line {line}: expected {width} columns, got {found[2]}") from None
        if found := re.search(r"inside string starting at row (\d+)", str(error)):
            line = _line_of_row(text, separator, int(found[1]) - 1) + first_line
            raise ValueError(f"line {line}: a quotation mark is never closed") from None
        raise
    grid: Array = frame.to_numpy()[1:]
    return grid


def _line_of_row(text: str, separator: str, row: int) -> int:
    """Counted from 0. pandas counts rows, and a quoted cell may have several lines."""
    if '"' not in text:
        return row
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for _ in zip(range(row), reader, strict=False):
        pass
    return reader.line_num


def parse(text: str, separator: str, width: int, first_line: int) -> Cells:
    """The rows that are not empty. Each has `width` cells, and perhaps empty ones after those."""
    pandas = extra("pandas")
    grid = _grid(text, separator, width, first_line)
    codes, raw = pandas.factorize(grid.ravel("F"))
    merged, words = pandas.factorize(np.array([word.strip() for word in raw], object))
    codes = codes.reshape(grid.shape, order="F")
    lines = np.arange(len(codes)) + first_line
    if '"' in text:
        breaks = np.array([word.count("\n") for word in raw], np.int64)[codes].sum(1)
        lines += breaks.cumsum() - breaks
    values = np.array([float(word) if is_number(word) else np.nan for word in words])
    cells = Cells(words, values, merged[codes], lines)
    empty = (words == "")[cells.codes]
    kept = ~empty.all(1)
    _refuse_short_rows(text, separator, first_line, lines[kept & empty[:, -1]], empty[kept])
    return cells.rows(kept)


def _refuse_short_rows(
    text: str, separator: str, first_line: int, suspects: Array, empty: Array
) -> None:
    """pandas pads a short row, though it is not known which of its cells is the missing one."""
    if not len(suspects):
        return
    width = empty.shape[1] if separator == SPACES else np.flatnonzero(~empty.all(0))[-1] + 1
    lines = text.split("\n")
    for number in suspects:
        line = lines[number - first_line]
        count = len(split(line, separator))
        if count < width and line.count('"') % 2 == 0:
            raise ValueError(
                f"line {number}: expected {counted(width, 'column')}, got {count} in {quoted(line)}"
            )
