"""The direct entries, and the old entry as the function that they all call."""

from collections.abc import Iterator
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._glue import KEY
from edgewise.migrate._kernel import Entry
from edgewise.migrate._operator import Operator
from edgewise.migrate._outline import Declaration, after_template, outline
from edgewise.migrate._source import Edit, Refusal, Source, spell, texts
from edgewise.migrate._tiling_data import HEADER

_GUARD = f"#if !defined({_sdk.HOST_PASS})"
_ORDINARY = {"__global__", "__aicore__", "__gm__", "__attribute__", "__restrict__"}


class EntryFile(NamedTuple):
    """The entries that one compilation can hold: those that agree on every macro."""

    name: str
    entries: list[Entry]

    @property
    def path(self) -> str:
        return f"entries/{self.name}.asc"

    @property
    def launcher(self) -> str:
        return f"launch_{self.name}"


def entry_files(operator: Operator) -> list[EntryFile]:
    groups: dict[str, list[Entry]] = {}
    for entry in operator.kernel.entries:
        name = entry.name if operator.kernel.key_is_macro else operator.name + entry.label
        groups.setdefault(name, []).append(entry)
    return [EntryFile(*group) for group in groups.items()]


def body_edits(operator: Operator, source: Source) -> Iterator[Edit]:
    for declaration in outline(source):
        if operator.kernel.is_entry(declaration):
            yield from signature_edits(operator, declaration)


def signature_edits(operator: Operator, declaration: Declaration) -> Iterator[Edit]:
    head, why = declaration.head, "the entry became the function that the new entries call"
    if not declaration.is_template and operator.kernel.key_is_argument:
        yield Edit(declaration.start, declaration.start, f"template <uint64_t {KEY}>\n", why)
    if "__global__" not in texts(head):
        yield _without_macro(operator, declaration, why)
    for index, token in enumerate(head):
        if token.text == "extern":
            yield Edit(token.start, head[index + 2].start, "", why)
        elif token.text == "__global__":
            yield Edit(token.start, token.end, "" if "inline" in texts(head) else "inline", why)
        elif token.text[:2] == token.text[-2:] == "__" and token.text not in _ORDINARY:
            raise Refusal(token.place, "the entry has a launch qualifier of its own", token.text)
    if operator.by_value:
        tiling = declaration.parameters[-1]
        yield Edit(tiling[0].start, tiling[-2].end, "const void*", why)


def _without_macro(operator: Operator, declaration: Declaration, why: str) -> Edit:
    """Writes out the specifiers of an entry that has them from a macro."""
    head = declaration.head
    builds = [build for build in operator.kernel.builds if build.name in head]
    for token in (token for build in builds for token in build.specifiers):
        if token.text not in ("extern", '"C"', "__global__", "__aicore__", "void"):
            raise Refusal(head[0].place, "the entry has a launch qualifier of its own", token.text)
    name = next(token for token in head if token == builds[0].name)
    return Edit(head[after_template(head)].start, name.start, "inline __aicore__ void ", why)


def entry_source(operator: Operator, file: EntryFile) -> str:
    kernel, first = operator.kernel, file.entries[0]
    lines = [f"// Entries of {operator.definition.name}, and the launch of each."]
    lines += [*_switches(first), "#define DIRECT_KERNEL_UNIT", '#include "kernel_operator.h"']
    lines += ['#include "direct/launch.hpp"', f'#include "{HEADER}"', "", _GUARD]
    for name in sorted((kernel.names | set(first.macros.values())) & set(_sdk.CODES)):
        lines += [f"#ifndef {name}", f"#define {name} {_sdk.CODES[name]}", "#endif"]
    lines += [f"#define {name} {text}" for name, text in first.macros.items()]
    if kernel.key_is_macro:
        lines += [f"#define {KEY} {first.key.value or 0}UL"]
    lines += ['#include "direct/kernel.hpp"']
    lines += [f'#include "{operator.tree.destination(kernel.source.path)}"', "#endif"]
    for entry in file.entries:
        lines += ["", *_entry(operator, entry)]
    lines += ["", f"bool {file.launcher}(const direct::Launch& launch)", "{"]
    lines += ["    switch (launch.key) {"]
    for entry in file.entries:
        lines += [
            f"    case {entry.key.value}UL:" if entry.key.value is not None else "    default:"
        ]
        lines += [*_launch(operator, entry), "        return true;"]
    return "\n".join([*lines, "    }", "    return false;", "}", ""])


def _switches(entry: Entry) -> Iterator[str]:
    """The macros that the kernel sets for the SDK before it first includes it."""
    for directive in entry.build.unit.obeyed:
        if directive.name == "include" and directive.header == "kernel_operator.h":
            return
        if directive.name == "define" and _sdk.SWITCH.fullmatch(directive.arguments[0].text):
            yield f"#define {directive.arguments[0].text} {spell(directive.arguments[1:])}".strip()


def _entry(operator: Operator, entry: Entry) -> Iterator[str]:
    *buffers, workspace, tiling = (parameter[-1].text for parameter in entry.build.parameters)
    struct = operator.by_value.get(entry.name)
    # This qualifier has the compiler prepare the workspace that Matmul's two cores talk through.
    prepared = "__kfc_workspace__ " * operator.kernel_uses("REGIST_MATMUL_OBJ")
    parameters = [f"GM_ADDR {name}" for name in buffers] + [f"{prepared}GM_ADDR {workspace}"]
    parameters += [f"{struct.qualified if struct else 'GM_ADDR'} {tiling}"]
    function = operator.kernel.callee(entry)
    arguments = [*buffers, f"direct::UserWorkspace({workspace})", "&" * bool(struct) + tiling]
    yield f'extern "C" {operator.qualifiers(entry)} void {entry.name}('
    yield f"    {', '.join(parameters)})"
    yield from ("{", _GUARD, f"    {function}({', '.join(arguments)});", "#endif", "}")


def _launch(operator: Operator, entry: Entry) -> Iterator[str]:
    struct = operator.by_value.get(entry.name)
    arguments = [f"launch.buffers[{index}]" for index in range(len(operator.definition.ports))]
    arguments += ["launch.workspace"]
    arguments += [f"launch.Tiling<{struct.qualified}>()" if struct else "launch.device_tiling"]
    dynamic = {"SetLocalMemorySize", "SetDynUBufSize"} & operator.host.closure.needed
    sized = dynamic and operator.definition.chip.arch != "dav-2201"
    memory = "launch.local_memory" if sized else "nullptr"
    yield f"        {entry.name}<<<launch.blocks, {memory}, launch.stream>>>("
    yield f"            {', '.join(arguments)});"
