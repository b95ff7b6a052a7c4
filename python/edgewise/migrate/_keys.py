"""The tiling keys that a kernel answers to, and the cores that each runs on."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._evaluate import Constants, evaluate
from edgewise.migrate._source import Call, Refusal, Token, call_at, calls, spell

MAX_ENTRIES = 4096
TOO_MANY = f"the kernel has more than {MAX_ENTRIES} variants"

_CORE_CODES = dict(zip(_sdk.KERNEL_TYPES, (0, 1, 4, 5, 6, 7), strict=True))
_RANGE, _LIST, _MIX = range(3)
SDK_CONSTANTS = (
    {f"ASCENDC_TPL_{name}": code for name, code in _CORE_CODES.items()}
    | {f"ASCENDC_TPL_{bits}_BW": bits for bits in (1, 2, 4, 8)}
    | {"ASCENDC_TPL_UI_RANGE": _RANGE, "ASCENDC_TPL_UI_LIST": _LIST, "ASCENDC_TPL_UI_MIX": _MIX}
    | _sdk.CODES
    | {f"C_{name}": code for name, code in _sdk.CODES.items()}
)


class Key(NamedTuple):
    value: int | None  # None: the kernel never asks for its key
    cores: str | None  # a key of KERNEL_TYPES
    arguments: tuple[int, ...] = ()  # of a template entry


class _Parameter(NamedTuple):
    name: str
    kind: str
    bits: int
    values: list[int]


def keys(tokens: Sequence[Token], constants: Constants) -> list[Key]:
    stated = {
        _number(call.arguments[0], call, constants): _cores(call.arguments[-1])
        for call in calls(tokens, "KERNEL_TASK_TYPE")
    }
    defaults = [_cores(call.arguments[0]) for call in calls(tokens, "KERNEL_TASK_TYPE_DEFAULT")]
    if len(set(defaults)) > 1:
        again = list(calls(tokens, "KERNEL_TASK_TYPE_DEFAULT"))[-1]
        raise Refusal(again.name.place, "the kernel states two default core types")
    default = defaults[0] if defaults else None
    if declared := list(calls(tokens, "ASCENDC_TPL_ARGS_DECL")):
        found = {key.value: key for key in _template_keys(tokens, declared[-1], constants)}
        return [key._replace(cores=key.cores or default) for key in found.values()]
    tests = calls(tokens, "TILING_KEY_IS", "TILING_KEY_LIST")
    values = [_number(argument, call, constants) for call in tests for argument in call.arguments]
    return [Key(v, stated.get(v, default)) for v in dict.fromkeys(values)] or [Key(None, default)]


def _cores(tokens: Sequence[Token]) -> str | None:
    name = tokens[-1].text.removeprefix("KERNEL_TYPE_").removeprefix("ASCENDC_TPL_")
    if name in ("AICORE", "MIX_VECTOR_CORE"):  # for older chips; on these the build ignores them
        return None
    if name not in _sdk.KERNEL_TYPES:
        raise Refusal(tokens[-1].place, "the core type has no direct form", spell(tokens))
    return name


def _number(tokens: Sequence[Token], call: Call, constants: Constants) -> int:
    value = evaluate(tokens, constants)
    if value is None:
        raise Refusal(call.name.place, "a tiling key is not a known constant", spell(tokens))
    return value


def _parts(call: Call, skip: int, suffix: str) -> Iterator[tuple[str, Call]]:
    """The arguments of a template-key macro, each of which is another such macro."""
    for argument in filter(None, call.arguments[skip:]):
        inner, name = call_at(argument, 0), argument[0].text
        if not (inner and name.startswith("ASCENDC_TPL_") and name.endswith(suffix)):
            raise Refusal(argument[0].place, _sdk.NEEDS_OPBASE, name)
        if inner.last + 1 < len(argument):
            raise Refusal(argument[inner.last + 1].place, "template keys lack a comma")
        yield name.removeprefix("ASCENDC_TPL_").removesuffix(suffix), inner


def _values(kind: str, call: Call, skip: int, constants: Constants) -> list[int]:
    # ASCENDC_TPL_INPUT(i) only lets the build skip variants that a dtype cannot reach.
    listed = [
        a for a in call.arguments[skip:] if a and not a[0].text.endswith(("_INPUT", "_OUTPUT"))
    ]
    values = [_number(argument, call, constants) for argument in listed]
    if kind != "UINT" or values[0] == _LIST:
        return values[kind == "UINT" :]
    end = 2 + 2 * values[1]
    ranges = [range(values[i], values[i + 1] + 1) for i in range(2, end, 2)]
    if sum(map(len, ranges)) > 1 << 16:
        raise Refusal(call.name.place, TOO_MANY)
    return [*itertools.chain(*ranges), *(values[end:] if values[0] == _MIX else [])]


def _template_keys(tokens: Sequence[Token], declared: Call, constants: Constants) -> Iterator[Key]:
    parameters = []
    for kind, call in _parts(declared, 1, "_DECL"):
        bits = _number(call.arguments[1], call, constants) if kind == "UINT" else 8
        values = _values(kind, call, 1 + (kind == "UINT"), constants)
        name = spell(call.arguments[0])
        parameters.append(_Parameter(name, kind, 1 if kind == "BOOL" else bits, values))
    selected = list(calls(tokens, "ASCENDC_TPL_SEL"))
    if not selected:
        raise Refusal(declared.name.place, "template keys are declared and none is selected")
    total = 0
    for _, selection in _parts(selected[-1], 0, "_SEL"):
        chosen, cores = {}, None
        for kind, call in _parts(selection, 0, "_SEL"):
            if kind == "KERNEL_TYPE":
                cores = _cores(call.arguments[0])
            elif kind not in ("TILING_STRUCT", "DETERMINISTIC"):
                chosen[spell(call.arguments[0])] = _values(kind, call, 1, constants)
        if missing := [p.name for p in parameters if p.name not in chosen]:
            raise Refusal(selection.name.place, "a selection leaves out a parameter", missing[0])
        total += math.prod(len(chosen[p.name]) for p in parameters)
        if total > MAX_ENTRIES:
            raise Refusal(selection.name.place, TOO_MANY)
        for arguments in itertools.product(*(chosen[p.name] for p in parameters)):
            yield _encode(parameters, arguments, cores, selection)


def _encode(
    parameters: list[_Parameter], arguments: tuple[int, ...], cores: str | None, at: Call
) -> Key:
    """Packs arguments as GET_TPL_TILING_KEY does: low bits first, a UINT by its position."""
    key = shift = 0
    for parameter, value in zip(parameters, arguments, strict=True):
        if parameter.kind == "UINT":
            if value not in parameter.values:
                raise Refusal(at.name.place, "a selected value is not declared", parameter.name)
            value = parameter.values.index(value)
        elif parameter.kind == "KERNEL_TYPE":
            cores = next((name for name, code in _CORE_CODES.items() if code == value), cores)
        key |= value << shift
        shift += parameter.bits
    return Key(key, cores, arguments)
