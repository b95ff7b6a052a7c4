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
    """A fixed list of operator calls that is ready to run, for inference.

    Get one from `compile` or `load`; do not make one yourself. Its graphs and shapes are fixed. Its
    order of work and its memory are worked out once, so each call only launches the kernels.

    `print(plan)` shows its streams, tasks, events and memory. A *stream* is a queue of *tasks* that
    run in order. Streams run side by side, and an *event* makes one wait for another. The *arena*
    is the one block of memory that holds all intermediate results.

    Threads may call a plan at once. Each then gets an arena of its own, which is kept for later
    calls.

    Attributes:
        device: The device that it runs on.

    Examples:
        >>> g = ew.Graph([0, 1, 2], [1, 2, 0])
        >>> plan = ew.plan.compile(ew.ops.copy_u_sum, g, torch.zeros(3))
        >>> plan(torch.tensor([1.0, 2.0, 3.0]))
        tensor([3., 1., 2.])
    """

    def __init__(self, handle: object, device: torch.device | None = None) -> None:
        self._handle, self.device = handle, device or torch.device("cpu")
        self._inputs, self._outputs = _C.plan_ports(handle)
        # By stream, for a runner that is idle here may still be at work on its device.
        self._idle_runners: dict[int | None, list[object]] = {}

    def __call__(self, *inputs: Tensor) -> Any:
        """Runs the plan.

        Args:
            *inputs: A tensor for each one that `compile` was given, in the same order. Each must
                have the same dtype and shape as that one, and be on the plan's device.

        Returns:
            The output, or a tuple if there are several. If the compiled function returned a dict,
            the outputs are its values in order. They have no gradient.
        """
        outputs = self._run(inputs, traced=False)[0]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def trace(self, *inputs: Tensor) -> str:
        """Runs the plan, and records when each kernel ran. Only a plan on the CPU can do this.

        Args:
            *inputs: The tensors to run on, as for a call of the plan.

        Returns:
            The timeline, as JSON text that the Perfetto trace viewer opens.
        """
        return str(self._run(inputs, traced=True)[1])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the plan to a file, with its graphs and parameters.

        `load` opens the file again, and so does the C library.

        Args:
            path: The file to write. An old one is replaced only once the new one is whole.
        """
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
    """Opens a plan that `Plan.save` wrote.

    Load any custom operators that it uses first, with `load_operators`. A plan is code: load only
    those that you trust.

    A *stream* is a queue of tasks that run in order. The plan keeps the limits on streams that it
    was saved with, unless you give one here. It is then scheduled anew, and a limit that you leave
    out has its default, as in `compile`.

    Args:
        path: The file.
        device: The device to run on, whichever one the plan was made for.
        streams: The most streams that may run side by side, from 1 to 64.
        tasks_per_stream: The most tasks that one stream may hold, at least 3. A longer stream goes
            on in another.

    Returns:
        The `Plan`.

    Examples:
        >>> plan = ew.plan.load("model.plan")  # doctest: +SKIP
        >>> scores = plan(torch.randn(3, 16))  # doctest: +SKIP
    """
    limits = as_limits(streams, tasks_per_stream)
    device = _devices.with_index(torch.device(device))
    handle = _C.plan_open(os.fsencode(path), place_for(device))
    if any(limits):
        _C.plan_compile(handle, limits, place_for(device))
    return Plan(handle, device)
