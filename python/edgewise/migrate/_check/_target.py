"""The migrated tree under check, and how a difference is told."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from edgewise.migrate import _sdk
from edgewise.migrate._evaluate import Constants
from edgewise.migrate._keys import SDK_CONSTANTS
from edgewise.migrate._operator import Operator
from edgewise.migrate._outline import Declaration, outline
from edgewise.migrate._preprocess import OPENS
from edgewise.migrate._project import FOLDER
from edgewise.migrate._source import (
    SUFFIXES,
    Directive,
    Place,
    Source,
    Token,
    lex,
    names,
    read,
    spell,
    text_at,
    texts,
)
from edgewise.migrate._tree import walk


class Difference(Exception):
    def __init__(self, place: Place | Path, what: str, original: Place | None = None) -> None:
        super().__init__(f"{place}: {what}" + (f"\n{original}: the original" if original else ""))


def agreeing(left: Sequence[Token], right: Sequence[Token]) -> int:
    """How many tokens are equal from the start."""
    pairs = enumerate(zip(left, right, strict=False))
    return next((i for i, (a, b) in pairs if a.text != b.text), min(len(left), len(right)))


def compare(original: Sequence[Token], found: Sequence[Token], what: str, place: Place) -> None:
    """Raises at the first token that differs. `place` stands in if there are no tokens."""
    at = agreeing(original, found)
    if at == len(original) == len(found):
        return
    here, there = (run[min(at, len(run) - 1)].place if run else place for run in (found, original))
    now, before = (spell(run[max(at - 4, 0) : at + 6]) for run in (found, original))
    raise Difference(here, f"{what} differs: `{now}` was `{before}`", there)


def without_guards(tokens: Sequence[Token]) -> list[Token]:
    """The tokens of one file, less its include lines and host-pass guards."""
    if not tokens or not any(token.text == "#" for token in tokens):
        return list(tokens)
    dropped: set[int] = set()
    is_guard: list[bool] = []
    for directive in tokens[0].source.directives:
        words = [word for word in texts(directive.tokens[1:]) if word not in ("(", ")")]
        if directive.name in OPENS:
            guards = ["if", "!", "defined", _sdk.HOST_PASS], ["ifndef", _sdk.HOST_PASS]
            is_guard.append(words in guards)
        drop = directive.name == "include" or (
            directive.name == "error" and "left behind" in words[-1]
        )
        if directive.name in (*OPENS, "endif") and is_guard:
            drop = is_guard.pop() if directive.name == "endif" else is_guard[-1]
        dropped |= {token.start for token in directive.tokens} if drop else set()
    return [token for token in tokens if token.start not in dropped]


class Target:
    def __init__(self, folder: Path, operator: Operator) -> None:
        if not folder.is_dir():
            raise ValueError(f"{folder} is not a folder")
        top = folder.resolve()
        self.root = top / FOLDER if (top / FOLDER).is_dir() else top
        self.is_ours = (self.root / "direct" / "operator.hpp").is_file()
        original = operator.definition.folder
        included = (*operator.kernel.files, *operator.host.closure.sources)
        self.suffixes = SUFFIXES | {source.path.suffix for source in included}
        found = walk(self.root, {"build"}, self.suffixes)
        paths = [path for path in found if not path.is_relative_to(original)]
        self.everything = {path: read(path) for path in paths}
        if not paths:
            raise Difference(folder, "there is no C++ here, apart from the original")
        ours = self.root / "direct"
        self.sources = [
            s for p, s in self.everything.items() if not (self.is_ours and p.parent == ours)
        ]
        self.declarations: dict[str, list[Declaration]] = defaultdict(list)
        self.macros: dict[str, list[Directive]] = defaultdict(list)
        for source in self.sources:
            for declaration in outline(source):
                self.declarations[declaration.name].append(declaration)
            for directive in source.directives:
                if directive.name == "define":
                    self.macros[text_at(directive.arguments, 0)].append(directive)
        self.names = {name for source in self.sources for name in names(source.tokens)}

    @cached_property
    def functions(self) -> list[Declaration]:
        """Free functions and methods."""
        found = [d for source in self.sources for d in outline(source)]
        found += [member for declaration in found for member in declaration.members]
        return [declaration for declaration in found if declaration.kind == "function"]

    @cached_property
    def constants(self) -> Constants:
        tokens = [token for source in self.sources for token in source.tokens]
        for directive in (d for same in self.macros.values() for d in same if d.arguments[1:]):
            name, *value = directive.arguments
            tokens += [*lex("; const"), name, *lex("="), *value, *lex(";")]
        return Constants(tokens, SDK_CONSTANTS)

    def resolve(self, include: Directive) -> Source | None:
        header = include.header
        for folder in (include.place.path.parent, self.root):
            if source := self.everything.get(Path(os.path.normpath(folder / header))):
                return source
        if _sdk.SDK_HEADER.fullmatch(header):
            return None
        found = [s for path, s in self.everything.items() if path.as_posix().endswith("/" + header)]
        return found[0] if len(found) == 1 else None

    def check_leftovers(self) -> None:
        for source in self.sources:
            for index, token in enumerate(source.tokens):
                name = token.text
                is_context = name in _sdk.CONTEXTS and text_at(source.tokens, index - 2) == "gert"
                is_log = _sdk.LOG_MACRO.fullmatch(name) and name not in self.macros
                if is_context or is_log or _sdk.REGISTRY_MACRO.fullmatch(name):
                    raise Difference(token.place, f"`{name}` belongs to the registry")
            for include in source.includes:
                if ".." in include.header.split("/") and not self.resolve(include):
                    raise Difference(include.place, f"`{include.header}` leaves the tree")
                if include.header.startswith("register/") and _sdk.replacement(include.header):
                    raise Difference(include.place, f"`{include.header}` belongs to the registry")
