"""Finding a table in a text: its separator, its header, and what is only title or comment."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgewise.io._cells import SPACES, Cells, is_number, parse, split
from edgewise.io._words import counted, listed, quoted

# The places of those cells that show a row to be the header: none, if it is not.
Recogniser = Callable[[Sequence[str]], Sequence[int]]

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", SPACES: "spaces"}
_SAMPLE = 200  # lines that decide the layout
_TITLE = 20  # lines that may come before the header
SHEET_ERROR = r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)"
_COMMENT = re.compile(rf"^[ \t]*(?!{SHEET_ERROR})(?:[#%]|//|```|sep=.$).*", re.MULTILINE)
_AFTER_NUMBERS = re.compile(rf"^([-+.\deE,; \t]*\d)[ \t]+(?!{SHEET_ERROR})#.*", re.MULTILINE)


class _Line(NamedTuple):
    number: int
    offset: int
    text: str


def plain(title: str) -> str:
    """A column's name, whatever its case and punctuation."""
    return re.sub(r"[\W_]", "", title).casefold()


@dataclass(frozen=True)
class Table:
    cells: Cells
    header: Sequence[str] | None
    notes: Sequence[str]

    @property
    def width(self) -> int:
        return int(self.cells.codes.shape[1])

    def title(self, column: int) -> str:
        name = self.header[column] if self.header else ""
        return f"column {quoted(name) if name else column + 1}"

    def column(self, option: str, given: str | int) -> int:
        """By name, or else by position from 1."""
        names = [plain(name) for name in self.header or ()]
        if isinstance(given, str) and names.count(plain(given)) == 1:
            return names.index(plain(given))
        if str(given).isdecimal() and 1 <= int(given) <= self.width:
            return int(given) - 1
        choices = f"one of {listed(self.header)} or " if self.header else ""
        raise ValueError(
            f"{option} must give {choices}a position from 1 to {self.width}, got {given!r}"
        )


def _lines(text: str, pattern: str | re.Pattern[str], most: int | None = None) -> list[_Line]:
    lines, number, offset = [], 1, 0
    for found in itertools.islice(re.finditer(pattern, text), most):
        number += text.count("\n", offset, found.start())
        offset = found.start()
        lines.append(_Line(number, offset, found[0]))
    return lines


def _usual(widths: Sequence[int]) -> int:
    """The commonest. A title comes first, so a tie goes to the later rows."""
    return Counter(reversed(widths)).most_common(1)[0][0]


def _filled(row: Iterable[object]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _separator(sample: Sequence[_Line]) -> str:
    """The one that cuts most lines alike. Names and titles have spaces, so those come last."""
    ranks = {}
    for separator in list(_SEPARATORS)[:-1]:
        widths = [len(split(line.text, separator)) for line in sample]
        cut = [width for width in widths if width > 1]
        if 2 * len(cut) >= len(widths):
            ranks[separator] = widths.count(_usual(cut)), separator == "\t", _usual(cut)
    best = max(ranks, key=ranks.__getitem__, default=SPACES)
    spaced = (line.text.split() for line in sample if re.search(r"\d +\d", line.text))
    if best == "\t" and any(all(map(is_number, words)) for words in spaced):
        return SPACES  # numbers, with tabs between some and spaces between others
    return best


def _first_row(rows: Sequence[list[str]], recognise: Recogniser) -> tuple[int, bool]:
    """Which row the table starts at, and whether that is known to be a header."""
    width, filled = _usual([len(row) for row in rows]), _usual([_filled(row) for row in rows])

    def recurs(row: list[str], cells: Sequence[str]) -> bool:
        return any(cell in other for other in rows if other != row for cell in cells if cell)

    for at, row in enumerate(rows[:_TITLE]):
        names = [row[place] for place in recognise(row)]
        if names and not recurs(row, names):
            return at, True
        if is_number(row[0]) or recurs(row, row[:1]):
            break
    for at, row in enumerate(rows[:_TITLE]):
        fits = _filled(row) == filled or (len(row) == width and _filled(row) > 1)
        if fits or is_number(row[0]) or recurs(row, row[:1]):
            return at, False
    return 0, False


def _heads_numbers(cells: Cells) -> bool:
    """Whether the first row has words above every column of numbers."""
    first, body = cells.codes[0], cells.codes[1:]
    if not len(body):
        return False
    row = cells.row(0)
    numeric = (~np.isnan(cells.values))[body].mean(0) > 0.9
    # pandas calls unnamed columns 0, 1, 2...
    counting = [word for word in row if is_number(word)]
    if counting == [str(at) for at in range(max(len(counting), 2))] and not is_number(row[0]):
        words = first[[bool(word) and not is_number(word) for word in row]]
        return (not row[0] or numeric[0] or len(counting) > 2) and not np.isin(words, body).any()
    heads = first[numeric]
    if not len(heads) or np.isin(heads, body).any():
        return False
    return not any(is_number(word.replace(",", "")) for word in cells.words[heads])


def _refuse_hashtags(comments: Sequence[_Line], separator: str, width: int) -> None:
    for line in comments:
        if re.match(r"\s*[#%]\w", line.text) and len(split(line.text, separator)) == width:
            raise ValueError(
                f"line {line.number}: {quoted(line.text)} may be a comment or a row: put a space "
                "after the mark of a comment, or quotation marks round a name"
            )


def _cells(text: str, start: _Line, separator: str, rows: list[list[str]], headed: bool) -> Cells:
    """Without the empty columns that separators at the ends of rows make."""
    width = len(rows[0]) if headed else _usual([len(row) for row in rows])
    padded = max(map(len, rows)) if all(_filled(row) <= width for row in rows) else width
    cells = parse(text[start.offset :], separator, padded, start.number)
    filled, beyond = (cells.words != "")[cells.codes], range(width, padded)
    cells.refuse(filled[:, width:], beyond, [f"column {at + 1}" for at in beyond], "be empty")
    return dataclasses.replace(cells, codes=cells.codes[:, : _filled(filled.any(0))])


def read_table(text: str, recognise: Recogniser) -> Table:
    comments = []
    if any(mark in text for mark in ("#", "%", "//", "```", "sep=")):
        comments = _lines(text, _COMMENT)
        text = _AFTER_NUMBERS.sub(r"\1", _COMMENT.sub("", text))
    sample = _lines(text, r"(?m)^[^\S\n]*[,;|\" \t]*[^\s,;|\"].*", _SAMPLE)
    if not sample:
        raise ValueError("there are no rows in it")
    separator = _separator(sample)
    rows = [split(line.text, separator) for line in sample]
    skipped, known = _first_row(rows, recognise)
    start, rows = sample[skipped], rows[skipped:]
    cells = _cells(text, start, separator, rows, known)
    width = cells.codes.shape[1]

    notes = [f"separated by {_SEPARATORS[separator]}"]
    header, above = None, [line for line in comments if line.number < start.number][-1:]
    if known or _heads_numbers(cells):
        header, cells = cells.row(0), cells.rows(slice(1, None))
        notes.append(f"header on line {start.number}")
    elif above:
        row = split(above[0].text.lstrip("#%/ \t"), separator)
        if len(row) == width and recognise(row):
            header = row
            comments.remove(above[0])
            notes.append(f"header in the comment on line {above[0].number}")
    if not len(cells.lines):
        raise ValueError(f"line {start.number}: there is a header, and no rows below it")
    if np.isnan(cells.values[cells.codes[:, 0]]).any():
        _refuse_hashtags(comments, separator, width)
    if header:
        for line in cells.lines[cells.words[cells.codes[:, 0]] == header[0]][:_TITLE]:
            if cells.row(cells.lines.searchsorted(line)) == header:
                raise ValueError(f"line {line}: the header comes again: remove it")
    else:
        notes.append("no header")
    if skipped:
        notes.append(f"{counted(skipped, 'title line')} skipped, from {quoted(sample[0].text)}")
    if comments:
        notes.append(f"{counted(len(comments), 'comment line')} skipped")
    return Table(cells, header, notes)
