"""The names of nodes and classes: text, unless all of them are whole numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from edgewise.io._data import Array, extra
from edgewise.io._table import SHEET_ERROR, Table
from edgewise.io._words import quoted

DOUBT = "check: "  # starts a note that is also a warning
is_integer = re.compile(r"0|-?[1-9]\d{0,99}", re.ASCII).fullmatch
_is_float = re.compile(r"-?(0|[1-9]\d*)(\.\d*([eE][-+]\d\d?)?|[eE][-+]\d\d?)", re.ASCII).fullmatch
_may_be_thousands = re.compile(r"-?[1-9]\d{0,2}\.000").fullmatch
_is_sheet_error = re.compile(SHEET_ERROR).fullmatch
# From here on a spreadsheet saves a number as 1.23457E+11.
_ROUNDED_FROM = 10**11


def refuse_garbled(table: Table, columns: Sequence[int], places: Array, names: list[str]) -> None:
    titles = [table.title(column) for column in columns]
    for bad, must in (
        (("\n" in name for name in names), "be one line (is a quotation mark astray?)"),
        (map(_is_sheet_error, names), "be a name, and not a spreadsheet's error"),
    ):
        table.cells.refuse(np.fromiter(bad, bool)[places], columns, titles, must)


def read_names(table: Table, columns: Sequence[int]) -> tuple[Array, list[str]]:
    """For each cell a place in the list of names, which is in the order of first use."""
    cells, titles = table.cells, [table.title(column) for column in columns]
    factorize = extra("pandas").factorize
    places, used = factorize(cells.codes[:, columns].ravel())
    places, names = places.reshape(-1, len(columns)), list(cells.words[used])

    def refuse(bad: Iterable[object], must: str) -> None:
        cells.refuse(np.fromiter(bad, bool)[places], columns, titles, must)

    refuse((not name for name in names), "name a node")
    refuse_garbled(table, columns, places, names)
    floats = [name for name in names if not is_integer(name)]
    if floats and all(_is_float(name) and float(name).is_integer() for name in floats):
        # As numpy.savetxt and R write ids, and pandas where a column has a gap.
        if len(floats) < len(names):
            refuse(map(_may_be_thousands, names), "be an id without a mark between thousands")
        exact = [Decimal(name) for name in names]
        refuse(
            (abs(n) >= _ROUNDED_FROM and int(n.as_tuple().exponent) > 0 for n in exact),
            "have all of an id's digits (did a spreadsheet round it?)",
        )
        merged, distinct = factorize(np.array([str(int(n)) for n in exact], object))
        places, names = merged[places], list(distinct)
    return places, names


def compact(names: list[str]) -> Sequence[str] | range | None:
    """A range for consecutive numbers, and None for those from 0."""
    if not names or not is_integer(names[0]):
        return names
    numbers = range(int(names[0]), int(names[0]) + len(names))
    if any(name != str(number) for name, number in zip(names, numbers, strict=True)):
        return names
    return numbers if numbers.start else None


def lookalikes(things: str, names: Sequence[str], places: Array, lines: Array) -> list[str]:
    """A note on the first two names that may be one, typed in two ways."""
    seen: dict[str, str] = {}
    for place, name in enumerate(names):
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".").lstrip("0")
        if seen.setdefault(key, name) != name:
            line = lines[np.argwhere(places == place)[0, 0]]
            pair = f"{quoted(name)} and {quoted(seen[key])}"
            return [f"{DOUBT}line {line}: {pair} look alike, and were taken for two {things}"]
    return []
