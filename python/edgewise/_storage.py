"""Files and folders that appear whole or not at all, and their checksums."""

import contextlib
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def digest(path: Path) -> str:
    """SHA-256, read in pieces so that the file does not stay in this process's memory."""
    state = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            state.update(piece)
    return state.hexdigest()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A name beside `target` to make a file or folder under. Once that is on disk it is renamed."""
    target = target.resolve()
    draft = target.with_name(f".{target.name}.partial-{secrets.token_hex(4)}")
    try:
        yield draft
        for path in [*(draft.rglob("*") if draft.is_dir() else ()), draft]:
            _flush(path)
        draft.replace(target)
        _flush(target.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place, and the permissions, of `path` once all of it is on disk."""
    if path.exists() and not path.is_file():  # a pipe or a device must stay what it is
        with path.open("wb") as stream:
            yield stream
        return
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"{path} must be in a folder that exists")
    with staged(path) as draft, draft.open("xb") as file:
        yield file
        if path.exists():
            shutil.copymode(path, draft)
