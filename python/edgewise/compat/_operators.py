"""Registering a stand-in's functions under `torch.ops`, where PyG calls them."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])

# A function that is differentiable runs above autograd. One that gives ids has no kernel for a
# tracer's tensors, so `torch.compile` leaves it out of its graphs, as it does the original.
DIFFERENTIABLE, IDS = ("CompositeImplicitAutograd",), ("CPU", "CUDA", "PrivateUse1")
# PyTorch does not look into a dict for a device.
BY_TYPE = ("CompositeExplicitAutograd",)

_declared: dict[str, list[tuple[str, tuple[str, ...], Callable[..., Any]]]] = {}
_libraries: list[Any] = []


def operator(
    namespace: str, schema: str, keys: tuple[str, ...] = IDS
) -> Callable[[_Function], _Function]:
    """Takes effect when the stand-in is published, so that importing it takes no name."""

    def declare(function: _Function) -> _Function:
        _declared.setdefault(namespace, []).append((schema, keys, function))
        return function

    return declare


def register(namespace: str) -> None:
    _libraries.append(library := torch.library.Library(namespace, "FRAGMENT"))  # type: ignore[no-untyped-call]
    for schema, keys, function in _declared.pop(namespace, ()):
        name = schema.partition("(")[0]
        # A build that failed to import may have got as far as defining it.
        if not hasattr(getattr(torch.ops, namespace), name):
            library.define(schema)  # type: ignore[no-untyped-call]
            for key in keys:
                library.impl(name, function, key)  # type: ignore[no-untyped-call]
