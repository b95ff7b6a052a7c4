"""A table with a row for each node: its name, features, label and split."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from edgewise.io import _features
from edgewise.io._data import MASKS, Array, Feature, classes_of, extra
from edgewise.io._limits import BYTES_PER_NAME, check_fits
from edgewise.io._names import Names
from edgewise.io._numbers import is_missing, is_numeral
from edgewise.io._table import Table, plain
from edgewise.io._words import counted, listed, quoted

# In order of preference.
_IDS = ("id", "nodeid", "node", "nodename", "vertex")
_LABELS = ("class", "label", "labels", "target", "category")
_SPLITS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}
_is_total = re.compile(r"(?i)(grand )?(totals?|sum):?").fullmatch

Column = str | int


@dataclass(frozen=True)
class Choices:
    """What a user says of the columns; see `read_graph`."""

    id: Column | None = None
    label: Column | None = None
    features: Sequence[Column | Feature] | str | None = None
    drop: Sequence[Column] = ()

    def recognise(self, row: Sequence[str]) -> list[int]:
        given = [
            plain(c) for c in (self.id, self.label) if isinstance(c, str) and not c.isdecimal()
        ]
        return _find(row, [*given, *_IDS, "name", *_LABELS, "split"])


@dataclass(frozen=True)
class NodeTable:
    names: list[str]
    fields: dict[str, Any]  # of a GraphData
    notes: list[str]


def _find(header: Sequence[str] | None, names: Sequence[str]) -> list[int]:
    """The column with the most preferred of those names, if there is one."""
    have = [plain(name) for name in header or ()]
    return [have.index(name) for name in names if name in have][:1]


def _is_index(table: Table, column: int) -> bool:
    """As pandas and R write one."""
    return bool(table.header and re.fullmatch(r"|Unnamed: \d+", table.header[column]))


def _id_column(table: Table, nodes: Any) -> int:
    """The one that lists the graph's `nodes`. Row numbers are that only if nothing else is."""
    compute, header = extra("pyarrow.compute"), table.header or [""] * table.width

    def lists_them(column: int) -> bool:
        if any(piece.type == "float" for piece in table.columns[column]):
            return False
        cells = table.text(column).unique()
        found = compute.is_in(nodes, cells)
        if found.false_count:
            whole = compute.replace_substring_regex(cells, r"\.0*$", "")
            found = compute.or_(found, compute.is_in(nodes, whole))
        return not found.false_count and len(cells) == len(table.text(column))

    named = _find(table.header, _IDS)
    if named and lists_them(named[0]):
        return named[0]
    fitting = [at for at in range(table.width if table.header else 1) if lists_them(at)]
    unnamed = [at for at in fitting if _is_index(table, at) or header[at] in ("index", "level_0")]
    rest = [at for at in fitting if at not in unnamed]
    ids = [at for at in rest if _features.is_id_name(header[at])]
    likely = ids or rest[: 1 if rest[:1] == [0] else None]
    # A feature may happen to count the rows too, but only in a table of a few.
    rivals = likely if ids or not unnamed else [*unnamed[:1], *likely]
    if any(not table.text(at).equals(table.text(rivals[0])) for at in rivals[1:]):
        raise ValueError(
            f"{listed([table.title(at) for at in rivals])} could each name the nodes: give --id"
        )
    return [*likely, *unnamed, *named, 0][0]


def _labels(table: Table, column: int) -> tuple[dict[str, Any], list[str]]:
    names = Names(table, [column])
    # A minus sign is a class where a plus sign is one.
    given = [w for w in names.words if not is_missing(w) or (w == "-" and "+" in names.words)]
    numbers = sum(bool(is_numeral(word)) for word in given)
    if given and (numbers == len(given) or (numbers > 20 and table.is_numeric(column))):
        y = table.numbers(column)
        known = y[~np.isnan(y)]
        if set(np.unique(known)[:3]) != {-1, 1}:
            signed = len(np.unique(known[known < 0])) > 1
            if not signed and (np.abs(known) < 2**53).all() and (known % 1 == 0).all():
                y = np.nan_to_num(y, nan=-1).astype(np.int64)
            return {"y": torch.from_numpy(y)}, []
    kept = set(given)
    names.refuse_garbled(kept.__contains__)
    classes, codes = classes_of(names.words, kept.__contains__)
    notes = names.lookalikes("classes", kept.__contains__)
    if spellings := [quoted(word) for word in names.words if word and word not in kept]:
        notes.append(f"{listed(spellings)} in {table.title(column)} is no label")
    return {"y": torch.from_numpy(codes[names.places[0]]), "classes": classes}, notes


def _masks(table: Table) -> tuple[dict[str, Any], list[int]]:
    """From one column of words, or from a column for each mask; and those columns."""
    if columns := _find(table.header, ["split"]):
        names = Names(table, columns)
        codes = [-1 if is_missing(w) else _SPLITS.get(w.lower(), -2) for w in names.words]
        names.refuse((code == -2 for code in codes), "be train, val, test or empty")
        parts = np.array(codes)[names.places[0]]
        return {name: torch.from_numpy(parts == at) for at, name in enumerate(MASKS)}, columns
    masks = {}
    for name in MASKS:
        for column in _find(table.header, [plain(name)]):
            flags = table.numbers(column)
            table.refuse((flags != 0) & (flags != 1), column, "be 0, 1, true or false")
            masks[name] = torch.from_numpy(flags == 1)
            columns.append(column)
    return masks, columns


def _read_features(
    table: Table, rest: list[int], choices: Choices, y: Array | None
) -> tuple[dict[int, Feature], list[Any], list[str]]:
    """The features by column, their values, and notes. It takes the table's numbers away."""
    asked: dict[int, Feature | None] = dict.fromkeys(rest)
    automatic = choices.features is None
    if choices.features == "numeric":
        asked = dict.fromkeys(
            at for at in rest if table.is_numeric(at) and not _is_index(table, at)
        )
    elif choices.features is not None:
        known = [c if isinstance(c, Feature) else None for c in choices.features]
        what = "a feature that was used in training" if any(known) else "a feature"
        places = [table.column(what, getattr(c, "name", c)) for c in choices.features]  # type: ignore[arg-type]
        asked = dict(zip(places, known, strict=True))
    label, doubts = None if y is None else _features.Label(y), list[str]()
    features, columns, notes = {}, [], dict[str, list[str]]()
    for at, given in asked.items():
        title, heading = table.title(at), table.header[at] if table.header else "?"
        feature = given or _features.describe(table, at, asked=not automatic)
        if feature is None:
            notes.setdefault("not used", []).append(title)
            continue
        values = _features.values_of(table, at, feature)
        gaps = np.isnan(values)
        why = None
        if automatic and (_features.is_id_name(heading) or _features.counts_rows(values)):
            why = "not used, as another id"
        elif (
            automatic
            and label
            and label.is_restated_by(values, named_as_label=plain(heading) in _LABELS)
        ):
            why = "not used, for it restates the label"
        else:
            if not given and feature.categories is None and not gaps.all():
                feature = dataclasses.replace(
                    feature,
                    fill=float(values.mean(dtype=np.float64, where=~gaps if gaps.any() else True)),
                )
            features[at] = feature
            if feature.categories:
                doubts += Names(table, [at]).lookalikes("values", feature.categories.__contains__)
            columns.append(_features.filled(table, at, feature, values))
            if not table.is_text(at):
                table.columns[at] = []
            why = "one-hot" if feature.categories else "gaps get the mean" if gaps.any() else None
            if feature.categories and gaps.any():
                notes.setdefault("missing or unknown values get no category", []).append(title)
        if why:
            notes.setdefault(why, []).append(title)
    return features, columns, [*(f"{why}: {listed(of)}" for why, of in notes.items()), *doubts]


def read_node_table(table: Table, choices: Choices, nodes: Any) -> NodeTable:
    """`nodes` are the names in the graph's file, as Arrow's strings."""
    header, equal = table.header, extra("pyarrow.compute").equal
    check_fits("the names of its nodes", BYTES_PER_NAME * len(table.text(0)))
    if not header and choices.label is None and table.width > 1:
        first = table.row(0)
        if not any(map(is_numeral, first)) and not any(
            np.asarray(equal(table.text(at)[1:], word)).any() for at, word in enumerate(first)
        ):
            raise ValueError(
                f"{table.where(0)}: {listed(first)} may be a header or a node: give --label with "
                "that column's name if it is a header, and with its position if not"
            )
    key = _id_column(table, nodes) if choices.id is None else table.column("--id", choices.id)
    names = Names(table, [key]).as_ids()
    (places,), rows = names.places, names.places.shape[1]
    for row in np.flatnonzero(places != np.arange(rows))[:1]:
        raise ValueError(
            f"{table.where(row)}: the node {quoted(names.words[places[row]])} "
            f"in {table.title(key)} is already on {table.where(places[row])}"
        )
    fields, splits = _masks(table)
    taken = {key, *splits, *(table.column("--drop", column) for column in choices.drop)}
    rest = [at for at in range(table.width) if at not in taken]
    if choices.label is not None:
        labels = [table.column("--label", choices.label)]
    else:
        # Beside x or z, y is a coordinate.
        titles = [name if at in rest else "" for at, name in enumerate(header or ())]
        labels = _find(titles, _LABELS if _find(header, ["x", "z"]) else (*_LABELS, "y"))
        if not labels and rest and not table.is_numeric(rest[-1]):
            asked = [getattr(c, "name", c) for c in choices.features or ()]
            labels = [] if table.name(rest[-1]) in asked else rest[-1:]
    doubts: list[str] = []
    if labels:
        found, doubts = _labels(table, labels[0])
        fields |= found
    y = fields["y"].numpy() if labels else None
    features, columns, notes = _read_features(
        table, [at for at in rest if at not in labels], choices, y
    )
    summary = f"names in {table.title(key)}"
    if features:
        x = _features.matrix(rows, list(features.values()), columns)
        if _is_total(names.words[-1]) and np.isclose(x[:-1].sum(0), x[-1], 1e-3).any():
            raise ValueError(f"{table.where(rows - 1)}: this is a row of totals: remove it")
        fields |= {"x": torch.from_numpy(x), "features": tuple(features.values())}
        summary += (
            f", {counted(x.shape[1], 'feature')} in {listed(list(map(table.title, features)), 40)}"
        )
    summary += f", labels in {table.title(labels[0])}" if labels else ", no labels (see --label)"
    summary += "".join(f", split by {table.title(at)}" for at in splits)
    return NodeTable(
        names.words, fields, ["a node table, " + ", ".join(table.notes), summary, *notes, *doubts]
    )
