"""Choosing the reader for a file, and joining a node table to its graph."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from edgewise._arrays import as_count
from edgewise.graph import Graph
from edgewise.io._data import MASKS, Array, GraphData, extra
from edgewise.io._edge_list import read_edge_list
from edgewise.io._matrix_market import is_matrix_market, read_matrix_market
from edgewise.io._names import DOUBT, compact
from edgewise.io._node_table import NodeTable, read_node_table
from edgewise.io._npz import read_npz
from edgewise.io._text import read_text
from edgewise.io._words import counted, quoted


@contextlib.contextmanager
def _about(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def _read_edges(
    path: Path, columns: Sequence[str | int] | None, split: int, with_table: bool
) -> tuple[GraphData, Array | None]:
    """Also gives each edge's line, for an edge list."""
    lines, splits = None, 1
    with path.open("rb") as file:
        if file.peek(4).startswith(b"PK\x03\x04") or path.suffix.lower() == ".npz":
            data, splits = read_npz(file, split)
        elif is_matrix_market(text := read_text(file)):
            data = read_matrix_market(text)
        elif ".mtx" in map(str.lower, path.suffixes) and not columns:
            raise ValueError(
                "line 1: a Matrix Market file starts with %%MatrixMarket; "
                "if this is an edge list, give --columns 1,2"
            )
        else:
            data, lines = read_edge_list(text, columns, with_table)
    if columns and lines is None:
        raise ValueError("--columns is for an edge list, and this is another kind of file")
    if split >= splits:
        raise ValueError(f"--split must be 0, for there are not several splits, got {split}")
    return data, lines


def _one_node_set(graph: Graph, option: str) -> None:
    if graph.is_bipartite:
        shape = f"{graph.num_src} rows and {graph.num_dst} columns"
        raise ValueError(f"{option} needs a square matrix, got {shape}")


def _joined(data: GraphData, lines: Array | None, table: NodeTable, source: str) -> GraphData:
    """The nodes take the table's order, and it may add some that have no edge."""
    _one_node_set(data.graph, "--nodes")
    for field in ("x", "y", *MASKS):
        if getattr(data, field) is not None:
            raise ValueError(f"--nodes is for a file with only edges, and this one has {field}")
    names = [str(name) for name in data.names or range(data.graph.num_nodes)]
    rows = extra("pandas").Index(table.names, dtype=object).get_indexer(names)
    ends = np.stack([ids.numpy() for ids in data.graph.edges()], 1)
    if (rows < 0).any():
        node, where = (rows < 0).argmax(), ""
        if lines is not None:
            edge, side = np.argwhere(rows[ends] < 0)[0]
            node, where = ends[edge, side], f"line {lines[edge]}: "
        raise ValueError(
            f"{where}the node {quoted(names[node])} is not in {source}, which lacks "
            f"{(rows < 0).sum():,} of the {len(rows):,} and starts with {quoted(table.names[0])}"
        )
    return dataclasses.replace(
        data,
        graph=Graph(rows[ends[:, 0]], rows[ends[:, 1]], len(table.names)),
        names=compact(table.names),
        notes=[*data.notes, *table.notes],
        **table.fields,
    )


def _both_ways(data: GraphData) -> GraphData:
    _one_node_set(data.graph, "--undirected")
    (src, dst), weight = data.graph.edges(), data.edge_weight
    lone = data.graph.edge_ids(dst, src) < 0
    return dataclasses.replace(
        data,
        graph=Graph(torch.cat([src, dst[lone]]), torch.cat([dst, src[lone]]), data.graph.num_nodes),
        edge_weight=None if weight is None else torch.cat([weight, weight[lone]]),
        notes=[*data.notes, f"undirected: {counted(int(lone.sum()), 'reverse edge')} added"],
    )


def read_graph(
    path: str | os.PathLike[str],
    *,
    nodes: str | os.PathLike[str] | None = None,
    columns: Sequence[str | int] | None = None,
    label: str | int | None = None,
    undirected: bool = False,
    split: int = 0,
) -> GraphData:
    """Read an edge list, a Matrix Market file or an .npz. No pickle is ever loaded.

    `nodes` is a table of the nodes' features and labels, and `label` its column of labels.
    `columns` are an edge list's source, target and, if wanted, weight. A column is given by name,
    or by position from 1. `undirected` adds each edge's reverse where that is missing. `split`
    chooses among an archive's splits.

    Raises `OSError` if a file cannot be opened, and `ValueError` for what is wrong or ambiguous
    inside it.
    """
    if columns is not None and (isinstance(columns, str) or len(columns) not in (2, 3)):
        raise ValueError(f"columns must list a source, a target and any weight, got {columns!r}")
    if label is not None and nodes is None:
        raise ValueError("--label names a column of the node table: give that with --nodes")
    split, table = as_count("split", split), None
    if nodes is not None:
        with _about(nodes), Path(nodes).open("rb") as file:
            table = read_node_table(read_text(file), label)
    with _about(path):
        data, lines = _read_edges(Path(path), columns, split, table is not None)
        if table and nodes:
            data = _joined(data, lines, table, os.fspath(nodes))
        if undirected:
            data = _both_ways(data)
    for note in data.notes:
        if note.startswith(DOUBT):
            warnings.warn(f"{os.fspath(nodes or path)}: {note.removeprefix(DOUBT)}", stacklevel=2)
    return dataclasses.replace(data, notes=tuple(data.notes))
