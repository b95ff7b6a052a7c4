"""Matrix Market files, which SciPy reads. It passes over stray text, so that is looked for here."""

import io
import re

import numpy as np
import torch

from edgewise.io import _numbers
from edgewise.io._data import GraphData, extra, matrix_graph
from edgewise.io._limits import check_counts
from edgewise.io._text import Source
from edgewise.io._words import quoted

is_matrix_market = re.compile(rb"(\xef\xbb\xbf)?\s*%%?MatrixMarket\b", re.IGNORECASE).match
_VALUE = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?"


def read_matrix_market(source: Source) -> GraphData:
    market = extra("scipy.io")
    banner, _, body = "".join(source.pieces()).lstrip().partition("\n")
    # SciPy takes comments only at the top, but blank lines anywhere.
    body = re.sub(r"(?m)^[ \t]*%.*", "", body)
    text = " ".join(["%%MatrixMarket", *banner.lower().split()[1:]]) + "\n" + body
    body_column = extra("pyarrow").array([body], "large_string")
    lines = extra("pyarrow.compute").split_pattern(body_column, "\n").values
    filled = np.flatnonzero(~_numbers.matches(lines, r"\s*"))
    size, filled = f"line {filled[0] + 2 if len(filled) else 2}", filled[1:]
    try:
        rows, columns, entries, layout, field, symmetry = market.mminfo(io.BytesIO(text.encode()))
    except ValueError as error:
        if str(error).startswith("Line 1:"):
            raise
        raise ValueError(f"{size}: expected the numbers of rows, columns and entries") from None
    if field == "complex":
        raise ValueError("line 1: the matrix must be real, integer or pattern, got complex")
    if symmetry != "general" and rows != columns:
        raise ValueError(f"{size}: a {symmetry} matrix must be square, got {[rows, columns]}")
    check_counts(size, max(rows, columns), entries)
    if layout == "coordinate" and entries != len(filled):
        raise ValueError(f"{size} claims {entries:,} entries, but {len(filled):,} follow")
    value = "[-+]?[0-9]+" if field == "integer" else _VALUE
    cells = ["[0-9]+"] * 2 * (layout == "coordinate") + [value] * (field != "pattern")
    for at in filled[~_numbers.matches(lines, r"\s*" + r"\s+".join(cells) + r"\s*")[filled]][:1]:
        got = quoted(lines[at].as_py())
        raise ValueError(f"line {at + 2}: expected an entry of a {field} matrix, got {got}")
    matrix = extra("scipy.sparse").coo_matrix(market.mmread(io.BytesIO(text.encode())))
    how = (
        f"each {'non-zero' if layout == 'array' else 'entry'} is an edge from its row to its column"
    )
    if symmetry != "general":
        how += ", and one back"
        src, dst = (ids[: len(filled)].astype(np.int64) for ids in (matrix.row, matrix.col))
        twice = (src < dst) & np.isin(dst * rows + src, src * rows + dst) & (layout != "array")
        for at in filled[: len(twice)][twice][:1]:
            raise ValueError(
                f"line {at + 2}: a symmetric file lists each pair once, but this entry's mirror "
                "image is there too: if both halves are given, call the matrix general"
            )
    with np.errstate(over="ignore"):
        weight = torch.from_numpy(matrix.data.astype(np.float32))
    if not weight.isfinite().all():
        raise ValueError("every value must be within the range of float32")
    return GraphData(
        matrix_graph(matrix.row, matrix.col, (rows, columns)),
        edge_weight=None if field == "pattern" else weight,
        names=range(1, rows + 1) if rows == columns else None,
        notes=[f"Matrix Market, {layout} {field} {symmetry}", how],
    )
