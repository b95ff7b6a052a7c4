"""Turning the capture on for the length of a module's call, by a pair of hooks.

The outermost accelerated module opens a scope, and those inside join it. One that finds itself in a
checkpointed region opens its own, so that it does the same when it is run again by itself.
"""

from __future__ import annotations

import functools
import math
import sys
import threading
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_leaves

from edgewise._tracing import function_mode, is_tracing
from edgewise.fusion import _costs
from edgewise.fusion._capture import Capture, is_pending
from edgewise.fusion._mode import Mode
from edgewise.fusion._promise import autograd_state, fulfil_all


class _Running(NamedTuple):
    # By the call's frame a Ctrl-C is noticed, after which PyTorch skips the second hook.
    frame: FrameType
    module: Any
    mode: Mode
    opened: bool
    paused: bool = False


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
    if call.paused:
        call.mode.capture.forget(None)
        call.mode.__enter__()  # type: ignore[no-untyped-call]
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


def _is_small(layer: Any, args: Any, edges: int) -> bool:
    """Whether it is a layer of PyG's, with no forward of ours, on a graph too small to capture."""
    if not hasattr(layer, "_message_forward_hooks") or hasattr(layer, "_edges"):
        return False
    rows = [t for t in tree_leaves(args) if isinstance(t, Tensor) and t.is_floating_point()]
    if not rows or any(map(is_pending, rows)) or _costs.is_large(edges, 1, rows[0].device):
        return False
    widths = [math.prod(t.shape[1:]) for t in rows]
    widths += [size for p in layer.parameters() if not is_lazy(p) for size in p.shape]
    return not _costs.is_large(edges, max(widths), rows[0].device)


def enter(module: Module, args: Any) -> None:
    if is_tracing():
        return
    _drop_ended()
    calls = _stack.calls
    if calls and calls[-1].paused:
        return
    capture = push(sys._getframe(1), module, module)
    with torch._C.DisableTorchFunction():
        lists = [t for t in args if type(t) is Tensor and t.dtype is torch.int64]
        counts = [t.shape[1] for t in lists if t.shape[:-1] == (2,)]
        for ids in lists:
            capture.indices.expect(ids)
        small = counts and not capture.everything and _is_small(module, args, max(counts))
    # A message may begin with a tensor of the edges', before anything has been gathered.
    capture.edge_counts.update(counts)
    if small:  # merely seeing its calls would make it a third slower
        capture.region.note("skipped", f"a layer with only {max(counts)} edges")
        calls[-1].mode.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        calls[-1] = calls[-1]._replace(paused=True)


def leave(module: Module, args: Any, output: Any) -> None:
    if not is_tracing():
        pop(sys._getframe(1), output)
