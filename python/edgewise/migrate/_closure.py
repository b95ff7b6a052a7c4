"""The smallest set of declarations and macros that some code needs.

The closure goes by name, without scopes or overloads. It may keep a namesake too many, and never
drops what is used.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from edgewise.migrate import _sdk
from edgewise.migrate._outline import Declaration, outline
from edgewise.migrate._preprocess import OPENS
from edgewise.migrate._source import Directive, Edit, Source, Token, names, text_at


class Closure:
    def __init__(self) -> None:
        self.sources: dict[Source, None] = {}
        self.needed: set[str] = set()
        self.kept: set[Declaration] = set()
        self._waiting: dict[str, list[Declaration | Directive]] = defaultdict(list)

    def add(self, source: Source, keep: Callable[[Declaration], bool | None]) -> None:
        """`keep` answers True to keep, False to drop, or None to keep if something uses it."""
        self.sources[source] = None
        for directive in source.directives:
            if directive.name in (*OPENS, "elif"):
                self.need(names(directive.arguments))
            elif directive.name == "define" and directive.arguments:
                self._offer(directive, {directive.arguments[0].text})
                if _sdk.SWITCH.fullmatch(directive.arguments[0].text):
                    self.need([directive.arguments[0].text])
        for declaration in outline(source):
            verdict = keep(declaration)
            unknown = not declaration.provides or not _separable(declaration)
            if verdict or (verdict is None and unknown):
                self.kept.add(declaration)
                self.need(declaration.uses)
            elif verdict is None:
                self._offer(declaration, declaration.provides)

    def _offer(self, item: Declaration | Directive, provides: Iterable[str]) -> None:
        for name in provides:
            if name in self.needed:
                self.need(self._take(item))
                return
            self._waiting[name].append(item)

    def _take(self, item: Declaration | Directive) -> set[str]:
        if isinstance(item, Directive):
            return names(item.arguments)
        self.kept.add(item)
        return item.uses

    def need(self, wanted: Iterable[str]) -> None:
        pending = list(wanted)
        while pending:
            name = pending.pop()
            if name not in self.needed:
                self.needed.add(name)
                for item in self._waiting.pop(name, ()):
                    pending += self._take(item)

    def declarations(self, source: Source) -> list[Declaration]:
        return [declaration for declaration in outline(source) if declaration in self.kept]

    def macros(self, source: Source) -> list[Directive]:
        defines = (d for d in source.directives if d.name == "define")
        needed = (d for d in defines if text_at(d.arguments, 0) in self.needed)
        return [d for d in needed if not _sdk.REGISTRY_MACRO.fullmatch(d.arguments[0].text)]


def _separable(declaration: Declaration) -> bool:
    """Whether cutting it out leaves every directive around it as it was."""
    if len(declaration.written) == len(declaration.tokens):
        return True
    depth = 0
    for directive in declaration.source.directives:
        if declaration.start < directive.start < declaration.end:
            depth += (directive.name in OPENS) - (directive.name == "endif")
            astray = depth == 0 and directive.name in ("else", "elif")
            if depth < 0 or astray or directive.name in ("define", "undef", "include"):
                return False
    return depth == 0


def removal(tokens: list[Token], why: str) -> Edit:
    """Cuts out some tokens, with the comment above them and the one at the end of their line."""
    source, start, end = tokens[0].source, tokens[0].start, tokens[-1].end
    before = source.between(max(start - 4000, 0), start)
    if before:  # with nothing before it, the comment is the licence
        line, newline, _ = source.text[before[-1].end : start].partition("\n")
        if newline and "/*" not in line and "\\" not in line:
            start = before[-1].end + len(line) + 1
    line, newline, _ = source.text[end : end + 400].partition("\n")
    line_is_ours = source.text[start - 1 : start] == "\n"
    if newline and line_is_ours and line.lstrip("; \t\r")[:2] in ("", "//") and "\\" not in line:
        end += len(line) + 1
    return Edit(start, end, "", why)


def pruning(source: Source, closures: Iterable[Closure], macros: bool) -> Iterator[Edit]:
    """Removes what none of the closures that hold this file needs."""
    holders = [closure for closure in closures if source in closure.sources]
    for declaration in outline(source):
        if not any(declaration in closure.kept for closure in holders):
            yield removal(declaration.tokens, f"left out `{declaration.name}`")
    for directive in source.directives if macros else ():
        name = text_at(directive.arguments, 0)
        needed = any(name in closure.needed for closure in holders)
        if directive.name == "define" and (not needed or _sdk.REGISTRY_MACRO.fullmatch(name)):
            yield removal(directive.tokens, f"left out `{name}`")
