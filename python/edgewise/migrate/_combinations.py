"""The combinations of data types and layouts that an operator supports."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgewise.migrate import _sdk
from edgewise.migrate._source import Place, Refusal, Token, closing, spell, split, text_at, texts

Arguments = list[list[Token]]
COMPUTED = "the operator's definition is computed by code"

_ITEM = re.compile("DT_|FORMAT_")
_SPELLINGS = {"float32": "DT_FLOAT", "bfloat16": "DT_BF16", "float64": "DT_DOUBLE"}


@dataclass
class Port:
    """An input or an output."""

    name: str
    place: Place
    settings: dict[str, Arguments] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """REQUIRED, OPTIONAL or DYNAMIC (a list of tensors)."""
        given = self.settings.get("ParamType")
        return given[0][-1].text if given else "REQUIRED"


class Cell(NamedTuple):
    dtype: str
    format: str


Row = tuple[Cell, ...]  # one supported combination, a cell for each input and then each output


def written_rows(ports: list[Port], tokens: Sequence[Token]) -> list[Row]:
    """The combinations in the lists that the definition writes out."""
    columns = [_column(p, what, ports, tokens) for p in ports for what in ("DataType", "Format")]
    count = max(map(len, columns), default=0)
    for index, column in enumerate(columns):
        if len(column) not in (1, count):
            port = ports[index // 2]
            raise Refusal(port.place, "lists of data types differ in length", port.name)
    table = [[column[number % len(column)] for column in columns] for number in range(count)]
    return [tuple(map(Cell, cells[::2], cells[1::2])) for cells in table]


def built_rows(ports: list[Port], path: Path) -> list[Row]:
    """The combinations in a `*_binary.json`, which lists what the registry build compiles."""
    rows = []
    try:
        for binary in json.loads(path.read_bytes())["op_list"]:
            tensors = [
                t[0] if isinstance(t, list) else t for t in binary["inputs"] + binary["outputs"]
            ]
            dtypes = [_SPELLINGS.get(t["dtype"], "DT_" + t["dtype"].upper()) for t in tensors]
            rows.append(tuple(map(Cell, dtypes, ("FORMAT_" + t["format"] for t in tensors))))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Refusal(Place(path, 1), COMPUTED, f"and this list of it lacks {error}") from None
    if any(len(row) != len(ports) for row in rows):
        raise Refusal(Place(path, 1), COMPUTED, "and this list of it has other tensors")
    return rows


def unusable(row: Row) -> set[str]:
    """What keeps dense tensors from holding a combination."""
    return {name for cell in row for name in cell} - {*_sdk.DATA_TYPES, *_sdk.DENSE_FORMATS}


def dense_rows(rows: list[Row], place: Place) -> list[Row]:
    """One layout for each combination of data types, since a tensor does not say which it has."""
    choices: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        if not unusable(row):
            choices.setdefault(tuple(cell.dtype for cell in row), []).append(row)
    if not rows:
        raise Refusal(place, "the operator has no tensors")
    if not choices:
        what = ", ".join(sorted({name for row in rows for name in unusable(row)}))
        raise Refusal(place, "every combination needs a blocked layout or a packed type", what)
    chosen = []
    for same in choices.values():
        plain = [row for row in same if {cell.format for cell in row} == {"FORMAT_ND"}]
        if not plain and len(set(same)) > 1:
            raise Refusal(place, "the same data types come in several layouts, none of them ND")
        chosen.append((plain or same)[0])
    return chosen


def _column(port: Port, what: str, ports: list[Port], tokens: Sequence[Token]) -> list[str]:
    if what in port.settings:
        return _list(port.settings[what][0], tokens)
    if what + "List" in port.settings:
        column = _list(port.settings[what + "List"][0], tokens)
        if len(column) == 1:
            return column
        raise Refusal(port.place, COMPUTED, f"{what}List leaves the combinations to the framework")
    if "Follow" in port.settings:
        for other in ports:
            followed = spell(port.settings["Follow"][0]) == f'"{other.name}"'
            if followed and "Follow" not in other.settings:
                return _column(other, what, ports, tokens)
    if what == "Format":
        return ["FORMAT_ND"]
    raise Refusal(port.place, "a tensor has no data types", port.name)


def _list(given: Sequence[Token], tokens: Sequence[Token], depth: int = 0) -> list[str]:
    """The names in a list of types or formats. A list of one repeats as often as needed."""
    words = texts(given)
    opening = words.index("{") if "{" in words else words.index("(") if "(" in words else None
    if opening is not None and closing(given, opening) == len(given) - 1:
        items = [item[-1].text for item in split(given[opening + 1 : -1]) if item]
        if items and words[opening] == "{" and all(map(_ITEM.match, items)):
            return items
        if len(items) == 2 and _ITEM.match(items[1]) and (opening == 0 or "vector" in words):
            return items[1:]  # vector(count, value)
    elif given[-1].is_name and depth < 8:
        uses = [index for index, token in enumerate(tokens) if token.text == words[-1]]
        changed = any(
            text_at(tokens, i + 1) in (".", "[")
            and text_at(tokens, i + 2) not in ("size", "cbegin", "cend")
            for i in uses
        )
        here = next(index for index in uses if tokens[index] == given[-1])
        defined = [i + 1 for i in uses if text_at(tokens, i + 1) in ("=", "{", "(")]
        defined = [index for index in defined if index < here] or defined[:1]
        if defined and not changed:
            at = defined[-1] + (tokens[defined[-1]].text == "=")
            end = next((i for i in range(at, len(tokens)) if tokens[i].text == ";"), at + 1)
            return _list(tokens[at:end], tokens, depth + 1)
    raise Refusal(given[0].place, COMPUTED, spell(given[:8]))
