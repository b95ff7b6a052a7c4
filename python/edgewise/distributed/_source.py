"""What gets partitioned: checked arrays that may be larger than memory, read in pieces."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from edgewise import _C, io
from edgewise._arrays import DST, MAX_COUNT, SRC
from edgewise.distributed._folder import NODE_DATA
from edgewise.sampling._tables import Array

# Edges, or bytes of node data over 8, in memory at a time.
PIECE = 1 << 22
_NAMES = ("edge_index", "edge_weight", *NODE_DATA)


def claim(rows: Array, cursors: Array) -> Array:
    """`cursors[row]++` for each row in turn."""
    places = np.empty(len(rows), np.int64)
    _C.claim_places(rows, cursors, places)
    return places


def offsets_of(sizes: Array) -> Array:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _load(path: Path) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path.name} must be a whole NumPy array of numbers: {error}") from None


def _of_graph_data(data: io.GraphData) -> Source:
    if data.graph.is_bipartite:
        raise ValueError(f"partitioning needs a graph with one set of nodes, got {data.graph}")
    arrays = {name: getattr(data, name) for name in (*NODE_DATA, "edge_weight")}
    ends = [data.graph._storage.end(side).cpu().numpy() for side in (SRC, DST)]
    return Source(ends[0], ends[1], _as_arrays(arrays), data.graph.num_nodes)


def _as_arrays(values: Mapping[str, Any]) -> dict[str, Array]:
    return {
        name: np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
        for name, value in values.items()
        if value is not None
    }


def _of_arrays(values: Mapping[str, Any]) -> Source:
    arrays = _as_arrays(values)
    for name in sorted(arrays.keys() - set(_NAMES))[:1]:
        raise ValueError(f"the arrays must be among {', '.join(_NAMES)}, got {name}")
    edges = arrays.pop("edge_index", None)
    if edges is None or edges.ndim != 2 or len(edges) != 2:
        found = "none" if edges is None else list(edges.shape)
        raise ValueError(f"edge_index must have shape [2, edges], got {found}")
    if edges.dtype.kind not in "iu" and edges.size:
        raise ValueError(f"edge_index must hold integers, got {edges.dtype}")
    return Source(edges[0], edges[1], arrays, None)


def source_of(data: str | os.PathLike[str] | io.GraphData | Mapping[str, Any]) -> Source:
    if isinstance(data, io.GraphData):
        return _of_graph_data(data)
    if isinstance(data, Mapping):
        return _of_arrays(data)
    if not (Path(data) / "edge_index.npy").is_file():
        try:
            return _of_graph_data(io.read_graph(data))
        except IsADirectoryError:
            raise ValueError(f"{os.fspath(data)}: a folder must hold edge_index.npy") from None
    paths = {name: Path(data) / f"{name}.npy" for name in _NAMES}
    try:
        return _of_arrays({name: _load(path) for name, path in paths.items() if path.exists()})
    except ValueError as error:
        raise ValueError(f"{os.fspath(data)}: {error}") from None


class Source:
    def __init__(self, src: Array, dst: Array, arrays: dict[str, Array], nodes: int | None) -> None:
        for name, array in arrays.items():
            if array.dtype.kind not in "biuf":
                raise ValueError(f"{name} must hold numbers, got {array.dtype}")
        self._ends, self.num_edges = (src, dst), len(src)
        self.edge_weight = arrays.pop("edge_weight", None)
        self.node_data = {name: _shaped(name, array) for name, array in arrays.items()}
        self.num_nodes = self._count_nodes() if nodes is None else nodes
        if self.num_nodes > MAX_COUNT:
            raise ValueError(f"there must be at most {MAX_COUNT} nodes, got {self.num_nodes}")
        for name, array in self.node_data.items():
            if len(array) != self.num_nodes:
                raise ValueError(f"{name} must have {self.num_nodes} rows, got {len(array)}")
        self._check_edges()
        self.out_degrees, self.in_degrees, self.loops = np.zeros((3, self.num_nodes), np.int64)
        for _, sources, destinations in self.edges():
            claim(sources, self.out_degrees)
            claim(destinations, self.in_degrees)
            claim(sources[sources == destinations], self.loops)

    def _count_nodes(self) -> int:
        if self.node_data:
            return len(next(iter(self.node_data.values())))
        return 1 + max(int(ends.max()) for ends in self._ends) if self.num_edges else 0

    def _check_edges(self) -> None:
        weights = self.edge_weight
        if weights is not None and weights.shape != (self.num_edges,):
            raise ValueError(
                f"edge_weight must have shape [{self.num_edges}], got {list(weights.shape)}"
            )
        for start in range(0, self.num_edges, PIECE):
            for name, ends in zip(("src", "dst"), self._ends, strict=True):
                piece = ends[start : start + PIECE]
                for at in np.flatnonzero((piece < 0) | (piece >= self.num_nodes))[:1]:
                    raise ValueError(
                        f"{name} of edge {start + at} must be in [0, {self.num_nodes}), "
                        f"got {piece[at]}"
                    )
            if weights is not None:
                piece = weights[start : start + PIECE]
                for at in np.flatnonzero(~((piece >= 0) & (piece <= np.finfo("f").max)))[:1]:
                    raise ValueError(
                        f"edge_weight[{start + at}] must be finite as a float32 and not negative, "
                        f"got {piece[at]}"
                    )

    def edges(self) -> Iterator[tuple[int, Array, Array]]:
        """Each piece's first edge id, and its sources and destinations as int32."""
        for start in range(0, self.num_edges, PIECE):
            src, dst = (np.ascontiguousarray(e[start : start + PIECE], "i4") for e in self._ends)
            yield start, src, dst

    def loads(self, first: int, end: int) -> Array:
        """What each of these nodes adds to a part: 1, its in-edges, and whether it trains."""
        loads = np.zeros((end - first, 3), np.int64)
        loads[:, 0], loads[:, 1] = 1, self.in_degrees[first:end]
        if "train_mask" in self.node_data:
            loads[:, 2] = self.node_data["train_mask"][first:end]
        return loads

    def total_loads(self) -> Array:
        training = np.count_nonzero(self.node_data.get("train_mask", 0))
        return np.array([self.num_nodes, self.num_edges, training], np.int64)


def _shaped(name: str, array: Array) -> Array:
    if name != "x" and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != (2 if name == "x" else 1):
        wanted = "[nodes, features]" if name == "x" else "[nodes]"
        raise ValueError(f"{name} must have shape {wanted}, got {list(array.shape)}")
    if name.endswith("_mask") and ((array != 0) & (array != 1)).any():
        raise ValueError(f"{name} must hold only true and false, got values up to {array.max()}")
    return array
