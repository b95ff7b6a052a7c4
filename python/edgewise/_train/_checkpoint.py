"""The checkpoint of `edgewise train`, format 2. Rank 0 alone reads and writes it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgewise import _storage
from edgewise._train import _archive
from edgewise._train._task import CLASSIFICATION
from edgewise.distributed._communicator import Communicator

FORMAT = 2
_KIND = "edgewise checkpoint"
_ADVICE = "name another --checkpoint, or remove it to start afresh"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    every: int  # epochs
    settings: dict[str, Any]  # whatever decides the result, by the name that a user knows it by
    # The options that the run began with, which hold where the command gives none.
    defaults: dict[str, Any]
    state: dict[str, Any] | None  # what was there when the run began

    def __post_init__(self) -> None:
        for name, value in self.settings.items() if self.state else ():
            if self.state and (was := self.state["settings"].get(name, value)) != value:
                raise ValueError(
                    f"{self.path} is from a run where {name} was {was}, and now it is {value}: "
                    f"{_ADVICE}"
                )

    def save(self, comm: Communicator, state: dict[str, Any]) -> None:
        with comm.together():
            if comm.rank == 0:
                content = {"settings": self.settings, "defaults": self.defaults, **state}
                _archive.save(self.path, _KIND, FORMAT, content)


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Its runs took edges as the files had them, no weights, and every column of numbers."""
    settings = state["settings"]
    defaults = {"model": settings["--model"], "dropout": settings["--dropout"]}
    defaults |= {"task": CLASSIFICATION, "directed": True, "unweighted": True}
    return state | {"defaults": defaults | {"features": "numeric"}, "history": []}


def read_state(comm: Communicator, path: Path) -> dict[str, Any] | None:
    state = None
    with comm.together():
        if comm.rank == 0:
            _storage.sweep(path)
            if path.is_file():
                state = _archive.load(path, _KIND, FORMAT, _ADVICE)
                state = _from_format_1(state) if state["format"] == 1 else state
    return comm.gather(state)[0]
