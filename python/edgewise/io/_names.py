"""The names of nodes and classes: text, unless all of them are whole numbers."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from edgewise.io._data import Array, extra
from edgewise.io._delimited import SHEET_ERROR
from edgewise.io._numbers import matches
from edgewise.io._table import Table
from edgewise.io._words import quoted

DOUBT = "check: "  # starts a note that is also a warning
_INTEGER = "0|-?[1-9][0-9]{0,99}"
is_integer = re.compile(_INTEGER).fullmatch
_is_float = re.compile(r"-?(0|[1-9]\d*)(\.\d*([eE][-+]\d\d?)?|[eE][-+]\d\d?)", re.ASCII).fullmatch
_may_be_thousands = re.compile(r"-?[1-9]\d{0,2}\.000").fullmatch
# From here on a spreadsheet saves a number as 1.23457E+11.
_ROUNDED_FROM = 10**11


class Names:
    """The distinct `words` of some columns, in order of first use, and each cell's place there."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self._table, self._columns = table, columns
        pieces = [piece for column in columns for piece in table.text(column).chunks]
        codes, words = encode(extra("pyarrow").chunked_array(pieces, "string"))
        places = codes.reshape(len(columns), -1)
        firsts = np.full(len(words), codes.size)
        for side, column in enumerate(places):
            np.minimum.at(firsts, column, np.arange(side, codes.size, len(columns)))
        order = firsts.argsort()
        self.places: Array = order.argsort().astype(np.int32)[places]
        self._distinct = words.take(order)
        self.words: list[str] = self._distinct.to_pylist()

    def are(self, pattern: str) -> Array:
        """For each of the words, whether it is that."""
        return matches(self._distinct, pattern)

    def refuse(self, bad: Iterable[object], must: str) -> None:
        """`bad` has an entry for each of the words."""
        marked = bad if isinstance(bad, np.ndarray) else np.fromiter(bad, bool, len(self.words))
        if marked.any():
            cells = marked[self.places]
            side = int(cells[:, cells.any(0).argmax()].argmax())
            self._table.refuse(cells[side], self._columns[side], must)

    def refuse_garbled(self, counts: Callable[[str], object] = bool) -> None:
        self.refuse(~self.are(".*"), "be one line (is a quotation mark astray?)")
        errors = self.are(SHEET_ERROR).copy()
        errors[errors] = [bool(counts(self.words[at])) for at in errors.nonzero()[0]]
        self.refuse(errors, "be a name, and not a spreadsheet's error")

    def as_ids(self) -> "Names":
        """Checked as names of nodes. Among whole numbers, 7.0 is 7."""
        self.refuse(self.are(""), "name a node")
        self.refuse_garbled()
        floats = [self.words[at] for at in np.flatnonzero(~self.are(_INTEGER)).tolist()]
        if floats and all(_is_float(word) and float(word).is_integer() for word in floats):
            # As numpy.savetxt and R write ids, and pandas where a column has a gap.
            if len(floats) < len(self.words):
                must = "be an id without a mark between thousands"
                self.refuse(map(_may_be_thousands, self.words), must)
            exact = [Decimal(word) for word in self.words]
            self.refuse(
                (abs(n) >= _ROUNDED_FROM and int(n.as_tuple().exponent) > 0 for n in exact),
                "have all of an id's digits (did a spreadsheet round it?)",
            )
            merged, words = encode(extra("pyarrow").chunked_array([[str(int(n)) for n in exact]]))
            self.places, self._distinct, self.words = merged[self.places], words, words.to_pylist()
        return self

    def lookalikes(self, things: str, counts: Callable[[str], object] = bool) -> list[str]:
        """A note on the first two words that may be one, typed in two ways."""
        compute, seen = extra("pyarrow.compute"), dict[str, str]()
        keys = compute.utf8_lower(compute.utf8_normalize(self._distinct, "NFKC"))
        keys = compute.utf8_ltrim(compute.utf8_rtrim(keys, "."), "0")
        if keys.equals(self._distinct) or len(keys.unique()) == len(keys):
            return []
        for place, (word, key) in enumerate(zip(self.words, keys.to_pylist(), strict=True)):
            if counts(word) and seen.setdefault(key, word) != word:
                where = self._table.where(int((self.places == place).any(0).argmax()))
                pair = f"{quoted(word)} and {quoted(seen[key])}"
                return [f"{DOUBT}{where}: {pair} look alike, and were taken for two {things}"]
        return []


def encode(cells: Any) -> tuple[Array, Any]:
    """Each cell's place among the distinct ones, and those."""
    pieces = cells.dictionary_encode().chunks
    return np.concatenate([np.asarray(piece.indices) for piece in pieces]), pieces[-1].dictionary


def whole_numbers(table: Table, column: int) -> Array | None:
    """The usual ids, quickly: if every cell is a whole number, written as Python would write it."""
    compute, found = extra("pyarrow.compute"), []
    with contextlib.suppress(ValueError):
        for piece in table.columns[column]:
            numbers = piece if piece.type == "int32" else piece.cast("int64")
            if piece.null_count or (
                piece.type == "string"
                and not compute.all(compute.equal(numbers.cast("string"), piece)).as_py()
            ):
                return None
            found.append(np.asarray(numbers))
        return np.concatenate(found)
    return None


def compact(names: list[str]) -> Sequence[str] | range | None:
    """A range for consecutive numbers, and None for those from 0."""
    if not names or not is_integer(names[0]):
        return names
    numbers = range(int(names[0]), int(names[0]) + len(names))
    if names[-1] != str(numbers[-1]) or names != list(map(str, numbers)):
        return names
    return numbers if numbers.start else None
