"""The whole direct-launch project: made in memory, then written without touching anything else."""

import contextlib
from importlib.resources import files
from pathlib import Path

from edgewise.migrate import _launcher, _pytorch, _tiling_data
from edgewise.migrate._carry import LOCAL_DEPS, Carried
from edgewise.migrate._entries import entry_files, entry_source
from edgewise.migrate._operator import Operator
from edgewise.migrate._report import report
from edgewise.migrate._source import Refusal

FOLDER = "ascendc_op"
REPORT = "MIGRATION.md"


def generated(operator: Operator) -> dict[str, str]:
    """The files of `ascendc_op` that are written for this operator."""
    units = entry_files(operator)
    return {file.path: entry_source(operator, file) for file in units} | {
        _tiling_data.HEADER: _tiling_data.header(operator),
        "launcher.h": _launcher.header(operator),
        "launcher.cpp": _launcher.source(operator, units),
        "torch_extension.cpp": _pytorch.extension(operator),
        "CMakeLists.txt": _launcher.cmake(operator, units),
    }


def runtime() -> dict[str, bytes]:
    """The files that are the same for every operator."""
    shipped = sorted(files("edgewise.migrate").joinpath("runtime").iterdir(), key=str)
    return {
        f"direct/{file.name}": file.read_bytes() for file in shipped if file.name.endswith("pp")
    }


def project(operator: Operator) -> dict[str, bytes]:
    carried = Carried(operator)
    new = {path: _encoded(text) for path, text in generated(operator).items()} | runtime()
    for source in carried.sources:
        if operator.tree.destination(source.path) in {*new, LOCAL_DEPS}:
            raise Refusal(source.place(0), "a file has the name of one that the migration writes")
    return {f"{FOLDER}/{path}": data for path, data in (carried.files() | new).items()} | {
        "kernel.py": _encoded(_pytorch.model(operator)),
        REPORT: _encoded(report(operator, carried, list(new))),
    }


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def check_destination(source: Path, out: Path) -> None:
    if out.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"{out} is inside {source}, which is never written to")
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is not a folder")
    for path in (out / name for name in (FOLDER, "kernel.py", REPORT)):
        if path.exists() or path.is_symlink():
            raise ValueError(f"{path} exists, and is never written over; choose another --out")


def write(contents: dict[str, bytes], out: Path) -> None:
    """Writes all the files or none."""
    made: list[Path] = []  # each is listed beforehand, for Ctrl-C strikes as a system call returns
    try:
        for name, data in contents.items():
            path = out / name
            for folder in reversed(path.parents):
                if not folder.is_dir():
                    made.append(folder)
                    folder.mkdir()
            made.append(path)
            with path.open("xb") as file:
                file.write(data)
    except BaseException as error:
        if isinstance(error, FileExistsError):
            made.pop()  # it is someone else's
        for path in reversed(made):
            with contextlib.suppress(OSError):
                (path.rmdir if path.is_dir() else path.unlink)()
        raise
