"""The operator's files and its helpers as they go into the new tree."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from edgewise.migrate import _sdk
from edgewise.migrate._closure import pruning, removal
from edgewise.migrate._entries import body_edits
from edgewise.migrate._glue import host_glue, kernel_glue
from edgewise.migrate._operator import Operator
from edgewise.migrate._outline import outline
from edgewise.migrate._preprocess import OPENS
from edgewise.migrate._source import Directive, Edit, Refusal, Source, names, outermost, texts
from edgewise.migrate._structs import BEGIN
from edgewise.migrate._tiling_data import HEADER, accessor_class

LOCAL_DEPS = "local_deps.h"


def hook_name(operator: Operator, number: int) -> str:
    return f"{operator.name}_hooks_{number}"


class Carried:
    def __init__(self, operator: Operator) -> None:
        self.operator, self.tree = operator, operator.tree
        kernel, host = operator.kernel, operator.host
        self.sources = list(dict.fromkeys([*kernel.files, *host.closure.sources]))
        self._paths = {source.path for source in self.sources}
        self._reached: dict[tuple[Path, int], Source | None] = {}
        for unit in (*(build.unit for build in kernel.builds), *host.units.values()):
            self._reached |= unit.includes
        self.merged = self._mergeable()
        self.edits: dict[Source, list[Edit]] = defaultdict(list)
        self._hooks()
        for source in self.sources:
            self.edits[source] = outermost([*self.edits[source], *self._edits(source)])

    def files(self) -> dict[str, bytes]:
        files = {}
        for source in self.sources:
            if source not in self.merged:
                text = source.edited(self.edits[source])
                files[self.tree.destination(source.path)] = source.encode(text)
        if self.merged:
            done: set[Source] = set()
            text = "// What the kernel uses of headers outside its own folder.\n#pragma once\n"
            text += "".join(self._inlined(source, done) for source in self.merged)
            files[LOCAL_DEPS] = text.encode("utf-8", "surrogateescape")
        return files

    def _inlined(self, source: Source, done: set[Source]) -> str:
        """A merged header, with those that it includes where it includes them."""
        if source in done:
            return ""
        done.add(source)
        edits = self.edits[source]
        for include in source.includes:
            if (target := self._reached.get((source.path, include.start))) in self.merged:
                assert target
                inner = Edit(include.start, include.end, self._inlined(target, done), "")
                edits = [*edits, inner]
        text = source.edited(edits).replace("\r", "").replace("\ufeff", "")
        return f"\n// From {self.tree.destination(source.path).removeprefix('deps/')}\n{text}\n"

    def _mergeable(self) -> list[Source]:
        """The kernel's outside headers, if reading them all at the first include is the same.

        If not, and for those that the host shares, each stays a file of its own.
        """
        kernel, closure = self.operator.kernel, self.operator.kernel.closure
        apart = set(self.operator.host.closure.sources)
        apart |= {
            s.declaration.source for s in self.operator.plain_structs.values() if s.declaration
        }
        for (path, _), target in list(self._reached.items()) * 4:
            if target and any(source.path == path for source in apart):
                apart.add(target)
        outside = [s for s in kernel.files if not self.tree.owns(s.path) and s not in apart]
        own = [source for source in kernel.files if self.tree.owns(source.path)]
        if kernel.declaration.source in outside:
            return []
        if any(not set(outside) <= set(build.unit.files.values()) for build in kernel.builds):
            return []
        uses = {name for s in outside for d in closure.declarations(s) for name in d.uses}
        uses |= {name for s in outside for d in s.directives for name in names(d.arguments)}
        if uses & (self._provided(own) - self._provided(outside)):
            return []
        if outside and "AscendC" not in names(outside[0].tokens) and "AscendC" in uses:
            return []  # it may lean on a using-directive of whoever includes it
        for source in kernel.files:
            for include in source.includes:
                target = self._reached.get((source.path, include.start))
                before = texts(source.between(0, include.start)) if target in outside else []
                if before.count("{") != before.count("}") or (source in outside and target in own):
                    return []
        return outside if all(map(_guard_end, outside)) else []

    def _provided(self, sources: list[Source]) -> set[str]:
        closure = self.operator.kernel.closure
        declared = {n for s in sources for d in closure.declarations(s) for n in d.provides}
        return declared | {d.arguments[0].text for s in sources for d in closure.macros(s)}

    def _hooks(self) -> None:
        for number, hook in enumerate(self.operator.host.hooks):
            name, declaration = hook_name(self.operator, number), hook.declaration
            links = "".join(f"\n    {link}" for link in hook.links.values())
            # C linkage, so that the launcher can name it whatever namespace this is.
            text = f'extern "C" const direct::Hooks {name} = direct::Hooks(){links};'
            why = f"the registration became the constant `{name}`"
            self.edits[declaration.source].append(
                Edit(declaration.start, declaration.end, text, why)
            )

    def _edits(self, source: Source) -> Iterator[Edit]:
        operator = self.operator
        closures = operator.kernel.closure, operator.host.closure
        taken = {edit.end for edit in self.edits[source]}
        for edit in pruning(source, closures, macros=not self.tree.owns(source.path)):
            if not any(edit.start < end <= edit.end for end in taken):
                yield edit
        cut = [d for d in outline(source) if not any(d in closure.kept for closure in closures)]
        gone = {token.start for declaration in cut for token in declaration.written}
        if source in operator.kernel.closure.sources:
            macros = operator.kernel.closure.macros(source)
            for directive in source.directives:
                if directive.name == "define" and not self.tree.owns(source.path):
                    gone |= set() if directive in macros else {t.start for t in directive.tokens}
            kept = [token for token in source.tokens if token.start not in gone]
            yield from kernel_glue(kept, operator.default_struct)
            yield from body_edits(operator, source)
        if source in operator.host.closure.sources:
            yield from host_glue(source.tokens)
            yield from self._host_structs(source)
        yield from self._includes(source)

    def _host_structs(self, source: Source) -> Iterator[Edit]:
        host = self.operator.host
        headers = ["direct/context.hpp"] * (source in host.units)
        for declaration in host.closure.declarations(source):
            if declaration.name == BEGIN:
                struct = self.operator.structs.get(declaration.tokens[2].text)
                if struct and struct.place == declaration.place:
                    why = f"`{struct.name}` became accessors over the plain struct"
                    yield Edit(declaration.start, declaration.end, accessor_class(struct), why)
                    headers = ["direct/context.hpp", HEADER]
                else:
                    yield removal(declaration.tokens, "left out a struct for another build")
        if source.includes and _sdk.replacement(source.includes[0].header) == "context.hpp":
            headers = headers[1:]
        if headers:
            lines = "\n".join(f'#include "{header}"' for header in headers)
            at = _guard_end(source)
            start = at or source.tokens[0].start
            yield Edit(start, start, f"\n{lines}" if at else f"{lines}\n", "added an include")

    def _includes(self, source: Source) -> Iterator[Edit]:
        for include in source.includes:
            line = self._include(source, include)
            if line:
                why = f"`{include.header}` became `{line.removeprefix('#include ')}`"
                if line.startswith("#include"):  # its spacing stays
                    yield Edit(include.arguments[0].start, include.end, line.split(" ", 1)[1], why)
                else:
                    yield Edit(include.start, include.end, line, why)

    def _include(self, source: Source, include: Directive) -> str:
        """The line that takes the place of an include, or nothing if it can stay."""
        reached = (source.path, include.start) in self._reached
        try:
            target = self.tree.resolve(include)
        except Refusal:
            if reached:
                raise
            return self._not_carried(include)
        if target is None:
            ours = _sdk.replacement(include.header)
            return f'#include "direct/{ours}"' if ours else ""
        if target.path not in self._paths:
            return self._not_carried(include)
        if target in self.merged:
            return f'#include "{LOCAL_DEPS}"'
        there = self.tree.destination(target.path)
        here = "" if source in self.merged else self.tree.destination(source.path)
        relative = Path(os.path.normpath(Path(here).parent / include.header)).as_posix()
        return "" if there in (relative, include.header) else f'#include "{there}"'

    def _not_carried(self, include: Directive) -> str:
        name = "".join(texts(include.arguments)).strip('"<>').rpartition("/")[2]
        return f'#error "{name} was left behind: {self.operator.definition.soc} does not use it"'


def _guard_end(source: Source) -> int:
    """Where a header's include guard or `#pragma once` ends; 0 if it has none."""
    first = [item for item in source.items[:2] if isinstance(item, Directive)]
    if first and texts(first[0].tokens) == ["#", "pragma", "once"]:
        return first[0].end
    guarded = len(first) == 2 and first[0].name in OPENS and first[1].name == "define"
    return first[1].end if guarded and names(first[1].arguments) <= names(first[0].arguments) else 0
