"""One C operator as PyTorch sees it: what its descriptor says, and its gradient.

A gradient is written once, as calls of primitives. So it serves every route, can be differentiated
again, and gives forward mode too.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from edgewise import _C

Attrs: TypeAlias = tuple[Any, ...]
# Tensors, with None for those that are absent.
Tensors: TypeAlias = tuple[Any, ...]

_FIRST_SYMBOL = -(2**32)  # see ew_is_symbolic


class Descriptor(NamedTuple):
    """The fields of an ew_operator."""

    on_graph: bool
    attrs: str
    attr_names: tuple[str, ...]
    size_attrs: int
    inputs: tuple[str, ...]
    optional_inputs: int
    variadic_inputs: int
    outputs: tuple[str, ...]
    required_outputs: int
    variadic_output: bool
    saved_outputs: int


class Primitive:
    """A subclass gives the operator's gradient, and its decomposition for other devices.

    `graph` is None for an operator that has none. Bit i of `wanted` asks for output i.
    """

    # The inputs whose columns the operator treats alike and apart, if it does. A batch of `vmap`'s
    # is then just more columns; otherwise it is one call for each member.
    columnwise: tuple[str, ...] = ()

    def __init__(self, name: str) -> None:
        self.name, self.native = name, _C.operator(name)
        self.descriptor = Descriptor(*_C.describe(self.native))
        self.on_graph, self.saved_outputs = self.descriptor.on_graph, self.descriptor.saved_outputs

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        """The outputs, from differentiable PyTorch operations on the inputs' own device."""
        raise NotImplementedError

    def save(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        """The tensors that `backward` needs, and anything else that it does."""
        return inputs, None

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        """One gradient for each input; None where `needs` is false. It is linear in `grads`."""
        raise NotImplementedError

    def names_of(self, inputs: Tensors) -> tuple[str, ...]:
        """The items of a last input that is variadic come one by one."""
        names = self.descriptor.inputs
        return (
            names + names[-1:] * (len(inputs) - len(names))
            if self.descriptor.variadic_inputs
            else names
        )

    def device_of(self, inputs: Tensors) -> torch.device:
        device: torch.device | None = None
        for at, (name, tensor) in enumerate(zip(self.names_of(inputs), inputs, strict=True)):
            if tensor is None and self.descriptor.optional_inputs >> at & 1:
                continue
            expect_tensor(name, tensor)
            if tensor.layout is not torch.strided:
                raise TypeError(f"{name} must be a dense tensor, got {tensor.layout}")
            if device is not None and tensor.device != device:
                raise ValueError(f"{name} must be on {device} like the others, got {tensor.device}")
            device = tensor.device
        if device is None:
            raise TypeError(f"{self.name} needs a tensor, got none")
        return device

    def infer(self, graph: Any, attrs: Attrs, inputs: Tensors) -> list[Any]:
        """The shape and dtype of each output that the call can have, or None. It raises what the
        real call would for these dtypes and shapes. Sizes may be symbolic."""
        symbols: dict[int, torch.SymInt] = {}

        def plain(sizes: Any) -> tuple[Any, ...]:
            return tuple(map(code_of, sizes))

        def code_of(size: Any) -> Any:
            if not isinstance(size, torch.SymInt):
                return size
            symbols[code := _FIRST_SYMBOL - len(symbols)] = size
            return code

        counts = plain(graph._storage.counts() if self.on_graph else (0, 0, 0))
        specs = tuple(None if t is None else (plain(t.shape), t.dtype) for t in inputs)
        found = _C.infer(self.native, counts, plain(attrs), specs)[: len(self.descriptor.outputs)]
        return [
            spec and ([symbols.get(size, size) for size in spec[0]], getattr(torch, spec[1]))
            for spec in found
        ]


def expect_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(tensor).__name__}")
