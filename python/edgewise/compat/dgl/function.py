"""The built-in message and reduce functions: descriptions of what the kernels are to do."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class BuiltinFunction:
    name: str


@dataclass(frozen=True)
class _Message(BuiltinFunction):
    """`op` of the `fields`, each from the source (u), the destination (v) or the edge (e)."""

    name: str
    op: str
    targets: str
    fields: tuple[str, ...]
    out_field: str


@dataclass(frozen=True)
class _Reducer(BuiltinFunction):
    name: str
    msg_field: str
    out_field: str


def copy_u(u: str, out: str) -> BuiltinFunction:
    return _Message("copy_u", "copy_lhs", "u", (u,), out)


def copy_e(e: str, out: str) -> BuiltinFunction:
    return _Message("copy_e", "copy_lhs", "e", (e,), out)


def _binary(lhs: str, op: str, rhs: str) -> tuple[str, Callable[..., BuiltinFunction]]:
    name = f"{lhs}_{op}_{rhs}"

    def describe(lhs_field: str, rhs_field: str, out: str) -> BuiltinFunction:
        return _Message(name, op, lhs + rhs, (lhs_field, rhs_field), out)

    return name, describe


def _reducer(name: str) -> tuple[str, Callable[..., BuiltinFunction]]:
    def describe(msg: str, out: str) -> BuiltinFunction:
        return _Reducer(name, msg, out)

    return name, describe


_generated: dict[str, Any] = dict(
    [_reducer(name) for name in ("sum", "mean", "max", "min")]
    + [
        _binary(lhs, op, rhs)
        for lhs, rhs in itertools.permutations("uve", 2)
        for op in ("add", "sub", "mul", "div", "dot")
    ]
)
for _name, _function in _generated.items():
    # So that a layer which keeps one, as `self.reducer = fn.sum`, pickles.
    _function.__name__ = _function.__qualname__ = _name
globals().update(_generated)
__all__ = ["copy_e", "copy_u"]
__all__ += _generated
