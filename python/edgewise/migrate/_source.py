"""C++ files as people keep them: decoded without loss, split into tokens, and edited in place."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

_LEXEME = re.compile(
    r"""(?P<skip>//(?:\\\r?\n|[^\r\n])*|/\*.*?\*/|\\[ \t]*\r?\n|\ufeff)
      | (?P<newline>\n)
      | R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"
      | "(?:\\\r\n|\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | [A-Za-z_]\w*
      | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
      | <<< | <<= | >>= | \.\.\. | :: | -> | \#\# | \+\+ | -- | << | >> | && | \|\| | /\*
      | [-+*/%&|^!=<>]= | \S""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
SUFFIXES = frozenset({".h", ".hpp", ".hh", ".inc", ".tpp", ".c", ".cc", ".cpp", ".cxx", ".asc"})
UNITS = frozenset({".c", ".cc", ".cpp", ".cxx", ".asc"})


class Place(NamedTuple):
    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Refusal(ValueError):
    """Something that cannot be converted faithfully. `reason` is the same for all of its kind."""

    def __init__(self, place: Place | Path, reason: str, detail: str = "") -> None:
        super().__init__(f"{place}: {reason}" + (f": {detail}" if detail else ""))
        self.reason = reason


class Token(NamedTuple):
    text: str
    start: int
    source: "Source"

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def place(self) -> Place:
        return self.source.place(self.start)

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()


@dataclass(frozen=True, eq=False)
class Span:
    """A stretch of one file, from the first of its tokens to the last."""

    tokens: list[Token]

    @property
    def source(self) -> "Source":
        return self.tokens[0].source

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    @property
    def place(self) -> Place:
        return self.tokens[0].place


@dataclass(frozen=True, eq=False)
class Directive(Span):
    """Its tokens start at the `#`."""

    name: str

    @property
    def arguments(self) -> list[Token]:
        return self.tokens[2:]

    @property
    def header(self) -> str:
        """What an include names, without its quotes or brackets."""
        written = "".join(texts(self.arguments))
        if written[:1] not in ('"', "<"):
            raise Refusal(self.place, "an include is computed by a macro", written)
        return written[1:-1]


class Edit(NamedTuple):
    start: int
    end: int
    text: str
    why: str


class Source:
    """One file. `encode(source.text)` gives back its bytes exactly."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.text, self.codec = _decode(path, data)
        self.newline = "\r\n" if "\r\n" in self.text else "\n"

    def encode(self, text: str) -> bytes:
        return text.encode(self.codec, "surrogateescape")

    def place(self, offset: int) -> Place:
        return Place(self.path, bisect_left(self._newlines, offset) + 1)

    @cached_property
    def _newlines(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    @cached_property
    def items(self) -> list[Directive | list[Token]]:
        """The directives, and the runs of code between them."""
        items: list[Directive | list[Token]] = []
        run: list[Token] = []
        fresh, in_directive = True, False

        def close() -> None:
            if in_directive:
                items.append(Directive(run, text_at(run, 1)))
            elif run:
                items.append(run)

        for match in _LEXEME.finditer(self.text):
            kind = match.lastgroup
            if kind == "newline":
                if in_directive:
                    close()
                    run, in_directive = [], False
                fresh = True
            elif kind != "skip":
                text = match.group()
                if text == "/*":
                    raise Refusal(self.place(match.start()), "a comment never ends")
                if fresh and text == "#":
                    close()
                    run, in_directive = [], True
                fresh = False
                run.append(Token(text, match.start(), self))
        close()
        return items

    @cached_property
    def directives(self) -> list[Directive]:
        return [item for item in self.items if isinstance(item, Directive)]

    @cached_property
    def includes(self) -> list[Directive]:
        return [directive for directive in self.directives if directive.name == "include"]

    @cached_property
    def tokens(self) -> list[Token]:
        """Every token, those of directives too."""
        runs = (item.tokens if isinstance(item, Directive) else item for item in self.items)
        return [token for run in runs for token in run]

    def between(self, start: int, end: int) -> list[Token]:
        first = bisect_left(self.tokens, start, key=lambda token: token.start)
        return self.tokens[first : bisect_left(self.tokens, end, key=lambda token: token.start)]

    def edited(self, edits: Iterable[Edit]) -> str:
        pieces, at = [], 0
        for edit in outermost(edits):
            pieces += [self.text[at : edit.start], edit.text.replace("\n", self.newline)]
            at = edit.end
        return "".join(pieces) + self.text[at:]


def outermost(edits: Iterable[Edit]) -> list[Edit]:
    """The edits in order, less those to text that a wider edit replaces."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.start != edit.end, -edit.end)):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
    return kept


def _decode(path: Path, data: bytes) -> tuple[str, str]:
    if b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Refusal(Place(path, 1), "the file is UTF-16 or binary", "save it as UTF-8")
    if b"\r" in data and b"\n" not in data:
        raise Refusal(Place(path, 1), "lines end in a bare carriage return", "save with LF or CRLF")
    for codec in ("utf-8", "gb18030"):
        try:
            text = data.decode(codec)
        except UnicodeDecodeError:
            continue
        if text.encode(codec) != data:
            continue
        # The second byte of some GBK characters is a backslash. At the end of a line it joins
        # the next line on for one compiler and not for another.
        for number, line in enumerate(text.split("\n") if codec != "utf-8" else (), 1):
            last = line.rstrip()[-1:]
            if "//" in line and last != "\\" and last.encode(codec).endswith(b"\\"):
                raise Refusal(
                    Place(path, number),
                    "a GBK comment ends in a byte that compilers read as a backslash",
                    "add a full stop after it",
                )
        return text, codec
    # Mixed encodings: the bytes that are not UTF-8 pass through as they are.
    return data.decode("utf-8", "surrogateescape"), "utf-8"


# Never evicted: sources and their declarations are told apart by identity.
@cache
def _parsed(path: Path, data: bytes) -> Source:
    return Source(path, data)


def read(path: Path) -> Source:
    return _parsed(path, path.read_bytes())


def lex(text: str) -> list[Token]:
    """The tokens of text that we made ourselves."""
    return Source(Path("<generated>"), text.encode("utf-8", "surrogateescape")).tokens


def texts(tokens: Iterable[Token]) -> list[str]:
    return [token.text for token in tokens]


def names(tokens: Iterable[Token]) -> set[str]:
    return {text for text in {token.text for token in tokens} if text.isidentifier()}


def spell(tokens: Iterable[Token]) -> str:
    """Tokens on one line, with a space only where two would run together."""
    line = ""
    for text in texts(tokens):
        words = (line[-1:].isalnum() or line[-1:] == "_") and (text[0].isalnum() or text[0] == "_")
        signs = line[-1:] in tuple("+-&|<>/=") and text[0] in "+-&|<>*/="
        line += " " + text if words or signs or line[-1:] == "," else text
    return line


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes the one at `opening`."""
    left = tokens[opening].text
    right, depth = _CLOSERS[left], 0
    for index in range(opening, len(tokens)):
        text = tokens[index].text
        if text == left:
            depth += 1
        elif text == right:
            depth -= 1
            if depth == 0:
                return index
    raise Refusal(tokens[opening].place, "a bracket is never closed", left)


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
    """The pieces between separators that are outside all brackets."""
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text in _CLOSERS) - (token.text in (")", "]", "}"))
        if depth == 0 and token.text == separator:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces if tokens else []


class Call(NamedTuple):
    name: Token
    arguments: list[list[Token]]
    first: int
    last: int  # the index of the closing parenthesis


def call_at(tokens: Sequence[Token], index: int) -> Call | None:
    if index + 1 >= len(tokens) or tokens[index + 1].text != "(":
        return None
    last = closing(tokens, index + 1)
    return Call(tokens[index], split(tokens[index + 2 : last]), index, last)


def calls(tokens: Sequence[Token], *wanted: str) -> Iterator[Call]:
    """The uses of some macros, all of which take arguments."""
    for index, token in enumerate(tokens):
        if token.text in wanted and (call := call_at(tokens, index)):
            if not call.arguments or not all(call.arguments[:-1] or call.arguments):
                raise Refusal(token.place, "a macro lacks an argument", token.text)
            yield call


def text_at(tokens: Sequence[Token], index: int) -> str:
    """The text of a token, or nothing off either end."""
    return tokens[index].text if 0 <= index < len(tokens) else ""
