"""One C operator as PyTorch sees it, and the choice of a route for each call.

Ordinary tensors go straight to C, through an `autograd.Function` if a gradient is wanted.
Whatever is being traced goes through `torch.ops.edgewise`. A device with no back end gets a
composition of PyTorch's own operations. A primitive's gradient is written once, as calls of
primitives, and so serves every route and can be differentiated again.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.utils._python_dispatch import _get_current_dispatch_mode

from edgewise import _C, _devices
from edgewise.graph import expect_graph

Attrs: TypeAlias = tuple[Any, ...]
# Tensors, with None for those that are absent.
Tensors: TypeAlias = tuple[Any, ...]

HALVES = (torch.float16, torch.bfloat16)


class Primitive:
    """A subclass says what the operator's outputs look like, what its gradient is, and how to do
    without it. `graph` is None for an operator that has none."""

    # Bits of the outputs that are always made, and of those that exist for `keep` and have no
    # gradient of their own.
    required_outputs = 1
    kept_outputs = 0

    def __init__(self, name: str, *, on_graph: bool, attrs: str, inputs: str, outputs: int) -> None:
        """`attrs` and `inputs` are parts of a PyTorch schema, in the C operator's order."""
        self.name, self.on_graph, self.output_count = name, on_graph, outputs
        self.attr_schema = attrs.split(", ") if attrs else []
        self.input_schema = inputs.split(", ")
        self.native = _C.operator(name)
        self.torch_op: Any = None  # set by _library.register

    def allocate(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        """Every output that the call can have, uninitialised. Sizes may be symbolic."""
        raise NotImplementedError

    def compose(self, graph: Any, attrs: Attrs, wanted: int, inputs: Tensors) -> Tensors:
        """The outputs, from differentiable PyTorch operations on the inputs' own device."""
        raise NotImplementedError

    def keep(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        """The tensors that `backward` needs, and anything else that it does."""
        raise NotImplementedError

    def backward(
        self, graph: Any, attrs: Attrs, kept: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        """One gradient for each input; None where `needs` is false."""
        raise NotImplementedError

    def __call__(self, graph: Any, attrs: Attrs, wanted: int, *inputs: Tensor | None) -> Tensors:
        """Bit i of `wanted` asks for output i."""
        if not is_dynamo_compiling():
            handle = getattr(graph, "_handle", False) if self.on_graph else None
            outputs = _C.dispatch(self.native, handle, attrs, wanted, *inputs)
            if outputs:
                return outputs
            if outputs is None:
                return _apply((self, graph, handle, attrs, wanted), *inputs)
        return self._detour(graph, attrs, wanted, inputs)

    def _detour(self, graph: Any, attrs: Attrs, wanted: int, inputs: Tensors) -> Tensors:
        if self.on_graph:
            expect_graph(graph)
        device = self._device_of(inputs)
        if not is_compiling() and (recorder := plan_recorder()):

            def run(graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
                return self(graph, attrs, wanted, *inputs)

            recorded: Tensors = recorder.call(self.native, graph, attrs, wanted, inputs, run)
            return recorded
        if _devices.must_compose(device.type, device.index):
            return self._composed(graph, attrs, wanted, inputs)
        if not is_compiling() and (found := _devices.find(device)):
            try:
                if outputs := self._on_device(found, graph, attrs, wanted, inputs):
                    return outputs
            except NotImplementedError as lack:
                if any(t is not None and t.dtype is torch.float64 for t in inputs):
                    raise
                _devices.announce_fallback(str(lack))
                return self._composed(graph, attrs, wanted, inputs)
        if not is_compiling() and (
            self.torch_op is None
            or torch._C._are_functorch_transforms_active()
            or forward_ad._current_level >= 0
        ):
            call = (
                self,
                graph,
                _devices.place_of(device, graph and graph._native()),
                attrs,
                wanted,
            )
            _import_dynamo()
            return _Transformable.apply(_Opaque(call), *inputs)  # type: ignore[no-any-return]
        if torch.is_grad_enabled():
            wanted |= self.kept_outputs
        arrays = [graph._prepared()] if self.on_graph else []
        results = self.torch_op(*arrays, *inputs, *attrs, wanted)
        return (results,) if self.output_count == 1 else tuple(results)

    def _composed(self, graph: Any, attrs: Attrs, wanted: int, inputs: Tensors) -> Tensors:
        if not is_compiling():
            _C.check(self.native, graph and graph._native(), attrs, wanted, *inputs)
        return self.compose(graph, attrs, wanted, inputs)

    def _on_device(
        self, device: _devices.Device, graph: Any, attrs: Attrs, wanted: int, inputs: Tensors
    ) -> Tensors:
        """The short path, or nothing if PyTorch needs to see the call."""
        if graph is not None and graph._handle is False:
            return ()
        place = device.place(graph and graph._handle)
        outputs = _C.dispatch(self.native, place, attrs, wanted, *inputs)
        return (
            _apply((self, graph, place, attrs, wanted), *inputs)
            if outputs is None
            else outputs or ()
        )

    def _device_of(self, inputs: Tensors) -> torch.device:
        device: torch.device | None = None
        for declared, tensor in zip(self.input_schema, inputs, strict=True):
            name = declared.split()[1]
            if tensor is None and "?" in declared:
                continue
            expect_tensor(name, tensor)
            if device is not None and tensor.device != device:
                raise ValueError(f"{name} must be on {device} like the others, got {tensor.device}")
            device = tensor.device
        if device is None:
            raise TypeError(f"{self.name} needs a tensor, got none")
        return device


def plan_recorder() -> Any:
    """What `ew.plan.compile` is watching this thread with, or None."""
    mode = _get_current_dispatch_mode()
    return mode if hasattr(mode, "records_plan") else None


def expect_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(tensor).__name__}")


def differentiate(ctx: Any, grads: Tensors, kept: Tensors, graph: Any, needs: Attrs) -> Tensors:
    if grads[0] is None and all(grad is None for grad in grads):
        return (None,) * len(needs)
    call = ctx.call
    primitive: Primitive = call[0]
    return primitive.backward(graph, call[3], kept, ctx.note, grads, needs)


def _remember(ctx: Any, call: Attrs, inputs: Tensors, outputs: Tensors) -> None:
    ctx.call = call
    ctx.set_materialize_grads(False)
    kept, ctx.note = call[0].keep(call[3], inputs, outputs)
    if kept:
        ctx.save_for_backward(*kept)


def _backward(ctx: Any, *grads: Tensor | None) -> Tensors:
    needs = ctx.needs_input_grad[1:]
    return None, *differentiate(ctx, grads, ctx.saved_tensors, ctx.call[1], needs)


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Attrs, *inputs: Tensor | None) -> Tensors:
        primitive, _, handle, attrs, wanted = call
        outputs = _C.run(primitive.native, handle, attrs, wanted | primitive.kept_outputs, *inputs)
        _remember(ctx, call, inputs, outputs)
        return outputs

    backward = staticmethod(_backward)


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`apply` without its handling of `torch.func`, whose calls `_C.dispatch` turns away."""
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply  # type: ignore[misc]
    return apply


_apply: Callable[..., Tensors] = bare_apply(_Eager)


def _import_dynamo() -> None:
    """Inside a transform PyTorch 2.3 imports it, and fails to. Another thread is inside none."""
    if "torch._dynamo" not in sys.modules and torch._C._are_functorch_transforms_active():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(importlib.import_module, "torch._dynamo").result()


class _Opaque(tuple[Any, ...]):
    """A tuple that `torch.func` does not look into, and so does not take the graph apart."""


class _Transformable(torch.autograd.Function):
    """The same in the form that `torch.func.grad` needs, which is slower to call."""

    @staticmethod
    def forward(call: Attrs, *inputs: Tensor | None) -> Tensors:
        primitive, _, handle, attrs, wanted = call
        plain = [None if tensor is None else tensor.resolve_neg() for tensor in inputs]
        return _C.run(primitive.native, handle, attrs, wanted | primitive.kept_outputs, *plain)

    @staticmethod
    def setup_context(ctx: Any, inputs: Tensors, output: Tensors) -> None:
        _remember(ctx, inputs[0], inputs[1:], output)

    backward = staticmethod(_backward)


def _autocasting(device_type: str) -> bool:
    try:
        return torch.is_autocast_enabled(device_type)
    except TypeError:  # PyTorch 2.3
        return (
            torch.is_autocast_cpu_enabled() if device_type == "cpu" else torch.is_autocast_enabled()
        )


def promoted(tensors: Sequence[Any]) -> Sequence[Any]:
    """Under autocast, mixed floating tensors in their common dtype. Otherwise the mixture stays,
    for the operator to refuse."""
    floats = [t for t in tensors if isinstance(t, Tensor) and t.is_floating_point()]
    if not floats:
        return tensors
    dtype = floats[0].dtype
    if all(t.dtype is dtype for t in floats) or not _autocasting(floats[0].device.type):
        return tensors
    for tensor in floats:
        dtype = torch.promote_types(dtype, tensor.dtype)
    return [t.to(dtype) if isinstance(t, Tensor) and t.is_floating_point() else t for t in tensors]


def widened(tensor: Any) -> Any:
    """A 16-bit tensor as float32, for work that must be rounded only once, at its end."""
    return tensor.float() if tensor is not None and tensor.dtype in HALVES else tensor


def per_row(values: Tensor, like: Tensor) -> Tensor:
    """One value for each row, shaped to broadcast over the rows of `like`."""
    return values.reshape((values.shape[0],) + (1,) * (like.dim() - 1))


def lookup(name: str, choices: dict[str, int], value: str) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return choices[value]
