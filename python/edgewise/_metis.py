"""Cutting a graph into parts with METIS."""

import ctypes
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewise import _interrupt
from edgewise._arrays import DST, MAX_COUNT
from edgewise.graph import Graph

_OK, _NO_MEMORY = 1, -3
# METIS counts both directions of an edge.
MAX_EDGES = MAX_COUNT // 2
Array = NDArray[Any]


def library() -> tuple[Any, np.dtype[Any]]:
    """PyMetis's own wrapper balances only one weight, so METIS's C functions are called instead."""
    try:
        integer = importlib.import_module("pymetis").zero_copy_dtype()
        return ctypes.CDLL(importlib.import_module("pymetis._internal").__file__), integer
    except (ImportError, AttributeError):
        raise ImportError("METIS needs PyMetis 2025.2: pip install 'edgewise[partition]'") from None


def assign(
    src: Array,
    dst: Array,
    num_nodes: int,
    parts: int,
    loads: Array | None = None,
    weights: Array | None = None,
    *,
    recursive: bool = False,
) -> Array:
    """Each node's part. Each column of `loads` [nodes, columns] is balanced, and the `weights` of
    the edges that are cut are kept low. An edge's direction does not matter."""
    metis, integer = library()
    if not 1 <= parts <= max(num_nodes, 1):
        raise ValueError(
            f"the number of parts must be from 1 to the {num_nodes} nodes, got {parts}"
        )
    if parts == 1:
        return np.zeros(num_nodes, np.int32)
    # METIS wants each pair of neighbours once in each direction, and no loop.
    kept = src != dst
    src, dst = src[kept], dst[kept]
    graph, merged_into = Graph(
        np.concatenate([src, dst]), np.concatenate([dst, src]), num_nodes
    ).coalesce()
    costs = np.bincount(
        merged_into.numpy(), None if weights is None else np.tile(weights[kept], 2), graph.num_edges
    )
    if (costs < 1).any() or (loads is not None and (loads < 0).any()):
        raise ValueError("METIS needs edge weights of at least 1, and node weights of at least 0")
    offsets = np.concatenate([[0], graph.out_degrees().numpy().cumsum()])
    owners = np.empty(num_nodes, integer)
    given: list[Any] = [num_nodes, 1 if loads is None else loads.shape[1]]
    given += [offsets, graph._storage.end(DST).numpy(), loads, None, costs]
    given += [parts, None, None, None, 0, owners]  # default shares, slack and options; the cut
    arrays = [None if value is None else np.ascontiguousarray(value, integer) for value in given]
    pointers = [None if a is None else a.ctypes.data_as(ctypes.c_void_p) for a in arrays]
    with _interrupt.at_once():
        status = (metis.METIS_PartGraphRecursive if recursive else metis.METIS_PartGraphKway)(
            *pointers
        )
    if status == _NO_MEMORY:
        raise MemoryError("METIS ran out of memory")
    if status != _OK:
        raise RuntimeError(f"METIS failed with status {status}")
    return owners.astype(np.int32)
