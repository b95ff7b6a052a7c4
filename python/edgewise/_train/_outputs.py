"""The files that `edgewise train` writes, checked before any work is done."""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

from edgewise import _storage
from edgewise._train import _archive, _predictor, _report
from edgewise.io import _predictions

# By option: whether a file is an earlier output of that kind. A checkpoint is resumed or refused.
_KINDS: dict[str, Callable[[Path], bool]] = {
    "export": lambda path: _storage.head(path).startswith(b"EWPLAN\r\n"),
    "predictions": _predictions.is_ours,
    "save": lambda path: _archive.read(path, _predictor.KIND) is not None,
    "curve": lambda path: _report.CREATOR.encode() in path.read_bytes(),
    "checkpoint": lambda path: True,
}
TABLES = "save each node's prediction, as .csv, .tsv, .xlsx, .parquet or .json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file though it is no earlier output"
    )


def given(args: argparse.Namespace) -> dict[str, Path]:
    return {name: path for name in _KINDS if (path := getattr(args, name, None))}


def check(args: argparse.Namespace, *sources: str | Path | None) -> None:
    for (name, one), (rival, other) in itertools.combinations(given(args).items(), 2):
        if one.resolve() == other.resolve():
            raise ValueError(f"--{name} must name another file than --{rival}, got {one}")
    for name, path in given(args).items():
        _storage.check_output(f"--{name}", path, _KINDS[name], args.overwrite, sources)
        if name == "curve":
            _report.figure_for(path)
        if name == "predictions":
            _predictions.format_of(path)
