"""Integer constant expressions. Whatever is not certain evaluates to None."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from edgewise.migrate._source import Token, closing, split, text_at, texts

Lookup = Callable[[str], int | None]

_INTEGER_TYPE = re.compile(r"(u?)int(8|16|32|64)_t|size_t|int|long|unsigned")
_NUMBER = re.compile(r"(0x[\da-f]+|0b[01]+|\d+)[ul]*", re.IGNORECASE)


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _shift(left: int, right: int) -> int:
    if right > 64:
        raise OverflowError
    return left << right


_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": _shift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - _divide(a, b) * b},
]
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}


class _Unknown(Exception):
    pass


class _Parser:
    def __init__(self, tokens: Sequence[Token], lookup: Lookup) -> None:
        self.tokens, self.lookup, self.at = tokens, lookup, 0

    def peek(self, ahead: int = 0) -> str:
        return text_at(self.tokens, self.at + ahead)

    def take(self) -> str:
        self.at += 1
        return self.peek(-1)

    def binary(self, level: int = 0) -> int:
        if level == len(_LEVELS):
            return self.unary()
        value = self.binary(level + 1)
        while self.peek() in _LEVELS[level]:
            value = int(_LEVELS[level][self.take()](value, self.binary(level + 1)))
        return value

    def unary(self) -> int:
        if self.peek() == "(":
            if _INTEGER_TYPE.fullmatch(self.peek(1)) and self.peek(2) == ")":
                self.at += 3
                return _cast(self.peek(-2), self.unary())
            first, self.at = self.at + 1, closing(self.tokens, self.at) + 1
            return _known(evaluate(self.tokens[first : self.at - 1], self.lookup))
        text = self.take()
        if text in _UNARY:
            return int(_UNARY[text](self.unary()))
        if number := _NUMBER.fullmatch(text.replace("'", "")):
            digits = number[1]
            return int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
        if text in ("true", "false"):
            return int(text == "true")
        if text == "static_cast" and self.peek(2) == ">":
            self.at += 3
            return _cast(self.peek(-2), self.unary())
        if _INTEGER_TYPE.fullmatch(text):
            return _cast(text, self.unary())
        while self.peek() == "::":
            text += self.take() + self.take()
        return _known(self.lookup(text))


def _known(value: int | None) -> int:
    if value is None:
        raise _Unknown
    return value


def _cast(name: str, value: int) -> int:
    """A cast that changes nothing. One that may wrap is unknown."""
    match = _INTEGER_TYPE.fullmatch(name)
    bits = int(match[2]) - (not match[1]) if match and match[2] else 31
    return _known(value if 0 <= value < 1 << bits else None)


def evaluate(tokens: Sequence[Token], lookup: Lookup = lambda name: None) -> int | None:
    if len(parts := split(tokens, "?")) > 1:
        arms = split(parts[1], ":")
        condition = evaluate(parts[0], lookup)
        if len(parts) != 2 or len(arms) != 2 or condition is None:
            return None
        return evaluate(arms[0 if condition else 1], lookup)
    for connective, decisive in (("||", True), ("&&", False)):
        if len(parts := split(tokens, connective)) > 1:
            values = [evaluate(part, lookup) for part in parts]
            if any(value is not None and bool(value) == decisive for value in values):
                return int(decisive)
            return None if None in values else int(not decisive)
    parser = _Parser(tokens, lookup)
    try:
        value = parser.binary()
    except (_Unknown, ArithmeticError, ValueError):
        return None
    return value if parser.at == len(tokens) else None


class Constants:
    """The named constants and enumerators of some preprocessed code.

    Scopes are not tracked, so a name has a value only if all its definitions agree.
    """

    def __init__(self, tokens: Sequence[Token], given: Mapping[str, int] | None = None) -> None:
        self._given = given or {}
        # Each definition is an expression and what to add to it.
        self._definitions: dict[str, list[tuple[Sequence[Token], int]]] = defaultdict(list)
        self._values: dict[str, int | None] = {}
        for index, token in enumerate(tokens):
            if token.text in ("const", "constexpr"):
                self._constant(tokens[index : index + 200])
            elif token.text == "enum":
                self._enumeration(tokens, index)

    def _constant(self, tokens: Sequence[Token]) -> None:
        for index, token in enumerate(tokens):
            if token.text == "=":
                self._definitions[tokens[index - 1].text].append(
                    (split(tokens[index + 1 :], ";")[0] if tokens[index + 1 :] else [], 0)
                )
            if not token.is_name and token.text != "::":
                return

    def _enumeration(self, tokens: Sequence[Token], index: int) -> None:
        head = texts(tokens[index : index + 10])
        if "{" not in head or ";" in head[: head.index("{")]:
            return
        scope = head[2] if head[1] in ("class", "struct") else head[1]
        opening = index + head.index("{")
        base: Sequence[Token] = []
        step = 0
        for item in filter(None, split(tokens[opening + 1 : closing(tokens, opening)])):
            if item[2:]:
                base, step = item[2:], 0
            for name in (item[0].text, f"{scope}::{item[0].text}"):
                self._definitions[name].append((base, step))
            step += 1

    def __call__(self, name: str) -> int | None:
        parts = name.split("::")
        name = "::".join(parts[-2:])
        if name not in self._definitions:
            name = parts[-1]
        if name not in self._definitions:
            return self._given.get(name)
        if name not in self._values:
            self._values[name] = None  # a definition that needs itself
            values = set()
            for tokens, step in self._definitions[name]:
                base = evaluate(tokens, self) if tokens else 0
                values.add(None if base is None else base + step)
            self._values[name] = values.pop() if len(values) == 1 else None
        return self._values[name]

    def definition(self, name: str) -> list[Token]:
        """What a constant of any type is set to, if it is set once."""
        found = self._definitions.get(name, [])
        return list(found[0][0]) if len(found) == 1 else []
