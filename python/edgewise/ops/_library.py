"""The primitives as `torch.ops.edgewise.*`, for `torch.compile` and `torch.export`.

The arguments are the graph's eight arrays (where there is a graph), the inputs, the attributes, and
a bit for each output that is wanted. An output that is not wanted comes back empty. Exported
programs store these schemas, so a change may only append arguments with defaults.
"""

from __future__ import annotations

from typing import Any

import torch

from edgewise import _C, _arrays, _devices
from edgewise.graph import Graph
from edgewise.ops._primitive import Attrs, Primitive, Tensors, differentiate

_GRAPH_ARRAYS = 8
# Inductor would give a captured call copies of the graph's arrays, and checking those has to wait.
_TAGS = tuple(
    getattr(torch.Tag, tag)
    for tag in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, tag)
)
_library = torch.library.Library("edgewise", "DEF")  # type: ignore[no-untyped-call]


class _Registration:
    def __init__(self, primitive: Primitive) -> None:
        self.primitive = primitive
        self.first_input = int(primitive.on_graph)
        self.first_attr = self.first_input + len(primitive.input_schema)

    def schema(self) -> str:
        primitive = self.primitive
        arguments = ["Tensor[] graph"] * self.first_input
        arguments += [*primitive.input_schema, *primitive.attr_schema, "int wanted"]
        returns = ", ".join(["Tensor"] * primitive.output_count)
        return f"{primitive.name}({', '.join(arguments)}) -> ({returns})"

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
        handle = _devices.place_of(device, arrays and _arrays.handle_of(arrays, device))
        return self.pack(_C.run(self.primitive.native, handle, attrs, wanted, *inputs), inputs)

    def fake(self, *args: Any) -> Any:
        arrays, inputs, attrs, wanted = self.split(args)
        outputs = self.primitive.allocate(arrays and Graph._of_tensors(arrays), attrs, inputs)
        wanted |= self.primitive.required_outputs
        return self.pack(
            tuple(o if wanted >> i & 1 else None for i, o in enumerate(outputs)), inputs
        )

    def setup_context(self, ctx: Any, inputs: Attrs, output: Any) -> None:
        primitive = self.primitive
        arrays, tensors, attrs, wanted = self.split(inputs)
        outputs = output if isinstance(output, tuple) else (output,)
        wanted |= primitive.required_outputs
        ctx.mark_non_differentiable(
            *(o for i, o in enumerate(outputs) if not (wanted & ~primitive.kept_outputs) >> i & 1)
        )
        if primitive.kept_outputs & ~wanted:
            with torch.no_grad():
                graph = arrays and Graph._of_tensors(arrays)
                again = primitive(graph, attrs, wanted | primitive.kept_outputs, *tensors)
            outputs = tuple(o if wanted >> i & 1 else again[i] for i, o in enumerate(outputs))
        ctx.call = (primitive, None, None, attrs, wanted)
        kept, ctx.note = primitive.keep(attrs, tensors, outputs)
        ctx.save_for_backward(*(arrays or ()), *kept)

    def backward(self, ctx: Any, *grads: Any) -> Tensors:
        primitive, _, _, attrs, wanted = ctx.call
        saved, arrays = ctx.saved_tensors, _GRAPH_ARRAYS * self.first_input
        graph = Graph._of_tensors(saved[:arrays]) if arrays else None
        meant = tuple(
            grad if (wanted & ~primitive.kept_outputs) >> i & 1 else None
            for i, grad in enumerate(grads)
        )
        needs = ctx.needs_input_grad[self.first_input : self.first_attr]
        results = differentiate(ctx, meant, saved[arrays:], graph, needs)
        return (*[[None] * arrays] * self.first_input, *results, *[None] * (len(attrs) + 1))


def register(primitive: Primitive) -> None:
    """Needs PyTorch 2.4. Before that, every call takes the eager route."""
    if not hasattr(torch.library, "register_autograd"):
        return
    entry, name = _Registration(primitive), f"edgewise::{primitive.name}"
    _library.define(entry.schema(), tags=_TAGS)  # type: ignore[no-untyped-call]
    for key in ("CPU", "CUDA", "PrivateUse1"):
        _library.impl(primitive.name, entry.real, key)  # type: ignore[no-untyped-call]
    torch.library.register_fake(name, entry.fake, lib=_library)
    torch.library.register_autograd(
        name, entry.backward, setup_context=entry.setup_context, lib=_library
    )
    primitive.torch_op = getattr(torch.ops.edgewise, primitive.name).default
