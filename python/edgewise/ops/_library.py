"""The primitives as `torch.ops.edgewise.*`, for `torch.compile` and `torch.export`.

The arguments are the graph's eight arrays (where there is a graph), the inputs, the attributes, and
a bit for each output that is wanted. An output that is not wanted comes back empty. Exported
programs store these schemas, so a change may only append arguments with defaults.
"""

from __future__ import annotations

from typing import Any

import torch

from edgewise import _C, _adjacency, _arrays, _devices
from edgewise.graph import Graph
from edgewise.ops._primitive import Attrs, Primitive, Tensors

_GRAPH_ARRAYS = 8


def _graph_of(arrays: Any) -> Graph | None:
    return Graph._over(_adjacency.TensorStorage(arrays)) if arrays else None


class _Registration:
    def __init__(self, primitive: Primitive) -> None:
        self.primitive, descriptor = primitive, primitive.descriptor
        self.first_input = int(descriptor.on_graph)
        self.first_attr = self.first_input + len(descriptor.inputs)
        self.required = (1 << descriptor.required_outputs) - 1

    def schema(self) -> str:
        d = self.primitive.descriptor
        arguments = ["Tensor[] graph"] * self.first_input
        for at, name in enumerate(d.inputs):
            arguments.append(f"Tensor{'?' * (d.optional_inputs >> at & 1)} {name}")
        for at, (letter, name) in enumerate(zip(d.attrs, d.attr_names, strict=True)):
            kind = "float" if letter == "f" else "SymInt" if d.size_attrs >> at & 1 else "int"
            arguments.append(f"{kind} {name}")
        returns = ", ".join(["Tensor"] * len(d.outputs))
        return f"{self.primitive.name}({', '.join(arguments)}, int wanted) -> ({returns})"

    def split(self, args: Attrs) -> tuple[Any, Tensors, Attrs, int]:
        arrays = args[0] if self.first_input else None
        return (
            arrays,
            args[self.first_input : self.first_attr],
            args[self.first_attr : -1],
            args[-1],
        )

    def pack(self, outputs: Tensors, inputs: Tensors) -> Any:
        like = next(tensor for tensor in inputs if tensor is not None)
        filled = tuple(like.new_empty(0) if out is None else out for out in outputs)
        return filled[0] if len(filled) == 1 else filled

    def real(self, *args: Any) -> Any:
        arrays, inputs, attrs, wanted = self.split(args)
        device = next(tensor.device for tensor in inputs if tensor is not None)
        inputs = _devices.strided(inputs)
        handle = _devices.place_of(device, arrays and _arrays.handle_of(arrays, device))
        return self.pack(_C.run(self.primitive.native, handle, attrs, wanted, *inputs), inputs)

    def fake(self, *args: Any) -> Any:
        arrays, inputs, attrs, wanted = self.split(args)
        device = self.primitive.device_of(inputs)
        outputs = tuple(
            torch.empty(spec[0], dtype=spec[1], device=device)
            if spec and (wanted | self.required) >> at & 1
            else None
            for at, spec in enumerate(self.primitive.infer(_graph_of(arrays), attrs, inputs))
        )
        return self.pack(outputs, inputs)

    def setup_context(self, ctx: Any, inputs: Attrs, output: Any) -> None:
        primitive, extra = self.primitive, self.primitive.saved_outputs
        arrays, tensors, attrs, wanted = self.split(inputs)
        outputs = output if isinstance(output, tuple) else (output,)
        wanted |= self.required
        ctx.attrs, ctx.varying = attrs, wanted & ~extra
        ctx.mark_non_differentiable(*(o for i, o in enumerate(outputs) if not ctx.varying >> i & 1))
        if extra & ~wanted:
            with torch.no_grad():
                again = getattr(torch.ops.edgewise, primitive.name)(*inputs[:-1], wanted | extra)
            outputs = tuple(o if wanted >> i & 1 else again[i] for i, o in enumerate(outputs))
        saved, ctx.note = primitive.save(attrs, tensors, outputs)
        ctx.save_for_backward(*(arrays or ()), *saved)

    def backward(self, ctx: Any, *grads: Any) -> Tensors:
        saved, arrays = ctx.saved_tensors, _GRAPH_ARRAYS * self.first_input
        grads = tuple(grad if ctx.varying >> i & 1 else None for i, grad in enumerate(grads))
        needs = ctx.needs_input_grad[self.first_input : self.first_attr]
        results: Tensors = (None,) * len(needs)
        if any(grad is not None for grad in grads):
            graph = _graph_of(saved[:arrays])
            results = self.primitive.backward(
                graph, ctx.attrs, saved[arrays:], ctx.note, grads, needs
            )
        return (*[[None] * arrays] * self.first_input, *results, *[None] * (len(ctx.attrs) + 1))


def register(primitive: Primitive) -> Any:
    """The operator in `torch.ops.edgewise`, or None before PyTorch 2.4."""
    if not hasattr(torch.library, "register_autograd"):
        return None
    entry, name, library = (
        _Registration(primitive),
        f"edgewise::{primitive.name}",
        _adjacency.library,
    )
    library.define(entry.schema(), tags=_adjacency.TAGS)  # type: ignore[no-untyped-call]
    for key in ("CPU", "CUDA", "PrivateUse1"):
        library.impl(primitive.name, entry.real, key)  # type: ignore[no-untyped-call]
    torch.library.register_fake(name, entry.fake, lib=library)
    torch.library.register_autograd(
        name, entry.backward, setup_context=entry.setup_context, lib=library
    )
    return getattr(torch.ops.edgewise, primitive.name).default
