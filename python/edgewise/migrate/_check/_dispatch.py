"""Which launches a tiling key can reach, through the `if` and `switch` statements on the way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgewise.migrate._check._target import Target
from edgewise.migrate._evaluate import evaluate
from edgewise.migrate._flow import Branch, Statement, statements
from edgewise.migrate._source import Token, names, texts
from edgewise.migrate._structs import last_name

_MAX_CALLS = 4  # between the test of a key and the launch


class _Site(NamedTuple):
    """A place that launches an entry or calls a function."""

    function: str
    conditions: tuple[tuple[list[Token], bool], ...]  # each with the value that leads here
    labels: tuple[list[Token], ...] | None  # of a switch on the key; None for any key


def _is_key(name: str) -> bool:
    return "key" in name.lower() and not name.isupper()


def _sites(body: Sequence[Statement], site: _Site) -> Iterator[tuple[list[Token], _Site]]:
    outer, on_key, falls = site.labels, False, False
    for statement in body:
        if isinstance(statement, Branch):
            for arm, value in ((statement.then, True), (statement.otherwise, False)):
                conditions = (*site.conditions, (statement.condition, value))
                yield from _sites(arm, site._replace(conditions=conditions))
            last = statement.then[-1] if statement.then else []
            if not isinstance(last, Branch) and texts(last[:1]) == ["return"]:
                site = site._replace(conditions=(*site.conditions, (statement.condition, False)))
            continue
        first = statement[0].text
        if first == "switch":
            on_key, falls = any(map(_is_key, names(statement))), False
        elif first == "case" and on_key and not (falls and site.labels is None):
            site = site._replace(
                labels=(*(site.labels or ())[: None if falls else 0], statement[1:-1])
            )
            falls = True
        elif first == "default":
            site, falls = site._replace(labels=outer), True
        else:
            yield statement, site
            if on_key and first in ("break", "return"):
                falls = False


class Dispatch:
    def __init__(self, target: Target, entries: set[str]) -> None:
        self._constants = target.constants
        self._sites: dict[str, list[_Site]] = defaultdict(list)
        wanted = set(entries)
        for _ in range(_MAX_CALLS):
            callers = [f for f in target.functions if wanted & names(f.inside)]
            for function in callers:
                start = _Site(last_name(function.name), (), None)
                for statement, site in _sites(statements(function.inside), start):
                    for name in wanted & names(statement):
                        if name not in entries or "<<<" in texts(statement):
                            self._sites[name].append(site)
            wanted = {last_name(function.name) for function in callers} - set(self._sites)

    def reaches(self, name: str, key: int | None, depth: int = 0) -> bool:
        def lookup(name: str) -> int | None:
            known = self._constants(name)
            return key if known is None and _is_key(name) else known

        for site in self._sites.get(name, []):
            # `plan.key` is as good a name for the key as `key`.
            values = [(evaluate(_members(c), lookup), wanted) for c, wanted in site.conditions]
            if any(value is not None and bool(value) != wanted for value, wanted in values):
                continue
            labels = [evaluate(label, self._constants) for label in site.labels or ()]
            if labels and key is not None and key not in labels and None not in labels:
                continue
            is_top = site.function not in self._sites or depth == _MAX_CALLS
            if is_top or self.reaches(site.function, key, depth + 1):
                return True
        return False


def _members(tokens: list[Token]) -> list[Token]:
    kept: list[Token] = []
    for index, token in enumerate(tokens):
        if index > 1 and tokens[index - 1].text in (".", "->") and _is_key(token.text):
            del kept[-2:]
        kept.append(token)
    return kept
