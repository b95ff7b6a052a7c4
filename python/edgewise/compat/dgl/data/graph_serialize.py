"""Graphs and labels in version 2 of DGL's file format, which DGL 0.5 and later read and write.

header    magic, version, kind, number of graphs, and padding to 4 KiB
labels    the offset of the first graph, then named tensors
graphs    for each: its types as a small graph, its edges, node counts, features, type names
index     each graph's offset, between two copies of the index's size
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._edge_data import from_data
from edgewise.compat.dgl._graph import DGLBlock, DGLGraph, expect_graph
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.data._files import PathLike, replacing
from edgewise.compat.dgl.data._wire import Reader, Writer
from edgewise.graph import Graph

_FILE, _VERSION, _KIND, _HEADER_BYTES = 0xDD2E4FF046B4A13F, 2, 2, 4096
_GRAPH, _TYPES, _RELATION = 0xDD589FBE35224ABF, 0xDD3C5FFE20046ABF, 0xDD2E60F0F6B4A127
_COO_MATRIX, _CSR_MATRIX = 0xDD61FFD305DFF127, 0xDD6CD31205DFF127
_FORMS = ("coo", "csr", "csc")
# Marks a set of forms, a bit for each. Without it, the number is one form's, counted from 1.
_FORM_BITS = 1 << 32


def _read_matrix(reader: Reader, form: str) -> tuple[Tensor, Tensor, Tensor]:
    reader.magic(_COO_MATRIX if form == "coo" else _CSR_MATRIX, "a sparse matrix")
    reader.numbers("QQ")
    arrays = reader.tensor(), reader.tensor(), reader.tensor()
    reader.raw(2 if form == "coo" else 1)  # whether it is sorted
    reader.require(all(array.dim() == 1 for array in arrays), "a list of ids is not flat")
    return arrays


def _read_types(reader: Reader) -> list[tuple[int, int]]:
    """For each relation, the numbers of its source and destination types."""
    reader.magic(_TYPES, "a graph's types")
    offsets, columns, ids = (array.tolist() for array in _read_matrix(reader, "csr"))
    sound = (
        len(offsets) > 1
        and offsets == sorted(offsets)
        and (offsets[0], offsets[-1]) == (0, len(columns))
    )
    reader.require(
        sound and sorted(ids or [0]) == list(range(len(columns))), "a graph's types are unsound"
    )
    rows = [
        row
        for row, (start, stop) in enumerate(itertools.pairwise(offsets))
        for _ in range(start, stop)
    ]
    return [
        (rows[at], columns[at]) for at in sorted(range(len(columns)), key=(ids or [0]).__getitem__)
    ]


def _read_edges(reader: Reader) -> tuple[str, tuple[Tensor, ...]]:
    reader.magic(_RELATION, "a relation")
    code, _ = reader.numbers("QQ")
    bits = code if code >= _FORM_BITS else 1 << min(code, 4) >> 1
    stored = []
    for form in (form for at, form in enumerate(_FORMS) if bits >> at & 1):
        _read_types(reader)
        stored.append((form, _read_matrix(reader, form)))
    reader.require(stored, "a relation has no edge list")
    return stored[0]


def _first_destination(ntypes: Sequence[str], types: Sequence[tuple[int, int]]) -> int:
    """A block lists its source types, and then its destination types, each sorted."""
    low, high = max(src for src, _ in types) + 1, min(dst for _, dst in types)
    return next((at for at in range(low, high) if ntypes[at] <= ntypes[at - 1]), high)


def _read_graph(reader: Reader) -> DGLGraph:
    reader.magic(_GRAPH, "a graph")
    types = _read_types(reader)
    edges = reader.list_of(lambda: _read_edges(reader))
    counts, ndata = reader.list_of(reader.word), reader.list_of(reader.tensors)
    edata = reader.list_of(reader.tensors)
    ntypes, etypes = reader.list_of(reader.string), reader.list_of(reader.string)
    sound = len(counts) == len(ndata) == len(ntypes) and len(edata) == len(etypes) == len(
        types
    ) == len(edges)
    reader.require(
        sound and all(0 <= t < len(ntypes) for ends in types for t in ends),
        "a graph's types disagree",
    )
    block = len(set(ntypes)) < len(ntypes)
    split = _first_destination(ntypes, types) if block else len(ntypes)
    relations = [
        (ntypes[src], name, ntypes[dst]) for (src, dst), name in zip(types, etypes, strict=True)
    ]
    nodes = list(zip(ntypes, counts, strict=True))
    sides = dict(nodes[:split]), dict(nodes[split:]) if block else None
    try:
        typed = from_data(dict(zip(relations, edges, strict=True)), *sides, sort=False)
        g = (DGLBlock if block else DGLGraph)._of(typed)
        reader.require(len(g._frames) == len(ndata + edata), "a graph names a type twice")
        for frame, columns in zip(g._frames.values(), ndata + edata, strict=True):
            frame.update(columns)
    except DGLError as error:
        reader.require(False, str(error))
    return g


@contextlib.contextmanager
def _opened(filename: PathLike) -> Iterator[tuple[Reader, dict[str, Tensor], list[int]]]:
    """The labels, and where each graph starts and the last one ends."""
    if not Path(filename).is_file():
        raise DGLError(f"there is no file {filename}")
    with Path(filename).open("rb") as file:
        reader = Reader(file)
        if file.read(8) != _FILE.to_bytes(8, "little"):
            raise DGLError(f"{filename} is not a file that save_graphs wrote")
        version, _, count = reader.numbers("QQQ")
        if version != _VERSION:
            raise DGLError(
                f"{filename} is in version {version} of DGL's format, and edgewise reads version "
                f"{_VERSION}: load and save it with DGL 0.5 or later"
            )
        reader.seek(_HEADER_BYTES)
        first, labels = reader.word(), reader.tensors()
        reader.require(first == file.tell(), "the labels end in the wrong place")
        index_bytes = 8 * (count + 1)
        end = reader.size - index_bytes - 16
        reader.seek(end)
        reader.require(reader.numbers("QQ") == (index_bytes, count), "the index is missing")
        *starts, last = reader.numbers(f"{count + 1}Q")
        reader.require(last == index_bytes and [*starts, end][0] == first, "the index is wrong")
        yield reader, labels, [*starts, end]


def load_graphs(
    filename: PathLike, idx_list: Sequence[int] | None = None
) -> tuple[list[DGLGraph], dict[str, Tensor]]:
    """All the graphs, or those listed; and the labels."""
    with _opened(filename) as (reader, labels, bounds):
        graphs, count = [], len(bounds) - 1
        for at in range(count) if idx_list is None or not len(idx_list) else idx_list:
            if not 0 <= at < count:
                raise DGLError(f"idx_list must hold numbers in [0, {count}), got {at}")
            reader.seek(bounds[at])
            graphs.append(_read_graph(reader))
            reader.require(reader.file.tell() == bounds[at + 1], "a graph ends in the wrong place")
    return graphs, labels


def load_labels(filename: PathLike) -> dict[str, Tensor]:
    with _opened(filename) as (_, labels, _):
        return labels


def _write_types(writer: Writer, count: int, types: Sequence[tuple[int, int]]) -> None:
    writer.words(_TYPES, _CSR_MATRIX, count, count)
    src, dst = torch.tensor(types, device="cpu").T
    for ids in Graph(src, dst, count).csr():
        writer.tensor(ids)
    writer.numbers("B", 0)


def _write_relation(writer: Writer, graph: Graph) -> None:
    writer.words(_RELATION, _FORM_BITS | 0b001, _FORM_BITS | 0b111)
    _write_types(writer, 1 + graph.is_bipartite, [(0, int(graph.is_bipartite))])
    writer.words(_COO_MATRIX, graph.num_dst, graph.num_src)
    src, dst = graph.edges()
    for ids in (src, dst, src[:0]):
        writer.tensor(ids)
    writer.numbers("BB", 0, 0)


def _write_graph(writer: Writer, g: DGLGraph) -> None:
    nodes, edges = expect_graph(g)._node_places(), g._places(EDGE)
    ends = [g._places_of(at) for _, at in edges]
    writer.words(_GRAPH)
    _write_types(writer, len(nodes), [(nodes.index(at[SRC]), nodes.index(at[DST])) for at in ends])
    writer.list_of(lambda graph: _write_relation(writer, graph), g._typed._each())
    writer.list_of(writer.words, list(map(g._count, nodes)))
    for places in (nodes, edges):
        writer.list_of(writer.tensors, [g._frames[place] for place in places])
    writer.list_of(writer.string, g.ntypes)
    writer.list_of(writer.string, g.etypes)


def save_graphs(
    filename: PathLike,
    g_list: DGLGraph | Sequence[DGLGraph],
    labels: Mapping[str, Tensor] | None = None,
    formats: Any = None,
) -> None:
    """The file is replaced only once all is written. `formats` goes unused: edges are lists."""
    graphs = [g_list] if isinstance(g_list, DGLGraph) else list(g_list)
    with replacing(filename) as file:
        writer = Writer(file)
        writer.words(_FILE, _VERSION, _KIND, len(graphs))
        file.seek(_HEADER_BYTES + 8)
        writer.tensors(labels or {})
        first, starts = file.tell(), []
        for g in graphs:
            starts.append(file.tell())
            _write_graph(writer, g)
        index_bytes = 8 * (len(starts) + 1)
        writer.words(index_bytes, len(starts), *starts, index_bytes)
        file.seek(_HEADER_BYTES)
        writer.words(first)
