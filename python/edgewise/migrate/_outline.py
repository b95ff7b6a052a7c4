"""The declarations of a file, parsed with tree-sitter.

Ascend C is C++ with qualifiers of its own and many macros, and a parser that meets one can lose
its place for the rest of a file. So a file is first cut into declarations at its brackets, and
each is parsed alone, with the qualifiers masked. One that still fails has no names, and whoever
prunes must keep it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

from edgewise.migrate._preprocess import OPENS
from edgewise.migrate._source import (
    Directive,
    Place,
    Source,
    Span,
    Token,
    call_at,
    closing,
    names,
    text_at,
    texts,
)

try:
    import tree_sitter_cpp
    from tree_sitter import Language, Node, Parser
except ImportError as error:
    raise ImportError(
        f"edgewise migrate needs {error.name}: pip install 'edgewise[migrate]'"
    ) from error

Kind = Literal["function", "prototype", "type", "variable", "macro", "other"]

_PARSER = Parser(Language(tree_sitter_cpp.language()))
_MACRO = re.compile(r"[A-Z][A-Z\d]*_[A-Z\d_]*")
_QUALIFIER = re.compile(r"__[a-z][a-z\d_]*__|__restrict|__forceinline|LAUNCH_BOUND|alignas")
_TYPES = ("struct", "class", "union", "enum", "typedef")


@dataclass(frozen=True, eq=False)
class Declaration(Span):
    """Its tokens leave out any directives."""

    scope: tuple[str, ...]  # the enclosing namespaces or class; "" is an unnamed namespace
    kind: Kind
    name: str  # as written, such as `Tiling::Run`; empty if unknown
    provides: frozenset[str]  # a use of any of these needs this declaration
    body: int  # the index of the brace that opens a function or type, or -1

    @property
    def head(self) -> list[Token]:
        return self.tokens[: self.body] if self.body >= 0 else self.tokens

    @cached_property
    def written(self) -> list[Token]:
        """All its tokens, with the directives inside it."""
        return self.source.between(self.start, self.end)

    @cached_property
    def uses(self) -> set[str]:
        return names(self.written)

    @property
    def inside(self) -> list[Token]:
        return self.tokens[self.body + 1 : closing(self.tokens, self.body)]

    @property
    def members(self) -> list["Declaration"]:
        if self.kind != "type" or self.body < 0 or "enum" in texts(self.head):
            return []
        return list(declarations(self.inside, (*self.scope, self.name)))

    @property
    def parameters(self) -> list[list[Token]]:
        name = self.name.rpartition("::")[2]
        found = (call_at(self.head, i) for i, token in enumerate(self.head) if token.text == name)
        return next((call.arguments for call in found if call), [])

    @property
    def is_template(self) -> bool:
        return self.tokens[0].text == "template"


@cache
def outline(source: Source) -> list[Declaration]:
    return list(declarations(_balanced(source)))


def _balanced(source: Source) -> list[Token]:
    """The code of all branches; but of branches that each open a bracket, only the first."""
    groups: list[list[list[Token]]] = [[[]]]
    for item in source.items:
        if not isinstance(item, Directive):
            groups[-1][-1] += item
        elif item.name in OPENS:
            groups.append([[]])
        elif item.name in ("elif", "else"):
            groups[-1].append([])
        elif item.name == "endif" and groups[1:]:
            branches = groups.pop()
            first = texts(branches[0]) if branches[1:] else []
            lopsided = any(first.count(left) != first.count(right) for left, right in ("{}", "()"))
            for branch in branches[:1] if lopsided else branches:
                groups[-1][-1] += branch
    return [token for group in groups for branch in group for token in branch]


def after_template(tokens: Sequence[Token], index: int = 0) -> int:
    """The index after any `template <...>` at `index`."""
    while text_at(tokens, index) == "template" and text_at(tokens, index + 1) == "<":
        depth, index = 1, index + 2
        while depth > 0 and index < len(tokens):
            if tokens[index].text == "(":
                index = closing(tokens, index)
            depth += {"<": 1, ">": -1, ">>": -2}.get(tokens[index].text, 0)
            index += 1
    return index


def declarations(
    tokens: list[Token], scope: tuple[str, ...] = (), index: int = 0
) -> Iterator[Declaration]:
    while index < len(tokens):
        head = texts(tokens[index : index + 16])
        opening = head.index("{") if "{" in head else 0
        namespace = "namespace" in head[: 1 + (head[0] == "inline")] and ";" not in head[:opening]
        if head[0] == ";":
            index += 1
        elif head[0] in ("public", "private", "protected"):
            index += 2
        elif opening and (namespace or (head[0] == "extern" and opening == 2)):
            last = closing(tokens, index + opening)
            inner = ("".join(head[head.index("namespace") + 1 : opening]),) if namespace else ()
            yield from declarations(tokens[index + opening + 1 : last], scope + inner)
            index = last + 1
        else:
            end, body = _extent(tokens, index)
            yield _describe(tokens[index:end], scope, body - index if body >= 0 else -1)
            index = end


def _extent(tokens: list[Token], start: int) -> tuple[int, int]:
    """Where the declaration at `start` ends, and where its body opens."""
    if tokens[start].text == "BEGIN_TILING_DATA_DEF":
        ends = (i for i in range(start, len(tokens)) if tokens[i].text == "END_TILING_DATA_DEF")
        last = next(ends, len(tokens) - 1)
        return last + 1 + (text_at(tokens, last + 1) == ";"), -1
    if _MACRO.fullmatch(tokens[start].text) and (call := call_at(tokens, start)):
        following = tokens[call.last + 1 : call.last + 2]
        if following and following[0].is_name and following[0].place != tokens[call.last].place:
            return call.last + 1, -1
    index, body = after_template(tokens, start), -1
    initialised = called = False
    while index < len(tokens):
        text = tokens[index].text
        if text == ";":
            return index + 1, body
        if text == "=" and text_at(tokens, index - 1) != "operator" and not called:
            initialised = True
        elif text in ("(", "["):
            called |= text == "(" and not _QUALIFIER.fullmatch(text_at(tokens, index - 1))
            index = closing(tokens, index)
        elif text == "{":
            opening, index = index, closing(tokens, index)
            is_type = text_at(tokens, after_template(tokens, start)) in _TYPES
            if not initialised and is_type and body < 0:
                body = opening
            if not initialised and called:
                after = text_at(tokens, index + 1)
                if after not in (",", "{") and not (is_type and after == ";"):
                    return index + 1, opening
        index += 1
    return len(tokens), body


def _marks_a_type(tokens: Sequence[Token], index: int) -> bool:
    """The macro in `class EXPORTED Name {`, which would be read as the class's name."""
    if text_at(tokens, index - 1) not in ("class", "struct") or not tokens[index].text.isupper():
        return False
    name = text_at(tokens, index + 1)
    return (
        name.isidentifier()
        and name != "final"
        and text_at(tokens, index + 2) in ("{", ":", "final")
    )


def _masked(tokens: Sequence[Token]) -> list[str]:
    words, index = [], 0
    while index < len(tokens):
        text = tokens[index].text
        if text == "[" == text_at(tokens, index + 1):
            index = closing(tokens, index)
        elif not _QUALIFIER.fullmatch(text) and not _marks_a_type(tokens, index):
            words.append(text if text.isascii() else '""')
        elif call := call_at(tokens, index):
            index = call.last
        index += 1
    return words


def _parse(words: list[str], member: bool = False) -> Node | None:
    text = " ".join(["struct _ {", *words, "};"] if member else words)
    root = _PARSER.parse(text.encode()).root_node
    if root.has_error or not root.named_children:
        return None
    node = root.named_children[0]
    return node.named_children[-1].named_children[0] if member else node


def _text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def _describe(tokens: list[Token], scope: tuple[str, ...], body: int) -> Declaration:
    first = tokens[0].text
    if _MACRO.fullmatch(first) and text_at(tokens, 1) == "(":
        provides = {text_at(tokens, 2)} if first == "BEGIN_TILING_DATA_DEF" else set()
        return Declaration(tokens, scope, "macro", first, frozenset(provides), body)
    shown = tokens
    if body >= 0 and "enum" not in texts(tokens[:body]):
        shown = tokens[: body + 1] + tokens[closing(tokens, body) :]
    words = _masked(shown)
    node = _parse(words) or _parse(words, member=True)
    # Perhaps a macro stands for qualifiers, as in `EXPORTED int f()`.
    suspects = [i for i, word in enumerate(words[:24]) if re.fullmatch(r"[A-Z_][A-Z\d_]+", word)]
    for index in suspects:
        node = node or _parse(words[:index] + words[index + 1 :])
    kind, declared = _declared(node) if node else ("other", [])
    if kind == "function" and body < 0:  # = default
        kind = "prototype"
    # A member defined outside its class is needed whenever the class is.
    provides = {part for name in declared for part in name.split("::")[-2:]}
    if declared and "::" in declared[0] and kind == "function":
        provides = set(declared[0].split("::")[-2:-1])
    if any(name.startswith("operator") for name in declared):
        provides = set()
    name = declared[0] if declared else ""
    return Declaration(tokens, scope, kind, name, frozenset(provides), body)


def _declared(node: Node) -> tuple[Kind, list[str]]:
    while node.type in ("template_declaration", "linkage_specification"):
        node = node.named_children[-1]
    if node.type.endswith("_specifier") or node.type == "alias_declaration":
        return "type", _type_names(node)
    declarators = node.children_by_field_name("declarator")
    if not declarators:
        return "other", []
    found = [_name(declarator) for declarator in declarators]
    if node.type == "function_definition":
        return "function", found
    specifier = node.child_by_field_name("type")
    if specifier and specifier.child_by_field_name("body"):
        return "type", found + _type_names(specifier)
    if node.type == "type_definition":
        return "type", found
    is_function = any(part.type == "function_declarator" for part in _chain(declarators[0]))
    return "prototype" if is_function else "variable", found


def _type_names(node: Node) -> list[str]:
    name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
    found = [_name(name)] if name else []
    if body and node.type == "enum_specifier" and not re.match(r"enum (class|struct)", _text(node)):
        found += [_text(item.child_by_field_name("name")) for item in body.named_children]
    return found


def _chain(declarator: Node) -> list[Node]:
    inner = declarator.child_by_field_name("declarator")
    if not inner and declarator.type in ("reference_declarator", "parenthesized_declarator"):
        inner = declarator.named_children[-1]
    return [declarator, *(_chain(inner) if inner else [])]


def _name(declarator: Node) -> str:
    name = _text(_chain(declarator)[-1]).replace(" ", "")
    while "operator" not in name and (bare := re.sub(r"<[^<>]*>", "", name)) != name:
        name = bare
    return name


class Field(NamedTuple):
    type: str
    name: str
    extents: tuple[str, ...]  # of an array, as written
    place: Place


def fields(struct: Declaration) -> list[Field] | None:
    """The data members of a struct, or None if some cannot be described."""
    found = []
    for member in struct.members:
        words = _masked(member.tokens)
        if member.kind == "function" or {"static", "using", "typedef", "friend"} & set(words[:3]):
            continue
        node = _parse(words, member=True)
        if node is None or any(child.type == "bitfield_clause" for child in node.children):
            return None
        specifier = node.child_by_field_name("type")
        declarators = node.children_by_field_name("declarator")
        if specifier and specifier.child_by_field_name("body"):
            return None
        for chain in map(_chain, declarators):
            if any(part.type == "function_declarator" for part in chain):
                continue
            stars = "*" * sum(part.type == "pointer_declarator" for part in chain)
            sizes = [part.child_by_field_name("size") for part in reversed(chain)]
            extents = tuple(_text(size) for size in sizes if size)
            written = _text(specifier).replace(" :: ", "::") + stars
            found.append(Field(written, _text(chain[-1]), extents, member.place))
    return found
