"""Reading graphs and their node data from files."""

from __future__ import annotations

import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.graph import Graph

__all__ = ["GraphData", "read_graph"]

_MASKS = ("train_mask", "val_mask", "test_mask")
_NODE_KEYS = ("x", "y", *_MASKS)


@dataclass(frozen=True)
class GraphData:
    """A graph, and whatever the file holds for its nodes."""

    graph: Graph
    x: Tensor | None = None
    y: Tensor | None = None
    train_mask: Tensor | None = None
    val_mask: Tensor | None = None
    test_mask: Tensor | None = None


def read_graph(path: str | os.PathLike[str]) -> GraphData:
    """Read a NumPy .npz with `edge_index` [2, edges] and, optionally, `x` [nodes, features], `y`
    [nodes] and the boolean `train_mask`, `val_mask` and `test_mask`. No pickle is ever loaded.

    Raises `OSError` if the file cannot be opened, and `ValueError` for what is wrong inside it.
    """
    try:
        return _interpret(_read_arrays(Path(path)))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def _read_arrays(path: Path) -> dict[str, np.ndarray[Any, Any]]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(
                "expected a NumPy .npz archive, but this is another kind of file or is cut short"
            )
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                if "edge_index" not in archive.files:
                    found = ", ".join(archive.files) or "nothing"
                    raise ValueError(f"expected an array named edge_index, found {found}")
                return {
                    key: _read_array(archive, key)
                    for key in ("edge_index", *_NODE_KEYS)
                    if key in archive.files
                }
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            NotImplementedError,
            RuntimeError,
        ) as error:
            raise ValueError(f"the archive is damaged: {error}") from None


def _read_array(archive: Any, key: str) -> np.ndarray[Any, Any]:
    try:
        array: np.ndarray[Any, Any] = np.asarray(archive[key])
    except (ValueError, MemoryError) as error:
        raise ValueError(f"{key} cannot be read as plain numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{key} must hold numbers, got {array.dtype}")
    return array


def _interpret(arrays: dict[str, np.ndarray[Any, Any]]) -> GraphData:
    edges = arrays.pop("edge_index")
    if edges.ndim != 2 or edges.shape[0] != 2:
        raise ValueError(f"edge_index must have shape [2, edges], got {list(edges.shape)}")
    tensors = {key: _node_tensor(key, array) for key, array in arrays.items()}
    nodes = None
    for key, tensor in tensors.items():
        first = next(iter(tensors))
        nodes = len(tensors[first])
        if len(tensor) != nodes:
            raise ValueError(f"{key} must have {nodes} rows, as {first} has, got {len(tensor)}")
    if edges.dtype.kind not in "iu" and edges.size:
        raise ValueError(f"edge_index must hold integers, got {edges.dtype}")
    return GraphData(Graph(edges[0], edges[1], nodes), **tensors)


def _node_tensor(key: str, array: np.ndarray[Any, Any]) -> Tensor:
    if key == "x":
        if array.ndim != 2:
            raise ValueError(f"x must have shape [nodes, features], got {list(array.shape)}")
        return torch.from_numpy(np.ascontiguousarray(array, np.float32))
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{key} must have shape [nodes], got {list(array.shape)}")
    if key == "y":
        return torch.from_numpy(array.astype(np.float64 if array.dtype.kind == "f" else np.int64))
    if not np.isin(array, (0, 1)).all():
        raise ValueError(f"{key} must hold only true and false, got values up to {array.max()}")
    return torch.from_numpy(array.astype(bool))
