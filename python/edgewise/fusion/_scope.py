"""Turning the capture on for the length of a module's call, by a pair of hooks.

The outermost accelerated module opens a scope, and those inside join it. One that finds itself in a
checkpointed region opens its own, so that it does the same when it is run again by itself.
"""

from __future__ import annotations

import functools
import sys
import threading
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.nn import Module

from edgewise._tracing import function_mode, is_tracing
from edgewise.fusion._capture import Capture
from edgewise.fusion._mode import Mode
from edgewise.fusion._promise import autograd_state, fulfil_all


class _Running(NamedTuple):
    # By the call's frame a Ctrl-C is noticed, after which PyTorch skips the second hook.
    frame: FrameType
    module: Any
    mode: Mode
    opened: bool


class _Stack(threading.local):
    def __init__(self) -> None:
        self.calls: list[_Running] = []


_stack = _Stack()


def _is_live(wanted: FrameType) -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not wanted:
        frame = frame.f_back
    return frame is not None


def _is_open(depth: int, region: object) -> bool:
    calls = _stack.calls
    return (
        depth < len(calls)
        and calls[depth].mode.capture.region is region
        and _is_live(calls[depth].frame)
    )


def _name(outermost: Any, module: Any) -> str:
    modules = outermost.named_modules() if isinstance(outermost, Module) else ()
    path = next((name for name, found in modules if found is module), "")
    kind = getattr(module, "__name__", type(module).__name__)
    return f"{path} ({kind})" if path else kind


def _pop() -> None:
    call = _stack.calls.pop()
    call.mode.capture.region.layers.pop()
    if call.opened and function_mode() is call.mode:
        call.mode.__exit__(None, None, None)


def _drop_ended() -> None:
    while _stack.calls and not _is_live(_stack.calls[-1].frame):
        _pop()


def push(frame: FrameType, module: Any, owner: object, *, everything: bool = False) -> Capture:
    """`owner` keeps the graphs, if this opens a scope."""
    _drop_ended()
    calls = _stack.calls
    mode = calls[-1].mode if calls and not everything else None
    if mode is None or function_mode() is not mode or mode.capture.region.state != autograd_state():
        capture = Capture(owner, everything=everything)
        mode = Mode(capture, functools.partial(_is_open, len(calls), capture.region))
        calls.append(_Running(frame, module, mode, opened=True))
        mode.__enter__()  # type: ignore[no-untyped-call]
    else:
        calls.append(_Running(frame, module, mode, opened=False))
    mode.capture.region.layers.append(functools.partial(_name, calls[0].module, module))
    return mode.capture


def pop(frame: FrameType, output: Any) -> None:
    calls = _stack.calls
    _drop_ended()
    if calls and calls[-1].frame is frame:
        try:
            if calls[-1].opened:
                fulfil_all(output, "the model's output")
        finally:
            _pop()


def current() -> Capture | None:
    return (
        _stack.calls[-1].mode.capture if _stack.calls and _is_live(_stack.calls[-1].frame) else None
    )


def enter(module: Module, args: Any) -> None:
    if is_tracing():
        return
    capture = push(sys._getframe(1), module, module)
    # A message may begin with a tensor of the edges', before anything has been gathered.
    with torch._C.DisableTorchFunction():
        for arg in args:
            if type(arg) is torch.Tensor and arg.dtype is torch.int64 and arg.shape[:-1] == (2,):
                capture.edge_counts.add(arg.shape[1])


def leave(module: Module, args: Any, output: Any) -> None:
    if not is_tracing():
        pop(sys._getframe(1), output)
