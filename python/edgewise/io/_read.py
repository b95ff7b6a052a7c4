"""Choosing the reader for a file, and joining a node table to its graph."""

import contextlib
import dataclasses
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edgewise._arrays import as_count
from edgewise.graph import Graph
from edgewise.io import _formats, _networkx
from edgewise.io._data import MASKS, Feature, GraphData, extra, matrix_graph
from edgewise.io._delimited import Dialect
from edgewise.io._edge_list import read_edge_list
from edgewise.io._layout import SEPARATORS
from edgewise.io._matrix_market import is_matrix_market, read_matrix_market
from edgewise.io._names import DOUBT, compact
from edgewise.io._node_table import Choices, Column, NodeTable, read_node_table
from edgewise.io._npz import read_npz
from edgewise.io._table import Table
from edgewise.io._text import Source
from edgewise.io._words import counted, quoted

_NPY = b"\x93NUMPY"
Where = Callable[[int], str] | None


@contextlib.contextmanager
def _about(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def _is_npz(path: Path) -> bool:
    if path.suffix.lower() == ".npz":
        return True
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith((".npy", "/data.pkl")) for name in archive.namelist())
    return False


def _read_npy(source: Source) -> GraphData:
    array = _formats.read_array(source)
    if array.shape[0] == array.shape[1] > 3:
        src, dst = array.nonzero()
        weight = torch.from_numpy(array[src, dst].astype(np.float32))
        return GraphData(
            matrix_graph(src, dst, array.shape), edge_weight=weight, notes=["an adjacency matrix"]
        )
    rows = array.T if len(array) == 2 else array
    if array.shape[0] == array.shape[1] or rows.shape[1] not in (2, 3) or (rows[:, :2] % 1).any():
        raise ValueError(
            "expected ids as [2, edges] or [edges, 2], or an adjacency matrix, and cannot tell "
            f"them in {array.dtype} {list(array.shape)}: name it edge_index or adj in an .npz"
        )
    weights = torch.from_numpy(rows[:, 2].astype(np.float32)) if rows.shape[1] == 3 else None
    src, dst = rows[:, :2].astype(np.int64).T
    return GraphData(
        Graph(src, dst), edge_weight=weights, notes=["a NumPy array of directed edges"]
    )


def _read_edges(
    source: Source, columns: Sequence[Column] | None, dialect: Dialect, vouched: bool
) -> tuple[GraphData, Where, Table | None]:
    """Also gives where each edge of a list is, and any attributes of the nodes."""
    if is_matrix_market(source.head):
        return read_matrix_market(source), None, None
    if source.head.startswith(_NPY):
        return _read_npy(source), None, None
    if kind := _networkx.kind_of(source):
        data, attributes = _networkx.read_networkx(source, kind)
        return data, None, attributes
    if ".mtx" in source.suffixes and not columns:
        raise ValueError(
            "line 1: a Matrix Market file starts with %%MatrixMarket; "
            "if this is an edge list, give --columns 1,2"
        )
    return *read_edge_list(source, columns, dialect, vouched), None


def _one_node_set(graph: Graph, option: str) -> None:
    if graph.is_bipartite:
        shape = f"{graph.num_src} rows and {graph.num_dst} columns"
        raise ValueError(f"{option} needs a square matrix, got {shape}")


def _names_of(data: GraphData) -> Any:
    arrow, names = extra("pyarrow"), data.names or range(data.graph.num_nodes)
    if isinstance(names, range):
        return arrow.array(np.arange(names.start, names.stop)).cast("string")
    return arrow.array(names, "string")


def _node_table(source: Source, choices: Choices, dialect: Dialect, nodes: Any) -> NodeTable:
    if source.head.startswith(_NPY):  # whose row i is node i
        x = torch.from_numpy(_formats.read_array(source).astype(np.float32))
        return NodeTable(list(map(str, range(len(x)))), {"x": x}, ["features in a NumPy array"])
    table = _formats.read_table(source, choices.recognise, dialect, "node|vert")
    return read_node_table(table, choices, nodes)


def _joined(data: GraphData, names: Any, where: Where, table: NodeTable, source: str) -> GraphData:
    """The nodes take the table's order, and it may add some that have no edge."""
    listed = extra("pyarrow").array(table.names, "string")
    rows = np.asarray(extra("pyarrow.compute").index_in(names, listed).fill_null(-1))
    src, dst = (ids.numpy() for ids in data.graph.edges())
    if (lacking := rows < 0).any():
        node, place = lacking.argmax(), ""
        if where:
            edge = int((lacking[src] | lacking[dst]).argmax())
            node, place = src[edge] if lacking[src[edge]] else dst[edge], f"{where(edge)}: "
        raise ValueError(
            f"{place}the node {quoted(names[int(node)].as_py())} is not in {source}, which lacks "
            f"{lacking.sum():,} of the {len(rows):,} and starts with {quoted(table.names[0])} "
            "(add a row for each such node, with empty cells; or if the ids are in another column, "
            "name it with --id)"
        )
    return dataclasses.replace(
        data,
        graph=Graph(rows[src], rows[dst], len(table.names))._replace(idtype=torch.int64),
        names=compact(table.names),
        notes=[*data.notes, *table.notes],
        **table.fields,
    )


def both_ways(data: GraphData) -> GraphData:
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
    id: str | int | None = None,
    features: Sequence[str | int | Feature] | str | None = None,
    drop: Sequence[str | int] = (),
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sparse: bool = False,
) -> GraphData:
    """Reads a graph from a file, with any features, labels and splits.

    The file may be an edge list, which is a table with a row for each edge, as text, Parquet or
    `.xlsx`. It may be a Matrix Market file, or NumPy's `.npy` or `.npz`. It may also be in one of
    NetworkX's formats: GraphML, GML, GEXF, Pajek, an adjacency list or node-link JSON. No pickle is
    ever loaded. All but a plain `.npz` need `pip install 'edgewise[files]'`.

    A *node table* has a row for each node, with its name, features and label. It is a second file,
    or the nodes' attributes in one of NetworkX's formats. A column of any table is given by its
    name, or by its position from 1.

    Args:
        path: The graph's file.
        nodes: The file of a node table, or a `.npy` matrix of features whose row `i` is node `i`.
            The nodes take its order. It must have every node of the graph, and may add others. The
            graph's file must then have no features, labels or splits of its own.
        columns: An edge list's columns: the source, the target and, if wanted, the weight. By
            default they are found from the header or from the number of columns.
        label: The node table's column of labels. By default it is one with a name such as `class`
            or `label`, or else the last one if it holds words.
        undirected: Whether to add each edge's reverse, with the same weight, where that is missing.
            The added edges come after the file's.
        split: Which split into training, validation and test nodes to take, from 0, if an `.npz`
            has several.
        id: The node table's column of the nodes' names. By default it is the one that lists the
            graph's nodes.
        features: The node table's columns to make `x` from. Give a list of them, or `"numeric"` for
            every column of numbers. Or give the `features` of an earlier result, to encode this
            table in the same way. By default, columns of numbers and text with few distinct values
            are used, unless they are ids or only restate the label.
        drop: The node table's columns to leave out.
        separator: What separates the cells of a text file: a comma, a semicolon, a bar, a tab or a
            space. By default it is found from the text.
        decimal: The decimal mark, `"."` or `","`. By default it is found from the numbers.
        encoding: The encoding of a text file, such as `"cp1252"`. UTF-8, UTF-16 and UTF-32 are
            recognised without it.
        sparse: Whether the sparse features of an `.npz` stay sparse, as a COO tensor. By default
            they are made dense.

    Returns:
        A `GraphData`. Its `notes` say how the files were understood.

    Raises:
        OSError: If a file cannot be opened.
        ValueError: If what is in a file is wrong, or could be read in two ways.
        ImportError: If the format needs a package that is not installed.

    Examples:
        >>> data = ew.io.read_graph("edges.csv", nodes="people.csv", label="job")  # doctest: +SKIP
        >>> print(ew.io.describe(data))  # doctest: +SKIP
    """
    if columns is not None and (isinstance(columns, str) or len(columns) not in (2, 3)):
        raise ValueError(f"columns must list a source, a target and any weight, got {columns!r}")
    if isinstance(drop, str) or (isinstance(features, str) and features != "numeric"):
        raise ValueError("features and drop must be lists of columns, got a string")
    if separator not in (None, *SEPARATORS) or decimal not in (None, ".", ","):
        raise ValueError(f"separator must be one of {list(SEPARATORS)}, and decimal '.' or ','")
    choices, split, splits = Choices(id, label, features, drop), as_count("split", split), 1
    dialect = Dialect(separator, decimal, [c for c in (*(columns or ()), id, label) if c])
    where, attributes = None, None
    with _about(path):
        if _is_npz(Path(path)):
            with Path(path).open("rb") as file:
                data, splits = read_npz(file, split, sparse)
        else:
            source = Source(Path(path), encoding)
            data, where, attributes = _read_edges(source, columns, dialect, nodes is not None)
        if columns and not where:
            raise ValueError("--columns is for an edge list, and this is another kind of file")
        if split >= splits:
            raise ValueError(f"--split must be 0, for there are not several splits, got {split}")
        if nodes is None and attributes is None and (id or label or features or drop):
            raise ValueError("this has no columns of nodes to choose from: give that with --nodes")
        if nodes is not None:
            _one_node_set(data.graph, "--nodes")
            for field in ("x", "y", *MASKS):
                if getattr(data, field) is not None:
                    raise ValueError(
                        f"--nodes is for a file with only edges, and this one has {field}"
                    )
    if nodes is not None or attributes:
        names = _names_of(data)
        with _about(nodes or path):
            if nodes is None and attributes:
                table = read_node_table(attributes, dataclasses.replace(choices, id=1), names)
            else:
                table = _node_table(Source(Path(nodes or ""), encoding), choices, dialect, names)
        with _about(path):
            data = _joined(data, names, where, table, os.fspath(nodes or path))
    with _about(path):
        data = both_ways(data) if undirected else data
    for note in data.notes:
        if note.startswith(DOUBT):
            warnings.warn(f"{os.fspath(nodes or path)}: {note.removeprefix(DOUBT)}", stacklevel=2)
    return dataclasses.replace(data, notes=tuple(data.notes))
