"""The statements of a function body, and which of them run when some constants are known."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgewise.migrate._evaluate import Lookup, evaluate
from edgewise.migrate._source import Token, closing, text_at


class Branch(NamedTuple):
    head: list[Token]  # `if (...)`
    condition: list[Token]
    then: list["Statement"]
    otherwise: list["Statement"]


Statement = list[Token] | Branch


def statements(tokens: Sequence[Token]) -> list[Statement]:
    """`if` becomes a Branch. Every other block is flattened, its braces kept as statements."""
    found: list[Statement] = []
    index = 0
    while index < len(tokens):
        more, index = _statement(tokens, index)
        found += more
    return found


def _arm(tokens: Sequence[Token], index: int) -> tuple[list[Statement], int]:
    if text_at(tokens, index) == "{":
        last = closing(tokens, index)
        return statements(tokens[index + 1 : last]), last + 1
    return _statement(tokens, index)


def _statement(tokens: Sequence[Token], start: int) -> tuple[list[Statement], int]:
    first = text_at(tokens, start)
    opening = start + 1 + (text_at(tokens, start + 1) == "constexpr")
    if first == "if":
        # The SDK has conditions that bring their own parentheses: `if ASCEND_IS_AIV {`.
        opening += text_at(tokens, opening) != "(" and text_at(tokens, opening + 1) == "("
        last = closing(tokens, opening) if text_at(tokens, opening) == "(" else opening
        head = list(tokens[start : last + 1])
        then, index = _arm(tokens, last + 1)
        otherwise: list[Statement] = []
        if text_at(tokens, index) == "else":
            otherwise, index = _arm(tokens, index + 1)
        condition = [token for token in head[1:] if token.text != "constexpr"]
        return [Branch(head, condition, then, otherwise)], index
    if first in ("{", "do") or (first in ("for", "while", "switch") and opening < len(tokens)):
        head_end = (
            closing(tokens, opening) + 1 if first not in ("{", "do") else start + (first == "do")
        )
        inner, index = _arm(tokens, head_end)
        brace = tokens[start]._replace
        opened = [*tokens[start:head_end], brace(text="{")]
        return [opened, *inner, [brace(text="}")]], index
    index = start
    while index < len(tokens) and tokens[index].text != ";":
        if first in ("case", "default") and tokens[index].text == ":":
            break
        index = closing(tokens, index) + 1 if tokens[index].text in "([{" else index + 1
    return [list(tokens[start : index + 1])] if start < len(tokens) else [], index + 1


def live(body: Sequence[Statement], lookup: Lookup) -> Iterator[list[Token]]:
    """The statements that may run. A condition that is not known stays, with both its arms."""
    for statement in body:
        if not isinstance(statement, Branch):
            yield statement
            continue
        value = evaluate(statement.condition, lookup)
        if value is not None:
            yield from live(statement.then if value else statement.otherwise, lookup)
            continue
        mark = statement.head[0]._replace
        yield [*statement.head, mark(text="{")]
        yield from live(statement.then, lookup)
        if otherwise := list(live(statement.otherwise, lookup)):
            yield [mark(text="else")]
            yield from otherwise
        yield [mark(text="}")]
