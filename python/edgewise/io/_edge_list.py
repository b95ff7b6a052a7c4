"""A table with a row for each edge."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from edgewise.graph import Graph
from edgewise.io._data import Array, GraphData, extra
from edgewise.io._delimited import Dialect
from edgewise.io._formats import read_table
from edgewise.io._limits import check_counts
from edgewise.io._names import Names, compact, encode, is_integer, whole_numbers
from edgewise.io._numbers import is_numeral
from edgewise.io._table import Table, plain
from edgewise.io._text import Source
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
_konect_kind = re.compile(r"%\s*(sym|asym|bip)\s+\w+\s*").fullmatch


def _named_ends(header: Sequence[str]) -> list[int]:
    names = [plain(name) for name in header]
    for pair in _ENDS:
        found = [[at for at, name in enumerate(names) if end.fullmatch(name)] for end in pair]
        if all(len(places) == 1 for places in found):
            return [places[0] for places in found]
    return []


def _columns(table: Table) -> list[int]:
    """The source, the destination and perhaps the weight, where there is no doubt about them."""
    header, names = table.header, [plain(name) for name in table.header or ()]
    if header and (ends := _named_ends(header)):
        return ends + [names.index(name) for name in _WEIGHTS if name in names][:1]
    named = [at for at, name in enumerate(header or ()) if name]  # not a column of row numbers
    if header and (len(named) != 2 or "weight" in names):
        raise ValueError(
            f"it is not clear which of the columns {listed(header)} are an edge's ends: "
            "name them with --columns SOURCE,TARGET[,WEIGHT]"
        )
    if header:
        return named
    first, equal = table.row(0), extra("pyarrow.compute").equal
    if not any(map(is_numeral, first)) and not any(
        np.asarray(equal(table.text(side)[1:], word)).any() for word in first[:2] for side in (0, 1)
    ):
        raise ValueError(
            f"{table.where(0)}: {quoted(' '.join(first))} may be a header or an edge: "
            f"give --columns {quoted(','.join(first[:2]))} or --columns 1,2"
        )
    if table.width > 2 and not (table.width == 3 and (is_numeral(first[2]) or table.is_numeric(2))):
        raise ValueError(
            f"{table.where(0)}: there are {table.width} columns, from {listed(first, 4)}, and no "
            "header: give the positions of the source, target and any weight, as in --columns 1,2,3"
        )
    edges = sum(map(len, table.columns[0])) - 1
    if edges > 2 and first[1] == str(edges) and first[0].isdecimal():
        ends = [whole_numbers(table, side) for side in (0, 1)]  # type: ignore[misc]
        if all(ids is not None and np.max(np.asarray(ids)[1:]) <= int(first[0]) for ids in ends):
            raise ValueError(
                f"{table.where(0)}: {quoted(' '.join(first))} may count the nodes and edges, or be "
                "an edge: remove the line, or give --columns 1,2"
            )
    return list(range(table.width))


def _refuse_strays(names: Names) -> None:
    """Among numbers, a few words are gaps, totals or slips, and 1,200 may be 1200: not nodes."""
    words = ~names.are("-*[0-9]+")
    strays = int(np.count_nonzero(words[names.places]))
    few = 2 * words.sum() < len(words) and strays <= max(2, names.places.size // 100)
    marked = not words.all() and all(
        _has_thousands_marks(names.words[at]) for at in words.nonzero()[0]
    )
    if few or marked:
        names.refuse(words, "be a whole number like the other ids, or be listed in a node table")


def _ranked(ends: list[Array]) -> tuple[list[Array], Array]:
    """Each id's rank among the distinct ones, and those in order."""
    low, high = min(int(ids.min()) for ids in ends), max(int(ids.max()) for ids in ends)
    if low >= 0 and high < 4 * len(ends[0]):
        used = np.zeros(high + 1, bool)
        used[ends[0]] = used[ends[1]] = True
        if used[low:].all():
            return [ids - low if low else ids for ids in ends], used.nonzero()[0]
        ranks = used.cumsum(dtype=np.int32) - 1
        return [ranks.take(ids) for ids in ends], used.nonzero()[0]
    codes, distinct = encode(extra("pyarrow").chunked_array(ends, "int64"))
    order = np.asarray(distinct).argsort()
    return list(order.argsort().astype(np.int32)[codes].reshape(2, -1)), np.asarray(distinct)[order]


def _nodes(
    table: Table, ends: list[int], vouched: bool
) -> tuple[list[Array], Sequence[str] | range | None, int, list[str]]:
    """The ends' numbers, the nodes' names, how many there are, and notes."""
    with ThreadPoolExecutor(min(torch.get_num_threads(), 2)) as pool:
        ids = [side for side in pool.map(whole_numbers, [table] * 2, ends) if side is not None]
    if len(ids) == 2:
        for end in ends:
            table.columns[end] = []  # which frees most of the file's size
        places, distinct = _ranked(ids)
        low, high, count = int(distinct[0]), int(distinct[-1]), len(distinct)
        names = range(low, high + 1) if high - low < count else list(map(str, distinct.tolist()))
        named: Sequence[str] | range | None = None if names == range(count) else names
    else:
        found_names = Names(table, ends).as_ids()
        places, words, count = list(found_names.places), found_names.words, len(found_names.words)
        if not all(map(is_integer, words)):
            if not vouched:
                _refuse_strays(found_names)
            how = "the nodes have names, and are numbered as they first come"
            return places, words, count, [] if vouched else [*found_names.lookalikes("nodes"), how]
        order = sorted(range(count), key=lambda at: int(words[at]))
        places, named = (
            [np.argsort(order)[side] for side in places],
            compact([words[at] for at in order]),
        )
        low, high = int(words[order[0]]), int(words[order[-1]])
    how = f"the ids run from {low} to {high}" + " with gaps, which are not nodes" * (
        high - low >= count
    )
    return places, named, count, [] if vouched else [how]


def read_edge_list(
    source: Source, columns: Sequence[str | int] | None, dialect: Dialect, vouched: bool
) -> tuple[GraphData, Callable[[int], str]]:
    """Also gives where each edge is in the file. `vouched`: a node table will list the names."""
    wanted = {plain(name) for name in map(str, columns or ()) if not name.isdecimal()}
    dictionaries: set[bool] = set()  # whether each of NetworkX's has a weight

    def recognise(row: Sequence[str]) -> list[int]:
        return [at for at, name in enumerate(row) if plain(name) in wanted] or _named_ends(row)

    def weight_of(found: re.Match[str]) -> str:
        dictionaries.add(bool(found[1]))
        return found[1] or "1"

    def edit(text: str) -> str:
        return _ATTRIBUTES.sub(weight_of, text) if "{" in text else text

    table = read_table(source, recognise, dialect, "edge|link", edit)
    if table.width < 2:
        raise ValueError(
            f"{table.where(0)}: an edge needs a source and a target, with a comma, "
            f"semicolon, tab or space between them, got {quoted(table.row(0)[0])}"
        )
    konect = next((found[1] for found in map(_konect_kind, table.comments) if found), None)
    if columns:
        chosen = [table.column("--columns", name) for name in columns]
    elif konect or dictionaries == {False}:
        chosen = list(range(min(table.width, 3 if konect else 2)))
    else:
        chosen = _columns(table)
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"--columns must give different columns, got {columns}")
    roles = zip(("from", "to", "weighted by"), chosen, strict=False)
    notes = [
        "an edge list, " + ", ".join(table.notes),
        "each row is a directed edge " + " ".join(f"{r} {table.title(at)}" for r, at in roles),
    ]
    unused = [table.title(at) for at in range(table.width - bool(dictionaries)) if at not in chosen]
    notes += [f"not used: {listed(unused)}"] if unused else []
    weight = None
    for column in chosen[2:]:
        values = table.numbers(column)
        table.refuse(np.isnan(values), column, "be a finite number, or be left out by --columns")
        weight = torch.from_numpy(values.astype(np.float32))
    (src, dst), names, count, how = _nodes(table, chosen[:2], vouched)
    check_counts("it", count, len(src))
    if konect == "bip":  # whose two sides are both numbered from 1
        (rows, sources), (cols, targets) = (_ranked([side, side]) for side in (src, dst))
        graph, names = Graph(rows[0], cols[0], num_src=len(sources), num_dst=len(targets)), None
    else:
        graph = Graph(src, dst, count)._replace(idtype=torch.int64)
    return GraphData(graph, edge_weight=weight, names=names, notes=notes + how), table.where
