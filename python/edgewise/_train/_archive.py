"""Checkpoints and models as `torch.save` files that say what they are, and load without pickles."""

import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch

from edgewise import _storage

_DAMAGE = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, OSError)


def save(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    try:
        with _storage.replacing(path) as file:
            torch.save({"kind": kind, "format": version, **content}, file)
    except (OSError, RuntimeError) as error:
        raise OSError(f"could not write the {kind.split()[-1]} {path}: {error}") from None


def read(path: Path, kind: str) -> dict[str, Any] | None:
    """None if it is damaged, or of another kind. `torch.load` does not look at the checksums."""
    with path.open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip() is not None:
                return None
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True)
        except (*_DAMAGE, RuntimeError, ValueError):
            return None
    return content if isinstance(content, dict) and content.get("kind") == kind else None


def load(path: Path, kind: str, newest: int, advice: str) -> dict[str, Any]:
    if (content := read(path, kind)) is None:
        raise ValueError(f"{path} is damaged, or is not a {kind.split()[-1]} of edgewise: {advice}")
    if content["format"] > newest:
        raise ValueError(
            f"{path} is in format {content['format']}, and this release of edgewise reads up to "
            f"format {newest}: upgrade edgewise"
        )
    return content
