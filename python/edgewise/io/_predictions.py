"""Writing a class for each node, under the names that the user's files have."""

import codecs
import csv
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from edgewise._storage import replacing
from edgewise.io._data import MASKS, GraphData, extra

_SHEET_ROWS = 2**20
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/. ]*\d[-/., \d]*"
# A spreadsheet shows these as they are: short whole numbers, and words that are no date or truth.
_is_safe = re.compile(rf"(?is)|0|[1-9][0-9]{{0,10}}|(?!(true|false|{_MONTH})$)[^\W\d].*").fullmatch


def _write_csv(file: BinaryIO, rows: Iterable[Sequence[Any]]) -> None:
    # Without the byte-order mark, Excel does not take the file for UTF-8.
    text = codecs.getwriter("utf-8-sig")(file)
    # Quoted, since a spreadsheet may be set to split at semicolons or tabs too.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and not _is_safe(cell) else cell for cell in row]
        for row in rows
    )


def _write_workbook(file: BinaryIO, rows: Iterable[Sequence[Any]]) -> None:
    openpyxl = extra("openpyxl")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # The format's own escape for the control characters that XML cannot hold.
        text = re.sub(r"[\0-\b\v-\x1f]", lambda found: f"_x{ord(found[0]):04X}_", value)
        made = openpyxl.cell.WriteOnlyCell(sheet, text)
        made.data_type, made.number_format = "s", "@"
        return made

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(file)


def check_format(path: Path, nodes: int) -> bool:
    """Whether that is to be a workbook. Raises if it could not be written."""
    if path.suffix.lower() != ".xlsx":
        return False
    extra("openpyxl")
    if nodes >= _SHEET_ROWS:
        raise ValueError(f"a sheet holds {_SHEET_ROWS - 1:,} nodes, got {nodes:,}: write a .csv")
    return True


def write_predictions(
    path: str | os.PathLike[str], data: GraphData, scores: Tensor, labels: Tensor | None = None
) -> None:
    """Write each node's name, best class and its probability, and any label and split it has.

    `scores` are logits, [nodes, classes]. Column `c` stands for the value `labels[c]` of `data.y`,
    or by default for `c`. The file is a workbook if it ends in .xlsx, and otherwise CSV.
    """
    nodes = data.graph.num_nodes
    if scores.dim() != 2 or len(scores) != nodes or not scores.shape[1]:
        raise ValueError(f"scores must have shape [{nodes}, classes], got {list(scores.shape)}")
    labels = torch.arange(scores.shape[1]) if labels is None else labels.cpu()
    if labels.shape != scores.shape[1:]:
        raise ValueError(f"labels must have shape [{scores.shape[1]}], got {list(labels.shape)}")
    if data.classes and int(labels.max()) >= len(data.classes):
        raise ValueError(f"there are {len(data.classes)} classes, got class {int(labels.max())}")

    def named(y: Tensor) -> list[str]:
        numbers = [int(n) if n % 1 == 0 else n for n in y.tolist()]
        return [(data.classes[n] if data.classes else str(n)) if n >= 0 else "" for n in numbers]

    probability, best = scores.detach().cpu().double().softmax(1).max(1)
    columns: dict[str, Iterable[Any]] = {
        "node": map(str, data.names or range(nodes)),
        "prediction": named(labels[best]),
        "probability": probability.round(decimals=4).tolist(),
    }
    if data.y is not None:
        columns["label"] = named(data.y)
    parts = torch.zeros(nodes, dtype=torch.int64)
    for number, mask in enumerate((getattr(data, name) for name in MASKS), 1):
        if mask is not None:
            parts[mask.cpu()] = number
    if parts.any():
        columns["split"] = [("", "train", "val", "test")[part] for part in parts.tolist()]
    write = _write_workbook if check_format(Path(path), nodes) else _write_csv
    with replacing(Path(path)) as file:
        write(file, itertools.chain([list(columns)], zip(*columns.values(), strict=True)))
