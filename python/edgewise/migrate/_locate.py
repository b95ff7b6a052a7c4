"""Finding the operators that a folder defines."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._preprocess import Unit, preprocess
from edgewise.migrate._source import UNITS, Refusal, Source, read, texts
from edgewise.migrate._tree import Repository, Tree, walk


def squash(name: str) -> str:
    """What `AddCustom` and `add_custom` have in common."""
    return name.replace("_", "").lower()


class Located(NamedTuple):
    name: str
    folder: Path
    source: Source
    unit: Unit
    start: int  # the index of `class` in the unit


def locate(top: Path, wanted: str | None, repository: Repository) -> list[Located]:
    """The operators defined under a folder."""
    found: list[Located] = []
    unreadable = []
    for path in walk(top):
        folder = next((p.parent for p in path.parents if p.name == "op_host"), None)
        if path.suffix not in UNITS or folder is None or not folder.is_relative_to(top):
            continue
        text = path.read_bytes().replace(b"\0", b"").decode("latin-1")
        defines = re.search(r"OpDef\b|OPDEF|\bOP_ADD\b", text)
        if defines and squash(wanted or "") in squash(path.name + text):
            try:
                found += _defined_in(read(path), folder, repository)
            except Refusal as refusal:
                unreadable.append(refusal)
    found = [op for op in found if not wanted or squash(op.name) == squash(wanted)]
    # Another operator's trouble does not stop the one that was asked for.
    if unreadable and not (wanted and found):
        raise unreadable[0]
    return found


def _defined_in(source: Source, folder: Path, repository: Repository) -> Iterator[Located]:
    unit = preprocess(source, _sdk.LANGUAGE, Tree(folder, repository).resolve)
    for index, token in enumerate(unit.tokens):
        head = texts(unit.tokens[index : index + 8]) if token.text == "class" else []
        if "{" in head and head[head.index("{") - 1] == "OpDef":
            yield Located(head[1], folder, source, unit, index)
