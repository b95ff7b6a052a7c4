"""Fetching, unpacking and storing data sets."""

import contextlib
import hashlib
import os
import pickle
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from edgewise import _storage
from edgewise.compat.dgl.base import DGLError

PathLike = str | os.PathLike[str]


def replacing(path: PathLike) -> contextlib.AbstractContextManager[BinaryIO]:
    """As DGL does, this makes any missing folder."""
    if Path(path).is_dir():
        raise DGLError(f"{path} is a folder, and cannot be written as a file")
    Path(path).resolve().parent.mkdir(parents=True, exist_ok=True)
    return _storage.replacing(Path(path))


def makedirs(path: PathLike) -> None:
    Path(path).expanduser().mkdir(parents=True, exist_ok=True)


def get_download_dir() -> str:
    folder = os.environ.get("DGL_DOWNLOAD_DIR") or str(Path.home() / ".dgl")
    makedirs(folder)
    return folder


def _get_dgl_url(file_url: str) -> str:
    return f"{os.environ.get('DGL_REPO', 'https://data.dgl.ai').rstrip('/')}/{file_url}"


def _chunks(file: Any) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")


def check_sha1(filename: PathLike, sha1_hash: str) -> bool:
    digest = hashlib.sha1()
    with Path(filename).open("rb") as file:
        for chunk in _chunks(file):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash


def _fetch(url: str, target: Path, sha1_hash: str | None, verify_ssl: bool) -> None:
    import ssl
    import urllib.request

    context = None if verify_ssl else ssl._create_unverified_context()
    request = urllib.request.Request(url, headers={"User-Agent": "edgewise"})
    with (
        urllib.request.urlopen(request, timeout=60, context=context) as reply,
        replacing(target) as file,
    ):
        digest = hashlib.sha1()
        for chunk in _chunks(reply):
            digest.update(chunk)
            file.write(chunk)
        if file.tell() != int(reply.headers.get("Content-Length", file.tell())):
            raise OSError(f"the download of {url} broke off after {file.tell()} bytes")
        if sha1_hash and digest.hexdigest() != sha1_hash:
            raise OSError(f"{url} has the SHA-1 {digest.hexdigest()}, expected {sha1_hash}")


def download(
    url: str,
    path: PathLike | None = None,
    overwrite: bool = True,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
    log: bool = True,
) -> str:
    """To `path`, or into it if it is a folder. Returns the file's name."""
    target = Path(path or ".").expanduser()
    if target.is_dir():
        target /= url.rpartition("/")[2]
    if overwrite or not target.exists() or (sha1_hash and not check_sha1(target, sha1_hash)):
        if log:
            print(f"Downloading {url} to {target}")
        for _ in range(retries - 1):
            with contextlib.suppress(OSError):
                _fetch(url, target, sha1_hash, verify_ssl)
                return str(target)
        _fetch(url, target, sha1_hash, verify_ssl)
    return str(target)


def extract_archive(file: PathLike, target_dir: PathLike, overwrite: bool = True) -> None:
    """A zip, tar or gzip file. No member can land outside `target_dir`."""
    import gzip
    import tarfile
    import zipfile

    source, folder = Path(file), Path(target_dir)
    if folder.exists() and not overwrite:
        return
    if source.name.endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(source) as tar:
            tar.extractall(folder, filter="data")
    elif source.suffix == ".zip":
        with zipfile.ZipFile(source) as archive:
            archive.extractall(folder)
    elif source.suffix == ".gz":
        with gzip.open(source) as packed, replacing(folder / source.stem) as unpacked:
            shutil.copyfileobj(packed, unpacked)
    else:
        raise DGLError(f"{file} must end in .zip, .tar, .tar.gz, .tgz or .gz")


def save_info(path: PathLike, info: Any) -> None:
    with replacing(path) as file:
        pickle.dump(info, file)


def load_info(path: PathLike) -> Any:
    return pickle.loads(Path(path).read_bytes())
