"""Enough of the C preprocessor to learn what a build would see. Its output is never emitted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgewise.migrate._evaluate import evaluate
from edgewise.migrate._source import (
    Directive,
    Refusal,
    Source,
    Token,
    call_at,
    lex,
    spell,
    split,
    text_at,
)

Resolve = Callable[[Directive], Source | None]
OPENS = ("if", "ifdef", "ifndef")

_MAX_DEPTH = 100
_MAX_EXPANDED = 5_000_000  # tokens; a few nested macros can ask for any number
_KEY_TEST = "TILING_KEY_IS"


class _Macro(NamedTuple):
    parameters: list[str] | None
    variadic: bool
    body: list[Token]


@dataclass
class Unit:
    """A translation unit after preprocessing."""

    tokens: list[Token] = field(default_factory=list)
    files: dict[Path, Source] = field(default_factory=dict)  # in the order first read
    # The includes that were reached, by file and offset; None stands for an SDK or system header.
    includes: dict[tuple[Path, int], Source | None] = field(default_factory=dict)
    consulted: set[str] = field(default_factory=set)  # names that conditions asked the build for
    pasted: set[str] = field(default_factory=set)  # names that `##` made
    obeyed: list[Directive] = field(default_factory=list)  # defines and includes, in order


def preprocess(source: Source, given: Mapping[str, int], resolve: Resolve) -> Unit:
    """`given` holds the build's own macros. Conditions see them; code keeps their names."""
    preprocessor = _Preprocessor(given, resolve)
    preprocessor.read(source, 0)
    _check_brackets(preprocessor.unit.tokens)
    return preprocessor.unit


def _check_brackets(tokens: list[Token]) -> None:
    """Everything later leans on this."""
    opened: list[Token] = []
    for token in [token for token in tokens if token.text in "([{}])"]:
        if token.text in "([{":
            opened.append(token)
        elif not opened or opened.pop().text + token.text not in ("()", "[]", "{}"):
            raise Refusal(token.place, "brackets do not pair up", token.text)
    if opened:
        raise Refusal(opened[-1].place, "brackets do not pair up", opened[-1].text)


def _macro(directive: Directive) -> _Macro:
    name, *body = directive.arguments
    if not body or body[0].text != "(" or body[0].start != name.end:
        return _Macro(None, False, body)
    end = next((index for index, token in enumerate(body) if token.text == ")"), len(body))
    parameters = [piece[0].text for piece in split(body[1:end]) if piece]
    parameters = ["__VA_ARGS__" if text == "..." else text for text in parameters]
    return _Macro(parameters, text_at(body, end - 1) == "...", body[end + 1 :])


class _Preprocessor:
    def __init__(self, given: Mapping[str, int], resolve: Resolve) -> None:
        self.given, self.resolve = given, resolve
        self.unit = Unit()
        self.macros: dict[str, _Macro] = {}
        self.once: set[Path] = set()
        self.budget = _MAX_EXPANDED

    def read(self, source: Source, depth: int) -> None:
        self.unit.files.setdefault(source.path, source)
        groups: list[tuple[Directive, bool]] = []  # each with whether it has had its branch
        active = True
        outer: list[bool] = []
        # A macro's arguments may have conditions among them, so code waits for the next change.
        pending: list[Token] = []
        for item in source.items:
            if not isinstance(item, Directive):
                pending += item if active else []
            elif item.name in OPENS:
                outer.append(active)
                active = active and self._holds(item)
                groups.append((item, active))
            elif item.name in ("elif", "else", "endif"):
                if not groups:
                    raise Refusal(item.place, "conditional directives do not pair up")
                opening, taken = groups.pop()
                if item.name == "endif":
                    active = outer.pop()
                else:
                    active = outer[-1] and not taken and (item.name == "else" or self._holds(item))
                    groups.append((opening, taken or active))
            elif active and item.name in ("define", "undef", "include") and item.arguments:
                self.unit.tokens += self._expand(pending)
                pending = []
                self._obey(item, depth)
            elif active and item.name == "pragma" and text_at(item.arguments, 0) == "once":
                self.once.add(source.path)
        if groups:
            raise Refusal(groups[-1][0].place, "conditional directives do not pair up")
        self.unit.tokens += self._expand(pending)

    def _obey(self, directive: Directive, depth: int) -> None:
        name = directive.arguments[0]
        self.unit.obeyed.append(directive)
        if directive.name == "define":
            self.macros[name.text] = _macro(directive)
        elif directive.name == "undef":
            self.macros.pop(name.text, None)
        elif depth > _MAX_DEPTH:
            raise Refusal(directive.place, "headers include each other without end")
        else:
            target = self.resolve(directive)
            self.unit.includes[name.source.path, directive.start] = target
            if target and target.path not in self.once:
                self.read(target, depth + 1)

    def _defined(self, name: str) -> bool:
        if name not in self.macros:
            self.unit.consulted.add(name)
        return name in self.macros or name in self.given

    def _value(self, name: str) -> int:
        self.unit.consulted.add(name)
        return self.given.get(name, 0)

    def _holds(self, directive: Directive) -> bool:
        if directive.name in ("ifdef", "ifndef"):
            return self._defined(text_at(directive.arguments, 0)) == (directive.name == "ifdef")
        tokens = self._answer(self._expand(self._answer(directive.arguments)))
        value = evaluate(tokens, self._value)
        if value is None:
            raise Refusal(directive.place, "a condition cannot be evaluated", spell(tokens))
        return bool(value)

    def _has(self, include: Directive) -> bool:
        try:
            self.resolve(include)
        except Refusal:
            return False
        return True

    def _answer(self, tokens: Sequence[Token]) -> list[Token]:
        """Replaces `defined X` by its answer, and a test of the key by a comparison."""
        result: list[Token] = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            bracketed = text_at(tokens, index + 1) == "("
            if token.text == "defined":
                known = self._defined(text_at(tokens, index + 1 + bracketed))
                result.append(token._replace(text=str(int(known))))
                index += 4 if bracketed else 2
            elif token.text == "__has_include" and (call := call_at(tokens, index)):
                asked = Directive([token, token, *tokens[index + 2 : call.last]], "include")
                result.append(token._replace(text=str(int(self._has(asked)))))
                index = call.last + 1
            elif token.text == _KEY_TEST and bracketed:
                result += lex("(TILING_KEY_VAR ==")
                index += 2
            else:
                result.append(token)
                index += 1
        return result

    def _expand(self, tokens: Sequence[Token], hidden: frozenset[str] = frozenset()) -> list[Token]:
        macros = self.macros
        result: list[Token] = []
        # A stack of what is still to read. A bare name marks where that macro's expansion ends.
        rest: list[Token | str] = list(reversed(tokens))
        busy = set(hidden)
        while rest:
            token = rest.pop()
            if isinstance(token, str):
                busy.discard(token)
                continue
            macro = macros.get(token.text)
            if macro is None or token.text in busy:
                result.append(token)
                continue
            arguments = [] if macro.parameters is None else _arguments(rest, busy)
            if arguments is None:
                result.append(token)
                continue
            body = self._substitute(macro, arguments, frozenset(busy))
            self.budget -= len(body) + 1
            if self.budget < 0:
                raise Refusal(token.place, "macros expand without end", token.text)
            busy.add(token.text)
            rest.append(token.text)
            rest += reversed(body)
        return result

    def _substitute(
        self, macro: _Macro, arguments: list[list[Token]], hidden: frozenset[str]
    ) -> list[Token]:
        parameters = macro.parameters or []
        bound = dict(zip(parameters, arguments + [[]] * len(parameters), strict=False))
        if macro.variadic:
            rest = arguments[len(parameters) - 1 :]
            bound[parameters[-1]] = [token for piece in rest for token in (*_COMMA, *piece)][1:]
        result: list[Token] = []
        joinable = False  # whether the left side of a `##` was anything at all
        for index, token in enumerate(macro.body):
            before, after = text_at(macro.body, index - 1), text_at(macro.body, index + 1)
            if token.text == "##" or (token.text == "#" and after in bound):
                continue
            piece = bound.get(token.text, [token])
            if token.text in bound and before == "#":
                piece = [token._replace(text='"' + spell(piece).replace('"', r"\"") + '"')]
            elif token.text in bound and "##" not in (before, after):
                piece = self._expand(piece, hidden)
            if before == "##" and joinable and result[-1].text == ",":
                result[-1:] = [result[-1], *piece] if piece else []
            elif before == "##" and joinable and piece:
                joined = result[-1]._replace(text=result[-1].text + piece[0].text)
                self.unit.pasted.add(joined.text)
                result[-1:] = [joined, *piece[1:]]
            else:
                result += piece
            joinable = bool(result) and (bool(piece) or (before == "##" and joinable))
        return result


_COMMA = lex(",")


def _arguments(rest: list[Token | str], busy: set[str]) -> list[list[Token]] | None:
    """Takes a macro's arguments off the stack, if a parenthesis comes next."""
    following = next((token for token in reversed(rest) if not isinstance(token, str)), None)
    if following is None or following.text != "(":
        return None
    arguments: list[list[Token]] = [[]]
    depth = 0
    while rest:
        token = rest.pop()
        if isinstance(token, str):
            busy.discard(token)
            continue
        depth += (token.text == "(") - (token.text == ")")
        if depth == 0:
            arguments[0] = arguments[0][1:]
            return arguments
        if depth == 1 and token.text == ",":
            arguments.append([])
        else:
            arguments[-1].append(token)
    raise Refusal(following.place, "a bracket is never closed", "(")
