"""Which columns of a node table are features, and their numbers."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from edgewise.io import _numbers
from edgewise.io._data import Array, Feature, extra, labelled
from edgewise.io._limits import check_fits
from edgewise.io._table import Table

# Text with more values than this, or with fewer than two rows to a value, is no category.
_MOST_CATEGORIES = 64
_FEWEST_ROWS = 20  # to take a column that counts its rows for an id
_ROWS_AT_ONCE = 2048
is_id_name = re.compile(
    r"(?i:(^|.*[\W_])(id|uu?id|guid|idx|index|key)|unnamed: \d+|level_0|(node|user|item|paper)id|)"
    r"|.*[a-z](Id|ID)"
).fullmatch


def _is_code(table: Table, column: int) -> bool:
    """As a postal code is, whose leading zeros show that it is no quantity."""
    return table.is_text(column) and _numbers.matches(table.text(column), r"0[0-9]+").any()  # type: ignore[return-value]


def describe(table: Table, column: int, *, asked: bool) -> Feature | None:
    """None for a column that is of no use as it is, unless it was `asked` for."""
    if table.is_numeric(column) and (asked or not _is_code(table, column)):
        return Feature(table.name(column))
    cells = table.text(column)
    words = cells.filter(~_numbers.missing(cells)).unique()
    if asked or 1 < len(words) <= min(_MOST_CATEGORIES, len(cells) // 2):
        return Feature(table.name(column), tuple(sorted(words.to_pylist())))
    return None


def values_of(table: Table, column: int, feature: Feature) -> Array:
    """Numbers, or each cell's place among the categories. NaN stands for none."""
    if feature.categories is None:
        return table.numbers(column)
    known = extra("pyarrow").array(feature.categories, "string")
    return np.asarray(extra("pyarrow.compute").index_in(table.text(column), known).cast("float64"))


def counts_rows(values: Array) -> bool:
    """Whether it has each of a run of whole numbers once."""
    ends = values.min(), values.max()
    return bool(
        len(values) >= _FEWEST_ROWS
        and ends[1] - ends[0] == len(values) - 1
        and np.array_equal(np.sort(values), ends[0] + np.arange(len(values)))
    )


class Label:
    """Finds the columns that only say again what the label says."""

    def __init__(self, y: Array) -> None:
        rows = np.flatnonzero(labelled(y))
        self._rows = rows[np.argsort(y[rows], kind="stable")]
        self._same = np.diff(y[self._rows]) == 0

    def is_restated_by(self, values: Array, *, named_as_label: bool) -> bool:
        """If the label decides it; or where labels seldom repeat, if it rises or falls with them.
        In a table of a few rows either may be chance, and its name must agree."""
        if np.diff(values[self._rows[:256]])[self._same[:255]].any():  # as is usual
            return False
        ordered = values[self._rows]
        steps = np.diff(ordered)
        if steps[self._same].any() or not np.nan_to_num(steps).any():
            return False
        if named_as_label or self._same.sum() >= max(len(ordered) // 2, 4):
            return True
        rises = steps[~self._same]
        return len(rises) >= _FEWEST_ROWS and bool((rises > 0).all() or (rises < 0).all())


def filled(table: Table, column: int, feature: Feature, values: Array) -> Any:
    """For `matrix`: places among the categories as they are, or Arrow's numbers with no gaps."""
    if feature.categories is not None:
        return values
    arrow = extra("pyarrow")
    if (gaps := np.isnan(values)).any() or not table.is_float32(column):
        return arrow.array(np.where(gaps, feature.fill, values).astype(np.float32))
    return arrow.chunked_array(table.columns[column])


def matrix(rows: int, features: Sequence[Feature], sources: Sequence[Any]) -> Array:
    """Categories are one-hot. It is filled a few rows at a time, which stay in the cache."""
    width = sum(len(feature.names) for feature in features)
    check_fits(f"features of shape {[rows, width]}", 4 * rows * width)
    columns = []
    for feature, values in zip(features, sources, strict=True):
        if feature.categories is None:
            columns.append(values)
        else:
            columns += [(values == at).view(np.uint8) for at in range(len(feature.categories))]
    x = np.empty((rows, width), np.float32)
    table, threads = extra("pyarrow").table(columns, [""] * width), torch.get_num_threads()

    def fill(share: int) -> None:
        at, stop = rows * share // threads, rows * (share + 1) // threads
        for batch in filter(len, table[at:stop].to_batches(_ROWS_AT_ONCE)):
            x[at : at + len(batch)] = batch.to_tensor(row_major=False)
            at += len(batch)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, range(threads)))
    return x
