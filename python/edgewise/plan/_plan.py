"""A compiled plan: running, saving and loading it."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _C, _devices
from edgewise._arrays import as_count
from edgewise.ops._primitive import expect_tensor
from edgewise.plan._operator import allocate

_ALIGNMENT = 32


def place_for(device: torch.device) -> object:
    place = _devices.place_of(device, None)
    if place is None and device.type != "cpu":
        raise ValueError(f"a plan needs edgewise's kernels, and {device} has none that work")
    return place


def as_limits(streams: int | None, tasks_per_stream: int | None) -> tuple[int, int, int]:
    def read(name: str, limit: int | None) -> int:
        if limit is not None and as_count(name, limit) == 0:
            raise ValueError(f"{name} must be positive or None, got 0")
        return limit or 0

    return read("streams", streams), read("tasks_per_stream", tasks_per_stream), 0


class Plan:
    """From `compile` or `load`. `print(plan)` shows its streams, tasks, events and memory.

    Threads may call it at once; each then gets an arena of its own, which is kept for later calls.
    """

    def __init__(self, handle: object, device: torch.device | None = None) -> None:
        self._handle, self.device = handle, device or torch.device("cpu")
        self._inputs, self._outputs = _C.plan_ports(handle)
        # By stream, for a runner that is idle here may still be at work on its device.
        self._idle_runners: dict[int | None, list[object]] = {}

    def __call__(self, *inputs: Tensor) -> Any:
        """Run on tensors of the compiled dtypes and shapes. The results have no gradient."""
        outputs = self._run(inputs, traced=False)[0]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def trace(self, *inputs: Tensor) -> str:
        """Run, and return the timeline as JSON that Perfetto opens."""
        return str(self._run(inputs, traced=True)[1])

    def save(self, path: str | os.PathLike[str]) -> None:
        _C.plan_save(self._handle, os.fsencode(path))

    def __str__(self) -> str:
        return _C.plan_print(self._handle).rstrip()

    def _run(self, inputs: Sequence[Tensor], *, traced: bool) -> tuple[list[Tensor], str | None]:
        names = [name for name, _ in self._inputs]
        if len(inputs) != len(names):
            raise TypeError(f"this plan takes the tensors ({', '.join(names)}), got {len(inputs)}")
        for name, tensor in zip(names, inputs, strict=True):
            expect_tensor(name, tensor)
            if tensor.device != self.device:
                raise ValueError(f"{name} must be on {self.device}, got {tensor.device}")
        found, place = _devices.find(self.device), place_for(self.device)
        dense = [tensor.resolve_neg().contiguous() for tensor in _devices.strided(list(inputs))]
        dense = [t.clone() if found and t.data_ptr() % _ALIGNMENT else t for t in dense]
        outputs = [allocate(spec, self.device) for _, spec in self._outputs]
        idle = self._idle_runners.setdefault(found.stream() if found else None, [])
        try:
            runner = idle.pop()
        except IndexError:
            runner = _C.runner_create(self._handle, place)
        try:
            return outputs, _C.runner_run(runner, (*dense, *outputs), traced, place)
        finally:
            idle.append(runner)


def load(
    path: str | os.PathLike[str],
    *,
    device: torch.device | str = "cpu",
    streams: int | None = None,
    tasks_per_stream: int | None = None,
) -> Plan:
    """Open a saved plan, after loading its custom operators.

    It runs on `device`, whichever it was made for. With a limit, it is scheduled anew.
    A plan is code: load only those that you trust.
    """
    limits = as_limits(streams, tasks_per_stream)
    device = _devices.with_index(torch.device(device))
    handle = _C.plan_open(os.fsencode(path), place_for(device))
    if any(limits):
        _C.plan_compile(handle, limits, place_for(device))
    return Plan(handle, device)
