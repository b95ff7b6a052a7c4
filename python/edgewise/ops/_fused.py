"""A message's program as a primitive. C differentiates it, so its gradient is a call of itself."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from edgewise import _C, _devices
from edgewise.ops._decompose import MAX, MEAN
from edgewise.ops._operands import widened
from edgewise.ops._primitive import Attrs, Tensors
from edgewise.ops._routes import DISPATCHER, Differentiable

_LAYOUT = struct.Struct("18id")
_RANK = _C.STEP_RANK
# A GPU's lane keeps a 32nd of each value in registers.
WIDEST_INPUT = 16384


class Step(NamedTuple):
    """An ew_step: see message.h."""

    op: int
    operands: tuple[int, ...] = ()
    width: int = 0
    target: int = 0
    reduce: int = 0
    number: int = 0  # its `index`
    origin: int = 0
    offset: int = 0
    sizes: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    value: float = 0.0


def _padded(numbers: tuple[int, ...], length: int) -> tuple[int, ...]:
    return numbers + (0,) * (length - len(numbers))


@functools.lru_cache(1024)
def program_of(steps: tuple[Step, ...]) -> bytes:
    return b"".join(
        _LAYOUT.pack(
            *(s.op, *_padded(s.operands, 3), *s[2:8]),
            *(*_padded(s.sizes, _RANK), *_padded(s.strides, _RANK), s.value),
        )
        for s in (*steps, Step(_C.STEP_END))
    )


def _steps_of(program: bytes) -> list[Step]:
    return [Step(f[0], f[1:4], *f[4:10]) for f in _LAYOUT.iter_unpack(program)]


class _Output(NamedTuple):
    target: int
    reduce: int
    ties: int | None  # the output that counts them


@functools.lru_cache(1024)
def _outputs_of(program: bytes) -> list[_Output]:
    steps = _steps_of(program)
    places = [at for at, step in enumerate(steps) if step.op in (_C.STEP_OUTPUT, _C.STEP_TIES)]
    ties = {steps[at].operands[0]: n for n, at in enumerate(places) if steps[at].op == _C.STEP_TIES}
    return [_Output(steps[at].target, steps[at].reduce, ties.get(at)) for at in places]


class _Gradient(NamedTuple):
    program: bytes
    inputs: list[tuple[int, int]]  # each one's origin and number
    owners: list[int]  # the input that each output is a gradient by


def _halves(bits: int) -> tuple[int, int]:
    places = [at for at in range(bits.bit_length()) if bits >> at & 1]
    low = bits & (1 << places[len(places) // 2]) - 1
    return low, bits - low


@functools.lru_cache(1024)
def _gradients_of(program: bytes, given: int, wanted: int) -> list[_Gradient]:
    """More than one, if one would pass a limit."""
    try:
        made = _C.message_gradient(program, given, wanted)
    except ValueError:
        if wanted & wanted - 1:
            return [g for half in _halves(wanted) for g in _gradients_of(program, given, half)]
        if given & given - 1:
            return [g for half in _halves(given) for g in _gradients_of(program, half, wanted)]
        raise
    steps = _steps_of(made)
    inputs = [(step.origin, step.number) for step in steps if step.op == _C.STEP_INPUT]
    owners = [step.number for step in steps if step.op == _C.STEP_OUTPUT]
    return [_Gradient(made, inputs, owners)] if owners else []


def _bits(flags: Sequence[Any]) -> int:
    return sum(1 << at for at, flag in enumerate(flags) if flag)


class _Fused(Differentiable):
    """The attribute is the program. The inputs are the seeds or None, and then its own."""

    def save(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        kept: list[Any] = [None] * len(outputs)
        for at, output in enumerate(_outputs_of(attrs[0])):
            if output.ties is not None:
                kept[at], kept[output.ties] = outputs[at], outputs[output.ties]
        return (*inputs, *kept), len(inputs)

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        seeds, inputs = saved[0], saved[1:note]
        results = [None if result is None else result.detach() for result in saved[note:]]
        shares = list(grads)
        for at, (output, grad) in enumerate(zip(_outputs_of(attrs[0]), grads, strict=True)):
            if grad is not None and output.reduce == MEAN:
                degrees = graph._storage.degrees(output.target, grad.device).clamp(min=1)
                shares[at] = (widened(grad) / degrees[:, None]).to(grad.dtype)
            elif grad is not None and output.reduce >= MAX:
                assert output.ties is not None
                shares[at] = grad / results[output.ties]
        origins = {_C.ORIGIN_INPUT: inputs, _C.ORIGIN_OUTPUT: results, _C.ORIGIN_GRADIENT: shares}
        totals: list[Any] = [None] * len(inputs)
        given = _bits([grad is not None for grad in grads])
        for program, passed, owners in _gradients_of(attrs[0], given, _bits(needs[1:])):
            terms = self(graph, (program,), seeds, *(origins[o][number] for o, number in passed))
            for owner, term in zip(owners, terms, strict=True):
                term = term.view(inputs[owner].shape)
                totals[owner] = term if totals[owner] is None else totals[owner] + term
        return None, *totals


_primitive = _Fused("fused_message")


def has_kernels(device: torch.device) -> bool:
    adapter = _devices.ADAPTERS.get(device.type)
    if adapter is None:
        return device.type == "cpu"
    return adapter.backend != "ascend" and bool(_devices.find(device))


def can_run(rows: Any) -> bool:
    """Whether a program can take this tensor. It has no operator for a tracer to record."""
    return (
        not torch.compiler.is_compiling()
        and rows is not None
        and _C.route(True, rows) != DISPATCHER
        and rows.is_floating_point()
        and 0 < math.prod(rows.shape[1:]) <= WIDEST_INPUT
        and has_kernels(rows.device)
    )


def run(
    graph: Any, steps: Sequence[Step], seeds: Any, inputs: Sequence[torch.Tensor]
) -> Sequence[torch.Tensor]:
    """Each output as [rows, width]. A max or min that is to have a gradient needs its ties."""
    return _primitive(graph, (program_of(tuple(steps)),), seeds, *inputs)
