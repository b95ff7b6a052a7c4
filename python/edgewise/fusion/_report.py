"""Saying what was fused, and what stopped the rest."""

from __future__ import annotations

import collections
import contextlib
import sys
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

_OURS = ("edgewise", "torch", "contextlib")


class Event(NamedTuple):
    """`kind` is "fused"; "stored", for rows that had to be made, one for each edge; or "skipped",
    for a gather that ran as it was written. `where` is the file and line that made the call."""

    layer: str
    kind: Literal["fused", "stored", "skipped"]
    what: str
    where: str


class Report:
    """The `events` of accelerated models, in order. Printed, it has a paragraph for each layer."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def __str__(self) -> str:
        layers = collections.defaultdict[str, list[str]](list)
        for event, count in collections.Counter(self.events).items():
            where = "" if event.kind == "fused" else f", at {event.where}"
            times = f" ({count} times)" * (count > 1)
            layers[event.layer].append(f"  {event.kind:8}{event.what}{where}{times}")
        lines = [line for layer, own in layers.items() for line in (layer, *own)]
        return "\n".join(lines) or "nothing was gathered by an index in an accelerated model"


open_reports: list[Report] = []


@contextlib.contextmanager
def fusion_report() -> Iterator[Report]:
    """Records what is fused, and what is not, inside a `with` statement.

    It sees the calls of accelerated models, and those of `aggregate`. Print the report to get a
    paragraph for each layer. Its attribute `events` is a list, in order, of named tuples with these
    fields:

    - `layer` names the layer.
    - `kind` is `"fused"` for a reduction that stored no row for each edge. It is `"stored"` where
        such rows had to be made. It is `"skipped"` for a gather or a layer that ran as written.
    - `what` says what happened, in words.
    - `where` is the file and line that made the call.

    Yields:
        The report. It fills as the calls are made, and can still be read afterwards.

    Examples:
        >>> g, x = ew.Graph([0, 1, 2], [1, 2, 0]), torch.randn(3, 16)
        >>> with ew.fusion_report() as report:
        ...     out = ew.aggregate(g, lambda a, b: (a - b).relu(), src=x, dst=x)
        >>> [event.kind for event in report.events]
        ['fused']
    """
    open_reports.append(report := Report())
    try:
        yield report
    finally:
        open_reports.remove(report)


def note(layer: str, kind: Any, what: str) -> None:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame = frame.f_back
    for report in open_reports:
        report.events.append(
            Event(layer, kind, what, f"{frame.f_code.co_filename}:{frame.f_lineno}")
        )
