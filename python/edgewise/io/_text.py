"""From a file, compressed or not, to its text."""

import gzip
import io
import re
import unicodedata
import zlib

from edgewise.io._limits import memory

# Parsing takes several times the text's size, so more than this share of memory cannot succeed.
_SHARE_OF_MEMORY = 8
_CHUNK = 1 << 24
_OTHER_KINDS = {
    rb"(?s).{257}ustar": "a tar archive: unpack it, and give the edge list inside",
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    rb"BZh[1-9]1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd": "packed by bzip2, xz or zstd: unpack it",
    rb"PAR1\x15|\x89HDF|MATLAB 5\.0 MAT": "Parquet, HDF5 or MATLAB data: save its edges as CSV",
    rb"\x93NUMPY": "a single NumPy array: save it with numpy.savez(path, edge_index=array)",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded: save its arrays with numpy.savez",
    rb"""(?i)\s*(\{\s*"|\[\s*[\[{]|<\?xml|<!doctype|<html|<graphml|\*vertices|graph\s*\[)""": (
        "JSON, XML, GML or Pajek: save its edges as CSV"
    ),
}


def _read_all(file: io.BufferedReader) -> bytearray:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    content, limit = bytearray(), memory() // _SHARE_OF_MEMORY
    try:
        while chunk := stream.read(_CHUNK):
            content += chunk
            if len(content) > limit:
                raise ValueError(
                    f"its text is over {limit / 2**30:.1f} GiB, an eighth of this machine's "
                    "memory: save the graph as an .npz"
                )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged or cut short: {error}") from None
    return content


def read_text(file: io.BufferedReader) -> str:
    """With one kind of line end, and one spelling of each accent."""
    content = _read_all(file)
    for pattern, kind in _OTHER_KINDS.items():
        if re.match(pattern, content):
            raise ValueError(f"this is {kind}")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise ValueError(f"line {line}: this is not UTF-8 text: save the file as UTF-8") from None
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line}: there is a NUL byte: save the file as UTF-8 text")
    return text
