"""A file's bytes and text, out of any compression or archive."""

import contextlib
import io
import json
import lzma
import re
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from edgewise.io._data import extra
from edgewise.io._limits import text_guard
from edgewise.io._words import listed

_PIECE = 3 << 19  # characters
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_is_aside = re.compile(r"(?i)(^|/)(__MACOSX|\.|readme|licen[cs]e)|/$").search


def _only(names: list[str], kind: str) -> str:
    wanted = [name for name in names if not _is_aside(name.removeprefix("./"))]
    if len(wanted) != 1:
        raise ValueError(f"this is a {kind} archive: unpack it, and give one of {listed(wanted)}")
    return wanted[0]


class Source:
    """It can be read more than once, though it be a pipe. `head` is its first bytes."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._name = path, path.name
        self._guard = text_guard()
        self._piped = None if path.is_file() else path.read_bytes()
        with self.open() as file:
            self.head = file.read(512)
        self._encoding = encoding or json.detect_encoding(self.head)
        self.suffixes = [suffix.lower() for suffix in PurePath(self._name).suffixes]

    def raw(self) -> IO[bytes]:
        return self._path.open("rb") if self._piped is None else io.BytesIO(self._piped)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.raw() as raw, contextlib.ExitStack() as stack:
            try:
                file: Any = stack.enter_context(extra("xopen").xopen(raw, "rb", threads=0))
                head = file.read(512)
                file.seek(0)
                if head[257:262] == b"ustar":
                    tar = stack.enter_context(tarfile.open(fileobj=file))
                    self._name = _only([item.name for item in tar if item.isfile()], "tar")
                    file = tar.extractfile(self._name)
                elif head.startswith(b"PK\x03\x04"):
                    archive = zipfile.ZipFile(file)
                    if "xl/workbook.xml" in archive.namelist():
                        self._name = "book.xlsx"
                        file.seek(0)
                    else:
                        self._name = _only(archive.namelist(), "zip")
                        file = archive.open(self._name)
                yield file
            except _DAMAGE as error:
                raise ValueError(f"the file is damaged or cut short: {error}") from None

    def content(self) -> io.BytesIO:
        content = io.BytesIO()
        with self.open() as file:
            while piece := file.read(_PIECE):
                content.write(piece)
                self._guard(content.tell())
        content.seek(0)
        return content

    def pieces(self) -> Iterator[str]:
        """Whole lines, with one kind of line end and one spelling of each accent."""
        with self.open() as file:
            text, size = io.TextIOWrapper(file, self._encoding), 0
            try:
                while piece := text.read(_PIECE) + text.readline(_PIECE):
                    self._guard(size := size + len(piece))
                    if "\0" in piece:
                        raise ValueError("there is a NUL byte, so this is damaged, or is not text")
                    piece = unicodedata.normalize("NFC", piece)
                    yield piece if piece.endswith("\n") else piece + text.readline() + "\n"
            except UnicodeDecodeError as error:
                near = error.object[max(error.start - 20, 0) : error.end]
                raise ValueError(
                    f"this is not {error.encoding.upper()} text, as in {near!r}: save it as UTF-8, "
                    "or give its --encoding, such as cp1252"
                ) from None
