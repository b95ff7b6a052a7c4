"""Writing a partition folder, one part at a time."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgewise import _storage, io
from edgewise._arrays import MAX_COUNT, as_count
from edgewise.distributed import _assign, _folder, _source
from edgewise.distributed._source import Source, claim, offsets_of
from edgewise.sampling._tables import Array

METHODS = ("auto", "metis", "stream")
# METIS takes well over 100 bytes an edge.
METIS_EDGES = 50_000_000


@dataclass(frozen=True)
class Report:
    """What `partition` made: the size of each part, and how many edges run between parts.

    A *part* is the share of the nodes that one process holds. An edge belongs to the part of its
    destination. It is *cut* if its source is in another part.

    Attributes:
        method: The method that was used, `"metis"` or `"stream"`.
        cut_edges: The number of edges that are cut.
        nodes: The number of nodes in each part.
        edges: The number of edges in each part.
        train_nodes: The number of training nodes in each part. All are 0 if the data has no
            `train_mask`.

    Examples:
        >>> report = ew.distributed.partition("cora.npz", 2, "parts")  # doctest: +SKIP
        >>> share_cut = report.cut_edges / sum(report.edges)  # doctest: +SKIP
    """

    method: str
    cut_edges: int
    nodes: list[int]  # for each part
    edges: list[int]
    train_nodes: list[int]


def _stored_type(name: str, dtype: np.dtype[Any]) -> str:
    if name == "x":
        return "<f2" if dtype.kind == "f" and dtype.itemsize == 2 else "<f4"
    if name == "y":
        return "<f8" if dtype.kind == "f" else "<i8"
    return "|b1"


def _save_rows(path: Path, table: Array, rows: Array, dtype: str) -> None:
    """In pieces, and not through a mapping, which would meet a full disk with a signal."""
    shape = (len(rows), *table.shape[1:])
    step = max(2 * _source.PIECE // max(int(np.prod(shape[1:])), 1), 1)
    with path.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), step):
            file.write(table[rows[start : start + step]].astype(dtype, copy=False).tobytes())


def _write_part(folder: Path, source: Source, names: Array, first: int, nodes: Array) -> int:
    """`names` is each node's number in the partition. Returns how many of the edges are cut."""
    offsets = offsets_of(source.in_degrees[nodes])
    if offsets[-1] > MAX_COUNT:
        raise ValueError(
            f"a part must have at most {MAX_COUNT} edges, got {offsets[-1]}: ask for more parts"
        )
    cursors, cut, end = offsets[:-1].copy(), 0, first + len(nodes)
    columns = np.empty(offsets[-1], np.int32)
    edge_ids = np.empty(offsets[-1], np.int32 if source.num_edges <= MAX_COUNT else np.int64)
    for start, src, dst in source.edges():
        rows = names[dst]
        own = np.flatnonzero((rows >= first) & (rows < end))
        places, sources = claim(rows[own] - first, cursors), names[src[own]]
        columns[places], edge_ids[places] = sources, start + own
        cut += int(np.count_nonzero((sources < first) | (sources >= end)))
    degrees = np.stack([source.out_degrees[nodes], source.in_degrees[nodes]], 1)
    structure = {
        "offsets": offsets.astype(np.int32),
        "columns": columns,
        "edge_ids": edge_ids,
        "node_ids": nodes.astype(np.int32),
        "degrees": degrees - source.loops[nodes, None],
    }
    folder.mkdir()
    for name, array in structure.items():
        np.save(folder / f"{name}.npy", array)
    for name, table in source.node_data.items():
        _save_rows(folder / f"{name}.npy", table, nodes, _stored_type(name, table.dtype))
    if source.edge_weight is not None:
        _save_rows(folder / "edge_weight.npy", source.edge_weight, edge_ids, "<f4")
    return cut


def write(root: Path, source: Source, owners: Array, parts: int, method: str) -> Report:
    sizes = np.bincount(owners, minlength=parts)
    bounds = offsets_of(sizes)
    names = claim(owners, bounds[:-1].copy()).astype(np.int32)
    training = source.node_data.get("train_mask")
    records, cut = [], 0
    for index in range(parts):
        nodes, folder = np.flatnonzero(owners == index), _folder.part_folder(root, index)
        cut += _write_part(folder, source, names, int(bounds[index]), nodes)
        records.append(
            {
                "nodes": len(nodes),
                "edges": int(source.in_degrees[nodes].sum()),
                "train_nodes": 0 if training is None else int(np.count_nonzero(training[nodes])),
                "files": _folder.describe_files(folder),
            }
        )
    _folder.write_manifest(root, {"method": method, "cut_edges": cut, "parts": records})
    counts: dict[str, Any] = {
        key: [record[key] for record in records] for key in ("nodes", "edges", "train_nodes")
    }
    return Report(method, cut, **counts)


def partition(
    data: str | os.PathLike[str] | io.GraphData | Mapping[str, Any],
    parts: int,
    out: str | os.PathLike[str],
    *,
    method: str = "auto",
) -> Report:
    """Splits a graph and its node data into parts, and writes them to a folder.

    A *part* is the share that one process holds in distributed training: some nodes, with their
    in-edges and their data. The parts get about equally many nodes, in-edges and training nodes,
    with few edges between them. Call this once, in one process, before training. The edges are
    taken as they are stored, and no reverse edge is added.

    The data may be arrays with these names. `edge_index`, `[2, edges]`, is needed. The others are
    `edge_weight`, `[edges]`; `x`, `[nodes, features]`; and `y`, `train_mask`, `val_mask` and
    `test_mask`, each `[nodes]`.

    Args:
        data: A file that `ew.io.read_graph` reads, or what that returns. It may also be a mapping
            of the arrays above, or a folder that has them as `.npy` files. Such files need not fit
            in memory.
        parts: The number of parts, which is the number of processes that will train.
        out: The folder to write. It must be new or empty.
        method: How to choose each node's part. `"metis"` uses METIS, which holds the whole graph in
            memory and needs `pip install 'edgewise[partition]'`. `"stream"` makes greedy passes
            over the edges, in far less memory. `"auto"` is `"metis"` up to 50 million edges, and
            `"stream"` above that.

    Returns:
        A `Report` of the parts' sizes, and of how many edges run between parts.

    Raises:
        FileExistsError: If `out` exists and is not an empty folder.
        ImportError: If METIS is to be used, and PyMetis is not installed.

    Examples:
        >>> data = {"edge_index": torch.randint(100, (2, 900)), "x": torch.randn(100, 8)}
        >>> report = ew.distributed.partition(data, 2, "parts", method="stream")  # doctest: +SKIP
    """
    target = Path(out)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    _storage.sweep(target / _folder.MANIFEST)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{target} exists already: remove it, or name another folder")
    home = target if target.exists() else target.resolve().parent
    if not home.is_dir():
        raise FileNotFoundError(f"{target} must be in a folder that exists")
    if not os.access(home, os.W_OK):
        raise PermissionError(f"{target} must be in a folder that can be written")
    source = _source.source_of(data)
    if not 1 <= as_count("parts", parts) <= source.num_nodes:
        raise ValueError(f"parts must be from 1 to the {source.num_nodes} nodes, got {parts}")
    if method == "auto":
        method = "metis" if source.num_edges <= METIS_EDGES else "stream"
    if method == "metis":
        owners = _assign.by_metis(source, parts)
    else:
        owners = _assign.by_stream(source, parts, home)
    staging = (
        _storage.filling(target / _folder.MANIFEST) if target.exists() else _storage.staged(target)
    )
    with staging as draft:
        draft.mkdir()
        return write(draft, source, owners, parts, method)
