"""A table with a row for each edge."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import torch

from edgewise.graph import Graph
from edgewise.io._data import Array, GraphData
from edgewise.io._names import compact, is_integer, lookalikes, read_names
from edgewise.io._table import Table, plain, read_table
from edgewise.io._words import listed, quoted

_ENDS = [
    tuple(re.compile(rf"(node)?({end})(node)?(id|name)?") for end in pair)
    for pair in (
        ("source|src", "target|dst|dest|destination|tgt|trg"),
        ("from", "to"),
        ("origin", "dest|destination"),
        ("start", "end"),
        ("(node|id|vertex)[1a]", "(node|id|vertex)[2b]"),
        ("row", "col|column"),
        ("u", "v"),
    )
]
_WEIGHTS = ("weight", "weights", "edgeweight", "w", "value")
_has_thousands_marks = re.compile(r"-?[1-9][0-9]{0,2}([,.'\u2019\s][0-9]{3})+").fullmatch
# NetworkX's write_edgelist ends each row with a dictionary.
_ATTRIBUTES = re.compile(
    r"(?<=[ ,;\t])\{(?:\}|(?=')(?:.*?'weight': (?:np\.\w+\()?([^,})]*))?.*\})$", re.M
)


def _named_ends(header: Sequence[str]) -> list[int]:
    names = [plain(name) for name in header]
    for pair in _ENDS:
        found = [[at for at, name in enumerate(names) if end.fullmatch(name)] for end in pair]
        if all(len(places) == 1 for places in found):
            return [places[0] for places in found]
    return []


def _columns(table: Table) -> list[int]:
    """The source, the destination and perhaps the weight, where there is no doubt about them."""
    cells, header = table.cells, table.header
    first = cells.row(0)
    if header and (ends := _named_ends(header)):
        names = [plain(name) for name in header]
        return ends + [names.index(name) for name in _WEIGHTS if name in names][:1]
    if header and (table.width > 2 or "weight" in map(plain, header)):
        raise ValueError(
            f"it is not clear which of the columns {listed(header)} are an edge's ends: "
            "name them with --columns SOURCE,TARGET[,WEIGHT]"
        )
    if header:
        return [0, 1]
    where = f"line {cells.lines[0]}"
    numeric = ~np.isnan(cells.values[cells.codes])
    if not numeric[0].any() and not np.isin(cells.codes[0, :2], cells.codes[1:, :2]).any():
        raise ValueError(
            f"{where}: {quoted(' '.join(first))} may be a header or an edge: "
            f"give --columns {quoted(','.join(first[:2]))} or --columns 1,2"
        )
    weighted = table.width == 3 and (re.match(r"\W*\d", first[2]) or numeric[:, 2].mean() > 0.5)
    if table.width > 2 and not weighted:
        raise ValueError(
            f"{where}: there are {table.width} columns, from {listed(first, 4)}, and no header: "
            "give the positions of the source, target and any weight, as in --columns 1,2,3"
        )
    values = cells.values[cells.codes[:, :2]]
    if len(values) > 3 and values[0, 1] == len(values) - 1 and values[0, 0] >= values[1:].max():
        raise ValueError(
            f"{where}: {quoted(' '.join(first))} may count the nodes and edges, or be an edge: "
            "remove the line, or give --columns 1,2"
        )
    return list(range(table.width))


def _refuse_strays(table: Table, ends: list[int], places: Array, names: list[str]) -> None:
    """Among numbers, a few words are gaps, totals or slips, and 1,200 may be 1200: not nodes."""
    words = np.array([not is_integer(name) for name in names])
    strays = words[places]
    few = 2 * words.sum() < len(words) and strays.sum() <= max(2, strays.size // 100)
    marked = not words.all() and all(map(_has_thousands_marks, itertools.compress(names, words)))
    if few or marked:
        must = "be a whole number like the other ids, or be listed in a node table"
        table.cells.refuse(strays, ends, [table.title(end) for end in ends], must)


def read_edge_list(
    text: str, columns: Sequence[str | int] | None, listed_elsewhere: bool
) -> tuple[GraphData, Array]:
    """Also gives each edge's line. `listed_elsewhere`: a node table will vouch for the names."""

    def recognise(row: Sequence[str]) -> list[int]:
        wanted = {plain(name) for name in map(str, columns or ()) if not name.isdecimal()}
        given = [at for at, name in enumerate(row) if plain(name) in wanted]
        return given or _named_ends(row)

    table = read_table(_ATTRIBUTES.sub(r"\1", text) if "{" in text else text, recognise)
    cells = table.cells
    if table.width < 2:
        raise ValueError(
            f"line {cells.lines[0]}: an edge needs a source and a target, with a comma, "
            f"semicolon, tab or space between them, got {quoted(cells.row(0)[0])}"
        )
    chosen = [table.column("--columns", name) for name in columns] if columns else _columns(table)
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"--columns must give different columns, got {columns}")
    ends, weights = chosen[:2], chosen[2:]
    places, names = read_names(table, ends)
    roles = zip(("from", "to", "weighted by"), chosen, strict=False)
    notes = [
        "an edge list, " + ", ".join(table.notes),
        "each row is a directed edge " + " ".join(f"{r} {table.title(at)}" for r, at in roles),
    ]
    if unused := [table.title(at) for at in range(table.width) if at not in chosen]:
        notes.append(f"not used: {listed(unused)}")
    if all(map(is_integer, names)):
        order = sorted(range(len(names)), key=lambda at: int(names[at]))
        places, names = np.argsort(order)[places], [names[at] for at in order]
        how = f"the ids run from {names[0]} to {names[-1]}"
        if int(names[-1]) - int(names[0]) >= len(names):
            how += " with gaps, which are not nodes"
    else:
        how = "the nodes have names, and are numbered as they first come"
        if not listed_elsewhere:
            _refuse_strays(table, ends, places, names)
            notes += lookalikes("nodes", names, places, cells.lines)
    weight = None
    if weights:
        weight = torch.from_numpy(cells.numbers(weights, ["the weight"])[:, 0])
    graph = Graph(places[:, 0], places[:, 1], len(names))
    notes += [] if listed_elsewhere else [how]
    return GraphData(graph, edge_weight=weight, names=compact(names), notes=notes), cells.lines
