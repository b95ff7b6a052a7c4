"""The PyTorch extension, and the `kernel.py` that loads it."""

import keyword
import math
from typing import NamedTuple

from edgewise.migrate._definition import Attribute
from edgewise.migrate._evaluate import Constants, evaluate
from edgewise.migrate._operator import Operator
from edgewise.migrate._source import Token, split, texts

_TENSORS = {"REQUIRED": "", "OPTIONAL": "?", "DYNAMIC": "[]"}
_SCALARS = {"Int": "int", "Float": "float", "Bool": "bool", "String": "str"}


class Parameter(NamedTuple):
    type: str
    name: str
    default: str | None  # as both Python and a schema spell it


def parameters(operator: Operator) -> list[Parameter]:
    """The inputs, then the outputs that the caller gives, then the attributes."""
    definition = operator.definition
    # With no outputs it works in place, and does not say on what.
    written = {port.name for port in definition.outputs or definition.inputs}
    given = [port for port in definition.outputs if operator.role(port) == "given"]
    found = []
    for index, port in enumerate(definition.inputs + given):
        alias = f"(a{index}!)" if port.name in written else ""
        kind = "REQUIRED" if port in given and port.kind == "OPTIONAL" else port.kind
        default = "None" if kind == "OPTIONAL" else None
        found.append(Parameter(f"Tensor{alias}{_TENSORS[kind]}", port.name, default))
    for attribute in definition.attributes:
        element = attribute.type.removeprefix("List")
        kind = _SCALARS[element] + "[]" * (element != attribute.type)
        found.append(Parameter(kind, attribute.name, _default(attribute, definition.constants)))
    taken = {"self"}
    for index, parameter in enumerate(found):
        name = "".join(letter if letter.isalnum() else "_" for letter in parameter.name)
        while name in taken or keyword.iskeyword(name):
            name += "_"
        taken.add(name)
        trailing = all(later.default is not None for later in found[index:])
        found[index] = Parameter(parameter.type, name, parameter.default if trailing else None)
    return found


def _default(attribute: Attribute, constants: Constants) -> str | None:
    """A default that cannot be read is not guessed at: the caller must pass the attribute."""
    tokens, element = attribute.default, attribute.type.removeprefix("List")
    if not tokens or element == attribute.type:
        return _literal(element, tokens, constants) if tokens else None
    if tokens[0].text != "{":
        return None
    items = [_literal(element, item, constants) for item in split(tokens[1:-1]) if item]
    return None if None in items else f"[{', '.join(map(str, items))}]"


def _literal(kind: str, tokens: list[Token], constants: Constants) -> str | None:
    written = "".join(texts(tokens))
    if kind == "String":
        simple = len(tokens) == 1 and written[0] == '"' and "\\" not in written
        return written if simple and written.isascii() else None
    if kind == "Float":
        try:
            number = float(written.rstrip("fF"))
        except ValueError:
            inner = constants.definition(written)
            return _literal(kind, inner, Constants([])) if inner else None
        return repr(number) if math.isfinite(number) else None
    value = evaluate(tokens, constants)
    return None if value is None else str(bool(value) if kind == "Bool" else value)


def _listed(found: list[Parameter], typed: bool) -> list[str]:
    return [
        f"{kind} " * typed + name + (f"={default}" if default else "")
        for kind, name, default in found
    ]


def schema(operator: Operator) -> str:
    results = sum(operator.role(port) == "inferred" for port in operator.definition.outputs)
    returns = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
    return f"{operator.name}({', '.join(_listed(parameters(operator), True))}) -> {returns}"


def extension(operator: Operator) -> str:
    name, quoted = operator.name, schema(operator).replace('"', r"\"")
    return f"""\
// torch.ops.npu.{name}. The Meta function runs the operator's own shape inference.
#include "direct/torch_binding.hpp"
#include "launcher.h"

TORCH_LIBRARY_FRAGMENT(npu, library)
{{
    library.def("{quoted}");
}}

TORCH_LIBRARY_IMPL(npu, Meta, library)
{{
    library.impl("{name}", direct::TorchKernel<{name}_operator, false>());
}}

TORCH_LIBRARY_IMPL(npu, PrivateUse1, library)
{{
    library.impl("{name}", direct::TorchKernel<{name}_operator, true>());
}}
"""


def model(operator: Operator) -> str:
    name, found = operator.name, parameters(operator)
    return f'''\
"""{operator.definition.name} as a module. The library is loaded by the first call."""

import functools
from pathlib import Path

import torch

_PROJECT = Path(__file__).resolve().parent / "ascendc_op"
_LIBRARY = _PROJECT / "build" / "lib{name}.so"


@functools.cache
def _operator():
    if not _LIBRARY.is_file():
        raise RuntimeError(
            f"{{_LIBRARY}} is not built. Run: "
            f"cmake -S {{_PROJECT}} -B {{_LIBRARY.parent}} && cmake --build {{_LIBRARY.parent}} -j"
        )
    import torch_npu  # noqa: F401  (brings the device, and the libraries that ours links)

    torch.ops.load_library(str(_LIBRARY))
    return torch.ops.npu.{name}


class ModelNew(torch.nn.Module):
    def forward({", ".join(["self", *_listed(found, False)])}):
        return _operator()({", ".join(parameter.name for parameter in found)})
'''
