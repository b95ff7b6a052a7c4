"""Writing a prediction for each node, under the names that the user's files have."""

import codecs
import contextlib
import csv
import itertools
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from edgewise import _storage
from edgewise.io._data import MASKS, GraphData, extra, labelled
from edgewise.io._names import is_integer

_SHEET_ROWS = 2**20
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_NOT_WRITTEN = (".xls", ".ods", ".npy", ".npz", ".pt", ".pkl", ".feather", ".h5", ".zip", ".jsonl")
# What a spreadsheet would take for a formula. It reads a number with a sign as that number.
_would_run = re.compile(
    r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])"
).match
_is_our_start = re.compile(
    rb'(\xef\xbb\xbf)?"node"[,\t]"prediction"([,\t]"(probability|label|split)")*\r?\n'
    rb'|\[\n\{"node": .*, "prediction": '
).match

Columns = dict[str, list[Any]]


def _rows(columns: Columns) -> Iterable[Iterable[Any]]:
    return itertools.chain([columns], zip(*columns.values(), strict=True))


def _write_text(file: BinaryIO, columns: Columns, separator: str = ",") -> None:
    # Without the byte-order mark, Excel does not take the file for UTF-8.
    text = codecs.getwriter("utf-8-sig")(file)
    # Quoted, since a spreadsheet may be set to split at semicolons or tabs too.
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and _would_run(cell) else cell for cell in row]
        for row in _rows(columns)
    )


def _write_json(file: BinaryIO, columns: Columns) -> None:
    rows = zip(*columns.values(), strict=True)
    records = (json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
    file.write(("[\n" + ",\n".join(records) + "\n]\n").encode())


def _write_parquet(file: BinaryIO, columns: Columns) -> None:
    table = extra("pyarrow").table(columns, metadata={"creator": "edgewise"})
    extra("pyarrow.parquet").write_table(table, file)


def _write_workbook(file: BinaryIO, columns: Columns) -> None:
    openpyxl = extra("openpyxl")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell(value: Any) -> Any:
        # A spreadsheet shows a longer number rounded.
        if not isinstance(value, str) and not (isinstance(value, int) and abs(value) >= 10**11):
            return value
        # The format's own escape for the control characters that XML cannot hold.
        text = re.sub(r"[\0-\b\v-\x1f]", lambda found: f"_x{ord(found[0]):04X}_", str(value))
        made = openpyxl.cell.WriteOnlyCell(sheet, text)
        made.data_type, made.number_format = "s", "@"
        return made

    for row in _rows(columns):
        sheet.append([cell(value) for value in row])
    book.save(file)


def format_of(path: Path, nodes: int = 0) -> Callable[[BinaryIO, Columns], None]:
    """The writer that the suffix names. Raises if that file could not be written."""
    suffix = path.suffix.lower()
    if suffix in _COMPRESSIONS:
        write, xopen = format_of(path.with_suffix(""), nodes), extra("xopen").xopen

        def compress(file: BinaryIO, columns: Columns) -> None:
            with xopen(file, "wb", threads=0, format=suffix[1:]) as packed:
                write(packed, columns)

        return compress
    if suffix in _NOT_WRITTEN:
        raise ValueError(f"{path} must end in .csv, .tsv, .xlsx, .parquet or .json")
    if suffix == ".xlsx":
        extra("openpyxl")
        if nodes >= _SHEET_ROWS:
            raise ValueError(
                f"a sheet holds {_SHEET_ROWS - 1:,} nodes, got {nodes:,}: write a .csv"
            )
        return _write_workbook
    if suffix in (".parquet", ".pq"):
        extra("pyarrow.parquet")
        return _write_parquet
    if suffix in (".tsv", ".tab"):
        return lambda file, columns: _write_text(file, columns, "\t")
    return _write_json if suffix == ".json" else _write_text


def is_ours(path: Path) -> bool:
    """Whether it holds predictions and nothing else, such as a sheet or column that was added."""
    start = _storage.head(path)
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        if start.startswith(b"PAR1"):
            return bool(
                extra("pyarrow.parquet").read_schema(path).metadata == {b"creator": b"edgewise"}
            )
        if start.startswith(b"PK"):
            with path.open("rb") as file:
                book = extra("openpyxl").load_workbook(file, read_only=True)
                header = (
                    next(book.worksheets[0].values, ())
                    if book.sheetnames == ["predictions"]
                    else ()
                )
            start = ",".join(f'"{name}"' for name in header).encode() + b"\n"
        elif path.suffix.lower() in _COMPRESSIONS:
            with extra("xopen").xopen(path, "rb", threads=0) as file:
                start = file.read(len(start) + 256)
    return bool(_is_our_start(start))


def _typed(names: Iterable[Any]) -> list[Any]:
    """Whole numbers if all are, so that the column joins onto the one that they were read from."""
    words = list(map(str, names))
    whole = all(len(word) < 19 and is_integer(word) for word in words)
    return list(map(int, words)) if whole else words


def write_predictions(
    path: str | os.PathLike[str],
    data: GraphData,
    scores: Tensor,
    labels: Tensor | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Writes a table with a prediction for each node.

    The columns are `node` and `prediction`; for classes, the predicted one's `probability`; and
    `label` and `split` if `data` has them. Nodes and classes have the names that your files gave
    them. An old file is replaced only once the new one is whole.

    Args:
        path: The file to write. Its suffix names the format: `.csv`, `.tsv`, `.xlsx`, `.parquet` or
            `.json`. Add `.gz`, `.bz2`, `.xz` or `.zst` to compress it. In `.csv` and `.tsv`, text
            that a spreadsheet would run as a formula gets `'` before it.
        data: What `read_graph` returned.
        scores: For classification, the logits, `[nodes, classes]`. For regression, the predicted
            values, `[nodes]`.
        labels: The value of `data.y` that each column of `scores` stands for, `[classes]`. By
            default column `c` stands for `c`. Regression does not use this.
        overwrite: Whether to replace a file that holds anything but earlier predictions. Such a
            file is otherwise refused.

    Examples:
        >>> data = ew.io.GraphData(ew.Graph([0, 1], [1, 2]), names=["ann", "bo", "cy"])
        >>> ew.io.write_predictions("classes.csv", data, torch.randn(3, 2))  # doctest: +SKIP
    """
    nodes, path, scores = data.graph.num_nodes, Path(path), scores.detach().cpu().double()
    if scores.dim() not in (1, 2) or len(scores) != nodes or 0 in scores.shape[1:]:
        raise ValueError(
            f"scores must have shape [{nodes}, classes] or [{nodes}], got {list(scores.shape)}"
        )
    write = format_of(path, nodes)
    _storage.check_output("write_predictions", path, is_ours, overwrite)
    classes = data.classes and _typed(data.classes)

    def named(y: Tensor) -> list[Any]:
        numbers = [int(n) if n % 1 == 0 else n for n in y.tolist()]
        known = (
            labelled(y.numpy()) if y.is_floating_point() or scores.dim() == 1 else (y >= 0).numpy()
        )
        pairs = zip(numbers, known, strict=True)
        return [(classes[n] if classes else n) if there else None for n, there in pairs]

    columns: Columns = {"node": _typed(data.names or range(nodes))}
    if scores.dim() == 1:
        columns["prediction"] = [float(f"{value:.7g}") for value in scores.tolist()]
    else:
        labels = torch.arange(scores.shape[1]) if labels is None else labels.cpu()
        if labels.shape != scores.shape[1:]:
            raise ValueError(
                f"labels must have shape [{scores.shape[1]}], got {list(labels.shape)}"
            )
        if classes and int(labels.max()) >= len(classes):
            raise ValueError(f"there are {len(classes)} classes, got class {int(labels.max())}")
        probability, best = scores.softmax(1).max(1)
        columns["prediction"] = named(labels[best])
        columns["probability"] = probability.round(decimals=4).tolist()
    if data.y is not None:
        columns["label"] = named(data.y.cpu())
    parts = torch.zeros(nodes, dtype=torch.int64)
    for number, mask in enumerate((getattr(data, name) for name in MASKS), 1):
        if mask is not None:
            parts[mask.cpu()] = number
    if parts.any():
        columns["split"] = [(None, "train", "val", "test")[part] for part in parts.tolist()]
    with _storage.replacing(path) as file:
        write(file, columns)
