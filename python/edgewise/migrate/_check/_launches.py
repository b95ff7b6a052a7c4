"""The entries of a migration: their ABI, their guards, and whether each key reaches its own."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._check._dispatch import Dispatch
from edgewise.migrate._check._target import Difference, Target, agreeing, compare
from edgewise.migrate._evaluate import Constants
from edgewise.migrate._flow import live, statements
from edgewise.migrate._glue import KEY
from edgewise.migrate._kernel import READS, Entry, is_gm_addr
from edgewise.migrate._keys import SDK_CONSTANTS
from edgewise.migrate._operator import Operator
from edgewise.migrate._outline import Declaration, declarations
from edgewise.migrate._preprocess import Unit, preprocess
from edgewise.migrate._source import (
    UNITS,
    Source,
    Token,
    call_at,
    calls,
    lex,
    names,
    spell,
    split,
    text_at,
    texts,
)
from edgewise.migrate._structs import last_name

_ENTRY_GLUE = re.compile(r"KERNEL_TASK_TYPE\w*|SetSysWorkspace\w*|TILING_KEY_VAR")
_BUILD_MACRO = re.compile(f"DTYPE_|ORIG_DTYPE_|FORMAT_|{KEY}")


class Direct(NamedTuple):
    """An entry of the migration, as the device pass sees it."""

    function: Declaration
    unit: Unit
    source: Source


def _pass(operator: Operator, target: Target, source: Source, host: bool) -> Unit:
    chip = operator.definition.chip
    given = {_sdk.HOST_PASS: 1} if host else chip.macros | chip.passes[0]
    return preprocess(source, _sdk.LANGUAGE | given | {"GM_ADDR": 1}, target.resolve)


def _globals(tokens: list[Token]) -> Iterator[Declaration]:
    """The `__global__` functions, without the cost of parsing all that they include."""
    for index, token in enumerate(tokens):
        if token.text == "__global__":
            start = index
            while start and tokens[start - 1].text not in (";", "}", "{"):
                start -= 1
            found = next(declarations(tokens, (), start))
            if found.kind == "function":
                yield found


def entries(operator: Operator, target: Target) -> list[Direct]:
    found: dict[str, Direct] = {}
    holders = {source for source in target.sources if "__global__" in texts(source.tokens)}
    for source in (source for source in target.sources if source.path.suffix in UNITS):
        if holders & {source, *map(target.resolve, source.includes)}:
            unit = _pass(operator, target, source, host=False)
            found |= {f.name: Direct(f, unit, source) for f in _globals(unit.tokens)}
    if not found:
        raise Difference(target.root, "there is no `__global__` entry")
    return list(found.values())


def _type(parameter: Sequence[Token]) -> str:
    if is_gm_addr(list(parameter)):
        return "GM_ADDR"
    words = [t for t in split(parameter, "=")[0] if t.text != "const" or "*" in texts(parameter)]
    return spell(
        words[:-1] if words[1:] and words[-1].is_name and words[-2].text != "::" else words
    )


def check_abi(operator: Operator, target: Target, found: list[Direct]) -> None:
    for function, _, _ in found:
        if function.is_template:
            raise Difference(function.place, f"the entry `{function.name}` is a template")
        for parameter in function.parameters:
            if {"*", "&"} & set(texts(parameter)) and not is_gm_addr(parameter):
                raise Difference(parameter[0].place, f"`{spell(parameter)}` is not GM_ADDR")
        if sum(map(is_gm_addr, function.parameters)) < len(operator.definition.ports):
            what = f"`{function.name}` has fewer buffers than the operator has tensors"
            raise Difference(function.place, what, operator.kernel.declaration.place)
    by_name = {direct.function.name: direct.function for direct in found}
    launchers = [function for function in target.functions if "<<<" in texts(function.tokens)]
    for function in (*by_name.values(), *launchers):
        wanted = [_type(parameter) for parameter in function.parameters]
        for other in target.declarations.get(function.name, []):
            if other.kind == "prototype" and [_type(p) for p in other.parameters] != wanted:
                what = f"this declaration of `{function.name}` is not its definition's"
                raise Difference(other.place, f"{what} ({function.place})")
    for launcher in launchers:
        words = texts(launcher.tokens)
        untyped = {
            c for a, b, c in zip(words, words[1:], words[2:], strict=False) if a + b == "void*"
        }
        for index, word in enumerate(words):
            if word == "<<<" and (entry := by_name.get(words[index - 1])):
                _check_launch(launcher.tokens, index, entry, untyped)


def _check_launch(tokens: list[Token], index: int, entry: Declaration, untyped: set[str]) -> None:
    place = tokens[index].place
    ends = (i for i in range(index, len(tokens)) if texts(tokens[i : i + 3]) == [">>", ">", "("])
    call = call_at(tokens, next(ends, len(tokens)) + 1)
    if call is None or len(call.arguments) != len(entry.parameters):
        raise Difference(place, f"`{entry.name}` takes {len(entry.parameters)} arguments")
    taken = [parameter[-1].text for parameter in entry.parameters]
    for argument, parameter in zip(call.arguments, entry.parameters, strict=True):
        if is_gm_addr(parameter) and names(argument) & untyped:
            raise Difference(place, f"`{spell(argument)}` is `void *`, and must be GM_ADDR")
        if spell(argument) in taken and spell(argument) != parameter[-1].text:
            raise Difference(place, f"`{spell(argument)}` is passed as `{parameter[-1].text}`")


def check_guards(operator: Operator, target: Target, found: list[Direct]) -> None:
    for source in dict.fromkeys(direct.source for direct in found):
        tokens = _pass(operator, target, source, host=True).tokens
        for index, token in enumerate(tokens):
            if token.text in _sdk.DEVICE_ONLY and text_at(tokens, index + 1) in ("::", "<", ";"):
                raise Difference(token.place, f"`{token.text}` needs a host-pass guard around it")
        seen = {function.name: function for function in _globals(tokens)}
        declared = {name for d in declarations(tokens) for name in d.provides}
        declared |= {tokens[i - 1].text for i, token in enumerate(tokens) if token.text == ";"}
        mine = [direct for direct in found if direct.source is source]
        hidden = _defined(mine[0].unit.tokens) - declared
        for function, _, _ in mine:
            if function.name not in seen:
                raise Difference(function.place, f"the host pass cannot see `{function.name}`")
            own = {parameter[-1].text for parameter in function.parameters}
            for token in seen[function.name].tokens:
                if token.text in hidden - own:
                    what = f"the host pass sees this use of `{token.text}`, but not its definition"
                    raise Difference(token.place, what)


def _defined(tokens: list[Token]) -> set[str]:
    """The classes and device functions that some code defines, by their look."""
    found = set()
    for index, token in enumerate(tokens[:-2]):
        is_class = token.text in ("struct", "class") and tokens[index + 2].text in ("{", ":")
        if is_class or (token.text == "void" and tokens[index + 2].text == "("):
            found.add(tokens[index + 1].text)
    return found


def check_keys(operator: Operator, target: Target, found: list[Direct]) -> None:
    dispatch = Dispatch(target, {direct.function.name for direct in found})
    constants = {
        s: Constants(u.tokens, SDK_CONSTANTS)
        for s, u in {d.source: d.unit for d in found}.items()
        if not target.is_ours
    }
    by_name = {direct.function.name: direct for direct in found}
    for entry in operator.kernel.entries:
        variant = ", ".join([f"key {entry.key.value or 0}", *map("=".join, entry.macros.items())])
        if target.is_ours:
            serving = [_check_delegation(operator, entry, by_name.get(entry.name), variant, target)]
        else:
            serving = _serving(operator, entry, found, constants, variant)
        if not any(dispatch.reaches(direct.function.name, entry.key.value) for direct in serving):
            function = serving[0].function
            raise Difference(function.place, f"{variant} never launches `{function.name}`")


def _defines(direct: Direct) -> dict[str, str]:
    """The first definition of each macro that a registry build would have set."""
    given = (d.arguments for d in direct.unit.obeyed[::-1] if d.name == "define")
    return {name.text: spell(value) for name, *value in given if _BUILD_MACRO.match(name.text)}


def _check_delegation(
    operator: Operator, entry: Entry, direct: Direct | None, variant: str, target: Target
) -> Direct:
    """An entry of ours hands the original function its own key, data types and arguments."""
    if direct is None:
        raise Difference(target.root, f"{variant} has no entry", operator.kernel.declaration.place)
    function = direct.function
    defines = _defines(direct)
    macros = entry.macros | (
        {KEY: f"{entry.key.value or 0}UL"} if operator.kernel.key_is_macro else {}
    )
    for name, text in macros.items():
        if defines.get(name) != text:
            raise Difference(function.place, f"`{function.name}` is not built with {name}={text}")
    wanted = operator.kernel.callee(entry) + "("
    if not spell(function.inside).startswith(wanted):
        raise Difference(function.place, f"`{function.name}` does not call `{wanted}...)`")
    return direct


def _work(body: Sequence[Sequence[Token]], renamed: dict[str, str]) -> list[Token]:
    """The statements of an entry that are not glue."""
    kept = []
    for statement in body:
        first = statement[2 * (statement[0].text == "AscendC") :][:1]
        if not any(
            _sdk.REGISTRY_MACRO.fullmatch(t.text) or _ENTRY_GLUE.fullmatch(t.text) for t in first
        ):
            kept += [token for token in statement if texts(statement) not in ([";"], ["{"])]
    return [t._replace(text=new.text) for t in kept for new in lex(renamed.get(t.text, t.text))]


def _serving(
    operator: Operator,
    entry: Entry,
    found: list[Direct],
    constants: dict[Source, Constants],
    variant: str,
) -> list[Direct]:
    """The hand-written entries whose body is what the original does for one variant."""
    kernel, body = operator.kernel, operator.kernel.live(entry)
    parameters = [parameter[-1].text for parameter in entry.build.template_parameters]
    renamed = entry.macros | dict(zip(parameters, kernel.template_arguments(entry), strict=False))
    reads = [call for statement in body for call in calls(statement, *READS)]
    renamed |= {call.arguments[-2][0].text: "tiling" for call in reads}
    wanted = _work(body, renamed)
    # The kernel's headers read these macros too, so an entry's own text does not tell its types.
    typed = [d for d in found if all(_defines(d).get(n, t) == t for n, t in entry.macros.items())]
    if not typed:
        raise Difference(found[0].function.place, f"no entry is built for {variant}")
    found, bodies = typed, []
    for function, _, source in found:
        structs = [p for p in function.parameters if not is_gm_addr(p)]
        lookup = constants[source]
        tokens = _work(
            list(live(statements(function.inside), lookup)), {p[-1].text: "tiling" for p in structs}
        )
        bodies.append(tokens)
    serving = [
        direct
        for direct, tokens in zip(found, bodies, strict=True)
        if texts(tokens) == texts(wanted)
    ]
    if not serving:
        nearest = max(bodies, key=lambda tokens: agreeing(wanted, tokens))
        compare(
            wanted, nearest, f"no entry serves {variant}; the nearest", kernel.declaration.place
        )
    struct = operator.by_value.get(entry.name)
    order = [parameter[-1].text for parameter in entry.build.parameters]
    for function, _, _ in serving:
        taken = [p[-1].text for p in function.parameters if is_gm_addr(p) and p[-1].text in order]
        if taken != [name for name in order if name in taken]:
            raise Difference(
                function.place, f"`{function.name}` reorders its buffers", kernel.declaration.place
            )
        if struct and struct.name not in [last_name(_type(p)) for p in function.parameters]:
            raise Difference(
                function.place, f"`{function.name}` does not take `{struct.name}` by value"
            )
    return serving
