"""Files and folders that appear whole or not at all, and their checksums."""

import contextlib
import glob
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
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


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sweep(target: Path) -> None:
    """Removes the drafts of `target` whose writer has died. src/base/file.c names its own alike."""
    target = target.resolve()
    for draft in target.parent.glob(glob.escape(f".{target.name}") + ".partial-*"):
        if found := re.search(r"\.partial-(?:(\d{1,7})-\w+|[0-9a-f]{8})$", draft.name):
            writer = found[1] and int(found[1])
            if not (writer and Path(f"/proc/{writer}").exists()):
                with contextlib.suppress(OSError):
                    _remove(draft)


@contextlib.contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    sweep(target)
    draft = target.with_name(f".{target.name}.partial-{os.getpid()}-{secrets.token_hex(4)}")
    try:
        yield draft
    finally:
        _remove(draft)


def _flush_all(draft: Path) -> None:
    for path in [*(draft.rglob("*") if draft.is_dir() else ()), draft]:
        _flush(path)


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A name beside `target` to make a file or folder under. Once that is on disk it is renamed."""
    target = target.resolve()
    with _draft_of(target) as draft:
        yield draft
        _flush_all(draft)
        draft.replace(target)
        _flush(target.parent)


@contextlib.contextmanager
def filling(last: Path) -> Iterator[Path]:
    """As `staged`, for the content of a folder that must stay itself. `last` is moved in last."""
    moved: list[Path] = []
    with _draft_of(last.resolve()) as draft:
        try:
            yield draft
            _flush_all(draft)
            for path in sorted(draft.iterdir(), key=lambda path: path.name == last.name):
                if (place := draft.with_name(path.name)).exists():
                    raise FileExistsError(f"{place} has appeared meanwhile")
                moved.append(place)
                path.rename(place)
            _flush(draft.parent)
        except BaseException:
            for path in moved:
                _remove(path)
            raise


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def check_output(
    option: str,
    target: Path,
    is_ours: Callable[[Path], bool],
    overwrite: bool,
    sources: Iterable[str | Path | None] = (),
) -> None:
    """Only an earlier output of the same kind is replaced unasked, and an input never is."""
    if target.exists() and not (target.is_file() or target.is_dir()):
        return
    folder = target.resolve().parent
    if target.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise OSError(f"{option} must name a file in a folder that can be written, got {target}")
    if not target.exists():
        return
    if any(Path(source).exists() and target.samefile(source) for source in sources if source):
        raise ValueError(f"{option} must name another file than the data, got {target}")
    if not overwrite and target.stat().st_size and not is_ours(target):
        flag = "--overwrite" if option.startswith("-") else "overwrite=True"
        raise FileExistsError(
            f"{target} exists, and is not what {option} writes: name another file, or give {flag}"
        )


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
