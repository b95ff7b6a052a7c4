"""Whether a module is as its library made it. Only then may a kernel do its work in its place."""

import functools
from collections.abc import Iterable
from typing import Any

from torch.nn.modules import module as _modules

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def is_from(function: Any, kind: type) -> bool:
    """Whether the function was written in the package of `kind`, whatever it calls itself."""
    written_in = getattr(function, "__globals__", {}).get("__name__", "")
    return bool(written_in.partition(".")[0] == kind.__module__.partition(".")[0])


@functools.cache
def methods_of(kind: type) -> frozenset[str]:
    return frozenset(name for name in dir(kind) if callable(getattr(kind, name, None)))


def is_stock(module: Any, kind: type[Any], methods: Iterable[str] = ("forward",)) -> bool:
    """Whether it is exactly a `kind`, with no hook and none of those methods replaced."""
    return (
        type(module) is kind
        and not any(
            getattr(module, hooks) or getattr(_modules, f"_global{hooks}") for hooks in _HOOKS
        )
        and all(
            name not in module.__dict__ and is_from(getattr(kind, name), kind) for name in methods
        )
    )
