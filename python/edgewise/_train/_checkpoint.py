"""The checkpoint of `edgewise train`, format 1. Rank 0 alone reads and writes it."""

import pickle
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from edgewise import _storage
from edgewise.distributed._communicator import Communicator

FORMAT = 1
_KIND = "edgewise checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    every: int  # epochs
    settings: dict[str, Any]  # whatever decides the result, by the name that a user knows it by
    state: dict[str, Any] | None  # what was there when the run began

    def save(self, comm: Communicator, state: dict[str, Any]) -> None:
        with comm.together():
            if comm.rank == 0:
                content = {"kind": _KIND, "format": FORMAT, "settings": self.settings, **state}
                try:
                    with _storage.replacing(self.path) as file:
                        torch.save(content, file)
                except (OSError, RuntimeError) as error:
                    raise OSError(f"could not write the checkpoint {self.path}: {error}") from None


def _read(path: Path) -> Any:
    """None if it is damaged. `torch.load` does not look at the archive's checksums."""
    with path.open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip() is not None:
                return None
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except (
            zipfile.BadZipFile,
            zlib.error,
            pickle.UnpicklingError,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ):
            return None


def _load(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    state = _read(path)
    advice = "name another --checkpoint, or remove it to start afresh"
    if not isinstance(state, dict) or state.get("kind") != _KIND:
        raise ValueError(f"{path} is damaged, or is not a checkpoint of edgewise: {advice}")
    if state["format"] != FORMAT:
        raise ValueError(
            f"{path} is in format {state['format']}, and this release of edgewise reads format "
            f"{FORMAT}: upgrade edgewise"
        )
    for name, value in settings.items():
        if state["settings"][name] != value:
            raise ValueError(
                f"{path} is from a run where {name} was {state['settings'][name]}, and now it is "
                f"{value}: {advice}"
            )
    return state


def open_checkpoint(
    comm: Communicator, path: Path, every: int, settings: dict[str, Any]
) -> Checkpoint:
    with comm.together():
        state = _load(path, settings) if comm.rank == 0 and path.exists() else None
    return Checkpoint(path, every, settings, comm.gather(state)[0])
