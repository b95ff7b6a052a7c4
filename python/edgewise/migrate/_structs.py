"""Tiling structs, whether written with the registry's macros or as plain C++, and their layout."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._evaluate import Constants, evaluate
from edgewise.migrate._outline import Declaration, fields
from edgewise.migrate._source import Place, Refusal, Token, call_at, lex, spell, texts

BEGIN = "BEGIN_TILING_DATA_DEF"
_FIELD = "TILING_DATA_FIELD_DEF"
# The registry starts every struct, nested or not, on this boundary, and pads its end to it.
ALIGNMENT = 8


class Member(NamedTuple):
    type: str
    name: str
    length: int | None  # of an array
    extent: str  # the length as it was written
    nested: bool
    place: Place


class Layout(NamedTuple):
    offsets: list[int]  # of as many members as are known
    size: int | None
    alignment: int


@dataclass
class Struct:
    name: str
    members: list[Member]
    place: Place
    declaration: Declaration | None = None  # of a plain struct

    @property
    def qualified(self) -> str:
        """The name that an entry uses."""
        scope = self.declaration.scope if self.declaration else ("plain",)
        return "::".join((*filter(None, scope), self.name))

    def layout(self, others: Mapping[str, "Struct"], depth: int = 0) -> Layout:
        offsets: list[int] = []
        end, widest = 0, 1 if self.declaration else ALIGNMENT
        for member in self.members:
            size = alignment = _sdk.SCALAR_SIZES.get(member.type.removeprefix("std::"))
            if size is None and depth < 16 and (inner := others.get(last_name(member.type))):
                _, size, alignment = inner.layout(others, depth + 1)
            if size is None or alignment is None or (member.extent and member.length is None):
                return Layout(offsets, None, widest)
            offsets.append(-(-end // alignment) * alignment)
            end = offsets[-1] + size * (1 if member.length is None else member.length)
            widest = max(widest, alignment)
        return Layout(offsets, max(-(-end // widest), 1) * widest, widest)


def last_name(name: str) -> str:
    return name.rpartition("::")[2]


def macro_structs(tokens: Sequence[Token], constants: Constants) -> Iterable[Struct]:
    """Every `BEGIN_TILING_DATA_DEF` in preprocessed code."""
    for start, token in enumerate(tokens):
        if token.text != BEGIN or not (call := call_at(tokens, start)):
            continue
        struct = Struct(spell(call.arguments[0]), [], token.place)
        index = call.last + 1
        while index < len(tokens) and tokens[index].text != "END_TILING_DATA_DEF":
            if tokens[index].text != ";":
                field = call_at(tokens, index)
                if field is None or not field.name.text.startswith(_FIELD):
                    raise Refusal(tokens[index].place, "a tiling struct holds more than fields")
                struct.members.append(_member(field.name, field.arguments, constants))
                index = field.last
            index += 1
        yield struct


def _member(macro: Token, arguments: list[list[Token]], constants: Constants) -> Member:
    is_array = macro.text.endswith("_ARR")
    if len(arguments) != 2 + is_array:
        raise Refusal(macro.place, "a tiling field has the wrong number of arguments")
    count = evaluate(arguments[1], constants) if is_array else None
    extent = spell(arguments[1]) if is_array else ""
    if is_array and count is None:
        raise Refusal(macro.place, "a tiling array's length is not a known constant", extent)
    kind, nested = spell(arguments[0]), macro.text.endswith("_STRUCT")
    return Member(kind, spell(arguments[-1]), count, extent, nested, macro.place)


def plain_struct(declaration: Declaration, constants: Constants) -> Struct | None:
    """None unless the members alone decide the layout."""
    described = fields(declaration)
    head = texts(declaration.head)
    special = {"alignas", "__attribute__", "virtual", "private", "protected"} & declaration.uses
    if described is None or special or head not in (["struct", head[-1]], ["class", head[-1]]):
        return None
    if len(declaration.written) != len(declaration.tokens):  # members under conditions
        return None
    for directive in declaration.source.directives:
        if re.match(r"pack\(.*\b[124]\)", spell(directive.arguments)):
            return None
    members = []
    for field in described:
        extent = "*".join(f"({extent})" for extent in field.extents)
        count = evaluate(lex(extent), constants) if extent else None
        members.append(Member(field.type, field.name, count, extent, False, field.place))
    return Struct(declaration.name, members, declaration.place, declaration)


def with_nested(wanted: Iterable[str], known: Mapping[str, Struct]) -> list[Struct]:
    """The named structs and those inside them, each after the ones that it holds."""
    ordered: dict[str, Struct] = {}
    seen = set()

    def visit(name: str) -> None:
        if name in known and name not in seen:
            seen.add(name)
            for member in known[name].members:
                visit(last_name(member.type))
            ordered[name] = known[name]

    for name in wanted:
        visit(name)
    return list(ordered.values())
