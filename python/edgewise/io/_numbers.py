"""Which cells are numbers, which are missing, and which mark is the decimal one."""

import re
from typing import Any

import numpy as np

from edgewise.io._data import Array, extra

_MISSING = r"|na|n/a|n\.a\.|nan|nat|null|none|<na>|#n/a|\\n|\?|--?|\.|missing|unknown"
_EXPONENT = r"([eE][-+]?[0-9]+)?"
_AROUND = "^(-?)[$€£¥] ?|[ \u00a0]?[$€£¥%]$"
_GROUPING = "' \u00a0\u202f\u2019"


def _number(point: str, comma: str) -> str:
    """With `point` as the decimal mark, and perhaps `comma` or another between thousands."""
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{comma}{_GROUPING}][0-9]{{3}})+)"
    return rf"[-+]?({whole}([{point}][0-9]*)?|[{point}][0-9]+){_EXPONENT}"


_WITH = {".": _number(".", ","), ",": _number(",", ".")}
_ADDRESS = r"[0-9]{1,3}(\.[0-9]{1,3}){3}"
is_missing = re.compile(_MISSING, re.IGNORECASE).fullmatch
is_numeral = re.compile(rf"(?!{_ADDRESS}$)[$€£¥]?({_WITH['.']}|{_WITH[',']})%?").fullmatch


def matches(cells: Any, pattern: str) -> Array:
    """For each of Arrow's strings, whether all of it is that pattern, in either case."""
    found = extra("pyarrow.compute").match_substring_regex(cells, f"(?i)^({pattern})$")
    return np.asarray(found)


def missing(cells: Any) -> Array:
    return matches(cells, _MISSING)


def _bare(cells: Any) -> Any:
    compute = extra("pyarrow.compute")
    # Accounts write -10 as (10) or 10-.
    for old, new in (("^(?:\\((.+)\\)|(.+)-|\u2212(.+))$", r"-\1\2\3"), (_AROUND, r"\1")):
        cells = compute.replace_substring_regex(cells, old, new)
    return cells


def readings(cells: Any) -> tuple[Array, Array]:
    """Which cells are numbers if the decimal mark is a point, and which if it is a comma."""
    bare = _bare(cells)
    others = ~matches(bare, _ADDRESS)
    point, comma = (matches(bare, f"{_WITH[mark]}|true|false") & others for mark in ".,")
    return point, comma


def parse(cells: Any, mark: str, good: Array) -> Array:
    """float64, with NaN where a cell is not `good`."""
    compute = extra("pyarrow.compute")
    text = compute.utf8_lower(_bare(cells))
    grouping = f"[{',' if mark == '.' else '.'}{_GROUPING}]"
    for old, new in ((grouping, ""), (",", "."), ("true", "1"), ("false", "0"), (r"^\+", "")):
        text = compute.replace_substring_regex(text, old, new)
    values: Array = np.asarray(compute.if_else(good, text, "nan").cast("float64"))
    return np.where(np.asarray(compute.ends_with(cells, "%")), values / 100, values)
