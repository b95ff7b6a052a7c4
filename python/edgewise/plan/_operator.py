"""Calling any registered operator by name."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from edgewise import _C, _devices
from edgewise.graph import Graph, expect_graph
from edgewise.ops._primitive import Attrs, Descriptor, Tensors, expect_tensor
from edgewise.ops._routes import plan_recorder

Input: TypeAlias = Tensor | Sequence[Tensor] | None


def allocate(spec: "_C._Spec", device: torch.device | str = "cpu") -> Tensor:
    return torch.empty(spec[0], dtype=getattr(torch, spec[1]), device=device)


def load_operators(path: str | os.PathLike[str]) -> None:
    """Loads a shared library of custom operators, which `Operator` then finds by name.

    Args:
        path: The library's file. It must define the C function `ew_register_operators`, which
            registers its operators.

    Examples:
        >>> ew.plan.load_operators("libcentre.so")  # doctest: +SKIP
        >>> centre = ew.plan.Operator("example.centre")  # doctest: +SKIP
    """
    _C.load_operators(os.fsencode(Path(path).absolute()))


def include_dir() -> str:
    """Finds edgewise's C headers, for building a library of custom operators.

    Returns:
        The folder to give a C compiler with `-I`.

    Examples:
        >>> flag = f"-I{ew.plan.include_dir()}"
        >>> command = ["cc", "-shared", "-fPIC", flag, "centre.c", "-o", "libcentre.so"]
    """
    package = Path(__file__).parents[1]
    installed = package / "include"
    return str(installed if installed.exists() else package.parents[1] / "include")


class Operator:
    """An operator of the C library, found by its name.

    It may be built in, or come from `load_operators`. A call runs it at once. A call inside a
    function that is being compiled also becomes part of the plan.

    Args:
        name: The name that the operator was registered under, such as `"concat"` or
            `"example.centre"`.

    Attributes:
        name: That name.

    Examples:
        >>> concat = ew.plan.Operator("concat")
        >>> concat([torch.zeros(2), torch.ones(1)], attrs=[0])
        tensor([0., 0., 1.])
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._native = _C.operator(name)
        d = Descriptor(*_C.describe(self._native))
        self._on_graph, self._attrs = d.on_graph, d.attrs
        self._inputs = [(name, d.variadic_inputs >> at & 1) for at, name in enumerate(d.inputs)]
        self._several = d.variadic_output or len(d.outputs) > 1

    def __repr__(self) -> str:
        return f"Operator({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, (self.name,)

    def __call__(
        self, *inputs: Input, graph: Graph | None = None, attrs: Sequence[float] = ()
    ) -> Any:
        """Runs the operator.

        There is no gradient. To give it one, call it inside a `torch.autograd.Function`.

        Args:
            *inputs: The inputs, in the order that the operator declares them, all on one device.
                Give `None` for an optional one that is absent, or leave it off the end. Give a list
                for a variadic one, which takes any number of tensors.
            graph: The graph, for an operator that works on one. For any other it must be `None`.
            attrs: A number for each attribute that the operator declares, in order.

        Returns:
            The output tensor. If the operator declares several outputs, the result is a tuple of
            all that this call produces.

        Raises:
            RuntimeError: If an input requires a gradient while gradients are enabled.
        """
        if self._on_graph:
            expect_graph(graph)
        elif graph is not None:
            raise TypeError(f"{self.name} takes no graph, got one")
        if len(attrs) != len(self._attrs):
            raise TypeError(f"{self.name} takes {len(self._attrs)} attrs, got {len(attrs)}")
        arranged, recorder = self._arrange(inputs), plan_recorder()
        if recorder:
            outputs = recorder.call(self._native, graph, tuple(attrs), -1, arranged, self._run)
        else:
            outputs = self._run(graph, tuple(attrs), arranged)
        return outputs if self._several else outputs[0]

    def _run(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        devices = {tensor.device for tensor in tree_leaves(inputs) if tensor is not None}
        if len(devices) > 1:
            raise ValueError(f"the inputs must be on one device, got {sorted(map(str, devices))}")
        device = devices.pop() if devices else torch.device("cpu")
        inputs = _devices.strided(inputs)
        place = _devices.place_of(device, graph and graph._storage.native())
        return tuple(
            _C.invoke(self._native, place, attrs, inputs, lambda spec: allocate(spec, device))
        )

    def _arrange(self, inputs: Sequence[Any]) -> Tensors:
        if len(inputs) > len(self._inputs):
            raise TypeError(f"{self.name} takes {len(self._inputs)} inputs, got {len(inputs)}")
        arranged: list[Any] = [None] * len(self._inputs)
        for i, (given, (name, variadic)) in enumerate(zip(inputs, self._inputs, strict=False)):
            if variadic and not isinstance(given, list | tuple | None):
                raise TypeError(f"{name} must be a list of tensors, got {type(given).__name__}")
            if given is not None:
                arranged[i] = (
                    [self._plain(name, t) for t in given] if variadic else self._plain(name, given)
                )
        return tuple(arranged)

    def _plain(self, name: str, tensor: Tensor) -> Tensor:
        expect_tensor(name, tensor)
        if tensor.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                f"{name} requires a gradient, which {self.name} does not have: call it under "
                "torch.no_grad(), or inside a torch.autograd.Function"
            )
        return tensor.resolve_neg() if tensor.is_neg() else tensor
