"""A tiling function that was migrated by hand, compared with the original statement by statement.

A hand replaces what the function reads from its context, how it reports errors, and the
accessors of its struct. So accessors are written as fields, logging and refusals are dropped, and
each read of the context becomes a hole that any one operand may fill. Everything else must be
there, token for token and in order, and nothing new may assign or branch among it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._check._target import Difference, Target
from edgewise.migrate._flow import Branch, Statement, statements
from edgewise.migrate._operator import Operator
from edgewise.migrate._outline import Declaration
from edgewise.migrate._source import Token, call_at, closing, names, spell, text_at, texts
from edgewise.migrate._structs import last_name

Line = list[Token]

_NOISE = re.compile(r"\w*(LOG|CHECK|REPORT)\w*|f?printf|cout|cerr|throw|assert|memset(_s)?")
_DROPPED = {"GRAPH_FAILED", "SaveToBuffer", "SetDataSize", "GetTilingData"}
_RESULTS = ("SetBlockDim", "SetTilingKey", "SetSimdNumBlocks", "SetLocalMemorySize")
_ASSIGNMENT = re.compile(r"[-+*/%&|^]?=|<<=|>>=|\+\+|--")
_CONTROL = ("if", "else", "for", "while", "}", "break", "continue")
_HOLE, _ANY = "<one operand>", "<any tokens>"


class _Expected(NamedTuple):
    line: Line
    patterns: list[list[str]]
    required: bool


def check_arithmetic(original: Declaration, operator: Operator, target: Target) -> None:
    known = {member.name for struct in operator.structs.values() for member in struct.members}
    expected = list(_expected(original, _lines(original, known), operator.host.contexts))
    if not any(item.required for item in expected):
        return
    name = last_name(original.name)
    host = [function for function in target.functions if "__aicore__" not in function.uses]
    same = [function for function in host if last_name(function.name) == name]
    outcomes = [_match(expected, function, _lines(function, known)) for function in same or host]
    missing = Difference(target.root, f"the tiling's `{name}` is missing", original.place)
    agreed, difference = max(outcomes, key=lambda o: (not o[1], o[0]), default=(0, missing))
    if difference:
        raise difference if same or agreed else missing


def _as_fields(tokens: Sequence[Token], known: set[str]) -> Line:
    """`t->set_a(x)` as `t.a = x`, and `t.get_a()` as `t.a`."""
    result: Line = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        accessor = token.text[:4] in ("set_", "get_") and token.text[4:] in known
        if accessor and (call := call_at(tokens, index)):
            result.append(token._replace(text=token.text[4:]))
            if call.arguments:
                result += [token._replace(text="="), *_as_fields(call.arguments[0], known)]
            index = call.last
        else:
            result.append(token._replace(text=".") if token.text == "->" else token)
        index += 1
    return result


def _lines(function: Declaration, known: set[str]) -> list[Line]:
    return list(_flatten(statements(_as_fields(function.inside, known))))


def _flatten(body: Sequence[Statement]) -> Iterator[Line]:
    for statement in body:
        if isinstance(statement, Branch):
            then, otherwise = list(_flatten(statement.then)), list(_flatten(statement.otherwise))
            mark = statement.head[0]._replace
            if then or otherwise:
                yield from (statement.head, *then)
                yield from ([mark(text="else")], *otherwise) if otherwise else ()
                yield [mark(text="}")]
            continue
        words = texts(statement)
        first = text_at(statement, 2) if words[:2] == ["std", "::"] else words[0]
        is_noise = _NOISE.fullmatch(first) or words[:3] == ["(", "void", ")"] or words == [";"]
        if not is_noise and not _DROPPED & set(words):
            yield statement


def _expected(function: Declaration, lines: list[Line], contexts: set[str]) -> Iterator[_Expected]:
    # The variables that hold something of the registry's.
    outside = contexts | {"platform_ascendc"}
    outside |= {p[-1].text for p in function.parameters if names(p) & {"gert", *_sdk.CONTEXTS}}
    for line in lines:
        words, holed = texts(line), _with_holes(line, outside, contexts)
        setters = [call_at(line, index) for index, word in enumerate(words) if word in _RESULTS]
        if setters and setters[0] and setters[0].arguments:
            value = _with_holes(setters[0].arguments[0], outside, contexts)
            forms = [_ANY, "=", *value, ";"], [_ANY, "(", *value, ")", ";"], ["return", *value, ";"]
            yield _Expected(line, list(forms), True)
        elif words[0] == "return" and "GRAPH_SUCCESS" in words:
            yield _Expected(line, [["return", _ANY]], line is not lines[-1])
        elif holed[-3:] == ["=", _HOLE, ";"] and not {".", _HOLE} & set(holed[:-3]):
            outside.update(holed[-4:-3])  # it may be a parameter now
            yield _Expected(line, [[_ANY, *holed[-4:]]], False)
        elif words[0] == "platform_ascendc" and "(" in words:  # PlatformAscendC chip(info);
            outside.add(words[words.index("(") - 1])
        elif holed != [_HOLE, ";"]:
            only_declares = len(words) == 3 and line[1].is_name and words[0] != "return"
            yield _Expected(line, [holed, _with_flags(holed)], not only_declares)


def _operand_end(tokens: Sequence[Token], index: int) -> int:
    """The end of the members, subscripts and calls that follow the name before `index`."""
    while (link := text_at(tokens, index)) in (".", "::", "(", "[", "<"):
        ahead = texts(tokens[index : index + 8])
        if link in ("(", "["):
            index = closing(tokens, index) + 1
        elif link != "<":
            index += 2
        elif ">" in ahead[:-1] and ahead[ahead.index(">") + 1] == "(":
            index += ahead.index(">") + 1
        else:
            break
    return index


def _with_holes(tokens: Sequence[Token], outside: set[str], contexts: set[str]) -> list[str]:
    result: list[str] = []
    index = 0
    while index < len(tokens):
        text = tokens[index].text
        starred = result[-1:] == ["*"] and not re.match(r"[\w)\]<]", "".join(result[-2:-1]))
        index += 1
        if text not in outside or result[-1:] == ["."]:
            result.append(text)
        elif text_at(tokens, index) in (".", "::", "[") or starred:
            index = _operand_end(tokens, index)
            result[len(result) - starred :] = [_HOLE]
        elif text in contexts:  # as an argument, it may go, or become several
            result[len(result) - (result[-1:] == [","]) :] = [_ANY]
            index += text_at(tokens, index) == ","
        else:
            result.append(text)
    return result


def _with_flags(pattern: list[str]) -> list[str]:
    """With each test for an optional input replaced by a flag."""
    joined = "\n".join(pattern).replace(f"{_HOLE}\n!=\nnullptr", _HOLE)
    return joined.replace(f"{_HOLE}\n==\nnullptr", f"!\n{_HOLE}").split("\n")


def _fits(pattern: Sequence[str], line: Sequence[Token]) -> bool:
    reached = {0}
    for word in pattern:
        if word == _ANY:
            reached = set(range(min(reached, default=len(line) + 1), len(line) + 1))
        elif word == _HOLE:
            starts = (at + (text_at(line, at) == "*") for at in reached)
            reached = {
                _operand_end(line, at + 1) for at in starts if text_at(line, at).isidentifier()
            }
        else:
            reached = {at + 1 for at in reached if text_at(line, at) == word}
    return len(line) in reached


def _match(
    expected: list[_Expected], function: Declaration, lines: list[Line]
) -> tuple[int, Difference | None]:
    """How many statements agree, and the first difference."""
    variables = {name for item in expected if item.required for name in names(item.line)}

    def is_glue(line: Line) -> bool:
        if line[0].text in _CONTROL or (line[0].text == "return" and line is not lines[-1]):
            return False
        signs = [index for index, token in enumerate(line) if _ASSIGNMENT.fullmatch(token.text)]
        touched = {text_at(line, index - 1) for index in signs}
        touched |= {text_at(line, index + 1) for index in signs if line[index].text in ("++", "--")}
        return not variables & touched

    at = agreed = 0
    for item in expected:
        ahead = at
        while ahead < len(lines):
            if any(_fits(pattern, lines[ahead]) for pattern in item.patterns):
                at, agreed = ahead + 1, agreed + 1
                break
            if not is_glue(lines[ahead]):
                break
            ahead += 1
        if item.required and at <= ahead:
            now = lines[ahead] if ahead < len(lines) else function.tokens[-1:]
            what = f"the tiling differs: `{spell(now)}` was `{spell(item.line)}`"
            return agreed, Difference(now[0].place, what, item.line[0].place)
    for line in (line for line in lines[at:] if not is_glue(line)):
        return agreed, Difference(line[0].place, f"the tiling has a new statement: `{spell(line)}`")
    return agreed, None
