"""A table from any kind of file that holds one."""

import csv
import dataclasses
import io
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.io._data import Array, extra
from edgewise.io._delimited import Dialect, read_delimited
from edgewise.io._layout import Recogniser
from edgewise.io._limits import check_fits
from edgewise.io._table import Table
from edgewise.io._text import Source
from edgewise.io._words import listed, quoted

_OTHER_KINDS = {
    rb"\x89HDF|MATLAB 5\.0 MAT|\xd0\xcf\x11\xe0|ARROW1|SQLite format": (
        "HDF5, MATLAB, Feather, SQLite or an old workbook: save it as CSV, Parquet or .xlsx"
    ),
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded: save its arrays with numpy.savez",
    rb"""(?i)\s*(\{\s*"|\[\s*[\[{]|<\?xml|<!doctype|<html)""": (
        "JSON, XML or HTML, and no form of graph that is read here: save it as CSV"
    ),
}


def of_arrow(table: Any, note: str) -> Table:
    """A column of lists that are equally long, such as embeddings, is so many columns."""
    arrow, compute = extra("pyarrow"), extra("pyarrow.compute")
    header, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not arrow.types.is_nested(column.type):
            numbers = arrow.types.is_floating(column.type) or arrow.types.is_integer(column.type)
            words = None if numbers else column.cast("string").fill_null("")
            if arrow.types.is_boolean(column.type):
                words = compute.utf8_capitalize(words)
            header.append("" if name.startswith("__index_level_") else name)
            columns.append(column if numbers else compute.utf8_trim_whitespace(words))
        elif hasattr(column.type, "value_type"):
            lengths = compute.list_value_length(column).unique().to_pylist()
            for at in range(lengths[0] or 0) if len(lengths) == 1 else ():
                header.append(f"{name}[{at}]")
                columns.append(compute.list_element(column, at))
    if not len(table) or not columns:
        raise ValueError("there are no rows in it")
    return Table([[column.combine_chunks()] for column in columns], header, [note])


def read_array(source: Source) -> Array:
    array: Array = np.load(source.content(), allow_pickle=False)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise ValueError(f"expected a matrix of numbers, got {array.dtype} {list(array.shape)}")
    return array


def _parquet(source: Source) -> Table:
    file = extra("pyarrow.parquet").ParquetFile(source.content())
    check_fits("its cells", 16 * file.metadata.num_rows * file.metadata.num_columns)
    return of_arrow(file.read(), "in Parquet")


def _workbook(source: Source, recognise: Recogniser, dialect: Dialect, role: str) -> Table:
    """The sheet that is called after the `role`, or the only one with cells."""
    try:
        book = extra("openpyxl").load_workbook(source.content(), read_only=True, data_only=True)
    except (KeyError, SyntaxError) as error:
        raise ValueError(f"the workbook is damaged: {error}") from None
    filled = [
        sheet for sheet in book.worksheets if any(map(any, sheet.iter_rows(values_only=True)))
    ]
    chosen = [sheet for sheet in filled if re.search(role, sheet.title, re.IGNORECASE)] or filled
    if len(chosen) != 1:
        names = listed([quoted(sheet.title) for sheet in filled]) or "none"
        raise ValueError(
            f"call one sheet '{role.partition('|')[0]}s': those with cells are {names}"
        )
    chosen[0].reset_dimensions()
    rows, text = list(chosen[0].iter_rows(values_only=True)), io.StringIO()
    width = max(map(len, rows))
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([*row, *[None] * (width - len(row))] for row in rows)
    dialect = dataclasses.replace(dialect, separator=",")
    table = read_delimited(lambda: iter([text.getvalue()]), recognise, dialect)
    table.notes[0] = f"in the sheet {quoted(chosen[0].title)}"
    return table


def read_table(
    source: Source,
    recognise: Recogniser,
    dialect: Dialect,
    role: str,
    edit: Callable[[str], str] = str,
) -> Table:
    """`edit` changes a text's lines before they are split."""
    if source.head.startswith(b"PAR1\x15"):
        return _parquet(source)
    if source.head.startswith(b"PK\x03\x04"):
        return _workbook(source, recognise, dialect, role)
    for pattern, kind in _OTHER_KINDS.items():
        if re.match(pattern, source.head):
            raise ValueError(f"this is {kind}")
    return read_delimited(lambda: map(edit, source.pieces()), recognise, dialect)
