"""A table from text. Arrow splits it into cells, once comments and padding have been taken out."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch

from edgewise.io._data import extra
from edgewise.io._layout import SEPARATORS, Layout, Recogniser, find_layout, split
from edgewise.io._numbers import is_numeral
from edgewise.io._table import Table, plain
from edgewise.io._words import counted, quoted

SHEET_ERROR = r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)"
_SAMPLE = 200  # lines that decide the layout
_WIDE = 8  # columns, past which numbers are not kept as text
_COMMENT = re.compile(rf"(?m)^[ \t]*(?!{SHEET_ERROR})(?:[#%]|//|```|sep=.$).*")
_AFTER_NUMBERS = re.compile(r"(?m)^([-+.\deE,; \t]*\d)[ \t]+# .*")
_QUOTED = r'("(?:[^"]|"")*")'
_is_plain_number = re.compile(r"(?!0\d)[-+.\deE]*").fullmatch
_is_blank = re.compile(r'[\s,;|"]*').fullmatch

Pieces = Callable[[], Iterator[str]]


@dataclass(frozen=True)
class Dialect:
    """What a user may say of a table, where it is not plain to see."""

    separator: str | None = None
    decimal: str | None = None
    columns: Collection[str | int] = ()  # those that options name


def _uncommented(text: str, comments: list[str]) -> str:
    if not any(mark[-1] in text and mark in text for mark in ("#", "%", "//", "`", "sep=")):
        return text
    comments += _COMMENT.findall(text)
    text = _COMMENT.sub("", text)
    return _AFTER_NUMBERS.sub(r"\1", text) if "# " in text else text


def _unpadded(text: str, separator: str) -> str:
    """Arrow takes one character for a separator, and a quotation mark only right after it."""
    if separator != " ":
        padding = f"{_QUOTED}|(?<![^\n{re.escape(separator)}]) +"
        return re.sub(padding, r"\1", text) if '"' in text and ' "' in text else text
    if '"' in text:
        text = re.sub(rf"{_QUOTED}|[ \t]+", lambda found: found[1] or " ", text)
    else:
        text = text.replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").lstrip(" ")


class _Body:
    """The lines from the first row of data on."""

    def __init__(self, pieces: Pieces, layout: Layout, skipped: int) -> None:
        self._pieces, self._layout, self._skipped = pieces, layout, skipped

    def pieces(self, comments: list[str]) -> Iterator[str]:
        """None ends inside quotation marks."""
        held = ""
        for at, piece in enumerate(self._pieces()):
            piece = _uncommented(piece, comments)
            held += piece.split("\n", self._skipped)[-1] if at == 0 else piece
            if '"' not in held or held.count('"') % 2 == 0:
                yield _unpadded(held, self._layout.separator)
                held = ""
        yield _unpadded(held, self._layout.separator)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """With their lines. It is slow, and only for messages."""
        lines = itertools.chain.from_iterable(map(io.StringIO, self.pieces([])))
        reader, line = csv.reader(lines, delimiter=self._layout.separator), 1
        try:
            for row in reader:
                if any(cell.strip() for cell in row):
                    yield self._skipped + line, row
                line = reader.line_num + 1
        except csv.Error:
            yield self._skipped + line, ["\n"]

    def where(self, row: int) -> str:
        return f"line {next(itertools.islice(self._rows(), row, None), ('?',))[0]}"

    def refuse_ragged(self) -> NoReturn:
        width, line = self._layout.width, 0
        for line, row in self._rows():
            if len(row) != width and not row[-1].endswith("\n"):
                text = quoted(self._layout.separator.join(row))
                raise ValueError(
                    f"line {line}: expected {counted(width, 'column')}, got {len(row)} in {text}"
                )
        raise ValueError(f"line {line}: a quotation mark is never closed")


def _types(layout: Layout, recognise: Recogniser, dialect: Dialect) -> list[str]:
    """Text, but for whole numbers, and for columns of a wide table that can only be features."""
    header, types = layout.header or [""] * layout.width, ["string"] * layout.width
    named = {plain(str(name)) for name in dialect.columns}
    rows = [row for row in layout.rows if len(row) == layout.width]
    for at, cells in enumerate(zip(*rows, strict=True)):
        may_be_ids = len(set(cells)) == len(cells) and not any("." in cell for cell in cells)
        special = {plain(header[at]), str(at + 1)} & named or recognise([header[at]])
        inner = layout.width > _WIDE and 1 < at < layout.width - 1
        if inner and all(map(_is_plain_number, cells)) and not (may_be_ids or special):
            types[at] = "float32"
        elif layout.width <= _WIDE and all(map(str.isdecimal, cells)):
            types[at] = "int32" if max(map(len, cells)) < 10 else "int64"
    return types


def _has_odd_integer(data: bytes) -> bool:
    """Such as 007, +7, -0 or 0x7, which would not be the same text once it had been a number."""
    codes = np.frombuffer(b"\n" + data, np.uint8)
    before, after = codes[:-2], codes[2:]
    odd = (after >= ord("0")) & (after != ord(";")) & (after != ord("|"))
    if b"-" in data:
        odd |= (before == ord("-")) & (after != ord("."))
    odd &= (codes[1:-1] == ord("0")) & (before - ord("0") > 9) & (before != ord("."))
    return b"+" in data or bool(odd.any())


def _cells(piece: str, separator: str, types: list[str]) -> list[Any] | None:
    """None if the rows are not equally long. Where `types` do not hold, the cells are text."""
    arrow, parser, compute = extra("pyarrow"), extra("pyarrow.csv"), extra("pyarrow.compute")
    data, names = piece.encode(), [str(at) for at in range(len(types))]
    quotes = '"' in piece
    if any("int" in kind for kind in types) and _has_odd_integer(data):
        types = ["string" if "int" in kind else kind for kind in types]
    try:
        table = parser.read_csv(
            arrow.BufferReader(data),
            parser.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            parser.ParseOptions(
                delimiter=separator,
                newlines_in_values=quotes,
                quote_char=quotes and '"',
                invalid_row_handler=lambda row: "skip" if _is_blank(row.text) else "error",
            ),
            parser.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)), null_values=[""]
            ),
        )
    except arrow.ArrowInvalid:
        return (
            None if set(types) == {"string"} else _cells(piece, separator, ["string"] * len(types))
        )
    cells = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    if quotes and piece.count('"') % 2 and str(cells[-1][-1]).endswith("\n"):
        return None
    if not piece.isascii() or any(mark in piece for mark in set(' \t"') - {separator}):
        cells = [compute.utf8_trim_whitespace(c) if c.type == "string" else c for c in cells]

    def filled(column: Any) -> Any:
        return compute.not_equal(column, "") if column.type == "string" else column.is_valid()

    if filled(cells[0]).false_count:
        kept = np.any([np.asarray(filled(column)) for column in cells], 0)
        cells = [column.filter(kept) for column in cells]
    return cells


def _columns(body: _Body, separator: str, types: list[str], comments: list[str]) -> list[list[Any]]:
    threads, parsed = min(torch.get_num_threads(), 4), []
    with ThreadPoolExecutor(threads) as pool:
        for piece in body.pieces(comments):
            if piece and not piece.isspace():
                parsed.append(pool.submit(_cells, piece, separator, types))
            if len(parsed) > threads:  # so that the text is never all in memory
                parsed[-threads - 1].result()
    pieces = [future.result() or body.refuse_ragged() for future in parsed]
    return [list(column) for column in zip(*pieces, strict=True)]


def _check_comments(comments: list[str], layout: Layout) -> None:
    """Among names, one that starts with such a mark cannot be told from a comment."""
    if not all(is_numeral(row[0]) for row in layout.rows):
        for line in comments:
            if (
                re.match(r"\s*([#%]|//)\w", line)
                and len(split(line, layout.separator)) == layout.width
            ):
                raise ValueError(
                    f"{quoted(line)} may be a comment or a row: put a space after the mark of a "
                    "comment, or quotation marks round a name"
                )


def read_delimited(pieces: Pieces, recognise: Recogniser, dialect: Dialect) -> Table:
    start = next(pieces(), "")
    lines = _uncommented(start, []).split("\n", 50 * _SAMPLE)[:-1]
    sample = [at for at, line in enumerate(lines) if not _is_blank(line)][:_SAMPLE]
    if not sample:
        raise ValueError("there are no rows in it")
    layout = find_layout([lines[at] for at in sample], recognise, dialect.separator)
    header, titles = layout.header, layout.first - bool(layout.header)
    above = [line for line in start.split("\n", sample[0])[:-1] if line.strip()]
    notes = [f"separated by {SEPARATORS[layout.separator]}"]
    notes.append(f"header on line {sample[titles] + 1}" if header else "no header")
    commented = split(above[-1].lstrip("#%/ \t"), layout.separator) if above else []
    if not header and len(commented) == layout.width and recognise(commented):
        header, notes[-1] = commented, "header in a comment"
        layout = layout._replace(header=header)
    if titles:
        notes.append(f"{counted(titles, 'title line')} skipped, from {quoted(lines[sample[0]])}")

    has_commas = any("," in cell and is_numeral(cell) for row in layout.rows for cell in row)
    doubts = dialect.decimal == "," or (
        not dialect.decimal and (layout.separator == ";" or has_commas)
    )
    body, comments = _Body(pieces, layout, sample[layout.first]), list[str]()
    types = ["string"] * layout.width if doubts else _types(layout, recognise, dialect)
    columns = _columns(body, layout.separator, types, comments)
    if header is commented and above[-1] in comments:
        comments.remove(above[-1])
    _check_comments(comments, layout)
    notes += [f"{counted(len(comments), 'comment line')} skipped"] if comments else []
    table = Table(columns, header, notes, body.where, dialect.decimal, doubts, above)
    equal = extra("pyarrow.compute").equal
    # Separators at the ends of the rows make columns with no name and no cells.
    while table.width > 1 and not (header and header[table.width - 1]):
        last = table.width - 1
        if not (table.is_text(last) and np.asarray(equal(table.text(last), "")).all()):
            break
        columns.pop()
        table.header = header and header[: table.width]
    if header and header[0] and any(piece.type == "string" for piece in columns[0]):
        for row in np.flatnonzero(np.asarray(equal(table.text(0), header[0])))[:_SAMPLE]:
            if table.row(row) == table.header:
                raise ValueError(f"{table.where(row)}: the header comes again: remove it")
    return table
