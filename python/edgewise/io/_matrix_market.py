"""Matrix Market files. The entries go through the table parser, which lets no stray text pass."""

import re

import numpy as np
import torch

from edgewise.io._cells import SPACES, Cells, parse
from edgewise.io._data import Array, GraphData, matrix_graph
from edgewise.io._limits import check_counts
from edgewise.io._words import quoted

is_matrix_market = re.compile(r"\s*%%?MatrixMarket\b", re.IGNORECASE).match
_BANNER = re.compile(
    r"%%?matrixmarket matrix (coordinate|array) (real|double|integer|pattern) "
    r"(general|symmetric|skew-symmetric)"
)


def _sizes(text: str, count: int) -> tuple[list[int], int, str]:
    """The size line's numbers, its line, and the text below it."""
    found = re.search(r"(?m)^[ \t]*[^%\s].*", text)
    if not found:
        raise ValueError("there is no line with the matrix's size: the file is cut short")
    line, words = text.count("\n", 0, found.start()) + 1, found[0].split()
    if len(words) != count or not all(re.fullmatch(r"[0-9]{1,99}", word) for word in words):
        what = "rows, columns and entries" if count == 3 else "rows and columns"
        raise ValueError(f"line {line}: expected the numbers of {what}, got {quoted(found[0])}")
    return list(map(int, words)), line, re.sub(r"(?m)^[ \t]*%.*", "", text[found.end() + 1 :])


def _coordinates(cells: Cells, shape: list[int], mirrored: bool) -> tuple[Array, Array]:
    places = cells.values[cells.codes[:, :2]]
    for at, name in enumerate(("the row", "the column")):
        ids = places[:, at : at + 1]
        good = (ids >= 1) & (ids <= shape[at]) & (ids == np.floor(ids))
        cells.refuse(~good, [at], [name], f"be a whole number from 1 to {shape[at]}")
    rows, columns = places.astype(np.int64).T - 1
    if mirrored and (rows < columns).any():
        twice = (rows < columns) & np.isin(columns * shape[0] + rows, rows * shape[0] + columns)
        for line in cells.lines[twice][:1]:
            raise ValueError(
                f"line {line}: a symmetric file lists each pair once, but this entry's mirror "
                "image is there too: if both halves are given, call the matrix general"
            )
    return rows, columns


def read_matrix_market(text: str) -> GraphData:
    first = text.lstrip().partition("\n")[0]
    banner = _BANNER.fullmatch(" ".join(first.lower().split()))
    if not banner or banner.group(1, 2) == ("array", "pattern"):
        raise ValueError(
            "line 1: expected a coordinate or array matrix that is real, integer or pattern, and "
            f"general, symmetric or skew-symmetric, got {first[:80]!r}"
        )
    layout, field, symmetry = banner.groups()
    dense, mirrored, skew = layout == "array", symmetry != "general", symmetry == "skew-symmetric"
    sizes, line, body = _sizes(text, 2 if dense else 3)
    shape = sizes[:2]
    if mirrored and shape[0] != shape[1]:
        raise ValueError(f"line {line}: a {symmetry} matrix must be square, got {shape}")
    if dense:
        sizes.append(
            shape[0] * (shape[0] + (-1 if skew else 1)) // 2 if mirrored else shape[0] * shape[1]
        )
    check_counts(f"line {line}", max(shape), sizes[2])
    width = 1 if dense else 2 if field == "pattern" else 3
    cells = parse(body, SPACES, width, line + 1)
    if len(cells.lines) != sizes[2]:
        raise ValueError(
            f"line {line} claims {sizes[2]:,} entries, but {len(cells.lines):,} follow"
        )
    weight = None if field == "pattern" else cells.numbers([width - 1], ["the value"])[:, 0]
    if dense and weight is not None:
        stored = np.flatnonzero(weight)
        if mirrored:
            columns, rows = (ids[stored] for ids in np.triu_indices(shape[0], int(skew)))
        else:
            columns, rows = np.divmod(stored, max(shape[0], 1))
        weight = weight[stored]
    else:
        rows, columns = _coordinates(cells, shape, mirrored)
    how = f"each {'non-zero' if dense else 'entry'} is an edge from its row to its column"
    if mirrored:
        off = rows != columns
        rows, columns = np.append(rows, columns[off]), np.append(columns, rows[off])
        if weight is not None:
            weight = np.append(weight, -weight[off] if skew else weight[off])
        how += ", and one back"
    return GraphData(
        matrix_graph(rows, columns, shape),
        edge_weight=None if weight is None else torch.from_numpy(weight),
        names=range(1, shape[0] + 1) if shape[0] == shape[1] else None,
        notes=[f"Matrix Market, {layout} {field} {symmetry}", how],
    )
