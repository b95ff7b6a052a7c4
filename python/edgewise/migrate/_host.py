"""The host side: the functions that the operator registers, and all the code that they need."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._closure import Closure
from edgewise.migrate._definition import Definition, chain
from edgewise.migrate._evaluate import Constants
from edgewise.migrate._glue import glued, host_glue
from edgewise.migrate._outline import Declaration, outline
from edgewise.migrate._preprocess import Unit, preprocess
from edgewise.migrate._source import (
    UNITS,
    Refusal,
    Source,
    Token,
    calls,
    read,
    spell,
    text_at,
    texts,
)
from edgewise.migrate._structs import BEGIN, Struct, macro_structs
from edgewise.migrate._tree import Tree, walk

# The links of a registration that a direct launch uses. The rest serve the graph compiler.
LINKS = (
    "Tiling",
    "TilingParse",
    "InferShape",
    "InferDataType",
    "InputsDataDependency",
    "TilingInputsDataDependency",
)
_GRAPH_ONLY = {"OP_ADD", "REGISTER_TILING_DATA_CLASS", "REG_OP", "DEVICE_IMPL_OP_OPTILING"}
_MAX_UNITS = 100


class Hook(NamedTuple):
    """A registration, which becomes a constant that the launcher names."""

    declaration: Declaration
    links: dict[str, str]  # such as "Tiling": ".Tiling(TilingFunc)"
    uses: set[str]


@cache
def runtime_names() -> set[str]:
    """The functions and macros that the plain contexts and their helpers have."""
    headers = [f for f in files("edgewise.migrate").joinpath("runtime").iterdir() if f.is_file()]
    return {name for f in headers for name in re.findall(r"(\w+)\(", f.read_text("utf-8"))}


class Host:
    def __init__(self, definition: Definition, tree: Tree) -> None:
        self.definition, self.tree = definition, tree
        self.units: dict[Source, Unit] = {}
        self.closure = Closure()
        self.hooks: list[Hook] = []
        self._seen: dict[Source, Unit] = {}
        own = [p for side in ("op_host", "op_graph") for p in walk(tree.folder / side)]
        own = [path for path in own if path.suffix in UNITS]
        self._own = [path for path in own if path.is_relative_to(tree.folder / "op_host")]
        self._find_hooks(own)
        for hook in self.hooks:
            self._carry(hook.declaration.source)
            self.closure.need(hook.uses)
        self._link()
        self.structs = self._structs()

    def has(self, link: str) -> bool:
        return any(link in hook.links for hook in self.hooks)

    def _unit(self, source: Source) -> Unit:
        if source not in self._seen:
            self._seen[source] = preprocess(source, _sdk.LANGUAGE, self.tree.resolve)
        return self._seen[source]

    def _naming(self, paths: Iterable[Path]) -> Iterator[Source]:
        """Those of the files for this chip that mention the operator."""
        pattern = re.compile(rb"\b%s\b" % self.definition.name.encode())
        for path in paths:
            data = b"" if self.tree.for_other_chip(path) else path.read_bytes()
            if pattern.search(data.replace(b"\0", b"")):
                yield read(path)

    def _find_hooks(self, own: list[Path]) -> None:
        definition = self.definition
        if definition.hooks:
            self.hooks.append(self._hook_in_definition())
        for source in self._naming(own):
            self.hooks += self._hooks_in(source)
        if not (self.has("Tiling") and self.has("InferShape")):
            missing = {link for link in LINKS[:4] if not self.has(link)}
            others = set(self.tree.repository.host_units(definition.name)) - set(own)
            # Another folder that defines an operator of this name is a rival, not a helper.
            for source in self._naming(sorted(p for p in others if not self._is_rival(p))):
                self.hooks += [h for h in self._hooks_in(source) if missing & set(h.links)]
        for link in LINKS[:4]:
            giving = [hook for hook in self.hooks if link in hook.links]
            special = [h for h in giving if self._is_for_chip(h.declaration.source.path)]
            # What op_graph registers goes to the graph compiler's library, not the runtime's.
            special = special or [h for h in giving if "op_host" in h.declaration.place.path.parts]
            if len(special) == 1:
                for hook in giving:
                    if hook is not special[0]:
                        del hook.links[link]
            elif giving[1:]:
                first, second = (hook.declaration.place for hook in giving[:2])
                raise Refusal(second, "a function is registered twice", f"{link}, also at {first}")
        self.hooks = [hook for hook in self.hooks if hook.links]
        if not self.has("Tiling"):
            raise Refusal(
                definition.place, "no tiling function is registered for the chip", definition.soc
            )

    def _is_for_chip(self, path: Path) -> bool:
        return any(folder in path.parts for folder in self.definition.chip.folders)

    def _is_rival(self, path: Path) -> bool:
        hosts = [parent for parent in path.parents if parent.name in ("op_host", "op_graph")]
        siblings = walk(hosts[0].parent / "op_host") if hosts else ()
        defines = re.compile(rb"class\s+%s\s*:\s*public\s+\S*OpDef" % self.definition.name.encode())
        return any(defines.search(sibling.read_bytes()) for sibling in siblings)

    def _hook_in_definition(self) -> Hook:
        definition = self.definition
        found = [d for d in outline(definition.source) if d.name == definition.name]
        if not found:
            raise Refusal(definition.place, "the registration is written by a macro")
        links = {}
        for link, function in definition.hooks.items():
            if link != "TilingParse" or definition.compile_info:
                kind = f"<{definition.compile_info}>" * (link == "TilingParse")
                links[link] = f".{link}{kind}({spell(function)})"
        return Hook(found[0], links, set(re.findall(r"\w+", " ".join(links.values()))))

    def _hooks_in(self, source: Source) -> Iterator[Hook]:
        for declaration in outline(source):
            tokens = declaration.tokens
            if not _sdk.HOOK_MACRO.fullmatch(declaration.name):
                continue
            links = {
                call.name.text: _spelt(tokens[tokens.index(call.name) : call.last + 1])
                for call in (chain(tokens) if text_at(tokens, 2) == self.definition.name else ())
                if call.name.text in LINKS
            }
            if links and tokens[0] in self._unit(source).tokens:  # not under a false condition
                yield Hook(declaration, links, set(re.findall(r"\w+", " ".join(links.values()))))

    def enlists(self, declaration: Declaration) -> bool:
        """Whether this adds one of the operator's tiling classes to the project's own list."""
        name = self.definition.name
        return (
            declaration.kind == "macro"
            and not _sdk.REGISTRY_MACRO.fullmatch(declaration.name)
            and "TILING" in declaration.name
            and text_at(declaration.tokens, 2) in (name, f'"{name}"')
        )

    def _keeps(self, declaration: Declaration) -> bool | None:
        own = self.tree.owns(declaration.source.path)
        if declaration.kind == "macro":
            if declaration.name in _GRAPH_ONLY or _sdk.HOOK_MACRO.fullmatch(declaration.name):
                return False
            if declaration.name == BEGIN:
                return None
            if "REGISTER" in declaration.name and "TILING_TEMPLATE" in declaration.name:
                return self.enlists(declaration)
            return None
        if declaration.kind == "type" and texts(declaration.head)[-1] == "OpDef":
            return False
        # A variable's initialiser may be there for its effect.
        return True if own and declaration.kind == "variable" else None

    def _carry(self, source: Source) -> None:
        if source in self.units:
            return
        if len(self.units) == _MAX_UNITS:
            raise Refusal(source.place(0), f"the tiling needs over {_MAX_UNITS} source files")
        unit = self.units[source] = self._unit(source)
        for file in unit.files.values():
            if file not in self.closure.sources:
                self.closure.add(file, self._keeps)
        self.closure.need(unit.pasted)

    def _link(self) -> None:
        """Adds the sources that define what is so far only declared, as a linker would."""
        for source in self._naming(self._own):
            if any(map(self.enlists, outline(source))):
                self._carry(source)
        tried: set[Declaration] = set()
        while wanting := [d for d in self._incomplete() if d not in tried]:
            for declaration in wanting:
                tried.add(declaration)
                self._define(declaration)

    def _incomplete(self) -> Iterator[Declaration]:
        for source in list(self.closure.sources):
            for declaration in self.closure.declarations(source):
                is_extern = declaration.kind == "variable" and "extern" in declaration.uses
                is_class = declaration.kind == "type" and declaration.body >= 0
                if declaration.kind == "prototype" or is_extern or is_class:
                    yield declaration

    def _undefined(self, declaration: Declaration) -> set[str]:
        """The names, as a definition would write them, that no carried file defines."""
        if declaration.kind == "type":
            wanted = {
                f"{declaration.name}::{member.name}"
                for member in declaration.members
                if (
                    member.kind == "prototype"
                    and text_at(member.tokens, len(member.tokens) - 3) != "="
                )
                or (member.kind == "variable" and texts(member.tokens[:1]) == ["static"])
            }
        else:
            wanted = {declaration.name}
        for source in self.closure.sources if wanted else ():
            wanted -= _defined_in(source, declaration)
        return wanted

    def _define(self, declaration: Declaration) -> None:
        if not (wanted := self._undefined(declaration)):
            return
        header = declaration.source.path
        word = re.compile(rb"\b%s\b" % re.escape(declaration.name.encode()))
        beside = [path for path in walk(header.parent) if path.suffix in UNITS]
        for group in (self._own, beside, None):
            paths = self.tree.home(header).host_units(header.name) if group is None else group
            for path in sorted(paths, key=self.tree.for_other_chip):
                if wanted and "op_kernel" not in path.parts and word.search(path.read_bytes()):
                    found = wanted & _defined_in(read(path), declaration)
                    if found and (group is self._own or header in self._unit(read(path)).files):
                        self._carry(read(path))
                        wanted -= found
        if wanted and declaration.kind == "prototype" and not declaration.is_template:
            name = declaration.name
            users = [d for d in self.closure.kept if name in d.uses and d.kind != "prototype"]
            if users and not any(user.name == name for user in users):
                raise Refusal(declaration.place, "a function has no definition in the tree", name)

    def _structs(self) -> dict[str, Struct]:
        structs: dict[str, Struct] = {}
        for unit in self.units.values():
            for struct in macro_structs(unit.tokens, Constants(unit.tokens)):
                other = structs.setdefault(struct.name, struct)
                if [m[:3] for m in other.members] != [m[:3] for m in struct.members]:
                    detail = f"{struct.name}, also at {other.place}"
                    raise Refusal(struct.place, "two tiling structs share a name", detail)
        return structs

    def default_struct(self) -> str | None:
        for unit in self.units.values():
            for call in calls(unit.tokens, "REGISTER_TILING_DATA_CLASS"):
                if spell(call.arguments[0]) == self.definition.name:
                    return call.arguments[-1][-1].text
        return None

    def kept_tokens(self) -> Iterator[list[Token]]:
        for source in self.closure.sources:
            yield from (d.tokens for d in self.closure.declarations(source) if d.name != BEGIN)
            yield from (directive.arguments for directive in self.closure.macros(source))

    @cached_property
    def contexts(self) -> set[str]:
        """The names of the variables that point to a context."""
        return {
            tokens[index + 2].text
            for tokens in self.kept_tokens()
            for index in range(len(tokens) - 2)
            if tokens[index].text in _sdk.CONTEXTS and tokens[index + 1].text == "*"
            if tokens[index + 2].is_name
        }

    def check(self) -> None:
        """Refuses code that asks of a context what only the registry has."""
        declared = {name for declaration in self.closure.kept for name in declaration.provides}
        runs = list(self.kept_tokens())
        defined = {run[0].text for run in runs}
        for tokens in runs:
            for index, token in enumerate(tokens):
                name, before = token.text, text_at(tokens, index - 1)
                if name in _sdk.CONTEXT_LIBRARIES and name not in declared:
                    raise Refusal(token.place, _sdk.NEEDS_OPBASE, name)
                if name == "SetDataPtr":
                    raise Refusal(token.place, "a tiling struct is aliased to another buffer")
                if _sdk.REGISTRY_MACRO.fullmatch(name):
                    raise Refusal(token.place, "the registration is written by a macro", name)
                is_sdk_log = _sdk.LOG_MACRO.fullmatch(name) and name not in defined
                if is_sdk_log and "DIRECT" + name[2:] not in runtime_names():
                    raise Refusal(token.place, "a logging macro is not defined", name)
                asked = before == "->" and text_at(tokens, index - 2) in self.contexts
                called = asked and text_at(tokens, index + 1) in ("(", "<")
                if called and name not in runtime_names():
                    reason = "the tiling asks for what only the framework knows"
                    raise Refusal(token.place, reason, name)


def _spelt(call: list[Token]) -> str:
    """One link of a registration. Its argument may be a lambda, which has glue of its own."""
    return "." + spell(glued(call, host_glue(call)))


def _defined_in(source: Source, wanted: Declaration) -> set[str]:
    """What a file defines that could be the missing part of `wanted`."""
    found = set()
    for declaration in outline(source):
        is_data = declaration.kind == "variable" and declaration is not wanted
        if declaration.kind == "function" or is_data or "default" in texts(declaration.tokens[-2:]):
            parts = declaration.name.split("::")
            hidden = "" in declaration.scope or "static" in texts(declaration.head[:2])
            if wanted.kind == "type":
                found.add("::".join(parts[-2:]))
            elif not hidden or source is wanted.source:
                found.add(parts[-1])
    return found
