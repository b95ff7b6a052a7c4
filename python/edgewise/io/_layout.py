"""Finding a table in a text's first lines: its separator, its header, and what is only a title."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgewise.io._numbers import is_missing, is_numeral
from edgewise.io._words import quoted

# The places of those cells that show a row to be the header: none, if it is not.
Recogniser = Callable[[Sequence[str]], Sequence[int]]
Row = list[str]

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_TITLE = 20  # lines that may come before the header
_has_decimal_comma = re.compile(r"[-+]?\d+,\d+").fullmatch


class Layout(NamedTuple):
    separator: str  # a space stands for any run of spaces and tabs
    header: Row | None
    first: int  # which of the lines is the first row of data
    rows: list[Row]  # those from there on
    width: int


def split(line: str, separator: str) -> Row:
    line = line.replace("\t", " ").strip() if separator == " " else line
    cells = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(cells, [])]


def _usual(widths: Sequence[int]) -> int:
    """The commonest. A title comes first, so a tie goes to the later rows."""
    return Counter(reversed(widths)).most_common(1)[0][0]


def _separator(lines: Sequence[str], recognise: Recogniser) -> str:
    """The one that shows a header, or else cuts most lines alike. Names have spaces in them."""
    ranks = {}
    for mark in SEPARATORS:
        rows = [split(line, mark) for line in lines]
        widths = [len(row) for row in rows]
        if cut := [width for width in widths if width > 1]:
            usual = _usual(cut)
            headed = any(usual - 1 <= len(row) > 1 and recognise(row) for row in rows[:_TITLE])
            if 2 * len(cut) >= len(widths):
                ranks[mark] = headed, mark != " ", widths.count(usual), mark == "\t", usual
    best = max(ranks, key=ranks.__getitem__, default=" ")
    if best not in ",\t" or " " not in ranks or ranks[best][0]:
        return best
    # Spaces may be the separator after all, if the other mark only ever stands between numbers.
    spaced = [line.split() for line in lines[-_TITLE:][len(lines) > 1 :]]
    marked = [word for words in spaced for word in words if "," in word]
    if len(set(map(len, spaced))) > 1 or not all(map(_has_decimal_comma, marked)):
        return best
    if all(is_numeral(word) for words in spaced for word in words):
        return " " if any(re.search(r"\d +\d", line) for line in lines) else best
    if best == ",":
        raise ValueError(
            f"{quoted(lines[-1])} may be separated by commas, or by spaces with a decimal comma: "
            "give --separator"
        )
    return best


def _is_over_numbers(row: Row, body: Sequence[Row]) -> bool:
    """Whether it has words above every column of numbers."""
    columns = zip(*(other for other in body if len(other) == len(body[-1])), strict=True)
    numeric = [sum(bool(is_numeral(c)) for c in cells) > 0.5 * len(cells) for cells in columns]
    words = [word for word in row if word and not is_numeral(word)]
    recurs = any(word in other for word in words for other in body)
    # pandas calls unnamed columns 0, 1, 2...
    counting = [word for word in row if is_numeral(word)]
    if counting == [str(at) for at in range(max(len(counting), 2))] and not is_numeral(row[0]):
        return not recurs and (not row[0] or numeric[0] or len(counting) > 2)
    heads = [word for word, number in zip(row[::-1], numeric[::-1], strict=False) if number]
    return any(not is_missing(word) and not re.match(r"\W*\d|#", word) for word in heads) and not (
        any(map(is_numeral, heads))
        or any(word in other for word in heads if word for other in body)
    )


def _find_header(rows: Sequence[Row], width: int, recognise: Recogniser) -> tuple[int, bool]:
    """Which row the table starts at, and whether that is a header. What lies above is a title."""

    def recurs(at: int, cell: str) -> bool:
        return any(cell in other for other in rows[at + 1 :] if other != rows[at])

    numbered = all(is_numeral(row[0]) for row in rows[len(rows) // 2 :])
    start = None
    for at, row in enumerate(rows[:_TITLE]):
        names = [row[place] for place in recognise(row)]
        if names and not all(recurs(at, name) for name in names):
            return at, True
        if names and at == 0 and len(max(names, key=len)) > 1:
            raise ValueError(
                f"{quoted(' '.join(row))} may be a header or a row, for its names come again: "
                "give --columns by name if it is a header, and by position if not"
            )
        is_data = is_numeral(row[0]) or (bool(row[0]) and recurs(at, row[0]))
        is_title = sum(map(bool, row)) < 2 or (numbered and abs(len(row) - width + 0.5) > 1)
        if start is None and (is_data or not is_title):
            start = at
        if is_data:
            break
    start = start or 0
    row, body = rows[start], rows[start + 1 :]
    return start, bool(body) and len(row) >= width - 1 and _is_over_numbers(row, body)


def find_layout(lines: Sequence[str], recognise: Recogniser, separator: str | None) -> Layout:
    """`lines` are neither blank nor comments."""
    separator = separator or _separator(lines, recognise)
    rows = [split(line, separator) for line in lines]
    start, headed = _find_header(rows, _usual(list(map(len, rows))), recognise)
    header, body = rows[start] if headed else None, rows[start + headed :]
    if not body:
        raise ValueError("there is a header, and no rows below it")
    width = _usual(list(map(len, body)))
    if header and len(header) == width - 1:  # R leaves out the heading of its row names
        header = ["", *header] if any(row[-1] for row in body) else [*header, ""]
    elif header and any(header[width:]):
        width = len(header)
    elif header and len(header) < width:
        padded = not any(any(row[len(header) :]) for row in body)
        width = width if padded else len(header)
    header = header and [*header, *[""] * width][:width]
    return Layout(separator, header, start + headed, body, width)
