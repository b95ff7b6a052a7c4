"""A table with a row for each node: its name, features, label and split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from edgewise.io._data import MASKS, Array, extra
from edgewise.io._names import lookalikes, read_names, refuse_garbled
from edgewise.io._table import Table, plain, read_table
from edgewise.io._words import counted, listed, quoted

# In order of preference.
_IDS = ("id", "nodeid", "node", "nodename", "vertex")
_LABELS = ("class", "label", "labels", "target", "category")
_SPLITS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
    "": -1,
}
_NO_NUMBER = ("", "na", "n/a", "nan", "null", "none", "?")
# What is meant for a number, though perhaps not written as one that can be read.
_is_numeral = re.compile(r"(?i)\W{0,2}\d[\d.,'\s]*(e[-+]?\d+)?\W{0,2}|true|false").fullmatch
_is_total = re.compile(r"(?i)(grand )?(totals?|sum):?").fullmatch


@dataclass(frozen=True)
class NodeTable:
    names: list[str]
    fields: dict[str, Any]  # of a GraphData
    notes: list[str]


def _find(header: Sequence[str] | None, names: Sequence[str]) -> list[int]:
    """The column with the most preferred of those names, if there is one."""
    have = [plain(name) for name in header or ()]
    return [have.index(name) for name in names if name in have][:1]


def _labels(table: Table, column: int) -> tuple[dict[str, Any], list[str]]:
    cells = table.cells
    places, used = extra("pandas").factorize(cells.codes[:, column])
    words, values = list(cells.words[used]), cells.values[used]
    refuse_garbled(table, [column], places[:, None], words)
    numeric = ~np.isnan(values)
    strays = ~numeric & np.array([word.lower() not in _NO_NUMBER for word in words])
    notes, classes = [], None
    if numeric.any() and not strays.any() and set(values[numeric]) != {-1, 1}:
        y = np.where(numeric, values, -1)[places]
        if (np.abs(y) < 2**53).all() and (y % 1 == 0).all():
            y = y.astype(np.int64)
        else:
            y = values[places]
    else:
        classes = sorted(word for word in words if word)
        numbers = {name: number for number, name in enumerate(classes)}
        y = np.array([numbers.get(word, -1) for word in words], np.int64)[places]
        notes = lookalikes("classes", words, places, cells.lines)
    return {"y": torch.from_numpy(y), "classes": classes}, notes


def _masks(table: Table) -> tuple[dict[str, Any], list[int]]:
    """From one column of words, or from a column for each mask; and those columns."""
    cells = table.cells
    if columns := _find(table.header, ["split"]):
        used, places = np.unique(cells.codes[:, columns[0]], return_inverse=True)
        parts = np.array([_SPLITS.get(word.lower(), -2) for word in cells.words[used]])[places]
        cells.refuse(parts[:, None] == -2, columns, ["the split"], "be train, val, test or empty")
        return {name: torch.from_numpy(parts == at) for at, name in enumerate(MASKS)}, columns
    masks = {}
    for name in MASKS:
        if found := _find(table.header, [plain(name)]):
            flags = cells.numbers(found, [name])
            cells.refuse((flags != 0) & (flags != 1), found, [name], "be 0, 1, true or false")
            masks[name] = torch.from_numpy(flags[:, 0] == 1)
            columns += found
    return masks, columns


def _numeric_columns(table: Table) -> Array:
    """By majority, so that a slip in a column of numbers is an error and does not hide it."""
    cells = table.cells
    votes = np.ones(len(cells.words), np.int8)
    for code in np.flatnonzero(np.isnan(cells.values)):
        word = cells.words[code]
        votes[code] = 0 if word.lower() in _NO_NUMBER else 1 if _is_numeral(word) else -1
    cast = votes[cells.codes]
    numeric: Array = (cast.sum(0, dtype=np.int64) >= 0) & (cast > 0).any(0)
    return numeric


def read_node_table(text: str, label: str | int | None) -> NodeTable:
    wanted = [] if label is None or str(label).isdecimal() else [plain(str(label))]
    table = read_table(text, lambda row: _find(row, [*wanted, *_IDS, "name", *_LABELS]))
    cells, header = table.cells, table.header
    first = cells.codes[0]
    only_words = table.width > 1 and np.isnan(cells.values[first]).all()
    if not header and label is None and only_words and not np.isin(first, cells.codes[1:]).any():
        raise ValueError(
            f"line {cells.lines[0]}: {listed(cells.row(0))} may be a header or a node: give "
            "--label with that column's name if it is a header, and with its position if not"
        )
    key = _find(header, _IDS) or [0]
    places, names = read_names(table, key)
    for row in np.flatnonzero(places[:, 0] != np.arange(len(places)))[:1]:
        raise ValueError(
            f"line {cells.lines[row]}: the node {quoted(names[places[row, 0]])} "
            f"in {table.title(key[0])} is already on line {cells.lines[places[row, 0]]}"
        )
    fields, splits = _masks(table)
    numeric = _numeric_columns(table)
    unnamed = [at for at, name in enumerate(header or ()) if re.match(r"$|Unnamed: \d", name)]
    rest = [at for at in range(table.width) if at not in (*key, *splits, *unnamed)]
    if label is not None:
        labels = [table.column("--label", label)]
    else:
        # Beside x or z, y is a coordinate.
        names_of_label = _LABELS if _find(header, ["x", "z"]) else (*_LABELS, "y")
        labels = _find(header, names_of_label) or [at for at in rest[-1:] if not numeric[at]]
    notes = ["a node table, " + ", ".join(table.notes), f"names in {table.title(key[0])}"]
    features = [at for at in rest if numeric[at] and at not in labels]
    if features:
        titles = [table.title(at) for at in features]
        x = cells.numbers(features, titles)
        if _is_total(names[-1]) and np.isclose(x[:-1].sum(0), x[-1], 1e-3).any():
            raise ValueError(f"line {cells.lines[-1]}: this is a row of totals: remove it")
        fields["x"] = torch.from_numpy(x)
        notes[-1] += f", {counted(len(features), 'feature')} in {listed(titles, 3)}"
    notes[-1] += f", labels in {table.title(labels[0])}" if labels else ", no labels (see --label)"
    notes[-1] += "".join(f", split by {table.title(at)}" for at in splits)
    used = {*key, *splits, *labels, *features}
    if unused := [table.title(at) for at in range(table.width) if at not in used]:
        notes.append(f"not used: {listed(unused)}")
    if labels:
        found, doubts = _labels(table, labels[0])
        fields, notes = fields | found, notes + doubts
    return NodeTable(names, fields, notes)
