"""The one way into an operator from PyTorch: `_pick` names a route for each call."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.utils._python_dispatch import _get_current_dispatch_mode

from edgewise import _C, _devices, _tracing
from edgewise.graph import expect_graph
from edgewise.ops import _library, _transforms
from edgewise.ops._primitive import Attrs, Primitive, Tensors

# `_C.route` tells the first two apart, and gives the third for whatever it cannot take.
DIRECT = 0  # straight to C
AUTOGRAD = 1  # the same, through an autograd.Function
DISPATCHER = 2  # torch.ops.edgewise, for tracers, modes and tensor subclasses
TRANSFORM = 3  # an autograd.Function with rules for torch.func and forward mode
DECOMPOSED = 4  # PyTorch's own operations, on a device with no kernels
PLAN = 5  # recorded by ew.plan.compile
CAPTURED = 6  # offered to an accelerated model's capture, and otherwise routed again


_in_function_mode = torch._C._is_torch_function_mode_enabled


class Differentiable(Primitive):
    """A primitive that can be called: `op(graph, attrs, *inputs)` gives a tuple of outputs."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.torch_op: Any = None if self.descriptor.variadic_inputs else _library.register(self)

    def __call__(self, graph: Any, attrs: Attrs, *inputs: Any, wanted: int = 1) -> Tensors:
        route, place = _pick(self, graph, inputs)
        if route == CAPTURED:
            outputs = place.intercept(self, graph, attrs, inputs)  # type: ignore[attr-defined]
            with torch._C.DisableTorchFunction():
                return outputs or self(graph, attrs, *inputs, wanted=wanted)
        if type(place) is tuple:
            inputs = _devices.strided(inputs)
        try:
            if route == DIRECT:
                return _C.run(self.native, place, attrs, wanted, *inputs)
            if route == AUTOGRAD:
                return _apply((self, graph, attrs, wanted, place), *inputs)
        except TypeError:
            if not any(map(_transforms.is_batched_gradient, inputs)):
                raise
            return _transforms.each_gradient(
                lambda *own: self(graph, attrs, *own, wanted=wanted), inputs
            )
        except NotImplementedError as lack:  # which the decomposition cannot make up for in float64
            if any(t is not None and t.dtype is torch.float64 for t in inputs):
                raise
            _devices.announce_fallback(str(lack))
            route = DECOMPOSED
        if route == DISPATCHER:
            wanted |= self.saved_outputs if torch.is_grad_enabled() else 0
            arrays = [graph._prepared()] if self.on_graph else []
            results = self.torch_op(*arrays, *inputs, *attrs, wanted)
            return (results,) if len(self.descriptor.outputs) == 1 else tuple(results)
        if route == TRANSFORM:
            _import_dynamo()
            return _Transformable.apply(_Opaque((self, graph, attrs, wanted)), *inputs)  # type: ignore[no-any-return]
        if route == DECOMPOSED:
            if not is_dynamo_compiling():
                self.infer(graph, attrs, inputs)
            return self.decompose(graph, attrs, inputs)

        def run(graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
            return self(graph, attrs, *inputs, wanted=wanted)

        return plan_recorder().call(self.native, graph, attrs, wanted, inputs, run)  # type: ignore[no-any-return]


def _pick(op: Differentiable, graph: Any, inputs: Tensors) -> tuple[int, object]:
    """The route, and for the first two, what C takes for the graph and the device."""
    if op.on_graph:
        expect_graph(graph)
    mode = not is_dynamo_compiling() and _in_function_mode() and _tracing.function_mode()
    if mode and hasattr(mode, "intercept"):
        return CAPTURED, mode
    handle = None if is_dynamo_compiling() else graph._storage.handle if op.on_graph else True
    if handle and (route := _C.route(False, *inputs)) != DISPATCHER:
        return route, handle
    device = op.device_of(inputs)
    if not is_compiling() and plan_recorder():
        return PLAN, None
    if _devices.must_decompose(device.type, device.index):
        return DECOMPOSED, None
    if is_dynamo_compiling():
        transformed = torch._C._are_functorch_transforms_active()
        return DECOMPOSED if transformed or not op.torch_op else DISPATCHER, None
    if _tracing.in_transform():
        return TRANSFORM, None
    if not op.torch_op and (_tracing.is_tracing() or device.type == "meta"):  # PyTorch 2.3
        return DECOMPOSED, None
    if not op.torch_op:
        return AUTOGRAD, _devices.place_of(device, graph and graph._storage.native())
    found = handle and not is_compiling() and _devices.find(device)
    if found and (route := _C.route(True, *inputs)) != DISPATCHER:
        return route, found.place(handle)
    return DISPATCHER, None


def plan_recorder() -> Any:
    """What `ew.plan.compile` is watching this thread with, or None."""
    mode = _get_current_dispatch_mode()
    return mode if hasattr(mode, "records_plan") else None


def _remember(ctx: Any, call: Attrs, inputs: Tensors, outputs: Tensors) -> Tensors:
    ctx.call = call
    ctx.set_materialize_grads(False)
    saved, ctx.note = call[0].save(call[2], inputs, outputs)
    if saved:
        ctx.save_for_backward(*saved)
    return saved  # type: ignore[no-any-return]


def _backward(ctx: Any, *grads: Tensor | None) -> Tensors:
    call, needs = ctx.call, ctx.needs_input_grad
    if grads[0] is None and all(grad is None for grad in grads):
        return (None,) * len(needs)
    return None, *call[0].backward(call[1], call[2], ctx.saved_tensors, ctx.note, grads, needs[1:])


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Attrs, *inputs: Tensor | None) -> Tensors:
        op, _, attrs, wanted, place = call
        if not op.torch_op:  # PyTorch 2.3, where negated views come this way too
            inputs = tuple(None if tensor is None else tensor.resolve_neg() for tensor in inputs)
        outputs = _C.run(op.native, place, attrs, wanted | op.saved_outputs, *inputs)
        _remember(ctx, call, inputs, outputs)
        return outputs

    backward = staticmethod(_backward)


# `apply` without its handling of `torch.func`, whose calls take another route.
_apply: Callable[..., Tensors] = super(torch.autograd.Function, _Eager).apply


def _import_dynamo() -> None:
    """Inside a transform PyTorch 2.3 imports it, and fails to. Another thread is inside none."""
    if "torch._dynamo" not in sys.modules and torch._C._are_functorch_transforms_active():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(importlib.import_module, "torch._dynamo").result()


class _Opaque(tuple[Any, ...]):
    """A tuple that `torch.func` does not look into, and so does not take the graph apart."""


class _Transformable(torch.autograd.Function):
    """The form that `torch.func` needs, which is slower to call. It peels off one transform."""

    @staticmethod
    def forward(call: Attrs, *inputs: Tensor | None) -> Tensors:
        op, graph, attrs, wanted = call
        if graph is not None:
            graph = _transforms.unwrapped_graph(graph)
        with torch.autograd.forward_ad._set_fwd_grad_enabled(False):
            return op(graph, attrs, *inputs, wanted=wanted | op.saved_outputs)  # type: ignore[no-any-return]

    @staticmethod
    def setup_context(ctx: Any, inputs: Tensors, output: Tensors) -> None:
        op, made = inputs[0][0], [(at, t) for at, t in enumerate(output) if t is not None]
        ctx.save_for_forward(*_remember(ctx, inputs[0], inputs[1:], output))
        required = len(output) if op.descriptor.variadic_output else op.descriptor.required_outputs
        wanted = (inputs[0][3] | (1 << required) - 1) & ~op.saved_outputs
        ctx.mark_non_differentiable(*(t for at, t in made if not wanted >> at & 1))
        ctx.varying = {at: (t.shape, t.dtype, t.device) for at, t in made if wanted >> at & 1}

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensors:
        op, graph, attrs, _ = ctx.call
        return _transforms.push_forward(
            op, graph, attrs, ctx.saved_tensors, ctx.note, ctx.varying, tangents[1:]
        )

    @staticmethod
    def vmap(info: Any, dims: Attrs, call: Attrs, *inputs: Any) -> tuple[Tensors, Attrs]:
        op, graph, attrs, wanted = call

        def run(inputs: Any) -> Any:
            return op(graph, attrs, *inputs, wanted=wanted | op.saved_outputs)

        return _transforms.batched(op, run, info.batch_size, dims[1:], inputs)
