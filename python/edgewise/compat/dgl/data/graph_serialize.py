"""Graphs and labels in version 2 of DGL's file format, which DGL 0.5 and later read and write.

header    magic, version, kind, number of graphs, and padding to 4 KiB
labels    the offset of the first graph, then named tensors
graphs    for each: its types as a small graph, its edges, node counts, features, type names
index     each graph's offset, between two copies of the index's size
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat import _names
from edgewise.compat.dgl._graph import DGLBlock, DGLGraph, unwrap
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.convert import _make
from edgewise.compat.dgl.data._files import PathLike, replacing
from edgewise.compat.dgl.data._wire import Reader, Writer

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


def _read_types(reader: Reader) -> tuple[int, int]:
    """The numbers of the relation's source and destination types."""
    reader.magic(_TYPES, "a graph's types")
    offsets, columns, _ = _read_matrix(reader, "csr")
    if len(columns) != 1 or len(offsets) > 3:
        types = f"{len(offsets) - 1} node and {len(columns)} edge types"
        raise _names.not_covered(f"a graph with {types}, as in {reader.file.name},")
    reader.require(len(offsets) > 1, "a graph has no node type")
    return int(offsets[1] == 0), int(columns[0])


def _read_edges(reader: Reader) -> tuple[str, tuple[Tensor, ...]]:
    reader.require(reader.word() == 1, "expected one relation")
    reader.magic(_RELATION, "a relation")
    code, _ = reader.numbers("QQ")
    bits = code if code >= _FORM_BITS else 1 << min(code, 4) >> 1
    stored = []
    for form in (form for at, form in enumerate(_FORMS) if bits >> at & 1):
        _read_types(reader)
        stored.append((form, _read_matrix(reader, form)))
    reader.require(stored, "a relation has no edge list")
    return stored[0]


def _read_graph(reader: Reader) -> DGLGraph:
    reader.magic(_GRAPH, "a graph")
    types = _read_types(reader)
    form, arrays = _read_edges(reader)
    counts, ndata = reader.list_of(reader.word), reader.list_of(reader.tensors)
    edata = reader.list_of(reader.tensors)
    ntypes, etypes = reader.list_of(reader.string), reader.list_of(reader.string)
    sound = len(counts) == len(ndata) == len(ntypes) and len(edata) == len(etypes) == 1
    reader.require(sound and set(types) <= set(range(len(ntypes))), "a graph's types disagree")
    if len(set(types)) < len(ntypes):
        raise _names.not_covered(f"a node type that is in no relation, as in {reader.file.name},")
    src, dst = types
    kind = DGLBlock if src != dst and ntypes[src] == ntypes[dst] else DGLGraph
    relation = ntypes[src], etypes[0], ntypes[dst]
    try:
        g = _make(kind, relation, (form, arrays), (counts[src], counts[dst]), None, None)
        for frame, columns in zip(g._frames, (ndata[src], ndata[dst], edata[0]), strict=True):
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


def _write_types(writer: Writer, count: int, src: int, dst: int) -> None:
    writer.words(_TYPES, _CSR_MATRIX, count, count)
    for ids in ([0] * (src + 1) + [1] * (count - src), [dst], [0]):
        writer.tensor(torch.tensor(ids))
    writer.numbers("B", 0)


def _write_graph(writer: Writer, g: DGLGraph) -> None:
    graph = unwrap(g)
    # Node types are numbered in the order of their names.
    turned = g._relation[0] > g._relation[2]
    sides = [SRC] if g.is_homogeneous else [DST, SRC] if turned else [SRC, DST]
    last = len(sides) - 1
    writer.words(_GRAPH)
    _write_types(writer, len(sides), sides.index(SRC), last - sides.index(SRC))
    writer.words(1, _RELATION, _FORM_BITS | 0b001, _FORM_BITS | 0b111)
    _write_types(writer, len(sides), 0, last)
    writer.words(_COO_MATRIX, graph.num_dst, graph.num_src)
    src, dst = graph.edges()
    for ids in (src, dst, src[:0]):
        writer.tensor(ids)
    writer.numbers("BB", 0, 0)
    writer.list_of(writer.words, [graph._storage.count(side) for side in sides])
    writer.list_of(writer.tensors, [g._frames[side] for side in sides])
    writer.list_of(writer.tensors, [g._frames[EDGE]])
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
