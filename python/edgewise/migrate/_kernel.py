"""The kernel side: its files, its entry function, and one direct entry per key and data type."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from edgewise.migrate import _sdk
from edgewise.migrate._closure import Closure
from edgewise.migrate._combinations import Row
from edgewise.migrate._definition import Definition
from edgewise.migrate._evaluate import Constants, Lookup
from edgewise.migrate._flow import Statement, live, statements
from edgewise.migrate._keys import MAX_ENTRIES, SDK_CONSTANTS, TOO_MANY, Key, keys
from edgewise.migrate._locate import squash
from edgewise.migrate._outline import Declaration, after_template, outline
from edgewise.migrate._preprocess import Unit, preprocess
from edgewise.migrate._source import (
    UNITS,
    Call,
    Refusal,
    Token,
    call_at,
    calls,
    closing,
    names,
    read,
    spell,
    split,
    text_at,
    texts,
)
from edgewise.migrate._tree import Tree, walk

KEY_MACROS = ("TILING_KEY_IS", "TILING_KEY_VAR", "TILING_KEY_LIST")
READS = ("GET_TILING_DATA", "GET_TILING_DATA_WITH_STRUCT", "GET_TILING_DATA_MEMBER")
_ALWAYS_DEFINED = (
    *READS,
    "GET_TILING_DATA_PTR_WITH_STRUCT",
    "REGISTER_TILING_DEFAULT",
    "REGISTER_TILING_FOR_TILINGKEY",
    "TILING_KEY_IS",
    "TILING_KEY_LIST",
)


class Build:
    """The kernel as one compilation of the registry build would see it."""

    def __init__(self, unit: Unit, given: Mapping[str, int], function: str) -> None:
        self.unit, self.given = unit, given
        self.names = names(unit.tokens) | unit.consulted
        self.constants = Constants(unit.tokens, SDK_CONSTANTS)
        tokens = unit.tokens
        self.name: Token | None = None
        self.body: list[Token] = []
        self.parameters: list[list[Token]] = []
        self.template_parameters: list[list[Token]] = []
        self.specifiers: list[Token] = []  # between any template head and the name
        for start in (index for index, token in enumerate(tokens) if token.text == "__global__"):
            for index in range(start, min(start + 24, len(tokens))):
                call = call_at(tokens, index) if squash(tokens[index].text) == function else None
                if call and text_at(tokens, call.last + 1) == "{":
                    self.name, self.parameters = call.name, call.arguments
                    self.body = tokens[call.last + 2 : closing(tokens, call.last + 1)]
                    head = tokens[_signature_start(tokens, start) : index]
                    end = after_template(head)
                    self.template_parameters = split(head[2 : end - 1]) if end else []
                    self.specifiers = head[end:]

    @cached_property
    def keys(self) -> list[Key]:
        return keys(self.unit.tokens, self.constants) if self.name else []

    @cached_property
    def statements(self) -> list[Statement]:
        return statements(_with_key_tests_expanded(self.body))

    @cached_property
    def reads(self) -> list[Call]:
        return list(calls(self.unit.tokens, *READS))

    @property
    def tiling_escapes(self) -> bool:
        """Whether the tiling pointer is used for anything but reading the struct in the entry."""
        pointer, words = self.parameters[-1][-1].text, texts(self.body)
        inside = [c for c in calls(self.body, *READS) if texts(c.arguments[-1]) == [pointer]]
        uses = sum(
            word == pointer and words[index - 1] not in (".", "->", "::")
            for index, word in enumerate(words)
        )
        return not uses == len(inside) == len(self.reads)

    @property
    def key_escapes(self) -> bool:
        """Whether the key is tested where a template parameter of the entry would not be seen."""
        inside = sum(token.text in KEY_MACROS for token in self.body)
        everywhere = sum(token.text in KEY_MACROS for token in self.unit.tokens)
        return "TILING_KEY_VAR" in self.unit.consulted or inside != everywhere


def _signature_start(tokens: list[Token], index: int) -> int:
    # A macro that ends a line without a semicolon may stand before it.
    while index and tokens[index].text != "template":
        if tokens[index - 1].text in (";", "{", "}", ")"):
            break
        index -= 1
    return index


def _with_key_tests_expanded(tokens: list[Token]) -> list[Token]:
    result: list[Token] = []
    for token in tokens:
        if token.text == "TILING_KEY_IS":
            result += [token._replace(text="TILING_KEY_VAR"), token._replace(text="==")]
        else:
            result.append(token)
    return result


@dataclass
class Entry:
    key: Key
    macros: dict[str, str]  # what the build defined for these data types, as far as they are used
    build: Build
    rows: list[int] = field(default_factory=list)
    label: str = ""  # of the data types
    name: str = ""


class Kernel:
    def __init__(self, definition: Definition, tree: Tree) -> None:
        self.definition, self.tree = definition, tree
        self.source = read(_main_file(definition, tree))
        self._function = squash(definition.extras.get("opInterface.value", definition.name))
        self.builds: list[Build] = []
        self.entries = self._entries()
        first = self.entries[0].build
        assert first.name
        self.function = first.name.text
        self.declaration = self._declaration(first.name)
        self.files = list({s: None for b in self.builds for s in b.unit.files.values()})
        self.names = set().union(*(build.names for build in self.builds))
        # A key that only the entry tests becomes its template argument, and the entries of one
        # data type share a file. Otherwise it is a macro, and each key is compiled apart.
        keyed = bool(self.names & set(KEY_MACROS))
        for entry in self.entries if keyed else ():
            # Code that reads its key and lists none is built for 0 alone, and serves no other.
            entry.key = entry.key._replace(value=entry.key.value or 0)
        words = texts(self.declaration.source.tokens)
        in_c_block = any(pair == ('"C"', "{") for pair in itertools.pairwise(words))
        escapes = any(build.key_escapes for build in self.builds)
        self.key_is_macro = keyed and (self.declaration.is_template or in_c_block or escapes)
        self.key_is_argument = keyed and not self.key_is_macro
        self._check_entries()
        self._name_entries()
        self.closure = Closure()
        for source in self.files:
            self.closure.add(source, self._keeps)
        self.closure.need(name for build in self.builds for name in build.unit.pasted)

    def is_entry(self, declaration: Declaration) -> bool:
        if declaration.name != self.function:
            return False
        head = declaration.head
        return "__global__" in texts(head) or any(build.name in head for build in self.builds)

    def _keeps(self, declaration: Declaration) -> bool | None:
        if self.is_entry(declaration) or "__global__" in texts(declaration.head):
            return declaration.name == self.function
        return self.tree.owns(declaration.source.path) or None

    def _build(self, given: Mapping[str, int]) -> Build:
        """Preprocesses the kernel, unless an earlier build asked only for macros that agree."""
        for build in self.builds:
            asked = build.unit.consulted
            if all(build.given.get(name) == given.get(name) for name in asked):
                return build
        if len(self.builds) > 256:
            raise Refusal(self.source.place(0), "the kernel has too many conditional forms")
        unit = preprocess(self.source, given, self.tree.resolve)
        for directive in unit.obeyed:
            name = directive.arguments[0]
            if directive.name != "include" and _sdk.REGISTRY_MACRO.fullmatch(name.text):
                raise Refusal(name.place, "the kernel defines a registry macro itself", name.text)
        self.builds.append(Build(unit, given, self._function))
        return self.builds[-1]

    def _row_macros(self, row: Row) -> Iterator[tuple[str, str, int]]:
        """Each macro's name, its text, and its value in a condition."""
        for port, cell in zip(self.definition.ports, row, strict=True):
            name = port.name.upper()
            yield f"DTYPE_{name}", _sdk.DATA_TYPES[cell.dtype].cpp, 0
            yield f"ORIG_DTYPE_{name}", cell.dtype, _sdk.CODES[cell.dtype]
            yield f"FORMAT_{name}", cell.format, _sdk.CODES[cell.format]

    def _entries(self) -> list[Entry]:
        chip = self.definition.chip
        entries: dict[object, Entry] = {}
        for number, row in enumerate(self.definition.rows):
            macros = list(self._row_macros(row))[::-1]  # an input wins over its in-place output
            given = _sdk.LANGUAGE | _sdk.CODES | chip.macros | {n: v for n, _, v in macros}
            given |= dict.fromkeys(_ALWAYS_DEFINED, 1) | {"TILING_KEY_VAR": -1}
            found = [self._build(given | extra) for extra in chip.passes]
            listed = {key.value: key for build in found for key in build.keys}
            if len(listed) > 1:  # one kind of core may have nothing to do, and so test no key
                listed.pop(None, None)
            for key in listed.values():
                keyed = given | {"TILING_KEY_VAR": key.value or 0}
                builds = [self._build(keyed | extra) for extra in chip.passes]
                used = {n: t for n, t, _ in macros[::-1] if any(n in b.names for b in builds)}
                build = next(b for b in (*builds, *found) if b.name)
                identity = key, tuple(used.items())
                entries.setdefault(identity, Entry(key, used, build)).rows.append(number)
            if len(entries) > MAX_ENTRIES:
                raise Refusal(self.source.place(0), TOO_MANY)
        if not entries:
            raise Refusal(self.source.place(0), "no entry function is named after the operator")
        return list(entries.values())

    def _declaration(self, name: Token) -> Declaration:
        for declaration in outline(name.source):
            if declaration.kind == "function" and name in declaration.head:
                return declaration
        raise Refusal(name.place, "the entry's signature is put together by the preprocessor")

    def _check_entries(self) -> None:
        place = self.declaration.place
        expected = len(self.definition.ports) + 2
        for build in filter(lambda build: build.name, self.builds):
            if len(build.parameters) != expected:
                counts = (
                    f"{len(build.parameters)}, for {expected - 2} tensors, workspace and tiling"
                )
                raise Refusal(place, "the entry's parameters do not match the definition", counts)
            for parameter in build.parameters:
                if not is_gm_addr(parameter):
                    raise Refusal(place, "an entry's parameter is not GM_ADDR", spell(parameter))
        for entry in self.entries:
            if len(entry.key.arguments) != len(entry.build.template_parameters):
                raise Refusal(place, "the entry's template parameters do not match its keys")

    def _name_entries(self) -> None:
        """Names an entry by its key and by the fewest data types that tell it from the others."""
        groups = list({tuple(entry.macros.items()): entry for entry in self.entries}.values())
        rows = [self.definition.rows[entry.rows[0]] for entry in groups]
        labels = [""] * len(groups)
        for column in range(len(rows[0]) if groups[0].macros or groups[1:] else 0):
            longer = [
                f"{label}_{_sdk.DATA_TYPES[row[column].dtype].label}"
                for label, row in zip(labels, rows, strict=True)
            ]
            if column == 0 or len(set(longer)) > len(set(labels)):
                labels = longer
        if len(set(labels)) < len(labels):
            labels = [f"{label}_{number}" for number, label in enumerate(labels)]
        by_macros = {tuple(e.macros.items()): x for e, x in zip(groups, labels, strict=True)}
        for entry in self.entries:
            entry.label = by_macros[tuple(entry.macros.items())]
            key = "any" if entry.key.value is None else entry.key.value
            entry.name = f"{self.function}{entry.label}_key_{key}"

    def lookup(self, entry: Entry) -> Lookup:
        """The constants that hold inside one entry."""
        parameters = [parameter[-1].text for parameter in entry.build.template_parameters]
        known = dict(zip(parameters, entry.key.arguments, strict=True))
        known |= {"TILING_KEY_VAR": entry.key.value or 0}
        known |= {name: _sdk.CODES[t] for name, t in entry.macros.items() if t in _sdk.CODES}
        return lambda name: known[name] if name in known else entry.build.constants(name)

    def live(self, entry: Entry) -> list[list[Token]]:
        return list(live(entry.build.statements, self.lookup(entry)))

    def callee(self, entry: Entry) -> str:
        """The original function, as one direct entry calls it."""
        name = "::".join(("", *filter(None, self.declaration.scope), self.function))
        given = self.template_arguments(entry)
        return f"{name}<{', '.join(given)}>" if given else name

    def template_arguments(self, entry: Entry) -> list[str]:
        if not self.declaration.is_template:
            return [f"{entry.key.value or 0}UL"] * self.key_is_argument
        types = {dtype.code: dtype.cpp for dtype in _sdk.DATA_TYPES.values()}
        arguments = []
        for parameter, value in zip(
            entry.build.template_parameters, entry.key.arguments, strict=True
        ):
            is_type = parameter[0].text in ("typename", "class")
            if is_type and value not in types:
                raise Refusal(parameter[0].place, "a template key is not a data type", str(value))
            arguments.append(types[value] if is_type else str(value))
        return arguments


def is_gm_addr(parameter: list[Token]) -> bool:
    ignored = "__kfc_workspace__", "__restrict", "const"
    words = [word for word in texts(parameter) if word not in ignored]
    if words[:3] == ["[", "[", "maybe_unused"]:
        words = words[5:]
    return words[:1] == ["GM_ADDR"] or words[:3] == ["__gm__", "uint8_t", "*"]


def _main_file(definition: Definition, tree: Tree) -> Path:
    stem = definition.extras.get("opFile.value", definition.name)
    units = [path for path in walk(tree.folder / "op_kernel") if path.suffix in UNITS]
    units = [path for path in units if not tree.for_other_chip(path)]
    found = [path for path in units if squash(path.stem) == squash(stem)]
    if not found:
        raise Refusal(definition.place, "op_kernel has no source file for the operator", stem)
    # One in the chip's own folder is there to take the place of the general one.
    return max(found, key=lambda path: path.parent.name in definition.chip.folders)
