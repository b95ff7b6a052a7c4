"""A compiled plan: running, saving and loading it."""

import os
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from edgewise import _C
from edgewise._arrays import as_count
from edgewise.ops._primitive import expect_tensor
from edgewise.plan._operator import allocate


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

    def __init__(self, handle: object) -> None:
        self._handle = handle
        self._inputs, self._outputs = _C.plan_ports(handle)
        self._idle_runners: list[object] = []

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
        outputs = [allocate(spec) for _, spec in self._outputs]
        tensors = (*(tensor.resolve_neg().contiguous() for tensor in inputs), *outputs)
        try:
            runner = self._idle_runners.pop()
        except IndexError:
            runner = _C.runner_create(self._handle)
        try:
            return outputs, _C.runner_run(runner, tensors, traced)
        finally:
            self._idle_runners.append(runner)


def load(
    path: str | os.PathLike[str], *, streams: int | None = None, tasks_per_stream: int | None = None
) -> Plan:
    """Open a saved plan, after loading its custom operators. With a limit, it is scheduled anew.

    A plan is code: load only those that you trust.
    """
    limits = as_limits(streams, tasks_per_stream)
    handle = _C.plan_open(os.fsencode(path))
    if any(limits):
        _C.plan_compile(handle, limits)
    return Plan(handle)
