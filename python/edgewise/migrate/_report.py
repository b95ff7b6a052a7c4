"""The report: every change with its file and line, and what is left for a person."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from edgewise.migrate._carry import LOCAL_DEPS, Carried
from edgewise.migrate._operator import Operator
from edgewise.migrate._pytorch import schema
from edgewise.migrate._source import Place
from edgewise.migrate._tree import walk

_OPTION = re.compile(r"--cce-[\w=-]+|-mllvm\s+\S+|(?<![\w-])-D\w+(=\w+)?")


def left_for_a_person(operator: Operator) -> Iterator[tuple[Place, str]]:
    definition, kernel, host = operator.definition, operator.kernel, operator.host
    entry = kernel.declaration.place
    yield entry, "Nothing here has been compiled. Build it, and compare it with the original."
    yield from dict.fromkeys(definition.notes)
    if operator.why_by_pointer:
        how = "The tiling data is copied to device memory, not passed by value"
        yield entry, f"{how}: {operator.why_by_pointer}."
    if any(not e.key.cores and "(1, 2)" in operator.qualifiers(e) for e in kernel.entries):
        yield entry, "It uses cube cores, and names no core type. `__mix__(1, 2)` is assumed."
    if not definition.outputs:
        yield definition.place, "There is no output, so the schema marks every input as written."
    for port in definition.outputs:
        if operator.role(port) == "given":
            why = "the operator does not infer its count, shape or data type"
            yield port.place, f"The caller passes the output `{port.name}`: {why}."
    for port in definition.inputs:
        if "ValueDepend" in port.settings:
            yield port.place, f"Each call copies `{port.name}` to the host, and waits for it."
    for hook in host.hooks:
        if any(link.endswith("DataDependency") for link in hook.links):
            yield hook.declaration.place, "Each call copies the inputs named here to the host."
    for tokens in host.kept_tokens():
        for token in tokens:
            if token.text == "SetNeedAtomic":
                yield token.place, "When this is set, the launcher zeroes every new output."
    for path in sorted(definition.folder.glob("**/CMakeLists.txt")):
        if "tests" not in path.relative_to(definition.folder).parts:
            for number, line in enumerate(path.read_text("utf-8", "replace").splitlines(), 1):
                for option in _OPTION.finditer(line.partition("#")[0]):
                    yield Place(path, number), f"The old build passed `{option[0]}`; ours does not."


def report(operator: Operator, carried: Carried, generated: list[str]) -> str:
    definition, folder = operator.definition, operator.definition.folder

    def short(path: Path) -> str:
        return Path(os.path.relpath(path, folder)).as_posix()

    lines = [f"# {definition.name}, migrated to direct launch for {definition.soc}", ""]
    lines += [f"`torch.ops.npu.{schema(operator)}`", ""]
    lines += [
        "Places are in the source, from the operator's folder.",
        "",
        "## Left for a person",
        "",
    ]
    lines += [f"- {short(at.path)}:{at.line}: {text}" for at, text in left_for_a_person(operator)]
    lines += [
        "",
        "## Entries",
        "",
        "| Entry | Key | Data types | Tiling data |",
        "|---|---|---|---|",
    ]
    for entry in operator.kernel.entries:
        types = ", ".join(f"{name}={text}" for name, text in entry.macros.items())
        struct = operator.by_value.get(entry.name)
        key = "any" if entry.key.value is None else entry.key.value
        tiling = struct.name if struct else "in device memory"
        lines += [f"| {entry.name} | {key} | {types or 'any'} | {tiling} |"]
    lines += ["", "## Changes"]
    for source in carried.sources:
        home = LOCAL_DEPS if source in carried.merged else operator.tree.destination(source.path)
        lines += [
            "",
            f"### {short(source.path)}" + f" (now {home})" * (home != short(source.path)),
            "",
        ]
        places = defaultdict(list)
        for edit in carried.edits[source]:
            first = source.between(edit.start, edit.end)[:1]
            places[edit.why].append(source.place(first[0].start if first else edit.start).line)
        for why, numbers in places.items():
            lines += [f"- line {', '.join(map(str, dict.fromkeys(numbers)))}: {why}"]
        lines += [] if places else ["Unchanged."]
    taken = {source.path for source in carried.sources}
    behind = [p for side in ("op_kernel", "op_host") for p in walk(folder / side) if p not in taken]
    for title, paths in (("New files", generated), ("Not needed", list(map(short, behind)))):
        lines += ["", f"## {title}", "", *(f"- {path}" for path in paths)] if paths else []
    return "\n".join(lines) + "\n"
