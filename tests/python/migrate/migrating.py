"""Running the command as a user does, and editing its inputs and outputs."""

import contextlib
import io
from pathlib import Path
from typing import NamedTuple

from edgewise import cli

DATA = Path(__file__).parent / "data"
FOLDERS = {
    "scale_add": "math/scale_add",
    "row_reduce": "math/row_reduce",
    "shift": "math/pair",
    "list_sum": "math/pair",
    "negate": "math/negate",
}
OPBASE = DATA / "opbase"


class Outcome(NamedTuple):
    status: int
    said: str


def command(*words):
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        status = cli.main(["migrate", *map(str, words)])
    return Outcome(status, said.getvalue())


def _choose(op):
    return ["--op", op, *(["--opbase", OPBASE] if op == "negate" else [])]


def attempt(repo, op, *more, out=None):
    return command(repo / FOLDERS[op], *_choose(op), "--out", out or repo.parent / "out", *more)


def migrate(repo, op, *more, out=None):
    """The new `ascendc_op`."""
    out = out or repo.parent / "out"
    outcome = attempt(repo, op, *more, out=out)
    assert outcome.status == 0, outcome.said
    return out / "ascendc_op"


def check(repo, op, folder, *more):
    return command("--check", repo / FOLDERS[op], folder, *_choose(op), *more)


def edit(path, old, new):
    """Replaces the first `old`, and returns its place as `name:line`."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    return f"{path.name}:{text[: text.index(old)].count(chr(10)) + 1}"


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
